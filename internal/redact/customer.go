package redact

import (
	"regexp"
	"strings"
)

var (
	// A number with no country code is a phone's by its shape, or by the words before it.
	nationalPhone = regexp.MustCompile(`(?i)(?:^|[\s(:])(\(?0\d{1,4}\)?[ /-]\d{3,4}[ -]?\d{3,4}|0\d(?:[ .]\d\d){4}|[2-9]\d\d \d{3} \d{4})\b` +
		`|\b(?:(?:tele)?phone|mobile|cell|tel|whatsapp|(?:call|text|ring|reach) me|my number)\b(?: (?:number|no|is|at|on|back))*[ .:]*(\+?\(?\d[\d ().-]{5,16}\d)\b`)
	beforeID = regexp.MustCompile(`(?i)\b(?:order|invoice|tracking|ref\w*|id)(?: (?:number|no|is))*[ .:#]*$`)
)

// Customer is Text for what a customer wrote, where phone numbers come in more
// shapes. It also returns the emails and phone numbers by their placeholders. Cards and secrets are never returned.
func Customer(s string) (masked string, clear map[string]string) {
	clear, ambiguous := map[string]string{}, map[string]bool{}
	keep := func(kind, value string) {
		if p := placeholder(kind, value); kind == "email" || kind == "phone" {
			ambiguous[p], clear[p] = ambiguous[p] || clear[p] != "" && clear[p] != value, value
		}
	}
	s = Text(maskEach(maskLearned(printable(s)), keep))
	var out strings.Builder
	done := 0
	for _, m := range nationalPhone.FindAllStringSubmatchIndex(s, -1) {
		if from, to := max(m[2], m[4]), max(m[3], m[5]); !beforeID.MatchString(s[max(0, from-32):from]) {
			keep("phone", s[from:to])
			out.WriteString(s[done:from] + placeholder("phone", s[from:to]))
			done = to
		}
	}
	for p, twice := range ambiguous {
		if twice {
			delete(clear, p)
		}
	}
	return Text(out.String() + s[done:]), clear
}

var personalField = regexp.MustCompile(`(?i)(?:^|[^a-z])(?:(e_?mail)|((?:tele)?phone|mobile|msisdn|tel|fax)|(card|pan|cc))(?:_?(?:number|no|num|address))?s?$`)

// Field is Value for a field of a record, whose name may also say that it is personal.
func Field(name, value string) string {
	masked := Value(name, value)
	m := personalField.FindStringSubmatch(camelCase.ReplaceAllString(name, "${1}_$2"))
	digits := len(value) - len(strings.Map(func(r rune) rune {
		if r >= '0' && r <= '9' {
			return -1
		}
		return r
	}, value))
	switch {
	case m == nil || Masked(masked):
	case m[1] != "" && strings.Contains(value, "@"):
		return placeholder("email", value)
	case m[2] != "" && digits >= 6:
		return placeholder("phone", value)
	case m[3] != "" && digits >= 12:
		return placeholder("card", value)
	}
	return masked
}

var camelCase = regexp.MustCompile(`([a-z])([A-Z])`)
