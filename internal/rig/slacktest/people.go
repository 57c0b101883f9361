package slacktest

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"hash/crc32"
	"io"
	"net/http"
	"net/url"
	"regexp"
	"strings"
	"time"

	"github.com/gorilla/websocket"

	"deputy/internal/rig/chattest"
)

// A visit is one delivery of one thing that a person did.
type visit struct {
	*chattest.Answer
	kind, user, trigger string
	payload             object
	sent                time.Time
}

// User returns a member of the workspace.
func (s *Slack) User(name string) chattest.User {
	return chattest.User{Workspace: team, ID: fmt.Sprintf("U%08X", crc32.ChecksumIEEE([]byte(name))), Name: name}
}

var escapedMention = regexp.MustCompile(`&lt;(@\w+)&gt;`)

func markUp(text string) string {
	return escapedMention.ReplaceAllString(strings.NewReplacer("&", "&amp;", "<", "&lt;", ">", "&gt;").Replace(text), "<$1>")
}

// Command types the slash command in the default channel.
func (s *Slack) Command(u chattest.User, text string) *chattest.Answer {
	return s.Send("slash_commands", u, object{
		"team_id": u.Workspace, "user_id": u.ID, "user_name": u.Name, "channel_id": s.Channel(),
		"command": "/incident", "text": markUp(text), "is_enterprise_install": "false",
	})
}

// Mention addresses the bot. Its message holds an element that no library knows.
func (s *Slack) Mention(u chattest.User, thread, text string) *chattest.Answer {
	channel := s.Channel()
	if parent, ok := s.Message(thread); ok {
		channel = parent.Channel
	}
	return s.Send("events_api", u, object{
		"type": "event_callback", "event_id": fmt.Sprint("Ev", s.Next()), "team_id": team, "is_ext_shared_channel": u.Workspace != team,
		"authorizations": []object{{"user_id": botUser, "is_bot": true}},
		"event": object{
			"type": "app_mention", "user": u.ID, "team": team, "user_team": u.Workspace, "channel": channel, "ts": s.ts(), "thread_ts": thread,
			"text": "<@" + botUser + "> " + markUp(text), "blocks": []object{{"type": "actions", "elements": []object{{"type": "future_widget"}}}},
		},
	})
}

func (s *Slack) interact(u chattest.User, m chattest.Message, p object) *chattest.Answer {
	p["user"], p["team"] = object{"id": u.ID, "team_id": u.Workspace, "username": u.Name}, object{"id": team}
	if m.Channel != "" {
		p["channel"] = object{"id": m.Channel}
		p["container"] = object{"channel_id": m.Channel, "thread_ts": m.Thread, "is_ephemeral": m.Private}
		p["message"] = object{"ts": m.ID, "thread_ts": m.Thread, "text": markUp(m.Text), "user": m.Author}
	}
	return s.Send("interactive", u, p)
}

// Click presses a button. Slack itself shows any confirmation.
func (s *Slack) Click(u chattest.User, m chattest.Message, label string) *chattest.Answer {
	b := s.Pick(m.Buttons, label)
	a := s.interact(u, m, object{"type": "block_actions", "actions": []object{{"type": "button", "block_id": "b", "action_id": b.ID}}})
	a.Asked = b.Confirm
	return a
}

// Choose picks from a menu.
func (s *Slack) Choose(u chattest.User, m chattest.Message, label string) *chattest.Answer {
	c := s.Pick(m.Choices, label)
	return s.interact(u, m, object{"type": "block_actions", "actions": []object{
		{"type": "static_select", "block_id": "b", "action_id": c.ID, "selected_option": object{"value": c.Value}},
	}})
}

// Submit sends a modal.
func (s *Slack) Submit(u chattest.User, f chattest.Form, values map[string]string) *chattest.Answer {
	state := object{}
	for _, name := range f.Fields {
		state[name] = object{"value": object{"type": "plain_text_input", "value": values[name]}}
	}
	view := object{"id": fmt.Sprint("V", s.Next()), "private_metadata": f.State, "state": object{"values": state}}
	return s.interact(u, chattest.Message{}, object{"type": "view_submission", "view": view})
}

// Save uses the message shortcut.
func (s *Slack) Save(u chattest.User, m chattest.Message) *chattest.Answer {
	return s.interact(u, m, object{"type": "message_action", "callback_id": "save_to_timeline"})
}

// Send delivers any payload, by the type of its envelope.
func (s *Slack) Send(kind string, u chattest.User, payload map[string]any) *chattest.Answer {
	trigger := s.ts()
	if kind != "events_api" && payload["type"] != "view_submission" {
		payload["trigger_id"], payload["response_url"] = trigger, s.URL+"/respond/"+trigger
	}
	return s.deliver(visit{kind: kind, user: u.ID, trigger: trigger, payload: payload})
}

// Redeliver sends the last payload again.
func (s *Slack) Redeliver() *chattest.Answer {
	s.mu.Lock()
	v := *s.last
	s.mu.Unlock()
	return s.deliver(v)
}

func (s *Slack) deliver(v visit) *chattest.Answer {
	var socket *chattest.Conn
	if s.transport == chattest.Socket {
		socket = s.AwaitSockets(1)[0]
	}
	v.Answer, v.sent = s.NewAnswer(), time.Now()
	envelope, acked := fmt.Sprint("e", s.Next()), make(chan []byte, 1)
	s.mu.Lock()
	s.last, s.visits[v.trigger], s.visits[v.user], s.acks[envelope] = &v, &v, &v, acked
	s.mu.Unlock()
	if socket != nil {
		socket.Send(object{"envelope_id": envelope, "type": v.kind, "payload": v.payload, "accepts_response_payload": v.kind != "events_api"})
	} else {
		acked <- s.post(v)
	}
	select {
	case body := <-acked:
		if len(body) > 0 {
			s.private(&v, body)
		}
	case <-time.After(10 * time.Second):
	}
	s.Acked(v.Answer, v.sent)
	return v.Answer
}

func (s *Slack) post(v visit) []byte {
	body, _ := json.Marshal(v.payload)
	path, kind, form := "/slack/events", "application/json", url.Values{}
	switch v.kind {
	case "interactive":
		path = "/slack/interactions"
		form.Set("payload", string(body))
	case "slash_commands":
		path = "/slack/commands"
		for name, value := range v.payload {
			form.Set(name, fmt.Sprint(value))
		}
	}
	if len(form) > 0 {
		body, kind = []byte(form.Encode()), "application/x-www-form-urlencoded"
	}
	header := s.Sign(body, time.Now())
	header.Set("Content-Type", kind)
	return s.Deliver(path, header, body)
}

// Sign returns the headers with which Slack would send a body.
func (s *Slack) Sign(body []byte, at time.Time) http.Header {
	mac := hmac.New(sha256.New, []byte(secret))
	fmt.Fprintf(mac, "v0:%d:%s", at.Unix(), body)
	return http.Header{"X-Slack-Request-Timestamp": {fmt.Sprint(at.Unix())}, "X-Slack-Signature": {fmt.Sprintf("v0=%x", mac.Sum(nil))}}
}

func (s *Slack) respond(w http.ResponseWriter, r *http.Request) {
	body, _ := io.ReadAll(r.Body)
	s.mu.Lock()
	v := s.visits[r.PathValue("trigger")]
	// A submission has no response URL of its own, and is answered through the one that opened its form.
	if v != nil && s.visits[v.user].payload["type"] == "view_submission" {
		v = s.visits[v.user]
	}
	s.mu.Unlock()
	if v == nil || len(v.Replies()) >= 5 {
		http.Error(w, "used_url", http.StatusNotFound)
		return
	}
	s.private(v, body)
}

func (s *Slack) private(v *visit, body []byte) {
	var how struct {
		Type    string `json:"response_type"`
		Thread  string `json:"thread_ts"`
		Replace *bool  `json:"replace_original"`
	}
	m, faults := Read(body)
	faults.Need(json.Unmarshal(body, &how) == nil && how.Type == "ephemeral", "it is not ephemeral")
	faults.Need(how.Replace != nil && !*how.Replace, "it replaces the card")
	if len(faults) > 0 {
		s.Violate("private reply: %v", faults)
	}
	m.ID, m.Channel, m.Thread = s.ts(), s.Channel(), how.Thread
	v.Add(m)
}

func (s *Slack) socket(w http.ResponseWriter, r *http.Request) {
	c := chattest.Upgrade(w, r)
	if c == nil {
		return
	}
	defer c.Close()
	c.Send(object{"type": "hello"})
	defer s.Join(c)()
	go func() {
		for c.WriteControl(websocket.PingMessage, nil, time.Now().Add(10*time.Second)) == nil {
			time.Sleep(5 * time.Second)
		}
	}()
	for {
		var ack struct {
			ID      string `json:"envelope_id"`
			Payload json.RawMessage
		}
		if c.ReadJSON(&ack) != nil {
			return
		}
		s.mu.Lock()
		if acked := s.acks[ack.ID]; acked == nil || len(ack.Payload) >= 20<<10 {
			s.Violate("the acknowledgement of %q is repeated, unknown or too large", ack.ID)
		} else {
			delete(s.acks, ack.ID)
			acked <- ack.Payload
		}
		s.mu.Unlock()
	}
}
