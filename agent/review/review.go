// Package review puts each diagnosis and its fix before four roles: commander,
// skeptic, reliability and security. Each is a check in code that can note an
// objection, lower the confidence or block the action. A clean case draws no
// comment, and no role calls a model.
package review

import (
	"fmt"
	"slices"

	"deputy/internal/incident"
)

// Input is a diagnosis and what it was made from.
type Input struct {
	Incident  incident.Incident
	Alerts    []incident.Alert
	Diagnosis incident.Diagnosis
	Ranking   incident.Ranking
	Edges     []incident.Edge
	Evidence  []incident.Evidence
	// Option is the chosen action, if any.
	Option *incident.Option
	// PolicyStop is why policy denies the option, if it does.
	PolicyStop string
}

var roles = []struct {
	name  string
	check func(Input, *objections)
}{{"commander", commander}, {"skeptic", skeptic}, {"reliability", reliability}, {"security", security}}

// Roles names those who review, in their order.
func Roles() (names []string) {
	for _, role := range roles {
		names = append(names, role.name)
	}
	return names
}

// Review returns the diagnosis with the roles' objections. Each role lowers the
// confidence one step at most, and never below low. Only a block clears the option.
func Review(in Input) incident.Diagnosis {
	d := in.Diagnosis
	d.Objections = slices.Clone(d.Objections)
	for _, role := range roles {
		found := objections{role: role.name}
		role.check(in, &found)
		d.Objections = append(d.Objections, found.list...)
		if found.has(incident.Blocked) {
			d.Option = ""
		}
		if found.has(incident.Lowered) {
			d.Confidence = lower(d.Confidence)
		}
	}
	return d
}

type objections struct {
	role string
	list []incident.Objection
}

func (o *objections) add(effect incident.Effect, format string, a ...any) {
	o.list = append(o.list, incident.Objection{Role: o.role, Effect: effect, Text: fmt.Sprintf(format, a...)})
}

func (o *objections) has(effect incident.Effect) bool {
	return slices.ContainsFunc(o.list, func(found incident.Objection) bool { return found.Effect == effect })
}

func lower(c incident.Confidence) incident.Confidence {
	switch c {
	case incident.HighConfidence:
		return incident.MediumConfidence
	case incident.MediumConfidence:
		return incident.LowConfidence
	}
	return c
}

// accused returns the ranking's entry for the accused service, or an empty one.
func (in Input) accused() incident.Suspect {
	for _, s := range in.Ranking.Suspects {
		if s.Service == in.Diagnosis.Service {
			return s
		}
	}
	return incident.Suspect{Service: in.Diagnosis.Service}
}

// ifModel is the effect for a model's choice. The same choice by the rules comes from an operator's runbook or a person's note, and is only noted.
func (in Input) ifModel(effect incident.Effect) incident.Effect {
	if in.Diagnosis.Model == "" {
		return incident.Noted
	}
	return effect
}
