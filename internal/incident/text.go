package incident

// Shorten cuts text to at most n characters, and marks the cut.
func Shorten(text string, n int) string {
	if len(text) <= n {
		return text
	}
	kept, count := 0, 0
	for i := range text {
		if count++; count == n {
			kept = i
		} else if count > n {
			return text[:kept] + "…"
		}
	}
	return text
}
