package e2e

import (
	"fmt"
	"net/http"
	"os"
	"regexp"
	"slices"
	"strconv"
	"testing"
	"time"

	"deputy/internal/rig/chattest"
	"deputy/internal/rig/qwentest"
)

func report(b *testing.B, name string, times []time.Duration, percentile int) {
	slices.Sort(times)
	b.ReportMetric(float64(times[(len(times)*percentile+99)/100-1].Microseconds())/1000, fmt.Sprintf("ms-p%d-%s", percentile, name))
}

// memoryMB reads VmRSS, what a process holds now, or VmHWM, the most that it has held.
func memoryMB(b testing.TB, pid int, field string) float64 {
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
	if err != nil {
		b.Skip("memory is read from /proc")
	}
	kb, _ := strconv.ParseFloat(string(regexp.MustCompile(field + `:\s*(\d+)`).FindSubmatch(status)[1]), 64)
	return kb / 1024
}

// BenchmarkLoop times one incident after another on the built-in Postgres, with fsync on.
func BenchmarkLoop(b *testing.B) {
	c := platforms["slack"](b, chattest.Socket)
	s := newSite(b, c)
	config := "database_url:\nservices:\n"
	for i := range 200 {
		config += fmt.Sprintf("  s%d: {actions: {restart: {http: {url: %s/ops/restart}}}}\n", i, s.ops.URL)
	}
	s.start(config)
	time.Sleep(2 * time.Second)
	idle, acted := memoryMB(b, s.Process.Pid, "VmRSS"), make(chan time.Time, 1)
	s.onAction.Store(new(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { acted <- time.Now() })))
	var toThread, toAction []time.Duration
	for i := range 200 {
		began, id := time.Now(), fmt.Sprintf("INC-%d", i+1)
		s.post("alert", fmt.Sprintf(`{"name":"Errors","service":"s%d"}`, i))
		await(c, id+": ")
		toThread = append(toThread, time.Since(began))

		await(c, id+": ", "Needs a person")
		c.Command(c.User("ray"), fmt.Sprintf("propose %s s%d restart", id, i))
		card := awaitButton(c, "Approve")
		began = time.Now()
		c.Click(c.User("dana"), card, "Approve")
		toAction = append(toAction, (<-acted).Sub(began))
		await(c, id+": ", "cannot verify")
	}
	report(b, "webhook-to-thread", toThread, 95)
	report(b, "click-to-action", toAction, 95)
	b.ReportMetric(idle, "MB-idle")
	b.ReportMetric(0, "ns/op")
}

// BenchmarkAcknowledge times commands and clicks while every model call hangs.
func BenchmarkAcknowledge(b *testing.B) {
	for name, fake := range platforms {
		for _, via := range []chattest.Transport{chattest.Socket, chattest.HTTP} {
			b.Run(name+"-"+string(via), func(b *testing.B) {
				model := qwentest.New(b, qwentest.Options{Persona: func(qwentest.Request) qwentest.Turn { return qwentest.Turn{Hang: true} }})
				c := fake(b, via)
				s := newSite(b, c).start("database_url:\n" + modelConfig(model))
				for i := range 20 {
					s.post("alert", fmt.Sprintf(`{"name":"Errors","service":"s%d"}`, i))
				}
				await(c, "INC-20: ", "Needs a person")
				card := awaitButton(c, "Show evidence")
				var commands, clicks []time.Duration
				for i := range 300 {
					commands = append(commands, c.Command(c.User("ray"), []string{"list", "status 1", "ask 2 why?"}[i%3]).Ack)
					clicks = append(clicks, c.Click(c.User("ray"), card, []string{"Show evidence", "Investigate again"}[i%2]).Ack)
				}
				report(b, "command", commands, 99)
				report(b, "click", clicks, 99)
				b.ReportMetric(0, "ns/op")
			})
		}
	}
}
