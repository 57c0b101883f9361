package snapshot

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/agnivade/levenshtein"
	corev1 "k8s.io/api/core/v1"

	"deputy/internal/incident"
)

// An address is a host in an app's settings that may be a Service.
type address struct {
	setting         string
	host            string // as written
	name, namespace string
	port            int32 // 0 if none is given
	front           *front
}

func (to address) String() string {
	return strings.TrimSuffix(fmt.Sprintf("%s points to %s:%d", to.setting, to.host, to.port), ":0")
}

var (
	hostAndPort = regexp.MustCompile(`^(?:[a-z][a-z0-9+:]*:///?)?(?:[^/]*@)?(?:tcp\()?([a-z][a-z0-9.-]*)(?::(\d{1,5}))?\)?(?:[/?].*)?$`)
	hostSetting = regexp.MustCompile(`(?i)(host|hostname|addr|address|server|endpoint|url|uri|broker|service)e?s?$`)
)

// parseAddresses finds hosts in a setting. A bare word is one only if the setting's name says so.
func parseAddresses(setting, value, namespace string) (found []address) {
	for part := range strings.FieldsFuncSeq(value, func(r rune) bool { return r == ',' || r == ' ' || r == ';' }) {
		if !strings.Contains(part, ":") && !hostSetting.MatchString(setting) {
			continue
		}
		m := hostAndPort.FindStringSubmatch(part)
		if m == nil || m[1] == "localhost" {
			continue
		}
		port, _ := strconv.ParseUint(m[2], 10, 16)
		to := address{setting: setting, host: m[1], port: int32(port)}
		local, _, inCluster := strings.Cut(m[1]+".", ".svc.")
		switch parts := strings.Split(strings.TrimSuffix(local, "."), "."); {
		case len(parts) == 1:
			to.name, to.namespace = parts[0], namespace
		case len(parts) == 2, inCluster:
			to.name, to.namespace = parts[len(parts)-2], parts[len(parts)-1]
		default:
			continue
		}
		found = append(found, to)
	}
	return found
}

func (c *cluster) readAddresses() {
	for _, a := range c.apps {
		for _, spec := range slices.Concat(a.Template.Spec.InitContainers, a.Template.Spec.Containers) {
			a.addresses = append(a.addresses, addressesOf(spec, a.Namespace)...)
		}
		for i := range a.addresses {
			to := &a.addresses[i]
			// The second spelling is a StatefulSet's pod under its headless Service.
			if to.front = cmp.Or(c.front(to.namespace, to.name), c.front(a.Namespace, ifElse(to.namespace != a.Namespace, to.namespace, ""))); to.front != nil {
				to.front.callers = append(to.front.callers, a)
				a.call(to.front.apps...)
			}
			if callee := c.workloadNamed(to.namespace, to.name); callee != nil && (to.front == nil || len(to.front.apps) == 0) {
				a.call(callee)
			}
		}
	}
}

func addressesOf(spec corev1.Container, namespace string) (found []address) {
	for _, env := range spec.Env {
		for _, to := range parseAddresses(env.Name, env.Value, namespace) {
			if stem, ok := strings.CutSuffix(env.Name, "HOST"); ok && to.port == 0 {
				if i := slices.IndexFunc(spec.Env, func(e corev1.EnvVar) bool { return e.Name == stem+"PORT" }); i >= 0 && stem != "" {
					port, _ := strconv.ParseUint(spec.Env[i].Value, 10, 16)
					to.port = int32(port)
				}
			}
			found = append(found, to)
		}
	}
	args := slices.Concat(spec.Command, spec.Args)
	for i, arg := range args {
		if flag, value, ok := strings.Cut(arg, "="); ok && strings.HasPrefix(flag, "-") {
			found = append(found, parseAddresses(flag, value, namespace)...)
		} else if strings.HasPrefix(arg, "-") && hostSetting.MatchString(arg) && i+1 < len(args) {
			found = append(found, parseAddresses(arg, args[i+1], namespace)...)
		}
	}
	return found
}

func (a *app) call(callees ...*app) {
	for _, callee := range callees {
		if callee != a && !slices.Contains(a.callees, callee) {
			a.callees = append(a.callees, callee)
		}
	}
}

func (c *cluster) edges() (edges []incident.Edge) {
	for _, a := range c.apps {
		for _, callee := range a.callees {
			edges = append(edges, incident.Edge{Caller: a.service, Callee: callee.service})
		}
	}
	return edges
}

// checkAddresses finds settings that lead nowhere. Many name an optional part
// that was never installed, so a missing host needs a complaint or a near namesake.
func (c *cluster) checkAddresses(a *app) {
	if !c.listed["Service"] || a.rolls && a.Want == 0 {
		return
	}
	for _, to := range a.addresses {
		f := fault{weight: certain, inTemplate: true}
		if s := to.front; s != nil {
			direct := s.Spec.ClusterIP == corev1.ClusterIPNone || s.Spec.Type == corev1.ServiceTypeExternalName
			if to.port == 0 || direct || slices.Contains(s.apps, a) || slices.ContainsFunc(s.Spec.Ports, func(p corev1.ServicePort) bool { return p.Port == to.port }) {
				continue
			}
			f.what = "it calls a dependency on the wrong port"
			f.detail = fmt.Sprintf("%s, and that Service has %s", to, join(s.Spec.Ports, func(p corev1.ServicePort) string { return fmt.Sprint(p.Port) }))
			// If several callers agree on the port, it is the Service that moved.
			if agreed := s.callersOn(to.port); len(agreed) > 1 && len(s.apps) > 0 {
				c.blameApp(s.apps[0], fault{what: "its Service lacks the port that its callers use", detail: a.service + ": " + f.detail, weight: shared}, agreed...)
			}
			c.blameApp(a, f)
			continue
		}
		if c.workloadNamed(to.namespace, to.name) != nil {
			continue // checkMissingService blames the callee
		}
		f.what, f.detail = "it calls a host that does not exist", to.String()+", and no Service has that name"
		meant, complained := c.namesake(a, to), len(c.complainersOf(to.host)) > 0
		if meant != nil {
			f.detail += "; there is one named " + meant.Name
		}
		if to.namespace != a.Namespace && meant == nil || !complained && meant == nil {
			continue
		}
		f.weight = ifElse(complained, ifElse(meant != nil || a.short(), certain, possible), likely)
		c.blameApp(a, f)
	}
}

func declaresNumber(a *app, port int32) bool {
	return slices.ContainsFunc(ports(&a.Template.Spec), func(p corev1.ContainerPort) bool { return p.ContainerPort == port })
}

func (s *front) callersOn(port int32) []*app {
	return slices.DeleteFunc(slices.Compact(slices.Clone(s.callers)), func(caller *app) bool {
		return !slices.ContainsFunc(caller.addresses, func(to address) bool { return to.front == s && to.port == port })
	})
}

// namesake returns the Service that an address was probably meant to name: one with its port and nearly its name.
func (c *cluster) namesake(a *app, to address) *front {
	for _, s := range c.services {
		if s.Namespace != a.Namespace || !slices.ContainsFunc(s.Spec.Ports, func(p corev1.ServicePort) bool { return p.Port == to.port }) {
			continue
		}
		// Other namespaces may not have been listed, so a name there is wrong only if its lookup fails.
		elsewhere := to.namespace != a.Namespace
		if meant := c.front(s.Namespace, s.Name); !slices.Contains(meant.apps, a) &&
			ifElse(elsewhere, s.Name == to.name && len(c.complainersOf(to.host)) > 0, similar(s.Name, to.name)) {
			return meant
		}
	}
	return nil
}

// similar reports whether one name is the other with a slip, or with a word more.
func similar(a, b string) bool {
	if len(a) > len(b) {
		a, b = b, a
	}
	return len(a) >= 4 && (strings.HasPrefix(b, a+"-") || strings.HasSuffix(b, "-"+a) || len(b)-len(a) <= 2 && levenshtein.ComputeDistance(a, b) <= min(2, len(a)/5))
}
