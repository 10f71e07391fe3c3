package cmd

import (
	"cmp"
	"fmt"

	"github.com/thr/thr/cmd/internal/status"
	"github.com/thr/thr/cmd/internal/text"
)

// mostLearnedNotes bounds the lines that a crawl of many hosts ends with.
const mostLearnedNotes = 5

// noteOutcome ends a run with the limits that it had to search for, and what its grants were settled at.
func (c *spender) noteOutcome() {
	hosts, _ := c.pool.Limiter.Budget().Found(c.Context()) // a store that has failed has been reported
	for _, h := range hosts[:min(len(hosts), mostLearnedNotes)] {
		line := fmt.Sprintf("%s seems to allow %s", cmp.Or(h.Host, "the server"), h.Learned)
		switch {
		case h.Key != "":
			line += " for one of its keys"
		case len(hosts) > 1: // a spec would hold for every host of its budget
		case c.isNamed():
			line += "; to skip the search next time: thr set " + text.Quote(c.name) + " " + status.Learned(h)
		default:
			line += "; to skip the search next time, give the spec " + status.Learned(h)
		}
		c.Note(line)
	}
	for _, note := range c.settle.Report() {
		c.Note(note)
	}
}
