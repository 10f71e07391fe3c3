//go:build unix

package journal

import (
	"fmt"
	"os"
	"syscall"

	"golang.org/x/sys/unix"
)

// identify returns what tells a file from others, and whether it was opened by >>.
func identify(file *os.File) (id string, appends bool) {
	info, err := file.Stat()
	if err != nil {
		return "", false
	}
	path, _ := os.Readlink(descriptorPath(file)) // Linux soon reuses the inode of a removed file
	flags, _ := unix.FcntlInt(file.Fd(), unix.F_GETFL, 0)
	return fmt.Sprint(path, " ", info.Sys().(*syscall.Stat_t).Ino), flags&unix.O_APPEND != 0
}
