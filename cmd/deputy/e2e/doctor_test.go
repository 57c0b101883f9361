package e2e

import (
	"encoding/json"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/bwmarrin/discordgo"

	"deputy/cmd/deputy/doctor"
	"deputy/internal/rig"
	"deputy/internal/rig/chattest"
	"deputy/internal/rig/deputytest"
	"deputy/internal/rig/discordtest"
	"deputy/internal/rig/kubetest"
	"deputy/internal/rig/pagerdutytest"
	"deputy/internal/rig/pgtest"
	"deputy/internal/rig/promtest"
	"deputy/internal/rig/qwentest"
	"deputy/internal/rig/slacktest"
)

// A clinic is an installation that doctor examines again and again, on one database.
type clinic struct {
	*deputytest.Install
	findings []doctor.Finding
}

func newClinic(t *testing.T) *clinic {
	c := &clinic{Install: deputytest.New(t, "")}
	c.Env = append(c.Env, "DATABASE_URL="+pgtest.EmptyURL(t))
	return c
}

func (c *clinic) hire(name string, role ...string) {
	c.Run("people", "add", name)
	c.Run(append([]string{"roles", "grant", name}, role...)...)
}

var secretSetting = regexp.MustCompile(`(?:token|key): "?([^\s",}]+)`)

// examine runs doctor on a configuration, and wants that many faults, the exit code to match, and no secret shown.
func (c *clinic) examine(config string, faults int) {
	c.T.Helper()
	c.Write("deputy.yaml", config)
	out, said, code := c.Try("doctor", "--json")
	var report struct{ Findings []doctor.Finding }
	err := json.Unmarshal([]byte(out), &report)
	if c.findings = report.Findings; err != nil || strings.Count(out, `"level": "fault"`) != faults || code != min(faults, 1) {
		c.T.Fatalf("want %d faults; doctor exited with %d: %s\n%s", faults, code, said, out)
	}
	for _, m := range secretSetting.FindAllStringSubmatch(config, -1) {
		if strings.Contains(out+said, m[1]) {
			c.T.Errorf("doctor showed the secret %s", m[1])
		}
	}
}

func (c *clinic) want(level doctor.Level, subject string, texts ...string) {
	c.T.Helper()
	if !slices.ContainsFunc(c.findings, func(f doctor.Finding) bool {
		return f.Level == level && f.Subject == subject && holds(f.Detail, texts...)
	}) {
		c.T.Errorf("no %s of %s with %q in %+v", level, subject, texts, c.findings)
	}
}

func TestDoctorNamesTheMendInChat(t *testing.T) {
	c, slack, discord := newClinic(t), slacktest.New(t, chattest.Socket), discordtest.New(t, chattest.Socket)
	c.hire("dana", "owner")
	config := slack.Config() + discord.Config()
	c.examine(config, 0)
	c.want(doctor.OK, "slack", slack.Channel())
	c.want(doctor.Warning, "people", "dana is an owner with no chat account", "deputy people add dana --slack")

	slack.Revoke("files:write")
	discord.Permissions.And(^int64(discordgo.PermissionCreatePublicThreads))
	c.examine(config+"\nroutes: [{service: cart, slack: "+slacktest.Outside+"}]", 3)
	c.want(doctor.Fault, "slack", "lacks files:write", "reinstall")
	c.want(doctor.Fault, "slack", slacktest.Outside, "/invite")
	c.want(doctor.Fault, "discord", "lacks Create Public Threads")
	if n := len(slack.Messages()) + len(discord.Messages()); n > 0 {
		t.Errorf("doctor posted %d messages", n)
	}
}

func TestDoctorMakesOneModelCallAndNamesTheMend(t *testing.T) {
	c := newClinic(t)
	examine := func(o qwentest.Options, more string, faults int) {
		t.Helper()
		server := qwentest.New(t, o)
		server.Script(qwentest.Calling("ready", "{}"))
		if !strings.Contains(more, "api_key") {
			more += fmt.Sprintf(", api_key: %q", server.Key)
		}
		c.examine(fmt.Sprintf("model: {base_url: %q, name: %q%s}", server.URL, server.Model, more), faults)
		if n := len(server.Requests()); n > 1 || n == 0 && faults == 0 {
			t.Errorf("doctor made %d calls", n)
		}
	}
	examine(qwentest.Options{}, "", 0)
	c.want(doctor.OK, "model", "qwen", "called a tool in ")
	examine(qwentest.Options{}, ", api_key: sk-of-another-region-0123456789", 1)
	c.want(doctor.Fault, "model", "one region only", "model.base_url")
	examine(qwentest.Options{Dialect: qwentest.VLLM, NoTools: true}, "", 1)
	c.want(doctor.Fault, "model", "--enable-auto-tool-choice")
	examine(qwentest.Options{Dialect: qwentest.Ollama}, ", context_tokens: 32768", 1)
	c.want(doctor.Fault, "model", "OLLAMA_CONTEXT_LENGTH")
}

func TestDoctorNamesTheMendForSourcesAndGoesOnWithNoDatabase(t *testing.T) {
	c, pager, now := newClinic(t), pagerdutytest.New(t), time.Now()
	prometheus := promtest.Start(t, promtest.Options{History: []promtest.Series{
		promtest.Sampled(`http_requests_total{service="cart"}`, now.Add(-time.Hour), now, 15*time.Second, func(at time.Time) float64 { return float64(at.Unix()) })}})
	c.examine(fmt.Sprintf(`
database_url: postgres://deputy:hunter2hunter2@%[1]s/deputy
pagerduty: {api_url: %[3]q, api_key: u+wrongwrongwrongwrong, from: %[4]q, routing_key: %[5]q}
sources: {prometheus: {url: %[2]q}, sql: {url: "postgres://reader@%[1]s/shop", tables: [orders]}}
services: {cart: {healthy: 'misspelt{service="cart"} < 1'}, till: {}}
environments: {staging: {sources: {loki: {url: "http://%[1]s"}}}}`, rig.FreeAddr(t), prometheus.URL, pager.URL, pagerdutytest.From, pagerdutytest.RoutingKey), 4)
	c.want(doctor.Fault, "database", "mend database_url")
	c.want(doctor.Fault, "pagerduty", "api_key")
	c.want(doctor.Fault, "sql_query")
	c.want(doctor.Fault, "loki in staging")
	c.want(doctor.Warning, "prometheus", "no series names till;", "service_labels")
	c.want(doctor.Warning, "cart", "services.cart.healthy")
	if len(pager.Events()) > 0 || strings.Contains(fmt.Sprint(c.findings), "hunter2") {
		t.Errorf("doctor paged, or showed the password: %+v", c.findings)
	}
}

func TestDoctorFindsApprovalsThatNobodyCanGive(t *testing.T) {
	c, s := newClinic(t), newSite(t)
	c.hire("sam", "owner", "--service", "checkout", "--env", "staging")
	c.examine(s.services(), 1)
	c.want(doctor.Fault, "checkout", "no owner", "deputy roles grant NAME owner --service checkout --env production")

	c.hire("dana", "owner", "--service", "checkout")
	c.examine(s.services(), 0)
	c.want(doctor.Warning, "checkout", "high_risk_quorum")
	c.want(doctor.Warning, "checkout", "dana is its only owner", "self_approval")

	strict := s.services() + `policy: {rules: [{name: two, when: 'action == "rollback"', quorum: 2, roles: [security]}]}`
	c.examine(strict, 1)
	c.want(doctor.Fault, "checkout", "rollback", "needs 2 owners and security", "lack an owner of checkout and security")
	c.hire("lee", "owner")
	c.hire("kim", "security")
	c.examine(strict, 0)
	c.want(doctor.OK, "checkout", "restart, rollback")
	if writes := s.shop.Writes(); len(writes) > 0 {
		t.Errorf("doctor ran %q", writes)
	}
}

func TestDoctorNamesTheMissingKubernetesRole(t *testing.T) {
	c, n := newClinic(t), kubetest.Start(t).Namespace(t, false)
	n.Deploy("cart", "cart:1", 1)
	config := fmt.Sprintf("sources: {kubernetes: {kubeconfig: %q, namespaces: [%s], allow: [{actions: [restart]}]}}\n", n.Kubeconfig, n.Name)
	c.examine(config, 1)
	c.want(doctor.Fault, "cart", "no owner")
	c.hire("dana", "owner")
	c.examine(config+"services: {till: {actions: {restart: {kubernetes: {}}}}}", 1)
	c.want(doctor.Fault, "till", "no workload named till")

	n.Unbind("deputy-act")
	c.examine(config+"policy: {read_only: true}", 0)
	c.examine(config, 1)
	c.want(doctor.Fault, "cart", "Bind the role deputy-act")
	n.Unbind("deputy-read")
	c.examine(strings.Replace(config, "[{actions: [restart]}]", "[]", 1), 1)
	c.want(doctor.Fault, "kubernetes", "rbac.yaml")
	if n.Writes() > 0 {
		t.Errorf("doctor made %d writes", n.Writes())
	}
}
