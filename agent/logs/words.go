package logs

import "strings"

func isLevel(word string) bool {
	switch strings.ToLower(word) {
	case "trace", "debug", "info", "notice", "warn", "warning", "error", "err", "severe", "crit", "critical", "fatal", "panic":
		return true
	}
	return false
}

func isMethod(word string) bool {
	switch word {
	case "GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "OPTIONS":
		return true
	}
	return false
}

// isAlarm reports whether a word says that something went wrong.
func isAlarm(word string) bool {
	word = strings.ToLower(strings.Trim(word, ".!?*-"))
	switch word {
	case "err", "severe", "crit", "critical", "fatal", "panic", "traceback", "fail", "failed", "failure", "failing",
		"refused", "denied", "unavailable", "unreachable", "exhausted", "exceeded", "timed", "deadlock", "killed",
		"oomkilled", "cannot", "unable":
		return true
	}
	return strings.HasSuffix(word, "error") || strings.HasSuffix(word, "exception")
}

func (s *shape) word(t token) string { return s.text[t.start:t.end] }

func (s *shape) level() string {
	for _, t := range s.tokens[:min(len(s.tokens), 5)] {
		if isLevel(s.word(t)) {
			return strings.ToLower(s.word(t))
		}
	}
	return ""
}

func (s *shape) alarming() bool {
	for i, t := range s.tokens {
		if t.hash == serverError {
			return true
		}
		if t.hash == value || !isAlarm(s.word(t)) {
			continue
		}
		if i+1 < len(s.tokens) && isNothing(s.word(s.tokens[i+1])) {
			continue // error=nil
		}
		return true
	}
	return false
}

func isNothing(word string) bool {
	switch word {
	case "nil", "null", "none", "None", "false", "0":
		return true
	}
	return false
}
