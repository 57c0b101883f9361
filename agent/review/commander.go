package review

import (
	"slices"

	"deputy/internal/incident"
)

// wide is the number of services from which an incident or an action counts as far-reaching.
const wide = 3

// commander weighs the diagnosis and the action against the incident's severity and reach.
func commander(in Input, found *objections) {
	var firing []string
	for _, a := range in.Alerts {
		if a.Firing {
			firing = append(firing, a.Service)
		}
	}
	slices.Sort(firing)
	firing = slices.Compact(firing)
	urgent := in.Incident.Severity.Rank() <= incident.High.Rank()

	if !urgent && len(firing) >= wide {
		found.add(incident.Noted, "%d services are alerting, which is more than its severity suggests.", len(firing))
	}
	if in.Diagnosis.Settled && len(firing) > 0 && in.Incident.Severity == incident.Critical {
		found.add(incident.Noted, "A critical alert still fires although nothing abnormal was found. Check what its rule measures.")
	}
	if i := slices.IndexFunc(firing, in.unrelated); i >= 0 {
		effect := incident.Noted
		if len(firing) == 1 {
			effect = incident.Lowered
		}
		found.add(effect, "%s is alerting, but no known call links it to %s.", firing[i], in.Diagnosis.Service)
	}
	if in.Option == nil {
		return
	}
	if len(in.Alerts) > 0 && len(firing) == 0 {
		found.add(incident.Noted, "Every alert has cleared, so the action may no longer be needed.")
	}
	if callers := len(in.reach(in.Option.Service, true)) - 1; !urgent && in.Option.Kind == incident.Restart && callers >= wide {
		found.add(incident.Noted, "Restarting %s can disturb the %d services that depend on it, for an incident that is not urgent.", in.Option.Service, callers)
	}
}

// unrelated reports a service that the map knows, and that neither calls the accused nor is called by it.
func (in Input) unrelated(service string) bool {
	accused := in.Diagnosis.Service
	mapped := func(name string) bool {
		return slices.ContainsFunc(in.Edges, func(e incident.Edge) bool { return e.Caller == name || e.Callee == name })
	}
	explained := slices.ContainsFunc(in.Ranking.Suspects, func(s incident.Suspect) bool { return s.Service == service && s.ExplainedBy == accused })
	if !mapped(service) || !mapped(accused) || explained {
		return false
	}
	return !in.reach(accused, true)[service] && !in.reach(accused, false)[service]
}

// reach returns a service with all its callers, or all its callees, however indirect.
func (in Input) reach(service string, callers bool) map[string]bool {
	next := map[string][]string{}
	for _, e := range in.Edges {
		if callers {
			e.Caller, e.Callee = e.Callee, e.Caller
		}
		next[e.Caller] = append(next[e.Caller], e.Callee)
	}
	reached := map[string]bool{service: true}
	for queue := []string{service}; len(queue) > 0; queue = queue[1:] {
		for _, name := range next[queue[0]] {
			if !reached[name] {
				reached[name], queue = true, append(queue, name)
			}
		}
	}
	return reached
}
