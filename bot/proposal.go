package bot

import (
	"fmt"
	"strings"

	"deputy/agent"
	"deputy/bot/chat"
	"deputy/internal/incident"
	"deputy/tools"
)

// proposal is the approval card. Code writes it from the fields that will run, never from the model's prose.
func (p painter) proposal(pr *agent.Proposal) chat.Card {
	state := string(pr.State)
	card := chat.Card{Title: fmt.Sprintf("%s%s: %s", strings.ToUpper(state[:1]), state[1:], pr.Name()), Tone: proposalTone(pr.State)}
	if pr.State == agent.Superseded {
		card.Blocks = blocks(footnote(pr.Detail), p.where())
		return card
	}
	spelled := agent.Spell(pr.Plan)
	steps := chat.Block{Kind: chat.Preformatted, Heading: "Runs once", Lines: lines(spelled.Steps), Whole: true}
	undo := chat.Block{Kind: chat.Preformatted, Heading: "Undo, if it does not help", Lines: lines(spelled.Undo), Whole: true}
	if pr.State != agent.Pending {
		if card.Blocks = blocks(steps, p.progress(pr), p.where("risk "+pr.Needs.Risk.Level())); pr.State.Live() {
			card.Blocks = blocks(steps, undo, p.progress(pr), p.where("risk "+pr.Needs.Risk.Level()))
		}
		card.Buttons = p.afterwards(pr)
		return card
	}
	card.Title = fmt.Sprintf("Approve %s in %s?", pr.Name(), pr.Env)
	by := "proposed by Deputy"
	if pr.Requester != "" {
		by = "proposed by " + pr.Requester
	}
	card.Blocks = blocks(paragraphs(pr.About), steps, undo, p.terms(pr, spelled), p.where(by, "expires "+p.clock(pr.ExpiresAt)))
	card.Buttons = []chat.Button{
		{Label: "Approve", Verb: verbApprove, ID: pr.ID, Tone: chat.Good, Confirm: fmt.Sprintf("Run %s in %s?", incident.Shorten(pr.Name(), 150), pr.Env)},
		{Label: "Reject", Verb: verbReject, ID: pr.ID, Tone: chat.Alarm},
	}
	return card
}

func proposalTone(s agent.ProposalState) chat.Tone {
	switch s {
	case agent.Recovered, agent.Published:
		return chat.Good
	case agent.Failed, agent.Unknown, agent.Unhelpful, agent.Undone:
		return chat.Alarm
	case agent.Rejected, agent.Expired, agent.Superseded, agent.Withdrawn:
		return chat.Neutral
	}
	return chat.Caution
}

func (p painter) terms(pr *agent.Proposal, spelled agent.Spelled) chat.Block {
	var block chat.Block
	add := func(label, text string) { block.Lines = append(block.Lines, labelled(label, text)) }
	if risk := pr.Needs.Risk; len(risk.Reasons) > 0 {
		add("Risk", fmt.Sprintf("%s, %d of 100 (%s)", risk.Level(), risk.Score, strings.Join(risk.Reasons, "; ")))
	} else {
		add("Risk", risk.Level())
	}
	if len(spelled.Criteria) > 0 {
		means := strings.Join(spelled.Criteria, " and ")
		if hold := p.Agent.Verify.HoldFor(pr.Plan); hold > 0 {
			means += ", for " + incident.Span(hold)
		}
		add("Recovery means", means)
	} else if !pr.Public {
		add("Recovery", "Deputy cannot verify it, and will ask you.")
	}
	if pr.DryRun != "" {
		add("Dry run", pr.DryRun)
	}
	if len(pr.Decisions) > 0 {
		add("Approved by", pr.Approvers())
	}
	block.Lines = append(block.Lines, p.needs(pr))
	return block
}

// needs says what approval is lacking, and mentions those who can give it and nobody else.
func (p painter) needs(pr *agent.Proposal) chat.Line {
	people, lacking := p.Agent.Awaited(p.v, pr)
	line := labelled("Needs", strings.Join(lacking, " and "))
	if len(people) == 0 {
		return append(line, chat.T(". Nobody can give that yet: an admin must grant the role."))
	}
	return append(append(line, chat.T(" · ")), p.mentions(people)...)
}

func (p painter) progress(pr *agent.Proposal) chat.Block {
	var texts []string
	if names := pr.Approvers(); names != "" {
		texts = append(texts, fmt.Sprintf("Approved by %s at %s.", names, p.clock(pr.Decisions[len(pr.Decisions)-1].At)))
	}
	for _, a := range pr.Actions {
		texts = append(texts, fmt.Sprintf("%s: %s.", incident.Shorten(pr.Step(a).String(), 120), a.State))
	}
	switch {
	case pr.State != agent.Verifying:
		texts = append(texts, pr.Detail)
	case pr.Health == tools.Healthy:
		texts = append(texts, "Healthy now. That must hold for "+incident.Span(p.Agent.Verify.Hold)+".")
	case pr.Detail != "":
		texts = append(texts, "Not healthy yet: "+pr.Detail)
	}
	return bullets("", texts)
}

func (p painter) afterwards(pr *agent.Proposal) []chat.Button {
	current := pr.Public || pr == p.v.LastFix() && p.v.State == incident.NeedsPerson
	switch {
	case current && pr.Renewable():
		return []chat.Button{{Label: "Propose again", Verb: verbRenew, ID: pr.ID}}
	case current && pr.State == agent.Unverified:
		return []chat.Button{{Label: "It recovered", Verb: verbConfirm, ID: pr.ID, Tone: chat.Good}}
	}
	return nil
}
