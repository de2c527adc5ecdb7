// Worker runs a copy or a count for the tests that kill processes. It takes the
// flags of the examples, and logs at debug level.
package main

import (
	"context"
	"flag"
	"log"
	"log/slog"
	"os"
	"os/signal"
	"strings"
	"syscall"

	"github.com/penstock-go/penstock/serde"
	"github.com/penstock-go/penstock/stream"
)

func main() {
	c := stream.Config{Logger: slog.New(slog.NewTextHandler(os.Stderr, &slog.HandlerOptions{Level: slog.LevelDebug}))}
	flag.StringVar(&c.Name, "app", "", "the app's name")
	flag.StringVar(&c.StateDir, "state-dir", "", "the state directory")
	properties := map[string]string{}
	flag.Func("X", "a property, as name=value", func(setting string) error {
		name, value, _ := strings.Cut(setting, "=")
		properties[name] = value
		return nil
	})
	brokers := flag.String("brokers", "", "the brokers")
	in, out := flag.String("in", "", "the input"), flag.String("out", "", "the output")
	count := flag.Bool("count", false, "count the records of each key, and don't copy them")
	flag.Parse()
	c.Brokers = strings.Split(*brokers, ",")
	if err := c.Apply(properties); err != nil {
		log.Fatal(err)
	}

	t := stream.NewTopology()
	records := t.From(stream.NewTopic(*in, serde.String, serde.String))
	if *count {
		records.Count("totals").To(stream.NewTopic(*out, serde.String, serde.Int64))
	} else {
		records.To(stream.NewTopic(*out, serde.String, serde.String))
	}
	app, err := stream.NewApp(t, c)
	if err != nil {
		log.Fatal(err)
	}
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM)
	err = app.Run(ctx)
	if stop(); err != nil {
		log.Fatal(err)
	}
}
