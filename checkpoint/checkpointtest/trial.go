package checkpointtest

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/penstock-go/penstock/checkpoint"
	"github.com/penstock-go/penstock/processor"
)

// A trial is one case's run on one place.
type trial struct {
	testing.TB
	ctx     context.Context
	place   Place
	oneTask bool
}

func newTrial(tb testing.TB, s Subject) *trial {
	p := s.New(tb)
	p.App = cmp.Or(p.App, "app")
	// Not in sorted order, which a database might return them in.
	p.Topics = [2]string{cmp.Or(p.Topics[0], "payments"), cmp.Or(p.Topics[1], "orders")}
	ctx, cancel := context.WithTimeout(tb.Context(), 2*time.Minute)
	tb.Cleanup(cancel)
	return &trial{TB: tb, ctx: ctx, place: p, oneTask: s.OneTask}
}

func (t *trial) task(partition int32) checkpoint.Task {
	return checkpoint.Task{App: t.place.App, Stage: "stage", Partition: partition, Topics: t.place.Topics[:]}
}

// An owner is one opening of a task.
type owner struct {
	t         *trial
	committer checkpoint.Committer
	task      checkpoint.Task
	// at is where the next epoch starts.
	at checkpoint.Checkpoint
}

// start opens a partition's task in a new process.
func (t *trial) start(partition int32) *owner {
	t.Helper()
	task := t.task(partition)
	return t.open(t.place.Committer(task), task)
}

// open retries as the runtime does.
func (t *trial) open(c checkpoint.Committer, task checkpoint.Task) *owner {
	t.Helper()
	at, err := c.Open(t.ctx, task)
	for processor.IsTransient(err) && t.ctx.Err() == nil {
		time.Sleep(20 * time.Millisecond)
		at, err = c.Open(t.ctx, task)
	}
	if err != nil {
		t.Fatalf("Open(%v): %v", task, err)
	}
	if len(at.Inputs) != len(task.Topics) {
		t.Fatalf("Open(%v) returned %v, want a position for each of %q", task, at.Inputs, task.Topics)
	}
	return &owner{t, c, task, at}
}

func (o *owner) reopen() *owner {
	o.t.Helper()
	return o.t.open(o.committer, o.task)
}

// positions returns inputs that have come as far as next. They differ, so
// that a committer that mixes them up is found.
func (t *trial) positions(next int64) []checkpoint.Position {
	a, b := t.place.Topics[0], t.place.Topics[1]
	if next == checkpoint.None {
		return []checkpoint.Position{{Topic: a, Next: next}, {Topic: b, Next: next}}
	}
	return []checkpoint.Position{
		{Topic: a, Next: next, Meta: fmt.Sprintf("time=%d id='a\\b'", next)},
		{Topic: b, Next: next << 33, Meta: fmt.Sprintf(`{"time":%d}`, next)},
	}
}

// epoch returns the owner's next epoch, which ends at next and writes ids.
func (o *owner) epoch(next int64, ids ...int) checkpoint.Epoch {
	e := checkpoint.Epoch{Task: o.task, From: o.at, To: checkpoint.Checkpoint{Owner: o.at.Owner, Inputs: o.t.positions(next)}}
	if len(ids) > 0 {
		e.Writes = []checkpoint.Write{o.t.place.Write(o.committer, ids...)}
	}
	o.at = e.To
	return e
}

// letter returns a dead letter for a record of the owner's first input.
func (o *owner) letter(offset int64) processor.Error {
	return processor.Error{
		Topic: o.task.Topics[0], Partition: o.task.Partition, Offset: offset,
		Step:  "step",
		Key:   []byte("key"),
		Value: []byte("value"),
		Err:   errors.New("bad record"),
	}
}

func (o *owner) try(epochs ...checkpoint.Epoch) error { return o.committer.Commit(o.t.ctx, epochs) }

func (o *owner) commit(epochs ...checkpoint.Epoch) {
	o.t.Helper()
	if err := o.try(epochs...); err != nil {
		o.t.Fatalf("Commit: %v", err)
	}
}

// wantFenced commits epochs, each with a dead letter that must not appear either.
func (o *owner) wantFenced(epochs ...checkpoint.Epoch) {
	o.t.Helper()
	for i := range epochs {
		epochs[i].Dead = []processor.Error{o.letter(0)}
	}
	if err := o.try(epochs...); !errors.Is(err, checkpoint.ErrFenced) {
		o.t.Fatalf("Commit returned %v, want ErrFenced", err)
	}
}

func (t *trial) wantPositions(call string, got, want []checkpoint.Position) {
	t.Helper()
	if !slices.Equal(got, want) {
		t.Fatalf("%s returned %v, want %v", call, got, want)
	}
}

// wantAt checks what a new process finds, and returns it as the owner.
func (t *trial) wantAt(partition int32, next int64) *owner {
	t.Helper()
	o := t.start(partition)
	t.wantPositions("Open", o.at.Inputs, t.positions(next))
	t.wantPositions("Read", t.read(o.committer, o.task), t.positions(next))
	return o
}

func (t *trial) read(c checkpoint.Committer, task checkpoint.Task) []checkpoint.Position {
	t.Helper()
	positions, err := c.Read(t.ctx, task)
	if err != nil {
		t.Fatalf("Read(%v): %v", task, err)
	}
	return positions
}

// wantResults takes the ids in ascending order.
func (t *trial) wantResults(ids ...int) {
	t.Helper()
	if got := slices.Sorted(slices.Values(t.place.Committed())); !slices.Equal(got, ids) {
		t.Fatalf("the committed results are %v, want %v", got, ids)
	}
}

func (t *trial) wantDead(offsets ...int64) []processor.Error {
	t.Helper()
	var letters []processor.Error
	if t.place.DeadLetters != nil {
		letters = t.place.DeadLetters()
	} else if db, ok := t.place.Committer(t.task(0)).(checkpoint.Database); ok {
		letters = t.lettersOf(db, t.place.App)
	} else {
		t.Fatalf("Place.DeadLetters is nil, and the committer is no Database")
	}
	var got []int64
	for _, l := range letters {
		got = append(got, l.Offset)
	}
	if !slices.Equal(got, offsets) {
		t.Fatalf("the dead letters have offsets %v, want %v", got, offsets)
	}
	return letters
}

func (t *trial) lettersOf(db checkpoint.Database, app string) []processor.Error {
	t.Helper()
	var letters []processor.Error
	err := db.DeadLetters(t.ctx, app, func(l processor.Error) bool {
		letters = append(letters, l)
		return true
	})
	if err != nil {
		t.Fatalf("DeadLetters: %v", err)
	}
	return letters
}

// database returns a new process's committer, or skips the case.
func (t *trial) database() checkpoint.Database {
	db, ok := t.place.Committer(t.task(0)).(checkpoint.Database)
	t.needs(ok, "a Database")
	return db
}

func (t *trial) needs(has bool, what string) {
	if !has {
		t.Skipf("needs %s", what)
	}
}
