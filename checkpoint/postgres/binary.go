package postgres

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"math"
	"reflect"
	"slices"
	"time"

	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgtype"

	"github.com/penstock-go/penstock/processor"
)

// COPY is so quick that parsing text shows in its time. So an Append whose
// columns all have common types uses the binary format.

// binaryHeader is the signature, no flags and no extension.
const binaryHeader = "PGCOPY\n\xff\r\n\x00" + "\x00\x00\x00\x00" + "\x00\x00\x00\x00"

// errNeedsText is for a value that the server had better judge as text.
var errNeedsText = errors.New("no binary form")

// inBinary returns t with binary encoders, or nil unless each column has one.
func inBinary(t table) *table {
	t.row, t.binary, t.sql.copy = slices.Clone(t.row), true, t.sql.copy+" (FORMAT binary)"
	for i := range t.row {
		c := &t.row[i]
		switch text := c.encode; {
		case c.isEnum, c.oid == pgtype.TextOID, c.oid == pgtype.VarcharOID, c.oid == pgtype.BPCharOID, c.oid == pgtype.JSONOID:
			// The formats are the same.
		case c.oid == pgtype.JSONBOID:
			c.encode = func(m *pgtype.Map, buf []byte, v reflect.Value) ([]byte, error) {
				const version = 1
				return text(m, append(buf, version), v)
			}
		case c.oid == pgtype.NumericOID:
			c.binary, c.encode = true, func(m *pgtype.Map, buf []byte, v reflect.Value) ([]byte, error) {
				out, err := text(m, buf, v)
				if out == nil || err != nil {
					return nil, err
				}
				return appendNumeric(buf, out[len(buf):])
			}
		default:
			if c.binary, c.encode = true, binaryEncoder(c.goType, c.oid); c.encode == nil {
				return nil
			}
		}
	}
	return &t
}

func binaryEncoder(t reflect.Type, oid uint32) encoder {
	intSize := map[uint32]int{pgtype.Int2OID: 2, pgtype.Int4OID: 4, pgtype.Int8OID: 8}[oid]
	switch {
	case t.Kind() == reflect.Pointer:
		return orNull(binaryEncoder(t.Elem(), oid))
	case t == reflect.TypeFor[time.Time]() && (oid == pgtype.TimestamptzOID || oid == pgtype.TimestampOID):
		return func(_ *pgtype.Map, buf []byte, v reflect.Value) ([]byte, error) {
			t, _ := reflect.TypeAssert[time.Time](v)
			return appendTime(buf, t, oid == pgtype.TimestampOID)
		}
	case mayEncodeItself(t):
		return nil
	case reflect.Zero(t).CanInt() && intSize > 0:
		unused := 64 - 8*intSize
		return func(_ *pgtype.Map, buf []byte, v reflect.Value) ([]byte, error) {
			n := v.Int()
			if n<<unused>>unused != n {
				return nil, errNeedsText
			}
			return binary.BigEndian.AppendUint64(buf, uint64(n<<unused))[:len(buf)+intSize], nil
		}
	case reflect.Zero(t).CanFloat() && oid == pgtype.Float8OID:
		return plain(func(buf []byte, v reflect.Value) []byte {
			return binary.BigEndian.AppendUint64(buf, math.Float64bits(v.Float()))
		})
	case t.Kind() == reflect.Bool && oid == pgtype.BoolOID,
		t.Kind() == reflect.Float32 && oid == pgtype.Float4OID,
		t == reflect.TypeFor[[]byte]() && oid == pgtype.ByteaOID,
		t == reflect.TypeFor[[16]byte]() && oid == pgtype.UUIDOID:
		return func(m *pgtype.Map, buf []byte, v reflect.Value) ([]byte, error) {
			return m.Encode(oid, pgtype.BinaryFormatCode, v.Interface(), buf)
		}
	}
	return nil
}

// appendTime gives microseconds since 2000. The server checks the range exactly;
// we only keep the number from wrapping round.
func appendTime(buf []byte, t time.Time, wallClock bool) ([]byte, error) {
	const year2000, limit = 946_684_800, math.MaxInt64/1_000_000 - 1
	seconds := t.Unix() - year2000
	if wallClock {
		_, offset := t.Zone()
		seconds += int64(offset)
	}
	if seconds < -limit || seconds > limit {
		return nil, errNeedsText
	}
	return binary.BigEndian.AppendUint64(buf, uint64(seconds*1e6+int64(t.Nanosecond()/1e3))), nil
}

// appendNumeric converts a plain decimal, which may lie in buf's spare room, to
// digits of base 10,000.
func appendNumeric(buf, text []byte) ([]byte, error) {
	var sign uint16
	if unsigned, negative := bytes.CutPrefix(text, []byte("-")); negative {
		sign, text = 0x4000, unsigned
	}
	whole, fraction, _ := bytes.Cut(text, []byte("."))
	var digits [32]uint16
	before := (len(whole) + 3) / 4
	count := before + (len(fraction)+3)/4
	if len(whole) == 0 || count > len(digits) {
		return nil, errNeedsText
	}
	place := 4*before - len(whole)
	for _, part := range [][]byte{whole, fraction} {
		for _, b := range part {
			if b < '0' || b > '9' {
				return nil, errNeedsText
			}
			digits[place/4] += uint16(b-'0') * [...]uint16{1000, 100, 10, 1}[place%4]
			place++
		}
	}
	for _, word := range [...]uint16{uint16(count), uint16(before - 1), sign, uint16(len(fraction))} {
		buf = binary.BigEndian.AppendUint16(buf, word)
	}
	for _, digit := range digits[:count] {
		buf = binary.BigEndian.AppendUint16(buf, digit)
	}
	return buf, nil
}

func appendBinaryRow[Row any](buf []byte, e *rowEncoder[Row]) (_ []byte, err error) {
	buf = binary.BigEndian.AppendUint16(buf, uint16(len(e.columns)))
	for c := range e.columns {
		if buf, _, err = e.appendSized(buf, c); err != nil {
			return nil, err
		}
	}
	return buf, nil
}

// pinTypes makes sure that the columns still have the types that w was rendered
// for: the server would read a bigint's bytes as a float without complaint.
// Describing a query locks the table against ALTER, and needs no permission.
func (tx *transaction) pinTypes(ctx context.Context, w *write) error {
	description, err := tx.wire().Prepare(ctx, "", "SELECT "+names(w.table.row)+" FROM "+w.table.name, nil)
	if err != nil {
		return tx.classify(err)
	}
	if slices.EqualFunc(description.Fields, w.table.row, func(f pgconn.FieldDescription, c column) bool { return f.DataTypeOID == c.oid }) {
		return nil
	}
	if err := w.sink.describe(ctx, tx); err != nil {
		return err
	}
	return processor.Transient(errors.New("a column's type was altered, so the rows have to be made again"))
}
