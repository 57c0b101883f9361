package deploy_test

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"deputy/cmd/deputy/config"
	"deputy/internal/rig"
	"deputy/internal/rig/kubetest"
)

func read(t *testing.T, path string) string {
	t.Helper()
	text, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

// load fails unless a configuration needs only these variables, starts read-only and can be reached from outside its container.
func load(t *testing.T, text string, variables []string) *config.Config {
	t.Helper()
	c, err := config.Parse([]byte(text), ".", func(name string) (string, bool) { return "value", slices.Contains(variables, name) })
	if err != nil {
		t.Fatal(err)
	} else if !c.Policy.ReadOnly || c.Listen != "0.0.0.0:8080" {
		t.Errorf("read_only is %t, and listen %s", c.Policy.ReadOnly, c.Listen)
	}
	return c
}

func TestTheComposeConfigurationNeedsOnlyWhatTheExampleSets(t *testing.T) {
	var variables []string
	for line := range strings.Lines(read(t, "compose/.env.example")) {
		name, _, _ := strings.Cut(line, "=")
		variables = append(variables, name)
	}
	text := read(t, "compose/deputy.yaml")
	load(t, text, variables)
	if c := load(t, strings.NewReplacer("# model:", "model:", "#   ", "  ").Replace(text), variables); !strings.Contains(read(t, "compose/compose.yaml"),
		fmt.Sprintf(`OLLAMA_CONTEXT_LENGTH: "%d"`, c.Model.ContextTokens)) {
		t.Errorf("Ollama's context is not the %d tokens that Deputy fills", c.Model.ContextTokens)
	}
}

func TestTheManifestsOnARealAPIServer(t *testing.T) {
	c := kubetest.Start(t)
	c.Apply(t, "", "{apiVersion: v1, kind: Namespace, metadata: {name: shop}}\n---\n"+
		"{apiVersion: v1, kind: Namespace, metadata: {name: deputy, labels: {pod-security.kubernetes.io/enforce: restricted}}}\n---\n"+
		"{apiVersion: v1, kind: Secret, metadata: {name: deputy, namespace: deputy}}")
	files, _ := filepath.Glob("kubernetes/*.yaml")
	for _, file := range files {
		c.Apply(t, "", read(t, file))
	}
	get := func(path, field string) string { return c.Do(t, http.MethodGet, path, "").Get(field).String() }

	rig.Eventually(t, "two pods, admitted as restricted, behind the Service", func() bool {
		return get("/api/v1/namespaces/deputy/endpoints", "items.0.subsets.0.addresses.#") == "2"
	})
	load(t, get("/api/v1/namespaces/deputy/configmaps/deputy", `data.deputy\.yaml`),
		[]string{"DATABASE_URL", "SLACK_BOT_TOKEN", "SLACK_APP_TOKEN", "SLACK_CHANNEL", "ALERTMANAGER_TOKEN"})
	if paths := get("/apis/networking.k8s.io/v1/ingresses", `items.#.spec.rules.#.http.paths.#.path|@flatten:{"deep":true}`); paths != `["/webhooks"]` {
		t.Errorf("the Ingress serves %s", paths)
	}

	may := func(right string) bool {
		var verb, group, resource, namespace string
		if _, err := fmt.Sscan(right, &verb, &group, &resource, &namespace); err != nil {
			t.Fatal(err)
		}
		resource, subresource, _ := strings.Cut(resource, "/")
		return c.Do(t, http.MethodPost, "/apis/authorization.k8s.io/v1/subjectaccessreviews", fmt.Sprintf(
			`{spec: {user: "system:serviceaccount:deputy:deputy", resourceAttributes: {verb: %s, group: %s, resource: %s, subresource: %q, namespace: %s}}}`,
			verb, group, resource, subresource, namespace)).Get("status.allowed").Bool()
	}
	for _, right := range []string{`list "" pods shop`, `get "" pods/log shop`} {
		rig.Eventually(t, right, func() bool { return may(right) })
	}
	if may(`patch apps deployments shop`) {
		t.Error("Deputy may act before it is bound to deputy-act")
	}
	c.Apply(t, "", read(t, "kubernetes/act/binding.yaml"))
	rig.Eventually(t, "the right to act", func() bool { return may(`patch apps deployments shop`) })
	for _, right := range []string{`list "" secrets shop`, `get "" secrets deputy`, `get "" configmaps shop`, `create "" pods/exec shop`, `delete "" pods shop`,
		`delete apps deployments shop`, `patch apps deployments deputy`, `list "" pods kube-system`, `create rbac.authorization.k8s.io rolebindings shop`} {
		if may(right) {
			t.Errorf("Deputy may %s", right)
		}
	}
}
