package redact

import "strings"

// The classes of a byte.
const (
	digit = 1 << iota
	letter
	joiner  // - and _, which keep an id in one piece
	trigger // may begin or mark something to mask
	unusual // a control character, or not ASCII

	alnum = digit | letter
	word  = alnum | joiner
)

var class = func() (table [256]uint8) {
	for c := range table {
		switch {
		case c >= '0' && c <= '9':
			table[c] = digit
		case c|0x20 >= 'a' && c|0x20 <= 'z':
			table[c] = letter
		case c == '-' || c == '_':
			table[c] = joiner
		case strings.ContainsRune("=:@+([", rune(c)):
			table[c] = trigger
		case c >= 0x7f || c < ' ' && c != '\n' && c != '\t':
			table[c] = unusual
		}
	}
	return table
}()

// A span is a part of the text to mask. The zero span is none.
type span struct {
	from, to int
	kind     string
}

func mask(s string) string { return maskEach(s, func(_, _ string) {}) }

// maskEach reads s once, word by word, and looks closer only where something can start.
func maskEach(s string, masked func(kind, value string)) string {
	var out strings.Builder
	done := 0
	for i := 0; i < len(s); {
		c, next := s[i], i+1
		var found span
		switch {
		case class[c]&word != 0:
			next = skip(s, next, word)
			if next-i >= 3 {
				found = atWord(s, i, next)
			}
		case class[c]&trigger == 0:
		case c == '[':
			next = i + max(1, placeholderLen(s[i:]))
		case c == '@':
			found = atSign(s, done, i)
		case c == '+' || c == '(':
			found = phone(s, i)
		case strings.HasPrefix(s[i:], "://"):
			found = inURL(s, i+3)
		default:
			found = assignment(s, done, i)
		}
		if found.to > found.from && placeholderLen(s[found.from:]) != found.to-found.from {
			masked(found.kind, s[found.from:found.to])
			out.WriteString(s[done:found.from])
			out.WriteString(placeholder(found.kind, s[found.from:found.to]))
			done, next = found.to, max(found.to, i+1)
		}
		i = next
	}
	if done == 0 {
		return s
	}
	return out.String() + s[done:]
}

func atWord(s string, from, to int) span {
	if class[s[from]]&digit == 0 {
		return credential(s, from, to)
	}
	if found := card(s, from); found.to > 0 {
		return found
	}
	if skip(s, from, digit) == from+3 {
		return phone(s, from)
	}
	return span{}
}

// skip returns the first position from i whose byte is in none of the classes.
func skip(s string, i int, classes uint8) int {
	for i < len(s) && class[s[i]]&classes != 0 {
		i++
	}
	return i
}

// skipAlso is skip that also passes the bytes in extra.
func skipAlso(s string, i int, classes uint8, extra string) int {
	for i < len(s) && (class[s[i]]&classes != 0 || strings.IndexByte(extra, s[i]) >= 0) {
		i++
	}
	return i
}

// until returns the first position from i that holds one of stops, or the end.
func until(s string, i int, stops string) int {
	if n := strings.IndexAny(s[i:], stops); n >= 0 {
		return i + n
	}
	return len(s)
}

func is(s string, i int, classes uint8) bool { return i >= 0 && i < len(s) && class[s[i]]&classes != 0 }

func plainWord(s string) bool { return skip(s, 0, letter) == len(s) }

func endsWith(s, suffix string) bool {
	return len(s) >= len(suffix) && strings.EqualFold(s[len(s)-len(suffix):], suffix)
}
