package fetch

import (
	"cmp"
	"encoding/json"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/thr/thr/cmd/internal/batch"
	"github.com/thr/thr/cmd/internal/item"
	"github.com/thr/thr/cmd/internal/record"
	"github.com/thr/thr/cmd/internal/text"
)

type jsonRecord struct {
	Line      int64             `json:"line"`
	ID        json.RawMessage   `json:"id,omitempty"`
	Item      json.RawMessage   `json:"item,omitempty"`
	URL       string            `json:"url"`
	Page      int32             `json:"page,omitempty"`
	Status    int               `json:"status"`
	Attempts  int               `json:"attempts"`
	Headers   map[string]string `json:"headers,omitempty"`
	File      string            `json:"file,omitempty"`
	Error     string            `json:"error,omitempty"`
	ErrorBody string            `json:"error_body,omitempty"`
	Value     json.RawMessage   `json:"value,omitempty"`
}

// outputOf returns what is written for an attempt, which may be nothing.
func (f *Fetcher) outputOf(job *batch.Job[Work], r *reply, failure error) (out batch.Output, err error) {
	if failure != nil || r.file != "" {
		r.body.Close()
		r.body, r.picks = nil, nil
	}
	switch {
	case f.JSON:
		out.Stdout = job.NewBuffer()
		err = record.Write(out.Stdout, f.recordOf(job, r, failure), record.Field{Name: "body", Content: r.body})
	case !f.CSV:
		out.Stdout, r.body = r.body, nil
	case failure == nil || !f.Resumable: // a rerun will write a failed item's row
		out.Stdout = job.NewBuffer()
		_, err = out.Stdout.Write(f.rowOf(job, r, failure))
	}
	if err != nil {
		out.Stdout.Close()
		return batch.Output{}, err
	}
	return out, nil
}

func (f *Fetcher) recordOf(job *batch.Job[Work], r *reply, failure error) *jsonRecord {
	j := &jsonRecord{Line: job.Line, Status: r.status, File: r.file, Headers: map[string]string{}}
	own := f.secretsOf(job)
	if job.Err == nil && job.IsObject() && item.CheckJSON(job.Text) == nil {
		j.ID = []byte(cmp.Or(job.Field("id").Raw, job.Field("custom_id").Raw))
		j.Item = []byte(text.MaskJSON(withoutHeaders(job.Text), own...))
	} else if job.Err == nil && !job.IsObject() && f.linesFillMarks() {
		j.Item = item.AppendJSONString(nil, text.Mask(job.Text, own...))
	}
	asked, sent := job.Work.url, []string(nil)
	if prog := job.Work.progress; prog != nil && prog.page.url != nil {
		asked, sent, j.Attempts = prog.page.url, prog.first.credentials(), prog.call.Attempts
	}
	// Servers quote a request's credentials back, in errors and in the next page's URL.
	// Outside errors, everyday words such as a header's version number must stay.
	secrets := slices.Concat(f.secrets, sent, own)
	j.ErrorBody = text.Mask(string(r.errorBody), secrets...)
	secrets = append(tokensIn(secrets), own...)
	if asked != nil {
		j.URL = text.Mask(href(asked), secrets...)
	}
	for name, values := range r.header {
		if name := strings.ToLower(name); !strings.Contains(name, "cookie") {
			j.Headers[name] = text.Mask(strings.Join(values, ", "), secrets...)
		}
	}
	if f.Next != nil {
		j.Page = job.Pages + 1
	}
	if failure != nil {
		j.Error = failure.Error()
	}
	if r.picks != nil {
		j.Value = f.joinPicks(r.picks)
	}
	return j
}

// tokensIn keeps only the words that look like tokens.
func tokensIn(words []string) []string {
	return slices.DeleteFunc(words, func(word string) bool { return text.Redact(word) == word })
}

// secretsOf returns the item's values that fill a header with a credential.
func (f *Fetcher) secretsOf(job *batch.Job[Work]) (secrets []string) {
	for name, templates := range f.headers.current().marked {
		for _, t := range templates {
			if text.IsSecretName(name) {
				secrets = append(secrets, t.Values(&job.Item)...)
			}
		}
	}
	return secrets
}

// credentials returns the words of the request's user part and headers that may be secret.
func (r *request) credentials() []string {
	password, _ := r.url.User.Password()
	words := strings.Fields(password)
	for name, values := range r.header {
		if !slices.Contains(plainHeaders, name) {
			words = append(words, strings.Fields(strings.Join(values, " "))...)
		}
	}
	return words
}

func withoutHeaders(object string) string {
	var fields []string
	for name, value := range gjson.Parse(object).All() {
		if !strings.EqualFold(name.Str, "headers") {
			fields = append(fields, name.Raw+":"+value.Raw)
		}
	}
	return "{" + strings.Join(fields, ",") + "}"
}
