package proxy

import (
	"errors"
	"fmt"
	"net"
	"net/url"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
)

// maxOthers is how many hosts that were not named are remembered.
const maxOthers = 3

// sightings record what came through, in order to tell of a command that
// escaped the limit.
type sightings struct {
	requested atomic.Bool

	mu sync.Mutex
	// connected lists the named hosts to which TLS was begun, and rejected those
	// where the client broke it off with an alert.
	connected, rejected []string
	others              []string
}

// appendNew adds host to the list unless it is there already.
func appendNew(hosts []string, host string) []string {
	if slices.Contains(hosts, host) {
		return hosts
	}
	return append(hosts, host)
}

func (s *sightings) handshake(host string, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.connected = appendNew(s.connected, host)
	// crypto/tls gives an alert, sent or received, as one of these two operations.
	if alert, ok := errors.AsType[*net.OpError](err); ok && (alert.Op == "remote error" || alert.Op == "local error") {
		s.rejected = appendNew(s.rejected, host)
	}
}

func (s *sightings) other(u *url.URL) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.others) < maxOthers {
		s.others = appendNew(s.others, strings.TrimSuffix(u.Host, ":443"))
	}
}

// Missed says how the command's requests failed to come through, and what to
// do about it. Both are empty if all seems well. Call it after Close.
func (w *Wrapper) Missed() (problem, hint string) {
	const (
		useBase     = "use $THR_URL as its base URL"
		trustBundle = "have it trust the file in $SSL_CERT_FILE, or " + useBase
	)
	s := &w.seen
	var named []string
	for _, u := range w.To {
		named = appendNew(named, u.Host)
	}
	switch {
	case s.rejected != nil:
		return "the command rejected thr's certificate for " + strings.Join(s.rejected, ", "), trustBundle
	case s.requested.Load():
		return "", ""
	case s.connected != nil:
		return fmt.Sprintf("the command connected to %s but sent no request, so it may have rejected thr's certificate", strings.Join(s.connected, ", ")),
			trustBundle
	}
	problem = fmt.Sprintf("no request to %s came through, so nothing was limited", strings.Join(named, " or "))
	if s.others != nil {
		return problem, fmt.Sprintf("the command asked for %s; name that with --to, or %s", strings.Join(s.others, ", "), useBase)
	}
	return problem, "if the command ignores $https_proxy, " + useBase
}
