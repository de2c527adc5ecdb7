// Wordcount counts the words of a topic's lines, exactly once.
//
//	go run ./examples/wordcount [FILE...]
//
// counts the files ("-" is standard input) or a built-in sample on an embedded
// broker, and prints the most frequent words. With -brokers it reads topic -in
// and writes each word's count to topic -out until it is interrupted.
//
// With -commit postgres or -commit pebble the counts go to that database, in
// the same transactions as the offsets.
package main

import (
	"context"
	"strings"
	"unicode"

	"golang.org/x/text/unicode/norm"

	"github.com/penstock-go/penstock/examples/internal/demo"
	"github.com/penstock-go/penstock/serde"
	"github.com/penstock-go/penstock/stream"
)

func main() { demo.Main(run) }

func run(ctx context.Context) error {
	o, err := parseFlags()
	if err != nil {
		return err
	}
	defer o.Close()

	t := stream.NewTopology()
	totals := countWords(t.From(stream.NewTopic(o.In, serde.String, serde.String)))
	switch o.commit {
	case "kafka":
		totals.To(stream.NewTopic(o.Out, serde.String, serde.Int64))
	case "postgres":
		err = o.intoPostgres(ctx, totals)
	case "pebble":
		err = o.intoPebble(totals)
	}
	if err != nil {
		return err
	}

	if o.Embedded() {
		return o.runOnFiles(ctx, t)
	}
	return demo.Run(ctx, t, o.Config)
}

func countWords(lines stream.Stream[string, string]) stream.Table[string, int64] {
	words := lines.DropTombstones().FlatMap(splitWords)
	return words.GroupBy("by-word", func(_, word string) string { return word }).Count("totals")
}

func splitWords(_, line string, emit func(string)) error {
	for word := range strings.FieldsFuncSeq(line, isSeparator) {
		emit(norm.NFC.String(strings.ToLower(word)))
	}
	return nil
}

// A word is a run of letters, marks and digits.
func isSeparator(r rune) bool {
	return !unicode.IsLetter(r) && !unicode.IsMark(r) && !unicode.IsDigit(r)
}
