// Package opaque lets a public type carry a part of the runtime that other
// packages of this module can reach, and users can't. The type embeds a [Value]
// under an unexported alias, and so gains only this package's unexported methods.
package opaque

// Value hides a T.
type Value[T any] struct{ v T }

func (v Value[T]) get() T  { return v.v }
func (v *Value[T]) at() *T { return &v.v }

// Wrap hides v.
func Wrap[T any](v T) Value[T] { return Value[T]{v} }

// Unwrap is [Open] for the package that embeds v, and needs no dynamic call.
func Unwrap[T any](v Value[T]) T { return v.v }

// Holder is a type that embeds a [Value].
type Holder[T any] interface{ get() T }

// Open returns what h hides.
func Open[T any](h Holder[T]) T { return h.get() }

// Place returns where h keeps what it hides.
func Place[T any](h interface{ at() *T }) *T { return h.at() }
