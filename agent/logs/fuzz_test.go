package logs

import (
	"strings"
	"testing"
	"unicode/utf8"
)

func FuzzEveryLineIsInOnePattern(f *testing.F) {
	for _, seed := range []string{
		"2027-01-05 03:00:00 ERROR user 12 failed\n\tat a.b(C.java:1)\n\n2027-01-05 03:00:01 INFO user 13 left\r\n",
		`{"level":"error","msg":"timeout after 3s","error":{"a":[1]}}` + "\n" + `level=info msg="a \"b\"" n=1`,
		"panic: x\n\ngoroutine 1 [running]:\nmain.main()\n\t/a.go:1 +0x1\nTraceback (most recent call last):\n  File \"a\"\nValueError: \xff",
	} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		patterns, err := Read(strings.NewReader("first\n" + text)) // a byte order mark would change what a line is
		if err != nil {
			t.Fatal(err)
		}
		held := map[int]int{}
		for _, p := range patterns {
			if !utf8.ValidString(p.Template + p.Sample) {
				t.Errorf("%+v is not UTF-8", p)
			}
			for _, n := range p.Lines {
				held[n]++
			}
		}
		for i, line := range strings.Split(text, "\n") {
			if want := min(len(strings.TrimRight(line, " \t\r")), 1); held[i+2] != want {
				t.Errorf("%q is in %d patterns", line, held[i+2])
			}
		}
	})
}
