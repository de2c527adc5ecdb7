// Package e2e tests the whole runtime against brokers.
package e2e

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"go.uber.org/goleak"

	"github.com/penstock-go/penstock/internal/testenv"
	"github.com/penstock-go/penstock/processor"
	"github.com/penstock-go/penstock/serde"
	"github.com/penstock-go/penstock/store"
	"github.com/penstock-go/penstock/stream"
)

// patience is how long a test waits for what takes a moment on a quiet machine.
const patience = time.Minute

// TestMain also shows that no way of ending an app leaves a goroutine behind.
func TestMain(m *testing.M) {
	testenv.MostlyWaiting(8)
	goleak.VerifyTestMain(m)
}

// A rig is an app's name, its input and output, and what it has been fed.
type rig struct {
	*testing.T
	brokers      []string
	admin        *kadm.Client
	app, in, out string
	dir          string
	// fed counts the records of each key. Their values are 1, 2, 3 and so on.
	fed map[string]int
}

// newRig marks the test as parallel.
func newRig(t *testing.T, partitions int) *rig {
	t.Parallel()
	return rigOn(t, testenv.Kafka(t), partitions)
}

func rigOn(t *testing.T, brokers []string, partitions int) *rig {
	app := testenv.Name(t, "app")
	r := &rig{T: t, app: app, in: "in-" + app, out: "out-" + app, dir: t.TempDir()}
	r.moveTo(brokers, partitions)
	return r
}

// moveTo makes the input and output on a cluster that has neither.
func (r *rig) moveTo(brokers []string, partitions int) {
	r.brokers, r.admin, r.fed = brokers, kadm.NewClient(testenv.Client(r, brokers)), map[string]int{}
	testenv.CreateTopic(r, brokers, r.in, partitions)
	testenv.CreateTopic(r, brokers, r.out, partitions)
}

// embedded starts a cluster that the test may do anything to.
func embedded(t *testing.T, options ...kfake.Opt) *kfake.Cluster {
	cluster, err := kfake.NewCluster(append([]kfake.Opt{kfake.NumBrokers(1), kfake.GroupMinSessionTimeout(time.Second)}, options...)...)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(cluster.Close)
	return cluster
}

func (r *rig) check(errs ...error) {
	r.Helper()
	if err := cmp.Or(errs...); err != nil {
		r.Fatal(err)
	}
}

func text(topic string) stream.Topic[string, string] {
	return stream.NewTopic(topic, serde.String, serde.String)
}

type pairs = stream.Stream[string, string]

// through returns a topology that puts steps between the input and the output.
func (r *rig) through(steps ...func(pairs) pairs) *stream.Topology {
	t := stream.NewTopology()
	s := t.From(text(r.in))
	for _, step := range steps {
		s = step(s)
	}
	s.To(text(r.out))
	return t
}

// tally counts each key's records in a store. A value passes unchanged only if
// it equals that count, so the output shows state that is lost or applied twice.
func tally(s pairs) pairs {
	counts := store.New("tally", serde.String, serde.Int64)
	return s.Process("compare", func() processor.Func[string, string, string] {
		return func(c *processor.Context[string, string], in processor.Record[string, string]) error {
			n, _ := counts.Get(c, in.Key)
			counts.Put(c, in.Key, n+1)
			if in.Value != strconv.FormatInt(n+1, 10) {
				in.Value = fmt.Sprintf("%s counted as %d", in.Value, n+1)
			}
			c.Emit(in.Value)
			return nil
		}
	}, counts)
}

func shuffle(s pairs) pairs { return s.Repartition("shuffle", 2) }

// visit calls f with each value, and fails the record if f does.
func visit(f func(value string) error) func(pairs) pairs {
	return func(s pairs) pairs {
		return s.Map(func(_, v string) (string, error) { return v, f(v) })
	}
}

func (r *rig) changelog() string   { return r.app + "-tally-changelog" }
func (r *rig) repartition() string { return r.app + "-shuffle-repartition" }
func (r *rig) control() string     { return r.app + "-control" }

// next returns the next record of a key.
func (r *rig) next(key string) *kgo.Record {
	r.fed[key]++
	return &kgo.Record{Topic: r.in, Key: []byte(key), Value: []byte(strconv.Itoa(r.fed[key]))}
}

// batch returns the next n records, spread over 20 keys.
func (r *rig) batch(n int) (records []*kgo.Record) {
	for i := range n {
		records = append(records, r.next("key-"+strconv.Itoa(i%20)))
	}
	return records
}

func (r *rig) feed(n int) { testenv.Produce(r, r.brokers, r.batch(n)...) }

// begin writes records in a transaction, and returns the function that ends it.
func (r *rig) begin(records ...*kgo.Record) (end func(kgo.TransactionEndTry)) {
	client := testenv.Client(r, r.brokers, kgo.TransactionalID(testenv.Name(r, "stranger")), kgo.TransactionTimeout(patience))
	r.check(client.BeginTransaction(), client.ProduceSync(r.Context(), records...).FirstErr())
	return func(how kgo.TransactionEndTry) { r.check(client.EndTransaction(r.Context(), how)) }
}

// await waits until a topic has at least n committed records, and returns them all.
func (r *rig) await(topic string, n int) (records []*kgo.Record) {
	r.Helper()
	testenv.Eventually(r, patience, fmt.Sprintf("%d records in %s", n, topic), func() bool {
		records = testenv.ReadCommitted(r, r.brokers, topic)
		return len(records) >= n
	})
	return records
}

// exact waits until the output has all that was fed, and fails unless it has
// each record once, and those of a key in order.
func (r *rig) exact() {
	r.Helper()
	total := 0
	for _, n := range r.fed {
		total += n
	}
	got := map[string]int{}
	for _, record := range r.await(r.out, total) {
		key := string(record.Key)
		if got[key]++; string(record.Value) != strconv.Itoa(got[key]) {
			r.Fatalf("output %d of %.20s is %q", got[key], key, record.Value)
		}
	}
	if !maps.Equal(got, r.fed) {
		r.Fatalf("the output has %v, want %v", got, r.fed)
	}
}

// wantValues fails unless the output comes to be these values.
func (r *rig) wantValues(want ...string) {
	r.Helper()
	if got := r.values(len(want)); !slices.Equal(got, want) {
		r.Fatalf("the output is %q, want %q", got, want)
	}
}

// wantSet fails unless the output comes to be these values, in any order.
func (r *rig) wantSet(want ...string) {
	r.Helper()
	if got := slices.Sorted(slices.Values(r.values(len(want)))); !slices.Equal(got, slices.Sorted(slices.Values(want))) {
		r.Fatalf("the output is %.60q, want %.60q", got[:min(len(got), 50)], want[:min(len(want), 50)])
	}
}

// values waits until the output has at least n, and returns them all.
func (r *rig) values(n int) (all []string) {
	r.Helper()
	for _, record := range r.await(r.out, n) {
		all = append(all, string(record.Value))
	}
	return all
}

// edge returns an offset of partition 0, from one of the admin's List methods.
func (r *rig) edge(list func(context.Context, ...string) (kadm.ListedOffsets, error), topic string) int64 {
	r.Helper()
	offsets, err := list(r.Context(), topic)
	r.check(err, offsets.Error())
	return offsets[topic][0].Offset
}

// An instance is an app that runs in the test's process.
type instance struct {
	*stream.App
	rig    *rig
	cancel context.CancelFunc
	done   chan struct{}
	err    error
	log    *journal
}

type journal struct{ testenv.Journal }

type option = func(*stream.Config)

func (r *rig) start(t *stream.Topology, options ...option) *instance {
	return r.startUnder(context.Background(), t, options...)
}

func (r *rig) startUnder(ctx context.Context, t *stream.Topology, options ...option) *instance {
	r.Helper()
	log := &journal{}
	config := stream.Config{
		Name: r.app, Brokers: r.brokers, StateDir: r.dir, Group: stream.Group{HeartbeatInterval: 100 * time.Millisecond},
		Logger: slog.New(slog.NewTextHandler(log, &slog.HandlerOptions{Level: slog.LevelDebug})),
	}
	for _, change := range options {
		change(&config)
	}
	app, err := stream.NewApp(t, config)
	r.check(err)
	i := &instance{App: app, rig: r, log: log}
	i.run(ctx)
	r.Cleanup(func() {
		status := i.Status()
		i.cancel()
		if err := i.wait(); r.Failed() {
			r.Logf("an instance with tasks %+v returned %v, and logged:\n%.4000s", status, err, log)
		}
	})
	return i
}

func (i *instance) run(ctx context.Context) {
	ctx, i.cancel = context.WithCancel(ctx)
	i.done = make(chan struct{})
	go func() {
		defer close(i.done)
		i.err = i.Run(ctx)
	}()
}

// wait returns what Run returned.
func (i *instance) wait() error {
	i.rig.Helper()
	i.rig.receive(i.done, "Run to return")
	return i.err
}

func (r *rig) receive(event <-chan struct{}, what string) {
	r.Helper()
	select {
	case <-event:
	case <-time.After(patience):
		r.Fatalf("gave up waiting for %s", what)
	}
}

func (i *instance) stop() {
	i.rig.Helper()
	i.cancel()
	i.rig.check(i.wait())
}

// fails waits for Run to return an error that has all the phrases.
func (i *instance) fails(phrases ...string) {
	i.rig.Helper()
	err := i.wait()
	for _, phrase := range phrases {
		if err == nil || !strings.Contains(err.Error(), phrase) {
			i.rig.Fatalf("Run returned %v, want an error with %q", err, phrase)
		}
	}
}

// until waits for the instance to have n tasks, all of which pass a test.
func (i *instance) until(n int, what string, ok func(stream.TaskStatus) bool) (tasks []stream.TaskStatus) {
	i.rig.Helper()
	testenv.Eventually(i.rig, patience, fmt.Sprintf("%d tasks %s", n, what), func() bool {
		select {
		case <-i.done:
			i.rig.Fatalf("Run returned %v", i.err)
		default:
		}
		tasks = i.Status()
		return len(tasks) == n && !slices.ContainsFunc(tasks, func(s stream.TaskStatus) bool { return !ok(s) })
	})
	return tasks
}

// settled waits for the instance to run n tasks, with no lag.
func (i *instance) settled(n int) []stream.TaskStatus {
	i.rig.Helper()
	return i.until(n, "to run with no lag", func(s stream.TaskStatus) bool { return s.State == stream.Running && s.Lag == 0 })
}

// round feeds n records, and runs an instance until it has processed them.
func (r *rig) round(t *stream.Topology, n int, options ...option) *instance {
	r.Helper()
	r.feed(n)
	i := r.start(t, options...)
	r.exact()
	i.stop()
	r.exact()
	return i
}
