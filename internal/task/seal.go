package task

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/penstock-go/penstock/checkpoint"
	"github.com/penstock-go/penstock/internal/wire"
	"github.com/penstock-go/penstock/processor"
)

// Sealed is an epoch on its way to the committer, and then the stores' backends.
type Sealed struct {
	checkpoint.Epoch
	// Changes has an entry for each of the task's stores.
	Changes []Change
	// Muted says that the epoch was a replay: it is only for the backends.
	Muted bool
	// Time is event time at the end of the epoch.
	Time int64
	// Size is about how much memory the epoch holds.
	Size int
	// Records counts its input records, and Consumed those of each input.
	Records  int
	Consumed []int
	// Traces has the contexts of the first of them that were traced.
	Traces []*wire.Trace
	// At is when it was sealed, if the caller has noted that.
	At time.Time

	causes []Cause
}

// Change is what an epoch did to one store. For a logged store that changed,
// the run is also among the epoch's writes.
type Change struct {
	Store string
	*wire.Run
}

// Size returns about how many bytes the open epoch would hold if it were sealed.
func (t *Task) Size() int { return t.size + t.tables.Changed() + t.sinks.size }

// renewEvery is how many milliseconds old a [Progress.Current] may get.
const renewEvery = 3_600_000

// Renew has the checkpoint committed again, even if no record comes.
func (t *Task) Renew() { t.unsaved = true }

// Dirty reports whether the open epoch has anything to commit.
func (t *Task) Dirty() bool {
	if t.muted && t.replayed() || !t.muted && t.unsaved {
		return true
	}
	for i, in := range t.inputs {
		current := t.config.Inputs[i].Progress.Current
		if !t.muted && (in.Next != t.from.Inputs[i].Next || current != 0 && t.wall-current > renewEvery) {
			return true
		}
	}
	return t.Size() > 0 || slices.ContainsFunc(t.reporters, func(r *reporter) bool { return r.due(t) })
}

// ErrDiverged ends the error of a replay that did not repeat the first run.
var ErrDiverged = errors.New("so their state would be wrong; run the code that made the committed results, with an empty state directory")

// Seal closes the open epoch and starts the next. Tables emit their changed
// keys now. After an error the task is broken.
func (t *Task) Seal() (*Sealed, error) {
	if t.muted && t.replayed() && t.failed != t.config.Inputs[0].Progress.Failed {
		return nil, fmt.Errorf("other records of topic %q failed in the replay of its local stores than in the first run, %w", t.config.ID.Topics[0], ErrDiverged)
	}
	careful := t.tables.Careful()
	t.tables.SetCareful(false)
	if err := t.flush(); err != nil {
		return nil, t.sealError(err, careful)
	}
	t.tables.Seal()
	t.tables.SetCareful(careful)

	s := &Sealed{
		Task: t.config.ID, From: t.from, To: t.reached(), Dead: t.dead,
		Muted: t.muted, Time: t.eventTime, Size: t.size + t.sinks.size, Records: t.records, Consumed: t.consumed, Traces: t.traces,
	}
	for _, w := range t.writers {
		w.finish(func(run *wire.Run) { s.Writes = append(s.Writes, run) })
	}
	for _, store := range t.stores {
		log := store.log
		run := &wire.Run{Topic: log.topic, Partition: t.config.ID.Partition, Limit: log.Limit, Phase: wire.State, Batches: log.Finish()}
		s.Changes = append(s.Changes, Change{store.name, run})
		if log.topic != "" && len(run.Batches) > 0 {
			s.Writes = append(s.Writes, run)
		}
		s.Size, log.size = s.Size+log.size, 0
	}
	if err := t.sinks.seal(t, &s.Epoch); err != nil {
		return nil, err
	}
	if err := t.sealLetters(s); err != nil {
		return nil, err
	}

	t.dead, t.size, t.records, t.consumed, t.traces = nil, 0, 0, make([]int, len(t.inputs)), nil
	if t.muted {
		t.muted = !t.replayed()
	} else {
		t.from, t.unsaved = s.To, false
	}
	return s, nil
}

func (t *Task) flush() (err error) {
	defer catch(&err)
	t.fromRow(nil, nil, t.eventTime)
	for _, flush := range slices.Backward(t.onSeal) {
		if err := flush(); err != nil {
			return err
		}
	}
	t.Step = 0
	for _, keep := range t.afterSeal {
		keep()
	}
	t.passHeld()
	for _, r := range t.reporters {
		r.report(t)
	}
	for _, store := range t.stores {
		if err := store.table.FlushAll(); err != nil {
			return err
		}
	}
	return t.tables.Err()
}

// FromState runs emit, which sends a table's row on during a seal. A dead
// letter that it causes holds the row.
func (t *Task) FromState(key, value []byte, time int64, emit func() error) error {
	t.fromRow(key, value, time)
	if err := emit(); err != nil {
		return err
	}
	t.keep()
	return nil
}

func (t *Task) sealError(err error, careful bool) error {
	if fault := t.fault(err); fault != nil {
		return fault
	}
	if !careful && !processor.IsTransient(err) {
		return ErrRedo // a careful task finds the record behind a value that can't be logged
	}
	ranges := Ranges(t.config.ID, func(i int) (first, next int64) {
		return max(t.from.Inputs[i].Next, t.config.Inputs[i].Start), t.inputs[i].Next
	})
	step := t.steps[t.Step]
	if t.Step == 0 {
		step = "log state"
	}
	return fmt.Errorf("%s: %s: %w", strings.Join(ranges, ", "), step, err)
}

// Ranges names, for an error, the offsets of each of a task's inputs that has any.
func Ranges(id checkpoint.Task, of func(input int) (first, next int64)) (ranges []string) {
	for i, topic := range id.Topics {
		if first, next := of(i); first < next {
			ranges = append(ranges, fmt.Sprintf("topic %q partition %d offsets %d to %d", topic, id.Partition, first, next-1))
		}
	}
	return ranges
}

// reached returns the checkpoint at the end of the open epoch.
func (t *Task) reached() checkpoint.Checkpoint {
	c := checkpoint.Checkpoint{Owner: t.from.Owner}
	for i, in := range t.inputs {
		if current := &t.config.Inputs[i].Progress.Current; *current != 0 {
			*current = max(*current, t.wall)
		}
		progress, next := t.config.Inputs[i].Progress, in.Next
		progress.Time, progress.Clocks = t.eventTime, t.clockTimes()
		if t.muted {
			next = min(next, t.from.Inputs[i].Next) // markers may have carried the input past it
		}
		progress.Failed = t.failed
		c.Inputs = append(c.Inputs, progress.At(t.config.ID.Topics[i], next))
	}
	return c
}
