// Ledger books a topic's transfers in PostgreSQL, exactly once. Its SQL is not
// idempotent, so any record that took effect twice would show.
//
//	go run ./examples/ledger [-postgres URL] [FILE...]
//
// books the files ("-" is standard input) or a built-in sample through an
// embedded broker, and prints the balances. Each line is an account and a
// transfer:
//
//	alice {"id":"t1","amount":5}
//
// With -brokers it reads topic -in, whose keys are accounts and whose values
// are transfers, until it is interrupted.
//
// A bad record stops it, or with -dead-letters is set aside in table
// penstock_dead_letters.
package main

import (
	"context"
	"errors"
	"flag"

	"github.com/penstock-go/penstock/checkpoint/postgres"
	"github.com/penstock-go/penstock/examples/internal/demo"
	"github.com/penstock-go/penstock/processor"
	"github.com/penstock-go/penstock/serde"
	"github.com/penstock-go/penstock/stream"
)

var tables = []demo.Table{
	{Name: "entries", Columns: "id text NOT NULL, account text NOT NULL, amount bigint NOT NULL"},
	{Name: "balances", Columns: "account text PRIMARY KEY, balance bigint NOT NULL"},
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

func main() { demo.Main(run) }

func run(ctx context.Context) error {
	f := demo.NewFlags("ledger", "transfers", "")
	f.DeclarePostgres()
	deadLetters := flag.Bool("dead-letters", false, "set bad records aside in table penstock_dead_letters, and go on")
	if err := f.Parse("[FILE...]"); err != nil {
		return err
	}
	if *deadLetters {
		f.Config.DeadLetters.Accept = stream.AcceptAll
	}
	defer f.Close()
	pool, err := f.OpenPostgres(ctx, tables...)
	if err != nil {
		return err
	}

	t := stream.NewTopology()
	transfers := t.From(stream.NewTopic(f.In, serde.String, serde.JSON[transfer]()))
	entries := transfers.Process("check", func() processor.Func[string, transfer, entry] { return check })
	// Both sinks are on one database, so they and the offsets share a transaction.
	db := postgres.New(pool)
	entries.Into("entries", postgres.Append(db, "entries", func(_ string, e entry) (entry, error) { return e, nil }))
	entries.Into("balances", postgres.Batch(db, addToBalances))

	if f.Embedded() {
		return runOnFiles(ctx, f, t, pool, db)
	}
	return demo.Run(ctx, t, f.Config)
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
