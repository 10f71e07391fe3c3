//go:build linux

package main

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/thr/thr/cmd/thrbench/internal/rig"
	"github.com/thr/thr/cmd/thrbench/stress/check"
)

// A kind is one way of using thr.
type kind struct {
	name string
	// args follow the budget's. ID stands for the process's id, ITEM for the first
	// item, and FAILS for whether first attempts fail.
	args               []string
	maxItems, workers  int
	journaled, fetches bool
	// The work is a line of output, or the exit itself, or else notes itself.
	prints, exits bool
}

var kinds = []kind{
	{name: "wait", maxItems: 1, workers: 1, exits: true},
	{name: "exec", args: []string{"--", "bash", "-c", job, "ID", "FAILS", "ITEM"}, maxItems: 1, workers: 1},
	{name: "exec", args: []string{"--each", "-j", "2", "--", "bash", "-c", job, "ID", "FAILS"}, maxItems: 8, workers: 2, journaled: true},
	{name: "lines", maxItems: 8, workers: 1, prints: true},
	{name: "urls", args: []string{"-j", "2", "--user-agent", "ID"}, maxItems: 8, workers: 2, journaled: true, fetches: true},
	{name: "proxy", args: []string{"--to", "ITEM", "--", "bash", "-c", request, "ID", "ITEM"}, maxItems: 1, workers: 1, fetches: true},
}

// A process is one run of thr. The world's mutex guards it.
type process struct {
	*check.Run
	budget budget
	// handle is set while it runs.
	handle  *os.Process
	stopped bool
	// killedAt is just before it was sent SIGKILL.
	killedAt time.Time
}

func (p *process) doomed() bool { return !p.killedAt.IsZero() }

// work makes up a batch, and runs thr on it until a run succeeds or ctx ends.
func (w *world) work(ctx context.Context, b budget, random *rand.Rand) error {
	suited := slices.DeleteFunc(slices.Clone(kinds), func(k kind) bool { return b.ends() && (k.prints || k.exits) })
	k := suited[random.IntN(len(suited))]
	batch := w.newBatch(k, b, random)
	args := slices.Concat([]string{w.thr, k.name}, b.args)
	if b.keyed() {
		args = append(args, "--key", batch.Key)
	}
	journal := filepath.Join(w.dir, batch.Name)
	if b.Store == onFiles {
		journal = filepath.Join(w.disk, batch.Name)
	}
	if k.journaled {
		// Each run has its own id among its arguments, and so looks like another job.
		args = append(args, "--resume", journal, "--resume-anyway")
	}
	// A journaled batch is run once more when it is done, and must then repeat nothing.
	rerun := k.journaled
	for input := batch.Items; ctx.Err() == nil; rig.Sleep(ctx, 200*time.Millisecond) {
		p, printed, err := w.run(ctx, k, b, slices.Concat(args, k.args), input)
		if err != nil {
			return err
		}
		batch.Runs = append(batch.Runs, p.Run)
		if p.Status == 0 && !rerun {
			break
		}
		rerun = rerun && p.Status != 0
		if p.Status == check.WorkLeft && b.Capped() {
			rig.Sleep(ctx, 2*time.Second) // or new batches would keep the machine busy
			break
		}
		// lines has no journal, so its reader says where to go on from.
		input = input[min(printed, len(input)):]
	}
	return os.RemoveAll(journal)
}

func (w *world) newBatch(k kind, b budget, random *rand.Rand) *check.Batch {
	w.mu.Lock()
	defer w.mu.Unlock()
	batch := &check.Batch{
		Name: fmt.Sprintf("%s-%d", k.name, len(w.batches)), Budget: b.Name, Workers: k.workers,
	}
	if b.keyed() {
		// Two keys are fought over. The others are new, so that a full disk finds records to refuse.
		batch.Key = []string{"hot-1", "hot-2", batch.Name}[random.IntN(3)]
	}
	for i := range 1 + random.IntN(k.maxItems) {
		item := fmt.Sprintf("item-%d-%d", i, 1+random.IntN(2*reserved/12-1))
		if k.fetches {
			item = "http://" + w.web.Addr + "/" + item
		}
		batch.Items = append(batch.Items, item)
	}
	w.batches = append(w.batches, batch)
	return batch
}

// run runs thr once, and returns how many lines of its input it printed.
func (w *world) run(ctx context.Context, k kind, b budget, argv, input []string) (p *process, printed int, err error) {
	p = &process{Run: &check.Run{Span: check.Span{From: time.Now()}}, budget: b}
	w.mu.Lock()
	id := strconv.Itoa(len(w.all))
	w.all = append(w.all, p)
	w.mu.Unlock()
	for i, arg := range argv {
		switch arg {
		case "ID":
			argv[i] = id
		case "FAILS":
			argv[i] = strconv.FormatBool(b.refunds())
		case "ITEM":
			argv[i] = input[0]
		}
	}

	cmd := rig.Command(ctx, w.dir, argv...)
	var stdin, stderr strings.Builder
	for _, item := range input {
		stdin.WriteString(item + "\n")
	}
	cmd.Stdin, cmd.Stderr = strings.NewReader(stdin.String()), &stderr
	out, err := cmd.StdoutPipe()
	if err = errors.Join(err, cmd.Start()); err != nil {
		return nil, 0, err
	}
	w.mu.Lock()
	p.handle = cmd.Process
	w.mu.Unlock()
	w.offer(p)

	for lines := bufio.NewScanner(out); lines.Scan(); {
		if k.prints {
			printed++
			w.note(p, check.Event{At: time.Now(), Item: lines.Text()})
		}
	}
	var exit *exec.ExitError
	if errWait := cmd.Wait(); !errors.As(errWait, &exit) && ctx.Err() == nil {
		err = errors.Join(err, errWait)
	}
	end := time.Now()
	if k.exits && cmd.ProcessState.Success() {
		w.note(p, check.Event{At: end, Item: input[0]})
	}

	w.mu.Lock()
	defer w.mu.Unlock()
	p.handle, p.To, p.Status, p.Stderr = nil, end, cmd.ProcessState.ExitCode(), strings.TrimSpace(stderr.String())
	p.Killed = (p.doomed() || ctx.Err() != nil) && cmd.ProcessState.Sys().(syscall.WaitStatus).Signal() == syscall.SIGKILL
	return p, printed, err
}
