package snapshot

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"deputy/internal/incident"
)

// A grievance is a kind of log line that says why a program cannot work.
type grievance struct {
	meaning
	// remote means that the trouble may lie with whatever it calls.
	remote bool
}

const (
	exhausted    = "a server has run out of connections"
	diskFull     = "its disk is full"
	forbidden    = "its service account lacks a permission"
	outOfMemory  = "it runs out of memory"
	refusedLogin = "its credentials are refused"
	unresolved   = "a host name does not resolve"
)

// grievances go from the most telling to the least.
var grievances = []grievance{
	{meaning{exhausted, []string{"too many connections", "too many clients", "remaining connection slots", "max number of clients"}}, true},
	{meaning{refusedLogin, []string{"access denied for user", "authentication failed", "wrongpass", "noauth ", "invalid password", "access_refused", "login failed for user"}}, false},
	{meaning{outOfMemory, []string{"outofmemoryerror", "out of memory", "cannot allocate memory"}}, false},
	{meaning{diskFull, []string{"no space left on device", "disk quota exceeded"}}, false},
	{meaning{"it is denied access to a file or volume", []string{"permission denied", "read-only file system", "operation not permitted"}}, false},
	{meaning{"its command cannot be run", []string{"exec format error", "command not found", "cannot find module", "modulenotfounderror", "could not find or load main class"}}, false},
	{meaning{"its port is already in use", []string{"address already in use"}}, false},
	{meaning{forbidden, []string{`is forbidden: user "system:serviceaccount`}}, false},
	{meaning{"a setting is missing or wrong", []string{"environment variable", "could not resolve placeholder", "invalid configuration", "unknown flag", "flag provided but not defined", "unknown database"}}, false},
	{meaning{unresolved, []string{"no such host", "unknownhostexception", "name resolution", "name or service not known", "enotfound", "eai_again", "could not resolve host", "dns resolution failed", "bad address", "can't resolve"}}, true},
	{meaning{"a certificate is not accepted", []string{"x509:", "certificate verify failed", "pkix path"}}, true},
	{meaning{"a dependency refuses its connections (it is down, or the port is wrong)", []string{"connection refused", "econnrefused"}}, true},
	{meaning{"it cannot reach a dependency", []string{"i/o timeout", "connect timed out", "connection timed out", "no route to host", "failed to connect", "unable to connect", "unabletoconnect", "could not connect", "no healthy upstream", "code = unavailable", "link failure"}}, true},
}

// A complaint is an app's recent lines of one grievance.
type complaint struct {
	*grievance
	lines       []string // the newest few, newest first
	count       int
	first, last time.Time
}

// readLogs notes each app's complaints. A line from before its newest container became ready is about a start-up that went well in the end.
func (c *cluster) readLogs() {
	apps, settled := map[string]*app{}, map[*app]time.Time{}
	for _, a := range c.apps {
		apps[a.service], settled[a] = a, c.At.Add(-recent)
		for _, p := range a.pods {
			if cond := condition(p, corev1.PodReady); !a.short() && troubled(p, c.At) == 0 {
				settled[a] = incident.Latest(settled[a], cond.LastTransitionTime.Time)
			}
		}
	}
	for _, line := range slices.Backward(c.Logs) {
		a := apps[line.Service]
		if a == nil || line.At.Before(settled[a]) {
			continue
		}
		lower := strings.ToLower(line.Text)
		for i := range grievances {
			if g := &grievances[i]; slices.ContainsFunc(g.phrases, func(phrase string) bool { return strings.Contains(lower, phrase) }) {
				a.complain(g, line)
				break
			}
		}
	}
	// A complaint that names a Service shows a call that no setting does.
	for _, a := range c.apps {
		for _, said := range a.complaints {
			for _, line := range ifElse(said.remote, said.lines, nil) {
				for host := range strings.FieldsFuncSeq(line, func(r rune) bool { return !hostRune(r) }) {
					if s := c.front(a.Namespace, host); s != nil && a.short() {
						a.call(s.apps...)
					}
				}
			}
		}
	}
}

func hostRune(r rune) bool { return r == '-' || r >= 'a' && r <= 'z' || r >= '0' && r <= '9' }

func (a *app) complain(g *grievance, line incident.LogLine) {
	i := slices.IndexFunc(a.complaints, func(c complaint) bool { return c.grievance == g })
	if i < 0 {
		i, a.complaints = len(a.complaints), append(a.complaints, complaint{grievance: g})
	}
	said := &a.complaints[i]
	said.first = line.At
	if said.count, said.last = said.count+1, incident.Latest(said.last, line.At); len(said.lines) < 20 {
		said.lines = append(said.lines, line.Text)
	}
}

// complaint returns the most telling thing that the app said in the minute before its last complaint.
func (a *app) complaint() (complaint, bool) {
	var last time.Time
	for _, said := range a.complaints {
		last = incident.Latest(last, said.last)
	}
	for i := range grievances {
		for _, said := range a.complaints {
			if said.grievance == &grievances[i] && last.Sub(said.last) <= time.Minute {
				return said, true
			}
		}
	}
	return complaint{}, false
}

func (a *app) lastComplaint() string {
	if said, ok := a.complaint(); ok {
		return "; it logged " + said.quote()
	}
	return ""
}

// quote returns the shortest of the lines, which is the one with the least wrapping.
func (said complaint) quote() string {
	line := slices.MinFunc(said.lines, func(a, b string) int { return cmp.Compare(len(a), len(b)) })
	return "“" + tail(strings.TrimSpace(line)) + "”"
}

// cutOff reports whether the app says that it cannot reach something.
func (a *app) cutOff() bool {
	return slices.ContainsFunc(a.complaints, func(c complaint) bool { return c.remote })
}

func (a *app) says(what string) (complaint, bool) {
	for _, said := range a.complaints {
		if said.what == what {
			return said, true
		}
	}
	return complaint{}, false
}

// complainersOf returns the apps that say that they cannot reach a host.
func (c *cluster) complainersOf(host string) (apps []*app) {
	for _, a := range c.apps {
		if slices.ContainsFunc(a.complaints, func(said complaint) bool {
			return said.remote && slices.ContainsFunc(said.lines, func(line string) bool { return strings.Contains(line, host) })
		}) {
			apps = append(apps, a)
		}
	}
	return apps
}

// checkComplaints reports what a program says again and again is wrong with itself, though its pods may pass their probes.
// A server logs the same words about its clients' credentials and files, so those count for less.
func (c *cluster) checkComplaints(a *app) {
	said, ok := a.complaint()
	if !ok || said.remote || said.count < 3 || a.short() || a.storesData() && said.what != diskFull {
		return
	}
	weight := map[string]float64{diskFull: likely, forbidden: possible, outOfMemory: possible, refusedLogin: symptom}[said.what]
	if weight > 0 {
		c.blameApp(a, fault{what: said.what, detail: fmt.Sprintf("%d lines like %s", said.count, said.quote()), weight: weight, since: said.first, inTemplate: said.what != diskFull})
	}
}

// checkServers finds the server that has run out of connections. It and its clients log the same words.
func (c *cluster) checkServers() {
	var servers, clients []*app
	for _, a := range c.apps {
		if said, ok := a.says(exhausted); ok && a.storesData() && said.count >= 3 {
			servers = append(servers, a)
		} else if ok {
			clients = append(clients, a)
		}
	}
	if len(servers) == 0 && len(clients) > 0 {
		servers = slices.DeleteFunc(slices.Clone(clients[0].callees), func(a *app) bool { return !a.storesData() })
		if len(servers) != 1 {
			return
		}
	}
	for _, server := range servers {
		said, ok := server.says(exhausted)
		if !ok {
			said, _ = clients[0].says(exhausted)
		}
		c.blameApp(server, fault{what: "it has run out of connections", weight: ifElse(slices.ContainsFunc(clients, (*app).short), shared, likely), since: said.last,
			detail: fmt.Sprintf("%d lines like %s; %d other workloads are refused", said.count, said.quote(), len(clients))}, clients...)
	}
}

// storesData recognises a database by its kind or by a well-known port.
func (a *app) storesData() bool {
	return a.Kind == "StatefulSet" || slices.ContainsFunc([]int32{1433, 3306, 5432, 6379, 6432, 11211, 27017}, func(port int32) bool { return declaresNumber(a, port) })
}

// checkDNS explains failed lookups of Services that exist.
func (c *cluster) checkDNS() {
	var failing []*app
	for _, a := range c.apps {
		said, ok := a.says(unresolved)
		if resolver := ownResolver(&a.Template.Spec); resolver != "" && (ok || a.cutOff() && a.Template.Spec.DNSPolicy == corev1.DNSNone) {
			c.blameApp(a, fault{what: "its DNS settings bypass the cluster's resolver", detail: resolver + a.lastComplaint(), weight: certain, inTemplate: true})
		} else if ok && a.short() && slices.ContainsFunc(a.callees, func(callee *app) bool {
			return !callee.short() && slices.ContainsFunc(callee.fronts, func(s *front) bool { return strings.Contains(said.lines[0], s.Name) })
		}) {
			failing = append(failing, a)
		}
	}
	if len(failing) < 3 {
		return
	}
	f := fault{what: "the cluster's DNS is failing", weight: certain, detail: fmt.Sprintf("%d workloads cannot look up Services that exist%s", len(failing), failing[0].lastComplaint())}
	if s := c.front("kube-system", "kube-dns"); s != nil && len(s.apps) > 0 {
		c.blameApp(s.apps[0], f, failing...)
	} else {
		c.blame("kube-dns", Ref{"Service", "kube-system", "kube-dns"}, f, failing...)
	}
}
