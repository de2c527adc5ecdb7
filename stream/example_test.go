package stream_test

import (
	"context"
	"fmt"
	"log"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/penstock-go/penstock/processor"
	"github.com/penstock-go/penstock/serde"
	"github.com/penstock-go/penstock/store"
	"github.com/penstock-go/penstock/stream"
	"github.com/penstock-go/penstock/stream/streamtest"
)

var (
	lines    = stream.NewTopic("lines", serde.String, serde.String)
	counts   = stream.NewTopic("word-counts", serde.String, serde.Int64)
	payments = stream.NewTopic("payments", serde.String, serde.Int64)
	results  = stream.NewTopic("results", serde.String, serde.Int64)
)

// outsideTest lets an example use streamtest.
type outsideTest struct{ testing.TB }

func (outsideTest) Helper()                           {}
func (outsideTest) Fatal(args ...any)                 { log.Panic(args...) }
func (outsideTest) Fatalf(format string, args ...any) { log.Panicf(format, args...) }

// try sends keys and values in turn to one topic, and prints what reaches another.
func try[V, R any](t *stream.Topology, from stream.Topic[string, V], to stream.Topic[string, R], keys string, values ...V) {
	d := streamtest.New(outsideTest{}, t, stream.Config{}, 1)
	for i, key := range strings.Fields(keys) {
		streamtest.Send(d, from, key, values[i], time.Now())
	}
	if err := d.Drain(); err != nil {
		fmt.Println(err)
	}
	for _, r := range streamtest.Read(d, to) {
		fmt.Println(r.Key, r.Value)
	}
}

// pay runs t on three payments: ann 5, bob 120 and ann 30.
func pay(t *stream.Topology) { try(t, payments, results, "ann bob ann", 5, 120, 30) }

func Example() {
	t := stream.NewTopology()
	words := stream.FlatMap(stream.From(t, lines), func(_, line string, emit func(string)) error {
		for w := range strings.FieldsSeq(line) {
			emit(w)
		}
		return nil
	})
	totals := stream.GroupBy(words, "by-word", func(_, w string) string { return w }).Count("totals")
	totals.To(counts)

	try(t, lines, counts, "1 2", "to be or", "not to be")
	// Output:
	// to 2
	// be 2
	// or 1
	// not 1
}

func ExampleNewApp() {
	t := stream.NewTopology()
	stream.From(t, payments).Count("payments-made").To(results)

	app, err := stream.NewApp(t, stream.Config{Name: "billing", Brokers: []string{"localhost:9092"}})
	if err != nil {
		log.Fatal(err)
	}
	if err := app.Run(context.Background()); err != nil {
		log.Fatal(err)
	}
}

func ExampleStream_Filter() {
	t := stream.NewTopology()
	stream.From(t, payments).Filter(func(_ string, cents int64) bool { return cents >= 100 }).To(results)
	pay(t)
	// Output: bob 120
}

func ExampleStream_Split() {
	t := stream.NewTopology()
	large, small := stream.From(t, payments).Split(func(_ string, cents int64) bool { return cents >= 100 })
	large.To(stream.NewTopic("reviews", serde.String, serde.Int64))
	small.To(results)
	pay(t)
	// Output:
	// ann 5
	// ann 30
}

func ExampleStream_Merge() {
	t := stream.NewTopology()
	large, small := stream.From(t, payments).Split(func(_ string, cents int64) bool { return cents >= 100 })
	afterFee := stream.Map(large, func(_ string, cents int64) (int64, error) { return cents - 2, nil })
	small.Merge(afterFee).To(results)
	pay(t)
	// Output:
	// ann 5
	// bob 118
	// ann 30
}

func ExampleStream_Peek() {
	t := stream.NewTopology()
	stream.From(t, payments).Peek(func(r processor.Record[string, int64]) { fmt.Println(r.Source) }).To(results)
	try(t, payments, results, "ann", 5)
	// Output:
	// topic "payments" partition 0 offset 0
	// ann 5
}

func ExampleStream_DropTombstones() {
	t := stream.NewTopology()
	balances := stream.Map(stream.From(t, payments), func(_ string, cents int64) (int64, error) {
		if cents == 0 {
			return 0, stream.Delete
		}
		return cents, nil
	})
	balances.DropTombstones().To(results)
	try(t, payments, results, "ann bob", 0, 7)
	// Output: bob 7
}

func ExampleMap() {
	t := stream.NewTopology()
	stream.Map(stream.From(t, lines), func(_, line string) (int64, error) {
		if strings.HasPrefix(line, "#") {
			return 0, stream.Skip
		}
		return strconv.ParseInt(line, 10, 64)
	}).To(results)
	try(t, lines, results, "ann bob", "# no amount", "42")
	// Output: bob 42
}

func ExampleFlatMap() {
	t := stream.NewTopology()
	stream.FlatMap(stream.From(t, payments), func(_ string, cents int64, emit func(int64)) error {
		for ; cents > 0; cents -= 50 {
			emit(min(cents, 50))
		}
		return nil
	}).To(results)
	try(t, payments, results, "bob", 120)
	// Output:
	// bob 50
	// bob 50
	// bob 20
}

func ExampleMapKey() {
	t := stream.NewTopology()
	stream.MapKey(stream.From(t, payments), "by-name", strings.ToLower).Count("payments-made").To(results)
	try(t, payments, results, "Ann ANN", 5, 30)
	// Output: ann 2
}

func ExampleGroupBy() {
	t := stream.NewTopology()
	bySize := stream.GroupBy(stream.From(t, payments), "by-size", func(_ string, cents int64) string {
		if cents >= 100 {
			return "large"
		}
		return "small"
	})
	bySize.Count("sizes").To(results)
	pay(t)
	// Output:
	// small 2
	// large 1
}

func ExampleStream_Repartition() {
	t := stream.NewTopology()
	stream.From(t, payments).Repartition("wide", 12).Peek(func(r processor.Record[string, int64]) {
		fmt.Println(r.Source.Topic, r.Source.Partition)
	}).To(results)
	try(t, payments, results, "abc", 5)
	// Output:
	// test-wide-repartition 3
	// abc 5
}

func ExampleStream_Count() {
	t := stream.NewTopology()
	stream.From(t, payments).Count("payments-made").To(results)
	pay(t)
	// Output:
	// ann 2
	// bob 1
}

func ExampleStream_Reduce() {
	t := stream.NewTopology()
	stream.From(t, payments).Reduce("spent", func(a, b int64) int64 { return a + b }).To(results)
	pay(t)
	// Output:
	// ann 35
	// bob 120
}

func ExampleAggregate() {
	type mean struct{ Sum, N int64 }
	t := stream.NewTopology()
	means := stream.Aggregate(stream.From(t, payments), "means",
		func(m mean, cents int64) (mean, error) { return mean{m.Sum + cents, m.N + 1}, nil },
		func(a, b mean) mean { return mean{a.Sum + b.Sum, a.N + b.N} })
	stream.Map(means.Stream(), func(_ string, m mean) (int64, error) { return m.Sum / m.N, nil }).To(results)
	pay(t)
	// Output:
	// ann 17
	// bob 120
}

func ExampleProcess() {
	paid := store.New("paid", serde.String, serde.Bool)
	t := stream.NewTopology()
	stream.Process(stream.From(t, payments), "first-payments", func() processor.Func[string, int64, int64] {
		return func(c *processor.Context[string, int64], r processor.Record[string, int64]) error {
			if _, before := paid.Get(c, r.Key); !before {
				paid.Put(c, r.Key, true)
				c.Emit(r.Value)
			}
			return nil
		}
	}, paid).To(results)
	pay(t)
	// Output:
	// ann 5
	// bob 120
}

func ExampleTopology_Describe() {
	t := stream.NewTopology()
	stream.MapKey(stream.From(t, payments), "by-name", strings.ToLower).Count("totals").To(results)
	plan, err := t.Describe()
	if err != nil {
		log.Fatal(err)
	}
	fmt.Print(plan)
	// Output:
	// stage 1, commits to kafka
	//   1. read payments
	//   2. MapKey by-name
	//   3. combine into <app>-by-name-totals-repartition [string int64 partial]
	// stage 2, commits to kafka
	//   1. read <app>-by-name-totals-repartition [string int64 partial]
	//   2. Count totals; store totals [string int64], logged to <app>-totals-changelog
	//   3. write results
}
