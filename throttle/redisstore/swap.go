package redisstore

import (
	"context"
	"errors"
	"strconv"
	"sync"
	"time"

	"github.com/redis/go-redis/v9"
)

// swapScript saves records if the root's revision is the expected one, the
// server's time is in the given range and nobody else has claimed the next
// write, and returns that time. Otherwise it returns the time, the revision and
// the records, and makes a claim if asked to and there is none.
//
// KEYS: the root, then keys. ARGV: the caller's id, the microseconds to claim,
// expected revision, earliest and latest time in microseconds, new revision,
// name, then for each of KEYS a record (empty to leave it) and its life in
// milliseconds. With only the first two it reads.
const swapScript = `
local t = redis.call('TIME')
local now = t[1] * 1000000 + t[2]
local root = redis.call('HMGET', KEYS[1], 'revision', 'claimant', 'claimed_until')
local revision = root[1] or ''
local left = root[2] and root[3] - now or 0
local free = root[2] == ARGV[1] or left <= 0 or left > 1000000
if free and revision == ARGV[3] and now >= tonumber(ARGV[4]) and now <= tonumber(ARGV[5]) then
  redis.call('HSET', KEYS[1], 'revision', ARGV[6], 'name', ARGV[7], 'record', ARGV[8])
  redis.call('PEXPIRE', KEYS[1], ARGV[9])
  if root[2] then
    redis.call('HDEL', KEYS[1], 'claimant', 'claimed_until')
  end
  for i = 2, #KEYS do
    if ARGV[2 * i + 6] ~= '' then
      redis.call('SET', KEYS[i], ARGV[2 * i + 6], 'PX', ARGV[2 * i + 7])
    end
  end
  return now
end
if free and root[1] and ARGV[2] ~= '0' then
  redis.call('HSET', KEYS[1], 'claimant', ARGV[1], 'claimed_until', now + ARGV[2])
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

// swap runs the script. With no proposal, it reads. Unless it saves, it claims
// the next write for the given time, if any.
func (b *budget) swap(ctx context.Context, keys []string, p *proposal, claim time.Duration) (reply, error) {
	args := append(make([]any, 0, 7+2*len(keys)), b.id, claim.Microseconds())
	if p != nil {
		args = append(args, p.expected, p.earliest.UnixMicro(), p.latest.UnixMicro(), p.revision, b.name)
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
