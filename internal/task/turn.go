package task

import (
	"slices"

	"github.com/penstock-go/penstock/internal/wire"
	"github.com/penstock-go/penstock/processor"
)

// A repartition topic mixes its writers' records as they happen to commit, which
// lag can change at will. A record's turn is where it would have come had no
// writer lagged: its writer's event time, counting the record itself. A writer's
// turns never go back, so sorting by turn keeps the order of each writer, and
// merges writers as a task merges outside inputs.

// Line is the records that a step has put off until their turn.
type Line struct {
	// Agenda's Next is the first turn, and its Step serves that record.
	Agenda
	// Floor is the time that the step's clock may not pass while they wait.
	Floor int64

	sources sources
}

// sources is where the records that pass a clock come from.
type sources struct {
	upstream []*upstream
	outside  bool
}

func (t *Task) sourcesOf(c *Clock) (s sources) {
	var visit func(*Clock)
	visit = func(c *Clock) {
		if u := t.upstreamOf(c); u != nil && !slices.Contains(s.upstream, u) {
			s.upstream = append(s.upstream, u)
		}
		s.outside = s.outside || c == t.outside
		for _, p := range c.parents {
			visit(p)
		}
	}
	visit(c)
	return s
}

// NewLine returns the empty line of the step that has clock c.
func (t *Task) NewLine(c *Clock, serve func() error) *Line {
	c.line = &Line{Next: Never, Step: serve, Floor: Never, sources: t.sourcesOf(c)}
	t.lines = append(t.lines, c.line)
	return c.line
}

// Mixed reports whether records can reach the step out of turn.
func (l *Line) Mixed() bool { return len(l.sources.upstream) > 0 }

// Frontier returns the turn before which no more records will join a line.
func (t *Task) Frontier(l *Line) int64 {
	frontier := int64(Never)
	for _, u := range l.sources.upstream {
		frontier = min(frontier, u.vouch)
	}
	if !l.Mixed() || !l.sources.outside {
		return frontier
	}
	for i, in := range t.inputs {
		switch {
		case !t.isOutside(i):
		case in.HasHead() && in.Head.Time <= t.latest:
			frontier = min(frontier, max(t.eventTime, in.Head.Time))
		case !in.Exhausted():
			frontier = min(frontier, t.eventTime)
		}
	}
	return frontier
}

func (t *Task) turnHasCome(l *Line) bool {
	return l != nil && l.Next != Never && l.Next <= t.Frontier(l)
}

// Turns returns a function that gives the turn of each record that passes clock
// c. A step with state has made one order of its writers' records, so after such
// a step turns are kept from going back, under a name in the checkpoint.
func (t *Task) Turns(name string, c *Clock, afterState bool) func(*Meta) int64 {
	if len(t.sourcesOf(c).upstream) == 0 {
		return func(*Meta) int64 { return t.outsideTurn() }
	}
	if !afterState {
		return func(*Meta) int64 { return t.turn() }
	}
	latest := t.Rising(name)
	return func(m *Meta) int64 { return latest(max(t.turn(), m.Time)) }
}

// Rising returns a function that gives the greatest number that it has been
// given, in this opening of the task or an earlier one.
func (t *Task) Rising(name string) func(int64) int64 {
	c := t.NewClock(name, 0, nil)
	return func(n int64) int64 {
		c.Now = max(c.Now, n)
		return c.Now
	}
}

// Wall returns the time that Run was given.
func (t *Task) Wall() int64 { return t.wall }

func (t *Task) turn() int64 {
	switch o := &t.origin; {
	case o.resumed:
		return o.record.Turn
	case o.record == &o.row:
		return 0
	case t.upstream[o.input] != nil:
		return max(o.record.Turn, 0)
	}
	return t.outsideTurn()
}

func (t *Task) outsideTurn() int64 {
	// A record that is bootstrapped moves no time.
	if o := &t.origin; o.record != &o.row && o.record.Offset >= t.inputs[o.input].Bootstrap {
		return max(t.eventTime, o.record.Time)
	}
	return t.eventTime
}

// Origin returns the record being processed, as it was read, and its topic. It
// also reports whether a line may keep one more copy of its contents.
func (t *Task) Origin() (topic string, r *wire.Record, whole bool) {
	return t.config.ID.Topics[t.origin.input], t.origin.record, t.origin.mayCopy(&t.origin.kept)
}

// Skips reports whether an operator has asked for a record to be set aside.
func (t *Task) Skips(topic string, offset int64) bool {
	return t.config.Skips[processor.Position{Topic: topic, Partition: t.config.ID.Partition, Offset: offset}]
}

// Resume is [Task.Release] for work that a line has kept with its [Task.Origin].
// A failure is then that record's.
func (t *Task) Resume(step StepID, topic string, r *wire.Record, emit func() error) error {
	t.origin.row = *r
	t.take(max(t.inputOf(topic), 0), &t.origin.row) // an edit may have taken the topic away
	if t.origin.resumed = true; t.Skips(topic, r.Offset) {
		emit = func() error { return ErrSkipped }
	}
	return t.release(step, emit)
}
