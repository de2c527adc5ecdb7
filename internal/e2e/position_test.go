package e2e

import (
	"context"
	"errors"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/penstock-go/penstock/internal/testenv"
	"github.com/penstock-go/penstock/stream"
)

// counting returns the numbers from one to another, as text.
func counting(from, to int) (values []string) {
	for n := from; n <= to; n++ {
		values = append(values, strconv.Itoa(n))
	}
	return values
}

// feedTimed writes records up to n of one key. Each is stamped at the second that is its value.
func (r *rig) feedTimed(n int) {
	var records []*kgo.Record
	for r.fed["k"] < n {
		record := r.next("k")
		record.Timestamp, records = second(r.fed["k"]), append(records, record)
	}
	r.send(records...)
}

func startAt(at stream.Target) option { return func(c *stream.Config) { c.Start = at } }

func TestStart(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		start     stream.Target
		committed int64
		first     int
	}{
		"earliest":                {stream.Earliest, 0, 1},
		"latest":                  {stream.Latest, 0, 10},
		"a time":                  {stream.AtTime(second(6)), 0, 6},
		"a time after the end":    {stream.AtTime(second(99)), 0, 10},
		"committed, not earliest": {stream.Earliest, 4, 5},
		"committed, not latest":   {stream.Latest, 4, 5},
		"committed, or nowhere":   {stream.Nowhere, 4, 5},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, 1)
			if r.feedTimed(9); c.committed > 0 {
				r.commitByHand(c.committed)
			}
			r.start(r.through(), startAt(c.start)).settled(1)
			r.feedTimed(10)
			r.wantValues(counting(c.first, 10)...)
		})
	}
}

func TestStartNowhere(t *testing.T) {
	r := newRig(t, 1)
	r.start(r.through(), startAt(stream.Nowhere)).fails(r.in, "no committed offset", "auto.offset.reset")
}

func TestCrashBeforeTheFirstRecordSkipsNothing(t *testing.T) {
	r := newRig(t, 1)
	r.feedTimed(9)
	var wires network
	victim := r.start(r.through(), startAt(stream.Latest), wires.use, shortTimeouts, func(c *stream.Config) {
		c.StopTimeout = 100 * time.Millisecond
		c.Listener.OnAssigned = func(context.Context, stream.Assignment) error {
			wires.cut(true)
			return errors.New("crash")
		}
	})
	victim.fails("OnAssigned", "crash")
	r.feedTimed(12)
	r.start(r.through(), startAt(stream.Latest))
	r.wantValues(counting(10, 12)...)
}

func TestLatestLosesNothingOfTablesOrNewPartitions(t *testing.T) {
	t.Run("table", func(t *testing.T) {
		r := newRig(t, 1)
		r.feedTimed(1)
		r.start(r.through(func(s pairs) pairs { return s.Table("rows").Stream() }), startAt(stream.Latest))
		r.wantValues("1")
	})
	t.Run("partition", func(t *testing.T) {
		r := newRig(t, 1)
		i := r.start(r.through(), startAt(stream.Latest))
		i.settled(1)
		i.stop()
		r.grow(r.in, 2)
		r.send(&kgo.Record{Topic: r.in, Partition: 1, Value: []byte("new")})
		r.start(r.through(), startAt(stream.Latest))
		r.wantValues("new")
	})
}

func (i *instance) seek(to stream.Target) error {
	return i.Seek(i.rig.Context(), stream.Seek{Topic: i.rig.in, To: to})
}

func (r *rig) refused(err error, phrase string) {
	r.Helper()
	if err == nil || !strings.Contains(err.Error(), phrase) {
		r.Fatalf("got %v, want an error with %q", err, phrase)
	}
}

func TestSeekWhileRunning(t *testing.T) {
	r := newRig(t, 1)
	r.feedTimed(5)
	i, want := r.start(r.through()), counting(1, 5)
	for first, to := range map[int]stream.Target{1: stream.Earliest, 3: stream.AtTime(second(3)), 5: stream.AtOffset(4)} {
		r.wantValues(want...)
		r.check(i.seek(to))
		want = append(want, counting(first, 5)...)
	}
	r.wantValues(want...)
	r.refused(i.seek(stream.AtOffset(6)), "runs from 0 to 5")
	r.refused(i.Seek(t.Context(), stream.Seek{Topic: "typo"}), `"typo" is not one of the app's inputs`)
	if err := i.Seek(t.Context(), stream.Seek{Topic: r.in, Partition: 1}); !errors.Is(err, stream.ErrNotAssigned) {
		t.Errorf("a seek in another instance's partition returned %v", err)
	}

	// No record follows this seek, so only its own commit can make it last.
	r.check(i.Pause())
	r.feedTimed(8)
	r.check(i.seek(stream.Latest))
	if got := r.committed(); got != 8 {
		t.Errorf("the committed offset is %d, want 8", got)
	}
	i.stop()
	r.deleteGroup()
	r.feedTimed(9)
	r.start(r.through())
	r.wantValues(append(want, "9")...)
}

func TestSeekBackOverStateNeedsConsent(t *testing.T) {
	r := newRig(t, 1)
	r.feedTimed(2)
	i := r.start(r.through(shuffle, tally))
	r.wantValues("1", "2")
	r.refused(i.seek(stream.Earliest), "Seek.Reapply")
	r.check(i.Seek(t.Context(), stream.Seek{Topic: r.in, To: stream.AtOffset(1), Reapply: true}))
	r.wantValues("1", "2", "2 counted as 3")
}

func TestSkipMissing(t *testing.T) {
	r := newRig(t, 1)
	r.feedTimed(2)
	r.drain(r.through(), 1)
	r.feedTimed(9)
	r.expire(6)
	r.start(r.through()).fails("offsets 2 to 5", "Config.SkipMissing")
	for range 2 { // the count is committed, and made once
		i := r.start(r.through(), func(c *stream.Config) { c.SkipMissing = true })
		r.wantValues("1", "2", "7", "8", "9")
		if got := i.settled(1)[0].Inputs[0].Skipped; got != 4 {
			t.Errorf("%d offsets were skipped, want 4", got)
		}
		i.stop()
	}
}

func TestMaxLag(t *testing.T) {
	r := newRig(t, 1)
	skipped := func(n int64) func(stream.TaskStatus) bool {
		return func(s stream.TaskStatus) bool { return len(s.Inputs) == 1 && s.Inputs[0].Skipped == n && s.Lag == 0 }
	}
	r.feedTimed(20)
	i := r.start(r.through(), func(c *stream.Config) { c.MaxLag = 10 })
	i.until(1, "to skip the backlog", skipped(20))
	r.feedTimed(30)
	r.wantValues(counting(21, 30)...)

	r.refused(i.seek(stream.Earliest), "more than Config.MaxLag behind")
	r.check(i.Pause())
	r.feedTimed(50)
	testenv.Eventually(t, patience, "the lag to show", func() bool { return i.Status()[0].Lag == 20 })
	r.check(i.Resume())
	i.until(1, "to skip while running", skipped(40))
	r.feedTimed(51)
	r.wantValues(append(counting(21, 30), "51")...)
}
