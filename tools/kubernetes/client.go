// Package kubernetes reads a cluster, within the configured namespaces. It
// lists only snapshot.Kinds and pod logs, so never a Secret, and it never writes.
package kubernetes

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net/url"
	"path"
	"slices"
	"strings"
	"sync"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	"deputy/internal/incident"
	"deputy/internal/phrase"
	"deputy/tools/kubernetes/snapshot"
)

// Config is the sources.kubernetes section.
type Config struct {
	// Kubeconfig defaults to $KUBECONFIG, then ~/.kube/config, then the pod's own service account.
	Kubeconfig string `yaml:"kubeconfig"`
	// Context may be left out if the kubeconfig has only one. Otherwise kubectl config use-context would move Deputy too.
	Context string `yaml:"context"`
	// Namespaces are the only ones read or changed. The default is the context's, or the pod's own.
	Namespaces []string `yaml:"namespaces"`
	// Logs defaults to true. Turn it off if Loki or OpenSearch already holds the pods' logs.
	Logs *bool `yaml:"logs"`
}

// A Source is one cluster.
type Source struct {
	// REST says how to reach it. Namespaces is never empty.
	REST       *rest.Config
	Namespaces []string
	// Names gives the service that a workload is, where the configuration says so. Set it before use.
	Names map[snapshot.Ref]string

	logs   bool
	client func() (*rest.RESTClient, error)
}

// New reads the kubeconfig. It does not connect.
func New(c Config) (*Source, error) {
	rules := clientcmd.NewDefaultClientConfigLoadingRules()
	rules.ExplicitPath, rules.MigrationRules = c.Kubeconfig, nil
	loaded := clientcmd.NewNonInteractiveDeferredLoadingClientConfig(rules, &clientcmd.ConfigOverrides{CurrentContext: c.Context})
	if raw, err := loaded.RawConfig(); err == nil && c.Context == "" && len(raw.Contexts) > 1 {
		return nil, fmt.Errorf("the kubeconfig has several contexts; set context to one of %s", phrase.Few(slices.Sorted(maps.Keys(raw.Contexts)), 10))
	}
	config, err := loaded.ClientConfig()
	if clientcmd.IsEmptyConfig(err) {
		return nil, errors.New("there is no kubeconfig, and Deputy is not in a pod; set kubeconfig")
	} else if err != nil {
		return nil, fmt.Errorf("kubeconfig: %w", err)
	}
	s := &Source{REST: config, Names: map[snapshot.Ref]string{}, logs: c.Logs == nil || *c.Logs}
	if len(c.Namespaces) == 0 {
		namespace, _, err := loaded.Namespace()
		if err != nil {
			return nil, fmt.Errorf("kubeconfig: %w", err)
		}
		c.Namespaces = []string{namespace}
	}
	for _, namespace := range c.Namespaces {
		if namespace = strings.ToLower(strings.TrimSpace(namespace)); len(validation.IsDNS1123Label(namespace)) > 0 {
			return nil, fmt.Errorf("namespaces: %q is not a namespace's name; list each one", namespace)
		} else if !slices.Contains(s.Namespaces, namespace) {
			s.Namespaces = append(s.Namespaces, namespace)
		}
	}
	config.UserAgent, config.WarningHandler = "deputy", rest.NoWarnings{}
	config.QPS = -1 // reads are few and bounded, and the default of 5 a second would stretch a sweep past its deadline
	s.client = sync.OnceValues(func() (*rest.RESTClient, error) {
		reads := rest.CopyConfig(config)
		reads.GroupVersion, reads.AcceptContentTypes = &schema.GroupVersion{Version: "v1"}, runtime.ContentTypeProtobuf+","+runtime.ContentTypeJSON
		reads.NegotiatedSerializer = serializer.NewCodecFactory(snapshot.Scheme()).WithoutConversion()
		return rest.RESTClientFor(reads)
	})
	return s, nil
}

// Name is what evidence calls this source.
func (*Source) Name() string { return snapshot.Source }

// Path is where the API serves an object, or without a name, all of its kind.
func Path(r snapshot.Ref) string {
	kind, root := snapshot.KindNamed(r.Kind), "/apis"
	if kind.Version == "v1" {
		root = "/api"
	}
	if kind.Clusterwide {
		return path.Join(root, kind.Version, kind.Resource, r.Name)
	}
	return path.Join(root, kind.Version, "namespaces", r.Namespace, kind.Resource, r.Name)
}

// get begins a read. It is the one place that keeps reads inside the namespaces.
func (s *Source) get(r snapshot.Ref) (*rest.Request, error) {
	if !snapshot.KindNamed(r.Kind).Clusterwide && !slices.Contains(s.Namespaces, r.Namespace) {
		return nil, incident.Forbidden("The namespace %s is not in sources.kubernetes.namespaces.", r.Namespace)
	} else if len(rest.IsValidPathSegmentName(r.Name)) > 0 {
		return nil, incident.NotFound("%q is not the name of a Kubernetes object.", r.Name)
	}
	client, err := s.client()
	if err != nil {
		return nil, incident.Unavailable("The Kubernetes credentials cannot be used: %v.", err)
	}
	return client.Get().AbsPath(Path(r)).MaxRetries(0), nil
}

// explain turns a failed read into a sentence.
func explain(err error, r snapshot.Ref) error {
	what := r.String()
	if r.Name == "" {
		what = strings.TrimSuffix(snapshot.KindNamed(r.Kind).Resource+" in "+r.Namespace, " in ")
	}
	failed, unsent := errors.AsType[*url.Error](err)
	switch {
	case err == nil, incident.CodeOf(err) != 0, errors.Is(err, context.DeadlineExceeded), errors.Is(err, context.Canceled):
		return err
	case apierrors.IsForbidden(err):
		return incident.Forbidden("Deputy's Kubernetes role may not read %s. Bind the role deputy-read.", what)
	case apierrors.IsUnauthorized(err):
		return incident.Unavailable("Kubernetes does not accept Deputy's credentials. Renew its token or kubeconfig.")
	case apierrors.IsNotFound(err):
		return incident.NotFound("Kubernetes has no %s.", what)
	case unsent:
		return incident.Unavailable("The Kubernetes API cannot be reached: %v.", failed.Err)
	}
	return fmt.Errorf("read %s: %w", what, err)
}
