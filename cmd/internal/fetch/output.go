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

// output returns what is written for an attempt, which may be nothing.
func (p *progress) output(failure error) (out batch.Output, err error) {
	if failure != nil || p.file != "" {
		p.content.Close()
		p.content, p.picked = nil, nil
	}
	switch {
	case p.JSON:
		out.Stdout = p.job.NewBuffer()
		err = record.Write(out.Stdout, p.record(failure), record.Field{Name: "body", Content: p.content})
	case !p.CSV:
		out.Stdout, p.content = p.content, nil
	case failure == nil || !p.Resumable: // a rerun will write a failed item's row
		out.Stdout = p.job.NewBuffer()
		_, err = out.Stdout.Write(p.row(failure))
	}
	if err != nil {
		out.Stdout.Close()
		return batch.Output{}, err
	}
	return out, nil
}

func (p *progress) record(failure error) *jsonRecord {
	job, own := p.job, p.ownSecrets()
	j := &jsonRecord{Line: job.Line, Status: p.status, Attempts: p.call.Attempts, File: p.file, Headers: map[string]string{}}
	switch {
	case job.Err != nil:
	case job.IsObject() && item.CheckJSON(job.Text) == nil:
		j.ID = []byte(cmp.Or(job.Field("id").Raw, job.Field("custom_id").Raw))
		j.Item = []byte(text.MaskJSON(withoutHeaders(job.Text), own...))
	case !job.IsObject() && p.linesFillMarks():
		j.Item = item.AppendJSONString(nil, text.Mask(job.Text, own...))
	}
	// Servers quote a request's credentials back, in errors and in the next page's URL.
	// Outside errors, everyday words such as a header's version number must stay.
	secrets := slices.Concat(p.secrets, p.first.credentials(), own)
	j.ErrorBody = text.Mask(string(p.errorBody), secrets...)
	secrets = append(tokensIn(secrets), own...)
	if asked := cmp.Or(p.page.url, job.Work.url); asked != nil {
		j.URL = text.Mask(href(asked), secrets...)
	}
	for name, values := range p.header {
		if name := strings.ToLower(name); !strings.Contains(name, "cookie") {
			j.Headers[name] = text.Mask(strings.Join(values, ", "), secrets...)
		}
	}
	if p.Next != nil {
		j.Page = job.Pages + 1
	}
	if failure != nil {
		j.Error = failure.Error()
	}
	if p.picked != nil {
		j.Value = p.joinPicks()
	}
	return j
}

// tokensIn keeps only the words that look like tokens.
func tokensIn(words []string) []string {
	return slices.DeleteFunc(words, func(word string) bool { return text.Redact(word) == word })
}

// ownSecrets returns the item's values that fill a header with a credential.
func (p *progress) ownSecrets() (secrets []string) {
	for name, templates := range p.headers.current().marked {
		for _, t := range templates {
			if text.IsSecretName(name) {
				secrets = append(secrets, t.Values(&p.job.Item)...)
			}
		}
	}
	return secrets
}

// credentials returns the words of the request's user part and headers that may be secret.
func (r *request) credentials() (words []string) {
	if r.url != nil {
		password, _ := r.url.User.Password()
		words = strings.Fields(password)
	}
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
