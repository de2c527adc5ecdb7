package cache

import (
	"bytes"

	"github.com/penstock-go/penstock/internal/wire"
)

// Range passes the items in [from, to) to yield in key order, until it returns
// false. A nil to is unbounded. Yield may change the table; it then sees what
// it put beyond the current key.
func (t *Table[V]) Range(from, to []byte, yield func(key []byte, item Item[V]) bool) {
	stored := pager[V]{table: t, to: to, size: 2, done: t.complete}
	from = bytes.Clone(from)
	for {
		// The cache wins a tie, since it is never behind the backend.
		r := stored.peek(from)
		t.catchUp()
		i, cached := t.entries.Seek(from)
		cached = cached && (to == nil || bytes.Compare(t.entries.Key(i), to) < 0)
		var (
			key  []byte
			item Item[V]
			ok   bool
		)
		switch {
		case cached && (r == nil || bytes.Compare(t.entries.Key(i), r.Key) <= 0):
			key = t.entries.Key(i)
			item, ok = t.read(i)
		case r != nil:
			key, item, ok = r.Key, t.decode(r), !t.expired(r.Time)
		default:
			return
		}
		from = append(append(from[:0], key...), 0)
		if ok && !yield(key, item) {
			return
		}
	}
}

// pager reads a backend in growing pages, so that no lock is held while user
// code runs, and a range that stops early reads little.
type pager[V any] struct {
	table *Table[V]
	to    []byte
	size  int
	page  []wire.Record
	done  bool
}

// peek returns the first stored record whose key is not below from.
func (p *pager[V]) peek(from []byte) *wire.Record {
	for len(p.page) > 0 && bytes.Compare(p.page[0].Key, from) < 0 {
		p.page = p.page[1:]
	}
	if len(p.page) == 0 && !p.done {
		p.fill(from)
	}
	if len(p.page) == 0 {
		return nil
	}
	return &p.page[0]
}

func (p *pager[V]) fill(from []byte) {
	held := 0
	err := p.table.backend.Scan(from, p.to, p.size, func(r *wire.Record) {
		p.page = append(p.page, r.Clone())
		held += len(r.Key) + len(r.Value)
	})
	if err != nil {
		p.table.Fail(err)
	}
	p.done = len(p.page) < p.size
	if held < 64<<10 && p.size < 1024 {
		p.size *= 4
	}
}
