package e2e

import (
	"context"
	"fmt"
	"regexp"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/penstock-go/penstock/internal/hook"
	"github.com/penstock-go/penstock/internal/testenv"
	"github.com/penstock-go/penstock/stream"
)

// listen has an instance's listener write lines such as "a assigned 0@5".
func (j *journal) listen(who string) option {
	note := func(what string) func(context.Context, stream.Assignment) error {
		return func(_ context.Context, a stream.Assignment) error {
			_, err := fmt.Fprintf(j, "%s %s %d@%d\n", who, what, a.Task.Partition, a.Inputs[0].Committed)
			return err
		}
	}
	return func(c *stream.Config) {
		c.Listener = stream.Listener{OnAssigned: note("assigned"), OnRevoked: note("revoked"), OnLost: func(ctx context.Context, a stream.Assignment) {
			_ = note("lost")(ctx, a) // a journal takes everything
		}}
	}
}

func (r *rig) wantJournal(j *journal, pattern string) {
	r.Helper()
	if !regexp.MustCompile("^" + pattern + "$").MatchString(j.String()) {
		r.Fatalf("the listeners wrote:\n%swant:\n%s", j, pattern)
	}
}

func TestRevokedComesBetweenTheLastCommitAndTheSuccessor(t *testing.T) {
	r := newRig(t, 2)
	var calls journal
	r.send(r.toPartition(0, "x"), r.toPartition(1, "y"))
	a := r.start(r.through(), calls.listen("a"), onlyOnRequest, func(c *stream.Config) {
		revoked := c.Listener.OnRevoked
		c.Listener.OnRevoked = func(ctx context.Context, as stream.Assignment) error {
			r.await(r.out, 1) // time enough for a successor that would not wait
			return revoked(ctx, as)
		}
	})
	a.reaches(2, 1)
	b := r.start(r.through(), calls.listen("b"))
	moved := b.settled(1)[0].Task.Partition
	b.stop()
	r.wantJournal(&calls, fmt.Sprintf("(a assigned [01]@0\n){2}a revoked %[1]d@1\nb assigned %[1]d@1\nb revoked %[1]d@1\n(a assigned %[1]d@1\n)?", moved))
}

func TestLostIsNotRevoked(t *testing.T) {
	r := newRig(t, 1)
	var (
		calls journal
		wires network
	)
	a := r.start(r.through(), calls.listen("a"), wires.use, shortTimeouts)
	a.settled(1)
	wires.beats.Lock()
	hear := sync.OnceFunc(wires.beats.Unlock)
	defer hear()
	b := r.start(r.through())
	b.settled(1)
	hear()
	testenv.Eventually(t, patience, "the loss", func() bool { return strings.Contains(calls.String(), "lost") })
	r.wantJournal(&calls, "(?s)a assigned 0@0\na lost 0@0\n.*")
}

func TestListenerSeeksAgainIfItsCommitFails(t *testing.T) {
	r := newRig(t, 1)
	r.feedTimed(9)
	var (
		app     atomic.Pointer[stream.App]
		wires   network
		commits atomic.Int64
	)
	seekTo := func(offset int64) func(context.Context, stream.Assignment) error {
		return func(ctx context.Context, _ stream.Assignment) error {
			testenv.Eventually(t, patience, "the app", func() bool { return app.Load() != nil })
			if err := app.Load().Commit(ctx); err != nil { // as Java's listeners do
				return err
			}
			return app.Load().Seek(ctx, stream.Seek{Topic: r.in, To: stream.AtOffset(offset)})
		}
	}
	i := r.startUnder(hook.With(context.Background(), func(p hook.Point) {
		if p == hook.BeforeCommit && commits.Add(1) == 3 { // after those of the plan and the start
			wires.cut(true)
			time.AfterFunc(100*time.Millisecond, func() { wires.cut(false) })
		}
	}), r.through(), wires.use, func(c *stream.Config) {
		c.Listener = stream.Listener{OnAssigned: seekTo(6), OnRevoked: seekTo(2)}
	})
	app.Store(i.App)
	r.wantValues("7", "8", "9")
	i.stop()
	if got := r.committed(); got != 2 {
		t.Errorf("the committed offset is %d, want 2", got)
	}
}

func TestListenerSeeksOnlyInItsOwnTask(t *testing.T) {
	r := newRig(t, 2)
	var app atomic.Pointer[stream.App]
	i := r.start(r.through(), func(c *stream.Config) {
		c.Listener.OnAssigned = func(ctx context.Context, a stream.Assignment) error {
			testenv.Eventually(t, patience, "the app", func() bool { return app.Load() != nil })
			return app.Load().Seek(ctx, stream.Seek{Topic: r.in, Partition: 1 - a.Task.Partition})
		}
	})
	app.Store(i.App)
	i.fails("may seek only in the task that it is told of")
}

func TestListenerThatPanicsStopsTheApp(t *testing.T) {
	r := newRig(t, 1)
	i := r.start(r.through(), func(c *stream.Config) {
		c.Listener.OnRevoked = func(context.Context, stream.Assignment) error { panic("on the way out") }
	})
	i.settled(1)
	i.cancel()
	i.fails("OnRevoked", "on the way out")
}

func TestAssignByHandWhileRunning(t *testing.T) {
	r := newRig(t, 2)
	var calls journal
	byHand := func(partitions ...int32) option {
		return func(c *stream.Config) { c.Group, c.Partitions = stream.Group{}, partitions }
	}
	r.feed(40)
	a := r.start(r.through(tally), byHand(0), calls.listen("a"))
	a.settled(1)
	r.refused(a.Assign(t.Context(), 0, 2), "has only 2")
	r.check(a.Assign(t.Context(), 0, 1))
	r.exact()
	r.feed(40)
	r.check(a.Assign(t.Context(), 1))
	r.wantJournal(&calls, `a assigned 0@0\na assigned 1@0\na revoked 0@\d+\n`)
	r.start(r.through(tally), byHand(0))
	r.feed(40)
	r.exact()

	grouped, err := stream.NewApp(r.through(), stream.Config{Name: r.app, Brokers: r.brokers, StateDir: r.dir})
	r.check(err)
	r.refused(grouped.Assign(t.Context(), 0), "set Config.Partitions")
}

func TestPattern(t *testing.T) {
	r := newRig(t, 1)
	create := func(suffix string, partitions int) string {
		name := r.app + suffix
		testenv.CreateTopic(t, r.brokers, name, partitions)
		r.send(&kgo.Record{Topic: name, Partition: int32(partitions - 1), Value: []byte(suffix)})
		return name
	}
	create("-old", 1)
	create("-old.not", 1)
	// The pattern also fits the output, and the app's internal topics.
	topology := stream.NewTopology()
	shuffle(topology.From(text(r.in).WithPattern(regexp.MustCompile(`(out-)?` + r.app + `[-\w]*`)))).To(text(r.out))
	i := r.start(topology, startAt(stream.Latest))
	i.settled(3)

	wide := create("-new", 2)
	r.wantSet("-new")
	r.deleteTopics(wide)
	i.settled(3)
	create("-newer", 2)
	r.send(r.toPartition(0, "named"))
	r.wantSet("-new", "-newer", "named")
}

func TestPatternOfKeyedStateNeedsEqualWidths(t *testing.T) {
	r := newRig(t, 1)
	r.secondInput(2)
	topology := stream.NewTopology()
	tally(topology.From(text(r.in).WithPattern(regexp.MustCompile("other-" + r.app)))).To(text(r.out))
	r.start(topology).fails("have 1 and 2 partitions", "Repartition")
}
