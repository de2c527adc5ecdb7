package e2ecodecs_test

import (
	"context"
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sr"
	"google.golang.org/protobuf/types/known/typepb"

	"github.com/penstock-go/penstock/internal/testenv"
	"github.com/penstock-go/penstock/processor"
	"github.com/penstock-go/penstock/serde"
	"github.com/penstock-go/penstock/serde/avro"
	"github.com/penstock-go/penstock/serde/protobuf"
	"github.com/penstock-go/penstock/serde/registry"
	"github.com/penstock-go/penstock/serde/registry/sravro"
	"github.com/penstock-go/penstock/stream"
	"github.com/penstock-go/penstock/stream/streamtest"
)

func TestAnAppOutlastsOutagesAndNewSchemas(t *testing.T) {
	t.Parallel()
	s, brokers, name := newServer(t), testenv.Kafka(t), testenv.Name(t, "orders")
	in, out := name+"-in", name+"-out"
	testenv.CreateTopic(t, brokers, in, 2)
	testenv.CreateTopic(t, brokers, out, 1)
	s.SeedSchema(in+"-value", 1, 1, sr.Schema{Schema: orderV1})
	s.SeedSchema(in+"-key", 1, 2, sr.Schema{Schema: `"string"`})
	s.SeedSchema(in+"-key", 2, 3, sr.Schema{Schema: `{"type":"string","doc":"the account"}`})
	producer := testenv.Client(t, brokers, kgo.RecordPartitioner(kgo.ManualPartitioner()))
	// A key's new id moves it to another partition.
	send := func(keyID int, value []byte) {
		t.Helper()
		if err := producer.ProduceSync(t.Context(), &kgo.Record{Topic: in, Partition: int32(keyID % 2), Key: framed(keyID, "\x02a"), Value: value}).FirstErr(); err != nil {
			t.Fatal(err)
		}
	}
	var letters atomic.Int64
	var breakAtSeal atomic.Bool
	config := stream.Config{Name: name, Brokers: brokers, StateDir: t.TempDir(), Logger: slog.New(slog.DiscardHandler)}
	config.DeadLetters.Accept = func(e *processor.Error) bool {
		if letters.Add(1); !strings.Contains(e.Error(), "no schema with id 99") {
			t.Errorf("dead letter: %v", e)
		}
		return true
	}
	start := func(schema string) (stop func(), done chan error) {
		keys, values := sravro.New(s.use, avro.Must[string](`"string"`)), sravro.New(s.use, avro.Must[order](schema))
		topology := stream.NewTopology()
		topology.From(stream.NewTopic(in, keys, values)).Reduce("totals", func(a, b order) order {
			if breakAtSeal.Swap(false) {
				s.status.Store(hangUp)
			}
			return order{a.Amount + b.Amount, a.Currency}
		}).To(stream.NewTopic(out, serde.String, values))
		app, done := must(stream.NewApp(topology, config)), make(chan error, 1)
		ctx, cancel := context.WithCancel(t.Context())
		go func() { done <- app.Run(ctx) }()
		return func() {
			cancel()
			wantVerdict(t, <-done, "none", "")
		}, done
	}
	outlast := func() {
		t.Helper()
		s.refused.Store(0)
		testenv.Eventually(t, time.Minute, "retries", func() bool { return s.refused.Load() >= 4 })
		s.status.Store(0)
	}
	reader := sravro.New(&registry.Registry{Client: s.use.Client}, avro.Must[order](orderV2))
	await := func(want order) {
		t.Helper()
		testenv.Eventually(t, time.Minute, fmt.Sprint(want), func() bool {
			records := testenv.ReadCommitted(t, brokers, out)
			return len(records) > 0 && must(reader.Decode(records[len(records)-1].Value)) == want
		})
	}

	send(2, framed(1, "\x02"))
	s.status.Store(401)
	_, done := start(orderV1)
	wantVerdict(t, <-done, "stop", "credentials")

	s.status.Store(503)
	stop, _ := start(orderV1)
	outlast()
	send(2, framed(99, "\x02"))
	send(2, framed(1, "\x04"))
	await(order{3, "EUR"})
	stop()

	// The new release needs the registry for the stored value, and then for the output.
	send(3, framed(1, "\x08"))
	breakAtSeal.Store(true)
	stop, _ = start(orderV2)
	outlast()
	await(order{7, "EUR"})
	stop()
	if subjects := must(s.use.Client.Subjects(t.Context())); letters.Load() == 0 || len(subjects) != 3 {
		t.Errorf("there are %d dead letters, and subjects %v", letters.Load(), subjects)
	}
}

func TestAnOutageKeepsInputsInTimeOrder(t *testing.T) {
	t.Parallel()
	s := newServer(t)
	at := func(_ string, o order) time.Time { return time.UnixMilli(o.Amount) }
	early := stream.NewTopic("early", serde.String, serde.JSON[order]()).WithTime(at)
	late := stream.NewTopic("late", serde.String, sravro.New(s.use, avro.Must[order](orderV2))).WithTime(at)
	out := stream.NewTopic("out", serde.String, serde.JSON[order]())
	topology := stream.NewTopology()
	topology.From(early).Merge(topology.From(late)).To(out)
	d := streamtest.New(t, topology, stream.Config{DeadLetters: stream.DeadLetters{Accept: stream.AcceptAll}}, 1)
	d.Send(early, "k", order{Amount: 1}, time.Now())
	d.Send(late, "k", order{Amount: 2}, time.Now())
	s.status.Store(503)
	wantVerdict(t, d.Drain(), "retry", `topic "late" partition 0 offset 0`)
	s.status.Store(0)
	wantVerdict(t, d.Drain(), "none", "")
	var got []int64
	for _, r := range d.Read(out) {
		got = append(got, r.Value.Amount)
	}
	if !slices.Equal(got, []int64{1, 2}) {
		t.Errorf("the order is %v", got)
	}
}

func TestAGlobalTableWaitsForTheTimesOfItsRows(t *testing.T) {
	t.Parallel()
	s, brokers, name := newServer(t), testenv.Kafka(t), testenv.Name(t, "rates")
	in, rates, out := name+"-in", name+"-rates", name+"-out"
	testenv.CreateTopic(t, brokers, in, 1)
	testenv.CreateTopic(t, brokers, rates, 2)
	testenv.CreateTopic(t, brokers, out, 1)
	s.SeedSchema(rates+"-value", 1, 1, sr.Schema{Schema: orderV2})
	// By their Kafka timestamps the older row would win, and the lookup would find it.
	now, key := time.Now(), []byte("k")
	if err := testenv.Client(t, brokers, kgo.RecordPartitioner(kgo.ManualPartitioner())).ProduceSync(t.Context(),
		&kgo.Record{Topic: rates, Partition: 0, Key: key, Value: framed(1, "\x04\x06new"), Timestamp: now.Add(-time.Second)},
		&kgo.Record{Topic: rates, Partition: 1, Key: key, Value: framed(1, "\x02\x06old"), Timestamp: now},
		&kgo.Record{Topic: in, Key: key, Value: key},
	).FirstErr(); err != nil {
		t.Fatal(err)
	}
	topology := stream.NewTopology()
	timed := stream.NewTopic(rates, serde.String, sravro.New(s.use, avro.Must[order](orderV2))).WithTime(func(_ string, o order) time.Time { return time.UnixMilli(o.Amount) })
	topology.From(stream.NewTopic(in, serde.String, serde.String)).LookupGlobal(topology.Global(timed, "rates"), "rate",
		func(k, _ string) (string, bool) { return k, true },
		func(_ string, o *order) (string, error) { return o.Currency, nil },
	).To(stream.NewTopic(out, serde.String, serde.String))
	app := must(stream.NewApp(topology, stream.Config{Name: name, Brokers: brokers, StateDir: t.TempDir(), Logger: slog.New(slog.DiscardHandler)}))

	s.status.Store(401)
	wantVerdict(t, app.Run(t.Context()), "stop", "credentials")

	s.status.Store(503)
	ctx, cancel := context.WithCancel(t.Context())
	done := make(chan error, 1)
	go func() { done <- app.Run(ctx) }()
	defer func() {
		cancel()
		wantVerdict(t, <-done, "none", "")
	}()
	testenv.Eventually(t, time.Minute, "the status to show the outage", func() bool {
		w := httptest.NewRecorder()
		app.Handler().ServeHTTP(w, httptest.NewRequest(http.MethodGet, "/readyz", nil))
		return strings.Contains(w.Body.String(), "global table rates is retrying")
	})
	s.status.Store(0)
	var got []*kgo.Record
	testenv.Eventually(t, time.Minute, "a result", func() bool {
		got = testenv.ReadCommitted(t, brokers, out)
		return len(got) > 0
	})
	if string(got[0].Value) != "new" {
		t.Errorf("the lookup found the %s row", got[0].Value)
	}
}

func TestAnEmptyMessageIsNoTombstone(t *testing.T) {
	t.Parallel()
	in, out := stream.NewTopic("in", serde.String, protobuf.New[*typepb.Type]()), stream.NewTopic("out", serde.String, protobuf.New[*typepb.Type]())
	topology := stream.NewTopology()
	topology.From(in).Table("latest").To(out)
	d := streamtest.New(t, topology, stream.Config{}, 1)
	d.Send(in, "k", &typepb.Type{}, time.Now())
	wantVerdict(t, d.Drain(), "none", "")
	if got := d.Read(out); len(got) != 1 || got[0].Tombstone || got[0].Value == nil {
		t.Errorf("got %v", got)
	}
}

func TestAGlobalTableRefusesKeysWithIDs(t *testing.T) {
	t.Parallel()
	topology := stream.NewTopology()
	topology.Global(stream.NewTopic("in", registry.JSON[string](newServer(t).use, ""), serde.JSON[order]()), "rows")
	wantVerdict(t, errorOf(topology.Describe()), "record", "its keys name their schemas")
}
