package lokitest

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
)

const quoted = "(\"(?:[^\"\\\\]|\\\\.)*\"|`[^`]*`)"

var (
	matcherSyntax = regexp.MustCompile(`^\s*([a-zA-Z_]\w*)\s*(=~|!~|!=|=)\s*` + quoted + `\s*([,}])`)
	filterSyntax  = regexp.MustCompile(`^\s*(\|=|\|~|!=|!~)\s*` + quoted + `\s*`)
)

// parseQuery reads a stream selector and line filters, and refuses the rest of LogQL.
func parseQuery(query string) (func(entry) bool, error) {
	var tests []func(entry) bool
	all := func(e entry) bool {
		return !slices.ContainsFunc(tests, func(test func(entry) bool) bool { return !test(e) })
	}
	if query == "" {
		return all, nil
	}
	rest, closed := query[1:], false
	for !closed {
		m := matcherSyntax.FindStringSubmatch(rest)
		if m == nil || query[0] != '{' {
			return nil, fmt.Errorf("parse error : syntax error at %.30q", rest)
		}
		test, err := textTest(m[2], m[3], "(?s)^(?:%s)$")
		if err != nil {
			return nil, err
		}
		tests = append(tests, func(e entry) bool { return test(e.labels[m[1]]) })
		rest, closed = rest[len(m[0]):], m[4] == "}"
	}
	if all(entry{}) {
		return nil, errors.New("parse error : queries require at least one regexp or equality matcher that does not have an empty-compatible value")
	}
	for rest != "" {
		m := filterSyntax.FindStringSubmatch(rest)
		if m == nil {
			return nil, fmt.Errorf("parse error : syntax error at %.30q", rest)
		}
		test, err := textTest(m[1], m[2], "%s")
		if err != nil {
			return nil, err
		}
		tests = append(tests, func(e entry) bool { return test(e.line) })
		rest = rest[len(m[0]):]
	}
	return all, nil
}

func textTest(operator, literal, frame string) (func(string) bool, error) {
	pattern, err := strconv.Unquote(literal)
	if err != nil {
		return nil, fmt.Errorf("parse error : invalid string %s", literal)
	}
	if operator[len(operator)-1] != '~' {
		pattern = regexp.QuoteMeta(pattern)
	}
	re, err := regexp.Compile(fmt.Sprintf(frame, pattern))
	if err != nil {
		return nil, fmt.Errorf("parse error : %w", err)
	}
	return func(text string) bool { return re.MatchString(text) != (operator[0] == '!') }, nil
}
