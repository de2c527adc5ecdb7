package cache

import "github.com/penstock-go/penstock/internal/bytemap"

func (t *Table[V]) bytes() int {
	n := t.entries.Bytes() + t.pointees + 4*cap(t.changed)
	if t.shape != Flat {
		n += t.typical * len(t.changed) // not weighed until they are flushed
	}
	return n
}

func (t *Table[V]) cold() bool { return t.Cold }

// weigh records the memory that e's value points to, judged by its encoded size.
func (t *Table[V]) weigh(e *bytemap.Entry[Item[V]], encoded int) {
	if t.shape == Flat {
		return
	}
	if t.shape == Mutable {
		encoded *= 2 // slices have spare room, and maps and pointers have overhead
	}
	encoded += encoded / 4 // the heap rounds sizes up, and can't use every gap
	weight := min((encoded+weightUnit-1)/weightUnit, maxWeight)
	grown := (weight - int(e.Tag>>weightShift)) * weightUnit
	t.pointees += grown
	t.set.grown += grown
	e.Tag = e.Tag&(1<<weightShift-1) | uint32(weight)<<weightShift
}

// pinned reports whether the backend lacks the entry's last change. Epoch
// numbers wrap, so now and then an old entry stays pinned for nothing.
func (t *Table[V]) pinned(tag uint32) bool {
	age := uint8(t.set.open) - uint8(tag>>epochShift)
	return int64(age) <= t.set.open-t.set.settled
}

// shrink keeps about that share of the entries, the recently used ones first.
func (t *Table[V]) shrink(keep float64) {
	if t.backend == nil {
		return
	}
	var empty, cold int
	for i := range bytemap.Index(t.entries.Len()) {
		switch tag := t.entries.At(i).Tag; {
		case t.pinned(tag):
		case tag&present == 0:
			empty++
		case tag&used == 0:
			cold++
		}
	}
	drop := max(0, t.entries.Len()-int(keep*float64(t.entries.Len()))-empty)
	t.evict(min(drop, cold), max(0, drop-cold))
}

// evict drops the oldest unpinned entries, so many unused and so many used
// ones, and all that have no value.
func (t *Table[V]) evict(cold, warm int) {
	t.entries.Retain(func(e *bytemap.Entry[Item[V]]) bool {
		wasUsed := e.Tag&used != 0
		e.Tag &^= used
		switch {
		case t.pinned(e.Tag):
			return true
		case e.Tag&present == 0:
		case !wasUsed && cold > 0:
			cold--
			t.complete = false
		case wasUsed && warm > 0:
			warm--
			t.complete = false
		default:
			return true
		}
		t.pointees -= int(e.Tag>>weightShift) * weightUnit
		return false
	})
	t.absent = 0
	t.changed = t.changed[:0]
	for i := range bytemap.Index(t.entries.Len()) {
		if t.entries.At(i).Tag&dirty != 0 {
			t.changed = append(t.changed, i)
		}
	}
}
