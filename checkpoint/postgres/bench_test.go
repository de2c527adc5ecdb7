package postgres_test

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/penstock-go/penstock/checkpoint"
	"github.com/penstock-go/penstock/checkpoint/postgres"
	"github.com/penstock-go/penstock/processor"
)

const benchRows = 5000

type (
	benchValue struct {
		Account string    `db:"account"`
		Amount  int64     `db:"amount"`
		At      time.Time `db:"at"`
		Note    string    `db:"note"`
	}
	benchRecord = processor.Record[int64, benchValue]
)

func benchTables(b *testing.B, key, amount string) database {
	return newDatabase(b, "CREATE TABLE t (k bigint "+key+", account text, amount "+amount+", at timestamptz, note text); CREATE TABLE bare (LIKE t INCLUDING ALL)")
}

// An integer for a real column makes Append use COPY's text format.
func BenchmarkAppend(b *testing.B) {
	for _, amount := range []string{"bigint", "numeric", "real"} {
		b.Run(amount, func(b *testing.B) { benchmarkAppend(b, benchTables(b, "", amount)) })
	}
}

func benchmarkAppend(b *testing.B, d database) {
	type row struct {
		K int64 `db:"k"`
		benchValue
	}
	sink := postgres.Append(postgres.New(d.pool), "t", func(k int64, v benchValue) (row, error) { return row{k, v}, nil })
	compare(b, sink, func(rs []benchRecord) error {
		values := make([]any, 5)
		_, err := d.pool.CopyFrom(b.Context(), pgx.Identifier{"bare"}, []string{"k", "account", "amount", "at", "note"},
			pgx.CopyFromSlice(len(rs), func(i int) ([]any, error) {
				r := &rs[i]
				return append(values[:0], r.Key, r.Value.Account, r.Value.Amount, r.Value.At, r.Value.Note), nil
			}))
		return err
	})
}

func BenchmarkUpsert(b *testing.B) {
	d := benchTables(b, "PRIMARY KEY", "bigint")
	sink := postgres.Upsert(postgres.New(d.pool), "t", func(k int64) keyColumn[int64] { return keyColumn[int64]{k} },
		func(v benchValue) (benchValue, error) { return v, nil })
	compare(b, sink, func(rs []benchRecord) error {
		n := len(rs)
		keys, accounts, amounts, times, notes := make([]int64, n), make([]string, n), make([]int64, n), make([]time.Time, n), make([]string, n)
		for i, r := range rs {
			keys[i], accounts[i], amounts[i], times[i], notes[i] = r.Key, r.Value.Account, r.Value.Amount, r.Value.At, r.Value.Note
		}
		_, err := d.pool.Exec(b.Context(), `INSERT INTO bare SELECT * FROM unnest($1::bigint[], $2::text[], $3::bigint[], $4::timestamptz[], $5::text[])
ON CONFLICT (k) DO UPDATE SET account = excluded.account, amount = excluded.amount, at = excluded.at, note = excluded.note`,
			keys, accounts, amounts, times, notes)
		return err
	})
}

// compare writes the same rows through sink and with bare, by turns, and reports
// the ratio of their times. The sink's is given with Render and without, since
// in an app that overlaps the previous commit. Keys come again, but not within a batch.
func compare(b *testing.B, sink checkpoint.Sink[int64, benchValue], bare func([]benchRecord) error) {
	r := start(b, sink)
	rs := make([]benchRecord, benchRows)
	var rendering time.Duration
	sides := [2]func(){func() { must(b, bare(rs)) }, func() {
		start := time.Now()
		e, err := r.epoch(rs...)
		rendering += time.Since(start)
		must(b, errors.Join(err, sink.Database().Commit(b.Context(), []checkpoint.Epoch{e})))
	}}
	var spent [2]time.Duration
	for round := 0; b.Loop(); round++ {
		for i := range rs {
			rs[i] = put(int64(i*10+rand.IntN(10)), benchValue{
				fmt.Sprint("account-", rand.IntN(1e5)), rand.Int64N(1e6), time.Now().Truncate(time.Millisecond), fmt.Sprintf("%060x", rand.Int64()),
			})
		}
		for turn := range 2 {
			side, start := (round+turn)%2, time.Now()
			sides[side]()
			spent[side] += time.Since(start)
		}
	}
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(float64(spent[0])/float64(b.N*benchRows), "bare-ns/row")
	b.ReportMetric(float64(spent[1])/float64(b.N*benchRows), "sink-ns/row")
	b.ReportMetric(float64(spent[1])/float64(spent[0]), "sink/bare")
	b.ReportMetric(float64(spent[1]-rendering)/float64(spent[0]), "commit/bare")
}
