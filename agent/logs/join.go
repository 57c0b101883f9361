package logs

import (
	"cmp"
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

// A slot is one word of one shape, or with the index whole, the shape as it is.
// Slots that share a key leave the same shape behind when they are masked.
type slot struct {
	key          uint64
	shape, index int32
}

const whole = -1

// A place is where some shapes differ.
type place struct {
	slots       []slot
	seenAsValue bool // another shape has a value there
}

// places sorts the slots to bring equal keys together. With a million shapes, a map is several times slower.
func places(shapes []*shape) []place {
	var slots []slot
	var scratch []token
	for n, s := range shapes {
		slots = append(slots, slot{hashOf(s.tokens), int32(n), whole})
		if s.wordsBefore(len(s.tokens)) < 3 {
			continue
		}
		for i := range s.tokens {
			if s.mayVary(i) {
				scratch = masked(s.tokens, i, scratch[:0])
				slots = append(slots, slot{hashOf(scratch), int32(n), int32(i)})
			}
		}
	}
	inOrder := func(a, b slot) int { return cmp.Or(cmp.Compare(a.shape, b.shape), cmp.Compare(a.index, b.index)) }
	slices.SortFunc(slots, func(a, b slot) int { return cmp.Compare(a.key, b.key) })
	var found []place
	for len(slots) > 0 {
		n := 1
		for n < len(slots) && slots[n].key == slots[0].key {
			n++
		}
		if words := slices.DeleteFunc(slots[:n], func(s slot) bool { return s.index == whole }); n > 1 && len(words) > 0 {
			slices.SortFunc(words, inOrder)
			found = append(found, place{words, len(words) < n})
		}
		slots = slots[n:]
	}
	slices.SortFunc(found, func(a, b place) int { return cmp.Or(len(b.slots)-len(a.slots), inOrder(a.slots[0], b.slots[0])) })
	return found
}

func joinOnce(shapes []*shape) []*shape {
	changed := make([]bool, len(shapes))
	for _, p := range places(shapes) {
		group := slices.DeleteFunc(p.slots, func(s slot) bool { return changed[s.shape] })
		if len(group) == 0 || !shapes[group[0].shape].varies(int(group[0].index), len(group), p.seenAsValue) {
			continue
		}
		for _, at := range group {
			if s := shapes[at.shape]; !changed[at.shape] {
				s.tokens, changed[at.shape] = masked(s.tokens, int(at.index), nil), true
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
func (s *shape) varies(i, words int, seenAsValue bool) bool {
	t := s.tokens[i]
	if s.isNamed(i) {
		return words >= 2 || seenAsValue
	}
	enclosed := t.start > 0 && strings.IndexByte(`"'=`, s.text[t.start-1]) >= 0
	switch besideValue := i > 0 && s.tokens[i-1].hash == value || i+1 < len(s.tokens) && s.tokens[i+1].hash == value; {
	case enclosed:
		return words >= 3 || seenAsValue && !isNothing(s.word(t))
	case seenAsValue && !besideValue:
		return true
	case s.wordsBefore(i) <= 2 && strings.HasSuffix(s.text[:t.start], ": "):
		return words >= 16 // the first word after a logger's name
	case s.wordsBefore(i) == 0:
		return words >= 6
	}
	return words >= 4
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
