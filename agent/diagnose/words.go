package diagnose

import (
	"regexp"
	"sort"
	"strings"
	"unicode"

	"deputy/agent/model"
	"deputy/internal/phrase"
	"deputy/internal/redact"
)

const trimmedMark = " [trimmed]"

// clip returns text on one line, in at most the given number of tokens, and marks a cut.
func clip(text string, tokens int) string {
	if len(text) > tokens*16 {
		text = strings.ToValidUTF8(text[:tokens*16], "") + trimmedMark
	}
	if text = phrase.OneLine(text); model.Tokens(text) <= tokens {
		return text
	}
	runes := []rune(text)
	n := sort.Search(len(runes), func(n int) bool { return model.Tokens(string(runes[:n+1])+trimmedMark) > tokens })
	kept := string(runes[:n])
	if space := strings.LastIndexByte(kept, ' '); space > len(kept)/2 { // half a number would be another number
		kept = kept[:space]
	}
	return kept + trimmedMark
}

var link = regexp.MustCompile(`(?i)(?:[a-z][a-z0-9+.-]*://|\bwww\.|\bmailto:|\b(?:[a-z0-9-]+\.)+[a-z]{2,}(?::\d+)?[/?#])[^\s"<>|)]*`)

// scrub makes what the model wrote safe to store and show. Chat platforms fetch links unasked, which could carry data out.
func scrub(text string, tokens int) string {
	return clip(link.ReplaceAllString(redact.Text(text), "[link]"), tokens)
}

// names reports whether text holds the service's name, whole and in any letter case.
func names(text, service string) bool {
	text, service = strings.ToLower(text), strings.ToLower(service)
	joined := func(i int) bool {
		return i >= 0 && i < len(text) && (text[i] == '-' || text[i] == '_' || text[i] >= 'a' && text[i] <= 'z' || text[i] >= '0' && text[i] <= '9')
	}
	for from := 0; service != ""; {
		i := strings.Index(text[from:], service)
		if i < 0 {
			break
		}
		if from += i + 1; !joined(from-2) && !joined(from-1+len(service)) {
			return true
		}
	}
	return false
}

var stopWords = func() map[string]bool {
	set := map[string]bool{}
	for _, w := range strings.Fields(`the and for are was were has have had its with from that this then than not but did does
		been being into there their what why when which who how any all can could would about also after before since because
		show shows showed shown evidence service likely cause caused causing`) {
		set[w] = true
	}
	return set
}()

// stems returns the beginnings of the words that carry meaning, so that "errors" meets "error".
func stems(text string) map[string]bool {
	set := map[string]bool{}
	for w := range strings.FieldsFuncSeq(strings.ToLower(text), func(r rune) bool { return !unicode.IsLetter(r) }) {
		if len(w) >= 3 && !stopWords[w] {
			set[string(first([]rune(strings.TrimSuffix(w, "s")), 4))] = true
		}
	}
	return set
}

func shared(a, b map[string]bool) int {
	n := 0
	for stem := range a {
		if b[stem] {
			n++
		}
	}
	return n
}
