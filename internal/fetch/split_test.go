package fetch

import (
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/penstock-go/penstock/internal/wire"
)

// logBatch encodes a batch that spans first to last and has a record for each
// key. Producer zero writes outside transactions.
func logBatch(producer, first, last int64, attributes int16, keys ...string) []byte {
	if producer > 0 {
		attributes |= wire.TransactionalBit
	}
	b := kmsg.RecordBatch{FirstOffset: first, Magic: 2, Attributes: attributes, LastOffsetDelta: int32(last - first), ProducerID: producer, NumRecords: int32(len(keys))}
	for i, key := range keys {
		r := kmsg.Record{OffsetDelta: int32(i), Key: []byte(key)}
		r.Length = int32(len(r.AppendTo(nil)) - 1)
		b.Records = r.AppendTo(b.Records)
	}
	b.Length = int32(49 + len(b.Records))
	raw := b.AppendTo(nil)
	binary.BigEndian.PutUint32(raw[17:], crc32.Checksum(raw[21:], crc32.MakeTable(crc32.Castagnoli)))
	return raw
}

func TestSplit(t *testing.T) {
	data := func(producer, first int64, keys ...string) []byte {
		return logBatch(producer, first, first+int64(len(keys))-1, 0, keys...)
	}
	abort := func(producer, at int64) []byte {
		return logBatch(producer, at, at, wire.ControlBit, "\x00\x00\x00\x00")
	}
	commit := func(producer, at int64) []byte {
		return logBatch(producer, at, at, wire.ControlBit, "\x00\x00\x00\x01")
	}
	with := func(raw []byte, at int, b byte) []byte { raw[at] = b; return raw }

	for name, c := range map[string]struct {
		log     [][]byte
		offset  int64
		aborted [][2]int64 // producer, first offset
		want    string     // each chunk's records, then its end
		err     string
	}{
		"nothing":             {},
		"plain":               {log: [][]byte{data(0, 0, "a", "b"), data(0, 2, "c")}, want: "a@0 b@1 |2 c@2 |3"},
		"before the offset":   {log: [][]byte{data(0, 0, "a"), data(0, 1, "b", "c")}, offset: 2, want: "b@1 c@2 |3"},
		"ends in a marker":    {log: [][]byte{data(1, 0, "a"), commit(1, 1)}, want: "a@0 |2"},
		"only a marker":       {log: [][]byte{commit(1, 5)}, offset: 5, want: "|6"},
		"only aborted":        {log: [][]byte{data(1, 4, "x"), data(1, 5, "x")}, offset: 4, aborted: [][2]int64{{1, 2}}, want: "|6"},
		"abort, then commit":  {log: [][]byte{data(1, 0, "x"), abort(1, 1), data(1, 2, "a"), commit(1, 3)}, aborted: [][2]int64{{1, 0}}, want: "|2 a@2 |4"},
		"commit, then abort":  {log: [][]byte{data(1, 0, "a"), commit(1, 1), data(1, 2, "x"), abort(1, 3)}, aborted: [][2]int64{{1, 2}}, want: "a@0 |4"},
		"emptied batch":       {log: [][]byte{logBatch(0, 0, 4, 0), logBatch(0, 5, 9, 0, "a")}, want: "|5 a@5 |10"},
		"emptied marker":      {log: [][]byte{logBatch(1, 0, 0, wire.ControlBit), data(1, 1, "a")}, want: "|1 a@1 |2"},
		"tail cut in records": {log: [][]byte{data(0, 0, "a"), data(0, 1, "b")[:64]}, want: "a@0 |1"},
		"tail cut in length":  {log: [][]byte{data(0, 0, "a"), data(0, 1, "b")[:10]}, want: "a@0 |1"},
		"bad checksum":        {log: [][]byte{data(0, 0, "a"), with(data(0, 1, "b"), 66, 'c'), data(0, 2, "d")}, want: "a@0 |1", err: "checksum"},
		"short length":        {log: [][]byte{with(data(0, 0, "a"), 11, 2)}, err: "malformed"},
		"old format":          {log: [][]byte{with(data(0, 0, "a"), 16, 1)}, err: "message format 1"},
		"interleaved, listed out of order": {
			log: [][]byte{
				data(1, 0, "x"), data(2, 1, "a"), data(0, 2, "b"), data(3, 3, "x"), commit(2, 4), data(1, 5, "x"), abort(1, 6),
				data(1, 7, "x"), abort(3, 8), data(3, 9, "c"), abort(1, 10), data(1, 11, "d"),
			},
			aborted: [][2]int64{{1, 7}, {3, 3}, {1, 0}}, want: "|1 a@1 |2 b@2 |9 c@9 |11 d@11 |12",
		},
	} {
		t.Run(name, func(t *testing.T) {
			var aborted []abortedTransaction
			for _, a := range c.aborted {
				aborted = append(aborted, abortedTransaction{ProducerID: a[0], FirstOffset: a[1]})
			}
			chunks, err := split(slices.Concat(c.log...), c.offset, aborted)
			if (err == nil) != (c.err == "") || !strings.Contains(fmt.Sprint(err), c.err) {
				t.Errorf("error %v, want %q", err, c.err)
			}
			var got []string
			for _, chunk := range chunks {
				if err := wire.Each([]wire.Batch{chunk.Batch}, func(r *wire.Record) { got = append(got, fmt.Sprintf("%s@%d", r.Key, r.Offset)) }); err != nil {
					t.Fatal(err)
				}
				got = append(got, fmt.Sprint("|", chunk.NextOffset))
			}
			if text := strings.Join(got, " "); text != c.want {
				t.Errorf("got %q, want %q", text, c.want)
			}
		})
	}
}
