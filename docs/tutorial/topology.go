package main

import (
	"errors"

	"github.com/penstock-go/penstock/serde"
	"github.com/penstock-go/penstock/stream"
)

type payment struct {
	Account string `json:"account"`
	Cents   int64  `json:"cents"`
}

var (
	payments = stream.NewTopic("payments", serde.String, serde.JSON[payment]())
	balances = stream.NewTopic("balances", serde.String, serde.JSON[int64]())
)

func topology() *stream.Topology {
	t := stream.NewTopology()
	t.From(payments).
		GroupBy("by-account", func(_ string, p payment) string { return p.Account }).
		Map(func(account string, p payment) (int64, error) {
			if account == "" {
				return 0, errors.New("the payment names no account")
			}
			return p.Cents, nil
		}).
		Reduce("sums", func(a, b int64) int64 { return a + b }).
		To(balances)
	return t
}
