package kube

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/tidwall/gjson"

	"deputy/internal/incident"
	"deputy/internal/remote"
	"deputy/tools/action"
	"deputy/tools/kubernetes/snapshot"
)

// Deputy's annotations on a workload.
const (
	operationKey = "deputy/operation"
	abandonedKey = "deputy/rolled-back-from"
)

// DryRun has the API server validate and admit the very patch, without storing it.
func (d *Driver) DryRun(ctx context.Context, step incident.Step) (string, error) {
	effect, err := d.apply(ctx, step, "dry-run", true)
	if refusal, ok := errors.AsType[*incident.Refusal](err); ok {
		return "", refusal
	} else if err != nil {
		return "", err
	}
	return "the API server accepts it: " + effect, nil
}

// Run sends the step's patch once.
func (d *Driver) Run(ctx context.Context, step incident.Step, operation string) (action.Result, error) {
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	effect, err := d.apply(ctx, step, operation, false)
	if err != nil {
		return action.Result{}, err
	}
	return action.Result{Detail: effect}, nil
}

// Applied reports whether the workload bears the operation's id.
func (d *Driver) Applied(ctx context.Context, step incident.Step, operation string) (bool, error) {
	w, _, err := d.source.Get(ctx, snapshot.ParseRef(step.Target))
	return err == nil && w.Meta.Annotations[operationKey] == operation, err
}

func (d *Driver) apply(ctx context.Context, step incident.Step, operation string, dry bool) (effect string, err error) {
	p, effect, err := d.prepare(ctx, step, operation)
	if errors.Is(err, action.ErrMoved) {
		return "", err
	} else if err != nil {
		return "", fmt.Errorf("%w: %w", action.ErrNotApplied, err)
	}
	err = d.writer.send(ctx, snapshot.ParseRef(step.Target), p, dry)
	refused, ok := errors.AsType[*remote.StatusError](err)
	if !ok || !errors.Is(err, action.ErrNotApplied) {
		return effect, err
	}
	// The server does not say which test failed, or that one did.
	if _, _, err := d.prepare(ctx, step, operation); errors.Is(err, action.ErrMoved) {
		return "", err
	}
	why := incident.Conflict("Kubernetes refused it: %s", refused.Body)
	if refused.Status == http.StatusForbidden && strings.Contains(refused.Body, "cannot patch") {
		why = incident.Forbidden("Deputy's Kubernetes role may not change the %s. Bind the role deputy-act in that namespace, as deploy/kubernetes/act/binding.yaml does.", step.Target)
	}
	return "", fmt.Errorf("%w: %w", action.ErrNotApplied, why)
}

// prepare checks that the step is still allowed and its target is as approved, and writes the patch.
func (d *Driver) prepare(ctx context.Context, step incident.Step, operation string) (p patch, effect string, err error) {
	w, raw, err := d.source.Get(ctx, snapshot.ParseRef(step.Target))
	if incident.CodeOf(err) == incident.CodeNotFound {
		return nil, "", fmt.Errorf("%w: the %s no longer exists", action.ErrMoved, step.Target)
	} else if err != nil {
		return nil, "", err
	} else if err := d.stillHolds(ctx, step, w); err != nil {
		return nil, "", err
	}
	// The tests quote the server's own JSON, which may have fields that this client does not know.
	field := "/spec/template"
	if step.Kind == incident.Scale {
		field = "/spec/replicas"
	}
	for _, path := range []string{"/metadata/uid", field} {
		p = append(p, change{"test", path, json.RawMessage(gjson.GetBytes(raw, strings.ReplaceAll(path[1:], "/", ".")).Raw)})
	}
	notes := map[string]string{operationKey: operation}
	switch step.Kind {
	case incident.Restart:
		// With a fraction, a second restart within the second is still a change.
		p.annotate("/spec/template", w.Template.Annotations, map[string]string{snapshot.RestartedAt: time.Now().UTC().Format("2006-01-02T15:04:05.000Z")})
		effect = fmt.Sprintf("replace %d pods", w.Want)
	case incident.Scale:
		p.set(field, json.Number(step.Args["replicas"]))
		effect = fmt.Sprintf("replicas %d → %s", w.Want, step.Args["replicas"])
	default:
		to, err := d.pinned(ctx, step, w)
		if err != nil {
			return nil, "", err
		}
		template := snapshot.Essence(to.Template)
		if at, ok := to.Template.Annotations[snapshot.RestartedAt]; ok {
			template.Annotations[snapshot.RestartedAt] = at // so that the revision's own pods, if any remain, are kept
		}
		p.set(field, template)
		effect = snapshot.Differences(w.Template, template)
		left := slices.DeleteFunc(abandoned(w), func(f string) bool { return f == snapshot.Fingerprint(template) })
		if !step.Undoing {
			left = append(left[max(0, len(left)-4):], snapshot.Fingerprint(w.Template))
		}
		if notes[abandonedKey] = strings.Join(left, " "); w.Meta.Annotations[snapshot.ChangeCause] != "" {
			notes[snapshot.ChangeCause] = to.Meta.Annotations[snapshot.ChangeCause]
		}
	}
	p.annotate("", w.Meta.Annotations, notes)
	return p, effect, nil
}

func (d *Driver) stillHolds(ctx context.Context, step incident.Step, w *snapshot.Workload) error {
	now := observed(w)
	for _, key := range slices.Sorted(maps.Keys(now)) {
		if want, ok := step.Expect[key]; ok && want != now[key] {
			return fmt.Errorf("%w: %s is now %s, not %s", action.ErrMoved, key, now[key], want)
		}
	}
	g, err := d.grant(ctx, step.Service, step.Name)
	if err != nil {
		return err
	} else if g.Ref != w.Ref || g.Offer.Kind != step.Kind {
		return fmt.Errorf("%w: %s %s now means something else", action.ErrMoved, step.Service, step.Name)
	}
	// An undo may go back to a count outside the bounds.
	if n, err := strconv.Atoi(step.Args["replicas"]); step.Kind == incident.Scale && (err != nil || !step.Undoing && (n < int(g.min) || n > int(g.max))) {
		return fmt.Errorf("%w: the configuration now allows %d to %d replicas", action.ErrMoved, g.min, g.max)
	} else if obstacle := d.obstacle(ctx, g); obstacle != "" {
		return incident.Conflict("%s", obstacle)
	}
	return nil
}

// pinned returns the revision that was approved. Going back to one renumbers it, so its template is what identifies it.
func (d *Driver) pinned(ctx context.Context, step incident.Step, w *snapshot.Workload) (snapshot.Revision, error) {
	history, err := d.history(ctx, w)
	if err != nil {
		return snapshot.Revision{}, err
	}
	number := step.Args["revision"]
	history = slices.DeleteFunc(history, func(r snapshot.Revision) bool { return label(r.Template) != step.Expect[revisionKey(number)] })
	if len(history) == 0 {
		return snapshot.Revision{}, fmt.Errorf("%w: revision %s is no longer kept", action.ErrMoved, number)
	}
	return history[max(0, slices.IndexFunc(history, func(r snapshot.Revision) bool { return fmt.Sprint(r.Number) == number }))], nil
}
