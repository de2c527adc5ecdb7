package operator

import (
	"github.com/penstock-go/penstock/internal/cache"
	"github.com/penstock-go/penstock/internal/task"
	"github.com/penstock-go/penstock/serde"
)

// Fold adds a value to an accumulator, which is zero if it is fresh.
type Fold[V, A any] func(acc A, fresh bool, v V) (A, error)

// Folder is how an aggregate takes values in.
type Folder[V, A any] struct {
	Fold Fold[V, A]
	// Amount, unless nil, says that A is int64 and that Fold adds this to it.
	Amount func(V) int64
}

// Aggregate folds each key's values into a store. It passes each key that changed
// to next, at the seal unless the store asks for every update.
func Aggregate[K, V, A any](t *task.Task, step task.StepID, spec *cache.Spec, keys serde.Codec[K], fold Folder[V, A], next task.Next[K, A]) task.Next[K, V] {
	table := t.Store(spec).(*cache.Table[A])
	if spec.EveryUpdate {
		return foldInto(t, step, table, keys, fold, next)
	}
	emitChanges(t, step, table, keys.Decode, next)
	return foldInto(t, step, table, keys, fold, nil)
}

// Combine folds each key's values within an epoch, and writes these partial
// aggregates to a topic at the seal.
func Combine[K, V, A any](t *task.Task, name string, topic Topic[K, A], fold Folder[V, A]) task.Next[K, V] {
	step := t.NewStep(name)
	return foldInto(t, step, newBuffer(t, step, name, topic.Values, topic.Name, topic.Partitioner), topic.Keys, fold, nil)
}

// newBuffer returns a table that each seal empties into a topic.
func newBuffer[A any](t *task.Task, step task.StepID, name string, codec serde.Codec[A], topic string, partitioner func(key []byte, n int32) int32) *cache.Table[A] {
	table := task.NewBuffer(t, name, codec, partitioned{t.Writer(topic), partitioner})
	t.OnSeal(func() error {
		t.Step = step
		return table.FlushAll()
	})
	return table
}

// foldInto passes every update to next, unless that is nil.
func foldInto[K, V, A any](t *task.Task, step task.StepID, table *cache.Table[A], codec serde.Codec[K], fold Folder[V, A], next task.Next[K, A]) task.Next[K, V] {
	keys := Encoder[K]{Codec: codec}
	var meta task.Meta
	var counter *cache.Counter
	if fold.Amount != nil && next == nil {
		counter = cache.NewCounter(any(table).(*cache.Table[int64]))
	}
	return func(k K, v V, m *task.Meta) error {
		if refused(t, step, m) {
			return nil
		}
		t.Step = step
		key, err := keys.Encode(k, false)
		if err != nil {
			return err
		}
		if counter != nil {
			counter.Add(key, fold.Amount(v), m.Time)
			return nil
		}
		item, existed := table.EditAt(key, m.Time)
		if item.Value, err = fold.Fold(item.Value, !existed, v); err != nil || next == nil {
			return err
		}
		meta = task.Meta{Time: item.Time, Headers: m.Headers}
		return next(k, item.Value, &meta)
	}
}

// refused makes a dead letter of a record that lacks a key or a value.
func refused(t *task.Task, step task.StepID, m *task.Meta) bool {
	if !m.NullKey && !m.Tombstone {
		return false
	}
	refuse(t, step, m)
	return true
}

func refuse(t *task.Task, step task.StepID, m *task.Meta) {
	if m.NullKey {
		t.Refuse(step, ErrNullKey)
	} else {
		t.Refuse(step, ErrTombstone)
	}
}

// partitioned is the log of a buffer whose keys belong to other tasks.
type partitioned struct {
	*task.Writer
	partitioner func(key []byte, n int32) int32
}

func (p partitioned) Append(time int64, key, value []byte) {
	p.Writer.Append(p.partitioner(key, p.Partitions()), time, key, value)
}
