package operator

import (
	"encoding/binary"

	"github.com/penstock-go/penstock/internal/cache"
	"github.com/penstock-go/penstock/internal/task"
)

// Hopping window number i runs from i*Advance up to, but not including,
// i*Advance+Size. Those with a negative number give no results.

// span returns the numbers of the first and last windows that hold a time.
func (w Windows) span(time int64) (first, last int64) {
	return floorDiv(time-w.Size, w.Advance) + 1, floorDiv(time, w.Advance)
}

// closes returns the event time at which window i is over.
func (w Windows) closes(i int64) int64 { return i*w.Advance + w.Size + w.Grace }

// stillOpen returns the first window from first on that is open, and whether
// any that gives results was passed over.
func (w Windows) stillOpen(first, now int64) (open int64, missed bool) {
	if now < w.closes(first) {
		return first, false
	}
	open, _ = w.span(now - w.Grace)
	return open, open > 0
}

func floorDiv(a, b int64) int64 {
	q := a / b
	if a%b < 0 {
		q--
	}
	return q
}

// enterFunc adds a value to the windows first to last.
type enterFunc[V any] func(key []byte, v V, m *task.Meta, first, last int64) error

// hopping returns the way into hopping windows. A record that misses any of its
// windows is late, and still enters the others.
func (w Window[K, V, A]) hopping() enterFunc[V] {
	var enter enterFunc[V]
	if w.sliced(w.Merge != nil) {
		enter = newSliced(w).enter
	} else {
		enter = newSeparate(w).enter
	}
	return func(key []byte, v V, m *task.Meta, first, last int64) error {
		first, missed := w.stillOpen(first, w.Clock.Now)
		if missed {
			if err := w.Late(key, v, m); err != nil {
				return err
			}
			w.Task.Step = w.Step
		}
		return enter(key, v, m, first, last)
	}
}

// separate keeps an accumulator for each key and window, under the key and then
// the window's number.
type separate[K, V, A any] struct {
	Window[K, V, A]
	table     *cache.Table[A]
	agenda    *agenda
	copyValue func(V) (V, error)
	scratch   resultScratch[A]
	key       []byte
}

func newSeparate[K, V, A any](w Window[K, V, A]) *separate[K, V, A] {
	s := &separate[K, V, A]{
		Window: w, table: w.Task.Store(w.Store).(*cache.Table[A]), copyValue: copier(w.ValueCopies),
		scratch: resultScratch[A]{values: Encoder[A]{Codec: w.Codec}}, key: make([]byte, 0, 64),
	}
	s.agenda = s.wakes(s.close)
	s.agenda.looksIn = s.table
	if !w.Final && !w.Store.EveryUpdate {
		emitChanges(w.Task, w.Step, s.table, func(stored []byte) (K, error) { return w.Key(s.bounds(stored)) }, w.Next)
	}
	return s
}

func (s *separate[K, V, A]) enter(key []byte, v V, m *task.Meta, first, last int64) (err error) {
	for i := max(first, 0); i <= last; i++ {
		s.key = numbered(s.key, key, i)
		item, existed := s.table.EditAt(s.key, m.Time)
		if !existed {
			s.agenda.add(s.closes(i), s.key)
		}
		own := v
		if i < last {
			if own, err = s.copyValue(v); err != nil {
				return err
			}
		}
		if item.Value, err = s.Fold(item.Value, !existed, own); err == nil && s.Store.EveryUpdate {
			err = s.send(key, i*s.Advance, i*s.Advance+s.Size, *item, false, &s.scratch.meta)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (s *separate[K, V, A]) close(_ int64, stored []byte) error {
	item, found, err := s.table.Forget(stored)
	if !found || !s.Final || err != nil {
		return err
	}
	key, start, end := s.bounds(stored)
	item.Time = end - 1
	return s.release(key, start, end, item, &s.scratch)
}

func (s *separate[K, V, A]) bounds(stored []byte) (key []byte, start, end int64) {
	key, i := unnumbered(stored)
	return key, i * s.Advance, i*s.Advance + s.Size
}

// numbered overwrites dst with key and a number. Its varint is short for all but
// the briefest windows, and the last byte says how short.
func numbered(dst, key []byte, i int64) []byte {
	dst = binary.AppendVarint(append(dst[:0], key...), i)
	return append(dst, byte(len(dst)-len(key)))
}

// unnumbered undoes numbered. It fails the task for any other bytes.
func unnumbered(stored []byte) (key []byte, i int64) {
	if end := len(stored) - 1; end >= 0 && int(stored[end]) <= end {
		start := end - int(stored[end])
		r := reader{b: stored[start:end]}
		if i = r.varint(); r.end() == nil && plausible(i) {
			return stored[:start], i
		}
	}
	panic(task.Fatal("read a stored key: %w", errDamaged))
}
