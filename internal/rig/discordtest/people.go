package discordtest

import (
	"cmp"
	"crypto/ed25519"
	"encoding/json"
	"fmt"
	"hash/crc32"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/gorilla/websocket"

	"deputy/internal/rig"
	"deputy/internal/rig/chattest"
)

// A visit is one delivery of one thing that a person did.
type visit struct {
	*chattest.Answer
	key, event string
	payload    object
	on         chattest.Message // where it was done
	first      int              // the type of the first response
	acked      chan struct{}
}

// User returns a member of the server.
func (d *Discord) User(name string) chattest.User {
	return chattest.User{ID: fmt.Sprintf("20000000%010d", crc32.ChecksumIEEE([]byte(name))), Name: name}
}

// Command uses the slash command in the default channel. Like Discord, it offers only what was registered.
func (d *Discord) Command(u chattest.User, text string) *chattest.Answer {
	name, rest, _ := strings.Cut(strings.TrimSpace(text), " ")
	var known []string
	rig.Eventually(d.T, "the bot to register its commands", func() bool {
		d.mu.Lock()
		defer d.mu.Unlock()
		known = d.subcommands
		return len(known) > 0
	})
	if !slices.Contains(known, name) {
		d.T.Fatalf("nobody can type %q on Discord: the subcommands are %v", name, known)
	}
	sub := object{"type": 1, "name": name}
	if rest != "" {
		sub["options"] = []object{{"type": 3, "name": "text", "value": rest}}
	}
	return d.interact(u, chattest.Message{}, 2, object{"type": 1, "name": "incident", "options": []object{sub}})
}

// Mention addresses the bot. Only the gateway carries it, and nothing acknowledges it.
func (d *Discord) Mention(u chattest.User, thread, text string) *chattest.Answer {
	if d.transport == chattest.HTTP {
		d.T.Fatal("Discord sends no mentions over HTTP")
	}
	return d.deliver(visit{key: u.ID, event: "MESSAGE_CREATE", payload: object{
		"id": d.id(), "channel_id": cmp.Or(thread, d.Channel()), "guild_id": guild, "content": "<@" + botUser + "> " + text,
		"author": object{"id": u.ID, "username": u.Name}, "mentions": []object{{"id": botUser}},
	}})
}

// Click presses a button, and the first button of a private confirmation that follows.
func (d *Discord) Click(u chattest.User, m chattest.Message, label string) *chattest.Answer {
	a := d.Press(u, m, label)
	if r := a.Replies(); len(r) == 1 && len(r[0].Buttons) == 2 && strings.HasPrefix(r[0].Buttons[0].ID, "y") {
		a = d.Press(u, r[0], r[0].Buttons[0].Label)
		a.Asked = r[0].Text
	}
	return a
}

// Press is Click without the confirmation.
func (d *Discord) Press(u chattest.User, m chattest.Message, label string) *chattest.Answer {
	return d.interact(u, m, 3, object{"component_type": 2, "custom_id": d.Pick(m.Buttons, label).ID})
}

// Choose picks from a menu.
func (d *Discord) Choose(u chattest.User, m chattest.Message, label string) *chattest.Answer {
	c := d.Pick(m.Choices, label)
	return d.interact(u, m, 3, object{"component_type": 3, "custom_id": c.ID, "values": []string{c.Value}})
}

// Submit sends a modal.
func (d *Discord) Submit(u chattest.User, f chattest.Form, values map[string]string) *chattest.Answer {
	var rows []object
	for _, name := range f.Fields {
		rows = append(rows, object{"type": 1, "components": []object{{"type": 4, "custom_id": name, "value": values[name]}}})
	}
	return d.interact(u, chattest.Message{Thread: f.Thread}, 5, object{"custom_id": f.State, "components": rows})
}

// Save uses the message command.
func (d *Discord) Save(u chattest.User, m chattest.Message) *chattest.Answer {
	m.ID = cmp.Or(m.ID, d.id())
	return d.interact(u, m, 2, object{"type": 3, "name": "Save to timeline", "target_id": m.ID, "resolved": object{"messages": object{m.ID: wire(m)}}})
}

func (d *Discord) interact(u chattest.User, m chattest.Message, kind int, data object) *chattest.Answer {
	id, where := d.id(), cmp.Or(m.Thread, m.Channel, d.Channel())
	d.mu.Lock()
	p := object{
		"id": id, "token": id, "application_id": botUser, "type": kind, "data": data, "guild_id": guild,
		"channel_id": where, "channel": channel(where, d.threads[where]), "member": object{"user": object{"id": u.ID, "username": u.Name}},
	}
	d.mu.Unlock()
	if kind == 3 {
		p["message"] = wire(m)
	}
	return d.deliver(visit{key: id, event: "INTERACTION_CREATE", payload: p, on: m})
}

// Redeliver sends the last payload again.
func (d *Discord) Redeliver() *chattest.Answer {
	d.mu.Lock()
	v := *d.last
	d.mu.Unlock()
	return d.deliver(v)
}

func (d *Discord) deliver(v visit) *chattest.Answer {
	var sockets []*chattest.Conn
	if d.transport == chattest.Socket {
		sockets = d.AwaitSockets(1)
	}
	v.Answer, v.first, v.acked = d.NewAnswer(), 0, make(chan struct{})
	d.mu.Lock()
	d.last, d.visits[v.key] = &v, &v
	d.mu.Unlock()
	sent := time.Now()
	for _, c := range sockets { // every session hears every event
		c.Send(object{"op": 0, "s": d.Next(), "t": v.event, "d": v.payload})
	}
	if d.transport == chattest.HTTP {
		raw, _ := json.Marshal(v.payload)
		first := d.Deliver("/discord/interactions", d.Sign(raw, sent), raw)
		d.mu.Lock()
		d.callback(&v, first)
		d.mu.Unlock()
	}
	if v.event == "INTERACTION_CREATE" {
		select {
		case <-v.acked:
		case <-time.After(10 * time.Second):
		}
	}
	d.Acked(v.Answer, sent)
	return v.Answer
}

// Sign returns the headers with which Discord would send a body.
func (d *Discord) Sign(body []byte, at time.Time) http.Header {
	stamp := fmt.Sprint(at.Unix())
	signature := ed25519.Sign(d.key, append([]byte(stamp), body...))
	return http.Header{"X-Signature-Timestamp": {stamp}, "X-Signature-Ed25519": {fmt.Sprintf("%x", signature)}, "Content-Type": {"application/json"}}
}

func (d *Discord) callback(v *visit, raw []byte) any {
	if v == nil {
		return refusal(10062)
	} else if v.first != 0 {
		return refusal(40060)
	}
	var first struct {
		Type int
		Data json.RawMessage
	}
	var b body
	_ = json.Unmarshal(raw, &first)
	_ = json.Unmarshal(first.Data, &b)
	kind := map[int]string{4: "CreateMessage", 5: "CreateMessage", 6: "UpdateMessage", 7: "UpdateMessage", 9: "Modal"}[first.Type]
	if kind == "" || kind == "UpdateMessage" && v.payload["message"] == nil || !d.valid(kind+"InteractionCallbackRequest", raw) {
		d.Violate("not a first response to this interaction: %s", raw)
		return refusal(50035)
	}
	if kind == "CreateMessage" && b.Flags != 64 || first.Type == 7 && !v.on.Private {
		d.Violate("a reply is public: %s", raw)
	}
	switch v.first = first.Type; first.Type {
	case 4, 7:
		d.private(v, first.Data, nil)
	case 9:
		form := chattest.Form{Title: b.Title, State: b.CustomID, Thread: v.on.Thread}
		for _, row := range b.Components {
			form.Fields = append(form.Fields, row.Components[0].CustomID)
		}
		v.Open(form)
	}
	close(v.acked)
	return nil
}

func (d *Discord) private(v *visit, raw []byte, files []chattest.File) body {
	m, b, _ := d.message(raw, files)
	m.Channel, m.Thread = v.on.Channel, v.on.Thread
	v.Add(m)
	return b
}

func (d *Discord) followUp(r request) any {
	v := d.visits[r.PathValue("token")]
	if v == nil {
		return refusal(50027)
	}
	b := d.private(v, r.raw, r.files)
	if r.Method == http.MethodPost && b.Flags != 64 || r.Method == http.MethodPatch && v.first == 6 && !v.on.Private {
		d.Violate("a follow-up is public: %s", r.raw)
	}
	return object{"id": d.id()}
}

func (d *Discord) socket(w http.ResponseWriter, r *http.Request) {
	const privileged = 1<<1 | 1<<8 | 1<<15
	c := chattest.Upgrade(w, r)
	if c == nil {
		return
	}
	defer c.Close()
	c.Send(object{"op": 10, "d": object{"heartbeat_interval": 41250}})
	var login struct {
		Op int
		D  struct {
			Token   string
			Intents int
		}
	}
	if c.ReadJSON(&login) != nil {
		return
	}
	switch {
	case strings.TrimPrefix(login.D.Token, "Bot ") != token:
		_ = c.WriteMessage(websocket.CloseMessage, websocket.FormatCloseMessage(4004, "Authentication failed"))
		return
	case login.D.Intents&privileged != 0:
		d.Violate("a privileged intent was asked for")
		return
	case login.Op == 6:
		c.Send(object{"op": 0, "s": d.Next(), "t": "RESUMED", "d": object{}})
	default:
		d.LoginsLeft.Add(-1)
		c.Send(object{"op": 0, "s": d.Next(), "t": "READY", "d": object{"session_id": d.id(), "user": object{"id": botUser}}})
	}
	defer d.Join(c)()
	for beat := (struct{ Op int }{}); c.ReadJSON(&beat) == nil; {
		c.Send(object{"op": 11})
	}
}
