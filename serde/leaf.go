package serde

import (
	"encoding/binary"
	"errors"
	"math/bits"
	"reflect"
	"time"
)

// leafNode returns the node for a type that needs no other node.
func leafNode(t reflect.Type) (node, bool) {
	switch kind := t.Kind(); {
	case kind == reflect.Bool:
		return node{encodeBool, decodeBool}, true
	case kind >= reflect.Int && kind <= reflect.Int64:
		return node{encodeInt, decodeInt}, true
	case kind >= reflect.Uint && kind <= reflect.Uintptr:
		return node{encodeUint, decodeUint}, true
	case kind == reflect.Float32, kind == reflect.Float64:
		return floatNode(t.Bits() / 8), true
	case kind == reflect.String:
		return node{encodeString, decodeString}, true
	case kind == reflect.Slice && isByte(t.Elem()):
		return node{encodeBytes, decodeBytes}, true
	case kind == reflect.Array && isByte(t.Elem()):
		return node{encodeByteArray, decodeByteArray}, true
	default:
		return node{}, false
	}
}

func encodeBool(dst []byte, v reflect.Value, _ int) ([]byte, error) {
	return boolCodec{}.Append(dst, v.Bool())
}

func decodeBool(r *reader, v reflect.Value, _ int) error {
	b, err := r.flag()
	v.SetBool(b)
	return err
}

func encodeInt(dst []byte, v reflect.Value, _ int) ([]byte, error) {
	return binary.AppendVarint(dst, v.Int()), nil
}

func decodeInt(r *reader, v reflect.Value, _ int) error {
	x, err := r.varint()
	if v.OverflowInt(x) {
		return errRange
	}
	v.SetInt(x)
	return err
}

func encodeUint(dst []byte, v reflect.Value, _ int) ([]byte, error) {
	return binary.AppendUvarint(dst, v.Uint()), nil
}

func decodeUint(r *reader, v reflect.Value, _ int) error {
	x, err := r.uvarint()
	if v.OverflowUint(x) {
		return errRange
	}
	v.SetUint(x)
	return err
}

func floatNode(width int) node {
	unused := 64 - 8*width
	return node{
		encode: func(dst []byte, v reflect.Value, _ int) ([]byte, error) {
			return binary.AppendUvarint(dst, bits.ReverseBytes64(floatBits(v.Float(), width)<<unused)), nil
		},
		decode: func(r *reader, v reflect.Value, _ int) error {
			x, err := r.uvarint()
			if bits.LeadingZeros64(x) < unused {
				return errRange
			}
			v.SetFloat(floatFromBits(bits.ReverseBytes64(x)>>unused, width))
			return err
		},
	}
}

func encodeString(dst []byte, v reflect.Value, _ int) ([]byte, error) {
	s := v.String()
	return append(binary.AppendUvarint(dst, uint64(len(s))), s...), nil
}

func decodeString(r *reader, v reflect.Value, _ int) error {
	n, err := r.uvarint()
	if err != nil {
		return err
	}
	b, err := r.bytes(n)
	v.SetString(string(b))
	return err
}

func encodeBytes(dst []byte, v reflect.Value, _ int) ([]byte, error) {
	if v.IsNil() {
		return append(dst, 0), nil
	}
	return appendBlob(dst, v.Bytes()), nil
}

func decodeBytes(r *reader, v reflect.Value, _ int) error {
	b, err := r.blob()
	v.SetBytes(b)
	return err
}

func encodeByteArray(dst []byte, v reflect.Value, _ int) ([]byte, error) {
	if v.IsZero() {
		return append(dst, 0), nil
	}
	return append(append(dst, 1), v.Bytes()...), nil
}

func decodeByteArray(r *reader, v reflect.Value, _ int) error {
	if present, err := r.flag(); !present {
		return err
	}
	b, err := r.bytes(uint64(v.Len()))
	copy(v.Bytes(), b)
	return err
}

var timeType = reflect.TypeFor[time.Time]()

// An offsetRule says whether a time keeps its offset from UTC.
type offsetRule bool

const (
	dropOffsets offsetRule = false
	keepOffsets offsetRule = true
)

// timeNode stands in for time.Time's own marshaler, which gives one instant
// different bytes in different zones, and decodes by the host's zone.
func timeNode(rule offsetRule) node {
	return node{
		encode: func(dst []byte, v reflect.Value, _ int) ([]byte, error) {
			t := addressAs[*time.Time](v)
			var offset int
			if rule == keepOffsets {
				_, offset = t.Zone()
			}
			if t.IsZero() && offset == 0 {
				return append(dst, 0), nil
			}
			dst = binary.AppendVarint(append(dst, 1), t.Unix())
			dst = binary.AppendUvarint(dst, uint64(t.Nanosecond()))
			return binary.AppendVarint(dst, int64(offset)), nil
		},
		decode: decodeTime,
	}
}

func decodeTime(r *reader, v reflect.Value, _ int) error {
	if present, err := r.flag(); !present {
		return err
	}
	seconds, secondsErr := r.varint()
	nanos, nanosErr := r.uvarint()
	offset, offsetErr := r.varint()
	if secondsErr != nil || nanosErr != nil || offsetErr != nil || nanos >= uint64(time.Second) {
		return errors.New("invalid time")
	}
	zone := time.UTC
	if offset != 0 {
		zone = time.FixedZone("", int(offset))
	}
	*addressAs[*time.Time](v) = time.Unix(seconds, int64(nanos)).In(zone)
	return nil
}

// addressAs returns the address of v as a P, which the caller knows it to be.
func addressAs[P any](v reflect.Value) P {
	p, _ := reflect.TypeAssert[P](v.Addr())
	return p
}
