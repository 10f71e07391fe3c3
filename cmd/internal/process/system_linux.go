package process

import (
	"bytes"
	"os"
	"os/signal"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// start adopts an attached command's orphans, so that they stay among thr's
// descendants, where a timeout finds them. Until release, it reaps those that end.
func (c *command) start() error {
	// If thr is killed, this ends the job's first process, though not its children.
	c.SysProcAttr.Pdeathsig = syscall.SIGKILL
	if !c.attached {
		return c.Start()
	}
	_ = unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
	ended := make(chan os.Signal, 1)
	signal.Notify(ended, syscall.SIGCHLD)
	if err := c.Start(); err != nil {
		return err
	}
	var reaper sync.WaitGroup
	reaper.Go(func() {
		for range ended {
			for _, pid := range descendants(c.Process.Pid) {
				_, _ = unix.Wait4(pid, nil, unix.WNOHANG, nil) // fails for another's child
			}
		}
	})
	c.release = func() {
		signal.Stop(ended)
		close(ended)
		reaper.Wait() // or it could take the status of the next attempt
	}
	return nil
}

// awaitStartUp returns when the process first sleeps or ends, or after most.
func awaitStartUp(pid int, most time.Duration) {
	for end := time.Now().Add(most); time.Now().Before(end); time.Sleep(300 * time.Microsecond) {
		stat, _ := os.ReadFile("/proc/" + strconv.Itoa(pid) + "/stat")
		// The state follows the name, which is in brackets.
		if state := stat[bytes.LastIndexByte(stat, ')')+1:]; len(state) < 2 || state[1] != 'R' && state[1] != 'D' {
			return
		}
	}
}

// descendants lists the processes below thr, except the one that is given.
func descendants(except int) (found []int) {
	for queue := []int{os.Getpid()}; len(queue) > 0; queue = queue[1:] {
		lists, _ := filepath.Glob("/proc/" + strconv.Itoa(queue[0]) + "/task/*/children")
		for _, list := range lists {
			children, _ := os.ReadFile(list) // the process may have gone
			for word := range strings.FieldsSeq(string(children)) {
				pid, _ := strconv.Atoi(word)
				queue = append(queue, pid)
				if pid != except {
					found = append(found, pid)
				}
			}
		}
	}
	return found
}
