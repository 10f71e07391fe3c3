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
	if !j.hasJob || !j.hasResults || j.job == job {
		return nil
	}
	return text.WithHint(fmt.Errorf("journal %s is for another job: it has %s, and this is %s", j.file.Name(), j.job, job),
		"give each job its own journal, or add --resume-anyway to skip what the other job did")
}

// CheckOutput returns an error if the shell has just erased output of earlier runs.
func (j *Journal) CheckOutput(sink *spool.Sink) error {
	id, appends := identify(sink.File)
	if appends || !j.hasResults || sink.End() >= j.ends[KeyOf(id)] || sink.File == nil {
		return nil
	}
	return text.WithHint(fmt.Errorf("> has erased the output of the items that journal %s has as done", j.file.Name()),
		"remove the journal to do them again, or add --resume-anyway to do only the rest; append with >> to keep output")
}

// Begin records the job and its sink, and takes over the output that earlier runs left.
func (j *Journal) Begin(description string, sink *spool.Sink) error {
	id, _ := identify(sink.File)
	if own, _ := identify(j.file); own == id {
		return fmt.Errorf("journal %s is also the output; name another file", j.file.Name())
	}
	j.sink, j.output = sink, KeyOf(id)
	err := cmp.Or(os.MkdirAll(j.Spool.Dir, 0o700), j.recordJob(description))
	if err == nil {
		err = j.takeOver()
	}
	if err == nil {
		err = j.Spool.Sweep()
	}
	if err != nil {
		return fmt.Errorf("journal %s: %w", j.file.Name(), err)
	}
	// A run that has no room for a reserve goes without.
	_ = os.WriteFile(j.reservePath(), make([]byte, reserveSize), 0o600)
	j.syncer.Go(j.syncRegularly)
	return nil
}

// recordJob also brings the file to this version.
func (j *Journal) recordJob(description string) error {
	lines := j.missing
	if !j.hasJob || j.job != description {
		lines = append(lines, line(job, KeyOf(description), description)...)
	}
	if !j.hasJob && j.size > 0 {
		_ = j.file.Chmod(0o600) // it may now hold cursors; only its owner can do this
		_, err := j.file.WriteAt([]byte(version), j.versionAt)
		if err != nil {
			return err
		}
	}
	return j.log(lines)
}

// takeOver reopens the output that waits, and settles what the last run began to write.
func (j *Journal) takeOver() error {
	for _, h := range j.items {
		for _, s := range h.Waiting {
			var err error
			s.Output, err = j.Spool.Reopen(s.places)
			if err != nil {
				return err
			}
		}
	}
	n, err := j.finishLastWrite()
	if err != nil {
		return err
	}
	var lines []byte
	size, unneeded := j.sink.End(), slices.Clone(j.started[:n])
	if len(j.started) > 0 || j.lastOutput != j.output || size < j.ends[j.output] {
		lines = append(line(synced, j.output, "", int64(n)), line(output, j.output, "", size)...)
	}
	j.markSynced(n)
	for key, h := range j.items {
		// After a power cut an item may have to go back to the step before.
		i := slices.IndexFunc(h.Waiting, func(s *Step) bool { return !s.Output.Intact() })
		if i >= 0 {
			h.Waiting, unneeded = h.Waiting[:i], append(unneeded, h.Waiting[i:]...)
			lines = append(lines, line(lost, key, "", int64(i))...)
		}
	}
	err = j.logSynced(lines)
	if err != nil {
		return err
	}
	for _, s := range unneeded {
		s.Output.Close()
	}
	return nil
}

// finishLastWrite completes the step that a kill or a power cut left half written, if the
// file ends with its beginning. It returns how many of the started steps are then written.
func (j *Journal) finishLastWrite() (int, error) {
	size, sameFile := j.sink.End(), j.sink.File != nil && j.lastOutput == j.output
	n := slices.IndexFunc(j.started, func(s *Step) bool { return !s.written || sameFile && size < s.at+s.places[0].Size })
	if n < 0 {
		return len(j.started), nil
	}
	s := j.started[n]
	have := min(size-s.at, s.places[0].Size)
	if have <= 0 || !s.Output.Intact() || !j.isInFile(s, have, sameFile) {
		return n, nil
	}
	rest := s.Output.Stdout.Reader()
	_, _ = rest.Seek(have, io.SeekStart)
	_, err := io.Copy(j.sink.Stdout, rest)
	return n + 1, cmp.Or(err, s.Output.Stderr.CopyTo(j.sink.Stderr))
}

// isInFile reports whether the output file has the first n bytes of a step, where they were written.
func (j *Journal) isInFile(s *Step, n int64, sameFile bool) bool {
	// A shell opens the file only for writing, so it is opened again to be read.
	readable, err := os.Open(descriptorPath(j.sink.File))
	if err != nil {
		return sameFile && j.sink.End() == s.at+n // the length is all there is to go by
	}
	defer func() { _ = readable.Close() }()
	return spool.Checksum(io.NewSectionReader(readable, s.at, n)) == spool.Checksum(io.LimitReader(s.Output.Stdout.Reader(), n))
}

// descriptorPath names an open file on Linux, and nothing elsewhere.
func descriptorPath(file *os.File) string { return fmt.Sprint("/proc/self/fd/", file.Fd()) }
