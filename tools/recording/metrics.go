package recording

import (
	"cmp"
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"deputy/internal/incident"
)

// headerRow finds the header below any title, and the separator before or after its time cell.
var headerRow = regexp.MustCompile(`(?im)^(?:.*?([,;\t]))??"? *time(?:stamp)? *"? *(?:([,;\t])|\r?$)`)

var timeCell = regexp.MustCompile(`(?i)^ *time(stamp)? *$`)

type row struct {
	at     int64
	line   int
	values []float64
}

func readMetrics(in io.Reader, known []columnJSON) ([]incident.Series, error) {
	var all strings.Builder
	if _, err := io.Copy(&all, in); err != nil {
		return nil, err
	}
	text := all.String()
	if !strings.Contains(text, "\n") {
		text = strings.ReplaceAll(text, "\r", "\n")
	}
	at := headerRow.FindStringSubmatchIndex(text)
	if at == nil {
		return nil, errors.New(`line 1: expected a header of "time", then a column for each service|metric`)
	}
	// The title's lines are kept, empty, so that the reader's line numbers are the file's.
	title := strings.Repeat("\n", strings.Count(text[:at[0]], "\n"))
	table := csv.NewReader(io.MultiReader(strings.NewReader(title), strings.NewReader(text[at[0]:])))
	if separator := max(at[2], at[4]); separator >= 0 {
		table.Comma = rune(text[separator])
	}
	table.FieldsPerRecord, table.TrimLeadingSpace = -1, table.Comma != '\t'
	header, err := table.Read()
	if err != nil {
		return nil, err
	}
	first := slices.IndexFunc(header, func(cell string) bool { return !isBlank(cell) })
	clock := slices.IndexFunc(header, timeCell.MatchString)
	if clock < 0 {
		return nil, fmt.Errorf(`line %d: no column is named "time"`, len(title)+1)
	}
	// Wherever the time column stands, it is read as the first.
	timeFirst := func(cells []string) []string {
		if clock < len(cells) {
			at := cells[clock]
			copy(cells[first+1:], cells[first:clock])
			cells[first] = at
		}
		return cells[min(first, len(cells)-1):]
	}
	series, err := readHeader(timeFirst(header)[1:], known)
	if err != nil {
		return nil, fmt.Errorf("line %d: %w", len(title)+1, err)
	}
	table.ReuseRecord = true
	var rows []row
	for {
		cells, err := table.Read()
		if errors.Is(err, io.EOF) {
			return series, fill(series, rows)
		} else if err != nil {
			return nil, err
		}
		if allBlank(cells) {
			continue
		}
		r, err := readRow(timeFirst(cells), series, table.Comma)
		if r.line, _ = table.FieldPos(0); err != nil {
			return nil, fmt.Errorf("line %d: %w", r.line, err)
		}
		rows = append(rows, r)
	}
}

func isBlank(cell string) bool { return strings.TrimSpace(cell) == "" }

func allBlank(cells []string) bool {
	return !slices.ContainsFunc(cells, func(cell string) bool { return !isBlank(cell) })
}

func readHeader(names []string, known []columnJSON) ([]incident.Series, error) {
	var series []incident.Series
	for i, name := range names {
		if i < len(known) && name == known[i].Service+"|"+known[i].Metric {
			series = append(series, incident.Series{Service: known[i].Service, Metric: known[i].Metric, Origin: known[i].Origin})
			continue
		}
		if allBlank(names[i:]) {
			break
		}
		service, metric, _ := strings.Cut(name, "|")
		if isBlank(service) || isBlank(metric) {
			return nil, fmt.Errorf("column %d is named %.60q. Name it service|metric", i+2, name)
		}
		series = append(series, incident.Series{
			Service: strings.TrimSpace(service), Metric: strings.TrimSpace(metric),
			Origin: incident.Origin{Source: "recording", Query: strings.TrimSpace(name)},
		})
	}
	return series, nil
}

func readRow(cells []string, series []incident.Series, separator rune) (row, error) {
	if len(cells) <= len(series) || !allBlank(cells[len(series)+1:]) {
		return row{}, fmt.Errorf("the row has %d cells and the header has %d", len(cells), len(series)+1)
	}
	at, err := parseTime(cells[0])
	if err != nil {
		return row{}, err
	}
	r := row{at: at.Unix(), values: make([]float64, len(series))}
	for i, s := range series {
		var ok bool
		if r.values[i], ok = parseValue(cells[i+1], separator); !ok {
			return row{}, fmt.Errorf("%s|%s is %.40q. Write a plain number like 1234.5, or leave the cell empty", s.Service, s.Metric, cells[i+1])
		}
	}
	return r, nil
}

func parseValue(cell string, separator rune) (float64, bool) {
	if cell = strings.TrimSpace(cell); cell == "" {
		return math.NaN(), true
	}
	if separator == ';' { // the spreadsheets that separate with semicolons write 0,5
		cell = strings.Replace(cell, ",", ".", 1)
	}
	if v, err := strconv.ParseFloat(cell, 64); err == nil && !math.IsInf(v, 0) {
		return v, true
	}
	switch strings.ToLower(cell) {
	case "inf", "+inf", "-inf", "infinity", "-infinity", "na", "n/a", "#n/a", "null", "none", "-":
		return math.NaN(), true
	}
	return 0, false
}

// fill turns rows, in any order, into series that share one slice of times.
func fill(series []incident.Series, rows []row) error {
	slices.SortStableFunc(rows, func(a, b row) int { return cmp.Compare(a.at, b.at) })
	kept := rows[:0]
	for _, r := range rows {
		if len(kept) == 0 || kept[len(kept)-1].at != r.at {
			kept = append(kept, r)
			continue
		}
		earlier := kept[len(kept)-1]
		for i, v := range r.values {
			if math.IsNaN(earlier.values[i]) {
				earlier.values[i] = v
			} else if !math.IsNaN(v) && v != earlier.values[i] {
				return fmt.Errorf("line %d: it has the same second as line %d and another value. Keep one", r.line, earlier.line)
			}
		}
	}
	times := make([]int64, len(kept))
	for j, r := range kept {
		times[j] = r.at
	}
	for i := range series {
		series[i].Times, series[i].Values = times, make([]float64, len(kept))
		for j, r := range kept {
			series[i].Values[j] = r.values[i]
		}
	}
	return nil
}
