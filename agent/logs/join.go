package logs

import (
	"slices"
	"strings"
)

// join merges shapes that differ in one word, where that word behaves like a
// value. A merge can make two more shapes alike, so it repeats a few times.
func join(shapes []*shape) []*shape {
	for range 4 {
		before := len(shapes)
		if shapes = joinOnce(shapes); len(shapes) == before {
			break
		}
	}
	// A value that is only sometimes there, as in "5000 bytes (4.9 KB) sent", makes no other pattern.
	return merge(shapes, func(tokens []token) uint64 {
		return hashOf(slices.DeleteFunc(slices.Clone(tokens), func(t token) bool { return t.hash == value }))
	})
}

// A slot is one word of one shape.
type slot struct {
	shape *shape
	index int
}

func joinOnce(shapes []*shape) []*shape {
	// Slots that share a key leave the same shape behind when they are masked.
	slots := map[uint64][]slot{}
	existing := make(map[uint64]bool, len(shapes))
	var keys []uint64
	var scratch []token
	for _, s := range shapes {
		existing[hashOf(s.tokens)] = true
		words := s.wordsBefore(len(s.tokens))
		for i := range s.tokens {
			if words < 3 || !s.mayVary(i) {
				continue
			}
			scratch = masked(s.tokens, i, scratch[:0])
			key := hashOf(scratch)
			if slots[key] = append(slots[key], slot{s, i}); len(slots[key]) == 1 {
				keys = append(keys, key)
			}
		}
	}
	slices.SortStableFunc(keys, func(a, b uint64) int { return len(slots[b]) - len(slots[a]) })
	changed := map[*shape]bool{}
	for _, key := range keys {
		group := slices.DeleteFunc(slots[key], func(s slot) bool { return changed[s.shape] })
		if !varies(group, existing[key]) {
			continue
		}
		for _, s := range group {
			if !changed[s.shape] {
				s.shape.tokens, changed[s.shape] = masked(s.shape.tokens, s.index, nil), true
			}
		}
	}
	return merge(shapes, hashOf)
}

// merge folds each shape into the first that has the same key.
func merge(shapes []*shape, keyOf func([]token) uint64) []*shape {
	byHash := make(map[uint64]*shape, len(shapes))
	return slices.DeleteFunc(shapes, func(s *shape) bool {
		key := keyOf(s.tokens)
		first := byHash[key]
		if first == nil {
			byHash[key] = s
			return false
		}
		first.lines, first.count = append(first.lines, s.lines...), first.count+s.count
		return true
	})
}

func masked(tokens []token, index int, out []token) []token {
	for i, t := range tokens {
		if i == index {
			t.hash = value
		}
		out = push(out, t)
	}
	return out
}

// mayVary reports whether a word could be a value. Levels, methods and verbs never are:
// they are the difference that matters.
func (s *shape) mayVary(i int) bool {
	t := s.tokens[i]
	if t.hash == value || t.hash == serverError {
		return false
	}
	word, isKey := s.word(t), int(t.end) < len(s.text) && s.text[t.end] == '='
	if isKey || isLevel(word) || isAlarm(word) || isMethod(word) {
		return false
	}
	return s.isNamed(i) || !strings.HasSuffix(word, "ed") && !strings.HasSuffix(word, "ing")
}

// varies decides whether the words in one place are values. The more the place
// looks like a value's, the fewer different words it takes.
func varies(group []slot, seenAsValue bool) bool {
	if len(group) == 0 {
		return false
	}
	s, i := group[0].shape, group[0].index
	t := s.tokens[i]
	if s.isNamed(i) {
		return len(group) >= 2 || seenAsValue
	}
	enclosed := t.start > 0 && strings.IndexByte(`"'=`, s.text[t.start-1]) >= 0
	switch besideValue := i > 0 && s.tokens[i-1].hash == value || i+1 < len(s.tokens) && s.tokens[i+1].hash == value; {
	case enclosed:
		return len(group) >= 3 || seenAsValue && !isNothing(s.word(t))
	case seenAsValue && !besideValue:
		return true
	case s.wordsBefore(i) <= 2 && strings.HasSuffix(s.text[:t.start], ": "):
		return len(group) >= 16 // the first word after a logger's name
	case s.wordsBefore(i) == 0:
		return len(group) >= 6
	}
	return len(group) >= 4
}

func (s *shape) wordsBefore(i int) int {
	words := 0
	for _, t := range s.tokens[:i] {
		if t.hash != value {
			words++
		}
	}
	return words
}

// isNamed reports whether the word before says that this one is somebody's name.
func (s *shape) isNamed(i int) bool {
	if i == 0 || s.tokens[i-1].hash == value {
		return false
	}
	switch strings.ToLower(s.word(s.tokens[i-1])) {
	case "user", "username", "host", "hostname", "name", "id", "account", "customer", "tenant", "rhost":
		return true
	}
	return false
}
