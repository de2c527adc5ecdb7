package operator

import (
	"bytes"
	"context"

	"github.com/penstock-go/penstock/internal/task"
	"github.com/penstock-go/penstock/serde"
)

// Async replaces each value with the result of a call that runs beside the task.
// Keys is nil unless the calls of a key run one at a time.
func Async[K, V, R any](t *task.Task, step task.StepID, calls *task.Calls, keys serde.Codec[K], f func(context.Context, K, V) (R, error), next task.Next[K, R]) task.Next[K, V] {
	out, encoder := results[K, R]{next: next}, Encoder[K]{Codec: keys}
	return func(k K, v V, m *task.Meta) error {
		t.Step = step
		meta := keepMeta(m)
		if m.Tombstone {
			return t.Later(func() error { return out.tombstone(k, meta) })
		}
		key, err := encoder.Encode(k, keys == nil || m.NullKey)
		if err != nil {
			return err
		}
		var result R
		call := &task.Call{Of: calls, Key: string(key), Try: func(ctx context.Context) (err error) {
			result, err = f(ctx, k, v)
			return err
		}}
		t.Await(call)
		return t.Later(func() error {
			t.Step = step
			return out.send(k, result, call.Err(), meta)
		})
	}
}

// Defer holds back the records of a step that runs ahead for an Async step's
// sake, until their turn. Nothing may change them meanwhile.
func Defer[K, V any](t *task.Task, next task.Next[K, V]) task.Next[K, V] {
	return func(k K, v V, m *task.Meta) error {
		meta := keepMeta(m)
		return t.Later(func() error { return next(k, v, meta) })
	}
}

func keepMeta(m *task.Meta) *task.Meta {
	kept := *m
	kept.Headers = bytes.Clone(m.Headers)
	return &kept
}
