package task

import (
	"unsafe"

	"github.com/penstock-go/penstock/checkpoint"
	"github.com/penstock-go/penstock/processor"
)

// sinks is the database rows of the open epoch. Rows are numbered into parts,
// which a rejection takes out whole: all the rows of an input record, or one
// row in a stage with state, where the record's other effects can't be undone.
type sinks struct {
	all     []sinkRows
	origins origins // of each part, in a stage without state
	parts   int32
	size    int

	pending      bool // the record being processed has added rows
	pendingBytes int
}

// sinkRows is a *Rows of any types.
type sinkRows interface {
	settle(keep bool)
	take() sealedRows
}

// sealedRows is one sink's rows in a sealed epoch.
type sealedRows interface {
	sinkName() string
	// count returns how many rows some parts have.
	count(from, to int) int
	render(from, to int, without map[int32]bool) (checkpoint.Write, error)
	// letter returns the first row of part as a dead letter, if there is one.
	letter(part int) (processor.Error, bool)
}

// Rows is a task's way to one database sink.
type Rows[K, V any] struct {
	task *Task
	kept int // rows of records that are done
	last int // rows of the epoch before
	rows[K, V]
}

type rows[K, V any] struct {
	name    string
	sink    checkpoint.Sink[K, V]
	encode  func(processor.Record[K, V]) (key, value []byte)
	records []processor.Record[K, V]
	parts   []int32 // of each record
}

// NewRows adds a sink to the task. In a stage with state, encode gives the
// bytes of a rejected row's dead letter.
func NewRows[K, V any](t *Task, name string, sink checkpoint.Sink[K, V], encode func(processor.Record[K, V]) (key, value []byte)) *Rows[K, V] {
	r := &Rows[K, V]{task: t, name: name, sink: sink, encode: encode}
	t.sinks.all = append(t.sinks.all, r)
	return r
}

// Add keeps a record for the sink. Nothing may change k or v afterwards.
func (r *Rows[K, V]) Add(k K, v V, m *Meta) error {
	t, s := r.task, &r.task.sinks
	size := int(unsafe.Sizeof(r.records[0]))
	if err := t.cause(size); err != nil || t.muted {
		return err
	}
	s.pending, s.pendingBytes = true, s.pendingBytes+size
	if r.records == nil { // not at the seal, since the task may wait for the commit first
		r.records, r.parts = make([]processor.Record[K, V], 0, likely(r.last)), make([]int32, 0, likely(r.last))
	}
	r.records = append(r.records, Record(t.Source(), k, v, m))
	r.parts = append(r.parts, s.parts)
	if t.stateful() {
		s.parts++
	}
	return nil
}

func (t *Task) stateful() bool { return len(t.stores) > 0 }

func (r *Rows[K, V]) settle(keep bool) {
	if keep {
		r.kept = len(r.records)
	}
	r.records, r.parts = r.records[:r.kept], r.parts[:r.kept]
}

func (r *Rows[K, V]) take() sealedRows {
	sealed := r.rows
	r.records, r.parts, r.last, r.kept = nil, nil, r.kept, 0
	return &sealed
}

// likely returns the room to make for an epoch, given what the last one took. With
// no more than that, every other one would be copied for its last few rows.
func likely(last int) int { return last + last/32 }

func (s *sinks) keep(t *Task) {
	r := t.origin.record
	// Rows point to about what their record held, and rendering takes as much again.
	// A driver then copies that twice, into its parameters and its message.
	s.size += s.pendingBytes + 4*(len(r.Key)+len(r.Value)+len(r.Headers))
	if !t.stateful() {
		s.size += s.origins.add(r)
		s.parts++
	}
	s.settle(true)
}

func (s *sinks) drop() { s.settle(false) }

func (s *sinks) settle(keep bool) {
	for _, r := range s.all {
		r.settle(keep)
	}
	s.pending, s.pendingBytes = false, 0
}

// seal renders the rows into e. Those that a sink can't render are rejected now.
func (s *sinks) seal(t *Task, e *checkpoint.Epoch) error {
	if s.parts == 0 {
		return nil
	}
	p := &parts{count: int(s.parts), origins: s.origins, accept: t.config.Accept, redact: t.config.Redact, rejected: map[int32]Cause{}}
	for _, r := range s.all {
		p.sinks = append(p.sinks, r.take())
	}
	s.origins, s.parts, s.size = s.origins.next(), 0, 0

	e.Parts = p
	var err error
	if e.Writes, err = p.Render(0, p.count); err == nil {
		return nil
	}
	p.without = map[int32]bool{}
	dead, err := e.Sift(func([]checkpoint.Write) error { return nil })
	if err != nil {
		return err
	}
	e.Dead = append(e.Dead, dead...)
	e.Writes, err = p.Render(0, p.count)
	p.sealed = true
	return err
}
