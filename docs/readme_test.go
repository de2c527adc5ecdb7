// The manual's code that is in no example, and checks of its pages.
package docs_test

import (
	"context"
	"log"
	"os"
	"os/signal"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/penstock-go/penstock/internal/testenv"
	"github.com/penstock-go/penstock/serde"
	"github.com/penstock-go/penstock/stream"
)

var (
	lines  = stream.NewTopic("lines", serde.String, serde.String)
	counts = stream.NewTopic("word-counts", serde.String, serde.Int64)
)

func wordCount() *stream.Topology {
	t := stream.NewTopology()
	t.From(lines).
		FlatMap(func(_, line string, emit func(string)) error {
			for word := range strings.FieldsSeq(line) {
				emit(word)
			}
			return nil
		}).
		GroupBy("by-word", func(_, word string) string { return word }).
		Count("totals").
		To(counts)
	return t
}

func main() {
	app, err := stream.NewApp(wordCount(), stream.Config{Name: "wordcount", Brokers: os.Args[1:]})
	if err != nil {
		log.Fatal(err)
	}
	ctx, _ := signal.NotifyContext(context.Background(), os.Interrupt)
	if err := app.Run(ctx); err != nil {
		log.Fatal(err)
	}
}

func TestReadmeProgramCounts(t *testing.T) {
	t.Setenv("HOME", t.TempDir()) // the default state directory
	t.Setenv("XDG_CACHE_HOME", t.TempDir())
	t.Setenv(testenv.BrokersVar, "") // its names are fixed, so it needs a broker of its own
	brokers := testenv.Kafka(t)
	testenv.CreateTopic(t, brokers, "lines", 1)
	testenv.CreateTopic(t, brokers, "word-counts", 1)
	testenv.Produce(t, brokers, &kgo.Record{Topic: "lines", Value: []byte("ebb ebb")})

	defer func(args []string) { os.Args = args }(os.Args)
	os.Args = append([]string{"wordcount"}, brokers...)
	done := make(chan struct{})
	go func() {
		defer close(done)
		main()
	}()
	testenv.Eventually(t, time.Minute, "ebb to be counted twice", func() bool {
		got := testenv.ReadCommitted(t, brokers, "word-counts")
		return len(got) == 1 && string(got[0].Key) == "ebb" && got[0].Value[7] == 2
	})
	if err := syscall.Kill(os.Getpid(), syscall.SIGINT); err != nil {
		t.Fatal(err)
	}
	<-done
}
