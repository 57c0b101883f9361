package snapshot

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	goruntime "runtime"
	"strings"
	"time"

	"github.com/tidwall/gjson"
	"golang.org/x/sync/errgroup"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation"

	"deputy/internal/incident"
)

var errNotAList = errors.New(`expected what "kubectl get -o json" prints: an object with a list of "items"`)

// Read takes the output of kubectl get -o json, or several in a row, made at or after a moment.
func Read(in io.Reader, at time.Time) (*Snapshot, error) {
	r := reader{Decoder: json.NewDecoder(&unindented{in: in})}
	r.work.SetLimit(goruntime.GOMAXPROCS(0))
	err := r.list()
	for err == nil && r.More() {
		err = r.list()
	}
	if err = cmp.Or(r.work.Wait(), err); errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		return nil, fmt.Errorf("it ends early, after %d items", r.items)
	} else if err != nil {
		return nil, err
	}
	s := &r.snapshot
	for _, object := range r.objects {
		s.Add(object)
	}
	// The list does not say when it was made, but it is no older than what its pods last did.
	s.At = at
	for _, p := range s.pods {
		s.At = incident.Latest(s.At, p.CreationTimestamp.Time)
		for _, status := range p.Status.ContainerStatuses {
			if end := lastExit(status); end != nil {
				s.At = incident.Latest(s.At, end.FinishedAt.Time)
			}
		}
	}
	return s, nil
}

// A reader holds the text of only a few items at a time, and decodes them in parallel.
type reader struct {
	*json.Decoder
	work     errgroup.Group
	snapshot Snapshot
	objects  []runtime.Object
	items    int
}

func (r *reader) list() error {
	if token, err := r.Token(); err != nil || token != json.Delim('{') {
		return errNotAList
	}
	var kind string
	found := false
	for r.More() {
		key, err := r.Token()
		switch {
		case err != nil:
		case key == "items":
			found, err = true, r.itemsOf(strings.TrimSuffix(kind, "List"))
		case key == "kind":
			err = r.Decode(&kind)
		default:
			err = r.Decode(new(json.RawMessage))
		}
		if err != nil {
			return err
		}
	}
	if _, err := r.Token(); err != nil || found {
		return err
	}
	return errNotAList
}

// itemsOf reads the items. Those of a typed list, such as a PodList, do not repeat their kind.
func (r *reader) itemsOf(listKind string) error {
	if token, err := r.Token(); err != nil || token == nil {
		return err
	} else if token != json.Delim('[') {
		return errNotAList
	}
	for r.More() {
		var raw json.RawMessage
		if err := r.Decode(&raw); err != nil {
			return fmt.Errorf("item %d: %w", r.items+1, err)
		}
		r.items++
		name, version := cmp.Or(gjson.GetBytes(raw, "kind").Str, listKind), gjson.GetBytes(raw, "apiVersion").Str
		if name == "" {
			return fmt.Errorf(`item %d has no "kind"`, r.items)
		}
		kind, n := KindNamed(name), r.items
		if kind.Name == "" || version != "" && version != kind.Version {
			continue
		}
		object, err := Scheme().New(schema.FromAPIVersionAndKind(kind.Version, kind.Name))
		if err != nil {
			return err
		}
		r.snapshot.Listed(name)
		r.objects = append(r.objects, object)
		r.work.Go(func() error {
			err := json.Unmarshal(raw, object)
			if namespace := object.(metav1.Object).GetNamespace(); namespace != "" && len(validation.IsDNS1123Label(namespace)) > 0 {
				err = fmt.Errorf("no namespace can be named %q", namespace)
			}
			if err != nil {
				return fmt.Errorf("item %d (%s %s): %w", n, name, gjson.GetBytes(raw, "metadata.name").Str, err)
			}
			Slim(object)
			return nil
		})
	}
	_, err := r.Token()
	return err
}

// unindented drops the spaces that begin lines, which are two thirds of what kubectl prints. No JSON string holds a raw newline.
type unindented struct {
	in       io.Reader
	indented bool // the last byte kept was a newline
}

func (u *unindented) Read(p []byte) (kept int, err error) {
	for kept == 0 && err == nil && len(p) > 0 {
		var n int
		n, err = u.in.Read(p)
		for _, b := range p[:n] {
			if b != ' ' || !u.indented {
				p[kept], u.indented = b, b == '\n'
				kept++
			}
		}
	}
	return kept, err
}
