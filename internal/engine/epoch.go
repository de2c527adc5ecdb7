package engine

import (
	"time"

	"github.com/penstock-go/penstock/internal/commit"
	"github.com/penstock-go/penstock/internal/hook"
	"github.com/penstock-go/penstock/internal/statedb"
	"github.com/penstock-go/penstock/internal/task"
	"github.com/penstock-go/penstock/internal/telemetry"
)

// tinyEpoch is the size under which an epoch gains little by growing, and its delay matters more.
const tinyEpoch = 16 << 10

// sealIn returns how long the open epoch may stay open, if it has anything to
// commit. When the input runs dry that is not long, but long enough to keep a
// trickle of records from making a transaction each.
func (o *opening) sealIn(pause task.Pause, pending commit.State) (wait time.Duration, due bool) {
	if !o.task.Dirty() {
		o.began = time.Time{}
		return 0, false
	}
	if pause == task.Full {
		return 0, true
	}
	wait = time.Until(o.began.Add(o.config.CommitInterval))
	if o.dry(pause) && pending.Pending == 0 && o.task.Records() >= o.config.MinRecords {
		gap := o.config.CommitInterval / 10
		if o.task.Size() < tinyEpoch {
			gap /= 5
		}
		wait = min(wait, time.Until(o.sealed.Add(gap)))
	}
	return wait, true
}

// dry reports whether the task has paused for want of input.
func (o *opening) dry(pause task.Pause) bool {
	return pause == task.Idle || pause == task.Held || o.awaited != nil && o.awaited.Dry()
}

func (o *opening) seal() error {
	began := time.Now()
	leave := o.busy.enter()
	sealed, err := o.task.Seal()
	leave()
	if err != nil {
		return err
	}
	if sealed.Records > 0 {
		o.telemetry.Processed(o.id.Stage, o.worked)
	}
	o.began, o.sealed, o.worked = time.Time{}, time.Now(), 0
	if sealed.Muted {
		defer o.task.Settle()
		if err = o.applyChanges(sealed); err == nil {
			o.offerStores()
		}
		return err
	}
	o.telemetry.Took(o.stage.Place(), telemetry.Seal, began)
	sealed.Owned, sealed.At = o.owned.Load, o.sealed
	o.line.Submit(o.commits, sealed)
	hook.At(o.commits, hook.Sealed)
	return nil
}

// committed runs on the pipeline's goroutine.
func (o *opening) committed(s *task.Sealed) error {
	defer o.reached(s.To)
	o.report.timeIs(s.Time)
	o.report.recovered()
	return o.offer.Change(s.To.Inputs[0].Meta, func() error { return o.applyChanges(s) })
}

// applyChanges passes an epoch's changes to the local database.
func (o *opening) applyChanges(s *task.Sealed) error {
	var updates []statedb.Update
	for _, change := range s.Changes {
		store := o.stores[change.Store]
		mark := store.Mark()
		switch {
		case o.localSource != "":
			mark.Source, mark.Next, mark.Progress = o.localSource, s.To.Inputs[0].Next, s.To.Inputs[0].Meta
		case len(change.Batches) > 0:
			mark.Next = change.NextOffset
		case time.Since(mark.Current) < time.Minute:
			continue
		}
		mark.Current = time.Now()
		updates = append(updates, statedb.Update{Store: store, Batches: change.Batches, Mark: mark})
	}
	if len(updates) == 0 {
		return nil
	}
	defer o.telemetry.Took(o.stage.Place(), telemetry.Store, time.Now())
	return o.db.Apply(updates...)
}

// settle tells the task which epochs have committed.
func (o *opening) settle() (commit.State, error) {
	state := o.line.State()
	for ; o.settled < state.Done; o.settled++ {
		o.task.Settle()
		o.alone, o.verified = false, time.Now()
		o.retry.Reset()
	}
	return state, state.Err
}

// drain commits the open epoch, and waits for all that are in flight.
func (o *opening) drain() error {
	if o.task.Dirty() {
		if err := o.seal(); err != nil {
			return err
		}
	}
	for {
		switch state, err := o.settle(); {
		case err != nil:
			return err
		case !o.owned.Load():
			return ErrNotAssigned
		case state.Pending == 0:
			o.certain = true
			return nil
		}
		<-o.wake
	}
}
