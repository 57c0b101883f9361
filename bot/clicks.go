package bot

import (
	"context"
	"strconv"
	"strings"

	"deputy/bot/chat"
	"deputy/internal/incident"
)

// The verbs of buttons, menus and forms. Messages in chat outlive releases, so these keep their meaning.
const (
	verbApprove     = "approve"
	verbReject      = "reject"
	verbAskReason   = "ask-reason"
	verbReason      = "reason"
	verbRenew       = "renew"
	verbConfirm     = "confirm"
	verbTake        = "take"
	verbResolve     = "resolve"
	verbEvidence    = "evidence"
	verbInvestigate = "investigate"
	verbRight       = "right"
	verbWrong       = "wrong"
	verbAskTruth    = "ask-truth"
	verbTruth       = "truth"
	verbAskFix      = "ask-fix"
	verbFix         = "fix"
	verbPickService = "pick-service"
	verbPickAction  = "pick-action"
	verbArguments   = "arguments"
	verbPickOpen    = "pick-open"
	verbOpen        = "open"
)

// askFor opens a form with one field, named text.
func askFor(title, label, verb, id string) chat.Reply {
	return chat.Reply{Form: &chat.Form{Title: title, Verb: verb, ID: id, Submit: "Save", Fields: []chat.Field{{Name: "text", Label: label, Long: true}}}}
}

// offer confirms what was done, with a button to say more.
func offer(text, label, verb, id string) chat.Reply {
	return show(chat.Card{Blocks: blocks(paragraphs(text)), Buttons: []chat.Button{{Label: label, Verb: verb, ID: id}}})
}

func (b *Bot) click(ctx context.Context, r *request) (chat.Reply, error) {
	a, text := b.Agent, r.Values["text"]
	switch r.Verb {
	case verbApprove:
		lacking, err := a.Approve(ctx, r.actor, r.Target)
		if len(lacking) > 0 {
			return say("Your approval is counted. It still needs " + strings.Join(lacking, " and ") + "."), err
		}
		return say("Approved. The card will show how it goes."), err
	case verbReject:
		return offer("Rejected, and nothing was changed. Deputy will offer the next candidate if it has one.", "Give a reason", verbAskReason, r.Target),
			a.Reject(ctx, r.actor, r.Target, "")
	case verbAskReason:
		return askFor("Why not?", "Reason", verbReason, r.Target), nil
	case verbReason:
		return say("The reason is on the record."), a.ExplainRejection(ctx, r.actor, r.Target, text)
	case verbRenew:
		return say("A fresh proposal is on its way."), a.ProposeAgain(ctx, r.actor, r.Target)
	case verbConfirm:
		return say("Recorded on your word."), a.Confirm(ctx, r.actor, r.Target)
	case verbPickOpen:
		return askFor("Open an incident", "What is wrong?", verbOpen, r.Text), nil
	case verbOpen:
		return b.openPicked(ctx, r)
	}
	return b.clickOnIncident(ctx, r)
}

// clickOnIncident takes the verbs whose id is an incident, with a detail after a slash.
func (b *Bot) clickOnIncident(ctx context.Context, r *request) (chat.Reply, error) {
	name, detail, _ := strings.Cut(r.Target, "/")
	id, _ := incident.ParseID(name) // 0 is then not found
	look, _ := strconv.Atoi(detail)
	a, text := b.Agent, r.Values["text"]
	switch r.Verb {
	case verbTake:
		return b.take(ctx, r, id, "")
	case verbResolve:
		return b.resolve(ctx, r, id, "")
	case verbEvidence:
		return b.view(ctx, r, id, painter.evidence)
	case verbInvestigate:
		return say("Looking again."), a.Investigate(ctx, r.actor, id)
	case verbRight:
		return say("Marked right."), a.Feedback(ctx, r.actor, id, look, true, "")
	case verbWrong:
		return offer("Marked wrong.", "Say what it was", verbAskTruth, r.Target), a.Feedback(ctx, r.actor, id, look, false, "")
	case verbAskTruth:
		return askFor("The real cause", "What was it?", verbTruth, r.Target), nil
	case verbTruth:
		return say("The correction is on the record."), a.Feedback(ctx, r.actor, id, look, false, text)
	case verbAskFix:
		return askFor("What fixed it?", "What fixed it", verbFix, r.Target), nil
	case verbFix:
		return say("That is on the record."), a.FixedBy(ctx, r.actor, id, text)
	case verbPickService:
		return b.pickAction(ctx, r, id, r.Text)
	case verbPickAction:
		return b.proposePicked(ctx, r, id, r.Text)
	case verbArguments:
		return b.proposePicked(ctx, r, id, detail)
	}
	return chat.Reply{}, incident.Invalid("Deputy does not know that button.")
}
