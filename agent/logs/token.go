package logs

import "strings"

// Only the start of a long line decides its pattern. The rest is nearly always a payload.
const (
	maxText   = 1024
	maxTokens = 48
)

// A token is one word of a line, or one run of values.
type token struct {
	hash       uint64
	start, end int32
}

// value is the hash of every masked token.
const value = 0

const (
	isBreak = 1 << iota
	isDigit
	isPath
	isDot
	isNotHex
	isLetter
)

var classes = func() (c [256]uint8) {
	for i := range c {
		switch b := byte(i); {
		case b <= ' ' || strings.IndexByte(`=,;:()[]{}"'<>|`, b) >= 0:
			c[i] = isBreak
		case b >= '0' && b <= '9':
			c[i] = isDigit
		case b == '/' || b == '\\' || b == '@':
			c[i] = isPath | isNotHex
		case b == '.':
			c[i] = isDot | isNotHex
		case b|0x20 >= 'a' && b|0x20 <= 'f':
			c[i] = isLetter
		case b|0x20 >= 'g' && b|0x20 <= 'z' || b >= 0x80:
			c[i] = isLetter | isNotHex
		default:
			c[i] = isNotHex
		}
	}
	return c
}()

const hashSeed, hashPrime = 14695981039346656037, 1099511628211

// tokenize appends text's tokens to out. Punctuation is left out.
func tokenize(text string, out []token) []token {
	text = text[:min(len(text), maxText)]
	i := header(text)
	if i > 0 {
		out = append(out, token{end: int32(i)})
	}
	for i < len(text) && len(out) < maxTokens {
		if classes[text[i]]&isBreak != 0 {
			if end := thread(text, i, out); end > 0 {
				out, i = push(out, token{start: int32(i + 1), end: int32(end)}), end
			}
			i++
			continue
		}
		start, seen, hash := i, uint8(0), uint64(hashSeed)
		for ; i < len(text); i++ {
			c := classes[text[i]]
			if c&isBreak != 0 {
				break
			}
			seen |= c
			hash = (hash ^ uint64(text[i])) * hashPrime
		}
		if seen&(isLetter|isDigit) == 0 {
			continue
		}
		t := token{hash: hash, start: int32(start), end: int32(i)}
		switch word := text[start:i]; {
		case len(word) == 3 && word[0] == '5' && seen == isDigit && namesStatus(text[:start]):
			t.hash = serverError
		case isValue(word, seen), len(out) > 0 && out[len(out)-1].hash == value && isUnit(word):
			t.hash = value
		}
		out = push(out, t)
	}
	return out
}

// thread returns where the bracket at i closes, if it holds a thread's name, as in "INFO [main] ". Otherwise it returns 0.
func thread(text string, i int, before []token) int {
	if text[i] != '[' || len(before) == 0 || len(before) > 3 || text[i-1] != ' ' {
		return 0
	}
	if last := before[len(before)-1]; int(last.end) != len(strings.TrimRight(text[:i], " ")) || !isLevel(text[last.start:last.end]) {
		return 0
	}
	depth := 0
	for end := i; end < len(text)-1; end++ {
		if text[end] == '[' {
			depth++
		} else if text[end] == ']' {
			if depth--; depth == 0 && text[end+1] == ' ' {
				return end
			} else if depth == 0 {
				break
			}
		}
	}
	return 0
}

// push appends t, and keeps a run of values as one token, so that a list's length does not matter.
func push(tokens []token, t token) []token {
	if n := len(tokens); t.hash == value && n > 0 && tokens[n-1].hash == value {
		tokens[n-1].end = t.end
		return tokens
	}
	return append(tokens, t)
}

func hashOf(tokens []token) uint64 {
	hash := uint64(hashSeed)
	for _, t := range tokens {
		hash = mix(hash, t.hash)
	}
	return hash
}

func mix(hash, next uint64) uint64 {
	hash = (hash ^ next) * 0x9E3779B97F4A7C15
	return hash ^ hash>>29
}

// isValue reports whether a word is a number, an id, a path, a host or part of a date.
func isValue(word string, seen uint8) bool {
	switch {
	case seen&(isDigit|isPath) != 0:
		return true
	case seen&isDot != 0:
		// A dotted name is a host or a file, unless it ends in a class: java.io.IOException.
		word = strings.Trim(word, ".")
		dot := strings.LastIndexByte(word, '.')
		return dot > 0 && (word[dot+1] < 'A' || word[dot+1] > 'Z')
	case seen&isNotHex == 0 && len(word) >= 7:
		return true
	}
	return len(word) == 3 && isCalendar(word)
}

func isCalendar(word string) bool {
	switch word {
	case "Jan", "Feb", "Mar", "Apr", "May", "Jun", "Jul", "Aug", "Sep", "Oct", "Nov", "Dec",
		"Mon", "Tue", "Wed", "Thu", "Fri", "Sat", "Sun":
		return true
	}
	return false
}

func isUnit(word string) bool {
	switch word {
	case "B", "KB", "MB", "GB", "TB", "kB", "KiB", "MiB", "GiB", "ns", "us", "ms", "s", "sec", "AM", "PM":
		return true
	}
	return false
}

// serverError is the hash of an HTTP status of 500 to 599, the one number that changes what a line means.
const serverError = 5

func namesStatus(before string) bool {
	before = strings.TrimRight(before, ` =:"`)
	tail := strings.ToLower(before[max(0, len(before)-8):])
	return strings.HasSuffix(tail, "status") || strings.HasSuffix(tail, "code") || strings.Contains(tail, "http")
}

// header returns the length of the stamp that begins a line: date, time, ids and, in syslog, the host.
func header(text string) int {
	end, syslog := 0, false
	for i := 0; i < len(text); {
		start, seen := i, uint8(0)
		for ; i < len(text) && text[i] != ' '; i++ {
			seen |= classes[text[i]]
		}
		switch field := text[start:i]; {
		case field == "":
			i++
		case len(field) == 3 && isCalendar(field):
			end, syslog = i, true
		case seen&isLetter == 0:
			end = i
		case syslog && end >= 3 && text[end-3] == ':' && seen&isBreak == 0 && !isLevel(field):
			return i
		default:
			return end
		}
	}
	return end
}
