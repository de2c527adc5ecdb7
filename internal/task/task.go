// Package task runs one partition of one stage: it passes records through the
// operators, and seals their effects into epochs. It does no I/O and reads no
// clock, so the engine and the test driver run the very same code.
//
// A task is good for one opening. Whatever goes wrong, the way back is to drop
// it and make another from the committed checkpoint.
package task

import (
	"sync/atomic"
	"time"

	"github.com/penstock-go/penstock/checkpoint"
	"github.com/penstock-go/penstock/internal/align"
	"github.com/penstock-go/penstock/internal/cache"
	"github.com/penstock-go/penstock/internal/wire"
	"github.com/penstock-go/penstock/processor"
)

// Meta is what travels with a key and a value from step to step. A step that
// changes it passes on a copy.
type Meta struct {
	Time               int64
	Headers            wire.Headers
	NullKey, Tombstone bool
}

// Next passes a record to the steps that follow. Nothing that it is given is
// valid after it returns.
type Next[K, V any] func(k K, v V, m *Meta) error

// Topic is what a task must know of a topic that it reads or writes.
type Topic struct {
	Partitions int32
	// Limit is max.message.bytes.
	Limit int
	// Ahead, unless zero, is how many milliseconds ahead of the clock the broker
	// lets a record be stamped.
	Ahead int64
}

// Input is where one of the task's topics is read from.
type Input struct {
	Source align.Source
	// Start is the offset of the first record to process.
	Start    int64
	Progress Progress
	// End is where the log ended when the task opened.
	End int64
	// SawEnd returns a moment at which the log had no more, while Source is idle.
	SawEnd func() int64
	// Paused is true while the user has paused the input.
	Paused *atomic.Bool
}

// Store is where one of the task's stores is kept.
type Store struct {
	Backend cache.Backend
	// Changelog is empty for a local store.
	Changelog string
}

// Config is everything that a task is made from.
type Config struct {
	ID        checkpoint.Task
	Committed checkpoint.Checkpoint
	// Inputs follow ID.Topics. An input that starts below its committed offset
	// is replayed up to there for the sake of local stores, with results muted.
	Inputs []Input
	// Time and Clocks are event time at the inputs' Start.
	Time   int64
	Clocks map[string]int64
	Topics map[string]Topic
	Stores map[string]Store
	// Attach builds the stage's operators.
	Attach func(*Task)
	// Accept says whether an error may become a dead letter.
	Accept func(*processor.Error) bool
	// Find describes a topic that is not in Topics, for a record that has chosen it.
	Find func(topic string) (Topic, error)
	// Skips are the records that become dead letters unseen.
	Skips map[processor.Position]bool
	// Redact, unless nil, may change a dead letter before it is stored.
	Redact func(*processor.Error)
	// Tracer is nil unless records are traced.
	Tracer Tracer
	// Start begins a call, and has the task run again once it has finished.
	Start  func(*Call)
	InHand *InHand
	// MaxRecords, unless zero, is the most input records in an epoch.
	MaxRecords int
	// Local says that the stores are rebuilt by replaying the input.
	Local bool
	// MaxFuture is how far past the wall clock a timestamp may be. Zero is any.
	MaxFuture time.Duration
	// CloseIdleAfter, unless zero, is how long all inputs must be idle before
	// event time runs on with the wall clock.
	CloseIdleAfter time.Duration
	// Unpaced lets the task report its time at every change, for tests.
	Unpaced bool

	failed uint32 // as Progress.Failed, at the inputs' Start
}

// Task is one opening of one partition of a stage.
type Task struct {
	// Step is the step that is running. A step sets it before it calls user
	// code or fails, so errors and panics are named at next to no cost.
	Step StepID

	config    Config
	inputs    []*align.Input
	readers   [][]func(*wire.Record) error     // for each input
	salvages  map[int]func(*wire.Record) error // by input
	steps     []string
	shared    map[any]any
	tables    cache.Set
	onSeal    []func() error // downstream steps first
	afterSeal []func()
	stores    []openStore

	from  checkpoint.Checkpoint // where the open epoch began
	muted bool
	// unsaved says that the checkpoint must be committed even if no record comes.
	unsaved    bool
	origin     origin
	progressed bool
	failed     uint32 // as Progress.Failed, up to the record being processed

	// Of the open epoch.
	records  int
	consumed []int // the records of each input
	traces   []*wire.Trace

	ahead      []*lookahead // for each input; nil unless it is read ahead
	looksAhead bool
	scouting   *scouted

	timeline
	output
	routes routes
	sinks  sinks
	dead   []processor.Error
}

type openStore struct {
	name  string
	table cache.Store
	log   *changelog
}

// New makes a task. It may call user code, and returns its panic as an error.
func New(c Config) (t *Task, err error) {
	t = &Task{
		config: c, from: c.Committed, failed: c.failed, eventTime: c.Time, seen: c.Time, lastSawEnd: dawn,
		readers: make([][]func(*wire.Record) error, len(c.Inputs)),
		ahead:   make([]*lookahead, len(c.Inputs)),
		steps:   []string{"read"}, shared: map[any]any{}, consumed: make([]int, len(c.Inputs)),
	}
	for i, in := range c.Inputs {
		t.inputs = append(t.inputs, &align.Input{Source: in.Source, Next: in.Start})
		was, _, _ := ParseProgress(c.Committed.Inputs[i].Meta)
		t.unsaved = t.unsaved || in.Progress.Current-was.Current > renewEvery
		// Local stores may also lack an epoch in which only time moved.
		t.muted = t.muted || in.Start < c.Committed.Inputs[i].Next || c.Local && in.Start == c.Committed.Inputs[i].Next && c.Time < in.Progress.Time
	}
	c.InHand.clear()
	defer catch(&err)
	t.upstream = make([]*upstream, len(c.Inputs))
	c.Attach(t)
	return t, nil
}

// ID returns which task this is.
func (t *Task) ID() checkpoint.Task { return t.config.ID }

// Progressed reports whether a record has been processed since the last call.
func (t *Task) Progressed() bool {
	progressed := t.progressed
	t.progressed = false
	return progressed
}

// Position returns the offset of an input's first record that is not yet processed.
func (t *Task) Position(input int) int64 { return t.inputs[input].Next }

// Records returns how many input records the open epoch has.
func (t *Task) Records() int { return t.records }

// Muted reports whether the task is replaying input whose results are committed.
func (t *Task) Muted() bool { return t.muted }

// SetCareful switches the mode in which a failed record's changes to state can
// be undone in place. See [ErrRedo].
func (t *Task) SetCareful(on bool) { t.tables.SetCareful(on) }

// Settle says that the stores' backends now hold the oldest unsettled epoch.
func (t *Task) Settle() { t.tables.Settle() }

// CacheBytes returns about how much memory the task's state holds.
func (t *Task) CacheBytes() int { return t.tables.Bytes() }

// Trim evicts state until about limit bytes are left.
func (t *Task) Trim(limit int) { t.tables.Trim(limit) }
