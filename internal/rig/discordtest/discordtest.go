// Package discordtest is a strict fake of Discord's REST API, gateway and signed interactions.
package discordtest

import (
	"cmp"
	"crypto/ed25519"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/google/jsonschema-go/jsonschema"

	"deputy/internal/rig"
	"deputy/internal/rig/chattest"
)

const (
	token, botUser, guild = "discord-test-token", "1000000000000000001", "1000000000000000002"
	// Outside is a channel that the bot cannot see. It can see every other whose id starts with 11.
	Outside = "1199999999999999999"
)

type object = map[string]any

// A Discord is one server with the bot in it.
type Discord struct {
	*chattest.Server
	// Permissions are the bot's. LoginsLeft falls with each gateway login, but not with a resume.
	Permissions, LoginsLeft atomic.Int64

	transport chattest.Transport
	key       ed25519.PrivateKey
	spec      *jsonschema.Resolved

	mu          sync.Mutex
	threads     map[string]string // the parent of each
	archived    map[string]bool
	nonces      map[string]string
	subcommands []string
	visits      map[string]*visit // by interaction id, and each user's latest mention by user id
	last        *visit
}

// New starts the fake.
func New(t testing.TB, transport chattest.Transport) *Discord {
	spec, err := loadSpec(filepath.Join(rig.Root(t), "..", "shared", "specs", "discord", "openapi.json.gz"))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		t.Fatal(err)
	}
	d := &Discord{
		transport: transport, spec: spec, key: ed25519.NewKeyFromSeed(make([]byte, ed25519.SeedSize)),
		threads: map[string]string{}, archived: map[string]bool{}, nonces: map[string]string{}, visits: map[string]*visit{},
	}
	d.Permissions.Store(309237763072)
	d.LoginsLeft.Store(1000)
	mux := http.NewServeMux()
	mux.HandleFunc("/socket/", d.socket)
	d.routes(mux)
	d.Server = chattest.Start(t, mux)
	return d
}

// Name is discord.
func (d *Discord) Name() string { return "discord" }

// Channel is the default channel.
func (d *Discord) Channel() string { return "1100000000000000001" }

// Config is the discord section for this fake.
func (d *Discord) Config() string {
	section := fmt.Sprintf("discord:\n  token: %s\n  channel: %q\n  api_url: %s/api/\n", token, d.Channel(), d.URL)
	if d.transport == chattest.HTTP {
		section += fmt.Sprintf("  public_key: \"%x\"\n", d.key.Public())
	}
	return section
}

// Archive closes a thread, as a quiet week would.
func (d *Discord) Archive(thread string) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.archived[thread] = true
}

func (d *Discord) id() string {
	return fmt.Sprint((time.Now().UnixMilli()-1420070400000)<<22 + int64(d.Next()))
}

// A refusal is a JSON error code.
type refusal int

type request struct {
	*http.Request
	channel string
	raw     []byte
	files   []chattest.File
}

func (d *Discord) routes(mux *http.ServeMux) {
	route := func(pattern, schema string, h func(request) any) {
		mux.HandleFunc(strings.Replace(pattern, " ", " /api/v9/", 1), func(w http.ResponseWriter, r *http.Request) {
			in := read(r)
			answer := func(w http.ResponseWriter) {
				out := d.answer(in, schema, h)
				if code, ok := out.(refusal); ok {
					w.WriteHeader(cmp.Or(map[refusal]int{0: 401, 10003: 404, 10008: 404, 10062: 404, 50001: 403}[code], 400))
					out = object{"code": code, "message": "refused"}
				}
				_ = json.NewEncoder(w).Encode(out)
			}
			if strings.HasPrefix(schema, "Message") {
				d.Write(w, r, r.Method+in.channel, 5, answer)
			} else {
				answer(w)
			}
		})
	}
	gateway := func(request) any {
		return object{"url": "ws" + strings.TrimPrefix(d.URL, "http") + "/socket/", "session_start_limit": object{"total": 1000, "remaining": d.LoginsLeft.Load(), "reset_after": 3600000}}
	}
	route("GET gateway", "", gateway)
	route("GET gateway/bot", "", gateway)
	route("GET users/@me", "", func(request) any { return object{"id": botUser, "bot": true} })
	route("GET applications/@me", "", func(request) any {
		endpoint := map[chattest.Transport]string{chattest.HTTP: "https://deputy.example/discord/interactions"}[d.transport]
		return object{"id": botUser, "verify_key": fmt.Sprintf("%x", d.key.Public()), "interactions_endpoint_url": endpoint}
	})
	route("GET guilds/"+guild, "", func(request) any {
		return object{"id": guild, "roles": []object{{"id": guild, "permissions": fmt.Sprint(d.Permissions.Load())}}}
	})
	route("GET guilds/"+guild+"/members/"+botUser, "", func(request) any { return object{"roles": []string{}} })
	route("PUT applications/"+botUser+"/commands", "", d.register)
	route("GET channels/{channel}", "", func(r request) any { return channel(r.channel, d.threads[r.channel]) })
	route("PATCH channels/{channel}", "UpdateThreadRequestPartial", func(r request) any {
		d.archived[r.channel] = d.archived[r.channel] && !strings.Contains(string(r.raw), `"archived":false`)
		return channel(r.channel, d.threads[r.channel])
	})
	route("GET channels/{channel}/messages", "", d.history)
	route("POST channels/{channel}/messages", "MessageCreateRequest", d.post)
	route("PATCH channels/{channel}/messages/{id}", "MessageEditRequestPartial", d.edit)
	route("POST channels/{channel}/messages/{id}/threads", "CreateTextThreadWithMessageRequest", func(r request) any {
		id := r.PathValue("id")
		if _, ok := d.Message(id); !ok {
			return refusal(10008)
		} else if d.threads[id] != "" {
			return refusal(160004)
		}
		d.threads[id] = r.channel
		return channel(id, r.channel)
	})
	route("POST users/@me/channels", "CreatePrivateChannelRequest", func(r request) any {
		var to map[string]string
		_ = json.Unmarshal(r.raw, &to)
		return object{"id": to["recipient_id"], "type": 1}
	})
	route("POST interactions/{id}/{token}/callback", "", func(r request) any { return d.callback(d.visits[r.PathValue("token")], r.raw) })
	route("POST webhooks/"+botUser+"/{token}", "IncomingWebhookRequestPartial", d.followUp)
	route("PATCH webhooks/"+botUser+"/{token}/messages/@original", "IncomingWebhookUpdateRequestPartial", d.followUp)
}

func read(r *http.Request) request {
	in := request{Request: r, channel: r.PathValue("channel")}
	if part, header, err := r.FormFile("files[0]"); err == nil {
		data, _ := io.ReadAll(part)
		in.raw, in.files = []byte(r.FormValue("payload_json")), []chattest.File{{Name: header.Filename, Data: data}}
	} else {
		in.raw, _ = io.ReadAll(r.Body)
	}
	return in
}

func (d *Discord) answer(r request, schema string, h func(request) any) any {
	if r.Header.Get("Authorization") != "Bot "+token && r.PathValue("token") == "" {
		return refusal(0)
	}
	if schema != "" && !d.valid(schema, r.raw) {
		return refusal(50035)
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	if r.channel == Outside {
		return refusal(50001)
	} else if r.channel != "" && !strings.HasPrefix(r.channel, "11") && d.threads[r.channel] == "" && d.visits[r.channel] == nil {
		return refusal(10003)
	}
	return h(r)
}

func (d *Discord) valid(schema string, raw []byte) bool {
	err := d.Conforms(schema, raw)
	if err != nil {
		d.Violate("%s: %.600s", schema, err.Error())
	}
	return err == nil
}

// channel gives an ordinary channel a category for its parent.
func channel(id, parent string) object {
	if parent != "" {
		return object{"id": id, "type": 11, "parent_id": parent, "guild_id": guild}
	}
	return object{"id": id, "type": 0, "parent_id": "1000000000000000003", "guild_id": guild}
}

func (d *Discord) message(raw []byte, files []chattest.File) (chattest.Message, body, bool) {
	var b body
	_ = json.Unmarshal(raw, &b)
	m, faults := Read(raw)
	if len(faults) > 0 {
		d.Violate("message: %v", faults)
	}
	m.ID, m.Author, m.Files = d.id(), botUser, files
	return m, b, len(faults) == 0
}

func (d *Discord) post(r request) any {
	m, b, ok := d.message(r.raw, r.files)
	if !ok {
		return refusal(50035)
	} else if earlier := d.nonces[b.Nonce]; b.Enforce && earlier != "" {
		return object{"id": earlier}
	}
	d.nonces[b.Nonce], d.archived[r.channel], m.Channel = m.ID, false, r.channel
	if parent := d.threads[r.channel]; parent != "" {
		m.Channel, m.Thread = parent, r.channel
	}
	if dm := d.visits[r.channel]; dm != nil {
		dm.Add(m)
	} else {
		d.Put(m)
	}
	return object{"id": m.ID}
}

func (d *Discord) edit(r request) any {
	old, found := d.Message(r.PathValue("id"))
	m, _, ok := d.message(r.raw, old.Files)
	switch {
	case !found || cmp.Or(old.Thread, old.Channel) != r.channel:
		return refusal(10008)
	case d.archived[r.channel]:
		return refusal(50083)
	case !ok:
		return refusal(50035)
	}
	m.ID, m.Channel, m.Thread, m.Edits, m.Pinged = old.ID, old.Channel, old.Thread, old.Edits+1, slices.Concat(old.Pinged, m.Pinged)
	d.Put(m)
	return object{"id": m.ID}
}

func wire(m chattest.Message) object {
	var b struct{ Embeds json.RawMessage }
	if json.Unmarshal(m.Raw, &b) != nil {
		return object{"id": m.ID, "author": object{"id": m.Author}, "content": m.Text}
	}
	return object{"id": m.ID, "author": object{"id": m.Author}, "embeds": b.Embeds}
}

// history leaves the nonces out, as Discord does.
func (d *Discord) history(r request) any {
	page := []object{}
	after, _ := strconv.ParseUint(r.FormValue("after"), 10, 64)
	for _, m := range d.Messages() {
		if id, _ := strconv.ParseUint(m.ID, 10, 64); id > after && cmp.Or(m.Thread, m.Channel) == r.channel && len(page) < 100 {
			page = slices.Insert(page, 0, wire(m))
		}
	}
	return page
}

func (d *Discord) register(r request) any {
	var commands []json.RawMessage
	_ = json.Unmarshal(r.raw, &commands)
	d.subcommands = nil
	for _, raw := range commands {
		var c struct{ Options []struct{ Name string } }
		if !d.valid("ApplicationCommandUpdateRequest", raw) || json.Unmarshal(raw, &c) != nil {
			return refusal(50035)
		}
		for _, o := range c.Options {
			d.subcommands = append(d.subcommands, o.Name)
		}
	}
	return commands
}
