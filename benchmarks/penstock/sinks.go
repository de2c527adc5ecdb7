package main

import (
	"github.com/cockroachdb/pebble/v2"

	"github.com/penstock-go/penstock/checkpoint/pebblesink"
	"github.com/penstock-go/penstock/checkpoint/postgres"
	"github.com/penstock-go/penstock/processor"
	"github.com/penstock-go/penstock/serde"
	"github.com/penstock-go/penstock/stream"
)

func appendAmounts(t *stream.Topology, input string, db *postgres.DB) {
	type row struct {
		Account string `db:"account"`
		Amount  int64  `db:"amount"`
	}
	t.From(stream.NewTopic(input, serde.String, serde.Int64)).
		Into("rows", postgres.Append(db, "amounts",
			func(account string, amount int64) (row, error) { return row{account, amount}, nil }))
}

func upsertAmounts(t *stream.Topology, input string, db *postgres.DB) {
	type id struct {
		Account string `db:"account"`
	}
	type row struct {
		Amount int64 `db:"amount"`
	}
	t.From(stream.NewTopic(input, serde.String, serde.Int64)).
		Into("rows", postgres.Upsert(db, "amounts",
			func(account string) id { return id{account} },
			func(amount int64) (row, error) { return row{amount}, nil }))
}

func setAmounts(t *stream.Topology, input string, db *pebblesink.DB) {
	t.From(stream.NewTopic(input, serde.Bytes, serde.Bytes)).
		Into("rows", pebblesink.WriteOnly(db, func(b *pebble.Batch, rs []processor.Record[[]byte, []byte]) error {
			for _, r := range rs {
				if err := b.Set(r.Key, r.Value, nil); err != nil {
					return err
				}
			}
			return nil
		}))
}
