package stream

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/penstock-go/penstock/internal/engine"
	"github.com/penstock-go/penstock/internal/plan"
)

// App is one instance of a topology. Its methods are safe for concurrent use.
type App engine.Engine

func (a *App) engine() *engine.Engine { return (*engine.Engine)(a) }

// NewApp checks a topology and its settings, and reports all their faults at
// once. It connects to nothing.
func NewApp(t *Topology, c Config) (*App, error) {
	stages, err := t.graph().Stages()
	if err = errors.Join(c.faults(), err); err != nil {
		return nil, err
	}
	p := plan.Plan{App: c.Name, Stages: stages}
	config, err := c.forEngine(p)
	if err = errors.Join(err, p.Check()); err != nil {
		return nil, err
	}
	dead := config.DeadLetterTopic
	if dead == p.Control() || slices.ContainsFunc(p.Topics(), func(t plan.Topic) bool { return t.In(p.App) == dead }) {
		return nil, fmt.Errorf("topic %q takes the app's dead letters, and can't have a second use in it", dead)
	}
	return (*App)(engine.New(config)), nil
}

// Run processes records until ctx ends. It then commits what is done, leaves
// the group, releases everything and returns nil.
//
// It waits out failures that will pass, except at the start. It returns an
// error for anything that needs a person: a missing topic, an edit of the
// topology that would lose data, or a record that failed, as a
// *processor.Error. All that was committed until then stands, and a later Run
// goes on from there.
func (a *App) Run(ctx context.Context) error { return a.engine().Run(ctx) }
