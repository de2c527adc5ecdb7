package stream_test

import (
	"context"
	"fmt"
	"hash/crc32"
	"log"
	"strconv"
	"strings"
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
type outsideTest struct{}

func (outsideTest) Helper()                           {}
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

func ExampleStream_Into() {
	t := stream.NewTopology()
	// A real sink comes from checkpoint/postgres or checkpoint/pebblesink.
	stream.From(t, payments).Into("ledger", sink[int64]{"bank"})

	d := streamtest.New(outsideTest{}, t, stream.Config{}, 1)
	streamtest.Send(d, payments, "ann", 5, time.Now())
	if err := d.Drain(); err != nil {
		log.Fatal(err)
	}
	for _, r := range streamtest.Sunk[string, int64](d, "ledger") {
		fmt.Println(r.Key, r.Value)
	}
	// Output: ann 5
}

func ExampleStream_WithCodecs() {
	t := stream.NewTopology()
	stream.From(t, payments).WithCodecs(nil, serde.JSON[int64]()).Table("last-payments").To(results)
	plan, err := t.Describe()
	if err != nil {
		log.Fatal(err)
	}
	fmt.Print(plan)
	// Output:
	// stage 1, commits to kafka
	//   1. read payments
	//   2. Table last-payments; store last-payments [string json], logged to <app>-last-payments-changelog
	//   3. write results
}

func ExampleTopic_WithPartitioner() {
	// This is how librdkafka places keys by default.
	byCRC := results.WithPartitioner(func(key []byte, n int32) int32 { return int32(crc32.ChecksumIEEE(key) % uint32(n)) })
	fmt.Println(results.Partition([]byte("abc"), 12), byCRC.Partition([]byte("abc"), 12))
	// Output: 3 6
}

func ExampleTopic_WithTime() {
	logins := stream.NewTopic("logins", serde.String, serde.Int64).
		WithTime(func(_ string, seconds int64) time.Time { return time.Unix(seconds, 0) })
	t := stream.NewTopology()
	stream.From(t, logins).Peek(func(r processor.Record[string, int64]) { fmt.Println(r.Time) }).To(results)
	try(t, logins, results, "ann", 1714564800)
	// Output:
	// 2024-05-01 12:00:00 +0000 UTC
	// ann 1714564800
}

var orders = stream.NewTopic("orders", serde.String, serde.Int64)

// timed is a record that is sent some minutes past noon.
type timed struct {
	topic  stream.Topic[string, int64]
	key    string
	cents  int64
	minute int
}

// play sends records, lets an hour pass, and prints what has reached a topic.
func play[K, V any](t *stream.Topology, to stream.Topic[K, V], records ...timed) {
	d := streamtest.New(outsideTest{}, t, stream.Config{}, 1)
	for _, r := range records {
		streamtest.Send(d, r.topic, r.key, r.cents, noon.Add(time.Duration(r.minute)*time.Minute))
	}
	if err := d.Advance(processor.EventTime, time.Hour); err != nil {
		fmt.Println(err)
	}
	for _, r := range streamtest.Read(d, to) {
		if w, ok := any(r.Key).(stream.Windowed[string]); ok {
			fmt.Println(w.Key, w.Start.Format("15:04"), w.End.Format("15:04"), r.Value)
		} else {
			fmt.Println(r.Time.Format("15:04"), r.Key, r.Value)
		}
	}
}

// annPays is payments of 5 at 12:01, 30 at 12:04 and 100 at 12:12.
var annPays = []timed{{payments, "ann", 5, 1}, {payments, "ann", 30, 4}, {payments, "ann", 100, 12}}

// spend prints the sums of annPays in some windows.
func spend(w stream.Windows) {
	spent := stream.NewTopic("spent", stream.WindowedCodec(serde.String, w), serde.Int64)
	t := stream.NewTopology()
	stream.Window(stream.From(t, payments), w).Reduce("spent", func(a, b int64) int64 { return a + b }).To(spent)
	play(t, spent, annPays...)
}

func ExampleWindow() {
	windows := stream.Tumbling(10 * time.Minute).Grace(time.Minute).Final()
	made := stream.NewTopic("payments-made", stream.WindowedCodec(serde.String, windows), serde.Int64)

	t := stream.NewTopology()
	stream.Window(stream.From(t, payments), windows).Count("made").To(made)
	play(t, made, annPays...)
	// Output:
	// ann 12:00 12:10 2
	// ann 12:10 12:20 1
}

func ExampleHopping() {
	spend(stream.Hopping(20*time.Minute, 10*time.Minute).Final())
	// Output:
	// ann 11:50 12:10 35
	// ann 12:00 12:20 135
	// ann 12:10 12:30 100
}

func ExampleSliding() {
	spend(stream.Sliding(5 * time.Minute).Final())
	// Output:
	// ann 11:56 12:01 5
	// ann 11:59 12:04 35
	// ann 12:01 12:06 30
	// ann 12:07 12:12 100
}

func ExampleSessions() {
	spend(stream.Sessions(5 * time.Minute).Final())
	// Output:
	// ann 12:01 12:04 35
	// ann 12:12 12:12 100
}

func ExampleStream_Late() {
	t := stream.NewTopology()
	paid := stream.From(t, payments)
	stream.Window(paid, stream.Tumbling(10*time.Minute)).Count("made")
	paid.Late().To(results)
	play(t, results, timed{payments, "ann", 5, 12}, timed{payments, "bob", 120, 9})
	// Output: 12:09 bob 120
}

func ExampleStream_Distinct() {
	t := stream.NewTopology()
	stream.From(t, payments).Distinct("once", 10*time.Minute).To(results)
	play(t, results, annPays...)
	// Output:
	// 12:01 ann 5
	// 12:12 ann 100
}

// trade is an order that is paid, one that is not, and a payment for no order.
var trade = []timed{{orders, "ann", 50, 0}, {orders, "bob", 70, 1}, {payments, "ann", 45, 3}, {payments, "eve", 9, 4}}

func ExampleJoin() {
	t := stream.NewTopology()
	stream.Join(stream.From(t, orders), stream.From(t, payments), "owed", stream.Within(10*time.Minute),
		func(price, paid int64) (int64, error) { return price - paid, nil }).To(results)
	play(t, results, trade...)
	// Output: 12:03 ann 5
}

func ExampleLeftJoin() {
	t := stream.NewTopology()
	stream.LeftJoin(stream.From(t, orders), stream.From(t, payments), "owed", stream.Within(10*time.Minute).Grace(time.Minute),
		func(price int64, paid *int64) (int64, error) {
			if paid == nil {
				return price, nil
			}
			return price - *paid, nil
		}).To(results)
	play(t, results, trade...)
	// Output:
	// 12:03 ann 5
	// 12:01 bob 70
}

func ExampleOuterJoin() {
	t := stream.NewTopology()
	stream.OuterJoin(stream.From(t, orders), stream.From(t, payments), "strays", stream.Within(10*time.Minute),
		func(price, paid *int64) (string, error) {
			switch {
			case paid == nil:
				return "never paid", nil
			case price == nil:
				return "never ordered", nil
			}
			return "", stream.Skip
		}).To(lines)
	play(t, lines, trade...)
	// Output:
	// 12:01 bob never paid
	// 12:04 eve never ordered
}

func ExampleStream_Table() {
	t := stream.NewTopology()
	stream.From(t, payments).Table("last-payments").To(results)
	pay(t)
	// Output:
	// ann 30
	// bob 120
}

func ExampleLookup() {
	fees := stream.NewTopic("fees", serde.String, serde.Int64)
	t := stream.NewTopology()
	stream.Lookup(stream.From(t, payments), stream.From(t, fees).Table("fees"), "net", func(cents int64, fee *int64) (int64, error) {
		if fee == nil {
			return cents, nil
		}
		return cents - *fee, nil
	}).To(results)
	play(t, results, append(annPays, timed{fees, "ann", 1, 4}, timed{fees, "ann", 2, 10})...)
	// Output:
	// 12:01 ann 5
	// 12:04 ann 29
	// 12:12 ann 98
}

// reminder speaks up when a customer has not paid for five minutes.
type reminder struct{}

func (reminder) Process(c *processor.Context[string, string], r processor.Record[string, int64]) error {
	c.SetTimer(r.Key, "quiet", processor.EventTime, r.Time.Add(5*time.Minute))
	return nil
}

func (reminder) OnTimer(c *processor.Context[string, string], t processor.Timer[string]) error {
	c.Emit("is " + t.Name)
	return nil
}

func ExampleProcess_timers() {
	t := stream.NewTopology()
	stream.Process(stream.From(t, payments), "reminders", func() reminder { return reminder{} }).To(lines)
	play(t, lines, timed{payments, "ann", 5, 1}, timed{payments, "bob", 120, 2}, timed{payments, "ann", 30, 4})
	// Output:
	// 12:07 bob is quiet
	// 12:09 ann is quiet
}
