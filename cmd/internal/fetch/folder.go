package fetch

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/url"
	"os"
	"path"
	"path/filepath"
	"strings"

	"github.com/thr/thr/cmd/internal/text"
)

// A Folder is where bodies are saved, each in a file that appears only when whole.
type Folder struct {
	dir string
	// salt tells apart runs that send the same items with another method or body.
	salt string
}

// A saveError is a failure of the disk, which no retry would mend.
type saveError struct{ error }

// NewFolder makes dir, and checks that it can be written to before anything is spent.
func NewFolder(dir string, d *Defaults) (*Folder, error) {
	f := &Folder{dir: dir, salt: d.Method}
	if d.Body != nil {
		f.salt += fmt.Sprintf("%x", sha256.Sum256([]byte(*d.Body)))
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

// name is the same for an item on every run, and different for any other item.
// It leaves out the query, which may hold a credential.
func (f *Folder) name(address, item string, occurrence int32) string {
	u, _ := url.Parse(address)
	plain := func(s string) string {
		return strings.Trim(strings.Map(func(r rune) rune {
			if 'a' <= r && r <= 'z' || 'A' <= r && r <= 'Z' || '0' <= r && r <= '9' || r == '-' {
				return r
			}
			return '_'
		}, s), "_-")
	}
	extension := path.Ext(u.Path)
	if len(extension) > 9 || plain(extension) == "" {
		extension = ""
	}
	stem := plain(u.Host + text.Redact(strings.TrimSuffix(u.Path, extension)))
	sum := sha256.Sum256([]byte(f.salt + "\n" + item))
	name := fmt.Sprintf("%s-%x", stem[:min(len(stem), 100)], sum[:8])
	if occurrence > 1 {
		name += fmt.Sprint("-", occurrence)
	}
	if extension != "" {
		name += "." + plain(extension)
	}
	return strings.TrimLeft(name, "-")
}

func (f *Folder) save(address, item string, occurrence int32, body io.Reader) (string, error) {
	d, err := newDraft(f.dir)
	if err != nil {
		return "", &saveError{err}
	}
	defer d.discard()
	var unwritten *fs.PathError
	if _, err := io.Copy(struct{ io.Writer }{d.file}, body); errors.As(err, &unwritten) {
		return "", &saveError{fmt.Errorf("write to %s: %w", f.dir, unwritten.Err)}
	} else if err != nil {
		return "", fmt.Errorf("read body: %w", err)
	}
	final := filepath.Join(f.dir, f.name(address, item, occurrence))
	if err := d.publish(final); err != nil {
		return "", &saveError{err}
	}
	return final, nil
}
