//go:build unix

package filestore

import (
	"os"

	"golang.org/x/sys/unix"
)

// readAt reads from the start of a file in one system call, where ReadAt
// would make a second to find the end.
func readAt(f *os.File, buffer []byte) (int, error) { return unix.Pread(int(f.Fd()), buffer, 0) }
