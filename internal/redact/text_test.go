package redact

import (
	"bytes"
	"errors"
	"flag"
	"log/slog"
	"regexp"
	"strings"
	"testing"
	"unicode/utf8"

	"go.yaml.in/yaml/v4"
	"pgregory.net/rapid"
)

func init() { _ = flag.Set("rapid.seed", "1") }

var hash = regexp.MustCompile(`:[0-9a-f]{4}\]`)

func TestSecretsAndPersonalDataAreMasked(t *testing.T) {
	long := strings.Repeat("aB3", 12)
	for in, want := range map[string]string{
		"password=hunter2 user=bob":                        "password=[secret] user=bob",
		"DB_PASSWORD=a,b&c;d next":                         "DB_PASSWORD=[secret] next",
		"password: hunter":                                 "password: [secret]",
		`{"apiKey": "a \"b\" c","n":1}`:                    `{"apiKey": "[secret]","n":1}`,
		`"{\"password\":\"x1\"}"`:                          `"{\"password\":\"[secret]\"}"`,
		"/cb?access_token=abc123&page=2":                   "/cb?access_token=[secret]&page=2",
		"run --password hunter2 --verbose":                 "run --password [secret] --verbose",
		"postgres://app:p@ss@db.internal:5432/shop":        "postgres://app:[secret]@db.internal:5432/shop",
		"app:hunter2@tcp(db:3306)/shop":                    "app:[secret]@tcp(db:3306)/shop",
		"Authorization: Bearer abc.def-123 status=401":     "Authorization: Bearer [secret] status=401",
		"sent Basic dXNlcjpwYXNz":                          "sent Basic [secret]",
		"Cookie: a=1x; b=2y":                               "Cookie: [secret]",
		"got eyJhbGciOiJIUzI1NiJ9.eyJzdWIiOiIxIn0.c2ln.":   "got [secret].",
		"AKIA" + "IOSFODNN7EXAMPLE ghp_" + long:            "[secret] [secret]",
		"xoxb-" + "1234-5678-abcd sk-" + long:              "[secret] [secret]",
		"M" + long[:24] + ".Gabcde." + long:                "[secret]",
		"https://hooks.slack.com/services/T0/B0/xyz":       "https://hooks.slack.com/[secret]",
		"a -----BEGIN RSA PRIVATE KEY-----\nMII\nb":        "a [secret]",
		"mail Dana.K+x@example.co.uk.":                     "mail [email].",
		"+44 20 7946 0958, (415) 555-2671 or 415-555-2671": "[phone], [phone] or [phone]",
		"4111 1111 1111 1111 and 378282246310005":          "[card] and [card]",
		"bad \x00 \xff\x1b[31mred\x1b[0m\u202e\r\n":        "bad \ufffd \ufffdred\n",
		"pass\x1b[0mword=hunter2":                          "password=[secret]",
	} {
		if got := hash.ReplaceAllString(Text(in), "]"); got != want {
			t.Errorf("Text(%q) = %q, want %q", in, got, want)
		}
	}
}

var ordinary = []string{
	`2027-01-05T03:14:00.120+01:00 level=error msg="upstream timed out" trace_id=4bf92f3577b34da6a3ce929d0e0e4736 took=2.5s`,
	`{"ts":1799118840120,"order_id":4111111111111111,"id":"41111111-1111-1111-1111-111111111111","ns":1799118840120000000}`,
	`10.42.0.17:8080 - - [05/Jan/2027:03:14:00 +0000] "GET /api/orders/ORD-20270105-0042 HTTP/1.1" 503 1024 0.4111111111111111`,
	`pod sk-inventory-7d9f8b6c5-x2x4z pulled registry.example/cart@sha256:9f86d081884c7d659a2feaa0c55ad015 v1.42.0 lib@v1.2.3`,
	`invalid token: expired; basic authentication failed; max_tokens=4096 bypass=cache getty@tty1.service postgres://app@db.internal/shop`,
}

func TestOrdinaryTextSurvives(t *testing.T) {
	for _, line := range ordinary {
		if got := Text(line); got != line {
			t.Errorf("changed\n%s\n%s", line, got)
		}
	}
}

func TestAValueKeepsItsPlaceholder(t *testing.T) {
	got := strings.Fields(Text("a@example.com b@example.com a@example.com"))
	if got[0] != got[2] || got[0] == got[1] {
		t.Error(got)
	}
	if a, b := Value("DB_PASSWORD", "hunter2"), Text("password=hunter2"); "password="+a != b || Value("DB_PASSWORD", a) != a {
		t.Error(a, b)
	}
	for _, key := range []string{"STRIPE_KEY", "JWT_SECRET_V2", "secret_key_base", "db.password.old", "X-Api-Key"} {
		if got := Value(key, "canary"); !strings.HasPrefix(got, "[secret:") {
			t.Errorf("%s: %s", key, got)
		}
	}
	if got := Value("require_token", "false") + Value("pod", "cart-1"); got != "falsecart-1" {
		t.Error(got)
	}
}

func TestTextIsIdempotentAndPrintable(t *testing.T) {
	pieces := append(strings.Fields(`password token Cookie phone = : " ' \ \" @ :// [ ] , & ; . + ( - -- Bearer a.io x1 tcp( 4111111111111111 415-555-2671 [secret:12ab] eyJhbGciOiJIUzI1`), " ", "\n", "\r", "\x00", "\xff", "\x1b[", "\u202e")
	rapid.Check(t, func(t *rapid.T) {
		for range 50 {
			once := Text(strings.Join(rapid.SliceOfN(rapid.SampledFrom(pieces), 3, 14).Draw(t, "pieces"), ""))
			if twice := Text(once); twice != once || !utf8.ValidString(once) || strings.ContainsAny(once, "\x00\x1b\r\u202e") {
				t.Fatalf("%q, then %q", once, twice)
			}
		}
	})
}

func TestConfiguredSecretsStayOutOfLogs(t *testing.T) {
	var config struct{ Key, Weak, Number Secret }
	if err := yaml.Unmarshal([]byte("key: canary-7f3a91\nweak: postgres\nnumber: 1234"), &config); err != nil || config.Key.Reveal() != "canary-7f3a91" || config.Number != "1234" {
		t.Fatal(err)
	}
	var out bytes.Buffer
	log := slog.New(Handler(slog.NewJSONHandler(&out, nil))).With("a", "canary-7f3a91").WithGroup("g")
	log.Info("postgres saw canary-7f3a91", "error", errors.New("xcanary-7f3a91x"), slog.Group("h", "password", "canary"), "n", 3)
	if got := out.String(); strings.Contains(got, "canary") || !strings.Contains(got, "postgres saw") || !strings.Contains(got, `"n":3`) {
		t.Error(got)
	}
}

func BenchmarkCleanText(b *testing.B) {
	lines := []string{ordinary[0], ordinary[2], ordinary[3]}
	b.SetBytes(int64(len(strings.Join(lines, ""))))
	for b.Loop() {
		for _, line := range lines {
			Text(line)
		}
	}
}
