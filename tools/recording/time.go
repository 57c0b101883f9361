package recording

import (
	"fmt"
	"strconv"
	"strings"
	"time"
)

// A moment is a time in JSON: unix seconds, or a date in a string.
type moment struct{ time.Time }

func (m *moment) UnmarshalJSON(data []byte) (err error) {
	if string(data) != "null" {
		m.Time, err = parseTime(strings.Trim(string(data), `"`))
	}
	return err
}

func (m moment) MarshalJSON() ([]byte, error) {
	if m.Unix() < 0 {
		return m.Time.MarshalJSON()
	}
	text := strconv.FormatInt(m.Unix(), 10)
	if m.Nanosecond() != 0 {
		text += strings.TrimRight(fmt.Sprintf(".%09d", m.Nanosecond()), "0")
	}
	return []byte(text), nil
}

// parseTime reads unix time or an ISO date, which is in UTC unless it says otherwise.
func parseTime(text string) (time.Time, error) {
	text = strings.TrimSpace(text)
	whole, fraction, _ := strings.Cut(text, ".")
	if len(whole) == 13 || len(whole) == 16 || len(whole) == 19 { // milli-, micro- and nanoseconds
		whole, fraction = whole[:10], whole[10:]+fraction
	}
	if seconds, err := strconv.ParseUint(whole, 10, 34); err == nil && strings.Trim(fraction, "0123456789") == "" {
		nanos, _ := strconv.ParseInt((fraction + "000000000")[:9], 10, 64)
		return time.Unix(int64(seconds), nanos).UTC(), nil
	}
	for _, layout := range []string{time.RFC3339, "2006-01-02T15:04:05Z0700", "2006-01-02T15:04:05", "2006-01-02T15:04"} {
		if t, err := time.Parse(layout, strings.Replace(text, " ", "T", 1)); err == nil {
			return t.UTC(), nil
		}
	}
	return time.Time{}, fmt.Errorf("%.40q is not a time. Write unix seconds, or a date like 2026-01-31T03:02:00Z", text)
}
