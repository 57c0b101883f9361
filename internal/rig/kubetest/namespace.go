package kubetest

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/tidwall/gjson"

	"deputy/internal/rig"
)

// A Namespace is one test's part of a cluster.
type Namespace struct {
	*Cluster
	Name string
	// Kubeconfig is for Deputy's ServiceAccount, under the roles that ship in deploy/, through a proxy that counts writes.
	Kubeconfig string

	t      testing.TB
	writes atomic.Int64
	hook   atomic.Pointer[WriteHook]
}

// A WriteHook stands in the way of a write. Forward sends it on to the API server.
type WriteHook func(w http.ResponseWriter, r *http.Request, forward http.Handler)

// Namespace makes a new namespace with a name of the greatest length if long is set.
func (c *Cluster) Namespace(t testing.TB, long bool) *Namespace {
	t.Helper()
	n := &Namespace{Cluster: c, Name: fmt.Sprintf("shop%d", c.namespaces.Add(1)), t: t}
	if long {
		n.Name += strings.Repeat("x", 63-len(n.Name))
	}
	roles, err := os.ReadFile(filepath.Join(rig.Root(t), "deploy", "kubernetes", "rbac.yaml"))
	must(t, err)
	act, err := os.ReadFile(filepath.Join(rig.Root(t), "deploy", "kubernetes", "act", "binding.yaml"))
	must(t, err)
	n.Add("{apiVersion: v1, kind: Namespace, metadata: {name: " + n.Name + "}}\n---\n{apiVersion: v1, kind: ServiceAccount, metadata: {name: default}}\n---\n" +
		strings.ReplaceAll(string(roles)+"---\n"+string(act), "namespace: shop", "namespace: "+n.Name))
	server, _ := url.Parse(c.URL)
	forward := httputil.NewSingleHostReverseProxy(server)
	forward.Transport = c.client.Transport
	forward.ErrorHandler = func(w http.ResponseWriter, _ *http.Request, _ error) { w.WriteHeader(http.StatusBadGateway) }
	proxy := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if strings.Contains(r.URL.Path, "/secrets") || strings.Contains(r.URL.Path, "/namespaces/") && !strings.Contains(r.URL.Path, "/namespaces/"+n.Name+"/") {
			t.Errorf("Deputy asked for %s", r.URL.Path)
		}
		if r.Method != http.MethodGet && !r.URL.Query().Has("dryRun") {
			n.writes.Add(1)
			if hook := n.hook.Load(); hook != nil {
				(*hook)(w, r, forward)
				return
			}
		}
		forward.ServeHTTP(w, r)
	}))
	t.Cleanup(proxy.Close)
	token := c.Do(t, http.MethodPost, "/api/v1/namespaces/deputy/serviceaccounts/deputy/token", "{spec: {}}").Get("status.token").Str
	n.Kubeconfig = kubeconfig(t, proxy.URL, token)
	n.awaitRight("patch", true)
	return n
}

// awaitRight waits for the authoriser's cache.
func (n *Namespace) awaitRight(verb string, want bool) {
	rig.Eventually(n.t, "the role to take effect", func() bool {
		return want == n.Do(n.t, http.MethodPost, "/apis/authorization.k8s.io/v1/subjectaccessreviews", fmt.Sprintf(
			`{spec: {user: "system:serviceaccount:deputy:deputy", resourceAttributes: {namespace: %s, verb: %s, group: apps, resource: deployments}}}`, n.Name, verb)).Get("status.allowed").Bool()
	})
}

// Unbind takes deputy-read or deputy-act away.
func (n *Namespace) Unbind(role string) {
	n.Do(n.t, http.MethodDelete, "/apis/rbac.authorization.k8s.io/v1/namespaces/"+n.Name+"/rolebindings/"+role, "")
	n.awaitRight(map[string]string{"deputy-read": "list", "deputy-act": "patch"}[role], false)
}

// Writes counts the writes that Deputy has sent, dry runs aside.
func (n *Namespace) Writes() int { return int(n.writes.Load()) }

// OnWrite sets the hook.
func (n *Namespace) OnWrite(hook WriteHook) { n.hook.Store(&hook) }

// Add applies a manifest in the namespace.
func (n *Namespace) Add(manifest string) {
	n.t.Helper()
	n.Apply(n.t, n.Name, manifest)
}

// Workload returns the manifest of a workload with one container. Image says how the stand-in kubelet treats it.
func Workload(kind, name, image string, replicas int) string {
	count, label := fmt.Sprintf("replicas: %d,", replicas), name[:min(len(name), 63)]
	if kind == "DaemonSet" {
		count = ""
	}
	return fmt.Sprintf(`{apiVersion: apps/v1, kind: %s, metadata: {name: %s, labels: {app: %s}}, spec: {%s selector: {matchLabels: {app: %[3]s}},
template: {metadata: {labels: {app: %[3]s}}, spec: {terminationGracePeriodSeconds: 0, containers: [{name: app, image: %[5]q, ports: [{containerPort: 8080}]}]}}}}`,
		kind, name, label, count, image)
}

// Path is a workload's, as in "deployments/checkout".
func (n *Namespace) Path(workload string) string {
	return "/apis/apps/v1/namespaces/" + n.Name + "/" + workload
}

// Get reads a field of a workload.
func (n *Namespace) Get(workload, field string) gjson.Result {
	n.t.Helper()
	return n.Do(n.t, http.MethodGet, n.Path(workload), "").Get(field)
}

// Image reads a workload's image.
func (n *Namespace) Image(workload string) string {
	n.t.Helper()
	return n.Get(workload, "spec.template.spec.containers.0.image").Str
}

// Patch changes a workload, and waits for its controller to see that.
func (n *Namespace) Patch(workload, patch string) {
	n.t.Helper()
	n.Do(n.t, http.MethodPatch, n.Path(workload), patch)
	n.Await(workload, func(gjson.Result) bool { return true })
}

// Await waits until a workload's controller has seen its spec, and done holds.
func (n *Namespace) Await(workload string, done func(gjson.Result) bool) {
	n.t.Helper()
	rig.Eventually(n.t, workload, func() bool {
		w := n.Get(workload, "@this")
		return w.Get("status.observedGeneration").Int() == w.Get("metadata.generation").Int() && done(w)
	})
}

// AwaitRollout waits until all of a Deployment's or StatefulSet's pods are new and ready.
func (n *Namespace) AwaitRollout(workload string) {
	n.t.Helper()
	n.Await(workload, func(w gjson.Result) bool {
		want := w.Get("spec.replicas").Int()
		return w.Get("status.replicas").Int() == want && w.Get("status.updatedReplicas").Int() == want && w.Get("status.availableReplicas").Int() == want
	})
}

// Deploy rolls out a Deployment, and waits until it is ready or a pod of it has failed as its image says.
func (n *Namespace) Deploy(name, image string, replicas int) {
	n.t.Helper()
	n.Add(Workload("Deployment", name, image, replicas))
	if waitingOn(image) == "" {
		n.AwaitRollout("deployments/" + name)
		return
	}
	n.Await("deployments/"+name, func(gjson.Result) bool {
		return strings.Contains(n.Do(n.t, http.MethodGet, "/api/v1/namespaces/"+n.Name+"/pods", "").Get("items.#.status.containerStatuses.0.image").Raw, `"`+image+`"`)
	})
}
