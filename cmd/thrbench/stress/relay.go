//go:build linux

package main

import (
	"io"
	"net"
	"sync"
	"sync/atomic"

	"github.com/thr/thr/cmd/thrbench/internal/rig"
)

// A relay passes TCP connections on to one server, and can break them.
type relay struct {
	net.Listener
	// loseReplies cuts a connection once the server has acted and answered, so
	// that the client cannot know whether its command took effect.
	loseReplies atomic.Bool
	clients     sync.Map // of net.Conn
}

func newRelay(to string) (*relay, error) {
	l, err := rig.Listen()
	if err != nil {
		return nil, err
	}
	r := &relay{Listener: l}
	go func() {
		for {
			client, err := l.Accept()
			if err != nil {
				return
			}
			go r.pass(client, to)
		}
	}()
	return r, nil
}

// pass drops every error: to the client, each is one more cut connection.
func (r *relay) pass(client net.Conn, to string) {
	defer func() { _ = client.Close() }()
	server, err := net.Dial("tcp", to)
	if err != nil {
		return
	}
	r.clients.Store(client, true)
	defer r.clients.Delete(client)
	go func() {
		_, _ = io.Copy(server, client)
		_ = server.Close()
	}()
	for buffer := make([]byte, 32<<10); ; {
		n, err := server.Read(buffer)
		if err != nil || r.loseReplies.Load() {
			return
		}
		if _, err := client.Write(buffer[:n]); err != nil {
			return
		}
	}
}

func (r *relay) cutAll() {
	for client := range r.clients.Range {
		_ = client.(net.Conn).Close()
	}
}
