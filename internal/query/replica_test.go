package query_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/penstock-go/penstock/internal/testenv"
	"github.com/penstock-go/penstock/store"
	"github.com/penstock-go/penstock/stream"
)

// A catalogue is a site whose input is looked up in a global table.
type catalogue struct {
	*site
	topic    string
	topology *stream.Topology
	rows     texts
	found    []string
	read     sync.Map // the values that the table has come across
}

func newCatalogue(t *testing.T, options ...store.Option) *catalogue {
	t.Parallel()
	c := &catalogue{site: newSite(t, testenv.RealKafka(t), 1), topology: stream.NewTopology()}
	c.topic = "names-" + c.app
	testenv.CreateTopic(t, c.brokers, c.topic, 2)
	rows := topic(c.topic)
	if len(options) > 0 {
		rows = rows.WithTime(func(_, v string) time.Time {
			c.read.Store(v, true)
			return time.UnixMilli(epoch + map[string]int64{"third": 20, "fourth": 30, "later": 31}[v])
		})
	}
	table := c.topology.Global(rows, "names", options...)
	enrich(c.topology.From(topic(c.in)), table).To(topic(c.out))
	c.rows = table.Store()
	return c
}

func (c *catalogue) row(partition int32, k, v string, at int64) *kgo.Record {
	r := &kgo.Record{Topic: c.topic, Partition: partition, Key: []byte(k), Timestamp: time.UnixMilli(epoch + at)}
	if v != absent {
		r.Value = []byte(v)
	}
	return r
}

var epoch = time.Now().Add(-time.Hour).UnixMilli()

func (c *catalogue) put(rows ...*kgo.Record) {
	// The broker may not have heard of a new partition yet. Writing a row twice does no harm.
	testenv.Eventually(c, patience, "the rows to be written", func() bool {
		client := testenv.Client(c, c.brokers, kgo.RecordPartitioner(kgo.ManualPartitioner()))
		defer client.Close()
		return client.ProduceSync(c.Context(), rows...).FirstErr() == nil
	})
}

// begin writes rows in a transaction, and returns the function that ends it.
func (c *catalogue) begin(rows ...*kgo.Record) func(kgo.TransactionEndTry) {
	client := testenv.Client(c, c.brokers, kgo.RecordPartitioner(kgo.ManualPartitioner()), kgo.TransactionalID(testenv.Name(c, "writer")), kgo.TransactionTimeout(patience))
	must(c, client.BeginTransaction(), client.ProduceSync(c.Context(), rows...).FirstErr())
	return func(how kgo.TransactionEndTry) { must(c, client.EndTransaction(c.Context(), how)) }
}

// ask sends a record that looks k up, and must find want.
func (c *catalogue) ask(k string, at int64, want string) {
	testenv.Produce(c, c.brokers, &kgo.Record{Topic: c.in, Value: []byte(k), Timestamp: time.UnixMilli(epoch + at)})
	c.found = append(c.found, want)
}

func (c *catalogue) checkAnswers() {
	c.Helper()
	var got []string
	testenv.Eventually(c, patience, "the lookups", func() bool {
		got = nil
		for _, r := range testenv.ReadCommitted(c, c.brokers, c.out) {
			got = append(got, string(r.Value))
		}
		return len(got) >= len(c.found)
	})
	if !slices.Equal(got, c.found) {
		c.Fatalf("the lookups found %q, want %q", got, c.found)
	}
}

// reloads counts the warnings that a table is loaded anew.
type reloads struct {
	slog.Handler
	n *atomic.Int32
}

func (h reloads) Enabled(context.Context, slog.Level) bool { return true }
func (h reloads) WithAttrs([]slog.Attr) slog.Handler       { return h }
func (h reloads) Handle(_ context.Context, r slog.Record) error {
	if r.Message == "loading a global table anew" {
		h.n.Add(1)
	}
	return nil
}

func TestAGlobalTableFollowsItsTopic(t *testing.T) {
	c := newCatalogue(t)
	admin, reloaded := kadm.NewClient(testenv.Client(t, c.brokers)), new(atomic.Int32)
	config := stream.Config{Partitions: []int32{0}, StateDir: t.TempDir(), Logger: slog.New(reloads{slog.DiscardHandler, reloaded})}
	c.put(c.row(1, "moved", "old", 1), c.row(0, "moved", "new", 2), c.row(0, "gone", "old", 3), c.row(1, "gone", absent, 4))
	c.begin(c.row(0, "moved", "aborted", 5))(kgo.TryAbort)
	end := c.begin(c.row(1, "slow", "committed", 6))
	c.ask("slow", 0, "committed")
	c.ask("moved", 0, "new")
	c.ask("gone", 0, absent)

	app, stop := c.start(t.Context(), c.topology, config)
	testenv.Eventually(t, patience, "the task to wait for the table", func() bool {
		tasks := app.Status()
		return len(tasks) == 1 && len(tasks[0].Inputs) == 1
	})
	if v, err := get(app, c.rows, "slow"); err == nil {
		t.Errorf("a table that is still loading answered %q", v)
	}
	end(kgo.TryCommit)
	c.checkAnswers()

	grown, err := admin.UpdatePartitions(t.Context(), 3, c.topic)
	must(t, err, grown.Error())
	c.put(c.row(2, "moved", "newer", 7))
	c.await(app, c.rows, []string{"moved"}, "newer")
	c.ask("moved", 0, "newer")
	c.checkAnswers()
	stop()

	// Only the disk has these rows now.
	ends, err := admin.ListEndOffsets(t.Context(), c.topic)
	must(t, err, ends.Error())
	deleted, err := admin.DeleteRecords(t.Context(), ends.Offsets())
	must(t, err, deleted.Error())
	c.put(c.row(0, "gone", "back", 8))
	c.ask("moved", 0, "newer")
	c.ask("gone", 0, "back")
	app, _ = c.start(t.Context(), c.topology, config)
	if c.checkAnswers(); reloaded.Load() != 0 {
		t.Error("the table was loaded anew, though its topic was the same")
	}

	testenv.DeleteTopics(t, c.brokers, c.topic)
	testenv.Eventually(t, patience, "the app to miss the topic", func() bool {
		_, err := get(app, c.rows, "moved")
		return err != nil
	})
	testenv.CreateTopic(t, c.brokers, c.topic, 1)
	c.put(c.row(0, "fresh", "start", 9))
	c.await(app, c.rows, []string{"fresh"}, "start")
	wantRows(t, app, c.rows, nil, nil, map[string]string{"fresh": "start"})
	c.ask("moved", 0, absent)
	if c.checkAnswers(); reloaded.Load() != 1 {
		t.Errorf("the table was loaded anew %d times", reloaded.Load())
	}
}

func TestABacklogFindsInAGlobalHistoryWhatTheLiveRunFound(t *testing.T) {
	c := newCatalogue(t, store.History(time.Hour))
	app, stop := c.start(t.Context(), c.topology, stream.Config{Partitions: []int32{0}})
	for i, v := range []string{"first", absent, "third"} {
		at := int64(10 * i)
		c.put(c.row(int32(i%2), "k", v, at))
		c.await(app, c.rows, []string{"k"}, v)
		c.ask("k", at+5, v)
	}
	c.checkAnswers()

	// Once the table has seen the later row, it knows that a transaction holds it up.
	end := c.begin(c.row(0, "k", "fourth", 30))
	c.put(c.row(1, "other", "later", 31))
	testenv.Eventually(t, patience, "the later row to be read", func() bool {
		_, ok := c.read.Load("later")
		return ok
	})
	c.ask("k", 35, "fourth")
	time.Sleep(300 * time.Millisecond) // for the lookup to have a chance of being too early
	end(kgo.TryCommit)
	c.checkAnswers()
	stop()

	c.app, c.found = fmt.Sprint(c.app, "-again"), slices.Concat(c.found, c.found)
	c.start(t.Context(), c.topology, stream.Config{Partitions: []int32{0}})
	c.checkAnswers()
}

func TestAGlobalHistoryWaitsForABacklogThatRunsElsewhere(t *testing.T) {
	c := newCatalogue(t, store.History(ms(5)))
	testenv.GrowTopic(t, c.brokers, c.in, 2)
	dir := t.TempDir()
	run := func(partition int32) (*stream.App, func()) {
		return c.start(t.Context(), c.topology, stream.Config{Partitions: []int32{partition}, StateDir: dir})
	}
	expires := func(app *stream.App, at int64) {
		testenv.Eventually(t, patience, fmt.Sprint("the row at ", at, " to expire"), func() bool {
			_, _, err := app.GetAt(t.Context(), c.rows, "k", time.UnixMilli(epoch+at))
			return errors.Is(err, stream.ErrLate)
		})
	}
	c.put(c.row(0, "k", "first", 0), c.row(0, "k", "third", 20))
	c.ask("k", 5, "first")
	c.ask("k", 22, "third")
	_, stop := run(0)
	c.checkAnswers()
	stop()

	c.ask("k", 23, "third")
	c.put(c.row(0, "k", "fourth", 30), c.row(0, "other", "later", 31))
	app, stop := run(1)
	expires(app, 16)
	stop()
	app, _ = run(0)
	c.checkAnswers()
	expires(app, 23)
}
