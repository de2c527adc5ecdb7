package topics_test

import (
	"cmp"
	"context"
	"net"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/kversion"

	"github.com/penstock-go/penstock/checkpoint"
	"github.com/penstock-go/penstock/internal/align"
	"github.com/penstock-go/penstock/internal/fetch"
	"github.com/penstock-go/penstock/internal/testenv"
	"github.com/penstock-go/penstock/internal/testenv/kafkaproxy"
	"github.com/penstock-go/penstock/internal/topics"
	"github.com/penstock-go/penstock/txn"
)

// name is the topic, the group and the transactional id.
const name = "name"

// A trio is three embedded brokers. The one that leads and coordinates name is
// the first seed, and can be made to ail.
type trio struct {
	*testing.T
	*kfake.Cluster
	ctx     context.Context
	ailing  int32
	options []kgo.Opt
	// One that hangs answers nothing. One that is cut off gives the answers that it gave before.
	hangs, cutOff atomic.Bool
	gone          atomic.Bool  // from the cluster, so the proxy can reach it no more
	held          atomic.Int32 // requests that hang
}

func newTrio(t *testing.T) *trio {
	t.Parallel()
	r := &trio{T: t}
	var (
		err     error
		cancel  func()
		answers sync.Map
	)
	r.ctx, cancel = context.WithTimeout(t.Context(), time.Minute)
	t.Cleanup(cancel)
	r.Cluster, err = kfake.NewCluster(kfake.NumBrokers(3), kfake.SeedTopics(1, name))
	r.check(err)
	t.Cleanup(r.Close)
	r.ailing = r.CoordinatorFor(name)
	r.check(r.MoveTopicPartition(name, 0, r.ailing))

	seeds := r.ListenAddrs()
	seeds[0], seeds[r.ailing] = seeds[r.ailing], seeds[0]
	proxy, err := kafkaproxy.Start(seeds[0], func(ctx context.Context, req kafkaproxy.Request, send kafkaproxy.Send) []byte {
		question := string(req[:4]) + string(req[8:]) // without its correlation id
		switch before, asked := answers.Load(question); {
		case r.hangs.Load():
			r.held.Add(1)
			<-ctx.Done()
			return nil
		case asked && r.cutOff.Load():
			return slices.Concat(req[4:8], before.([]byte)[4:])
		}
		answer := send(req)
		if answer != nil {
			answers.Store(question, answer)
		}
		return answer
	})
	r.check(err)
	t.Cleanup(proxy.Close)
	r.options = []kgo.Opt{kgo.SeedBrokers(seeds...), kgo.DisableClientMetrics(), kgo.Dialer(func(ctx context.Context, network, address string) (net.Conn, error) {
		if address == seeds[0] && r.hangs.Load() && r.gone.Load() {
			silent, _ := net.Pipe()
			return silent, nil
		}
		if address == seeds[0] {
			address = proxy.Addr().String()
		}
		return new(net.Dialer).DialContext(ctx, network, address)
	})}
	return r
}

func (r *trio) check(errs ...error) {
	r.Helper()
	if err := cmp.Or(errs...); err != nil {
		r.Fatal(err)
	}
}

// connect returns a cluster whose requests never time out.
func (r *trio) connect(options ...kgo.Opt) *topics.Cluster {
	c, err := topics.Connect(r.ctx, slices.Concat(r.options, options, []kgo.Opt{kgo.RequestTimeoutOverhead(15 * time.Minute)})...)
	r.check(err)
	r.Cleanup(c.Close)
	return c
}

func (r *trio) depose() {
	r.check(r.MoveTopicPartition(name, 0, (r.ailing+1)%3))
	for r.CoordinatorFor(name) == r.ailing {
		r.RehashCoordinators()
	}
}

// listOnly has the brokers say from now on that only some of them are up.
func (r *trio) listOnly(up func(id, controller int32) bool) {
	metadata, err := kmsg.NewPtrMetadataRequest().RequestWith(r.ctx, testenv.Client(r, r.ListenAddrs()))
	r.check(err)
	metadata.Brokers = slices.DeleteFunc(metadata.Brokers, func(b kmsg.MetadataResponseBroker) bool { return !up(b.NodeID, metadata.ControllerID) })
	r.ControlKey(kmsg.Metadata.Int16(), func(kmsg.Request) (kmsg.Response, error, bool) {
		r.KeepControl()
		return metadata, nil, true
	})
}

// advance writes a record, and commits the offset after it.
func (r *trio) advance() {
	record := &kgo.Record{Topic: name}
	testenv.Produce(r, r.ListenAddrs(), record)
	var next kadm.Offsets
	next.AddOffset(name, 0, record.Offset+1, -1)
	r.check(kadm.NewClient(testenv.Client(r, r.ListenAddrs())).CommitAllOffsets(r.ctx, name, next))
}

// wantOffsets asks often enough for each broker to have its turn.
func (r *trio) wantOffsets(c *topics.Cluster, want int64) {
	r.Helper()
	for range 20 {
		end, err := c.Offset(r.ctx, name, 0, topics.End)
		r.check(err)
		committed, err := c.Committed(r.ctx, checkpoint.Task{App: name, Topics: []string{name}})
		if r.check(err); end != want || committed[0].Next != want {
			r.Fatalf("the log ends at %d and the group is at %d, want %d", end, committed[0].Next, want)
		}
	}
}

func TestDeposedBrokerIsNotBelieved(t *testing.T) {
	for release, versions := range map[string]*kversion.Versions{"latest": kversion.Stable(), "2.5": kversion.V2_5_0()} {
		t.Run(release, func(t *testing.T) {
			r := newTrio(t)
			c := r.connect(kgo.MaxVersions(versions))
			r.advance()
			r.wantOffsets(c, 1)
			r.cutOff.Store(true)
			r.depose()
			r.advance()
			r.wantOffsets(c, 2)
		})
	}
}

// Where a write takes one replica, the last one left goes on alone.
func TestDeposedBrokerIsNotBelievedOverTheOnlyOneLeft(t *testing.T) {
	r := newTrio(t)
	c := r.connect(kgo.MetadataMinAge(time.Minute))
	r.advance()
	r.wantOffsets(c, 1)
	r.cutOff.Store(true)
	r.depose()
	r.advance()
	r.listOnly(func(id, _ int32) bool { return id == r.LeaderFor(name, 0) })
	for range 20 {
		end, err := c.Offset(r.ctx, name, 0, topics.End)
		if r.check(err); end != 2 {
			t.Fatalf("the log ends at %d, want 2", end)
		}
	}
}

// The app would refuse to start, and advise a reset.
func TestLaggingBrokerHidesNoTopic(t *testing.T) {
	r := newTrio(t)
	c := r.connect()
	for want := range 2 {
		for range 20 { // so that each broker has its turn
			found, err := c.Describe(r.ctx, "new")
			if r.check(err); len(found) != want {
				t.Fatalf("found %d topics, want %d", len(found), want)
			}
		}
		if !r.cutOff.Swap(true) {
			r.check(r.CreateTopic("new", 1, nil))
		}
	}
}

func TestHungSeedHoldsNothingUp(t *testing.T) {
	r := newTrio(t)
	r.depose()
	r.advance()
	r.hangs.Store(true)
	r.wantOffsets(r.connect(), 1)
}

func TestCursorLeavesALeaderThatWasReplaced(t *testing.T) {
	r := newTrio(t)
	c := r.connect()
	topic, err := c.Topic(r.ctx, name)
	r.check(err)
	fetcher := fetch.New(c, 1<<20, fetch.Settings{})
	defer fetcher.Close()
	r.advance()
	var read []int64
	r.check(fetcher.ReadTo(r.ctx, topic, 0, 0, 2, func(chunk align.Chunk) error {
		if read = append(read, chunk.NextOffset); len(read) > 1 {
			return nil
		}
		r.hangs.Store(true)
		testenv.Eventually(r, time.Minute, "a fetch to hang", func() bool { return r.held.Load() > 0 })
		r.depose()
		r.advance()
		return nil
	}))
	if !slices.Equal(read, []int64{1, 2}) {
		t.Errorf("read up to offsets %v, want 1 and 2", read)
	}
}

func TestProducerLeavesACoordinatorThatHangs(t *testing.T) {
	r := newTrio(t)
	client, err := txn.Dial(r.ctx, append(r.options, kgo.RequestTimeoutOverhead(2*time.Second))...)
	r.check(err)
	defer client.Close()
	start := func() error { // gives up before the request times out
		ctx, cancel := context.WithTimeout(r.ctx, 900*time.Millisecond)
		defer cancel()
		return topics.Classify(client.Committer(txn.Config{TransactionalID: name}).Start(ctx))
	}
	r.check(client.Committer(txn.Config{TransactionalID: name}).Start(r.ctx))
	r.hangs.Store(true)
	r.gone.Store(true)
	r.check(r.RemoveNode(r.ailing), topics.Retry(r.ctx, start))
}

func TestTopicMadeWhileABrokerIsDownHasThreeReplicas(t *testing.T) {
	r := newTrio(t)
	r.listOnly(func(id, controller int32) bool { return id != (controller+1)%3 })
	c := r.connect()
	_, err := c.Describe(r.ctx, name) // an input
	r.check(err, c.Create(r.ctx, topics.Spec{Name: "new", Partitions: 1}, 0))
	if info := r.TopicInfo("new"); info.NumReplicas != 3 || info.Configs["min.insync.replicas"] == nil {
		t.Errorf("the topic is %+v", info)
	}
}
