package cache

import (
	"github.com/penstock-go/penstock/serde"
)

// Spec declares a store, whatever its types.
type Spec struct {
	Name string
	// Local says that the store has no changelog, and is rebuilt from the input.
	Local bool
	// Derived says that a table operator maintains the store, and user code
	// may only read it.
	Derived bool
	// TTL, unless zero, is how many milliseconds of event time an entry outlives
	// its last change. Agenda then keeps the times at which entries expire.
	TTL    int64
	Agenda *Spec
	// History, unless zero, is how many milliseconds of event time a row outlives
	// the one that replaced it. Versions keeps those rows, and Agenda their times.
	History  int64
	Versions *Spec
	// EveryUpdate says that the table passes each change on at once, not at the seal.
	EveryUpdate bool
	// Atomic says that the store is of use only if it is written in one transaction
	// with its task's other stores and output.
	Atomic bool
	// Format names the key and value codecs.
	Format string
	// Err is what is wrong with the declaration, for the app to report.
	Err error
	// Keys and Values are the serde.Codec of each, and Windows is the
	// operator.WindowReader of a store of windows. Queries read by them.
	Keys, Values, Windows any
	// Open makes the store's table in a task.
	Open func(*Set, Backend, Log) Store
}

// NewSpec declares a store whose keys are encoded as keyFormat says.
func NewSpec[V any](name, keyFormat string, values serde.Codec[V]) *Spec {
	return &Spec{Name: name, Format: keyFormat + " " + serde.ID(values), Values: values, Open: func(s *Set, b Backend, l Log) Store {
		return NewTable(s, name, values, b, l)
	}}
}

// NewAgendaSpec declares the store of what a step must do at later times.
func NewAgendaSpec(step string, local bool) *Spec {
	spec := NewSpec(step+"-agenda", "agenda/v1", serde.String)
	spec.Local, spec.Atomic = local, true
	return spec
}

// Store is a *Table of some value type.
type Store interface {
	// FlushAll logs the changes of the open epoch.
	FlushAll() error
	Changed() bool
	Expire(*Expiry)
	ForgetExpired(key []byte) error
	Beside(other Store)
	Warm(keys [][]byte)
}

// FlushAll is Flush for a store whose changes go nowhere but its log.
func (t *Table[V]) FlushAll() error { return t.Flush(nil) }

// Scope is the stores that one step of a task may use.
type Scope struct {
	Specs  []*Spec
	Stores []Store
	// Time is the event time that changes are stamped with.
	Time int64
	// Key is scratch space for an encoded key.
	Key []byte
}

// Scoped is embedded by a public type that has a [Scope] and must not show it.
type Scoped struct{ scope Scope }

func (s *Scoped) stores() *Scope { return &s.scope }

// HasScope is a type that embeds [Scoped].
type HasScope interface{ stores() *Scope }

// ScopeOf returns the scope of s.
func ScopeOf(s HasScope) *Scope { return s.stores() }
