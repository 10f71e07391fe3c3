package fetch

import (
	"crypto/rand"
	"errors"
	"os"
	"path/filepath"
)

// A draft is a file that is not yet under its name.
type draft struct {
	file *os.File
	path string
	// unnamed means that nothing is at path yet, so even kill -9 leaves no trace.
	unnamed bool
}

func newDraft(dir string) (d *draft, err error) {
	d = &draft{path: filepath.Join(dir, ".thr-"+rand.Text()+".part"), file: openUnnamed(dir)}
	if d.unnamed = d.file != nil; !d.unnamed {
		d.file, err = os.OpenFile(d.path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o666)
	}
	return d, err
}

func (d *draft) publish(final string) (err error) {
	if d.unnamed {
		err = link(d.file, d.path)
	}
	if err := errors.Join(err, d.file.Close()); err != nil {
		return err
	}
	return os.Rename(d.path, final)
}

// discard does nothing after publish has succeeded.
func (d *draft) discard() {
	_ = d.file.Close()
	_ = os.Remove(d.path)
}
