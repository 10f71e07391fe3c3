package fetch

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/thr/thr/cmd/internal/batch"
	"github.com/thr/thr/cmd/internal/text"
)

// A Folder is where bodies are saved, each in a file that appears only when whole.
type Folder struct {
	dir string
	// salt tells apart runs that send the same items with another method or body.
	salt string
	// withURL means that an item alone does not say where it goes.
	withURL bool
}

// A saveError is a failure of the disk, which no retry would mend.
type saveError struct{ error }

// NewFolder makes dir, and checks that it can be written to before anything is spent.
func NewFolder(dir string, b *Builder) (*Folder, error) {
	f := &Folder{dir: dir, salt: b.method, withURL: b.to != nil}
	if b.data != nil {
		f.salt += fmt.Sprintf("%x", sha256.Sum256([]byte(*b.data)))
	}
	if err := os.MkdirAll(dir, 0o777); err != nil {
		return nil, err
	}
	probe, err := newDraft(dir)
	if err != nil {
		return nil, err
	}
	probe.discard()
	return f, nil
}

// pathOf is the same for a page on every run, and different for any other page.
// The name leaves out the query and whatever else may be a credential.
func (f *Folder) pathOf(job *batch.Job[Work]) string {
	u := job.Work.address.url()
	extension := path.Ext(u.Path)
	if len(extension) > 9 || safeName(extension) == "" || text.Redact(extension) != extension {
		extension = ""
	}
	stem := strings.TrimSuffix(u.Path, extension)
	if extension != "" {
		extension = "." + safeName(extension)
		if before, isArchive := strings.CutSuffix(stem, ".tar"); isArchive {
			stem, extension = before, ".tar"+extension
		}
	}
	stem = safeName(u.Host + text.Redact(stem))
	identity := f.salt + "\n" + job.Text
	if f.withURL {
		identity += "\n" + job.Work.address.withoutUser()
	}
	sum := sha256.Sum256([]byte(identity))
	name := fmt.Sprintf("%s-%x", stem[:min(len(stem), 100)], sum[:8])
	if job.Occurrence > 1 {
		name += fmt.Sprint("-", job.Occurrence)
	}
	if job.Pages > 0 {
		name += fmt.Sprintf("-page%05d", job.Pages+1)
	}
	return filepath.Join(f.dir, strings.TrimLeft(name, "-")+extension)
}

// safeName keeps what is safe in a file's name on every system.
func safeName(s string) string {
	return strings.Trim(strings.Map(func(r rune) rune {
		if 'a' <= r && r <= 'z' || 'A' <= r && r <= 'Z' || '0' <= r && r <= '9' || r == '-' {
			return r
		}
		return '_'
	}, s), "_-")
}

// isArchive reports whether a file's name says that it is packed with gzip.
func isArchive(name string) bool {
	return slices.Contains([]string{".gz", ".tgz", ".svgz"}, strings.ToLower(filepath.Ext(name)))
}

func (f *Folder) save(final string, body io.Reader) error {
	d, err := newDraft(f.dir)
	if err != nil {
		return &saveError{err}
	}
	defer d.discard()
	_, err = io.Copy(struct{ io.Writer }{d.file}, body)
	if unwritten, ok := errors.AsType[*fs.PathError](err); ok {
		return &saveError{fmt.Errorf("write to %s: %w", f.dir, unwritten.Err)}
	} else if err != nil {
		return &readError{err}
	}
	if err := d.publish(final); err != nil {
		return &saveError{err}
	}
	return nil
}
