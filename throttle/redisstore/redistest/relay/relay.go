// Package relay puts distance, and faults, between clients and a server on loopback.
package relay

import (
	"bytes"
	"net"
	"sync"
	"sync/atomic"
	"time"
)

// A Relay passes TCP connections on to one server. It is safe for concurrent use.
type Relay struct {
	// LoseReplies cuts a connection once the server has acted and answered, so
	// that the client cannot know whether its command took effect.
	LoseReplies atomic.Bool

	listener net.Listener
	trip     time.Duration
	bytes    atomic.Int64
	clients  sync.Map // of net.Conn
}

// Start listens on a free loopback port, and adds trip to each round trip,
// that of connecting too.
func Start(server string, trip time.Duration) (*Relay, error) {
	l, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	r := &Relay{listener: l, trip: trip}
	go func() {
		for {
			client, err := l.Accept()
			if err != nil {
				return
			}
			go r.serve(client, server)
		}
	}()
	return r, nil
}

// URL returns the store URL of the server behind the relay.
func (r *Relay) URL() string { return "redis://" + r.listener.Addr().String() }

// Bytes returns how much has passed, in both directions.
func (r *Relay) Bytes() int64 { return r.bytes.Load() }

// CutAll breaks the open connections.
func (r *Relay) CutAll() {
	for client := range r.clients.Range {
		_ = client.(net.Conn).Close()
	}
}

// Close stops listening, and breaks the open connections.
func (r *Relay) Close() error {
	defer r.CutAll()
	return r.listener.Close()
}

// serve drops every error: to the client, each is one more cut connection.
func (r *Relay) serve(client net.Conn, to string) {
	r.clients.Store(client, true)
	defer r.clients.Delete(client)
	time.Sleep(r.trip)
	server, err := net.Dial("tcp", to)
	if err != nil {
		_ = client.Close()
		return
	}
	// Go's timers are no finer than a millisecond, so each half is a whole number of them.
	outward := (r.trip / 2).Truncate(time.Millisecond)
	go r.pass(client, server, outward, new(atomic.Bool))
	r.pass(server, client, r.trip-outward, &r.LoseReplies)
}

// pass copies one direction, each piece after a delay, and then closes to.
func (r *Relay) pass(from, to net.Conn, delay time.Duration, lose *atomic.Bool) {
	type piece struct {
		data []byte
		due  time.Time
	}
	pieces := make(chan piece, 64)
	go func() {
		defer close(pieces)
		for buffer := make([]byte, 16<<10); ; {
			n, err := from.Read(buffer)
			if err != nil || lose.Load() {
				return
			}
			r.bytes.Add(int64(n))
			pieces <- piece{bytes.Clone(buffer[:n]), time.Now().Add(delay)}
		}
	}()
	for p := range pieces {
		time.Sleep(time.Until(p.due))
		if _, err := to.Write(p.data); err != nil {
			_ = from.Close()
		}
	}
	_ = to.Close()
}
