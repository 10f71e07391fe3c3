package journal

import (
	"errors"
	"os"
	"path/filepath"
	"time"

	"github.com/thr/thr/cmd/internal/spool"
)

const (
	syncEvery = time.Second
	// reserveSize is the room that is set aside, so that work which is running when the
	// disk fills can still be kept.
	reserveSize = 1 << 20
)

func (j *Journal) reservePath() string { return filepath.Join(j.Spool.Dir, "reserve") }

// Keep records a step with its output, so that a crash no longer repeats it. An error
// means that the run must stop, even if the step was kept.
func (j *Journal) Keep(s *Step) error {
	err := j.named(j.keep(s))
	if err == nil {
		return nil
	}
	if os.Remove(j.reservePath()) == nil {
		j.stopped.Store(&err) // writing more output would use up the freed room
	}
	s.Unkept = j.keep(s) != nil
	return err
}

func (j *Journal) keep(s *Step) error {
	if err := s.Seal(); err != nil || j.file == nil {
		return err
	}
	err := j.log(s.line())
	s.kept = err == nil
	return err
}

// Write writes the output of a step, and closes it once no rerun could need it.
func (j *Journal) Write(s *Step) error {
	if !s.kept || s.Empty() {
		return j.writeDirectly(s)
	}
	if stopped := j.stopped.Load(); stopped != nil {
		return *stopped
	}
	err := j.log(line(writing, s.Key, "", j.Sink.End()))
	if err == nil {
		err = j.Sink.Write(s.Output, 0)
	}
	if err != nil {
		return err
	}
	err = j.log(written + "\n")
	j.mu.Lock()
	defer j.mu.Unlock()
	j.unsynced = append(j.unsynced, s.Output)
	return err
}

// writeDirectly writes output that no rerun could take over.
func (j *Journal) writeDirectly(s *Step) error {
	size, err := s.Stdout.Size(), j.Sink.Write(s.Output, 0)
	s.Close()
	if err != nil || !s.Unkept {
		return err
	}
	err = j.logSynced(s.line())
	if err != nil {
		j.Sink.TakeBack(size) // a rerun will write it
	}
	return err
}

// syncUntilClosed stops at its first error, since a later "synced" would count the wrong steps.
func (j *Journal) syncUntilClosed() error {
	for open := true; open; {
		select {
		case _, open = <-j.closing:
			_ = os.Remove(j.reservePath())
		case <-time.After(syncEvery):
		}
		if err := j.sync(); err != nil {
			j.stopped.Store(&err)
			return err
		}
	}
	_ = os.Remove(j.Spool.Dir) // only if it is empty
	return nil
}

// sync marks the output that has been written as done. Only then does the spool's copy go.
func (j *Journal) sync() error {
	j.mu.Lock()
	outputs := j.unsynced
	j.unsynced = nil
	j.mu.Unlock()
	if len(outputs) > 0 {
		if err := j.logSynced(line(synced, j.output, "", int64(len(outputs)))); err != nil {
			return err
		}
	}
	err := j.file.Sync()
	for _, o := range outputs {
		o.Close()
	}
	return err
}

// logSynced appends lines once the output that they speak of is on the disk.
func (j *Journal) logSynced(lines string) error {
	if j.Sink.File != nil {
		if err := j.Sink.File.Sync(); err != nil {
			return err
		}
	}
	return j.log(lines)
}

// log appends lines, all or none.
func (j *Journal) log(lines string) error {
	if j.file == nil {
		return nil
	}
	j.mu.Lock()
	defer j.mu.Unlock()
	return spool.AwaitRoom(0, func() error {
		_, err := j.file.WriteAt([]byte(lines), j.size)
		if err != nil {
			return errors.Join(err, j.file.Truncate(j.size))
		}
		j.size += int64(len(lines))
		return nil
	})
}
