package stream

import (
	"reflect"
	"slices"

	"github.com/penstock-go/penstock/internal/cache"
	"github.com/penstock-go/penstock/internal/opaque"
	"github.com/penstock-go/penstock/internal/operator"
	"github.com/penstock-go/penstock/internal/plan"
	"github.com/penstock-go/penstock/internal/task"
	"github.com/penstock-go/penstock/processor"
	"github.com/penstock-go/penstock/serde"
	"github.com/penstock-go/penstock/store"
)

// Process runs a hand-written step, which may use the stores listed. Each task
// calls open whenever it opens, and so has a processor of its own. If P is
// [processor.Timed], the step can set timers. A record is processed before the
// timers that its own time makes due, so it can still replace or cancel them.
func (s Stream[K, V]) Process[R any, P processor.Processor[K, V, R]](name string, open func() P, stores ...store.Ref) Stream[K, R] {
	g := s.out.graph
	n := named(g, "Process", name)
	needFunc(g, n.Label, open)
	var specs []*cache.Spec
	for _, ref := range stores {
		var spec *cache.Spec
		if ref != nil {
			spec = opaque.Open(ref)
		}
		if spec == nil {
			g.Faultf("%s: a store was not made by store.New, or is that of a table which has none", n.Label)
			continue
		}
		if specs = append(specs, spec); !spec.Derived {
			noTableOptions(g, n, spec)
		}
	}
	uses(n, name, specs...)
	timers := timersOf[K, R, P](g, n, name, s.codecs.Keys)
	if len(n.Stores) > 0 {
		s = s.keyed(name).owned(name)
	}
	out := withValues(s, then(s.out, n, func(t *task.Task, step task.StepID, next task.Next[K, R]) task.Next[K, V] {
		return operator.Process(t, step, open(), specs, timers(t), next)
	}))
	out.borrowed = true
	return out
}

// timersOf gives a step the stores for its timers, if processors of type P set any.
func timersOf[K, R, P any](g *plan.Graph, n *plan.Node, name string, keys serde.Codec[K]) func(*task.Task) *operator.Timers[K] {
	p := reflect.TypeFor[P]()
	if !p.Implements(reflect.TypeFor[processor.Timed[K, R]]()) {
		_, onValue := p.MethodByName("OnTimer")
		if _, onPointer := reflect.PointerTo(p).MethodByName("OnTimer"); onValue || onPointer {
			g.Faultf("%s: %v has an OnTimer method, but not the one of processor.Timed; check its signature and receiver", n.Label, p)
		}
		return func(*task.Task) *operator.Timers[K] { return nil }
	}
	keys = resolve(g, name, keys, true)
	local := slices.ContainsFunc(n.Stores, func(s *cache.Spec) bool { return s.Local })
	timers := operator.TimerStore(name, serde.ID(keys))
	timers.Local = local
	agenda := cache.NewAgendaSpec(timers.Name, local)
	n.Stores, n.Clock = append(n.Stores, timers, agenda), name
	return func(t *task.Task) *operator.Timers[K] {
		return &operator.Timers[K]{Store: timers, Agenda: agenda, Keys: keys, Clock: n.ClockIn(t)}
	}
}
