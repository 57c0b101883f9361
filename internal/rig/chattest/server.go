package chattest

import (
	"bytes"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"
	"unicode/utf16"

	"golang.org/x/time/rate"

	"deputy/internal/rig"
)

// A Fault spoils one post or edit.
type Fault int

const (
	Throttle     Fault = iota + 1 // 429 in JSON, for a second
	ThrottleHTML                  // 429 from a proxy, for three seconds
	Unavailable                   // 502
	Hang                          // no answer until the client gives up
	PostThenDrop                  // the write takes effect and the connection drops
)

// A Server is the state that both fakes keep.
type Server struct {
	T   testing.TB
	URL string

	mu         sync.Mutex
	serial     int
	messages   []Message
	index      map[string]int // of messages, by id
	lossy      bool
	throttled  int
	faults     []Fault
	violations []string
	limits     map[string]*rate.Limiter
	bots       []string
	sockets    []*Conn
}

// Start serves a fake on loopback until the test ends. The test fails on any violation.
func Start(t testing.TB, h http.Handler) *Server {
	web := httptest.NewServer(h)
	s := &Server{T: t, URL: web.URL, index: map[string]int{}}
	t.Cleanup(func() {
		s.DropSockets()
		web.CloseClientConnections()
		web.Close()
		for _, v := range s.Violations() {
			t.Errorf("the bot broke the platform's rules: %s", v)
		}
	})
	return s
}

func (s *Server) locked(f func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	f()
}

// Core returns s.
func (s *Server) Core() *Server { return s }

// Next returns a number not returned before.
func (s *Server) Next() (n int) {
	s.locked(func() { s.serial++; n = s.serial })
	return n
}

// Violate records something that the real service would refuse, or that would harm its users.
func (s *Server) Violate(format string, a ...any) {
	s.locked(func() { s.violations = append(s.violations, fmt.Sprintf(format, a...)) })
}

// Violations lists them.
func (s *Server) Violations() (all []string) {
	s.locked(func() { all = slices.Clone(s.violations) })
	return all
}

// Messages lists what everyone can see, oldest first.
func (s *Server) Messages() (all []Message) {
	s.locked(func() { all = slices.Clone(s.messages) })
	return all
}

// Message returns one message, if it exists.
func (s *Server) Message(id string) (m Message, found bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if i, found := s.index[id]; found {
		return s.messages[i], true
	}
	return m, false
}

// Await waits for a message that matches.
func (s *Server) Await(what string, match func(Message) bool) (found Message) {
	s.T.Helper()
	rig.Eventually(s.T, what, func() bool {
		return slices.ContainsFunc(s.Messages(), func(m Message) bool { found = m; return match(m) })
	})
	return found
}

// Put adds a message, or replaces the one with its id.
func (s *Server) Put(m Message) {
	s.locked(func() {
		if i, found := s.index[m.ID]; found {
			s.messages[i] = m
		} else {
			s.index[m.ID], s.messages = len(s.messages), append(s.messages, m)
		}
	})
}

// Delete removes a message, as a person might.
func (s *Server) Delete(id string) {
	s.locked(func() {
		s.messages = slices.DeleteFunc(s.messages, func(m Message) bool { return m.ID == id })
		clear(s.index)
		for i, m := range s.messages {
			s.index[m.ID] = i
		}
	})
}

// Lossy lets a request go unacknowledged, for tests that kill and pause the bot. Call it first.
func (s *Server) Lossy() { s.lossy = true }

// Throttled counts the writes that EnforceRate refused.
func (s *Server) Throttled() (n int) {
	s.locked(func() { n = s.throttled })
	return n
}

// Inject queues faults for the next posts and edits, one each.
func (s *Server) Inject(faults ...Fault) { s.locked(func() { s.faults = append(s.faults, faults...) }) }

// EnforceRate throttles a channel's writes beyond one a second, after the platform's burst.
func (s *Server) EnforceRate() { s.locked(func() { s.limits = map[string]*rate.Limiter{} }) }

// Write runs a post or edit, subject to the faults and the rate limit.
func (s *Server) Write(w http.ResponseWriter, r *http.Request, channel string, burst int, write func(http.ResponseWriter)) {
	var fault Fault
	s.locked(func() {
		if len(s.faults) > 0 {
			fault, s.faults = s.faults[0], s.faults[1:]
		} else if s.limits != nil {
			if s.limits[channel] == nil {
				s.limits[channel] = rate.NewLimiter(1, burst)
			}
			if !s.limits[channel].Allow() {
				fault = Throttle
				s.throttled++
			}
		}
	})
	switch fault {
	case Throttle:
		w.Header().Set("Retry-After", "1")
		http.Error(w, `{"ok":false,"error":"ratelimited","retry_after":1}`, http.StatusTooManyRequests)
	case ThrottleHTML:
		w.Header().Set("Retry-After", "3")
		http.Error(w, "<html>slow down</html>", http.StatusTooManyRequests)
	case Unavailable:
		http.Error(w, "<html>bad gateway</html>", http.StatusBadGateway)
	case Hang:
		<-r.Context().Done()
	case PostThenDrop:
		write(httptest.NewRecorder())
		panic(http.ErrAbortHandler)
	default:
		write(w)
	}
}

// SetBot gives the signed transport the base URL of each replica. They take turns.
func (s *Server) SetBot(urls ...string) { s.locked(func() { s.bots = urls }) }

// Deliver posts a signed request to the next replica, and returns its answer.
func (s *Server) Deliver(path string, header http.Header, body []byte) []byte {
	var bot string
	s.locked(func() {
		if len(s.bots) > 0 {
			bot, s.bots = s.bots[0], slices.Concat(s.bots[1:], s.bots[:1])
		}
	})
	req, err := http.NewRequest(http.MethodPost, strings.TrimRight(bot, "/")+path, bytes.NewReader(body))
	if err != nil {
		s.T.Fatal(err)
	}
	req.Header = header
	resp, err := (&http.Client{Timeout: 30 * time.Second}).Do(req)
	if err != nil {
		s.T.Fatalf("delivering to the address from SetBot: %v", err)
	}
	defer resp.Body.Close()
	answer, err := io.ReadAll(resp.Body)
	if err != nil || resp.StatusCode != http.StatusOK {
		s.Violate("%s answered %s %s (%v)", path, resp.Status, answer, err)
		return nil
	}
	return answer
}

// NewAnswer returns an empty answer.
func (s *Server) NewAnswer() *Answer { return &Answer{t: s.T} }

// Acked records the time that an acknowledgement took.
func (s *Server) Acked(a *Answer, sent time.Time) {
	if a.Ack = time.Since(sent); a.Ack > 3*time.Second && !s.lossy {
		s.Violate("acknowledged after %s", a.Ack)
	}
}

// Pick returns the control with a label, or ends the test.
func (s *Server) Pick(controls []Control, label string) Control {
	s.T.Helper()
	i := slices.IndexFunc(controls, func(c Control) bool { return c.Label == label })
	if i < 0 {
		s.T.Fatalf("no %q among %+v", label, controls)
	}
	return controls[i]
}

// Faults collects what is wrong with a message.
type Faults []string

// Need adds a fault unless ok.
func (f *Faults) Need(ok bool, format string, a ...any) {
	if !ok {
		*f = append(*f, fmt.Sprintf(format, a...))
	}
}

// Length checks a text's length in UTF-16 units.
func (f *Faults) Length(what, text string, least, most int) {
	n := len(utf16.Encode([]rune(text)))
	f.Need(n >= least && n <= most, "%s has %d characters, outside %d to %d", what, n, least, most)
}
