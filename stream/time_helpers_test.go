package stream_test

import (
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/penstock-go/penstock/processor"
	"github.com/penstock-go/penstock/serde"
	"github.com/penstock-go/penstock/stream"
	"github.com/penstock-go/penstock/stream/streamtest"
)

const ms = time.Millisecond

type amounts = stream.Stream[string, int64]

var (
	sides = [2]stream.Topic[string, int64]{
		stream.NewTopic("left", serde.String, serde.Int64),
		stream.NewTopic("right", serde.String, serde.Int64),
	}
	tardy = stream.NewTopic("tardy", serde.String, serde.Int64)
)

// event is a record for one of sides. Its value is random, so a sum of values
// says which events went into it. Zero is a tombstone.
type event struct {
	side      int
	key       string
	at, value int64
}

func (e event) partition(n int32) int32 { return sides[0].Partition([]byte(e.key), n) }

// trial is one seeded run, with its own limits and crashes.
type trial struct {
	*testing.T
	*rand.Rand
	d          *streamtest.Driver
	topology   *stream.Topology
	partitions int32
}

func trials(t *testing.T, name string, seeds uint64, run func(*trial)) {
	t.Helper()
	t.Run(name, func(t *testing.T) {
		t.Parallel()
		for seed := range seeds {
			tr := &trial{T: t, Rand: rand.New(rand.NewPCG(seed, uint64(len(name)))), topology: stream.NewTopology(), partitions: 1 + int32(seed%3)}
			if run(tr); t.Failed() {
				t.Fatalf("with seed %d", seed)
			}
		}
	})
}

func (tr *trial) heads() bool { return tr.IntN(2) == 0 }

func (tr *trial) start() {
	tr.d = streamtest.New(tr, tr.topology, strict, tr.partitions)
	tr.d.Limit([]int{1, 200, 1 << 20}[tr.IntN(3)], []int{0, 1 << 20}[tr.IntN(2)])
}

// events returns n events of one side, each up to disorder behind the latest.
func (tr *trial) events(n, keys int, disorder int64) []event {
	all, now := make([]event, n), []int64{0, noon.UnixMilli()}[tr.IntN(2)]
	for i := range all {
		if now += tr.Int64N(4); tr.IntN(30) == 0 {
			now += 40
		}
		all[i] = event{key: string(rune('a' + tr.IntN(keys))), at: now, value: 1 + tr.Int64N(1<<40)}
		if tr.IntN(3) == 0 {
			all[i].at = max(0, now-tr.Int64N(disorder+1))
		}
	}
	return all
}

// crash has some of the next commits crash, and not always the very next.
func (tr *trial) crash() {
	for range tr.IntN(4) {
		for range tr.IntN(8) {
			tr.d.Crash(0)
		}
		tr.d.Crash(streamtest.BeforeCommit + streamtest.CrashPoint(tr.IntN(4)))
	}
}

func (tr *trial) feed(events []event) {
	tr.Helper()
	for _, e := range events {
		if e.value == 0 {
			tr.d.Delete(sides[e.side], e.key, time.UnixMilli(e.at))
		} else {
			tr.d.Send(sides[e.side], e.key, e.value, time.UnixMilli(e.at))
		}
	}
	tr.crash()
	noError(tr.T, tr.d.Drain())
}

// finish moves time past everything, and checks that no state is left.
func (tr *trial) finish(stores ...string) {
	tr.Helper()
	tr.crash()
	noError(tr.T, tr.d.Advance(processor.EventTime, time.Hour))
	expectEmpty(tr.T, tr.d, stores...)
}

// late returns the values of the late dead letters, and of the topic tardy if it is used.
func (tr *trial) late(diverted bool) (values []int64) {
	for _, l := range tr.d.DeadLetters() {
		if errors.Is(l.Err, stream.ErrLate) {
			if diverted {
				tr.Errorf("Late is read, and yet: %v", &l)
			}
			v, _ := serde.Int64.Decode(l.Value)
			values = append(values, v)
		}
	}
	if diverted {
		for _, r := range tr.d.Read(tardy) {
			values = append(values, r.Value)
		}
	}
	return values
}

func noError(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatalf("%.2000v", err)
	}
}

// expectEmpty checks that the changelogs of stores and their agendas compact to nothing.
func expectEmpty(t *testing.T, d *streamtest.Driver, stores ...string) {
	t.Helper()
	for _, name := range stores {
		for _, name := range []string{name, name + "-agenda"} {
			left := map[string]bool{}
			for _, r := range d.Read(stream.NewTopic("test-"+name+"-changelog", serde.String, serde.String)) {
				key := fmt.Sprintf("%d/%q", r.Source.Partition, r.Key)
				if left[key] = true; r.Tombstone {
					delete(left, key)
				}
			}
			if len(left) > 0 {
				t.Errorf("store %s still holds %.300v", name, slices.Sorted(maps.Keys(left)))
			}
		}
	}
}

// expectSame compares two collections in any order.
func expectSame[T comparable](t *testing.T, what string, got, want []T) {
	t.Helper()
	surplus := map[T]int{}
	for _, v := range got {
		surplus[v]++
	}
	for _, v := range want {
		surplus[v]--
	}
	if maps.DeleteFunc(surplus, func(_ T, n int) bool { return n == 0 }); len(surplus) > 0 {
		t.Errorf("%s: got %d and want %d; too many or too few: %.900s", what, len(got), len(want), fmt.Sprint(surplus))
	}
}

// sendAt adds records written as "key=value@millisecond".
func sendAt(d *streamtest.Driver, topic stream.Topic[string, string], records string) {
	for r := range strings.FieldsSeq(records) {
		r, stamp, _ := strings.Cut(r, "@")
		after, _ := time.ParseDuration(stamp + "ms")
		if k, v, _ := strings.Cut(r, "="); v == null {
			d.Delete(topic, k, time.UnixMilli(0).Add(after))
		} else {
			d.Send(topic, k, v, time.UnixMilli(0).Add(after))
		}
	}
}

func feedAt(t *testing.T, d *streamtest.Driver, records string) {
	t.Helper()
	sendAt(d, input, records)
	noError(t, d.Drain())
}

// writtenAt shows a topic as sendAt reads records.
func writtenAt[V any](d *streamtest.Driver, topic stream.Topic[string, V]) string {
	var all []string
	for _, r := range d.Read(topic) {
		all = append(all, fmt.Sprintf("%s=%s@%d", r.Key, orNull(r.Value, r.Tombstone), r.Time.UnixMilli()))
	}
	return strings.Join(all, " ")
}

func plus(a, b int64) int64 { return a + b }

func sameKey(k string) string { return k }

// unwindowed drops the window from each key.
func unwindowed[V any](t stream.Table[stream.Windowed[string], V], name string) stream.Stream[string, V] {
	return t.Stream().MapKey(name, func(k stream.Windowed[string]) string { return k.Key })
}
