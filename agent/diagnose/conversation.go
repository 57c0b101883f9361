package diagnose

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"deputy/agent/model"
	"deputy/internal/incident"
	"deputy/internal/telemetry"
	"deputy/tools"
)

// Sizes are in tokens. With the brief and the tools, they fit model.MinContext.
const (
	answerTokens    = 600 // kept free for the model's reply
	resultTokens    = 380 // shown of one tool result
	argumentTokens  = 80  // replayed of one call's arguments
	probeOverhead   = 90  // a call and its result, beyond the arguments and the text
	repromptTokens  = 170 // kept free for saying what was wrong
	maxProbes       = 4
	leastResultRoom = 100
)

// An Investigator lets a model look further, with the registry's tools, than the rules did.
type Investigator struct {
	Model model.Model
	// Tools are all offered to the model, so pass only those that the asker may use.
	Tools *tools.Registry
	// Spend records each call, failed ones too. An error means that the budget is used up, and ends the work.
	Spend func(context.Context, incident.Call) error
}

// A conversation is one run of the model, from a brief to a final tool call.
type conversation struct {
	Investigator
	scope  tools.Scope
	ledger Ledger
	system string
	final  model.Tool
	// accept takes the final call's arguments, or says what is wrong with them.
	accept func(arguments string) (problem string)

	request   model.Request
	probes    int
	evidence  []incident.Evidence // all that the ledger holds
	gaps      []incident.Gap      // sources that failed when probed
	warnings  []string
	ledgerErr error
}

var errLedger = errors.New("the ledger failed")

// hold runs the conversation. Its error says why the model's answer is not used.
func (v *conversation) hold(ctx context.Context, severity incident.Severity, brief func([]incident.Evidence) string, shown []incident.Evidence) error {
	start := func(offered []model.Tool, text string) error {
		v.request = model.Request{System: v.system, Tools: append(offered, v.final), MaxTokens: answerTokens, Severity: severity,
			Messages: []model.Message{{Role: model.User, Text: text}}}
		return v.run(ctx)
	}
	full := brief(shown)
	err := start(offer(v.Tools, v.Model.ContextTokens()), full)
	if !errors.Is(err, model.ErrModerated) {
		return err
	}
	// Harmless log lines trip the filter, and would again. Try once more on measurements alone.
	plain := brief(slices.DeleteFunc(slices.Clone(shown), func(e incident.Evidence) bool { return e.Tool != metricTool && e.Tool != changeTool }))
	if plain == full && len(v.request.Messages) == 1 {
		return err
	}
	v.probes = maxProbes
	v.warn("The provider's content filter refused some evidence, so the model saw only metrics and changes.")
	return start(nil, plain)
}

func (v *conversation) run(ctx context.Context) error {
	for reprompted := false; ; {
		reply, err := v.call(ctx)
		if err != nil {
			return err
		}
		problem := "no call to " + v.final.Name + " was made"
		if arguments, ok := v.finalArguments(reply); ok {
			if problem = v.accept(arguments); problem == "" {
				return nil
			}
		} else if calls := first(reply.Calls, v.affordable()); len(calls) > 0 {
			if err := v.probe(ctx, calls); err != nil {
				return err
			}
			continue
		}
		if reprompted {
			return fmt.Errorf("its answer was invalid twice: %s", problem)
		}
		// The bad answer is not replayed: it would cost its length again, and invite a repeat.
		reprompted = true
		v.request.Messages = append(v.request.Messages,
			model.Message{Role: model.Assistant, Text: "(invalid answer)"},
			model.Message{Role: model.User, Text: fmt.Sprintf("That was refused: %s. Call %s now.", clip(problem, repromptTokens-70), v.final.Name)})
	}
}

func (v *conversation) call(ctx context.Context) (model.Reply, error) {
	traced, span := telemetry.Start(ctx, "model", v.Model.Name())
	reply, err := v.Model.Complete(traced, v.request)
	span.Count("gen_ai.usage.input_tokens", reply.Usage.InputTokens)
	span.Count("gen_ai.usage.output_tokens", reply.Usage.OutputTokens)
	span.End(err)
	if reply.PromptCut {
		v.warn("The model's server cut the prompt; raise its context size to match model.context_tokens.")
	}
	if v.Spend != nil { // a call that ran out of time still counts
		if over := v.Spend(context.WithoutCancel(ctx), reply.Usage); over != nil && err == nil {
			if incident.CodeOf(over) == 0 {
				return reply, errors.New("it is over budget")
			}
			return reply, fmt.Errorf("it is over budget (%w)", over)
		}
	}
	return reply, err
}

func (v *conversation) warn(text string) {
	if !slices.Contains(v.warnings, text) {
		v.warnings = append(v.warnings, text)
	}
}

// remark is what a person is told: why the model's answer was not used, if so, and any warnings.
func (v *conversation) remark(err error) string {
	if err == nil {
		return strings.Join(v.warnings, " ")
	}
	why := fmt.Sprintf("%s was not used: %s.", v.Model.Name(), scrub(err.Error(), 160))
	return strings.Join(append([]string{why}, v.warnings...), " ")
}

// finalArguments finds the final call, or the same JSON in the reply's text, where small models often put it.
func (v *conversation) finalArguments(reply model.Reply) (string, bool) {
	if i := slices.IndexFunc(reply.Calls, func(c model.ToolCall) bool { return c.Name == v.final.Name }); i >= 0 {
		return reply.Calls[i].Arguments, true
	}
	from, to := strings.IndexByte(reply.Text, '{'), strings.LastIndexByte(reply.Text, '}')
	if len(reply.Calls) > 0 || from < 0 || to < from {
		return "", false
	}
	return reply.Text[from : to+1], true
}
