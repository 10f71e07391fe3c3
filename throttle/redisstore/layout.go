package redisstore

import (
	"bytes"
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"math"
	"time"

	"github.com/thr/thr/throttle/internal/ledger"
)

// The keys of a budget follow its prefix.
const (
	// indexSuffix names a hash that holds the budget's name. In layout 1 it held the root too.
	indexSuffix = "root"
	rootSuffix  = "state"
	keyInfix    = "key:"
)

const magic = "thr\x02"

// prefixOf holds a hash tag, which keeps a budget's keys on one node.
func prefixOf(name string) string {
	sum := sha256.Sum256([]byte(name))
	return "thr:{" + hex.EncodeToString(sum[:10]) + "}:"
}

// A header starts each record, and only the script writes it. Instants are in
// microseconds on the server's clock, and positions count the log's bytes.
type header struct {
	// born is when the Redis key was created, and changed when it was last written.
	born, changed int64
	// version changes when the snapshot is replaced, but not when it takes in
	// entries. It is zero if there is no record.
	version int64
	// expiresMillis is zero if the record has no log: it is missing, damaged or of layout 1.
	expiresMillis int64
	// claimant, in a root, is the only caller that may write before claimedUntil.
	claimant, claimedUntil int64
	size                   int64 // of the snapshot
	// The log is kept from start to stop. The snapshot includes it up to folded.
	start, folded, stop int64
	// tally sums what this version's entries have spent.
	tally ledger.Tally
}

// A reader reads what the script has written. Past the end, it finds zeros.
type reader []byte

func (r *reader) next(n int64) (data []byte) {
	n = min(max(n, 0), int64(len(*r)))
	data, *r = (*r)[:n], (*r)[n:]
	return data
}

// number reads one of Lua's, which are doubles, and hold whole numbers up to 2^53 exactly.
func (r *reader) number() int64 {
	var bits [8]byte
	copy(bits[:], r.next(8))
	return int64(math.Float64frombits(binary.LittleEndian.Uint64(bits[:])))
}

func (r *reader) header() (h header) {
	r.next(int64(len(magic)))
	var unused int64
	for _, field := range [...]*int64{
		&h.born, &unused, &h.version, &h.changed, &h.expiresMillis, &unused, &h.claimant, &h.claimedUntil, &h.size, &h.start, &h.folded, &h.stop,
	} {
		*field = r.number()
	}
	for i := range h.tally {
		h.tally[i] = r.number()
	}
	return h
}

// parseRecord splits a whole record into its snapshot and the entries to fold in.
// It is not ok if it has been ended, or is damaged.
func parseRecord(r reader) (snapshot []byte, log []ledger.Entry, ok bool) {
	if !bytes.HasPrefix(r, []byte(magic)) {
		return r, nil, true
	}
	h := r.header()
	snapshot = r.next(h.size)
	r.next(h.folded - h.start)
	log, ok = parseLog(r)
	return snapshot, log, ok && h.expiresMillis != 0
}

// parseLog reads entries, each a length, a body and a date.
func parseLog(r reader) (log []ledger.Entry, ok bool) {
	for len(r) >= 4 {
		data := r.next(int64(binary.LittleEndian.Uint32(r.next(4))))
		if len(r) < 8 {
			return nil, false
		}
		log = append(log, ledger.Entry{At: time.UnixMicro(r.number()), Data: data})
	}
	return log, len(r) == 0
}

func appendNumbers(data []byte, numbers ...int64) []byte {
	for _, n := range numbers {
		data = binary.LittleEndian.AppendUint64(data, math.Float64bits(float64(n)))
	}
	return data
}
