package operator

import (
	"cmp"
	"container/heap"
	"encoding/binary"
	"errors"
	"math"
	"slices"

	"github.com/penstock-go/penstock/internal/bytemap"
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
	clock *task.Clock
	table *cache.Table[string]
	kind  byte
	wake  func(due int64, key []byte) error
	// looksIn, unless nil, is the store in which wake looks its key up.
	looksIn cache.Store
	warming [][]byte

	fresh     []freshWake // added since they were last stored
	freshKeys []byte
	freshDue  int64

	open      chunks // those being worked through
	openBytes int
	from      []byte // the chunks with lower keys are open
	storedDue int64  // none of the others is due sooner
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
	// maxOpenBytes bounds the chunks whose times overlap in memory.
	maxOpenBytes = 1 << 20
)

func newAgenda(t *task.Task, spec *cache.Spec, clock *task.Clock, kind byte, wake func(due int64, key []byte) error) *agenda {
	a := &agenda{
		task: t, clock: clock, table: t.Store(spec).(*cache.Table[string]), kind: kind, wake: wake,
		freshDue: task.Never, storedDue: math.MinInt64, from: []byte{kind},
	}
	a.Agenda = task.Agenda{Next: math.MinInt64, Step: a.step, Emits: kind == resultWakes}
	a.table.Cold = true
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
	a.task.Grow(len(key) + 24)
}

// step does the next thing toward the earliest wake.
func (a *agenda) step() (err error) {
	switch due := a.open.due(); {
	case a.storedDue < due && a.storedDue <= a.freshDue:
		a.openNext()
	case a.freshDue < due:
		a.storeFresh()
	default:
		err = a.wake(due, a.pop())
	}
	a.Next = min(a.open.due(), a.freshDue, a.storedDue)
	return err
}

// chunk is what is left of a stored list of wakes. Each is a varint time, and a
// key after its length.
type chunk struct {
	key, rest []byte
	due       int64 // of the first in rest
	size      int
	warmed    int // how many of the wakes in rest
}

// chunks is a heap, with the earliest first.
type chunks []*chunk

func (h chunks) Len() int      { return len(h) }
func (h chunks) Swap(i, j int) { h[i], h[j] = h[j], h[i] }
func (h *chunks) Push(c any)   { *h = append(*h, c.(*chunk)) }

// Less keeps wakes of one time in the order in which they were stored.
func (h chunks) Less(i, j int) bool {
	return h[i].due < h[j].due || h[i].due == h[j].due && string(h[i].key[serialAt:]) < string(h[j].key[serialAt:])
}

func (h *chunks) Pop() any {
	last := len(*h) - 1
	c := (*h)[last]
	*h = slices.Delete(*h, last, last+1)
	return c
}

func (h chunks) due() int64 {
	if len(h) == 0 {
		return task.Never
	}
	return h[0].due
}

// pop takes the earliest open wake, and returns its key.
func (a *agenda) pop() []byte {
	c := a.open[0]
	if c.warmed--; c.warmed < 0 && a.looksIn != nil {
		a.warm(c)
	}
	r := reader{b: c.rest}
	r.varint()
	key := r.bytes()
	if c.rest = r.b; len(c.rest) > 0 {
		c.due = r.varint()
		heap.Fix(&a.open, 0)
	} else {
		a.close(0)
	}
	if r.err != nil {
		a.table.Fail(errors.New("a chunk of wakes is damaged"))
	}
	return key
}

// warm readies the lookups of a chunk's next wakes.
func (a *agenda) warm(c *chunk) {
	keys := a.warming[:0]
	for r := (reader{b: c.rest}); len(r.b) > 0 && len(keys) < bytemap.Group; {
		r.varint()
		keys = append(keys, r.bytes())
	}
	a.looksIn.Warm(keys)
	clear(keys)
	a.warming, c.warmed = keys, len(keys)-1
}

func (a *agenda) openChunk(key, wakes []byte) {
	c := &chunk{key: slices.Clone(key), rest: wakes, due: dueOf(key), size: len(wakes) + 128}
	a.openBytes += c.size
	heap.Push(&a.open, c)
}

// close takes an open chunk out of memory and of the store.
func (a *agenda) close(i int) *chunk {
	c := heap.Remove(&a.open, i).(*chunk)
	a.openBytes -= c.size
	a.table.Delete(c.key, logTime(a.clock))
	return c
}

// openNext opens the earliest chunk that is not. To make room, it files what is
// left of those that are needed last under their new times.
func (a *agenda) openNext() {
	for a.openBytes > maxOpenBytes {
		last := slices.MaxFunc(a.open, func(a, b *chunk) int { return cmp.Compare(a.due, b.due) })
		c := a.close(slices.Index(a.open, last))
		a.store(c.due, c.rest)
	}
	// The first look only finds when a chunk is due. To open one that is far off
	// would keep all that are stored before its time in memory.
	enough := a.storedDue == math.MinInt64
	a.storedDue = task.Never
	a.table.Range(a.from, []byte{a.kind + 1}, func(key []byte, item cache.Item[string]) bool {
		if len(key) != serialAt+4 || dueOf(key) == math.MinInt64 {
			a.table.Fail(errors.New("the key of a chunk of wakes is damaged"))
		}
		if enough {
			a.storedDue = dueOf(key)
			return false
		}
		a.openChunk(key, []byte(item.Value))
		a.from, enough = append(slices.Clone(key), 0), true
		return true
	})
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

// logTime returns the time for a changelog record, by which Kafka rolls segments.
// A wake's own time won't do: a broker may refuse one that is far ahead.
func logTime(c *task.Clock) int64 { return max(c.Now, 0) }

// A chunk's key is its kind, its time, and from here on a number that no other has.
const serialAt = 9

func dueOf(key []byte) int64 { return int64(binary.BigEndian.Uint64(key[1:]) ^ 1<<63) }

func (a *agenda) store(due int64, wakes []byte) {
	key := binary.BigEndian.AppendUint64(append(make([]byte, 0, 24), a.kind), uint64(due)^1<<63)
	for taken := true; taken; a.serial++ {
		key = binary.BigEndian.AppendUint32(key[:serialAt], a.serial)
		_, taken = a.table.Get(key)
	}
	a.table.Put(key, cache.Item[string]{Value: string(wakes), Time: logTime(a.clock)})
	if string(key) < string(a.from) {
		a.openChunk(key, slices.Clone(wakes))
	} else {
		a.storedDue = min(a.storedDue, due)
	}
}
