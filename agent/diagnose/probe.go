package diagnose

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"sync"

	"deputy/agent/model"
	"deputy/internal/incident"
	"deputy/tools"
)

// room is what probes may still add to the request.
func (v *conversation) room() int {
	return v.Model.ContextTokens() - answerTokens - repromptTokens - v.request.Tokens()
}

func (v *conversation) affordable() int {
	if v.Tools == nil {
		return 0
	}
	return max(0, min(maxProbes-v.probes, v.room()/(probeOverhead+argumentTokens+leastResultRoom)))
}

// probe runs the model's calls side by side, within the scope that code set, and stores each result as evidence.
func (v *conversation) probe(ctx context.Context, calls []model.ToolCall) error {
	results, down := make([]incident.Evidence, len(calls)), make([]bool, len(calls))
	var running sync.WaitGroup
	for i, call := range calls {
		running.Go(func() { results[i], down[i] = v.read(ctx, call) })
	}
	running.Wait()
	stored, err := v.ledger.Record(ctx, results...)
	if ctx.Err() != nil {
		return errors.New("it ran out of time")
	} else if err != nil {
		v.ledgerErr = fmt.Errorf("record a probe's result: %w", err)
		return errLedger
	}
	v.evidence, v.probes = append(v.evidence, stored...), v.probes+len(calls)

	turn := model.Message{Role: model.Assistant}
	for i, call := range calls {
		call.Name, call.Arguments = results[i].Tool, replayable(call.Arguments)
		turn.Calls = append(turn.Calls, call)
	}
	v.request.Messages = append(v.request.Messages, turn)
	each := min(resultTokens, v.room()/len(calls)-probeOverhead/2)
	for i, e := range stored {
		v.request.Messages = append(v.request.Messages, model.Message{Role: model.Result, CallID: calls[i].ID, Text: clip(evidenceLine(e), each)})
		if gap := (incident.Gap{Source: e.Tool, Reason: clip(e.Text, 60)}); down[i] && !slices.Contains(v.gaps, gap) {
			v.gaps = append(v.gaps, gap)
		}
	}
	if v.affordable() == 0 {
		v.request.Messages[len(v.request.Messages)-1].Text += "\nNo more probes. Call " + v.final.Name + "."
	}
	return nil
}

func replayable(arguments string) string {
	if model.Tokens(arguments) > argumentTokens || !json.Valid([]byte(arguments)) {
		return "{}"
	}
	return arguments
}

// read runs one call. It reports whether a failure was the source's rather than the model's.
func (v *conversation) read(ctx context.Context, call model.ToolCall) (e incident.Evidence, down bool) {
	result, err := v.Tools.Call(ctx, v.scope, call.Name, json.RawMessage(call.Arguments))
	e = incident.Evidence{Tool: call.Name, Service: result.Service, Text: result.Text, Cut: result.Cut, At: v.scope.To, Origin: result.Origin}
	if !slices.ContainsFunc(v.Tools.List(), func(t tools.Tool) bool { return t.Name == call.Name }) {
		e.Tool = "unknown_tool"
	}
	if err != nil { // a refusal may repeat the model's words
		e.Text, e.Failed = scrub(err.Error(), 100), true
	}
	code := incident.CodeOf(err)
	return e, err != nil && (code == 0 || code == incident.CodeUnavailable)
}
