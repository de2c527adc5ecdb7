package stream

import (
	"context"
	"errors"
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
	stages, inTopology := t.graph().Stages()
	p := plan.Plan{App: c.Name, Stages: stages}
	config, inDefaults := c.forEngine(p)
	if plan.CheckName(c.Name) != nil {
		p.App = "app" // or each internal topic would repeat that fault
	}
	if c.CloseIdleAfter != 0 && slices.ContainsFunc(stages, func(s *plan.Stage) bool { return s.Local() && s.UsesTime() }) {
		inTopology = errors.Join(inTopology, errors.New("Config.CloseIdleAfter goes by the wall clock, which the replay of a local store would not repeat; drop one of the two"))
	}
	if err := errors.Join(c.faults(), inDefaults, inTopology, p.Check(config.DeadLetterTopic)); err != nil {
		return nil, err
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
