package loadtest

import (
	"fmt"
	"os"
	"runtime"
	"strings"
)

// peakMemory does not ask getrusage, whose figure a process inherits from the one that started it.
func peakMemory() uint64 {
	status, _ := os.ReadFile("/proc/self/status") // only Linux has it
	_, rest, _ := strings.Cut(string(status), "VmHWM:")
	var kibibytes uint64
	if _, err := fmt.Sscan(rest, &kibibytes); err == nil {
		return kibibytes << 10
	}
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	return stats.Sys
}
