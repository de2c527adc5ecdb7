package postgres_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/penstock-go/penstock/checkpoint"
	"github.com/penstock-go/penstock/checkpoint/postgres"
	"github.com/penstock-go/penstock/processor"
)

func TestTenFirstStartsAtOnce(t *testing.T) {
	t.Parallel()
	d := newDatabase(t, ledger)
	var pools []*pgxpool.Pool
	for range 10 {
		pool := newPool(t, d.url, func(c *pgxpool.Config) { c.ConnConfig.RuntimeParams["default_transaction_isolation"] = "serializable" })
		must(t, pool.Ping(t.Context()))
		pools = append(pools, pool)
	}
	for _, schema := range []string{"", "new"} {
		var wg sync.WaitGroup
		for _, pool := range pools {
			wg.Go(func() {
				db := postgres.New(pool, postgres.Options{Schema: schema, Timeout: time.Minute})
				errCheck := appendSink[int, string](db).Check(t.Context())
				if _, err := db.Open(t.Context(), task); err != nil || errCheck != nil {
					t.Errorf("schema %q: %v", schema, errors.Join(errCheck, err))
				}
			})
		}
		wg.Wait()
	}
	d.want("TABLE penstock_format UNION ALL TABLE new.penstock_format", "(1) (1)")
}

// The grants are those that the manual lists.
func TestOwnMigrationsAndFewestGrants(t *testing.T) {
	t.Parallel()
	d := newDatabase(t, keyedTable)
	options := postgres.Options{Schema: "meta", NoCreate: true}
	db := postgres.New(d.pool, options)
	wantError(t, upsertSink[int, string](db).Check(t.Context()), "fatal", "DB.DDL")
	d.exec(db.DDL())
	d.exec(db.DDL())

	pool, role := asNewRole(d, `GRANT USAGE ON SCHEMA meta TO ROLE;
GRANT SELECT ON meta.penstock_format TO ROLE;
GRANT SELECT, INSERT, UPDATE ON meta.penstock_offsets, meta.penstock_plans TO ROLE`)
	db = postgres.New(pool, options)
	sink := upsertSink[int, string](db)
	wantError(t, sink.Check(t.Context()), "fatal", "permission denied for table penstock_dead_letters")
	d.exec("GRANT SELECT, INSERT ON meta.penstock_dead_letters TO " + role)
	wantError(t, sink.Check(t.Context()), "fatal", "permission denied for table t")
	wantError(t, appendSink[int, string](db).Check(t.Context()), "fatal", "permission denied for table t")
	d.exec("GRANT INSERT ON t TO " + role)
	start(t, appendSink[int, string](db)).commit(put(1, "a"))
	d.exec("GRANT SELECT, UPDATE ON t TO " + role)

	r := start(t, sink)
	r.commit(put(2, "\x00"))
	must(t, db.SavePlan(t.Context(), "app", nil, []byte("plan")))
	d.want("SELECT app, topic, partition, next_offset, stage FROM meta.penstock_offsets", "(app,in,0,2,stage)")
	d.want("SELECT app, topic, partition, record_offset, step FROM meta.penstock_dead_letters", "(app,in,0,1,sink)")

	d.exec("UPDATE meta.penstock_format SET version = 2")
	_, err := db.Open(t.Context(), task)
	wantError(t, err, "fatal", "version 2")
}

func TestReadingCreatesNothing(t *testing.T) {
	t.Parallel()
	d := newDatabase(t, "")
	db := postgres.New(d.pool)
	_, errRead := db.Read(t.Context(), task)
	_, errPlan := db.LoadPlan(t.Context(), "app")
	must(t, errors.Join(errRead, errPlan, db.DeadLetters(t.Context(), "app", nil)))
	d.want("SELECT tablename FROM pg_tables WHERE schemaname = 'public'", "")

	wrong := postgres.New(newPool(t, d.url, func(c *pgxpool.Config) { c.ConnConfig.Database = "missing" }))
	_, err := wrong.Read(t.Context(), task)
	wantError(t, err, "fatal", `"missing" does not exist`)
}

func TestCheckFindsWhatWouldFailEveryRow(t *testing.T) {
	t.Parallel()
	shared := newDatabase(t, "")
	db := postgres.New(shared.pool)
	type untagged struct{ K int }
	type checker interface{ Check(context.Context) error }
	for name, tc := range map[string]struct {
		setup    string
		sink     checker
		mentions []string
	}{
		"no table":    {"", appendSink[int, string](db), []string{`"t" does not exist`}},
		"all at once": {"CREATE TABLE t (k integer, w text NOT NULL)", appendSink[struct{}, string](db), []string{`no column "v"`, `"w" is NOT NULL`, `"k" of type integer can't hold`}},
		"no key":      {ledger, upsertSink[int, string](db), []string{`key ("k")`, "no unique or exclusion constraint"}},
		"generated":   {"CREATE TABLE t (k integer, v text GENERATED ALWAYS AS ('x') STORED)", appendSink[int, string](db), []string{"generated column"}},
		"no tag":      {ledger, postgres.Append(db, "t", func(int, int) (untagged, error) { return untagged{}, nil }), []string{"field K", "tag"}},
		"no struct":   {ledger, postgres.Append(db, "t", func(int, int) (int, error) { return 0, nil }), []string{"int is not a struct"}},
		"twice": {keyedTable, postgres.Upsert(db, "t", func(int) (id keyColumn[int]) { return id },
			func(int) (row keyColumn[int], _ error) { return row, nil }), []string{`two fields write column "k"`}},
	} {
		t.Run(name, func(t *testing.T) {
			shared.emptied(t, tc.setup)
			wantError(t, tc.sink.Check(t.Context()), "fatal", tc.mentions...)
		})
	}
}

func TestOddNamesStayText(t *testing.T) {
	t.Parallel()
	const odd = `O'dd"; DROP TABLE t; -- $1 %s \`
	type id struct {
		K int `db:"k\"; DROP TABLE t; --"`
	}
	type row struct {
		V string `db:"Select $2 '"`
	}
	type both struct {
		id
		row
	}
	table := pgx.Identifier{odd, odd + ".x"}.Sanitize()
	d := newDatabase(t, ledger+fmt.Sprintf(`CREATE SCHEMA %s; CREATE DOMAIN %[1]s AS text;
CREATE TABLE %s ("k""; DROP TABLE t; --" integer PRIMARY KEY, "Select $2 '" %[1]s)`, pgx.Identifier{odd}.Sanitize(), table))
	pool := newPool(t, d.url, func(c *pgxpool.Config) { c.ConnConfig.DefaultQueryExecMode = pgx.QueryExecModeSimpleProtocol })
	db := postgres.New(pool, postgres.Options{Schema: odd + "2"})
	name := odd + "." + odd + ".x"

	a := start(t, postgres.Append(db, name, func(k int, v string) (both, error) { return both{id{k}, row{v}}, nil }))
	a.commit(put(1, "a"), put(2, "b"), put(2, "again"))
	u := start(t, postgres.Upsert(db, name, func(k int) id { return id{k} }, func(v string) (row, error) { return row{v}, nil }))
	u.task.App, u.task.Stage = odd, odd
	u.wantOpenAt(checkpoint.None)
	u.commit(tombstone[int, string](1), put(2, "c"))
	u.wantOpenAt(2)
	d.want("TABLE "+table, "(2,c)")
	d.want("TABLE t", "")
}

func TestDeadLettersArePaged(t *testing.T) {
	t.Parallel()
	d := newDatabase(t, "")
	db := postgres.New(d.pool)
	r := start(t, batchSink[int, int](db))
	e, err := r.epoch()
	must(t, err)
	var want, got strings.Builder
	for i := range 600 {
		e.Dead = append(e.Dead, processor.Error{Topic: "in", Offset: int64(i / 7), Err: fmt.Errorf("%d", i)})
		fmt.Fprintln(&want, i)
	}
	must(t, db.Commit(t.Context(), []checkpoint.Epoch{e}))
	must(t, db.DeadLetters(t.Context(), "app", func(e processor.Error) bool {
		fmt.Fprintln(&got, e.Err)
		return true
	}))
	if got.String() != want.String() {
		t.Errorf("the dead letters are %q, want 0 to 599", got.String())
	}
}
