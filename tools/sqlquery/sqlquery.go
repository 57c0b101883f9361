// Package sqlquery lets Deputy read the operator's own Postgres. Three things
// each stop a write: Postgres's parser with a list of what is allowed, a
// read-only transaction, and a role that is checked to hold no right to write.
package sqlquery

import (
	"context"
	"database/sql"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/lib/pq"

	"deputy/internal/incident"
	"deputy/internal/redact"
	"deputy/tools"
)

// Config is sources.sql.
type Config struct {
	URL redact.Secret `yaml:"url"`
	// Tables are the tables and views that may be read. A name with no schema is in public.
	Tables []string `yaml:"tables"`
	// Functions are allowed beside the common aggregate, number and date functions.
	Functions []string `yaml:"functions"`
	// About tells the model what the tables hold, such as their columns.
	About string `yaml:"about"`
	// Roles limit the tool to people who hold one. By default every responder and the model may use it.
	Roles []string `yaml:"roles"`
}

const (
	maxRows = 100
	timeout = 3 * time.Second
)

// A Database is a guarded connection.
type Database struct {
	config Config
	guard  guard
	db     *sql.DB
}

// New connects to nothing yet.
func New(c Config) (*Database, error) {
	config, err := pq.NewConfig(c.URL.Reveal())
	if err != nil || c.URL == "" {
		return nil, errors.New("url is not a Postgres address; write it like postgres://reader:password@host:5432/shop")
	} else if len(c.Tables) == 0 {
		return nil, errors.New("tables must list what may be read")
	}
	if !strings.Contains(c.URL.Reveal(), "sslmode") && os.Getenv("PGSSLMODE") == "" {
		config.SSLMode = pq.SSLModePrefer
	}
	config.ConnectTimeout = timeout
	connector, err := pq.NewConnectorConfig(config)
	if err != nil {
		return nil, fmt.Errorf("url: %w", err)
	}
	d := &Database{config: c, db: sql.OpenDB(connector), guard: guard{functions: slices.Clone(allowedFunctions)}}
	d.db.SetMaxOpenConns(4)
	d.db.SetConnMaxIdleTime(time.Minute)
	for _, table := range c.Tables {
		if table = fold(table); !strings.Contains(table, ".") {
			table = "public." + table
		}
		d.guard.tables = append(d.guard.tables, table)
	}
	for _, function := range c.Functions {
		d.guard.functions = append(d.guard.functions, fold(function))
	}
	return d, nil
}

// fold reads a name as Postgres does: in lower case, but for what is quoted.
func fold(name string) string {
	parts := strings.Split(strings.TrimSpace(name), `"`)
	for i := 0; i < len(parts); i += 2 {
		parts[i] = strings.ToLower(parts[i])
	}
	return strings.Join(parts, "")
}

// Close drops the connections.
func (d *Database) Close() error { return d.db.Close() }

type question struct {
	Query string `json:"query" jsonschema:"one SELECT"`
}

// Tool is sql_query.
func (d *Database) Tool() tools.Tool {
	about := strings.TrimSpace("Run one SELECT on Postgres. Tables: " + strings.Join(d.config.Tables, ", ") + ". " + d.config.About)
	tool := tools.New("sql_query", about, func(ctx context.Context, scope tools.Scope, in question) (tools.Result, error) {
		rows, cut, err := d.Rows(ctx, scope, in.Query)
		if err != nil {
			return tools.Result{}, err
		}
		body, err := json.Marshal(rows)
		if err != nil {
			return tools.Result{}, err
		}
		r, err := tools.Record("the query", body)
		r.Source, r.Query, r.Cut = "sql", in.Query, cut
		return r, err
	})
	tool.Roles = d.config.Roles
	tool.Vet = func(ctx context.Context) error {
		return d.read(ctx, func(context.Context, *sql.Tx) error { return nil })
	}
	return tool
}

// Allows says why a query would be refused, if it would. The first call in a process loads the parser.
func (d *Database) Allows(query string) error {
	_, err := d.guard.check(query)
	return err
}

// Rows logs a query, refused or not, and returns up to 100 rows as JSON objects, unmasked.
func (d *Database) Rows(ctx context.Context, scope tools.Scope, query string, args ...any) (rows []json.RawMessage, cut bool, err error) {
	q, refused := d.guard.check(query)
	if refused != nil {
		query += "\nRefused: " + refused.Error()
	}
	if err := errors.Join(scope.Keeper.Audit(ctx, query), refused); err != nil {
		return nil, false, err
	}
	err = d.read(ctx, func(ctx context.Context, tx *sql.Tx) error {
		if err := noHiddenCalls(ctx, tx, q.fields); err != nil {
			return err
		}
		rows, cut, err = fetch(ctx, tx, q.sql, args)
		return err
	})
	if failed, ok := errors.AsType[*pq.Error](err); ok && failed.Code.Name() == "query_canceled" {
		err = incident.Unavailable("The query took over %s, and was stopped.", incident.Span(timeout))
	} else if ok && slices.Contains([]string{"21", "22", "25", "42"}, string(failed.Code.Class())) {
		err = incident.Invalid("Postgres refused the query: %s.", redact.Text(failed.Message))
	}
	return rows, cut, err
}

// read checks the role each time, since rights can be granted after the start.
func (d *Database) read(ctx context.Context, fn func(context.Context, *sql.Tx) error) error {
	ctx, cancel := context.WithTimeout(ctx, 2*timeout)
	defer cancel()
	tx, err := d.db.BeginTx(ctx, &sql.TxOptions{ReadOnly: true})
	if err != nil {
		return err
	}
	defer func() { _ = tx.Rollback() }()
	if _, err := tx.ExecContext(ctx, fmt.Sprintf(`SET LOCAL statement_timeout = %d; SET LOCAL search_path = public;
		SET LOCAL standard_conforming_strings = on; SET LOCAL timezone = 'UTC'`, timeout.Milliseconds())); err != nil {
		return err
	}
	var super bool
	var writable pq.StringArray
	err = tx.QueryRowContext(ctx, `
		WITH mine AS (SELECT oid, rolsuper FROM pg_roles WHERE pg_has_role(oid, 'MEMBER'))
		SELECT (SELECT bool_or(rolsuper) FROM mine), ARRAY(
			SELECT DISTINCT relname::text FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace, mine
			WHERE relname = ANY(ARRAY(SELECT split_part(t, '.', 2)::name FROM unnest($1::text[]) t)) AND nspname || '.' || relname = ANY($1)
				AND (relowner = mine.oid OR has_table_privilege(mine.oid, c.oid, 'DELETE, TRUNCATE') OR has_any_column_privilege(mine.oid, c.oid, 'INSERT, UPDATE')))`,
		pq.StringArray(d.guard.tables)).Scan(&super, &writable)
	switch {
	case err != nil:
		return err
	case super:
		return incident.Forbidden("The role in sources.sql.url is a superuser, or can become one. Give Deputy a role that has only SELECT.")
	case len(writable) > 0:
		return incident.Forbidden("The role in sources.sql.url can write to %s. Give Deputy a role that has only SELECT.", strings.Join(writable, ", "))
	}
	return fn(ctx, tx)
}

func noHiddenCalls(ctx context.Context, tx *sql.Tx, fields pq.StringArray) error {
	var calls pq.StringArray
	err := tx.QueryRowContext(ctx, `
		SELECT ARRAY(SELECT proname::text FROM pg_proc JOIN pg_type t ON t.oid = proargtypes[0]
			WHERE proname = ANY($1::name[]) AND (typtype IN ('c', 'd') OR typname IN ('record', 'any', 'anyelement', 'anynonarray', 'anycompatible', 'anycompatiblenonarray')))`,
		fields).Scan(&calls)
	if err == nil && len(calls) > 0 {
		return incident.Forbidden("After a dot, %s can call a function that is not allowed. If it is a column, leave out the table's name.", calls[0])
	}
	return err
}

// fetch bounds the rows and their size on the server. Columns come as pairs, since two may share a name.
func fetch(ctx context.Context, tx *sql.Tx, query string, args []any) (all []json.RawMessage, cut bool, err error) {
	rows, err := tx.QueryContext(ctx, fmt.Sprintf(`
		SELECT (SELECT json_agg(json_build_object('name', key, 'value', value)) FROM json_each(j) WHERE octet_length(j::text) <= %d)
		FROM (SELECT row_to_json(q.*) AS j FROM (%s) q LIMIT %d) limited`, 8*tools.MaxText, query, maxRows+1), args...)
	if err != nil {
		return nil, false, err
	}
	defer rows.Close()
	all = []json.RawMessage{}
	for rows.Next() {
		var pairs []byte
		if err := rows.Scan(&pairs); err != nil {
			return nil, false, err
		} else if pairs == nil || len(all) == maxRows {
			cut = true
			continue
		}
		row, err := object(pairs)
		if err != nil {
			return nil, false, err
		}
		all = append(all, row)
	}
	return all, cut, rows.Err()
}

func object(pairs []byte) (json.RawMessage, error) {
	var columns []struct {
		Name  string
		Value json.RawMessage
	}
	if err := json.Unmarshal(pairs, &columns); err != nil {
		return nil, err
	}
	row := map[string]json.RawMessage{}
	for _, c := range columns {
		name := c.Name
		for n := 2; row[name] != nil; n++ {
			name = fmt.Sprintf("%d.%s", n, c.Name)
		}
		row[name] = c.Value
	}
	return json.Marshal(row)
}
