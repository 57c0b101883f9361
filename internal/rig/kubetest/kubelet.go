package kubetest

import (
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/tidwall/gjson"
)

// Node is the one node.
const Node = "node-1"

// waitingOn is what the stand-in does with an image: a tag with "missing" in it cannot be pulled, and one with "crash" exits at once.
func waitingOn(image string) string {
	switch {
	case strings.Contains(image, "missing"):
		return fmt.Sprintf(`"state": {"waiting": {"reason": "ErrImagePull", "message": "rpc error: code = NotFound desc = failed to resolve reference %s: not found"}}`, image)
	case strings.Contains(image, "crash"):
		return fmt.Sprintf(`"restartCount": 4, "state": {"waiting": {"reason": "CrashLoopBackOff"}}, "lastState": {"terminated": {"exitCode": 1, "reason": "Error", "startedAt": %q, "finishedAt": %[1]q}}`, now())
	}
	return ""
}

func now() string { return time.Now().UTC().Format(time.RFC3339) }

// startKubelet registers the node, reports a status for each pod bound to it, and serves logs.
func (c *Cluster) startKubelet(t testing.TB) {
	logs := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		line := "listening on :8080"
		if r.URL.Query().Get("previous") == "true" {
			line = `FATAL: password authentication failed for user "shop"`
		}
		if r.URL.Query().Get("timestamps") == "true" {
			line = time.Now().UTC().Format(time.RFC3339Nano) + " " + line
		}
		fmt.Fprintln(w, line)
	}))
	t.Cleanup(logs.Close)
	c.Do(t, http.MethodPost, "/api/v1/nodes", fmt.Sprintf(`{metadata: {name: %s, labels: {kubernetes.io/hostname: %[1]s}}, status: {
capacity: &room {cpu: "4", memory: 8Gi, ephemeral-storage: 99Gi, pods: "500"}, allocatable: *room, conditions: [{type: Ready, status: "True"}],
addresses: [{type: InternalIP, address: 127.0.0.1}], daemonEndpoints: {kubeletEndpoint: {Port: %d}}}}`, Node, logs.Listener.Addr().(*net.TCPAddr).Port))
	var wg sync.WaitGroup
	t.Cleanup(wg.Wait)
	wg.Go(func() {
		for ; t.Context().Err() == nil; time.Sleep(50 * time.Millisecond) {
			// A pod may be deleted at any moment, and the next round mends any other failure.
			pods, _ := c.call(http.MethodGet, "/api/v1/pods?resourceVersion=0&fieldSelector=status.podIP=,spec.nodeName="+Node, "", "")
			for _, pod := range pods.Get("items").Array() {
				path := "/api/v1/namespaces/" + pod.Get("metadata.namespace").Str + "/pods/" + pod.Get("metadata.name").Str + "/status"
				_, _ = c.call(http.MethodPatch, path, "application/strategic-merge-patch+json", status(pod))
			}
		}
	})
}

func status(pod gjson.Result) string {
	image := pod.Get("spec.containers.0.image").Str
	state, ready, phase := waitingOn(image), "False", "Running"
	if state == "" {
		state, ready = fmt.Sprintf(`"ready": true, "state": {"running": {"startedAt": %q}}`, now()), "True"
	} else if strings.Contains(image, "missing") {
		phase = "Pending"
	}
	return fmt.Sprintf(`{"metadata": {"uid": %q}, "status": {"phase": %q, "podIP": "10.244.0.9", "conditions": [{"type": "Ready", "status": %q, "lastTransitionTime": %q}],
"containerStatuses": [{"name": %q, "image": %q, %s}]}}`, pod.Get("metadata.uid").Str, phase, ready, now(), pod.Get("spec.containers.0.name").Str, image, state)
}
