//go:build linux

package rig

import (
	"bufio"
	"bytes"
	"context"
	"fmt"
	"io"
	"net"
	"os/exec"
	"strings"
	"time"
)

// A Server is a child process that listens on loopback. It is not safe for
// concurrent use.
type Server struct {
	Addr string

	dir  string
	argv []string
	// A server is ready when it answers probe with a line that starts with reply.
	probe, reply string
	cmd          *exec.Cmd
}

// Redis starts a redis-server that keeps its files in dir.
func Redis(ctx context.Context, dir string, options ...string) (*Server, error) {
	s, err := newServer("redis-server", dir, "PING\r\n", "+PONG")
	if err != nil {
		return nil, err
	}
	host, port, _ := strings.Cut(s.Addr, ":")
	s.argv = append(s.argv, "--bind", host, "--port", port, "--dir", dir, "--save", "")
	s.argv = append(s.argv, options...)
	return s, s.Start(ctx)
}

func newServer(program, dir, probe, reply string) (*Server, error) {
	path, err := Find(program)
	if err != nil {
		return nil, err
	}
	l, err := Listen()
	if err != nil {
		return nil, err
	}
	return &Server{Addr: l.Addr().String(), dir: dir, argv: []string{path}, probe: probe, reply: reply}, l.Close()
}

// Listen listens on a free loopback port.
func Listen() (net.Listener, error) { return net.Listen("tcp", "127.0.0.1:0") }

// Start runs the server and waits until it answers. It may follow Kill.
func (s *Server) Start(ctx context.Context) error {
	var log bytes.Buffer
	cmd := Command(ctx, s.dir, s.argv...)
	cmd.Stdout, cmd.Stderr = &log, &log
	if err := cmd.Start(); err != nil {
		return err
	}
	s.cmd = cmd
	for end := time.Now().Add(10 * time.Second); time.Now().Before(end) && Sleep(ctx, 10*time.Millisecond); {
		if s.answers() {
			return nil
		}
	}
	s.Kill()
	return fmt.Errorf("%s did not start: %s", s.argv[0], &log)
}

func (s *Server) answers() bool {
	conn, err := net.Dial("tcp", s.Addr)
	if err != nil {
		return false
	}
	defer func() { _ = conn.Close() }()
	// Any failure shows as the wrong reply.
	_ = conn.SetDeadline(time.Now().Add(time.Second))
	_, _ = io.WriteString(conn, s.probe)
	line, _ := bufio.NewReader(conn).ReadString('\n')
	return strings.HasPrefix(line, s.reply)
}

// Kill ends the server without warning, if there is one and it is running.
func (s *Server) Kill() {
	if s != nil && s.cmd != nil {
		_ = s.cmd.Process.Kill()
		_ = s.cmd.Wait() // reports the kill
		s.cmd = nil
	}
}
