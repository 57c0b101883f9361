package redact

// Masked reports whether text holds a placeholder, and so is no longer the value that it was.
func Masked(text string) bool {
	for i := range len(text) {
		if placeholderLen(text[i:]) > 0 {
			return true
		}
	}
	return false
}
