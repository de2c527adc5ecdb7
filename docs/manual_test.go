// The code of the README and of the pages in this folder, compiled and run.
package docs_test

import (
	"context"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/penstock-go/penstock/checkpoint"
	"github.com/penstock-go/penstock/checkpoint/postgres"
	"github.com/penstock-go/penstock/internal/testenv"
	"github.com/penstock-go/penstock/processor"
	"github.com/penstock-go/penstock/serde"
	"github.com/penstock-go/penstock/store"
	"github.com/penstock-go/penstock/stream"
	"github.com/penstock-go/penstock/stream/streamtest"
)

var (
	lines  = stream.NewTopic("lines", serde.String, serde.String)
	counts = stream.NewTopic("word-counts", serde.String, serde.Int64)
)

func wordCount() *stream.Topology {
	t := stream.NewTopology()
	words := stream.FlatMap(stream.From(t, lines), func(_, line string, emit func(string)) error {
		for word := range strings.FieldsSeq(line) {
			emit(word)
		}
		return nil
	})
	stream.GroupBy(words, "by-word", func(_, word string) string { return word }).Count("totals").To(counts)
	return t
}

func run(ctx context.Context, brokers []string) error {
	app, err := stream.NewApp(wordCount(), stream.Config{Name: "wordcount", Brokers: brokers})
	if err != nil {
		return err
	}
	return app.Run(ctx) // start more processes to share the work
}

func TestReadmeProgramCounts(t *testing.T) {
	t.Setenv("HOME", t.TempDir()) // the default state directory
	t.Setenv("XDG_CACHE_HOME", t.TempDir())
	t.Setenv(testenv.BrokersVar, "") // its names are fixed, so it needs a broker of its own
	brokers := testenv.Kafka(t)
	testenv.CreateTopic(t, brokers, "lines", 1)
	testenv.CreateTopic(t, brokers, "word-counts", 1)
	testenv.Produce(t, brokers, &kgo.Record{Topic: "lines", Value: []byte("ebb ebb")})

	ctx, stop := context.WithCancel(t.Context())
	done := make(chan error)
	go func() { done <- run(ctx, brokers) }()
	testenv.Eventually(t, time.Minute, "ebb to be counted twice", func() bool {
		got := testenv.ReadCommitted(t, brokers, "word-counts")
		return len(got) == 1 && string(got[0].Key) == "ebb" && got[0].Value[7] == 2
	})
	stop()
	if err := <-done; err != nil {
		t.Error(err)
	}
}

func TestWordCount(t *testing.T) {
	d := streamtest.New(t, wordCount(), stream.Config{}, 4)
	streamtest.Send(d, lines, "", "ebb flow ebb", time.Now())
	d.Crash(streamtest.CommitUnknown)
	if err := d.Drain(); err != nil {
		t.Fatal(err)
	}
	got := map[string]int64{}
	for _, r := range streamtest.Read(d, counts) {
		got[r.Key] = r.Value
	}
	if got["ebb"] != 2 || got["flow"] != 1 {
		t.Errorf("counts are %v", got)
	}
}

var highest = store.New("highest", serde.String, serde.Int64)

// records passes on each value that beats all before it for its key.
func records(s stream.Stream[string, int64]) stream.Stream[string, int64] {
	return stream.Process(s, "records", func() processor.Func[string, int64, int64] {
		return func(c *processor.Context[string, int64], r processor.Record[string, int64]) error {
			if best, ok := highest.Get(c, r.Key); !r.Tombstone && (!ok || r.Value > best) {
				highest.Put(c, r.Key, r.Value)
				c.Emit(r.Value)
			}
			return nil
		}
	}, highest)
}

func perMinute(clicks stream.Stream[string, int64]) {
	minutes := stream.Tumbling(time.Minute).Grace(10 * time.Second).Final()
	out := stream.NewTopic("clicks-per-minute", stream.WindowedCodec(serde.String, minutes), serde.Int64)
	stream.Window(clicks, minutes).Count("per-minute").To(out)
	clicks.Late().To(stream.NewTopic("late-clicks", serde.String, serde.Int64))
}

func owed(orders, payments stream.Stream[string, int64]) stream.Stream[string, int64] {
	span := stream.Within(10 * time.Minute).Grace(time.Minute)
	return stream.LeftJoin(orders, payments, "owed", span, func(price int64, paid *int64) (int64, error) {
		if paid == nil {
			return price, nil // no payment came
		}
		return price - *paid, nil
	})
}

// topology commits balances with the offsets of topic "amounts", and writes nothing to Kafka.
func topology(sink checkpoint.Sink[string, int64]) *stream.Topology {
	t := stream.NewTopology()
	amounts := stream.From(t, stream.NewTopic("amounts", serde.String, serde.Int64))
	amounts.Reduce("balances", func(a, b int64) int64 { return a + b }, store.Local()).Into("rows", sink)
	return t
}

func TestTopologiesOfTheManualAreValid(t *testing.T) {
	all := stream.NewTopology()
	from := func(name string) stream.Stream[string, int64] {
		return stream.From(all, stream.NewTopic(name, serde.String, serde.Int64))
	}
	perMinute(records(owed(from("orders"), from("payments"))))
	if _, err := all.Describe(); err != nil {
		t.Error(err)
	}
	if text, err := topology(postgres.Batch[string, int64](postgres.New(nil), nil)).Describe(); err != nil || strings.Contains(text, "kafka") {
		t.Errorf("the local store's stage is described as %q, %v", text, err)
	}
}
