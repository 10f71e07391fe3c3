package proxy

import (
	"errors"
	"fmt"
	"net"
	"net/url"
	"strings"
	"sync/atomic"

	"github.com/thr/thr/cmd/internal/text"
)

// sightings record what came through, in order to tell of a command that
// escaped the limit. Each holds the latest host of its kind.
type sightings struct {
	requested atomic.Bool
	// connected is a named host with which TLS was begun, and rejected one where an alert broke it off.
	connected, rejected atomic.Value
	// unnamed is a host that --to does not name.
	unnamed atomic.Value
}

func (s *sightings) noteHandshake(host string, err error) {
	s.connected.Store(host)
	// crypto/tls gives an alert, sent or received, as one of these two operations.
	if alert, ok := errors.AsType[*net.OpError](err); ok && (alert.Op == "remote error" || alert.Op == "local error") {
		s.rejected.Store(host)
	}
}

func (s *sightings) noteUnnamed(u *url.URL) { s.unnamed.Store(strings.TrimSuffix(u.Host, ":443")) }

// NoteMissed tells the user if the command's requests did not come through. Call it after Close.
func (w *Wrapper) NoteMissed() {
	const (
		useBase     = "use $THR_URL as its base URL"
		trustBundle = "have it trust the file in $SSL_CERT_FILE, or " + useBase
	)
	s := &w.seen
	missed := fmt.Errorf("no request to %s came through, so nothing was limited", strings.Join(hostsOf(w.To), " or "))
	hint := "if the command ignores $https_proxy, " + useBase
	switch {
	case s.rejected.Load() != nil:
		missed, hint = fmt.Errorf("the command rejected thr's certificate for %s", s.rejected.Load()), trustBundle
	case s.requested.Load():
		return
	case s.connected.Load() != nil:
		missed, hint = fmt.Errorf("the command connected to %s but sent no request, so it may have rejected thr's certificate", s.connected.Load()), trustBundle
	case s.unnamed.Load() != nil:
		hint = fmt.Sprintf("the command asked for %s; name that with --to, or %s", s.unnamed.Load(), useBase)
	}
	w.noteOnce(text.WithHint(missed, hint))
}
