package wire_test

import (
	"bytes"
	"encoding/binary"
	"errors"
	"math"
	"math/rand/v2"
	"reflect"
	"slices"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/penstock-go/penstock/internal/wire"
)

// record is a decoded record that owns its memory.
type record struct {
	time       int64
	key, value []byte
	headers    []kgo.RecordHeader
}

func decoded(r *wire.Record) record {
	return record{r.Time, bytes.Clone(r.Key), bytes.Clone(r.Value), wire.DecodeHeaders[kgo.RecordHeader](r.Headers)}
}

// field returns null, empty, compressible or random bytes.
func field(random *rand.Rand, most int) []byte {
	b := make([]byte, random.IntN(most))
	switch random.IntN(6) {
	case 0:
		return nil
	case 1:
		return b[:0]
	case 2:
		for i := range b {
			b[i] = byte(random.Uint32())
		}
	}
	return b
}

func randomRecords(random *rand.Rand, n, valueSize int) []record {
	records := make([]record, n)
	for i := range records {
		r := record{time: random.Int64N(1<<random.IntN(62)) - 1, key: field(random, 130), value: field(random, valueSize)}
		for range random.IntN(3) {
			r.headers = append(r.headers, kgo.RecordHeader{Key: string(field(random, 5)), Value: field(random, 70)})
		}
		records[i] = r
	}
	return records
}

func encodeWithKmsg(records []record, firstTime int64) (data []byte) {
	for i, r := range records {
		k := kmsg.Record{TimestampDelta64: r.time - firstTime, OffsetDelta: int32(2 * i), Key: r.key, Value: r.value}
		for _, h := range r.headers {
			k.Headers = append(k.Headers, kmsg.Header{Key: h.Key, Value: h.Value})
		}
		k.Length = int32(len(k.AppendTo(nil)) - 1)
		data = k.AppendTo(data)
	}
	return data
}

// decodeWithKmsg also checks what a broker would check of each batch.
func decodeWithKmsg(t *testing.T, batches []wire.Batch, limit int) (records []record) {
	t.Helper()
	for _, b := range batches {
		data, err := kgo.DefaultDecompressor().Decompress(b.Data, kgo.CompressionCodecType(b.Codec))
		if err != nil || b.Count == 0 || wire.HeaderSize+len(b.Data) > limit {
			t.Fatalf("batch of %d records and %d bytes, under a limit of %d: %v", b.Count, len(b.Data), limit, err)
		}
		latest := int64(math.MinInt64)
		for i := range b.Count {
			length, n := binary.Varint(data)
			var k kmsg.Record
			if err := k.ReadFrom(data[:n+int(length)]); err != nil || k.OffsetDelta != i {
				t.Fatalf("record %d has offset delta %d: %v", i, k.OffsetDelta, err)
			}
			data = data[n+int(length):]
			r := record{time: b.FirstTime + k.TimestampDelta64, key: k.Key, value: k.Value}
			for _, h := range k.Headers {
				r.headers = append(r.headers, kgo.RecordHeader{Key: h.Key, Value: h.Value})
			}
			records, latest = append(records, r), max(latest, r.time)
		}
		if len(data) > 0 || b.MaxTime != latest {
			t.Fatalf("%d bytes left over; MaxTime %d, want %d", len(data), b.MaxTime, latest)
		}
	}
	return records
}

func TestBuiltBatchesHoldTheirRecords(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 0))
	for _, limit := range []int{4000, 200_000, wire.DefaultLimit} {
		var (
			builder = wire.Builder{Limit: limit}
			want    []record
			batches []wire.Batch
		)
		// Large epochs leave pooled buffers behind, which no finished batch may share.
		for _, n := range []int{0, 1, 5, 2000, 3, 300, 300, 1, 40, 40} {
			for _, r := range randomRecords(random, n, 3000) {
				builder.Append(r.time, r.key, r.value, wire.EncodeHeaders(r.headers))
				want = append(want, r)
			}
			batches = append(batches, builder.Finish()...)
		}
		packed, err := wire.Pack(batches, limit)
		if err != nil || limit > 4000 && len(packed) >= len(batches) {
			t.Errorf("limit %d: Pack made %d batches of %d: %v", limit, len(packed), len(batches), err)
		}
		for name, batches := range map[string][]wire.Batch{"built": batches, "packed": packed} {
			var own []record
			err := wire.Each(batches, func(r *wire.Record) { own = append(own, decoded(r)) })
			if err != nil || !reflect.DeepEqual(own, want) {
				t.Errorf("limit %d: Each reads other records from the %s batches: %v", limit, name, err)
			}
			if !reflect.DeepEqual(decodeWithKmsg(t, batches, limit), want) {
				t.Errorf("limit %d: kmsg reads other records from the %s batches", limit, name)
			}
		}
	}
}

func TestLargestRecordFitsItsTopic(t *testing.T) {
	const limit = 20_000
	n := limit
	for wire.CheckSize(n, "t", limit) != nil {
		n--
	}
	b := wire.Builder{Limit: limit}
	b.Append(math.MaxInt64, nil, nil, nil)
	value := make([]byte, n)
	_, _ = rand.NewChaCha8([32]byte{}).Read(value)
	b.Append(0, value[:n/2], value[n/2:], nil)
	if got := decodeWithKmsg(t, b.Finish(), limit); len(got) != 2 || n < limit-128 {
		t.Errorf("%d records; the largest has %d bytes", len(got), n)
	}
}

func TestReaderReadsWhatKmsgWrites(t *testing.T) {
	want := randomRecords(rand.New(rand.NewPCG(2, 0)), 300, 300)
	for _, appendTime := range []bool{false, true} {
		var r wire.Reader
		r.Reset(wire.Batch{FirstOffset: 100, FirstTime: 5000, MaxTime: 7, AppendTime: appendTime, Count: 300, Data: encodeWithKmsg(want, 5000)})
		for i, want := range want {
			if appendTime {
				want.time = 7
			}
			var got wire.Record
			if !r.More() || r.Next(&got) != nil || got.Offset != int64(100+2*i) || !reflect.DeepEqual(decoded(&got), want) {
				t.Fatalf("record %d: got %+v, want %+v", i, got, want)
			}
		}
		if r.More() {
			t.Error("a record too many")
		}
	}
}

func TestTruncatedBatchIsMalformed(t *testing.T) {
	data := encodeWithKmsg(randomRecords(rand.New(rand.NewPCG(3, 0)), 3, 20), 0)
	for n := range data {
		if err := wire.Each([]wire.Batch{{Count: 3, Data: data[:n]}}, func(*wire.Record) {}); !errors.Is(err, wire.ErrMalformed) {
			t.Fatalf("%d of %d bytes: %v", n, len(data), err)
		}
	}
}

// Any bytes are either refused, or are records that can be written again.
func FuzzReader(f *testing.F) {
	for seed := range uint64(5) {
		f.Add(encodeWithKmsg(randomRecords(rand.New(rand.NewPCG(seed, 0)), 2, 20), 0))
	}
	f.Add([]byte{12, 0, 0, 0, 1, 1, 1}) // a negative number of headers
	f.Fuzz(func(t *testing.T, data []byte) {
		err := wire.Each([]wire.Batch{{Count: 2, Data: data}}, func(r *wire.Record) {
			var again record
			err := wire.Each([]wire.Batch{wire.Single(0, r)}, func(r *wire.Record) { again = decoded(r) })
			if err != nil || !reflect.DeepEqual(again, decoded(r)) {
				t.Errorf("%+v came back as %+v: %v", r, again, err)
			}
		})
		if err != nil && !errors.Is(err, wire.ErrMalformed) {
			t.Error(err)
		}
	})
}

func TestCutFirstUndoesPrepend(t *testing.T) {
	for _, n := range []int{0, 1, 63, 64} { // the count takes a second byte from 64
		own := slices.Repeat([]kgo.RecordHeader{{Key: "own"}}, n)
		h := wire.EncodeHeaders(own)
		more := h.Prepend(nil, "first", []byte("v"))
		if want := wire.EncodeHeaders(slices.Insert(own, 0, kgo.RecordHeader{Key: "first", Value: []byte("v")})); !bytes.Equal(more, want) {
			t.Errorf("Prepend to %d headers: got %q, want %q", n, more, want)
		}
		if value, others, found := more.CutFirst(nil, "first"); !found || string(value) != "v" || !reflect.DeepEqual(others, h) {
			t.Errorf("CutFirst before %d headers: %q, %q, %v", n, value, others, found)
		}
		if _, others, found := h.CutFirst(nil, "first"); found || !reflect.DeepEqual(others, h) {
			t.Errorf("CutFirst changed %d other headers", n)
		}
	}
}

func TestPartitionIsJavas(t *testing.T) {
	for key, hash := range map[string]int32{"21": -973932308, "abc": 479470107, "foobar": -790332482, "a-little-bit-long-string": -985981536} {
		if got := wire.Partition([]byte(key), math.MaxInt32); got != hash&math.MaxInt32 {
			t.Errorf("%q: got %d, want %d", key, got, hash&math.MaxInt32)
		}
	}
	random, reference := rand.New(rand.NewPCG(4, 0)), kgo.StickyKeyPartitioner(nil).ForTopic("t")
	for range 5000 {
		key, n := wire.NotNull(field(random, 40)), 1+random.IntN(1000)
		if got, want := wire.Partition(key, int32(n)), reference.Partition(&kgo.Record{Key: key}, n); int(got) != want {
			t.Fatalf("%q among %d: got %d, want %d", key, n, got, want)
		}
	}
}
