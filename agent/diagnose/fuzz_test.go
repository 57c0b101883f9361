package diagnose

import (
	"slices"
	"testing"

	"deputy/internal/incident"
	"deputy/internal/rig/qwentest"
)

func FuzzAConclusionStaysInsideTheCase(f *testing.F) {
	f.Add(`{"service":"checkout","cause":"27% of \"requests\" fail","confidence":"high","action":"A1","claims":[{"text":"error rate rose to 27%","evidence":["E1"]}]}`)
	f.Add(`{"service":"unknown","cause":"see http://example.com","confidence":0.9,"action":null,"claims":[{"text":"1e309 s","evidence":"E1, e99"}]}`)
	server := start(f, qwentest.Options{})
	f.Fuzz(func(t *testing.T, arguments string) {
		b := &bench{Server: server.Server, Investigator: server.Investigator, c: badDeploy()}
		b.Script(qwentest.Calling("conclude", arguments))
		d := b.revise(t)
		if d.Option != "" && !slices.ContainsFunc(b.c.Options, func(o incident.Option) bool { return o.ID == d.Option && o.Service == d.Service }) {
			t.Errorf("%s is no action of %s", d.Option, d.Service)
		}
		stored, _ := b.ledger.Evidence(t.Context())
		for _, claim := range d.Claims {
			if len(claim.Evidence) == 0 || slices.Min(claim.Evidence) < 1 || int(slices.Max(claim.Evidence)) > len(stored) {
				t.Errorf("%+v cites what is not there", claim)
			}
		}
	})
}
