package filter_test

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/thr/thr/cmd/internal/console"
	"github.com/thr/thr/cmd/internal/filter"
	"github.com/thr/thr/cmd/internal/item"
	"github.com/thr/thr/spec"
	"github.com/thr/thr/throttle"
	"github.com/thr/thr/throttle/filestore"
	"github.com/thr/thr/throttle/pool"
)

// A trial runs a filter from one file to another, so that it can run on a fake clock.
type trial struct {
	spec, total, by, key, cost string
	pool                       pool.Settings
	budget                     *throttle.Budget
	input                      string
}

type running struct {
	t        *testing.T
	config   filter.Config
	in       filter.Input
	taken    int
	finished chan error
}

func (c trial) prepare(t *testing.T) *running {
	dir := t.TempDir()
	create := func(name string) *os.File {
		f, err := os.Create(filepath.Join(dir, name))
		require.NoError(t, err)
		t.Cleanup(func() { assert.NoError(t, f.Close()) })
		return f
	}
	source := create("in")
	_, err := source.WriteAt([]byte(c.input), 0)
	require.NoError(t, err)
	in, err := item.NewInput(nil, source)
	require.NoError(t, err)

	parse := func(text string) (s spec.Spec) {
		if text != "" {
			s = spec.MustParse(text)
		}
		return s
	}
	s, pricer := parse(c.spec), &item.Pricer{Key: c.key}
	if c.by != "" {
		pricer.By, err = item.ParseSelector(c.by)
		require.NoError(t, err)
	}
	if c.cost != "" {
		cost, err := item.ParseCost(c.cost)
		require.NoError(t, err)
		pricer.Costs = []item.Cost{cost}
	}
	c.pool.Queue = cmp.Or(c.pool.Queue, 1000)
	c.pool.Limiter, err = throttle.New(s, throttle.Options{Keyed: c.by+c.key != "", Total: parse(c.total), Budget: c.budget})
	require.NoError(t, err)
	return &running{t: t, in: in, finished: make(chan error, 1), config: filter.Config{
		Console: &console.Console{In: source, Out: create("out"), Err: create("err")}, Progress: console.NewProgress(s),
		Pool: c.pool, Pricer: pricer, Terminator: '\n',
	}}
}

func (c trial) start(t *testing.T) *running {
	r := c.prepare(t)
	go func() { r.finished <- r.run() }()
	return r
}

func (r *running) run() error {
	unread, err := filter.Run(r.t.Context(), r.config, r.in)
	if unread {
		return errUnread
	}
	return err
}

var errUnread = errors.New("input is left")

// after returns what is written in the next d.
func (r *running) after(d time.Duration) string {
	time.Sleep(d)
	synctest.Wait()
	all, err := os.ReadFile(r.config.Console.Out.Name())
	require.NoError(r.t, err)
	fresh := all[r.taken:]
	r.taken = len(all)
	return string(fresh)
}

func TestWhatGoesInEachSecond(t *testing.T) {
	for name, c := range map[string]struct {
		trial
		seconds []string
	}{
		"lines":                      {trial{spec: "2/1s", input: "a\nb\nc"}, []string{"a\nb\n", "c"}},
		"half an event is a whole":   {trial{spec: "2/1s", cost: "0.5", input: "a\nb\nc\n"}, []string{"a\nb\n", "c\n"}},
		"bytes keep lines whole":     {trial{spec: "5B/1s", input: "ab\ncd\nefghijklm"}, []string{"ab\n", "cd\nef", "ghijk", "lm"}},
		"costs":                      {trial{spec: "5/1s", cost: "field:1", input: "2\n3\n4\n1\n1\n"}, []string{"2\n3\n", "4\n1\n", "1\n"}},
		"a key holds up no other":    {trial{spec: "1/1s", by: "field:1", input: "a 1\na 2\nb 1\na 3\nb 2\n"}, []string{"a 1\nb 1\n", "a 2\nb 2\n", "a 3\n"}},
		"a key keeps its order":      {trial{spec: "5/1s", by: "field:1", cost: "field:2", input: "a 4\na 4\na 1\n"}, []string{"a 4\n", "a 4\na 1\n"}},
		"a total goes in order":      {trial{spec: "9/1s", total: "5/1s", by: "field:1", cost: "field:2", input: "a 4\nb 4\nc 1\n"}, []string{"a 4\n", "b 4\nc 1\n"}},
		"a cheaper line is not lost": {trial{spec: "5/1s", by: "field:1", cost: "field:2", pool: pool.Settings{DropRefused: true}, input: "a 4\n" + strings.Repeat("a 2\n", 300) + "a 1\n"}, []string{"a 4\na 1\n"}},
		"latest":                     {trial{spec: "1/1s", by: "field:1", pool: pool.Settings{Latest: true}, input: "a 1\na 2\nb 1\na 3\n"}, []string{"a 1\nb 1\n", "a 3\n"}},
		"drop-oldest":                {trial{spec: "1/1s", pool: pool.Settings{Queue: 2, Overflow: pool.DropOldest}, input: "1\n2\n3\n4\n"}, []string{"1\n", "3\n", "4\n"}},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				r := c.start(t)
				seconds := []string{r.after(time.Second / 2)}
				for range c.seconds[1:] {
					seconds = append(seconds, r.after(time.Second))
				}
				require.NoError(t, <-r.finished)
				assert.Equal(t, c.seconds, seconds)
				assert.Empty(t, r.after(time.Second))
			})
		})
	}
}

// A selector that finds nothing gives all lines one key, and has each decided on its own.
func TestBulkLetsGoWhatSingleLinesWould(t *testing.T) {
	random := rand.New(rand.NewPCG(2, 2))
	for range 12 {
		var input strings.Builder
		for range 1500 {
			input.WriteString(strings.Repeat("x", random.IntN(30)) + "\n")
		}
		count := 300 + random.IntN(600)
		c := []trial{
			{spec: fmt.Sprint(count, "/1s")},
			{spec: fmt.Sprint(count*15, "B/1s")},
			{spec: fmt.Sprint(count*2, " tokens/1s"), cost: "tokens=2.5"},
			{spec: fmt.Sprint(count, "/1s"), pool: pool.Settings{DropRefused: true}},
		}[random.IntN(4)]
		c.input = input.String()
		seconds := func(by string) (written []string) {
			synctest.Test(t, func(t *testing.T) {
				c.by = by
				r := c.start(t)
				written = append(written, r.after(time.Second/2))
				for range 8 {
					written = append(written, r.after(time.Second))
				}
				require.NoError(t, <-r.finished)
			})
			return written
		}
		bulk := seconds("")
		require.Equal(t, c.input[:len(bulk[0])], bulk[0])
		require.NotEmpty(t, bulk[0])
		require.Equal(t, seconds("json:none"), bulk, c.spec)
	}
}

func TestTheDeadlineLeavesTheRest(t *testing.T) {
	for _, by := range []string{"", "line"} {
		synctest.Test(t, func(t *testing.T) {
			r := trial{spec: "1/1s", by: by, pool: pool.Settings{Deadline: time.Now().Add(1500 * time.Millisecond)}}.prepare(t)
			lines := make(chan string, 1)
			lines <- "a\na\n"
			r.in = slowInput(lines)
			assert.ErrorIs(t, r.run(), errUnread, "the input has gone quiet")
			assert.Equal(t, "a\na\n", r.after(0))
			lines <- "b\n"
			close(lines)
			assert.Empty(t, r.after(time.Minute))
		})
	}
}

func TestALimitThatIsSetWhileLinesWait(t *testing.T) {
	for _, c := range []struct {
		by, cost, limit string
		want            error
	}{
		{limit: "4B/1s"}, {by: "line", limit: "4B/1s"}, {cost: "size/9", limit: "4B/1s"},
		{limit: "5 usd/1h", want: throttle.ErrNoCost}, {by: "line", limit: "5 usd/1h", want: throttle.ErrNoCost}, {cost: "size/9", limit: "5 usd/1h", want: throttle.ErrNoCost},
	} {
		synctest.Test(t, func(t *testing.T) {
			budget, input := &throttle.Budget{Store: filestore.New(t.TempDir()), Name: "feed"}, strings.Repeat("abc\n", 6)
			r := trial{spec: "2/1s", by: c.by, cost: c.cost, budget: budget, input: input}.start(t)
			assert.Equal(t, input[:8], r.after(time.Second/4))
			require.NoError(t, budget.Set(t.Context(), throttle.Limit{Spec: spec.MustParse(c.limit)}))
			assert.ErrorIs(t, <-r.finished, c.want, c)
			assert.Equal(t, c.want == nil, r.after(0) == input[8:], c)
			assert.Zero(t, r.config.Progress.Failed.Load(), c)
		})
	}
}

func TestALimitForOneKeyIsObeyed(t *testing.T) {
	const input = "a 1\na 2\na 3\nb 1\nb 2\n"
	for name, c := range map[string]struct {
		trial
		limit   string
		seconds []string
	}{
		"waiting":           {trial{by: "field:1"}, "2/1s", []string{"a 1\na 2\nb 1\n", "a 3\nb 2\n"}},
		"waiting for bytes": {trial{by: "field:1"}, "8B/1s", []string{"a 1\na 2\nb 1\n", "a 3\nb 2\n"}},
		"dropping by bytes": {trial{by: "field:1", pool: pool.Settings{DropRefused: true}}, "8B/1s", []string{"a 1\na 2\nb 1\n"}},
		"one key":           {trial{key: "a"}, "3/1s", []string{input[:12], input[12:]}},
		"one key's bytes":   {trial{key: "a", input: "abcde\n"}, "3B/1s", []string{"abc", "de\n"}},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				c.budget, c.input = &throttle.Budget{Store: filestore.New(t.TempDir()), Name: "feed"}, cmp.Or(c.input, input)
				require.NoError(t, c.budget.Set(t.Context(), throttle.Limit{Spec: spec.MustParse("unlimited"), PerKey: spec.MustParse("1/1s")}))
				require.NoError(t, c.budget.SetKey(t.Context(), "a", spec.MustParse(c.limit), throttle.Sliding, 0))
				r := c.start(t)
				seconds := []string{r.after(time.Second / 2)}
				for range c.seconds[1:] {
					seconds = append(seconds, r.after(time.Second))
				}
				require.NoError(t, <-r.finished)
				assert.Equal(t, c.seconds, seconds)
			})
		})
	}
}

func TestALimitForOneKeyIsNoticedWhileLinesWait(t *testing.T) {
	for _, c := range []trial{{by: "line"}, {key: "a"}} {
		synctest.Test(t, func(t *testing.T) {
			c.budget, c.input = &throttle.Budget{Store: filestore.New(t.TempDir()), Name: "feed"}, "a\na\na\n"
			require.NoError(t, c.budget.Set(t.Context(), throttle.Limit{Spec: spec.MustParse("unlimited"), PerKey: spec.MustParse("1/1h")}))
			r := c.start(t)
			assert.Equal(t, "a\n", r.after(time.Minute))
			require.NoError(t, c.budget.SetKey(t.Context(), "a", spec.MustParse("1kB/1s"), throttle.Sliding, 0))
			assert.Equal(t, "a\na\n", r.after(time.Second))
			require.NoError(t, <-r.finished)
		})
	}
}

func TestDroppingByKeyMatchesCounting(t *testing.T) {
	random, seen := rand.New(rand.NewPCG(1, 1)), map[int]int{}
	var input, want strings.Builder
	for i := range 50_000 {
		key := random.IntN(1 + random.IntN(300))
		line := fmt.Sprintf("%d k%d\n", i, key)
		input.WriteString(line)
		if seen[key]++; seen[key] <= 5 {
			want.WriteString(line)
		}
	}
	synctest.Test(t, func(t *testing.T) {
		r := trial{spec: "5/1h", by: "field:2", pool: pool.Settings{DropRefused: true}, input: input.String()}.start(t)
		require.NoError(t, <-r.finished)
		assert.Equal(t, want.String(), r.after(time.Second))
		assert.Contains(t, r.config.Progress.Summary(false), fmt.Sprintf("dropped from k0 (1,%03d), k1 (", seen[0]-1005))
	})
}

func TestAKeyThatIsLeftStaysLeft(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		input := "a 4\na 4\n" + strings.Repeat("b 0\n", 5000) + "a 1\n"
		r := trial{spec: "5/1h", by: "field:1", cost: "field:2", pool: pool.Settings{MaxWait: new(time.Second)}, input: input}.start(t)
		require.NoError(t, <-r.finished)
		refusal, _ := r.config.Progress.Refusal()
		assert.Equal(t, time.Hour, refusal.Wait)
		assert.NotContains(t, r.after(time.Second), "a 1")
		assert.EqualValues(t, 2, r.config.Progress.Left.Load())
	})
}

func TestProgressCountsBytesUnderALimitOnBytes(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := trial{spec: "3kB/1s", input: strings.Repeat("x", 5000)}.start(t)
		require.NoError(t, <-r.finished)
		assert.Equal(t, "5.0 kB done, in 1s", r.config.Progress.Summary(false))
	})
}

func TestBandwidthFollowsTheLimitThatIsSet(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		budget := &throttle.Budget{Store: filestore.New(t.TempDir()), Name: "bw"}
		set := func(limit string) {
			require.NoError(t, budget.Set(t.Context(), throttle.Limit{Spec: spec.MustParse(limit)}))
		}
		set("100kB/1s")
		r := trial{budget: budget, input: strings.Repeat("\x00", 1_000_000)}.start(t)
		assert.Len(t, r.after(1500*time.Millisecond), 200_000)
		set("100B/1s")
		assert.InDelta(t, 400, len(r.after(5*time.Second)), 100)
		set("1MB/1s")
		assert.Greater(t, len(r.after(time.Second)), 799_000)
		require.NoError(t, <-r.finished)
	})
}

func TestRememberedRefusalsEndWithAReset(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		budget := &throttle.Budget{}
		r := trial{spec: "1/1h", by: "field:1", budget: budget, pool: pool.Settings{DropRefused: true}}.prepare(t)
		lines := make(chan string)
		r.in = slowInput(lines)
		go func() { r.finished <- r.run() }()
		lines <- "a 1\na 2\n"
		assert.Equal(t, "a 1\n", r.after(time.Minute))
		lines <- "a 3\n"
		assert.Empty(t, r.after(0))
		require.NoError(t, budget.Reset(t.Context()))
		time.Sleep(throttle.Recheck)
		lines <- "a 4\na 5\n"
		assert.Equal(t, "a 4\n", r.after(0))
		close(lines)
		require.NoError(t, <-r.finished)
	})
}

// slowInput gives one read for each string that is sent.
type slowInput chan string

func (in slowInput) Each(read func(string, io.Reader) error) error { return read("", in) }

func (in slowInput) Read(p []byte) (int, error) {
	if text, open := <-in; open {
		return copy(p, text), nil
	}
	return 0, io.EOF
}
