package main

import (
	"strings"

	"github.com/penstock-go/penstock/serde"
	"github.com/penstock-go/penstock/stream"
)

func countWords(t *stream.Topology, inputs []string, output string) {
	lines := t.From(stream.NewTopic(inputs[0], serde.String, serde.String))
	words := lines.FlatMap(func(_, line string, emit func(string)) error {
		for word := range strings.SplitSeq(line, " ") {
			emit(word)
		}
		return nil
	})
	words.GroupBy("by-word", func(_, word string) string { return word }).
		Count("totals").
		To(stream.NewTopic(output, serde.String, serde.Int64))
}
