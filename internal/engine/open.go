package engine

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/penstock-go/penstock/checkpoint"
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
		ID: r.id, Topics: r.taskTopics, Stores: map[string]task.Store{}, Attach: r.stage.Attach, Accept: r.config.Accept,
		MaxFuture: r.config.MaxFuture, CloseIdleAfter: r.config.CloseIdleAfter, MaxRecords: r.config.MaxRecords, InHand: &r.hand,
	}
	if config.Inputs, err = r.place(ctx, committed, starts, ends); err != nil {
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
	o.share, o.verified = r.budget.join(), time.Now()
	config.Start = o.newCaller().Start
	defer r.busy.enter()()
	if o.task, err = task.New(config); err != nil {
		o.close()
		return nil, err
	}
	return o, nil
}

// place returns where each input is read from, and commits that if it is not what
// is committed. A crash then can't make a start at the end skip more, and an
// operator's reset reaches the copy that outlives the group's offsets.
func (r *runner) place(ctx context.Context, committed checkpoint.Checkpoint, starts, ends []int64) (inputs []task.Input, err error) {
	var positions []checkpoint.Position
	settled := true
	for i, at := range committed.Inputs {
		in, err := r.resume(ctx, i, at, starts[i], ends[i])
		if err != nil {
			return nil, err
		}
		if in.End, in.Paused = ends[i], &r.paused[i]; in.Start > in.End { // it was located later
			in.End = in.Start
		}
		if err := r.skipAhead(ctx, i, &in); err != nil {
			return nil, err
		}
		was, _, _ := task.ParseProgress(at.Meta)
		settled = settled && in.Start == at.Next && was.Place == in.Progress.Place
		inputs, positions = append(inputs, in), append(positions, in.Progress.At(at.Topic, in.Start))
	}
	r.report.opened(r.id, inputs)
	if r.moved, r.certain = false, true; settled {
		r.reached(committed) // so that an idle task mends the mirror too
		return inputs, nil
	}
	r.last.Store(&committed)
	return inputs, r.move(positions)
}

func (o *opening) newCaller() *calls.Caller {
	var ctx context.Context
	ctx, o.stopCalls = context.WithCancel(o.working)
	o.caller = &calls.Caller{
		Pool: &o.calls, Context: ctx, Limit: o.config.ProcessingLimit, Done: o.signal,
		Log:   func(topic string) string { return o.id.App + " " + o.source(o.topics[topic]) },
		Stuck: func(c *task.Call) { o.stuck(c.Source, "Async "+c.Of.Name) },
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

// resume returns where to read an input from. It refuses an offset that does
// not belong to the log as it is now, which runs from start to end.
func (r *runner) resume(ctx context.Context, i int, at checkpoint.Position, start, end int64) (task.Input, error) {
	topic := r.topics[at.Topic]
	now := task.Progress{Place: r.stage.Place(), Cluster: r.cluster.ID(), TopicID: topic.IDString(), Partitions: topic.Partitions(), First: start}
	if r.stage.Database == nil && len(r.stored.Internal) > 0 {
		now.Plan = r.stored.ID
	}
	if r.onlyCompacted(at.Topic) {
		now.Current = time.Now().UnixMilli()
	}
	if at.Next == checkpoint.None {
		first, err := r.begin(ctx, i, start)
		now.First = first
		return task.Input{Start: first, Progress: now}, err
	}
	was, ours, err := task.ParseProgress(at.Meta)
	if now.Time, now.Clocks, now.First, now.Failed, now.Skipped = was.Time, was.Clocks, was.First, was.Failed, was.Skipped; !ours {
		now.First = at.Next
	}
	differs := func(was, now string) bool { return was != "" && was != now }
	switch {
	case err != nil:
	case differs(was.Place, now.Place):
		err = plan.MovedError(at.Topic, was.Place, now.Place)
	case differs(was.Cluster, now.Cluster), differs(was.TopicID, now.TopicID):
		err = fmt.Errorf("the committed offset %d is of an earlier topic %q, since deleted or on another cluster; %s", at.Next, at.Topic, r.howToReset())
	case differs(was.Plan, r.stored.ID):
		err = fmt.Errorf("the app's internal topics have been deleted, and with them the state made from topic %q up to offset %d; %s", at.Topic, at.Next, r.howToReset())
	case len(r.stage.Stores) > 0 && was.Partitions != 0 && was.Partitions != now.Partitions:
		err = plan.GrownError(at.Topic, was.Partitions, now.Partitions, r.stage.Stores[0].Name)
	case r.stage.Local() && (ours && was.Next != at.Next || !ours && r.stage.Database != nil):
		err = fmt.Errorf("the offset of topic %q was moved to %d from outside, and a replay into local store %q would not leave out or repeat what that does; move it back, or use a new app name",
			at.Topic, at.Next, r.stage.Stores[0].Name)
	case (at.Next < start || at.Next > end) && r.config.SkipMissing && r.inputs[i].External:
		next := min(max(at.Next, start), end)
		r.config.Log.Warn("the committed offset is not in the log, so going on from the nearest", "topic", at.Topic, "partition", r.id.Partition, "from", at.Next, "to", next)
		now.Skipped, at.Next = now.Skipped+max(next-at.Next, 0), next
	case at.Next < start && r.config.AtLeastOnce && r.stored.Internal[at.Topic].Kind == plan.Repartition && r.stage.Database == nil:
		// A commit outside a transaction came late, and moved the offset back behind the purge.
	case at.Next < start && !r.onlyCompacted(at.Topic):
		err = fmt.Errorf("offsets %d to %d of topic %q were deleted before they were processed; to skip them, set Config.SkipMissing, or %s", at.Next, start-1, at.Topic, r.howToReset())
	case was.Current != 0 && at.Next < end && time.Since(task.Time(was.Current)) > r.settings[at.Topic].TombstoneLife():
		err = fmt.Errorf("%s last read topic %q on %s, and deletes since then may have been compacted away; empty the sink's table and delete its offsets, so that it is rebuilt",
			r.stage.Place(), at.Topic, task.Time(was.Current).Format(time.DateOnly))
	case at.Next > end:
		err = fmt.Errorf("the committed offset %d is past the end of topic %q, which is %d, so the log has lost records; %s", at.Next, at.Topic, end, r.howToReset())
	}
	return task.Input{Start: max(at.Next, start), Progress: now}, err
}

// onlyCompacted reports whether all that an internal topic has dropped has a
// newer record behind it.
func (r *runner) onlyCompacted(topic string) bool {
	return r.stored.Internal[topic].Kind == plan.TableHandOver
}

func (r *runner) howToReset() string {
	if r.stage.Database != nil {
		return fmt.Sprintf("change or delete the app's offsets in %s, or use a new app name", r.stage.Place())
	}
	return fmt.Sprintf("stop the app and reset the offsets of group %q with kafka-consumer-groups, or use a new app name", r.id.App)
}

// begin returns the first offset to read of an input that has none committed,
// and whose log starts at start.
//
// A database may have lost its offset. It is then filled again from where the app
// first began, unless those records are gone. The mirror in the group is the only
// witness of that.
func (r *runner) begin(ctx context.Context, i int, start int64) (int64, error) {
	topic := r.id.Topics[i]
	var was task.Progress
	if r.stage.Database != nil {
		mirror, err := r.cluster.Committed(ctx, checkpoint.Task{App: r.id.App, Partition: r.id.Partition, Topics: []string{topic}})
		if err == nil {
			was, _, err = task.ParseProgress(mirror[0].Meta)
		}
		if err != nil && !topics.Denied(err) {
			return 0, err
		}
	}
	known := was.Version != 0 && was.TopicID == r.topics[topic].IDString()
	switch {
	case was.Version != 0 && was.Place != r.stage.Place():
		return 0, plan.MovedError(topic, was.Place, r.stage.Place())
	case r.stage.Database == nil || r.compacted(topic) || r.onlyCompacted(topic):
	case !r.inputs[i].External && start > 0:
		return 0, fmt.Errorf("%s has no offset for topic %q, which no longer reaches back to its beginning; restore the database from a backup, or use a new app name", r.stage.Place(), topic)
	case known && was.First < start:
		return 0, fmt.Errorf("%s has no offset for topic %q, and offsets %d to %d, which the app once processed, are gone; restore it from a backup, or delete group %q to go on without them",
			r.stage.Place(), topic, was.First, start-1, r.id.App)
	}
	switch target := r.startOf(i); {
	case known:
		return max(was.First, start), nil
	case target.Kind == plan.Earliest:
		return start, nil
	default:
		r.config.Log.Info("nothing is committed, so starting where the settings say", "topic", topic, "partition", r.id.Partition, "at", target.String())
		return r.locate(ctx, topic, target)
	}
}

// restore readies the stores. For local ones it moves the input back to where
// their replay begins; the input's log begins at start.
func (o *opening) restore(ctx context.Context, config *task.Config, start int64) error {
	restorer := restore.Restorer{Cluster: o.cluster, Fetcher: o.fetcher, DB: o.db, Log: o.config.Log}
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
		log := o.topics[plan.ChangelogOf(spec).In(o.id.App)]
		config.Stores[spec.Name] = task.Store{Backend: store, Changelog: log.Name}
		err = restorer.Logged(ctx, store, restore.Changelog{
			Topic: log, Partition: o.id.Partition, Source: o.source(log) + " " + o.stored.ID, TombstoneLife: o.settings[log.Name].TombstoneLife(),
		})
		if err != nil {
			return err
		}
	}
	if len(locals) == 0 {
		return nil
	}

	input, topic := &config.Inputs[0], o.topics[o.id.Topics[0]]
	slices.Sort(formats)
	source := fmt.Sprintf("%s from %d: %s", o.source(topic), input.Progress.First, strings.Join(formats, ", "))
	mark, err := restore.Local(locals, source, input.Progress.First, input.Start, start)
	if err != nil {
		return err
	}
	if mark.Next < start {
		return fmt.Errorf("local store %q must be rebuilt from offset %d of topic %q, which now begins at %d; bring back the state directory and the topology that it was built with, or use a new app name",
			o.stage.Stores[0].Name, mark.Next, topic.Name, start)
	}
	o.localSource = source
	return config.Replay(mark.Next, mark.Progress)
}

// source names a log so that no other, before or after, has the same name.
func (o *opening) source(t topics.Topic) string {
	return o.cluster.ID() + " " + cmp.Or(t.IDString(), t.Name)
}
