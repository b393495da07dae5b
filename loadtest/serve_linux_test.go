package loadtest_test

import (
	"bufio"
	"fmt"
	"io"
	"os"
	"os/exec"
	"testing"
	"time"

	"golang.org/x/sys/unix"
)

// startServe runs the binary that make has built until the test ends, and returns its address and process ID.
func startServe(t testing.TB, log io.Writer, flags ...string) (address string, pid int) {
	binary := os.Getenv("TESTED_BINARY")
	if binary == "" {
		t.Skip("it depends on the machine's speed, so only its make target runs it")
	}
	serve := exec.CommandContext(t.Context(), binary, append([]string{"serve", "--listen", "127.0.0.1:0"}, flags...)...)
	serve.Stderr = log
	banner, err := serve.StdoutPipe()
	must(t, err)
	must(t, serve.Start())
	t.Cleanup(func() { _ = serve.Wait() }) // it was killed
	_, err = fmt.Fscanf(bufio.NewReader(banner), "listening on %s", &address)
	must(t, err)
	return address, serve.Process.Pid
}

// cpuTime reads another process's CPU clock, whose ID is made as clock_getcpuclockid(3) makes it.
func cpuTime(t testing.TB, pid int) time.Duration {
	var used unix.Timespec
	must(t, unix.ClockGettime(int32(^pid<<3|2), &used))
	return time.Duration(used.Nano())
}
