// Join left-joins orders with their payments, exactly once.
//
//	go run ./examples/join
//
// joins a backlog on an embedded cluster where the payments' broker is slow. It
// shows the orders being paused and resumed, so that none is taken for unpaid
// because its payment lags, and prints the result.
//
// With -brokers it reads topics -orders and -payments until it is interrupted.
// Both are keyed by order id, with values like {"amount":5}. Topic -out gets
// {"amount":5,"paid":5} for each payment within -window of its order, or
// {"amount":5,"paid":null} once the window and -grace have passed without one.
// With -postgres, table settlements takes the place of that topic.
//
// A value without an amount stops it. A tombstone withdraws the order, or its
// payments, from later matches; that of an order is passed on.
package main

import (
	"context"
	"errors"
	"flag"
	"time"

	"github.com/penstock-go/penstock/checkpoint/postgres"
	"github.com/penstock-go/penstock/examples/internal/demo"
	"github.com/penstock-go/penstock/serde"
	"github.com/penstock-go/penstock/stream"
)

// money is an order or a payment. The pointer tells a missing amount from zero.
type money struct {
	Amount *int64 `json:"amount"`
}

// settlement is an order with one of its payments, or with none.
type settlement struct {
	Amount int64  `json:"amount" db:"amount"`
	Paid   *int64 `json:"paid" db:"paid"`
}

func main() { demo.Main(run) }

func run(ctx context.Context) error {
	f := demo.NewFlags("join", "", "settlements")
	flag.StringVar(&f.Postgres, "postgres", "", "upsert table settlements of the PostgreSQL database at `URL`, in place of -out")
	orders := flag.String("orders", "orders", "the `topic` of orders")
	payments := flag.String("payments", "payments", "the `topic` of payments")
	window := flag.Duration("window", 10*time.Minute, "how far apart an order and its payment may be")
	grace := flag.Duration("grace", time.Minute, "how much longer to wait for records that are out of order")
	if err := f.Parse(""); err != nil {
		return err
	}
	if *orders == *payments || f.Postgres == "" && (f.Out == *orders || f.Out == *payments) {
		return errors.New("-orders, -payments and -out must name different topics")
	}
	defer f.Close()

	t := stream.NewTopology()
	settled := amounts(t, *orders).LeftJoin(amounts(t, *payments), "paid", stream.Within(*window).Grace(*grace),
		func(amount int64, paid *int64) (settlement, error) { return settlement{amount, paid}, nil })
	if f.Postgres == "" {
		settled.To(stream.NewTopic(f.Out, serde.String, serde.JSON[settlement]()))
	} else if err := intoPostgres(ctx, f, settled); err != nil {
		return err
	}

	if f.Embedded() {
		return runOnSample(ctx, f, t, *orders, *payments)
	}
	return demo.Run(ctx, t, f.Config)
}

func amounts(t *stream.Topology, topic string) stream.Stream[string, int64] {
	values := t.From(stream.NewTopic(topic, serde.String, serde.JSON[money]()))
	return values.Map(func(_ string, m money) (int64, error) {
		if m.Amount == nil {
			return 0, errors.New("the value has no amount")
		}
		return *m.Amount, nil
	})
}

// intoPostgres keeps each order's latest result in table settlements.
//
// So of several payments for one order, paid is the one that was joined last,
// and not their sum: a later payment corrects an earlier one. An order that is
// sent again meets the same payments again, which a sum would count twice. Sent
// again outside their window, it is a new order, and unpaid. An order's
// tombstone deletes its row; a payment's leaves the row as it is.
func intoPostgres(ctx context.Context, f *demo.Flags, settled stream.Stream[string, settlement]) error {
	pool, err := f.OpenPostgres(ctx, demo.Table{Name: "settlements", Columns: "order_id text PRIMARY KEY, amount bigint, paid bigint"})
	if err != nil {
		return err
	}
	type id struct {
		Order string `db:"order_id"`
	}
	settled.Into("settlements", postgres.Upsert(postgres.New(pool), "settlements",
		func(order string) id { return id{order} },
		func(s settlement) (settlement, error) { return s, nil }))
	return nil
}
