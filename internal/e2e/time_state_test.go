package e2e

import (
	"fmt"
	"log/slog"
	"maps"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/penstock-go/penstock/internal/statedb"
	"github.com/penstock-go/penstock/internal/testenv"
	"github.com/penstock-go/penstock/internal/wire"
	"github.com/penstock-go/penstock/processor"
	"github.com/penstock-go/penstock/store"
	"github.com/penstock-go/penstock/stream"
)

// concat gives each window's values, joined, when it closes.
func concat(w stream.Windows) func(pairs) pairs {
	return func(s pairs) pairs {
		joined := s.Window(w.Final()).Reduce("windows", func(a, b string) string { return a + b })
		return joined.Stream().MapKey("unwindow", func(w stream.Windowed[string]) string { return w.Key })
	}
}

var eachMinute = concat(stream.Tumbling(time.Minute))

// drain runs an instance until it has committed all of its input.
func (r *rig) drain(t *stream.Topology, tasks int, options ...option) []stream.TaskStatus {
	r.Helper()
	i := r.start(t, options...)
	status := i.settled(tasks)
	i.stop()
	return status
}

// Each run starts with windows open and records buffered, and every other one without its directory.
func TestTimeIsExactThroughRestarts(t *testing.T) {
	const rounds, keys = 5, 10
	each := func(visit func(key string)) {
		for key := range keys {
			visit(strconv.Itoa(key))
		}
	}
	for name, steps := range map[string][]func(pairs) pairs{"windows": {eachMinute}, "repartitioned windows": {shuffle, eachMinute}} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, 2)
			var want []string
			for round := range rounds {
				var records []*kgo.Record
				each(func(key string) {
					records = append(records, stamped(r.in, 60*round+10, key, fmt.Sprint(round, ")")), stamped(r.in, 60*round+70, key, "("+key+":"))
					if round == 0 {
						want = append(want, "0)")
					} else {
						want = append(want, fmt.Sprintf("(%s:%d)", key, round))
					}
				})
				slices.SortStableFunc(records, func(a, b *kgo.Record) int { return a.Timestamp.Compare(b.Timestamp) })
				r.rerun(round, r.through(steps...), records, want)
			}
		})
	}
	t.Run("join", func(t *testing.T) {
		r := newRig(t, 2)
		other := r.secondInput(2)
		var want []string
		for round := range rounds {
			var records []*kgo.Record
			each(func(key string) {
				// The last round's orders are paid if their key is even, and are otherwise timed out by this one's.
				if last := fmt.Sprint(key, "/", round-1); round > 0 && key[0]%2 == 0 {
					records, want = append(records, stamped(other, 100*round-95, key, "paid")), append(want, last+"+paid")
				} else if round > 0 {
					want = append(want, last+"+")
				}
				records = append(records, stamped(r.in, 100*round, key, fmt.Sprint(key, "/", round)))
			})
			r.rerun(round, r.leftJoin(other, unchanged, unchanged), records, want)
		}
	})
}

func (r *rig) rerun(round int, t *stream.Topology, records []*kgo.Record, want []string) {
	r.Helper()
	if round%2 == 1 {
		r.dir = r.TempDir()
	}
	r.send(records...)
	i := r.start(t)
	r.wantSet(want...)
	testenv.Eventually(r, patience, "no lag", func() bool {
		tasks := i.Status()
		return len(tasks) > 0 && !slices.ContainsFunc(tasks, func(s stream.TaskStatus) bool { return s.State != stream.Running || s.Lag > 0 })
	})
	i.stop()
	r.wantSet(want...)
	r.noneLate()
}

// ticker counts up from a record's value, with a wall-clock timer for each step.
type ticker struct{}

const tickEvery = 100 * time.Millisecond

func (ticker) Process(c *processor.Context[string, string], r processor.Record[string, string]) error {
	c.SetTimer(r.Key, r.Value, processor.WallTime, c.Now(processor.WallTime).Add(tickEvery))
	return nil
}

func (ticker) OnTimer(c *processor.Context[string, string], t processor.Timer[string]) error {
	if time.Now().Before(t.At) {
		return fmt.Errorf("the timer for %v is early", t.At)
	}
	c.Emit(t.Name)
	n, err := strconv.Atoi(t.Name)
	c.SetTimer(t.Key, strconv.Itoa(n+1), processor.WallTime, c.Now(processor.WallTime).Add(tickEvery))
	return err
}

func TestWallTimersCommitWithoutInput(t *testing.T) {
	r := newRig(t, 1)
	r.feedKey("a", 1)
	for round := range 4 {
		if round%2 == 1 {
			r.dir = t.TempDir()
		}
		before := len(r.await(r.out, 0))
		i := r.start(r.through(func(s pairs) pairs { return s.Process("tick", func() ticker { return ticker{} }) }))
		r.await(r.out, before+4)
		i.stop()
	}
	for n, record := range r.await(r.out, 0) {
		if string(record.Value) != strconv.Itoa(n+1) {
			t.Fatalf("tick %d is %q", n+1, record.Value)
		}
	}
}

func TestEventTimeSurvivesARestart(t *testing.T) {
	r := newRig(t, 1)
	r.send(stamped(r.in, 0, "a", "x"), stamped(r.in, 90, "a", "y"), stamped(r.in, 70, "a", "z"))
	r.drain(r.through(eachMinute), 1)
	for n, lose := range []func(){func() {}, func() { r.dir = t.TempDir() }, r.deleteGroup} {
		lose()
		r.send(stamped(r.in, 30, "b", "late"))
		if at := r.drain(r.through(eachMinute), 1)[0].EventTime; !at.Equal(second(90)) {
			t.Errorf("after restart %d event time is %v, want %v", n, at, second(90))
		}
		r.await(r.app+"-dead-letters", n+1)
	}
	r.wantValues("x")
}

func TestCloseIdleAfter(t *testing.T) {
	for name, steps := range map[string][]func(pairs) pairs{"directly": {eachMinute}, "through a repartition": {shuffle, eachMinute}} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, 2)
			r.send(stamped(r.in, 0, "a", "x"), stamped(r.in, 118, "a", "y"), stamped(r.in, 119, "a", "z"))
			i := r.start(r.through(steps...))
			r.wantValues("x")
			i.stop()
			r.wantValues("x")
			r.start(r.through(steps...), func(c *stream.Config) { c.CloseIdleAfter = 500 * time.Millisecond })
			r.wantValues("x", "yz")
		})
	}
}

func TestExpiredStateIsRemoved(t *testing.T) {
	const keys, fewPerRecord = 100, 6
	for name, step := range map[string]func(pairs) pairs{
		"tumbling": eachMinute,
		"hopping":  concat(stream.Hopping(time.Minute, 30*time.Second)),
		"sliding":  concat(stream.Sliding(time.Minute)),
		"sessions": concat(stream.Sessions(time.Minute)),
		"distinct": func(s pairs) pairs { return s.Distinct("seen", time.Minute) },
		"ttl":      func(s pairs) pairs { return s.Table("rows", store.TTL(time.Minute)).Stream() },
		"join": func(s pairs) pairs {
			return s.OuterJoin(s, "join", stream.Within(time.Minute), func(_, _ *string) (string, error) { return "", nil })
		},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, 1)
			var records []*kgo.Record
			for i := range keys {
				records = append(records, stamped(r.in, i/10, "old-"+strconv.Itoa(i), "x"))
			}
			r.send(records...)
			r.drain(r.through(step), 1)
			testenv.Eventually(t, patience, "the changelogs to hold every key", func() bool { return len(r.logged()) >= keys })
			if n := len(r.onDisk()); n < keys {
				t.Fatalf("the disk has %d entries for %d keys", n, keys)
			}

			r.send(stamped(r.in, 3600, "new", "x"))
			i := r.start(r.through(step))
			gone := func(entries []string) bool {
				return len(entries) <= fewPerRecord && !strings.Contains(strings.Join(entries, " "), "old-")
			}
			testenv.Eventually(t, patience, "the changelogs to forget", func() bool { return gone(r.logged()) })
			i.stop()
			if entries := r.onDisk(); !gone(entries) {
				t.Errorf("the disk still has %q", entries)
			}
		})
	}
}

// logged returns the keys that compaction would leave in the changelogs.
func (r *rig) logged() []string {
	live := map[string]bool{}
	for _, topic := range r.changelogs() {
		for _, record := range r.await(topic, 0) {
			if key := topic + "/" + string(record.Key); record.Value == nil {
				delete(live, key)
			} else {
				live[key] = true
			}
		}
	}
	return slices.Collect(maps.Keys(live))
}

// onDisk returns the keys of partition 0 in the directory of an app that has stopped.
func (r *rig) onDisk() (keys []string) {
	dir, err := statedb.Lock(r.Context(), filepath.Join(r.dir, r.app))
	r.check(err)
	db, err := dir.Open(r.Context(), 1<<20, slog.Default())
	r.check(err)
	for _, topic := range r.changelogs() {
		s, err := db.Store(strings.TrimSuffix(strings.TrimPrefix(topic, r.app+"-"), "-changelog"), 0)
		r.check(err)
		r.check(s.Scan(nil, nil, million, func(record *wire.Record) { keys = append(keys, string(record.Key)) }))
	}
	r.check(db.Close(), dir.Unlock())
	return keys
}
