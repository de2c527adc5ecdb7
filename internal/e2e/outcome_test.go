package e2e

import (
	"context"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/penstock-go/penstock/internal/hook"
	"github.com/penstock-go/penstock/internal/testenv"
	"github.com/penstock-go/penstock/processor"
	"github.com/penstock-go/penstock/stream"
)

// losingEndTxn drops the next such request once armed, and so has its transaction aborted.
func losingEndTxn(armed *atomic.Bool) option {
	return func(c *stream.Config) {
		c.TransactionTimeout = 2 * time.Second
		tapping(func(key kmsg.Key) bool { return key != kmsg.EndTxn || !armed.Swap(false) })(c)
	}
}

// reopened waits until the instance has met a failure, and opened a task again for it.
func (i *instance) reopened(cause string) {
	i.rig.Helper()
	testenv.Eventually(i.rig, patience, "a task to open again after "+cause, func() bool {
		_, after, _ := strings.Cut(i.log.String(), "opening a task again")
		return strings.Contains(after, cause)
	})
}

func TestUnconfirmedCommitLeavesOneCopy(t *testing.T) {
	t.Parallel()
	for name, fault := range map[string]func(armed *atomic.Bool) option{
		"request lost": losingEndTxn,
		"answer lost": func(armed *atomic.Bool) option {
			return editing(kmsg.EndTxn, func(kmsg.Response) bool { return !armed.Swap(false) })
		},
		"applied, and answered with an error": func(armed *atomic.Bool) option {
			return editing(kmsg.EndTxn, func(answer kmsg.Response) bool {
				if armed.Swap(false) {
					answer.(*kmsg.EndTxnResponse).ErrorCode = kerr.UnknownServerError.Code
				}
				return true
			})
		},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, 1)
			var armed atomic.Bool
			i := r.start(r.through(tally), fault(&armed))
			i.settled(1)
			armed.Store(true)
			r.feed(40)
			i.reopened("commit outcome unknown")
			r.feed(40)
			r.exact()
		})
	}
}

// reminder emits a record's value ten seconds of event time after it.
type reminder struct{}

func (reminder) Process(c *processor.Context[string, string], r processor.Record[string, string]) error {
	c.SetTimer(r.Key, r.Value, processor.EventTime, r.Time.Add(10*time.Second))
	return nil
}

func (reminder) OnTimer(c *processor.Context[string, string], t processor.Timer[string]) error {
	c.Emit(t.Name)
	return nil
}

// The aborted epoch took "a" out of each store, and moved time past "b".
func TestAbortTakesStateAndTimeBack(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		step func(pairs) pairs
		want []string
	}{
		"windows": {eachMinute, []string{"ab"}},
		"timers":  {func(s pairs) pairs { return s.Process("remind", func() reminder { return reminder{} }) }, []string{"a", "b"}},
		"join": {func(s pairs) pairs {
			return s.Join(s, "join", stream.Within(10*time.Second), func(l, r string) (string, error) { return l + r, nil })
		}, []string{"aa", "ab", "ba", "bb", "cc"}},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, 1)
			var armed atomic.Bool
			r.send(stamped(r.in, 0, "k", "a"))
			i := r.start(r.through(c.step), losingEndTxn(&armed))
			i.settled(1)
			armed.Store(true)
			r.begin(stamped(r.in, 1, "k", "b"), stamped(r.in, 600, "k", "c"))(kgo.TryCommit) // so that they come together
			i.reopened("commit outcome unknown")
			i.settled(1)
			r.wantSet(c.want...)
			r.noneLate()
		})
	}
}

func TestEpochsQueuedBehindAFailedOneAreDropped(t *testing.T) {
	r := newRig(t, 1)
	var armed atomic.Bool
	var sealed atomic.Int32
	committing := r.newSnag()
	i := r.startUnder(hook.With(context.Background(), func(p hook.Point) {
		switch p {
		case hook.Sealed:
			sealed.Add(1)
		case hook.BeforeCommit:
			committing.meet()
		}
	}), r.through(tally), losingEndTxn(&armed), func(c *stream.Config) { c.MaxRecords = 5 })
	i.settled(1)
	committing.set.Store(true)
	r.feedKey("k", 20)
	r.receive(committing.hit, "a commit")
	testenv.Eventually(t, patience, "two epochs behind it", func() bool { return sealed.Load() >= 3 })
	armed.Store(true)
	committing.release()
	i.reopened("commit outcome unknown")
	r.exact()
}

// Stopping writes out all that the local database has. Reading it then takes the
// locks of the first slot and of Pebble.
func TestStopDuringAnUnansweredCommitLeavesOnlyCommittedState(t *testing.T) {
	r := newRig(t, 1)
	r.feedKey("committed", 1)
	var deaf, dropped atomic.Bool
	i := r.start(r.through(tally), func(c *stream.Config) { c.StopTimeout, c.TransactionTimeout = 3*time.Second, never },
		tapping(func(key kmsg.Key) bool {
			if key == kmsg.EndTxn && deaf.Load() {
				dropped.Store(true)
				return false
			}
			return true
		}))
	i.settled(1)
	deaf.Store(true)
	r.feedKey("aborted", 1)
	testenv.Eventually(t, patience, "the end of a transaction", dropped.Load)
	i.cancel()
	_ = i.wait() // it may say that the task did not stop in time
	if keys := r.onDisk(); !slices.Equal(keys, []string{"committed"}) {
		t.Errorf("the disk has the keys %q", keys)
	}
	r.round(r.through(tally), 0)
}

func TestStopCommitsTheLastRecordPlusOne(t *testing.T) {
	r := newRig(t, 1)
	r.feedKey("k", 1)
	i := r.start(r.through(tally), func(c *stream.Config) { c.CommitInterval, c.MinRecords = time.Minute, 1000 })
	i.until(1, "to process the record", func(s stream.TaskStatus) bool { return len(s.Inputs) > 0 && s.Inputs[0].Position == 1 })
	before := r.committed()
	if i.stop(); before != 0 || r.committed() != 1 {
		t.Errorf("stopping took the offset from %d to %d, want 0 to 1", before, r.committed())
	}
	r.exact()
}
