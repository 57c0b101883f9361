// Package redact keeps secrets and personal data out of the store, the model,
// chat and logs.
package redact

import "log/slog"

const hidden = "[secret]"

// A Secret is a configured credential. However it is printed, it shows a placeholder.
type Secret string

// Reveal returns the value, for the one place that sends it.
func (s Secret) Reveal() string { return string(s) }

func (s Secret) String() string { return hidden }

// GoString hides the value from %#v.
func (s Secret) GoString() string { return hidden }

// LogValue hides the value from slog.
func (s Secret) LogValue() slog.Value { return slog.StringValue(hidden) }

// MarshalText hides the value from JSON and YAML.
func (s Secret) MarshalText() ([]byte, error) { return []byte(hidden), nil }

// UnmarshalText reads a configured credential and has Text mask it from then on.
func (s *Secret) UnmarshalText(text []byte) error {
	*s = Secret(text)
	Learn(string(text))
	return nil
}
