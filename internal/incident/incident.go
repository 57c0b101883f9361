// Package incident is Deputy's vocabulary: the values that every other package
// passes around. It does no I/O.
package incident

import (
	"regexp"
	"strconv"
	"strings"
	"time"
)

// An ID is an incident's number. It prints as INC-42.
type ID int64

func (id ID) String() string { return "INC-" + strconv.FormatInt(int64(id), 10) }

var idPattern = regexp.MustCompile(`(?i)^#?(?:inc[\p{Pd}\x{2212}_ ]?)?#?(\d{1,15})[.,:]?$`)

// ParseID reads an id as people type it: INC-42, inc42, #42 or 42.
func ParseID(s string) (ID, error) {
	if m := idPattern.FindStringSubmatch(strings.TrimSpace(s)); m != nil {
		if n, err := strconv.ParseInt(m[1], 10, 64); err == nil && n > 0 {
			return ID(n), nil
		}
	}
	return 0, Invalid("%q is not an incident number. Write it like INC-42.", s)
}

// A Kind says how an incident began.
type Kind string

const (
	KindAlert  Kind = "alert"
	KindManual Kind = "manual"
	KindTicket Kind = "ticket"
)

// A State is where an incident stands in the workflow.
type State string

const (
	Investigating State = "investigating"
	Awaiting      State = "awaiting approval"
	Acting        State = "acting"
	Verifying     State = "verifying"
	NeedsPerson   State = "needs a person"
	Resolved      State = "resolved"
)

// OpenStates are all but Resolved.
var OpenStates = []State{Investigating, Awaiting, Acting, Verifying, NeedsPerson}

// An Outcome says how a resolved incident ended.
type Outcome string

const (
	Recovered Outcome = "recovered" // an action ran and verification passed
	Cleared   Outcome = "cleared"   // the alerts cleared with no action under way
	Closed    Outcome = "closed"    // a person closed it, or a ticket needed no action
	Merged    Outcome = "merged"
)

// A Severity orders incidents by urgency.
type Severity string

const (
	Critical Severity = "critical"
	High     Severity = "high"
	Warning  Severity = "warning"
	Info     Severity = "info"
)

var unspaced = strings.NewReplacer("-", "", "_", "", " ", "")

// ParseSeverity maps the spellings that monitoring tools use. It reports false
// for an unknown one, and then returns Warning.
func ParseSeverity(s string) (Severity, bool) {
	switch unspaced.Replace(strings.ToLower(s)) {
	case "critical", "crit", "page", "fatal", "emergency", "disaster", "p0", "p1", "sev0", "sev1":
		return Critical, true
	case "high", "error", "major", "p2", "sev2":
		return High, true
	case "warning", "warn", "medium", "minor", "low", "p3", "p4", "sev3", "sev4":
		return Warning, true
	case "info", "informational", "none", "debug", "p5", "sev5":
		return Info, true
	}
	return Warning, false
}

// Rank is 1 for the most urgent severity and 4 for the least.
func (s Severity) Rank() int {
	switch s {
	case Critical:
		return 1
	case High:
		return 2
	case Info:
		return 4
	default:
		return 3
	}
}

// An Incident is one outage, or one ticket, in one environment.
type Incident struct {
	ID       ID       `json:"id"`
	Env      string   `json:"env"`
	Kind     Kind     `json:"kind"`
	Title    string   `json:"title"`
	Text     string   `json:"text,omitempty" doc:"What the person or the ticket said, masked"`
	Services []string `json:"services"`
	Severity Severity `json:"severity"`
	State    State    `json:"state"`
	Outcome  Outcome  `json:"outcome,omitempty"`
	// Reason says why a person is needed, or how the incident ended.
	Reason     string `json:"reason,omitempty"`
	MergedInto ID     `json:"merged_into,omitempty"`
	Lead       string `json:"lead,omitempty" doc:"The person who said that they are on it"`
	Drill      bool   `json:"drill,omitempty"`
	// Version grows with every change, so that readers can tell what is newer.
	Version    int64     `json:"version"`
	StartedAt  time.Time `json:"started_at" doc:"When the first alert began to fire"`
	OpenedAt   time.Time `json:"opened_at"`
	AlertedAt  time.Time `json:"alerted_at" doc:"When an alert last joined"`
	ResolvedAt time.Time `json:"resolved_at,omitzero"`
}

// Open reports whether the incident still needs work.
func (i Incident) Open() bool { return i.State != Resolved }

// Production is the environment of an alert that names none.
const Production = "production"

// DrillEnv is the environment of drills. It is in capitals, so EnvName makes it of nothing that comes from outside.
const DrillEnv = "DRILL"

// EnvName gives an environment's one spelling.
func EnvName(s string) string {
	if s = strings.ToLower(strings.TrimSpace(s)); s == "" || s == "prod" {
		return Production
	}
	return s
}
