package serde

import (
	"fmt"
	"reflect"
)

// For returns the default codec for T, or an error if T has none.
func For[T any]() (Codec[T], error) {
	for _, c := range []any{String, Bytes, Int32, Int64, Float64, Bool} {
		if c, ok := c.(Codec[T]); ok {
			return c, nil
		}
	}
	return nil, fmt.Errorf("no default codec for %v; give one with WithCodecs", reflect.TypeFor[T]())
}
