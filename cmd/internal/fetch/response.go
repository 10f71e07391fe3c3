package fetch

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"slices"
	"strings"

	"github.com/thr/thr/cmd/internal/item"
	"github.com/thr/thr/cmd/internal/spool"
	"github.com/thr/thr/cmd/internal/text"
	"github.com/thr/thr/throttle/httplimit"
)

// maxErrorBody is how much of a failed response is kept.
const maxErrorBody = 64 << 10

// A readError means that a body broke off, so that another attempt may do better.
type readError struct{ error }

func (e *readError) Error() string { return "read body: " + e.error.Error() }
func (e *readError) Unwrap() error { return e.error }

// isLocal reports whether this machine failed, rather than the server.
func isLocal(err error) bool {
	_, full := errors.AsType[*spool.Error](err)
	_, unsaved := errors.AsType[*saveError](err)
	return full || unsaved
}

func (f *Fetcher) denies(status int) bool {
	return status == http.StatusUnauthorized && !f.Accept.Has(status)
}

func isRedirect(resp *http.Response) bool {
	return slices.Contains([]int{301, 302, 303, 307, 308}, resp.StatusCode) && resp.Header.Get("Location") != ""
}

func statusError(status int, limited bool) error {
	message := strings.TrimSpace(fmt.Sprintf("%d %s", status, http.StatusText(status)))
	if limited && status != http.StatusTooManyRequests {
		message += " (rate limited)"
	}
	return errors.New(message)
}

// discard closes a response, reading a short body first to keep its connection.
func discard(resp *http.Response) {
	if 0 <= resp.ContentLength && resp.ContentLength <= maxErrorBody {
		_, _ = io.CopyN(io.Discard, resp.Body, maxErrorBody+1)
	}
	_ = resp.Body.Close()
}

// explain adds the server's reason to a failure, or under Explain the start of the
// body. It keeps the body for the record.
func (f *Fetcher) explain(failure error, reason string, req *http.Request, r *reply, body io.Reader) error {
	if f.JSON || f.Explain {
		start, _ := io.ReadAll(io.LimitReader(body, maxErrorBody)) // whatever came is of use
		r.errorBody = string(start)
	}
	if f.Explain {
		reason = httplimit.WithoutEchoes(r.errorBody, req)
	}
	if reason = hide(reason, f.Builder.secrets.values); reason == "" || strings.Contains(failure.Error(), reason) {
		return failure
	}
	return fmt.Errorf("%w: %s", failure, text.Brief(reason))
}

// keep reads the whole body, so that a broken one never reaches the output. It
// goes to file, if that is set.
func (f *Fetcher) keep(prog *progress, r *reply, body io.Reader, file string) (err error) {
	// Only a 2xx holds a page. Another status that counts as done ends the item.
	switch isPage := r.status < http.StatusMultipleChoices; {
	case r.status == http.StatusNotModified && file != "":
		if _, err := os.Stat(file); err == nil {
			r.file = file
		}
		return nil
	case f.Pick != nil && !isPage:
		return nil
	case (f.Pick != nil || f.Next != nil) && isPage:
		if body, err = f.keepPage(prog, r, body); err != nil || f.Pick != nil && f.JSON && file == "" {
			return err
		}
	}
	if file != "" {
		if err = f.Folder.save(file, body); err == nil {
			r.file = file
		}
		return err
	}
	buffer := f.spool.NewBuffer()
	if _, err = buffer.ReadFrom(body); err == nil {
		r.body = buffer
		return nil
	}
	if buffer.Close(); isLocal(err) {
		return err
	}
	return &readError{err}
}

// keepPage reads a body for --pick and --next, and returns what is to be written of it.
func (f *Fetcher) keepPage(prog *progress, r *reply, body io.Reader) (io.Reader, error) {
	content, err := io.ReadAll(io.LimitReader(body, item.MaxSize+1))
	switch {
	case err != nil:
		return nil, &readError{err}
	case len(content) > item.MaxSize:
		return nil, fmt.Errorf("the body is %w, too long for --pick and --next", item.ErrTooLong)
	}
	if r.page, err = f.readPage(prog, r.header, content); err != nil {
		return nil, f.explain(err, "", prog.request.build(f.Context, false), r, bytes.NewReader(content))
	}
	if f.Pick != nil {
		content = r.lines()
	}
	return bytes.NewReader(content), nil
}
