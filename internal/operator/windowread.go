package operator

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/penstock-go/penstock/internal/cache"
	"github.com/penstock-go/penstock/internal/wire"
	"github.com/penstock-go/penstock/serde"
)

// LastInstant is the end of the year 9999, in which the last window may start.
const LastInstant = 253402300799999

// AppendBounds appends a window to an encoded key, as Kafka Streams does.
func (w Windows) AppendBounds(key []byte, start, end int64) []byte {
	if w.Kind == Sessions {
		key = binary.BigEndian.AppendUint64(key, uint64(end))
	}
	return binary.BigEndian.AppendUint64(key, uint64(start))
}

// CutBounds undoes AppendBounds.
func (w Windows) CutBounds(windowed []byte) (key []byte, start, end int64) {
	n := len(windowed) - 8
	start = int64(binary.BigEndian.Uint64(windowed[n:]))
	if w.Kind == Sessions {
		return windowed[:n-8], start, int64(binary.BigEndian.Uint64(windowed[n-8:]))
	}
	return windowed[:n], start, start + w.Size
}

// Holds reports whether the keys, less their suffix, were encoded in that format.
func (k RawKeys) Holds(format string) bool {
	return k.Format == format || k.Suffix > 0 && strings.HasPrefix(k.Format, format+" in hopping(")
}

// WindowEntries is a [WindowReader] of any type.
type WindowEntries interface{ Spread() bool }

// WindowReader finds the open windows in the committed entries of a [WindowStore].
type WindowReader[A any] struct {
	Windows
	Codec serde.Codec[A]
	// Merge and Copies are as in [Window].
	Merge  func(A, A) A
	Copies serde.Codec[A]
}

// Spread reports whether a window is made from several entries.
func (w *WindowReader[A]) Spread() bool { return w.sliced(w.Merge != nil) }

// KeyOf returns the key that an entry belongs to, and begins with.
func (w *WindowReader[A]) KeyOf(stored []byte) []byte {
	if w.Spread() {
		stored = stored[:len(stored)-1]
	}
	if w.Kind == Hopping {
		stored, _ = unnumbered(stored)
	}
	return stored
}

// Find returns copies of some of a key's entries. Among them are all that make
// up its windows with starts from first to last.
func (w *WindowReader[A]) Find(b cache.Backend, key []byte, first, last int64) (found []wire.Record, err error) {
	seen := 0
	keep := func(r *wire.Record) {
		if seen++; bytes.Equal(w.KeyOf(r.Key), key) {
			found = append(found, r.Clone())
		}
	}
	if w.Kind != Hopping {
		err = b.Get(key, keep)
		return found, err
	}
	kinds := [][]byte{nil}
	if first, last = floorDiv(first-1, w.Advance)+1, floorDiv(last, w.Advance); w.Spread() {
		kinds, first, last = [][]byte{{slice}, {head}, {extra}, {page}}, math.MinInt32, LastInstant
	}
	get := func(first, last int64) {
		for i := first; i <= last; i++ {
			for _, kind := range kinds {
				if err == nil {
					err = b.Get(append(numbered(nil, key, i), kind...), keep)
				}
			}
		}
	}
	if last-first < 16 {
		get(first, last)
		return found, err
	}
	const few = 256
	if err = b.Scan(key, after(key), few, keep); seen < few || err != nil {
		return found, err
	}
	// Longer keys that begin alike lie among these entries. All but the least numbers
	// start with a byte that no ASCII text has, which leaves most of those out.
	found = nil
	if get(max(first, -64), min(last, 63)); err == nil {
		err = b.Scan(append(slices.Clip(key), 0x80), after(key), math.MaxInt, keep)
	}
	return found, err
}

// after returns the least key above all that begin with prefix, or nil.
func after(prefix []byte) []byte {
	for n := len(prefix); n > 0; n-- {
		if prefix[n-1] != 0xff {
			return append(slices.Clone(prefix[:n-1]), prefix[n-1]+1)
		}
	}
	return nil
}

// Each passes visit the windows that entries make up. If windows are spread,
// these must be all the entries of one key.
func (w *WindowReader[A]) Each(entries []wire.Record, visit func(key []byte, start, end int64, item cache.Item[A])) error {
	if w.Spread() {
		return w.eachSliced(entries, visit)
	}
	for _, e := range entries {
		if w.Kind == Hopping {
			acc, err := decodeStored(w.Codec, e)
			if err != nil {
				return err
			}
			key, i := unnumbered(e.Key)
			visit(key, i*w.Advance, i*w.Advance+w.Size, cache.Item[A]{Value: acc, Time: e.Time})
			continue
		}
		ps, err := decodeStored(panesCodec[A]{w.Codec}, e)
		if err != nil {
			return err
		}
		for _, p := range ps.list {
			if p.flags&(filled|closed) == filled {
				visit(e.Key, p.start, p.end, p.Item)
			}
		}
	}
	return nil
}

// eachSliced closes the windows of a copy, one after another.
func (w *WindowReader[A]) eachSliced(entries []wire.Record, visit func(key []byte, start, end int64, item cache.Item[A])) error {
	s := &sliced[[]byte, A, A]{
		Windows: w.Windows, Merge: w.Merge, Codec: w.Codec, Copies: w.Copies, n: w.Size / w.Advance,
		table: cache.NewTable(&cache.Set{}, "", sliceCodec[A]{w.Codec}, nil, nil), copyAcc: copier(w.Copies), wake: func(int64, []byte) {},
	}
	var (
		key   []byte
		heads []int64
	)
	for _, e := range entries {
		acc, err := decodeStored(sliceCodec[A]{w.Codec}, e)
		if err != nil {
			return err
		}
		s.table.Put(e.Key, cache.Item[sliceEntry[A]]{Value: acc})
		if end := len(e.Key) - 1; e.Key[end] == head {
			var i int64
			key, i = unnumbered(e.Key[:end])
			heads = append(heads, i)
		}
	}
	slices.Sort(heads)
	for _, i := range heads {
		for result, due := s.result(key, i); due && s.err == nil; result, due = s.result(key, i) {
			if start := i * w.Advance; result.ok && i >= 0 {
				visit(key, start, start+w.Size, cache.Item[A]{Value: result.acc, Time: start + w.Size - 1})
			}
			i++
		}
	}
	return s.err
}

func decodeStored[V any](codec serde.Codec[V], e wire.Record) (V, error) {
	v, err := codec.Decode(e.Value)
	if err != nil {
		err = fmt.Errorf("decode a stored value: %w", err)
	}
	return v, err
}
