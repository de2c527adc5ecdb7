package serde_test

import (
	"encoding/json"
	"testing"

	"github.com/penstock-go/penstock/serde"
)

type order struct {
	ID       string  `json:"id"`
	Customer string  `json:"customer"`
	Cents    int64   `json:"cents"`
	Price    float64 `json:"price"`
	Millis   int64   `json:"ts"`
	Paid     bool    `json:"paid"`
}

// standardJSON is the baseline for [serde.JSON].
type standardJSON struct{}

func (standardJSON) Append(dst []byte, v order) ([]byte, error) {
	b, err := json.Marshal(&v)
	return append(dst, b...), err
}

func (standardJSON) Decode(src []byte) (order, error) {
	var v order
	err := json.Unmarshal(src, &v)
	return v, err
}

func BenchmarkCodecs(b *testing.B) {
	o := order{"order-1234567", "customer-991", 129900, 12.5, 1700000000000, true}
	benchmark(b, "String", serde.String, o.ID)
	benchmark(b, "Bytes", serde.Bytes, []byte(o.ID))
	benchmark(b, "Int32", serde.Int32, 1)
	benchmark(b, "Int64", serde.Int64, 1)
	benchmark(b, "Float64", serde.Float64, 1)
	benchmark(b, "Bool", serde.Bool, true)
	benchmark(b, "ForInt", mustFor[int](b), 1)
	benchmark(b, "ForStruct", mustFor[order](b), o)
	benchmark(b, "JSON", serde.JSON[order](), o)
	benchmark(b, "StandardJSON", standardJSON{}, o)
}

func benchmark[T any](b *testing.B, name string, c serde.Codec[T], v T) {
	b.Helper()
	src := encode(b, c, v)
	b.Run(name+"/Append", func(b *testing.B) {
		b.ReportAllocs()
		dst := make([]byte, 0, 256)
		for b.Loop() {
			if _, err := c.Append(dst, v); err != nil {
				b.Fatal(err)
			}
		}
		b.ReportMetric(float64(len(src)), "bytes")
	})
	b.Run(name+"/Decode", func(b *testing.B) {
		b.ReportAllocs()
		for b.Loop() {
			if _, err := c.Decode(src); err != nil {
				b.Fatal(err)
			}
		}
	})
}
