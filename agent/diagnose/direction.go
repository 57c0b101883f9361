package diagnose

import (
	"regexp"
	"slices"
)

// A move is a statement that something went up or down: "error rate rose from 0.2% to 27%".
type move struct {
	subject  map[string]bool
	up       bool
	from, to string // empty if not given
}

var (
	moveVerb = regexp.MustCompile(`\b(?:(rose|ris(?:e|es|en|ing)|gr(?:ew|own?|ows|owing)|(?:increas|surg|spik)(?:e|ed|es|ing)|(?:climb|jump|soar)(?:ed|s|ing)?|(?:went|is|was|are) up)|` +
		`fell|fall(?:s|en|ing)?|drop(?:s|ped|ping)?|(?:decreas|declin|plung)(?:e|ed|es|ing)|dipped|sank|shrank|(?:went|is|was|are) down)\b`)
	moveBreak = regexp.MustCompile(`[;|]|[.,:]\s|\s(?:and|but|while|as|so|then|after|when)\s`)
	moveEnd   = regexp.MustCompile(`\b(from|to) (?:about |around |over |nearly |~)?(\d[\d.,:]*)`)
)

// movesIn reads lower-case text.
func movesIn(text string) []move {
	var moves []move
	for _, clause := range moveBreak.Split(text, -1) {
		verbs := moveVerb.FindAllStringSubmatchIndex(clause, -1)
		if len(verbs) == 0 {
			continue
		}
		verb := verbs[len(verbs)-1] // an earlier one is part of the subject: "dropped packets rose"
		m := move{subject: stems(clause[:verb[0]]), up: verb[2] >= 0}
		delete(m.subject, "rate") // one of errors and one of success move opposite ways
		for _, end := range slices.Backward(moveEnd.FindAllStringSubmatch(clause[verb[1]:], -1)) {
			if value := numbersIn(end[2])[0].value; end[1] == "from" {
				m.from = value
			} else {
				m.to = value
			}
		}
		moves = append(moves, m)
	}
	return moves
}

// contradicts reports whether the evidence tells of the same numbers, or with none of the same subject, and only the other way round.
func (m move) contradicts(known []move) bool {
	same := func(a, b string) bool { return a != "" && a == b }
	opposed := false
	for _, k := range known {
		kept, swapped := same(m.from, k.from) || same(m.to, k.to), same(m.from, k.to) || same(m.to, k.from)
		if !kept && !swapped && (m.from+m.to != "" || shared(m.subject, k.subject) == 0) {
			continue
		}
		if m.up == k.up && (kept || !swapped) {
			return false
		}
		opposed = true
	}
	return opposed
}
