package e2e

import (
	"bufio"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"deputy/internal/rig"
	"deputy/internal/rig/chattest"
	"deputy/internal/rig/deputytest"
	"deputy/internal/rig/pgtest"
)

// padded is a JSON object of exactly size bytes.
func padded(object string, size int) string {
	return object[:len(object)-1] + strings.Repeat(" ", size-len(object)) + "}"
}

func nested(depth int) string {
	return `{"name":"Deep","service":"deep","more":` + strings.Repeat("[", depth-1) + strings.Repeat("]", depth-1) + "}"
}

type endless struct{}

func (endless) Read(p []byte) (int, error) { return copy(p, strings.Repeat(" ", len(p))), nil }

// declare sends a request's headers, and the start of its body.
func declare(t testing.TB, addr, path, bearer string, length int, start string) net.Conn {
	conn, err := net.Dial("tcp", addr)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { conn.Close() })
	fmt.Fprintf(conn, "POST %s HTTP/1.1\r\nHost: %s\r\nAuthorization: Bearer %s\r\nContent-Type: application/json\r\nContent-Length: %d\r\n\r\n%s", path, addr, bearer, length, start)
	return conn
}

func statusOf(t testing.TB, conn net.Conn) int {
	resp, err := http.ReadResponse(bufio.NewReader(conn), nil)
	if err != nil {
		t.Fatal(err)
	}
	defer resp.Body.Close()
	return resp.StatusCode
}

func TestLimitsJustUnderAndFarOver(t *testing.T) {
	t.Parallel()
	tryLimits(t)
}

// BenchmarkLimits reports the memory that the same trials take.
func BenchmarkLimits(b *testing.B) {
	b.ReportMetric(memoryMB(b, tryLimits(b).Process.Pid, "VmHWM"), "MB-peak")
	b.ReportMetric(0, "ns/op")
}

func tryLimits(t testing.TB) *site {
	source := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = io.CopyN(w, endless{}, 1<<32) }))
	t.Cleanup(source.Close)
	c, url := platforms["slack"](t, chattest.HTTP), pgtest.EmptyURL(t)
	s := newSite(t, c)
	s.env = []string{"GOMEMLIMIT=200MiB"}
	s.start(fmt.Sprintf("database_url: %s\nsources: {prometheus: {url: %[2]q}, loki: {url: %[2]q}}", url, source.URL))
	key := strings.TrimSpace(s.Run("tokens", "create", "ray", "--write"))
	for range 300 { // slow senders, who hold their connections throughout
		declare(t, s.addr, "/webhooks/pagerduty", "", 16<<20, "{")
	}
	for name, tc := range map[string]struct {
		path, bearer, body string
		want               int
	}{
		"a webhook at the limit":   {"/webhooks/alert", token, padded(downAlert, 16<<20), 202},
		"100 deep":                 {"/webhooks/alert", token, nested(100), 202},
		"101 deep":                 {"/webhooks/alert", token, nested(101), 400},
		"a million deep":           {"/webhooks/alert", token, nested(1_000_000), 400},
		"a request at the limit":   {"/api/tools/change_graph", key, padded(`{"service":"s0"}`, 1<<20), 200},
		"a request nested too far": {"/api/tools/change_graph", key, nested(100_000), 400},
	} {
		if status, answer := s.Request(http.MethodPost, tc.path, tc.bearer, tc.body); status != tc.want {
			t.Errorf("%s: %d %.200s", name, status, answer)
		}
	}
	for path, bearer := range map[string]string{"/webhooks/alert": token, "/slack/commands": "", "/api/incidents": key, "/mcp": key} {
		if status := statusOf(t, declare(t, s.addr, path, bearer, 1<<40, strings.Repeat(" ", 1<<20+1))); status != http.StatusRequestEntityTooLarge {
			t.Errorf("a terabyte to %s: %d", path, status)
		}
	}
	unsized := webhookRequest(t.Context(), s.URL+"/webhooks/alert", "")
	unsized.Body, unsized.ContentLength, unsized.GetBody = io.NopCloser(io.LimitReader(endless{}, 1<<32)), -1, nil
	if status, _ := deputytest.Do(unsized); status != 0 && status != http.StatusRequestEntityTooLarge { // the hang-up may come first
		t.Errorf("a body without end: %d", status)
	}
	// On a slow machine the time limit comes before the one on size.
	if card := await(c, "Diagnosis").Text; !holds(card, "over 32 MiB") && !holds(card, "no answer within") {
		t.Errorf("the card does not name the source without end: %s", card)
	}

	// Many large requests at once: each is stored, or is not acknowledged.
	var senders sync.WaitGroup
	var acknowledged atomic.Int64
	for i := range 12 {
		senders.Go(func() {
			switch status, answer := s.Request(http.MethodPost, "/webhooks/alertmanager", token, padded(alertGroup(i, 1, oneService), 16<<20)); status {
			case http.StatusAccepted:
				acknowledged.Add(1)
			case http.StatusServiceUnavailable, 0:
			default:
				t.Errorf("overload gave %d %s", status, answer)
			}
		})
	}
	senders.Wait()
	s.post("alertmanager", alertGroup(100, 40_000, oneService))
	db := connect(t, url)
	rig.Eventually(t, "every acknowledged alert", func() bool {
		return count(t, db, `SELECT count(*) FROM alerts WHERE service = 'checkout'`) >= 40_000+int(acknowledged.Load())
	})
	return s
}

func TestAPostgresThatHangsGets503(t *testing.T) {
	t.Parallel()
	url := pgtest.EmptyURL(t)
	s := newSite(t).start("database_url: " + url)
	blocker := connect(t, url).MustBegin()
	defer time.AfterFunc(time.Minute, func() { _ = blocker.Rollback() }).Stop()
	blocker.MustExec(`LOCK inbox`)
	if status, answer := s.Request(http.MethodPost, "/webhooks/alert", token, downAlert); status != http.StatusServiceUnavailable {
		t.Errorf("%d %s", status, answer)
	}
	_ = blocker.Rollback()
	s.post("alert", downAlert)
}
