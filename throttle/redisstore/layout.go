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

const (
	magic      = "thr\x02"
	headerSize = 140
)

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

func parseHeader(data []byte) (h header, rest []byte, ok bool) {
	if len(data) < headerSize || !bytes.HasPrefix(data, []byte(magic)) {
		return header{}, nil, false
	}
	field := func(i int) int64 { return numberAt(data[len(magic)+8*i:]) }
	h = header{
		born: field(0), version: field(2), changed: field(3), expiresMillis: field(4),
		claimant: field(6), claimedUntil: field(7), size: field(8), start: field(9), folded: field(10), stop: field(11),
	}
	for i := range h.tally {
		h.tally[i] = field(12 + i)
	}
	return h, data[headerSize:], true
}

// parseRecord splits a whole record into its snapshot and the entries to fold in.
// It is not ok if it has been ended, or is damaged.
func parseRecord(data []byte) (snapshot []byte, log []ledger.Entry, ok bool) {
	h, rest, framed := parseHeader(data)
	if !framed {
		return data, nil, true
	}
	from := h.size + h.folded - h.start
	if h.expiresMillis == 0 || h.size < 0 || from < h.size || from > int64(len(rest)) {
		return nil, nil, false
	}
	log, ok = parseLog(rest[from:])
	return rest[:h.size], log, ok
}

// parseLog returns the entries in data, each a length, a body and a date.
func parseLog(data []byte) (log []ledger.Entry, ok bool) {
	for len(data) >= 4 {
		end := 4 + int64(binary.LittleEndian.Uint32(data))
		if end+8 > int64(len(data)) {
			break
		}
		log = append(log, ledger.Entry{At: time.UnixMicro(numberAt(data[end:])), Data: data[4:end]})
		data = data[end+8:]
	}
	return log, len(data) == 0
}

// Lua's numbers are doubles, which hold whole numbers up to 2^53 exactly.

func numberAt(data []byte) int64 {
	return int64(math.Float64frombits(binary.LittleEndian.Uint64(data)))
}

func appendNumbers(data []byte, numbers ...int64) []byte {
	for _, n := range numbers {
		data = binary.LittleEndian.AppendUint64(data, math.Float64bits(float64(n)))
	}
	return data
}
