package e2e

import (
	"strings"
	"testing"

	"deputy/internal/rig/deputytest"
)

func TestTheTicketDemo(t *testing.T) {
	t.Parallel()
	want(t, deputytest.New(t, "").Run("demo", "--ticket", "--approve"), "was paid, but its webhook", "Approved: billing replay", "the order is confirmed")
}

func TestRunbooksAndLessonsFromTheCommandLine(t *testing.T) {
	t.Parallel()
	in := deputytest.New(t, "")
	out, said, code := in.Try("runbooks", "add", in.Write("DiskFull.md", "# Disk\r\n\r\nRotate the journals."), in.Write("broken.pdf", "%PDF-"), "absent.md")
	if want(t, out+said, "1 added", "broken.pdf was left out", "absent.md was left out"); code != 1 {
		t.Errorf("the exit code is %d", code)
	}
	want(t, in.Run("runbooks", "search", "journal", "--json"), `"name": "DiskFull.md"`)
	want(t, in.Run("lessons", "add", "Recycle the pool"), "lesson 1")
	want(t, in.Run("lessons", "list"), "Recycle the pool")
	if in.Run("lessons", "retract", "1"); strings.Contains(in.Run("lessons", "list"), "Recycle") {
		t.Error("a retracted lesson is listed")
	}
}
