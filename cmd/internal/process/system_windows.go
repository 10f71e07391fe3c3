package process

import (
	"cmp"
	"errors"
	"os"
	"os/exec"
	"syscall"
	"time"
	"unsafe"

	"golang.org/x/sys/windows"
)

// CanReplace says whether Replace works on this system.
const CanReplace = false

// Replace is not supported here.
func Replace(string, []string, []string) error { return errors.ErrUnsupported }

const shellCommand = "cmd /c"

// isBatchFile reports whether Windows runs the program through cmd.exe.
func isBatchFile(program string) bool {
	path, _ := exec.LookPath(program)
	return matches(`(?i)\.(bat|cmd)[. ]*$`, path)
}

// A group is a command and all that it starts, held in a job object.
type group struct {
	job windows.Handle
}

var resumeProcess = windows.NewLazySystemDLL("ntdll.dll").NewProc("NtResumeProcess")

// startGroup starts the command suspended, so that it is in the job before it can start another.
func (c *command) startGroup() (err error) {
	c.SysProcAttr = &syscall.SysProcAttr{CreationFlags: windows.CREATE_SUSPENDED}
	if !c.attached {
		c.SysProcAttr.CreationFlags |= windows.CREATE_NEW_PROCESS_GROUP
	}
	if err := c.Start(); err != nil {
		return err
	}
	handleErr := c.Process.WithHandle(func(process uintptr) {
		c.job, err = windows.CreateJobObject(nil, nil)
		// The job then ends with thr, however thr ends.
		err = cmp.Or(err, c.setLimits(windows.JOB_OBJECT_LIMIT_KILL_ON_JOB_CLOSE), windows.AssignProcessToJobObject(c.job, windows.Handle(process)))
		if err == nil {
			_, _, _ = resumeProcess.Call(process)
		}
	})
	if err := cmp.Or(handleErr, err); err != nil {
		c.release()
		return errors.Join(err, c.Process.Kill())
	}
	return nil
}

func (g *group) setLimits(flags uint32) error {
	var limits windows.JOBOBJECT_EXTENDED_LIMIT_INFORMATION
	limits.BasicLimitInformation.LimitFlags = flags
	_, err := windows.SetInformationJobObject(g.job, windows.JobObjectExtendedLimitInformation, uintptr(unsafe.Pointer(&limits)), uint32(unsafe.Sizeof(limits)))
	return err
}

// release lets go of whatever an ended command left running in the background.
func (g *group) release() {
	_ = g.setLimits(0)
	_ = windows.CloseHandle(g.job)
}

// signalAll ends the group outright, as Windows has no gentler way.
func (g *group) signalAll(sig syscall.Signal) { _ = windows.TerminateJobObject(g.job, 128+uint32(sig)) }

func onTerminal() bool { return true }

// Raise does nothing here.
func Raise(syscall.Signal) {}

// awaitStartUp cannot see a process's state here.
func awaitStartUp(int, time.Duration) {}

// FollowSuspend does nothing here.
func (cs *Children) FollowSuspend() {}

// ForwardOthers does nothing here.
func (cs *Children) ForwardOthers() {}

// withLock adds nothing, as a lock here is not inherited.
func withLock(*os.File) []*os.File { return nil }
