package operator

import (
	"cmp"
	"encoding/binary"
	"errors"
	"math"
	"slices"

	"github.com/penstock-go/penstock/internal/cache"
	"github.com/penstock-go/penstock/internal/task"
)

// agenda is a durable list of wakes, each a time and a key. Windows, joins,
// timers and expiry all hang on it.
//
// A store entry for each wake would cost as much as the state that it is for.
// So wakes are sorted and stored in chunks, under the time of their first, and a
// chunk is deleted whole. A task that opens meets again those wakes of a chunk
// that it had done, and a record that fails leaves its wakes behind. So a wake is
// only a reason to look: what is due, the step reads from its own state.
type agenda struct {
	task.Agenda
	task  *task.Task
	table *cache.Table[string]
	kind  byte
	wake  func(due int64, key []byte) error

	fresh     []freshWake // added since they were last stored
	freshKeys []byte
	freshDue  int64

	chunk     []byte // the key of the one being worked through, if any
	rest      []byte // its wakes that are left
	storedDue int64  // no other chunk is due sooner
	from      []byte // no chunk's key is lower
	serial    uint32
	scratch   []byte
}

type freshWake struct {
	due        int64
	start, end int
}

// The kinds of agenda, which keep their keys apart in one store.
const (
	expiryWakes byte = iota
	resultWakes
	wallWakes
)

const (
	chunkWakes = 512
	chunkBytes = 16 << 10
)

func newAgenda(t *task.Task, spec *cache.Spec, clock *task.Clock, kind byte, wake func(due int64, key []byte) error) *agenda {
	a := &agenda{
		task: t, table: t.Store(spec).(*cache.Table[string]), kind: kind, wake: wake,
		freshDue: task.Never, storedDue: math.MinInt64, from: []byte{kind},
	}
	a.Agenda = task.Agenda{Next: math.MinInt64, Step: a.step, Emits: kind == resultWakes}
	clock.Add(&a.Agenda)
	t.AfterSeal(a.storeFresh)
	return a
}

// add asks for a wake once the clock has reached due.
func (a *agenda) add(due int64, key []byte) {
	start := len(a.freshKeys)
	a.freshKeys = append(a.freshKeys, key...)
	a.fresh = append(a.fresh, freshWake{due, start, len(a.freshKeys)})
	a.freshDue, a.Next = min(a.freshDue, due), min(a.Next, due)
	a.task.Grow(len(key) + 8)
}

// step does the next thing toward the earliest wake.
func (a *agenda) step() error {
	due, key, rest := a.peek()
	defer func() {
		due, _, _ := a.peek()
		a.Next = min(due, a.freshDue, a.storedDue)
	}()
	switch {
	case a.storedDue < due && a.storedDue <= a.freshDue:
		a.switchChunk(due)
		return nil
	case a.freshDue < due:
		a.storeFresh()
		return nil
	}
	if a.rest = rest; len(rest) == 0 {
		a.table.Delete(a.chunk, 0)
		a.chunk = nil
	}
	return a.wake(due, key)
}

// peek returns the first wake left in the current chunk: a varint time, then a
// key after its length.
func (a *agenda) peek() (due int64, key, rest []byte) {
	if len(a.rest) == 0 {
		return task.Never, nil, nil
	}
	r := reader{b: a.rest}
	due, key = r.varint(), r.bytes()
	if r.err != nil {
		a.table.Fail(errors.New("a chunk of wakes is damaged"))
	}
	return due, key, r.b
}

// switchChunk files what is left of the current chunk under its new time, and
// takes up the earliest.
func (a *agenda) switchChunk(due int64) {
	if a.chunk != nil {
		a.table.Delete(a.chunk, 0)
		a.store(due, a.rest)
	}
	a.chunk, a.rest, a.storedDue = nil, nil, task.Never
	a.table.Range(a.from, []byte{a.kind + 1}, func(key []byte, item cache.Item[string]) bool {
		if a.chunk != nil {
			a.storedDue = int64(binary.BigEndian.Uint64(key[1:]) ^ 1<<63)
			return false
		}
		a.chunk, a.rest = slices.Clone(key), []byte(item.Value)
		return true
	})
	if a.chunk != nil {
		a.from = a.chunk
	}
}

func (a *agenda) storeFresh() {
	slices.SortStableFunc(a.fresh, func(a, b freshWake) int { return cmp.Compare(a.due, b.due) })
	for wakes := a.fresh; len(wakes) > 0; {
		due, chunk := wakes[0].due, a.scratch[:0]
		for n := 0; len(wakes) > 0 && n < chunkWakes; n, wakes = n+1, wakes[1:] {
			key := a.freshKeys[wakes[0].start:wakes[0].end]
			if n > 0 && len(chunk)+len(key) > chunkBytes {
				break
			}
			chunk = appendBytes(binary.AppendVarint(chunk, wakes[0].due), key)
		}
		a.store(due, chunk)
		a.scratch = chunk
	}
	a.fresh, a.freshKeys, a.freshDue = a.fresh[:0], a.freshKeys[:0], task.Never
	if cap(a.fresh) > 1<<12 {
		a.fresh, a.freshKeys = nil, nil
	}
}

// store files a chunk under its kind, its time and a number that no other has.
func (a *agenda) store(due int64, chunk []byte) {
	key := binary.BigEndian.AppendUint64(append(make([]byte, 0, 24), a.kind), uint64(due)^1<<63)
	for taken := true; taken; a.serial++ {
		key = binary.BigEndian.AppendUint32(key[:9], a.serial)
		_, taken = a.table.Get(key)
	}
	a.table.Put(key, cache.Item[string]{Value: string(chunk)})
	if a.storedDue = min(a.storedDue, due); string(key) < string(a.from) {
		a.from = key
	}
}
