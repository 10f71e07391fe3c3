package fetch_test

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/thr/thr/throttle"
)

// pipes is a listener whose connections run on a fake clock.
type pipes chan net.Conn

func (p pipes) Accept() (net.Conn, error) {
	if conn, ok := <-p; ok {
		return conn, nil
	}
	return nil, net.ErrClosed
}

func (p pipes) Close() error   { close(p); return nil }
func (p pipes) Addr() net.Addr { return &net.UnixAddr{} }

func (p pipes) dial(context.Context, string, string) (net.Conn, error) {
	client, server := net.Pipe()
	p <- server
	return client, nil
}

func TestEveryItemOutlastsSixSecondsOfRefusals(t *testing.T) {
	var items, want strings.Builder
	for i := range 200 {
		fmt.Fprintf(&items, "$U/%d\n", i)
		fmt.Fprintf(&want, "/%d\n", i)
	}
	for _, limit := range []string{"unlimited", "20/1s"} {
		for _, method := range []string{http.MethodGet, http.MethodPost} {
			for _, from := range []time.Duration{0, 300 * time.Millisecond} {
				synctest.Test(t, func(t *testing.T) {
					listener, start := make(pipes), time.Now()
					server := &http.Server{Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { //nolint:gosec // it serves only pipes
						at := time.Since(start)
						time.Sleep(50 * time.Millisecond)
						if from <= at && at < from+6*time.Second {
							w.WriteHeader(http.StatusTooManyRequests)
						}
						say(w, "%s\n", r.URL.Path)
					})}
					go func() { _ = server.Serve(listener) }()
					defer func() { _ = server.Close() }()

					s := &site{t: t, url: "http://api.test", dir: t.TempDir(), base: &http.Transport{DialContext: listener.dial}}
					o := options{spec: limit, retries: throttle.Retries{Failed: 3, Limited: 5}, limiter: throttle.Options{Budget: &throttle.Budget{}}}
					o.Method = method
					o.limiter.Budget.StartSlowly()
					out, said := s.run(items.String(), o)
					assert.Equal(t, want.String(), out+said, "%s, %s, from %v", limit, method, from)
				})
			}
		}
	}
}
