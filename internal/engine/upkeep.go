package engine

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/penstock-go/penstock/checkpoint"
	"github.com/penstock-go/penstock/internal/plan"
	"github.com/penstock-go/penstock/processor"
)

// The chores' periods, in ticks.
const (
	tick       = time.Second
	surveyEach = 3
	purgeEach  = 10
)

// upkeep does the chores that no commit waits for, until the session ends.
func (s *session) upkeep(ctx context.Context) {
	var dbFailed <-chan struct{}
	var dropDue <-chan time.Time
	if s.db != nil {
		dbFailed, dropDue = s.db.Failed(), time.After(s.config.StateCleanupDelay)
	}
	ticker := time.NewTicker(tick)
	defer ticker.Stop()
	var unused map[taskKey]time.Time
	for n := 1; ; n++ {
		select {
		case <-ctx.Done():
			return
		case <-dbFailed:
			s.Failed(s.db.Err())
			return
		case <-dropDue:
			if err := s.discardDropped(); err != nil {
				s.config.Log.Warn("could not delete the stores that the topology no longer has", "error", err)
			}
			continue
		case <-ticker.C:
		}
		if s.db != nil {
			s.budget.beside.Store(int64(s.besideCaches()))
		}
		unused = s.discardUnused(unused)
		s.measure()
		for _, r := range s.selectRunners(all) {
			r.signal() // an idle task has chores too
		}
		chores, cancel := context.WithTimeout(ctx, 5*tick)
		if s.mirror(chores); n%purgeEach == 0 {
			s.purge(chores)
		}
		if n%surveyEach == 0 {
			_ = s.survey(chores, slices.Collect(maps.Keys(s.topics))) // a failure to ask is asked again
			s.surveyPatterns(chores)
		}
		cancel()
	}
}

// survey ends the session if one of the topics is not what it was. The next
// session then goes on with the change, or explains why it can't.
func (s *session) survey(ctx context.Context, names []string) error {
	found, err := s.cluster.Describe(ctx, names...)
	if err != nil {
		return err
	}
	for _, name := range names {
		was, now := s.topics[name], found[name]
		grown := now.Partitions() > was.Partitions() && name != s.control.Name // a newer topology grows that one
		if now.Partitions() == 0 || now.ID != was.ID || grown {
			err := fmt.Errorf("%w: %q was deleted, or has new partitions", errOutdated, name)
			s.Failed(err)
			return err
		}
	}
	return nil
}

// surveyPatterns ends the session if a pattern has a new match.
func (s *session) surveyPatterns(ctx context.Context) {
	now, err := s.match(ctx)
	if err != nil {
		if !processor.IsTransient(err) {
			s.Failed(err)
		}
		return
	}
	for _, t := range now.Topics() {
		if name := t.In(now.App); s.topics[name].Partitions() == 0 {
			s.Failed(fmt.Errorf("%w: %q is new, and matches a pattern", errOutdated, name))
		}
	}
}

// confirmPlan ends the session if the plan has moved its tasks. That is allowed
// only while the group is empty, so it is enough to look once under each member id.
func (s *session) confirmPlan(ctx context.Context) error {
	if s.member == nil {
		return nil
	}
	select {
	case s.confirming <- struct{}{}:
		defer func() { <-s.confirming }()
	case <-ctx.Done():
		return ctx.Err()
	}
	id := s.member.Identity().ID
	if id == s.confirmed && id != "" {
		return nil
	}
	now, _, err := s.loadPlan(ctx)
	if err != nil {
		return err
	}
	if err := s.unlessReset(now); err != nil {
		return err
	}
	if now.Revision > s.stored.Revision {
		edit, err := s.layout.Revise(now, false)
		retired := func(t plan.Topic) bool { return t.Kind != plan.Changelog && now.Internal[t.In(s.layout.App)].Retired }
		moved := func(topic string) bool {
			was, is := s.stored.Inputs[topic].Slots, now.Inputs[topic].Slots
			return !slices.Equal(was, is[:min(len(is), len(was))])
		}
		if err != nil || now.Control != s.stored.Control || len(edit.Moves) > 0 || slices.ContainsFunc(s.layout.Topics(), retired) ||
			slices.ContainsFunc(slices.Collect(maps.Keys(s.stored.Inputs)), moved) {
			s.Failed(errors.New("another topology has replaced this one while the instance was out of the group"))
			return errOutdated
		}
	}
	s.confirmed = id
	return nil
}

// verifyWidths vetoes a commit if an input of keyed state has grown. Producers
// then place keys anew, and the epoch may have counted one in the wrong task.
func (s *session) verifyWidths(ctx context.Context, epochs []checkpoint.Epoch) error {
	var names []string
	for _, stage := range s.layout.Stages {
		if len(stage.Stores) == 0 || !slices.ContainsFunc(epochs, func(e checkpoint.Epoch) bool { return e.Task.Stage == stage.Name(s.layout.App) }) {
			continue
		}
		for _, input := range stage.Inputs {
			if input.Kind == plan.External {
				names = append(names, input.Name)
			}
		}
	}
	if len(names) == 0 {
		return nil
	}
	return s.survey(ctx, names)
}
