// Package text makes values fit to show: short, readable, and free of
// credentials and control characters.
package text

import (
	"fmt"
	"runtime"
	"strconv"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/dustin/go-humanize"

	"github.com/thr/thr/spec"
)

// Printable escapes whatever a terminal would act on rather than show.
func Printable(s string) string {
	var b strings.Builder
	for len(s) > 0 {
		r, size := utf8.DecodeRuneInString(s)
		if unicode.IsGraphic(r) && (r != utf8.RuneError || size > 1) {
			b.WriteString(s[:size])
		} else {
			b.WriteString(strings.Trim(strconv.Quote(s[:size]), `"`))
		}
		s = s[size:]
	}
	return b.String()
}

// Shorten cuts s to at most width characters.
func Shorten(s string, width int) string {
	if utf8.RuneCountInString(s) <= width {
		return s
	}
	return string([]rune(s)[:max(width-1, 0)]) + "…"
}

// Wrap breaks s at spaces into lines of width columns. Each line starts at the
// column indent, where the caller has already put the first.
func Wrap(s string, indent, width int) string {
	words := strings.Split(s, " ")
	wrapped, column := words[0], indent+utf8.RuneCountInString(words[0])
	for _, word := range words[1:] {
		space, length := " ", utf8.RuneCountInString(word)
		column += 1 + length
		if column > width {
			space, column = "\n"+strings.Repeat(" ", indent), indent+length
		}
		wrapped += space + word
	}
	return wrapped
}

// Quote writes one word as a shell would read it.
func Quote(word string) string {
	word = Printable(word)
	if plainWord().MatchString(word) {
		return word
	}
	if runtime.GOOS == "windows" {
		return `"` + strings.ReplaceAll(word, `"`, `""`) + `"`
	}
	return "'" + strings.ReplaceAll(word, "'", `'\''`) + "'"
}

var plainWord = Pattern(`^[\w+=:,./@%-]+$`)

// Cell keeps a spreadsheet from running text as a formula.
func Cell(s string) string {
	if strings.IndexAny(strings.TrimSpace(s), "=+-@") == 0 {
		if _, notNumber := strconv.ParseFloat(s, 64); notNumber != nil {
			return "'" + s
		}
	}
	return s
}

// Brief returns a user's text as it may appear in a message.
func Brief(s string) string { return Shorten(Printable(Redact(s[:min(len(s), 4096)])), 100) }

// Duration rounds d to what a person wants to know: "4.2s", "3m10s", "2d4h".
func Duration(d time.Duration) string {
	precision := time.Hour
	switch {
	case d < time.Millisecond:
		precision = time.Microsecond
	case d < time.Second:
		precision = time.Millisecond
	case d < 10*time.Second:
		precision = 100 * time.Millisecond
	case d < time.Hour:
		precision = time.Second
	case d < spec.Day:
		precision = time.Minute
	}
	return spec.FormatDuration(max(d, 0).Round(precision))
}

// Clock writes an instant in local time, with the date unless it is today.
func Clock(t time.Time) string {
	t = t.Local()
	if t.Format(time.DateOnly) == time.Now().Format(time.DateOnly) {
		return t.Format(time.TimeOnly)
	}
	return t.Format(time.DateTime)
}

// In writes a wait, and for a long one when it ends.
func In(wait time.Duration) string {
	if wait < 10*time.Second {
		return "in " + Duration(wait)
	}
	return fmt.Sprintf("in %s, at %s", Duration(wait), Clock(time.Now().Add(wait+time.Second-1)))
}

// Count writes "1 item" or "1,200 items".
func Count(n int64, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return humanize.Comma(n) + " " + noun
}

// BytesOrLines is the hint for a window such as 1M/s, where bytes were probably meant.
func BytesOrLines(w spec.Window) string {
	count := strings.ReplaceAll(humanize.SI(float64(w.Count), ""), " ", "")
	_, period, _ := strings.Cut(strings.Replace(w.String(), "/1s", "/s", 1), "/")
	return fmt.Sprintf("write %[1]sB/%[2]s for bytes, or '%[1]s lines/%[2]s'", count, period)
}

// Sustained says what a window in burst mode allows in the long run.
func Sustained(w spec.Window) string {
	rate := "1 every " + spec.FormatDuration(w.Period)
	if w.Period < time.Second {
		rate += fmt.Sprintf(" (%s/s)", humanize.FtoaWithDigits(1/w.Period.Seconds(), 2))
	}
	return fmt.Sprintf("in burst mode %s allows %s at once, then sustains %s", w, spec.FormatAmount(w.Count, w.Millionths, w.Unit), rate)
}
