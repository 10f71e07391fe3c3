package redisstore

import (
	"context"
	_ "embed"
	"errors"
	"sync"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/thr/thr/throttle/internal/wire"
)

//go:embed commit.lua
var source string

var (
	script = sync.OnceValue(func() *redis.Script { return redis.NewScript(source) })
	// refusal stands where layout 1 kept the root, so that a thr which knows only
	// that layout finds a newer record, and stops.
	refusal = sync.OnceValue(func() []byte {
		w := wire.NewWriter(2, 9)
		return w.Sealed()
	})
	errBadReply = errors.New("unexpected reply from the server")
)

// A reply is what the script returned.
type reply struct {
	at      time.Time
	saved   bool
	records []news
}

// news brings the copy of one record up to date.
type news struct {
	header
	// snapshot, unless nil, replaces the copy. It is empty if there is no record.
	snapshot []byte
	log      []byte
}

// run reads the records, root first, and saves the proposal if there is one and
// its conditions hold. If it does not save, it claims the next write for the
// given time, if any.
//
// KEYS are the records and then the index. ARGV is the call, the name and the
// refusal, and for each record a request, a snapshot and an entry. The reply is
// the time, whether it saved, and for each record a header with entries, and a
// snapshot or nil.
func (b *budget) run(ctx context.Context, records []*record, p *proposal, claim time.Duration) (reply, error) {
	var earliest, latest int64
	name := b.name
	if p != nil {
		if earliest, latest = p.earliest.UnixMicro(), p.latest.UnixMicro(); p.removed {
			name = ""
		}
	}
	keys, args := make([]string, 0, len(records)+1), make([]any, 0, 3+3*len(records))
	args = append(args, appendNumbers(make([]byte, 0, 32), b.id, claim.Microseconds(), earliest, latest), name, refusal())
	for i, r := range records {
		request := appendNumbers(make([]byte, 0, 144), r.version, r.stop, r.changed, r.lastDate)
		var snapshot, entry []byte
		if p != nil && p.writes[i].Save {
			request, snapshot, entry = p.writes[i].arguments(request, r, p.earliest)
		}
		keys, args = append(keys, r.key), append(args, request, snapshot, entry)
	}
	keys = append(keys, b.index)

	var values []any
	err := b.store.do(func(client redis.UniversalClient) (err error) {
		values, err = script().Run(ctx, client, keys, args...).Slice()
		return err
	})
	if err != nil {
		return reply{}, err
	}
	return parseReply(values, len(records))
}

func parseReply(values []any, records int) (reply, error) {
	if len(values) != 2+2*records {
		return reply{}, errBadReply
	}
	micros, _ := values[0].(int64)
	r := reply{at: time.UnixMicro(micros), saved: values[1] == int64(1), records: make([]news, records)}
	for i := range r.records {
		n := &r.records[i]
		text, _ := values[2+2*i].(string)
		var ok bool
		if n.header, n.log, ok = parseHeader([]byte(text)); !ok {
			return reply{}, errBadReply
		}
		if text, ok := values[3+2*i].(string); ok {
			n.snapshot = append([]byte{}, text...)
		}
	}
	return r, nil
}
