// Package docker reads one Docker Engine: its containers' states, logs and
// images, and what Compose says that they depend on. It never reads their environment.
package docker

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"slices"
	"strings"

	"github.com/containerd/errdefs"
	"github.com/moby/moby/api/types/container"
	"github.com/moby/moby/client"

	"deputy/internal/incident"
)

// Config is the sources.docker section.
type Config struct {
	// Host defaults to $DOCKER_HOST, then unix:///var/run/docker.sock.
	Host string `yaml:"host"`
	// Projects limits reads and actions to these Compose projects. By default every container counts.
	Projects []string `yaml:"projects"`
	// These are for a tcp:// host that speaks TLS.
	CAFile   string `yaml:"ca_file"`
	CertFile string `yaml:"cert_file"`
	KeyFile  string `yaml:"key_file"`
}

// Client returns a client that opens a connection for each request, so that none is ever replayed.
func (c Config) Client() (*client.Client, error) {
	host := cmp.Or(c.Host, os.Getenv(client.EnvOverrideHost), client.DefaultDockerHost)
	if strings.HasPrefix(host, "/") {
		host = "unix://" + host
	}
	if scheme, _, _ := strings.Cut(host, "://"); !slices.Contains([]string{"unix", "tcp", "npipe"}, scheme) {
		return nil, errors.New("host must start with unix:// or tcp://")
	}
	fresh := &http.Transport{DisableKeepAlives: true, Protocols: new(http.Protocols)}
	fresh.Protocols.SetHTTP1(true)
	options := []client.Opt{client.WithHTTPClient(&http.Client{Transport: fresh,
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }}), client.WithHost(host)}
	if c.CAFile+c.CertFile+c.KeyFile == "" {
		return client.New(append(options, client.WithScheme("http"))...)
	}
	options = append(options, client.WithTLSClientConfig(c.CAFile, c.CertFile, c.KeyFile))
	return client.New(options...)
}

// A Source is one engine.
type Source struct {
	Config Config
	// Names gives the service that a container or Compose service is, where the configuration says so. Set it before use.
	Names  map[string]string
	client *client.Client
}

// New does not connect.
func New(c Config) (*Source, error) {
	engine, err := c.Client()
	return &Source{c, map[string]string{}, engine}, err
}

// Name is what evidence calls this source.
func (*Source) Name() string { return "docker" }

// Labels that Compose sets.
const (
	projectLabel = "com.docker.compose.project"
	serviceLabel = "com.docker.compose.service"
	dependsLabel = "com.docker.compose.depends_on"
	oneOffLabel  = "com.docker.compose.oneoff"
)

// A Container is one that was listed.
type Container struct {
	container.Summary
	Name, Service string
	callees       []string
}

// list returns the containers, newest first, each under its service's name. Where two projects share one, it is project/name.
func (s *Source) list(ctx context.Context) ([]Container, error) {
	listed, err := s.client.ContainerList(ctx, client.ContainerListOptions{All: true})
	if err != nil {
		return nil, Explain(err)
	}
	var all []Container
	projects := map[string][]string{}
	for _, c := range listed.Items {
		project, service := c.Labels[projectLabel], c.Labels[serviceLabel]
		wanted := len(s.Config.Projects) == 0 || slices.ContainsFunc(s.Config.Projects, func(p string) bool { return strings.EqualFold(p, project) })
		// A linked container is also listed under /other/alias.
		if i := slices.IndexFunc(c.Names, func(name string) bool { return strings.Count(name, "/") == 1 }); wanted && i >= 0 && c.Labels[oneOffLabel] != "True" {
			all = append(all, Container{Summary: c, Name: c.Names[i][1:]})
			if !slices.Contains(projects[service], project) {
				projects[service] = append(projects[service], project)
			}
		}
	}
	name := func(project, service string) string {
		if len(projects[service]) > 1 {
			return cmp.Or(s.Names[project+"/"+service], project+"/"+service)
		}
		return cmp.Or(s.Names[project+"/"+service], s.Names[service], service)
	}
	for i := range all {
		c := &all[i]
		if c.Service = cmp.Or(s.Names[c.Name], c.Name); c.Labels[serviceLabel] != "" && s.Names[c.Name] == "" {
			c.Service = name(c.Labels[projectLabel], c.Labels[serviceLabel])
		}
	}
	for i, c := range all {
		for entry := range strings.SplitSeq(c.Labels[dependsLabel], ",") {
			needed, _, _ := strings.Cut(entry, ":")
			for _, other := range all {
				if needed != "" && other.Labels[serviceLabel] == needed && other.Labels[projectLabel] == c.Labels[projectLabel] {
					all[i].callees = append(all[i].callees, other.Service)
				}
			}
		}
	}
	return all, nil
}

// Find returns the one container with a name, or of a Compose service with it.
func (s *Source) Find(ctx context.Context, name string) (container.InspectResponse, error) {
	all, err := s.list(ctx)
	if err != nil {
		return container.InspectResponse{}, err
	}
	if i := slices.IndexFunc(all, func(c Container) bool { return c.Name == name }); i >= 0 {
		return s.Inspect(ctx, all[i].ID)
	}
	all = slices.DeleteFunc(all, func(c Container) bool {
		return c.Labels[serviceLabel] != name && c.Labels[projectLabel]+"/"+c.Labels[serviceLabel] != name
	})
	switch len(all) {
	case 0:
		return container.InspectResponse{}, incident.NotFound("Docker has no container or Compose service named %s.", name)
	case 1:
		return s.Inspect(ctx, all[0].ID)
	}
	return container.InspectResponse{}, incident.Conflict("%s could mean the container %s or %s. Give each its own action, with container set.", name, all[0].Name, all[1].Name)
}

// Inspect reads a container by its id or name.
func (s *Source) Inspect(ctx context.Context, id string) (container.InspectResponse, error) {
	result, err := s.client.ContainerInspect(ctx, id, client.ContainerInspectOptions{})
	if err == nil && (result.Container.State == nil || result.Container.Config == nil) {
		err = errors.New("the answer is not a container")
	}
	return result.Container, Explain(err)
}

// Explain turns a failed request into a sentence.
func Explain(err error) error {
	switch {
	case err == nil, errors.Is(err, context.DeadlineExceeded), errors.Is(err, context.Canceled):
		return err
	case errors.Is(err, os.ErrPermission), errdefs.IsPermissionDenied(err), errdefs.IsUnauthorized(err):
		return incident.Forbidden("Docker refuses Deputy (%v). Give its user the socket, or allow the request in the socket's proxy.", err)
	case client.IsErrConnectionFailed(err):
		return incident.Unavailable("Docker cannot be reached (%v). Check sources.docker.host.", err)
	case errdefs.IsNotFound(err):
		return incident.NotFound("%v", err)
	}
	return fmt.Errorf("docker: %w", err)
}

// Check lists the containers.
func (s *Source) Check(ctx context.Context, _ []string) error {
	all, err := s.list(ctx)
	if err == nil && len(all) == 0 {
		return errors.New("there are no containers; check sources.docker.host and projects")
	}
	return err
}
