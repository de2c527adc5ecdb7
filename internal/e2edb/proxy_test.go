package e2edb

import (
	"bytes"
	"net"
	"net/url"
	"sync/atomic"
	"testing"
	"time"
)

// proxy stands between an app and PostgreSQL, to make faults at exact moments.
type proxy struct {
	t    *testing.T
	url  string
	down atomic.Bool
	trap atomic.Pointer[trap]
	// refused counts connections while down, and fenced the updates that matched no row.
	refused, fenced atomic.Int64
}

// moment is a point of a transaction that writes rows.
type moment int

const (
	beforeBegin moment = iota
	beforeCommit
	afterCommit // the server has committed, and its reply is lost
)

type trap struct {
	at              moment
	sprung, release chan struct{}
}

func newProxy(t *testing.T, direct string) *proxy {
	u, err := url.Parse(direct)
	must(t, err)
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	t.Cleanup(func() { listener.Close() })
	server, query := u.Host, u.Query()
	query.Set("sslmode", "disable")
	u.Host, u.RawQuery = listener.Addr().String(), query.Encode()
	p := &proxy{t: t, url: u.String()}
	go func() {
		for client, err := listener.Accept(); err == nil; client, err = listener.Accept() {
			go p.serve(client, server)
		}
	}()
	return p
}

func (p *proxy) serve(client net.Conn, address string) {
	defer client.Close()
	server, err := net.Dial("tcp", address)
	if err != nil {
		return
	}
	var wrote atomic.Bool
	go relay(server, client, func(data []byte) bool {
		switch {
		case p.down.Load():
			p.refused.Add(1)
			return false
		case bytes.Contains(data, []byte("BEGIN")):
			if wrote.Store(false); bytes.Contains(data, []byte("BEGIN;")) { // the others name an isolation level
				p.spring(beforeBegin)
			}
		case bytes.Contains(data, []byte(`COPY "entries"`)):
			wrote.Store(true)
		case wrote.Load() && bytes.Contains(data, []byte("commit\x00")):
			p.spring(beforeCommit)
		}
		return true
	})
	relay(client, server, func(data []byte) bool {
		p.fenced.Add(int64(bytes.Count(data, []byte("UPDATE 0\x00"))))
		return !wrote.Load() || !bytes.Contains(data, []byte("COMMIT\x00")) || !p.spring(afterCommit)
	})
}

func relay(to, from net.Conn, pass func([]byte) bool) {
	defer to.Close()
	defer from.Close()
	for buffer := make([]byte, 64<<10); ; {
		n, err := from.Read(buffer)
		if err != nil || !pass(buffer[:n]) {
			return
		}
		if _, err := to.Write(buffer[:n]); err != nil {
			return
		}
	}
}

func (p *proxy) spring(at moment) bool {
	trap := p.trap.Load()
	if trap == nil || trap.at != at || !p.trap.CompareAndSwap(trap, nil) {
		return false
	}
	close(trap.sprung)
	select {
	case <-trap.release:
	case <-p.t.Context().Done():
	}
	return true
}

// hold stops the next transaction at a moment, and calls meanwhile.
func (p *proxy) hold(at moment, meanwhile func()) {
	p.t.Helper()
	trap := &trap{at, make(chan struct{}), make(chan struct{})}
	defer close(trap.release)
	p.trap.Store(trap)
	select {
	case <-trap.sprung:
		meanwhile()
	case <-time.After(patience):
		p.t.Fatalf("no transaction came to moment %d", at)
	}
}
