package postgres

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/jackc/pgx/v5/pgtype"

	"github.com/penstock-go/penstock/checkpoint"
)

// A describer is a sink that renders rows to fit its table.
type describer interface {
	// describe reads the table from the catalog, and checks that it can be written.
	describe(ctx context.Context, tx *transaction) error
}

// target is what Append and Upsert have in common.
type target struct {
	db   *DB
	name string
	// table is nil until Check. Without it, as in a test with no database,
	// Render calls the user's functions and encodes nothing.
	table atomic.Pointer[table]
}

func (t *target) Database() checkpoint.Database { return t.db }

func (t *target) renderError(err error) error {
	return fmt.Errorf("postgres: make a row for %q: %w", t.name, blameData(err, false))
}

// A table is how a sink's structs map to the user's table.
type table struct {
	name string // quoted
	// key has the columns of an Upsert's ID.
	key, row []column
	// independent says that what happens to one key can't affect another: the
	// table has no second unique index, foreign key, trigger, rule or policy.
	independent bool
	// binary says that rows are in COPY's binary format. An Append's table has
	// such a twin if its columns allow.
	binary bool
	twin   *table
	// copy is for an Append, the others are for an Upsert.
	sql struct{ copy, upsert, insert, delete string }
}

// A column is a struct field and its place in a table.
type column struct {
	name   string
	field  []int
	goType reflect.Type
	sqlType
	encode encoder
	// binary says that encode does not give text.
	binary bool
}

// An sqlType is a column's type, below any domains.
type sqlType struct {
	oid uint32
	// cast names it without a length. A cast to varchar(3) or to a domain over
	// it would cut text short, where assigning to the column raises an error.
	cast string
	// blurs says that the column's collation or precision makes values equal
	// that are written differently.
	blurs  bool
	isEnum bool
}

// columnsOf returns the columns that a struct's tags name.
func columnsOf(t reflect.Type) ([]column, error) {
	if t.Kind() != reflect.Struct {
		return nil, fmt.Errorf("%v is not a struct with `db` tags", t)
	}
	var columns []column
	for f := range t.Fields() {
		name, _, _ := strings.Cut(f.Tag.Get("db"), ",")
		switch {
		case name == "-":
		case name == "" && f.Anonymous:
			embedded, err := columnsOf(f.Type)
			if err != nil {
				return nil, err
			}
			for _, c := range embedded {
				c.field = slices.Concat(f.Index, c.field)
				columns = append(columns, c)
			}
		case name != "" && f.IsExported():
			columns = append(columns, column{name: name, field: f.Index, goType: f.Type})
		case name != "":
			return nil, fmt.Errorf("field %s of %v has a `db` tag but is not exported", f.Name, t)
		case f.IsExported():
			return nil, fmt.Errorf("field %s of %v needs a `db` tag: its column's name, or \"-\"", f.Name, t)
		}
	}
	return columns, nil
}

// The tree is the table and its partitions. Foreign keys are triggers too.
const tableSQL = `WITH tree (oid) AS (SELECT $1::regclass UNION SELECT relid FROM pg_partition_tree($1::regclass))
SELECT
	EXISTS (SELECT FROM pg_trigger WHERE tgrelid IN (TABLE tree) AND tgtype & 7 = 7), -- before each inserted row
	NOT EXISTS (SELECT FROM pg_trigger WHERE tgrelid IN (TABLE tree))
	AND NOT EXISTS (SELECT FROM pg_class WHERE oid IN (TABLE tree) AND (relhasrules OR relrowsecurity))
	AND NOT EXISTS (SELECT FROM pg_index WHERE indrelid IN (TABLE tree) AND (indisunique OR indisexclusion)
		GROUP BY indrelid HAVING count(*) > 1)`

const columnsSQL = `WITH RECURSIVE a AS (
	SELECT attnum, attname, atttypid AS type, atttypmod AS typmod, attcollation, attnotnull AS not_null,
		atthasdef OR attidentity <> '' AS filled
	FROM pg_attribute WHERE attrelid = $1::regclass AND attnum > 0 AND NOT attisdropped
UNION ALL
	SELECT attnum, attname, typbasetype, typtypmod, attcollation, not_null OR typnotnull, filled OR typdefault IS NOT NULL
	FROM a JOIN pg_type t ON t.oid = a.type WHERE typtype = 'd'
)
SELECT attname, type, format_type(type, -1), typcategory = 'A', typtype = 'e', not_null AND NOT filled,
	NOT coalesce(collisdeterministic, true) OR typcategory = 'D' AND typmod BETWEEN 0 AND 5
FROM a JOIN pg_type t ON t.oid = a.type LEFT JOIN pg_collation c ON c.oid = attcollation
WHERE typtype <> 'd' ORDER BY attnum`

// describeTable matches the fields of two structs with the table's columns. It
// reports every mismatch that would fail all rows alike.
func (tx *transaction) describeTable(ctx context.Context, name string, key, row reflect.Type) (*table, error) {
	if strings.ContainsRune(name, 0) {
		return nil, fmt.Errorf("table name %q holds a NUL", name)
	}
	t := &table{name: quote(name)}
	if schema, rest, qualified := strings.Cut(name, "."); qualified {
		t.name = qualify(schema, rest)
	}
	var keyErr, rowErr error
	t.key, keyErr = columnsOf(key)
	t.row, rowErr = columnsOf(row)
	if err := errors.Join(keyErr, rowErr); err != nil {
		return nil, fmt.Errorf("table %s: %w", t.name, err)
	}

	var triggerFills bool
	if err := tx.scan(ctx, tableSQL, []any{t.name}, &triggerFills, &t.independent); err != nil {
		return nil, err
	}
	var (
		c                 column
		isArray, required bool
		needed            []string
		types             = map[string]sqlType{}
	)
	err := tx.each(ctx, columnsSQL, []any{t.name}, []any{&c.name, &c.oid, &c.cast, &isArray, &c.isEnum, &required, &c.blurs}, func() {
		if isArray && !isBuiltIn(c.oid) {
			c.oid = pgtype.TextArrayOID // arrays of enums and domains are written alike
		}
		types[c.name] = c.sqlType
		if required && !triggerFills {
			needed = append(needed, c.name)
		}
	})
	if err != nil {
		return nil, err
	}

	var faults []error
	written := map[string]bool{}
	for _, columns := range [][]column{t.key, t.row} {
		for i := range columns {
			c := &columns[i]
			var exists bool
			c.sqlType, exists = types[c.name]
			c.encode = encoderFor(c.goType, c.oid)
			switch {
			case !exists:
				faults = append(faults, fmt.Errorf("it has no column %q", c.name))
			case written[c.name]:
				faults = append(faults, fmt.Errorf("two fields write column %q", c.name))
			case c.encode == nil:
				faults = append(faults, fmt.Errorf("column %q of type %s can't hold a %v", c.name, c.cast, c.goType))
			}
			written[c.name] = true
		}
	}
	for _, name := range needed {
		if !written[name] {
			faults = append(faults, fmt.Errorf("column %q is NOT NULL and has no default, but no field writes it", name))
		}
	}
	if len(written) == 0 {
		faults = append(faults, fmt.Errorf("%v has no field with a `db` tag", row))
	}
	if len(faults) > 0 {
		return nil, fmt.Errorf("table %s: %w", t.name, errors.Join(faults...))
	}
	return t, nil
}

// list joins what f makes of each column.
func list(columns []column, separator string, f func(i int, c column) string) string {
	items := make([]string, len(columns))
	for i, c := range columns {
		items[i] = f(i, c)
	}
	return strings.Join(items, separator)
}

func names(columns []column) string {
	return list(columns, ", ", func(_ int, c column) string { return quote(c.name) })
}
