// Package phrase writes the small parts of a sentence, so that cards, pages and commands word them alike.
package phrase

import (
	"fmt"
	"slices"
	"strings"
)

// OneLine folds all white space, so that quoted text cannot imitate a heading or another line.
func OneLine(text string) string { return strings.Join(strings.Fields(text), " ") }

// Count writes 1 alert, or 2 alerts.
func Count(n int, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return fmt.Sprintf("%d %s", n, noun)
}

// Few lists the first names, and counts the rest: a, b, c and 4 more.
func Few(names []string, most int) string {
	if len(names) > most {
		return fmt.Sprintf("%s and %d more", strings.Join(names[:most], ", "), len(names)-most)
	}
	return strings.Join(names, ", ")
}

// Dots joins the parts that are not empty: production · checkout.
func Dots(parts ...string) string {
	return strings.Join(slices.DeleteFunc(slices.Clone(parts), func(part string) bool { return part == "" }), " · ")
}
