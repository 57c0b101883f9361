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

// containerFault returns the weightiest fault among the pod's containers.
func (c *cluster) containerFault(a *app, p *corev1.Pod) (worst fault) {
	judge := func(specs []corev1.Container, statuses []corev1.ContainerStatus, role string) {
		for _, status := range statuses {
			i := slices.IndexFunc(specs, func(spec corev1.Container) bool { return spec.Name == status.Name })
			if i < 0 || status.Ready && status.RestartCount == 0 {
				continue
			}
			f := c.waitFault(a, p, &specs[i], status)
			meantToEnd := role != "" || p.Spec.RestartPolicy != corev1.RestartPolicyAlways && a.job != nil
			if done := meantToEnd && status.State.Terminated != nil && status.State.Terminated.ExitCode == 0; f.what == "" && !done {
				f = c.exitFault(a, p, &specs[i], status)
			}
			if f.weight < possible && status.State.Running != nil && !status.Ready {
				if unready := c.unready(a, p, &specs[i], status); unready.weight > f.weight {
					f = unready
				}
			}
			if f.weight > worst.weight {
				worst, worst.detail = f, role+"container "+status.Name+": "+f.detail
			}
		}
	}
	judge(p.Spec.InitContainers, p.Status.InitContainerStatuses, "init ")
	judge(p.Spec.Containers, p.Status.ContainerStatuses, "")
	return worst
}

var (
	pullFaults = []meaning{
		{"its image registry's name does not resolve", []string{"no such host", "server misbehaving", "name resolution"}},
		{"its image registry limits the rate of pulls", []string{"toomanyrequests", "too many requests"}},
		{"its image does not exist, or needs a pull secret", []string{"repository does not exist"}},
		{"its image registry refuses the pull: credentials are missing or wrong", []string{"unauthorized", "forbidden", "denied", "authoriz", "no basic auth"}},
		{"its image is not built for the node's platform", []string{"no match for platform", "no matching manifest"}},
		{"its image does not exist", []string{"not found", "notfound", "manifest unknown"}},
		{"its image registry's certificate is not trusted", []string{"x509", "tls:"}},
		{"its image registry cannot be reached", []string{"timeout", "connection refused", "no route", "unreachable", "deadline exceeded"}},
	}
	startFaults = []meaning{
		{"it is killed for lack of memory as it starts", []string{"oom-killed", "memory limit too low"}},
		{"its command cannot be run", []string{"exec:", "executable file", "exec format", "no command specified"}},
		{"its security context forbids its user", []string{"runasnonroot", "non-root"}},
		{"a volume cannot be mounted", []string{"mount", "subpath"}},
		{"a Secret or key that it needs is missing", []string{"secret"}},
		{"a ConfigMap or key that it needs is missing", []string{"configmap"}},
		{"its post-start hook fails", []string{"poststart"}},
	}
)

// waitFault explains a container that the kubelet cannot create.
func (c *cluster) waitFault(a *app, p *corev1.Pod, spec *corev1.Container, status corev1.ContainerStatus) fault {
	wait := status.State.Waiting
	if wait == nil {
		return fault{}
	}
	f := fault{weight: certain, inTemplate: true}
	message := wait.Message
	switch wait.Reason {
	case "ErrImagePull", "ImagePullBackOff", "RegistryUnavailable", "ImageInspectError", "SignatureValidationFailed":
		message = cmp.Or(c.warning("Pod", &p.ObjectMeta, `Failed to pull image "`+spec.Image, "Failed"), message, wait.Reason)
		f.what = interpret(strings.ReplaceAll(message, spec.Image, ""), pullFaults, "its image cannot be pulled")
		f.detail, f.secondhand = spec.Image+": "+tail(message), has(f.what, "resolve", "reached")
	case "InvalidImageName":
		f.what, f.detail = "its image name is not valid", spec.Image
	case "ErrImageNeverPull":
		f.what, f.detail = "its image is not on the node, and may not be pulled", spec.Image
	case "CreateContainerConfigError", "CreateContainerError", "RunContainerError", "PostStartHookError":
		message = cmp.Or(message, c.warning("Pod", &p.ObjectMeta, "", "Failed"), wait.Reason)
		f.what, f.detail = interpret(wait.Reason+message, startFaults, "its container cannot be created"), tail(message)
	}
	if what := interpret(strings.ReplaceAll(message, spec.Image, ""), nodeFaults, ""); what != "" && f.what != "" {
		c.blameNode(p.Spec.NodeName, fault{what: what, detail: tail(message), weight: shared, since: p.CreationTimestamp.Time}, a)
	}
	return f
}

func lastExit(status corev1.ContainerStatus) *corev1.ContainerStateTerminated {
	return cmp.Or(status.State.Terminated, status.LastTerminationState.Terminated)
}

// exitFault explains a container that has stopped, now or lately.
func (c *cluster) exitFault(a *app, p *corev1.Pod, spec *corev1.Container, status corev1.ContainerStatus) fault {
	end := lastExit(status)
	looping := status.State.Waiting != nil && status.State.Waiting.Reason == "CrashLoopBackOff"
	if end == nil && looping {
		end = &corev1.ContainerStateTerminated{Reason: "CrashLoopBackOff", ExitCode: -1}
	}
	if end == nil || !looping && !c.isRecent(end.FinishedAt.Time) {
		return fault{}
	}
	f := fault{weight: certain, inTemplate: true,
		detail: fmt.Sprintf("exit code %d (%s), restart count %d", end.ExitCode, cmp.Or(end.Reason, "Error"), status.RestartCount)}
	if end.ExitCode < 0 {
		f.detail = fmt.Sprintf("CrashLoopBackOff, restart count %d", status.RestartCount)
	}
	// A container that has been ready for longer than it last lived has got over it, as after waiting for a database.
	settled, up := false, time.Duration(0)
	if run := status.State.Running; run != nil && status.Ready {
		up = c.At.Sub(run.StartedAt.Time)
		settled = status.RestartCount < 2 || up > 2*end.FinishedAt.Sub(end.StartedAt.Time)+prompt
	}
	if end.Reason == "OOMKilled" {
		f.what, f.detail = "it is killed for lack of memory", memoryLimit(*spec)+"; "+f.detail
		f.weight = ifElse(settled, likely, certain)
		return f
	}
	if killed := c.killedByProbe(a, p, spec, end, up); killed.what != "" {
		if settled && killed.weight < certain { // the next start may not be so lucky
			killed.weight = ifElse(status.RestartCount >= 2, likely, symptom)
		}
		killed.detail += "; " + f.detail
		return killed
	}
	hook := c.warning("Pod", &p.ObjectMeta, "", "FailedPostStartHook")
	switch complaint, complained := a.complaint(); {
	case settled, !looping && status.RestartCount < 2 && p.Status.Phase != corev1.PodFailed:
		f.what, f.weight, f.secondhand, f.since = "it restarted", ifElse(status.Ready, faint, symptom), true, end.FinishedAt.Time
	case end.Reason == "StartError" || end.Reason == "ContainerCannotRun":
		f.what, f.detail = interpret(end.Message, startFaults, "its container cannot be started"), cmp.Or(tail(end.Message), f.detail)
	case end.ExitCode == 126 || end.ExitCode == 127:
		f.what, f.detail = "its command cannot be run", f.detail+a.lastComplaint()
	case end.ExitCode == 132 || end.ExitCode == 139:
		f.what = "it crashes with " + ifElse(end.ExitCode == 132, "an illegal instruction", "a segmentation fault")
	case hook != "":
		f.what, f.detail = "its post-start hook fails", hook
	case ownResolver(&p.Spec) != "" && (!complained || complaint.remote):
		f.what, f.detail = "its DNS settings bypass the cluster's resolver", ownResolver(&p.Spec)+"; "+f.detail+a.lastComplaint()
	case complained:
		f.what, f.detail, f.secondhand = "it crashes: "+complaint.what, f.detail+a.lastComplaint(), complaint.remote
		f.weight = ifElse(complaint.remote, strong, certain)
	case end.ExitCode == 0:
		f.what, f.weight = "its command exits instead of staying up", strong
	default:
		f.what, f.weight, f.secondhand = "it keeps crashing", strong, true
		f.detail = strings.TrimSuffix(f.detail+": "+incident.Shorten(end.Message, 200), ": ")
	}
	return f
}

func memoryLimit(containers ...corev1.Container) string {
	for _, spec := range containers {
		if limit, ok := spec.Resources.Limits[corev1.ResourceMemory]; ok {
			return "the memory limit is " + limit.String()
		}
	}
	return "it has no memory limit"
}

// ownResolver describes DNS settings under which Services' names do not resolve, or returns "".
func ownResolver(spec *corev1.PodSpec) string {
	switch {
	case spec.DNSPolicy == corev1.DNSNone && spec.DNSConfig != nil:
		return "dnsPolicy is None, with the nameservers " + strings.Join(spec.DNSConfig.Nameservers, ", ")
	case spec.DNSPolicy == corev1.DNSDefault:
		return "dnsPolicy is Default, which is the node's resolver"
	case spec.HostNetwork && spec.DNSPolicy == corev1.DNSClusterFirst:
		return "hostNetwork is set without dnsPolicy: ClusterFirstWithHostNet"
	}
	return ""
}
