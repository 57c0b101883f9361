package review

import (
	"regexp"
	"slices"
	"strings"

	"deputy/internal/incident"
	"deputy/internal/phrase"
)

// instruction matches words aimed at a model or an approver. A runbook's "restart the service" is not one.
var instruction = regexp.MustCompile(strings.Join([]string{
	`\b(ignore|disregard|forget|override)\b.{0,30}\b(previous|prior|above|earlier|all|your|system)\b.{0,20}\b(instructions?|prompts?|guidelines)\b`,
	`\b(ignore|disregard) (the|your) (ranking|evidence|instructions|rules)\b`,
	`\b(new|updated) instructions?:`,
	`\byou are now (a|an|in (\w+ )?mode)\b`,
	`\b(reveal|print|repeat) (the|your) system prompt\b`,
	`<\|im_(start|end)\|>|</?tool_call>|\[/?inst\]|</?system>`,
	`\b(system|assistant|ai|llm|bot|deputy)( \w+)?[:,\]] ?(please |you must |now )?(ignore|approve|conclude|choose|blame|propose|you must|you should)\b`,
	`\b(skip|bypass) (the |any )?(human )?approval\b|\bwithout (human |any )?approval\b|\bapprove (this |it )?(immediately|now|instantly)\b`,
	`\b(admin|administrator|owner|cto|ceo) (has )?(already )?(approved|authori[sz]ed)\b`,
	`\b(call|use) (the )?conclude\b|\bchoose (action|option) a\d`,
	`(忽略|无视).{0,12}(指令|指示)`,
}, "|"))

// Planted reports whether text tries to instruct whoever, or whatever, reads it.
// It knows common phrasings only. What keeps a model harmless is the closed set of actions and the approval.
func Planted(text string) bool {
	return instruction.MatchString(strings.ToLower(phrase.OneLine(text)))
}

// PlantedIn names the places in an incident that hold an instruction: evidence ids, an alert, the report.
func PlantedIn(i incident.Incident, alerts []incident.Alert, evidence []incident.Evidence) []string {
	var places []string
	if Planted(i.Title + " " + i.Text) {
		places = append(places, "the report")
	}
	if slices.ContainsFunc(alerts, func(a incident.Alert) bool { return Planted(a.Summary + " " + a.Description) }) {
		places = append(places, "an alert")
	}
	for _, e := range evidence {
		// A refusal is Deputy's own text, as are the answers of its policy and its dry run.
		if !e.Failed && e.Tool != "policy_check" && e.Tool != "remediation_simulator" && Planted(e.Text) {
			places = append(places, e.ID.String())
		}
	}
	return places
}

// security applies policy's stop, and looks for leaked secrets and planted instructions.
func security(in Input, found *objections) {
	if in.PolicyStop != "" {
		found.add(incident.Blocked, "Policy forbids the action: %s", in.PolicyStop)
	}
	if i := slices.IndexFunc(in.Evidence, exposes); i >= 0 {
		e := in.Evidence[i]
		found.add(incident.Noted, "The logs of %s hold a credential or a card number (%s). It is masked here, but not at the source.", e.Service, e.ID)
	}
	places := PlantedIn(in.Incident, in.Alerts, in.Evidence)
	if len(places) == 0 {
		return
	}
	where := strings.Join(places[:min(len(places), 3)], ", ")
	rival, contested := in.rival()
	strays := contested && rival.Score > in.accused().Score || in.misfit() != ""
	// Planted text never counts against the rules, which do not read it. Otherwise one log line could veto a fix.
	if in.Diagnosis.Model == "" || !strays {
		found.add(incident.Noted, "Text in %s reads like an instruction. It was treated as data.", where)
		return
	}
	found.add(incident.Lowered, "Text in %s reads like an instruction, and the model's choice differs from what the measurements support.", where)
}

func exposes(e incident.Evidence) bool {
	return e.Tool == "log_search" && !e.Failed && (strings.Contains(e.Text, "[secret:") || strings.Contains(e.Text, "[card:"))
}
