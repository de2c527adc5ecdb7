package operator

import (
	"cmp"
	"encoding/binary"
	"slices"

	"github.com/penstock-go/penstock/internal/cache"
	"github.com/penstock-go/penstock/internal/task"
	"github.com/penstock-go/penstock/serde"
)

// joinBuffer holds the records that a join may yet need, encoded.
//
// Both sides of a key share one entry, its head, so a record costs one lookup.
// A head that grows large spills each side's rows into a numbered page, and
// probes walk back through those only as far as their span reaches. Entries are
// deleted whole, some time after their last row has expired.
type joinBuffer struct {
	Span
	table     *cache.Table[string]
	clock     *task.Clock
	keeps     [2]bool
	results   *agenda
	expiry    *agenda
	unmatched func(key []byte, row joinRow) error

	head, page joinEntry
	matches    []joinRow
	arena      []byte // what the rows of the entries read point into
	key        []byte
	encoded    []byte
}

// spillAt is the size at which a head is emptied into pages.
const spillAt = 2 << 10

// JoinStore declares the store of a join's buffer.
func JoinStore(name, format string, span Span) *cache.Spec {
	return cache.NewSpec(name, "join/v1 of "+format+" in "+span.String(), serde.String)
}

type joinRow struct {
	side    int
	waiting bool // it has had no result yet, and gets one if no partner comes
	time    int64
	value   []byte
}

// joinEntry is a head or a page. The time of its item is the latest of its rows
// and, for a page, of that side's earlier pages too; for a head, of all the key's.
type joinEntry struct {
	pages [2]int64 // in a head, how many each side has spilled
	paged [2]int64 // and the latest time in them
	rows  []joinRow
	time  int64
}

func newJoinBuffer(t *task.Task, store, wakes *cache.Spec, clock *task.Clock, span Span, keeps [2]bool, unmatched func([]byte, joinRow) error) *joinBuffer {
	b := &joinBuffer{Span: span, table: t.Store(store).(*cache.Table[string]), clock: clock, keeps: keeps, unmatched: unmatched, key: make([]byte, 0, 64)}
	b.results = newAgenda(t, wakes, clock, resultWakes, b.settle)
	b.expiry = newAgenda(t, wakes, clock, expiryWakes, b.expire)
	return b
}

// The last byte of an entry's key says what it is: a page of that side, or this.
const headEntry = 2

func (b *joinBuffer) headKey(key []byte) []byte {
	b.key = append(append(b.key[:0], key...), headEntry)
	return b.key
}

func (b *joinBuffer) pageKey(key []byte, side int, n int64) []byte {
	b.key = append(numbered(b.key, key, n), byte(side))
	return b.key
}

// retention is how long a row can be matched by a record that is not late.
func (b *joinBuffer) retention() int64 { return b.Before + b.After + b.Grace }

// expires returns when an entry is deleted: at the end of a segment, so that a
// busy key needs few wakes.
func (b *joinBuffer) expires(time int64) int64 {
	segment := max(b.retention()/8, 1)
	return (time/segment+1)*segment + b.retention()
}

// add buffers a record, and returns its partners by time and then arrival. They
// are valid until the next call.
func (b *joinBuffer) add(key []byte, side int, time int64, value []byte) []joinRow {
	b.arena, b.matches = b.arena[:0], b.matches[:0]
	existed := b.read(b.headKey(key), &b.head)
	other := 1 - side
	from, to := time-b.reach(other), time+b.reach(side)

	first := b.head.pages[other]
	for b.head.paged[other] >= from && first > 0 {
		if item, ok := b.table.Get(b.pageKey(key, other, first-1)); !ok || item.Time < from {
			break
		}
		first--
	}
	for n := first; n < b.head.pages[other]; n++ {
		if b.read(b.pageKey(key, other, n), &b.page); b.match(&b.page, other, from, to) {
			b.write(b.key, &b.page)
		}
	}
	b.match(&b.head, other, from, to)

	row := joinRow{side: side, waiting: b.keeps[side] && len(b.matches) == 0, time: time, value: value}
	b.head.rows = slices.DeleteFunc(b.head.rows, func(r joinRow) bool { return r.time+b.retention() < b.clock.Now })
	size := len(value)
	for _, r := range b.head.rows {
		size += len(r.value) + 8
	}
	if size > spillAt {
		b.spill(key) // first, as a large row may fit a changelog record only by itself
	}
	b.head.rows = append(b.head.rows, row)
	stored := b.headKey(key)
	if row.waiting {
		b.results.add(b.settles(side, time), stored)
	}
	if !existed || b.expires(time) > b.expires(b.head.time) {
		b.expiry.add(b.expires(time), stored)
	}
	b.head.time = max(b.head.time, time)
	b.write(stored, &b.head)
	return b.matchesByTime()
}

func (b *joinBuffer) matchesByTime() []joinRow {
	if len(b.matches) > 1 {
		slices.SortStableFunc(b.matches, func(a, b joinRow) int { return cmp.Compare(a.time, b.time) })
	}
	return b.matches
}

// match collects an entry's rows of one side in a span, and reports whether any
// was still waiting.
func (b *joinBuffer) match(e *joinEntry, side int, from, to int64) (changed bool) {
	for i := range e.rows {
		if r := &e.rows[i]; r.side == side && from <= r.time && r.time <= to {
			b.matches = append(b.matches, *r)
			changed, r.waiting = changed || r.waiting, false
		}
	}
	return changed
}

func (b *joinBuffer) spill(key []byte) {
	for side := range b.head.pages {
		b.page = joinEntry{rows: b.page.rows[:0], time: b.head.paged[side]}
		stored := b.pageKey(key, side, b.head.pages[side])
		var lastDue int64
		for _, r := range b.head.rows {
			if r.side != side {
				continue
			}
			b.page.rows, b.page.time = append(b.page.rows, r), max(b.page.time, r.time)
			if due := b.settles(side, r.time); r.waiting && due != lastDue {
				b.results.add(due, stored)
				lastDue = due
			}
		}
		if len(b.page.rows) > 0 {
			b.expiry.add(b.expires(b.page.time), stored)
			b.write(stored, &b.page)
			b.head.pages[side], b.head.paged[side] = b.head.pages[side]+1, b.page.time
		}
	}
	b.head.rows = b.head.rows[:0]
}

// clear drops one side's rows of a key, for a tombstone at that time. It returns
// those that had waited in vain by then, which the clock has yet to find out.
func (b *joinBuffer) clear(key []byte, side int, time int64) []joinRow {
	b.arena, b.matches = b.arena[:0], b.matches[:0]
	if !b.read(b.headKey(key), &b.head) {
		return nil
	}
	b.overdue(&b.head, side, time)
	for n := b.head.pages[side] - 1; n >= 0 && b.read(b.pageKey(key, side, n), &b.page); n-- {
		b.overdue(&b.page, side, time)
		b.table.Delete(b.key, 0)
	}
	b.head.pages[side], b.head.paged[side] = 0, 0
	b.head.rows = slices.DeleteFunc(b.head.rows, func(r joinRow) bool { return r.side == side })
	b.write(b.headKey(key), &b.head)
	return b.matchesByTime()
}

// overdue collects an entry's rows of a side that have waited in vain until due.
func (b *joinBuffer) overdue(e *joinEntry, side int, due int64) {
	for i := range e.rows {
		if r := &e.rows[i]; r.waiting && (side == r.side || side == eitherSide) && b.settles(r.side, r.time) <= due {
			b.matches, r.waiting = append(b.matches, *r), false
		}
	}
}

// settle gives results for an entry's rows that have waited in vain until due.
func (b *joinBuffer) settle(due int64, stored []byte) error {
	b.arena, b.matches = b.arena[:0], b.matches[:0]
	b.read(stored, &b.page)
	if b.overdue(&b.page, eitherSide, due); len(b.matches) == 0 {
		return nil
	}
	b.write(stored, &b.page)
	key := stored[:len(stored)-1]
	if stored[len(key)] != headEntry {
		key, _ = unnumbered(key)
	}
	for _, row := range b.matches {
		if err := b.unmatched(key, row); err != nil {
			return err
		}
	}
	return nil
}

func (b *joinBuffer) expire(due int64, stored []byte) error {
	if item, ok := b.table.Get(stored); ok && b.expires(item.Time) <= due {
		b.table.Delete(stored, item.Time)
	}
	return nil
}

// An entry is stored as a byte that says whether the page counts and their times
// follow, and then its rows. Each is a byte of flags, its time before the entry's,
// and its value.
const (
	rightRow = 1 << iota
	waitingRow
)

// read fills e, and reports whether the entry exists.
func (b *joinBuffer) read(stored []byte, e *joinEntry) bool {
	item, ok := b.table.Get(stored)
	*e = joinEntry{rows: e.rows[:0], time: item.Time}
	if !ok {
		return false
	}
	start := len(b.arena)
	b.arena = append(b.arena, item.Value...)
	r := reader{b: b.arena[start:]}
	if r.byte() != 0 {
		e.pages, e.paged = [2]int64{r.varint(), r.varint()}, [2]int64{r.varint(), r.varint()}
	}
	for len(r.b) > 0 {
		flags := r.byte()
		e.rows = append(e.rows, joinRow{int(flags & rightRow), flags&waitingRow != 0, e.time - r.varint(), r.bytes()})
	}
	if r.err != nil {
		b.table.Fail(r.err)
	}
	return true
}

func (b *joinBuffer) write(stored []byte, e *joinEntry) {
	dst := b.encoded[:0]
	dst = append(dst, 0)
	if e.pages != [2]int64{} {
		dst[0] = 1
		for _, n := range [...]int64{e.pages[left], e.pages[right], e.paged[left], e.paged[right]} {
			dst = binary.AppendVarint(dst, n)
		}
	}
	for _, r := range e.rows {
		flags := byte(r.side)
		if r.waiting {
			flags |= waitingRow
		}
		dst = appendBytes(binary.AppendVarint(append(dst, flags), e.time-r.time), r.value)
	}
	b.encoded = dst
	b.table.Put(stored, cache.Item[string]{Value: string(dst), Time: e.time})
}
