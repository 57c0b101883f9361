package agent

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"deputy/agent/diagnose"
	"deputy/agent/memory"
	"deputy/agent/runbook"
	"deputy/internal/incident"
	"deputy/internal/phrase"
	"deputy/internal/store"
	"deputy/tools"
)

// The tools that runbook sections and lessons are filed under.
const (
	runbookTool = "search_knowledge"
	lessonTool  = "lesson"
)

const (
	jobLearn = "learn"
	jobEmbed = "embed runbooks"
	jobSync  = "sync runbooks"
)

func (a *Agent) knowledgeJobs() []store.Kind {
	kinds := []store.Kind{
		{Name: jobLearn, Queue: store.Steps, Run: PerIncident(a.learn)},
		{Name: jobEmbed, Queue: store.Model, Run: a.keepEmbedded, Standing: a.Embedder != nil},
	}
	if a.Runbooks.Dir != "" {
		kinds = append(kinds, store.Kind{Name: jobSync, Queue: store.Reads, Run: a.syncRunbooks, Standing: true})
	}
	return kinds
}

type knowledgeSearch struct {
	Text string `json:"text" jsonschema:"a symptom or an alert's name"`
}

func (a *Agent) searchKnowledge() tools.Tool {
	return tools.New(runbookTool, "Search the team's runbooks.", func(ctx context.Context, _ tools.Scope, in knowledgeSearch) (r tools.Result, err error) {
		if r.Query, err = checkText("search", in.Text); err != nil {
			return r, err
		}
		found, err := runbook.Search(ctx, a.DB.DB, r.Query, 3, a.embedQuery(ctx, r.Query, nil))
		var texts []string
		for _, section := range found {
			texts = append(texts, sectionEvidence(section).Text)
		}
		r.Source, r.Text = "runbooks", cmp.Or(strings.Join(texts, "\n"), "No runbook matches.")
		return r, err
	})
}

func sectionEvidence(r runbook.Result) incident.Evidence {
	return incident.Evidence{Tool: runbookTool, Origin: incident.Origin{Source: r.Name},
		Text: fmt.Sprintf("Runbook %s, section %s: %s", r.Name, r.Section, phrase.OneLine(r.Text))}
}

// describeCase is what an incident says of itself, which checks match and search starts from.
func describeCase(inc incident.Incident, alerts []incident.Alert) string {
	said := []string{cmp.Or(inc.Text, inc.Title)}
	for _, al := range alerts[:min(len(alerts), 3)] {
		said = append(said, al.Name, al.Summary, al.Description)
	}
	return strings.Join(distinct(said, 10), "\n")
}

func selectingKeys(alerts []incident.Alert) []string {
	var links, names []string
	for _, al := range alerts {
		links, names = append(links, runbook.Linked(al.RunbookURL)...), append(names, al.Name)
	}
	return runbook.Keys(append(links, names...)...)
}

// A retrieval finds an incident's runbook while its sources are swept.
type retrieval struct {
	found       []runbook.Result
	err         error
	swept, done chan struct{}
}

func (a *Agent) retrieve(ctx context.Context, inc incident.Incident, alerts []incident.Alert) *retrieval {
	r := &retrieval{swept: make(chan struct{}), done: make(chan struct{})}
	go func() {
		defer close(r.done)
		r.found, r.err = a.findRunbook(ctx, describeCase(inc, alerts), selectingKeys(alerts), r.swept)
	}()
	return r
}

// wait stops waiting for the embedding model, so that it never delays the first card.
func (r *retrieval) wait() ([]runbook.Result, error) {
	close(r.swept)
	<-r.done
	return r.found, r.err
}

// A search's best is cited only if it is this close: every library has a best, even one with nothing on the subject.
const (
	leastMatch      = 0.4
	leastSimilarity = 0.6
)

func (a *Agent) findRunbook(ctx context.Context, text string, keys []string, enough <-chan struct{}) ([]runbook.Result, error) {
	names, err := runbook.Selected(ctx, a.DB.DB, keys)
	if err != nil {
		return nil, err
	} else if len(names) > 0 {
		return runbook.Advice(ctx, a.DB.DB, names[0])
	}
	found, err := runbook.Search(ctx, a.DB.DB, text, 1, a.embedQuery(ctx, text, enough))
	if err != nil || len(found) == 0 || found[0].Match < leastMatch && found[0].Similarity < leastSimilarity {
		return nil, err
	}
	advice, err := runbook.Advice(ctx, a.DB.DB, found[0].Name)
	return append(found, slices.DeleteFunc(advice, func(r runbook.Result) bool { return r.Text == found[0].Text })...), err
}

// inform adds what the team knows to a case: the verdicts of checks, runbook sections and lessons.
func (a *Agent) inform(ctx context.Context, env *Environment, facts *Facts, r *retrieval) error {
	if err := a.check(ctx, env, facts); err != nil {
		return err
	}
	c := &facts.Case
	sections, err := r.wait()
	if err == nil && len(c.Verdicts) > 0 {
		sections, err = runbook.Advice(ctx, a.DB.DB, c.Verdicts[0].Runbook)
	}
	if err != nil {
		return fmt.Errorf("search the runbooks: %w", err)
	}
	known, err := a.recall(ctx, c)
	if err != nil {
		return fmt.Errorf("recall lessons: %w", err)
	}
	for _, section := range sections {
		known = append(known, sectionEvidence(section))
	}
	known, err = ledger{a, c.Incident.ID}.Record(ctx, known...)
	c.Context = append(c.Context, known...)
	return err
}

// recall marks each fix with its latest outcome in a similar incident, and returns the lessons to cite.
func (a *Agent) recall(ctx context.Context, c *diagnose.Case) (cited []incident.Evidence, err error) {
	cue := memory.Cue{Env: c.Incident.Env, Incident: c.Incident.ID, Signature: memory.SignatureOf(*c)}
	cue.Services = distinct(append([]string{cue.Service}, c.Incident.Services...), 5)
	stems, err := runbook.Stems(ctx, a.DB.DB, strings.Join(cue.Services, " ")+" "+describeCase(c.Incident, c.Alerts))
	if err != nil {
		return nil, err
	}
	cue.Stems = distinct(stems[0], 100)
	lessons, err := memory.Recall(ctx, a.DB.DB, cue)
	told := map[string]bool{}
	for _, l := range lessons {
		text := fmt.Sprintf("Lesson %d: %s", l.ID, l)
		if l.Incident != 0 {
			if told[l.Fix] {
				continue
			}
			told[l.Fix], text = true, fmt.Sprintf("Lesson %d: the same signs as in %s", l.ID, l)
		}
		for i, option := range c.Options {
			if memory.FixOf(option.Plan) == l.Fix {
				c.Options[i].Tried = map[bool]incident.Tried{true: incident.HeldBefore, false: incident.FailedBefore}[l.Held]
			}
		}
		if len(cited) < 3 || l.Incident == 0 {
			cited = append(cited, incident.Evidence{Tool: lessonTool, Text: text, Origin: incident.Origin{Source: "lessons"}})
		}
	}
	return cited, err
}
