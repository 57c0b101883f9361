package snapshot

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"deputy/internal/incident"
)

// killedByProbe explains an exit that the kubelet brought about. The container has been running again for up.
func (c *cluster) killedByProbe(a *app, p *corev1.Pod, spec *corev1.Container, end *corev1.ContainerStateTerminated, up time.Duration) fault {
	lived := end.FinishedAt.Sub(end.StartedAt.Time)
	signalled := end.ExitCode == 137 || end.ExitCode == 143
	for _, try := range []struct {
		name, event string
		probe       *corev1.Probe
	}{{"liveness", "Liveness", spec.LivenessProbe}, {"startup", "Startup", spec.StartupProbe}} {
		if try.probe == nil {
			continue
		}
		message := c.warning("Pod", &p.ObjectMeta, try.event+" probe", "Unhealthy")
		stated := c.warning("Pod", &p.ObjectMeta, "Container "+spec.Name+" failed "+try.name, "Killing") != ""
		f := probeFault(a, p, spec, try.probe, try.name, message)
		// With no word from the kubelet, the probe is innocent if it has since let the container live, or had no time to kill it.
		if !stated && message == "" && (up > patience(try.probe)+2*time.Minute || !end.StartedAt.IsZero() && !signalled && lived < patience(try.probe)/3) {
			continue
		}
		// A crash also fails probes, so it takes the kubelet's word, its signal, or a probe that cannot pass.
		if !stated && (f.weight < certain && (message == "" || !signalled) || message == "" && lived > patience(try.probe)+2*time.Minute) {
			continue
		}
		if f.secondhand && lived <= patience(try.probe)+45*time.Second && !has(message, "statuscode") && !a.cutOff() {
			f.what, f.weight, f.mend = "its "+try.name+" probe kills it before it has started", strong, ""
			f.detail = fmt.Sprintf("the probe allows %s; %s", incident.Span(patience(try.probe)), f.detail)
		}
		return f
	}
	return fault{}
}

// unready explains a container that runs and is not ready.
func (c *cluster) unready(a *app, p *corev1.Pod, spec *corev1.Container, status corev1.ContainerStatus) fault {
	name, event, probe := "readiness", "Readiness", spec.ReadinessProbe
	if spec.StartupProbe != nil && !or(status.Started, probe != nil) {
		name, event, probe = "startup", "Startup", spec.StartupProbe
	}
	if probe == nil {
		return fault{}
	}
	message := c.warning("Pod", &p.ObjectMeta, event+" probe", "Unhealthy")
	f, up := probeFault(a, p, spec, probe, name, message), c.At.Sub(status.State.Running.StartedAt.Time)
	delay := time.Duration(probe.InitialDelaySeconds) * time.Second
	switch {
	case f.weight == certain && (message != "" || up > patience(probe)):
	case up < delay && delay >= 5*time.Minute && up > time.Minute:
		f = fault{what: "its " + name + " probe starts too late", detail: "initialDelaySeconds is " + fmt.Sprint(probe.InitialDelaySeconds), weight: possible, inTemplate: true}
	case up < patience(probe)+prompt && !has(message, "statuscode"):
		return fault{} // it is still starting
	case up < 2*time.Minute+delay:
		f.weight, f.mend = possible, ""
	}
	return f
}

// starved is a CPU limit, in thousandths of a core, under which a server is throttled for 98 ms in every 100.
const starved = 20

// probeFault says what is wrong with a probe that is known to fail.
func probeFault(a *app, p *corev1.Pod, spec *corev1.Container, probe *corev1.Probe, name, message string) fault {
	f := fault{detail: cmp.Or(incident.Shorten(message, 200), "the container is not ready"), weight: certain, inTemplate: true}
	port, hasPort := probePort(probe)
	// A probe may well use a port that nothing declares. It is wrong only if nothing answers there, and a mesh's agent answers on 15020.
	silent := message == "" || has(message, "refused", "failed to connect", "i/o timeout", "errored")
	otherWorks := slices.ContainsFunc([]*corev1.Probe{spec.LivenessProbe, spec.ReadinessProbe, spec.StartupProbe}, func(other *corev1.Probe) bool {
		otherPort, ok := probePort(other)
		return ok && declares(&p.Spec, otherPort)
	})
	complaint, complained := a.complaint()
	listens := slices.IndexFunc(spec.Env, func(e corev1.EnvVar) bool { return e.Name == "PORT" && e.Value != "" })
	cpu := spec.Resources.Limits.Cpu()
	switch {
	case has(message, "malformed http", "http response to https", "first record does not look like", "does not implement the grpc", "server preface", "frame too large"):
		f.what = "its " + name + " probe speaks the wrong protocol"
	case hasPort && silent && len(spec.Ports) > 0 && !declares(&p.Spec, port) && port.IntVal != 15020 && port.IntVal != 15021 && (otherWorks || !complained):
		f.what = "its " + name + " probe uses the wrong port"
		f.detail = fmt.Sprintf("the probe uses port %s, and the container declares %s; %s", &port, portList(spec.Ports), f.detail)
	case has(message, "statuscode: 404", "statuscode: 401", "statuscode: 403", "statuscode: 405"):
		f.what = "its " + name + " probe asks for the wrong path"
	case probe.Exec != nil && has(message, "executable file not found", "command not found"):
		f.what = "its " + name + " probe's command cannot be run"
	case has(message, "refused", "failed to connect") && port.IntVal != 0 && listens >= 0 && !declares(&p.Spec, intstr.Parse(spec.Env[listens].Value)) && spec.Env[listens].Value != port.String():
		f.what, f.weight = "it listens on another port than its "+name+" probe uses", strong
		f.detail = fmt.Sprintf("PORT is %s, and the probe uses %s; %s", spec.Env[listens].Value, &port, f.detail)
	case complained && !complaint.remote:
		f.what, f.weight, f.detail = "its "+name+" probe fails: "+complaint.what, strong, f.detail+a.lastComplaint()
	case !cpu.IsZero() && cpu.MilliValue() <= starved && !complained && !has(message, "statuscode"):
		f.what, f.weight, f.detail = "its CPU limit is too low for it to pass its "+name+" probe", strong, "the limit is "+cpu.String()+"; "+f.detail
	default:
		f.what, f.weight, f.secondhand, f.detail = "its "+name+" probe fails", likely, true, f.detail+a.lastComplaint()
		if name == "readiness" { // the kubelet restarts for the other two
			f.mend = incident.Restart
		}
	}
	return f
}

// patience is how long after the start a probe may go on failing.
func patience(p *corev1.Probe) time.Duration {
	return time.Duration(p.InitialDelaySeconds+cmp.Or(p.PeriodSeconds, 10)*cmp.Or(p.FailureThreshold, 3)) * time.Second
}

func probePort(p *corev1.Probe) (intstr.IntOrString, bool) {
	switch {
	case p == nil:
	case p.HTTPGet != nil:
		return p.HTTPGet.Port, true
	case p.TCPSocket != nil:
		return p.TCPSocket.Port, true
	case p.GRPC != nil:
		return intstr.FromInt32(p.GRPC.Port), true
	}
	return intstr.IntOrString{}, false
}

func ports(spec *corev1.PodSpec) (all []corev1.ContainerPort) {
	for _, containers := range [][]corev1.Container{spec.Containers, spec.InitContainers} {
		for i := range containers {
			all = append(all, containers[i].Ports...)
		}
	}
	return all
}

func isPort(declared corev1.ContainerPort, port intstr.IntOrString) bool {
	if port.Type == intstr.String {
		return declared.Name == port.StrVal
	}
	return declared.ContainerPort == port.IntVal
}

// declares reports whether the pod has the port. Where no port has a name, as in a list rebuilt from text, a name cannot be judged.
func declares(spec *corev1.PodSpec, port intstr.IntOrString) bool {
	all := ports(spec)
	named := slices.ContainsFunc(all, func(p corev1.ContainerPort) bool { return p.Name != "" })
	return port.Type == intstr.String && !named || slices.ContainsFunc(all, func(p corev1.ContainerPort) bool { return isPort(p, port) })
}

func portList(ports []corev1.ContainerPort) string {
	return join(ports, func(p corev1.ContainerPort) string {
		return fmt.Sprintf("%d/%s", p.ContainerPort, cmp.Or(p.Protocol, corev1.ProtocolTCP))
	})
}
