package snapshot

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/tidwall/gjson"
	corev1 "k8s.io/api/core/v1"

	"deputy/internal/incident"
	"deputy/internal/redact"
)

func (c *cluster) changes(from time.Time) (changes []incident.Change) {
	for _, a := range c.apps {
		for i := 1; i < len(a.history); i++ {
			r, at := a.history[i], c.rolledOutAt(a, i)
			if at.Before(from) {
				continue
			}
			change := incident.Change{ID: fmt.Sprintf("%s revision %d", a.Ref, r.Number), Service: a.service, Kind: incident.Deploy, Source: Source, At: at}
			change.Summary = fmt.Sprintf("revision %d: %s", r.Number, Differences(a.history[i-1].Template, r.Template))
			if Fingerprint(a.history[i-1].Template) == Fingerprint(r.Template) {
				change.Kind = incident.OtherChange
			}
			changes = append(changes, change)
		}
		// An autoscaler scales down all day.
		if s, ok := lastScaleDown(&a.Workload, a.history, c.eventsOf[a.Ref]); ok && !s.At.Before(from) && (s.To == 0 || c.Autoscaler(a.Ref) == nil) {
			summary := strings.Replace(fmt.Sprintf("scaled down from %d to %d", s.From, s.To), " from 0", "", 1)
			changes = append(changes, incident.Change{ID: fmt.Sprintf("%s scaled at %d", a.Ref, s.At.Unix()), Service: a.service, Kind: incident.Scaling, Summary: summary, Source: Source, At: s.At})
		}
	}
	return changes
}

// Differences says what differs between two pod templates, images first, with secret values masked.
func Differences(before, after *corev1.PodTemplateSpec) string {
	old, now := fields(before), fields(after)
	paths := maps.Clone(old)
	maps.Copy(paths, now)
	maps.DeleteFunc(paths, func(path, _ string) bool { return old[path] == now[path] })
	if len(paths) == 0 {
		return "restarted"
	}
	rank := func(path string) int {
		return ifElse(strings.HasSuffix(path, "image"), 0, ifElse(strings.HasPrefix(path, "metadata"), 2, 1))
	}
	sorted := slices.SortedFunc(maps.Keys(paths), func(a, b string) int { return cmp.Or(cmp.Compare(rank(a), rank(b)), cmp.Compare(a, b)) })
	return join(sorted, func(path string) string {
		show := func(value string) string {
			if value == "" {
				return "unset"
			} else if strings.HasSuffix(path, "image") {
				return ShortImage(value)
			}
			return incident.Shorten(redact.Value(path[strings.LastIndexByte(path, ' ')+1:], value), 80)
		}
		was, is := show(old[path]), show(now[path])
		if was == is && strings.HasSuffix(path, "image") {
			was, is = old[path], now[path]
		}
		return path + " " + was + " → " + is
	})
}

// ShortImage leaves out the registry and most of a digest.
func ShortImage(image string) string {
	name, digest, pinned := strings.Cut(image[strings.LastIndexByte(image, '/')+1:], "@sha256:")
	if pinned {
		name += "@" + digest[:min(len(digest), 12)]
	}
	return name
}

// fields flattens a template into paths and values. Items of a list go by their names, so that an insertion is one difference.
func fields(template *corev1.PodTemplateSpec) map[string]string {
	found := map[string]string{}
	var walk func(path string, value gjson.Result)
	walk = func(path string, value gjson.Result) {
		if !value.IsObject() && !value.Get("0.name").Exists() {
			found[strings.TrimSpace(path)] = value.String()
			if value.IsArray() && !value.Get("0").IsObject() {
				found[strings.TrimSpace(path)] = strings.Trim(fmt.Sprint(value.Array()), "[]") // as a command line, in which secrets are recognised
			}
			return
		}
		only := value.IsArray() && len(value.Array()) == 1
		value.ForEach(func(key, item gjson.Result) bool {
			switch {
			case only && path == " containers":
				walk("", item)
			case value.IsArray() && item.Get("value").Exists():
				walk(path+" "+item.Get("name").Str, item.Get("value"))
			case value.IsArray():
				walk(path+" "+item.Get("name").Str, item)
			case key.Str == "spec" && path == "":
				walk("", item)
			case key.Str != "name" || !strings.HasSuffix(path, " "+item.Str):
				walk(path+" "+key.Str, item)
			}
			return true
		})
	}
	text, _ := json.Marshal(Essence(template)) // an API type always encodes
	walk("", gjson.ParseBytes(text))
	return found
}
