// Package promtest runs real Prometheus and Alertmanager for a test.
package promtest

import (
	"cmp"
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/common/model"

	"deputy/internal/rig"
)

// Options say what a Prometheus scrapes, evaluates and already holds.
type Options struct {
	// Targets maps a job to the URL of its metrics. A target's own labels win over the job's.
	Targets map[string]string
	// Interval is that of scrapes and of rules. Default 250 ms.
	Interval time.Duration
	Rules    []Rule
	// Alertmanager is the URL that alerts go to, if any.
	Alertmanager string
	// History is loaded before the start; see FromObservation.
	History []Series
}

// A Rule alerts or records.
type Rule struct {
	Alert       string            `json:"alert,omitempty"`
	Record      string            `json:"record,omitempty"`
	Expr        string            `json:"expr"`
	For         string            `json:"for,omitempty"`
	Labels      map[string]string `json:"labels,omitempty"`
	Annotations map[string]string `json:"annotations,omitempty"`
}

// A Server is a running Prometheus or Alertmanager.
type Server struct {
	URL string
	// Stop ends it before the test does.
	Stop func()
}

// object is a piece of configuration, written as JSON, which YAML readers take.
type object = map[string]any

// Start runs Prometheus until the test ends. It returns once queries are answered;
// Prometheus takes about five seconds more to begin scraping and sending alerts.
func Start(t testing.TB, o Options) *Server {
	t.Helper()
	dir := t.TempDir()
	if len(o.History) > 0 {
		load(t, o.History, dir)
	}
	if o.Interval == 0 {
		o.Interval = 250 * time.Millisecond
	}
	interval := model.Duration(o.Interval).String()
	jobs, managers := []object{}, []object{}
	for job, target := range o.Targets {
		host, path, _ := strings.Cut(strings.TrimPrefix(target, "http://"), "/")
		jobs = append(jobs, object{"job_name": job, "metrics_path": "/" + cmp.Or(path, "metrics"), "honor_labels": true, "static_configs": at(host)})
	}
	if o.Alertmanager != "" {
		managers = append(managers, object{"static_configs": at(strings.TrimPrefix(o.Alertmanager, "http://"))})
	}
	config := write(t, dir, "prometheus.yml", object{
		"global":         object{"scrape_interval": interval, "scrape_timeout": interval, "evaluation_interval": interval},
		"scrape_configs": jobs,
		"rule_files":     []string{write(t, dir, "rules.yml", object{"groups": []object{{"name": "test", "rules": o.Rules}}})},
		"alerting":       object{"alertmanagers": managers},
	})
	return serve(t, rig.Program(t, "prometheus", "prometheus"), "--config.file="+config, "--storage.tsdb.path="+filepath.Join(dir, "data"),
		"--storage.tsdb.retention.time=10y", "--rules.alert.resend-delay=1s")
}

// StartAlertmanager runs an Alertmanager that posts every alert to the webhook at once, with the bearer token.
// With no webhook it only takes alerts in.
func StartAlertmanager(t testing.TB, webhook, token string) *Server {
	t.Helper()
	dir := t.TempDir()
	var hooks []object
	wait := "1h"
	if webhook != "" {
		wait = "0s"
		hooks = append(hooks, object{"url": webhook, "send_resolved": true, "http_config": object{"authorization": object{"credentials": token}}})
	}
	config := write(t, dir, "alertmanager.yml", object{
		"route":     object{"receiver": "webhook", "group_by": []string{"alertname"}, "group_wait": wait, "group_interval": "1s", "repeat_interval": "1h"},
		"receivers": []object{{"name": "webhook", "webhook_configs": hooks}},
	})
	return serve(t, rig.Program(t, "prometheus", "prometheus-alertmanager", "alertmanager"), "--config.file="+config,
		"--storage.path="+dir, "--cluster.listen-address=")
}

func at(host string) []object { return []object{{"targets": []string{host}}} }

func write(t testing.TB, dir, name string, content object) string {
	t.Helper()
	data, err := json.Marshal(content)
	if err == nil {
		err = os.WriteFile(filepath.Join(dir, name), data, 0o600)
	}
	if err != nil {
		t.Fatal(err)
	}
	return filepath.Join(dir, name)
}

func serve(t testing.TB, program string, args ...string) *Server {
	t.Helper()
	addr := rig.FreeAddr(t)
	s := &Server{URL: "http://" + addr, Stop: rig.Start(t, exec.Command(program, append(args, "--web.listen-address="+addr)...))}
	rig.Eventually(t, fmt.Sprint(filepath.Base(program), " to be ready"), func() bool {
		resp, err := http.Get(s.URL + "/-/ready")
		if err != nil {
			return false
		}
		resp.Body.Close()
		return resp.StatusCode == http.StatusOK
	})
	return s
}
