package fetch

import (
	"encoding/json"
	"io"

	"github.com/thr/thr/cmd/internal/batch"
	"github.com/thr/thr/cmd/internal/record"
	"github.com/thr/thr/cmd/internal/spool"
)

type jsonRecord struct {
	Line     int64           `json:"line"`
	ID       json.RawMessage `json:"id,omitempty"`
	URL      string          `json:"url"`
	Status   int             `json:"status"`
	Attempts int             `json:"attempts"`
	File     string          `json:"file,omitempty"`
	Error    string          `json:"error,omitempty"`
}

func newRecord(job *batch.Job[Work], file string, failure error) *jsonRecord {
	w := job.Work
	r := &jsonRecord{Line: job.Line, ID: w.id, URL: w.shown, Status: w.status, Attempts: w.call.Attempts, File: file}
	if failure != nil {
		r.Error = failure.Error()
	}
	return r
}

type output struct {
	body   *spool.Buffer
	path   string
	record *jsonRecord
}

func (o *output) WriteOut(stdout, _ io.Writer) error {
	if o.record != nil {
		return record.Write(stdout, o.record, record.Field{Name: "body", Content: o.body})
	}
	return o.body.CopyTo(stdout)
}

func (o *output) Close() { o.body.Close() }
