package postgres

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/jackc/pgx/v5"
)

// formatVersion numbers the layout of Penstock's own tables.
const formatVersion = 1

// ownTables has the quoted names of Penstock's own tables.
type ownTables struct {
	format, offsets, letters, plans string
}

func ownTablesIn(schema string) ownTables {
	return ownTables{
		format:  qualify(schema, "penstock_format"),
		offsets: qualify(schema, "penstock_offsets"),
		letters: qualify(schema, "penstock_dead_letters"),
		plans:   qualify(schema, "penstock_plans"),
	}
}

func quote(name string) string { return pgx.Identifier{name}.Sanitize() }

func qualify(schema, name string) string {
	if schema == "" {
		return quote(name)
	}
	return quote(schema) + "." + quote(name)
}

// DDL returns the statements that create Penstock's own tables, for your
// migrations. They can be run more than once.
func (db *DB) DDL() string {
	if db.options.Schema == "" {
		return db.tables.ddl()
	}
	return "CREATE SCHEMA IF NOT EXISTS " + quote(db.options.Schema) + ";\n" + db.tables.ddl()
}

// The "C" collation gives one lock order whatever the database's locale.
func (t ownTables) ddl() string {
	return fmt.Sprintf(`CREATE TABLE IF NOT EXISTS %[1]s (
	app         text COLLATE "C" NOT NULL,
	topic       text COLLATE "C" NOT NULL,
	partition   integer NOT NULL,
	next_offset bigint,
	meta        text NOT NULL DEFAULT '',
	owner       bigint NOT NULL,
	stage       text NOT NULL,
	updated_at  timestamptz NOT NULL DEFAULT now(),
	PRIMARY KEY (app, topic, partition)
);
CREATE TABLE IF NOT EXISTS %[2]s (
	id             bigint GENERATED ALWAYS AS IDENTITY,
	app            text COLLATE "C" NOT NULL,
	topic          text COLLATE "C" NOT NULL,
	partition      integer NOT NULL,
	record_offset  bigint NOT NULL,
	record_time_ms bigint,
	step           text NOT NULL,
	error          text NOT NULL,
	detail         text,
	key            bytea,
	value          bytea,
	header_keys    bytea[],
	header_values  bytea[],
	created_at     timestamptz NOT NULL DEFAULT now(),
	PRIMARY KEY (app, topic, partition, record_offset, id)
);
CREATE TABLE IF NOT EXISTS %[3]s (
	app  text PRIMARY KEY,
	plan bytea NOT NULL
);
CREATE TABLE IF NOT EXISTS %[4]s (
	version integer PRIMARY KEY
);
INSERT INTO %[4]s SELECT %[5]d WHERE NOT EXISTS (SELECT FROM %[4]s);
`, t.offsets, t.letters, t.plans, t.format, formatVersion)
}

// findTables reports whether Penstock's tables exist, and checks their version.
// Nothing remembers the answer, since a database can be put back in time.
func (tx *transaction) findTables(ctx context.Context) (found bool, err error) {
	format := tx.db.tables.format
	if err := tx.scan(ctx, "SELECT to_regclass($1) IS NOT NULL", []any{format}, &found); err != nil {
		return false, err
	}
	if !found {
		if tx.db.options.NoCreate {
			return false, fmt.Errorf("table %s does not exist, and NoCreate is set: run the statements of DB.DDL", format)
		}
		return false, nil
	}
	var version int
	if err := tx.scan(ctx, "SELECT coalesce(max(version), 0) FROM "+format, nil, &version); err != nil {
		return false, err
	}
	if version != formatVersion {
		return false, fmt.Errorf("table %s has version %d, and this release of Penstock knows only version %d", format, version, formatVersion)
	}
	return true, nil
}

// ensureTables creates Penstock's tables if they are missing.
func (tx *transaction) ensureTables(ctx context.Context) error {
	if found, err := tx.findTables(ctx); found || err != nil {
		return err
	}
	// IF NOT EXISTS alone fails when two transactions create one table.
	if _, err := tx.exec(ctx, fmt.Sprintf("SELECT pg_advisory_xact_lock(%d, 0)", lockClass)); err != nil {
		return err
	}
	// Even for a schema that exists, CREATE SCHEMA needs a wider permission.
	var hasSchema bool
	if err := tx.scan(ctx, "SELECT EXISTS (SELECT FROM pg_namespace WHERE nspname = $1)", []any{tx.db.options.Schema}, &hasSchema); err != nil {
		return err
	}
	ddl := tx.db.DDL()
	if hasSchema {
		ddl = tx.db.tables.ddl()
	}
	if _, err := tx.exec(ctx, ddl); err != nil {
		return fmt.Errorf("create Penstock's tables (or run DB.DDL yourself): %w", err)
	}
	return nil
}

// check verifies Penstock's tables, and then a sink's unless that is nil.
func (db *DB) check(ctx context.Context, sink describer) error {
	if strings.ContainsRune(db.options.Schema, 0) {
		return errors.New("postgres: Options.Schema holds a NUL")
	}
	return db.transact(ctx, "check tables", func(tx *transaction) error {
		err := tx.ensureTables(ctx)
		if err == nil {
			err = tx.explain(ctx, db.tables.openSQL(), 5)
		}
		if err == nil {
			err = tx.explain(ctx, db.tables.advanceSQL(), 8)
		}
		if err == nil {
			err = tx.probeCopy(ctx, db.tables.lettersSQL())
		}
		if err == nil && sink != nil {
			err = sink.describe(ctx, tx)
		}
		return err
	})
}
