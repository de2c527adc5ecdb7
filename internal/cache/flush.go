package cache

import (
	"fmt"

	"github.com/penstock-go/penstock/internal/bytemap"
	"github.com/penstock-go/penstock/internal/wire"
)

// encode returns e's value in the table's scratch space, or nil if it has none.
func (t *Table[V]) encode(e *bytemap.Entry[Item[V]]) ([]byte, error) {
	if e.Tag&present == 0 {
		return nil, nil
	}
	value, err := t.codec.Append(t.scratch[:0], e.Value.Value)
	if err != nil {
		return nil, fmt.Errorf("encode a value of %q: %w", t.name, err)
	}
	t.scratch = wire.NotNull(value)
	return t.scratch, nil
}

// loggable is encode for a change that the log must take.
func (t *Table[V]) loggable(i bytemap.Index) (key, value []byte, err error) {
	key = t.entries.Key(i)
	if value, err = t.encode(t.entries.At(i)); err == nil {
		err = t.log.Check(len(key) + len(value))
	}
	return key, value, err
}

// Changed reports whether the open epoch has changed the table.
func (t *Table[V]) Changed() bool { return len(t.changed) > 0 || t.behind }

// Unflushed reports whether the next flush will pass key to its visitor.
func (t *Table[V]) Unflushed(key []byte) bool {
	if t.catchUp(); len(t.changed) == 0 {
		return false
	}
	i, ok := t.entries.Find(key)
	return ok && t.entries.At(i).Tag&(dirty|silent) == dirty
}

// EachChanged passes visit each item that changed in the open epoch, and which
// it may change further in place.
func (t *Table[V]) EachChanged(visit func(key []byte, item *Item[V]) error) error {
	defer t.set.endTrace()
	t.completeChanges()
	for i := range t.entries.Visit(t.changed) {
		if e := t.entries.At(i); e.Tag&present != 0 {
			t.resumeTrace(i)
			if err := visit(t.entries.Key(i), &e.Value); err != nil {
				return err
			}
		}
	}
	return nil
}

// Flush logs each entry that changed in the open epoch, and passes it to visit
// unless that is nil. A nil value is a delete. Visit must not change the table.
func (t *Table[V]) Flush(visit func(key, value []byte, item *Item[V]) error) error {
	defer t.set.endTrace()
	t.completeChanges()
	n := 0
	for i := range t.entries.Visit(t.changed) {
		if len(t.beside) > 0 {
			t.warmBeside(n)
			n++
		}
		t.resumeTrace(i)
		key, value, err := t.loggable(i)
		if err != nil {
			return err
		}
		e := t.entries.At(i)
		e.Tag &^= dirty
		t.weigh(e, len(value))
		if value != nil || e.Tag&born == 0 { // a key that came and went leaves no trace
			t.log.Append(e.Value.Time, key, value)
		}
		if visit != nil && e.Tag&silent == 0 {
			if err := visit(key, value, &e.Value); err != nil {
				return err
			}
		}
	}
	t.changed, t.traces = t.changed[:0], nil
	switch {
	case t.backend == nil:
		t.entries.Reset()
		t.pointees = 0
	case t.absent > 1024+t.entries.Len()/4:
		t.evict(0, 0) // deleted keys slow ranges down, and free memory for nothing
	}
	return nil
}
