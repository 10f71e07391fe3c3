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
	// several means that items name their file.
	several bool
	// Size is their total length, or -1 if one is not a regular file.
	Size int64
}

// NewInput checks that every file is there, so that a typo stops a run before
// it has spent anything. The path "-" is standard input.
func NewInput(paths []string, stdin *os.File) (*Input, error) {
	if len(paths) == 0 {
		paths = []string{"-"}
	}
	in := &Input{paths: paths, stdin: stdin, several: len(paths) > 1}
	for _, path := range paths {
		info, err := in.stat(path)
		switch {
		case err != nil:
			return nil, fmt.Errorf("read %s: %w", path, errors.Unwrap(err)) // without "stat PATH"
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

// Apart returns an Input for each file.
func (in *Input) Apart() (each []*Input) {
	for _, path := range in.paths {
		each = append(each, &Input{paths: []string{path}, stdin: in.stdin, several: in.several, Size: -1})
	}
	return each
}

// Each opens the files in turn. The name is empty if there is only one.
func (in *Input) Each(read func(name string, r io.Reader) error) error {
	return in.each(func(path string, file *os.File) error { return read(in.nameOf(path), file) })
}

func (in *Input) nameOf(path string) string {
	if !in.several {
		return ""
	}
	return path
}

func (in *Input) each(read func(path string, file *os.File) error) error {
	for _, path := range in.paths {
		if err := in.open(path, read); err != nil {
			return err
		}
	}
	return nil
}

func (in *Input) open(path string, read func(string, *os.File) error) error {
	if path == "-" {
		return read(path, in.stdin)
	}
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	return errors.Join(read(path, file), file.Close())
}

// Read calls yield with each item, as soon as it is whole, until yield returns
// an error. CSV files are first read through, so that one which cannot be
// understood gives no item at all.
func (in *Input) Read(f Format, yield func(Item) error) error {
	if f.NUL && f.Kind > Lines {
		return errors.New("-0 goes only with --input lines")
	}
	for _, path := range in.paths {
		if info, err := in.stat(path); err != nil || !info.Mode().IsRegular() || !f.kindOf(path).isTable() {
			continue
		}
		if err := in.open(path, f.readThrough); err != nil {
			return err
		}
	}
	return in.each(func(path string, file *os.File) error {
		r := reader{Format: f, path: path, name: in.nameOf(path), yield: yield}
		return r.read(file)
	})
}

// readThrough reads a regular file without using it up, and drops the items.
func (f Format) readThrough(path string, file *os.File) error {
	start, err := file.Seek(0, io.SeekCurrent)
	if err != nil {
		return err
	}
	f.Note = nil
	r := reader{Format: f, path: path, yield: func(Item) error { return nil }}
	err = r.read(file)
	_, seekErr := file.Seek(start, io.SeekStart)
	return errors.Join(err, seekErr)
}
