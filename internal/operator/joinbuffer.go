package operator

import (
	"cmp"
	"math"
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
	existed    bool    // the head did
	first      int64   // page that the look began at
	waited     []int64 // pages in which it found partners that were waiting
	matches    []joinRow
	seen       int // bytes of the entries that it has read
	key        []byte
}

// spillAt is the size at which a head is emptied into pages.
const spillAt = 2 << 10

// JoinStore declares the store of a join's buffer.
func JoinStore(name, format string, span Span) *cache.Spec {
	return cache.NewSpec(name, "join/v1 of "+format+" in "+span.String(), serde.String)
}

func newJoinBuffer(t *task.Task, store, wakes *cache.Spec, clock *task.Clock, span Span, keeps [2]bool, unmatched func([]byte, joinRow) error) *joinBuffer {
	b := &joinBuffer{Span: span, table: t.Store(store).(*cache.Table[string]), clock: clock, keeps: keeps, unmatched: unmatched, key: make([]byte, 0, 64)}
	b.results = newAgenda(t, wakes, clock, resultWakes, b.settle)
	b.expiry = newAgenda(t, wakes, clock, expiryWakes, b.expire)
	b.results.looksIn, b.expiry.looksIn = b.table, b.table
	return b
}

// retention is how long a row can be matched by a record that is not late.
func (b *joinBuffer) retention() int64 { return b.Before + b.After + b.Grace }

// expires returns when an entry is deleted: at the end of a segment, so that a
// busy key needs few wakes.
func (b *joinBuffer) expires(time int64) int64 {
	segment := max(b.retention()/8, 1)
	return (time/segment+1)*segment + b.retention()
}

// A record is handled in one go if it touches at most so many pages, and so many
// bytes of rows and of results.
const (
	maxPages     = 64
	maxRowsBytes = 8 << 20
)

// load starts a look at a key.
func (b *joinBuffer) load(key []byte) {
	b.seen, b.matches, b.waited, b.first = 0, b.matches[:0], b.waited[:0], math.MaxInt64
	b.existed = b.read(b.headKey(key), &b.head)
}

// seek finds the first of a side's pages that is still there, and may have rows
// from some time on. It reports whether there are few from that one on.
func (b *joinBuffer) seek(key []byte, side int, from int64) (few bool) {
	reaches := func(n int64) bool {
		item, ok := b.table.Get(b.pageKey(key, side, n))
		return ok && item.Time >= from
	}
	// The last pages are the likeliest, and in memory.
	b.first = b.head.pages[side]
	for stride := int64(1); stride > 0 && b.first > 0 && b.head.paged[side] >= from; {
		if stride <= b.first && reaches(b.first-stride) {
			b.first, stride = b.first-stride, 2*stride
		} else {
			stride /= 2
		}
	}
	return b.head.pages[side]-b.first <= maxPages
}

// fits looks at what a row or a tombstone would do, and reports whether add or
// clear can do that in one go. They can't if it meets rows that have waited in
// vain until due. The clock has yet to find those, and their results come first.
func (b *joinBuffer) fits(key []byte, row joinRow, tombstone bool, due int64) bool {
	if tombstone {
		return b.canClear(key, row.side, max(row.time, due))
	}
	return b.probe(key, row) && !slices.ContainsFunc(b.matches, func(r joinRow) bool { return b.isOverdue(r, due) })
}

// probe finds a row's partners and changes nothing. It gives up if they are too many.
func (b *joinBuffer) probe(key []byte, row joinRow) bool {
	b.load(key)
	other := 1 - row.side
	if !b.seek(key, other, row.time-b.reach(other)) {
		return false
	}
	for n := b.first; n < b.head.pages[other] && b.seen <= maxRowsBytes; n++ {
		if b.read(b.pageKey(key, other, n), &b.page); b.match(&b.page, row) {
			b.waited = append(b.waited, n)
		}
	}
	b.match(&b.head, row)
	return b.seen+len(b.matches)*len(row.value) <= maxRowsBytes
}

// matchIn returns a row's partners in the nth page, which then wait no more. The
// head comes after the last page, and is the only one with no more after it.
func (b *joinBuffer) matchIn(key []byte, row joinRow, n int64) (partners []joinRow, more bool) {
	b.load(key)
	if more = n < b.head.pages[1-row.side]; more {
		b.matchPage(key, row, n)
	} else if b.match(&b.head, row) {
		b.write(b.headKey(key), &b.head)
	}
	return b.matches, more
}

func (b *joinBuffer) matchPage(key []byte, row joinRow, n int64) {
	if b.read(b.pageKey(key, 1-row.side, n), &b.page); b.match(&b.page, row) {
		b.write(b.key, &b.page)
	}
}

// add buffers the row that was probed for, which may have matched others before.
// It returns the partners that were found, by time and then arrival.
func (b *joinBuffer) add(key []byte, row joinRow, matched bool) []joinRow {
	found := len(b.matches)
	for _, n := range b.waited {
		b.matchPage(key, row, n)
	}
	b.matches = b.matches[:found]

	row.waiting = b.keeps[row.side] && found == 0 && !matched
	b.head.rows = slices.DeleteFunc(b.head.rows, func(r joinRow) bool { return r.time+b.retention() < b.clock.Now })
	size := len(row.value)
	for _, r := range b.head.rows {
		size += len(r.value) + 8
	}
	if size > spillAt {
		b.spill(key) // first, as a large row may fit a changelog record only by itself
	}
	b.head.rows = append(b.head.rows, row)
	stored := b.headKey(key)
	if row.waiting {
		b.results.add(b.settles(row.side, row.time), stored)
	}
	if !b.existed || b.expires(row.time) > b.expires(b.head.time) {
		b.expiry.add(b.expires(row.time), stored)
	}
	b.head.time = max(b.head.time, row.time)
	b.write(stored, &b.head)
	return b.matchesByTime()
}

func (b *joinBuffer) matchesByTime() []joinRow {
	if len(b.matches) > 1 {
		slices.SortStableFunc(b.matches, func(a, b joinRow) int { return cmp.Compare(a.time, b.time) })
	}
	return b.matches
}

// match collects a row's partners in an entry, and reports whether any was still waiting.
func (b *joinBuffer) match(e *joinEntry, row joinRow) (changed bool) {
	side := 1 - row.side
	from, to := row.time-b.reach(side), row.time+b.reach(row.side)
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

// canClear reports whether a tombstone has few pages to drop, and no rows that had
// waited in vain by its time.
func (b *joinBuffer) canClear(key []byte, side int, time int64) bool {
	b.load(key)
	if !b.seek(key, side, math.MinInt64) {
		return false
	}
	for n := b.first; n < b.head.pages[side] && b.keeps[side] && b.seen <= maxRowsBytes; n++ {
		b.read(b.pageKey(key, side, n), &b.page)
		b.overdue(&b.page, side, time)
	}
	b.overdue(&b.head, side, time)
	return len(b.matches) == 0 && b.seen <= maxRowsBytes
}

// drain is matchIn for a tombstone: it returns those rows, and drops the page.
func (b *joinBuffer) drain(key []byte, side int, time, n int64) (overdue []joinRow, more bool) {
	b.load(key)
	if more = n < b.head.pages[side]; more {
		b.read(b.pageKey(key, side, n), &b.page)
		b.overdue(&b.page, side, time)
		b.table.Delete(b.key, 0)
	} else if b.overdue(&b.head, side, time); len(b.matches) > 0 {
		b.write(b.headKey(key), &b.head)
	}
	return b.matchesByTime(), more
}

// clear drops one side's rows of the key that was looked at.
func (b *joinBuffer) clear(key []byte, side int) {
	if !b.existed {
		return
	}
	for n := b.first; n < b.head.pages[side]; n++ {
		b.table.Delete(b.pageKey(key, side, n), 0)
	}
	b.head.pages[side], b.head.paged[side] = 0, 0
	b.head.rows = slices.DeleteFunc(b.head.rows, func(r joinRow) bool { return r.side == side })
	b.write(b.headKey(key), &b.head)
}

// overdue collects an entry's rows of a side that have waited in vain until due.
func (b *joinBuffer) overdue(e *joinEntry, side int, due int64) {
	for i := range e.rows {
		if r := &e.rows[i]; (side == r.side || side == eitherSide) && b.isOverdue(*r, due) {
			b.matches, r.waiting = append(b.matches, *r), false
		}
	}
}

func (b *joinBuffer) isOverdue(r joinRow, due int64) bool {
	return r.waiting && b.settles(r.side, r.time) <= due
}

// settleIn is settle for a side's nth page, counted as by matchIn.
func (b *joinBuffer) settleIn(key []byte, side int, due, n int64) error {
	if b.load(key); n < b.head.pages[side] {
		return b.settle(due, b.pageKey(key, side, n))
	}
	return b.settle(due, b.headKey(key))
}

// settle gives results for an entry's rows that have waited in vain until due.
func (b *joinBuffer) settle(due int64, stored []byte) error {
	b.matches = b.matches[:0]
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
