package engine

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/penstock-go/penstock/internal/calls"
	"github.com/penstock-go/penstock/internal/commit"
	"github.com/penstock-go/penstock/internal/hook"
	"github.com/penstock-go/penstock/internal/plan"
	"github.com/penstock-go/penstock/internal/restore"
	"github.com/penstock-go/penstock/internal/statedb"
	"github.com/penstock-go/penstock/internal/task"
	"github.com/penstock-go/penstock/internal/topics"
	"github.com/penstock-go/penstock/processor"
)

// open fences the task's earlier owner, reads its checkpoint, brings its stores
// up to that, and seeks its inputs.
func (r *runner) open() (*opening, error) {
	ctx := r.working
	if err := r.confirmPlan(ctx); err != nil {
		return nil, err
	}
	if err := r.confirmUnfenced(ctx); err != nil {
		return nil, err
	}
	// Before the checkpoint, or a newer owner's purge could pass for a gap.
	starts, err := r.edges(ctx, topics.Start)
	if err != nil {
		return nil, err
	}
	committed, err := r.pipeline.Committer.Open(ctx, r.id)
	if err != nil {
		return nil, err
	}
	hook.At(ctx, hook.Opened)
	ends, err := r.edges(ctx, topics.End)
	if err != nil {
		return nil, err
	}

	o := &opening{runner: r, stores: map[string]*statedb.Store{}}
	config := task.Config{
		ID: r.id, Topics: r.taskTopics, Stores: map[string]task.Store{}, Attach: r.stage.Attach, Accept: r.config.Accept, Redact: r.config.Redact, Tracer: r.tracer,
		MaxFuture: r.config.MaxFuture, CloseIdleAfter: r.config.CloseIdleAfter, MaxRecords: r.config.MaxRecords, InHand: &r.hand,
	}
	config.Skips, config.Find = r.skips(), r.find
	if config.Inputs, err = r.position(ctx, committed, starts, ends); err != nil {
		return nil, err
	}
	config.Committed = r.checkpoint()
	for _, input := range config.Inputs {
		config.Resume(input.Progress)
	}
	r.report.timeIs(config.Time)
	if err := o.restore(ctx, &config, starts[0]); err != nil {
		return nil, err
	}
	if err := r.awaitGlobals(&config); err != nil {
		return nil, err
	}
	r.readFrom.Store(config.Inputs[0].Start)
	if err := r.greet(); err != nil {
		return nil, err
	}
	if r.moved {
		return nil, errMoved
	}

	for i, name := range r.id.Topics {
		cursor := r.fetcher.Open(r.topics[name], r.id.Partition, config.Inputs[i].Start, r.wake)
		o.cursors, config.Inputs[i].Source, config.Inputs[i].SawEnd = append(o.cursors, cursor), cursor, cursor.SawEnd
	}
	o.line = &commit.Line{Pipeline: r.pipeline, Alone: r.alone, Committed: o.committed, Changed: r.nudge}
	o.offer = r.newOffer(o.stores)
	o.share, o.verified = r.budget.join(), time.Now()
	o.share.lanes = len(r.pipelines[r.stage.Database]) > 1
	config.Start = o.newCaller().Start
	defer r.busy.enter()()
	if o.task, err = task.New(config); err != nil {
		o.close()
		return nil, err
	}
	o.offerStores()
	return o, nil
}

func (o *opening) newCaller() *calls.Caller {
	var ctx context.Context
	ctx, o.stopCalls = context.WithCancel(o.working)
	o.caller = &calls.Caller{
		Pool: &o.calls, Context: ctx, Limit: o.config.ProcessingLimit, Done: o.signal,
		Source: func(topic string) string { return o.id.App + " " + o.source(o.topics[topic]) },
		Stuck:  func(c *task.Call) { o.stuck(c.Source, "Async "+c.Of.Name) },
		Retrying: func(c *task.Call, err error) {
			err = &processor.Error{Position: c.Source, Step: "Async " + c.Of.Name, Err: err}
			if known := o.report.failed(err); !known { // an outage fails every call
				o.config.Log.Warn("trying a call again", "error", err)
			}
		},
	}
	return o.caller
}

func (r *runner) edges(ctx context.Context, edge topics.Edge) (offsets []int64, err error) {
	offsets = make([]int64, len(r.id.Topics))
	for i, name := range r.id.Topics {
		if offsets[i], err = r.cluster.Offset(ctx, name, r.id.Partition, edge); err != nil {
			return nil, err
		}
	}
	return offsets, nil
}

// restore readies the stores. For local ones it moves the input back to where
// their replay begins; the input's log begins at start.
func (o *opening) restore(ctx context.Context, config *task.Config, start int64) error {
	logged, err := o.followers(taskKey{o.stage, o.id.Partition})
	if err != nil {
		return err
	}
	o.report.update(func() { o.report.restoring = logged })
	defer o.report.update(func() { o.report.restoring = nil })
	var locals []*statedb.Store
	var formats []string
	for _, spec := range o.stage.Stores {
		store, err := o.db.Store(spec.Name, o.id.Partition)
		if err != nil {
			return err
		}
		o.stores[spec.Name] = store
		if spec.Local {
			config.Stores[spec.Name] = task.Store{Backend: store}
			locals, formats = append(locals, store), append(formats, spec.Name+" "+spec.Format)
			continue
		}
		config.Stores[spec.Name] = task.Store{Backend: store, Changelog: plan.ChangelogOf(spec).In(o.id.App)}
	}
	if err := logged.each(ctx, (*restore.Follower).CatchUp); err != nil {
		return err
	}
	if len(locals) == 0 {
		return nil
	}

	input, topic := &config.Inputs[0], o.topics[o.id.Topics[0]]
	slices.Sort(formats)
	source := fmt.Sprintf("%s from %d: %s", o.source(topic), input.Progress.First, strings.Join(formats, ", "))
	if reset := input.Progress.Reset; reset != 0 {
		source += fmt.Sprint("; reset ", reset)
	}
	mark, err := restore.Local(locals, source, input.Progress.First, input.Start, start)
	if err != nil {
		return err
	}
	if mark.Next < start {
		return fmt.Errorf("local store %q must be rebuilt from offset %d of topic %q, which now begins at %d; bring back the state directory and the topology that it was built with, or %s",
			o.stage.Stores[0].Name, mark.Next, topic.Name, start, plan.StartOver(o.id.App))
	}
	o.localSource = source
	return config.Replay(mark.Next, mark.Progress)
}

// source names a log so that no other, before or after, has the same name.
func (s *session) source(t topics.Topic) string {
	return s.cluster.ID() + " " + cmp.Or(t.IDString(), t.Name)
}
