package operator

import (
	"fmt"

	"github.com/penstock-go/penstock/internal/task"
	"github.com/penstock-go/penstock/internal/wire"
	"github.com/penstock-go/penstock/serde"
)

// Copy passes on values that share no memory with the ones that it is given,
// for a step that keeps what an earlier step may still change.
func Copy[K, V any](t *task.Task, step task.StepID, through Codecs[K, V], next task.Next[K, V]) task.Next[K, V] {
	if through.Keys == nil && through.Values == nil {
		return next
	}
	copyKey, copyValue := copier(through.Keys), copier(through.Values)
	return func(k K, v V, m *task.Meta) (err error) {
		if t.Step = step; !m.NullKey {
			k, err = copyKey(k)
		}
		if err == nil && !m.Tombstone {
			v, err = copyValue(v)
		}
		if err != nil {
			return fmt.Errorf("copy through the codec: %w", err)
		}
		return next(k, v, m)
	}
}

// copier copies through codec, or not at all if that is nil.
func copier[T any](codec serde.Codec[T]) func(T) (T, error) {
	var scratch []byte
	return func(v T) (_ T, err error) {
		if codec == nil {
			return v, nil
		}
		if scratch, err = codec.Append(scratch[:0], v); err != nil {
			return v, err
		}
		return codec.Decode(wire.NotNull(scratch))
	}
}
