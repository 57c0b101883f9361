package lookup

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"deputy/internal/incident"
	"deputy/internal/remote"
	"deputy/tools"
)

const maxRecord = 1 << 20

var noRecord = []byte("null")

func (l *lookup) checkPlaceholders(template string) error {
	for _, found := range placeholder.FindAllString(template, -1) {
		if l.patterns[strings.Trim(found, "{}")] == nil {
			return fmt.Errorf("%s is not one of its args", found)
		}
	}
	return nil
}

func (l *lookup) overHTTP(e remote.Endpoint) (source, error) {
	client, err := e.Client() // this also refuses a placeholder in the host
	if err = errors.Join(err, l.checkPlaceholders(e.URL)); err != nil {
		return nil, err
	}
	return func(ctx context.Context, _ tools.Scope, args map[string]string) ([]byte, error) {
		answer, err := remote.Get(ctx, client, placeholder.ReplaceAllStringFunc(e.URL, func(name string) string {
			return strings.ReplaceAll(url.QueryEscape(args[strings.Trim(name, "{}")]), "+", "%20") // right in a path and in a query
		}))
		if status, ok := errors.AsType[*remote.StatusError](err); ok {
			if status.Status == http.StatusNotFound || status.Status == http.StatusGone {
				return noRecord, nil
			}
			return nil, fmt.Errorf("HTTP %d", status.Status) // its body may repeat an argument in the clear
		} else if err != nil {
			return nil, err
		}
		defer answer.Close()
		body, err := io.ReadAll(io.LimitReader(answer, maxRecord+1))
		if len(body) > maxRecord {
			return nil, incident.Unavailable("the answer is over 1 MiB")
		}
		return body, err
	}, nil
}

// overSQL binds arguments as parameters, so none is ever part of the query's text.
func (l *lookup) overSQL(db Database, alt Alternative) (source, error) {
	if db == nil {
		return nil, errors.New("sql needs sources.sql")
	} else if strings.Contains(alt.SQL, "'{") && placeholder.MatchString(alt.SQL[strings.Index(alt.SQL, "'{"):]) {
		return nil, errors.New("write {name} in sql without quotes")
	}
	var names []string
	query := placeholder.ReplaceAllStringFunc(alt.SQL, func(name string) string {
		if name = strings.Trim(name, "{}"); !slices.Contains(names, name) {
			names = append(names, name)
		}
		return "$" + strconv.Itoa(slices.Index(names, name)+1)
	})
	if err := errors.Join(l.checkPlaceholders(alt.SQL), db.Allows(query)); err != nil {
		return nil, err
	}
	return func(ctx context.Context, scope tools.Scope, args map[string]string) ([]byte, error) {
		var bound []any
		for _, name := range names {
			bound = append(bound, args[name])
		}
		rows, cut, err := db.Rows(ctx, scope, query, bound...)
		switch {
		case err != nil:
			return nil, err
		case cut || !alt.List && len(rows) > 1:
			return nil, incident.Unavailable("the query gave too many rows")
		case alt.List:
			return json.Marshal(rows)
		case len(rows) == 0:
			return noRecord, nil
		}
		return rows[0], nil
	}, nil
}
