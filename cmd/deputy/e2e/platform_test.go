package e2e

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/moby/moby/api/types/container"

	"deputy/internal/rig"
	"deputy/internal/rig/chattest"
	"deputy/internal/rig/deputytest"
	"deputy/internal/rig/dockertest"
	"deputy/internal/rig/githubtest"
	"deputy/internal/rig/kubetest"
)

const quickVerify = "\nverify: {hold: 1s, timeout: 1m}\n"

func TestAKillInTheMiddleOfARollbackLeadsToOneWrite(t *testing.T) {
	t.Parallel()
	n := kubetest.Start(t).Namespace(t, false)
	n.Deploy("checkout", "shop:v1", 2)
	n.Deploy("checkout", "shop:missing", 2)
	c := platforms["slack"](t, chattest.HTTP)
	s := newSite(t, c).start(fmt.Sprintf(`sources: {kubernetes: {kubeconfig: %q, namespaces: %s, allow: [{selector: app=checkout, actions: [restart, rollback]}]}}`, n.Kubeconfig, n.Name) + quickVerify)
	clicked, killed, victim := make(chan struct{}), make(chan struct{}, 2), s.Replica
	n.OnWrite(func(_ http.ResponseWriter, r *http.Request, forward http.Handler) {
		<-clicked
		forward.ServeHTTP(httptest.NewRecorder(), r)
		victim.Kill()
		killed <- struct{}{}
	})
	s.post("alert", checkoutAlert)
	card := awaitButton(c, "Approve")
	want(t, card.Text, "checkout rollback revision=1")
	c.Click(c.User("dana"), card, "Approve")
	close(clicked)
	<-killed
	s.serve()
	await(c, "INC-1: ", "recovered")
	if image := n.Image("deployments/checkout"); image != "shop:v1" || n.Writes() != 1 {
		t.Errorf("checkout runs %s after %d writes", image, n.Writes())
	}
}

func TestOneMachineGetsTheWholeLoop(t *testing.T) {
	t.Parallel()
	engine := dockertest.New(t)
	engine.Up(dockertest.Container{Service: "web", DependsOn: "db:service_started:false"})
	engine.Up(dockertest.Container{Service: "db", Memory: 256 << 20, State: container.State{Status: container.StateExited, ExitCode: 137, OOMKilled: true, FinishedAt: dockertest.Stamp(time.Minute)}})
	web := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		if len(engine.Restarted()) == 0 {
			w.WriteHeader(http.StatusBadGateway)
		}
	}))
	defer web.Close()
	c := platforms["slack"](t, chattest.HTTP)
	s := newSite(t, c).start(fmt.Sprintf(`
sources: {docker: {host: %q}}
services:
  web: {probe: %q, actions: {restart: {docker: {}}}}
  db: {actions: {restart: {docker: {}}}}`, engine.Host, web.URL) + quickVerify)
	s.post("uptime-kuma", fmt.Sprintf(`{"msg": "[web] down", "monitor": {"id": 1, "name": "web"}, "heartbeat": {"status": 0, "time": %q, "msg": "Request failed with status code 502"}}`,
		time.Now().UTC().Format(time.DateTime)))
	await(c, "db: it is killed for lack of memory")
	card := awaitButton(c, "Approve")
	want(t, card.Text, "db restart", "container shop-db-1", "the probe of web passes")
	c.Click(c.User("dana"), card, "Approve")
	await(c, "INC-1: ", "recovered")
	if got := engine.Restarted(); !slices.Equal(got, []string{"db"}) {
		t.Errorf("restarted %q", got)
	}
}

func TestAGitHubDeploymentIsBlamedAndRolledBackByWorkflow(t *testing.T) {
	t.Parallel()
	hub := githubtest.New(t)
	hub.Deployments = []githubtest.Deployment{
		{SHA: "1111111", Environment: "production", At: time.Now().Add(-72 * time.Hour), Statuses: []string{"success"}},
		{SHA: "2222222", Subject: "Shrink the pool", Environment: "production", At: time.Now().Add(-2 * time.Minute), Statuses: []string{"success"}},
	}
	c := platforms["slack"](t, chattest.HTTP)
	s := newSite(t, c).start(fmt.Sprintf(`
sources: {github: {url: %q, token: %s}}
services: {checkout: {repository: acme/shop, actions: {rollback: {github: {workflow: rollback.yml}}}}}`, hub.URL, githubtest.Token))
	s.post("alert", checkoutAlert)
	await(c, "INC-1: ", "Shrink the pool")
	c.Click(c.User("dana"), awaitButton(c, "Approve"), "Approve")
	await(c, "checkout rollback: done")
	if n := len(hub.Dispatches()); n != 1 {
		t.Errorf("%d dispatches", n)
	}
}

func TestDiagnoseReadsAKubernetesListing(t *testing.T) {
	t.Parallel()
	dirs, _ := filepath.Glob(filepath.Join(rig.Shared(t, "data", "k8s-boutique"), "*"))
	want(t, deputytest.New(t, "").Run("diagnose", dirs[0]), "Diagnosis: "+truthOf(t, dirs[0]))
}
