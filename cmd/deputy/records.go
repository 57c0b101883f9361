package main

import (
	"fmt"
	"maps"
	"slices"

	"deputy/cmd/deputy/config"
	"deputy/tools"
	"deputy/tools/lookup"
	"deputy/tools/sqlquery"
)

// wireRecords makes the tools that read the operator's own records.
func wireRecords(c config.Sources) (all []tools.Tool, err error) {
	var alternatives lookup.Database
	if c.SQL != nil {
		db, err := sqlquery.New(*c.SQL)
		if err != nil {
			return nil, fmt.Errorf("sources.sql: %w", err)
		}
		all, alternatives = append(all, db.Tool()), db
	}
	for _, name := range slices.Sorted(maps.Keys(c.Lookups)) {
		tool, err := lookup.New(name, c.Lookups[name], alternatives)
		if err != nil {
			return nil, fmt.Errorf("sources.lookups.%s: %w", name, err)
		}
		all = append(all, tool)
	}
	return all, nil
}
