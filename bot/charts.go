package bot

import (
	"context"
	"strconv"

	"deputy/agent"
	"deputy/bot/chart"
	"deputy/bot/chat"
	"deputy/internal/incident"
)

// charts returns a picture for the first diagnosis of each service, and one after each verification.
func (p painter) charts() []message {
	var pictures []message
	var charted *agent.Look
	for _, look := range p.v.Looks {
		if _, metrics := look.KeyMetrics(); len(metrics) > 0 && (charted == nil || charted.Diagnosis.Service != look.Diagnosis.Service) {
			charted = &look
			m := p.picture(look, look.Diagnosis.Service+" at the diagnosis", false)
			m.key, m.at = "chart "+strconv.Itoa(look.Number), look.At
			pictures = append(pictures, m)
		}
	}
	for _, pr := range p.v.Proposals {
		if charted != nil && !pr.State.Live() && pr.ReadAt.After(pr.CreatedAt) {
			m := p.picture(*charted, charted.Diagnosis.Service+" after "+incident.Shorten(pr.Name(), 60), true)
			m.key, m.at = "chart "+pr.ID, pr.StateAt
			pictures = append(pictures, m)
		}
	}
	return pictures
}

func (p painter) picture(look agent.Look, title string, fresh bool) message {
	return message{card: chat.Card{Title: title, Blocks: blocks(p.where())}, file: func(ctx context.Context) *chat.File {
		var image []byte
		c, err := p.Chart(ctx, p.v, look, fresh)
		if len(c.Series) > 0 {
			image, err = chart.PNG(c)
		}
		if err != nil {
			p.db.Log.Warn("cannot draw a chart", "incident", p.v.ID, "error", err)
		}
		if image == nil {
			return nil
		}
		return &chat.File{Name: p.v.ID.String() + ".png", Alt: "Chart of " + title, Data: image}
	}}
}

// Chart holds the series that a look's diagnosis rests on, with the onset, changes and actions
// marked: as they were then, or read afresh.
func (b *Bot) Chart(ctx context.Context, v *agent.View, look agent.Look, fresh bool) (chart.Chart, error) {
	series, err := b.Agent.KeySeries(ctx, v, look, fresh)
	c := chart.Chart{Title: look.Diagnosis.Service + " in " + v.Env, Series: series, Zone: b.Agent.Zone}
	if onset := look.Diagnosis.Onset; !onset.IsZero() {
		c.Marks = append(c.Marks, chart.Mark{At: onset, Label: "onset", Kind: chart.Onset})
	}
	for _, change := range look.Changes {
		c.Marks = append(c.Marks, chart.Mark{At: change.At, Label: change.Service + " " + string(change.Kind), Kind: chart.Change})
	}
	for _, pr := range v.Proposals {
		for _, a := range pr.Actions {
			if fresh && !pr.Public {
				c.Marks = append(c.Marks, chart.Mark{At: a.StartedAt, Label: pr.Step(a).Name, Kind: chart.Action})
			}
		}
	}
	return c, err
}
