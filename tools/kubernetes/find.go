package kubernetes

import (
	"context"
	"slices"
	"strings"
	"sync"

	"golang.org/x/sync/errgroup"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/validation"

	"deputy/internal/incident"
	"deputy/tools/kubernetes/snapshot"
)

// Get reads a workload, and returns the API's own JSON beside it.
func (s *Source) Get(ctx context.Context, r snapshot.Ref) (*snapshot.Workload, []byte, error) {
	req, err := s.get(r)
	if err != nil {
		return nil, nil, err
	}
	result := req.SetHeader("Accept", runtime.ContentTypeJSON).Do(ctx)
	object, err := result.Get()
	if err != nil {
		return nil, nil, explain(err, r)
	}
	w := snapshot.WorkloadOf(object)
	if w == nil {
		return nil, nil, incident.NotFound("Kubernetes has no %s.", r)
	}
	raw, err := result.Raw()
	return w, raw, err
}

// Find returns the one workload with a name, or else with that name in a name label. The kind and namespace are optional.
func (s *Source) Find(ctx context.Context, want snapshot.Ref) (*snapshot.Workload, error) {
	namespaces, kinds := s.Namespaces, snapshot.WorkloadKinds
	if want.Namespace != "" {
		namespaces = []string{want.Namespace}
	}
	if want.Kind != "" {
		kinds = []string{want.Kind}
	}
	for _, label := range append([]string{""}, snapshot.NameLabels...) {
		var (
			mu    sync.Mutex
			found []*snapshot.Workload
			group errgroup.Group
		)
		group.SetLimit(parallel)
		for _, namespace := range namespaces {
			for _, kind := range kinds {
				group.Go(func() error {
					more, err := s.lookUp(ctx, snapshot.Ref{Kind: kind, Namespace: namespace, Name: want.Name}, label)
					mu.Lock()
					defer mu.Unlock()
					found = append(found, more...)
					return err
				})
			}
		}
		// Where a look-up failed, there may be a second workload of the name.
		if err := group.Wait(); err != nil {
			return nil, err
		} else if len(found) == 1 {
			return found[0], nil
		} else if len(found) > 1 {
			slices.SortFunc(found, func(a, b *snapshot.Workload) int { return strings.Compare(a.String(), b.String()) })
			return nil, incident.Conflict("%s could mean %s or %s. Set the action's namespace or workload.", want.Name, found[0].Ref, found[1].Ref)
		}
	}
	return nil, incident.NotFound("Kubernetes has no workload named %s in %s.", want.Name, strings.Join(namespaces, ", "))
}

func (s *Source) lookUp(ctx context.Context, r snapshot.Ref, label string) (found []*snapshot.Workload, err error) {
	if r.Name == "" {
		return nil, nil
	} else if label == "" {
		w, _, err := s.Get(ctx, r)
		if incident.CodeOf(err) == incident.CodeNotFound {
			return nil, nil
		} else if err != nil {
			return nil, err
		}
		return []*snapshot.Workload{w}, nil
	} else if len(validation.IsValidLabelValue(r.Name)) > 0 {
		return nil, nil // as a selector, it could mean anything
	}
	objects, _, err := s.list(ctx, snapshot.Ref{Kind: r.Kind, Namespace: r.Namespace}, label+"="+r.Name)
	for _, object := range objects {
		found = append(found, snapshot.WorkloadOf(object))
	}
	return found, err
}
