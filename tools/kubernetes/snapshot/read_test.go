package snapshot_test

import (
	"bytes"
	"fmt"
	"runtime"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"pgregory.net/rapid"

	"deputy/internal/rig"
	"deputy/tools/kubernetes/snapshot"
)

func TestRead(t *testing.T) {
	const pod = `{"metadata": {"name": "a", "creationTimestamp": "2025-01-01T00:00:00Z"}, "status": {"phase": "Pending"}`
	for text, want := range map[string]string{
		`{"items": [` + pod + `, "kind": "Pod"}], "kind": "List"}`:                                                           "2 findings",
		`{"kind": "PodList", "items": [` + pod + `}]}`:                                                                       "2 findings",
		`{"items": []}` + "\r\n" + `{"items": [` + pod + `, "kind": "Pod"}]}`:                                                "2 findings",
		`{"items": [{"kind": "Secret", "data": 1}, {"kind": "Service", "apiVersion": "serving.knative.dev/v1", "spec": 1}]}`: "0 findings",
		``:                  "kubectl get -o json",
		"apiVersion: v1":    "kubectl get -o json",
		`{"kind": "Pod"}`:   "kubectl get -o json",
		`{"items": [` + pod: "ends early",
		`{"items": [{"kind": "Pod", "metadata": {"namespace": "Shop "}}]}`: `no namespace can be named "Shop "`,
		`{"items": [{}]}`: `item 1 has no "kind"`,
		`{"items": [{"kind": "Pod", "metadata": {"name": "a"}, "spec": 1}]}`: "item 1 (Pod a)",
	} {
		s, err := snapshot.Read(strings.NewReader(text), now)
		got := fmt.Sprint(err)
		if err == nil {
			got = fmt.Sprint(len(s.Observe(now).Findings), " findings")
		}
		if !strings.Contains(got, want) {
			t.Errorf("%s: got %s, want %s", text, got, want)
		}
	}
}

func TestRefsSurviveTheirText(t *testing.T) {
	name := rapid.OneOf(rapid.StringMatching(`[a-z][a-z0-9.-]{0,20}`), rapid.Just("deployment"))
	rapid.Check(t, func(t *rapid.T) {
		ref := snapshot.Ref{Kind: rapid.SampledFrom(snapshot.WorkloadKinds).Draw(t, "kind"), Namespace: name.Draw(t, "namespace"), Name: name.Draw(t, "name")}
		if got := snapshot.ParseRef(ref.String()); got != ref {
			t.Fatalf("got %#v", got)
		}
	})
}

func TestDifferencesHideSecrets(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		secret := rapid.StringMatching(`Zq[A-Za-z0-9]{6,30}`).Draw(t, "secret")
		env := []corev1.EnvVar{{Name: "API_TOKEN", Value: secret}, {Name: "DB", Value: "postgres://u:" + secret + "@db/x"}}
		after := rapid.SampledFrom([]corev1.Container{{Env: env}, {Args: []string{"--password", secret}}, {Args: []string{"--token=" + secret}},
			{ReadinessProbe: &corev1.Probe{ProbeHandler: corev1.ProbeHandler{HTTPGet: &corev1.HTTPGetAction{HTTPHeaders: []corev1.HTTPHeader{{Name: "X-Api-Key", Value: secret}}}}}}}).Draw(t, "container")
		after.Name = "app"
		before := []corev1.Container{{Name: rapid.SampledFrom([]string{"app", "other"}).Draw(t, "name")}}
		text := snapshot.Differences(&corev1.PodTemplateSpec{Spec: corev1.PodSpec{Containers: before}}, &corev1.PodTemplateSpec{Spec: corev1.PodSpec{Containers: append([]corev1.Container{after}, before[:rapid.IntRange(0, 1).Draw(t, "more")]...)}})
		if strings.Contains(text, secret) || text == "restarted" {
			t.Fatal(text)
		}
	})
}

// BenchmarkNamespace reads and explains 5,000 pods of 250 Deployments, of which a tenth crash, with an event for each pod.
func BenchmarkNamespace(b *testing.B) {
	var list bytes.Buffer
	list.WriteString(`{"items": [{"kind": "Node", "metadata": {"name": "n0"}}`)
	for app := range 250 {
		env := strings.Repeat(`{"name": "SOME_FEATURE_SETTING", "value": "some value of ordinary length"},`, 12) + fmt.Sprintf(`{"name": "NEXT_URL", "value": "http://app%d:80"}`, (app+1)%250)
		spec := fmt.Sprintf(`"containers": [{"name": "app", "image": "registry.example.com/shop/app%d:1.2.3", "env": [%s], "ports": [{"containerPort": 8080}],
"resources": {"requests": {"cpu": "100m", "memory": "128Mi"}, "limits": {"memory": "256Mi"}}, "readinessProbe": {"httpGet": {"port": 8080, "path": "/ready"}},
"volumeMounts": [{"name": "token", "mountPath": "/var/run/secrets/kubernetes.io/serviceaccount"}]}], "volumes": [{"name": "token", "projected": {"sources": [{"serviceAccountToken": {"path": "token"}}]}}],
"tolerations": [{"key": "node.kubernetes.io/not-ready", "operator": "Exists", "effect": "NoExecute"}, {"key": "node.kubernetes.io/unreachable", "operator": "Exists", "effect": "NoExecute"}]`, app, env)
		fmt.Fprintf(&list, `,{"kind": "Deployment", "metadata": {"name": "app%d"}, "spec": {"replicas": 20, "template": {"metadata": {"labels": {"app": "app%[1]d"}}, "spec": {%s}}}, "status": {"replicas": 20}},
{"kind": "Service", "metadata": {"name": "app%[1]d"}, "spec": {"selector": {"app": "app%[1]d"}, "ports": [{"port": 80, "targetPort": 8080}]}}`, app, spec)
		ready, state := "True", `"ready": true, "state": {"running": {"startedAt": "2026-01-01T10:00:00Z"}}`
		if app%10 == 0 {
			ready, state = "False", `"restartCount": 5, "state": {"waiting": {"reason": "CrashLoopBackOff"}}`
		}
		for i := range 20 {
			fmt.Fprintf(&list, `,{"kind": "Pod", "metadata": {"name": "app%d-h-%d", "labels": {"app": "app%[1]d", "pod-template-hash": "h"}, "ownerReferences": [{"kind": "ReplicaSet", "name": "app%[1]d-h", "controller": true}]},
"spec": {"nodeName": "n%[2]d", %[3]s}, "status": {"phase": "Running", "conditions": [%s{"type": "Ready", "status": %q}], "containerStatuses": [{"name": "app", "imageID": "sha256:%064[1]d", %[6]s}]}},
{"kind": "Event", "metadata": {"name": "e"}, "involvedObject": {"kind": "Pod", "name": "app%[1]d-h-%[2]d"}, "reason": "Started", "message": "Started container app", "lastTimestamp": "2026-01-01T11:59:00Z"}`,
				app, i, spec, strings.Repeat(`{"type": "Initialized", "status": "True", "lastTransitionTime": "2026-01-01T10:00:00Z"},`, 4), ready, state)
		}
	}
	list.WriteString("]}")
	began := rig.CPUTime()
	for b.Loop() {
		s, err := snapshot.Read(bytes.NewReader(list.Bytes()), now)
		must(b, err)
		if found := s.Observe(now).Findings; len(found) != 25 {
			b.Fatal(found)
		}
	}
	var memory runtime.MemStats
	runtime.ReadMemStats(&memory)
	b.ReportMetric(float64((rig.CPUTime()-began).Milliseconds())/float64(b.N), "cpu-ms/op")
	b.ReportMetric(float64(memory.Sys)/1e6, "MB-peak")
	b.ReportMetric(float64(list.Len())/1e6, "MB-input")
}
