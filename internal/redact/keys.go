package redact

import "strings"

// A keyKind says what a key's name tells about its value.
type keyKind int

const (
	notSecret keyKind = iota
	password          // any value is secret
	token             // the word also occurs in prose and in metrics
	header            // the value runs to the end of the line
	phoneKey
)

func (k keyKind) label() string {
	if k == phoneKey {
		return "phone"
	}
	return "secret"
}

type keyEnding struct {
	text  string
	kind  keyKind
	whole bool // counts only as a word of its own: db_pass, not bypass
}

// keyEndings is indexed by the last letter, so that most keys cost one look-up.
var keyEndings = func() (table [32][]keyEnding) {
	add := func(kind keyKind, whole bool, endings string) {
		for _, e := range strings.Fields(endings) {
			table[e[len(e)-1]&31] = append(table[e[len(e)-1]&31], keyEnding{e, kind, whole})
		}
	}
	add(password, false, "password passwd passphrase")
	add(password, true, "pwd cvv cvc ssn")
	add(token, false, "secret token credential credentials signature")
	add(token, true, "pass sig")
	add(header, false, "authorization cookie")
	add(phoneKey, false, "phone phone_number phonenumber msisdn")
	for _, of := range strings.Fields("api access secret private account signing encryption license auth master integration") {
		add(token, false, of+"key "+of+"_key "+of+"-key "+of+".key")
	}
	return table
}()

func kindOfKey(key string) keyKind {
	if len(key) < 3 {
		return notSecret
	}
	for _, e := range keyEndings[key[len(key)-1]&31] {
		start := len(key) - len(e.text)
		if start >= 0 && key[start]|0x20 == e.text[0] && endsWith(key, e.text) && (!e.whole || !is(key, start-1, letter)) {
			return e.kind
		}
	}
	if strings.HasSuffix(key, "_KEY") { // a variable, such as STRIPE_KEY; cache_key in a log is not one
		return token
	}
	return notSecret
}

// unqualified drops what follows the telling word of a name such as DB_PASSWORD_2 or jwt.secret.old.
func unqualified(key string) string {
	i := strings.LastIndexAny(key, "_-.")
	if i < 0 {
		return key
	}
	switch strings.TrimRight(strings.ToLower(key[i+1:]), "0123456789") {
	case "", "v", "old", "new", "previous", "value", "hash", "base", "b", "prod", "production", "staging":
		return key[:i]
	}
	return key
}

// harmless reports a value that says something about a secret without being one.
func harmless(kind keyKind, value string) bool {
	switch strings.ToLower(value) {
	case "", "true", "false", "null", "nil", "none", "yes", "no", "on", "off":
		return true
	}
	if placeholderLen(value) == len(value) {
		return true
	}
	if kind == phoneKey {
		return !strings.ContainsAny(value, "0123456789")
	}
	return kind == token && len(value) <= 6 && skipAlso(value, 0, digit, ".") == len(value)
}

// assignment finds the value after the = or : at i, if the key before it names a secret.
func assignment(s string, done, i int) span {
	end := i
	for end > done && end > i-4 && (s[end-1] == '"' || s[end-1] == '\'' || s[end-1] == '\\' || s[end-1] == ' ') {
		end--
	}
	kind := kindOfKey(s[done:end])
	if kind == notSecret {
		return span{}
	}
	from := skipAlso(s, i+1, 0, "=>")
	if s[i] == ':' || end < i { // in logfmt, "token= next=1" is an empty value
		from = skipAlso(s, from, 0, " \t")
	}
	found := valueAt(s, from, kind)
	value := s[found.from:found.to]
	if first, _, _ := strings.Cut(value, " "); s[i] == ':' && found.from == from && kind != password && len(first) < 16 && plainWord(first) {
		return span{} // prose, as in "invalid token: expired"
	}
	return found
}

func valueAt(s string, from int, kind keyKind) span {
	if kind == header && strings.HasPrefix(s[from:], `["`) {
		from++
	}
	rest := s[from:]
	var to int
	switch {
	case rest == "" || rest[0] == '{':
		return span{}
	case strings.HasPrefix(rest, `\"`): // JSON within JSON
		from += 2
		value, _, _ := strings.Cut(s[from:], `\"`)
		to = from + len(value)
	case rest[0] == '"' || rest[0] == '\'':
		from++
		for to = from; to < len(s) && s[to] != rest[0] && s[to] != '\n'; to++ {
			if s[to] == '\\' && to+1 < len(s) {
				to++
			}
		}
	default:
		from, to = bareValue(s, from, kind)
	}
	if harmless(kind, s[from:to]) {
		return span{}
	}
	return span{from, to, kind.label()}
}

// bareValue ends at a space, or at a separator that another key follows: a password may hold a comma.
func bareValue(s string, from int, kind keyKind) (int, int) {
	if scheme := skip(s, from, letter); kind == header && strings.HasPrefix(s[scheme:], " ") {
		switch strings.ToLower(s[from:scheme]) {
		case "bearer", "basic", "token", "bot", "apikey", "digest", "negotiate":
			from = scheme + 1
		}
	}
	to := from + placeholderLen(s[from:])
	if to > from {
		return from, to
	}
	for ; to < len(s) && strings.IndexByte(" \t\n\"'", s[to]) < 0; to++ {
		if kind == header && strings.HasPrefix(s[to:], "; ") {
			to++ // the next cookie
		} else if strings.IndexByte("&;,", s[to]) >= 0 && is(s, to+1, letter) && strings.HasPrefix(s[skip(s, to+1, word):], "=") {
			break
		}
	}
	return from, from + len(strings.TrimRight(s[from:to], `,;)}]\`))
}
