package recording

import (
	"bufio"
	"cmp"
	"errors"
	"fmt"
	"io"
	"math"
	"strings"

	"github.com/tidwall/gjson"

	"deputy/internal/incident"
)

func readLogs(in io.Reader, origins []incident.Origin) ([]incident.LogLine, error) {
	var (
		lines []incident.LogLine
		plain = &incident.Origin{Source: "recording", Query: logsFile}
		n     int
	)
	rows := bufio.NewScanner(in)
	rows.Buffer(make([]byte, 0, 256<<10), math.MaxInt)
	for rows.Scan() {
		n++
		text := rows.Text()
		if isBlank(text) {
			continue
		}
		line, origin, err := readLine(text)
		if err != nil {
			return nil, fmt.Errorf("line %d: %w", n, cmp.Or(rows.Err(), err))
		}
		if line.Origin = plain; origin > 0 && origin <= len(origins) {
			line.Origin = &origins[origin-1]
		}
		lines = append(lines, line)
	}
	if err := rows.Err(); err != nil {
		return nil, fmt.Errorf("line %d: %w", n+1, err)
	}
	return lines, nil
}

func readLine(text string) (line incident.LogLine, origin int, err error) {
	if !gjson.Valid(text) {
		return line, 0, errors.New("it is not valid JSON. Write one object on each line")
	}
	var at, service, message gjson.Result
	gjson.Parse(text).ForEach(func(key, v gjson.Result) bool {
		switch strings.ToLower(key.Str) {
		case "time":
			at = v
		case "service":
			service = v
		case "line":
			message = v
		case "origin":
			origin = int(v.Int())
		}
		return true
	})
	if !at.Exists() || service.Type != gjson.String || message.Type != gjson.String {
		return line, 0, errors.New(`it needs "time", and "service" and "line" as strings`)
	}
	line.Service, line.Text = service.Str, message.Str
	line.At, err = parseTime(strings.Trim(at.Raw, `"`))
	return line, origin, err
}
