//go:build unix

package cmd_test

import (
	"fmt"
	"math"
	"math/rand/v2"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"
	"time"
)

// A strict server refuses whatever passes its limit, counting arrivals.
type strict struct {
	limit           int
	period          time.Duration
	fixed           bool
	jitter, latency time.Duration
	// firstHandshake, if set, makes it an HTTPS server whose first connection is slow.
	firstHandshake time.Duration
	dialect        func(h http.Header, limit, remaining int, reset time.Duration)

	*httptest.Server
	mu       sync.Mutex
	random   *rand.Rand
	accepted []time.Time
	refused  int
}

func wholeSeconds(d time.Duration) int { return int(math.Ceil(d.Seconds())) }

var dialects = map[string]func(h http.Header, limit, remaining int, reset time.Duration){
	"epoch": func(h http.Header, limit, remaining int, reset time.Duration) {
		h.Set("X-RateLimit-Limit", fmt.Sprint(limit))
		h.Set("X-RateLimit-Remaining", fmt.Sprint(remaining))
		h.Set("X-RateLimit-Reset", fmt.Sprint(time.Now().Add(reset+time.Second-1).Unix()))
	},
	"ietf": func(h http.Header, limit, remaining int, reset time.Duration) {
		h.Set("RateLimit", fmt.Sprintf(`"p";r=%d;t=%d`, remaining, wholeSeconds(reset)))
		h.Set("RateLimit-Policy", fmt.Sprintf(`"p";q=%d`, limit))
	},
	"duration": func(h http.Header, limit, remaining int, reset time.Duration) {
		h.Set("X-RateLimit-Limit-Requests", fmt.Sprint(limit))
		h.Set("X-RateLimit-Remaining-Requests", fmt.Sprint(remaining))
		h.Set("X-RateLimit-Reset-Requests", reset.String())
	},
	"no reset": func(h http.Header, limit, remaining int, _ time.Duration) {
		h.Set("X-Api-Call-Limit", fmt.Sprintf("%d/%d", limit-remaining, limit))
	},
}

func (s *strict) start(t testing.TB) *strict {
	s.random = rand.New(rand.NewPCG(1, 2))
	s.Server = httptest.NewUnstartedServer(s)
	if s.firstHandshake > 0 {
		s.Listener = &slowFirst{Listener: s.Listener, delay: s.firstHandshake}
		s.StartTLS()
	} else {
		s.Start()
	}
	t.Cleanup(s.Close)
	return s
}

func (s *strict) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	s.mu.Lock()
	delay := time.Duration(s.random.Int64N(int64(s.jitter) + 1))
	s.mu.Unlock()
	time.Sleep(delay)

	allowed, remaining, reset := s.count()
	if s.dialect != nil {
		s.dialect(w.Header(), s.limit, remaining, reset)
	}
	time.Sleep(s.latency)
	if !allowed {
		w.Header().Set("Retry-After", fmt.Sprint(wholeSeconds(reset)))
		http.Error(w, "refused", http.StatusTooManyRequests)
		return
	}
	_, _ = fmt.Fprintln(w, strings.TrimPrefix(r.URL.Path, "/"))
}

func (s *strict) count() (allowed bool, remaining int, reset time.Duration) {
	s.mu.Lock()
	defer s.mu.Unlock()
	now := time.Now()
	from := now.Add(-s.period)
	if s.fixed {
		from = now.Truncate(s.period)
	}
	used, oldest := 0, now
	for _, at := range s.accepted {
		if at.After(from) {
			if used++; used == 1 {
				oldest = at
			}
		}
	}
	if s.fixed {
		oldest = from
	}
	if allowed = used < s.limit; allowed {
		s.accepted, used = append(s.accepted, now), used+1
	} else {
		s.refused++
	}
	return allowed, s.limit - used, oldest.Add(s.period).Sub(now)
}

func (s *strict) refusals() int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.refused
}

// urls returns n URLs, whose bodies are the numbers from 1.
func (s *strict) urls(n int) string {
	return s.URL + "/" + strings.ReplaceAll(strings.TrimSpace(numbers(n)), "\n", "\n"+s.URL+"/")
}

type slowFirst struct {
	net.Listener
	delay time.Duration
	once  sync.Once
}

func (l *slowFirst) Accept() (net.Conn, error) {
	conn, err := l.Listener.Accept()
	l.once.Do(func() { time.Sleep(l.delay) })
	return conn, err
}
