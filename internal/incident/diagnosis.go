package incident

import (
	"strconv"
	"time"
)

// A Confidence is how far a verdict can be trusted.
type Confidence string

const (
	HighConfidence   Confidence = "high"
	MediumConfidence Confidence = "medium"
	LowConfidence    Confidence = "low"
	NoConfidence     Confidence = "none" // nothing stands out
)

// A Ranking orders the services that may have caused an incident.
type Ranking struct {
	Onset      time.Time  `json:"onset,omitzero"`
	Confidence Confidence `json:"confidence"` // in the first suspect
	Suspects   []Suspect  `json:"suspects"`
}

// A Suspect is a service that may be the cause, with the reasons, strongest first.
type Suspect struct {
	Service string   `json:"service"`
	Score   float64  `json:"score"`
	Reasons []Reason `json:"reasons"`
	// ExplainedBy names the dependency, node or quota that accounts for this service's trouble.
	ExplainedBy string `json:"explained_by,omitempty"`
}

// A Signal is the kind of thing that a reason observed.
type Signal string

const (
	SignalErrors   Signal = "errors"
	SignalLatency  Signal = "latency"
	SignalTraffic  Signal = "traffic"
	SignalCPU      Signal = "cpu"
	SignalMemory   Signal = "memory"
	SignalRestarts Signal = "restarts"
	SignalBacklog  Signal = "backlog" // queues, lag, pools and connections
	SignalMetric   Signal = "metric"  // any other series
	SignalLog      Signal = "log"
	SignalChange   Signal = "change"
	SignalFinding  Signal = "finding"
)

// A Reason is one observation that counts against a suspect, in words and numbers.
type Reason struct {
	Signal  Signal   `json:"signal"`
	Text    string   `json:"text"`
	Weight  float64  `json:"weight"`
	Metric  string   `json:"metric,omitempty"`
	Rose    bool     `json:"rose,omitempty"` // the series or the pattern went up, not down
	Change  *Change  `json:"change,omitempty"`
	Finding *Finding `json:"finding,omitempty"`
	Origin
}

// An EvidenceID counts from 1 within an incident. It prints as E3.
type EvidenceID int

func (id EvidenceID) String() string { return "E" + strconv.Itoa(int(id)) }

// Evidence is a stored, masked result that claims can cite.
type Evidence struct {
	ID      EvidenceID `json:"id"`
	Tool    string     `json:"tool"`
	Service string     `json:"service,omitempty"`
	Text    string     `json:"text"`
	Cut     bool       `json:"cut,omitempty"`
	Failed  bool       `json:"failed,omitempty"` // Text says why; it supports no claim
	At      time.Time  `json:"at"`
	Origin
}

// A Claim is one statement and the evidence that bears it out.
type Claim struct {
	Text     string       `json:"text"`
	Evidence []EvidenceID `json:"evidence"`
}

// A Diagnosis names the likely cause. An empty Service means that it is unknown.
type Diagnosis struct {
	Service    string     `json:"service,omitempty"`
	Cause      string     `json:"cause"`
	Confidence Confidence `json:"confidence"`
	Onset      time.Time  `json:"onset,omitzero"`
	Claims     []Claim    `json:"claims,omitempty"`
	Dropped    int        `json:"dropped,omitempty" doc:"Claims that failed the claim check"`
	// Change is the one that is blamed, if any.
	Change     *Change     `json:"change,omitempty"`
	RuledOut   []string    `json:"ruled_out,omitempty"`
	Gaps       []Gap       `json:"gaps,omitempty"`
	Suspects   []Suspect   `json:"suspects"`
	Objections []Objection `json:"objections,omitempty"`
	// Option is the id of the chosen action. Empty means none.
	Option string `json:"option,omitempty"`
	// Settled says that the evidence shows nothing to mend, so no person is needed.
	Settled bool `json:"settled,omitempty"`
	// Model is empty when the rules made the diagnosis; Remark then says why, if a model was tried.
	Model  string `json:"model,omitempty"`
	Remark string `json:"remark,omitempty"`
}

// A Verdict is the conclusion of a runbook's check whose condition held.
type Verdict struct {
	Runbook  string       `json:"runbook"`
	Service  string       `json:"service"`
	Cause    string       `json:"cause"`
	Evidence []EvidenceID `json:"evidence"`
	Option   string       `json:"option,omitempty"`
	Settled  bool         `json:"settled,omitempty"`
}

// An Effect is what an objection does.
type Effect string

const (
	Noted   Effect = "noted"
	Lowered Effect = "lowered"
	Blocked Effect = "blocked" // the action is not proposed
)

// An Objection is what one of the review's roles found.
type Objection struct {
	Role   string `json:"role"`
	Text   string `json:"text"`
	Effect Effect `json:"effect"`
}

// An Answer replies to a question about an incident.
type Answer struct {
	Claims  []Claim `json:"claims"`
	Dropped int     `json:"dropped,omitempty"`
	Model   string  `json:"model,omitempty"`
	Remark  string  `json:"remark,omitempty"`
}

// A Call is one request to the model.
type Call struct {
	Model        string        `json:"model"`
	InputTokens  int           `json:"input_tokens"`
	CachedTokens int           `json:"cached_tokens,omitempty"`
	OutputTokens int           `json:"output_tokens"`
	Latency      time.Duration `json:"latency_ns"`
	Cost         float64       `json:"cost"`
	Error        string        `json:"error,omitempty"`
}
