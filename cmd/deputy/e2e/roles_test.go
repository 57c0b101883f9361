package e2e

import (
	"strings"
	"testing"

	"deputy/internal/rig/deputytest"
	"deputy/internal/rig/pgtest"
)

func TestARoleIsNeverWiderThanWhatWasTyped(t *testing.T) {
	t.Parallel()
	in := deputytest.New(t, "database_url: "+pgtest.URL(t)+"\nenvironments: {staging: {aliases: stage, services: {checkout: {aliases: till}}}}")
	in.Run("people", "add", "dana")
	for _, limits := range [][]string{{"--service", ""}, {"--env= "}, {"--service", "a", "--service", "b"}, {"--service", "a,b"}} {
		if _, said, code := in.Try(append([]string{"roles", "grant", "dana", "owner"}, limits...)...); code == 0 || !strings.Contains(said, "one ") {
			t.Errorf("%q exited with %d: %s", limits, code, said)
		}
	}
	in.Run("roles", "grant", "dana", "owner", "--service", "Till", "--env", "stage")
	want(t, in.Run("roles", "list"), "dana  owner of checkout in staging ")
}
