package text

// A Hinter is an error that can suggest a fix.
type Hinter interface {
	error
	Hint() string
}

type hinted struct {
	error
	hint string
}

func (h hinted) Hint() string  { return h.hint }
func (h hinted) Unwrap() error { return h.error }

// WithHint adds a suggested fix to err.
func WithHint(err error, hint string) error { return hinted{err, hint} }
