package fetch

import (
	"cmp"
	"encoding/json"
	"net/http"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/thr/thr/cmd/internal/batch"
	"github.com/thr/thr/cmd/internal/item"
	"github.com/thr/thr/cmd/internal/record"
	"github.com/thr/thr/cmd/internal/spool"
	"github.com/thr/thr/cmd/internal/text"
)

// A reply is what an attempt brought back.
type reply struct {
	status int
	header http.Header
	page
	// One of these holds the body.
	body      *spool.Buffer
	file      string
	errorBody string
}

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

// outputOf returns what is written for an attempt, if anything. It closes the reply.
func (f *Fetcher) outputOf(job *batch.Job[Work], r *reply, failure error) (batch.Output, error) {
	if !f.JSON {
		return batch.Output{Stdout: r.body}, nil
	}
	defer r.body.Close()
	out := job.NewBuffer()
	if err := record.Write(out, f.recordOf(job, r, failure), record.Field{Name: "body", Content: r.body}); err != nil {
		out.Close()
		return batch.Output{}, err
	}
	return batch.Output{Stdout: out}, nil
}

func (f *Fetcher) recordOf(job *batch.Job[Work], r *reply, failure error) *jsonRecord {
	j := &jsonRecord{Line: job.Line, Status: r.status, File: r.file, ErrorBody: r.errorBody}
	set, given := cmp.Or(job.Work.headers, f.Builder.headers.current()), &f.Builder.secrets
	own := set.secretValues(&job.Item)
	if job.Err == nil && job.IsObject() && gjson.Valid(job.Text) {
		if j.ID = json.RawMessage(job.Field("id").Raw); len(j.ID) == 0 {
			j.ID = json.RawMessage(job.Field("custom_id").Raw)
		}
		j.Item = publicFields(job.Text, set.marked, own)
	} else if job.Err == nil && !job.IsObject() && f.Builder.fills() {
		j.Item = item.AppendJSONString(nil, strings.ToValidUTF8(hide(job.Text, own), "\uFFFD"))
	}
	var secrets []string
	if prog := job.Work.progress; prog != nil && prog.page.address != "" {
		j.URL, j.Attempts, secrets = prog.page.address.withoutUser(), prog.call.Attempts, prog.first.credentials()
	} else if job.Work.address != "" {
		j.URL = job.Work.address.withoutUser()
	}
	if f.Next != nil {
		j.Page = job.Pages + 1
	}
	j.Headers = make(map[string]string, len(r.header))
	for name, values := range r.header {
		if name = strings.ToLower(name); !strings.Contains(name, "cookie") {
			j.Headers[name] = strings.Join(values, ", ")
		}
	}
	// Servers quote a request's credentials back, in errors and in the next page's URL.
	known := slices.Concat(given.values, own)
	j.ErrorBody = hide(j.ErrorBody, slices.Concat(secrets, known))
	secrets = append(slices.DeleteFunc(secrets, func(s string) bool { return text.Redact(s) == s }), known...)
	for name, value := range j.Headers {
		j.Headers[name] = hide(value, secrets)
	}
	if j.URL = given.inURL.Replace(j.URL); job.Pages > 0 {
		j.URL = hide(j.URL, secrets)
	}
	if failure != nil {
		j.Error = failure.Error()
	} else if r.file == "" {
		j.Value = r.value
	}
	return j
}

// publicFields returns an object without its headers, the fields that fill a
// header with a credential, or the user part of its URL.
func publicFields(object string, marked []markedHeader, secrets []string) json.RawMessage {
	out := []byte{'{'}
	for name, value := range gjson.Parse(object).All() {
		isSecret := func(m markedHeader) bool { return m.template.Uses(name.Str) && text.IsSecretName(m.name) }
		if strings.EqualFold(name.Str, "headers") || slices.ContainsFunc(marked, isSecret) {
			continue
		}
		if strings.EqualFold(name.Str, "url") && strings.Contains(value.Str, "@") {
			if a, err := resolve("", value.Str); err == nil {
				value.Raw = string(item.AppendJSONString(nil, a.withoutUser()))
			} else if strings.Contains(value.Str, "//") {
				continue
			}
		}
		if len(out) > 1 {
			out = append(out, ',')
		}
		out = appendPublic(append(append(out, name.Raw...), ':'), value, secrets)
	}
	return append(out, '}')
}
