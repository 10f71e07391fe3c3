package process

import (
	"bytes"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

func attributes(attached bool) *syscall.SysProcAttr {
	if attached {
		// Orphans then stay among thr's descendants, where a timeout finds them.
		_ = unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
	}
	a := detached(attached)
	// If thr is killed, this ends the job's first process, though not its children.
	a.Pdeathsig = syscall.SIGKILL
	return a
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
				if pid, err := strconv.Atoi(word); err == nil {
					if queue = append(queue, pid); pid != except {
						found = append(found, pid)
					}
				}
			}
		}
	}
	return found
}
