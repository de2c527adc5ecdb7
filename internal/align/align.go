// Package align chooses a task's next record. Inputs are merged by timestamp,
// and none may pass one that is lagging. The inputs ahead are then not read, so
// their queues fill and the fetcher pauses them.
package align

import "github.com/penstock-go/penstock/internal/wire"

// Chunk is a stretch of a partition: an uncompressed batch, or no records at
// all where the log held only markers or aborted data.
type Chunk struct {
	wire.Batch
	// NextOffset is where the stretch ends.
	NextOffset int64
}

// Source is the committed records of one partition.
type Source interface {
	// Take returns the next chunk, if one has arrived. The one before is no
	// longer valid.
	Take() (Chunk, bool, error)
	// Idle reports whether Take is empty because the log has no more: it is not
	// lagging, paused, or held up by an open transaction.
	Idle() bool
}

// Input is one source as a task reads it.
type Input struct {
	Source Source
	// Stamp, unless nil, gives a record's event time in place of its timestamp.
	Stamp func(*wire.Record) int64
	// Next is the offset of the first record not yet consumed.
	Next int64
	// Head is that record, once Peek has found it.
	Head wire.Record

	peeked   bool
	reader   wire.Reader
	chunkEnd int64
}

// Peek reports whether the input has a record, and reads it into Head.
func (in *Input) Peek() (bool, error) {
	for !in.peeked {
		if !in.reader.More() {
			in.Next = max(in.Next, in.chunkEnd)
			chunk, ok, err := in.Source.Take()
			if !ok {
				return false, err
			}
			in.reader.Reset(chunk.Batch)
			in.chunkEnd = chunk.NextOffset
			continue
		}
		if err := in.reader.Next(&in.Head); err != nil {
			return false, err
		}
		// A fetch starts at a batch's first record, which may lie before Next.
		if in.Head.Offset >= in.Next {
			in.Next, in.peeked = in.Head.Offset, true
			if in.Stamp != nil {
				in.Head.Time = in.Stamp(&in.Head)
			}
		}
	}
	return true, nil
}

// Consume moves past Head.
func (in *Input) Consume() { in.Next, in.peeked = in.Head.Offset+1, false }

// Choice is the outcome of [Choose].
type Choice int

// The choices.
const (
	Ready   Choice = iota // the input's Head is next
	Lagging               // nothing may go on until the input has caught up
	Idle                  // every input is at its end
)

// Choose returns the index of the input whose record is next, or that must be
// waited for, or that failed. Earlier inputs win ties.
func Choose(inputs []*Input) (int, Choice, error) {
	best := -1
	for i, in := range inputs {
		ok, err := in.Peek()
		switch {
		case err != nil:
			return i, Lagging, err
		case ok:
			if best < 0 || in.Head.Time < inputs[best].Head.Time {
				best = i
			}
		case !in.Source.Idle():
			return i, Lagging, nil
		}
	}
	if best < 0 {
		return 0, Idle, nil
	}
	return best, Ready, nil
}
