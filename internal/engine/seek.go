package engine

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/penstock-go/penstock/checkpoint"
	"github.com/penstock-go/penstock/internal/plan"
	"github.com/penstock-go/penstock/internal/task"
)

// A position that no record led to is committed in an epoch of its own, before
// the task reads from there. So every committer can seek, and durably.

// errMoved has a task opened again, because its position has changed or should.
var errMoved = errors.New("the position has moved")

// locate returns the offset that a target stands for now.
func (r *runner) locate(ctx context.Context, topic string, t plan.Target) (int64, error) {
	if t.Kind == plan.Nowhere {
		return 0, fmt.Errorf("topic %q has no committed offset, and no place to start is set; choose one with Config.Start (auto.offset.reset), or with %s",
			topic, plan.Command("reset", r.id.App, "--keep-state --topic", topic, "--to nearest"))
	}
	return r.cluster.Locate(ctx, topic, r.id.Partition, t)
}

// startOf returns where an input with nothing committed begins.
func (r *runner) startOf(i int) plan.Target {
	switch in := r.inputs[i]; {
	case !in.External || r.id.Partition >= r.stored.Inputs[r.id.Topics[i]].Initial:
		return plan.Target{} // what it holds is no older than the app
	case in.Start != nil:
		return *in.Start
	case in.Whole:
		return plan.Target{}
	}
	return r.config.Start
}

// tooFar reports whether an input's position is further behind an offset than it may be.
func (r *runner) tooFar(i int, next, end int64) bool {
	return r.config.MaxLag > 0 && end-next > r.config.MaxLag && r.inputs[i].External && !r.inputs[i].Whole
}

func (r *runner) maySkip(i int, next, end int64) bool {
	return r.tooFar(i, next, end) && !r.paused[i].Load()
}

// skipAhead moves an input that is too far behind to its end.
func (r *runner) skipAhead(ctx context.Context, i int, in *task.Input) error {
	if !r.maySkip(i, in.Start, in.End) {
		return nil
	}
	end, err := r.locate(ctx, r.id.Topics[i], plan.Target{Kind: plan.Latest})
	if err == nil && r.maySkip(i, in.Start, end) {
		r.config.Log.Warn("skipping records, as they are too far behind", "topic", r.id.Topics[i], "partition", r.id.Partition, "from", in.Start, "to", end)
		in.Progress.Skipped, in.Start = in.Progress.Skipped+end-in.Start, end
	}
	return err
}

// seek runs while the task has nothing uncommitted.
func (r *runner) seek(ctx context.Context, s Seek) error {
	if !r.certain {
		return errors.New("the last commit has failed; try again")
	}
	i := slices.Index(r.id.Topics, s.Topic)
	positions := slices.Clone(r.checkpoint().Inputs)
	to, err1 := r.locate(ctx, s.Topic, s.To)
	end, err2 := r.locate(ctx, s.Topic, plan.Target{Kind: plan.Latest})
	switch err := cmp.Or(err1, err2); {
	case err != nil || to == positions[i].Next:
		return err
	case r.tooFar(i, to, end):
		return fmt.Errorf("offset %d of topic %q is more than Config.MaxLag behind its end, so the task would skip from there to %d", to, s.Topic, end)
	case r.stage.Local():
		return fmt.Errorf("local store %q is rebuilt by replaying topic %q, which would not repeat a seek; drop store.Local()", r.stage.Stores[0].Name, s.Topic)
	case to < positions[i].Next && r.inputs[i].Stateful && !s.Reapply:
		return fmt.Errorf("state has been made from topic %q up to offset %d, and going back to %d would apply records to it again; set Seek.Reapply if that is meant", s.Topic, positions[i].Next, to)
	}
	progress, _, err := task.ParseProgress(positions[i].Meta)
	if err != nil {
		return err
	}
	positions[i], r.moved = progress.At(s.Topic, to), true
	r.seekFailure = r.move(positions)
	return r.seekFailure
}

// move commits positions.
func (r *runner) move(positions []checkpoint.Position) error {
	from := r.checkpoint()
	to := checkpoint.Checkpoint{Owner: from.Owner, Inputs: positions}
	err := r.pipeline.Commit(r.commits, checkpoint.Epoch{Task: r.id, From: from, To: to, Owned: r.owned.Load}, r.alone)
	if r.certain = err == nil; r.certain {
		r.reached(to)
	}
	return err
}

// checkpoint returns what the task last committed.
func (r *runner) checkpoint() checkpoint.Checkpoint { return *r.last.Load() }

// reached notes a checkpoint that is committed.
func (r *runner) reached(c checkpoint.Checkpoint) {
	r.last.Store(&c)
	if r.stage.Database != nil {
		r.unmirrored.Store(&c)
	} else {
		r.purgeable.note(r.id, r.stage, c.Inputs)
	}
	r.report.committed(c.Inputs)
}
