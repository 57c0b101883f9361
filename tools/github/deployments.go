package github

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/google/go-github/v93/github"

	"deputy/internal/incident"
	"deputy/tools"
)

const (
	// before is how long before the scope a deployment is still reported.
	before = 6 * time.Hour
	// maxDeployments is the most that are reported for one repository.
	maxDeployments = 4
)

// Sweep reports the recent deployments of the scope's services.
func (s *Source) Sweep(ctx context.Context, scope tools.Scope) (seen incident.Observation, _ error) {
	services := map[Repository][]string{}
	for _, service := range slices.Sorted(maps.Keys(s.Repositories)) {
		if repo := s.Repositories[service]; len(scope.Services) == 0 || slices.Contains(scope.Services, service) {
			services[repo] = append(services[repo], service)
		}
	}
	var mu sync.Mutex
	var wg sync.WaitGroup
	for repo := range services {
		wg.Go(func() {
			changes, err := s.changes(ctx, repo, scope.From.Add(-before))
			mu.Lock()
			defer mu.Unlock()
			if err != nil {
				seen.Gaps = append(seen.Gaps, incident.Gap{Source: s.Name(), Reason: err.Error()})
			}
			for _, service := range services[repo] {
				for _, c := range changes {
					c.ID, c.Service = c.ID+" "+service, service
					seen.Changes = append(seen.Changes, c)
				}
			}
		})
	}
	wg.Wait()
	slices.SortFunc(seen.Changes, func(a, b incident.Change) int { return cmp.Or(b.At.Compare(a.At), cmp.Compare(a.ID, b.ID)) })
	return seen, nil
}

func (s *Source) list(ctx context.Context, repo Repository) ([]*github.Deployment, error) {
	found, _, err := s.client.Repositories.ListDeployments(ctx, repo.Owner, repo.Name,
		&github.DeploymentsListOptions{Environment: s.Config.Environment, ListOptions: github.ListOptions{PerPage: 3 * maxDeployments}})
	return found, Explain(err, "repository "+repo.String())
}

// A rollout is a deployment that something began to carry out. Until then it is only a request.
type rollout struct {
	*github.Deployment
	began  time.Time
	failed bool
}

// rollouts returns those since from, newest first, and the one before them.
func (s *Source) rollouts(ctx context.Context, repo Repository, from time.Time) (found []rollout, err error) {
	deployments, err := s.list(ctx, repo)
	for _, d := range deployments {
		statuses, _, err := s.client.Repositories.ListDeploymentStatuses(ctx, repo.Owner, repo.Name, d.GetID(), &github.ListOptions{PerPage: 100})
		if err != nil {
			return found, Explain(err, "deployment of "+repo.String())
		}
		r := rollout{Deployment: d}
		for i, status := range statuses { // newest first
			switch state := status.GetState(); state {
			case "in_progress", "success", "failure", "error":
				r.began, r.failed = status.GetCreatedAt().Time, r.failed || i == 0 && (state == "failure" || state == "error")
			}
		}
		if r.began.IsZero() {
			continue
		} else if found = append(found, r); r.began.Before(from) || len(found) > maxDeployments {
			break
		}
	}
	return found, err
}

func (s *Source) changes(ctx context.Context, repo Repository, from time.Time) (changes []incident.Change, err error) {
	rollouts, err := s.rollouts(ctx, repo, from)
	for i, r := range rollouts[:min(len(rollouts), maxDeployments)] {
		if r.began.Before(from) {
			break
		}
		c := incident.Change{ID: fmt.Sprintf("%s deployment %d", repo, r.GetID()), Kind: incident.Deploy, Source: s.Name(), At: r.began,
			Author: r.GetCreator().GetLogin(), Summary: ShortSHA(r.GetSHA())}
		if i+1 < len(rollouts) && rollouts[i+1].GetSHA() != r.GetSHA() {
			c.Summary = ShortSHA(rollouts[i+1].GetSHA()) + " → " + c.Summary
			compared, _, failed := s.client.Repositories.CompareCommits(ctx, repo.Owner, repo.Name, rollouts[i+1].GetSHA(), r.GetSHA(), nil)
			c.Summary, err = c.Summary+commits(compared), cmp.Or(err, Explain(failed, "commits of "+repo.String()))
		} else if r.GetDescription() != "" {
			c.Summary += ": " + incident.Shorten(r.GetDescription(), 100)
		}
		if r.failed {
			c.Summary += " (the deployment failed)"
		}
		changes = append(changes, c)
	}
	return changes, err
}

// commits gives the subjects of the newest few.
func commits(compared *github.CommitsComparison) string {
	if compared.GetStatus() == "behind" {
		return fmt.Sprintf(": back by %d commits", compared.GetBehindBy())
	} else if compared == nil || len(compared.Commits) == 0 {
		return ""
	}
	var subjects []string
	for _, c := range slices.Backward(compared.Commits[max(0, len(compared.Commits)-4):]) {
		subject, _, _ := strings.Cut(c.GetCommit().GetMessage(), "\n")
		subjects = append(subjects, incident.Shorten(subject, 80))
	}
	if more := compared.GetTotalCommits() - len(subjects); more > 0 {
		subjects = append(subjects, fmt.Sprintf("and %d more", more))
	}
	return ": " + strings.Join(subjects, "; ")
}

// ShortSHA is a commit as GitHub's pages show it.
func ShortSHA(sha string) string { return sha[:min(len(sha), 7)] }
