// Localindex keeps a search index in Pebble, over the partitions of a topic
// that it is given by hand. It writes nothing to Kafka.
//
//	go run ./examples/localindex [-partitions 0,1] [-search WORDS] [FILE...]
//
// indexes the files ("-" is standard input) or a built-in sample through an
// embedded broker, and prints the documents that have all the words. Each line
// is "ID: TEXT". A later line replaces the document, and "ID:" deletes it.
//
// With -brokers it follows topic -in, whose keys are ids and whose values are
// texts, until it is interrupted, and answers GET /?q=WORDS at -listen.
//
// Each answer says which partitions are current. One that is no longer listed
// in -partitions stays in the index, is left out of answers, and goes on from
// its offset when it is listed again.
package main

import (
	"bytes"
	"context"
	_ "embed"
	"errors"
	"flag"
	"fmt"
	"os"
	"strconv"
	"strings"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/penstock-go/penstock/checkpoint/pebblesink"
	"github.com/penstock-go/penstock/examples/internal/demo"
	"github.com/penstock-go/penstock/serde"
	"github.com/penstock-go/penstock/stream"
)

//go:embed sample.txt
var sample string

func main() { demo.Main(run) }

func run(ctx context.Context) error {
	f := demo.NewFlags("localindex", "documents", "")
	flag.Func("partitions", "index the partitions `N,...` (default: all of the embedded broker's; needed with -brokers)", func(list string) error {
		for number := range strings.SplitSeq(list, ",") {
			p, err := strconv.ParseUint(strings.TrimSpace(number), 10, 31)
			if err != nil {
				return fmt.Errorf("%q is not a partition's number", number)
			}
			f.Config.Partitions = append(f.Config.Partitions, int32(p))
		}
		return nil
	})
	query := flag.String("search", "water wheel", "without -brokers, search for `WORDS`")
	address := flag.String("listen", "127.0.0.1:0", "with -brokers, answer searches at `HOST:PORT`")
	if err := f.Parse("[FILE...]"); err != nil {
		return err
	}
	if f.Config.Partitions == nil {
		if !f.Embedded() {
			return errors.New("-brokers needs -partitions, such as -partitions 0,1")
		}
		for p := range int32(demo.Partitions) {
			f.Config.Partitions = append(f.Config.Partitions, p)
		}
	}
	defer f.Close()
	db, err := f.OpenPebble()
	if err != nil {
		return err
	}

	x := index{db: db, offsets: pebblesink.New(db, []byte("penstock/")), app: f.Config.Name, topic: f.In}
	t := stream.NewTopology()
	t.From(stream.NewTopic(f.In, serde.String, serde.String)).Into("index", pebblesink.Batch(x.offsets, update))

	if f.Embedded() {
		return f.RunEmbedded(ctx, t, documents(f), func(app *stream.App) error { return x.answer(os.Stdout, app, *query) })
	}
	app, err := demo.NewApp(t, f.Config)
	if err != nil {
		return err
	}
	return serve(ctx, *address, app, x)
}

// documents sends the lines of the files.
func documents(f *demo.Flags) demo.Feed {
	return func(ctx context.Context, send func(*kgo.Record)) error {
		var malformed error
		err := demo.ReadLines(ctx, f.Args, sample, func(line []byte) {
			id, text, ok := bytes.Cut(line, []byte(":"))
			if id = bytes.TrimSpace(id); ok && len(id) > 0 {
				send(&kgo.Record{Topic: f.In, Key: id, Value: bytes.TrimSpace(text)}) // no text gives nil, a tombstone
			} else if malformed == nil {
				malformed = fmt.Errorf("the line %.60q does not have the form ID: TEXT", line)
			}
		})
		return errors.Join(err, malformed)
	}
}
