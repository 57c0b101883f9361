package redact

import (
	"crypto/sha256"
	"encoding/hex"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"unicode"
)

// Text returns s as valid UTF-8 with no control characters but newline and tab,
// and with secrets and personal data replaced by placeholders such as
// [email:3fa2]. A value gets the same placeholder everywhere. Clean text is
// returned as it is, and Text(Text(s)) equals Text(s).
func Text(s string) string {
	s = printable(s)
	// A placeholder can give its neighbour a word boundary, so go on until nothing changes.
	for range 8 {
		masked := mask(maskLearned(s))
		if masked == s {
			break
		}
		s = masked
	}
	return s
}

// Value masks the whole of a label, variable or flag whose key names a secret. Any other goes through Text.
func Value(key, value string) string {
	value = Text(value)
	if kind := kindOfKey(unqualified(key)); kind != notSecret && !harmless(kind, value) {
		return placeholder(kind.label(), value)
	}
	return value
}

// placeholder keeps 16 bits of a hash: enough to tell values apart, too few to confirm a guess.
func placeholder(kind, value string) string {
	sum := sha256.Sum256([]byte(value))
	return "[" + kind + ":" + hex.EncodeToString(sum[:2]) + "]"
}

var placeholderPattern = regexp.MustCompile(`^\[(?:secret|email|phone|card)(?::[0-9a-f]{4})?\]`)

// placeholderLen is the length of the placeholder that s starts with, or 0.
func placeholderLen(s string) int {
	if len(s) < 8 || s[0] != '[' || strings.IndexByte("sepc", s[1]) < 0 {
		return 0
	}
	return len(placeholderPattern.FindString(s[:min(len(s), 13)]))
}

var (
	learning sync.Mutex
	learned  atomic.Pointer[[]string] // longest first
)

// Learn has Text mask these credentials wherever they appear. It skips a value
// under 8 bytes or a short plain word, such as "postgres", which would blank out ordinary text.
func Learn(values ...string) {
	learning.Lock()
	defer learning.Unlock()
	var all []string
	if old := learned.Load(); old != nil {
		all = slices.Clone(*old)
	}
	for _, v := range values {
		v = strings.TrimSpace(v)
		if len(v) >= 8 && (len(v) >= 12 || !plainWord(v)) && placeholderLen(v) == 0 && !slices.Contains(all, v) {
			all = append(all, v)
		}
	}
	slices.SortStableFunc(all, func(a, b string) int { return len(b) - len(a) })
	learned.Store(&all)
}

// LearnURL learns the credentials in a configured address, which its server may repeat in an answer.
func LearnURL(address string) {
	u, err := url.Parse(address)
	if err != nil || u.Host == "" {
		return
	}
	password, _ := u.User.Password()
	Learn(password)
	for name, values := range u.Query() {
		if kindOfKey(name) != notSecret || slices.Contains([]string{"key", "code", "auth"}, strings.ToLower(name)) {
			Learn(slices.DeleteFunc(values, func(v string) bool { return strings.Contains(v, "{") })...) // {key} is an action's argument
		}
	}
}

func maskLearned(s string) string {
	if all := learned.Load(); all != nil {
		for _, v := range *all {
			if len(v) <= len(s) && strings.Contains(s, v) {
				s = strings.ReplaceAll(s, v, placeholder("secret", v))
			}
		}
	}
	return s
}

var terminalEscape = regexp.MustCompile(`\x1b(?:\[[0-?]*[ -/]*[@-~]|\][^\x07\x1b\n]*(?:\x07|\x1b\\)|\([A-Z0-9])`)

// Uncoloured returns s without a terminal's escape sequences.
func Uncoloured(s string) string {
	if strings.IndexByte(s, 0x1b) < 0 {
		return s
	}
	return terminalEscape.ReplaceAllString(s, "")
}

func printable(s string) string {
	i := 0
	for i < len(s) && class[s[i]]&unusual == 0 {
		i++
	}
	if i == len(s) {
		return s
	}
	s = Uncoloured(s)
	return strings.Map(func(r rune) rune { // Map also replaces invalid bytes
		switch {
		case r == '\n' || r == '\t':
			return r
		case r == '\r':
			return '\n'
		case unicode.IsControl(r):
			return unicode.ReplacementChar
		case r < 0x61c:
			return r
		case r == 0xfeff, r == 0x200b, r >= 0xe0000 && r <= 0xe007f, unicode.Is(unicode.Bidi_Control, r):
			return -1 // invisible: these hide or reorder text
		}
		return r
	}, strings.ReplaceAll(s, "\r\n", "\n"))
}
