package recording

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/tidwall/gjson"

	"deputy/internal/incident"
)

func readLogs(in io.Reader, origins []incident.Origin) ([]incident.LogLine, error) {
	var (
		lines []incident.LogLine
		plain = &incident.Origin{Source: "recording", Query: logsFile}
	)
	rows := bufio.NewReaderSize(in, 64<<10)
	for n, more := 1, true; more; n++ {
		text, err := rows.ReadString('\n')
		if more = err == nil; !more && !errors.Is(err, io.EOF) {
			return nil, fmt.Errorf("line %d: %w", n, err)
		}
		if isBlank(text) {
			continue
		}
		line, origin, err := readLine(text)
		if err != nil {
			return nil, fmt.Errorf("line %d: %w", n, err)
		}
		if line.Origin = plain; origin > 0 && origin <= len(origins) {
			line.Origin = &origins[origin-1]
		}
		lines = append(lines, line)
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
	line.Service, line.Text = strings.TrimSpace(service.Str), message.Str
	line.At, err = parseTime(strings.Trim(at.Raw, `"`))
	return line, origin, err
}
