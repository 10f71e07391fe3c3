package redisstore

import (
	"context"
	"errors"
	"strconv"
	"sync"
	"time"

	"github.com/redis/go-redis/v9"
)

// swapScript saves records if the root's revision is the expected one and the
// server's time is in the given range, and returns that time. Otherwise it
// returns the time, the revision and the records.
//
// KEYS: the root, then keys. ARGV: expected revision, earliest and latest time
// in microseconds, new revision, name, then for each of KEYS a record (empty
// to leave it) and its life in milliseconds. Without ARGV it only reads.
const swapScript = `
local t = redis.call('TIME')
local now = t[1] * 1000000 + t[2]
local revision = redis.call('HGET', KEYS[1], 'revision') or ''
if revision == ARGV[1] and now >= tonumber(ARGV[2]) and now <= tonumber(ARGV[3]) then
  redis.call('HSET', KEYS[1], 'revision', ARGV[4], 'name', ARGV[5], 'record', ARGV[6])
  redis.call('PEXPIRE', KEYS[1], ARGV[7])
  for i = 2, #KEYS do
    if ARGV[2 * i + 4] ~= '' then
      redis.call('SET', KEYS[i], ARGV[2 * i + 4], 'PX', ARGV[2 * i + 5])
    end
  end
  return now
end
local state = {now, revision, redis.call('HGET', KEYS[1], 'record')}
for i = 2, #KEYS do
  state[i + 2] = redis.call('GET', KEYS[i])
end
return state`

var (
	script      = sync.OnceValue(func() *redis.Script { return redis.NewScript(swapScript) })
	errBadReply = errors.New("unexpected reply from the server")
)

// A reply is what the script returned.
type reply struct {
	at       time.Time
	saved    bool
	revision string
	records  [][]byte // nil where there is none
}

// A proposal is a state to save. records and lives go with the script's keys.
type proposal struct {
	expected, revision string
	earliest, latest   time.Time
	records            [][]byte
	lives              []time.Duration
}

// swap runs the script. With no proposal, it reads.
func (b *budget) swap(ctx context.Context, keys []string, p *proposal) (reply, error) {
	var args []any
	if p != nil {
		args = append(make([]any, 0, 5+2*len(keys)), p.expected, p.earliest.UnixMicro(), p.latest.UnixMicro(), p.revision, b.name)
		for i, record := range p.records {
			args = append(args, record, strconv.FormatInt(p.lives[i].Milliseconds(), 10))
		}
	}
	var result *redis.Cmd
	err := b.store.do(func(client redis.UniversalClient) error {
		result = script().Run(ctx, client, keys, args...)
		return result.Err()
	})
	if err != nil {
		return reply{}, err
	}
	if micros, ok := result.Val().(int64); ok {
		return reply{at: time.UnixMicro(micros), saved: true}, nil
	}
	state, _ := result.Slice()
	if len(state) != len(keys)+2 {
		return reply{}, errBadReply
	}
	micros, _ := state[0].(int64)
	r := reply{at: time.UnixMicro(micros), records: make([][]byte, len(keys))}
	r.revision, _ = state[1].(string)
	for i, value := range state[2:] {
		if text, ok := value.(string); ok {
			r.records[i] = append([]byte{}, text...)
		}
	}
	// A cluster client resends after a lost reply, and then meets its own write.
	r.saved = p != nil && r.revision == p.revision
	return r, nil
}
