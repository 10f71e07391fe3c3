//go:build !unix

package filestore

import "os"

func readAt(f *os.File, buffer []byte) (int, error) { return f.ReadAt(buffer, 0) }
