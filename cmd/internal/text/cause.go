package text

import (
	"github.com/thr/thr/throttle"
)

// Causes names each cause of a refusal: in JSON, and in a sentence where no window stands for it.
var Causes = map[throttle.Cause]struct{ Name, Phrase string }{
	throttle.Spent:       {Name: "window"},
	throttle.Reserved:    {Name: "reservations"},
	throttle.Busy:        {Name: "places"},
	throttle.Paused:      {"pause", "the pause"},
	throttle.Server:      {"server", "the server's limit"},
	throttle.Turn:        {"other callers", "an earlier waiter"},
	throttle.Pressured:   {"pressure", "--yield-at"},
	throttle.TooManyKeys: {"max-keys", "--max-keys"},
}

// Reason names what holds a request back.
func Reason(d throttle.Decision) string {
	if phrase := Causes[d.Cause].Phrase; phrase != "" || d.Window == nil {
		return phrase
	}
	return d.Window.String()
}
