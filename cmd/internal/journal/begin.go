package journal

import (
	"cmp"
	"fmt"
	"io"
	"os"
	"slices"

	"github.com/thr/thr/cmd/internal/spool"
	"github.com/thr/thr/cmd/internal/text"
)

// CheckJob returns an error if the journal has results of another job.
func (j *Journal) CheckJob(job string) error {
	if j.job == nil || !j.hasResults || *j.job == job {
		return nil
	}
	return text.WithHint(fmt.Errorf("journal %s is for another job: it has %s, and this is %s", j.path, *j.job, job),
		"give each job its own journal, or add --resume-anyway to skip what the other job did")
}

// CheckOutput returns an error if the shell has just erased output of earlier runs.
func (j *Journal) CheckOutput() error {
	id, appends := identify(j.Sink.File)
	if appends || !j.hasResults || j.Sink.End() >= j.ends[KeyOf(id)] || j.Sink.File == nil {
		return nil
	}
	return text.WithHint(fmt.Errorf("> has erased the output of the items that journal %s has as done", j.path),
		"remove the journal to do them again, or add --resume-anyway to do only the rest; append with >> to keep output")
}

// Begin records the job and its Sink, and takes over the output that earlier runs left.
func (j *Journal) Begin(description string) error {
	id, _ := identify(j.Sink.File)
	if own, _ := identify(j.file); own == id {
		return fmt.Errorf("journal %s is also the output; name another file", j.path)
	}
	j.output = KeyOf(id)
	err := cmp.Or(os.MkdirAll(j.Spool.Dir, 0o700), j.recordJob(description))
	if err == nil {
		err = j.takeOver()
	}
	if err == nil {
		// A run that has no room for a reserve goes without.
		_ = os.WriteFile(j.reservePath(), make([]byte, reserveSize), 0o600)
		j.syncer.Go(j.syncUntilClosed)
	}
	return j.named(err)
}

// recordJob also brings the file to this version.
func (j *Journal) recordJob(description string) error {
	if j.job == nil && j.size > 0 {
		_ = j.file.Chmod(0o600) // it may now hold cursors; only its owner can do this
		if _, err := j.file.WriteAt([]byte(version), j.versionAt); err != nil {
			return err
		}
	}
	if j.job == nil || *j.job != description {
		j.missing += line(job, KeyOf(description), description)
	}
	return j.log(j.missing)
}

// takeOver reopens the output that waits, and settles what the last run began to write.
func (j *Journal) takeOver() error {
	var waiting []spool.Output
	for _, s := range j.Untaken() {
		waiting = append(waiting, s.Output)
	}
	if err := j.Spool.Reopen(waiting); err != nil {
		return err
	}
	n, err := j.finishLastWrite()
	if err == nil {
		err = j.commit(line(synced, j.output, "", int64(n)) + line(output, j.output, "", j.Sink.End()))
	}
	for key, h := range j.items {
		// After a power cut an item may have to go back to the step before.
		if i := slices.IndexFunc(h.Waiting, func(s *Step) bool { return !s.Intact() }); i >= 0 && err == nil {
			err = j.commit(line(lost, key, "", int64(i)))
		}
	}
	return err
}

// commit records lines, and then applies them as a rerun would.
func (j *Journal) commit(lines string) error {
	err := j.logSynced(lines)
	if err == nil {
		j.replay(lines)
	}
	return err
}

// finishLastWrite completes the step that a kill or a power cut left half written, if the
// file ends with its beginning. It returns how many of the started steps are then written.
func (j *Journal) finishLastWrite() (int, error) {
	size, sameFile := j.Sink.End(), j.Sink.File != nil && j.lastOutput == j.output
	for n, s := range j.started {
		have := min(size-s.at, s.Stdout.Size())
		switch {
		case s.written && (!sameFile || have == s.Stdout.Size()):
		case have > 0 && s.Intact() && j.isInFile(s, have, sameFile):
			return n + 1, j.Sink.Write(s.Output, have)
		default:
			return n, nil
		}
	}
	return len(j.started), nil
}

// isInFile reports whether the output file has the first n bytes of a step, where they were written.
func (j *Journal) isInFile(s *Step, n int64, sameFile bool) bool {
	// A shell opens the file only for writing, so it is opened again to be read.
	readable, err := os.Open(descriptorPath(j.Sink.File))
	if err != nil {
		return sameFile && j.Sink.End() == s.at+n // the length is all there is to go by
	}
	defer func() { _ = readable.Close() }()
	return spool.Checksum(io.NewSectionReader(readable, s.at, n)) == spool.Checksum(io.LimitReader(s.Stdout.Reader(), n))
}

// descriptorPath names an open file on Linux, and nothing elsewhere.
func descriptorPath(file *os.File) string { return fmt.Sprint("/proc/self/fd/", file.Fd()) }
