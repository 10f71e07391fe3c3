package console

import (
	"math"
	"os"
	"time"

	"github.com/thr/thr/cmd/internal/pipe"
	"github.com/thr/thr/cmd/internal/text"
	"github.com/thr/thr/throttle"
)

// AnswerSignal has each SIGUSR1 print the progress line and what holds the run,
// even under -q, for as long as the process lives.
func (p *Progress) AnswerSignal(c *Console) {
	asked := make(chan os.Signal, 1)
	notifyOfQuestions(asked)
	go func() {
		for range asked {
			if line := p.line.Load(); line != nil {
				c.Say((*line)(math.MaxInt) + p.obstacle(c))
			}
		}
	}()
}

// Retrying notes that an item backs off for so long before it goes again.
func (p *Progress) Retrying(after time.Duration) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if end := time.Now().Add(after); end.After(p.backOffEnd) {
		p.backOffEnd = end
	}
}

// obstacle says what holds the run, unless that is a limit, which the progress line names.
func (p *Progress) obstacle(c *Console) string {
	p.mu.Lock()
	defer p.mu.Unlock()
	switch now, out := time.Now(), pipe.Of(c.Out); {
	case p.waitLocked(now, false) != "":
		return ""
	// A wait that goes on is reported again within throttle.Recheck.
	case now.Sub(p.retryAt) < briefWait+throttle.Recheck:
		return " | paced by " + text.Reason(p.refusal)
	case out != nil && out.Unread() > 0:
		return " | waiting for the reader of standard output"
	case p.Running.Load() > 0:
		return " | waiting for running work"
	case now.Before(p.backOffEnd):
		return " | waiting to try an item again"
	}
	return " | waiting for input"
}
