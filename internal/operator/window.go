package operator

import (
	"encoding/binary"
	"fmt"

	"github.com/penstock-go/penstock/internal/cache"
	"github.com/penstock-go/penstock/internal/task"
	"github.com/penstock-go/penstock/serde"
)

// WindowKind is how windows come about.
type WindowKind int

// The kinds of window. Tumbling ones are hopping ones that advance by their size.
const (
	Hopping WindowKind = iota + 1
	Sliding
	Sessions
)

// Windows describes windows, in milliseconds.
type Windows struct {
	Kind WindowKind
	// Size is the time difference of sliding windows, and the gap of sessions.
	Size, Advance, Grace int64
	Final                bool
}

// String returns all that stored windows depend on.
func (w Windows) String() string {
	text := fmt.Sprintf("%s(%dms", [...]string{"", "hopping", "sliding", "sessions"}[w.Kind], w.Size)
	if w.Kind == Hopping {
		text += fmt.Sprintf(" by %dms", w.Advance)
	}
	if text += fmt.Sprintf(", grace %dms", w.Grace); w.Final {
		text += ", final"
	}
	return text + ")"
}

// Delay returns how far behind event time a result may be stamped.
func (w Windows) Delay() int64 {
	switch {
	case !w.Final:
		return 0
	case w.Kind == Sessions:
		return w.Size + w.Grace
	}
	return w.Grace
}

// sliced reports whether overlapping windows share the aggregates of their slices.
func (w Windows) sliced(mergeable bool) bool {
	return w.Kind == Hopping && w.Final && mergeable && w.Size >= 2*w.Advance
}

// WindowStore declares the store of an aggregate over w, for a stream
// whose keys are encoded as keyFormat says.
func WindowStore[A any](name, keyFormat string, w Windows, codec serde.Codec[A], mergeable bool) *cache.Spec {
	keyFormat += " in " + w.String()
	switch {
	case w.sliced(mergeable):
		return cache.NewSpec(name, keyFormat, sliceCodec[A]{codec})
	case w.Kind == Hopping:
		return cache.NewSpec(name, keyFormat, codec)
	}
	return cache.NewSpec(name, keyFormat, panesCodec[A]{codec})
}

// Window is an aggregate over windows of a stream whose keys are encoded.
type Window[K, V, A any] struct {
	Windows
	Task          *task.Task
	Step          task.StepID
	Clock         *task.Clock
	Store, Agenda *cache.Spec

	Fold  Fold[V, A]
	Merge func(A, A) A // or nil
	Codec serde.Codec[A]
	// Copies and ValueCopies, unless nil, copy an accumulator or a value that
	// must not become part of two accumulators.
	Copies      serde.Codec[A]
	ValueCopies serde.Codec[V]

	// Key makes the key of a result.
	Key  func(key []byte, start, end int64) (K, error)
	Late task.Next[[]byte, V]
	Next task.Next[K, A]
}

// Records returns the way in for records.
func (w Window[K, V, A]) Records() task.Next[[]byte, V] {
	var add task.Next[[]byte, V]
	switch w.Kind {
	case Hopping:
		enter := w.hopping()
		add = func(key []byte, v V, m *task.Meta) error {
			first, last := w.span(m.Time)
			return enter(key, v, m, first, last)
		}
	case Sliding:
		add = newPaned(w).slide
	case Sessions:
		add = newPaned(w).extend
	}
	return func(key []byte, v V, m *task.Meta) error {
		if refused(w.Task, w.Step, m) {
			return nil
		}
		w.Task.Step = w.Step
		return add(key, v, m)
	}
}

// SpanSuffix is the length of what ends a partial aggregate's key: the numbers
// of the first and last hopping windows that its records belong to.
const SpanSuffix = 16

// Partials returns the way in for what [CombineWindows] wrote.
func (w Window[K, V, A]) Partials() task.Next[[]byte, V] {
	enter := w.hopping()
	return func(key []byte, v V, m *task.Meta) error {
		if refused(w.Task, w.Step, m) {
			return nil
		}
		w.Task.Step = w.Step
		key, span := key[:len(key)-SpanSuffix], key[len(key)-SpanSuffix:]
		first, last := int64(binary.BigEndian.Uint64(span)), int64(binary.BigEndian.Uint64(span[8:]))
		if !plausible(first, last) || last-first > w.Size/w.Advance {
			return fmt.Errorf("a partial aggregate for windows %d to %d: %w", first, last, errDamaged)
		}
		return enter(key, v, m, first, last)
	}
}

// CombineWindows folds the values that share a key and their hopping windows
// within an epoch, and writes these partial aggregates to a topic at the seal.
// Lateness is judged first, while a record is still itself.
func CombineWindows[V, A any](t *task.Task, name string, w Windows, clock *task.Clock, topic Topic[[]byte, A], fold Fold[V, A], late task.Next[[]byte, V]) task.Next[[]byte, V] {
	step, combine := t.NewStep(name), Combine(t, name, topic, Folder[V, A]{Fold: fold})
	spanned := make([]byte, 0, 64)
	return func(key []byte, v V, m *task.Meta) error {
		if refused(t, step, m) {
			return nil
		}
		first, last := w.span(m.Time)
		first, missed := w.stillOpen(first, clock.Now)
		if missed {
			if err := late(key, v, m); err != nil || first > last {
				return err
			}
		}
		spanned = binary.BigEndian.AppendUint64(binary.BigEndian.AppendUint64(append(spanned[:0], key...), uint64(first)), uint64(last))
		return combine(spanned, v, m)
	}
}

// release sends on the result of a window that has closed.
func (w *Window[K, V, A]) release(key []byte, start, end int64, result cache.Item[A], scratch *resultScratch[A]) error {
	value, err := scratch.values.Encode(result.Value, false)
	if err != nil {
		return err
	}
	return w.Task.Release(w.Step, key, value, result.Time, func() error { return w.send(key, start, end, result, false, &scratch.meta) })
}

func (w *Window[K, V, A]) send(key []byte, start, end int64, result cache.Item[A], tombstone bool, meta *task.Meta) error {
	k, err := w.Key(key, start, end)
	if err != nil {
		return fmt.Errorf("decode a stored key: %w", err)
	}
	*meta = task.Meta{Time: result.Time, Tombstone: tombstone}
	if err := w.Next(k, result.Value, meta); err != nil {
		return err
	}
	w.Task.Step = w.Step
	return nil
}

type resultScratch[A any] struct {
	values Encoder[A]
	meta   task.Meta
}

// wakes returns the agenda by which windows close.
func (w *Window[K, V, A]) wakes(wake func(due int64, key []byte) error) *agenda {
	kind := expiryWakes
	if w.Final {
		kind = resultWakes
	}
	return newAgenda(w.Task, w.Agenda, w.Clock, kind, func(due int64, key []byte) error {
		w.Task.Step = w.Step
		return wake(due, key)
	})
}
