package incident

import "time"

// An Observation is what the sources saw around an incident, before any analysis.
type Observation struct {
	Series   []Series
	Logs     []LogLine
	Changes  []Change
	Edges    []Edge
	Findings []Finding
	// Gaps lists what could not be seen. A failed source never reads as "no errors".
	Gaps []Gap
}

// Add folds another source's observation into o.
func (o *Observation) Add(other Observation) {
	o.Series = append(o.Series, other.Series...)
	o.Logs = append(o.Logs, other.Logs...)
	o.Changes = append(o.Changes, other.Changes...)
	o.Edges = append(o.Edges, other.Edges...)
	o.Findings = append(o.Findings, other.Findings...)
	o.Gaps = append(o.Gaps, other.Gaps...)
}

// An Origin says where a fact came from, so that a person can look again.
type Origin struct {
	Source string `json:"source,omitempty"`
	Query  string `json:"query,omitempty"`
	// Link is built from the configured link_url, never from what a source said.
	Link string `json:"link,omitempty"`
}

// A Series is one metric of one service. Counters have already become rates.
type Series struct {
	Service string
	Metric  string
	Times   []int64   // unix seconds, ascending; series may share one slice
	Values  []float64 // NaN is a missing sample
	Origin
}

// A LogLine is one raw entry, which may span several lines.
type LogLine struct {
	At      time.Time
	Service string
	Text    string
	Origin  *Origin // shared by the lines of one query
}

// An Edge says that one service calls another.
type Edge struct {
	Caller string `json:"caller"`
	Callee string `json:"callee"`
}

// A Finding is a fault that a platform states outright, such as a failed image pull.
type Finding struct {
	Service string    `json:"service"` // a workload, a node or a namespace
	Fault   string    `json:"fault"`   // the kind of fault, in a few plain words
	Detail  string    `json:"detail"`
	Weight  float64   `json:"weight"` // 0 to 1: near 1 for a cause, under 0.5 for a symptom
	Since   time.Time `json:"since,omitzero"`
	// Explains names the services whose trouble follows from this.
	Explains []string `json:"explains,omitempty"`
	// Mends lists the kinds of action that can help, best first. None means that a person must.
	Mends []ActionKind `json:"mends,omitempty"`
	Origin
}

// A Gap is something that could not be seen, or was seen only in part.
type Gap struct {
	Source string `json:"source"`
	Reason string `json:"reason"`
	Cut    bool   `json:"cut,omitempty"` // the source answered, but with more than is read
}
