package main

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/jackc/pgx/v5"

	"github.com/penstock-go/penstock/checkpoint/postgres"
	"github.com/penstock-go/penstock/processor"
	"github.com/penstock-go/penstock/serde"
	"github.com/penstock-go/penstock/stream"
)

// bookTransfers is examples/ledger, with all its checks. That is a program, and so can't be imported.
func bookTransfers(t *stream.Topology, input string, db *postgres.DB) {
	transfers := t.From(stream.NewTopic(input, serde.String, serde.JSON[transfer]()))
	entries := transfers.Process("check", func() processor.Func[string, transfer, entry] { return check })
	entries.Into("entries", postgres.Append(db, "entries", func(_ string, e entry) (entry, error) { return e, nil }))
	entries.Into("balances", postgres.Batch(db, addToBalances))
}

// transfer is a record's value. The pointer tells a missing amount from zero.
type transfer struct {
	ID     string `json:"id"`
	Amount *int64 `json:"amount"`
}

// entry is a row of table entries.
type entry struct {
	ID      string `db:"id"`
	Account string `db:"account"`
	Amount  int64  `db:"amount"`
}

func check(c *processor.Context[string, entry], r processor.Record[string, transfer]) error {
	switch {
	case r.Key == "":
		return errors.New("the key, which is the account, is null or empty")
	case r.Tombstone:
		return errors.New("the value is null")
	case r.Value.ID == "":
		return errors.New("the transfer has no id")
	case r.Value.Amount == nil:
		return errors.New("the transfer has no amount")
	}
	c.Emit(entry{r.Value.ID, r.Key, *r.Value.Amount})
	return nil
}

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
