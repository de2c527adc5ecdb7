package main

import (
	"context"
	"encoding/binary"

	"github.com/cockroachdb/pebble/v2"
	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/twmb/franz-go/pkg/kgo"
)

func amount(r *kgo.Record) int64 { return int64(binary.BigEndian.Uint64(r.Value)) }

func copyRows(ctx context.Context, pool *pgxpool.Pool, rs []*kgo.Record) error {
	row := make([]any, 2)
	_, err := pool.CopyFrom(ctx, pgx.Identifier{"amounts"}, []string{"account", "amount"},
		pgx.CopyFromSlice(len(rs), func(i int) ([]any, error) {
			row[0], row[1] = string(rs[i].Key), amount(rs[i])
			return row, nil
		}))
	return err
}

func upsertRows(ctx context.Context, pool *pgxpool.Pool, rs []*kgo.Record) error {
	// One statement can't change a row twice.
	places := make(map[string]int, len(rs))
	accounts, amounts := make([]string, 0, len(rs)), make([]int64, 0, len(rs))
	for _, r := range rs {
		if i, ok := places[string(r.Key)]; ok {
			amounts[i] = amount(r)
			continue
		}
		account := string(r.Key)
		places[account] = len(accounts)
		accounts, amounts = append(accounts, account), append(amounts, amount(r))
	}
	_, err := pool.Exec(ctx, `
		INSERT INTO amounts (account, amount) SELECT * FROM unnest($1::text[], $2::bigint[])
		ON CONFLICT (account) DO UPDATE SET amount = excluded.amount`, accounts, amounts)
	return err
}

func setRows(_ context.Context, db *pebble.DB, rs []*kgo.Record) error {
	b := db.NewBatch()
	defer b.Close()
	for _, r := range rs {
		if err := b.Set(r.Key, r.Value, nil); err != nil {
			return err
		}
	}
	return b.Commit(pebble.Sync)
}
