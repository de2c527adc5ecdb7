package main

import (
	"github.com/penstock-go/penstock/serde"
	"github.com/penstock-go/penstock/stream"
)

func copyRecords(t *stream.Topology, inputs []string, output string) {
	t.From(stream.NewTopic(inputs[0], serde.Bytes, serde.Bytes)).
		To(stream.NewTopic(output, serde.Bytes, serde.Bytes))
}
