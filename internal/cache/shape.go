package cache

import (
	"reflect"
	"time"
)

// Shape says what a copy of a value shares with the original.
type Shape int

// The shapes, from least shared to most.
const (
	Flat      Shape = iota // nothing
	Immutable              // strings, which nobody can change
	Mutable                // memory that either can change
)

// ShapeOf returns the shape of t's values.
func ShapeOf(t reflect.Type) Shape {
	switch t.Kind() {
	case reflect.String:
		return Immutable
	case reflect.Array:
		return ShapeOf(t.Elem())
	case reflect.Struct:
		shape := Flat
		if t != reflect.TypeFor[time.Time]() { // its pointer is to a shared, constant zone
			for f := range t.Fields() {
				shape = max(shape, ShapeOf(f.Type))
			}
		}
		return shape
	case reflect.Pointer, reflect.UnsafePointer, reflect.Slice, reflect.Map, reflect.Interface, reflect.Func, reflect.Chan:
		return Mutable
	default:
		return Flat
	}
}
