package model

import "unicode/utf8"

// What a chat template adds around the tools, and around each tool, message and call.
const (
	toolsOverhead = 100
	itemOverhead  = 16
)

// Tokens estimates what text costs, erring high. It follows Qwen's tokenizer in
// the way that matters for telemetry: every digit is a token of its own.
func Tokens(text string) int {
	n, letters, marks, previous := 0, 0, 0, rune(0)
	for _, r := range text {
		runOfLetters, runOfMarks := 0, 0
		switch {
		case r >= utf8.RuneSelf:
			n += utf8.RuneLen(r) - 1
		case r >= '0' && r <= '9':
			n++
			if previous == ' ' { // a space joins a word, but not a digit
				n++
			}
		case r|0x20 >= 'a' && r|0x20 <= 'z':
			if r < 'a' && previous >= 'a' {
				letters = 0
			}
			if letters%5 == 0 || letters > 12 && letters%2 == 0 { // so long a run is not a word
				n++
			}
			runOfLetters = letters + 1
		case r == ' ' && previous != ' ':
		default:
			if marks%2 == 0 {
				n++
			}
			runOfMarks = marks + 1
		}
		letters, marks, previous = runOfLetters, runOfMarks, r
	}
	return n
}

// Tokens estimates the tool's share of a request.
func (t Tool) Tokens() int {
	return itemOverhead + Tokens(t.Name) + Tokens(t.Description) + Tokens(string(t.Schema))
}

// Tokens estimates the message's share of a request.
func (m Message) Tokens() int {
	n := itemOverhead + Tokens(m.Text)
	for _, c := range m.Calls {
		n += itemOverhead + Tokens(c.Name) + Tokens(c.Arguments)
	}
	return n
}

// Tokens estimates the request's input.
func (r Request) Tokens() int {
	n := itemOverhead + Tokens(r.System)
	if len(r.Tools) > 0 {
		n += toolsOverhead
	}
	for _, t := range r.Tools {
		n += t.Tokens()
	}
	for _, m := range r.Messages {
		n += m.Tokens()
	}
	return n
}
