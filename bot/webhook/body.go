package webhook

import (
	"bytes"
	"errors"
	"io"
	"net/http"
	"os"
	"time"

	"golang.org/x/sync/semaphore"
)

const (
	// MaxBody is the largest request, in bytes.
	MaxBody = 16 << 20
	// bodyTimeout is how long a sender may take over its body.
	bodyTimeout = 30 * time.Second
	// room bounds the bytes of one route's requests in hand. The first freeBytes
	// of each are not counted, so large or slow senders cannot shut out the usual alert.
	room, freeBytes = MaxBody, 32 << 10
)

var errNoRoom = errors.New("too many large requests at once")

// A meter takes room for a body as it arrives, so a declared length holds nothing.
type meter struct {
	io.Reader
	room       *semaphore.Weighted
	read, held int64
}

func (m *meter) Read(p []byte) (int, error) {
	n, err := m.Reader.Read(p)
	m.read += int64(n)
	if more := m.read - freeBytes - m.held; more > 0 {
		if !m.room.TryAcquire(more) {
			return n, errNoRoom
		}
		m.held += more
	}
	return n, err
}

func (m *meter) release() {
	if m.held > 0 {
		m.room.Release(m.held)
	}
}

// readBody reads within the limits of size, room and time, or answers the request itself.
func readBody(w http.ResponseWriter, r *http.Request, m *meter) ([]byte, bool) {
	var err error = &http.MaxBytesError{}
	var body bytes.Buffer
	if r.ContentLength <= MaxBody {
		control := http.NewResponseController(w)
		_ = control.SetReadDeadline(time.Now().Add(bodyTimeout)) // only a test's recorder has no deadlines
		body.Grow(int(min(max(r.ContentLength, 0), freeBytes)) + bytes.MinRead)
		m.Reader = http.MaxBytesReader(w, r.Body, MaxBody)
		if _, err = body.ReadFrom(m); err == nil {
			_ = control.SetReadDeadline(time.Time{})
			return body.Bytes(), true
		}
	}
	w.Header().Set("Connection", "close")
	_, over := errors.AsType[*http.MaxBytesError](err)
	switch {
	case over:
		http.Error(w, "The body is over 16 MiB.", http.StatusRequestEntityTooLarge)
	case errors.Is(err, errNoRoom):
		shed(w, "Deputy has too many large requests in hand.")
	case errors.Is(err, os.ErrDeadlineExceeded):
		http.Error(w, "The body did not arrive within 30 seconds.", http.StatusRequestTimeout)
	default:
		http.Error(w, "The body was cut short.", http.StatusBadRequest)
	}
	return nil, false
}

// shed answers 503, since senders retry nothing but 5xx.
func shed(w http.ResponseWriter, why string) {
	w.Header().Set("Retry-After", "5")
	http.Error(w, why+" Send it again.", http.StatusServiceUnavailable)
}
