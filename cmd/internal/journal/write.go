package journal

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"time"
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
func (j *Journal) Keep(s *Step) (kept bool, err error) {
	err = j.keep(s)
	if err == nil {
		return true, nil
	}
	err = fmt.Errorf("journal %s: %w", j.file.Name(), err)
	if os.Remove(j.reservePath()) == nil {
		j.stopped.Store(&err) // writing more output would use up the freed room
	}
	s.unkept = j.keep(s) != nil
	return !s.unkept, err
}

func (j *Journal) keep(s *Step) (err error) {
	s.places, err = s.Output.Seal()
	if err != nil {
		return err
	}
	return j.log(s.line())
}

// Write writes the output of a step from Keep, Take or Untaken, and closes it once it is synced.
func (j *Journal) Write(s *Step) error {
	if s.unkept {
		return j.writeUnkept(s)
	}
	if !s.hasOutput() {
		s.Output.Close()
		return nil
	}
	if stopped := j.stopped.Load(); stopped != nil {
		return *stopped
	}
	err := j.log(line(writing, s.Key, "", j.sink.End()))
	if err == nil {
		err = j.sink.Write(s.Output)
	}
	if err != nil {
		return err
	}
	err = j.log([]byte(written + "\n"))
	j.mu.Lock()
	defer j.mu.Unlock()
	j.unsynced = append(j.unsynced, s.Output)
	return err
}

// writeUnkept writes the output of a step that could not be kept, and then records it.
func (j *Journal) writeUnkept(s *Step) error {
	defer s.Output.Close()
	err := j.sink.Write(s.Output)
	if err != nil {
		return err
	}
	clear(s.places[:])
	err = j.logSynced(s.line())
	if err != nil {
		j.sink.TakeBack(s.Output.Stdout.Size()) // a rerun will write it
	}
	return err
}

func (j *Journal) syncRegularly() {
	for {
		select {
		case <-j.closing:
			return
		case <-time.After(syncEvery):
		}
		err := j.sync()
		if err != nil {
			j.stopped.Store(&err)
		}
	}
}

// sync marks the output that has been written as done. Only then does the spool's copy go.
func (j *Journal) sync() error {
	j.mu.Lock()
	outputs := j.unsynced
	j.mu.Unlock()
	if len(outputs) == 0 {
		return j.file.Sync()
	}
	err := j.logSynced(line(synced, j.output, "", int64(len(outputs))))
	if err != nil {
		return err
	}
	j.mu.Lock()
	j.unsynced = slices.Clone(j.unsynced[len(outputs):])
	j.mu.Unlock()
	err = j.file.Sync()
	for _, o := range outputs {
		o.Close()
	}
	return err
}

// logSynced appends lines once the output that they speak of is on the disk.
func (j *Journal) logSynced(lines []byte) error {
	if j.sink.File != nil && len(lines) > 0 {
		err := j.sink.File.Sync()
		if err != nil {
			return err
		}
	}
	return j.log(lines)
}
