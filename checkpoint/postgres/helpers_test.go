package postgres_test

import (
	"context"
	"errors"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/penstock-go/penstock/checkpoint"
	"github.com/penstock-go/penstock/checkpoint/postgres"
	"github.com/penstock-go/penstock/internal/testenv"
	"github.com/penstock-go/penstock/processor"
)

func TestMain(m *testing.M) {
	testenv.MostlyWaiting(4)
	m.Run()
}

var task = checkpoint.Task{App: "app", Stage: "stage", Topics: []string{"in"}}

func must(tb testing.TB, err error) {
	tb.Helper()
	if err != nil {
		tb.Fatal(err)
	}
}

func newPool(tb testing.TB, url string, configure ...func(*pgxpool.Config)) *pgxpool.Pool {
	config, err := pgxpool.ParseConfig(url)
	must(tb, err)
	for _, f := range configure {
		f(config)
	}
	pool, err := pgxpool.NewWithConfig(context.WithoutCancel(tb.Context()), config)
	must(tb, err)
	tb.Cleanup(pool.Close)
	return pool
}

// A database is a test's view of its tables, on connections of its own.
type database struct {
	tb   testing.TB
	url  string
	pool *pgxpool.Pool
}

func connect(tb testing.TB, url, setup string) database {
	d := database{tb, url, newPool(tb, url)}
	d.exec(setup)
	return d
}

func newDatabase(tb testing.TB, setup string) database {
	return connect(tb, testenv.Postgres(tb), setup)
}

// emptied returns d with nothing in it but setup, for a subtest. That is much
// quicker than a new database.
func (d database) emptied(tb testing.TB, setup string) database {
	d.tb = tb
	d.exec("DROP SCHEMA public CASCADE; CREATE SCHEMA public; GRANT ALL ON SCHEMA public TO public;" + setup)
	return d
}

func (d database) exec(sql string) {
	d.tb.Helper()
	_, err := d.pool.Exec(context.WithoutCancel(d.tb.Context()), sql)
	must(d.tb, err)
}

// query returns the rows of sql as PostgreSQL prints records, with spaces between.
func (d database) query(sql string) string {
	d.tb.Helper()
	var rows string
	must(d.tb, d.pool.QueryRow(d.tb.Context(), "SELECT coalesce(string_agg(q::text, ' '), '') FROM ("+sql+") q", pgx.QueryExecModeExec).Scan(&rows))
	return rows
}

func (d database) want(sql, want string) {
	d.tb.Helper()
	if got := d.query(sql); got != want {
		d.tb.Fatalf("%s\n got %s\nwant %s", sql, got, want)
	}
}

const deadOffsets = "SELECT record_offset FROM penstock_dead_letters ORDER BY 1"

// A runner stands in for the runtime: it owns one task with one sink.
type runner[K, V any] struct {
	tb   testing.TB
	sink checkpoint.Sink[K, V]
	task checkpoint.Task
	at   checkpoint.Checkpoint
	// stop makes a rejected record stop the app, and not a dead letter.
	stop bool
}

func start[K, V any](tb testing.TB, sink checkpoint.Sink[K, V]) *runner[K, V] {
	tb.Helper()
	r := &runner[K, V]{tb: tb, sink: sink, task: task}
	r.retry(func() error { return sink.Check(tb.Context()) })
	r.open()
	return r
}

func (r *runner[K, V]) retry(f func() error) {
	r.tb.Helper()
	var err error
	testenv.Eventually(r.tb, 20*time.Second, "an end to transient errors", func() bool {
		err = f()
		return !processor.IsTransient(err)
	})
	must(r.tb, err)
}

// open returns the committed offset.
func (r *runner[K, V]) open() int64 {
	r.tb.Helper()
	r.retry(func() (err error) {
		r.at, err = r.sink.Database().Open(r.tb.Context(), r.task)
		return err
	})
	return r.at.Inputs[0].Next
}

func (r *runner[K, V]) wantOpenAt(want int64) {
	r.tb.Helper()
	if got := r.open(); got != want {
		r.tb.Fatalf("Open returned offset %d, want %d", got, want)
	}
}

// epoch returns the next epoch, with a part for each record.
func (r *runner[K, V]) epoch(rs ...processor.Record[K, V]) (e checkpoint.Epoch, err error) {
	p := parts[K, V]{r, max(r.at.Inputs[0].Next, 0), rs}
	to := checkpoint.Checkpoint{Owner: r.at.Owner, Inputs: []checkpoint.Position{{Topic: "in", Next: p.first + int64(len(rs))}}}
	e = checkpoint.Epoch{Task: r.task, From: r.at, To: to, Parts: p}
	e.Writes, err = p.Render(0, len(rs))
	r.at = to
	return e, err
}

func (r *runner[K, V]) try(ctx context.Context, rs ...processor.Record[K, V]) error {
	e, err := r.epoch(rs...)
	if errors.Is(err, checkpoint.ErrRejected) && len(rs) == 1 {
		e.Dead, err = e.Sift(nil)
	}
	if err != nil {
		return err
	}
	return r.sink.Database().Commit(ctx, []checkpoint.Epoch{e})
}

func (r *runner[K, V]) commit(rs ...processor.Record[K, V]) {
	r.tb.Helper()
	must(r.tb, r.try(r.tb.Context(), rs...))
}

type parts[K, V any] struct {
	*runner[K, V]
	first int64
	rs    []processor.Record[K, V]
}

func (p parts[K, V]) Len() int { return len(p.rs) }

func (p parts[K, V]) Render(from, to int) ([]checkpoint.Write, error) {
	w, err := p.sink.Render(p.rs[from:to])
	if err != nil {
		return nil, err
	}
	return []checkpoint.Write{w}, nil
}

func (p parts[K, V]) Reject(i int, cause error) (processor.Error, error) {
	e := processor.Error{Topic: "in", Offset: p.first + int64(i), Step: "sink", Err: cause}
	if p.stop {
		return e, &e
	}
	return e, nil
}

func put[K, V any](k K, v V) processor.Record[K, V] { return processor.Record[K, V]{Key: k, Value: v} }

func tombstone[K, V any](k K) processor.Record[K, V] {
	return processor.Record[K, V]{Key: k, Tombstone: true}
}

type (
	keyColumn[K any] struct {
		K K `db:"k"`
	}
	valueColumn[V any] struct {
		V V `db:"v"`
	}
	bothColumns[K, V any] struct {
		keyColumn[K]
		valueColumn[V]
	}
)

// These sinks write columns k and v of table t.

func upsertSink[K, V any](db *postgres.DB) checkpoint.Sink[K, V] {
	return postgres.Upsert(db, "t", func(k K) keyColumn[K] { return keyColumn[K]{k} }, func(v V) (valueColumn[V], error) { return valueColumn[V]{v}, nil })
}

func appendSink[K, V any](db *postgres.DB) checkpoint.Sink[K, V] {
	return postgres.Append(db, "t", func(k K, v V) (bothColumns[K, V], error) {
		return bothColumns[K, V]{keyColumn[K]{k}, valueColumn[V]{v}}, nil
	})
}

func batchSink[K, V any](db *postgres.DB) checkpoint.Sink[K, V] {
	return postgres.Batch(db, func(ctx context.Context, tx pgx.Tx, rs []processor.Record[K, V]) error {
		for _, r := range rs {
			if _, err := tx.Exec(ctx, "INSERT INTO t (k, v) VALUES ($1, $2)", r.Key, r.Value); err != nil {
				return err
			}
		}
		return nil
	})
}

type sinkOf[K, V any] = func(*postgres.DB) checkpoint.Sink[K, V]

func allSinks[K, V any]() map[string]sinkOf[K, V] {
	return map[string]sinkOf[K, V]{"Upsert": upsertSink[K, V], "Append": appendSink[K, V], "Batch": batchSink[K, V]}
}

// kind tells what the runtime would make of err.
func kind(err error) string {
	switch {
	case err == nil:
		return "nil"
	case errors.Is(err, checkpoint.ErrUnknown):
		return "unknown"
	case errors.Is(err, checkpoint.ErrFenced):
		return "fenced"
	case errors.Is(err, checkpoint.ErrRejected):
		return "rejected"
	case processor.IsTransient(err):
		return "transient"
	}
	return "fatal"
}

func wantError(tb testing.TB, err error, wantKind string, mentions ...string) {
	tb.Helper()
	if kind(err) != wantKind || slices.ContainsFunc(mentions, func(m string) bool { return !strings.Contains(err.Error(), m) }) {
		tb.Fatalf("the error is %s: %v\nwant one that is %s and mentions %q", kind(err), err, wantKind, mentions)
	}
}
