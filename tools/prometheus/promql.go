package prometheus

import (
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/prometheus/common/model"

	"deputy/tools"
)

// Labels that queries add to their own results.
const (
	nameLabel     = "deputy_name"
	partLabel     = "deputy_part"
	workloadLabel = "workload_of_pod"
)

func selector(name string, matchers ...string) string {
	if name != "" && !model.LegacyValidation.IsValidMetricName(name) {
		name, matchers = "", append([]string{"__name__=" + strconv.Quote(name)}, matchers...)
	}
	return name + "{" + strings.Join(matchers, ",") + "}"
}

// span writes a duration in whole seconds, rounded up.
func span(d time.Duration) string { return fmt.Sprintf("%.0fs", max(1, math.Ceil(d.Seconds()))) }

// tagged marks an expression's results, so that many can share one request.
func tagged(expr string, part int) string {
	return fmt.Sprintf(`label_replace(%s, %q, "%d", "", "")`, expr, partLabel, part)
}

func partOf(labels model.Metric, parts int) (int, bool) {
	part, err := strconv.Atoi(string(labels[partLabel]))
	return part, err == nil && part >= 0 && part < parts
}

func withWorkload(expr string) string {
	return fmt.Sprintf(`label_replace(%s, %q, "$1", "pod", %q)`, expr, workloadLabel, tools.PodPattern)
}

// statusLabels say how a request ended; failed matches the values that blame the server.
var statusLabels = []string{
	"code", "status", "status_code", "response_code", "http_status_code", "http_response_status_code", "http_status",
	"grpc_code", "grpc_status", "classification", "outcome", "result",
}

const failed = `5..|(?i:.*error|fail.*|unavailable|internal|deadline_?exceeded|resource_?exhausted|timeout)`

// usualLabels name a series' service, in the order that an operator would trust them.
var usualLabels = []string{
	"service", "service_name", "app", "app_kubernetes_io_name", "application", "deployment", "statefulset", "daemonset",
	"destination_workload", "server", "container_label_com_docker_compose_service", "pod", "container", "job",
}

// labelsFor returns the labels that may name a metric's service. An exporter's
// series carry its own name in job and service, and the workload's in others.
func (s *Source) labelsFor(metric string) []string {
	labels := slices.DeleteFunc(slices.Clone(usualLabels), func(label string) bool { return label == "server" })
	switch prefix, _, _ := strings.Cut(metric, "_"); {
	case prefix == "kube", prefix == "container", prefix == "kubelet":
		labels = []string{"deployment", "statefulset", "daemonset", "container_label_com_docker_compose_service", "pod", "container", "service", "app"}
	case prefix == "istio":
		labels = []string{"destination_workload"}
	case strings.HasPrefix(metric, "traces_service_graph_"):
		labels = []string{"server"}
	}
	return slices.Concat(s.config.ServiceLabels, labels)
}

func (s *Source) serviceLabels() []string {
	return unique(slices.Concat(s.config.ServiceLabels, usualLabels))
}

// unique drops repeats and empty names, and keeps the order.
func unique(names []string) []string {
	seen := map[string]bool{"": true}
	return slices.DeleteFunc(slices.Clone(names), func(name string) bool {
		defer func() { seen[name] = true }()
		return seen[name]
	})
}
