package action

import (
	"iter"
	"maps"
	"slices"
)

// A Workload is the target of a Kubernetes action.
type Workload struct {
	// Namespace defaults to whichever of the source's namespaces holds the workload.
	Namespace string `yaml:"namespace"`
	// Name is a name or kind/name. It defaults to the service's name.
	Name string `yaml:"workload"`
	// Min and Max bound a scale. They default to 1 and 10.
	Min *int32 `yaml:"min"`
	Max *int32 `yaml:"max"`
	// IgnoreGitOps allows a change to a workload that Argo CD or Flux manages. Set it only where they do not correct drift.
	IgnoreGitOps bool `yaml:"ignore_gitops"`
}

// A Container is the target of a Docker action.
type Container struct {
	// Name is a container or a Compose service. It defaults to the service's name.
	Name string `yaml:"container"`
}

// A Workflow is a GitHub Actions workflow to dispatch.
type Workflow struct {
	// Repository is owner/name. It defaults to the service's repository.
	Repository string `yaml:"repository"`
	// File is the workflow's file name, such as rollback.yml.
	File string `yaml:"workflow"`
	// Ref is a branch or tag. It defaults to the repository's default branch.
	Ref string `yaml:"ref"`
	// Inputs may hold {service}, {env}, {operation} and the action's parameters. By default the parameters are the inputs.
	Inputs map[string]string `yaml:"inputs"`
}

// carriers names the ways of carrying the action out that are filled in. Exactly one should be.
func (c Config) carriers() []string {
	given := map[string]bool{"http": c.HTTP != nil, "steps": c.Steps != nil, "kubernetes": c.Kubernetes != nil, "docker": c.Docker != nil, "github": c.GitHub != nil}
	maps.DeleteFunc(given, func(_ string, set bool) bool { return !set })
	return slices.Sorted(maps.Keys(given))
}

// For yields the actions that one driver carries out, in order. NewCatalog reports those that it skips as malformed.
func (c Configs) For(driver string) iter.Seq2[Offer, Config] {
	return func(yield func(Offer, Config) bool) {
		for _, service := range slices.Sorted(maps.Keys(c)) {
			for _, name := range slices.Sorted(maps.Keys(c[service])) {
				config := c[service][name]
				offer, err := config.Offer(service, name)
				if err == nil && slices.Equal(config.carriers(), []string{driver}) && !yield(offer, config) {
					return
				}
			}
		}
	}
}
