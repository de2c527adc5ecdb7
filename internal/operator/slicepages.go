package operator

import (
	"cmp"
	"encoding/binary"
	"slices"

	"github.com/penstock-go/penstock/internal/cache"
)

// A slice that a window has taken up changes only once more, with its whole
// block. So a group of them is kept as one page, if they are small. Otherwise a
// long window would log each slice three times, and a short one seldom.
//
// A page has each slice's value after its length, or a length of -1 for none.
const (
	pageSlices     = 16
	slicePageBytes = 2 << 10
	// With fewer slices in a window, looking for pages costs more than they save.
	fewestPaged = 6
)

// groupOf returns the numbers from which and up to which slice i's group runs.
func (s *sliced[K, V, A]) groupOf(i int64) (from, to int64) {
	block := floorDiv(i, s.n) * s.n
	from = i - (i-block)%pageSlices
	return from, min(from+pageSlices, block+s.n)
}

// page returns a reader of the page that starts at a slice, if there is one.
func (s *sliced[K, V, A]) page(key []byte, from int64) (r reader, found bool) {
	if s.n < fewestPaged {
		return r, false
	}
	item, found := s.table.Get(s.keyOf(page, key, from))
	s.packed = append(s.packed[:0], item.Value.page...)
	return reader{b: s.packed}, found
}

// next decodes the slice that follows the next skip ones of a page.
func (s *sliced[K, V, A]) next(r *reader, skip int64) (m maybe[A]) {
	var value []byte
	for range skip + 1 {
		if value = nil; len(r.b) == 0 {
			break
		}
		if n := r.varint(); n != -1 {
			value = r.take(n)
		}
	}
	if s.err = cmp.Or(s.err, r.err); value != nil && s.err == nil {
		m.acc, s.err = s.Codec.Decode(value)
		m.ok = s.err == nil
	}
	return m
}

// load returns a group's slices, which last until the next call, and whether they are in a page.
func (s *sliced[K, V, A]) load(key []byte, from, to int64) (group []maybe[A], paged bool) {
	r, paged := s.page(key, from)
	group = s.group[:to-from]
	for j := range group {
		if paged {
			group[j] = s.next(&r, 0)
		} else {
			group[j] = s.get(slice, key, from+int64(j))
		}
	}
	return group, paged
}

// pack stores a group as a page, and reports whether it fits one.
func (s *sliced[K, V, A]) pack(key []byte, from int64, group []maybe[A], paged bool) bool {
	if s.n < fewestPaged {
		return false
	}
	packed, end := s.packed[:0], 0
	for _, m := range group {
		if !m.ok {
			packed = binary.AppendVarint(packed, -1)
			continue
		}
		var err error // which the store meets too, and reports
		if packed, err = appendValue(packed, s.Codec, m.acc); err != nil || len(packed) > slicePageBytes {
			return false
		}
		end = len(packed)
	}
	if s.packed = packed; end == 0 {
		return true
	}
	s.table.Put(s.keyOf(page, key, from), cache.Item[sliceEntry[A]]{Value: sliceEntry[A]{page: string(packed[:end])}})
	for j := 0; j < len(group) && !paged; j++ {
		if group[j].ok {
			s.take(slice, key, from+int64(j))
		}
	}
	return true
}

// tail returns the aggregate from slice i to its block's end, and whether it is in a page.
func (s *sliced[K, V, A]) tail(key []byte, i int64) (_ maybe[A], paged bool) {
	from, _ := s.groupOf(i)
	if r, paged := s.page(key, from); paged {
		return s.next(&r, i-from), true
	}
	return s.get(slice, key, i), false
}

// foldBackward replaces each slice of a block by the aggregate from there on.
func (s *sliced[K, V, A]) foldBackward(key []byte, block int64) {
	defer clear(s.group[:])
	var tail maybe[A]
	for last := block + s.n - 1; last >= block; {
		from, to := s.groupOf(last)
		group, paged := s.load(key, from, to)
		for j, m := range slices.Backward(group) {
			tail = s.merge(m, tail)
			group[j] = tail
		}
		if last = from - 1; s.pack(key, from, group, paged) {
			continue
		}
		if paged {
			s.take(page, key, from)
		}
		for j, m := range group {
			if m.ok {
				s.table.Put(s.keyOf(slice, key, from+int64(j)), cache.Item[sliceEntry[A]]{Value: sliceEntry[A]{maybe: m}})
			}
		}
	}
}
