package e2e

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/penstock-go/penstock/internal/hook"
	"github.com/penstock-go/penstock/internal/testenv"
	"github.com/penstock-go/penstock/processor"
	"github.com/penstock-go/penstock/stream"
)

// calling passes each record on once f has returned.
func calling(limit int, f func(ctx context.Context, key, value string) error, options ...stream.AsyncOption) func(pairs) pairs {
	return func(s pairs) pairs {
		return s.Async("call", limit, func(ctx context.Context, k, v string) (string, error) { return v, f(ctx, k, v) }, options...)
	}
}

func TestAsyncRunsUpToItsLimit(t *testing.T) {
	r := newRig(t, 2)
	const limit = 50
	var running atomic.Int64
	full := make(chan struct{})
	fill := sync.OnceFunc(func() { close(full) })
	r.round(r.through(calling(limit, func(ctx context.Context, _, _ string) error {
		n := running.Add(1)
		defer running.Add(-1)
		if n > limit {
			t.Errorf("%d calls run at once", n)
		} else if n == limit {
			fill()
		}
		select {
		case <-full: // so no call ends before that many run
		case <-ctx.Done():
		}
		time.Sleep(rand.N(3 * time.Millisecond)) // so that they finish out of order
		return nil
	}), tally), 1000)
}

func TestAsyncPerKey(t *testing.T) {
	r := newRig(t, 1)
	var (
		mu       sync.Mutex
		calls    = map[string]string{}
		together atomic.Int64
		overlaps atomic.Bool
	)
	note := func(key, text string) {
		mu.Lock()
		defer mu.Unlock()
		calls[key] += text
	}
	r.round(r.through(calling(10, func(_ context.Context, key, value string) error {
		note(key, "<"+value)
		defer note(key, ">")
		defer together.Add(-1)
		if together.Add(1) > 1 {
			overlaps.Store(true)
		}
		time.Sleep(time.Millisecond + rand.N(3*time.Millisecond))
		return nil
	}, stream.PerKey())), 200)
	for key, got := range calls {
		if want := "<" + strings.Join(counting(1, 10), "><") + ">"; got != want {
			t.Errorf("the calls of %s were %s, want %s", key, got, want)
		}
	}
	if !overlaps.Load() {
		t.Error("no two keys had calls at once")
	}
}

func TestNothingPassesAnUnfinishedCall(t *testing.T) {
	r := newRig(t, 1)
	r.feedTimed(9)
	var (
		keys     sync.Map
		finished atomic.Int64
		restart  atomic.Bool
	)
	topology := r.through(calling(10, func(ctx context.Context, _, value string) error {
		if first, _ := keys.LoadOrStore(value, stream.IdempotencyKey(ctx)); first != stream.IdempotencyKey(ctx) {
			t.Errorf("record %s had the idempotency key %s, and now has %s", value, first, stream.IdempotencyKey(ctx))
		}
		if value == "4" && !restart.Load() {
			<-ctx.Done()
			return ctx.Err() // which must not make a dead letter
		}
		finished.Add(1)
		return nil
	}), tally)
	lenient := func(c *stream.Config) { c.DeadLetters.Accept = stream.AcceptAll }
	i := r.start(topology, lenient)
	testenv.Eventually(t, patience, "the other calls", func() bool { return finished.Load() == 8 })
	r.wantValues("1", "2", "3")
	i.stop()
	if got := r.committed(); got != 3 {
		t.Errorf("the committed offset is %d, want 3", got)
	}
	restart.Store(true)
	r.dir = t.TempDir()
	r.start(topology, lenient)
	r.exact()
}

func TestCallThatTimesOutIsTriedAgain(t *testing.T) {
	r := newRig(t, 1)
	var tries atomic.Int64
	i := r.round(r.through(calling(4, func(ctx context.Context, key, _ string) error {
		if key == "key-3" && tries.Add(1) < 3 {
			<-ctx.Done()
			return ctx.Err()
		}
		return nil
	}, stream.CallTimeout(50*time.Millisecond))), 20)
	if tries.Load() != 3 || !strings.Contains(i.log.String(), "offset 3: Async call: no result within 50ms") {
		t.Errorf("after %d tries the log has: %s", tries.Load(), i.log)
	}
}

func TestStuckCallIsNamed(t *testing.T) {
	r := newRig(t, 1)
	r.feedTimed(3)
	stuck := make(chan struct{})
	defer close(stuck)
	r.start(r.through(calling(4, func(_ context.Context, _, value string) error {
		if value == "2" {
			<-stuck
		}
		return nil
	})), func(c *stream.Config) { c.ProcessingLimit = 2 * time.Second }).fails("offset 1", "Async call", "stuck")
}

func TestAsyncIsExactThroughAborts(t *testing.T) {
	r := newRig(t, 2)
	r.feed(600)
	var wires network
	var commits atomic.Int64
	r.startUnder(hook.With(context.Background(), func(p hook.Point) {
		if p == hook.BeforeCommit && commits.Add(1)%4 == 0 {
			wires.cut(false)
		}
	}), r.through(calling(20, func(context.Context, string, string) error {
		time.Sleep(rand.N(5 * time.Millisecond))
		return nil
	}), tally), wires.use, func(c *stream.Config) { c.MaxRecords = 40 })
	r.exact()
	if commits.Load() < 8 {
		t.Errorf("only %d commits were tried", commits.Load())
	}
}

func TestCallsThatKeepFailingHoldUpNoOtherPartition(t *testing.T) {
	r := newRig(t, 2)
	var tries atomic.Int64
	r.send(r.toPartition(0, "bad"), r.toPartition(0, "bad"))
	r.start(r.through(calling(2, func(_ context.Context, _, value string) error {
		if value == "good" {
			return nil
		}
		tries.Add(1)
		return processor.Transient(errors.New("not now"))
	})))
	testenv.Eventually(t, patience, "retries", func() bool { return tries.Load() > 4 })
	r.send(r.toPartition(1, "good"))
	r.wantValues("good")
}

func TestPauseHoldsQueuedCalls(t *testing.T) {
	r := newRig(t, 2)
	r.send(r.toPartition(0, "first"), r.toPartition(0, "queued"))
	var calls journal
	began, paused := make(chan struct{}), make(chan struct{})
	i := r.start(r.through(calling(1, func(_ context.Context, _, value string) error {
		if value == "first" {
			close(began)
			<-paused
		}
		_, err := fmt.Fprintln(&calls, value)
		return err
	})))
	r.receive(began, "the first call")
	r.check(i.Pause(stream.InputOf(r.in, 0)))
	close(paused)
	r.send(r.toPartition(1, "other"))
	r.wantValues("other")
	r.wantJournal(&calls, "first\nother\n")
	r.check(i.Resume())
	r.wantValues("first", "queued", "other")
}
