package logs

import (
	"strings"

	"github.com/tidwall/gjson"

	"deputy/internal/redact"
)

// message returns the part of a line that tells statements apart. Of a JSON or
// logfmt line that is the level, the message, the status and the error, in
// whatever order they came; the other fields are values.
func message(line string) string {
	text, wrapped := unwrap(line)
	if text = plain(text); wrapped { // a container runtime's wrapper may hold another format
		text, _ = unwrap(text)
	}
	return text
}

// plain drops colours and no-break spaces, which would join words. A line that holds nothing else stays.
func plain(line string) string {
	if text := strings.ReplaceAll(redact.Uncoloured(line), "\u00a0", " "); strings.TrimSpace(text) != "" {
		return text
	}
	return line
}

func unwrap(line string) (text string, wrapped bool) {
	var f fields
	switch {
	case line[0] == '{':
		gjson.Parse(line).ForEach(func(key, v gjson.Result) bool {
			if field := f.named(key.Str); field != nil && *field == "" && v.Type != gjson.Null {
				*field = v.String()
			}
			return true
		})
	case startsWithKey(line):
		f.readLogfmt(line)
	}
	text, _, _ = strings.Cut(strings.TrimSpace(f.message), "\n")
	if text == "" {
		return line, false
	}
	if f.level == "" && f.status == "" && f.err == "" {
		return text, true
	}
	if f.status != "" {
		text += " status=" + f.status
	}
	if cause, _, _ := strings.Cut(f.err, "\n"); cause != "" {
		text += " error=" + cause
	}
	return strings.TrimSpace(f.level + " " + text), false
}

type fields struct{ level, message, status, err string }

func (f *fields) named(key string) *string {
	switch key {
	case "level", "lvl", "severity", "levelname", "log.level", "Level", "LogLevel", "@l":
		return &f.level
	case "msg", "message", "log", "event", "Message", "@m", "@mt", "@message":
		return &f.message
	case "status", "status_code", "statusCode", "http.status_code":
		return &f.status
	case "err", "error", "exception", "error.message":
		return &f.err
	}
	return nil
}

func startsWithKey(line string) bool {
	i := 0
	for i < len(line) && classes[line[i]]&isBreak == 0 {
		i++
	}
	return i > 0 && i < len(line) && line[i] == '='
}

func (f *fields) readLogfmt(line string) {
	for {
		key, rest, ok := strings.Cut(line, "=")
		if !ok {
			return
		}
		var v string
		if strings.HasPrefix(rest, `"`) {
			end := 1
			for ; end < len(rest) && rest[end] != '"'; end++ {
				if rest[end] == '\\' {
					end++
				}
			}
			end = min(end+1, len(rest))
			v, line = gjson.Parse(rest[:end]).Str, rest[end:]
		} else {
			v, line, _ = strings.Cut(rest, " ")
		}
		if field := f.named(key[strings.LastIndexByte(key, ' ')+1:]); field != nil && *field == "" {
			*field = v
		}
	}
}

// An entry follows a file line by line, to tell a stack trace from the next entry.
type entry struct {
	begun   bool
	indent  int  // of the entry's first line
	goTrace bool // Go does not indent the names of functions
}

func (e *entry) continues(line string) bool {
	indent := 0
	for indent < len(line) && (line[indent] == ' ' || line[indent] == '\t') {
		indent++
	}
	if e.begun {
		switch {
		case strings.HasPrefix(line, "goroutine ") && strings.HasSuffix(line, "]:"):
			e.goTrace = true
			return true
		case indent > e.indent && indent < len(line) && classes[line[indent]]&isDigit == 0, // a padded number begins an entry
			e.goTrace && (strings.HasPrefix(line, "created by ") || isCall(line)),
			inTrace(line):
			return true
		}
	}
	*e = entry{begun: true, indent: indent}
	return false
}

func isCall(line string) bool {
	open := strings.IndexAny(line, " (")
	return open > 0 && line[open] == '(' && strings.HasSuffix(line, ")")
}

// inTrace knows the lines of Java's, Python's and Node's traces that are not indented.
func inTrace(line string) bool {
	if classes[line[0]]&isLetter == 0 {
		return line == "}"
	}
	for _, start := range [...]string{"Caused by: ", "Traceback (", "During handling of ", "The above exception "} {
		if strings.HasPrefix(line, start) {
			return true
		}
	}
	name, _, _ := strings.Cut(line, " ")
	name = strings.TrimSuffix(name, ":")
	return len(name) > len("Error") && (strings.HasSuffix(name, "Exception") || strings.HasSuffix(name, "Error"))
}
