package main

import (
	"github.com/penstock-go/penstock/serde"
	"github.com/penstock-go/penstock/stream"
)

func countByValue(t *stream.Topology, inputs []string, output string) {
	users := t.From(stream.NewTopic(inputs[0], serde.String, serde.String))
	users.GroupBy("by-user", func(_, user string) string { return user }).
		Count("totals").
		To(stream.NewTopic(output, serde.String, serde.Int64))
}
