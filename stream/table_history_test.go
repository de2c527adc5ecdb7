package stream_test

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/penstock-go/penstock/processor"
	"github.com/penstock-go/penstock/serde"
	"github.com/penstock-go/penstock/store"
	"github.com/penstock-go/penstock/stream"
	"github.com/penstock-go/penstock/stream/streamtest"
)

// versions is every write that a table has taken, in order.
type versions []event

// at returns the write that holds for a key at a time. Its value is zero if there is no row.
func (vs versions) at(key string, time int64) event {
	found := event{at: -1}
	for _, e := range vs {
		if e.key == key && e.at <= time && e.at >= found.at {
			found = e
		}
	}
	return found
}

func lookUp(v int64, row *int64) ([2]int64, error) { return [2]int64{v, *cmp.Or(row, new(int64))}, nil }

func (tr *trial) expectLookups(want []pair) {
	tr.Helper()
	var got []pair
	for _, r := range tr.d.Read(pairs) {
		got = append(got, pair{r.Key, r.Value, r.Time.UnixMilli()})
	}
	expectSame(tr.T, "results", got, want)
}

// tombstones makes one in so many events a tombstone, and spreads them over both sides.
func (tr *trial) tombstones(events []event, oneIn int) []event {
	for i := range events {
		if events[i].side = tr.IntN(2); tr.IntN(oneIn) == 0 {
			events[i].value = 0
		}
	}
	return events
}

// compacted returns the rows that a topic's records leave.
func compacted[V any](d *streamtest.Driver, topic stream.Topic[string, V]) map[string]V {
	rows := map[string]V{}
	for _, r := range d.Read(topic) {
		if rows[r.Key] = r.Value; r.Tombstone {
			delete(rows, r.Key)
		}
	}
	return rows
}

func stored(d *streamtest.Driver, name string) map[string]string {
	return compacted(d, stream.NewTopic("test-"+name+"-changelog", serde.String, serde.String))
}

// A record gets the row of its time, or is late. Only one beyond the history may be.
func TestVersionedLookupsMatchModel(t *testing.T) {
	trials(t, "any disorder", 30, func(tr *trial) {
		history := []int64{1, 8, 25, 1000}[tr.IntN(4)]
		table := tr.topology.From(sides[0]).Table("rows", store.History(time.Duration(history)*ms))
		table.To(numbers)
		tr.topology.From(sides[1]).Lookup(table, "as-of", lookUp).To(pairs)
		tr.start()

		var (
			taken  versions
			want   []pair
			now    = map[int32]int64{}
			offset = map[processor.Position]int64{}
		)
		for events := range slices.Chunk(tr.tombstones(tr.events(120, 1+tr.IntN(4), 30), 5), 30) {
			tr.feed(events)
			late := map[processor.Position]bool{}
			for _, l := range tr.d.DeadLetters() {
				late[l.Position] = errors.Is(l.Err, stream.ErrLate)
			}
			for p := range tr.partitions {
				for _, e := range aligned(events, p, tr.partitions) {
					log := processor.Position{Topic: sides[e.side].Name(), Partition: p}
					at := log
					at.Offset, offset[log] = offset[log], offset[log]+1
					newest := taken.at(e.key, 1<<60)
					switch {
					case late[at] && (e.at+history >= now[p] || newest.value != 0 && newest.at <= e.at):
						tr.Errorf("%+v is late at time %d, with a history of %d", e, now[p], history)
					case late[at]:
					case e.side == 0:
						taken = append(taken, e)
					case e.value == 0:
						want = append(want, pair{key: e.key, at: e.at})
					default:
						want = append(want, pair{e.key, [2]int64{e.value, taken.at(e.key, e.at).value}, e.at})
					}
					now[p] = max(now[p], e.at)
				}
			}
		}
		tr.expectLookups(want)
		rows := map[string]int64{}
		for _, e := range taken {
			if newest := taken.at(e.key, 1<<60); newest.value != 0 {
				rows[e.key] = newest.value
			}
		}
		expect(tr.T, "latest rows", compacted(tr.d, numbers), fmt.Sprint(rows))

		tr.finish()
		const horizon = "\x01"
		left := stored(tr.d, "rows-history")
		delete(left, horizon)
		expect(tr.T, "versions and wakes that are left", len(left)+len(stored(tr.d, "rows-agenda")), "0")
	})
}

// The driver runs one task at a time, so each writer of a repartition topic is a
// whole backlog behind the one before. A history of a millisecond must do.
func TestVersionsOutlastTheSlowestPartition(t *testing.T) {
	trials(t, "in order", 24, func(tr *trial) {
		tr.partitions = 3
		moved := func(s amounts, name string, move bool) amounts {
			if !move {
				return s
			}
			return s.MapKey(name, func(k string) string { return k[:1] })
		}
		moves := [][2]bool{{false, true}, {true, false}, {true, true}}[tr.IntN(3)]
		table := moved(tr.topology.From(sides[0]), "t", moves[0]).Table("rows", store.History(ms))
		odd := table.Filter(func(_ string, v int64) bool { return v%2 == 1 })
		moved(tr.topology.From(sides[1]), "s", moves[1]).Lookup(odd, "as-of", lookUp).To(pairs)
		tr.start()

		var taken versions
		var want []pair
		events := tr.tombstones(tr.events(90, 3, 0), 8)
		for i := range events {
			if events[i].at += int64(i); events[i].side == 0 { // no two writes tie
				taken = append(taken, events[i])
			}
		}
		for i, e := range events {
			if row := taken.at(e.key, e.at).value; e.side == 1 && e.value != 0 {
				want = append(want, pair{e.key, [2]int64{e.value, row * (row % 2)}, e.at})
			} else if e.side == 1 {
				want = append(want, pair{key: e.key, at: e.at})
			}
			if moves[e.side] {
				events[i].key += fmt.Sprint(tr.IntN(9))
			}
		}
		tr.feed(events)
		tr.expectLookups(want)
		expect(tr.T, "dead letters", tr.d.DeadLetters(), "[]")
	})
}

func TestHotKeyHasMoreHistoryThanOneRecordHolds(t *testing.T) {
	d := driveTwo(t, strict, 1, second.Bootstrap(), func(records, rows text) {
		records.Lookup(rows.Table("rows", store.History(time.Hour)), "as-of", func(v string, row *string) (string, error) {
			return withRow(v, new(strings.TrimRight(*row, ".")))
		}).To(output)
	})
	d.Limit(1<<20, 0)
	for i := range 30 {
		d.Send(second, "hot", fmt.Sprint(i, strings.Repeat(".", 100<<10)), time.UnixMilli(int64(10*i)))
	}
	d.Crash(streamtest.LoseState)
	feedAt(t, d, "hot=a@0 hot=b@159 hot=c@160 hot=d@900")
	expect(t, "results", written(d, output), "hot=a0 hot=b15 hot=c16 hot=d29")
}

func TestBeyondTheHistory(t *testing.T) {
	d := driveTwo(t, strict, 1, second, func(records, rows text) {
		records.Lookup(rows.Table("rows", store.History(10*ms)), "as-of", withRow).To(output)
		records.Late().Merge(rows.Late()).To(stream.NewTopic("tardy", serde.String, serde.String))
	})
	sendAt(d, second, "a=x@10 a=y@20 b=x@10 b=∅@30 c=x@100")
	feed(t, d, "")
	sendAt(d, second, "a=older@15 a=z@25 b=undead@29 new=x@30")
	feedAt(t, d, "a=1@19 a=2@25 b=3@29 b=4@30 new=5@31")
	expect(t, "results", written(d, output), "a=2z b=4- new=5x")
	expect(t, "late", written(d, stream.NewTopic("tardy", serde.String, serde.String)), "a=older a=1 b=undead b=3")
}
