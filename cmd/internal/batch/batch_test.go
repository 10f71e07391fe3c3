package batch_test

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/thr/thr/cmd/internal/batch"
	"github.com/thr/thr/cmd/internal/console"
	"github.com/thr/thr/cmd/internal/item"
	"github.com/thr/thr/spec"
	"github.com/thr/thr/throttle"
	"github.com/thr/thr/throttle/pool"
)

type (
	// A job's Work counts its attempts.
	job  = batch.Job[int]
	task = pool.Task[job]
)

// An action runs a function, and notes which items it ran. An item HOST/NAME has a host.
type action struct {
	run func(*job) batch.Outcome
	mu  sync.Mutex
	ran []string
}

func (*action) Configure(*pool.Config[job])       {}
func (*action) Rejected(*job, error) batch.Output { return batch.Output{} }
func (*action) Describe(j *job) string            { return j.Text }

func (*action) Prepare(t *task) error {
	if host, _, ok := strings.Cut(t.Value.Text, "/"); ok {
		t.Request.Scope.Host = host
	}
	return nil
}

func (a *action) Run(t *task) batch.Outcome {
	a.mu.Lock()
	a.ran = append(a.ran, t.Value.Text)
	a.mu.Unlock()
	t.Value.Work++
	return a.run(&t.Value)
}

func echo(j *job) batch.Outcome {
	out := j.NewBuffer()
	_, err := fmt.Fprint(out, j.Text, j.NextPage, " ")
	return batch.Outcome{Output: batch.Output{Stdout: out}, Fatal: err}
}

func failing(kind string) batch.Outcome {
	return batch.Outcome{Failure: errors.New("failure " + kind), Kind: kind}
}

// A result has the items that ran, all output so far, and the counts done, earlier, failed, dropped and left.
type result struct {
	ran, output, counts, messages string
	err                           error
}

// resume runs the words in order, with the journal and the output file of dir.
func resume(t *testing.T, dir, words string, run func(*job) batch.Outcome, changes ...func(*batch.Settings)) (r result) {
	out, err := os.OpenFile(filepath.Join(dir, "out"), os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o600)
	require.NoError(t, err)
	messages, err := os.Create(filepath.Join(dir, "messages"))
	require.NoError(t, err)
	s := batch.Settings{
		Console: &console.Console{Out: out, Err: messages}, Progress: console.NewProgress(spec.Spec{}), Pricer: &item.Pricer{},
		Pool: pool.Settings{Limiter: limiter(t, "unlimited"), Jobs: 1, Queue: 1000}, Ordered: true, Resume: filepath.Join(dir, "journal"),
		Source: func(yield func(item.Item) error) error {
			for text := range strings.FieldsSeq(words) {
				err := yield(item.Item{Text: text})
				if err != nil {
					return err
				}
			}
			return nil
		},
	}
	for _, change := range changes {
		change(&s)
	}
	a := &action{run: run}
	_, r.err = batch.Run(t.Context(), s, a)
	require.NoError(t, errors.Join(out.Close(), messages.Close()))
	p := s.Progress
	r.counts = fmt.Sprint(p.Done.Load(), p.Resumed.Load(), p.Failed.Load(), p.Dropped.Load(), p.Left.Load())
	r.ran, r.output, r.messages = strings.Join(a.ran, " "), read(t, out.Name()), read(t, messages.Name())
	return r
}

func read(t *testing.T, path string) string {
	content, err := os.ReadFile(path)
	require.NoError(t, err)
	return strings.TrimSpace(string(content))
}

func limiter(t *testing.T, text string) *throttle.Limiter {
	limit, err := spec.Parse(text)
	require.NoError(t, err)
	l, err := throttle.New(limit, throttle.Options{})
	require.NoError(t, err)
	return l
}

func jobs(n int) func(*batch.Settings) { return func(s *batch.Settings) { s.Pool.Jobs = n } }

func TestASlowItemHoldsUpNoOther(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		words, start := strings.Repeat("slow"+strings.Repeat(" quick", 19)+" ", 4), time.Now()
		r := resume(t, t.TempDir(), words, func(j *job) batch.Outcome {
			time.Sleep(map[string]time.Duration{"slow": time.Minute, "quick": time.Second}[j.Text])
			return echo(j)
		}, jobs(8))
		assert.Equal(t, strings.TrimSpace(words), r.output)
		assert.Less(t, time.Since(start), 75*time.Second)
	})
}

func TestOutputThatWaitedInACrashIsWrittenInItsTurn(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		dir, crashed := t.TempDir(), t.TempDir()
		resume(t, dir, "a slow b gone c", func(j *job) batch.Outcome {
			if j.Text == "slow" {
				time.Sleep(time.Minute + time.Millisecond)
				assert.NoError(t, os.CopyFS(crashed, os.DirFS(dir)))
			}
			return echo(j)
		}, jobs(2))
		want := result{ran: "slow d", output: "a slow b c d gone", counts: "2 3 0 0 0"}
		assert.Equal(t, want, resume(t, crashed, "a slow b c d", echo))
		want.ran, want.counts = "", "0 6 0 0 0"
		assert.Equal(t, want, resume(t, crashed, "a slow b gone c d", echo))
	})
}

func TestItemsThatFailedMostGoLast(t *testing.T) {
	dir := t.TempDir()
	fail := func(*job) batch.Outcome { return failing("") }
	resume(t, dir, "a", fail)
	resume(t, dir, "a b", fail)
	assert.Equal(t, "c b a", resume(t, dir, "a b c", echo).ran)
}

func TestItemsWithTheSameValuesAreNotMistakenForEachOther(t *testing.T) {
	dir := t.TempDir()
	same := func(s *batch.Settings) { s.Identity = func(*item.Item) string { return "one address" } }
	resume(t, dir, "ann bob", func(j *job) batch.Outcome {
		if j.Text == "ann" {
			return failing("")
		}
		return echo(j)
	}, same)
	assert.Equal(t, "bob ann", resume(t, dir, "ann bob", echo, same).output)
}

func TestARerunGoesOnFromACheckpoint(t *testing.T) {
	outcomes := map[string]batch.Outcome{
		"again":  {Next: pool.Next{Again: true}},
		"failed": {Failure: errors.New("cut off")},
		"fatal":  {Fatal: errors.New("no store")},
		"left":   {Left: true},
	}
	for name, outcome := range outcomes {
		dir := t.TempDir()
		outcome.Checkpoint = "+sent"
		resume(t, dir, "a", func(j *job) batch.Outcome {
			if j.Work > 1 {
				return batch.Outcome{Left: true}
			}
			return outcome
		})
		assert.Equal(t, result{ran: "a", output: "a+sent", counts: "1 0 0 0 0"}, resume(t, dir, "a", echo), name)
	}
}

func TestDroppedItemsStayDropped(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		dir := t.TempDir()
		latest := func(s *batch.Settings) { s.Pool.Limiter, s.Pool.Latest = limiter(t, "1/s"), true }
		first := resume(t, dir, "1 2 3 4 5 6 7 8 9 10", echo, latest)
		assert.Equal(t, result{ran: "1 10", output: "1 10", counts: "2 0 0 8 0"}, first)
		assert.Equal(t, result{output: "1 10", counts: "0 2 0 8 0"}, resume(t, dir, "1 2 3 4 5 6 7 8 9 10", echo, latest))
	})
}

func TestAnItemThatHasBegunIsNotDropped(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		dir := t.TempDir()
		resume(t, dir, "b", func(*job) batch.Outcome { return batch.Outcome{NextPage: "+2", Failure: errors.New("stop")} })
		r := resume(t, dir, "a b c", echo, func(s *batch.Settings) { s.Pool.Limiter, s.Pool.DropRefused = limiter(t, "1/s"), true })
		assert.Equal(t, result{ran: "a b", output: "a b+2", counts: "2 0 0 1 0"}, r)
	})
}

func TestTheHeaderIsWrittenOnceInEachFile(t *testing.T) {
	dir := t.TempDir()
	header := func(text string) func(*batch.Settings) {
		return func(s *batch.Settings) { s.Header = func(*item.Item) ([]byte, error) { return []byte(text), nil } }
	}
	resume(t, dir, "a", echo, header("id "))
	assert.Equal(t, "id a b", resume(t, dir, "a b", echo, header("id ")).output)
	r := resume(t, dir, "a b c", echo, header("id,name "))
	require.ErrorContains(t, r.err, "columns")
	assert.Equal(t, "id a b", r.output)
	require.NoError(t, os.Remove(filepath.Join(dir, "out")))
	assert.Equal(t, "id c", resume(t, dir, "a b c", echo, header("id ")).output)
}

func TestADryRunChecksTheHeader(t *testing.T) {
	doubled := errors.New("two columns of one name")
	err := batch.DryRun(batch.Settings{
		Source: func(yield func(item.Item) error) error { return yield(item.Item{Text: "a"}) },
		Header: func(*item.Item) ([]byte, error) { return nil, doubled },
	}, &action{})
	assert.ErrorIs(t, err, doubled)
}

func list(host string, n int) (words string) {
	for i := range n {
		words += fmt.Sprintf("%s/%d ", host, i)
	}
	return words
}

func TestAHostWhoseFirstItemsFailAlikeIsLeft(t *testing.T) {
	for name, c := range map[string]struct {
		outcome func(n, attempt int) batch.Outcome
		counts  string
		tries   int
	}{
		"alike":       {func(int, int) batch.Outcome { return failing("403") }, "30 0 20 0 80", 20},
		"not telling": {func(int, int) batch.Outcome { return failing("") }, "30 0 100 0 0", 100},
		"in two ways": {func(n, _ int) batch.Outcome { return failing(fmt.Sprint(n % 2)) }, "30 0 100 0 0", 100},
		"after one has passed": {func(n, _ int) batch.Outcome {
			if n == 19 {
				return batch.Outcome{}
			}
			return failing("403")
		}, "31 0 99 0 0", 100},
		"after retries": {func(_, attempt int) batch.Outcome {
			outcome := failing("refused")
			outcome.Again, outcome.After = attempt < 3, 5*time.Second
			return outcome
		}, "30 0 20 0 80", 60},
		"until a retry passes": {func(n, attempt int) batch.Outcome {
			if attempt > 1 || n >= 20 {
				return batch.Outcome{}
			}
			outcome := failing("refused")
			outcome.Again, outcome.After = true, 5*time.Second
			return outcome
		}, "130 0 0 0 0", 120},
	} {
		synctest.Test(t, func(t *testing.T) {
			r := resume(t, t.TempDir(), list("bad", 100)+list("good", 30), func(j *job) batch.Outcome {
				var n int
				_, err := fmt.Sscanf(j.Text, "bad/%d", &n)
				if err != nil {
					return echo(j)
				}
				return c.outcome(n, j.Work)
			})
			assert.Equal(t, c.counts, r.counts, name)
			assert.Equal(t, c.tries, strings.Count(r.ran, "bad"), name)
			assert.Equal(t, !strings.HasSuffix(c.counts, " 0"), strings.Count(r.messages, "items on bad all failed alike") == 1, name)
		})
	}
}

func TestARerunGetsPastTheFirstItemsAndRemembersAPass(t *testing.T) {
	dir := t.TempDir()
	onlyOne := func(j *job) batch.Outcome {
		if j.Text == "h/20" {
			return echo(j)
		}
		return failing("403")
	}
	for _, counts := range []string{"0 0 20 0 30", "1 0 49 0 0", "0 1 49 0 0"} {
		assert.Equal(t, counts, resume(t, dir, list("h", 50), onlyOne).counts)
	}
}

func TestALimitThatNothingPaysLeavesTheItems(t *testing.T) {
	l, dir := limiter(t, "100/s"), t.TempDir()
	r := resume(t, dir, "a b c", func(j *job) batch.Outcome {
		limit, err := spec.Parse("100/s,5 usd/ever")
		assert.NoError(t, errors.Join(err, l.Budget().Set(t.Context(), throttle.Limit{Spec: limit})))
		return echo(j)
	}, func(s *batch.Settings) { s.Pool.Limiter = l })
	require.ErrorIs(t, r.err, throttle.ErrNoCost)
	assert.Equal(t, "1 0 0 0 2", r.counts)
}

func TestOutputThatCannotBeKeptIsStillWrittenAndRecorded(t *testing.T) {
	dir := t.TempDir()
	r := resume(t, dir, "a b", func(j *job) batch.Outcome {
		assert.NoError(t, os.RemoveAll(filepath.Join(dir, "journal.waiting")))
		return echo(j)
	})
	require.Error(t, r.err)
	assert.Equal(t, []string{"a", "1 0 0 0 1"}, []string{r.output, r.counts})
	assert.Equal(t, result{ran: "b", output: "a b", counts: "1 1 0 0 0"}, resume(t, dir, "a b", echo))
}

func TestARunStopsWhenNoOutputCanBeHeld(t *testing.T) {
	t.Setenv("TMPDIR", filepath.Join(t.TempDir(), "missing"))
	t.Setenv("TMP", os.Getenv("TMPDIR"))
	large := make([]byte, 1<<20)
	r := resume(t, t.TempDir(), strings.Repeat("a ", 50), func(j *job) batch.Outcome {
		_, err := j.NewBuffer().Write(large)
		return batch.Outcome{Failure: err}
	}, func(s *batch.Settings) { s.Resume = "" })
	require.ErrorContains(t, r.err, "hold output")
	assert.Equal(t, "0 0 20 0 30", r.counts)
}
