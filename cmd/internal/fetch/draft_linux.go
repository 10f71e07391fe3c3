package fetch

import (
	"os"
	"strconv"

	"golang.org/x/sys/unix"
)

// openUnnamed returns nil where the file system has no such files.
func openUnnamed(dir string) *os.File {
	f, _ := os.OpenFile(dir, os.O_WRONLY|unix.O_TMPFILE, 0o666)
	return f
}

func link(f *os.File, path string) error {
	return os.NewSyscallError("link "+path,
		unix.Linkat(unix.AT_FDCWD, "/proc/self/fd/"+strconv.Itoa(int(f.Fd())), unix.AT_FDCWD, path, unix.AT_SYMLINK_FOLLOW))
}
