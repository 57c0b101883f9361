package recording

import (
	"bytes"
	"encoding/csv"
	"encoding/json"
	"errors"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"time"

	"deputy/internal/incident"
)

// Write saves an observation in dir, which it creates, so that Open reads it back.
// It refuses a folder that already holds a recording.
func Write(dir string, o incident.Observation, alertAt time.Time, alerted []string) error {
	for _, name := range []string{caseFile, metricsFile, logsFile, topologyFile, changesFile, sweepFile} {
		if in, err := OpenFile(dir, name); !errors.Is(err, os.ErrNotExist) {
			if err != nil {
				return err
			}
			in.Close()
			return incident.Conflict("%s already holds %s. Choose an empty folder.", dir, name)
		}
	}
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	sweep := sweepJSON{Findings: o.Findings, Gaps: o.Gaps}
	for _, s := range o.Series {
		sweep.Columns = append(sweep.Columns, columnJSON{s.Service, s.Metric, s.Origin})
	}
	logs, origins, err := logsText(o.Logs)
	if err != nil {
		return err
	}
	sweep.LogOrigins = origins
	// case.json comes last: without it, a folder that was written in part does not open.
	err = errors.Join(
		os.WriteFile(filepath.Join(dir, metricsFile), metricsText(o.Series), 0o600),
		os.WriteFile(filepath.Join(dir, logsFile), logs, 0o600),
		writeJSON(dir, topologyFile, topologyJSON{o.Edges}),
		writeJSON(dir, changesFile, append([]incident.Change{}, o.Changes...)),
		writeJSON(dir, sweepFile, sweep),
	)
	if err != nil {
		return err
	}
	return writeJSON(dir, caseFile, caseJSON{AlertTime: moment{alertAt}, AlertServices: alerted})
}

func writeJSON[T any](dir, name string, v T) error {
	data, err := json.MarshalIndent(v, "", " ")
	if err != nil {
		return err
	}
	return os.WriteFile(filepath.Join(dir, name), append(data, '\n'), 0o600)
}

func metricsText(series []incident.Series) []byte {
	cells := []string{"time"}
	var times []int64
	for _, s := range series {
		cells = append(cells, s.Service+"|"+s.Metric)
		times = append(times, s.Times...)
	}
	slices.Sort(times)
	var out bytes.Buffer
	table := csv.NewWriter(&out)
	_ = table.Write(cells) // a buffer takes every write
	for _, at := range slices.Compact(times) {
		cells = append(cells[:0], strconv.FormatInt(at, 10))
		for _, s := range series {
			cell := ""
			if i, ok := slices.BinarySearch(s.Times, at); ok && !math.IsNaN(s.Values[i]) {
				cell = strconv.FormatFloat(s.Values[i], 'g', -1, 64)
			}
			cells = append(cells, cell)
		}
		_ = table.Write(cells)
	}
	table.Flush()
	return out.Bytes()
}

func logsText(lines []incident.LogLine) ([]byte, []incident.Origin, error) {
	var (
		out     bytes.Buffer
		origins []incident.Origin
		numbers = map[incident.Origin]int{}
	)
	rows := json.NewEncoder(&out)
	rows.SetEscapeHTML(false)
	for _, l := range lines {
		row := struct {
			Time    moment `json:"time"`
			Service string `json:"service"`
			Line    string `json:"line"`
			Origin  int    `json:"origin,omitempty"`
		}{Time: moment{l.At}, Service: l.Service, Line: l.Text}
		if l.Origin != nil {
			if numbers[*l.Origin] == 0 {
				origins = append(origins, *l.Origin)
				numbers[*l.Origin] = len(origins)
			}
			row.Origin = numbers[*l.Origin]
		}
		if err := rows.Encode(row); err != nil {
			return nil, nil, err
		}
	}
	return out.Bytes(), origins, nil
}
