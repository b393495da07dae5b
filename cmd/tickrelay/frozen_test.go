package main

import (
	"slices"
	"strings"
	"testing"

	"github.com/alecthomas/kong"

	"github.com/tickrelay/tickrelay/internal/testkit/record"
)

func commandLineOf(node *kong.Node, command string) []string {
	lines := []string{command}
	for _, flag := range node.Flags {
		name := command + " --" + flag.Name
		lines = append(lines, name)
		if flag.Short != 0 {
			lines = append(lines, name+" as -"+string(flag.Short))
		}
		for _, variable := range flag.Envs {
			lines = append(lines, name+" as "+variable)
		}
		if flag.Enum != "" {
			for _, value := range flag.EnumSlice() {
				lines = append(lines, name+"="+value)
			}
		}
	}
	for _, argument := range node.Positional {
		command += " <" + argument.Name + ">"
		lines = append(lines, command)
	}
	for _, child := range node.Children {
		lines = append(lines, commandLineOf(child, command+" "+child.Name)...)
	}
	return slices.DeleteFunc(lines, func(line string) bool {
		return slices.ContainsFunc(node.Flags, func(flag *kong.Flag) bool { return flag.Hidden && strings.HasSuffix(line, " --"+flag.Name) })
	})
}

func TestCommandLineOnlyGrows(t *testing.T) {
	record.Check(t, "../../testdata/flags.txt", commandLineOf(newParser().Model.Node, "tickrelay"))
}
