package main

import (
	"time"

	"github.com/penstock-go/penstock/serde"
	"github.com/penstock-go/penstock/stream"
)

func countByMinute(t *stream.Topology, inputs []string, output string) {
	minutes := stream.Tumbling(time.Minute).Grace(10 * time.Second)
	views := t.From(stream.NewTopic(inputs[0], serde.String, serde.String))
	views.Window(minutes).
		Count("totals").
		To(stream.NewTopic(output, stream.WindowedCodec(serde.String, minutes), serde.Int64))
}
