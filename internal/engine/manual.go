package engine

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/penstock-go/penstock/internal/plan"
)

// manual is the partitions that are assigned by hand. They outlive a session.
type manual struct {
	turn       chan struct{} // held through a change, and guards the rest
	partitions []int32
	session    *session // that runs them, once it has started
}

func (m *manual) change(ctx context.Context, change func() error) error {
	select {
	case m.turn <- struct{}{}:
		defer func() { <-m.turn }()
		return change()
	case <-ctx.Done():
		return ctx.Err()
	}
}

// Assign replaces the partitions that are assigned by hand.
func (e *Engine) Assign(ctx context.Context, partitions []int32) error {
	if e.config.Partitions == nil {
		return errors.New("the app's group assigns its partitions; set Config.Partitions to assign them by hand")
	}
	m := &e.manual
	return m.change(ctx, func() error {
		s, before := m.session, m.partitions
		if s == nil || s != e.current.Load() {
			m.partitions = slices.Clone(partitions)
			return nil
		}
		if err := checkPartitions(s.layout, partitions); err != nil {
			return err
		}
		m.partitions = slices.Clone(partitions)
		onlyIn := func(these, those []int32) func(taskKey) bool {
			return func(key taskKey) bool {
				return slices.Contains(these, key.partition) && !slices.Contains(those, key.partition)
			}
		}
		s.assign(onlyIn(partitions, before))
		deadline, cancel := context.WithTimeout(ctx, e.config.StopTimeout)
		defer cancel()
		removed := s.selectRunners(onlyIn(before, partitions))
		late := stop(deadline, removed)
		if s.passOn(deadline, removed); len(late) > 0 {
			return fmt.Errorf("task %v did not stop in time, and what it had not committed is dropped: %w", late[0].id, deadline.Err())
		}
		for _, r := range removed {
			if r.finished() && r.greeted && !r.certain {
				return fmt.Errorf("task %v has stopped, but its last commit failed, so its next owner will do that work again: %w", r.id, ErrNotAssigned)
			}
		}
		return nil
	})
}

func (s *session) assignByHand(ctx context.Context) error {
	m := &s.manual
	return m.change(ctx, func() error {
		if err := checkPartitions(s.layout, m.partitions); err != nil {
			return err
		}
		m.session = s
		s.assign(func(key taskKey) bool { return slices.Contains(m.partitions, key.partition) })
		return nil
	})
}

func checkPartitions(l plan.Layout, partitions []int32) error {
	var widest int32
	for _, stage := range l.Stages {
		widest = max(widest, l.Width(stage))
	}
	if i := slices.IndexFunc(partitions, func(p int32) bool { return p < 0 || p >= widest }); i >= 0 {
		return fmt.Errorf("partition %d is assigned by hand, and the app's widest input has only %d", partitions[i], widest)
	}
	return nil
}
