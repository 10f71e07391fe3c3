package main

import (
	"context"
	"embed"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	"github.com/go-chi/httprate"
)

//go:embed servers
var servers embed.FS

// A limiter is one piece of middleware, with its default answer.
type limiter struct {
	name string
	// command is run with the file as its last argument. Without one, the limiter is httprate.
	command, file, options string
	// least returns when a client that sees inside the limiter sends its last request.
	least func(job) time.Duration
}

var limiters = []limiter{
	{"nginx", "nginx -e stderr -p . -c", "nginx.conf", "", bucketOf(1)},
	{"nginx, burst=20 nodelay", "nginx -e stderr -p . -c", "nginx.conf", "burst=20 nodelay", bucketOf(21)},
	{"HAProxy", "haproxy -db -f", "haproxy.cfg", "", weightedWindows},
	{"express-rate-limit", "node", "express.js", "", wholeWindows},
	{"rate-limiter-flexible", "node", "flexible.js", "", wholeWindows},
	{"Flask-Limiter", "/usr/bin/python3", "flask_app.py", "", wholeWindows},
	{"Django REST framework", "/usr/bin/python3", "django_app.py", "", wholeWindows},
	{"httprate", "", "", "", weightedWindows},
}

func bucketOf(size int) func(job) time.Duration {
	return func(j job) time.Duration { return time.Duration(j.items-size) * j.period / time.Duration(j.count) }
}

// wholeWindows is for limiters that take a whole count at once in every period.
func wholeWindows(j job) time.Duration { return time.Duration((j.items-1)/j.count) * j.period }

// weightedWindows give room back evenly, once the first period is over.
func weightedWindows(j job) time.Duration { return j.period + bucketOf(j.count)(j) }

// start runs the limiter on loopback, and returns its address.
func (l limiter) start(ctx context.Context, j job, dir string) (address string, stop func(), err error) {
	if l.command == "" {
		server := httptest.NewServer(httprate.LimitBy(j.count, j.period, httprate.Key("all"))(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {})))
		return server.Listener.Addr().String(), server.Close, nil
	}
	free, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return "", nil, err
	}
	address = free.Addr().String()
	_ = free.Close()
	template, err := servers.ReadFile("servers/" + l.file)
	if err != nil {
		return "", nil, err
	}
	filled := strings.NewReplacer(
		"@PORT@", strings.TrimPrefix(address, "127.0.0.1:"), "@OPTIONS@", l.options,
		"@COUNT@", fmt.Sprint(j.count), "@SECONDS@", fmt.Sprint(j.period.Seconds()), "@PERIOD@", j.periodName,
		"@PER_MINUTE@", fmt.Sprint(j.count*int(time.Minute/j.period)),
	).Replace(string(template))
	if err := os.WriteFile(filepath.Join(dir, l.file), []byte(filled), 0o600); err != nil {
		return "", nil, err
	}
	argv := append(strings.Fields(l.command), l.file)
	server := exec.CommandContext(ctx, argv[0], argv[1:]...) //nolint:gosec // the commands are listed above
	server.Dir = dir
	if err := server.Start(); err != nil {
		return "", nil, err
	}
	stop = func() {
		_ = server.Process.Kill()
		_ = server.Wait()
	}
	// A connection that carries no request spends none of the limit.
	for range 300 {
		if conn, err := net.Dial("tcp", address); err == nil {
			return address, stop, conn.Close()
		}
		time.Sleep(100 * time.Millisecond)
	}
	stop()
	return "", nil, fmt.Errorf("%s did not start", l.name)
}
