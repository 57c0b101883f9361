package agent

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	"deputy/internal/incident"
)

// Intake says how alerts become incidents.
type Intake struct {
	// EnvLabels name the environment. The default is env, then environment.
	EnvLabels []string `yaml:"env_labels"`
	// ServiceLabels are tried before the usual ones.
	ServiceLabels []string `yaml:"service_labels"`
	// Ignore lists matchers such as `alertname=~"Test.*", team="qa"`. An alert that meets all of one entry opens nothing.
	Ignore []string `yaml:"ignore"`
	// OpenInfo lets alerts of severity info open incidents.
	OpenInfo bool `yaml:"open_info"`
	// Fold is how long after an incident's latest alert a related service's alert still joins it. The default is 10m.
	Fold time.Duration `yaml:"fold"`
	// Reopen is how soon an outage must return to reopen its incident. The default is 15m.
	Reopen time.Duration `yaml:"reopen"`
	// Silence is how long alerts may go unrepeated before Deputy asks about them.
	// The default, 5h, is above Alertmanager's repeat interval.
	Silence time.Duration `yaml:"silence"`
}

func (in *Intake) fill() {
	if len(in.EnvLabels) == 0 {
		in.EnvLabels = []string{"env", "environment"}
	}
	in.Fold, in.Reopen, in.Silence = cmp.Or(in.Fold, 10*time.Minute), cmp.Or(in.Reopen, 15*time.Minute), cmp.Or(in.Silence, 5*time.Hour)
}

// label returns the first of some labels that has a value, in any letter case.
func label(labels map[string]string, names ...string) string {
	for _, name := range names {
		if value := strings.TrimSpace(labels[name]); value != "" {
			return value
		}
		for key, value := range labels {
			if value = strings.TrimSpace(value); len(key) == len(name) && value != "" && strings.EqualFold(key, name) {
				return value
			}
		}
	}
	return ""
}

// plainSource is that of an alert in Deputy's own format.
const plainSource = "alert"

// identify sets an alert's environment, service and severity.
func (a *Agent) identify(al *incident.Alert) {
	name := label(al.Labels, a.Intake.EnvLabels...)
	if name == "" && al.Source == plainSource {
		name = label(al.Labels, "env") // its own field, whatever the labels of the monitoring are called
	}
	if name == "" && al.Page != nil {
		name = a.envInText(al.Name + " " + al.Summary + " " + al.Labels["service"])
	}
	env := a.Environment(incident.Shorten(name, 100))
	al.Env, al.Service = env.Name, incident.Shorten(a.serviceOf(env, al.Labels), 253)
	if al.Page != nil && env.names[strings.ToLower(al.Service)] == "" {
		// PagerDuty's service is often a team's, and the title names ours.
		if named := env.mentioned(al.Service + " " + al.Name + " " + al.Summary); len(named) > 0 && len(al.Labels) <= 2 {
			al.Service = named[0]
		}
	}
	al.Severity, _ = incident.ParseSeverity(label(al.Labels, "severity", "priority"))
}

// envInText finds an environment other than production in text that came without labels.
func (a *Agent) envInText(text string) string {
	for _, word := range words(text) {
		if strings.HasPrefix(word, "/dev/") {
			continue
		}
		for _, part := range append([]string{word}, strings.FieldsFunc(word, func(r rune) bool { return strings.ContainsRune("-_./", r) })...) {
			if env := a.Environment(part); env.Name != incident.Production && (env.known || env.Name == "staging") {
				return env.Name
			}
		}
	}
	return ""
}

var exporterParts = []string{"kube-state-metrics", "kubelet", "cadvisor", "exporter", "blackbox", "pushgateway", "kube-rbac-proxy"}

// isExporter reports whether a name is that of something that reports on other things, and so says nothing of what is sick.
func isExporter(name string) bool {
	name = strings.ToLower(name)
	return name == "pod" || name == "istio-proxy" || name == "linkerd-proxy" || strings.HasPrefix(name, "kubernetes-") ||
		slices.ContainsFunc(exporterParts, func(part string) bool { return strings.Contains(name, part) })
}

// Kubernetes draws generated names from an alphabet without vowels.
var podSuffix = regexp.MustCompile(`(-[bcdfghjklmnpqrstvwxz2456789]{6,10}|-\d{8,})?-[bcdfghjklmnpqrstvwxz2456789]{5}$|-\d+$`)

// serviceOf finds the service as an operator would. A configured name wins;
// otherwise the first label that does not name an exporter.
func (a *Agent) serviceOf(env *Environment, labels map[string]string) string {
	if name := label(labels, a.Intake.ServiceLabels...); name != "" {
		return env.Service(name)
	}
	workload := []string{"deployment", "statefulset", "daemonset", "workload", "horizontalpodautoscaler", "cronjob", "job_name"}
	service := []string{"service", "service_name", "app", "app_kubernetes_io_name", "application"}
	order := slices.Concat(service, workload, []string{"pod", "container", "job"})
	reported := isExporter(label(labels, "job"))
	if reported {
		order = slices.Concat([]string{"exported_service"}, workload, []string{"exported_pod", "pod", "container"}, service)
	}
	first := ""
	for _, key := range order {
		name := label(labels, key)
		if known := env.names[strings.ToLower(name)]; known != "" && !isExporter(name) {
			return known
		}
		if strings.HasSuffix(key, "pod") {
			name = podSuffix.ReplaceAllString(name, "")
		}
		if name == "" || isExporter(name) && !slices.Contains(workload, key) {
			continue
		}
		// Only the workload's own labels may overrule a service label that is not an exporter's.
		if known := env.names[strings.ToLower(name)]; known != "" {
			return known
		}
		if first = cmp.Or(first, name); !reported && slices.Contains(service, key) {
			break
		}
	}
	// Most exporters report on the host that they run on or probe. Those of Kubernetes report on a namespace.
	place := label(labels, "instance", "namespace")
	if strings.Contains(label(labels, "job"), "kube") {
		place = label(labels, "namespace", "instance")
	}
	return env.Service(cmp.Or(first, label(labels, "node", "persistentvolumeclaim"), place, label(labels, "service", "job")))
}

func (a *Agent) ignored(al incident.Alert) bool {
	if strings.EqualFold(al.Name, "Watchdog") || strings.EqualFold(al.Name, "InfoInhibitor") || al.Severity == incident.Info && !a.Intake.OpenInfo {
		return true
	}
	return slices.ContainsFunc(a.ignore, func(all matchers) bool { return all.match(al) })
}

type matcher struct {
	label   string
	pattern *regexp.Regexp
	negated bool
}

type matchers []matcher

func (all matchers) match(al incident.Alert) bool {
	for _, m := range all {
		value := al.Labels[m.label]
		if m.label == "alertname" {
			value = al.Name
		}
		if m.pattern.MatchString(value) == m.negated {
			return false
		}
	}
	return true
}

var matcherText = regexp.MustCompile(`^\s*([\w.]+)\s*(=~|!~|!=|=)\s*(?:"((?:[^"\\]|\\.)*)"|'([^']*)'|([^,"']*?))\s*(?:,\s*|$)`)

func parseIgnore(entries []string) ([]matchers, error) {
	var parsed []matchers
	for _, entry := range entries {
		var all matchers
		rest := strings.TrimSpace(entry)
		if strings.HasPrefix(rest, "{") {
			rest = strings.TrimSuffix(rest[1:], "}")
		}
		for rest != "" || all == nil {
			m := matcherText.FindStringSubmatch(rest)
			if m == nil {
				return nil, fmt.Errorf(`intake.ignore: cannot read %q; write matchers like alertname=~"Test.*", team="qa"`, entry)
			}
			value := strings.NewReplacer(`\"`, `"`, `\\`, `\`).Replace(m[3]) + m[4] + m[5]
			if !strings.HasSuffix(m[2], "~") {
				value = regexp.QuoteMeta(value)
			}
			pattern, err := regexp.Compile("^(?:" + value + ")$")
			if err != nil {
				return nil, fmt.Errorf("intake.ignore: %q: %w", entry, err)
			}
			all, rest = append(all, matcher{m[1], pattern, m[2][0] == '!'}), rest[len(m[0]):]
		}
		parsed = append(parsed, all)
	}
	return parsed, nil
}
