package diagnose

import (
	"regexp"
	"slices"
	"strings"

	"deputy/internal/incident"
	"deputy/internal/phrase"
	"deputy/internal/redact"
)

// Check keeps the claims that the evidence bears out, and counts the rest. A
// claim stands if everything it cites exists and did not fail, each of its
// quotes and numbers is found there, it turns no rise into a fall, and it speaks of what it cites.
func Check(claims []incident.Claim, evidence []incident.Evidence) (kept []incident.Claim, dropped int) {
	for _, claim := range claims {
		if cited := citedBy(claim, evidence); len(cited) == len(claim.Evidence) && supports(cited, claim.Text) {
			kept = append(kept, claim)
		}
	}
	return kept, len(claims) - len(kept)
}

// citedBy returns the usable evidence that a claim cites.
func citedBy(claim incident.Claim, evidence []incident.Evidence) []incident.Evidence {
	var cited []incident.Evidence
	for _, id := range claim.Evidence {
		if i := slices.IndexFunc(evidence, func(e incident.Evidence) bool { return e.ID == id }); i >= 0 && !evidence[i].Failed {
			cited = append(cited, evidence[i])
		}
	}
	return cited
}

var (
	quotation = regexp.MustCompile("\"([^\"]+)\"|`([^`]+)`|(?:^|[\\s(:])'(.+?)'(?:$|[\\s.,;:)])")
	elision   = regexp.MustCompile(`\.\.\.|…|\[trimmed\]`)
	reference = regexp.MustCompile(`\b(?:e\d{1,4}|a\d{1,2}|inc-\d+)\b`)
	negation  = regexp.MustCompile(`(?i)\b(no|not|none|nothing|never|without|zero|0)\b|n't`)
	approval  = regexp.MustCompile(`(\w+[ -])?\b(approv(ed|al)|signed off)\b`)
	emptiness = regexp.MustCompile(`(?i)^\s*(no|nothing|0) `)
	plainer   = strings.NewReplacer("“", `"`, "”", `"`, "«", `"`, "»", `"`, "「", `"`, "」", `"`, "‘", "'", "’", "'", `\"`, `"`)
)

func normal(text string) string { return strings.ToLower(phrase.OneLine(plainer.Replace(text))) }

// empty reports a result that found nothing. It repeats what was searched for, which proves nothing.
func empty(e incident.Evidence) bool { return e.Tool != noteTool && emptiness.MatchString(e.Text) }

func supports(cited []incident.Evidence, text string) bool {
	var all strings.Builder
	var services []string
	for _, e := range cited {
		if !empty(e) || negation.MatchString(text) {
			all.WriteString(e.Text + " | " + e.Service + " | ")
			services = append(services, e.Service)
		}
	}
	source, text := normal(all.String()), normal(redact.Text(text))
	quotes, stated, known := quotesIn(text), numbersIn(text), numbersIn(source)
	for _, quote := range quotes {
		if !strings.Contains(source, quote) {
			return false
		}
	}
	// Only the approval card tells of approval. A model may repeat such words, but not add them.
	if slices.ContainsFunc(approval.FindAllString(text, -1), func(words string) bool { return !strings.Contains(source, words) }) {
		return false
	}
	for _, n := range stated {
		if !slices.ContainsFunc(known, n.matches) {
			return false
		}
	}
	moves := movesIn(source)
	if slices.ContainsFunc(movesIn(text), func(m move) bool { return m.contradicts(moves) }) {
		return false
	}
	// Naming the service is not enough: any sentence can do that.
	own := stems(text)
	for stem := range stems(strings.Join(services, " ")) {
		delete(own, stem)
	}
	common := shared(own, stems(source))
	if len(quotes) > 0 || len(stated) > 1 {
		return source != "" && (common > 0 || len(own) <= 4)
	}
	return common > 0 && common*(3+len(stated)) >= len(own)
}

func quotesIn(text string) []string {
	var quotes []string
	for _, m := range quotation.FindAllStringSubmatch(text, -1) {
		for _, part := range elision.Split(m[1]+m[2]+m[3], -1) {
			if part = strings.Trim(part, " .,;"); part != "" {
				quotes = append(quotes, part)
			}
		}
	}
	return quotes
}

// A number is a figure, a time of day or a version, with its unit if it has one.
type number struct{ value, unit string }

func (n number) matches(known number) bool {
	same := n.value == known.value || strings.Contains(n.value, ":") && strings.HasPrefix(known.value, n.value+":")
	return same && (n.unit == "" || known.unit == "" || n.unit == known.unit)
}

var (
	spelled = map[string]string{"two": "2", "twice": "2", "three": "3", "four": "4", "five": "5", "six": "6", "seven": "7",
		"eight": "8", "nine": "9", "ten": "10", "twelve": "12", "twenty": "20", "thirty": "30", "forty": "40", "fifty": "50",
		"hundred": "100", "thousand": "1000", "million": "1000000"}
	units = map[string]string{"%": "%", "percent": "%", "ms": "ms", "millisecond": "ms", "milliseconds": "ms",
		"s": "s", "sec": "s", "second": "s", "seconds": "s", "min": "min", "minute": "min", "minutes": "min",
		"h": "h", "hour": "h", "hours": "h", "day": "d", "days": "d", "x": "x", "×": "x", "times": "x",
		"kb": "kb", "kib": "kb", "mb": "mb", "mib": "mb", "gb": "gb", "gib": "gb"}
	numeral = regexp.MustCompile(`(\d{1,3}(?:,\d{3})+(?:\.\d+)?\b|\d+(?:[.:]\d+)*)|[a-z]+`)
	unit    = regexp.MustCompile(`^ ?(%|×|[a-z]+)`)
)

// numbersIn reads lower-case text.
func numbersIn(text string) []number {
	text = reference.ReplaceAllString(text, "")
	var found []number
	for _, m := range numeral.FindAllStringSubmatchIndex(text, -1) {
		n := number{value: strings.ReplaceAll(text[m[0]:m[1]], ",", "")}
		if m[2] < 0 {
			if n.value = spelled[n.value]; n.value == "" {
				continue
			}
		}
		if strings.Count(n.value, ".") == 1 && !strings.Contains(n.value, ":") {
			n.value = strings.TrimSuffix(strings.TrimRight(n.value, "0"), ".")
		}
		if u := unit.FindStringSubmatch(text[m[1]:]); u != nil {
			n.unit = units[u[1]]
		}
		found = append(found, n)
	}
	return found
}
