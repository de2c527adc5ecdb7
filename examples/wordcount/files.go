package main

import (
	"bufio"
	"cmp"
	"context"
	_ "embed"
	"fmt"
	"maps"
	"os"
	"slices"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/penstock-go/penstock/examples/internal/demo"
	"github.com/penstock-go/penstock/serde"
	"github.com/penstock-go/penstock/stream"
)

//go:embed sample.txt
var sample string

// runOnFiles streams the files through an embedded broker, and prints the result.
func (o *options) runOnFiles(ctx context.Context, t *stream.Topology) error {
	broker, err := demo.StartBroker(o.In, o.Out)
	if err != nil {
		return err
	}
	defer broker.Close()
	counts := map[string]int64{}
	err = broker.RunToEnd(ctx, t, o.Config, func(ctx context.Context, send func(*kgo.Record)) error {
		return demo.ReadText(ctx, o.Args, sample, isSeparator, func(text []byte) {
			if o.lookUp != nil { // the database may hold the words of other runs too
				_ = splitWords("", string(text), func(word string) { counts[word] = 0 })
			}
			send(&kgo.Record{Topic: o.In, Value: text})
		})
	})
	if err != nil {
		return err
	}
	if o.lookUp != nil {
		err = o.lookUp(ctx, counts)
	} else {
		err = broker.Read(ctx, o.Out, func(r *kgo.Record) (err error) {
			counts[string(r.Key)], err = serde.Int64.Decode(r.Value)
			return err
		})
	}
	if err != nil {
		return err
	}
	return printTop(counts, o.top)
}

func printTop(counts map[string]int64, top int) error {
	words := slices.SortedFunc(maps.Keys(counts), func(a, b string) int {
		return cmp.Or(cmp.Compare(counts[b], counts[a]), cmp.Compare(a, b))
	})
	if top > 0 && top < len(words) {
		words = words[:top]
	}
	out := bufio.NewWriter(os.Stdout)
	for _, word := range words {
		_, _ = fmt.Fprintln(out, counts[word], word) // Flush reports a failure
	}
	return out.Flush()
}
