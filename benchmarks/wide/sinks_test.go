//go:build wide

package wide

import (
	"context"
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/cockroachdb/pebble/v2"
	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/penstock-go/penstock/checkpoint"
	"github.com/penstock-go/penstock/checkpoint/pebblesink"
	"github.com/penstock-go/penstock/checkpoint/postgres"
	"github.com/penstock-go/penstock/internal/testenv"
	"github.com/penstock-go/penstock/processor"
	"github.com/penstock-go/penstock/serde"
	"github.com/penstock-go/penstock/stream"
)

// A sink is a job that writes to a database, which a site's output names.
type sink struct {
	// create returns a new database, and what tallies its rows.
	create func(*testing.B) (output string, rows func() tally)
	steps  func(site) (release func())
	due    func(*input) tally
}

var sinks = map[string]sink{
	"postgres-append": {createTable(""), toPostgres(appendRows), eachRecord},
	"postgres-upsert": {createTable("PRIMARY KEY"), toPostgres(upsertRows), latest},
	"postgres-batch":  {createTable(""), toPostgres(copyRows), eachRecord},
	"pebble-batch":    {createPebble, toPebble(pebblesink.Batch[string, []byte]), latest},
	"pebble-write":    {createPebble, toPebble(pebblesink.WriteOnly[string, []byte]), latest},
}

func runSink(b *testing.B, in *input, s site, job string, memory int64) time.Duration {
	var rows func() tally
	s.output, rows = sinks[job].create(b)
	wall := measure(b, in, s, job, memory, func(p *testenv.Process) {
		testenv.Eventually(b, 2*time.Minute, caughtUp, func() bool { return strings.Contains(p.Output(), caughtUp) })
	})
	if got, want := rows(), sinks[job].due(in); got != want {
		b.Fatalf("the rows are %+v, want %+v", got, want)
	}
	return wall
}

func into(s site, sink checkpoint.Sink[string, []byte]) {
	s.Topology.From(stream.NewTopic(s.input, serde.String, serde.Bytes)).Filter(func(_ string, v []byte) bool { return len(v) > 0 }).Into("rows", sink)
}

func createTable(constraint string) func(*testing.B) (string, func() tally) {
	return func(b *testing.B) (string, func() tally) {
		url := testenv.Postgres(b)
		pool := must(pgxpool.New(b.Context(), url))
		b.Cleanup(pool.Close)
		must(pool.Exec(b.Context(), "CREATE TABLE rows (key text "+constraint+", value bytea)"))
		return url, func() (t tally) {
			for _, head := range must(pgx.CollectRows(must(pool.Query(b.Context(), "SELECT substr(value, 1, 8) FROM rows")), pgx.RowTo[[]byte])) {
				t.add(number(string(head)))
			}
			return t
		}
	}
}

func toPostgres(sink func(*postgres.DB) checkpoint.Sink[string, []byte]) func(site) func() {
	return func(s site) func() {
		pool := must(pgxpool.New(context.Background(), s.output))
		into(s, sink(postgres.New(pool)))
		return pool.Close
	}
}

type (
	bytesRecord = processor.Record[string, []byte]

	rowKey struct {
		Key string `db:"key"`
	}
	rowValue struct {
		Value []byte `db:"value"`
	}
	row struct {
		Key   string `db:"key"`
		Value []byte `db:"value"`
	}
)

func appendRows(db *postgres.DB) checkpoint.Sink[string, []byte] {
	return postgres.Append(db, "rows", func(k string, v []byte) (row, error) { return row{k, v}, nil })
}

func upsertRows(db *postgres.DB) checkpoint.Sink[string, []byte] {
	return postgres.Upsert(db, "rows", func(k string) rowKey { return rowKey{k} }, func(v []byte) (rowValue, error) { return rowValue{v}, nil })
}

func copyRows(db *postgres.DB) checkpoint.Sink[string, []byte] {
	return postgres.Batch(db, func(ctx context.Context, tx pgx.Tx, rs []bytesRecord) error {
		_, err := tx.CopyFrom(ctx, pgx.Identifier{"rows"}, []string{"key", "value"}, pgx.CopyFromSlice(len(rs), func(i int) ([]any, error) {
			return []any{rs[i].Key, rs[i].Value}, nil
		}))
		return err
	})
}

func createPebble(b *testing.B) (string, func() tally) {
	dir := b.TempDir()
	return dir, func() (t tally) {
		db := must(pebble.Open(dir, &pebble.Options{Logger: silent{pebble.DefaultLogger}}))
		rows := must(db.NewIter(&pebble.IterOptions{LowerBound: []byte("0")}))
		for rows.First(); rows.Valid(); rows.Next() {
			t.add(number(string(rows.Value()[:8])))
		}
		if err := errors.Join(rows.Close(), db.Close()); err != nil {
			b.Fatal(err)
		}
		return t
	}
}

type silent struct{ pebble.Logger }

func (silent) Infof(string, ...any) {}

// toPebble leaves Pebble's options alone. Larger memtables would add to the process's memory.
func toPebble(sink func(*pebblesink.DB, func(*pebble.Batch, []bytesRecord) error) checkpoint.Sink[string, []byte]) func(site) func() {
	return func(s site) func() {
		db := must(pebblesink.Open(s.output, &pebble.Options{}))
		into(s, sink(pebblesink.New(db, []byte{0}), func(b *pebble.Batch, rs []bytesRecord) error {
			for _, r := range rs {
				if err := b.Set([]byte(r.Key), r.Value, nil); err != nil {
					return err
				}
			}
			return nil
		}))
		return func() { must(0, pebblesink.Close(db)) }
	}
}
