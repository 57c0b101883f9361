package snapshot_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	jsonpatch "gopkg.in/evanphx/json-patch.v4"
	"sigs.k8s.io/yaml"

	"deputy/agent/rank"
	"deputy/internal/incident"
	"deputy/tools/kubernetes/snapshot"
)

var now = time.Date(2026, 1, 1, 12, 0, 0, 0, time.UTC)

// Times in the manifests.
var times = strings.NewReplacer("LONG_AGO", `"2025-12-01T00:00:00Z"`, "EARLIER", `"2026-01-01T11:55:00Z"`, "JUST_NOW", `"2026-01-01T11:59:55Z"`)

// A world is a healthy cluster, in which web, api and jobs call db, and web calls api. Tests break it.
type world struct {
	t       testing.TB
	objects map[string][]byte // by kind and name
	logs    []incident.LogLine
}

func newWorld(t testing.TB) *world {
	w := &world{t: t, objects: map[string][]byte{}}
	for _, name := range []string{"n1", "n2"} {
		w.set("Node", name, `status: {conditions: [{type: Ready, status: "True"}]}`)
	}
	w.set("Node", "control", `{metadata: {labels: {node-role.kubernetes.io/control-plane: ""}}, spec: {unschedulable: true}}`)
	w.set("ServiceAccount", "default", "{}")
	for name, node := range map[string]string{"web": "n1", "api": "n1", "jobs": "n1", "db": "n2", "cache": "n2"} {
		env := map[string]string{"web": `{name: API_URL, value: "http://api:80/v1"}, {name: DB_HOST, value: db}`, "api": `{name: DB_HOST, value: "db.shop.svc.cluster.local:80"}`, "jobs": `{name: DB, value: "db:80"}`}[name]
		spec := fmt.Sprintf(`nodeName: %s, containers: [{name: app, image: %s, env: [%s], ports: [{name: http, containerPort: 8080}], readinessProbe: {httpGet: {port: http}}, livenessProbe: {httpGet: {port: http}}}]`, node, name, env)
		w.set("Deployment", name, fmt.Sprintf(`{spec: {replicas: 1, template: {metadata: {labels: {app: %s}}, spec: {%s}}}, status: {replicas: 1, updatedReplicas: 1, availableReplicas: 1}}`, name, spec))
		w.set("Pod", name+"-1", fmt.Sprintf(`{metadata: {labels: {app: %s, pod-template-hash: h}, ownerReferences: [{kind: ReplicaSet, name: %[1]s-h, controller: true}]}, spec: {%s},
status: {phase: Running, conditions: [{type: Ready, status: "True"}], containerStatuses: [{name: app, ready: true, state: {running: {startedAt: LONG_AGO}}}]}}`, name, spec))
		w.set("Service", name, fmt.Sprintf(`spec: {selector: {app: %s}, ports: [{port: 80, targetPort: http}]}`, name))
	}
	return w
}

// set merges YAML into an object, which it creates if need be.
func (w *world) set(kind, name, text string) *world {
	w.t.Helper()
	patch, err := yaml.YAMLToJSON([]byte(times.Replace(text)))
	must(w.t, err)
	if w.objects[kind+name] == nil {
		namespace := "shop"
		if snapshot.KindNamed(kind).Clusterwide {
			namespace = ""
		}
		w.objects[kind+name] = fmt.Appendf(nil, `{"kind": %q, "metadata": {"name": %q, "namespace": %q, "creationTimestamp": "2025-12-01T00:00:00Z"}}`, kind, name, namespace)
	}
	w.objects[kind+name], err = jsonpatch.MergePatch(w.objects[kind+name], patch)
	must(w.t, err)
	return w
}

func (w *world) remove(kind, name string) *world {
	delete(w.objects, kind+name)
	return w
}

// fail makes an app's pod unready, with its container's status as given.
func (w *world) fail(app, phase, status string) *world {
	return w.set("Pod", app+"-1", fmt.Sprintf(`{metadata: {creationTimestamp: EARLIER}, status: {phase: %s, conditions: [{type: Ready, status: "False"}], containerStatuses: [{name: app, %s}]}}`, phase, status))
}

func (w *world) crash(app, exit, line string) *world {
	return w.fail(app, "Running", `restartCount: 5, state: {waiting: {reason: CrashLoopBackOff}}, lastState: {terminated: {startedAt: EARLIER, finishedAt: JUST_NOW, `+exit+`}}`).log(app, line)
}

func (w *world) unready(app, message string) *world {
	return w.fail(app, "Running", "state: {running: {startedAt: EARLIER}}").event("Pod", app+"-1", "Unhealthy", "Readiness probe failed: "+message)
}

func (w *world) creating(app, reason, message string) *world {
	return w.fail(app, "Pending", "state: {waiting: {reason: ContainerCreating}}").event("Pod", app+"-1", reason, message)
}

func (w *world) pending(app, message string) *world {
	return w.set("Pod", app+"-1", fmt.Sprintf(`{spec: {nodeName: null}, status: {phase: Pending, containerStatuses: null, conditions: [{type: PodScheduled, status: "False", message: %q}]}}`, message))
}

func (w *world) podless(app string) *world {
	return w.remove("Pod", app+"-1").set("Deployment", app, "status: null")
}

func (w *world) event(kind, name, reason, message string) *world {
	return w.set("Event", name+reason, fmt.Sprintf(`{type: Warning, involvedObject: {kind: %s, name: %s}, reason: %s, message: %q, lastTimestamp: JUST_NOW}`, kind, name, reason, message))
}

func (w *world) log(app, line string) *world {
	w.logs = append(w.logs, incident.LogLine{At: now, Service: app, Text: line})
	return w
}

func (w *world) observe(alerted ...string) incident.Observation {
	var items []string
	for _, object := range w.objects {
		items = append(items, string(object))
	}
	slices.Sort(items)
	s, err := snapshot.Read(strings.NewReader(`{"items": [`+strings.Join(items, ",")+`]}`), now)
	must(w.t, err)
	s.Logs, s.Services = w.logs, alerted
	return s.Observe(now.Add(-time.Hour))
}

func TestFaults(t *testing.T) {
	const refused = "dial tcp 10.0.0.9:80: connect: connection refused"
	w := func() *world { return newWorld(t) }
	for want, broken := range map[string]*world{
		"api: it is killed for lack of memory":               w().crash("api", "reason: OOMKilled, exitCode: 137", ""),
		"api: its command cannot be run":                     w().crash("api", `reason: StartError, exitCode: 128, message: 'exec: "srve": executable file not found in $PATH'`, ""),
		"api: its command exits instead of staying up":       w().crash("api", "reason: Completed, exitCode: 0", ""),
		"api: it crashes: a setting is missing or wrong":     w().crash("api", "exitCode: 2", `panic: environment variable "PORT" not set`),
		"db: it keeps crashing":                              w().crash("db", "exitCode: 1", "bad page").crash("api", "exitCode: 1", refused).unready("web", "statuscode: 503"),
		"api: its image name is not valid":                   w().fail("api", "Pending", "state: {waiting: {reason: InvalidImageName}}"),
		"api: its security context forbids its user":         w().fail("api", "Pending", "state: {waiting: {reason: CreateContainerConfigError, message: container has runAsNonRoot and image will run as root}}"),
		"api: a ConfigMap or key that it needs is missing":   w().creating("api", "FailedMount", `MountVolume.SetUp failed for volume "c" : configmap "c" not found`),
		"db: its volume is still attached to another node":   w().creating("db", "FailedAttachVolume", "Multi-Attach error for volume"),
		"api: its readiness probe asks for the wrong path":   w().unready("api", "HTTP probe failed with statuscode: 404"),
		"api: its liveness probe fails":                      w().crash("api", "exitCode: 137", "").event("Pod", "api-1", "Unhealthy", "Liveness probe failed: statuscode: 500"),
		"api: its host port is taken on every node":          w().pending("api", "0/3 nodes are available: 2 node(s) didn't have free ports for the requested pod ports."),
		"api: it is evicted for passing its own storage":     w().fail("api", "Failed", "").set("Pod", "api-1", "status: {reason: Evicted, message: Pod ephemeral local storage usage exceeds the total limit}"),
		"n1: the node is evicting pods":                      w().fail("api", "Failed", "").set("Pod", "api-1", "status: {reason: Evicted, message: 'The node was low on resource: memory.'}"),
		"n1: its container runtime is down":                  w().creating("api", "FailedCreatePodSandBox", "dial unix /run/containerd/containerd.sock: connect: connection refused"),
		"n2: its container runtime is down":                  w().set("Node", "n2", `status: {conditions: [{type: Ready, status: "False", message: container runtime is down}]}`).crash("api", "exitCode: 1", refused),
		"n2: its container runtime is down: Readiness":       w().event("Pod", "db-1", "Unhealthy", "Readiness probe errored: dial unix /run/containerd/containerd.sock: no such file"),
		"n1: its pod network is broken":                      w().creating("api", "FailedCreatePodSandBox", "failed to setup network for sandbox: no IP addresses available"),
		"n2: the node is short of disk":                      w().set("Node", "n2", `status: {conditions: [{type: DiskPressure, status: "True"}]}`),
		"n1: pods fail on this node alone":                   w().unready("web", "timeout").unready("api", "timeout").unready("jobs", "timeout"),
		"n1: its kubelet is not starting pods":               w().set("Pod", "api-1", "status: {phase: Pending, conditions: null, containerStatuses: null}"),
		"control: the controller manager is not acting":      w().podless("api").set("Deployment", "api", "metadata: {generation: 2}"),
		"kube-scheduler: the scheduler is not acting":        w().remove("Node", "control").pending("api", "").set("Pod", "api-1", "status: {conditions: null}"),
		"api: its service account is missing":                w().podless("api").set("Deployment", "api", "spec: {template: {spec: {serviceAccountName: gone}}}"),
		"api: it breaks the namespace's pod security level":  w().podless("api").event("Deployment", "api", "FailedCreate", `pods "x" is forbidden: violates PodSecurity "restricted"`),
		"shop: an admission webhook does not answer":         w().podless("api").event("Deployment", "api", "FailedCreate", `Internal error occurred: failed calling webhook "x"`),
		"shop: its admission rules reject the pods":          w().podless("api").podless("db").event("Deployment", "api", "FailedCreate", "maximum cpu usage per Container is 1").event("Deployment", "db", "FailedCreate", "maximum cpu usage per Container is 1"),
		"api: its Service uses the wrong protocol":           w().set("Service", "api", "spec: {ports: [{port: 80, targetPort: 8080, protocol: UDP}]}"),
		"api: its Service sends traffic to the wrong port":   w().set("Service", "api", "spec: {ports: [{port: 80, targetPort: web}]}"),
		"api: its Service does not exist":                    w().remove("Service", "api"),
		"api: its Ingress routes to a port":                  w().set("Ingress", "edge", "spec: {defaultBackend: {service: {name: api, port: {number: 81}}}}"),
		"db: a NetworkPolicy blocks its callers":             w().set("NetworkPolicy", "p", "spec: {podSelector: {matchLabels: {app: db}}, ingress: [{from: [{podSelector: {matchLabels: {app: web}}}]}]}").crash("api", "exitCode: 1", "i/o timeout"),
		"api: a NetworkPolicy blocks its DNS lookups":        w().set("NetworkPolicy", "p", "spec: {podSelector: {matchLabels: {app: api}}, policyTypes: [Egress], egress: [{ports: [{port: 8080}]}]}"),
		"shop: a NetworkPolicy blocks its callers":           w().set("NetworkPolicy", "p", "{metadata: {creationTimestamp: EARLIER}, spec: {podSelector: {}}}"),
		"kube-dns: the cluster's DNS is failing":             w().set("Pod", "jobs-1", "spec: {nodeName: n2}").crash("web", "exitCode: 1", "lookup db: no such host").crash("api", "exitCode: 1", "lookup db: no such host").crash("jobs", "exitCode: 1", "lookup db: no such host"),
		"agent: it fits no node":                             w().set("DaemonSet", "agent", "spec: {template: {metadata: {labels: {app: agent}}}}").set("Service", "agent", "spec: {selector: {app: agent}}"),
		"nightly: its job ran past its deadline":             w().set("Job", "nightly-1", `{metadata: {ownerReferences: [{kind: CronJob, name: nightly, controller: true}]}, status: {conditions: [{type: Failed, status: "True", reason: DeadlineExceeded, lastTransitionTime: EARLIER}]}}`),
		"api: an init container does not finish":             w().fail("api", "Pending", "state: {waiting: {reason: PodInitializing}}").set("Pod", "api-1", "{spec: {initContainers: [{name: wait}]}, status: {initContainerStatuses: [{name: wait, state: {running: {startedAt: EARLIER}}}]}}"),
		"web: it keeps crashing: init container migrate":     w().fail("web", "Pending", "state: {waiting: {reason: PodInitializing}}").set("Pod", "web-1", "{spec: {initContainers: [{name: migrate}]}, status: {initContainerStatuses: [{name: migrate, restartCount: 3, state: {terminated: {exitCode: 1, finishedAt: JUST_NOW}}}]}}"),
		"db: its volume is not being provisioned":            w().pending("db", "pod has unbound immediate PersistentVolumeClaims").set("Pod", "db-1", "spec: {volumes: [{name: v, persistentVolumeClaim: {claimName: c}}]}").set("PersistentVolumeClaim", "c", "spec: {storageClassName: ssd}").set("StorageClass", "ssd", "provisioner: csi"),
		"db: its Service lacks the port that its callers":    w().set("Service", "db", "spec: {ports: [{port: 81, targetPort: http}]}"),
		"api: its Service's selector picks the wrong pods":   w().set("Service", "api", "spec: {selector: {app: cache}}"),
		"api: its Service's selector also picks other":       w().set("Service", "api", "spec: {selector: {app: null, tier: back}}").set("Pod", "api-1", "metadata: {labels: {tier: back}}").set("Pod", "db-1", "metadata: {labels: {tier: back}}"),
		"api: its Service has no selector":                   w().set("Service", "api", "spec: {selector: null}").set("Endpoints", "api", "{}"),
		"api: its Service is an alias":                       w().set("Service", "api", "spec: {selector: null, type: ExternalName, externalName: old.example.com}"),
		"db: its Service drops traffic from nodes":           w().set("Service", "db", "spec: {internalTrafficPolicy: Local}"),
		"web: its load balancer has no address":              w().event("Service", "web", "SyncLoadBalancerFailed", "Error syncing load balancer: no subnet"),
		"control: the controller manager is not acting: the": w().set("Endpoints", "api", "subsets: [{ports: [{port: 8080}]}]").set("Pod", "api-1", `status: {conditions: [{type: Ready, status: "True", lastTransitionTime: EARLIER}]}`),
		"web: a host alias hides the Service":                w().set("Deployment", "web", "spec: {template: {spec: {hostAliases: [{ip: 10.9.9.9, hostnames: [api]}]}}}"),
		"api: it is pinned to a node that does not exist":    w().set("Deployment", "api", "{spec: {template: {spec: {nodeName: n9}}}, status: {availableReplicas: 0}}").set("Pod", "api-1", "{spec: {nodeName: n9}, status: {phase: Pending, conditions: null, containerStatuses: null}}"),
		"api: the node that it is pinned to rejects":         w().fail("api", "Failed", "").set("Pod", "api-1", "status: {reason: OutOfcpu}"),
		"api: it crashes with a segmentation fault":          w().crash("api", "exitCode: 139", ""),
		"api: its readiness probe fails: its credentials":    w().unready("api", "statuscode: 503").log("api", "password authentication failed for user api"),
		"api: its CPU limit is too low":                      w().unready("api", "context deadline exceeded").set("Pod", "api-1", "spec: {containers: [{name: app, resources: {limits: {cpu: 5m}}, readinessProbe: {httpGet: {port: 8080}}}]}"),
		"api: it listens on another port":                    w().unready("api", refused).set("Pod", "api-1", `spec: {containers: [{name: app, env: [{name: PORT, value: "9090"}], readinessProbe: {httpGet: {port: 8080}}}]}`),
		"db: its disk is full":                               w().log("db", "No space left on device").log("db", "No space left on device").log("db", "No space left on device"),
		"n1: the node is cordoned":                           w().set("Node", "n1", "spec: {unschedulable: true}").remove("Node", "n2").pending("web", "unschedulable").pending("api", "unschedulable").pending("jobs", "unschedulable"),
		"cache: it calls a dependency on the wrong port":     w().set("Deployment", "cache", `spec: {template: {spec: {initContainers: [{name: wait, command: [wait, --host, "db:81"]}]}}}`),
		"db: its volume claim does not exist":                w().pending("db", `persistentvolumeclaim "db-dta" not found`).set("Pod", "db-1", "spec: {volumes: [{name: v, persistentVolumeClaim: {claimName: db-dta}}]}").set("PersistentVolumeClaim", "db-data", "{}").set("ResourceQuota", "q", "status: {hard: {persistentvolumeclaims: 1}, used: {persistentvolumeclaims: 1}}"),
	} {
		suspects := rank.Rank(rank.Input{Observation: broken.observe(), AlertAt: now}).Suspects
		if len(suspects) == 0 || !strings.HasPrefix(suspects[0].Service+": "+suspects[0].Reasons[0].Text, want) {
			t.Errorf("want %q, got %+v", want, broken.observe().Findings)
		}
	}
}

func TestOrdinaryLifeIsQuiet(t *testing.T) {
	w := func() *world { return newWorld(t) }
	for name, healthy := range map[string]*world{
		"as it is":            w(),
		"a pod starts":        w().fail("api", "Running", "state: {running: {startedAt: JUST_NOW}}").event("Pod", "api-1", "Unhealthy", "Readiness probe failed: connection refused"),
		"an old restart":      w().set("Pod", "api-1", "status: {containerStatuses: [{name: app, ready: true, restartCount: 9, state: {running: {startedAt: LONG_AGO}}, lastState: {terminated: {reason: OOMKilled, finishedAt: LONG_AGO}}}]}"),
		"an old eviction":     w().set("Pod", "left", "status: {phase: Failed, reason: Evicted}"),
		"a finished job":      w().set("Pod", "done", "status: {phase: Succeeded}"),
		"a parked workload":   w().set("Deployment", "blue", "spec: {replicas: 0, template: {metadata: {labels: {app: api}}}}"),
		"a metrics port":      w().set("Service", "api", "spec: {ports: [{port: 80, targetPort: http}, {port: 9090}]}"),
		"an unused Service":   w().set("Service", "later", "spec: {selector: {app: later}, ports: [{port: 1}]}"),
		"a full quota":        w().set("ResourceQuota", "q", "status: {hard: {pods: 5, services: 5}, used: {pods: 5, services: 5}}"),
		"a fitting policy":    w().set("NetworkPolicy", "deny", "spec: {podSelector: {}}").set("NetworkPolicy", "allow", "spec: {podSelector: {}, ingress: [{from: [{podSelector: {}}]}]}"),
		"a canary":            w().set("Deployment", "api-canary", "spec: {template: {metadata: {labels: {app: api}}}}").set("Pod", "c", `{metadata: {labels: {app: api}, ownerReferences: [{kind: Deployment, name: api-canary, controller: true}]}, spec: {nodeName: n1}, status: {conditions: [{type: Ready, status: "True"}]}}`).set("Service", "api-canary", "spec: {selector: {app: api}}"),
		"a pod just ready":    w().set("Endpoints", "api", "subsets: [{ports: [{port: 8080}]}]").set("Pod", "api-1", `status: {conditions: [{type: Ready, status: "True", lastTransitionTime: JUST_NOW}]}`),
		"a passing complaint": w().log("api", "connection refused"),
	} {
		if found := healthy.observe().Findings; len(found) > 0 {
			t.Errorf("%s: %+v", name, found)
		}
	}
}

func TestAFaultThatTheAlertIsNotAboutCountsForLittle(t *testing.T) {
	w := newWorld(t).crash("cache", "exitCode: 1", "").crash("jobs", "reason: OOMKilled", "").crash("db", "exitCode: 1", "")
	var got []string
	for _, f := range w.set("Pod", "cache-1", "metadata: {creationTimestamp: LONG_AGO}").observe("web").Findings {
		got = append(got, fmt.Sprint(f.Service, " ", f.Weight))
	}
	if want := []string{"db 0.8", "jobs 0.52", "cache 0.2"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestAProbeOnAnUndeclaredPortIsNotBlamedForACrash(t *testing.T) {
	const spec = "spec: {containers: [{name: app, ports: [{name: http, containerPort: 8080}], livenessProbe: {httpGet: {port: 8081}}}]}"
	for want, status := range map[string]string{
		"it restarted":      "ready: true, restartCount: 1, state: {running: {startedAt: EARLIER}}, lastState: {terminated: {exitCode: 143, startedAt: EARLIER, finishedAt: EARLIER}}",
		"it keeps crashing": "restartCount: 4, state: {waiting: {reason: CrashLoopBackOff}}, lastState: {terminated: {exitCode: 1, startedAt: JUST_NOW, finishedAt: JUST_NOW}}",
	} {
		if found := newWorld(t).fail("api", "Running", status).set("Pod", "api-1", spec).observe().Findings; len(found) != 1 || found[0].Fault != want {
			t.Errorf("want %q, got %+v", want, found)
		}
	}
}
