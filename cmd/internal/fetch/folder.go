package fetch

import (
	"cmp"
	"crypto/rand"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/thr/thr/cmd/internal/batch"
	"github.com/thr/thr/cmd/internal/text"
)

const (
	draftPrefix = ".thr-"
	// staleDraft is how long a draft must lie unchanged to be taken for that of a killed run.
	staleDraft = time.Hour
)

var (
	extensionPattern = regexp.MustCompile(`(\.tar)?\.\w[\w-]{0,7}$`)
	// unsafeInNames matches what some system does not take in a file's name.
	unsafeInNames = regexp.MustCompile(`[^\w-]`)
)

// A folder is where bodies are saved, each in a file that appears only when whole.
type folder struct {
	dir string
	// salt tells apart runs that send the same items with another method or body.
	salt string
	// withURL means that an item alone does not say where it goes.
	withURL bool
	// saved holds the names of the files that were there at the start, by their ids.
	saved map[string]string
}

// newFolder makes the folder, and checks that it can be written to before anything is spent.
func newFolder(b *builder) (*folder, error) {
	f := &folder{dir: b.OutputDir, salt: b.Method, withURL: b.To != "", saved: map[string]string{}}
	if b.Data != nil {
		f.salt += fmt.Sprintf("%x", sha256.Sum256([]byte(b.data)))
	}
	if err := os.MkdirAll(f.dir, 0o777); err != nil {
		return nil, err
	}
	entries, _ := os.ReadDir(f.dir) // a folder that cannot be listed may still take files
	fileID := regexp.MustCompile(`([0-9a-f]{16}(-\d{1,9})?(-page\d+)?)(\.|$)`)
	for _, entry := range entries {
		name := entry.Name()
		if id := fileID.FindStringSubmatch(name); id != nil {
			f.saved[id[1]] = name
		} else if info, err := entry.Info(); err == nil && strings.HasPrefix(name, draftPrefix) && time.Since(info.ModTime()) > staleDraft {
			_ = os.Remove(filepath.Join(f.dir, name))
		}
	}
	probe, err := f.newDraft()
	if err != nil {
		return nil, err
	}
	return f, errors.Join(probe.Close(), os.Remove(probe.Name()))
}

// newDraft differs from os.CreateTemp in leaving the file's mode to the umask.
func (f *folder) newDraft() (*os.File, error) {
	return os.Create(filepath.Join(f.dir, draftPrefix+rand.Text()+".part"))
}

// pathOf is the same for a page on every run, and different for any other page.
// The name leaves out the query and whatever else may be a credential.
func (f *folder) pathOf(job *batch.Job[Work]) string {
	u, identity := job.Work.url, f.salt+"\n"+job.ReleasedText()
	if f.withURL {
		identity += "\n" + href(u)
	}
	id := fmt.Sprintf("%.8x", sha256.Sum256([]byte(identity)))
	if job.Occurrence > 1 {
		id += fmt.Sprint("-", job.Occurrence)
	}
	if job.Pages > 0 {
		id += fmt.Sprintf("-page%05d", job.Pages+1)
	}
	extension := extensionPattern.FindString(u.Path)
	stem := strings.Trim(unsafeInNames.ReplaceAllString(u.Host+text.Redact(strings.TrimSuffix(u.Path, extension)), "_"), "_-")
	name := strings.TrimLeft(fmt.Sprintf("%.100s-%s%s", stem, id, extension), "-")
	return filepath.Join(f.dir, cmp.Or(f.saved[id], name))
}

// isArchive reports whether a file's name says that it is packed with gzip.
func isArchive(name string) bool {
	return slices.Contains([]string{".gz", ".tgz", ".svgz"}, strings.ToLower(filepath.Ext(name)))
}

// save writes a body to a file. With durable, the file and its name outlast a power cut.
func (f *folder) save(final string, body io.Reader, durable bool) error {
	draft, err := f.newDraft()
	if err != nil {
		return err
	}
	_, err = io.Copy(draft, body)
	if err == nil && durable {
		err = draft.Sync()
	}
	if err = cmp.Or(err, draft.Close()); err == nil {
		err = os.Rename(draft.Name(), final)
	}
	if err != nil {
		_ = os.Remove(draft.Name())
		return err
	}
	if durable {
		// Windows and some file systems cannot sync a folder.
		dir, _ := os.Open(f.dir)
		_, _ = dir.Sync(), dir.Close()
	}
	return nil
}
