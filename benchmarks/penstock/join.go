package main

import (
	"time"

	"github.com/penstock-go/penstock/serde"
	"github.com/penstock-go/penstock/stream"
)

type money struct {
	Amount int64 `json:"amount"`
}

type settlement struct {
	Amount int64  `json:"amount"`
	Paid   *int64 `json:"paid"`
}

func settleOrders(t *stream.Topology, inputs []string, output string) {
	orders := t.From(stream.NewTopic(inputs[0], serde.String, serde.JSON[money]()))
	payments := t.From(stream.NewTopic(inputs[1], serde.String, serde.JSON[money]()))
	orders.LeftJoin(payments, "settle", stream.Within(10*time.Minute).Grace(time.Minute),
		func(order money, payment *money) (settlement, error) { return settle(order.Amount, payment) }).
		To(stream.NewTopic(output, serde.String, serde.JSON[settlement]()))
}
