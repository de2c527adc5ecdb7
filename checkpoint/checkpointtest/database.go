package checkpointtest

import (
	"bytes"
	"errors"

	"github.com/penstock-go/penstock/checkpoint"
	"github.com/penstock-go/penstock/processor"
)

// The cases in this file need a Database.

func appsAreIndependent(t *trial) {
	db := t.database()
	task := t.task(0)
	task.App += "2" // one name is a prefix of the other
	a, b := t.open(db, t.task(0)), t.open(t.place.Committer(task), task)
	e := b.epoch(5)
	e.Dead = []processor.Error{b.letter(4)}
	b.commit(e)
	a.commit(a.epoch(1))
	t.savePlan(db, task.App, nil, []byte("plan"), nil)

	t.wantAt(0, 1)
	t.wantDead()
	t.wantPlan(db, nil)
	if letters := t.lettersOf(db, task.App); len(letters) != 1 {
		t.Fatalf("the second app has %d dead letters, want 1", len(letters))
	}
}

func planIsSwappedAtomically(t *trial) {
	a, b, app := t.database(), t.database(), t.place.App
	if a.Place() == "" || a.Place() != b.Place() {
		t.Fatalf("two processes name their place %q and %q, want one name", a.Place(), b.Place())
	}
	first, second := []byte("first\x00\xff"), []byte("second")
	t.wantPlan(a, nil)
	t.savePlan(a, app, second, first, checkpoint.ErrFenced)
	t.savePlan(a, app, nil, first, nil)
	t.savePlan(b, app, nil, second, checkpoint.ErrFenced)
	t.savePlan(b, app, second, second, checkpoint.ErrFenced)
	t.wantPlan(b, first)
	t.savePlan(b, app, first, second, nil)
	t.wantPlan(a, second)
}

func (t *trial) savePlan(db checkpoint.Database, app string, previous, next []byte, want error) {
	t.Helper()
	if err := db.SavePlan(t.ctx, app, previous, next); !errors.Is(err, want) {
		t.Fatalf("SavePlan(%q, %q) returned %v, want %v", previous, next, err, want)
	}
}

func (t *trial) wantPlan(db checkpoint.Database, want []byte) {
	t.Helper()
	got, err := db.LoadPlan(t.ctx, t.place.App)
	if err != nil || !bytes.Equal(got, want) || (got == nil) != (want == nil) {
		t.Fatalf("LoadPlan returned %#v and %v, want %#v", got, err, want)
	}
}

func deadLettersStopEarly(t *trial) {
	db := t.database()
	a := t.open(db, t.task(0))
	e := a.epoch(3)
	e.Dead = []processor.Error{a.letter(0), a.letter(1), a.letter(2)}
	a.commit(e)
	calls := 0
	err := db.DeadLetters(t.ctx, t.place.App, func(processor.Error) bool {
		calls++
		return calls < 2
	})
	if err != nil || calls != 2 {
		t.Fatalf("DeadLetters returned %v after %d calls, want nil after 2", err, calls)
	}
}

// parts has a part for each of the records from first to the epoch's end.
// Each writes its offset as an id, and then its entry in bad, if it has one.
type parts struct {
	owner  *owner
	first  int
	writes [][]checkpoint.Write
	// stop makes a rejected part stop the app.
	stop bool
}

func (o *owner) dividedEpoch(first, next int, bad map[int]checkpoint.Write) (checkpoint.Epoch, *parts) {
	e, p := o.epoch(int64(next)), &parts{owner: o, first: first}
	for id := first; id < next; id++ {
		writes := []checkpoint.Write{o.t.place.Write(o.committer, id)}
		if w, ok := bad[id]; ok {
			writes = append(writes, w)
		}
		p.writes = append(p.writes, writes)
		e.Writes = append(e.Writes, writes...)
	}
	e.Parts = p
	return e, p
}

func (p *parts) Len() int { return len(p.writes) }

func (p *parts) Render(from, to int) (writes []checkpoint.Write, _ error) {
	for _, w := range p.writes[from:to] {
		writes = append(writes, w...)
	}
	return writes, nil
}

func (p *parts) Reject(part int, cause error) (processor.Error, error) {
	letter := p.owner.letter(int64(p.first + part))
	letter.Err = cause
	if p.stop {
		return processor.Error{}, &letter
	}
	return letter, nil
}

func (t *trial) startRejecting() (*owner, checkpoint.Write) {
	t.needs(t.place.Rejected != nil, "Place.Rejected")
	a := t.open(t.database(), t.task(0))
	return a, t.place.Rejected(a.committer)
}

func rejectedPartsBecomeDeadLetters(t *trial) {
	a, bad := t.startRejecting()
	before := a.epoch(1, 0)
	e, _ := a.dividedEpoch(1, 10, map[int]checkpoint.Write{1: bad, 4: bad, 5: bad, 9: bad})
	e.Dead = []processor.Error{a.letter(7)}
	a.commit(before, e, a.epoch(11, 10))
	a.commit(a.epoch(12, 11))
	t.wantAt(0, 12)
	t.wantResults(0, 2, 3, 6, 7, 8, 10, 11)
	t.wantDead(1, 4, 5, 7, 9)
}

func rejectedPartStopsTheApp(t *trial) {
	a, bad := t.startRejecting()
	e, p := a.dividedEpoch(0, 6, map[int]checkpoint.Write{3: bad})
	p.stop = true
	err := a.try(e)
	if stop, ok := errors.AsType[*processor.Error](err); !ok || stop.Offset != 3 || processor.IsTransient(err) {
		t.Fatalf("Commit returned %v, want the error of the record at offset 3", err)
	}
	t.wantNothing()
}

func rejectedWholeFails(t *trial) {
	a, bad := t.startRejecting()
	e, _ := a.dividedEpoch(0, 2, map[int]checkpoint.Write{1: bad})
	e.Parts = nil
	if err := a.try(e); !errors.Is(err, checkpoint.ErrRejected) || processor.IsTransient(err) {
		t.Fatalf("Commit returned %v, want ErrRejected", err)
	}
	t.wantNothing()
}

// The failure comes after a rejection, when the committer is already sifting.
func otherFailureIsNoDeadLetter(t *trial) {
	t.needs(t.place.Failing != nil, "Place.Failing")
	a, bad := t.startRejecting()
	e, _ := a.dividedEpoch(0, 6, map[int]checkpoint.Write{1: bad, 4: t.place.Failing(a.committer)})
	if err := a.try(e); err == nil || errors.Is(err, checkpoint.ErrRejected) {
		t.Fatalf("Commit returned %v, want the failure of the write", err)
	}
	t.wantNothing()
}

func (t *trial) wantNothing() {
	t.Helper()
	t.wantAt(0, checkpoint.None)
	t.wantResults()
	t.wantDead()
}
