package model

import (
	"math"
	"math/rand/v2"
	"net/http"
	"strconv"
	"time"
)

// A Dialect is what a server says of its limits.
type Dialect string

// The dialects.
const (
	Bare       Dialect = "bare 429"
	RetryAfter Dialect = "Retry-After"
	GitHub     Dialect = "GitHub's headers"
	OpenAI     Dialect = "OpenAI's headers"
)

// MeanTokens is what a request costs on average in a limit of tokens. Costs run from half that to half more.
const MeanTokens = 1000

// A Server decides requests. It is not safe for concurrent use.
type Server struct {
	Limits  []*Limit
	Dialect Dialect
	Random  *rand.Rand
	// RefusalsCount means that a refused request spends the quota too.
	RefusalsCount bool
	// The limits are halved from HalfFrom until HalfUntil.
	HalfFrom, HalfUntil float64
	// Rival is the share of the quota that another client asks for, evenly.
	Rival float64
	// Strays is the share of requests that are refused at random.
	Strays float64

	// Passed and Refused count the requests that were not the rival's.
	Passed, Refused int
	rivalAt         float64
}

func (s *Server) scale(now float64) float64 {
	if s.HalfFrom <= now && now < s.HalfUntil {
		return 0.5
	}
	return 1
}

// Rate returns the most requests a second that the limits allow at now, in the long run.
func (s *Server) Rate(now float64) float64 {
	rate := math.Inf(1)
	for _, l := range s.Limits {
		own := l.size(s.scale(now)) / l.Period
		if l.Tokens {
			own /= MeanTokens
		}
		rate = min(rate, own)
	}
	return rate
}

// Quota returns how many requests the limits leave to the client between two instants.
func (s *Server) Quota(from, until float64) float64 {
	halved := max(min(s.HalfUntil, until)-max(s.HalfFrom, from), 0)
	return (s.Rate(from)*(until-from-halved) + s.Rate(s.HalfFrom)*halved) * (1 - s.Rival)
}

// Arrive decides a request, and sets the headers of its answer. Times must not run backwards.
func (s *Server) Arrive(now float64, h http.Header) (status int) {
	for s.Rival > 0 && s.rivalAt <= now {
		if s.rivalAt > 0 {
			s.decide(s.rivalAt, false)
		} else {
			s.rivalAt = now
		}
		s.rivalAt += (0.9 + 0.2*s.Random.Float64()) / (s.Rival * s.Rate(s.rivalAt))
	}
	roomAt, passed := s.decide(now, s.Strays > 0 && s.Random.Float64() < s.Strays)
	s.describe(now, h)
	if passed {
		s.Passed++
		return http.StatusOK
	}
	if s.Refused++; s.Dialect == RetryAfter {
		h.Set("Retry-After", whole(math.Ceil(roomAt-now)))
	}
	return http.StatusTooManyRequests
}

func (s *Server) decide(now float64, stray bool) (roomAt float64, passed bool) {
	scale, tokens := s.scale(now), math.Round(MeanTokens*(0.5+s.Random.Float64()))
	costIn := func(l *Limit) float64 {
		if l.Tokens {
			return tokens
		}
		return 1
	}
	passed = !stray
	for _, l := range s.Limits {
		l.advance(now, scale)
		passed = passed && l.left(scale) >= costIn(l)
	}
	for _, l := range s.Limits {
		if passed || s.RefusalsCount {
			l.spend(now, costIn(l))
		}
		roomAt = max(roomAt, l.roomAt(now, costIn(l), scale))
	}
	return roomAt, passed
}

func (s *Server) describe(now float64, h http.Header) {
	scale := s.scale(now)
	switch s.Dialect {
	case GitHub:
		// Of several limits, it shows the one that is nearest to empty.
		shown := s.Limits[0]
		for _, l := range s.Limits {
			if l.left(scale) <= shown.left(scale) {
				shown = l
			}
		}
		h.Set("Date", time.Unix(int64(now), 0).UTC().Format(http.TimeFormat))
		h.Set("X-Ratelimit-Limit", whole(shown.size(scale)))
		h.Set("X-Ratelimit-Remaining", whole(shown.left(scale)))
		h.Set("X-Ratelimit-Reset", whole(math.Ceil(shown.resetAt(now, scale))))
		h.Set("X-Ratelimit-Resource", "core")
	case OpenAI:
		for _, l := range s.Limits {
			unit := "Requests"
			if l.Tokens {
				unit = "Tokens"
			}
			h.Set("X-Ratelimit-Limit-"+unit, whole(l.size(scale)))
			h.Set("X-Ratelimit-Remaining-"+unit, whole(l.left(scale)))
			h.Set("X-Ratelimit-Reset-"+unit, (time.Duration(math.Ceil((l.resetAt(now, scale)-now)*1e3)) * time.Millisecond).String())
		}
	case Bare, RetryAfter:
	}
}

func whole(n float64) string { return strconv.FormatInt(int64(max(n, 0)), 10) }
