package e2e

import (
	"context"
	"errors"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/penstock-go/penstock/checkpoint"
	"github.com/penstock-go/penstock/internal/testenv"
	"github.com/penstock-go/penstock/stream"
)

// evict stalls an instance's heartbeats until a successor runs its one task. The
// function that it returns waits for the zombie to be fenced, and ends it.
func (r *rig) evict(zombie *instance, wires *network, t *stream.Topology) (successor *instance, bury func()) {
	wires.beats.Lock()
	hear := sync.OnceFunc(wires.beats.Unlock)
	r.Cleanup(hear)
	successor = r.start(t)
	successor.settled(1)
	return successor, func() {
		zombie.until(1, "to be fenced", func(s stream.TaskStatus) bool { return errors.Is(s.Err, checkpoint.ErrFenced) })
		hear()
		zombie.cancel()
		_ = zombie.wait() // it may still be fenced on its way out
	}
}

func TestThirdOwnerSeesNothingOfTheZombie(t *testing.T) {
	r := newRig(t, 1)
	var wires network
	frozen := r.newSnag()
	r.feedKey("k", 5)
	zombie := r.start(r.through(visit(func(string) error { frozen.meet(); return nil }), tally), wires.use, shortTimeouts)
	r.exact()
	frozen.set.Store(true)
	r.feedKey("k", 1)
	r.receive(frozen.hit, "the sixth record")
	successor, bury := r.evict(zombie, &wires, r.through(tally))
	r.feedKey("k", 4)
	r.exact()
	frozen.release() // it logs a count of 6, after the successor's 10
	bury()
	successor.stop()

	r.dir = t.TempDir()
	r.feedKey("k", 1)
	r.round(r.through(tally), 0)
}

// Only offsets are fenced by the group, and no input has moved.
func TestZombieTimerIsFenced(t *testing.T) {
	r := newRig(t, 1)
	var wires network
	topology := r.through(func(s pairs) pairs { return s.Process("tick", func() ticker { return ticker{} }) })
	r.feedKey("k", 1)
	zombie := r.start(topology, wires.use, shortTimeouts)
	r.await(r.out, 2)
	successor, bury := r.evict(zombie, &wires, topology)
	r.await(r.out, len(r.await(r.out, 0))+3)
	bury()
	successor.stop()
	for n, record := range r.await(r.out, 0) {
		if string(record.Value) != strconv.Itoa(n+1) {
			t.Fatalf("tick %d is %q", n+1, record.Value)
		}
	}
}

// The newcomer gets nothing, so the owner hears of it only by its generation, which
// rises while a commit is on its way with the old one.
func TestCommitUnderAnEarlierGenerationOfTheRightfulOwner(t *testing.T) {
	underBothProtocols(t, func(t *testing.T, protocol option) {
		t.Parallel()
		r := rigOn(t, testenv.RealKafka(t), 1)
		var callbacks atomic.Int32
		committing, joining := r.newSnag(), r.newSnag()
		owner := r.start(r.through(tally), protocol, noTimeouts, committing.before(kmsg.TxnOffsetCommit), func(c *stream.Config) {
			count := func(context.Context, stream.Assignment) error { callbacks.Add(1); return nil }
			c.Listener.OnAssigned, c.Listener.OnRevoked = count, count
		})
		owner.settled(1)
		was := r.inStep(owner)
		// The newcomer reads the plan first, as it could not behind the transaction.
		joining.set.Store(true)
		r.start(r.through(tally), protocol, noTimeouts, tapping(func(key kmsg.Key) bool {
			if key == kmsg.JoinGroup || key == kmsg.ConsumerGroupHeartbeat {
				joining.meet()
			}
			return true
		}))
		r.receive(joining.hit, "the newcomer")
		committing.set.Store(true)
		r.feed(40)
		r.receive(committing.hit, "a commit")
		joining.release()
		testenv.Eventually(t, patience, "a later generation", func() bool { return owner.Membership().Generation > was.Generation })
		committing.release()
		r.exact()
		r.feed(40)
		if r.exact(); callbacks.Load() != 1 {
			t.Errorf("the owner's listener was called %d times, want only at its start", callbacks.Load())
		}
	})
}
