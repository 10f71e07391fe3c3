package proxy

import (
	"context"
	"errors"
	"io"
	"log"
	"net"
	"net/http"
	"time"

	"golang.org/x/net/netutil"
)

const (
	// Together these bound the memory that any number of clients can take.
	maxConnections = 2048
	maxHeaderBytes = 32 << 10
	clientPatience = 30 * time.Second
	// drainTime is how long waiting requests are still served after a signal.
	drainTime = 10 * time.Second
	// finishTime is how long running ones then have.
	finishTime = 5 * time.Minute
)

// Serve forwards requests until stop ends. It then takes no new ones, and
// returns when those it has are answered, or when abort ends.
func Serve(stop, abort context.Context, c Config, listener net.Listener) error {
	h := newHandler(abort, c)
	server := &http.Server{
		Handler: h, MaxHeaderBytes: maxHeaderBytes, ErrorLog: log.New(io.Discard, "", 0),
		ReadHeaderTimeout: clientPatience / 3, IdleTimeout: clientPatience,
		BaseContext: func(net.Listener) context.Context { return abort },
	}
	served := make(chan error, 1)
	go func() { served <- server.Serve(netutil.LimitListener(listener, maxConnections)) }()
	var err error
	select {
	case err = <-served:
	case <-h.pool.Stopping():
	case <-stop.Done():
	}

	// Requests that the limits would keep for longer are told to go elsewhere now.
	if wait, err := h.pool.Forecast(0); err != nil || wait > drainTime {
		h.pool.Stop()
	}
	defer time.AfterFunc(drainTime, h.pool.Stop).Stop()
	patience, cancel := context.WithTimeout(abort, finishTime)
	defer cancel()
	if server.Shutdown(patience) != nil {
		err = errors.Join(err, server.Close())
	}
	return errors.Join(err, h.pool.Wait())
}
