package action

import (
	"context"
	"strconv"
	"sync"

	"deputy/internal/incident"
)

// Options lists the closed set for some services, numbered in their order, and
// says why any allowed action was left out.
func (c *Catalog) Options(ctx context.Context, services []string, changes []incident.Change) (options []incident.Option, withheld map[string][]string) {
	found, reasons := make([][]incident.Option, len(services)), make([][]string, len(services))
	var wg sync.WaitGroup
	for i, service := range services {
		wg.Go(func() { found[i], reasons[i] = c.optionsOf(ctx, service, changes) })
	}
	wg.Wait()
	withheld = map[string][]string{}
	for i, service := range services {
		for _, o := range found[i] {
			o.ID = "A" + strconv.Itoa(len(options)+1)
			options = append(options, o)
		}
		if len(reasons[i]) > 0 {
			withheld[service] = reasons[i]
		}
	}
	return options, withheld
}

func (c *Catalog) optionsOf(ctx context.Context, service string, changes []incident.Change) (options []incident.Option, withheld []string) {
	offers, err := c.Offers(ctx, service)
	if err != nil {
		withheld = append(withheld, err.Error())
	}
	add := func(offer Offer, args map[string]string, changeID string) {
		plan, err := c.Plan(ctx, Choice{service, offer.Name, args}, changes)
		if err != nil {
			// Missing arguments only mean that a person has to propose this one.
			if incident.CodeOf(err) != incident.CodeInvalid {
				withheld = append(withheld, err.Error())
			}
			return
		}
		options = append(options, incident.Option{Service: service, Kind: plan.Steps[0].Kind, Plan: plan, About: offer.About, ChangeID: changeID})
	}
	for _, offer := range offers {
		if !offer.TakesChange() {
			add(offer, nil, "")
			continue
		}
		revertible := offer.revertible(changes)
		for _, change := range revertible[:min(len(revertible), 4)] {
			add(offer, map[string]string{"key": change.Key}, change.ID)
		}
	}
	return options, withheld
}
