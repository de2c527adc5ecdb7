package serde

import (
	"cmp"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"fmt"
	"reflect"
	"slices"
)

// storedFields lists the fields of a struct by name. Those of an embedded plain
// struct count as its own, so that the embedded type can be renamed; one that
// is shadowed goes by its full path.
func storedFields(t reflect.Type) []reflect.StructField {
	var fields []reflect.StructField
	var collect func(from reflect.Type, index []int, prefix string)
	collect = func(from reflect.Type, index []int, prefix string) {
		for f := range from.Fields() {
			f.Index = slices.Concat(index, f.Index)
			switch {
			case f.Name == "_":
			case f.Anonymous && f.Type.Kind() == reflect.Struct && !hasMarshaler(f.Type):
				collect(f.Type, f.Index, prefix+f.Name+".")
			default:
				if visible, _ := t.FieldByName(f.Name); !slices.Equal(visible.Index, f.Index) {
					f.Name = prefix + f.Name
				}
				fields = append(fields, f)
			}
		}
	}
	collect(t, nil, "")
	slices.SortFunc(fields, func(a, b reflect.StructField) int { return cmp.Compare(a.Name, b.Name) })
	return fields
}

type field struct {
	tag   uint32
	name  string
	index []int
	node  *node
}

const tagSize = 4

// fieldTag sets the top bit, so that no tag starts with the 0 that ends a struct.
func fieldTag(f reflect.StructField) uint32 {
	sum := sha256.Sum256([]byte(f.Name + " " + shape(f.Type)))
	return binary.BigEndian.Uint32(sum[:]) | 1<<31
}

// structFields is sorted by tag.
type structFields []field

func (c *compiler) structNode(t reflect.Type, path string) (node, error) {
	var fields structFields
	for _, f := range storedFields(t) {
		if !f.IsExported() {
			return node{}, fmt.Errorf("%s.%s is unexported and would be lost", path, f.Name)
		}
		n, err := c.node(f.Type, path+"."+f.Name)
		if err != nil {
			return node{}, err
		}
		tag := fieldTag(f)
		if i := slices.IndexFunc(fields, func(other field) bool { return other.tag == tag }); i >= 0 {
			return node{}, fmt.Errorf("%s.%s needs another name, since its hash equals that of %s", path, f.Name, fields[i].name)
		}
		fields = append(fields, field{tag, f.Name, f.Index, n})
	}
	slices.SortFunc(fields, func(a, b field) int { return cmp.Compare(a.tag, b.tag) })
	return node{fields.encode, fields.decode}, nil
}

func (fields structFields) encode(dst []byte, v reflect.Value, depth int) ([]byte, error) {
	for i := range fields {
		f, start := &fields[i], len(dst)
		var err error
		dst, err = f.node.encode(binary.BigEndian.AppendUint32(dst, f.tag), v.FieldByIndex(f.index), depth)
		if err != nil {
			return nil, inField(f.name, err)
		}
		if value := dst[start+tagSize:]; len(value) == 1 && value[0] == 0 {
			dst = dst[:start]
		}
	}
	return append(dst, 0), nil
}

func (fields structFields) decode(r *reader, v reflect.Value, depth int) error {
	for i := range fields {
		f := &fields[i]
		if len(r.rest) < tagSize || binary.BigEndian.Uint32(r.rest) != f.tag {
			continue
		}
		r.rest = r.rest[tagSize:]
		if err := f.node.decode(r, v.FieldByIndex(f.index), depth); err != nil {
			return inField(f.name, err)
		}
	}
	switch {
	case len(r.rest) > 0 && r.rest[0] == 0:
		r.rest = r.rest[1:]
		return nil
	case len(r.rest) <= tagSize:
		return errTruncated
	default:
		// Skipping it would lose the data of a field that was only renamed.
		return fmt.Errorf("the data has a field that %v lacks; if one was removed, renamed or given another type, "+
			"put it back as it was and add a new field beside it", v.Type())
	}
}

// A fieldError names the innermost field at fault: a whole path can be
// thousands of steps long.
type fieldError struct {
	name string
	err  error
}

func (e *fieldError) Error() string { return "field " + e.name + ": " + e.err.Error() }
func (e *fieldError) Unwrap() error { return e.err }

func inField(name string, err error) error {
	if _, named := errors.AsType[*fieldError](err); named {
		return err
	}
	return &fieldError{name, err}
}
