package filestore

import (
	"context"
	"flag"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/cespare/xxhash/v2"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/thr/thr/spec"
	"github.com/thr/thr/throttle"
)

var update = flag.Bool("update", false, "write the golden store, for a new format version")

func limiter(t testing.TB, dir, name, text string, o throttle.Options) *throttle.Limiter {
	t.Helper()
	store := New(dir)
	t.Cleanup(func() { assert.NoError(t, store.Close()) })
	o.Budget = &throttle.Budget{Store: store, Name: name, Label: func(key string) string { return key }}
	l, err := throttle.New(spec.MustParse(text), o)
	require.NoError(t, err)
	return l
}

func drain(t *testing.T, l *throttle.Limiter) (n int) {
	t.Helper()
	for ; n < 1000; n++ {
		d, err := l.Take(t.Context(), throttle.Request{})
		require.NoError(t, err)
		if !d.Allowed {
			break
		}
	}
	require.NoError(t, l.Budget().Store.Close())
	return n
}

func sizeOf(t *testing.T, dir string) (files int, bytes int64) {
	t.Helper()
	require.NoError(t, filepath.Walk(dir, func(_ string, info fs.FileInfo, err error) error {
		if err == nil && !info.IsDir() {
			files, bytes = files+1, bytes+info.Size()
		}
		return err
	}))
	return files, bytes
}

func TestDamageAtAnyByteGivesNoExtraSlotAndNeverWedges(t *testing.T) {
	for _, keyed := range []bool{false, true} {
		dir := t.TempDir()
		open := func() *throttle.Limiter { return limiter(t, dir, "api", "3/1m", throttle.Options{Keyed: keyed}) }
		for range 2 {
			require.True(t, open().Allow())
		}
		paths, err := listDir(New(dir).folderOf("api"), func(name string) bool { return name != lockName })
		require.NoError(t, err)
		whole := map[string][]byte{}
		for _, path := range paths {
			whole[path], err = os.ReadFile(path)
			require.NoError(t, err)
		}
		try := func(path string, content []byte) int {
			for other, data := range whole {
				if other == path {
					data = content
				}
				require.NoError(t, overwrite(other, data))
			}
			n := drain(t, open())
			later := open()
			require.True(t, later.AllowAt(time.Now().Add(61*time.Second)), "wedged")
			require.NoError(t, later.Budget().Store.Close())
			return n
		}
		for path, data := range whole {
			for i := range data {
				flipped := slices.Clone(data)
				flipped[i] ^= 0x41
				require.Equal(t, 1, try(path, flipped), "byte %d of %s changed: the other copy is whole", i, path)
				require.LessOrEqual(t, try(path, data[:i]), 1, "%s cut at %d", path, i)
			}
		}
	}
}

// overwrite avoids O_TRUNC, which makes some file systems flush on close.
func overwrite(path string, data []byte) error {
	f, err := os.OpenFile(path, os.O_WRONLY, 0)
	if err != nil {
		return err
	}
	defer func() { _ = f.Close() }()
	if _, err := f.Write(data); err != nil {
		return err
	}
	return f.Truncate(int64(len(data)))
}

func TestANewerFileIsRefusedAndLeftAlone(t *testing.T) {
	dir := t.TempDir()
	require.True(t, limiter(t, dir, "api", "3/1h", throttle.Options{}).Allow())
	newer := append([]byte("thr\x02"), make([]byte, 12)...)
	newer = byteOrder.AppendUint64(newer, xxhash.Sum64(newer))
	path := filepath.Join(New(dir).folderOf("api"), rootName)
	require.NoError(t, os.WriteFile(path, newer, 0o600))

	_, err := limiter(t, dir, "api", "3/1h", throttle.Options{}).Take(t.Context(), throttle.Request{})
	require.ErrorIs(t, err, throttle.ErrNewerFormat)
	New(dir).sweep(time.Now().Add(1000 * time.Hour))
	after, err := os.ReadFile(path)
	require.NoError(t, err)
	assert.Equal(t, newer, after)
}

func TestAHeldLockIsAnErrorThatNamesIt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		dir := t.TempDir()
		running := limiter(t, dir, "api", "3/1h", throttle.Options{})
		require.True(t, running.Allow())
		held := lock{path: filepath.Join(New(dir).folderOf("api"), lockName)}
		require.NoError(t, held.acquire(t.Context()))

		err := limiter(t, dir, "api", "3/1h", throttle.Options{}).Wait(t.Context())
		require.ErrorIs(t, err, throttle.ErrUnavailable)
		assert.ErrorContains(t, err, "Ctrl-Z")

		time.AfterFunc(20*time.Second, func() { assert.NoError(t, held.close()) })
		assert.NoError(t, running.Wait(t.Context()), "a run that has used the store waits for it")
	})
}

func TestCallersQueuedBehindAHeldLockFailTogether(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	require.True(t, limiter(t, dir, "api", "3/1h", throttle.Options{}).Allow())
	held := lock{path: filepath.Join(New(dir).folderOf("api"), lockName)}
	require.NoError(t, held.acquire(t.Context()))
	l := limiter(t, dir, "api", "3/1h", throttle.Options{})
	results := make(chan error)
	for range 3 {
		go func() { results <- l.Wait(t.Context()) }()
	}
	first := <-results
	require.NoError(t, held.close())
	assert.Equal(t, []error{first, first}, []error{<-results, <-results})
}

func TestCallersThatShareATripKeepTheirOwnResults(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		dir := t.TempDir()
		l := limiter(t, dir, "api", "2/1h", throttle.Options{Keyed: true})
		require.True(t, l.AllowKey("first"))
		held := lock{path: filepath.Join(New(dir).folderOf("api"), lockName)}
		require.NoError(t, held.acquire(t.Context()))

		var wg sync.WaitGroup
		for cost := range int64(5) {
			wg.Go(func() {
				d, err := l.Take(t.Context(), throttle.Request{Key: strconv.FormatInt(cost, 10), Costs: []throttle.Cost{{Amount: cost}}})
				assert.Equal(t, cost <= 2, err == nil && d.Allowed, cost)
			})
			synctest.Wait()
		}
		hurried, cancel := context.WithTimeout(t.Context(), time.Millisecond)
		defer cancel()
		_, err := l.Take(hurried, throttle.Request{})
		assert.ErrorIs(t, err, context.DeadlineExceeded)
		require.NoError(t, held.close())
		wg.Wait()
	})
}

func TestARepairedShardStopsWarning(t *testing.T) {
	dir := t.TempDir()
	l := limiter(t, dir, "api", "1/50ms", throttle.Options{Keyed: true})
	require.True(t, l.Allow())
	shards, err := shardsIn(New(dir).folderOf("api"))
	require.NoError(t, err)
	require.NoError(t, os.Truncate(shards[0], 3))
	time.Sleep(100 * time.Millisecond)
	l.Budget().Warn = func(message string) { t.Error(message) }
	assert.True(t, l.Allow())
}

func TestAMillionAnHourStaysUnder16KB(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		dir := t.TempDir()
		l := limiter(t, dir, "api", "1M/59m", throttle.Options{})
		for range 2500 {
			time.Sleep(3459 * time.Millisecond)
			_, err := l.WaitFor(t.Context(), throttle.Request{Costs: []throttle.Cost{{Amount: 977}}})
			require.NoError(t, err)
		}
		_, size := sizeOf(t, dir)
		assert.Less(t, size, int64(16_000))
	})
}

func TestIdleKeysAndDeadBudgetsDoNotPileUp(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		dir := t.TempDir()
		require.True(t, limiter(t, dir, "live", "1/30m", throttle.Options{}).Allow())
		keyed := limiter(t, dir, "keyed", "1/1s", throttle.Options{Keyed: true})
		for i := range 100 {
			require.True(t, keyed.AllowKey(strconv.Itoa(i)))
		}
		time.Sleep(10 * time.Second)
		require.True(t, keyed.AllowKey("last"))
		files, _ := sizeOf(t, New(dir).folderOf("keyed"))
		assert.Equal(t, 3, files, "a lock, a root and one shard")

		for i := range 50 {
			time.Sleep(10 * time.Second)
			require.True(t, limiter(t, dir, strconv.Itoa(i), "1/1s", throttle.Options{}).Allow())
		}
		folders, err := New(dir).folders()
		require.NoError(t, err)
		assert.Len(t, folders, 2)

		require.True(t, keyed.AllowKey("k"), "a process that outlived its budget starts it again")
		assert.False(t, limiter(t, dir, "keyed", "1/1s", throttle.Options{Keyed: true}).AllowKey("k"))
		assert.False(t, limiter(t, dir, "live", "1/30m", throttle.Options{}).Allow())
	})
}

func TestAskingCreatesNothing(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "store")
	_, err := (&throttle.Budget{Store: New(dir), Name: "api"}).Status(t.Context(), 0)
	require.ErrorIs(t, err, throttle.ErrNoBudget)
	assert.NoDirExists(t, dir)
}

func TestManyNamesKeepFewFilesOpen(t *testing.T) {
	store := New(t.TempDir())
	var opened []*budget
	for i := range 3 {
		require.NoError(t, (&throttle.Budget{Store: store, Name: strconv.Itoa(i)}).Pause(t.Context(), time.Hour))
		opened = append(opened, store.idle.Load())
	}
	for i, b := range opened {
		assert.Equal(t, i == 2, b.root.handle != nil || b.lock.handle != nil, i)
	}
	require.NoError(t, store.Close())
}

func TestModes(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("setgid folders are tested on Linux")
	}
	for storeMode, want := range map[fs.FileMode]fs.FileMode{0o755: 0o600, 0o770 | fs.ModeSetgid: 0o660} {
		parent := t.TempDir()
		require.NoError(t, os.Chmod(parent, storeMode))
		dir := filepath.Join(parent, "store")
		require.True(t, limiter(t, dir, "api", "1/1h", throttle.Options{Keyed: true}).Allow())
		require.NoError(t, filepath.Walk(dir, func(path string, info fs.FileInfo, err error) error {
			require.NoError(t, err)
			assert.Equal(t, want, info.Mode().Perm()&^0o110, path)
			return nil
		}))
	}
}

// Budgets that a release stored must open in every later one.
func TestGoldenStoreVersion1(t *testing.T) {
	const golden = "../../testdata/store-v1"
	options := throttle.Options{Keyed: true, Total: spec.MustParse("100/1h,1000/day@America/Los_Angeles"), Margin: throttle.DefaultMargin}
	synctest.Test(t, func(t *testing.T) {
		dir := t.TempDir()
		require.NoError(t, os.CopyFS(dir, os.DirFS(golden)))
		time.Sleep(time.Minute)
		s, err := limiter(t, dir, "golden", "5/1h", options).Budget().Status(t.Context(), 5)
		require.NoError(t, err)

		var remaining []int64
		for _, w := range s.Windows {
			remaining = append(remaining, w.Remaining)
		}
		assert.Equal(t, []int64{2, 96, 996}, remaining)
		assert.Equal(t, "5/1h per key, 100/1h,1000/1d@America/Los_Angeles", s.Policy.PerKey.String()+" per key, "+s.Policy.Spec.String())
		assert.Equal(t, []string{"a", "b"}, []string{s.Busiest[0].Key, s.Busiest[1].Key})
		assert.EqualValues(t, 41, s.Hosts[0].Quotas[0].Remaining)
		assert.Equal(t, "2000-01-01T00:10:04Z", s.PausedUntil.UTC().Format(time.RFC3339))
	})
}

func TestGoldenStoreVersion2(t *testing.T) { testGoldenStore(t, "../../testdata/store-v2", false) }
func TestGoldenStoreVersion3(t *testing.T) { testGoldenStore(t, "../../testdata/store-v3", true) }

func testGoldenStore(t *testing.T, golden string, latest bool) {
	synctest.Test(t, func(t *testing.T) {
		if *update && latest {
			l := limiter(t, golden, "golden", "unlimited", throttle.Options{Keyed: true, Margin: throttle.DefaultMargin})
			limit := throttle.Limit{Spec: spec.MustParse("100/1h,0.5 usd/ever"), PerKey: spec.MustParse("5/day@UTC"), Burst: 20, Prices: []string{"3,15"}}
			require.NoError(t, l.Budget().Set(t.Context(), limit))
			require.NoError(t, l.Budget().SetKey(t.Context(), "b", spec.MustParse("30/1m"), throttle.Sliding, 0))
			for _, key := range []string{"a", "b", "a"} {
				d, err := l.Take(t.Context(), throttle.Request{Key: key, Open: true, Costs: []throttle.Cost{{Unit: "usd", Millionths: 20_000}}})
				require.NoError(t, err)
				require.NoError(t, d.Grant.Settle(t.Context(), throttle.Cost{Unit: "usd", Millionths: 1500}))
			}
			require.NoError(t, l.NoteDropped(t.Context(), "a", 7))
			quota := throttle.Quota{Name: "core", Limit: 60, Remaining: 41, Reset: time.Hour}
			require.NoError(t, l.Budget().Observe(t.Context(), throttle.Answer{Host: "a.test", Feedback: throttle.Feedback{Quotas: []throttle.Quota{quota}}}))
			require.NoError(t, l.Budget().Pause(t.Context(), 10*time.Minute))
		}
		dir := t.TempDir()
		require.NoError(t, os.CopyFS(dir, os.DirFS(golden)))
		time.Sleep(time.Second)
		s, err := limiter(t, dir, "golden", "unlimited", throttle.Options{}).Budget().Status(t.Context(), 5)
		require.NoError(t, err)

		var spent []string
		for _, w := range s.Windows {
			spent = append(spent, w.Spent.String()+" of "+w.Capacity.String())
		}
		assert.Equal(t, []string{"2 of 5", "3 of 20", "0.0045 usd of 0.5 usd"}, spent)
		assert.Equal(t, throttle.Set, s.Policy.Origin)
		assert.Equal(t, []string{"a", "b"}, []string{s.Busiest[0].Key, s.Busiest[1].Key})
		assert.EqualValues(t, 41, s.Hosts[0].Quotas[0].Remaining)
		assert.Equal(t, "2000-01-01T00:10:00Z", s.PausedUntil.UTC().Format(time.RFC3339))
		if latest {
			assert.Equal(t, []string{"3,15"}, s.Policy.Prices)
			assert.Equal(t, "b 30/1m", s.KeyLimits[0].Key+" "+s.KeyLimits[0].Limit.PerKey.String())
			assert.EqualValues(t, 7, s.Busiest[0].Dropped)
		}
	})
}

func BenchmarkDecision(b *testing.B) {
	l := limiter(b, b.TempDir(), "api", "1M/1s", throttle.Options{})
	for b.Loop() {
		l.Allow()
	}
}

// Version 1 counted named units whole, and its logs had another layout. The
// figures are those that it gave itself.
func TestGoldenStoreVersion1InEveryMode(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		dir := t.TempDir()
		require.NoError(t, os.CopyFS(dir, os.DirFS("../../testdata/store-v1-modes")))
		time.Sleep(30*time.Minute + 10*time.Second)
		for mode, retryAt := range []string{"01:21:01", "01:21:01", "", "01:03:01", "01:00:00"} {
			name := throttle.Mode(mode).String()
			l, err := throttle.New(spec.Spec{}, throttle.Options{Budget: &throttle.Budget{Store: New(dir), Name: name}, Margin: throttle.DefaultMargin})
			require.NoError(t, err)
			d, err := l.Take(t.Context(), throttle.Request{Costs: []throttle.Cost{{Unit: "tokens", Amount: 80_000}}})
			require.NoError(t, err)
			if retryAt == "" {
				assert.Equal(t, 8300*time.Hour-27*time.Minute-9*time.Second, d.Wait)
			} else {
				assert.Equal(t, retryAt, d.RetryAt().UTC().Format(time.TimeOnly), name)
			}
			s, err := l.Budget().Status(t.Context(), 0)
			require.NoError(t, err)
			assert.Equal(t, []int64{10, 18_300}, []int64{s.Windows[0].Used, s.Windows[1].Used}, name)
			assert.Equal(t, name, s.Policy.Mode.String())
		}
	})
}
