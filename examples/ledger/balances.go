package main

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/jackc/pgx/v5"

	"github.com/penstock-go/penstock/processor"
)

const addSQL = `
INSERT INTO balances AS b (account, balance) SELECT * FROM unnest($1::text[], $2::bigint[])
ON CONFLICT (account) DO UPDATE SET balance = b.balance + excluded.balance
RETURNING account, balance`

var errOverflow = errors.New("the balance would overflow")

// addToBalances books entries with one statement. If it fails, Penstock calls
// it on ever fewer of them, and blames only a record that fails alone.
func addToBalances(ctx context.Context, tx pgx.Tx, rs []processor.Record[string, entry]) error {
	sums := map[string]int64{}
	for _, r := range rs {
		sum := sums[r.Key]
		if (sum+r.Value.Amount > sum) != (r.Value.Amount > 0) {
			return errOverflow
		}
		sums[r.Key] = sum + r.Value.Amount
	}
	accounts := slices.Sorted(maps.Keys(sums))
	amounts := make([]int64, len(accounts))
	for i, account := range accounts {
		amounts[i] = sums[account]
	}

	var account string
	var balance int64
	balances := make(map[string]int64, len(accounts))
	rows, _ := tx.Query(ctx, addSQL, accounts, amounts)
	if _, err := pgx.ForEachRow(rows, []any{&account, &balance}, func() error { balances[account] = balance; return nil }); err != nil {
		return fmt.Errorf("add to balances: %w", err)
	}

	// A later entry can hide an overflow from the sum. Which records are bad must
	// not depend on how they were batched, so each balance on the way is checked.
	for _, r := range slices.Backward(rs) {
		after := balances[r.Key]
		if (after-r.Value.Amount < after) != (r.Value.Amount > 0) {
			return errOverflow
		}
		balances[r.Key] = after - r.Value.Amount
	}
	return nil
}
