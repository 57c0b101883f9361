package action

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"deputy/internal/incident"
	"deputy/internal/remote"
	"deputy/internal/rig"
)

func call(url string) *Call { return &Call{Endpoint: remote.Endpoint{URL: url}} }

func catalog(t *testing.T, name string, c Config) *Catalog {
	t.Helper()
	catalog, err := NewCatalog("production", Configs{"cart": {name: c}})
	if err != nil {
		t.Fatal(err)
	}
	return catalog
}

func run(t *testing.T, c *Catalog, choice Choice) error {
	plan, err := c.Plan(t.Context(), choice, nil)
	if err == nil {
		_, err = c.drivers[0].Run(t.Context(), plan.Steps[0], "op1")
	}
	return err
}

func TestAnArgumentStaysOneValueInThePathTheQueryAndTheBody(t *testing.T) {
	var got []string
	mux := http.NewServeMux()
	mux.HandleFunc("POST /ops/{text}/go", func(_ http.ResponseWriter, r *http.Request) {
		var body struct {
			Text string
			N    int
		}
		err := json.NewDecoder(r.Body).Decode(&body)
		got = []string{r.PathValue("text"), r.URL.Query().Get("q"), body.Text, fmt.Sprint(body.N, len(r.URL.Query()), err, r.Header.Get("Idempotency-Key"))}
	})
	server := httptest.NewServer(mux)
	defer server.Close()
	request := call(server.URL + "/ops/{text}/go?q={text}")
	request.Body = map[string]any{"text": "{text}", "n": "{n}"}
	c := catalog(t, "say", Config{HTTP: request, Params: map[string]Param{"text": {Pattern: "(?s).+"}, "n": {Type: "integer", Default: "06"}}})
	rapid.Check(t, func(rt *rapid.T) {
		text := "x" + rapid.OneOf(rapid.String(), rapid.SampledFrom([]string{"/../admin", `","admin":true`, "&q=2#", "{n}", "%2F\r\nHost: x"})).Draw(rt, "text")
		err := run(t, c, Choice{"cart", "SAY", map[string]string{"text": text}})
		if want := []string{text, text, text, "6 1 <nil>op1"}; err != nil || fmt.Sprint(got) != fmt.Sprint(want) {
			rt.Fatalf("the target got %q (%v), want %q", got, err, want)
		}
	})
}

func TestArgumentsAreTypedAndBounded(t *testing.T) {
	c := catalog(t, "scale", Config{HTTP: call("http://" + rig.FreeAddr(t)), Params: map[string]Param{
		"replicas": {Type: "integer", Min: new(1.0), Max: new(10.0)}, "zone": {Choices: []string{"eu", "us"}, Default: "eu"}}})
	for text, want := range map[string]string{
		"":                        "needs replicas=VALUE",
		"replicas=11":             "at most 10",
		"replicas=0":              "at least 1",
		"replicas=2.5":            "whole number",
		"replicas=NaN":            "must be a number",
		"replicas=2 zone=mars":    "one of eu, us",
		"replicas=2 force=true":   `no argument "force"`,
		"replicas=2 replicas=3":   "given twice",
		"6":                       "name=value",
		"Replicas = 6, zone=“US”": "cart scale replicas=6 zone=us",
	} {
		var plan incident.Plan
		choice, err := ParseChoice("cart  scale " + text)
		if err == nil {
			plan, err = c.Plan(t.Context(), choice, nil)
		}
		if got := fmt.Sprint(plan, err); !strings.Contains(got, want) {
			t.Errorf("%q gave %s, want %q", text, got, want)
		}
	}
	if err := run(t, c, Choice{"cart", "scale", map[string]string{"replicas": "2"}}); !errors.Is(err, ErrNotApplied) {
		t.Errorf("a refused connection gave %v", err)
	}
}

func TestParseChoiceReadsWhatAStepPrints(t *testing.T) {
	word := rapid.StringMatching(`[a-z][a-z0-9_]{0,8}`)
	rapid.Check(t, func(t *rapid.T) {
		step := incident.Step{Service: word.Draw(t, "service"), Name: word.Draw(t, "name"), Args: rapid.MapOf(word, rapid.StringMatching(`[\w./:-]{1,9}`)).Draw(t, "args")}
		if c, err := ParseChoice(step.String()); err != nil || c.Service != step.Service || c.Name != step.Name || !maps.Equal(c.Args, step.Args) {
			t.Fatalf("%s became %+v (%v)", step, c, err)
		}
	})
}

func TestARevertNeverWritesAMaskedOrOutdatedValue(t *testing.T) {
	c := catalog(t, "revert", Config{HTTP: call("http://" + rig.FreeAddr(t) + "/{key}?to={value}")})
	changes := []incident.Change{
		{ID: "1", Service: "cart", Key: "ttl", Old: "120", New: "60"}, {ID: "2", Service: "cart", Key: "ttl", Old: "60", New: "15"},
		{ID: "3", Service: "cart", Key: "password", Old: "[secret:ab12]", New: "x"}, {ID: "4", Service: "mail", Key: "a", Old: "1", New: "2"},
	}
	changes[1].At = changes[0].At.Add(1)
	options, _ := c.Options(t.Context(), []string{"cart", "mail"}, changes)
	if len(options) != 1 || options[0].ChangeID != "2" || options[0].Plan.String() != "cart revert key=ttl value=60" {
		t.Errorf("offered %+v", options)
	}
}

func TestADryRunCannotBeTheActionItself(t *testing.T) {
	if _, err := NewCatalog("", Configs{"cart": {"restart": {HTTP: call("http://ops/x"), DryRun: call("http://ops/x")}}}); err == nil {
		t.Error("it was accepted")
	}
}

func TestStatuspageUpdatesFollowTheFirst(t *testing.T) {
	var got []string
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		got = append(got, fmt.Sprint(r.Method, " ", r.URL.Path, " ", r.Header.Get("Authorization"), " ", string(body)))
		fmt.Fprint(w, `{"id":"p31zjtct2jer"}`)
	}))
	defer server.Close()
	p, err := NewPublisher(Publishing{Statuspage: &Statuspage{PageID: "pg", APIKey: "key", APIURL: server.URL}})
	if err != nil {
		t.Fatal(err)
	}
	m := Message{Audience: "status", Title: "Down", Status: "identified", Text: `"{status}"`}
	for range 2 {
		plan, _ := p.Compose(m)
		result, err := p.Run(t.Context(), plan.Steps[0], "op")
		if m.Ref = result.Ref; err != nil {
			t.Fatal(err)
		}
	}
	const rest = ` OAuth key {"incident":{"body":"\"{status}\"","name":"Down","status":"identified"}}`
	if want := []string{"POST /pages/pg/incidents" + rest, "PATCH /pages/pg/incidents/p31zjtct2jer" + rest}; fmt.Sprint(got) != fmt.Sprint(want) {
		t.Errorf("got %q", got)
	}
}
