package redact

import (
	"maps"
	"slices"
	"testing"
)

func TestCustomerMasksPhonesAndKeepsIDs(t *testing.T) {
	for text, want := range map[string][]string{
		"write to a.b+c@example.com or +44 7700 900456": {"+44 7700 900456", "a.b+c@example.com"},
		"ring 07700 900123, or 06 12 34 56 78":          {"06 12 34 56 78", "07700 900123"},
		"my phone number is 5551230000.":                {"5551230000"},
		"card 4111 1111 1111 1111, password=hunter2222": nil,
	} {
		masked, clear := Customer(text)
		if got := slices.Sorted(maps.Values(clear)); !slices.Equal(got, want) || !Masked(masked) || Text(masked) != masked {
			t.Errorf("%q gave %q and %q", text, masked, got)
		}
	}
	for _, text := range []string{"order 5551230000 of 2027-01-02", "order number 020 7946 0000", "ORD-0123-456-789 cost 1 234 567", "my phone died, order #410772"} {
		if masked, _ := Customer(text); masked != text {
			t.Errorf("%q became %q", text, masked)
		}
	}
}
