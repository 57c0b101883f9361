package discord

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"net/http"
	"sync"
	"time"

	"github.com/bwmarrin/discordgo"
	"github.com/gorilla/websocket"

	"deputy/bot/chat"
	"deputy/internal/remote"
)

var errToken = errors.New("discord.token was refused; reset it on the application's Bot page")

// Run registers the commands and, without a public key, keeps the gateway
// connected. It returns early only if Discord refuses the token.
func (c *Chat) Run(ctx context.Context, h chat.Handler) error {
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	var tasks sync.WaitGroup
	tasks.Go(func() { c.persist(ctx, fail, "registering commands", c.register) })
	if len(c.key) == 0 {
		g := &gateway{Chat: c, handler: h}
		tasks.Go(func() { c.persist(ctx, fail, "the gateway", g.listen) })
	}
	<-ctx.Done()
	tasks.Wait()
	if errors.Is(context.Cause(ctx), errToken) {
		return errToken
	}
	c.desk.Close()
	return nil
}

// persist repeats a task until it succeeds. The waits grow to two minutes,
// which is too slow to spend a day's 1,000 logins.
func (c *Chat) persist(ctx context.Context, fail func(error), what string, task func(context.Context) error) {
	for wait := time.Duration(0); ; wait = min(max(2*wait, 500*time.Millisecond), 2*time.Minute) {
		began := time.Now()
		err := task(ctx)
		if refusedToken(err) {
			fail(errToken)
		}
		if err == nil || ctx.Err() != nil {
			return
		}
		if limited, ok := errors.AsType[*chat.Limited](err); ok {
			wait = max(wait, limited.After)
		} else if time.Since(began) > 2*time.Minute {
			wait = 0
		}
		c.log.Warn("discord: "+what+" failed", "error", remote.WithoutURL(err), "retry_in", wait)
		if !sleep(ctx, wait) {
			return
		}
	}
}

func refusedToken(err error) bool {
	const authenticationFailed = 4004
	refusal, ok := errors.AsType[*discordgo.RESTError](err)
	return ok && refusal.Response.StatusCode == http.StatusUnauthorized || websocket.IsCloseError(err, authenticationFailed)
}

func sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-ctx.Done():
		return false
	case <-time.After(d):
		return true
	}
}

// A gateway keeps its session between connections, so that it resumes and is sent what it missed.
type gateway struct {
	*Chat
	handler chat.Handler
	socket  *discordgo.Session
}

// listen holds one connection until it drops.
func (g *gateway) listen(ctx context.Context) (err error) {
	if g.socket == nil {
		if err := g.awaitLogin(ctx); err != nil {
			return err
		}
		if g.socket, err = g.session(); err != nil {
			return err
		}
		g.socket.AddHandler(g.hear)
	}
	// discordgo takes no context, so the connection is closed from under it.
	ctx, hangUp := context.WithCancel(ctx)
	defer hangUp()
	socket := g.socket
	socket.Dialer = &websocket.Dialer{Proxy: http.ProxyFromEnvironment, NetDial: func(network, addr string) (net.Conn, error) {
		conn, err := new(net.Dialer).DialContext(ctx, network, addr)
		if err == nil {
			context.AfterFunc(ctx, func() { conn.Close() })
		}
		return conn, err
	}}
	defer socket.AddHandler(func(*discordgo.Session, *discordgo.Disconnect) { hangUp() })()
	opened := make(chan error, 1)
	go func() { opened <- socket.Open() }()
	select {
	case err = <-opened:
	case <-ctx.Done():
		err = ctx.Err()
	case <-time.After(30 * time.Second):
		err = errors.New("no answer in 30 seconds")
	}
	if err != nil {
		// Open can be left holding the session's lock, so start afresh.
		g.socket = nil
		return err
	}
	g.connected.Store(true)
	defer g.connected.Store(false)
	<-ctx.Done()
	return errors.New("the connection dropped")
}

// awaitLogin spreads the last of the day's logins out. Discord resets the token
// of a bot that spends them all, as a restart loop otherwise would.
func (g *gateway) awaitLogin(ctx context.Context) error {
	var info discordgo.GatewayBotResponse
	if err := g.do(ctx, call{method: "GET", path: "gateway/bot", out: &info}); err != nil {
		return err
	}
	budget := info.SessionStartLimit
	if budget.Total == 0 || budget.Remaining > budget.Total/5 {
		return nil
	}
	const reserve = 20
	wait := time.Duration(budget.ResetAfter) * time.Millisecond / time.Duration(max(1, budget.Remaining-reserve))
	g.log.Warn("discord: few gateway logins are left today; is Deputy restarting in a loop?", "left", budget.Remaining, "waiting", wait)
	sleep(ctx, wait)
	return ctx.Err()
}

// hear runs in a goroutine of its own for each event.
func (g *gateway) hear(_ *discordgo.Session, e *discordgo.Event) {
	var err error
	switch e.Type {
	case "MESSAGE_CREATE":
		err = g.mentioned(g.handler, e.RawData)
	case "INTERACTION_CREATE":
		var i interaction
		if err = json.Unmarshal(e.RawData, &i); err == nil {
			g.serve(g.handler, &i, func(ctx context.Context, first response) error {
				return g.do(ctx, call{method: "POST", path: fmt.Sprintf("interactions/%s/%s/callback", i.ID, i.Token), in: first})
			})
		}
	}
	if err != nil {
		g.log.Warn("discord: an event was not handled", "type", e.Type, "error", err)
	}
}
