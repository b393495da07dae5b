//go:build amd64 || arm64

package prefetch

import "unsafe"

// lines fetches the cache lines of 64 bytes that hold size bytes from start, and at least one.
//
//go:noescape
func lines(start unsafe.Pointer, size uintptr)
