package main

import (
	"fmt"

	"deputy/agent"
	"deputy/cmd/deputy/config"
	"deputy/tools/action"
	dockeraction "deputy/tools/action/docker"
	githubaction "deputy/tools/action/github"
	"deputy/tools/action/kube"
	"deputy/tools/docker"
	"deputy/tools/github"
	"deputy/tools/kubernetes"
	"deputy/tools/opensearch"
	"deputy/tools/probe"
)

// wirePlatforms adds the sources that say where services run and what changed there, each with its actions.
func wirePlatforms(env *agent.Environment, c config.Sources) error {
	actions, probes, repositories := action.Configs{}, map[string]probe.Config{}, map[string]string{}
	for name, service := range env.Services {
		if actions[name] = service.Actions; service.Probe != nil {
			probes[name] = *service.Probe
		}
		if service.Repository != "" && c.GitHub == nil {
			return fmt.Errorf("services.%s.repository needs sources.github", name)
		} else if service.Repository != "" {
			repositories[name] = service.Repository
		}
	}
	if len(probes) > 0 {
		source, err := probe.New(probes)
		if err != nil {
			return err
		}
		env.Sources = append(env.Sources, source)
	}
	if c.Kubernetes != nil {
		source, err := kubernetes.New(c.Kubernetes.Config)
		if err != nil {
			return fmt.Errorf("sources.kubernetes: %w", err)
		}
		driver, err := kube.New(source, actions, c.Kubernetes.Allow)
		if err != nil {
			return err
		}
		env.Sources, env.Drivers, env.Tools = append(env.Sources, source), append(env.Drivers, driver), append(env.Tools, source.Tool())
	}
	if c.Docker != nil {
		source, err := docker.New(*c.Docker)
		if err != nil {
			return fmt.Errorf("sources.docker: %w", err)
		}
		driver, err := dockeraction.New(source, actions)
		if err != nil {
			return err
		}
		env.Sources, env.Drivers = append(env.Sources, source), append(env.Drivers, driver)
	}
	if c.GitHub != nil {
		source, err := github.New(*c.GitHub, env.Name, repositories)
		if err != nil {
			return err
		}
		driver, err := githubaction.New(source, env.Name, actions)
		if err != nil {
			return err
		}
		env.Sources, env.Drivers = append(env.Sources, source), append(env.Drivers, driver)
	}
	return nil
}

func wireSearch(env *agent.Environment, name string, c *opensearch.Config) error {
	if c == nil {
		return nil
	}
	source, err := opensearch.New(name, *c)
	if err != nil {
		return fmt.Errorf("sources.%s: %w", name, err)
	}
	env.Sources = append(env.Sources, source)
	return nil
}
