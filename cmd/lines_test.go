//go:build unix

package cmd_test

import (
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/thr/thr/throttle/redisstore/redistest"
	"github.com/thr/thr/throttle/redisstore/redistest/relay"
)

func TestLinesPassEveryByte(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	noise := make([]byte, 700_000)
	_, _ = rand.NewChaCha8([32]byte{}).Read(noise)
	long := strings.Repeat("x", 600_000)
	for name, input := range map[string]string{
		"text": "\xef\xbb\xbfa\r\n\r\n  b \xff\x00\nno newline", "noise": string(noise), "long": "a\n" + long + "\nb\n" + long, "empty": "",
	} {
		for _, flags := range []string{"unlimited", "1M/s -0", "100000/s -m even", "200kB/10ms", "1M/s,1GB/s", "1000000/s --drop", "1M/s --by json:none"} {
			r := s.thr(input, strings.Fields(flags)...)
			assert.True(t, r.stdout == input && r.status == 0, "%s through %s: %s", name, flags, r.stderr)
		}
	}
}

func TestABareMultiplierIsRefusedOnBinaryInput(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	r := s.thr("name\x00\x00data\n", "1M/s")
	assert.Equal(t, 125, r.status)
	assert.Empty(t, r.stdout)
	assert.Contains(t, r.stderr, "write 1MB/s for bytes, or '1M lines/s'")
	assert.Equal(t, result{"a\x00\n", "", 0}, s.thr("a\x00\n", "1M lines/s"))
	assert.Equal(t, result{"caf\xe9\n", "", 0}, s.thr("caf\xe9\n", "1M/s"))

	for limit, status := range map[string]int{"500k/s": 125, "500k lines/s": 0} {
		require.Zero(t, s.thr("", "set", "copy", limit).status)
		assert.Equal(t, status, s.thr("name\x00\x00data\n", "--name", "copy").status, limit)
	}
	require.Zero(t, s.thr("", "set", "copy", "1MB/s").status)
	r = s.thr("", "set", "copy", "100k/s")
	assert.Equal(t, 125, r.status)
	assert.Contains(t, r.stderr, "write 100kB/s for bytes")
}

func TestDropsAreToldOnASignal(t *testing.T) {
	t.Parallel()
	r := newSite(t).shell(`mkfifo in out; thr 1/1h --by line --drop <in >out & pid=$!
		exec 3>in 4<out; printf 'a\na\na\nb\n' >&3; read -r <&4; read -r <&4; kill $pid; wait $pid; echo $?`)
	assert.Equal(t, "143\n", r.stdout)
	assert.Contains(t, r.stderr, "2 done, 2 dropped")
	assert.Contains(t, r.stderr, "dropped from a (2)")
}

func TestEndlessInputOfAKeyThatIsLeftEnds(t *testing.T) {
	t.Parallel()
	r := newSite(t).shell("yes 2>/dev/null | thr 1/1h --by line --no-wait; echo $?")
	assert.Equal(t, "y\n75\n", r.stdout)
	assert.Contains(t, r.stderr, "1 done, more left")
}

func TestSIGUSR1SaysWhatHoldsTheRun(t *testing.T) {
	t.Parallel()
	// ask repeats the signal until the answer has the words, since the run may not be there yet.
	r := newSite(t).shell(`mkfifo in out err; thr 2/1h -q <in >out 2>err & pid=$!
		exec 3>in 4<out 5<err
		ask() { for _ in $(seq 500); do kill -USR1 $pid; read -r <&5; [[ $REPLY == *"$1"* ]] && break; sleep 0.01; done; echo "$REPLY"; }
		echo a >&3; read -r <&4; ask '1 done | 1/1h | waiting for input'
		printf 'b\nc\n' >&3; read -r <&4; ask slot; kill $pid`)
	assert.Regexp(t, `^thr: 1 done \| 1/1h \| waiting for input\nthr: 2 done \| 2/1h \| next slot in .* \(2/1h\)\n$`, r.stdout)
}

func TestPipeToPipePassesEveryByte(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	for _, limit := range []string{"1000M/s", "100GB/s"} {
		r := s.shell(`{ seq 200000; head -c 700000 /dev/zero | tr '\0' x; seq 5; printf end; } >data
			cat data | thr ` + limit + ` | cmp - data`)
		assert.Equal(t, result{}, r, limit)
	}
}

func TestPipeToPipeStopsAtALimitOnBytes(t *testing.T) {
	t.Parallel()
	r := newSite(t).shell(`head -c 120000000 /dev/zero 2>/dev/null | thr 110MB/1h --no-wait | wc -c; echo ${PIPESTATUS[1]}`)
	// What is left of the window may be under its least piece, a 256th.
	assert.Regexp(t, `^ *(109[5-9]\d{5}|110000000)\n75\n$`, r.stdout)
	assert.Contains(t, r.stderr, "110 MB done")
}

func TestAnOverlongLineIsOneLine(t *testing.T) {
	t.Parallel()
	long := strings.Repeat("x", 900_000) + "\n"
	r := newSite(t).thr(long+"a\n"+long+"b\n", "2/1h", "--drop")
	assert.True(t, r.stdout == long+"a\n", "got %d bytes", len(r.stdout))
	assert.Contains(t, r.stderr, "2 done, 2 dropped")
}

func TestAnOvertakenLastLineDoesNotJoinTheNext(t *testing.T) {
	t.Parallel()
	assert.Equal(t, "a 1\nb 1\na 2\n", newSite(t).thr("a 1\na 2\nb 1", "1/300ms", "--by", "field:1").stdout)
}

func TestEachLineIsWrittenWhenReleased(t *testing.T) {
	t.Parallel()
	for _, args := range [][]string{{"9/s"}, {"9/s", "--by", "line"}, {"exec", "9/s", "--each", "--", "echo"}} {
		r, w, err := os.Pipe()
		require.NoError(t, err)
		_, out := newSite(t).start(r, args...)
		for _, line := range []string{"a", "b"} {
			_, err := io.WriteString(w, line+"\n")
			require.NoError(t, err)
			assert.Equal(t, line, readLine(t, out))
		}
		require.NoError(t, w.Close())
	}
}

func TestAQuietEndWhenTheReaderLeaves(t *testing.T) {
	t.Parallel()
	if runtime.GOOS != "linux" {
		t.Skip("only Linux tells a waiting writer")
	}
	for _, command := range []string{"1/1h", "unlimited", "1/1h --by line", "exec 99/s --each -- echo", "exec 99/s --each -j 4 -- echo"} {
		r := newSite(t).shell("yes 2>/dev/null | thr " + command + " | head -1; echo ${PIPESTATUS[1]}")
		assert.Equal(t, result{"y\n141\n", "", 0}, r, command)
	}
	r := newSite(t).shell("thr exec 9/s -n 1 --retries 0 -- yes | head -1; echo ${PIPESTATUS[0]}")
	assert.Equal(t, result{"y\n141\n", "", 0}, r, "a job that dies of it has not failed")
}

func TestNoBurstAfterTheReaderStalls(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("only Linux reports what is unread")
	}
	t.Parallel()
	_, out := newSite(t).start(strings.NewReader(strings.Repeat("x\n", 100)), "2/200ms")
	time.Sleep(time.Second)
	start := time.Now()
	for range 6 {
		readLine(t, out)
	}
	assert.GreaterOrEqual(t, time.Since(start), 400*time.Millisecond, "one line was waiting, and five came at the rate")
}

func TestALineCountsFromWhenItIsRead(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("only Linux reports what is unread")
	}
	t.Parallel()
	_, out := newSite(t).start(strings.NewReader("1\n2\n3\n"), "1/300ms")
	readLine(t, out)
	time.Sleep(800 * time.Millisecond)
	start := time.Now()
	readLine(t, out)
	readLine(t, out)
	assert.GreaterOrEqual(t, time.Since(start), 300*time.Millisecond)
}

func TestALateReadDoesNotOutlastTheBudgetsOwnWait(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	r := s.shell("seq 3 | thr 2/1h --no-wait -q | { sleep 0.2; cat; }; echo ${PIPESTATUS[1]}")
	assert.Equal(t, "1\n2\n75\n", r.stdout)
	r = s.shell("seq 3 | thr 2/1h --name late -q | { sleep 0.2; read -r; read -r; thr reset late -q; cat; }")
	assert.Equal(t, "3\n", r.stdout)
}

func TestLatestHoldsLinesBackFromABusyReader(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("only Linux reports what is unread")
	}
	t.Parallel()
	r := newSite(t).shell(`mkfifo done; { for i in 1 2 3 4 5; do echo $i; sleep 0.1; done; sleep 0.5; echo >done; } |
		thr 1000/s --latest -q | { read -r <done; cat; }`)
	assert.Regexp(t, `^1\n(\d\n){0,2}5\n$`, r.stdout)
}

// This runs alone, since other tests would slow the reader.
func TestLinesTakeManySlotsInATripToADistantStore(t *testing.T) {
	server, input := fmt.Sprint("127.0.0.1:", redistest.Start(t).Port), numbers(400)
	const tripForEachLine = 50_000 // bytes, at the least
	for i, flags := range []string{"150/100ms", "600B/100ms", "150/100ms --by json:none"} {
		t.Run(flags, func(t *testing.T) {
			t.Parallel()
			far, err := relay.Start(server, 10*time.Millisecond)
			require.NoError(t, err)
			defer func() { assert.NoError(t, far.Close()) }()
			// On a busy machine the reader can lag, and lines then rightly go one at a time.
			sent := int64(tripForEachLine)
			for try := 0; try < 4 && sent >= tripForEachLine; try++ {
				before := far.Bytes()
				r := newSite(t).thr(input, append(strings.Fields(flags), "--store", far.URL(), "--name", fmt.Sprint(i, try), "-q")...)
				assert.Equal(t, result{input, "", 0}, r, flags)
				sent = far.Bytes() - before
			}
			assert.Less(t, sent, int64(tripForEachLine), flags)
		})
	}
}
