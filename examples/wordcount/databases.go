package main

import (
	"context"
	"encoding/binary"
	"errors"
	"maps"
	"slices"

	"github.com/cockroachdb/pebble/v2"
	"github.com/jackc/pgx/v5"

	"github.com/penstock-go/penstock/checkpoint/pebblesink"
	"github.com/penstock-go/penstock/checkpoint/postgres"
	"github.com/penstock-go/penstock/examples/internal/demo"
	"github.com/penstock-go/penstock/processor"
	"github.com/penstock-go/penstock/serde"
	"github.com/penstock-go/penstock/stream"
)

// intoPostgres keeps a row for each word in table word_counts.
func (o *options) intoPostgres(ctx context.Context, totals stream.Table[string, int64]) error {
	pool, err := o.OpenPostgres(ctx, demo.Table{Name: "word_counts", Columns: "word text PRIMARY KEY, count bigint"})
	if err != nil {
		return err
	}
	type id struct {
		Word string `db:"word"`
	}
	type row struct {
		Count int64 `db:"count"`
	}
	totals.Into("counts", postgres.Upsert(postgres.New(pool), "word_counts",
		func(word string) id { return id{word} },
		func(count int64) (row, error) { return row{count}, nil }))

	o.lookUp = func(ctx context.Context, counts map[string]int64) error {
		var word string
		var count int64
		rows, _ := pool.Query(ctx, "SELECT word, count FROM word_counts JOIN unnest($1::text[]) word USING (word)", slices.Collect(maps.Keys(counts)))
		_, err := pgx.ForEachRow(rows, []any{&word, &count}, func() error { counts[word] = count; return nil })
		return err
	}
	return nil
}

// intoPebble keeps each word's count under the word, as a big-endian int64.
func (o *options) intoPebble(totals stream.Table[string, int64]) error {
	db, err := o.OpenPebble()
	if err != nil {
		return err
	}
	// No word has a slash, so none is under the reserved prefix.
	totals.Into("counts", pebblesink.Batch(pebblesink.New(db, []byte("penstock/")), func(b *pebble.Batch, rs []processor.Record[string, int64]) error {
		for _, r := range rs {
			if err := b.Set([]byte(r.Key), binary.BigEndian.AppendUint64(nil, uint64(r.Value)), nil); err != nil {
				return err
			}
		}
		return nil
	}))

	o.lookUp = func(_ context.Context, counts map[string]int64) error {
		for word := range counts {
			value, closer, err := db.Get([]byte(word))
			if err != nil {
				return err
			}
			counts[word], err = serde.Int64.Decode(value)
			if err = errors.Join(err, closer.Close()); err != nil {
				return err
			}
		}
		return nil
	}
	return nil
}
