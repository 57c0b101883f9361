package logs

import (
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"deputy/internal/incident"
)

func TestGroups(t *testing.T) {
	for name, c := range map[string]struct {
		text     string
		want     [][]int
		template string
	}{
		"values":          {"took 5 ms for 10.0.0.1\nstarted\ntook 70 s for db.example.com", [][]int{{1, 3}, {2}}, "took <*> for <*>"},
		"BOM and CRLF":    {"\uFEFFjob 1 done\r\n\r\n  \r\njob 2 done\r\n", [][]int{{1, 4}}, "job <*> done"},
		"CR":              {"job 1 done\rjob 2 done\r", [][]int{{1, 2}}, "job <*> done"},
		"colours":         {"\x1b[31mERROR\x1b[0m job\u00a01 lost\n" + `{"log":"\u001b[31mERROR\u001b[0m job 2 lost"}`, [][]int{{1, 2}}, "ERROR job <*> lost"},
		"JSON":            {`{"level":"info","msg":"paid 5","user":"al"}` + "\n" + `{"user":"bo","msg":"paid 7","level":"info"}` + "\n" + `{"level":"error","msg":"paid 7"}`, [][]int{{1, 2}, {3}}, "info paid <*>"},
		"logfmt":          {`level=warn msg="slow \"x\"" who=al` + "\n" + `who=bo level=warn msg="slow \"x\""`, [][]int{{1, 2}}, `warn slow "x"`},
		"names":           {"login for user al ok\nlogin for user bo ok", [][]int{{1, 2}}, "login for user <*> ok"},
		"threads":         {"12:00:01 INFO [main] cache is warm\n12:00:02 INFO [worker pool] cache is warm", [][]int{{1, 2}}, "<*> INFO [<*>] cache is warm"},
		"outcomes differ": {"the VM Started now\nthe VM Paused now\nthe VM Resumed now\nthe VM Stopped now", [][]int{{1}, {2}, {3}, {4}}, "the VM Started now"},
		"a server error":  {"GET /a status=200\nGET /b status=404\nGET /a status=503", [][]int{{1, 2}, {3}}, "GET <*> status=<*>"},
		"a Java trace":    {"ERROR boom\njava.io.IOException: x\n\tat a.B.c(B.java:1)\nCaused by: y\n\t... 3 more\nINFO fine", [][]int{{1, 2, 3, 4, 5}, {6}}, "ERROR boom"},
		"a Python trace":  {"ERROR boom\nTraceback (most recent call last):\n  File \"a.py\", line 1\nKeyError: 'x'\nINFO fine", [][]int{{1, 2, 3, 4}, {5}}, "ERROR boom"},
		"a Go trace":      {"panic: boom\n\ngoroutine 1 [running]:\nmain.main()\n\t/a.go:5 +0x1d\nINFO fine", [][]int{{1, 3, 4, 5}, {6}}, "panic: boom"},
	} {
		patterns, err := Read(strings.NewReader(c.text))
		var got [][]int
		for _, p := range patterns {
			got = append(got, p.Lines)
		}
		if err != nil || !reflect.DeepEqual(got, c.want) || patterns[0].Template != c.template {
			t.Errorf("%s: got %+v and error %v", name, patterns, err)
		}
	}
}

func TestAJSONArrayIsRefused(t *testing.T) {
	if _, err := Read(strings.NewReader("[\n  {\n    \"msg\": \"paid\"\n  }\n]")); err == nil || !strings.Contains(err.Error(), "JSON array") {
		t.Errorf("got error %v", err)
	}
}

func TestEveryLineIsInOnePattern(t *testing.T) {
	piece := rapid.OneOf(rapid.StringN(0, 4, -1), rapid.SampledFrom([]string{
		"\n", "\n", " ", "\t", "user ", "INFO ", "[", "] ", "=", `"`, `\`, "msg=", `{"msg":"`, `"}`, "12:00:01 ", "Jan ", "a.b", "...", strings.Repeat("x ", 600),
	}))
	rapid.Check(t, func(t *rapid.T) {
		text := "start\n" + strings.Join(rapid.SliceOfN(piece, 0, 60).Draw(t, "pieces"), "")
		var got, want []int
		lines := strings.Split(text, "\n")
		for i, line := range lines {
			if Message(line); strings.Trim(line, " \t\r") != "" {
				want = append(want, i+1)
			}
		}
		patterns, err := Read(strings.NewReader(text))
		for _, p := range patterns {
			got = append(got, p.Lines...)
		}
		if slices.Sort(got); err != nil || !slices.Equal(got, want) {
			t.Fatalf("got lines %v and error %v, want %v", got, err, want)
		}
	})
}

func TestCompare(t *testing.T) {
	var lines []incident.LogLine
	for i, text := range []string{"served 1 error=nil", "served 2 error=nil", "served 3 error=nil", "db refused 1\n\tat x", "db refused 2"} {
		lines = append(lines, incident.LogLine{At: time.Unix(int64(i), 0), Text: text})
	}
	s := Split(lines, GroupLines(lines), time.Unix(2, 0))
	if len(s) != 2 || s[0].Before != 2 || s[0].After != 1 || s[0].Alarming || s[1].Before != 0 || s[1].After != 2 || !s[1].Alarming || s[1].First != lines[3] {
		t.Errorf("got %+v", s)
	}
}
