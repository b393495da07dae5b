//go:build linux

package main

import (
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"syscall"
	"time"
)

// process is a child in a process group of its own. It dies with the trial, even if that is killed.
type process struct {
	*exec.Cmd
	in     io.WriteCloser
	out    *os.File
	exited chan struct{}
	err    error // set before exited is closed
}

func startProcess(cmd *exec.Cmd) (*process, error) {
	// Unlike StdoutPipe, this one can be read to its end after the process has exited.
	out, childOut, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	defer childOut.Close()
	p := &process{Cmd: cmd, out: out, exited: make(chan struct{})}
	p.Stdout, p.SysProcAttr = childOut, &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGKILL}
	if p.in, err = p.StdinPipe(); err == nil {
		err = p.Start()
	}
	if err != nil {
		return nil, errors.Join(err, out.Close())
	}
	go func() {
		p.err = p.Wait()
		close(p.exited)
	}()
	return p, nil
}

// kill sends SIGKILL to the process and its children, and waits for it.
func (p *process) kill() {
	select {
	case <-p.exited: // its ID may be another's by now
	default:
		_ = syscall.Kill(-p.Process.Pid, syscall.SIGKILL) // fails only if it has just gone
		<-p.exited
	}
}

// outcome is nil if the process exits with status 0 in time.
func (p *process) outcome(within time.Duration) error {
	select {
	case <-p.exited:
		return p.err
	case <-time.After(within):
		return fmt.Errorf("it still runs after %v", within)
	}
}
