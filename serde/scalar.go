package serde

import (
	"encoding/binary"
	"fmt"
	"math"
	"reflect"
)

// scalarFor returns a codec with no framing if T is a string, a byte slice, a
// boolean or a number, and has no marshaler.
func scalarFor[T any]() (Codec[T], bool) {
	for _, simple := range []any{String, Bytes, Int32, Int64, Float64, Bool} {
		if c, ok := simple.(Codec[T]); ok {
			return c, true
		}
	}
	t := reflect.TypeFor[T]()
	name, width := scalarFormat(t)
	if name == "" || hasMarshaler(t) {
		return nil, false
	}
	return scalarCodec[T]{name, width}, true
}

// scalarFormat names the format of a scalar type, with a number's width in
// bytes. The name is empty for any other type.
func scalarFormat(t reflect.Type) (name string, width int) {
	switch kind := t.Kind(); {
	case kind == reflect.Int:
		return "int64", 8
	case kind == reflect.Uint, kind == reflect.Uintptr:
		return "uint64", 8
	case kind >= reflect.Int8 && kind <= reflect.Float64:
		return kind.String(), t.Bits() / 8
	case kind == reflect.String, kind == reflect.Bool:
		return kind.String(), 0
	case kind == reflect.Slice && isByte(t.Elem()):
		return "bytes", 0
	default:
		return "", 0
	}
}

func isByte(t reflect.Type) bool { return t.Kind() == reflect.Uint8 && !hasMarshaler(t) }

type scalarCodec[T any] struct {
	name  string
	width int
}

func (c scalarCodec[T]) ID() string { return c.name }

func (c scalarCodec[T]) Append(dst []byte, value T) ([]byte, error) {
	var bits uint64
	switch v := reflect.ValueOf(&value).Elem(); {
	case v.CanInt():
		bits = uint64(v.Int())
	case v.CanUint():
		bits = v.Uint()
	case v.CanFloat():
		bits = floatBits(v.Float(), c.width)
	case v.Kind() == reflect.Bool:
		return boolCodec{}.Append(dst, v.Bool())
	case v.Kind() == reflect.String:
		return append(dst, v.String()...), nil
	default:
		return append(dst, v.Bytes()...), nil
	}
	var word [8]byte
	binary.BigEndian.PutUint64(word[:], bits)
	return append(dst, word[8-c.width:]...), nil
}

func (c scalarCodec[T]) Decode(src []byte) (value T, err error) {
	switch v := reflect.ValueOf(&value).Elem(); v.Kind() {
	case reflect.Bool:
		var b bool
		b, err = boolCodec{}.Decode(src)
		v.SetBool(b)
	case reflect.String:
		v.SetString(string(src))
	case reflect.Slice:
		v.SetBytes(append([]byte{}, src...))
	default:
		err = c.decodeNumber(src, v)
	}
	return value, err
}

func (c scalarCodec[T]) decodeNumber(src []byte, v reflect.Value) error {
	if len(src) != c.width {
		return lengthError(c.name, c.width, src)
	}
	var word [8]byte
	copy(word[8-c.width:], src)
	bits := binary.BigEndian.Uint64(word[:])
	unused := 64 - 8*c.width
	switch signed := int64(bits<<unused) >> unused; {
	case v.CanFloat():
		v.SetFloat(floatFromBits(bits, c.width))
	case v.CanInt() && !v.OverflowInt(signed):
		v.SetInt(signed)
	case v.CanUint() && !v.OverflowUint(bits):
		v.SetUint(bits)
	default:
		return fmt.Errorf("decode %s: number out of range for %v on this platform", c.name, reflect.TypeFor[T]())
	}
	return nil
}

// floatBits returns f as IEEE 754 of four or eight bytes, with one form of NaN.
func floatBits(f float64, width int) uint64 {
	const javaFloatNaN = 0x7fc00000
	switch {
	case width == 8:
		return canonicalBits(f)
	case math.IsNaN(f):
		return javaFloatNaN
	default:
		return uint64(math.Float32bits(float32(f)))
	}
}

func floatFromBits(bits uint64, width int) float64 {
	if width == 8 {
		return math.Float64frombits(bits)
	}
	return float64(math.Float32frombits(uint32(bits)))
}
