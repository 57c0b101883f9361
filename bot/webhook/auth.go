package webhook

import (
	"cmp"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"time"

	"deputy/internal/redact"
)

// freshFor is how far a signed timestamp may be from now.
const freshFor = 5 * time.Minute

func hasToken(r *http.Request, token redact.Secret) bool {
	scheme, given, _ := strings.Cut(r.Header.Get("Authorization"), " ")
	if !strings.EqualFold(scheme, "Bearer") {
		_, given, _ = r.BasicAuth()
	}
	given = strings.TrimSpace(given)
	// Comparing hashes hides the token's length too.
	a, b := sha256.Sum256([]byte(given)), sha256.Sum256([]byte(strings.TrimSpace(token.Reveal())))
	return given != "" && hmac.Equal(a[:], b[:])
}

func sign(secret redact.Secret, prefix string, body []byte) []byte {
	mac := hmac.New(sha256.New, []byte(secret.Reveal()))
	mac.Write([]byte(prefix))
	mac.Write(body)
	return mac.Sum(nil)
}

func matches(signature string, want []byte) bool {
	given, err := hex.DecodeString(strings.TrimSpace(signature))
	return err == nil && hmac.Equal(given, want)
}

// pagerDutySignature accepts any of the request's signatures under any secret, which lets a secret be rotated.
func pagerDutySignature(secrets []redact.Secret) func(http.Header, []byte) error {
	if len(secrets) == 0 {
		return nil
	}
	return func(header http.Header, body []byte) error {
		for _, secret := range secrets {
			want := sign(secret, "", body)
			for signature := range strings.SplitSeq(header.Get("X-PagerDuty-Signature"), ",") {
				if digest, ok := strings.CutPrefix(strings.TrimSpace(signature), "v1="); ok && matches(digest, want) {
					return nil
				}
			}
		}
		return errors.New("X-PagerDuty-Signature is missing or matches none of webhooks.pagerduty.secrets")
	}
}

func grafanaSignature(c Grafana, now func() time.Time) func(http.Header, []byte) error {
	if c.HMACSecret == "" {
		return nil
	}
	name := cmp.Or(c.SignatureHeader, "X-Grafana-Alerting-Signature")
	return func(header http.Header, body []byte) error {
		prefix := ""
		if c.TimestampHeader != "" {
			stamp := header.Get(c.TimestampHeader)
			if seconds, err := strconv.ParseInt(stamp, 10, 64); err != nil || now().Sub(time.Unix(seconds, 0)).Abs() > freshFor {
				return fmt.Errorf("%s is missing or more than 5 minutes off", c.TimestampHeader)
			}
			prefix = stamp + ":"
		}
		if !matches(header.Get(name), sign(c.HMACSecret, prefix, body)) {
			return fmt.Errorf("%s is missing or wrong; check webhooks.grafana.hmac_secret and timestamp_header", name)
		}
		return nil
	}
}
