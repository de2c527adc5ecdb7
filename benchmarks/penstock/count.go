package main

import (
	"github.com/penstock-go/penstock/serde"
	"github.com/penstock-go/penstock/stream"
)

func countByKey(t *stream.Topology, inputs []string, output string) {
	t.From(stream.NewTopic(inputs[0], serde.String, serde.String)).
		Count("totals").
		To(stream.NewTopic(output, serde.String, serde.Int64))
}
