package kubernetes

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestAmongSeveralContextsOneMustBeNamed(t *testing.T) {
	file := filepath.Join(t.TempDir(), "config")
	if err := os.WriteFile(file, []byte(`{apiVersion: v1, kind: Config, current-context: live,
contexts: [{name: live, context: {cluster: live}}, {name: staging, context: {cluster: staging}}],
clusters: [{name: live, cluster: {server: "https://live.invalid"}}, {name: staging, cluster: {server: "https://staging.invalid"}}]}`), 0o600); err != nil {
		t.Fatal(err)
	}
	if _, err := New(Config{Kubeconfig: file}); err == nil || !strings.Contains(err.Error(), "set context to one of live, staging") {
		t.Errorf("with no context: %v", err)
	}
	if s, err := New(Config{Kubeconfig: file, Context: "staging"}); err != nil || s.REST.Host != "https://staging.invalid" {
		t.Errorf("with a context: %+v, %v", s, err)
	}
}
