package action

import (
	"regexp"
	"strings"

	"deputy/internal/incident"
)

// A Choice names an action and its arguments, as a person or a plan wrote them.
type Choice struct {
	Service string            `json:"service"`
	Name    string            `json:"action"`
	Args    map[string]string `json:"args,omitempty"`
}

var argument = regexp.MustCompile(`^[\s,]*([A-Za-z]\w*)\s*[=:]\s*(?:"([^"]*)"|“([^”]*)”|'([^']*)'|([^\s,]+))[\s,]*`)

// ParseChoice reads "service action name=value ...".
func ParseChoice(text string) (Choice, error) {
	words := strings.Fields(text)
	if len(words) < 2 {
		return Choice{}, incident.Invalid("Name a service and an action, like: checkout scale replicas=6")
	}
	_, rest, _ := strings.Cut(text, words[0])
	_, rest, _ = strings.Cut(rest, words[1])
	c := Choice{Service: words[0], Name: words[1], Args: map[string]string{}}
	for rest = strings.TrimSpace(rest); rest != ""; {
		m := argument.FindStringSubmatch(rest)
		if m == nil {
			return Choice{}, incident.Invalid("Write arguments as name=value, not %q.", rest)
		}
		name := strings.ToLower(m[1])
		if _, twice := c.Args[name]; twice {
			return Choice{}, incident.Invalid("%s is given twice.", name)
		}
		c.Args[name], rest = m[2]+m[3]+m[4]+m[5], rest[len(m[0]):]
	}
	return c, nil
}
