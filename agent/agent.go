// Package agent is the workflow: intake, sweep, diagnosis, proposal, decision,
// action, verification and report.
//
// Each step is a job that reads its incident from Postgres and commits its
// result, its events and the next job together, so any replica can run any step
// and running one again is harmless. Each thing that a person can do is one
// method, which takes the actor and authorises inside its transaction. The
// package knows nothing of chat.
package agent

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/url"
	"strconv"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"deputy/agent/model"
	"deputy/agent/rank"
	"deputy/agent/review"
	"deputy/agent/runbook"
	"deputy/internal/audit"
	"deputy/internal/incident"
	"deputy/internal/store"
	"deputy/policy"
	"deputy/tools/action"
)

// Config holds the workflow's sections of the configuration.
type Config struct {
	Intake    Intake         `yaml:"intake"`
	Verify    Verify         `yaml:"verify"`
	Runbooks  runbook.Config `yaml:"runbooks"`
	Retention Retention      `yaml:"retention"`
	// Timezone is the team's, by IANA name, for cards and postmortems. The default is UTC.
	Timezone string `yaml:"timezone"`
	// PublicURL is where people reach the console. Without it, messages carry no links to it.
	PublicURL string `yaml:"public_url"`
}

// Parts are what an Agent is made of. Only DB and Policy are required.
type Parts struct {
	Config
	DB           *store.Store
	Policy       *policy.Policy
	Environments []*Environment
	Model        model.Model
	// Budget holds the model's deadline and caps. A zero cap is no cap.
	Budget    model.Config
	Pager     Pager
	Publisher *action.Publisher
	Embedder  model.Embedder
	// ReadPDF is a part because its library is large. Without it, a PDF is refused.
	ReadPDF runbook.PDFReader
	Drill   Drill
	// Rank and Review default to their packages'. The evaluation replaces them, to measure what each earns.
	Rank   func(rank.Input) incident.Ranking
	Review func(review.Input) incident.Diagnosis
}

// An Agent runs the workflow on one replica.
type Agent struct {
	Parts
	People policy.People
	Zone   *time.Location

	inbox    *inbox
	drill    *Environment
	ignore   []matchers
	watchers []string
	// programs are compiled checks, by digest; refusedBooks, the digest of each synced file that was refused.
	programs, refusedBooks sync.Map
}

// The kinds of job. The subject of most is an incident's number.
const (
	jobCorrelate   = "correlate"
	jobPrune       = "prune"
	jobDetails     = "details"
	jobInvestigate = "investigate"
	jobRelook      = "relook"
	jobNext        = "next"
	jobRevise      = "revise"
	jobAnswer      = "answer"
	jobWatch       = "watch"
	jobPager       = "pager"
	jobBriefPage   = "brief page" // takes an event's id and a page's
	jobRemind      = "remind"     // these three take a proposal's id
	jobExecute     = "execute"
	jobVerify      = "verify"
)

// New checks the parts and registers the workflow's jobs.
func New(p Parts) (*Agent, error) {
	p.Intake.fill()
	if err := p.Verify.fill(); err != nil {
		return nil, err
	}
	if days := p.Retention.EvidenceDays; days < 0 || days > 36500 {
		return nil, errors.New("retention.evidence_days must be from 1 to 36500; leave it out to keep everything")
	}
	if p.Rank == nil {
		p.Rank = rank.Rank
	}
	if p.Review == nil {
		p.Review = review.Review
	}
	if u, err := url.Parse(p.PublicURL); p.PublicURL != "" && (err != nil || u.Host == "" || u.Scheme != "http" && u.Scheme != "https" || u.RawQuery+u.Fragment != "") {
		return nil, fmt.Errorf("public_url %q must be an address like https://deputy.example.com", p.PublicURL)
	}
	a := &Agent{Parts: p, People: policy.People{DB: p.DB, Spell: Spelling(p.Environments)}, inbox: newInbox()}
	var err error
	if a.Zone, err = time.LoadLocation(p.Timezone); err != nil {
		return nil, fmt.Errorf("timezone %q is unknown; use a name like Europe/Berlin", p.Timezone)
	}
	if a.ignore, err = parseIgnore(p.Intake.Ignore); err != nil {
		return nil, err
	}
	for _, env := range p.Environments {
		env.Name = incident.EnvName(env.Name)
		if err := a.prepare(env, p.Publisher); err != nil {
			return nil, fmt.Errorf("environment %s: %w", env.Name, err)
		}
	}
	if err := cmp.Or(checkAliases(p.Environments), p.Policy.CheckSpelling(a.People.Spell)); err != nil {
		return nil, err
	}
	if err := a.prepareDrill(); err != nil {
		return nil, fmt.Errorf("the drill: %w", err)
	}
	p.DB.Handle(
		audit.Sealer(p.DB),
		store.Kind{Name: jobCorrelate, Queue: store.Steps, Run: a.correlate, Standing: true},
		store.Kind{Name: jobPrune, Queue: store.Steps, Run: a.prune, Standing: true},
		store.Kind{Name: jobDetails, Queue: store.Reads, Run: a.fetchDetails, Standing: true},
		store.Kind{Name: jobInvestigate, Queue: store.Reads, Run: a.step(a.investigate)},
		store.Kind{Name: jobRelook, Queue: store.Steps, Run: PerIncident(a.relook)},
		store.Kind{Name: jobNext, Queue: store.Reads, Run: a.step(a.offerNext)},
		store.Kind{Name: jobRevise, Queue: store.Model, Run: PerIncident(a.revise)},
		store.Kind{Name: jobAnswer, Queue: store.Model, Run: PerIncident(a.answer)},
		store.Kind{Name: jobWatch, Queue: store.Steps, Run: PerIncident(a.watch)},
		store.Kind{Name: jobPager, Queue: store.Reads, Run: PerIncident(a.tellPager)},
		store.Kind{Name: jobBriefPage, Queue: store.Reads, Run: a.briefPage},
		store.Kind{Name: jobRemind, Queue: store.Steps, Run: a.remind},
		store.Kind{Name: jobExecute, Queue: store.Acts, Run: a.execute},
		store.Kind{Name: jobVerify, Queue: store.Acts, Run: a.verify},
	)
	p.DB.Handle(a.knowledgeJobs()...)
	return a, nil
}

// Watch has a kind of job run, on the incident, after each change to one. Call it before Run.
func (a *Agent) Watch(kind string) { a.watchers = append(a.watchers, kind) }

// PerIncident adapts a job whose subject is an incident.
func PerIncident(run func(context.Context, incident.ID) (time.Time, error)) func(context.Context, string) (time.Time, error) {
	return func(ctx context.Context, subject string) (time.Time, error) {
		id, err := strconv.ParseInt(subject, 10, 64)
		if err != nil {
			return time.Time{}, err
		}
		return run(ctx, incident.ID(id))
	}
}

// maxAttempts is how often a step may fail or crash before a person is called instead.
const maxAttempts = 6

func (a *Agent) step(run func(context.Context, incident.ID) error) func(context.Context, string) (time.Time, error) {
	return PerIncident(func(ctx context.Context, id incident.ID) (time.Time, error) {
		if store.Attempt(ctx) <= maxAttempts {
			return time.Time{}, run(ctx, id)
		}
		return time.Time{}, a.edit(ctx, id, func(e *edit) error {
			if e.inc.State == incident.Investigating {
				e.escalate("Deputy's investigation keeps failing. Its log has the cause.", true)
			}
			return nil
		})
	})
}

// Run works until ctx ends, and then finishes what is in hand.
func (a *Agent) Run(ctx context.Context) error {
	if err := a.vetTools(ctx); err != nil {
		return err
	}
	// What an older version could not correlate gets another chance.
	if _, err := a.DB.DB.ExecContext(ctx, `UPDATE inbox SET state = 'ready' WHERE state = 'parked'`); err != nil && ctx.Err() == nil {
		a.DB.Log.Warn("parked deliveries stay parked until the next start", "error", err)
	}
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error { return a.DB.Work(ctx) })
	group.Go(func() error { a.wakeCorrelator(ctx); return nil })
	group.Go(func() error { a.KeepMapping(ctx); return nil })
	if err := group.Wait(); !errors.Is(err, context.Canceled) {
		return err
	}
	return nil
}

// Settle waits until everything received has been worked as far as it can be without time passing.
func (a *Agent) Settle(ctx context.Context) error {
	if err := a.DB.Wake(ctx, store.Job{Kind: jobDetails}, store.Job{Kind: jobCorrelate}); err != nil {
		return err
	}
	return a.DB.Settle(ctx)
}

// Verify says how recovery is judged.
type Verify struct {
	// Hold is how long the criteria must hold without a break. The default is 2m.
	Hold time.Duration `yaml:"hold"`
	// Timeout is how long they get to begin holding. The default is 10m.
	Timeout time.Duration `yaml:"timeout"`
}

func (v *Verify) fill() error {
	v.Hold, v.Timeout = cmp.Or(v.Hold, 2*time.Minute), cmp.Or(v.Timeout, 10*time.Minute)
	if v.Hold < 0 || v.Timeout < 0 {
		return errors.New("verify: hold and timeout cannot be negative")
	}
	return nil
}

// Every is the time between two readings.
func (v Verify) Every() time.Duration {
	return min(max(v.Hold/4, 200*time.Millisecond), 10*time.Second)
}
