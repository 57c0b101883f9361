package console_test

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	"deputy/agent/model"
	"deputy/agent/model/qwen"
	"deputy/bot"
	"deputy/fixtures/runbooks"
	"deputy/internal/redact"
	"deputy/internal/rig"
	"deputy/internal/rig/qwentest"
	"deputy/internal/rig/webtest"
	"deputy/internal/scorecard"
	"deputy/policy"
)

type browser struct {
	*webtest.Site
	ctx context.Context
}

func browse(t *testing.T, s *webtest.Site) browser {
	options := append(chromedp.DefaultExecAllocatorOptions[:], chromedp.ExecPath(rig.Program(t, "", "chromium", "chromium-browser", "google-chrome")),
		chromedp.DisableGPU, chromedp.Flag("no-sandbox", os.Geteuid() == 0), chromedp.Flag("disable-quic", true), chromedp.Flag("disable-sync", true),
		chromedp.Flag("disable-background-networking", true), chromedp.Flag("disable-component-update", true), chromedp.WSURLReadTimeout(2*time.Minute))
	ctx, cancel := context.WithTimeout(context.Background(), 5*time.Minute) // only ends a hang
	ctx, quit := chromedp.NewExecAllocator(ctx, options...)
	ctx, closeTab := chromedp.NewContext(ctx)
	t.Cleanup(func() { closeTab(); quit(); cancel() })
	b := browser{s, ctx}
	b.do(chromedp.EmulateViewport(1280, 860))
	return b
}

func (b browser) do(steps ...chromedp.Action[chromedp.Void]) {
	b.T.Helper()
	b.Must(chromedp.Do(b.ctx, steps...))
}

// await waits until a script is true. One that fails while a page loads is tried again.
func (b browser) await(script string) {
	b.T.Helper()
	rig.Eventually(b.T, script, func() bool {
		ok, _ := chromedp.Run(b.ctx, chromedp.Evaluate[bool]("document.readyState === 'complete' && Boolean("+script+")"))
		return ok
	})
}

func (b browser) awaitText(text string) {
	b.T.Helper()
	b.await("document.body.innerText.includes(" + strconv.Quote(text) + ")")
}

// press gives a control the focus, and presses Enter.
func (b browser) press(selector string) {
	b.T.Helper()
	b.await(fmt.Sprintf("(e => (e.focus(), e === document.activeElement))(document.querySelector(%q))", selector))
	b.do(chromedp.KeyEvent(kb.Enter))
}

func (b browser) signIn(name string) {
	b.do(chromedp.Navigate(b.Link(name)))
	b.press("button.primary")
	b.awaitText("Open incidents")
}

func TestChromiumSignsInWatchesAnIncidentAndApprovesIt(t *testing.T) {
	s := webtest.New(t)
	b := browse(t, s)
	b.signIn("dana")
	b.awaitText("Nothing is open")
	s.Break()
	b.awaitText("1 proposal awaiting a decision")
	b.press(".incidents a")
	b.awaitText("Approve checkout rollback in production?")
	b.await("document.querySelector('.chart').naturalWidth > 0 && (window.loadedOnce = true)")

	b.press("[value=note]") // the browser stops an empty form
	b.do(chromedp.SendKeys(chromedp.CSS("textarea"), " "))
	b.press("[value=note]")
	b.await("document.querySelector('form [role=alert]').innerText.includes('empty')")
	b.do(chromedp.SendKeys(chromedp.CSS("textarea"), "half a thought"))
	s.Click("ray", "I'm on it")
	b.awaitText("ray is on it")
	b.await("document.activeElement.value.includes('half a thought')")

	b.press("[data-verb=approve] > button")
	s.WantWrites()
	b.press("[data-verb=approve] .primary")
	b.awaitText("Verifying: checkout rollback")
	s.Pass(2 * time.Minute)
	b.awaitText("Recovered: checkout rollback")
	b.await("window.loadedOnce && document.querySelectorAll('.steps .done').length === 7")
	s.WantWrites("checkout rollback")

	s.Must(s.Agent.People.Remove(t.Context(), policy.Operator, "dana"))
	b.awaitText("This page is not updating")
}

// tour checks that each page fits a phone and a desk, and that no planted script ran. DEPUTY_TEST_SCREENSHOTS names a folder for pictures.
func (b browser) tour(name string, pages []string) {
	for _, path := range pages {
		b.do(chromedp.Navigate(b.Base + path))
		for width, scheme := range map[int64]string{1280: "light", 375: "dark"} {
			_, err := chromedp.Call(b.ctx, emulation.SetEmulatedMedia, emulation.SetEmulatedMediaParams{Features: []*emulation.MediaFeature{{Name: "prefers-color-scheme", Value: scheme}}})
			b.Must(err)
			b.do(chromedp.EmulateViewport(width, 760))
			fault, err := chromedp.Run(b.ctx, chromedp.Evaluate[string](`
				document.documentElement.scrollWidth > innerWidth ? "is too wide" :
				document.scripts.length !== 1 || document.querySelector("[onerror]") ? "holds a planted script" :
				[...document.querySelectorAll("input:not([type=hidden]), select, textarea")].some(e => !e.labels.length && !e.ariaLabel) ? "has a field with no label" : ""`))
			if b.Must(err); fault != "" {
				b.T.Errorf("at %d pixels, %s %s", width, path, fault)
			}
			if dir := os.Getenv("DEPUTY_TEST_SCREENSHOTS"); dir != "" {
				picture, err := chromedp.Run(b.ctx, chromedp.FullScreenshot(100))
				b.Must(err)
				page := regexp.MustCompile(`\W+`).ReplaceAllString(path[:min(len(path), 30)], "-")
				b.Must(os.WriteFile(filepath.Join(dir, fmt.Sprint(name, "-", width, page, ".png")), picture, 0o600))
			}
		}
	}
}

func TestEveryPageFitsAPhoneAndADesk(t *testing.T) {
	fake := qwentest.New(t, qwentest.Options{})
	s := webtest.New(t, func(p *bot.Parts) {
		p.Agent.Budget, _ = model.Config{BaseURL: fake.URL, Name: fake.Model, APIKey: redact.Secret(fake.Key)}.Resolve(func(string) string { return "" })
		p.Agent.Model, _ = qwen.New(p.Agent.Budget)
	})
	_, err := s.Agent.AddRunbooks(t.Context(), policy.Operator, runbooks.Files)
	s.Must(err)
	s.Hire("dana", policy.Grant{Role: policy.Admin}, policy.Grant{Role: "security", Env: "production"})
	s.Break()
	s.Mention("ray", 1, "ask what changed in checkout?")
	s.Click("dana", "Right")
	s.Click("dana", "Approve")
	s.Pass(2 * time.Minute)
	s.Clock.Advance(3 * time.Hour)
	s.Fire(s.Alert("QueueLag", "mailer", "severity", "warning"))
	s.Command("ray", "open payments time out for some cards")
	s.Command("ray", "propose INC-3 payments restart")
	s.Must(scorecard.Save(s.DataDir, scorecard.Report{At: s.DB.Now(), Suites: []scorecard.Suite{
		{Name: "scenarios", Cases: 12, Scores: []scorecard.Score{scorecard.Measure("right service", 11.0/12, 0.9), scorecard.Measure("right action", 0.75, 0.8), scorecard.Measure("claims", 48, 0)}},
		{Name: "recordings", Skipped: "the data is absent"}}}))
	b := browse(t, s)
	b.tour("plain", []string{"/login", strings.TrimPrefix(s.Link("dana"), s.Base)})
	b.signIn("dana")
	b.tour("plain", []string{"/", "/incidents", "/incidents/1", "/incidents/2", "/incidents/3", "/incidents/9", "/approvals", "/runbooks", "/runbooks?q=errors+after+a+deploy",
		"/runbooks/errors-after-deploy.md", "/lessons", "/audit", "/people", "/status", "/evaluation", "/api/docs#list-incidents"})

	b.Site = webtest.New(t, withHostileChat)
	pages := plant(b.Site, hostile+strings.Repeat("W", 200))
	b.signIn("ada")
	b.tour("hostile", pages)
}
