package kube_test

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"time"

	"deputy/agent"
	"deputy/bot"
	"deputy/internal/incident"
	"deputy/internal/rig"
	"deputy/internal/rig/bottest"
	"deputy/internal/rig/kubetest"
	"deputy/tools"
	"deputy/tools/action"
)

// alert starts a bot on the namespace, and alerts on checkout.
func (b *bench) alert() *bottest.World {
	w := bottest.New(b.t, func(p *bot.Parts) {
		p.Agent.Environments = []*agent.Environment{{Sources: []tools.Source{b.source}, Drivers: []action.Driver{b.driver},
			Services: map[string]agent.Service{"checkout": {Actions: b.configs["checkout"]}}}}
	})
	alert := w.Alert("CheckoutErrors", "checkout")
	alert.StartsAt = w.Clock.Now()
	w.Fire(alert)
	return w
}

func (b *bench) recovers(w *bottest.World) {
	b.t.Helper()
	w.Click("dana", "Approve")
	b.AwaitRollout(checkout)
	w.Pass(45 * time.Second)
	w.WantState(1, incident.Resolved)
	w.WantChat("2 of 2 pods are available")
}

func badImage(b *bench) {
	b.Deploy("checkout", "shop:v1", 2)
	b.Deploy("checkout", "shop:missing", 2)
	w := b.alert()
	w.WantChat("its image does not exist", "image shop:v1 → shop:missing", "checkout rollback revision=1", "the API server accepts it")
	b.t.Log(w.Transcript())
	b.want(checkout, "shop:missing", 0)
	b.recovers(w)
	b.want(checkout, "shop:v1", 1)
}

func rollbackAfterRestart(b *bench) {
	b.Deploy("checkout", "shop:v0", 2)
	b.Deploy("checkout", "shop:v1", 2)
	b.Patch(checkout, `{spec: {strategy: {type: Recreate, rollingUpdate: null}}}`) // so that no old pod shows which revision is good
	b.Deploy("checkout", "shop:crash", 2)
	b.run(b.plan("checkout restart").Steps...)
	rig.Eventually(b.t, "the restart to crash too", func() bool {
		return b.Get(checkout, `metadata.annotations.deployment\.kubernetes\.io/revision`).Int() == 4 && len(b.sweep().Findings) > 0
	})
	b.Deploy("checkout", "shop:crash", 2)
	w := b.alert()
	w.WantChat("checkout rollback revision=2")
	b.recovers(w)
	b.want(checkout, "shop:v1", 2)
}

func deployBeforeClick(b *bench) {
	b.Deploy("checkout", "shop:v1", 2)
	b.Deploy("checkout", "shop:missing", 2)
	w := b.alert()
	stale := w.Button("Approve")
	b.Deploy("checkout", "shop:missing-too", 2)
	w.Click("dana", "Approve")
	w.WantChat("Nothing was changed", "its template is now shop:missing-too", "if its template is still shop:missing-too")
	w.Do(bottest.Pressing("dana", stale))
	b.want(checkout, "shop:missing-too", 0)
	b.recovers(w)
	b.want(checkout, "shop:v1", 1)
}

func scaleDown(b *bench) {
	b.Deploy("checkout", "shop:v1", 2)
	b.Deploy("checkout", "shop:v1", 0)
	rig.Eventually(b.t, "the event", func() bool { return len(b.sweep().Changes) > 0 })
	w := b.alert()
	w.WantChat("it is scaled to zero", "checkout scale replicas=2")
	b.recovers(w)
}

func (b *bench) scope(services ...string) tools.Scope {
	return tools.Scope{Services: services, From: time.Now().Add(-time.Hour), AlertAt: time.Now(), To: time.Now()}
}

func (b *bench) sweep(services ...string) incident.Observation {
	seen, err := b.source.Sweep(b.t.Context(), b.scope(services...))
	b.must(err)
	return seen
}

func crashLog(b *bench) {
	b.Add(strings.Replace(kubetest.Workload("Deployment", "checkout", "shop:v1", 1), "ports:", "env: [{name: DB_PASSWORD, value: hunter2}], ports:", 1))
	b.AwaitRollout(checkout)
	b.Add(strings.Replace(kubetest.Workload("Deployment", "checkout", "shop:crash", 1), "ports:", "env: [{name: DB_PASSWORD, value: hunter3}], ports:", 1))
	rig.Eventually(b.t, "the crash", func() bool { return len(b.sweep().Findings) > 0 })
	seen := b.sweep("checkout")
	if f := seen.Findings[0]; f.Fault != "it crashes: its credentials are refused" || !slices.Equal(f.Mends, []incident.ActionKind{incident.Rollback}) {
		b.t.Errorf("got %+v, with gaps %+v", f, seen.Gaps)
	}
	lines, _, err := b.source.Search(b.t.Context(), b.scope(), "checkout", "fatal", 10)
	if err != nil || len(lines) != 1 || !strings.HasSuffix(lines[0].Origin.Query, "--previous") {
		b.t.Errorf("the search found %+v, %v", lines, err)
	}
	status, err := b.source.Tool().Run(b.t.Context(), b.scope("checkout"), json.RawMessage(`{"service": "Checkout"}`))
	b.must(err)
	if all := fmt.Sprint(status.Text, seen.Changes); strings.Contains(all, "hunter") || !strings.Contains(all, "env DB_PASSWORD [") || !strings.Contains(all, "restart count 4") {
		b.t.Errorf("the status and changes are:\n%s", all)
	}
}

func realMessages(b *bench) {
	b.Add(`{apiVersion: v1, kind: LimitRange, metadata: {name: small}, spec: {limits: [{type: Container, min: {ephemeral-storage: 1Mi}, defaultRequest: {ephemeral-storage: 1Mi}}]}}
---
{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: data}, spec: {storageClassName: fast, accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}`)
	want := map[string]string{}
	for i, tc := range [][3]string{
		{"nodeSelector: {disk: ssd},", "", "its node selector matches no node"},
		{"affinity: {nodeAffinity: {requiredDuringSchedulingIgnoredDuringExecution: {nodeSelectorTerms: [{matchExpressions: [{key: zone, operator: In, values: [b]}]}]}}},", "", "its node affinity matches no node"},
		{"affinity: {podAntiAffinity: {requiredDuringSchedulingIgnoredDuringExecution: [{topologyKey: kubernetes.io/hostname, labelSelector: {matchLabels: {app: NAME}}}]}},", "", "its pod anti-affinity leaves no node"},
		{"affinity: {podAffinity: {requiredDuringSchedulingIgnoredDuringExecution: [{topologyKey: kubernetes.io/hostname, labelSelector: {matchLabels: {app: nobody}}}]}},", "", "its pod affinity matches no node"},
		{"topologySpreadConstraints: [{maxSkew: 1, topologyKey: zone, whenUnsatisfiable: DoNotSchedule, labelSelector: {}}],", "", "its topology spread constraints leave no node"},
		{"", "resources: {requests: {cpu: 64}},", "no node has the CPU that it requests"},
		{"", "resources: {limits: {example.com/gpu: 1}},", "no node has a resource that it requests"},
		{"", "resources: {requests: {ephemeral-storage: 1Ki}},", "its resources break the namespace's LimitRange"},
		{"serviceAccountName: nobody,", "", "its service account is missing"},
		{"priorityClassName: nothing,", "", "its priority or runtime class is missing"},
		{"schedulingGates: [{name: wait}],", "", "a scheduling gate holds it back"},
		{"volumes: [{name: v, persistentVolumeClaim: {claimName: nothing}}],", "", "its volume claim does not exist"},
		{"volumes: [{name: v, persistentVolumeClaim: {claimName: data}}],", "", "its volume claim names a storage class that does not exist"},
	} {
		name := fmt.Sprint("app", i)
		want[name] = tc[2]
		b.Add(strings.NewReplacer("containers:", strings.ReplaceAll(tc[0], "NAME", name)+" containers:", "ports:", tc[1]+" ports:").Replace(kubetest.Workload("Deployment", name, "shop:v1", 2)))
	}
	got := map[string]string{}
	defer func() { b.t.Log(got) }()
	rig.Eventually(b.t, "a finding for each", func() bool {
		clear(got)
		for _, f := range b.sweep().Findings {
			got[f.Service] = f.Fault
		}
		return len(got) >= len(want)
	})
	for name := range want {
		if got[name] != want[name] {
			b.t.Errorf("%s: got %q, want %q", name, got[name], want[name])
		}
	}
}

func quiet(b *bench) {
	b.Deploy("db", "shop:v1", 1)
	b.Deploy("parked", "shop:v1", 0)
	b.Add(`{apiVersion: v1, kind: Service, metadata: {name: orders-db}, spec: {selector: {app: db}, ports: [{port: 5432, targetPort: 8080}]}}`)
	b.Add(strings.Replace(kubetest.Workload("Deployment", "checkout", "shop:v1", 2), "ports:", `env: [{name: DSN, value: "postgres://u:p@orders-db:5432/x"}, {name: TRACE_ADDR, value: "jaeger:4317"}], ports:`, 1))
	b.AwaitRollout(checkout)
	seen := b.sweep("checkout")
	edges, err := b.source.Edges(b.t.Context(), time.Now())
	if len(seen.Findings)+len(seen.Gaps) > 0 || len(seen.Logs) != 2 || err != nil || !slices.Equal(edges, []incident.Edge{{Caller: "checkout", Callee: "db"}}) {
		b.t.Errorf("got %+v, edges %v, %v", seen, edges, err)
	}
	b.must(b.source.Check(b.t.Context(), nil))
}
