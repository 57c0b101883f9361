package qwentest

import (
	"encoding/json"
	"regexp"
	"strings"
)

// A Claim is a statement and the evidence that it cites, such as E3.
type Claim struct {
	Text     string   `json:"text"`
	Evidence []string `json:"evidence"`
}

// A Conclusion is what a model passes to the conclude tool.
type Conclusion struct {
	Service    string  `json:"service"`
	Cause      string  `json:"cause"`
	Confidence string  `json:"confidence"`
	Action     string  `json:"action"`
	Claims     []Claim `json:"claims"`
}

// Turn is the turn that gives this conclusion.
func (c Conclusion) Turn() Turn {
	arguments, _ := json.Marshal(c)
	return Calling("conclude", string(arguments))
}

var (
	ranking  = regexp.MustCompile(`(?m)^service=(.*) action=(\S+) confidence=(\S*)$`)
	evidence = regexp.MustCompile(`(?m)^(E\d+) \[(.*?)\] (\w+)(?: \(partial\))?: (.+)$`)
)

// Agreeing reads the brief and returns the conclusion that follows the ranking, with claims copied from the evidence.
func Agreeing(r Request) Conclusion {
	c := Conclusion{Service: "unknown", Cause: "The evidence does not show a cause.", Confidence: "low", Action: "none"}
	if m := ranking.FindStringSubmatch(r.Messages[min(1, len(r.Messages)-1)].Content); m != nil {
		if c.Claims = claims(r, m[1]); len(c.Claims) > 0 {
			c.Service, c.Action, c.Confidence, c.Cause = m[1], m[2], m[3], m[1]+": "+c.Claims[0].Text
		}
	}
	return c
}

// claims repeats up to three pieces of evidence on a service, or on any if it is empty.
func claims(r Request, service string) []Claim {
	var found []Claim
	for _, message := range r.Messages {
		for _, m := range evidence.FindAllStringSubmatch(message.Content, -1) {
			if len(found) < 3 && (service == "" || m[2] == service) {
				found = append(found, Claim{strings.TrimSuffix(m[4], " [trimmed]"), []string{m[1]}})
			}
		}
	}
	return found
}

// Sensible agrees with the ranking, answers questions from the first evidence shown, and passes the connection test.
func Sensible(r Request) Turn {
	switch {
	case r.Offers("conclude"):
		return Agreeing(r).Turn()
	case r.Offers("answer"):
		arguments, _ := json.Marshal(object{"claims": claims(r, "")})
		return Calling("answer", string(arguments))
	case len(r.Tools) > 0:
		return Calling(r.Tools[0].Function.Name, "{}")
	}
	return Turn{Text: "OK"}
}
