package sqlquery

import (
	"cmp"
	"slices"
	"strings"

	pg "github.com/pganalyze/pg_query_go/v6"
	pgquery "github.com/wasilibs/go-pgquery"
	"google.golang.org/protobuf/reflect/protoreflect"

	"deputy/internal/incident"
)

const (
	maxQuery = 8000
	// The parser recurses, and panics on a tree some thousands deep. Its scanner does not.
	maxTokens = 600
	maxDepth  = 100
)

// The guard lists what is allowed, so whatever Postgres adds later is refused. Nothing
// here can cut up or encode a text, which would carry it past masking.
var (
	allowedNodes = strings.Fields(`Node List String Integer Float Boolean A_Const A_Star A_Expr A_ArrayExpr Alias BoolExpr BooleanTest
		CaseExpr CaseWhen CoalesceExpr ColumnRef CommonTableExpr FuncCall JoinExpr MinMaxExpr NullTest ParamRef RangeSubselect RangeVar
		ResTarget RowExpr SQLValueFunction SelectStmt SortBy SubLink TypeCast TypeName WindowDef WithClause`)
	allowedFunctions = strings.Fields(`count sum avg min max bool_and bool_or abs round floor ceil lower upper length btrim
		now age date_trunc date_part extract timezone row_number rank dense_rank lag lead`)
	allowedTypes = strings.Fields(`text varchar bool int2 int4 int8 numeric float4 float8 date time timestamp timestamptz interval uuid`)
	// BETWEEN and its kin are operators to the parser.
	allowedOperators = append(strings.Fields(`= <> < > <= >= + - * / % ~~ ~~* !~~ !~~* -> ->> BETWEEN`), "NOT BETWEEN")
	refusals         = map[string]string{"IntoClause": "INTO", "LockingClause": "A lock", "InsertStmt": "INSERT", "UpdateStmt": "UPDATE",
		"DeleteStmt": "DELETE", "MergeStmt": "MERGE", "RangeFunction": "A function in FROM", "A_Indirection": "A subscript"}
)

// A guard judges queries by their parse tree.
type guard struct{ tables, functions []string }

// A checked is a query that passed, written afresh from its tree so that the server reads just what was judged.
type checked struct {
	sql string
	// fields are the names after a dot. Postgres reads t.f as f(t) if there is no such column.
	fields []string
}

type inspection struct {
	guard
	checked
}

func (g guard) check(query string) (checked, error) {
	if len(query) > maxQuery || strings.ContainsRune(query, 0) {
		return checked{}, incident.Invalid("A query is text of at most %d bytes.", maxQuery)
	}
	query = strings.ToValidUTF8(query, "\uFFFD")
	if scanned, _ := pgquery.Scan(query); len(scanned.GetTokens()) > maxTokens { // Parse reports a failure
		return checked{}, incident.Invalid("A query holds at most %d words and signs.", maxTokens)
	}
	tree, err := pgquery.Parse(query)
	if err != nil {
		return checked{}, incident.Invalid("The query is not valid SQL: %v.", err)
	}
	if len(tree.GetStmts()) != 1 || tree.GetStmts()[0].GetStmt().GetSelectStmt() == nil {
		return checked{}, incident.Forbidden("Only one SELECT is allowed.")
	}
	in := &inspection{guard: g}
	if err := in.walk(tree.GetStmts()[0].GetStmt().ProtoReflect(), nil, 0); err != nil {
		return checked{}, err
	}
	if in.sql, err = pgquery.Deparse(tree); err != nil {
		return checked{}, incident.Invalid("The query cannot be read: %v.", err)
	}
	return in.checked, nil
}

// walk visits every node. Named are the WITH queries that are visible from this one.
func (in *inspection) walk(m protoreflect.Message, named []string, depth int) (err error) {
	if kind := string(m.Descriptor().Name()); !slices.Contains(allowedNodes, kind) {
		return incident.Forbidden("%s is not allowed in a query.", cmp.Or(refusals[kind], kind))
	} else if depth > maxDepth {
		return incident.Invalid("The query is nested too deeply.")
	}
	if s, ok := m.Interface().(*pg.SelectStmt); ok {
		if s.GetWithClause().GetRecursive() {
			return incident.Forbidden("WITH RECURSIVE is not allowed in a query.")
		}
		// In its own body, a WITH query's name still means the table.
		for _, cte := range s.GetWithClause().GetCtes() {
			if err := in.walk(cte.ProtoReflect(), named, depth+1); err != nil {
				return err
			}
			named = append(slices.Clone(named), cte.GetCommonTableExpr().GetCtename())
		}
	}
	if err := in.judge(m.Interface(), named); err != nil {
		return err
	}
	m.Range(func(field protoreflect.FieldDescriptor, value protoreflect.Value) bool {
		switch {
		case field.Message() == nil || field.Message().Name() == "WithClause":
		case field.IsList():
			for i := 0; i < value.List().Len() && err == nil; i++ {
				err = in.walk(value.List().Get(i).Message(), named, depth+1)
			}
		default:
			err = in.walk(value.Message(), named, depth+1)
		}
		return err == nil
	})
	return err
}

func (in *inspection) judge(node protoreflect.ProtoMessage, named []string) error {
	switch n := node.(type) {
	case *pg.RangeVar:
		isNamed := n.GetSchemaname() == "" && slices.Contains(named, n.GetRelname())
		table := cmp.Or(n.GetSchemaname(), "public") + "." + n.GetRelname()
		// Postgres looks for a bare name in its catalogue first.
		hidden := n.GetSchemaname() == "" && strings.HasPrefix(n.GetRelname(), "pg_")
		if !isNamed && (hidden || n.GetCatalogname() != "" || !slices.Contains(in.tables, table)) {
			return incident.Forbidden("The table %s is not allowed. These are: %s.", table, strings.Join(in.tables, ", "))
		}
	case *pg.FuncCall:
		return allow("function", n.GetFuncname(), in.functions)
	case *pg.TypeName:
		if len(n.GetTypmods()) > 0 && dotted(n.GetNames()) == "varchar" {
			return incident.Forbidden("A cast that cuts text is not allowed.")
		}
		return allow("type", n.GetNames(), allowedTypes)
	case *pg.A_Expr:
		return allow("operator", n.GetName(), allowedOperators)
	case *pg.SubLink:
		return allow("operator", n.GetOperName(), allowedOperators)
	case *pg.SortBy:
		return allow("operator", n.GetUseOp(), allowedOperators)
	case *pg.ColumnRef:
		if fields := n.GetFields(); len(fields) > 1 {
			if name := dotted(fields[len(fields)-1:]); !slices.Contains(in.functions, name) {
				in.fields = append(in.fields, name)
			}
		}
	}
	return nil
}

func allow(what string, name []*pg.Node, allowed []string) error {
	if len(name) == 0 || slices.Contains(allowed, dotted(name)) {
		return nil
	}
	return incident.Forbidden("The %s %s is not allowed.", what, dotted(name))
}

func dotted(name []*pg.Node) string {
	var parts []string
	for _, part := range name {
		parts = append(parts, part.GetString_().GetSval())
	}
	return strings.TrimPrefix(strings.Join(parts, "."), "pg_catalog.")
}
