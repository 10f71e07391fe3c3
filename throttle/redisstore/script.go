package redisstore

import (
	"context"
	_ "embed"
	"encoding/binary"
	"errors"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/thr/thr/throttle/internal/ledger"
	"github.com/thr/thr/throttle/internal/wire"
)

//go:embed commit.lua
var source string

var (
	script = redis.NewScript(source)
	// refusal stands where layout 1 kept the root, so that a thr which knows only
	// that layout finds a newer record, and stops.
	refusal     = new(wire.NewWriter(2)).Sealed()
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
	log      []ledger.Entry
	// damaged means that the log is not as its header says.
	damaged bool
}

// run reads the records, root first, and saves the proposal if there is one and
// its conditions hold. If it does not save, it claims the next write for the
// given time, if any.
//
// KEYS are the records and then the index. ARGV is the call, which ends with the
// refusal and the name, and for each record a request, a snapshot and an entry.
func (b *budget) run(ctx context.Context, records []*record, p *proposal, claim time.Duration) (*reply, error) {
	var earliest, latest int64
	name := b.name
	if p != nil {
		earliest, latest = p.Now.UnixMicro(), p.Latest.UnixMicro()
		if p.Unlisted {
			name = ""
		}
	}
	keys, args := make([]string, 0, len(records)+1), make([]any, 0, 1+3*len(records))
	buffer := appendNumbers(nil, b.id, claim.Microseconds(), earliest, latest)
	buffer = append(append(buffer, refusal...), name...)
	args = append(args, buffer)
	for i, r := range records {
		start := len(buffer)
		buffer = appendNumbers(buffer, r.version, r.stop, r.changed, r.lastDate)
		var snapshot, entry []byte
		if p != nil && p.record(i).Save {
			buffer, snapshot, entry = p.arguments(buffer, i, r)
		}
		keys, args = append(keys, r.key), append(args, buffer[start:], snapshot, entry)
	}
	keys = append(keys, b.index)

	var text string
	err := b.store.do(func(client redis.UniversalClient) (err error) {
		text, err = script.Run(ctx, client, keys, args...).Text()
		return err
	})
	if err != nil {
		return nil, err
	}
	r := &reply{}
	if !r.parse([]byte(text)) || len(r.records) != len(records) {
		return nil, errBadReply
	}
	return r, nil
}

// parse reads the time and whether it saved, and then for each record a header,
// two lengths, a snapshot and entries. A length of -1 means no snapshot.
func (r *reply) parse(data []byte) (ok bool) {
	if len(data) < 9 {
		return false
	}
	*r = reply{at: time.UnixMicro(numberAt(data)), saved: data[8] == 1}
	for data = data[9:]; len(data) > 0; {
		var n news
		n.header, data, ok = parseHeader(data)
		if !ok || len(data) < 8 {
			return false
		}
		snapshot, log := int(int32(binary.LittleEndian.Uint32(data))), int(binary.LittleEndian.Uint32(data[4:]))
		data = data[8:]
		if max(snapshot, 0)+log > len(data) {
			return false
		}
		if snapshot >= 0 {
			n.snapshot, data = data[:snapshot], data[snapshot:]
		}
		n.log, ok = parseLog(data[:log])
		n.damaged, data = !ok || snapshot >= 0 && int64(log) != n.stop-n.folded, data[log:]
		r.records = append(r.records, n)
	}
	return true
}
