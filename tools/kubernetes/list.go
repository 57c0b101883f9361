package kubernetes

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime"

	"deputy/internal/incident"
	"deputy/tools/kubernetes/snapshot"
)

const (
	// maxObjects is the most that is read of one kind in one namespace.
	maxObjects = 20_000
	// parallel bounds the requests that one read has open.
	parallel = 8
)

// list reads the objects of a kind that match a label selector, a page at a time.
func (s *Source) list(ctx context.Context, of snapshot.Ref, selector string) (objects []runtime.Object, cut bool, err error) {
	for next := ""; ; {
		req, err := s.get(of)
		if err != nil {
			return nil, false, err
		}
		page, err := req.Param("limit", "1000").Param("continue", next).Param("labelSelector", selector).Do(ctx).Get()
		if err != nil {
			return nil, false, explain(err, of)
		}
		items, err := meta.ExtractList(page)
		if err != nil {
			return nil, false, err
		}
		list, err := meta.ListAccessor(page)
		if err != nil {
			return nil, false, err
		}
		for _, item := range items {
			snapshot.Slim(item)
		}
		objects = append(objects, items...)
		if next = list.GetContinue(); next == "" || len(objects) >= maxObjects {
			return objects, next != "", nil
		}
	}
}

// Load reads some kinds in one namespace, and fails if any cannot be read.
func (s *Source) Load(ctx context.Context, namespace, selector string, kinds ...string) (*snapshot.Snapshot, error) {
	snap := new(snapshot.Snapshot)
	for _, kind := range kinds {
		objects, _, err := s.list(ctx, snapshot.Ref{Kind: kind, Namespace: namespace}, selector)
		if err != nil {
			return nil, err
		}
		for _, object := range objects {
			snap.Add(object)
		}
	}
	return snap, nil
}

// take reads the kinds named, or else all, in every namespace. What cannot be read is a gap, unless nothing can.
func (s *Source) take(ctx context.Context, kinds ...string) (*snapshot.Snapshot, []incident.Gap, error) {
	type part struct {
		of      snapshot.Ref
		objects []runtime.Object
		cut     bool
		err     error
	}
	var parts []*part
	for _, kind := range snapshot.Kinds {
		for i, namespace := range s.Namespaces {
			if kind.Clusterwide {
				namespace = ""
			}
			if (len(kinds) == 0 || slices.Contains(kinds, kind.Name)) && (i == 0 || !kind.Clusterwide) {
				parts = append(parts, &part{of: snapshot.Ref{Kind: kind.Name, Namespace: namespace}})
			}
		}
	}
	var group errgroup.Group
	group.SetLimit(parallel)
	for _, p := range parts {
		group.Go(func() error {
			p.objects, p.cut, p.err = s.list(ctx, p.of, "")
			return p.err
		})
	}
	if err := group.Wait(); !slices.ContainsFunc(parts, func(p *part) bool { return p.err == nil }) {
		return nil, nil, err
	}
	snap, partial := &snapshot.Snapshot{Names: s.Names}, map[string]bool{}
	var gaps []incident.Gap
	var denied []string
	for _, p := range parts {
		what := strings.TrimSuffix(snapshot.KindNamed(p.of.Kind).Resource+" in "+p.of.Namespace, " in ")
		switch partial[p.of.Kind] = partial[p.of.Kind] || p.cut || p.err != nil; {
		case incident.CodeOf(p.err) == incident.CodeForbidden:
			denied = append(denied, what)
		case p.err != nil:
			gaps = append(gaps, incident.Gap{Source: s.Name(), Reason: fmt.Sprintf("no list of %s: %v", what, p.err)})
		case p.cut:
			gaps = append(gaps, incident.Gap{Source: s.Name(), Reason: fmt.Sprintf("only the first %d %s were read", maxObjects, what), Cut: true})
		}
		for _, object := range p.objects {
			snap.Add(object)
		}
	}
	for kind, missing := range partial {
		if !missing {
			snap.Listed(kind)
		}
	}
	if gaps = gaps[:min(len(gaps), 3)]; len(denied) > 0 {
		gaps = append(gaps, incident.Gap{Source: s.Name(), Reason: "Deputy's role may not list " + strings.Join(denied, ", ")})
	}
	return snap, gaps, nil
}
