package serde

import (
	"reflect"
	"sync"
)

// For returns the default codec for T, for data that only the app reads. The
// choice depends on T alone, and never on the names of the app's types.
//
// Strings, byte slices, booleans and numbers, named or not, get the formats of
// [String], [Bytes], [Bool] and big-endian numbers of the type's own width; int
// and uint take eight bytes. A type that has both directions of binary, text or
// JSON marshaling, in that order of preference, is encoded with it, and answers
// for giving equal keys equal bytes and for reading what was stored.
// MarshalJSONTo does not count: a type that has only that goes by its structure.
//
// Structs, slices, arrays, maps and pointers get a deterministic binary format
// that keeps nil apart from empty and ignores struct tags. A value that refers
// to itself or nests more than 10,000 deep is an error.
//
// For refuses a type that would not survive the round trip, and names the field:
// one that is unexported, an interface, a function, a channel, a complex number,
// a map with pointers in its keys, a marshaler with no unmarshaler, or a struct
// that inherits a marshaler and has other fields.
//
// # Keys and values
//
// The codec returned is safe for keys. A time.Time in it is an instant, decoded
// in UTC, so that equal times are one key. Its [ID] covers every field's name
// and type, since keys in another layout would silently miss the stored ones.
//
// For values, [TopicCodec] gives a variant that reads the same bytes. It keeps a
// time's offset from UTC, though not its zone's name, and its ID leaves the
// fields out: they may be added and reordered. Stored data in a field that has
// since been removed, renamed or given another type is an error to decode.
func For[T any]() (Codec[T], error) {
	t := reflect.TypeFor[T]()
	if cached, ok := defaults.Load(t); ok {
		if c, ok := cached.(Codec[T]); ok {
			return c, nil
		}
	}
	c, ok := scalarFor[T]()
	if !ok {
		var err error
		if c, err = binaryFor[T](); err != nil {
			return nil, err
		}
	}
	defaults.Store(t, c)
	return c, nil
}

// defaults maps each type T to its Codec[T].
var defaults sync.Map
