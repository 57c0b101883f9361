package rank

import (
	"regexp"
	"slices"
	"strings"

	"deputy/internal/incident"
)

// A family is a kind of evidence.
type family int

const (
	otherFamily family = iota
	errorFamily
	latencyFamily
	trafficFamily
	cpuFamily
	memoryFamily
	diskFamily
	restartFamily
	backlogFamily
	logFamily
	linkFamily   // the network between a service and its neighbours
	callerFamily // what a service's callers suffer
	changeFamily
	findingFamily
	families
)

// shown is how many clues of the family a suspect lists.
func (f family) shown() int {
	switch f {
	case changeFamily, findingFamily:
		return 5
	case logFamily:
		return 2
	}
	return 1
}

// A meaning is what a metric's name says about it.
type meaning struct {
	family family
	signal incident.Signal
	label  string // in plain words; empty when only the name will do
	// rise and fall are how much a move in that direction points at the service itself.
	rise, fall float64
	// floor is the share of its usual level by which such a metric wanders when all is well.
	floor float64
	// outbound says that the metric measures the service's calls to others.
	outbound bool
	median   bool // of latency
	counter  bool // the name is that of a running total
	ratio    bool // the values are shares, of 1 or of 100
	unit     unit
}

// outboundShare is how much a service's own calls count against it: they tell more of whom it calls.
const outboundShare = 0.25

// kinds is read in order: the first whose words appear in a name gives its meaning.
var kinds = []struct {
	words string
	meaning
}{
	{"limit limits quota capacity created info build timestamp uptime", meaning{signal: incident.SignalMetric, rise: 0.1, fall: 0.1, floor: 0.2}},
	{"restart restarts oom oomkilled crash crashes", meaning{family: restartFamily, signal: incident.SignalRestarts, label: "restarts", rise: 1.1, floor: 0.01}},
	{"unavailable", meaning{family: errorFamily, signal: incident.SignalErrors, rise: 0.9, floor: 0.2}},
	{"up ready healthy", meaning{family: restartFamily, signal: incident.SignalErrors, fall: 1.1, floor: 0.01}},
	{"retrans retans retransmit retransmits retransmitted dropped drop drops", meaning{signal: incident.SignalMetric, rise: 0.7, floor: 0.3}},
	{"error errors err errs fail failed failure failures fault faults 5xx exception exceptions timeouts rejected", meaning{family: errorFamily, signal: incident.SignalErrors, label: "error rate", rise: 1, floor: 0.2}},
	{"success availability", meaning{family: errorFamily, signal: incident.SignalErrors, label: "success rate", fall: 1, floor: 0.003, ratio: true}},
	{"throttled throttling throttle cfs", meaning{family: cpuFamily, signal: incident.SignalCPU, label: "CPU throttling", rise: 0.6, floor: 0.3}},
	{"cpu", meaning{family: cpuFamily, signal: incident.SignalCPU, label: "CPU", rise: 1.1, fall: 0.15, floor: 0.15}},
	{"free available avail idle", meaning{signal: incident.SignalMetric, rise: 0.1, fall: 0.7, floor: 0.05}},
	{"mem memory rss heap memstats", meaning{family: memoryFamily, signal: incident.SignalMemory, label: "memory", rise: 0.85, fall: 0.3, floor: 0.08}},
	{"disk diskio fs filesystem blkio iops iowait", meaning{family: diskFamily, signal: incident.SignalMetric, rise: 0.8, floor: 0.3}},
	{"queue queued backlog lag pending waiting pool connections conns socket sockets inflight flight goroutines threads fds", meaning{family: backlogFamily, signal: incident.SignalBacklog, rise: 0.8, fall: 0.1, floor: 0.1}},
	{"latency duration lat rt rtt delay elapsed responsetime", meaning{family: latencyFamily, signal: incident.SignalLatency, label: "latency", rise: 0.9, floor: 0.15}},
	{"request requests rps qps tps workload throughput traffic calls ops load", meaning{family: trafficFamily, signal: incident.SignalTraffic, label: "traffic", rise: 0.35, fall: 0.35, floor: 0.1}},
	{"network net receive transmit rx tx syscall", meaning{family: trafficFamily, signal: incident.SignalMetric, rise: 0.25, fall: 0.25, floor: 0.2}},
	{"", meaning{signal: incident.SignalMetric, rise: 0.5, fall: 0.4, floor: 0.1}},
}

var kindOfWord = func() map[string]int {
	index := map[string]int{}
	for i, k := range kinds {
		for word := range strings.FieldsSeq(k.words) {
			index[word] = i
		}
	}
	return index
}()

var (
	nameWord     = regexp.MustCompile(`5xx|[pP]\d+|[A-Z]?[a-z]+|[A-Z]+|\d+|%`)
	acronymEnd   = regexp.MustCompile(`([A-Z])([A-Z][a-z]{2})`)
	failedStatus = regexp.MustCompile(`(?i)(code|status)\w*=~?"?(5|error|fail)`)
)

func wordsOf(name string) []string {
	words := nameWord.FindAllString(acronymEnd.ReplaceAllString(name, "${1}_$2"), -1)
	for i, w := range words {
		words[i] = strings.ToLower(w)
	}
	return words
}

// meaningOf reads a metric's name by the conventions that exporters share.
func meaningOf(metric string) meaning {
	name, labels, _ := strings.Cut(metric, "{")
	words := wordsOf(name)
	has := func(wanted ...string) bool {
		return slices.ContainsFunc(words, func(w string) bool { return slices.Contains(wanted, w) })
	}
	quantile := slices.IndexFunc(words, func(w string) bool { return len(w) > 1 && w[0] == 'p' && w[1] <= '9' })
	kind := len(kinds) - 1
	for _, w := range words {
		if i, ok := kindOfWord[w]; ok {
			kind = min(kind, i)
		}
	}
	timed := has("time", "seconds", "milliseconds", "ms")
	switch latency := kindOfWord["latency"]; {
	case failedStatus.MatchString(labels):
		kind = kindOfWord["error"]
	case has("page", "major", "minor") && has("fault", "faults"), has("memory") && has("failures"):
		kind = kindOfWord["network"] // page faults are ordinary activity
	case has("start", "last") && timed:
		kind = kindOfWord["timestamp"]
	case has("size") && kind > latency:
		kind = len(kinds) - 1
	case kind >= latency && has("count", "bucket") && (timed || kind == latency):
		kind = kindOfWord["requests"] // a histogram's count
	case kind > latency && (timed || quantile >= 0 && !has("bytes")):
		kind = latency
	}
	m := kinds[kind].meaning
	m.outbound = has("client", "outbound", "egress", "upstream", "outgoing")
	m.counter = m.family != restartFamily && has("total", "count", "sum", "bucket")
	m.ratio = m.ratio || has("ratio", "percent", "pct", "%")
	m.unit = unitOf(has)
	if has("node", "host") && m.family != otherFamily {
		// A machine's metric is filed under every service that runs on it.
		m.family, m.label, m.rise, m.fall = otherFamily, "", m.rise/4, m.fall/4
	}
	if m.family == latencyFamily && quantile >= 0 {
		m.label = words[quantile] + " latency"
		if strings.HasPrefix(words[quantile], "p99") {
			m.rise *= 0.85 // a few slow requests move it
		}
	}
	m.median = m.family == latencyFamily && !m.outbound && has("p50", "50", "median")
	if m.outbound {
		m.rise *= outboundShare
	}
	if m.family == errorFamily && !has("error", "errors", "success", "5xx", "availability") || m.family == memoryFamily && has("cache", "swap") {
		m.label = "" // the plain words would hide which failure or memory it is
	}
	if m.outbound && m.label != "" {
		m.label = "outbound " + m.label
	}
	return m
}
