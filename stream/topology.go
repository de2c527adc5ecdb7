package stream

import (
	"fmt"
	"path/filepath"
	"reflect"
	"runtime"

	"github.com/penstock-go/penstock/internal/cache"
	"github.com/penstock-go/penstock/internal/opaque"
	"github.com/penstock-go/penstock/internal/operator"
	"github.com/penstock-go/penstock/internal/plan"
	"github.com/penstock-go/penstock/internal/task"
)

// Topology is the graph of an app's steps. Mistakes made while declaring it are
// collected, and reported together by [NewApp] or [Topology.Describe]. After
// either it can't be changed.
type Topology struct {
	steps //nolint:unused // reached through opaque.Place
}

type steps = opaque.Value[plan.Graph] //nolint:unused // embedded in Topology

// NewTopology returns an empty topology. Add to it with [Topology.From].
func NewTopology() *Topology { return &Topology{} }

func (t *Topology) graph() *plan.Graph { return opaque.Place(t) }

// Describe returns the stages that the topology is cut into, with their steps,
// internal topics and codecs, and where each commits.
func (t *Topology) Describe() (string, error) { return t.describe(plan.Plan.Describe) }

// DescribeMermaid is [Topology.Describe] as a Mermaid flowchart.
func (t *Topology) DescribeMermaid() (string, error) { return t.describe(plan.Plan.Mermaid) }

func (t *Topology) describe(as func(plan.Plan) string) (string, error) {
	stages, err := t.graph().Stages()
	if err != nil {
		return "", err
	}
	return as(plan.Plan{App: "<app>", Stages: stages, Globals: t.graph().Globals()}), nil
}

// outlet is the output of one node, with the types that the graph leaves out.
type outlet[K, V any] struct {
	graph *plan.Graph
	node  *plan.Node
	// consumers build the steps that follow, once for each task.
	consumers []func(*task.Task) task.Next[K, V]
	// late gets the records that the steps in judges refuse as late, if it is set.
	late   *outlet[K, V]
	judges []*plan.Node
	// copies says that the outlet has copies of its node's records.
	copies bool
}

// newOutlet adds a node to the graph.
func newOutlet[K, V any](g *plan.Graph, n *plan.Node) *outlet[K, V] {
	return &outlet[K, V]{graph: g, node: g.Add(n)}
}

// build returns the way into all that follows the outlet in t.
func (o *outlet[K, V]) build(t *task.Task) task.Next[K, V] {
	return task.Shared(t, o, func() task.Next[K, V] {
		nexts := make([]task.Next[K, V], len(o.consumers))
		for i, consumer := range o.consumers {
			nexts[i] = consumer(t)
		}
		return operator.FanOut(nexts)
	})
}

// feed makes the outlet a parent of n, whose operator is built by consumer.
func (o *outlet[K, V]) feed(n *plan.Node, consumer func(*task.Task) task.Next[K, V]) {
	n.Parents = append(n.Parents, o.node)
	o.consume(&n.Ahead, consumer)
}

// consume adds a step to those that follow the outlet. Where the outlet runs
// ahead of its turn for an Async step and the consumer does not, records wait.
func (o *outlet[K, V]) consume(ahead *bool, consumer func(*task.Task) task.Next[K, V]) {
	waits := func() bool { return o.node.Ahead && !o.node.Async && !o.copies && !*ahead }
	var copies operator.Codecs[K, V]
	o.graph.OnCut(func() {
		if waits() && o.node.Follows(func(n *plan.Node) bool { return n.Lends }) {
			copies = copyCodecs(o.graph, o.node.Label, copies)
		}
	})
	o.consumers = append(o.consumers, func(t *task.Task) task.Next[K, V] {
		if !waits() {
			return consumer(t)
		}
		return operator.Copy(t, t.NewStep(o.node.Label), copies, operator.Defer(t, consumer(t)))
	})
}

// then adds a step after from. Its operator is built by build.
func then[K, V, K2, V2 any](from *outlet[K, V], n *plan.Node, build func(*task.Task, task.StepID, task.Next[K2, V2]) task.Next[K, V]) *outlet[K2, V2] {
	to := newOutlet[K2, V2](from.graph, n)
	from.feed(n, func(t *task.Task) task.Next[K, V] {
		next := to.build(t)
		for _, spec := range n.Stores {
			// A table's own clock expires it, and not that of a step that only reads it.
			if spec.TTL > 0 && (!spec.Derived || spec.Name == n.Clock) {
				operator.Expire(t, spec, n.ClockIn(t))
			}
		}
		return build(t, t.NewStep(n.Label), next)
	})
	return to
}

// calling returns the node of a step that calls f. It is labelled with the
// place where the user declared it, so that errors lead to the code.
func calling[F any](g *plan.Graph, step string, f F) *plan.Node {
	_, file, line, _ := runtime.Caller(2)
	n := &plan.Node{Label: fmt.Sprintf("%s at %s:%d", step, filepath.Base(file), line)}
	needFunc(g, n.Label, f)
	return n
}

// named returns the node of a step that the user has named.
func named(g *plan.Graph, step, name string) *plan.Node {
	g.Claim(name)
	return &plan.Node{Label: step + " " + name}
}

// uses adds stores to the step of that name, with what each needs to expire.
func uses(n *plan.Node, name string, specs ...*cache.Spec) {
	n.Stores = append(n.Stores, specs...)
	for _, spec := range specs {
		if spec.TTL > 0 {
			n.Stores, n.Clock = append(n.Stores, spec.Agenda), name
		}
	}
}

func needFunc[F any](g *plan.Graph, step string, f F) {
	if reflect.ValueOf(f).IsNil() {
		g.Faultf("%s: the function is nil", step)
	}
}
