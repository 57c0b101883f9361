package rank

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"deputy/internal/incident"
	"deputy/internal/phrase"
)

// Describe says in one line what a series did around an alert, whether or not it moved.
func Describe(series incident.Series, alertAt time.Time) string {
	t := newTrack(series, meaningOf(series.Metric), alertAt.Unix())
	switch len(t.Values) {
	case 0:
		return series.Metric + ": no samples"
	case 1:
		return fmt.Sprintf("%s: one sample, %s at %s", series.Metric, t.number(t.Values[0], t.Values[0]), clock(time.Unix(t.Times[0], 0).In(alertAt.Location())))
	}
	t.label, t.rise, t.fall = "", 1, 1
	low, high, last := slices.Min(t.Values), slices.Max(t.Values), len(t.Values)-1
	var text string
	_, sh := t.ownOnset()
	if sh.size < 3 {
		sh = t.leak()
	}
	if sh.size >= 3 {
		text = t.tell(sh, alertAt.Location()) + ", last " + t.number(t.Values[last], high)
	} else if low == high {
		text = fmt.Sprintf("%s: constant at %s", t.Metric, t.number(low, high))
	} else {
		text = fmt.Sprintf("%s: steady around %s (%s to %s), last %s", t.Metric,
			t.number(normOf(t.Values).level, high), t.number(low, high), t.number(high, high), t.number(t.Values[last], high))
	}
	if end := t.Times[last]; max(series.Times[len(series.Times)-1], alertAt.Unix())-end > 2*t.step {
		text += "; no samples since " + clock(time.Unix(end, 0).In(alertAt.Location()))
	}
	return text
}

// tell puts a shift into words: "error rate rose from 0.2% to 27% at 03:02 UTC".
func (t *track) tell(s shift, zone *time.Location) string {
	verb, when, top := "fell", "at", max(s.from, s.to)
	if s.gradual {
		verb, when = "rose steadily", "since"
	} else if s.rose() {
		verb = "rose"
	}
	return fmt.Sprintf("%s %s from %s to %s %s %s", cmp.Or(t.label, t.Metric), verb,
		t.number(s.from, top), t.number(s.to, top), when, clock(time.Unix(s.at, 0).In(zone)))
}

func clock(t time.Time) string { return t.Format("15:04 MST") }

type unit int

const (
	bare unit = iota
	percent
	seconds
	milliseconds
	bytes
	mebibytes
)

func unitOf(has func(...string) bool) unit {
	switch {
	case has("%", "percent", "pct"):
		return percent
	case has("ms", "milliseconds", "millis"):
		return milliseconds
	case has("s", "seconds"):
		return seconds
	case has("bytes"):
		return bytes
	case has("mi", "mib"):
		return mebibytes
	}
	return bare
}

// number writes v in the unit that the metric's name gives. Top is the largest value in the sentence.
func (t *track) number(v, top float64) string {
	timed := t.family == latencyFamily
	switch {
	case t.ratio && t.whole(top) == 1:
		return digits(v*100) + "%"
	case t.ratio && top <= 100.1, t.unit == percent:
		return digits(v) + "%"
	case timed && t.unit == seconds && v < 1:
		return digits(v*1000) + " ms"
	case timed && t.unit == seconds:
		return digits(v) + " s"
	case timed && t.unit == milliseconds:
		return digits(v) + " ms"
	case t.unit == mebibytes:
		return digits(v) + " MiB"
	case t.unit == bytes && t.signal != incident.SignalTraffic:
		size := 0
		for ; math.Abs(v) >= 1024 && size < 4; size++ {
			v /= 1024
		}
		return digits(v) + " " + [...]string{"B", "KiB", "MiB", "GiB", "TiB"}[size]
	}
	return digits(v)
}

// digits keeps three significant figures, and every digit of a whole number.
func digits(v float64) string {
	switch size := math.Abs(v); {
	case size == 0:
		return "0"
	case size >= 1e15 || size < 1e-6:
		return strconv.FormatFloat(v, 'g', 3, 64)
	case size >= 100:
		return strconv.FormatFloat(v, 'f', 0, 64)
	default:
		text := strconv.FormatFloat(v, 'f', 2-int(math.Floor(math.Log10(size))), 64)
		return strings.TrimSuffix(strings.TrimRight(text, "0"), ".")
	}
}

// quote shortens someone else's text to one line that fits a phone.
func quote(text string) string {
	return `"` + incident.Shorten(phrase.OneLine(strings.ToValidUTF8(text[:min(len(text), 2000)], "\uFFFD")), 160) + `"`
}
