package e2edb

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/sasl"
	"github.com/twmb/franz-go/pkg/sasl/plain"

	"github.com/penstock-go/penstock/checkpoint/pebblesink"
	"github.com/penstock-go/penstock/internal/testenv"
	"github.com/penstock-go/penstock/internal/testenv/kafkaproxy"
	"github.com/penstock-go/penstock/processor"
	"github.com/penstock-go/penstock/store"
	"github.com/penstock-go/penstock/stream"
)

const week = "604800000"

func join(a, b string) string { return a + b }

func TestTableIsHandedOver(t *testing.T) {
	eachPlace(t, func(t *testing.T, a *app, p place) {
		f := func(in texts) { in.Reduce("all", join).Into("rows", p.sink("")) }
		a.send("a=1")
		a.run(f, p, "a=1")
		a.send("a=2")
		a.StateDir = t.TempDir()
		a.run(f, p, "a=1", "a=12")
		// A database that is restored must still find the deletes that it lost.
		a.wantSettings(a.Name+"-rows-table-handover", map[string]string{"cleanup.policy": "compact", "delete.retention.ms": week})
	})
}

func TestStreamIsHandedOver(t *testing.T) {
	eachPlace(t, func(t *testing.T, a *app, p place) {
		a.DeadLetters.Accept = stream.AcceptAll
		a.send("b=bad", "a=1", "a=2")
		a.run(func(in texts) {
			concat(in).Into("rows", p.sinkOf(func(r record) string {
				return fmt.Sprintf("%s,%v,%d,%s", r.Value, r.Time.Sub(sent), len(r.Headers), r.Headers[0].Value)
			}))
		}, p, "1,0s,1,v", "12,0s,1,v")
		a.wantLetters(p, "0:b=bad")
		a.wantSettings(a.Name+"-rows-handover", map[string]string{"cleanup.policy": "delete", "message.timestamp.type": "LogAppendTime", "retention.ms": week})
	})
}

func TestTwoDatabases(t *testing.T) {
	eachPlace(t, func(t *testing.T, a *app, p place) {
		other := inPebble(t)
		a.start(func(in texts) { in.Into("one", p.sink("")); in.Into("other", other.sink("")) })
		a.send("a=1", "b=2")
		p.await(t, "a=1", "b=2")
		other.await(t, "a=1", "b=2")
	})
}

func TestRejectedRowTakesItsRecordFromEverySink(t *testing.T) {
	eachPlace(t, func(t *testing.T, a *app, p place) {
		f := func(in texts) {
			in.Map(func(_, _ string) (string, error) { return "", nil }).Into("keys", p.sink("key:"))
			in.FlatMap(func(_, list string, emit func(string)) error {
				for item := range strings.SplitSeq(list, ",") {
					emit(item)
				}
				return nil
			}).Into("items", p.sink(""))
		}
		a.send("a=1,2", "b=3,bad,4", "c=5")
		a.fails(f, "partition 0 offset 1")
		failure, ok := errors.AsType[*processor.Error](a.failure)
		if rows := fmt.Sprint(p.rows()); !ok || string(failure.Value) != "3,bad,4" || strings.ContainsAny(rows, "bc") {
			t.Fatalf("the app stopped with %#v and rows %s", failure, rows)
		}
		a.DeadLetters.Accept = stream.AcceptAll
		a.run(f, p, "key:a=", "a=1", "a=2", "key:c=", "c=5")
		a.wantLetters(p, "1:b=3,bad,4")
	})
}

func TestRejectedRowOfALocalStore(t *testing.T) {
	eachPlace(t, func(t *testing.T, a *app, p place) {
		f := func(in texts) { concat(in, store.Local()).Into("rows", p.sink("")) }
		a.DeadLetters.Accept = stream.AcceptAll
		a.send("k=ba", "k=d", "a=1", "a=!", "a=2")
		a.run(f, p, "k=ba", "a=1", "a=12")
		a.StateDir = t.TempDir()
		a.send("k=ge", "a=3")
		a.run(f, p, "k=ba", "a=1", "a=12", "a=123")
		a.wantLetters(p, "1:k=bad", "3:a=!", "5:k=badge")
	})
}

func TestDatabaseGoesBackInTimeUnderAnIdleApp(t *testing.T) {
	for name, options := range map[string][]store.Option{"local store": {store.Local()}, "hand-over": nil} {
		t.Run(name, func(t *testing.T) {
			eachPlace(t, func(t *testing.T, a *app, p place) {
				a.start(func(in texts) { concat(in, options...).Into("rows", p.sink("")) })
				a.send("a=1")
				p.await(t, "a=1")
				restore := p.backUp()
				a.send("a=2")
				p.await(t, "a=1", "a=12")
				restore()
				p.await(t, "a=1", "a=12")
				a.send("a=3")
				p.await(t, "a=1", "a=12", "a=123")
			})
		})
	}
}

func TestInputWaitsWhileTheDatabaseIsDown(t *testing.T) {
	t.Parallel()
	proxy := newProxy(t, testenv.Postgres(t))
	p, a := inPostgres(t, proxy.url), newApp(t, 1)
	var seen atomic.Int64
	app, _ := a.start(func(in texts) { in.Peek(func(record) { seen.Add(1) }).Into("rows", p.sink("")) })
	a.send("a=1")
	p.await(t, "a=1")
	a.awaitMirror(1)

	proxy.down.Store(true)
	a.send("a=2")
	testenv.Eventually(t, patience, "the failure", func() bool { s := app.Status(); return len(s) == 1 && processor.IsTransient(s[0].Err) })
	before, tries := seen.Load(), proxy.refused.Load()
	a.send("a=3")
	testenv.Eventually(t, patience, "more tries", func() bool { return proxy.refused.Load() > tries+3 })
	if seen.Load() != before {
		t.Error("records were processed while the database was down")
	}
	a.awaitMirror(1) // a lag of two
	proxy.down.Store(false)
	a.awaitMirror(3)
	p.await(t, "a=1", "a=2", "a=3")
}

// A crash loses the mirror's last second, and no commit may follow to mend it.
func TestIdleAppMendsItsMirror(t *testing.T) {
	t.Parallel()
	p, a := inPebble(t), newApp(t, 1)
	a.send("a=1")
	a.run(into(p), p, "a=1")
	a.awaitMirror(1)
	_, err := a.admin.DeleteGroup(t.Context(), a.Name)
	must(t, err)
	a.start(into(p))
	a.awaitMirror(1)
}

func TestTaskMovedByHandKeepsItsNewestMirror(t *testing.T) {
	t.Parallel()
	p, a := inPebble(t), newApp(t, 1)
	var heard atomic.Bool
	refuse := kafkaproxy.Dialer(func(_ context.Context, r kafkaproxy.Request, send kafkaproxy.Send) []byte {
		if r.Key() == kmsg.OffsetCommit && !heard.Load() {
			return nil
		}
		return send(r)
	})
	a.Partitions, a.Client = []int32{0}, []kgo.Opt{kgo.Dialer(refuse), kgo.RequestRetries(0)}
	a.send("a=1")
	former, stopFormer := a.start(into(p))
	p.await(t, "a=1")
	must(t, former.Assign(t.Context()))

	a.StateDir, a.Client = t.TempDir(), nil
	a.send("a=2")
	a.start(into(p))
	a.awaitMirror(2)
	heard.Store(true)
	stopFormer()
	a.awaitMirror(2)
}

func TestReadAccessIsEnough(t *testing.T) {
	allow := func(resource kmsg.ACLResourceType, name string) kfake.ACL {
		return kfake.ACL{Resource: resource, Name: name, Pattern: kmsg.ACLResourcePatternTypeLiteral, Operation: kmsg.ACLOperationRead, Allow: true}
	}
	for name, partitions := range map[string][]int32{"in a group": nil, "by hand, with the mirror denied": {0}} {
		t.Run(name, func(t *testing.T) {
			eachPlace(t, func(t *testing.T, a *app, p place) {
				acls := []kfake.ACL{allow(kmsg.ACLResourceTypeTopic, a.in)}
				if partitions == nil {
					acls = append(acls, allow(kmsg.ACLResourceTypeGroup, a.Name))
				}
				cluster, err := kfake.NewCluster(kfake.NumBrokers(1), kfake.SeedTopics(1, a.in), kfake.EnableSASL(), kfake.EnableACLs(),
					kfake.Superuser("PLAIN", "admin", "p"), kfake.User("PLAIN", "reader", "p", acls...))
				must(t, err)
				t.Cleanup(cluster.Close)
				a.Brokers, a.Partitions, a.SASL = cluster.ListenAddrs(), partitions, []sasl.Mechanism{plain.Auth{User: "reader", Pass: "p"}.AsMechanism()}
				producer := testenv.Client(t, a.Brokers, kgo.SASL(plain.Auth{User: "admin", Pass: "p"}.AsMechanism()))
				var want []string
				for _, value := range []string{"1", "2"} {
					must(t, producer.ProduceSync(t.Context(), &kgo.Record{Topic: a.in, Key: []byte("a"), Value: []byte(value)}).FirstErr())
					want = append(want, "a="+"12"[:len(want)+1])
					a.run(func(in texts) { concat(in, store.Local()).Into("rows", p.sink("")) }, p, want...)
				}
			})
		})
	}
}

func TestSinkThatHangsIsNamed(t *testing.T) {
	t.Parallel()
	db, err := pebble.Open("", &pebble.Options{FS: vfs.NewMem()})
	must(t, err)
	hung, a := make(chan struct{}), newApp(t, 1)
	defer close(hung)
	sink := pebblesink.Batch(pebblesink.New(db, []byte{0}), func(*pebble.Batch, []record) error {
		<-hung
		return errors.New("too late")
	})
	a.ProcessingLimit = 2 * time.Second
	a.send("a=1", "b=2")
	a.fails(func(in texts) { in.Into("rows", sink) }, "offsets 0 to 1")
}
