package cmd

import (
	"cmp"
	"context"
	"fmt"

	"github.com/thr/thr/cmd/internal/status"
	"github.com/thr/thr/cmd/internal/text"
	"github.com/thr/thr/throttle"
)

// mostLearnedNotes bounds the lines that a crawl of many hosts ends with.
const mostLearnedNotes = 5

// noteLearned names the limits that this run had to search for.
func (sp *spender) noteLearned(ctx context.Context) {
	// The run is over, and a store that has failed has been reported.
	hosts, _ := sp.pool.Limiter.Budget().Found(context.WithoutCancel(ctx))
	for _, h := range hosts[:min(len(hosts), mostLearnedNotes)] {
		line := fmt.Sprintf("%s seems to allow %s", cmp.Or(h.Host, "the server"), h.Learned)
		// A spec holds for every host and key of its budget.
		if len(hosts) == 1 && h.Key == "" {
			line += "; to skip the search next time" + sp.howToState(h)
		}
		sp.console.Note(line)
	}
}

// howToState says how to give thr a learned limit.
func (sp *spender) howToState(h throttle.HostStatus) string {
	words := status.Learned(h)
	if sp.unnamed {
		return ", give the spec " + words
	}
	return fmt.Sprintf(": thr set %s %s", text.Quote(sp.budget.Name), words)
}
