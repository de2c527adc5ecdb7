package postgres

import (
	"bytes"
	"database/sql/driver"
	"encoding/binary"
	"encoding/hex"
	"fmt"
	"math"
	"reflect"
	"strconv"
	"sync"
	"time"
	"unicode/utf8"

	"github.com/jackc/pgx/v5/pgtype"

	"github.com/penstock-go/penstock/processor"
)

// Values travel as text, which the server parses as whatever type the column
// has. That serves enums, domains and extensions' types without registering
// them. The exception is in binary.go.

// An encoder appends v to buf, which is not nil. It returns nil for NULL.
type encoder func(m *pgtype.Map, buf []byte, v reflect.Value) ([]byte, error)

// A pgtype.Map remembers its plans, so it serves one goroutine at a time.
var typeMaps = sync.Pool{New: func() any { return pgtype.NewMap() }}

func isBuiltIn(oid uint32) bool {
	_, ok := pgtype.NewMap().TypeForOID(oid)
	return ok
}

// encoderFor returns nil if no value of type t can be written as type oid.
func encoderFor(t reflect.Type, oid uint32) encoder {
	if e := plainEncoder(t, oid); e != nil {
		return e
	}
	if t.Kind() != reflect.Interface && pgtype.NewMap().PlanEncode(oid, pgtype.TextFormatCode, reflect.Zero(t).Interface()) == nil {
		return nil
	}
	return func(m *pgtype.Map, buf []byte, v reflect.Value) ([]byte, error) {
		return m.Encode(oid, pgtype.TextFormatCode, v.Interface(), buf)
	}
}

// plainEncoder serves the common types with no allocation. It also leaves it
// to the server to refuse 1.5 as an integer, which pgx would make 1.
func plainEncoder(t reflect.Type, oid uint32) encoder {
	switch zero := reflect.Zero(t); {
	case t.Kind() == reflect.String && oid == pgtype.ByteaOID && !t.Implements(reflect.TypeFor[driver.Valuer]()):
		// As text, its backslashes would be escapes.
		return plain(func(buf []byte, v reflect.Value) []byte {
			return hex.AppendEncode(append(buf, `\x`...), []byte(v.String()))
		})
	case t == reflect.TypeFor[time.Time]() && oid == pgtype.TimestamptzOID:
		return encodeTime
	case t.Kind() == reflect.Pointer:
		return orNull(plainEncoder(t.Elem(), oid))
	case mayEncodeItself(t):
		return nil
	case t.Kind() == reflect.String:
		return plain(func(buf []byte, v reflect.Value) []byte { return append(buf, v.String()...) })
	case t.Kind() == reflect.Bool:
		return plain(func(buf []byte, v reflect.Value) []byte { return strconv.AppendBool(buf, v.Bool()) })
	case zero.CanInt():
		return plain(func(buf []byte, v reflect.Value) []byte { return strconv.AppendInt(buf, v.Int(), 10) })
	case zero.CanUint():
		return plain(func(buf []byte, v reflect.Value) []byte { return strconv.AppendUint(buf, v.Uint(), 10) })
	case zero.CanFloat():
		bits := t.Bits()
		if oid == pgtype.Float8OID {
			bits = 64 // a float32 widens exactly
		}
		return plain(func(buf []byte, v reflect.Value) []byte { return strconv.AppendFloat(buf, v.Float(), 'f', -1, bits) })
	}
	return nil
}

func mayEncodeItself(t reflect.Type) bool {
	return t.Kind() == reflect.Interface || reflect.PointerTo(t).NumMethod() > 0
}

func plain(f func([]byte, reflect.Value) []byte) encoder {
	return func(_ *pgtype.Map, buf []byte, v reflect.Value) ([]byte, error) { return f(buf, v), nil }
}

// orNull returns the encoder of a pointer, if there is one of what it points to.
func orNull(elem encoder) encoder {
	if elem == nil {
		return nil
	}
	return func(m *pgtype.Map, buf []byte, v reflect.Value) ([]byte, error) {
		if v.IsNil() {
			return nil, nil
		}
		return elem(m, buf, v.Elem())
	}
}

func encodeTime(m *pgtype.Map, buf []byte, v reflect.Value) ([]byte, error) {
	t, _ := reflect.TypeAssert[time.Time](v)
	if t = t.UTC(); t.Year() < 1 { // written with "BC"
		return m.Encode(pgtype.TimestamptzOID, pgtype.TextFormatCode, t, buf)
	}
	// The server would round; pgx truncates.
	return t.Add(-time.Duration(t.Nanosecond()%1000)).AppendFormat(buf, time.RFC3339Nano), nil
}

// A rowEncoder encodes the struct that it holds, one column at a time.
type rowEncoder[T any] struct {
	row     T
	columns []column
	fields  []reflect.Value // of row
	types   *pgtype.Map
}

func newRowEncoder[T any](columns []column, types *pgtype.Map) *rowEncoder[T] {
	e := &rowEncoder[T]{columns: columns, types: types}
	for _, c := range columns {
		e.fields = append(e.fields, reflect.ValueOf(&e.row).Elem().FieldByIndex(c.field))
	}
	return e
}

// append appends column i to buf, unless it is NULL.
func (e *rowEncoder[T]) append(buf []byte, i int) (_ []byte, null bool, _ error) {
	c := &e.columns[i]
	out, err := c.encode(e.types, buf, e.fields[i])
	switch {
	case err != nil:
		// The text of err quotes the value.
		return nil, false, &fault{text: fmt.Sprintf("column %q can't hold this %v", c.name, c.goType), detail: err.Error(), cause: err, transient: processor.IsTransient(err)}
	case out == nil:
		return buf, true, nil
	case c.binary:
		return out, false, nil
	}
	// The server would say the same, but only after a search for the row.
	if text := out[len(buf):]; bytes.IndexByte(text, 0) >= 0 {
		return nil, false, fmt.Errorf("column %q can't hold text with a NUL", c.name)
	} else if !utf8.Valid(text) {
		return nil, false, fmt.Errorf("column %q can't hold text that is not valid UTF-8", c.name)
	}
	return out, false, nil
}

const nullLength = math.MaxUint32

// appendSized puts the length first, as arrays and binary COPY want it.
func (e *rowEncoder[T]) appendSized(buf []byte, i int) (_ []byte, null bool, err error) {
	start := len(buf)
	buf, null, err = e.append(binary.BigEndian.AppendUint32(buf, nullLength), i)
	if err == nil && !null {
		binary.BigEndian.PutUint32(buf[start:], uint32(len(buf)-start-4))
	}
	return buf, null, err
}

// withRoom makes room for n rows once the first few have shown their size.
func withRoom(buf []byte, done, n int) []byte {
	const sample, limit = 16, 4 << 20
	if done != sample {
		return buf
	}
	return append(make([]byte, 0, max(len(buf), min(len(buf)/sample*n*9/8, limit))), buf...)
}
