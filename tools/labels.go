package tools

import (
	"regexp"
	"strconv"
	"strings"
)

// podSuffix is what Kubernetes adds to a workload's name: a template hash and
// five characters, the five alone, or a StatefulSet's ordinal.
const podSuffix = `(?:(?:-[bcdfghjklmnpqrstvwxz0-9]{5,10}|-[0-9a-f]{6,10})-[a-z0-9]{5}|-[bcdfghjklmnpqrstvwxz0-9]{5}|-[0-9]+)`

// PodPattern matches a pod's name, and captures its workload's.
const PodPattern = `(.+?)` + podSuffix + `?`

var podName = regexp.MustCompile(`(?s)^` + PodPattern + `$`)

// Workload returns the name of the workload that a pod belongs to.
func Workload(pod string) string {
	if m := podName.FindStringSubmatch(pod); m != nil {
		return m[1]
	}
	return pod
}

// MatchServices returns a PromQL or LogQL matcher for the series whose label
// names one of the services. A name stays text, whatever it holds.
func MatchServices(label string, services ...string) string {
	if len(services) == 1 && label != "pod" {
		return label + "=" + strconv.Quote(strings.ToValidUTF8(services[0], "\uFFFD"))
	}
	quoted := make([]string, len(services))
	for i, name := range services {
		quoted[i] = regexp.QuoteMeta(strings.ToValidUTF8(name, "\uFFFD"))
	}
	pattern := strings.Join(quoted, "|")
	if label == "pod" {
		pattern = "(?:" + pattern + ")" + podSuffix + "?"
	}
	return label + "=~" + strconv.Quote(pattern)
}

// Matchers returns PromQL or LogQL matchers that keep a read inside the alert's
// namespace, cluster and environment. A series without such a label still matches.
func (s Scope) Matchers() []string {
	var matchers []string
	for _, label := range []string{"namespace", "cluster", "env", "environment"} {
		if v := s.Labels[label]; v != "" {
			matchers = append(matchers, MatchServices(label, v, ""))
		}
	}
	return matchers
}
