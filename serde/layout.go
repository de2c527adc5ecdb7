package serde

import (
	"fmt"
	"reflect"
	"slices"
	"strings"
)

// shape describes how t is encoded, down to its structs, whose fields carry
// tags of their own. Shapes end up in stored tags and IDs, so they never change.
func shape(t reflect.Type) string { return new(describer).describe(t, nil) }

// layout is [shape] with the fields of every struct spelled out.
func layout(t reflect.Type) string { return (&describer{withFields: true}).describe(t, nil) }

type describer struct {
	withFields bool
	structs    []reflect.Type // those spelled out so far
}

// describe returns the description of t, which lies inside the outer types.
func (d *describer) describe(t reflect.Type, outer []reflect.Type) string {
	if m, _ := marshalerOf(t); m != nil {
		return m.name + "(" + marshaledName(t) + ")"
	}
	if name, _ := scalarFormat(t); name != "" {
		return name
	}
	if t.Kind() == reflect.Struct {
		return d.describeStruct(t)
	}
	if i := slices.Index(outer, t); i >= 0 {
		return fmt.Sprintf("^%d", len(outer)-i)
	}
	outer = append(outer, t)
	switch t.Kind() {
	case reflect.Pointer:
		return "*" + d.describe(t.Elem(), outer)
	case reflect.Slice:
		return "[]" + d.describe(t.Elem(), outer)
	case reflect.Array:
		return fmt.Sprintf("[%d]%s", t.Len(), d.describe(t.Elem(), outer))
	case reflect.Map:
		return "map[" + d.describe(t.Key(), outer) + "]" + d.describe(t.Elem(), outer)
	default:
		return t.Kind().String()
	}
}

func (d *describer) describeStruct(t reflect.Type) string {
	if !d.withFields {
		return "struct"
	}
	if i := slices.Index(d.structs, t); i >= 0 {
		return fmt.Sprintf("struct#%d", i+1)
	}
	d.structs = append(d.structs, t)
	var fields []string
	for _, f := range storedFields(t) {
		fields = append(fields, f.Name+" "+d.describe(f.Type, nil))
	}
	return "struct{" + strings.Join(fields, "; ") + "}"
}

// marshaledName tells apart types that marshal themselves. Only in the standard
// library can a name be relied on to stay; other types go by their kind.
func marshaledName(t reflect.Type) string {
	switch t.PkgPath() {
	case "math/big", "net", "net/netip", "net/url", "time":
		return t.String()
	default:
		return t.Kind().String()
	}
}
