package serde

import (
	"fmt"
	"reflect"
)

// A compiler builds the nodes for one type and all that it contains.
type compiler struct {
	offsets offsetRule
	nodes   map[reflect.Type]*node
}

func compile(t reflect.Type, offsets offsetRule) (*node, error) {
	c := compiler{offsets, map[reflect.Type]*node{}}
	return c.node(t, t.String())
}

// node returns the node for t, or why the value at path can't be encoded. In a
// recursive type the node is filled in only after its users have got it.
func (c *compiler) node(t reflect.Type, path string) (*node, error) {
	if n, ok := c.nodes[t]; ok {
		return n, nil
	}
	n := new(node)
	c.nodes[t] = n
	var err error
	*n, err = c.build(t, path)
	return n, err
}

func (c *compiler) build(t reflect.Type, path string) (node, error) {
	if t == timeType {
		return timeNode(c.offsets), nil
	}
	switch m, err := marshalerOf(t); {
	case err != nil:
		return node{}, fmt.Errorf("%s %w", path, err)
	case m != nil:
		return m.node(t), nil
	}
	if n, ok := leafNode(t); ok {
		return n, nil
	}
	switch t.Kind() {
	case reflect.Struct:
		return c.structNode(t, path)
	case reflect.Pointer:
		elem, err := c.node(t.Elem(), path)
		return nested(pointerNode(t, elem)), err
	case reflect.Slice:
		elem, err := c.node(t.Elem(), path+"[]")
		return nested(sliceNode(t, elem)), err
	case reflect.Array:
		elem, err := c.node(t.Elem(), path+"[]")
		return arrayNode(elem), err
	case reflect.Map:
		key, err := c.node(t.Key(), path+"[key]")
		if err != nil {
			return node{}, err
		}
		if holdsPointer(t.Key()) {
			return node{}, fmt.Errorf("%s has pointers in its keys, which lose their identity", path)
		}
		elem, err := c.node(t.Elem(), path+"[]")
		return nested(mapNode(t, key, elem)), err
	default:
		return node{}, fmt.Errorf("%s is of kind %v, which can't be stored", path, t.Kind())
	}
}

// holdsPointer reports whether a map key is compared by an address. What a
// marshaler hides, such as the pointer in a netip.Addr, is its own affair.
func holdsPointer(t reflect.Type) bool {
	if m, _ := marshalerOf(t); m != nil {
		return false
	}
	switch t.Kind() {
	case reflect.Array:
		return holdsPointer(t.Elem())
	case reflect.Struct:
		for _, f := range storedFields(t) {
			if holdsPointer(f.Type) {
				return true
			}
		}
		return false
	default:
		return t.Kind() == reflect.Pointer
	}
}
