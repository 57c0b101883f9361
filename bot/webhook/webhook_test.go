package webhook

import (
	"context"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"reflect"
	"strings"
	"testing"
	"testing/iotest"
	"time"

	"deputy/internal/incident"
	"deputy/internal/redact"
	"deputy/internal/rig"
	"deputy/internal/rig/pagerdutytest"
)

var now = time.Date(2027, 1, 5, 3, 5, 0, 0, time.UTC)

const (
	secret     = "s3cret"
	cartErrors = `{"version":"4","status":"firing","externalURL":"http://am-0","alerts":[{"status":"firing","labels":{"alertname":"CartErrors","service":"cart"},
	"annotations":{"summary":"bad frame \u0000 from peer"},"startsAt":"2027-01-05T03:00:00Z","endsAt":"0001-01-01T00:00:00Z","values":null}]}`
)

type inbox struct {
	mux  http.ServeMux
	got  []incident.Delivery
	fail error
}

func (in *inbox) Receive(_ context.Context, d incident.Delivery) error {
	if in.fail == nil {
		in.got = append(in.got, d)
	}
	return in.fail
}

func newInbox(change func(*Config)) *inbox {
	in, token := &inbox{}, Token{secret}
	c := Config{PagerDuty{[]redact.Secret{"older", secret}}, token, Grafana{Token: secret}, token, token, token, token}
	if change != nil {
		change(&c)
	}
	for pattern, handler := range Routes(c, in, func() time.Time { return now }) {
		in.mux.Handle(pattern, handler)
	}
	return in
}

// post sends a body with the right credentials, unless headers (name, value, ...) replace them.
func (in *inbox) post(route, body string, headers ...string) *httptest.ResponseRecorder {
	r, w := httptest.NewRequest(http.MethodPost, "/webhooks/"+route, strings.NewReader(body)), httptest.NewRecorder()
	r.Header.Set("Authorization", "Bearer "+secret)
	r.Header.Set("X-PagerDuty-Signature", "v1=00,v1="+hex.EncodeToString(sign(secret, "", []byte(body))))
	for i := 0; i < len(headers); i += 2 {
		r.Header.Set(headers[i], headers[i+1])
	}
	in.mux.ServeHTTP(w, r)
	return w
}

func accepted(t *testing.T, route, body string) incident.Delivery {
	t.Helper()
	in := newInbox(nil)
	if w := in.post(route, body); w.Code != http.StatusAccepted {
		t.Fatalf("%s: %d %s", body, w.Code, w.Body)
	}
	return append(in.got, incident.Delivery{})[0]
}

func TestAuthenticateFirst(t *testing.T) {
	in := newInbox(func(c *Config) { c.Grafana, c.Ticket = Grafana{HMACSecret: secret, TimestampHeader: "X-Time"}, Token{} })
	grafana := func(at time.Time, signed string) int {
		stamp := fmt.Sprint(at.Unix())
		return in.post("grafana", cartErrors, "X-Time", stamp, "X-Grafana-Alerting-Signature", hex.EncodeToString(sign(secret, stamp+":", []byte(signed)))).Code
	}
	event := string(pagerdutytest.Incident{ID: "Q1"}.Body("incident.triggered", now))
	for name, status := range map[string]int{
		"no token":      in.post("alertmanager", cartErrors, "Authorization", "").Code,
		"a wrong token": in.post("alert", "not even JSON", "Authorization", "Bearer s3cre").Code,
		"unsigned":      in.post("pagerduty", event, "X-PagerDuty-Signature", "").Code,
		"altered":       in.post("pagerduty", event+" ", "X-PagerDuty-Signature", "v1="+hex.EncodeToString(sign(secret, "", []byte(event)))).Code,
		"old":           grafana(now.Add(-6*time.Minute), cartErrors),
		"another body":  grafana(now, "{}"),
	} {
		if status != http.StatusUnauthorized || len(in.got) > 0 {
			t.Errorf("%s: %d", name, status)
		}
	}
	if status := in.post("ticket", `{"text":"hi"}`).Code; status != http.StatusNotFound {
		t.Errorf("a route with no secret: %d", status)
	}
	if basic := in.post("alertmanager", cartErrors, "Authorization", "Basic YW06czNjcmV0").Code; grafana(now, cartErrors) != http.StatusAccepted || basic != http.StatusAccepted {
		t.Error("right credentials were refused")
	}
}

func TestAFailedCommitIsNotAcknowledged(t *testing.T) {
	in := newInbox(nil)
	in.fail = errors.New("connection refused")
	if w := in.post("alertmanager", cartErrors); w.Code != http.StatusServiceUnavailable || w.Header().Get("Retry-After") == "" {
		t.Errorf("%d %s", w.Code, w.Body)
	}
}

func shared(t *testing.T, path ...string) []byte {
	body, err := os.ReadFile(rig.Shared(t, append([]string{"specs"}, path...)...))
	if err != nil {
		t.Fatal(err)
	}
	return body
}

func TestVendorsOwnPayloads(t *testing.T) {
	read := func(name string) incident.Delivery {
		return accepted(t, "alertmanager", string(shared(t, "alertmanager", name)))
	}
	firing, resolved := read("1-firing.json").Alerts, read("truncated-says-resolved-while-firing.json")
	if a, end := firing[0], resolved.Alerts[0]; !a.Firing || a.Summary != "5xx ratio > 5% on checkout-a" || !a.EndsAt.IsZero() || a.Key == firing[1].Key ||
		end.Firing || end.Key != a.Key || !end.StartsAt.Equal(a.StartsAt) || end.EndsAt.IsZero() || resolved.Omitted != 1 {
		t.Errorf("%+v\n%+v", firing, resolved)
	}
	if partly := read("2-partly-resolved.json").Alerts; partly[0].Firing == partly[1].Firing {
		t.Errorf("%+v", partly)
	}
	var vector map[string]string
	if err := json.Unmarshal(shared(t, "pagerduty", "signature_vector.json"), &vector); err != nil {
		t.Fatal(err)
	}
	in := newInbox(func(c *Config) { c.PagerDuty.Secrets = []redact.Secret{redact.Secret(vector["test_secret"])} })
	for name, want := range map[string]int{"valid_signature": http.StatusAccepted, "invalid_signature": http.StatusUnauthorized} {
		if w := in.post("pagerduty", vector["body"], "X-PagerDuty-Signature", vector[name]); w.Code != want {
			t.Errorf("%s: %d", name, w.Code)
		}
	}
}

func TestAKeyIsTheSameFromEveryReplica(t *testing.T) {
	other := strings.NewReplacer("am-0", "am-1", `"alertname":"CartErrors","service":"cart"`, `"service":"cart","prometheus_replica":"b","alertname":"CartErrors"`).Replace(cartErrors)
	if a, b := accepted(t, "alertmanager", cartErrors).Alerts[0], accepted(t, "grafana", other).Alerts[0]; a.Key != b.Key {
		t.Error(a.Key, b.Key)
	}
}

func TestPagerDutyEvents(t *testing.T) {
	page := pagerdutytest.Incident{ID: "Q1", Title: "Checkout errors", Service: "checkout", Priority: "P1", CreatedAt: now.Add(-time.Hour)}
	event := func(kind string) incident.Alert {
		return accepted(t, "pagerduty", string(page.Body("incident."+kind, now))).Alerts[0]
	}
	want := incident.Alert{Source: "pagerduty", Key: "pagerduty:Q1", Name: page.Title, Summary: page.Title, Firing: true, StartsAt: page.CreatedAt,
		Labels: map[string]string{"service": "checkout", "severity": "critical"}, Page: &incident.Page{ID: "Q1"}}
	if got := event("triggered"); !reflect.DeepEqual(got, want) {
		t.Errorf("%+v", got)
	}
	if end := event("resolved"); event("acknowledged").Page.AcknowledgedBy != pagerdutytest.Agent || !event("reopened").StartsAt.Equal(now) || end.Firing || !end.EndsAt.Equal(now) {
		t.Errorf("%+v", end)
	}
	for _, ignored := range []string{`"pagey.ping","data":{"message":"Hello","type":"ping"}`, `"incident.future","data":{"id":7,"service":[]}`} {
		if d := accepted(t, "pagerduty", `{"event":{"event_type":`+ignored+`}}`); len(d.Alerts) > 0 {
			t.Errorf("%s gave %+v", ignored, d)
		}
	}
}

func TestHandWrittenBodiesWorkLikeCleanOnes(t *testing.T) {
	want := accepted(t, "alert", `{"name":"CartErrors","service":"cart","labels":{"shard":"3"},"starts_at":"2027-01-05T03:00:00Z"}`)
	for _, at := range []string{`1799118000`, `"1799118000000"`, `"2027-01-05 04:00:00+01:00"`, `"2027-01-05t03:00:00.000+0000"`, `"Tue, 05 Jan 2027 03:00:00 GMT"`} {
		body := "\ufeff [{\r\n\"Title\":\"CartErrors\",\"SERVICE\":\" cart \",\"status\":\"Firing\",\"labels\":{\"shard\":3},\"extra\":[],\"startsAt\":" + at + "}]\r\n"
		if got := accepted(t, "alert", body); !reflect.DeepEqual(got, want) {
			t.Errorf("%s gave %+v", at, got)
		}
	}
	if end := accepted(t, "alert", `{"name":"CartErrors","service":"Cart","labels":{"shard":3},"severity":"high","status":"ok"}`).Alerts[0]; end.Firing || end.Key != want.Alerts[0].Key {
		t.Errorf("%+v", end)
	}
	c := accepted(t, "change", `{"service":"cart","kind":"Feature Flag","key":"tax","old":10,"new":60}`).Changes[0]
	if c.Kind != incident.Flag || c.Summary != "tax from 10 to 60" || !c.At.Equal(now) || c.ID == "" {
		t.Errorf("%+v", c)
	}
	if c := accepted(t, "change", `{"service":"cart","key":"DB_PASSWORD","new":"canary"}`).Changes[0]; strings.Contains(c.Summary, "canary") {
		t.Errorf("%+v", c)
	}
	if got := accepted(t, "ticket", `{"id":812,"subject":"Paid","body":"Still pending"}`).Tickets[0]; got.ID != "812" || got.Text != "Paid\nStill pending" {
		t.Errorf("%+v", got)
	}
}

const kuma = `{"heartbeat":{"status":0,"time":"2027-01-05 03:05:00.000","msg":"timeout"},"monitor":{"id":4,"name":"Shop","tags":[{"name":"service","value":"web"}]},"msg":"[Shop] down"}`

func TestUptimeKuma(t *testing.T) {
	down, up := accepted(t, "uptime-kuma", kuma).Alerts[0], accepted(t, "uptime-kuma", strings.Replace(kuma, `"status":0`, `"status":1`, 1)).Alerts[0]
	if !down.Firing || !down.StartsAt.Equal(now) || down.Labels["service"] != "web" || up.Firing || up.Key != down.Key {
		t.Errorf("%+v\n%+v", down, up)
	}
	if d := accepted(t, "uptime-kuma", `{"heartbeat":null,"monitor":null,"msg":"Testing"}`); len(d.Alerts) > 0 {
		t.Errorf("%+v", d)
	}
}

func TestBadInputNamesItsCause(t *testing.T) {
	for _, tc := range [][3]string{
		{"alert", ``, "must be a JSON object"},
		{"alert", `{"name":"a",}`, "at byte 13, invalid character '}'"},
		{"alert", `{"name":"a"} {"name":"b"}`, "not valid JSON"},
		{"alert", `[{"name":"a"},{}]`, "item 2: name is missing"},
		{"alert", `{"name":"a","labels":[]}`, "labels must be an object"},
		{"alert", `{"name":"a","status":"maybe"}`, `status is "maybe"`},
		{"alert", `{"name":"a","starts_at":"2027-01-05 03:00:00"}`, "with its zone"},
		{"alert", `{"name":"a","x":` + strings.Repeat("[", 100), "nested more than 100"},
		{"alert", strings.Repeat(" ", MaxBody+1), "over 16 MiB"},
		{"alertmanager", `{"name":"a"}`, "alerts is missing"},
		{"alertmanager", `{"alerts":[{"labels":{"a":1}}]}`, "labels"},
		{"grafana", `{"alerts":[{"labels":{"a":"b"},"startsAt":"soon"}]}`, `alerts[0].startsAt is "soon"`},
		{"change", `{"service":"a","kind":"teleport"}`, `kind is "teleport"`},
		{"change", `{"service":"a","at":"2027-01-05T05:05:00Z"}`, "2 h in the future"},
		{"alert", `{"name":"a","state":"maybe"}`, `status is "maybe"`},
		{"uptime-kuma", strings.Replace(kuma, `"status":0`, `"status":null`, 1), "heartbeat.status"},
		{"ticket", `{"id":1}`, "text is missing"},
	} {
		in := newInbox(nil)
		if w := in.post(tc[0], tc[1]); w.Code/100 != 4 || !strings.Contains(w.Body.String(), tc[2]) || len(in.got) > 0 {
			t.Errorf("%.60s: %d %s", tc[1], w.Code, w.Body)
		}
	}
}

type deadlined struct {
	*httptest.ResponseRecorder
	deadline time.Time
}

func (d *deadlined) SetReadDeadline(t time.Time) error {
	d.deadline = t
	return nil
}

func TestASlowBodyIsCutOff(t *testing.T) {
	w := &deadlined{ResponseRecorder: httptest.NewRecorder()}
	stalled := io.MultiReader(strings.NewReader("{"), iotest.ErrReader(os.ErrDeadlineExceeded))
	newInbox(nil).mux.ServeHTTP(w, httptest.NewRequest(http.MethodPost, "/webhooks/pagerduty", stalled))
	if w.Code != http.StatusRequestTimeout || w.deadline.IsZero() {
		t.Errorf("%d, deadline %v", w.Code, w.deadline)
	}
}

// FuzzRoutes holds every route to one rule: a body is refused whole with 400, or accepted in a form that can be stored.
func FuzzRoutes(f *testing.F) {
	for _, body := range []string{cartErrors, kuma, `[{"name":"a","service":"b","text":"c","at":1799118000}]`, string(pagerdutytest.Incident{ID: "Q1"}.Body("incident.resolved", now))} {
		f.Add(body)
	}
	in := newInbox(nil)
	f.Fuzz(func(t *testing.T, body string) {
		for _, route := range strings.Fields("pagerduty alertmanager alert change ticket uptime-kuma") {
			in.got = nil
			status := in.post(route, body).Code
			if _, err := json.Marshal(in.got); err != nil || status != http.StatusAccepted && (status != http.StatusBadRequest || len(in.got) > 0) {
				t.Fatalf("%s: %d, %v", route, status, err)
			}
		}
	})
}

// BenchmarkDecode compares the whole of decoding with encoding/json merely filling a struct.
func BenchmarkDecode(b *testing.B) {
	type plainGroup struct {
		Alerts []struct {
			Status, StartsAt, EndsAt string
			Labels                   map[string]string
			Annotations              struct{ Summary string }
		}
	}
	for _, n := range []int{1, 100} {
		alert := `{"status":"firing","labels":{"alertname":"CheckoutErrors","namespace":"shop","pod":"checkout-a","service":"checkout","severity":"critical"},` +
			`"annotations":{"summary":"5xx ratio above 5% on checkout-a"},"startsAt":"2027-01-02T16:45:41.99226Z","endsAt":"0001-01-01T00:00:00Z",` +
			`"generatorURL":"http://prometheus.example:9090/graph?g0.expr=up","fingerprint":"887dcab9590eee4c"}`
		body, rt := []byte(`{"receiver":"bot","version":"4","alerts":[`+strings.Repeat(alert+",", n-1)+alert+`]}`), route{decode: groupDecoder("alertmanager")}
		for _, way := range []struct {
			name   string
			decode func() error
		}{
			{"deputy", func() error { _, err := rt.read(body); return err }},
			{"stdlib", func() error { return json.Unmarshal(body, new(plainGroup)) }},
		} {
			b.Run(fmt.Sprintf("%d/%s", n, way.name), func(b *testing.B) {
				b.SetBytes(int64(len(body)))
				b.ReportAllocs()
				for b.Loop() {
					if err := way.decode(); err != nil {
						b.Fatal(err)
					}
				}
			})
		}
	}
}
