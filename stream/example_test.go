// The examples share one file with their helpers, so that go doc can show each as
// a whole program.

package stream_test

import (
	"context"
	"errors"
	"fmt"
	"hash/crc32"
	"log"
	"strconv"
	"strings"
	"time"

	"github.com/penstock-go/penstock/checkpoint/postgres"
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
	orders   = stream.NewTopic("orders", serde.String, serde.Int64)
	balances = stream.NewTopic("balances", serde.String, serde.Int64)
	limits   = stream.NewTopic("limits", serde.String, serde.Int64)

	noon = time.Date(2024, 5, 1, 12, 0, 0, 0, time.UTC)
)

// try sends keys and values in turn to one topic, and prints what reaches another.
func try[V, R any](t *stream.Topology, from stream.Topic[string, V], to stream.Topic[string, R], keys string, values ...V) {
	d := streamtest.New(nil, t, stream.Config{}, 1)
	for i, key := range strings.Fields(keys) {
		d.Send(from, key, values[i], time.Now())
	}
	if err := d.Drain(); err != nil {
		fmt.Println(err)
	}
	for _, r := range d.Read(to) {
		fmt.Println(r.Key, r.Value)
	}
}

// pay runs t on three payments: ann 5, bob 120 and ann 30.
func pay(t *stream.Topology) { try(t, payments, results, "ann bob ann", 5, 120, 30) }

func Example() {
	t := stream.NewTopology()
	words := t.From(lines).FlatMap(func(_, line string, emit func(string)) error {
		for w := range strings.FieldsSeq(line) {
			emit(w)
		}
		return nil
	})
	totals := words.GroupBy("by-word", func(_, w string) string { return w }).Count("totals")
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
	t.From(payments).Count("payments-made").To(results)

	app, err := stream.NewApp(t, stream.Config{Name: "billing", Brokers: []string{"localhost:9092"}})
	if err != nil {
		log.Fatal(err)
	}
	if err := app.Run(context.Background()); err != nil {
		log.Fatal(err)
	}
}

func ExampleConfig_Apply() {
	config := stream.Config{Name: "billing"}
	err := config.Apply(map[string]string{"bootstrap.servers": "kafka-1:9092,kafka-2:9092", "commit.interval.ms": "250"})
	fmt.Println(config.Brokers, config.CommitInterval, err)
	// Output: [kafka-1:9092 kafka-2:9092] 250ms <nil>
}

func ExampleDeadLetters() {
	t := stream.NewTopology()
	t.From(lines).Map(func(_, line string) (int64, error) { return strconv.ParseInt(line, 10, 64) }).To(results)

	badNumber := func(e *processor.Error) bool { return errors.Is(e, strconv.ErrSyntax) }
	d := streamtest.New(nil, t, stream.Config{DeadLetters: stream.DeadLetters{Accept: badNumber}}, 1)
	d.Send(lines, "ann", "five", noon)
	d.Send(lines, "bob", "120", noon)
	fmt.Println(d.Drain(), d.Read(results)[0].Value)
	for _, letter := range d.DeadLetters() {
		fmt.Printf("%v: %s\n", letter.Position, letter.Value)
	}
	// Output:
	// <nil> 120
	// topic "lines" partition 0 offset 0: five
}

func ExampleTopology_From() {
	t := stream.NewTopology()
	t.From(payments).To(results)
	pay(t)
	// Output:
	// ann 5
	// bob 120
	// ann 30
}

// Each topic has its own codecs, so this turns Java's longs into JSON.
func ExampleStream_To() {
	readable := stream.NewTopic("readable", serde.String, serde.JSON[int64]())
	t := stream.NewTopology()
	t.From(payments).To(readable)
	try(t, payments, stream.NewTopic("readable", serde.String, serde.String), "ann", 5)
	// Output: ann 5
}

func ExampleStream_Filter() {
	t := stream.NewTopology()
	t.From(payments).Filter(func(_ string, cents int64) bool { return cents >= 100 }).To(results)
	pay(t)
	// Output: bob 120
}

func ExampleStream_Split() {
	t := stream.NewTopology()
	large, small := t.From(payments).Split(func(_ string, cents int64) bool { return cents >= 100 })
	large.To(stream.NewTopic("reviews", serde.String, serde.Int64))
	small.To(results)
	pay(t)
	// Output:
	// ann 5
	// ann 30
}

func ExampleStream_Merge() {
	t := stream.NewTopology()
	large, small := t.From(payments).Split(func(_ string, cents int64) bool { return cents >= 100 })
	afterFee := large.Map(func(_ string, cents int64) (int64, error) { return cents - 2, nil })
	small.Merge(afterFee).To(results)
	pay(t)
	// Output:
	// ann 5
	// bob 118
	// ann 30
}

func ExampleStream_Peek() {
	t := stream.NewTopology()
	t.From(payments).Peek(func(r processor.Record[string, int64]) { fmt.Println(r.Source) }).To(results)
	try(t, payments, results, "ann", 5)
	// Output:
	// topic "payments" partition 0 offset 0
	// ann 5
}

func ExampleStream_DropTombstones() {
	t := stream.NewTopology()
	balances := t.From(payments).Map(func(_ string, cents int64) (int64, error) {
		if cents == 0 {
			return 0, stream.Delete
		}
		return cents, nil
	})
	balances.DropTombstones().To(results)
	try(t, payments, results, "ann bob", 0, 7)
	// Output: bob 7
}

func ExampleStream_Map() {
	t := stream.NewTopology()
	t.From(lines).Map(func(_, line string) (int64, error) {
		if strings.HasPrefix(line, "#") {
			return 0, stream.Skip
		}
		return strconv.ParseInt(line, 10, 64)
	}).To(results)
	try(t, lines, results, "ann bob", "# no amount", "42")
	// Output: bob 42
}

func ExampleStream_FlatMap() {
	t := stream.NewTopology()
	t.From(payments).FlatMap(func(_ string, cents int64, emit func(int64)) error {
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

func ExampleStream_Async() {
	// A payment service makes one charge for each key, however often it is asked.
	charge := func(_ context.Context, key string, cents int64) (string, error) {
		return fmt.Sprintf("charged %d under a key of %d digits", cents, len(key)), nil
	}

	t := stream.NewTopology()
	receipts := t.From(payments).Async("charge", 500, func(ctx context.Context, _ string, cents int64) (string, error) {
		return charge(ctx, stream.IdempotencyKey(ctx), cents)
	}, stream.PerKey(), stream.CallTimeout(5*time.Second))
	receipts.To(lines)
	try(t, payments, lines, "ann", 5)
	// Output: ann charged 5 under a key of 32 digits
}

func ExampleStream_MapKey() {
	t := stream.NewTopology()
	t.From(payments).MapKey("by-name", strings.ToLower).Count("payments-made").To(results)
	try(t, payments, results, "Ann ANN", 5, 30)
	// Output: ann 2
}

func ExampleStream_GroupBy() {
	t := stream.NewTopology()
	bySize := t.From(payments).GroupBy("by-size", func(_ string, cents int64) string {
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
	t.From(payments).Repartition("wide", 12).Peek(func(r processor.Record[string, int64]) {
		fmt.Println(r.Source.Topic, r.Source.Partition)
	}).To(results)
	try(t, payments, results, "abc", 5)
	// Output:
	// test-wide-repartition 3
	// abc 5
}

func ExampleStream_Count() {
	t := stream.NewTopology()
	t.From(payments).Count("payments-made").To(results)
	pay(t)
	// Output:
	// ann 2
	// bob 1
}

func ExampleStream_Reduce() {
	t := stream.NewTopology()
	t.From(payments).Reduce("spent", func(a, b int64) int64 { return a + b }).To(results)
	pay(t)
	// Output:
	// ann 35
	// bob 120
}

func ExampleStream_Aggregate() {
	type mean struct{ Sum, N int64 }
	t := stream.NewTopology()
	means := t.From(payments).Aggregate("means",
		func(m mean, cents int64) (mean, error) { return mean{m.Sum + cents, m.N + 1}, nil },
		func(a, b mean) mean { return mean{a.Sum + b.Sum, a.N + b.N} })
	means.Stream().Map(func(_ string, m mean) (int64, error) { return m.Sum / m.N, nil }).To(results)
	pay(t)
	// Output:
	// ann 17
	// bob 120
}

func ExampleStream_Process() {
	t := stream.NewTopology()
	highest := store.New("highest", serde.String, serde.Int64)

	// This passes on each payment that beats all before it for its key.
	records := t.From(payments).Process("records", func() processor.Func[string, int64, int64] {
		return func(c *processor.Context[string, int64], r processor.Record[string, int64]) error {
			if best, ok := highest.Get(c, r.Key); !r.Tombstone && (!ok || r.Value > best) {
				highest.Put(c, r.Key, r.Value)
				c.Emit(r.Value)
			}
			return nil
		}
	}, highest)
	records.To(results)
	try(t, payments, results, "ann ann ann", 30, 5, 100)
	// Output:
	// ann 30
	// ann 100
}

// A customer's payments are held until one of 100 or more comes.
func ExampleStream_Process_range() {
	held := store.New("held", serde.String, serde.Int64)
	t := stream.NewTopology()
	t.From(payments).Process("hold", func() processor.Func[string, int64, int64] {
		return func(c *processor.Context[string, int64], r processor.Record[string, int64]) error {
			held.Put(c, fmt.Sprintf("%s/%019d", r.Key, r.Source.Offset), r.Value)
			if r.Value < 100 {
				return nil
			}
			for key, cents := range held.Range(c, new(r.Key+"/"), new(r.Key+"0")) { // "0" follows "/"
				held.Delete(c, key)
				c.Emit(cents)
			}
			return nil
		}
	}, held).To(results)
	try(t, payments, results, "ann bob ann ann", 5, 7, 100, 200)
	// Output:
	// ann 5
	// ann 100
	// ann 200
}

func ExampleTopology_Describe() {
	t := stream.NewTopology()
	t.From(payments).MapKey("by-name", strings.ToLower).Count("totals").To(results)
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
	type entry struct {
		Account string `db:"account"`
		Cents   int64  `db:"cents"`
	}
	db := postgres.New(nil) // an app gives it a pool, and a test needs none
	ledger := postgres.Append(db, "ledger", func(account string, cents int64) (entry, error) { return entry{account, cents}, nil })

	t := stream.NewTopology()
	t.From(payments).Into("ledger", ledger)
	for _, r := range run(t, annPays...).Sunk[string, int64]("ledger") {
		fmt.Println(r.Key, r.Value)
	}
	// Output:
	// ann 5
	// ann 30
	// ann 100
}

func ExampleTable_Into() {
	type id struct {
		Account string `db:"account"`
	}
	type row struct {
		Cents int64 `db:"cents"`
	}
	db := postgres.New(nil) // an app gives it a pool, and a test needs none
	sink := postgres.Upsert(db, "balances", func(account string) id { return id{account} }, func(cents int64) (row, error) { return row{cents}, nil })

	t := stream.NewTopology()
	// The balances commit with the offsets of the payments, and nothing is written to Kafka.
	t.From(payments).Reduce("balances", func(a, b int64) int64 { return a + b }, store.Local()).Into("rows", sink)

	plan, _ := t.Describe()
	fmt.Println(strings.Contains(plan, "commits to postgres"), strings.Contains(plan, "kafka"))
	for _, r := range run(t, annPays...).Sunk[string, int64]("rows") {
		fmt.Println(r.Key, r.Value)
	}
	// Output:
	// true false
	// ann 135
}

func ExampleStream_WithCodecs() {
	t := stream.NewTopology()
	t.From(payments).WithCodecs(nil, serde.JSON[int64]()).Table("last-payments").To(results)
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
	t.From(logins).Peek(func(r processor.Record[string, int64]) { fmt.Println(r.Time) }).To(results)
	try(t, logins, results, "ann", 1714564800)
	// Output:
	// 2024-05-01 12:00:00 +0000 UTC
	// ann 1714564800
}

// timed is a record that is sent some minutes past noon.
type timed struct {
	topic  stream.Topic[string, int64]
	key    string
	cents  int64
	minute int
}

// run sends records, and processes them.
func run(t *stream.Topology, records ...timed) *streamtest.Driver {
	d := streamtest.New(nil, t, stream.Config{}, 1)
	for _, r := range records {
		d.Send(r.topic, r.key, r.cents, noon.Add(time.Duration(r.minute)*time.Minute))
	}
	if err := d.Drain(); err != nil {
		fmt.Println(err)
	}
	return d
}

// play runs records, lets an hour pass, and prints what has reached a topic.
func play[K, V any](t *stream.Topology, to stream.Topic[K, V], records ...timed) {
	d := run(t, records...)
	if err := d.Advance(processor.EventTime, time.Hour); err != nil {
		fmt.Println(err)
	}
	for _, r := range d.Read(to) {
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
	t.From(payments).Window(w).Reduce("spent", func(a, b int64) int64 { return a + b }).To(spent)
	play(t, spent, annPays...)
}

func ExampleStream_Window() {
	windows := stream.Tumbling(10 * time.Minute).Grace(time.Minute).Final()
	made := stream.NewTopic("payments-made", stream.WindowedCodec(serde.String, windows), serde.Int64)

	t := stream.NewTopology()
	t.From(payments).Window(windows).Count("made").To(made)
	play(t, made, annPays...)
	// Output:
	// ann 12:00 12:10 2
	// ann 12:10 12:20 1
}

func ExampleGrouped_Count() {
	windows := stream.Sessions(5 * time.Minute).Final()
	visits := stream.NewTopic("visits", stream.WindowedCodec(serde.String, windows), serde.Int64)
	t := stream.NewTopology()
	t.From(payments).Window(windows).Count("per-visit").To(visits)
	play(t, visits, annPays...)
	// Output:
	// ann 12:01 12:04 2
	// ann 12:12 12:12 1
}

func ExampleGrouped_Reduce() {
	windows := stream.Tumbling(10 * time.Minute).Final()
	largest := stream.NewTopic("largest", stream.WindowedCodec(serde.String, windows), serde.Int64)
	t := stream.NewTopology()
	t.From(payments).Window(windows).Reduce("max", func(a, b int64) int64 { return max(a, b) }).To(largest)
	play(t, largest, annPays...)
	// Output:
	// ann 12:00 12:10 30
	// ann 12:10 12:20 100
}

func ExampleGrouped_Aggregate() {
	windows := stream.Tumbling(10 * time.Minute).Final()
	statements := stream.NewTopic("statements", stream.WindowedCodec(serde.String, windows), serde.JSON[[]int64]())
	t := stream.NewTopology()
	t.From(payments).
		Window(windows).
		Aggregate("listed", func(list []int64, cents int64) ([]int64, error) { return append(list, cents), nil }, nil).
		To(statements)
	play(t, statements, annPays...)
	// Output:
	// ann 12:00 12:10 [5 30]
	// ann 12:10 12:20 [100]
}

func ExampleTumbling() {
	spend(stream.Tumbling(10 * time.Minute))
	// Output:
	// ann 12:00 12:10 35
	// ann 12:10 12:20 100
}

// The payment of 12:09 comes after that of 12:12, and still counts.
func ExampleWindows_Grace() {
	windows := stream.Tumbling(10 * time.Minute).Grace(5 * time.Minute).Final()
	made := stream.NewTopic("payments-made", stream.WindowedCodec(serde.String, windows), serde.Int64)
	t := stream.NewTopology()
	t.From(payments).Window(windows).Count("made").To(made)
	play(t, made, append(annPays, timed{payments, "ann", 7, 9})...)
	// Output:
	// ann 12:00 12:10 3
	// ann 12:10 12:20 1
}

func ExampleWindows_Final() {
	windows := stream.Tumbling(10 * time.Minute).Final()
	made := stream.NewTopic("payments-made", stream.WindowedCodec(serde.String, windows), serde.Int64)
	t := stream.NewTopology()
	t.From(payments).Window(windows).Count("made").To(made)

	d := streamtest.New(nil, t, stream.Config{}, 1)
	d.Send(payments, "ann", 5, noon)
	if err := d.Advance(processor.EventTime, time.Hour); err != nil {
		log.Fatal(err)
	}
	for _, r := range d.Read(made) {
		fmt.Println(r.Key.Key, r.Value, r.Time.Format("15:04:05.000"))
	}
	// Output: ann 1 12:09:59.999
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
	paid := t.From(payments)
	paid.Window(stream.Tumbling(10 * time.Minute)).Count("made")
	paid.Late().To(results)
	play(t, results, timed{payments, "ann", 5, 12}, timed{payments, "bob", 120, 9})
	// Output: 12:09 bob 120
}

func ExampleStream_Distinct() {
	t := stream.NewTopology()
	t.From(payments).Distinct("once", 10*time.Minute).To(results)
	play(t, results, annPays...)
	// Output:
	// 12:01 ann 5
	// 12:12 ann 100
}

// trade is an order that is paid, one that is not, and a payment for no order.
var trade = []timed{{orders, "ann", 50, 0}, {orders, "bob", 70, 1}, {payments, "ann", 45, 3}, {payments, "eve", 9, 4}}

func ExampleStream_Join() {
	t := stream.NewTopology()
	t.From(orders).Join(t.From(payments), "owed", stream.Within(10*time.Minute),
		func(price, paid int64) (int64, error) { return price - paid, nil }).To(results)
	play(t, results, trade...)
	// Output: 12:03 ann 5
}

func ExampleStream_LeftJoin() {
	t := stream.NewTopology()
	span := stream.Within(10 * time.Minute).Grace(time.Minute)
	owed := t.From(orders).LeftJoin(t.From(payments), "owed", span, func(price int64, paid *int64) (int64, error) {
		if paid == nil {
			return price, nil // no payment came
		}
		return price - *paid, nil
	})
	owed.To(results)
	play(t, results, trade...)
	// Output:
	// 12:03 ann 5
	// 12:01 bob 70
}

func ExampleStream_OuterJoin() {
	t := stream.NewTopology()
	t.From(orders).OuterJoin(t.From(payments), "strays", stream.Within(10*time.Minute),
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
	t.From(payments).Table("last-payments").To(results)
	pay(t)
	// Output:
	// ann 30
	// bob 120
}

// The count starts again after five minutes without a payment.
func ExampleStream_Count_expiry() {
	t := stream.NewTopology()
	t.From(payments).Count("streaks", store.TTL(5*time.Minute), store.EveryUpdate()).To(results)
	play(t, results, timed{payments, "ann", 5, 1}, timed{payments, "ann", 30, 4}, timed{payments, "bob", 120, 10}, timed{payments, "ann", 100, 12})
	// Output:
	// 12:01 ann 1
	// 12:04 ann 2
	// 12:10 bob 1
	// 12:12 ann 1
}

// A key is written once for each commit in which it changed.
func ExampleTable_To() {
	t := stream.NewTopology()
	t.From(payments).Table("last-payments").To(results)
	play(t, results, annPays...)
	// Output: 12:12 ann 100
}

func ExampleTable_Stream() {
	t := stream.NewTopology()
	t.From(payments).Count("payments-made").Stream().Filter(func(_ string, n int64) bool { return n > 1 }).To(results)
	pay(t)
	// Output: ann 2
}

func ExampleTable_Store() {
	t := stream.NewTopology()
	allowed := t.From(limits).Table("limits").Store()
	t.From(payments).Process("over-limit", func() processor.Func[string, int64, int64] {
		return func(c *processor.Context[string, int64], r processor.Record[string, int64]) error {
			if limit, _ := allowed.Get(c, r.Key); r.Value > limit {
				c.Emit(r.Value)
			}
			return nil
		}
	}, allowed).To(results)
	play(t, results, append(annPays, timed{limits, "ann", 50, 0})...)
	// Output: 12:12 ann 100
}

func ExampleStream_Lookup() {
	fees := stream.NewTopic("fees", serde.String, serde.Int64)
	t := stream.NewTopology()
	t.From(payments).Lookup(t.From(fees).Table("fees"), "net", func(cents int64, fee *int64) (int64, error) {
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

func ExampleStream_Process_timers() {
	t := stream.NewTopology()
	t.From(payments).Process("reminders", func() reminder { return reminder{} }).To(lines)
	play(t, lines, timed{payments, "ann", 5, 1}, timed{payments, "bob", 120, 2}, timed{payments, "ann", 30, 4})
	// Output:
	// 12:07 bob is quiet
	// 12:09 ann is quiet
}

func ExampleTable_Filter() {
	t := stream.NewTopology()
	t.From(balances).Table("balances").Filter(func(_ string, cents int64) bool { return cents < 0 }).Stream().
		Peek(func(r processor.Record[string, int64]) { fmt.Println(r.Key, "is overdrawn:", !r.Tombstone) }).
		DropTombstones().To(results)
	try(t, balances, results, "ann bob", -5, 120)
	// Output:
	// ann is overdrawn: true
	// bob is overdrawn: false
	// ann -5
}

func ExampleTable_Map() {
	t := stream.NewTopology()
	t.From(payments).Table("last-payments").Map(func(_ string, cents int64) (int64, error) { return cents / 10, nil }).To(results)
	pay(t)
	// Output:
	// ann 3
	// bob 12
}

func ExampleTable_WithCodecs() {
	t := stream.NewTopology()
	// The throttle stores the rows that it holds back as JSON.
	t.From(payments).Table("last-payments").WithCodecs(nil, serde.JSON[int64]()).Throttle("hourly", time.Hour).To(results)
	play(t, results, annPays...)
	// Output:
	// 12:12 ann 100
}

func ExampleTable_Throttle() {
	t := stream.NewTopology()
	t.From(payments).Count("payments-made", store.EveryUpdate()).Throttle("calm", 3*time.Minute).To(results)
	play(t, results, annPays...)
	// Output:
	// 12:04 ann 2
	// 12:12 ann 3
}

func ExampleStream_Count_everyUpdate() {
	t := stream.NewTopology()
	t.From(payments).Count("payments-made", store.EveryUpdate()).To(results)
	pay(t)
	// Output:
	// ann 1
	// bob 1
	// ann 2
}

// charged takes the fee that held when a payment was made off it.
func charged(payments, fees stream.Stream[string, int64]) stream.Stream[string, int64] {
	table := fees.Table("fees", store.History(24*time.Hour))
	return payments.Lookup(table, "net", func(cents int64, fee *int64) (int64, error) {
		if fee == nil {
			return cents, nil
		}
		return cents - *fee, nil
	})
}

func ExampleStream_Lookup_history() {
	fees := stream.NewTopic("fees", serde.String, serde.Int64)
	t := stream.NewTopology()
	charged(t.From(payments), t.From(fees)).To(results)
	play(t, results, timed{fees, "ann", 1, 0}, timed{fees, "ann", 2, 10}, timed{payments, "ann", 100, 12}, timed{payments, "ann", 30, 4})
	// Output:
	// 12:12 ann 98
	// 12:04 ann 29
}

// bySign sums the balances that are in credit, and those that are not.
func bySign(balances stream.Table[string, int64]) stream.Table[string, int64] {
	sign := func(_ string, cents int64) string {
		if cents < 0 {
			return "owed"
		}
		return "held"
	}
	return balances.Regroup("by-sign", sign,
		func(sum, cents int64) (int64, error) { return sum + cents, nil },
		func(sum, cents int64) (int64, error) { return sum - cents, nil })
}

func ExampleTable_Regroup() {
	t := stream.NewTopology()
	bySign(t.From(balances).Table("balances", store.EveryUpdate())).To(results)
	try(t, balances, results, "ann bob ann", 5, 120, -30)
	// Output:
	// held 120
	// owed -30
}

// headroom is what each account that has a balance and a limit may still spend.
func headroom(balances, limits stream.Table[string, int64]) stream.Table[string, int64] {
	return balances.Join(limits, "headroom", func(balance, limit *int64) (int64, error) {
		if balance == nil || limit == nil {
			return 0, stream.Skip
		}
		return *balance + *limit, nil
	})
}

func ExampleTable_Join() {
	t := stream.NewTopology()
	headroom(t.From(balances).Table("balances"), t.From(limits).Table("limits")).To(results)
	play(t, results, timed{balances, "ann", -5, 1}, timed{balances, "bob", 120, 2}, timed{limits, "ann", 100, 3})
	// Output:
	// 12:03 ann 95
}

// prices has the price of each order, which names a product.
func prices(orders stream.Table[string, string], products stream.Table[string, int64]) stream.Table[string, int64] {
	product := func(_, name string) (string, bool) { return name, name != "" }
	return orders.JoinForeign(products, "prices", product, func(_ string, cents *int64) (int64, error) {
		if cents == nil {
			return 0, stream.Skip
		}
		return *cents, nil
	})
}

func ExampleTable_JoinForeign() {
	products := stream.NewTopic("products", serde.String, serde.Int64)
	t := stream.NewTopology()
	prices(t.From(lines).Table("orders"), t.From(products).Table("products")).To(results)

	d := streamtest.New(nil, t, stream.Config{}, 1)
	d.Send(lines, "order-1", "tea", noon)
	d.Send(lines, "order-2", "tea", noon)
	d.Send(lines, "order-3", "cake", noon)
	for _, cents := range []int64{250, 280} {
		d.Send(products, "tea", cents, noon)
		if err := d.Drain(); err != nil {
			fmt.Println(err)
		}
	}
	for _, r := range d.Read(results) {
		fmt.Println(r.Key, r.Value)
	}
	// Output:
	// order-1 250
	// order-2 250
	// order-1 280
	// order-2 280
}

type account struct{ Ordered, Paid int64 }

// accounts folds two streams into one row for each key.
func accounts(orders, payments stream.Stream[string, int64]) stream.Table[string, account] {
	ordered := orders.Map(func(_ string, cents int64) (account, error) { return account{Ordered: cents}, nil })
	paid := payments.Map(func(_ string, cents int64) (account, error) { return account{Paid: cents}, nil })
	return ordered.Merge(paid).Aggregate("accounts", func(sum, a account) (account, error) {
		return account{sum.Ordered + a.Ordered, sum.Paid + a.Paid}, nil
	}, nil)
}

func ExampleStream_Aggregate_cogroup() {
	out := stream.NewTopic("accounts", serde.String, serde.JSON[account]())
	t := stream.NewTopology()
	accounts(t.From(orders), t.From(payments)).To(out)
	play(t, out, append(annPays, timed{orders, "ann", 150, 0}, timed{orders, "bob", 70, 2})...)
	// Output:
	// 12:12 ann {150 135}
	// 12:02 bob {70 0}
}

func ExampleTopic_WithRoute() {
	t := stream.NewTopology()
	t.From(payments).To(results.WithRoute(func(r processor.Record[string, int64]) string {
		if r.Value >= 100 {
			return "large-payments"
		}
		return ""
	}))
	try(t, payments, stream.NewTopic("large-payments", serde.String, serde.Int64), "ann bob", 5, 120)
	// Output: bob 120
}

// Every instance has the whole table, and can be asked for any key.
func ExampleTopology_Global() {
	t := stream.NewTopology()
	allowed := t.Global(limits, "limits")
	t.From(payments).To(results)

	app := run(t, timed{limits, "ann", 50, 0}, timed{limits, "ann", 80, 1}).App()
	fmt.Println(app.Get(context.Background(), allowed.Store(), "ann"))
	// Output: 80 true <nil>
}

func ExampleStream_LookupGlobal() {
	sales, codes := stream.NewTopic("sales", serde.String, serde.String), stream.NewTopic("countries", serde.String, serde.String)
	located := stream.NewTopic("located", serde.String, serde.String)

	t := stream.NewTopology()
	countries := t.Global(codes, "countries")
	t.From(sales).LookupGlobal(countries, "country",
		func(_, code string) (string, bool) { return code, code != "" },
		func(code string, name *string) (string, error) {
			if name == nil {
				return "", stream.Skip
			}
			return *name, nil
		}).To(located)

	d := streamtest.New(nil, t, stream.Config{}, 2)
	d.Send(codes, "NO", "Norway", noon)
	d.Send(sales, "order-1", "NO", noon)
	d.Send(sales, "order-2", "XX", noon)
	if err := d.Drain(); err != nil {
		log.Fatal(err)
	}
	for _, r := range d.Read(located) {
		fmt.Println(r.Key, r.Value)
	}
	// Output: order-1 Norway
}

func ExampleApp_Get() {
	t := stream.NewTopology()
	totals := t.From(payments).Count("totals").Store()
	ctx, app := context.Background(), run(t, annPays...).App()

	n, found, err := app.Get(ctx, totals, "ann")
	if elsewhere, ok := errors.AsType[*stream.NotHereError](err); ok {
		fmt.Println("ask", elsewhere.Owner) // or, if that is empty, try again soon
	}
	fmt.Println(n, found, err)
	// Output: 3 true <nil>
}

func ExampleApp_GetAt() {
	t := stream.NewTopology()
	last := t.From(payments).Table("last-payments", store.History(time.Hour)).Store()
	app := run(t, annPays...).App()
	fmt.Println(app.GetAt(context.Background(), last, "ann", noon.Add(10*time.Minute)))
	// Output: 30 true <nil>
}

func ExampleApp_GetWindows() {
	t := stream.NewTopology()
	perMinute := t.From(payments).Window(stream.Tumbling(time.Minute)).Count("per-minute")
	lastDay := perMinute.Stream().Table("last-day", store.TTL(24*time.Hour)).Store()
	ctx, app := context.Background(), run(t, annPays...).App()

	minutes, err := app.GetWindows(ctx, lastDay, "ann", noon.Add(-time.Hour), time.Time{})
	if err != nil {
		log.Fatal(err)
	}
	for _, r := range minutes {
		fmt.Println(r.Key.Start.Format("15:04"), r.Value)
	}
	// Output:
	// 12:01 1
	// 12:04 1
	// 12:12 1
}

func ExampleApp_Scan() {
	t := stream.NewTopology()
	last := t.From(payments).Table("last-payments").Store()
	app := run(t, timed{payments, "eve", 9, 1}, timed{payments, "ann", 5, 2}, timed{payments, "bob", 120, 3}).App()

	for row, err := range app.Scan(context.Background(), last, new("b"), nil) {
		fmt.Println(row.Key, row.Value, err)
	}
	// Output:
	// bob 120 <nil>
	// eve 9 <nil>
}

func ExampleApp_Locate() {
	t := stream.NewTopology()
	totals := t.From(payments).Count("totals").Store()
	d := streamtest.New(nil, t, stream.Config{}, 12)
	if err := d.Drain(); err != nil {
		log.Fatal(err)
	}
	at, err := d.App().Locate(context.Background(), totals, "abc")
	fmt.Println(at.Partition, at.Here, err)
	// Output: 3 true <nil>
}
