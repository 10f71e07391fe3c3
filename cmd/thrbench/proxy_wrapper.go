//go:build linux

package main

import (
	"encoding/pem"
	"errors"
	"fmt"
	"io"
	"math"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"slices"
	"strconv"
	"time"

	"github.com/thr/thr/cmd/thrbench/internal/rig"
)

const (
	keptAlive = 3000
	curlCalls = 200
	// systemRoots is Debian's bundle. Reading it is most of what one curl does.
	systemRoots = "/etc/ssl/certs/ca-certificates.crt"
)

// An httpsWork is a shell script that fetches one line so many times from $1.
type httpsWork struct {
	script   string
	requests int
	// roots lists the files that the client trusts beside the server's certificate.
	roots []string
}

func (b *bench) proxyRows() []row {
	many := httpsWork{script: fmt.Sprintf(`curl -fsS --http1.1 -Z --parallel-max 8 "$1/[1-%d]"`, keptAlive), requests: keptAlive}
	loop := httpsWork{script: fmt.Sprintf(`for i in $(seq %d); do curl -fsS "$1/$i"; done`, curlCalls), requests: curlCalls}
	usual := loop
	usual.roots = []string{systemRoots}
	within := target{"within 1.2x", 1 / 1.2, math.Inf(1)}
	return []row{
		{"`proxy -- curl`, 3,000 requests over kept-alive HTTPS", 3, elapsed, []side{
			{name: "thr", trial: b.wrapped(many)},
			{"mitmproxy", b.intercepted(many), faster(5)},
			{name: "no proxy", trial: b.unwrapped(many)},
		}},
		{"`proxy --` a loop of 200 curl calls over HTTPS", 1, elapsed, []side{
			{name: "thr", trial: b.wrapped(usual)}, {"no proxy", b.unwrapped(usual), within},
		}},
		{"`proxy --` the same loop, with curl trusting one certificate only", 3, elapsed, []side{
			{name: "thr", trial: b.wrapped(loop)}, {"no proxy", b.unwrapped(loop), within},
		}},
	}
}

// overHTTPS starts a server, writes the client's roots to roots.pem, and calls run with the server's URL.
func (b *bench) overHTTPS(w httpsWork, run func(url string) ([]float64, error)) ([]float64, error) {
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, "ok\n") }))
	server.StartTLS()
	defer server.Close()
	roots := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw})
	for _, path := range w.roots {
		more, err := os.ReadFile(path)
		if err != nil {
			return nil, &rig.MissingError{Program: path}
		}
		roots = append(roots, more...)
	}
	if err := os.WriteFile(b.path("roots.pem"), roots, 0o600); err != nil {
		return nil, err
	}
	return run(server.URL)
}

// timeScript times the work behind a prefix of variables and a command.
func (b *bench) timeScript(w httpsWork, url string, prefix ...string) ([]float64, error) {
	argv := slices.Concat([]string{"env", "CURL_CA_BUNDLE=" + b.path("roots.pem")}, prefix, []string{"sh", "-ec", w.script, "sh", url})
	return b.timeLines(nil, w.requests, argv...)
}

func (b *bench) unwrapped(w httpsWork) trial {
	return func() ([]float64, error) {
		return b.overHTTPS(w, func(url string) ([]float64, error) { return b.timeScript(w, url) })
	}
}

// wrapped includes thr's start and end in the time.
func (b *bench) wrapped(w httpsWork) trial {
	return b.spending(w.requests, func(name string) ([]float64, error) {
		return b.overHTTPS(w, func(url string) ([]float64, error) {
			return b.timeScript(w, url, b.thr, "proxy", roomy, "--name", name, "--to", url, "--")
		})
	})
}

// intercepted leaves mitmproxy's start out of the time.
func (b *bench) intercepted(w httpsWork) trial {
	return func() ([]float64, error) {
		return b.overHTTPS(w, func(url string) ([]float64, error) {
			free, err := rig.Listen()
			if err != nil {
				return nil, err
			}
			address := free.Addr().(*net.TCPAddr)
			cmd := b.command("mitmdump", "--quiet", "--listen-host", address.IP.String(), "--listen-port", strconv.Itoa(address.Port),
				"--set", "confdir="+b.path("mitmproxy"), "--set", "ssl_verify_upstream_trusted_ca="+b.path("roots.pem"))
			if err := errors.Join(free.Close(), cmd.Start()); err != nil {
				return nil, err
			}
			defer halt(cmd)
			for end := time.Now().Add(time.Minute); time.Now().Before(end) && rig.Sleep(b.ctx, 50*time.Millisecond); {
				if conn, err := net.Dial("tcp", address.String()); err == nil {
					_ = conn.Close()
					return b.timeScript(w, url, "https_proxy=http://"+address.String(), "CURL_CA_BUNDLE="+b.path("mitmproxy/mitmproxy-ca-cert.pem"))
				}
			}
			return nil, errors.New("mitmdump did not start")
		})
	}
}
