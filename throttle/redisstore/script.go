package redisstore

import (
	"context"
	_ "embed"
	"slices"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/thr/thr/throttle/internal/wire"
)

//go:embed commit.lua
var source string

var (
	script = redis.NewScript(source)
	// refusal stands where layout 1 kept the root, so that a thr which knows only
	// that layout finds a newer record, and stops.
	refusal = new(wire.NewWriter(2)).Sealed()
)

// run reads the records, root first, and saves the proposal if there is one and
// its conditions hold. If it does not save, it claims the next write for the
// given time, if any.
//
// KEYS are the records and then the index. ARGV is the call, which ends with the
// refusal and the name, and for each record a request, a snapshot and an entry. The reply
// is the time, whether it saved, and for each record what record.learn reads.
func (b *budget) run(ctx context.Context, records []*record, p *proposal, claim time.Duration) (reply reader, err error) {
	var earliest, latest int64
	name := b.name
	if p != nil {
		earliest, latest = p.Now.UnixMicro(), p.Latest.UnixMicro()
		if p.Unlisted {
			name = ""
		}
	}
	var keys []string
	args := []any{slices.Concat(appendNumbers(nil, b.id, claim.Microseconds(), earliest, latest), refusal, []byte(name))}
	for i, r := range records {
		request := appendNumbers(nil, r.version, r.stop, r.changed, r.lastDate)
		var snapshot, entry []byte
		if p != nil && p.record(i).Save {
			request, snapshot, entry = p.arguments(request, i, r)
		}
		keys, args = append(keys, r.key), append(args, request, snapshot, entry)
	}
	err = b.store.do(func(client redis.UniversalClient) error {
		text, err := script.Run(ctx, client, append(keys, b.prefix+indexSuffix), args...).Text()
		reply = reader(text)
		return err
	})
	return reply, err
}
