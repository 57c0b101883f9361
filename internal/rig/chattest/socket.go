package chattest

import (
	"net/http"
	"slices"
	"sync"

	"github.com/gorilla/websocket"

	"deputy/internal/rig"
)

// A Conn is one replica's socket.
type Conn struct {
	*websocket.Conn
	writing sync.Mutex
}

// Upgrade accepts a socket, or returns nil.
func Upgrade(w http.ResponseWriter, r *http.Request) *Conn {
	ws, err := (&websocket.Upgrader{CheckOrigin: func(*http.Request) bool { return true }}).Upgrade(w, r, nil)
	if err != nil {
		return nil
	}
	return &Conn{Conn: ws}
}

// Send writes a frame. One sent to a dropped socket is lost, as in life.
func (c *Conn) Send(frame any) {
	c.writing.Lock()
	defer c.writing.Unlock()
	_ = c.WriteJSON(frame)
}

// Join counts a socket as connected, until leave is called.
func (s *Server) Join(c *Conn) (leave func()) {
	s.locked(func() { s.sockets = append(s.sockets, c) })
	return func() {
		s.locked(func() { s.sockets = slices.DeleteFunc(s.sockets, func(o *Conn) bool { return o == c }) })
	}
}

// AwaitSockets waits for n replicas to connect. It returns them in an order that rotates.
func (s *Server) AwaitSockets(n int) (all []*Conn) {
	s.T.Helper()
	rig.Eventually(s.T, "the bot to connect", func() bool {
		s.locked(func() {
			if all = slices.Clone(s.sockets); len(all) > 0 {
				s.sockets = slices.Concat(all[1:], all[:1])
			}
		})
		return len(all) >= n
	})
	return all
}

// DropSockets cuts every connection without a word.
func (s *Server) DropSockets() {
	s.locked(func() {
		for _, c := range s.sockets {
			c.Close()
		}
		s.sockets = nil
	})
}
