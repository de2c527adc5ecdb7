package engine

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
)

// Input is partitions of a topic. None means all.
type Input struct {
	Topic      string
	Partitions []int32
}

// Selection is some of an app's inputs. None means all.
type Selection []Input

func (s Selection) has(topic string, partition int32) bool {
	return len(s) == 0 || slices.ContainsFunc(s, func(in Input) bool {
		return in.Topic == topic && (len(in.Partitions) == 0 || slices.Contains(in.Partitions, partition))
	})
}

func (e *Engine) check(s Selection) (err error) {
	for _, in := range s {
		if !e.config.Plan.Reads(in.Topic) {
			err = errors.Join(err, fmt.Errorf("topic %q is not one of the app's inputs", in.Topic))
		}
	}
	return err
}

// pauses is what the user has said of the inputs. The narrowest word counts, and
// a wider one takes back those that it covers.
type pauses struct {
	mu    sync.Mutex
	words map[scope]bool
}

// scope has no topic for all topics, and partition -1 for all partitions.
type scope struct {
	topic     string
	partition int32
}

func (p *pauses) set(s Selection, paused bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if len(s) == 0 || p.words == nil {
		p.words = map[scope]bool{{"", -1}: paused && len(s) == 0}
	}
	for _, in := range s {
		if len(in.Partitions) == 0 {
			maps.DeleteFunc(p.words, func(other scope, _ bool) bool { return other.topic == in.Topic })
			p.words[scope{in.Topic, -1}] = paused
		}
		for _, partition := range in.Partitions {
			p.words[scope{in.Topic, partition}] = paused
		}
	}
}

// apply brings a runner's flags up to date. Internal topics are never paused.
func (p *pauses) apply(r *runner) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for i, topic := range r.id.Topics {
		for _, s := range []scope{{topic, r.id.Partition}, {topic, -1}, {"", -1}} {
			if paused, said := p.words[s]; said {
				r.paused[i].Store(paused && r.inputs[i].External)
				break
			}
		}
	}
	r.signal()
}

// SetPaused pauses or resumes inputs.
func (e *Engine) SetPaused(s Selection, paused bool) error {
	if err := e.check(s); err != nil {
		return err
	}
	e.pauses.set(s, paused)
	for _, r := range e.runners(nil) {
		e.pauses.apply(r)
	}
	return nil
}

// runners returns those that have one of the inputs now.
func (e *Engine) runners(of Selection) []*runner {
	s := e.current.Load()
	if s == nil {
		return nil
	}
	return slices.DeleteFunc(s.selectRunners(all), func(r *runner) bool {
		return !r.owned.Load() || !slices.ContainsFunc(r.id.Topics, func(topic string) bool { return of.has(topic, r.id.Partition) })
	})
}
