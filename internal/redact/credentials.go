package redact

import (
	"regexp"
	"strings"
)

type keyPrefix struct {
	text   string
	length int // the least that a real key has
}

// keyPrefixes holds how vendors begin their keys, indexed by the first byte.
var keyPrefixes = func() (table [256][]keyPrefix) {
	for length, prefixes := range map[int]string{
		15: "xoxb- xoxp- xoxa- xoxe- xoxr- xoxs- xapp-",
		16: "LTAI sk_live_ sk_test_ rk_live_ whsec_",
		20: "AKIA ASIA sk- ghp_ gho_ ghu_ ghs_ ghr_ github_pat_ glpat- glsa_ glc_ pdus_ GOCSPX- dpy_",
		34: "AIza hf_ npm_ dop_v1_",
	} {
		for _, p := range strings.Fields(prefixes) {
			table[p[0]] = append(table[p[0]], keyPrefix{p, length})
		}
	}
	return table
}()

var (
	discordToken = regexp.MustCompile(`^[MNO][\w-]{22,27}\.[\w-]{6}\.[\w-]{27,}`)
	keyBegin     = regexp.MustCompile(`^-----BEGIN [A-Z ]{0,20}PRIVATE KEY`)
	keyEnd       = regexp.MustCompile(`-----END [A-Z ]{0,40}-----`)
)

// credential finds a key that begins with the word s[from:to], or that the word announces.
func credential(s string, from, to int) span {
	w := s[from:to]
	for _, p := range keyPrefixes[w[0]] {
		if len(w) >= p.length && strings.HasPrefix(w, p.text) && !podName(w) {
			return span{from, to, "secret"}
		}
	}
	switch w[0] {
	case 'e':
		if len(w) >= 10 && strings.HasPrefix(w, "eyJ") && strings.HasPrefix(s[to:], ".") && is(s, to+1, word) {
			end := skipAlso(s, to, word, ".")
			return span{from, from + len(strings.TrimRight(s[from:end], ".")), "secret"}
		}
	case 'M', 'N', 'O':
		if len(w) >= 23 {
			return span{from, from + len(discordToken.FindString(s[from:])), "secret"}
		}
	case 'B', 'b':
		if strings.HasPrefix(s[to:], " ") && (strings.EqualFold(w, "bearer") || strings.EqualFold(w, "basic")) {
			end := skipAlso(s, to+1, word, ".~+/=")
			if value := strings.TrimRight(s[to+1:end], "."); len(value) >= 8 && !prose(value) {
				return span{to + 1, to + 1 + len(value), "secret"}
			}
		}
	case '-':
		return afterDashes(s, from, to)
	}
	return span{}
}

// podName tells sk-inventory-7d9f8b6c5-x2x4z from a key, which has a long unbroken part or capitals.
func podName(w string) bool {
	if !strings.HasPrefix(w, "sk-") || w != strings.ToLower(w) {
		return false
	}
	for part := range strings.SplitSeq(w, "-") {
		if len(part) >= 16 {
			return false
		}
	}
	return true
}

// prose reports an ordinary word, as in "basic authentication" or "Bearer realm=".
func prose(value string) bool {
	return len(value) < 20 && skipAlso(value, 0, letter, "-") == len(value) && value[1:] == strings.ToLower(value[1:])
}

// afterDashes finds a private key block, or the value of a flag such as --password.
func afterDashes(s string, from, to int) span {
	if endsWith(s[from:to], "-----BEGIN") && keyBegin.MatchString(s[to-10:min(len(s), to+40)]) {
		if end := keyEnd.FindStringIndex(s[to:]); end != nil {
			return span{from, to + end[1], "secret"}
		}
		return span{from, len(s), "secret"}
	}
	if kind := kindOfKey(s[from:to]); kind != notSecret && s[from+1] == '-' && strings.HasPrefix(s[to:], " ") && !is(s, to+1, joiner) {
		return valueAt(s, to+1, kind)
	}
	return span{}
}

// inURL finds a password, or a chat webhook's secret path, in the URL whose host part starts at i.
func inURL(s string, i int) span {
	for _, hook := range []string{"hooks.slack.com/", "discord.com/api/webhooks/", "discordapp.com/api/webhooks/"} {
		if strings.HasPrefix(s[i:], hook) {
			return span{i + len(hook), skipAlso(s, i+len(hook), word, "/"), "secret"}
		}
	}
	authority := s[i:until(s, i, "/ \t\n\"")]
	at := strings.LastIndexByte(authority, '@')
	if at < 0 || placeholderLen(authority) == at {
		return span{}
	}
	if colon := strings.IndexByte(authority[:at], ':'); colon >= 0 && !strings.Contains(authority[:colon], "[") {
		return span{i + colon + 1, i + at, "secret"}
	}
	if at >= 20 && !plainWord(authority[:at]) { // a token in the place of the user
		return span{i, i + at, "secret"}
	}
	return span{}
}
