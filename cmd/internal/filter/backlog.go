package filter

import (
	"context"
	"math"
	"syscall"
	"time"

	"github.com/thr/thr/cmd/internal/pipe"
)

// A backlog bounds what lies unread in the output pipe. Without it, a reader
// that stalled would find a buffer's worth of lines waiting, all at once. A nil
// backlog bounds nothing.
type backlog struct {
	pipe *pipe.Pipe
	// allowance is the most that may be unread, in the unit of the writes' weights.
	allowance int64
	writes    []write // not known to be read, oldest first
	bytes     int
	weight    int64
	// unreadAt is when the pipe was last seen to be as full as it may be.
	unreadAt time.Time
}

type write struct {
	bytes  int
	weight int64
}

func (b *backlog) wrote(bytes int, weight int64) {
	if b != nil {
		b.writes = append(b.writes, write{bytes, weight})
		b.bytes += bytes
		b.weight += weight
	}
}

// await returns how much more may be written, once that is anything. The
// system gives no signal when a pipe drains, so it looks at growing intervals.
func (b *backlog) await(ctx context.Context) (int64, error) {
	if b == nil {
		return math.MaxInt64, nil
	}
	for pause := 10 * time.Microsecond; b.weight > b.allowance/2; pause = min(pause+pause/2, 20*time.Millisecond) {
		unread := b.pipe.Unread()
		for len(b.writes) > 0 && b.bytes-b.writes[0].bytes >= unread {
			b.bytes -= b.writes[0].bytes
			b.weight -= b.writes[0].weight
			b.writes = b.writes[1:]
		}
		if b.weight < b.allowance {
			break
		}
		if ctx.Err() != nil {
			return 0, context.Cause(ctx)
		}
		if b.unreadAt = time.Now(); b.pipe.AwaitBreak(pause) {
			return 0, syscall.EPIPE
		}
	}
	// Half at a time, so that the reader has one write while the next is made.
	return min(b.allowance-b.weight, b.allowance/2+1), nil
}
