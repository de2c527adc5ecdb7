package bytemap_test

import (
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/penstock-go/penstock/internal/bytemap"
)

// randomKey is empty, short or long, and often a prefix of another.
func randomKey(random *rand.Rand) []byte {
	key := make([]byte, random.IntN([]int{4, 12, 20, 300}[random.IntN(4)]))
	for i := max(0, len(key)-5); i < len(key); i++ {
		key[i] = []byte{0, 'a', 0xff}[random.IntN(3)]
	}
	return key
}

func TestMapMatchesAModel(t *testing.T) {
	for seed := range uint64(3) {
		var (
			random = rand.New(rand.NewPCG(seed, 0))
			m      bytemap.Map[string] // each value is its key
			keys   []string            // in order of insertion
		)
		for step := range 6000 {
			key := randomKey(random)
			at := slices.Index(keys, string(key))
			switch op := random.IntN(2000); {
			case op < 1300:
				i, added := m.Insert(key)
				if added != (at < 0) || added && (int(i) != len(keys) || m.At(i).Value != "" || m.At(i).Tag != 0) || !added && int(i) != at {
					t.Fatalf("seed %d step %d: Insert(%q) = %d, %v; it was at %d", seed, step, key, i, added, at)
				}
				if added {
					keys = append(keys, string(key))
					m.At(i).Value, m.At(i).Tag = string(key), uint32(len(key))
				}
				clear(key) // the map owns its keys
			case op < 1850:
				if i, ok := m.Find(key); ok != (at >= 0) || ok && int(i) != at {
					t.Fatalf("seed %d step %d: Find(%q) = %d, %v; want %d", seed, step, key, i, ok, at)
				}
			case op < 1996:
				later := slices.DeleteFunc(slices.Clone(keys), func(k string) bool { return k < string(key) })
				if i, ok := m.Seek(key); ok != (len(later) > 0) || ok && keys[i] != slices.Min(later) {
					t.Fatalf("seed %d step %d: Seek(%q) = %d, %v", seed, step, key, i, ok)
				}
			case op < 1999:
				m.Retain(func(e *bytemap.Entry[string]) bool { return int(e.Tag)%3 != step%3 })
				keys = slices.DeleteFunc(keys, func(k string) bool { return len(k)%3 == step%3 })
			default:
				m.Reset()
				keys = nil
			}
			if m.Len() != len(keys) {
				t.Fatalf("seed %d step %d: Len is %d, want %d", seed, step, m.Len(), len(keys))
			}
			for i := step % 97; i < len(keys); i += 97 {
				got, e := m.Key(bytemap.Index(i)), m.At(bytemap.Index(i))
				if got == nil || string(got) != keys[i] || e.Value != keys[i] || int(e.Tag) != len(got) {
					t.Fatalf("seed %d step %d: entry %d is %q %+v, want %q", seed, step, i, got, e, keys[i])
				}
			}
		}
	}
}

func TestEntriesStayPutAsTheMapGrows(t *testing.T) {
	var m bytemap.Map[int]
	i, _ := m.Insert(nil)
	first := m.At(i)
	for n := range 1 << 16 {
		m.Insert([]byte{byte(n), byte(n >> 8)})
	}
	if at, ok := m.Find([]byte{}); !ok || m.At(at) != first || m.Key(at) == nil || m.Len() != 1<<16+1 {
		t.Errorf("the empty key is at %d (%v) among %d", at, ok, m.Len())
	}
	full := m.Bytes()
	m.Retain(func(e *bytemap.Entry[int]) bool { return e == first })
	if m.Len() != 1 || m.Bytes() > full/100 {
		t.Errorf("%d entries hold %d bytes, and all held %d", m.Len(), m.Bytes(), full)
	}
}

func TestSortedOrdersKeys(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 0))
	for _, n := range []int{0, 1, 17, 300, 20_000} {
		for _, prefix := range []string{"", "a prefix that all keys share"} {
			var m bytemap.Map[struct{}]
			for range n {
				m.Insert(append([]byte(prefix), randomKey(random)...))
			}
			var keys []string
			for _, i := range m.Sorted() {
				keys = append(keys, string(m.Key(i)))
			}
			if !slices.IsSorted(keys) || len(slices.Compact(keys)) != m.Len() {
				t.Errorf("%d keys after %q are out of order, or some are missing", m.Len(), prefix)
			}
		}
	}
}
