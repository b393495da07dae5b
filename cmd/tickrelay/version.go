package main

import (
	"fmt"
	"runtime"
	"runtime/debug"
)

// releaseVersion is set by the linker, for builds that have no version control to ask.
var releaseVersion string

type versionCommand struct{}

// Run prints the version and the platform.
func (*versionCommand) Run() error {
	_, err := fmt.Printf("tickrelay %s (%s, %s/%s)\n", buildVersion(), runtime.Version(), runtime.GOOS, runtime.GOARCH)
	return err
}

func buildVersion() string {
	if releaseVersion != "" {
		return releaseVersion
	}
	if info, ok := debug.ReadBuildInfo(); ok && info.Main.Version != "" && info.Main.Version != "(devel)" {
		return info.Main.Version
	}
	return "devel"
}
