package align_test

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/penstock-go/penstock/internal/align"
	"github.com/penstock-go/penstock/internal/wire"
)

type source struct {
	chunks  []align.Chunk
	lagging bool
	err     error
}

func (s *source) Take() (c align.Chunk, ok bool, err error) {
	if len(s.chunks) == 0 {
		return c, false, s.err
	}
	c, s.chunks = s.chunks[0], s.chunks[1:]
	return c, true, nil
}

func (s *source) Idle() bool { return !s.lagging }

// chunk spans the offsets from first up to next, and has a record for each time.
func chunk(first, next int64, times ...int64) align.Chunk {
	c, b := align.Chunk{NextOffset: next}, wire.Builder{Limit: wire.DefaultLimit}
	for _, time := range times {
		b.Append(time, nil, nil, nil)
	}
	for _, c.Batch = range b.Finish() {
		c.FirstOffset = first
	}
	return c
}

func input(chunks ...align.Chunk) *align.Input { return &align.Input{Source: &source{chunks: chunks}} }

// expect consumes what it can. Want has each record's input and time, why it
// stopped, and each input's next offset.
func expect(t *testing.T, want string, inputs ...*align.Input) {
	t.Helper()
	var got strings.Builder
	i, choice, err := align.Choose(inputs)
	for ; choice == align.Ready; i, choice, err = align.Choose(inputs) {
		fmt.Fprintf(&got, "%c%d ", 'a'+i, inputs[i].Head.Time)
		inputs[i].Consume()
	}
	switch {
	case err != nil:
		fmt.Fprintf(&got, "%c: %v at", 'a'+i, err)
	case choice == align.Lagging:
		fmt.Fprintf(&got, "%c lags at", 'a'+i)
	default:
		got.WriteString("idle at")
	}
	for _, in := range inputs {
		fmt.Fprint(&got, " ", in.Next)
	}
	if got.String() != want {
		t.Errorf("got %q, want %q", &got, want)
	}
}

func TestMergesByTimeAndKeepsOffsetOrder(t *testing.T) {
	expect(t, "b1 a2 b2 a5 a3 b9 idle at 3 3 0", input(chunk(0, 2, 2, 5), chunk(2, 3, 3)), input(chunk(0, 3, 1, 2, 9)), input())
}

func TestNothingPassesALaggingInput(t *testing.T) {
	slow := &source{chunks: []align.Chunk{chunk(0, 1, 2)}, lagging: true}
	a, b := input(chunk(0, 3, 1, 3, 8)), &align.Input{Source: slow}
	expect(t, "a1 b2 b lags at 1 1", a, b)
	slow.chunks = []align.Chunk{chunk(1, 5)}
	expect(t, "b lags at 1 5", a, b)
	slow.chunks, slow.lagging = []align.Chunk{chunk(5, 6, 4)}, false
	expect(t, "a3 b4 a8 idle at 3 6", a, b)
}

func TestPositionPassesMarkersAndNeverGoesBack(t *testing.T) {
	expect(t, "a1 idle at 9", input(chunk(0, 2), chunk(2, 4, 1), chunk(4, 9)))
	resumed := input(chunk(0, 1, 1), chunk(1, 5, 2, 3, 4))
	resumed.Next = 3
	expect(t, "a4 idle at 5", resumed)
	ahead := input(chunk(0, 1, 1))
	ahead.Next = 7
	expect(t, "idle at 7", ahead)
}

func TestStampRunsOnceForARecord(t *testing.T) {
	stamped := input(chunk(0, 1, 1))
	stamped.Stamp = func(r *wire.Record) int64 { return r.Time + 10 }
	expect(t, "b2 b3 a11 b12 idle at 1 3", stamped, input(chunk(0, 3, 2, 3, 12)))
}

func TestErrorsNameTheirInput(t *testing.T) {
	expect(t, "b: gone at 0 0", input(chunk(0, 1, 1)), &align.Input{Source: &source{err: errors.New("gone")}})
	torn := chunk(0, 2, 1, 2)
	torn.Data = torn.Data[:len(torn.Data)-1]
	expect(t, "a1 a: malformed record batch at 1", input(torn))
}
