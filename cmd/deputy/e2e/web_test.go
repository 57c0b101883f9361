package e2e

import (
	"bufio"
	"io"
	"net/http"
	"net/http/cookiejar"
	"net/url"
	"os"
	"regexp"
	"strings"
	"testing"
	"time"

	"deputy/internal/rig/deputytest"
)

func TestANewcomerApprovesInTheBrowser(t *testing.T) {
	t.Parallel()
	must := func(err error) {
		if t.Helper(); err != nil {
			t.Fatal(err)
		}
	}
	demo := deputytest.New(t, "").Command("demo", "--web")
	out, err := demo.StdoutPipe()
	must(err)
	must(demo.Start())
	t.Cleanup(func() { _ = demo.Process.Signal(os.Interrupt); _ = demo.Wait() })
	defer time.AfterFunc(2*time.Minute, func() { _ = demo.Process.Signal(os.Interrupt) }).Stop()
	said := func(text string) string {
		for lines := bufio.NewScanner(out); lines.Scan(); {
			if strings.Contains(lines.Text(), text) {
				return lines.Text()
			}
		}
		t.Fatalf("the demo never said %q", text)
		return ""
	}
	link, err := url.Parse(said("/login?code="))
	must(err)
	jar, _ := cookiejar.New(nil)
	submit := func(path string, form url.Values) string {
		resp, err := (&http.Client{Jar: jar}).PostForm("http://"+link.Host+path, form)
		must(err)
		defer resp.Body.Close()
		page, err := io.ReadAll(resp.Body)
		must(err)
		return string(page)
	}
	page, form := submit("/login", link.Query()), url.Values{}
	want(t, page, "Approve checkout rollback in production?")
	for _, field := range regexp.MustCompile(`name="(\w+)" value="([^"]*)"`).FindAllStringSubmatch(page[strings.Index(page, `data-verb="approve"`):], 4) {
		form.Set(field[1], field[2])
	}
	want(t, submit("/press", form), "Approved.")
	said("the shop has recovered")
	must(demo.Process.Signal(os.Interrupt))
	must(demo.Wait())
}
