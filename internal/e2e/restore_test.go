package e2e

import (
	"context"
	"encoding/binary"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/penstock-go/penstock/internal/hook"
	"github.com/penstock-go/penstock/internal/testenv"
	"github.com/penstock-go/penstock/internal/wire"
	"github.com/penstock-go/penstock/processor"
	"github.com/penstock-go/penstock/serde"
	"github.com/penstock-go/penstock/store"
	"github.com/penstock-go/penstock/stream"
)

// hiding cuts each answer for tally's changelog off at the first batch that hide chooses.
func (r *rig) hiding(hide func(offset, end int64) bool) option {
	found, err := r.admin.ListTopics(r.Context(), r.changelog())
	r.check(err)
	id := found[r.changelog()].ID
	return editing(kmsg.Fetch, func(answer kmsg.Response) bool {
		for _, topic := range answer.(*kmsg.FetchResponse).Topics {
			if topic.TopicID != id {
				continue
			}
			p := &topic.Partitions[0]
			for rest := p.RecordBatches; len(rest) >= wire.HeaderSize; rest = rest[wire.LengthEnd+binary.BigEndian.Uint32(rest[8:]):] {
				if hide(int64(binary.BigEndian.Uint64(rest)), p.HighWatermark) {
					p.RecordBatches = p.RecordBatches[:len(p.RecordBatches)-len(rest)]
					time.Sleep(200 * time.Millisecond) // as a broker that has nothing would
					break
				}
			}
		}
		return true
	})
}

// No broker at hand cleans the last batch of a log on request.
func TestRestoreEndsWhereItsLastMarkerWasCleanedAway(t *testing.T) {
	r := newRig(t, 1)
	r.round(r.through(tally), 40)
	var cleaned atomic.Bool
	r.dir = t.TempDir()
	r.round(r.through(tally), 40, r.hiding(func(offset, end int64) bool {
		cleaned.CompareAndSwap(false, offset == end-1)
		return offset == end-1
	}))
	if !cleaned.Load() {
		t.Error("no marker was removed")
	}
}

func TestRestoreReportsATransactionThatHangs(t *testing.T) {
	r := newRig(t, 1)
	r.round(r.through(tally), 40)
	stranger := testenv.Client(t, r.brokers, kgo.TransactionalID(testenv.Name(t, "stranger")), kgo.TransactionTimeout(never))
	r.check(stranger.BeginTransaction(), stranger.ProduceSync(t.Context(), r.poison()).FirstErr())
	r.feed(40)
	r.start(r.through(tally)).until(1, "to say why", func(s stream.TaskStatus) bool {
		return strings.Contains(fmt.Sprint(s.Err), r.changelog()) && strings.Contains(s.Err.Error(), "a transaction is open on it")
	})
	r.check(stranger.EndTransaction(t.Context(), kgo.TryAbort))
	r.exact()
}

func TestStopInTheMiddleOfARestore(t *testing.T) {
	r := newRig(t, 1)
	keys := []string{"a", "b", "c"}
	first := r.start(r.through(tally))
	for _, key := range keys { // a batch of the changelog for each
		r.feedKey(key, 1)
		r.exact()
	}
	first.stop()

	r.dir = t.TempDir()
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	r.check(r.startUnder(hook.With(ctx, func(p hook.Point) {
		if p == hook.Restoring {
			cancel()
		}
	}), r.through(tally), r.hiding(func(offset, _ int64) bool { return offset > 0 })).wait())
	if got := r.onDisk(); !slices.Equal(got, keys[:1]) {
		t.Fatalf("the disk has the keys %q, want the first of %q", got, keys)
	}
	for _, key := range keys {
		r.feedKey(key, 1)
	}
	r.round(r.through(tally), 0)
}

// recall emits what a key held before each record, as text and as JSON. The value
// "delete" deletes it, and "null" is stored as JSON's.
func recall(s pairs) pairs {
	texts, documents := store.New("texts", serde.String, serde.String), store.New("documents", serde.String, serde.JSON[*string]())
	return s.Process("recall", func() processor.Func[string, string, string] {
		return func(c *processor.Context[string, string], in processor.Record[string, string]) error {
			text, hasText := texts.Get(c, in.Key)
			document, hasDocument := documents.Get(c, in.Key)
			c.Emit(fmt.Sprintf("%q=%q %t, null %t", in.Key, text, hasText, hasDocument && document == nil))
			if in.Value == "delete" {
				texts.Delete(c, in.Key)
				documents.Delete(c, in.Key)
			} else if in.Value != "?" {
				texts.Put(c, in.Key, in.Value)
				documents.Put(c, in.Key, map[bool]*string{false: &in.Value}[in.Value == "null"])
			}
			return nil
		}
	}, texts, documents)
}

// tell runs recall on records given as "key=value", and returns what it says of them.
func (r *rig) tell(records ...string) (said []string) {
	r.Helper()
	var input []*kgo.Record
	for _, record := range records {
		key, value, _ := strings.Cut(record, "=")
		input = append(input, stamped(r.in, 0, key, value))
	}
	before := len(r.await(r.out, 0))
	r.send(input...)
	r.drain(r.through(recall), 1)
	for _, record := range r.await(r.out, before+len(records))[before:] {
		said = append(said, string(record.Value))
	}
	return said
}

func TestOnlyADeleteDeletes(t *testing.T) {
	r := newRig(t, 1)
	r.tell("empty=", "=no key", "json=null", "gone=x", "gone=delete")
	want := []string{`"empty"="" true, null false`, `""="no key" true, null false`, `"json"="null" true, null true`, `"gone"="" false, null false`}
	for _, from := range []string{"the disk", "the changelog", "the disk after a restore"} {
		if from == "the changelog" {
			r.dir = t.TempDir()
		}
		if got := r.tell("empty=?", "=?", "json=?", "gone=?"); !slices.Equal(got, want) {
			t.Errorf("from %s:\n got %q\nwant %q", from, got, want)
		}
	}
}

// The embedded broker compacts on request.
func TestKeyStaysDeletedForADirectoryThatMissedItsTombstone(t *testing.T) {
	t.Parallel()
	cluster := embedded(t)
	r := rigOn(t, cluster.ListenAddrs(), 1)
	changelog, home := r.app+"-texts-changelog", r.dir
	r.check(cluster.CreateTopic(changelog, 1, map[string]string{"cleanup.policy": "compact", "delete.retention.ms": "1"}))
	r.tell("k=old")
	r.dir = t.TempDir()
	r.tell("k=delete")
	r.tell("other=x")
	if cluster.Compact(); slices.ContainsFunc(r.await(changelog, 0), func(record *kgo.Record) bool { return string(record.Key) == "k" }) {
		t.Fatal("compaction has left a trace of the key")
	}
	r.dir = home
	if got := r.tell("k=?")[0]; got != `"k"="" false, null false` {
		t.Errorf("the old directory has %s", got)
	}
}

func TestOldDirectoryOnANewClusterWithAShorterLog(t *testing.T) {
	t.Parallel()
	r := rigOn(t, embedded(t, kfake.ClusterID("old")).ListenAddrs(), 1)
	r.round(r.through(tally), 40)
	r.moveTo(testenv.Kafka(t), 1)
	r.round(r.through(tally), 40)
}

// Unlike a deleted group, this is what expiry leaves: the group, and the directory.
func TestExpiredOffsetsComeBack(t *testing.T) {
	r := newRig(t, 1)
	r.round(r.through(tally), 100)
	r.committed()
	deleted, err := r.admin.DeleteOffsets(t.Context(), r.app, kadm.TopicsSet{r.in: {0: {}}})
	if r.check(err, deleted.Error()); r.committed() > 0 {
		t.Fatal("the offset is still there")
	}
	r.round(r.through(tally), 100)
}
