package proxy

import (
	"context"
	"crypto/rand"
	"errors"
	"net"
	"net/http"
	"time"

	"golang.org/x/net/netutil"
)

const (
	// With maxBodies, these limit the memory that any number of clients can take.
	maxConnections = 2048
	maxHeaderBytes = 32 << 10
	headerTimeout  = 10 * time.Second
	clientTimeout  = 30 * time.Second
	// drainTime is how long waiting requests are still served after a signal.
	drainTime = 10 * time.Second
	// finishTime is how long running ones then have.
	finishTime = 5 * time.Minute
)

// Serve forwards requests until stop ends. It then takes no new ones, and
// returns when those it has are answered, or when abort ends.
func Serve(stop, abort context.Context, c Config, listener net.Listener) error {
	ctx, cancel := context.WithCancel(abort)
	defer cancel()
	h := newHandler(ctx, c, clientTimeout)
	address, _ := listener.Addr().(*net.TCPAddr)
	m := &mount{to: c.To[0], key: rand.Text(), listensBeyondLoopback: address == nil || !address.IP.IsLoopback()}
	server := h.newServer(ctx, func(w http.ResponseWriter, r *http.Request) {
		if to := m.targetOf(r.URL); to != nil && r.Method != http.MethodConnect {
			r.URL = to
			h.limit(w, r, m)
		} else {
			http.Error(w, "thr: this proxy forwards only to paths under its --to URL", http.StatusBadRequest)
		}
	})
	server.MaxHeaderBytes, server.ReadHeaderTimeout, server.IdleTimeout = maxHeaderBytes, headerTimeout, clientTimeout
	served := make(chan error, 1)
	go func() { served <- server.Serve(netutil.LimitListener(listener, maxConnections)) }()
	var err error
	select {
	case err = <-served:
	case <-stop.Done():
	}

	// Requests that the limits would keep for longer are told to go elsewhere now.
	if wait, err := h.pool.Forecast(0); err != nil || wait > drainTime {
		h.pool.Stop()
	}
	defer time.AfterFunc(drainTime, h.pool.Stop).Stop()
	defer time.AfterFunc(finishTime, cancel).Stop()
	if server.Shutdown(ctx) != nil {
		err = errors.Join(err, server.Close())
	}
	return errors.Join(err, h.wait()) // which waits for websockets too, as Shutdown does not
}
