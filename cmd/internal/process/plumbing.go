package process

import (
	"cmp"
	"io"
	"os"
	"strings"
)

// plumbing holds the pipes between thr and one child.
type plumbing struct {
	ours, theirs []*os.File
	feed         func()
	drains       []func() error
	err          error
}

func (p *plumbing) pipe() (r, w *os.File) {
	r, w, err := os.Pipe()
	if err != nil {
		p.err = err
	}
	return r, w
}

func (p *plumbing) source(file *os.File, input *string) *os.File {
	if input == nil {
		return file
	}
	r, w := p.pipe()
	p.theirs, p.ours = append(p.theirs, r), append(p.ours, w)
	p.feed = func() {
		// A command need not read its input.
		_, _ = io.Copy(w, strings.NewReader(*input))
		_ = w.Close()
	}
	return r
}

func (p *plumbing) sink(to io.Writer) *os.File {
	if file, ok := to.(*os.File); ok {
		return file
	}
	r, w := p.pipe()
	p.theirs, p.ours = append(p.theirs, w), append(p.ours, r)
	p.drains = append(p.drains, func() error {
		// Closing it stops a child whose output can no longer be kept.
		defer func() { _ = r.Close() }()
		if _, err := io.Copy(to, struct{ io.Reader }{r}); !os.IsTimeout(err) {
			return err
		}
		return nil
	})
	return w
}

// pump moves data until the child, and all it started, have closed their output.
func (p *plumbing) pump() (err error) {
	closeAll(p.theirs)
	if p.theirs = nil; p.feed != nil {
		go p.feed()
	}
	if len(p.drains) < 2 {
		for _, drain := range p.drains {
			err = drain()
		}
		return err
	}
	second := make(chan error, 1)
	go func() { second <- p.drains[1]() }()
	return cmp.Or(p.drains[0](), <-second)
}

func (p *plumbing) close() { closeAll(append(p.theirs, p.ours...)) }

func closeAll(files []*os.File) {
	for _, f := range files {
		_ = f.Close() // a pipe holds nothing that closing could lose
	}
}
