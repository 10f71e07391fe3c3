package process

import (
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"
)

func attributes(attached bool) *syscall.SysProcAttr {
	if attached {
		// Orphans then stay among thr's descendants, where a timeout finds them.
		_ = unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
	}
	// A job must not outlive a thr that was killed, and run beside the rerun.
	return &syscall.SysProcAttr{Setpgid: !attached, Pdeathsig: syscall.SIGKILL}
}

// descendants lists thr's, except the one that is given.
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
