package prometheus

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/prometheus/common/model"

	"deputy/internal/incident"
)

// graphs are the metrics that record who calls whom.
var graphs = []struct{ metric, caller, callee string }{
	{"traces_service_graph_request_total", "client", "server"}, // Tempo and OpenTelemetry
	{"istio_requests_total", "source_workload", "destination_workload"},
	{"istio_tcp_connections_opened_total", "source_workload", "destination_workload"},
	{"response_total", "deployment", "dst_deployment"}, // Linkerd
}

// Edges returns the calls that service-graph and mesh metrics saw in the quarter hour before a time.
func (s *Source) Edges(ctx context.Context, at time.Time) ([]incident.Edge, error) {
	return s.edges(ctx, at, s.fixedMatchers())
}

func (s *Source) edges(ctx context.Context, at time.Time, matchers []string) ([]incident.Edge, error) {
	parts := make([]string, len(graphs))
	for i, g := range graphs {
		calls := selector(g.metric, append([]string{g.callee + `!=""`}, matchers...)...)
		parts[i] = tagged(fmt.Sprintf("count by (%s, %s) (last_over_time(%s[15m]))", g.caller, g.callee, calls), i)
	}
	rows, err := s.instant(ctx, strings.Join(parts, " or "), at)
	var edges []incident.Edge
	for _, row := range rows {
		if i, ok := partOf(row.Metric, len(graphs)); ok {
			e := incident.Edge{Caller: string(row.Metric[model.LabelName(graphs[i].caller)]), Callee: string(row.Metric[model.LabelName(graphs[i].callee)])}
			if e.Caller != e.Callee && !isNobody(e.Caller) && !isNobody(e.Callee) {
				edges = append(edges, e)
			}
		}
	}
	slices.SortFunc(edges, func(a, b incident.Edge) int {
		return cmp.Or(cmp.Compare(a.Caller, b.Caller), cmp.Compare(a.Callee, b.Callee))
	})
	return slices.Compact(edges), err
}

func isNobody(name string) bool { return name == "" || name == "unknown" }

// neighbours returns the services, then all that they depend on, nearest first, then their callers.
func neighbours(services []string, edges []incident.Edge) []string {
	found := slices.Clone(services)
	callees := map[string][]string{}
	for _, e := range edges {
		callees[e.Caller] = append(callees[e.Caller], e.Callee)
	}
	for i := 0; i < len(found); i++ {
		found = append(found, callees[found[i]]...)
		delete(callees, found[i])
	}
	for _, e := range edges {
		if slices.Contains(services, e.Callee) {
			found = append(found, e.Caller)
		}
	}
	return unique(found)
}
