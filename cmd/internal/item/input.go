package item

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"slices"
)

// An Input is the files named on a command line, or else standard input.
type Input struct {
	paths []string
	stdin *os.File
	// Size is their total length, or -1 if one is not a regular file.
	Size int64
}

// NewInput checks that every file is there, so that a typo stops a run before
// it has spent anything. The path "-" is standard input.
func NewInput(paths []string, stdin *os.File) (*Input, error) {
	if len(paths) == 0 {
		paths = []string{"-"}
	}
	in := &Input{paths: paths, stdin: stdin}
	for _, path := range paths {
		info, err := in.stat(path)
		var failed *fs.PathError
		switch {
		case errors.As(err, &failed):
			return nil, fmt.Errorf("read %s: %w", failed.Path, failed.Err)
		case err != nil:
			return nil, err
		case info.IsDir():
			return nil, fmt.Errorf("read %s: it is a folder", path)
		case !info.Mode().IsRegular():
			in.Size = -1
		case in.Size >= 0:
			in.Size += info.Size()
		}
	}
	return in, nil
}

func (in *Input) stat(path string) (fs.FileInfo, error) {
	if path == "-" {
		return in.stdin.Stat()
	}
	return os.Stat(path)
}

// UsesStdin reports whether standard input is among the files.
func (in *Input) UsesStdin() bool { return slices.Contains(in.paths, "-") }

// Each opens the files in turn. The name is empty if there is only one.
func (in *Input) Each(read func(name string, r io.Reader) error) error {
	for _, path := range in.paths {
		if err := in.one(path, read); err != nil {
			return err
		}
	}
	return nil
}

func (in *Input) one(path string, read func(string, io.Reader) error) error {
	name := path
	if len(in.paths) == 1 {
		name = ""
	}
	if path == "-" {
		return read(name, in.stdin)
	}
	f, err := os.Open(path)
	if err != nil {
		return err
	}
	return errors.Join(read(name, f), f.Close())
}

// preview reads a file without using it up. It passes over a stream, which can
// be read only once.
func (in *Input) preview(path string, read func(string, io.Reader) error) error {
	if info, err := in.stat(path); err != nil || !info.Mode().IsRegular() {
		return err
	}
	return in.one(path, func(name string, r io.Reader) error {
		file := r.(*os.File)
		start, err := file.Seek(0, io.SeekCurrent)
		if err == nil {
			err = read(name, file)
		}
		if err == nil {
			_, err = file.Seek(start, io.SeekStart)
		}
		return err
	})
}
