package stream

import (
	"github.com/penstock-go/penstock/checkpoint"
	"github.com/penstock-go/penstock/internal/plan"
	"github.com/penstock-go/penstock/store"
)

// Table is the latest value of each key. It passes a key on once for each
// commit in which the key changed, so values in between may never be seen.
type Table[K, V any] struct {
	updates Stream[K, V]
	def     store.Def[K, V]
}

// Stream returns the table's updates. A failure in a step that reads them has
// no one input record behind it, so it stops the app and is never a dead letter.
func (t Table[K, V]) Stream() Stream[K, V] { return t.updates }

// Store returns the table's store, which a [Process] step may read.
func (t Table[K, V]) Store() store.Def[K, V] { return t.def }

// To writes the table's updates to a topic.
func (t Table[K, V]) To(topic Topic[K, V]) { t.updates.To(topic) }

// Into writes the table's updates to a database, as [Stream.Into] does. A
// hand-over topic in front of it is compacted.
func (t Table[K, V]) Into(name string, sink checkpoint.Sink[K, V]) {
	t.updates.into(name, sink, plan.TableHandOver)
}
