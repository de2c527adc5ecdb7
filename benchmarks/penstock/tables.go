package main

import (
	"github.com/penstock-go/penstock/serde"
	"github.com/penstock-go/penstock/stream"
)

type order struct {
	Amount   int64  `json:"amount"`
	Customer string `json:"customer"`
}

func jsonTopic[V any](name string) stream.Topic[string, V] {
	return stream.NewTopic(name, serde.String, serde.JSON[V]())
}

func settle(amount int64, partner *money) (settlement, error) {
	if partner == nil {
		return settlement{Amount: amount}, nil
	}
	return settlement{amount, &partner.Amount}, nil
}

func joinTables(t *stream.Topology, inputs []string, output string) {
	debits := t.From(jsonTopic[money](inputs[0])).Table("debits")
	credits := t.From(jsonTopic[money](inputs[1])).Table("credits")
	debits.Join(credits, "both", func(debit, credit *money) (settlement, error) {
		if debit == nil {
			return settlement{}, stream.Skip
		}
		return settle(debit.Amount, credit)
	}).To(jsonTopic[settlement](output))
}

func joinForeign(t *stream.Topology, inputs []string, output string) {
	orders := t.From(jsonTopic[order](inputs[0])).Table("orders")
	customers := t.From(jsonTopic[money](inputs[1])).Table("customers")
	orders.JoinForeign(customers, "billed",
		func(_ string, o order) (string, bool) { return o.Customer, true },
		func(o order, customer *money) (settlement, error) { return settle(o.Amount, customer) }).
		To(jsonTopic[settlement](output))
}
