package chat

import (
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"strconv"
	"time"
)

// MaxRequest is the largest body that a signed endpoint reads.
const MaxRequest = 1 << 20

// ReadBody returns a request's raw body, or answers with why it cannot.
func ReadBody(w http.ResponseWriter, r *http.Request) ([]byte, bool) {
	body, err := io.ReadAll(http.MaxBytesReader(w, r.Body, MaxRequest))
	if _, over := errors.AsType[*http.MaxBytesError](err); over {
		http.Error(w, "the body is over 1 MiB", http.StatusRequestEntityTooLarge)
	} else if err != nil {
		http.Error(w, "the body could not be read", http.StatusBadRequest)
	}
	return body, err == nil
}

// Acknowledge answers a signed request at once, with a JSON body unless it is empty.
func Acknowledge(w http.ResponseWriter, status int, body []byte) error {
	if len(body) > 0 {
		w.Header().Set("Content-Type", "application/json")
	}
	w.Header().Set("Content-Length", strconv.Itoa(len(body)))
	w.WriteHeader(status)
	if _, err := w.Write(body); err != nil {
		return err
	}
	if err := http.NewResponseController(w).Flush(); !errors.Is(err, http.ErrNotSupported) {
		return err
	}
	return nil
}

// NewClient returns a client for a platform's API. It follows no redirect, and
// turns any 429 into a *Limited before a client library can misread or retry it.
func NewClient() *http.Client {
	base := http.DefaultTransport.(*http.Transport).Clone()
	base.MaxIdleConnsPerHost = 32
	return &http.Client{
		Transport:     throttled{base},
		Timeout:       20 * time.Second,
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}
}

type throttled struct{ base http.RoundTripper }

func (t throttled) RoundTrip(req *http.Request) (*http.Response, error) {
	resp, err := t.base.RoundTrip(req)
	if err != nil || resp.StatusCode != http.StatusTooManyRequests {
		return resp, err
	}
	defer resp.Body.Close()
	var body struct {
		Seconds float64 `json:"retry_after"`
	}
	// A proxy's page is not JSON, and then the header says how long.
	if json.NewDecoder(io.LimitReader(resp.Body, 4096)).Decode(&body) != nil || body.Seconds <= 0 {
		body.Seconds, _ = strconv.ParseFloat(resp.Header.Get("Retry-After"), 64)
	}
	if !(body.Seconds > 0) {
		body.Seconds = 5
	}
	return nil, &Limited{After: time.Duration(min(body.Seconds, 3600) * float64(time.Second))}
}
