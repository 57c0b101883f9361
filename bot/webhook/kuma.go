package webhook

import (
	"cmp"
	"strings"
	"time"

	"golang.org/x/text/unicode/norm"

	"deputy/internal/incident"
)

// A heartbeat's status.
const kumaDown, kumaUp, kumaPending, kumaMaintenance = "0", "1", "2", "3"

type kumaNotice struct {
	Message   text `json:"msg"`
	Heartbeat *struct {
		Status  text `json:"status"`
		Time    text `json:"time"` // UTC, with no zone written
		Message text `json:"msg"`
	} `json:"heartbeat"`
	Monitor struct {
		ID   text `json:"id"`
		Name text `json:"name"`
		Tags []struct {
			Name  text `json:"name"`
			Value text `json:"value"`
		} `json:"tags"`
	} `json:"monitor"`
}

func decodeUptimeKuma(body []byte) (incident.Delivery, error) {
	var n kumaNotice
	if err := unmarshal(body, &n); err != nil {
		return incident.Delivery{}, err
	}
	beat, name := n.Heartbeat, string(n.Monitor.Name)
	switch {
	case beat == nil && n.Message == "":
		return incident.Delivery{}, incident.Invalid("heartbeat is missing. Choose the request body preset application/json.")
	case beat == nil || beat.Status == kumaPending || beat.Status == kumaMaintenance: // also the Test button
		return incident.Delivery{}, nil
	case beat.Status != kumaDown && beat.Status != kumaUp:
		return incident.Delivery{}, incident.Invalid("heartbeat.status is %.40q. It must be 0 for down or 1 for up.", beat.Status)
	case name == "":
		return incident.Delivery{}, incident.Invalid("monitor.name is missing.")
	}
	a := incident.Alert{Source: "uptime-kuma", Key: digest("uptime-kuma", string(n.Monitor.ID), norm.NFC.String(name)), Name: name + " is down",
		Description: either(beat.Message, n.Message), Firing: beat.Status == kumaDown, Labels: map[string]string{"service": name, "severity": string(incident.High)}}
	for _, tag := range n.Monitor.Tags {
		a.Labels[string(tag.Name)] = cmp.Or(string(tag.Value), a.Labels[string(tag.Name)])
	}
	at, err := time.Parse(time.DateTime, strings.Replace(string(beat.Time), "T", " ", 1))
	if err != nil || at.Year() < 1970 {
		at, err = parseTime("heartbeat.time", string(beat.Time))
	}
	if a.Firing {
		a.StartsAt = at
	} else {
		a.EndsAt = at
	}
	return incident.Delivery{Alerts: []incident.Alert{a}}, err
}
