// Package console owns standard output and standard error. It writes thr's
// messages, and keeps a progress line from mixing with anything else.
package console

import (
	"fmt"
	"io"
	"os"
	"sync"
	"time"

	"golang.org/x/term"

	"github.com/thr/thr/cmd/internal/text"
)

// redraw is how often the progress line is drawn.
const redraw = 200 * time.Millisecond

// A Console is safe for concurrent use once its fields are set.
type Console struct {
	In, Out, Err   *os.File
	Quiet, Verbose bool

	mu      sync.Mutex
	live    bool // a progress line is being kept up
	drawn   bool
	midLine bool // the terminal's cursor follows someone's unfinished line
	writing int  // writes under way that may reach the terminal
	// calmAt is when output sent down a pipe has probably come out again.
	calmAt time.Time
}

// IsTerminal reports whether f is a terminal.
func IsTerminal(f *os.File) bool { return term.IsTerminal(int(f.Fd())) }

// Colour reports whether f may be coloured.
func Colour(f *os.File) bool { return os.Getenv("NO_COLOR") == "" && capable(f) }

func capable(f *os.File) bool {
	return IsTerminal(f) && os.Getenv("TERM") != "dumb" && enableEscapes(f)
}

// Width returns the columns of f's terminal, or 80.
func Width(f *os.File) int {
	if width, _, err := term.GetSize(int(f.Fd())); err == nil && width > 0 {
		return width
	}
	return 80
}

// Watched reports whether a person is there to read notices.
func (c *Console) Watched() bool { return !c.Quiet && IsTerminal(c.Err) }

// CanShowProgress reports whether standard error can hold a progress line.
func (c *Console) CanShowProgress() bool { return !c.Quiet && capable(c.Err) }

// Say writes a message that even -q does not hide.
func (c *Console) Say(message string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.eraseLocked()
	if c.midLine {
		c.printLocked("\n")
	}
	c.midLine = false
	c.printLocked("thr: " + text.Printable(message) + "\n")
}

// Note writes a message unless -q is given.
func (c *Console) Note(message string) {
	if !c.Quiet {
		c.Say(message)
	}
}

// Notice writes a message if a person is there to read it.
func (c *Console) Notice(message string) {
	if c.Watched() {
		c.Say(message)
	}
}

// Detail writes a message if -v is given.
func (c *Console) Detail(message string) {
	if c.Verbose {
		c.Say(message)
	}
}

// There is nowhere to report a failure to write to standard error.
func (c *Console) printLocked(s string) { _, _ = fmt.Fprint(c.Err, s) }

func (c *Console) eraseLocked() {
	if c.drawn {
		c.printLocked("\r\x1b[K")
		c.drawn = false
	}
}

// every calls do at each interval, in a goroutine of its own, until stop is called.
func every(interval time.Duration, do func()) (stop func()) {
	ticks, done := time.Tick(interval), make(chan struct{})
	go func() {
		for {
			select {
			case <-ticks:
				do()
			case <-done:
				return
			}
		}
	}()
	return func() { close(done) }
}

// show keeps a progress line up until stop is called.
func (c *Console) show(line func(width int) string) (stop func()) {
	c.mu.Lock()
	c.live = true
	c.mu.Unlock()
	stopDrawing := every(redraw, func() {
		// The last column is left free, so that the line never wraps.
		width := Width(c.Err) - 1
		c.draw(text.Shorten(line(width), width))
	})
	return func() {
		stopDrawing()
		c.mu.Lock()
		defer c.mu.Unlock()
		c.eraseLocked()
		c.live = false
	}
}

func (c *Console) draw(line string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.live && !c.midLine && c.writing == 0 && time.Now().After(c.calmAt) && inForeground(c.Err) {
		c.printLocked("\r" + line + "\x1b[K")
		c.drawn = true
	}
}

// Writers returns standard output and error. If guarded, they take the
// progress line away before each write that may reach the terminal.
func (c *Console) Writers(guarded bool) (stdout, stderr io.Writer) {
	if !guarded {
		return c.Out, c.Err
	}
	return c.guard(c.Out), c.guard(c.Err)
}

func (c *Console) guard(f *os.File) io.Writer {
	if info, err := f.Stat(); err == nil && info.Mode()&(os.ModeNamedPipe|os.ModeSocket) == 0 && !IsTerminal(f) {
		return f
	}
	return &guard{c, f, IsTerminal(f)}
}

type guard struct {
	console  *Console
	file     *os.File
	terminal bool
}

func (g *guard) Write(p []byte) (int, error) {
	c := g.console
	c.mu.Lock()
	c.eraseLocked()
	c.writing++
	c.mu.Unlock()

	n, err := g.file.Write(p)

	c.mu.Lock()
	defer c.mu.Unlock()
	c.writing--
	if !g.terminal {
		c.calmAt = time.Now().Add(150 * time.Millisecond)
	} else if n > 0 {
		c.midLine = p[n-1] != '\n'
	}
	return n, err
}
