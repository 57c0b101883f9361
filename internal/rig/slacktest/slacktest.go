// Package slacktest is a strict fake of Slack's Web API, Socket Mode and signed requests.
package slacktest

import (
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"deputy/internal/rig/chattest"
)

const (
	botToken, appToken, secret = "xoxb-test", "xapp-test", "signing-test"
	team, botUser              = "T0TEST", "U0DEPUTY"
	// Outside is a channel that the bot is not in. It is in every other whose id starts with C.
	Outside = "C0OUTSIDE"
)

type object = map[string]any

// A Slack is one workspace with the app installed.
type Slack struct {
	*chattest.Server
	transport chattest.Transport

	mu      sync.Mutex
	scopes  []string
	acks    map[string]chan []byte
	visits  map[string]*visit // by trigger id, and the latest of each user by user id
	last    *visit
	uploads map[string]chattest.File
}

// New starts the fake.
func New(t testing.TB, transport chattest.Transport) *Slack {
	s := &Slack{
		transport: transport, acks: map[string]chan []byte{}, visits: map[string]*visit{}, uploads: map[string]chattest.File{},
		scopes: strings.Fields("app_mentions:read channels:history channels:read chat:write commands files:write groups:history groups:read"),
	}
	mux := http.NewServeMux()
	mux.HandleFunc("/api/{method}", s.api)
	mux.HandleFunc("/socket", s.socket)
	mux.HandleFunc("POST /respond/{trigger}", s.respond)
	mux.HandleFunc("POST /upload/{id}", s.upload)
	s.Server = chattest.Start(t, mux)
	return s
}

// Name is slack.
func (s *Slack) Name() string { return "slack" }

// Channel is the default channel.
func (s *Slack) Channel() string { return "C0INCIDENTS" }

// Config is the slack section for this fake.
func (s *Slack) Config() string {
	inbound := "app_token: " + appToken
	if s.transport == chattest.HTTP {
		inbound = "signing_secret: " + secret
	}
	return fmt.Sprintf("slack:\n  bot_token: %s\n  %s\n  channel: %s\n  api_url: %s/api/\n", botToken, inbound, s.Channel(), s.URL)
}

// Revoke takes a scope from the app.
func (s *Slack) Revoke(scope string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.scopes = slices.DeleteFunc(s.scopes, func(have string) bool { return have == scope })
}

var needs = map[string]string{
	"chat.postMessage": "chat:write", "chat.update": "chat:write", "chat.postEphemeral": "chat:write", "conversations.info": "channels:read",
	"conversations.history": "channels:history", "conversations.replies": "channels:history", "files.getUploadURLExternal": "files:write",
}

func refuse(code string) object { return object{"ok": false, "error": code} }

func (s *Slack) api(w http.ResponseWriter, r *http.Request) {
	method, channel := r.PathValue("method"), cmp.Or(r.FormValue("channel"), r.FormValue("channel_id"))
	answer := func(w http.ResponseWriter) {
		s.mu.Lock()
		defer s.mu.Unlock()
		out := object{"ok": true}
		maps.Copy(out, s.call(method, channel, r))
		w.Header().Set("X-OAuth-Scopes", strings.Join(s.scopes, ","))
		_ = json.NewEncoder(w).Encode(out)
	}
	if method == "chat.postMessage" || method == "chat.update" || method == "files.completeUploadExternal" {
		s.Write(w, r, channel, 10, answer)
	} else {
		answer(w)
	}
}

func (s *Slack) call(method, channel string, r *http.Request) object {
	token := cmp.Or(r.FormValue("token"), strings.TrimPrefix(r.Header.Get("Authorization"), "Bearer "))
	switch {
	case method == "apps.connections.open" && token == appToken:
		return object{"url": "ws" + strings.TrimPrefix(s.URL, "http") + "/socket"}
	case method == "apps.connections.open" || token != botToken:
		return refuse("invalid_auth")
	case needs[method] != "" && !slices.Contains(s.scopes, needs[method]):
		return refuse("missing_scope")
	case (channel != "" || strings.HasPrefix(method, "c")) && !strings.HasPrefix(channel, "C"):
		return refuse("channel_not_found")
	case channel == Outside && method != "conversations.info":
		return refuse("not_in_channel")
	}
	switch method {
	case "auth.test":
		return object{"team_id": team, "user_id": botUser, "user": "deputy"}
	case "conversations.info":
		return object{"channel": object{"id": channel, "is_member": channel != Outside}}
	case "conversations.history", "conversations.replies":
		return s.history(channel, r)
	case "files.getUploadURLExternal":
		id := fmt.Sprint("F", s.Next())
		s.uploads[id] = chattest.File{Name: r.FormValue("filename")}
		return object{"file_id": id, "upload_url": s.URL + "/upload/" + id}
	case "views.open":
		return s.openView(r)
	case "chat.postMessage", "chat.update", "chat.postEphemeral", "files.completeUploadExternal":
		return s.write(method, channel, r)
	}
	s.Violate("unknown method %s", method)
	return refuse("unknown_method")
}

func (s *Slack) ts() string { return fmt.Sprintf("%d.%06d", time.Now().Unix(), s.Next()) }

func (s *Slack) write(method, channel string, r *http.Request) object {
	field := func(name string) json.RawMessage { return json.RawMessage(cmp.Or(r.FormValue(name), "null")) }
	ts, old := s.ts(), chattest.Message{Thread: r.FormValue("thread_ts"), Edits: -1}
	stored := struct{ Metadata json.RawMessage }{field("metadata")}
	if method == "chat.update" {
		var ok bool
		if old, ok = s.Message(r.FormValue("ts")); !ok || old.Channel != channel {
			return refuse("message_not_found")
		}
		ts, _ = old.ID, json.Unmarshal(old.Raw, &stored)
	}
	raw, _ := json.Marshal(object{
		"ts": ts, "text": r.FormValue("text"), "blocks": field("blocks"), "metadata": stored.Metadata, "files": field("files"),
	})
	m, faults := Read(raw)
	faults.Need(method != "chat.postMessage" || r.FormValue("unfurl_links") == "false" && r.FormValue("unfurl_media") == "false", "unfurling is on")
	if len(faults) > 0 {
		s.Violate("%s: %v", method, faults)
		return refuse("invalid_blocks")
	}
	m.ID, m.Channel, m.Thread, m.Author, m.Edits = ts, channel, old.Thread, botUser, old.Edits+1
	if _, ok := s.Message(m.Thread); m.Thread != "" && !ok {
		return refuse("cannot_reply_to_message")
	}
	var files []struct{ ID string }
	_ = json.Unmarshal(field("files"), &files)
	for _, f := range files {
		if len(s.uploads[f.ID].Data) == 0 {
			return refuse("file_not_found")
		}
		m.Files = append(m.Files, s.uploads[f.ID])
	}
	if method == "chat.update" {
		m.Pinged = old.Pinged
	}
	if method != "chat.postEphemeral" {
		s.Put(m)
	} else if v := s.visits[r.FormValue("user")]; v != nil {
		v.Add(m)
	} else {
		return refuse("user_not_in_channel")
	}
	return object{"channel": channel, "ts": ts, "files": field("files")}
}

func (s *Slack) history(channel string, r *http.Request) object {
	var found []object
	for _, m := range s.Messages() {
		var raw object
		if m.Channel == channel && m.Thread == r.FormValue("ts") && json.Unmarshal(m.Raw, &raw) == nil {
			if r.FormValue("include_all_metadata") != "1" {
				delete(raw, "metadata")
			}
			found = append(found, raw)
		}
	}
	return object{"messages": found}
}

func (s *Slack) upload(w http.ResponseWriter, r *http.Request) {
	part, _, err := r.FormFile("file")
	if err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	data, _ := io.ReadAll(part)
	s.mu.Lock()
	defer s.mu.Unlock()
	s.uploads[r.PathValue("id")] = chattest.File{Name: s.uploads[r.PathValue("id")].Name, Data: data}
}

func (s *Slack) openView(r *http.Request) object {
	var body struct {
		Trigger string `json:"trigger_id"`
		View    struct {
			Title, Submit *node
			Blocks        []node
			State         string `json:"private_metadata"`
		}
	}
	_ = json.NewDecoder(r.Body).Decode(&body)
	v := s.visits[body.Trigger]
	if v == nil || time.Since(v.sent) > 3*time.Second {
		return refuse("expired_trigger_id")
	}
	var faults chattest.Faults
	faults.Length("title", body.View.Title.text(), 1, 24)
	faults.Length("submit", body.View.Submit.text(), 1, 24)
	faults.Length("private_metadata", body.View.State, 0, 3000)
	form := chattest.Form{Title: body.View.Title.text(), State: body.View.State}
	for _, b := range body.View.Blocks {
		faults.Length("label", b.Label.text(), 1, 2000)
		form.Fields = append(form.Fields, b.Block)
	}
	if len(faults) > 0 {
		s.Violate("views.open: %v", faults)
		return refuse("invalid_arguments")
	}
	v.Open(form)
	return nil
}
