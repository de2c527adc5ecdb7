package serde

import (
	"bytes"
	"errors"
	"reflect"
	"slices"
)

// nested wraps the node of a type that can be nil, and can lead back to itself.
func nested(n node) node {
	return node{
		encode: func(dst []byte, v reflect.Value, depth int) ([]byte, error) {
			switch {
			case depth > maxDepth:
				return nil, errTooDeep
			case v.IsNil():
				return append(dst, 0), nil
			default:
				return n.encode(dst, v, depth+1)
			}
		},
		decode: func(r *reader, v reflect.Value, depth int) error {
			if depth > maxDepth {
				return errTooDeep
			}
			return n.decode(r, v, depth+1)
		},
	}
}

func pointerNode(t reflect.Type, elem *node) node {
	return node{
		encode: func(dst []byte, v reflect.Value, depth int) ([]byte, error) {
			return elem.encode(append(dst, 1), v.Elem(), depth)
		},
		decode: func(r *reader, v reflect.Value, depth int) error {
			if present, err := r.flag(); !present {
				return err
			}
			v.Set(reflect.New(t.Elem()))
			return elem.decode(r, v.Elem(), depth)
		},
	}
}

func sliceNode(t reflect.Type, elem *node) node {
	empty := reflect.MakeSlice(t, 0, 0)
	return node{
		encode: func(dst []byte, v reflect.Value, depth int) ([]byte, error) {
			return elem.encodeEach(appendLength(dst, v.Len()), v, depth)
		},
		decode: func(r *reader, v reflect.Value, depth int) error {
			n, err := r.length()
			if n < 0 {
				return err
			}
			v.Set(empty)
			v.Grow(n)
			v.SetLen(n)
			return elem.decodeEach(r, v, depth)
		},
	}
}

func arrayNode(elem *node) node {
	return node{
		encode: func(dst []byte, v reflect.Value, depth int) ([]byte, error) {
			start := len(dst)
			dst, err := elem.encodeEach(append(dst, 1), v, depth)
			if err != nil {
				return nil, err
			}
			// Judged by the bytes, since reflect takes -0 for zero.
			if len(bytes.TrimLeft(dst[start+1:], "\x00")) == 0 {
				return append(dst[:start], 0), nil
			}
			return dst, nil
		},
		decode: func(r *reader, v reflect.Value, depth int) error {
			if present, err := r.flag(); !present {
				return err
			}
			return elem.decodeEach(r, v, depth)
		},
	}
}

func (n *node) encodeEach(dst []byte, list reflect.Value, depth int) ([]byte, error) {
	for i := range list.Len() {
		var err error
		if dst, err = n.encode(dst, list.Index(i), depth); err != nil {
			return nil, err
		}
	}
	return dst, nil
}

func (n *node) decodeEach(r *reader, list reflect.Value, depth int) error {
	for i := range list.Len() {
		if err := n.decode(r, list.Index(i), depth); err != nil {
			return err
		}
	}
	return nil
}

var errDuplicateKey = errors.New("two keys of a map have the same encoding")

func mapNode(t reflect.Type, key, elem *node) node {
	return node{
		encode: func(dst []byte, v reflect.Value, depth int) ([]byte, error) {
			dst = appendLength(dst, v.Len())
			start := len(dst)
			entries := make([]mapEntry, 0, v.Len())
			k, e := reflect.New(t.Key()).Elem(), reflect.New(t.Elem()).Elem()
			for iter := v.MapRange(); iter.Next(); {
				k.SetIterKey(iter)
				e.SetIterValue(iter)
				entry := mapEntry{start: len(dst)}
				var err error
				if dst, err = key.encode(dst, k, depth); err != nil {
					return nil, err
				}
				entry.keyEnd = len(dst)
				if dst, err = elem.encode(dst, e, depth); err != nil {
					return nil, err
				}
				entry.end = len(dst)
				entries = append(entries, entry)
			}
			return sortEntries(dst, start, entries)
		},
		decode: func(r *reader, v reflect.Value, depth int) error {
			n, err := r.length()
			if n < 0 {
				return err
			}
			v.Set(reflect.MakeMapWithSize(t, n))
			k, e := reflect.New(t.Key()).Elem(), reflect.New(t.Elem()).Elem()
			for range n {
				if err := key.decode(r, k, depth); err != nil {
					return err
				}
				if err := elem.decode(r, e, depth); err != nil {
					return err
				}
				v.SetMapIndex(k, e)
				k.SetZero()
				e.SetZero()
			}
			if v.Len() != n {
				return errDuplicateKey
			}
			return nil
		},
	}
}

// A mapEntry locates an encoded key and its value in the output.
type mapEntry struct{ start, keyEnd, end int }

// sortEntries puts the entries, which fill dst[start:], in the order of their keys.
func sortEntries(dst []byte, start int, entries []mapEntry) ([]byte, error) {
	byKey := func(a, b mapEntry) int { return bytes.Compare(dst[a.start:a.keyEnd], dst[b.start:b.keyEnd]) }
	slices.SortFunc(entries, byKey)
	end := len(dst)
	for i, entry := range entries {
		if i > 0 && byKey(entries[i-1], entry) == 0 {
			return nil, errDuplicateKey
		}
		dst = append(dst, dst[entry.start:entry.end]...)
	}
	return append(dst[:start], dst[end:]...), nil
}
