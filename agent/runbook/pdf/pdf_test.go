package pdf

import (
	"bytes"
	"slices"
	"testing"

	"codeberg.org/go-pdf/fpdf"

	"deputy/agent/runbook"
	"deputy/internal/incident"
)

func TestAPDFIsSplitAtItsLargeType(t *testing.T) {
	doc := fpdf.New("P", "mm", "A4", "")
	want := []runbook.Section{{Heading: "Disk full", Text: "The journal fills the volume."}, {Heading: "Mitigation", Text: "Rotate the logs, and add space."}}
	for _, s := range want {
		doc.AddPage()
		doc.SetFont("Helvetica", "B", 18)
		doc.Text(20, 20, s.Heading)
		doc.SetFont("Helvetica", "", 11)
		doc.Text(20, 35, s.Text)
	}
	var file bytes.Buffer
	if err := doc.Output(&file); err != nil {
		t.Fatal(err)
	}
	if _, err := runbook.Parse(t.Context(), "cut.pdf", file.Bytes()[:60], Markdown); incident.CodeOf(err) != incident.CodeInvalid {
		t.Errorf("a broken PDF gave %v", err)
	}
	if b, err := runbook.Parse(t.Context(), "disk.PDF", file.Bytes(), Markdown); err != nil || !slices.Equal(b.Sections, want) || b.Title != "Disk full" {
		t.Errorf("got %+v, %v", b, err)
	}
}
