//go:build linux

// Peak runs a command and writes its peak memory, in KiB, to the file named
// first. Linux starts a child's peak at that of its parent, so a command
// started by the benchmark itself would seem as large as the benchmark.
package main

import (
	"errors"
	"log"
	"os"
	"os/exec"
	"strconv"
	"syscall"
)

func main() {
	log.SetFlags(0)
	if len(os.Args) < 3 {
		log.Fatal("usage: peak FILE COMMAND [ARG...]")
	}
	cmd := exec.Command(os.Args[2], os.Args[3:]...)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = os.Stdin, os.Stdout, os.Stderr
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	err := cmd.Run()
	if cmd.ProcessState != nil {
		kib := cmd.ProcessState.SysUsage().(*syscall.Rusage).Maxrss
		err = errors.Join(err, os.WriteFile(os.Args[1], []byte(strconv.Itoa(int(kib))), 0o600))
	}
	if err != nil {
		log.Fatal(err)
	}
}
