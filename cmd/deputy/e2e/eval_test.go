package e2e

import (
	"encoding/json"
	"fmt"
	"net"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"deputy/internal/rig"
	"deputy/internal/rig/deputytest"
	"deputy/internal/scorecard"
)

func TestEvalTouchesNothingLiveAndLeavesItsReport(t *testing.T) {
	t.Parallel()
	live, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer live.Close()
	var touched atomic.Bool
	go func() {
		for conn, err := live.Accept(); err == nil; conn, err = live.Accept() {
			touched.Store(true)
			conn.Close()
		}
	}()
	in := deputytest.New(t, fmt.Sprintf(`data_dir: data
database_url: postgres://u@%[1]s/live
slack: {bot_token: xoxb-1, app_token: xapp-1, channel: C1, api_url: "http://%[1]s/"}
sources: {prometheus: {url: "http://%[1]s"}}`, live.Addr()))
	in.Env = append(in.Env, fmt.Sprintf("DATABASE_URL=postgres://u@%s/live", live.Addr()))
	var report scorecard.Report
	if err := json.Unmarshal([]byte(in.Run("eval", "--suite", "incidents,gym", "--seeds", "1", "--json")), &report); err != nil {
		t.Fatal(err)
	}
	saved, err := scorecard.Load(filepath.Join(in.Dir, "data"))
	if err != nil || saved == nil || len(saved.Suites) != 2 || !saved.At.Equal(report.At) || touched.Load() {
		t.Errorf("it saved %+v (%v), and touched a live address: %t", saved, err, touched.Load())
	}
}

func TestEvalFailsUnderItsFloorAndNamesMistakes(t *testing.T) {
	t.Parallel()
	in := deputytest.New(t, "")
	in.Write("model.yaml", fmt.Sprintf(`model: {base_url: "http://%s/v1", name: absent}`, rig.FreeAddr(t)))
	for name, text := range map[string]string{"case.json": `{"alert_time": 1767225600}`, "metrics.csv": "time,a|cpu\n1767225600,1\n", "truth.json": `{"service": "b"}`} {
		in.Write("past/one/"+name, text)
	}
	for args, says := range map[string]string{
		"eval past":                      "under its floor",
		"eval --suite recordings":        "DIR",
		"eval --suite recordings absent": "absent is not a folder",
		"eval --suite incident":          "choose incidents",
		"eval --seeds 0":                 "at least 1",
		"eval --config model.yaml":       "--rules",
		"gym --listen nonsense":          "--listen",
	} {
		if _, said, code := in.Try(strings.Fields(args)...); code != 1 || !strings.Contains(said, says) {
			t.Errorf("deputy %s gave exit code %d and: %s", args, code, said)
		}
	}
}
