package postgres_test

import (
	"context"
	cryptorand "crypto/rand"
	"database/sql"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/penstock-go/penstock/checkpoint"
	"github.com/penstock-go/penstock/checkpoint/postgres"
	"github.com/penstock-go/penstock/processor"
)

const (
	userTypes = `CREATE TYPE mood AS ENUM ('sad', 'ok'); CREATE DOMAIN short AS varchar(3);
CREATE DOMAIN shorter AS short CHECK (VALUE <> 'no'); CREATE TYPE pair AS (a varchar(3), b integer);`
	// secret is in bad values, and must be in no error's text.
	secret = "secret"
)

type mood string

// valueCase checks that Append and Upsert store good as the SQL expression
// want, and reject each of bad.
func valueCase[V any](column string, good V, want string, bad ...V) func(*testing.T, database) {
	return func(t *testing.T, d database) {
		db := postgres.New(d.pool)
		for i, sink := range []checkpoint.Sink[int, V]{appendSink[int, V](db), appendSink[int, V](db), upsertSink[int, V](db)} {
			key := []string{"integer", "oid", "integer"}[i] // a rare type makes COPY use text
			d.exec("DROP TABLE IF EXISTS t; CREATE UNLOGGED TABLE t (k " + key + " PRIMARY KEY, v " + column + ")")
			r := start(t, sink)
			r.commit(put(0, good))
			r.stop = true
			for _, v := range bad {
				err := r.try(t.Context(), put(1, v))
				if kind(err) != "rejected" || strings.Contains(err.Error(), secret) {
					t.Errorf("%T, column %s: %#v gave %v, want a rejection that does not quote it", sink, column, v, err)
				}
				r.open()
			}
			if d.query("SELECT v IS NOT DISTINCT FROM "+want+" FROM t") != "(t)" {
				t.Errorf("%T, column %s: %#v became %s, want %s", sink, column, good, d.query("SELECT v FROM t"), want)
			}
		}
	}
}

func TestValues(t *testing.T) {
	t.Parallel()
	d := newDatabase(t, userTypes)
	moment := time.Date(2024, 2, 29, 23, 30, 0, 123456789, time.FixedZone("", -3600))
	var incompressible string
	for range 200 {
		incompressible += cryptorand.Text()
	}
	for _, run := range []func(*testing.T, database){
		valueCase("text", "a\tb\n\\.\r\n\\N é\"{,}", `E'a\tb\n\\.\r\n\\N é"{,}'`, secret+"\x00", secret+"\xff"),
		valueCase("text", "", "''"),
		valueCase("text", (*string)(nil), "NULL"),
		valueCase("text NOT NULL", new("NULL"), "'NULL'", nil),
		valueCase("text", sql.NullString{}, "NULL"),
		valueCase("text UNIQUE", "a", "'a'", "a", incompressible),
		valueCase("text CHECK (length(v) < 3)", "a", "'a'", secret),
		valueCase("varchar(3)", "ééé", "'ééé'", secret),
		valueCase("char(3)", "abc", "'abc'", secret),
		valueCase("shorter", "abc", "'abc'", secret, "no"),
		valueCase("bit(3)", "101", "B'101'", "1011", "1"),
		valueCase("varchar(3)[]", []string{"a,\"", "", "\\"}, `ARRAY['a,"', '', '\']::varchar[]`, []string{secret}),
		valueCase("short[]", []string{"abc"}, "'{abc}'", []string{secret}),
		valueCase("mood", mood("ok"), "'ok'", secret),
		valueCase("mood[]", []mood{"ok", "sad"}, "'{ok,sad}'", []mood{secret}),
		valueCase("pair", "(abc,1)", "'(abc,1)'::pair", "("+secret+",1)"),
		valueCase("smallint", -32768, "-32768", 32768, -32769),
		valueCase("integer", new(int64(math.MaxInt32)), "2147483647", new(int64(math.MaxInt32+1))),
		valueCase("bigint", int64(math.MinInt64), "-9223372036854775808"),
		valueCase("double precision", float32(0.1), "0.1::real::float8"),
		valueCase("jsonb", map[string]int(nil), "NULL"),
		valueCase("bigint", uint64(math.MaxInt64), "9223372036854775807", math.MaxInt64+1),
		valueCase("bigint", 1e15, "1000000000000000", 1.5, math.NaN()),
		valueCase[any]("integer", 7, "7", int64(1<<40), secret, struct{ S string }{secret}),
		valueCase("numeric(5,2)", "123.45", "123.45", "1234.5", secret),
		valueCase("numeric", 0.1, "0.1"),
		valueCase("real", float32(0.1), "0.1::real"),
		valueCase("real", math.Inf(1), "'Infinity'", 1e300),
		valueCase("boolean", true, "true"),
		valueCase("bytea", []byte("\x00\xff\\"), `'\x00ff5c'`),
		valueCase("bytea", "\\x41\x00", `'\x5c78343100'`),
		valueCase("bytea NOT NULL", []byte{}, "''", nil),
		valueCase("jsonb", map[string]any{"a": "\t"}, `'{"a": "\t"}'`, map[string]any{secret: "\x00"}, map[string]any{secret: math.NaN()}),
		valueCase("jsonb", json.RawMessage("null"), "'null'", json.RawMessage(secret), json.RawMessage(strings.Repeat("[", 1<<17))),
		valueCase("uuid", [16]byte{15: 1}, "'00000000-0000-0000-0000-000000000001'"),
		valueCase("timestamptz", moment, "'2024-03-01 00:30:00.123456Z'", time.Date(586600, 1, 1, 0, 0, 0, 0, time.UTC)),
		valueCase("timestamptz", time.Unix(-1, 999999999), "'1969-12-31 23:59:59.999999Z'", time.Date(-5000, 1, 1, 0, 0, 0, 0, time.UTC)),
		valueCase("timestamptz", time.Date(0, 1, 2, 0, 0, 0, 0, time.UTC), "'0001-01-02 00:00Z BC'"),
		valueCase("timestamp", moment, "'2024-02-29 23:30:00.123456'"),
		valueCase("date", moment, "'2024-02-29'"),
		valueCase("interval", 90*time.Minute, "'1:30'"),
	} {
		run(t, d)
	}
}

// The server's reading of the same text is the model, down to the scale.
func TestNumerics(t *testing.T) {
	t.Parallel()
	d := newDatabase(t, "CREATE TABLE t (k text, v numeric)")
	r := start(t, appendSink[string, string](postgres.New(d.pool)))
	random := rand.New(rand.NewPCG(3, 4))
	digits := func(n int) (s string) {
		for range n {
			s += fmt.Sprint(random.IntN(10) * random.IntN(2))
		}
		return s
	}
	var rs []processor.Record[string, string]
	for range 2000 {
		s := []string{"", "-"}[random.IntN(2)] + digits(1+random.IntN(14)) + strings.TrimSuffix("."+digits(random.IntN(14)), ".")
		rs = append(rs, put(s, s))
	}
	r.commit(rs...)
	for _, s := range []string{"-0.00", "5.", ".5", "+5", "1e3", " 7", "NaN", "1" + digits(200), "", "-", "1.2.3", "--1"} {
		r.commit(put(s, s))
	}
	d.want("SELECT count(*), count(*) FILTER (WHERE v::text = k::numeric::text) FROM t", "(2008,2008)")
	d.want(deadOffsets, "(2008) (2009) (2010) (2011)")
}

func TestRejectedRowBecomesADeadLetter(t *testing.T) {
	t.Parallel()
	shared := newDatabase(t, "")
	for name, sink := range allSinks[int, string]() {
		t.Run(name, func(t *testing.T) {
			d := shared.emptied(t, "CREATE TABLE t (k integer PRIMARY KEY, v jsonb)")
			r := start(t, sink(postgres.New(d.pool)))
			r.commit(put(0, "0"), put(1, secret), put(2, `"\u0000"`), put(3, "3"))
			r.commit(put(4, "\"\x00\""))
			r.commit(put(5, "\"\xff\""))
			r.wantOpenAt(6)
			d.want(allRows, "(0,0) (3,3)")
			d.want(deadOffsets, "(1) (2) (4) (5)")
			d.want("SELECT error LIKE '%22P02%', error LIKE '%secret%', detail LIKE '%secret%' FROM penstock_dead_letters WHERE record_offset = 1", "(t,f,t)")

			r.stop = true
			err := r.try(t.Context(), put(6, "6"), put(7, secret))
			wantError(t, err, "rejected", `topic "in" partition 0 offset 7`)
			if pg, ok := errors.AsType[*pgconn.PgError](err); !ok || pg.Code != "22P02" || strings.Contains(err.Error(), secret) {
				t.Errorf("the error is %v, want one that wraps the server's but does not quote the row", err)
			}
		})
	}
}

func TestRenderRejects(t *testing.T) {
	db := postgres.New(nil) // Render needs no database, and no Check
	row := func(v func() error) (valueColumn[int], error) { return valueColumn[int]{}, v() }
	upsert := postgres.Upsert(db, "t", func(k int) keyColumn[int] { return keyColumn[int]{1 / k} }, row)
	appender := postgres.Append(db, "t", func(_ int, v func() error) (valueColumn[int], error) { return row(v) })
	fine := func() error { return nil }
	for name, tc := range map[string]struct {
		record         processor.Record[int, func() error]
		upsert, append string
	}{
		"fine":        {put(1, fine), "nil", "nil"},
		"tombstone":   {tombstone[int, func() error](1), "nil", "rejected"},
		"null key":    {processor.Record[int, func() error]{Key: 1, NullKey: true, Value: fine}, "rejected", "nil"},
		"error":       {put(1, func() error { return errors.New("bad") }), "rejected", "rejected"},
		"panic":       {put(1, func() error { panic("bad") }), "rejected", "rejected"},
		"panic in id": {put(0, fine), "rejected", "nil"},
		"transient":   {put(1, func() error { return processor.Transient(errors.New("later")) }), "transient", "transient"},
	} {
		t.Run(name, func(t *testing.T) {
			rs := []processor.Record[int, func() error]{put(1, fine), tc.record}
			_, err := upsert.Render(rs)
			wantError(t, err, tc.upsert)
			_, err = appender.Render(rs)
			wantError(t, err, tc.append)
		})
	}
}

// The model runs a statement for each record on a twin of the table. Column
// fresh shows whether a row was deleted and made again.
func TestUpsertEqualsOneByOne(t *testing.T) {
	t.Parallel()
	shared := newDatabase(t, "")
	for name, tc := range map[string]struct {
		columns string
		keys    []string
	}{
		"plain":                 {"k text PRIMARY KEY, v integer", []string{"a", "b", "", "d"}},
		"check":                 {"k text PRIMARY KEY, v integer CHECK (v > 0)", []string{"a", "b", "c"}},
		"second unique index":   {"k text PRIMARY KEY, v integer UNIQUE", []string{"a", "b", "c", "d"}},
		"keys with spellings":   {"k numeric PRIMARY KEY, v integer", []string{"1", "1.0", "2", "2.00"}},
		"keys that lose spaces": {"k varchar(1) PRIMARY KEY, v integer", []string{"a", "a ", "b"}},
	} {
		t.Run(name, func(t *testing.T) {
			d := shared.emptied(t, fmt.Sprintf("CREATE TABLE t (%s, fresh boolean DEFAULT true); CREATE UNLOGGED TABLE model (%[1]s, fresh boolean DEFAULT true)", tc.columns))
			r := start(t, upsertSink[string, int](postgres.New(d.pool)))
			random := rand.New(rand.NewPCG(1, 2))
			epochs := [][]processor.Record[string, int]{{put(tc.keys[0], 1), put(tc.keys[0], 2), tombstone[string, int](tc.keys[0]), put(tc.keys[0], 3)}}
			for range 40 {
				rs := make([]processor.Record[string, int], 1+random.IntN(8))
				for i := range rs {
					rs[i] = put(tc.keys[random.IntN(len(tc.keys))], random.IntN(6))
					rs[i].Tombstone = random.IntN(4) == 0
				}
				epochs = append(epochs, rs)
			}
			var offset int
			var dead []string
			for _, rs := range epochs {
				for _, record := range rs {
					sql, args := "INSERT INTO model (k, v) VALUES ($1, $2) ON CONFLICT (k) DO UPDATE SET v = excluded.v", []any{record.Key, record.Value}
					if record.Tombstone {
						sql, args = "DELETE FROM model WHERE k = $1", args[:1]
					}
					if _, err := d.pool.Exec(t.Context(), sql, append([]any{pgx.QueryExecModeExec}, args...)...); err != nil {
						dead = append(dead, fmt.Sprintf("(%d)", offset))
					}
					offset++
				}
				r.commit(rs...)
				d.want("TABLE t ORDER BY k", d.query("TABLE model ORDER BY k"))
				d.exec("UPDATE t SET fresh = false; UPDATE model SET fresh = false")
			}
			d.want(deadOffsets, strings.Join(dead, " "))
		})
	}
}

func TestWindowedKeys(t *testing.T) {
	t.Parallel()
	d := newDatabase(t, "CREATE TABLE t (name text, start timestamptz, v integer, PRIMARY KEY (start, name)) PARTITION BY HASH (name);"+
		"CREATE TABLE t0 PARTITION OF t FOR VALUES WITH (MODULUS 1, REMAINDER 0)")
	type window struct {
		Name  *string   `db:"name"`
		Start time.Time `db:"start"`
	}
	db := postgres.New(d.pool)
	r := start(t, postgres.Upsert(db, "public.t", func(w window) window { return w }, func(v int) (valueColumn[int], error) { return valueColumn[int]{v}, nil }))
	at := func(name string, ms int64) window { return window{&name, time.UnixMilli(ms).UTC()} }
	sameMoment := window{new("a"), time.UnixMilli(1).In(time.FixedZone("", 7200))}
	r.commit(put(at("a", 1), 1), put(at("a", 2), 2), put(at("b", 1), 3), put(sameMoment, 4))
	r.commit(tombstone[window, int](at("a", 2)), put(at("b", 2), 5))
	r.commit(put(window{}, 6))
	d.want("SELECT name, extract(milliseconds FROM start)::integer, v FROM t ORDER BY 1, 2", "(a,1,4) (b,1,3) (b,2,5)")
	d.want(deadOffsets, "(6)")

	set := start(t, postgres.Upsert(db, "t", func(w window) window { return w }, func(int) (none struct{}, _ error) { return none, nil }))
	set.commit(put(at("a", 1), 0), put(at("c", 1), 0))
	d.want("SELECT name, v FROM t WHERE name <> 'b' ORDER BY 1", "(a,4) (c,)")
}

// A call is a record that says what the Batch function does for it.
type call = func(context.Context, pgx.Tx) error

func callSink(db *postgres.DB) checkpoint.Sink[int, call] {
	return postgres.Batch(db, func(ctx context.Context, tx pgx.Tx, rs []processor.Record[int, call]) error {
		for _, r := range rs {
			if err := r.Value(ctx, tx); err != nil {
				return err
			}
		}
		return nil
	})
}

func execute(sql string, args ...any) call {
	return func(ctx context.Context, tx pgx.Tx) error {
		_, err := tx.Exec(ctx, sql, args...)
		return err
	}
}

func TestFailuresOfTheBatchFunction(t *testing.T) {
	t.Parallel()
	d := newDatabase(t, ledger)
	fail := func(err error) call { return func(context.Context, pgx.Tx) error { return err } }
	for name, tc := range map[string]struct {
		call          call
		kind, mention string
	}{
		"error":       {fail(errors.New("no funds")), "rejected", "offset 1: sink: postgres: batch function: no funds"},
		"panic":       {func(context.Context, pgx.Tx) error { panic("oops") }, "rejected", "panic: oops"},
		"raise":       {execute("DO $$ BEGIN RAISE 'secret'; END $$"), "rejected", "P0001"},
		"unencodable": {execute("SELECT $1::integer", []string{secret}), "rejected", "unable to encode"},
		"transient":   {fail(processor.Transient(errors.New("later"))), "transient", "later"},
		"deadline":    {fail(context.DeadlineExceeded), "transient", "deadline"},
		"timeout":     {execute("SET LOCAL statement_timeout = 1; SELECT pg_sleep(5)"), "transient", "57014"},
		"syntax":      {execute("SELEC 1"), "fatal", "syntax error"},
		"commit":      {func(ctx context.Context, tx pgx.Tx) error { return tx.Commit(ctx) }, "fatal", "Penstock's to end"},
		"rollback":    {func(ctx context.Context, tx pgx.Tx) error { return tx.Rollback(ctx) }, "fatal", "Penstock's to end"},
		"ROLLBACK":    {execute("ROLLBACK"), "fatal", "ended the transaction"},
		"swallowed": {func(ctx context.Context, tx pgx.Tx) error {
			_, _ = tx.Exec(ctx, "SELECT FROM missing")
			return nil
		}, "fatal", "hid the server's error"},
		"replaced": {func(ctx context.Context, tx pgx.Tx) error {
			_, _ = tx.Exec(ctx, "SELECT FROM missing")
			return errors.New("failed")
		}, "fatal", "hid the server's error"},
		"open rows": {func(ctx context.Context, tx pgx.Tx) error {
			_, err := tx.Query(ctx, "SELECT 1")
			return err
		}, "fatal", "left rows"},
	} {
		t.Run(name, func(t *testing.T) {
			r := start(t, callSink(postgres.New(d.pool)))
			r.stop = true
			err := r.try(t.Context(), put(0, execute("INSERT INTO t VALUES (0, 'a')")), put(0, tc.call))
			wantError(t, err, tc.kind, tc.mention)
			if strings.Contains(err.Error(), secret) {
				t.Errorf("the error quotes a value: %v", err)
			}
			r.wantOpenAt(checkpoint.None)
		})
	}
	d.want(allRows, "")
}

// The violation first shows at COMMIT. The good records need the deferral.
func TestDeferredConstraintIsTraced(t *testing.T) {
	t.Parallel()
	d := newDatabase(t, "CREATE TABLE parent (k integer PRIMARY KEY); CREATE TABLE t (k integer REFERENCES parent DEFERRABLE INITIALLY DEFERRED)")
	both := func(k int) call {
		return execute(fmt.Sprintf("INSERT INTO t VALUES (%d); INSERT INTO parent VALUES (%[1]d)", k))
	}
	r := start(t, callSink(postgres.New(d.pool)))
	r.commit(put(0, both(0)), put(0, execute("INSERT INTO t VALUES (1)")), put(0, both(2)), put(0, both(3)))
	d.want("TABLE t ORDER BY k", "(0) (2) (3)")
	d.want(deadOffsets, "(1)")
}

// The examples' sinks share each transaction, so a record that one of them
// rejects leaves nothing in the others.
func TestSinksShareATransaction(t *testing.T) {
	t.Parallel()
	d := newDatabase(t, `CREATE TABLE word_counts (word text PRIMARY KEY, count bigint); CREATE SCHEMA ledger;
CREATE TABLE ledger.entries (account text, amount bigint);
CREATE TABLE ledger.balances (account text PRIMARY KEY, balance bigint CHECK (balance < 100))`)
	db := postgres.New(d.pool)
	sinks := []checkpoint.Sink[string, int64]{wordCounts(db), entries(db), balances(db)}
	var r *runner[string, int64]
	for _, sink := range sinks {
		r = start(t, sink)
	}
	rs := []processor.Record[string, int64]{put("a", int64(60)), put("b", int64(1)), put("a", int64(50)), put("b", int64(2))}
	e, err := r.epoch(rs...)
	must(t, err)
	all := manyParts{e.Parts, sinks, rs}
	e.Parts = all
	e.Writes, err = all.Render(0, len(rs))
	must(t, errors.Join(err, db.Commit(t.Context(), []checkpoint.Epoch{e})))
	d.want("TABLE word_counts ORDER BY 1", "(a,60) (b,2)")
	d.want("TABLE ledger.entries ORDER BY 1, 2", "(a,60) (b,1) (b,2)")
	d.want("TABLE ledger.balances ORDER BY 1", "(a,60) (b,3)")
	d.want(deadOffsets, "(2)")
}

type manyParts struct {
	checkpoint.Parts
	sinks []checkpoint.Sink[string, int64]
	rs    []processor.Record[string, int64]
}

func (p manyParts) Render(from, to int) (writes []checkpoint.Write, _ error) {
	for _, sink := range p.sinks {
		w, err := sink.Render(p.rs[from:to])
		if err != nil {
			return nil, err
		}
		writes = append(writes, w)
	}
	return writes, nil
}
