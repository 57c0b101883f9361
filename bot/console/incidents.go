package console

import (
	"cmp"
	"net/http"
	"slices"
	"strings"
	"time"

	"deputy/agent"
	"deputy/bot"
	"deputy/bot/chart"
	"deputy/bot/chat"
	"deputy/internal/incident"
)

const (
	pageSize = 50
	// traceSize bounds an incident's page. Its audit page has the rest.
	traceSize = 150
)

func (c *console) incidents(v *visit) error {
	f, err := agent.ParseFilter(v.field("state"), v.field("severity"), v.field("kind"))
	if err != nil {
		return err
	}
	if f.Before, err = v.incidentID("before"); err != nil {
		return err
	}
	f.Env, f.Service, f.Limit = v.field("env"), v.field("service"), pageSize
	found, err := c.agent.Incidents(v.Context(), v.actor, f)
	if err != nil {
		return err
	}
	return v.show(incidentsPage(v, found, c.environments()))
}

func (c *console) environments() (names []string) {
	for _, env := range c.agent.Environments {
		names = append(names, env.Name)
	}
	return names
}

func (c *console) open(v *visit) error {
	inc, err := c.agent.Open(v.Context(), v.actor, agent.Report{Text: v.field("text"), Env: v.field("env"), Service: v.field("service"), Severity: v.field("severity")})
	if err != nil {
		return err
	}
	return v.tell(pathOf(inc.ID), notice{Text: "Opened " + inc.ID.String() + "."})
}

func pathOf(id incident.ID) string { return "/incidents/" + id.String() }

func (c *console) view(v *visit) (*agent.View, error) {
	id, err := v.incidentID("id")
	if err != nil {
		return nil, err
	}
	return c.agent.Incident(v.Context(), v.actor, id)
}

// A story is everything on an incident's page.
type story struct {
	*agent.View
	bot.Sheet
	Graph graph
	// Trace is oldest first.
	Trace []incident.Event
}

func (c *console) incident(v *visit) error {
	view, err := c.view(v)
	if err != nil {
		return err
	}
	edges, err := c.agent.Edges(v.Context(), v.actor, view.ID)
	if err != nil {
		return err
	}
	trace, err := c.agent.Events(v.Context(), v.actor, agent.EventFilter{Incident: view.ID, Limit: traceSize})
	if err != nil {
		return err
	}
	slices.Reverse(trace)
	return v.show(incidentPage(v, story{view, c.bot.Sheet(view, v.me), drawGraph(view, edges), trace}))
}

// evidence splits what the diagnosis cites from the rest.
func (s story) evidence() (cited, rest []incident.Evidence) {
	var ids []incident.EvidenceID
	if look := s.LastLook(); look != nil {
		for _, claim := range look.Diagnosis.Claims {
			ids = append(ids, claim.Evidence...)
		}
	}
	for _, e := range s.Evidence {
		if slices.Contains(ids, e.ID) {
			cited = append(cited, e)
		} else {
			rest = append(rest, e)
		}
	}
	return cited, rest
}

// current reports whether a proposal belongs at the top of the page.
func (s story) current(p bot.Offered) bool {
	return p.State.Live() || p.Proposal == s.LastFix() && p.State != agent.Superseded
}

// chartPath changes with each reading of verification, so that the browser draws it again. It is empty if there is nothing to draw.
func (s story) chartPath() string {
	look := s.LastLook()
	if look == nil {
		return ""
	} else if _, metrics := look.KeyMetrics(); len(metrics) == 0 {
		return ""
	}
	at := look.At
	if fix := s.LastFix(); fix != nil && fix.ReadAt.After(at) {
		at = fix.ReadAt
	}
	return pathOf(s.ID) + "/chart.svg?at=" + at.UTC().Format("20060102T150405")
}

// chart reads afresh once an action has run, while the sources' window still covers it. Otherwise it shows what the diagnosis saw.
func (c *console) chart(v *visit) error {
	view, err := c.view(v)
	if err != nil {
		return err
	}
	look, fix := view.LastLook(), view.LastFix()
	if look == nil {
		return incident.NotFound("%s has no diagnosis yet.", view.ID)
	}
	drawn, err := c.bot.Chart(v.Context(), view, *look, fix != nil && len(fix.Actions) > 0 && v.now.Sub(fix.StateAt) < time.Hour)
	if err != nil {
		return err
	}
	picture, err := chart.SVG(drawn)
	if err != nil {
		return err
	}
	v.w.Header().Set("Content-Security-Policy", "default-src 'none'; style-src 'unsafe-inline'; frame-ancestors 'none'; sandbox")
	v.send(http.StatusOK, "image/svg+xml", picture)
	return nil
}

func (c *console) postmortem(v *visit) error {
	view, err := c.view(v)
	if err != nil {
		return err
	}
	v.w.Header().Set("Content-Disposition", `attachment; filename="`+view.ID.String()+`-postmortem.md"`)
	v.send(http.StatusOK, "text/markdown; charset=utf-8", []byte(c.agent.Postmortem(view)))
	return nil
}

func (c *console) say(v *visit) error {
	id, err := v.incidentID("id")
	if err != nil {
		return err
	}
	if v.field("as") == "note" {
		return v.done("Noted.", c.agent.Note(v.Context(), v.actor, id, v.field("text")))
	}
	return v.done("Looking into it. The answer will show on this page.", c.agent.Ask(v.Context(), v.actor, id, v.field("text")))
}

// valuePrefix keeps the fields of a card's form apart from the console's own.
const valuePrefix = "value."

// press takes a card's button, menu or form. A reply that asks for more is a page of its own.
func (c *console) press(v *visit) error {
	r := chat.Request{Kind: chat.Click, Verb: v.field("verb"), Target: v.field("target"), Text: v.field("choice"), Values: map[string]string{}}
	for field := range v.PostForm {
		if name, ok := strings.CutPrefix(field, valuePrefix); ok {
			r.Kind, r.Values[name] = chat.Submit, v.field(field)
		}
	}
	reply, err := c.bot.Press(v.Context(), v.actor, r)
	if err != nil {
		return err
	}
	card := cmp.Or(reply.Card, new(chat.Card))
	if reply.Form != nil || len(card.Menus) > 0 {
		return v.show(askPage(v, *card, reply.Form))
	}
	var said []string
	for _, block := range card.Blocks {
		for _, line := range block.Lines {
			said = append(said, line.Text())
		}
	}
	return v.tell(v.back(), notice{strings.Join(said, " "), card.Buttons})
}

func (c *console) approvals(v *visit) error {
	found, err := c.agent.Approvals(v.Context(), v.actor, v.field("after"), pageSize)
	if err != nil {
		return err
	}
	var offers []bot.Offered
	for _, a := range found {
		offers = append(offers, c.bot.Offer(a))
	}
	return v.show(approvalsPage(v, offers))
}
