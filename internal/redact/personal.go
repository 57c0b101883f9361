package redact

import (
	"regexp"
	"strings"
)

// atSign finds the email address around the @ at i, or the password of a MySQL address.
func atSign(s string, done, i int) span {
	if strings.HasPrefix(s[i:], "@tcp(") {
		start := max(done, i-200)
		start += strings.LastIndexAny(s[start:i], " \t\n\"'") + 1
		if colon := strings.IndexByte(s[start:i], ':'); colon >= 0 {
			return span{start + colon + 1, i, "secret"}
		}
	}
	from := i
	for from > done && (is(s, from-1, word) || strings.IndexByte(".+%", s[from-1]) >= 0) {
		from--
	}
	domain := strings.TrimRight(s[i+1:skipAlso(s, i+1, word, ".")], ".-_")
	dot := strings.LastIndexByte(domain, '.')
	if from == i || dot < 1 || strings.HasSuffix(s[:from], "://") {
		return span{}
	}
	switch top := domain[dot+1:]; top {
	case "service", "socket", "slice", "timer", "png", "jpg", "svg", "js": // systemd units and file names
	default:
		if len(top) >= 2 && plainWord(top) {
			return span{from, i + 1 + len(domain), "email"}
		}
	}
	return span{}
}

var phonePattern = regexp.MustCompile(`^(?:\+[1-9](?:[ -]?\(?\d\)?){9,14}|\+1\.\d{3}\.\d{3}\.\d{4}|\([2-9]\d\d\) ?\d{3}[ .-]\d{4}|[2-9]\d\d(?:-\d{3}-|\.\d{3}\.)\d{4})`)

// phone finds an international number, or a North American one with its usual separators.
func phone(s string, i int) span {
	if len(s)-i < 11 || !is(s, i+1, digit) || is(s, i-1, word) || decimalPart(s, i) || skipAlso(s[:i+11], i+1, digit, " .()-") < i+11 {
		return span{}
	}
	to := i + len(phonePattern.FindString(s[i:min(len(s), i+48)]))
	if is(s, to, word) || decimalPart(s, to+1) {
		return span{}
	}
	return span{i, to, "phone"}
}

// decimalPart reports whether position i holds a digit that follows a digit and a point.
func decimalPart(s string, i int) bool {
	return is(s, i, digit) && is(s, i-2, digit) && s[i-1] == '.'
}

var cardPattern = regexp.MustCompile(`^(?:(?:4\d|5[1-5]|2[2-7]|6[0245]|35)\d\d(?:[ -]?\d{4}){3}|3[47]\d\d[ -]?\d{6}[ -]?\d{5}|3[068]\d\d[ -]?\d{6}[ -]?\d{4})`)

// card finds a number with a card network's prefix and length and a right check
// digit. One id in ten would pass that, so a number that is named as an id or a measure stays.
func card(s string, i int) span {
	if len(s)-i < 14 || s[i] < '2' || s[i] > '6' || skip(s, i, digit) < i+4 || decimalPart(s, i) ||
		strings.HasPrefix(s[i:], "20") || skipAlso(s[:i+14], i, digit, " -") < i+14 {
		return span{}
	}
	number := cardPattern.FindString(s[i:min(len(s), i+19)])
	to := i + len(number)
	if number == "" || is(s, to, word) || decimalPart(s, to+1) || !luhn(number) {
		return span{}
	}
	name := strings.TrimRight(s[max(0, i-24):i], ` "':=#/`)
	for _, ending := range []string{"_id", "-id", ".id", "orderid", "traceid", "spanid", "order", "orders", "trace", "bytes", "total"} {
		if endsWith(name, ending) && !strings.Contains(strings.ToLower(name), "card") {
			return span{}
		}
	}
	return span{i, to, "card"}
}

func luhn(number string) bool {
	sum, double := 0, false
	for i := len(number) - 1; i >= 0; i-- {
		if !is(number, i, digit) {
			continue
		}
		d := int(number[i] - '0')
		if double {
			d = d*2%10 + d/5
		}
		sum, double = sum+d, !double
	}
	return sum%10 == 0
}
