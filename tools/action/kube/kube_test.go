package kube_test

import (
	"errors"
	"net/http"
	"net/http/httptest"
	"os"
	"regexp"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/tidwall/gjson"
	"go.yaml.in/yaml/v4"

	"deputy/agent"
	"deputy/internal/incident"
	"deputy/internal/rig"
	"deputy/internal/rig/kubetest"
	"deputy/internal/rig/pgtest"
	"deputy/tools/action"
	"deputy/tools/action/kube"
	"deputy/tools/kubernetes"
)

func TestMain(m *testing.M) { pgtest.Main(m) }

const (
	checkout = "deployments/checkout"
	allowAll = `checkout: {restart: {kubernetes: {}}, rollback: {kubernetes: {}}, scale: {kubernetes: {max: 6}}}`
)

// A bench is a namespace and Deputy's parts for it.
type bench struct {
	*kubetest.Namespace
	t       *testing.T
	source  *kubernetes.Source
	driver  *kube.Driver
	configs action.Configs
	catalog *action.Catalog
}

func TestOnARealControlPlane(t *testing.T) {
	cluster := kubetest.Start(t)
	for name, test := range map[string]func(*bench){
		"a bad image is diagnosed, rolled back on approval and verified": badImage,
		"a rollback after a restart picks the good revision":             rollbackAfterRestart,
		"the target is as it was approved":                               deployBeforeClick,
		"a scale-down is taken back":                                     scaleDown,
		"the server refuses a write that a deploy overtakes":             overtaken,
		"a recreated workload is another target":                         recreated,
		"expected values carry through steps and undo":                   stepsAndUndo,
		"a write is never sent twice":                                    neverTwice,
		"StatefulSets and DaemonSets roll back":                          otherKinds,
		"what would be undone is withheld":                               withheld,
		"allowances go by label":                                         allowances,
		"bad targets get plain messages":                                 badTargets,
		"the longest name fits on a card":                                longName,
		"the previous container's log explains a crash":                  crashLog,
		"the real scheduler's and admission's words are understood":      realMessages,
		"a healthy namespace is quiet":                                   quiet,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			b := &bench{Namespace: cluster.Namespace(t, strings.Contains(name, "longest")), t: t}
			b.configure(allowAll)
			test(b)
		})
	}
}

func (b *bench) must(err error) {
	b.t.Helper()
	if err != nil {
		b.t.Fatal(err)
	}
}

func (b *bench) configure(actions string, allow ...kube.Allowance) {
	var err error
	b.configs = nil
	b.must(yaml.Unmarshal([]byte(actions), &b.configs))
	b.source, err = kubernetes.New(kubernetes.Config{Kubeconfig: b.Kubeconfig, Namespaces: []string{b.Name}})
	b.must(err)
	b.driver, err = kube.New(b.source, b.configs, allow)
	b.must(err)
	b.catalog, err = action.NewCatalog("production", b.configs, b.driver)
	b.must(err)
}

func (b *bench) try(text string) (incident.Plan, error) {
	choice, err := action.ParseChoice(text)
	b.must(err)
	plan, err := b.catalog.Plan(b.t.Context(), choice, nil)
	if err == nil {
		_, err = b.catalog.DryRun(b.t.Context(), plan)
	}
	return plan, err
}

func (b *bench) plan(text string) incident.Plan {
	b.t.Helper()
	plan, err := b.try(text)
	b.must(err)
	return plan
}

func (b *bench) refuses(text, says string) {
	b.t.Helper()
	if _, err := b.try(text); incident.CodeOf(err) == 0 || !strings.Contains(err.Error(), says) {
		b.t.Errorf("%s: got %v, want a refusal that says %q", text, err, says)
	}
}

func (b *bench) run(steps ...incident.Step) {
	b.t.Helper()
	for _, step := range steps {
		_, err := b.driver.Run(b.t.Context(), step, "op-"+step.Name)
		b.must(err)
	}
}

func (b *bench) want(workload, image string, writes int) {
	b.t.Helper()
	if got := b.Image(workload); got != image || b.Writes() != writes {
		b.t.Fatalf("%s runs %s after %d writes, want %s after %d", workload, got, b.Writes(), image, writes)
	}
}

func overtaken(b *bench) {
	b.Deploy("checkout", "shop:v1", 1)
	b.Deploy("checkout", "shop:v2", 1)
	plan := b.plan("checkout rollback")
	b.OnWrite(func(w http.ResponseWriter, r *http.Request, forward http.Handler) {
		b.Add(kubetest.Workload("Deployment", "checkout", "shop:v3", 1))
		forward.ServeHTTP(w, r)
	})
	if _, err := b.driver.Run(b.t.Context(), plan.Steps[0], "op"); !errors.Is(err, action.ErrMoved) {
		b.t.Errorf("got %v", err)
	}
	b.want(checkout, "shop:v3", 1)
}

func recreated(b *bench) {
	b.Deploy("checkout", "shop:v1", 1)
	plan := b.plan("checkout restart")
	b.Do(b.t, http.MethodDelete, b.Path(checkout), "")
	b.Deploy("checkout", "shop:v1", 1)
	if _, err := b.driver.Run(b.t.Context(), plan.Steps[0], "op"); !errors.Is(err, action.ErrMoved) {
		b.t.Errorf("got %v", err)
	}
	b.want(checkout, "shop:v1", 0)
}

func stepsAndUndo(b *bench) {
	b.configure(strings.Replace(allowAll, "{restart:", `{all: {steps: [checkout scale replicas=2, checkout rollback, checkout restart, checkout scale]}, restart:`, 1))
	b.Deploy("checkout", "shop:v1", 1)
	b.Deploy("checkout", "shop:v2", 1)
	plan := b.plan("checkout all")
	b.want(checkout, "shop:v2", 0)
	b.run(plan.Steps...)
	b.AwaitRollout(checkout)
	if b.want(checkout, "shop:v1", 4); b.Get(checkout, "spec.replicas").Int() != 3 {
		b.t.Errorf("%s did not end at 3 replicas", plan)
	}
	b.refuses("checkout rollback", "no earlier revision") // not to the one that it has just left
	b.refuses("checkout rollback revision=9", "has no revision 9")
	b.refuses("checkout scale replicas=7", "at most 6")
	b.refuses("checkout scale replicas=0", "at least 1")
	b.run(plan.Undo...)
	if b.want(checkout, "shop:v2", 7); b.Get(checkout, "spec.replicas").Int() != 1 {
		b.t.Error("the undo did not end at 1 replica")
	}
}

func neverTwice(b *bench) {
	b.Deploy("checkout", "shop:v1", 1)
	step := b.plan("checkout restart").Steps[0]
	for i, tc := range []struct {
		hook               kubetest.WriteHook
		notApplied, showed bool
	}{
		{func(w http.ResponseWriter, _ *http.Request, _ http.Handler) {
			w.Header().Set("Retry-After", "0")
			w.WriteHeader(http.StatusTooManyRequests)
		}, true, false},
		{func(w http.ResponseWriter, r *http.Request, _ http.Handler) {
			http.Redirect(w, r, r.URL.String(), http.StatusTemporaryRedirect)
		}, false, false},
		{func(_ http.ResponseWriter, r *http.Request, forward http.Handler) {
			forward.ServeHTTP(httptest.NewRecorder(), r)
			panic(http.ErrAbortHandler)
		}, false, true},
	} {
		b.OnWrite(tc.hook)
		_, err := b.driver.Run(b.t.Context(), step, "op")
		showed, _ := b.driver.Applied(b.t.Context(), step, "op")
		if err == nil || errors.Is(err, action.ErrNotApplied) != tc.notApplied || showed != tc.showed || b.Writes() != i+1 {
			b.t.Errorf("case %d: got %v, applied %v, %d writes", i, err, showed, b.Writes())
		}
	}
}

func otherKinds(b *bench) {
	b.configure(`{db: {rollback: {kubernetes: {workload: statefulset/db}}}, agent: {rollback: {kubernetes: {}}, scale: {kubernetes: {}}}}`)
	for i, kind := range []string{"StatefulSet", "DaemonSet"} {
		name := []string{"db", "agent"}[i]
		path := strings.ToLower(kind) + "s/" + name
		for _, image := range []string{"shop:v1", "shop:v2"} {
			b.Add(kubetest.Workload(kind, name, image, 1))
			b.Await(path, func(gjson.Result) bool { return true })
		}
		plan := b.plan(name + " rollback")
		b.run(plan.Steps...)
		b.want(path, "shop:v1", 2*i+1)
		b.run(plan.Undo...)
		b.want(path, "shop:v2", 2*i+2)
	}
	b.refuses("agent scale", "no count to scale")
}

func withheld(b *bench) {
	b.Deploy("checkout", "shop:v1", 1)
	b.Deploy("checkout", "shop:v2", 1)
	scale := b.plan("checkout scale").Steps[0]
	b.Add(`{apiVersion: autoscaling/v2, kind: HorizontalPodAutoscaler, metadata: {name: busy}, spec: {maxReplicas: 4, scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: checkout}}}`)
	b.refuses("checkout scale", "The autoscaler busy would undo")
	if _, err := b.driver.Run(b.t.Context(), scale, "op"); !errors.Is(err, action.ErrNotApplied) {
		b.t.Errorf("a scale approved before the autoscaler came: %v", err)
	}
	b.Patch(checkout, `{metadata: {labels: {app.kubernetes.io/instance: by-helm}}}`)
	b.plan("checkout rollback")
	b.Patch(checkout, `{metadata: {labels: {kustomize.toolkit.fluxcd.io/name: apps}}}`)
	b.refuses("checkout rollback", "The Flux Kustomization apps would undo")
	b.Patch(checkout, `{metadata: {annotations: {argocd.argoproj.io/tracking-id: "store:apps/Deployment:shop/checkout"}}}`)
	b.refuses("checkout rollback", "The Argo CD application store would undo")
	b.plan("checkout restart")
	b.configure(`checkout: {rollback: {kubernetes: {ignore_gitops: true}}}`)
	b.plan("checkout rollback")
	b.want(checkout, "shop:v2", 0)
}

func allowances(b *bench) {
	b.configure("{}", kube.Allowance{Actions: []string{"Restart"}, Selector: "app in (checkout, web)"})
	b.Deploy("checkout", "shop:v1", 1)
	b.Deploy("payments", "shop:v1", 1)
	b.Add(strings.Replace(kubetest.Workload("Deployment", "web", "shop:v1", 1), "name: web", "name: release-web", 1))
	if target := b.plan("web restart").Steps[0].Target; target != "deployment "+b.Name+"/release-web" {
		b.t.Errorf("web is %s", target)
	}
	for _, spelling := range []string{"Checkout", "deployment/checkout", b.Name + "/checkout"} {
		if got := b.plan(spelling + " restart").String(); got != "checkout restart" {
			b.t.Errorf("%s would meet policy as %q", spelling, got)
		}
	}
	b.refuses("checkout scale", `has no action "scale"`)
	for _, service := range []string{"payments", "kube-system/coredns", "../secrets/x", "x,app=checkout"} {
		b.refuses(service+" restart", "allows no actions")
	}
	plan := b.plan("checkout restart")
	b.Patch(checkout, `{metadata: {labels: {app: other}}}`)
	if _, err := b.driver.Run(b.t.Context(), plan.Steps[0], "op"); !errors.Is(err, action.ErrNotApplied) || b.Writes() > 0 {
		b.t.Errorf("after the label went: %v", err)
	}
	b.configure("billing: {scale: {kubernetes: {workload: payments, max: 2}}}", kube.Allowance{Actions: []string{"scale"}})
	b.refuses("payments scale replicas=5", "at most 2")
}

func badTargets(b *bench) {
	b.refuses("checkout restart", "Kubernetes has no workload named checkout in "+b.Name+".")
	b.Deploy("checkout", "shop:v1", 1)
	b.refuses("checkout rollback", "no earlier revision")
	b.Patch(checkout, `{spec: {paused: true}}`)
	b.refuses("checkout restart", "is paused")
	b.Unbind("deputy-act")
	b.refuses("checkout scale", "Deputy's Kubernetes role may not change the deployment")
	b.Unbind("deputy-read")
	b.refuses("checkout scale", "Deputy's Kubernetes role may not read")
	if seen := b.sweep(); len(seen.Gaps) != 1 || !strings.Contains(seen.Gaps[0].Reason, "may not list pods in "+b.Name) {
		b.t.Errorf("gaps: %+v", seen.Gaps)
	}
	text, err := os.ReadFile(b.Kubeconfig)
	b.must(err)
	b.must(os.WriteFile(b.Kubeconfig, regexp.MustCompile(`127[\d.:]+`).ReplaceAll(text, []byte(rig.FreeAddr(b.t))), 0o600))
	b.configure(allowAll)
	b.refuses("checkout restart", "The Kubernetes API cannot be reached")
}

func longName(b *bench) {
	name := strings.Repeat("n", 200)
	b.configure(name + `: {restart: {kubernetes: {}}, rollback: {kubernetes: {}}, scale: {kubernetes: {}}}`)
	b.Deploy(name, "shop:v1", 1)
	b.Deploy(name, "registry.example.com/"+name+"@sha256:"+strings.Repeat("a", 64), 1)
	for _, kind := range []string{"restart", "scale", "rollback"} {
		plan := b.plan(name + " " + kind)
		spelled := agent.Spell(plan)
		if n := utf8.RuneCountInString(strings.Join(append(spelled.Steps, spelled.Undo...), "\n")); n > agent.MaxPlanText {
			b.t.Errorf("%s takes %d characters", kind, n)
		}
		b.run(plan.Steps...)
		b.AwaitRollout("deployments/" + name)
	}
}
