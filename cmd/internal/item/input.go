package item

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
)

// An Input is the files named on a command line, or else standard input.
type Input struct {
	files []file
	// Size is their total length, or -1 if one is not a regular file.
	Size int64
}

type file struct {
	path      string
	name      string   // empty if there is only one file
	stdin     *os.File // set if the path is "-"
	isRegular bool
}

// NewInput checks that every file is there, so that a typo stops a run before
// it has spent anything. The path "-" is standard input.
func NewInput(paths []string, stdin *os.File) (*Input, error) {
	if len(paths) == 0 {
		paths = []string{"-"}
	}
	in := &Input{}
	for _, path := range paths {
		f := file{path: path}
		info, err := os.Stat(path)
		if path == "-" {
			f.stdin = stdin
			info, err = stdin.Stat()
		}
		switch {
		case err != nil:
			return nil, fmt.Errorf("read %s: %w", path, cmp.Or(errors.Unwrap(err), err)) // without "stat PATH"
		case info.IsDir():
			return nil, fmt.Errorf("read %s: it is a folder", path)
		case !info.Mode().IsRegular():
			in.Size = -1
		case in.Size >= 0:
			in.Size += info.Size()
		}
		if len(paths) > 1 {
			f.name = path
		}
		f.isRegular = info.Mode().IsRegular()
		in.files = append(in.files, f)
	}
	return in, nil
}

// UsesStdin reports whether standard input is among the files.
func (in *Input) UsesStdin() bool {
	return slices.ContainsFunc(in.files, func(f file) bool { return f.stdin != nil })
}

// Apart returns an Input for each file.
func (in *Input) Apart() (each []*Input) {
	for _, f := range in.files {
		each = append(each, &Input{files: []file{f}, Size: -1})
	}
	return each
}

// Each opens the files in turn. The name is empty if there is only one.
func (in *Input) Each(read func(name string, r io.Reader) error) error {
	for _, f := range in.files {
		if err := f.open(func(r *os.File) error { return read(f.name, r) }); err != nil {
			return err
		}
	}
	return nil
}

func (f file) open(read func(*os.File) error) error {
	if f.stdin != nil {
		return read(f.stdin)
	}
	opened, err := os.Open(f.path)
	if err != nil {
		return err
	}
	return errors.Join(read(opened), opened.Close())
}

// Read calls yield with each item, as soon as it is whole, until yield returns
// an error. CSV files are first read through, so that one which cannot be
// understood gives no item at all.
func (in *Input) Read(format Format, yield func(Item) error) (err error) {
	if format.NUL && format.Kind > Lines {
		return errors.New("-0 goes only with --input lines")
	}
	for _, f := range in.files {
		if err == nil && f.isRegular && format.kindOf(f.path).isTable() {
			err = f.open((&reader{Format: format, file: f}).readThrough)
		}
	}
	for _, f := range in.files {
		if err == nil {
			err = f.open((&reader{Format: format, file: f, yield: yield}).read)
		}
	}
	return err
}

// readThrough reads a regular file without using it up, and drops the items.
func (r *reader) readThrough(opened *os.File) error {
	r.Note, r.yield = nil, func(Item) error { return nil }
	start, err := opened.Seek(0, io.SeekCurrent)
	readErr := r.read(opened)
	_, seekErr := opened.Seek(start, io.SeekStart)
	return errors.Join(err, readErr, seekErr)
}
