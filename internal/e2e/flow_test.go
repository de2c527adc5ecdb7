package e2e

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/kversion"

	"github.com/penstock-go/penstock/internal/hook"
	"github.com/penstock-go/penstock/internal/testenv"
	"github.com/penstock-go/penstock/stream"
)

// transactions waits for n output records, and returns how many each transaction
// wrote. Their markers leave gaps in the offsets.
func (r *rig) transactions(n int) (sizes []int) {
	next := int64(-1)
	for _, record := range r.await(r.out, n) {
		if record.Offset != next {
			sizes = append(sizes, 0)
		}
		next = record.Offset + 1
		sizes[len(sizes)-1]++
	}
	return sizes
}

// onlyOnRequest leaves an app no reason of its own to commit.
func onlyOnRequest(c *stream.Config) { c.CommitInterval, c.MinRecords = time.Hour, 1_000_000 }

func (i *instance) reaches(tasks int, position int64) []stream.TaskStatus {
	i.rig.Helper()
	return i.until(tasks, fmt.Sprint("to reach offset ", position), func(s stream.TaskStatus) bool {
		return s.State == stream.Running && s.Inputs[0].Position == position
	})
}

func TestMaxRecords(t *testing.T) {
	r := newRig(t, 1)
	r.feed(10_000)
	r.start(r.through(), func(c *stream.Config) { c.CommitInterval, c.MaxRecords = time.Hour, 500 })
	if got, want := r.transactions(10_000), slices.Repeat([]int{500}, 20); !slices.Equal(got, want) {
		t.Errorf("the transactions have %v records, want %v", got, want)
	}
	r.exact()
}

func TestMinRecords(t *testing.T) {
	r := newRig(t, 1)
	i := r.start(r.through(), func(c *stream.Config) { c.CommitInterval, c.MinRecords = time.Hour, 3 })
	for n := range 3 {
		i.reaches(1, int64(n))
		r.feed(1)
	}
	if got := r.transactions(3); !slices.Equal(got, []int{3}) {
		t.Errorf("the transactions have %v records, want one of 3", got)
	}
}

func (r *rig) toPartition(partition int32, value string) *kgo.Record {
	return &kgo.Record{Topic: r.in, Partition: partition, Value: []byte(value)}
}

func TestCommitOnRequest(t *testing.T) {
	r := newRig(t, 2)
	var app atomic.Pointer[stream.App]
	i := r.start(r.through(visit(func(value string) error {
		if value == "ask" {
			return app.Load().RequestCommit(stream.InputOf(r.in, 0))
		}
		return nil
	})), onlyOnRequest)
	app.Store(i.App)
	wantCommitted := func(want string) {
		t.Helper()
		status := i.Status()
		if got := fmt.Sprint(status[0].Inputs[0].Committed, status[1].Inputs[0].Committed); got != want {
			t.Fatalf("the committed offsets are %s, want %s", got, want)
		}
	}
	r.send(r.toPartition(0, "a"), r.toPartition(1, "b"))
	i.reaches(2, 1)
	wantCommitted("0 0")
	r.check(i.Commit(t.Context(), stream.InputOf(r.in, 1)))
	wantCommitted("0 1")
	r.wantValues("b")

	r.send(r.toPartition(0, "ask"), r.toPartition(0, "after"), r.toPartition(1, "c"), r.toPartition(1, "d"))
	r.wantValues("a", "ask", "b")
	i.reaches(2, 3)
	r.check(i.Commit(t.Context()))
	wantCommitted("3 3")
	r.refused(i.Commit(t.Context(), stream.InputOf(r.out)), "not one of the app's inputs")
}

func TestPause(t *testing.T) {
	r := newRig(t, 2)
	other := r.secondInput(1)
	topology := stream.NewTopology()
	topology.From(text(r.in)).Merge(topology.From(text(other))).To(text(r.out))
	i := r.start(topology)
	i.settled(2)
	r.check(i.Pause(stream.InputOf(r.in)), i.Resume(stream.InputOf(r.in, 1)))
	r.send(r.toPartition(0, "held"))
	r.send(r.toPartition(1, "same topic"), &kgo.Record{Topic: other, Value: []byte("same task")})
	r.wantSet("same topic", "same task")

	i.stop() // the pause outlives the assignment
	i.run(context.Background())
	held := i.until(2, "to run", func(s stream.TaskStatus) bool { return s.State == stream.Running })[0].Inputs[0]
	if !held.Paused || held.Lag() != 1 {
		t.Errorf("the paused input is %+v", held)
	}
	r.send(&kgo.Record{Topic: other, Value: []byte("still")})
	r.wantSet("same topic", "same task", "still")
	r.check(i.Resume())
	r.wantSet("same topic", "same task", "still", "held")
}

func TestPausedSideOfAJoinIsWaitedFor(t *testing.T) {
	r := newRig(t, 1)
	other := r.secondInput(1)
	i := r.start(r.leftJoin(other, unchanged, unchanged))
	r.check(i.Pause(stream.InputOf(other)))
	r.send(stamped(other, 5, "a", "paid"))
	i.until(1, "to wait for the paused input", func(s stream.TaskStatus) bool { return s.WaitingOn == other && s.Lag == 1 })
	r.send(stamped(r.in, 0, "a", "a"), stamped(r.in, 100, "b", "b"), stamped(r.in, 200, "c", "c"))
	i.reaches(1, 1)
	r.check(i.Commit(t.Context()))
	r.wantValues()
	r.check(i.Resume())
	r.wantValues("a+paid", "b+")
	r.noneLate()
}

func TestFetchSettingsReachTheBroker(t *testing.T) {
	t.Parallel()
	cluster := embedded(t)
	r := rigOn(t, cluster.ListenAddrs(), 1)
	var seen atomic.Bool
	cluster.ControlKey(kmsg.Fetch.Int16(), func(request kmsg.Request) (kmsg.Response, error, bool) {
		if f := request.(*kmsg.FetchRequest); f.MinBytes == 5000 && f.MaxBytes == 70_000 && f.MaxWaitMillis == 40 && f.Topics[0].Partitions[0].PartitionMaxBytes == 30_000 {
			seen.Store(true)
		}
		return nil, nil, false
	})
	r.round(r.through(tally), 40, func(c *stream.Config) {
		c.Fetch = stream.Fetch{MinBytes: 5000, MaxBytes: 70_000, PartitionMaxBytes: 30_000, MaxWait: 40 * time.Millisecond}
	})
	if !seen.Load() {
		t.Error("no request had the settings")
	}
}

func atLeastOnce(c *stream.Config) { c.AtLeastOnce = true }

func TestAtLeastOnceOnABrokerWithoutTransactions(t *testing.T) {
	t.Parallel()
	versions := kversion.Stable()
	for _, key := range []kmsg.Key{kmsg.InitProducerID, kmsg.AddPartitionsToTxn, kmsg.AddOffsetsToTxn, kmsg.EndTxn, kmsg.TxnOffsetCommit} {
		versions.SetMaxKeyVersion(key.Int16(), -1)
	}
	r := rigOn(t, embedded(t, kfake.MaxVersions(versions)).ListenAddrs(), 2)
	r.start(r.through(shuffle, tally)).fails("choose at-least-once")
	for range 2 {
		r.dir = t.TempDir()
		r.round(r.through(shuffle, tally), 40, atLeastOnce)
	}
}

// A step that passes each key once loses records if its state gets ahead of its output.
func TestAtLeastOnceLosesNothing(t *testing.T) {
	t.Parallel()
	for writes := range int64(3) {
		t.Run(fmt.Sprint("cut after write ", writes+1), func(t *testing.T) {
			r := newRig(t, 1)
			topology := r.through(func(s pairs) pairs {
				return tally(s).Filter(func(_, v string) bool { return v == "1" })
			})
			r.drain(topology, 1, atLeastOnce)
			r.feed(20)
			var wires network
			var seen atomic.Int64
			ctx, cancel := context.WithCancel(context.Background())
			defer cancel()
			victim := r.startUnder(hook.With(ctx, func(p hook.Point) {
				if p == hook.Producing && seen.Add(1) == writes+1 {
					wires.cut(true)
					cancel()
				}
			}), topology, atLeastOnce, wires.use, shortTimeouts, func(c *stream.Config) { c.StopTimeout = 100 * time.Millisecond })
			_ = victim.wait() // it has crashed
			r.drain(topology, 1, atLeastOnce)
			keys := map[string]bool{}
			for _, record := range testenv.ReadCommitted(t, r.brokers, r.out) {
				keys[string(record.Key)] = true
			}
			if len(keys) != 20 {
				t.Errorf("the output has %d of 20 keys", len(keys))
			}
		})
	}
}

func TestControlsFromManyGoroutines(t *testing.T) {
	r := newRig(t, 2)
	i := r.start(r.through(tally), func(c *stream.Config) { c.Group, c.Partitions = stream.Group{}, []int32{0, 1} })
	ctx, cancel := context.WithCancel(t.Context())
	var callers sync.WaitGroup
	for _, call := range []func() error{
		func() error { return errors.Join(i.Pause(stream.InputOf(r.in, 0)), i.Resume()) },
		func() error { return errors.Join(i.RequestCommit(), i.Commit(t.Context())) },
		func() error { return errors.Join(i.Assign(t.Context(), 1), i.Assign(t.Context(), 0, 1)) },
		func() error { return errors.Join(r.stays(i, 0), r.stays(i, 1)) },
		func() error { _, _ = i.Status(), i.Membership(); return nil },
	} {
		callers.Go(func() {
			for ; ctx.Err() == nil; time.Sleep(5 * time.Millisecond) {
				if err := call(); err != nil && !errors.Is(err, stream.ErrNotAssigned) {
					t.Error(err)
				}
			}
		})
	}
	for range 5 {
		r.feed(40)
		r.await(r.out, 1)
		i.stop()
		i.run(context.Background())
	}
	cancel()
	callers.Wait()
	r.exact()
}

// stays asks for a seek that must be refused, and so moves nothing.
func (r *rig) stays(i *instance, partition int32) error {
	if i.Seek(r.Context(), stream.Seek{Topic: r.in, Partition: partition, To: stream.AtOffset(1 << 40)}) == nil {
		return errors.New("a seek past the end was accepted")
	}
	return nil
}

func TestCommitOnRequestUnderLoad(t *testing.T) {
	r := newRig(t, 1)
	r.feed(2000)
	i := r.start(r.through(), func(c *stream.Config) { c.MaxRecords = 1 })
	for range 5 {
		i.until(1, "to run", func(s stream.TaskStatus) bool { return s.State == stream.Running })
		var callers sync.WaitGroup
		callers.Go(func() { _ = i.Commit(t.Context()) }) // it races with the stop
		time.Sleep(time.Millisecond)
		i.stop()
		callers.Wait()
		i.run(context.Background())
	}
}

func TestCommitFailsUntilItsWorkIsCommitted(t *testing.T) {
	r := newRig(t, 1)
	var wires network
	i := r.start(r.through(), onlyOnRequest, wires.use, func(c *stream.Config) { c.TransactionTimeout = time.Second })
	r.feed(3)
	i.reaches(1, 3)
	wires.cut(true)
	defer wires.cut(false)
	for range 3 {
		if i.Commit(t.Context()) == nil {
			t.Fatal("Commit succeeded with no broker")
		}
	}
}
