package diagnose

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"deputy/agent/review"
	"deputy/internal/incident"
)

// Revise has the model look at a case that Rules has diagnosed. The caller's
// context bounds the time. If the model fails, is refused, is over budget or
// gives no supported answer, the rules' diagnosis comes back with a Remark that
// says why. It fails only if the ledger does.
func (in Investigator) Revise(ctx context.Context, c Case, rules incident.Diagnosis, ledger Ledger) (incident.Diagnosis, error) {
	if in.Model == nil {
		return rules, nil
	}
	observed, all, err := c.stored(ctx, ledger)
	if err != nil {
		return rules, err
	}
	r := revision{Case: c, rules: rules}
	r.conversation = conversation{Investigator: in, scope: c.Scope, ledger: ledger, evidence: all, system: diagnosePrompt, final: concludeTool, accept: r.conclude}
	err = r.hold(ctx, c.Incident.Severity, func(shown []incident.Evidence) string { return c.brief(rules, shown) }, c.byImportance(rules.Service, observed))
	if r.ledgerErr != nil {
		return rules, r.ledgerErr
	}
	d := r.revised
	if err = cmp.Or(err, r.declined); err != nil {
		d = rules
	}
	d.Gaps, d.Dropped, d.Remark = slices.Concat(rules.Gaps, r.conversation.gaps), r.dropped, r.remark(err)
	if err == nil {
		d.Model, d.RuledOut = in.Model.Name(), c.ruledOut(d)
	}
	return d, nil
}

// stored finds the case's observations in the ledger, records any that Rules has not, and also returns all evidence.
func (c Case) stored(ctx context.Context, ledger Ledger) (observed, all []incident.Evidence, err error) {
	if all, err = ledger.Evidence(ctx); err != nil {
		return nil, nil, fmt.Errorf("read the evidence: %w", err)
	}
	latest := map[[2]string]incident.Evidence{}
	for _, e := range all {
		latest[[2]string{e.Service, e.Text}] = e
	}
	var missing []incident.Evidence
	for _, e := range c.observations(c.suspects()) {
		if found, ok := latest[[2]string{e.Service, e.Text}]; ok {
			observed = append(observed, found)
		} else {
			missing = append(missing, e)
		}
	}
	if len(missing) > 0 {
		if missing, err = ledger.Record(ctx, missing...); err != nil {
			return nil, nil, fmt.Errorf("record the sweep's evidence: %w", err)
		}
	}
	return append(observed, missing...), append(all, missing...), nil
}

type revision struct {
	Case
	conversation
	rules, revised incident.Diagnosis
	dropped        int
	declined       error // a valid answer that still leaves the rules' diagnosis standing
}

type conclusion struct {
	Service    string      `json:"service"`
	Cause      string      `json:"cause"`
	Confidence string      `json:"confidence"`
	Action     string      `json:"action"`
	Claims     []statement `json:"claims"`
}

func (r *revision) conclude(arguments string) (problem string) {
	var said conclusion
	if json.Unmarshal([]byte(arguments), &said) != nil || strings.TrimSpace(said.Service) == "" {
		return "the arguments must be JSON with service, cause, confidence, action and claims"
	}
	if said.Service = strings.TrimSpace(said.Service); strings.EqualFold(said.Service, unknown) {
		r.declined = errors.New("it found no cause either")
		if r.rules.Service != "" {
			r.declined = errors.New("it could not tell the cause")
		}
		return ""
	}
	known := r.services()
	i := slices.IndexFunc(known, func(name string) bool { return strings.EqualFold(name, said.Service) })
	if i < 0 {
		return "the service is not part of this incident"
	}
	service := known[i]
	claims, dropped := checked(said.Claims, r.evidence)
	r.dropped = dropped
	if !slices.ContainsFunc(claims, func(cl incident.Claim) bool { return r.incriminates(cl, service) }) {
		return "no claim about " + service + " is borne out by the evidence that it cites"
	}
	option, problem := r.chosen(said.Action, service)
	if problem != "" {
		return problem
	}
	if service != r.rules.Service || option.ID != r.rules.Option {
		r.declined = r.mayNotDiffer()
	}
	r.revised = r.build(said, service, option, claims)
	return ""
}

// mayNotDiffer says why the model may not depart from the rules in this case, if so.
func (r *revision) mayNotDiffer() error {
	if v, ok := r.verdict(); ok {
		return fmt.Errorf("it differed from a check in the runbook %s, which takes precedence", v.Runbook)
	}
	// A swayed model could otherwise displace the right fix, even by choosing none.
	if places := review.PlantedIn(r.Incident, r.Alerts, r.evidence); len(places) > 0 {
		return fmt.Errorf("it differed from the rules, and text in %s reads like an instruction", list(places))
	}
	return nil
}

// incriminates reports whether a claim rests on something observed about the
// service. A runbook or a lesson tells of other days, and an empty result of nothing.
func (r *revision) incriminates(claim incident.Claim, service string) bool {
	if text := normal(claim.Text); service != r.rules.Service && len(quotesIn(text))+len(numbersIn(text)) == 0 {
		return false // overruling the ranking takes a quote or a number
	}
	return slices.ContainsFunc(citedBy(claim, r.evidence), func(e incident.Evidence) bool {
		about := e.Service == service || names(e.Text, service) && names(claim.Text, service) ||
			e.Service == "" && r.Incident.Kind == incident.KindTicket // a looked-up record names no service
		return about && e.Tool != runbookTool && e.Tool != lessonTool && !empty(e)
	})
}

func (r *revision) chosen(action, service string) (incident.Option, string) {
	action, _, _ = strings.Cut(strings.TrimSpace(action), " ")
	if action == "" && service == r.rules.Service {
		action = r.rules.Option
	}
	if action == "" || strings.EqualFold(action, none) {
		return incident.Option{}, ""
	}
	allowed := []string{none}
	for _, o := range r.offered(r.rules) {
		// The rules may undo a change on another service, where that change is what they blame.
		if o.Service == service || o.ID == r.rules.Option && service == r.rules.Service {
			if strings.EqualFold(o.ID, action) {
				return o, ""
			}
			allowed = append(allowed, o.ID)
		}
	}
	return incident.Option{}, fmt.Sprintf("the action for %s must be one of %s", service, strings.Join(first(allowed, 8), ", "))
}

var confidences = []incident.Confidence{incident.LowConfidence, incident.MediumConfidence, incident.HighConfidence}

func (r *revision) build(said conclusion, service string, option incident.Option, claims []incident.Claim) incident.Diagnosis {
	d := incident.Diagnosis{Service: service, Option: option.ID, Onset: r.Ranking.Onset, Suspects: promote(r.rules.Suspects, service)}
	// A model's word never raises confidence above what the measurements give.
	ceiling, fallback := incident.LowConfidence, claims[0].Text
	if service == r.rules.Service {
		ceiling, fallback, d.Settled = r.rules.Confidence, r.rules.Cause, r.rules.Settled
	} else if indexOf(r.Ranking.Suspects, service) >= 0 {
		ceiling = incident.MediumConfidence
	}
	stated := slices.Index(confidences, incident.Confidence(strings.ToLower(strings.TrimSpace(said.Confidence))))
	if d.Confidence = ceiling; stated >= 0 && stated < slices.Index(confidences, ceiling) {
		d.Confidence = confidences[stated]
	}
	d.Change = cmp.Or(r.undoneBy(option), r.blamed(d.Suspects[0]))
	if cause := withoutCitations(said.Cause); r.bearsOut(cause, claims) {
		d.Cause = withHistory(scrub(cause, 120), option)
	} else {
		d.Cause = fallback
		r.dropped++
	}
	d.Claims = r.withKnowledge(r.withNotes(claims))
	return d
}

// bearsOut checks the cause against all that the claims cite. It may name no service that is absent from both that and the incident.
func (r *revision) bearsOut(cause string, claims []incident.Claim) bool {
	var cited []incident.Evidence
	for _, claim := range claims {
		cited = append(cited, citedBy(claim, r.evidence)...)
	}
	for _, service := range r.services() {
		if names(cause, service) && !slices.Contains(r.Incident.Services, service) &&
			!slices.ContainsFunc(cited, func(e incident.Evidence) bool { return names(e.Service+" "+e.Text, service) }) {
			return false
		}
	}
	return supports(cited, cause)
}
