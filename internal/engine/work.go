package engine

import (
	"cmp"
	"time"

	"github.com/penstock-go/penstock/internal/commit"
	"github.com/penstock-go/penstock/internal/task"
	"github.com/penstock-go/penstock/processor"
)

// work processes records until the task stops, or must be opened again.
func (o *opening) work() error {
	o.alarm = time.AfterFunc(time.Hour, o.nudge)
	defer o.alarm.Stop()
	if o.redo {
		o.redo, o.carefulUntil = false, time.Now().Add(careful+2*o.config.CommitInterval)
	}
	for {
		o.interrupt.Store(false)
		pending, err := o.settle()
		if err != nil || !o.owned.Load() {
			return err
		}
		if o.working.Err() != nil {
			return o.drain()
		}
		if requests := o.mail.take(); len(requests) > 0 {
			err = o.serve(requests)
		} else {
			err = o.step(pending)
		}
		if err != nil {
			return err
		}
	}
}

// step runs the task if there is room for more, and otherwise waits for some.
func (o *opening) step(pending commit.State) error {
	o.caller.Resume()
	o.advertise()
	now, record := time.Now(), 0
	for i, c := range o.cursors {
		record = max(record, c.RecordBytes())
		if c.Doubt(now); o.maySkip(i, o.task.Position(i), c.Readable()) {
			return cmp.Or(o.drain(), errMoved) // opening skips
		}
	}
	o.share.note(usage{cached: o.task.CacheBytes(), inFlight: pending.PendingBytes, record: record, load: o.task.Load(), behind: o.behind})
	limits, inFlight := o.share.limits()
	o.epochBytes.Store(int64(pending.PendingBytes + o.task.Size()))
	o.task.Trim(limits.Cache)
	o.task.SetCareful(now.Before(o.carefulUntil))
	switch {
	case pending.PendingBytes > inFlight || pending.Pending >= maxPending:
		<-o.wake
	case o.sealWanted.Swap(false) && o.task.Dirty():
		return o.seal()
	case o.budget.crowded():
		o.sleep(crowdedWait)
	default:
		return o.process(now, limits, pending)
	}
	return nil
}

// process runs the task until it pauses, and then seals its epoch or waits.
func (o *opening) process(now time.Time, limits task.Limits, pending commit.State) error {
	if o.began.IsZero() {
		o.began = now
	}
	o.alarm.Reset(o.began.Add(o.config.CommitInterval).Sub(now))
	o.certain = false
	o.report.resumed()
	leave := o.busy.enter()
	pause, input, err := o.task.Run(now, limits, &o.interrupt)
	leave()
	o.worked += time.Since(now)
	if err != nil {
		return o.recordFailed(err)
	}
	o.await(pause, input)
	o.behind = pause == task.Full || o.behind && !o.dry(pause)

	wait, due := o.sealIn(pause, pending)
	switch {
	case due && wait <= 0:
		return o.seal()
	case pause == task.Interrupted:
		return nil
	case !due:
		if pending.Pending == 0 && (pause == task.Idle || pause == task.Held) {
			o.report.recovered() // no commit will come to say so
		}
		if err := o.idleChores(pending); err != nil {
			return err
		}
		wait = time.Hour
	}
	if at, ok := o.task.NextTimer(); ok {
		wait = min(wait, time.Until(at))
	}
	o.sleep(wait)
	return nil
}

// sleep waits for news, or for so long.
func (o *opening) sleep(most time.Duration) {
	o.alarm.Reset(most)
	<-o.wake
}

// maxPending bounds the epochs in flight, however small they are.
const maxPending = 3

// crowdedWait is how often a task looks whether others' commits have made room.
const crowdedWait = 20 * time.Millisecond

// recordFailed commits the work before a record that failed. It returns nil
// when it is time to try that record again.
func (o *opening) recordFailed(err error) error {
	if _, ok := task.Failed(err); !ok {
		return err
	}
	if failure := o.drain(); failure != nil {
		return failure
	}
	if !processor.IsTransient(err) {
		return err
	}
	o.report.failed(err)
	o.config.Log.Warn("trying a record again", "error", err)
	o.retry.Wait(o.working)
	if !o.carefulUntil.IsZero() {
		o.carefulUntil = time.Now().Add(careful)
	}
	return nil
}
