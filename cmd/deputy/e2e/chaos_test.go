package e2e

import (
	"context"
	"flag"
	"fmt"
	"math/rand/v2"
	"net/http"
	"regexp"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/jmoiron/sqlx"

	"deputy/internal/localdb"
	"deputy/internal/rig"
	"deputy/internal/rig/chattest"
	"deputy/internal/rig/deputytest"
	"deputy/internal/rig/pgtest"
	"deputy/internal/rig/qwentest"
)

var (
	chaosSeed   = flag.Uint64("seed", 1, "chooses the faults of the chaos runs, and what people do")
	chaosRounds = flag.Int("rounds", 25, "the length of the long chaos run: each round has 40 incidents and every fault")
)

func TestChaosLosesNothingAndActsOnce(t *testing.T) {
	t.Parallel()
	runChaos(t, 24, 2*len(faults))
}

// BenchmarkChaos is the long run.
func BenchmarkChaos(b *testing.B) {
	c := runChaos(b, 40**chaosRounds, *chaosRounds*len(faults))
	b.ReportMetric(c.longestOrphan.Seconds(), "s-longest-pickup")
	b.ReportMetric(0, "ns/op")
}

// What the people of an incident do when its approval card appears.
type conduct int

const (
	approve conduct = iota // an outsider first, and then the owner on both platforms
	reject
	intrude // only an outsider clicks, and the alerts then clear
)

const alertsEach = 3

// A chaos is three replicas on one Postgres, with Slack, Discord and a model.
type chaos struct {
	*site
	fleet    *fleet
	postgres *localdb.Server
	db       *sqlx.DB
	addrs    []string
	replicas []*deputytest.Replica
	conduct  []conduct
	began    time.Time

	modelHangs    atomic.Bool
	clicked       sync.Map // when the owner first approved, by service
	lasting       sync.WaitGroup
	longestOrphan time.Duration
	orphan        string
}

func runChaos(t testing.TB, incidents, faultCount int) *chaos {
	c := startChaos(t, incidents)
	ctx, stop := context.WithCancel(t.Context())
	var watchers, senders sync.WaitGroup
	defer watchers.Wait()
	defer stop()
	watchers.Go(func() { c.watchLeases(ctx) })
	for _, platform := range c.chats {
		watchers.Go(func() { c.people(ctx, platform) })
	}
	random := rand.New(rand.NewPCG(*chaosSeed, 2))
	var order []int
	for n := range faultCount {
		// Incidents begin just before each fault, so that it finds work under way.
		for i := n * incidents / faultCount; i < (n+1)*incidents/faultCount; i++ {
			for alert := range alertsEach {
				senders.Go(func() { c.send(ctx, i, alert, "firing") })
			}
		}
		if len(order) == 0 {
			order = random.Perm(len(faults))
		}
		time.Sleep(time.Duration(random.Float64() * random.Float64() * float64(time.Second)))
		faults[order[0]](c, random)
		order = order[1:]
		c.supervise()
		time.Sleep(500 * time.Millisecond)
	}
	senders.Wait()
	c.lasting.Wait()
	c.settle()
	stop()
	watchers.Wait()
	c.judge()
	t.Logf("seed %d, %d incidents, %d faults in %s; the longest pickup took %s (%s)",
		*chaosSeed, incidents, faultCount, time.Since(c.began).Round(time.Second), c.longestOrphan.Round(100*time.Millisecond), c.orphan)
	return c
}

func startChaos(t testing.TB, incidents int) *chaos {
	c := &chaos{fleet: newFleet(t, incidents), began: time.Now().Truncate(time.Second),
		site: newSite(t, platforms["slack"](t, chattest.Socket), platforms["discord"](t, chattest.Socket))}
	random := rand.New(rand.NewPCG(*chaosSeed, 1))
	for range incidents {
		c.conduct = append(c.conduct, []conduct{approve, approve, approve, approve, reject, intrude}[random.IntN(6)])
	}
	for _, platform := range c.chats {
		platform.Core().Lossy()
	}
	model := qwentest.New(t, qwentest.Options{Persona: func(r qwentest.Request) qwentest.Turn {
		if c.modelHangs.Load() {
			return qwentest.Turn{Hang: true}
		}
		return qwentest.Sensible(r)
	}})
	c.postgres = pgtest.Own(t)
	c.db = connect(t, c.postgres.URL("postgres"))
	teams := min(incidents, 100)
	c.start(fmt.Sprintf("database_url: %s\nmodel: {base_url: %q, name: %q, api_key: %q, deadline: 8s}\nverify: {hold: 1s}\npolicy: {high_risk_quorum: 1}",
		c.postgres.URL("postgres"), model.URL, model.Model, model.Key) + routes(teams) + c.fleet.services(teams))
	c.addrs = []string{c.addr, rig.FreeAddr(t), rig.FreeAddr(t)}
	c.replicas = []*deputytest.Replica{c.Replica, c.Serve(c.addrs[1]), c.Serve(c.addrs[2])}
	return c
}

// supervise restarts replicas, as systemd or Kubernetes would.
func (c *chaos) supervise() {
	for i, r := range c.replicas {
		if !r.Running() {
			c.replicas[i] = c.Serve(c.addrs[i])
		}
	}
}

// send tries replicas in turn until one acknowledges, and never repeats an alert after that.
func (c *chaos) send(ctx context.Context, service, alert int, status string) {
	body := fmt.Sprintf(`{"alerts":[{"status":%q,"startsAt":%q,"labels":{"alertname":"Down%d","service":"s%d"}}]}`,
		status, c.began.Format(time.RFC3339), alert, service)
	for try := service + alert; ctx.Err() == nil; try++ {
		limited, cancel := context.WithTimeout(ctx, 5*time.Second)
		code, _ := deputytest.Do(webhookRequest(limited, "http://"+c.addrs[try%len(c.addrs)]+"/webhooks/alertmanager", body))
		if cancel(); code == http.StatusAccepted {
			return
		}
		time.Sleep(50 * time.Millisecond)
	}
}

var cardService = regexp.MustCompile(`s(\d+) restart`)

// people click on each approval card, and again if it is still there some seconds later.
func (c *chaos) people(ctx context.Context, platform chattest.Platform) {
	var hands sync.WaitGroup
	defer hands.Wait()
	for last := map[string]time.Time{}; ctx.Err() == nil; time.Sleep(100 * time.Millisecond) {
		for _, card := range platform.Core().Messages() {
			if !card.Has("Approve") || time.Since(last[card.ID]) < 8*time.Second {
				continue
			}
			last[card.ID] = time.Now()
			i, _ := strconv.Atoi(cardService.FindStringSubmatch(card.Text)[1])
			hands.Go(func() { c.decide(ctx, platform, card, i) })
		}
	}
}

func (c *chaos) decide(ctx context.Context, platform chattest.Platform, card chattest.Message, service int) {
	platform.Click(platform.User("mallory"), card, "Approve")
	switch c.conduct[service] {
	case approve:
		c.clicked.LoadOrStore(service, time.Now())
		platform.Click(platform.User("dana"), card, "Approve")
	case reject:
		platform.Click(platform.User("dana"), card, "Reject")
	case intrude:
		for alert := range alertsEach {
			c.send(ctx, service, alert, "resolved")
		}
	}
}

// watchLeases times how long a job stays with a replica that has stopped renewing it.
func (c *chaos) watchLeases(ctx context.Context) {
	for since := map[string]time.Time{}; ctx.Err() == nil; time.Sleep(200 * time.Millisecond) {
		var leases []string
		if c.db.SelectContext(ctx, &leases, `SELECT concat_ws(' ', kind, subject, fence, lease_until) FROM work WHERE lease_until IS NOT NULL`) != nil {
			continue
		}
		for _, lease := range leases {
			if since[lease].IsZero() {
				since[lease] = time.Now()
			}
			if waited := time.Since(since[lease]); waited > c.longestOrphan {
				c.longestOrphan, c.orphan = waited, lease
			}
		}
	}
}

// An ending is how an incident stands in Postgres.
type ending struct {
	ID                int
	Service           int
	State, Outcome    string
	Alerts, Approvals int
}

func (c *chaos) endings() (all []ending) {
	// An alert whose end overtook its start is stored with no incident, so they are counted by service.
	err := c.db.Select(&all, `
		SELECT id, substr(services[1], 2)::int AS service, state, outcome, alerts,
			(SELECT count(*) FROM decisions JOIN proposals p ON p.id = proposal_id WHERE p.incident_id = i.id AND approve) AS approvals
		FROM incidents i JOIN (SELECT service AS name, count(DISTINCT key) AS alerts FROM alerts GROUP BY 1) a ON name = services[1]`)
	if err != nil {
		c.t.Log(err) // a connection from before a crash
	}
	return all
}

// shown is what the headline says of an incident that has ended or reached a person.
func (e ending) shown() string {
	switch {
	case e.Outcome == "recovered":
		return "Recovered"
	case e.State == "resolved":
		return "Resolved"
	case e.State == "needs a person":
		return "Needs a person"
	}
	return ""
}

var headlineID = regexp.MustCompile(`INC-(\d+): `)

// threads returns each incident's headlines that have anything under them.
func threads(platform chattest.Platform) map[int][]chattest.Message {
	live, replied := map[int][]chattest.Message{}, map[string]bool{}
	for _, m := range slices.Backward(platform.Core().Messages()) {
		if replied[m.Thread] = true; m.Thread == "" && replied[m.ID] {
			id, _ := strconv.Atoi(headlineID.FindStringSubmatch(m.Text)[1])
			live[id] = append(live[id], m)
		}
	}
	return live
}

// unsettled says what has yet to end, or to be shown. It is empty when all has.
func (c *chaos) unsettled() string {
	all := c.endings()
	if len(all) < c.fleet.size {
		return fmt.Sprintf("there are %d incidents", len(all))
	}
	for _, platform := range c.chats {
		live := threads(platform)
		for _, e := range all {
			if e.Alerts < alertsEach || e.shown() == "" || len(live[e.ID]) == 0 || !holds(live[e.ID][0].Text, e.shown()) {
				return fmt.Sprintf("%+v has %d threads on %s", e, len(live[e.ID]), platform.Name())
			}
		}
		if slices.ContainsFunc(platform.Core().Messages(), func(m chattest.Message) bool { return m.Has("Approve") }) {
			return "a button is left on " + platform.Name()
		}
	}
	return ""
}

func (c *chaos) settle() {
	for end := time.Now().Add(3 * time.Minute); ; time.Sleep(500 * time.Millisecond) {
		c.supervise()
		if left := c.unsettled(); left == "" {
			return
		} else if time.Now().After(end) {
			c.t.Fatal("it does not settle: " + left)
		}
	}
}

func (c *chaos) judge() {
	all, outcomes := c.endings(), map[string]int{}
	if len(all) != c.fleet.size {
		c.t.Errorf("%d outages made %d incidents", c.fleet.size, len(all))
	}
	for _, e := range all {
		outcomes[e.shown()]++
		restarts := c.fleet.restarted(fmt.Sprint("s", e.Service))
		clicked, approved := c.clicked.Load(e.Service)
		switch {
		case len(restarts) > e.Approvals:
			c.t.Errorf("%+v was restarted %d times:\n%s", e, len(restarts), c.Run("replay", fmt.Sprint(e.ID)))
		case len(restarts) > 0 && (!approved || restarts[0].Before(clicked.(time.Time))):
			c.t.Errorf("%+v was restarted without approval", e)
		case len(restarts) == 0 && e.Outcome == "recovered":
			c.t.Errorf("%+v was never restarted", e)
		}
	}
	for _, platform := range c.chats {
		live := threads(platform)
		for id, each := range live {
			if len(each) > 1 {
				c.t.Errorf("INC-%d has %d threads on %s", id, len(each), platform.Name())
			}
		}
		c.t.Logf("%s has %d threads under %d headlines", platform.Name(), len(live), headlines(platform))
	}
	if c.t.Logf("endings: %v", outcomes); outcomes["Recovered"] == 0 {
		c.t.Error("nothing recovered, so the run shows nothing")
	}
	c.Run("audit", "verify")
}
