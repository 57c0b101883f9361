package bot

import (
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode"

	"github.com/agnivade/levenshtein"

	"deputy/internal/incident"
)

// cutWord splits off the first word. The rest keeps its own spacing.
func cutWord(text string) (word, rest string) {
	text = strings.TrimFunc(text, isSpace)
	if i := strings.IndexFunc(text, isSpace); i >= 0 {
		return text[:i], strings.TrimFunc(text[i:], isSpace)
	}
	return text, ""
}

func isSpace(r rune) bool { return unicode.IsSpace(r) || r == '\u200b' || r == '\ufeff' }

// bare undoes what a phone or a chat box does to a word: quotes, emphasis and long dashes.
func bare(word string) string {
	return strings.Map(func(r rune) rune {
		if unicode.Is(unicode.Pd, r) || r == '−' {
			return '-'
		}
		return r
	}, strings.Trim(word, "`*\"'“”‘’,:.!"))
}

// cutIncident takes the incident from the front of a command's arguments, or
// else from the thread. In a thread, "note 500 errors" is not about INC-500.
func cutIncident(text string, here incident.ID, freeText bool) (incident.ID, string, bool) {
	word, rest := cutWord(text)
	if number, after := cutWord(rest); strings.EqualFold(strings.TrimSuffix(bare(word), "-"), "inc") {
		word, rest = "inc"+number, after
	}
	id, err := incident.ParseID(bare(word))
	if err == nil && (here == 0 || id == here || !freeText || strings.ContainsAny(word, "iI#")) {
		return id, rest, true
	}
	return here, strings.TrimFunc(text, isSpace), here != 0
}

// nearest returns the choice that a word is most likely a slip for, or "".
func nearest(word string, choices []string) string {
	word = strings.ToLower(incident.Shorten(word, 64))
	best, least := "", max(len(word)/2, 1)+1
	for _, choice := range choices {
		distance := levenshtein.ComputeDistance(word, strings.ToLower(choice))
		if len(word) > 2 && strings.HasPrefix(choice, word) {
			distance = 1
		}
		if distance < least {
			best, least = choice, distance
		}
	}
	return best
}

var setting = regexp.MustCompile(`(?i)(?:^|\s)(?:[-–—]{1,2}(service|env|environment|severity)[\s=]+|(service|env|environment|severity)\s*=\s*)(\S+)`)

// cutSettings takes service=, env= and severity= (or --service and so on) out of a text.
func cutSettings(text string) (settings map[string]string, rest string) {
	settings = map[string]string{}
	for _, m := range setting.FindAllStringSubmatch(text, -1) {
		settings[strings.TrimSuffix(strings.ToLower(m[1]+m[2]), "ironment")] = bare(m[3])
	}
	return settings, strings.TrimSpace(setting.ReplaceAllString(text, ""))
}

var spanPart = regexp.MustCompile(`^(\d{1,6}(?:\.\d+)?)\s*(d(?:ays?)?|h(?:(?:ou)?rs?)?|m(?:in(?:ute)?s?)?)\s*`)

// parseSpan reads 30m, 2 hours, 1h30m or 1d.
func parseSpan(text string) (total time.Duration, ok bool) {
	text = strings.TrimSpace(strings.TrimPrefix(strings.ToLower(text), "for "))
	for text != "" {
		m := spanPart.FindStringSubmatch(text)
		if m == nil {
			return 0, false
		}
		n, _ := strconv.ParseFloat(m[1], 64)
		minutes := n * map[byte]float64{'d': 24 * 60, 'h': 60, 'm': 1}[m[2][0]]
		total, text = min(total+time.Duration(min(minutes, 1e6)*float64(time.Minute)), 1e6*time.Minute), text[len(m[0]):]
	}
	return total, total > 0
}

// isQuestion tells "why is it slow" from "the database failed over".
func isQuestion(text string) bool {
	word, _ := cutWord(strings.ToLower(text))
	word, _, _ = strings.Cut(strings.ReplaceAll(bare(word), "’", "'"), "'")
	return strings.HasSuffix(strings.TrimSpace(text), "?") || slices.Contains(strings.Fields(
		"what whats why when where which who how is are was were did does do can could should would will has have any "+
			"show tell explain check find look give summarise summarize please"), word)
}
