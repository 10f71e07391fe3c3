//go:build linux

package main

import (
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/thr/thr/cmd/thrbench/internal/rig"
	"github.com/thr/thr/cmd/thrbench/stress/check"
)

// The work on an item is a job or a request. Either notes when it starts and
// ends, lingers so that faults can find it in flight, and reports its real
// cost: the number at the end of the item.
const (
	jobLog = "jobs.log"
	// jobFailure and httpFailure are the statuses that are refunded.
	jobFailure  = 3
	httpFailure = http.StatusRequestTimeout
	// job takes the process's id, whether a first attempt fails, and the item.
	job = `status=0
		if $1 && [ ! -e "tried-$0-$2" ]; then : > "tried-$0-$2"; status=3; fi
		echo "$EPOCHREALTIME start $0 $2 $status" >> ` + jobLog + `
		sleep 0.05
		echo "$EPOCHREALTIME end $0 $2 $status" >> ` + jobLog + `
		echo "{\"cost\": ${2##*-}}"
		exit $status`
	// request takes the process's id and the URL. It turns the proxy's answers into thr's own statuses.
	request = `case $(curl -sS -o /dev/null -w '%{http_code}' -A "$0" "$1") in 200) ;; 429) exit 75;; 503) exit 125;; *) exit 1;; esac`
)

func costOf(item string) (cost int) {
	_, _ = fmt.Sscan(item[strings.LastIndexByte(item, '-')+1:], &cost) // the checker reports an item that is made up
	return cost
}

// serve starts the server that does the work of requests.
func (w *world) serve() error {
	l, err := rig.Listen()
	if err != nil {
		return err
	}
	w.web = &http.Server{Addr: l.Addr().String(), Handler: http.HandlerFunc(w.answer)}
	go func() { _ = w.web.Serve(l) }() // returns at Close
	return nil
}

// answer sends the headers at once and the cost later, every other time as an event stream.
func (w *world) answer(out http.ResponseWriter, r *http.Request) {
	e := check.Event{At: time.Now(), Item: "http://" + r.Host + r.URL.Path, Cost: costOf(r.URL.Path)}
	p, err := w.process(r.UserAgent())
	if err != nil {
		http.Error(out, err.Error(), http.StatusBadRequest)
		return
	}
	w.mu.Lock()
	e.Refunded = p.budget.refunds() && !slices.ContainsFunc(p.Events, func(old check.Event) bool { return old.Item == e.Item })
	w.mu.Unlock()
	i := w.note(p, e)
	if e.Refunded {
		out.WriteHeader(httpFailure)
		return
	}
	format := `{"cost": %d}` + "\n"
	if e.Cost%2 == 0 {
		out.Header().Set("Content-Type", "text/event-stream")
		format = "data: " + format + "\n"
	}
	// A write fails only if thr has been killed.
	_ = http.NewResponseController(out).Flush()
	time.Sleep(50 * time.Millisecond)
	w.mu.Lock()
	p.Events[i].Until = time.Now()
	if p.doomed() {
		p.Events[i].Until = p.killedAt // a request holds no place once its sender is dead
	}
	w.mu.Unlock()
	_, _ = fmt.Fprintf(out, format, e.Cost)
}

// readJobLog notes what jobs wrote down. One that was killed has no end, and so held no place for sure.
func (w *world) readJobLog() error {
	log, err := os.ReadFile(filepath.Join(w.dir, jobLog))
	if err != nil && !errors.Is(err, os.ErrNotExist) {
		return err
	}
	started := map[[2]string]int{}
	for line := range strings.Lines(string(log)) {
		var seconds, micros int64
		var edge, id, item string
		var status int
		if _, err := fmt.Sscanf(line, "%d.%d %s %s %s %d", &seconds, &micros, &edge, &id, &item, &status); err != nil {
			return fmt.Errorf("job log %q: %w", line, err)
		}
		p, err := w.process(id)
		if err != nil {
			return err
		}
		if at, key := time.Unix(seconds, micros*1000), [2]string{id, item}; edge == "start" {
			started[key] = w.note(p, check.Event{At: at, Item: item, Cost: costOf(item), Refunded: status == jobFailure})
		} else {
			p.Events[started[key]].Until = at
		}
	}
	return nil
}
