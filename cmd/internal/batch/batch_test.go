package batch_test

import (
	"errors"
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
	"github.com/thr/thr/cmd/internal/journal"
	"github.com/thr/thr/spec"
	"github.com/thr/thr/throttle"
	"github.com/thr/thr/throttle/pool"
)

type (
	job  = batch.Job[struct{}]
	task = pool.Task[job]
)

// An action runs a function, and notes which items it ran.
type action struct {
	run func(text string) batch.Outcome
	mu  sync.Mutex
	ran []string
}

func (*action) Configure(*pool.Config[job])       {}
func (*action) Prepare(*task) error               { return nil }
func (*action) Rejected(*job, error) batch.Output { return batch.Output{} }

func (a *action) Run(t *task) batch.Outcome {
	a.mu.Lock()
	a.ran = append(a.ran, t.Value.Text)
	a.mu.Unlock()
	return a.run(t.Value.Text)
}

func echo(text string) batch.Outcome {
	out := new(job).NewBuffer()
	_, err := out.Write([]byte(text + " "))
	return batch.Outcome{Output: batch.Output{Stdout: out}, Fatal: err}
}

// resume runs the words in order with dir's journal, and returns those that ran and the output.
func resume(t *testing.T, dir, words string, jobs int, run func(string) batch.Outcome) (ran, output string) {
	out, err := os.CreateTemp(dir, "")
	require.NoError(t, err)
	limit, err := spec.Parse("unlimited")
	require.NoError(t, err)
	limiter, err := throttle.New(limit, throttle.Options{})
	require.NoError(t, err)
	messages, err := os.CreateTemp(dir, "")
	require.NoError(t, err)
	s := batch.Settings{
		Console: &console.Console{Out: out, Err: messages}, Progress: console.NewProgress(limit), Pricer: &item.Pricer{},
		Pool: pool.Settings{Limiter: limiter, Jobs: jobs, Queue: 1000}, Ordered: true,
		Source: func(yield func(item.Item) error) (err error) {
			for text := range strings.FieldsSeq(words) {
				err = errors.Join(err, yield(item.Item{Text: text}))
			}
			return err
		},
	}
	s.Journal, err = journal.Open(t.Context(), filepath.Join(dir, "journal"), nil)
	require.NoError(t, err)
	a := &action{run: run}
	_, err = batch.Run(t.Context(), s, a)
	require.NoError(t, errors.Join(s.Journal.Close(), out.Close(), messages.Close()))
	if err != nil {
		a.ran = append(a.ran, "(error)")
	}
	written, err := os.ReadFile(out.Name())
	require.NoError(t, err)
	return strings.Join(a.ran, " "), strings.TrimSpace(string(written))
}

func TestASlowItemHoldsUpNoOther(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		words, start := strings.Repeat("slow"+strings.Repeat(" quick", 19)+" ", 4), time.Now()
		_, output := resume(t, t.TempDir(), words, 8, func(text string) batch.Outcome {
			time.Sleep(map[string]time.Duration{"slow": time.Minute, "quick": time.Second}[text])
			return echo(text)
		})
		assert.Equal(t, strings.TrimSpace(words), output)
		assert.Less(t, time.Since(start), 75*time.Second)
	})
}

func TestOutputThatWaitedInACrashIsWrittenInItsTurn(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		dir, crashed := t.TempDir(), t.TempDir()
		resume(t, dir, "a slow b gone c", 2, func(text string) batch.Outcome {
			if text == "slow" {
				time.Sleep(time.Minute)
				assert.NoError(t, os.CopyFS(crashed, os.DirFS(dir)))
			}
			return echo(text)
		})
		ran, output := resume(t, crashed, "a slow b c d", 1, echo)
		assert.Equal(t, "slow d", ran)
		assert.Equal(t, "slow b c d gone", output)
		ran, output = resume(t, crashed, "a slow b gone c d", 1, echo)
		assert.Empty(t, ran+output)
	})
}

func TestDeniedItemsGoLastInARerun(t *testing.T) {
	dir := t.TempDir()
	deny := func(string) batch.Outcome { return batch.Outcome{Failure: errors.New("401"), Denied: true} }
	resume(t, dir, "a", 1, deny)
	resume(t, dir, "a b", 1, deny)
	ran, _ := resume(t, dir, "a b c", 1, echo)
	assert.Equal(t, "c b a", ran)
}

func TestOutputThatCannotBeKeptIsStillWrittenAndRecorded(t *testing.T) {
	dir := t.TempDir()
	obstacle := filepath.Join(dir, "journal.waiting")
	ran, output := resume(t, dir, "a b", 1, func(text string) batch.Outcome {
		assert.NoError(t, os.WriteFile(obstacle, nil, 0o600))
		return echo(text)
	})
	assert.Equal(t, []string{"a (error)", "a"}, []string{ran, output})
	require.NoError(t, os.Remove(obstacle))
	ran, _ = resume(t, dir, "a b", 1, echo)
	assert.Equal(t, "b", ran)
}
