package recording

import "strings"

// unifyNames gives each service one spelling, since the files are often written by different hands.
// The first file to name it decides. Two columns that differ only in letter case stay two services.
func (r *Recording) unifyNames() {
	o := &r.Observation
	spelling := map[string]string{}
	measured := map[string]bool{}
	for _, s := range o.Series {
		spelling[strings.ToLower(s.Service)], measured[s.Service] = s.Service, true
	}
	unify := func(name *string) {
		if *name = strings.TrimSpace(*name); measured[*name] {
			return
		}
		if key := strings.ToLower(*name); spelling[key] == "" {
			spelling[key] = *name
		} else {
			*name = spelling[key]
		}
	}
	for i := range o.Edges {
		unify(&o.Edges[i].Caller)
		unify(&o.Edges[i].Callee)
	}
	for i := range o.Logs {
		unify(&o.Logs[i].Service)
	}
	for i := range o.Changes {
		unify(&o.Changes[i].Service)
	}
	for i := range r.Alerted {
		unify(&r.Alerted[i])
	}
}
