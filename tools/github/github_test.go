package github

import (
	"slices"
	"strings"
	"testing"
	"time"

	"deputy/internal/redact"
	"deputy/internal/remote"
	"deputy/internal/rig/githubtest"
	"deputy/tools"
)

func TestDeploymentsBecomeChanges(t *testing.T) {
	server, now := githubtest.New(t), time.Now()
	deploy := func(sha, subject, env string, ago time.Duration, statuses ...string) {
		server.Deployments = append(server.Deployments, githubtest.Deployment{SHA: strings.Repeat(sha, 40), Subject: subject, Environment: env, At: now.Add(-ago), Statuses: statuses})
	}
	deploy("1", "Old", "production", 72*time.Hour, "success", "inactive")
	deploy("2", "Add a cache", "staging", time.Hour, "success")
	deploy("3", "Shrink the pool", "production", 10*time.Minute, "queued", "in_progress", "success")
	deploy("1", "Old", "production", 5*time.Minute, "in_progress", "failure")
	deploy("4", "Never began", "production", time.Minute, "pending")
	sweep := func(token redact.Secret, repository string) (said []string) {
		s, err := New(Config{Endpoint: remote.Endpoint{URL: server.URL, Token: token}}, "production", map[string]string{"checkout": repository, "other": "acme/other"})
		if err != nil {
			t.Fatal(err)
		}
		seen, _ := s.Sweep(t.Context(), tools.Scope{Services: []string{"checkout"}, From: now.Add(-time.Hour)})
		for _, c := range seen.Changes {
			said = append(said, c.Service+" by "+c.Author+": "+c.Summary)
		}
		for _, g := range seen.Gaps {
			said = append(said, g.Reason)
		}
		return said
	}
	want := func(got []string, want ...string) {
		t.Helper()
		if !slices.Equal(got, want) {
			t.Errorf("got %q, want %q", got, want)
		}
	}
	for _, spelling := range []string{"acme/shop", " https://git.example.com/acme/shop/", "git@git.example.com:acme/shop.git"} {
		want(sweep(githubtest.Token, spelling), "checkout by sam: 3333333 → 1111111: back by 2 commits (the deployment failed)", "checkout by sam: 1111111 → 3333333: Shrink the pool; Add a cache")
	}
	want(sweep("expired", "acme/shop"), "GitHub does not accept sources.github.token. Renew it.")
	want(sweep(githubtest.Token, "acme/hidden"), "GitHub has no repository acme/hidden, or the token cannot see it.")
	server.Throttled = true
	want(sweep(githubtest.Token, "acme/shop"), "GitHub is limiting Deputy's requests. Try again later.")
}
