package phrase

import (
	"slices"

	"github.com/agnivade/levenshtein"
)

// Slip reports whether a word is another with one letter wrong, or with its letters out of order.
func Slip(word, meant string) bool {
	letters := func(s string) []byte { return slices.Sorted(slices.Values([]byte(s))) }
	return word != meant && len(word) <= len(meant)+1 && (levenshtein.ComputeDistance(word, meant) == 1 || slices.Equal(letters(word), letters(meant)))
}
