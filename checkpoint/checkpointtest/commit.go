package checkpointtest

import (
	"bytes"
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/penstock-go/penstock/checkpoint"
	"github.com/penstock-go/penstock/processor"
)

// The cases in this file have one owner at a time.

func newTaskHasNoOffsets(t *trial) {
	t.wantPositions("Read", t.read(t.place.Committer(t.task(0)), t.task(0)), t.positions(checkpoint.None))
	t.wantAt(0, checkpoint.None)
	t.wantAt(0, checkpoint.None)
	t.wantResults()
	t.wantDead()
}

func commitOutlivesItsProcess(t *trial) {
	a := t.start(0)
	a.commit(a.epoch(0)) // offset 0 is not None
	b := t.wantAt(0, 0)
	b.commit(b.epoch(2, 0, 1))
	b.commit(b.epoch(3, 2))
	t.wantAt(0, 3)
	t.wantResults(0, 1, 2)
}

func consecutiveEpochs(t *trial) {
	a := t.start(0)
	first := a.epoch(2, 0)
	first.Writes = append(first.Writes, t.place.Write(a.committer, 1))
	a.commit(first, a.epoch(3), a.epoch(5, 3, 4))
	a.commit(a.epoch(6, 5))
	t.wantAt(0, 6)
	t.wantResults(0, 1, 3, 4, 5)
}

func epochWithoutWrites(t *trial) {
	a := t.start(0)
	a.commit(a.epoch(7))
	t.wantAt(0, 7)
	t.wantResults()
}

// A timer writes although no input has moved.
func epochWithoutProgress(t *trial) {
	a := t.start(0)
	a.commit(a.epoch(1, 0))
	a.commit(a.epoch(1, 1))
	t.wantAt(0, 1)
	t.wantResults(0, 1)
}

func inputWithoutOffset(t *trial) {
	a := t.start(0)
	for next := range int64(2) {
		e := a.epoch(next+1, int(next))
		e.To.Inputs[1] = t.positions(checkpoint.None)[1]
		a.commit(e)
	}
	t.wantPositions("Open", t.start(0).at.Inputs, a.at.Inputs)
	t.wantResults(0, 1)
}

func seekBack(t *trial) {
	a := t.start(0)
	a.commit(a.epoch(9))
	a.commit(a.epoch(4))
	t.wantAt(0, 4)
}

func stageRenamed(t *trial) {
	a := t.start(0)
	a.commit(a.epoch(3))
	renamed := t.task(0)
	renamed.Stage = "edited"
	t.wantPositions("Open", t.open(t.place.Committer(renamed), renamed).at.Inputs, t.positions(3))
}

func failedWriteLeavesNothing(t *trial) {
	t.needs(t.place.Failing != nil, "Place.Failing")
	a := t.start(0)
	a.commit(a.epoch(1, 0))
	good, bad := a.epoch(2, 1), a.epoch(4, 2)
	good.Dead = []processor.Error{a.letter(1)}
	bad.Writes = append(bad.Writes, t.place.Failing(a.committer), t.place.Write(a.committer, 3))
	if a.try(good, bad) == nil {
		t.Fatalf("Commit of a failing write returned nil")
	}

	a = a.reopen()
	t.wantPositions("Open", a.at.Inputs, t.positions(1))
	a.commit(a.epoch(2, 9))
	t.wantResults(0, 9)
	t.wantDead()
}

func cancelledCommitTellsTheTruth(t *trial) {
	a := t.start(0)
	ctx, cancel := context.WithCancel(t.ctx)
	cancel()
	err := a.committer.Commit(ctx, []checkpoint.Epoch{a.epoch(1, 0)})

	happened := a.reopen().at.Inputs[0].Next == 1
	if happened != (err == nil) && !errors.Is(err, checkpoint.ErrUnknown) {
		t.Fatalf("Commit returned %v, but whether it happened is %t", err, happened)
	}
	if happened {
		t.wantResults(0)
	} else {
		t.wantResults()
	}
}

func deadLettersCommitIntact(t *trial) {
	a := t.start(0)
	// One record can fail twice, and 256 sorts before 2 in the wrong byte order.
	want := []processor.Error{a.letter(1), a.letter(2), a.letter(2), a.letter(256)}
	want[0].Key, want[0].Value = nil, []byte{}
	want[1].Key, want[1].Value = []byte{}, nil
	want[2].Key, want[2].Value = []byte("\x00\xff"), []byte("\\.\n\t'\x00")
	// The first has no time. One far in the future is a cause of dead letters.
	want[1].Time, want[2].Time, want[3].Time = time.UnixMilli(0), time.UnixMilli(1_700_000_000_123), time.UnixMilli(1<<62)
	want[2].Step = "another step"
	want[3].Headers = []processor.Header{{Key: "null"}, {Key: "", Value: []byte{}}, {Key: "\x00\xff", Value: []byte{0}}, {Key: "null"}}
	want[3].Err = errors.New("bad record \x00\xff")

	first, second := a.epoch(3, 0), a.epoch(257)
	first.Dead, second.Dead = want[:3], want[3:]
	a.commit(first, second)
	t.wantAt(0, 257)
	t.wantResults(0)

	sameBytes := func(a, b []byte) bool { return bytes.Equal(a, b) && (a == nil) == (b == nil) }
	sameHeader := func(a, b processor.Header) bool { return a.Key == b.Key && sameBytes(a.Value, b.Value) }
	for i, got := range t.wantDead(1, 2, 2, 256) {
		w := want[i]
		if got.Position != w.Position || got.Step != w.Step || !got.Time.Equal(w.Time) ||
			!sameBytes(got.Key, w.Key) || !sameBytes(got.Value, w.Value) || !slices.EqualFunc(got.Headers, w.Headers, sameHeader) ||
			got.Err == nil || !strings.Contains(got.Err.Error(), "bad record") {
			t.Fatalf("dead letter %d is\n%#v, want\n%#v", i, got, w)
		}
	}
}
