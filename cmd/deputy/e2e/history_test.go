package e2e

import (
	"encoding/json"
	"fmt"
	"regexp"
	"strings"
	"testing"
	"time"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"deputy/agent"
	"deputy/internal/rig/bottest"
	"deputy/internal/rig/deputytest"
	"deputy/internal/rig/pgtest"
)

// finished leaves a recovered incident in a database, and gives the binary that and nothing else.
func finished(t *testing.T) (*bottest.World, *deputytest.Install) {
	w := bottest.New(t)
	w.Break()
	w.Click("ray", "Approve")
	w.Click("dana", "Approve")
	w.Pass(2 * time.Minute)
	w.Stop()
	return w, deputytest.New(t, "database_url: "+w.URL)
}

func TestReplayRerunAndExportNeedOnlyTheDatabase(t *testing.T) {
	t.Parallel()
	w, in := finished(t)
	want(t, in.Run("replay", "inc-1"), "INC-1: ", "from metric_probe", "ray could not approve", "dana approved", "the service recovered")
	want(t, in.Run("replay", "1", "--rerun"), "Nothing differs")

	want(t, in.Run("export", "INC-1", "out"), "Wrote INC-1")
	var found agent.Findings
	w.Must(json.Unmarshal([]byte(in.Run("diagnose", "out", "--json")), &found))
	if then := w.View(1).LastLook().Diagnosis; found.Service != "checkout" || found.Cause != then.Cause {
		t.Errorf("the recording gives %q, and the incident gave %q", found.Cause, then.Cause)
	}

	_, err := w.DB.DB.Exec(`UPDATE looks SET diagnosis = diagnosis::jsonb || '{"service": "payments"}'`)
	w.Must(err)
	want(t, in.Run("replay", "1", "--rerun"), "service\n  then: payments\n  now:  checkout")
	for args, says := range map[string]string{"replay 9": "INC-9", "replay x": "not an incident number", "export 1 out": "out", "replay 1 --rerun --look 7": "number 7"} {
		if _, said, code := in.Try(strings.Fields(args)...); code != 1 || !strings.Contains(said, says) {
			t.Errorf("deputy %s exited with %d: %s", args, code, said)
		}
	}
}

func TestTheEventLogIsAppendOnlyAndComplete(t *testing.T) {
	t.Parallel()
	w, in := finished(t)
	head := regexp.MustCompile(`audit head (\S+)`).FindStringSubmatch(w.Transcript())[1]
	want(t, in.Run("audit", "verify", "--head", head, "--head", in.Run("audit", "head")), "The log is intact")

	const edit = `UPDATE events SET text = 'nothing happened' WHERE kind IN ('refused', 'roles') RETURNING id`
	var edited []int
	if w.DB.DB.Select(&edited, edit) == nil {
		t.Fatal("an event could be changed")
	}
	_, err := w.DB.DB.Exec(`ALTER TABLE events DISABLE TRIGGER append_only`)
	w.Must(err)
	w.Must(w.DB.DB.Select(&edited, edit))
	out, _, code := in.Try("audit", "verify")
	if code != 1 || len(edited) < 4 || strings.Count(out, "\n") != len(edited) {
		t.Fatalf("with %d events changed, it exited with %d:\n%s", len(edited), code, out)
	}
	for _, id := range edited {
		want(t, out, fmt.Sprintf("Event %d was changed.", id))
	}
}

func TestMCPOnStandardInputAndAnAttachedProgram(t *testing.T) {
	t.Parallel()
	w, in := finished(t)
	// The outer Deputy has a database of its own, and attaches the one that has the incident.
	outer := in.Write("outer.yaml", fmt.Sprintf("database_url: %s\nsources: {mcp: {inner: {command: [%q, mcp, --config, %q], tools: [get_incident]}}}",
		pgtest.URL(t), deputytest.Binary(t), in.Write("inner.yaml", "database_url: "+w.URL)))
	want(t, in.Run("mcp", "--manifest", "--config", outer), `"name": "inner_get_incident"`)
	session, err := sdk.NewClient(&sdk.Implementation{Name: "test"}, nil).Connect(t.Context(), &sdk.CommandTransport{Command: in.Command("mcp", "--config", outer)}, nil)
	w.Must(err)
	defer session.Close()
	for _, c := range [][3]string{{"list_incidents", `{}`, `"incidents":[]`}, {"inner_get_incident", `{"incident":1}`, "Customers cannot place orders"}} {
		result, err := session.CallTool(t.Context(), &sdk.CallToolParams{Name: c[0], Arguments: json.RawMessage(c[1])})
		w.Must(err)
		want(t, result.Content[0].(*sdk.TextContent).Text, c[2])
	}
}
