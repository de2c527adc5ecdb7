package serde_test

import (
	"bytes"
	"encoding/binary"
	"encoding/hex"
	"encoding/json"
	"errors"
	"math"
	"math/big"
	"math/rand"
	"net"
	"net/netip"
	"runtime"
	"strings"
	"sync"
	"testing"
	"testing/quick"
	"time"

	"github.com/penstock-go/penstock/serde"
)

func forValues[T any](tb testing.TB) serde.Codec[T] {
	tb.Helper()
	c, ok := mustFor[T](tb).(serde.TopicCodec[T])
	if !ok {
		tb.Fatal("not a TopicCodec")
	}
	return c.ForTopic("any", false)
}

func through[T any](tb testing.TB, v T) T {
	tb.Helper()
	c := mustFor[T](tb)
	return decode(tb, c, encode(tb, c, v))
}

func survives[T any](v T) func(*testing.T) {
	return func(t *testing.T) { wantEqual(t, through(t, v), v) }
}

type point struct{ X, Y int16 }

type everything struct {
	Audit

	Bool    bool
	Int     int
	Int8    int8
	Uint    uint64
	Float32 float32
	Float64 float64
	String  string
	Bytes   []byte
	Digest  [4]byte
	Points  [2]point
	List    []*point
	Nested  map[point][]string
	Pointer **int32
}

type tree struct {
	Label    string
	Children []tree
	Next     *tree
	Named    map[string]tree
}

type (
	lists []lists
	base  struct{ Name string }

	// level has only a text pair.
	level int

	// sloppy keeps the bytes it is given.
	sloppy struct{ b []byte }

	// stamped overrides one of the pairs that it inherits.
	stamped struct {
		time.Time

		note string
	}

	oneWay struct{ N int }
)

var errLevel = errors.New("no such level: secret")

func (l level) MarshalText() ([]byte, error) {
	if l < 0 {
		return nil, errLevel
	}
	return bytes.Repeat([]byte("+"), int(l)), nil
}

func (l *level) UnmarshalText(b []byte) error    { *l = level(len(b)); return nil }
func (s sloppy) MarshalBinary() ([]byte, error)  { return s.b, nil }
func (s *sloppy) UnmarshalBinary(b []byte) error { s.b = b; return nil }
func (s stamped) MarshalText() ([]byte, error)   { return []byte(s.note), nil }
func (s *stamped) UnmarshalText(b []byte) error  { s.note = string(b); return nil }
func (oneWay) MarshalJSON() ([]byte, error)      { return []byte("1"), nil }

func TestForRoundTripsRandomValues(t *testing.T) {
	c := mustFor[everything](t)
	var wg sync.WaitGroup
	for seed := range int64(4) {
		wg.Go(func() {
			t.Run("concurrently", func(t *testing.T) {
				check := func(v everything) bool {
					b := encode(t, c, v)
					got := decode(t, c, b)
					wantEqual(t, got, v)
					return bytes.Equal(encode(t, c, got), b)
				}
				if err := quick.Check(check, &quick.Config{MaxCount: 50, Rand: rand.New(rand.NewSource(seed))}); err != nil {
					t.Error(err)
				}
			})
		})
	}
	wg.Wait()
}

func TestForRoundTrips(t *testing.T) {
	type shadowing struct {
		base

		Name string
		_    func()
	}
	noon := time.Date(2024, 2, 29, 12, 0, 0, 1, time.UTC)
	for name, test := range map[string]func(*testing.T){
		"zero":              survives(everything{}),
		"empty, not nil":    survives(everything{Bytes: []byte{}, List: []*point{}, Nested: map[point][]string{}}),
		"nil inside":        survives(everything{List: []*point{nil, {}}, Nested: map[point][]string{{}: nil}, Pointer: new(*int32)}),
		"invalid UTF-8":     survives([]string{"\xff"}),
		"nil pointer":       survives[*point](nil),
		"empty structs":     survives(make([]struct{}, 3)),
		"recursive struct":  survives(tree{Children: []tree{{Next: &tree{Label: "x"}}}, Named: map[string]tree{"a": {}}}),
		"recursive slice":   survives(lists{nil, {}, {{}}}),
		"shadowed field":    survives(shadowing{base: base{"inner"}, Name: "outer"}),
		"times":             survives([]time.Time{{}, noon, time.Unix(-1<<40, 5).UTC()}),
		"wrapped time":      survives(struct{ time.Time }{noon}),
		"wrapped nil":       survives(struct{ *big.Int }{}),
		"big.Int":           survives(map[string]big.Int{"a": *new(big.Int).Lsh(big.NewInt(-3), 200)}),
		"addresses":         survives(map[netip.Addr]net.IP{{}: nil, netip.MustParseAddr("fe80::1%eth0"): net.ParseIP("::1")}),
		"raw JSON":          survives([]json.RawMessage{nil, []byte(`{ }`)}),
		"named int's text":  survives([]level{0, 3}),
		"keeps its input":   survives(sloppy{[]byte("abc")}),
		"overrides methods": survives(stamped{note: "mine"}),
	} {
		t.Run(name, test)
	}
}

func TestForKeepsFloatsExact(t *testing.T) {
	type floats struct {
		Zero [1]float64
		NaN  float32
		Big  *big.Float
	}
	third := new(big.Float).SetPrec(200).SetRat(big.NewRat(1, 3))
	got := through(t, floats{[1]float64{math.Copysign(0, -1)}, float32(math.NaN()), third})
	if !math.Signbit(got.Zero[0]) || !math.IsNaN(float64(got.NaN)) || got.Big.Cmp(third) != 0 {
		t.Errorf("got %v", got)
	}
}

func TestForGivesEqualKeysEqualBytes(t *testing.T) {
	now, times := time.Now(), mustFor[time.Time](t)
	for _, same := range []time.Time{now.Round(0), now.UTC(), now.In(time.FixedZone("east", 3600))} {
		wantEqual(t, encode(t, times, same), encode(t, times, now))
	}
	ints, one := mustFor[*big.Int](t), big.NewInt(1)
	wantEqual(t, encode(t, ints, new(big.Int).Sub(one, one)), encode(t, ints, new(big.Int)))
}

func TestForValuesKeepTheirOffset(t *testing.T) {
	c := forValues[time.Time](t)
	in := time.Date(2024, 1, 1, 23, 0, 0, 0, time.FixedZone("", -19800))
	wantEqual(t, decode(t, c, encode(t, c, in)).Format(time.RFC3339), "2024-01-01T23:00:00-05:30")
}

func refusal[T any]() error {
	_, err := serde.For[T]()
	return err
}

func TestForRefusesWhatWouldNotRoundTrip(t *testing.T) {
	type (
		secretive struct{ cents int } //nolint:unused // found by reflection
		event     struct {
			time.Time

			Name string
		}
		tagged struct {
			sloppy

			Name string
		}
	)
	for want, err := range map[string]error{
		".Items[].cents is unexported":             refusal[struct{ Items []secretive }](),
		".Extra[] is of kind interface":            refusal[struct{ Extra map[string]any }](),
		"[key] is of kind interface":               refusal[map[any]int](),
		"error is of kind interface":               refusal[error](),
		".F is of kind func":                       refusal[*struct{ F func() }](),
		"is of kind chan":                          refusal[chan int](),
		"is of kind complex128":                    refusal[complex128](),
		"has pointers in its keys":                 refusal[map[struct{ P [1]*int }]int](),
		".V has MarshalJSON but no UnmarshalJSON":  refusal[struct{ V oneWay }](),
		"from the embedded Time, which would lose": refusal[event](),
		"MarshalBinary from the embedded sloppy":   refusal[tagged](),
		".sloppy is unexported":                    refusal[struct{ sloppy }](),
	} {
		wantError(t, err, want, "WithCodecs")
	}
}

func TestForRefusesValuesThatWouldNotRoundTrip(t *testing.T) {
	loop := &tree{}
	loop.Next = loop
	wantError(t, appendError(mustFor[*tree](t), loop), "refer to itself")

	noon := time.Unix(43200, 0).UTC()
	twins := map[time.Time]int{noon: 1, noon.In(time.FixedZone("", 60)): 2}
	wantError(t, appendError(mustFor[map[time.Time]int](t), twins), "same encoding")

	err := appendError(mustFor[struct{ L level }](t), struct{ L level }{-1})
	wantError(t, err, "field L: serde_test.level.MarshalText failed")
	wantEqual(t, errors.Is(err, errLevel), true)
	wantEqual(t, strings.Contains(err.Error(), "secret"), false)
}

func TestForDecodesAsDeepAsItEncodes(t *testing.T) {
	var deep lists
	for range 10_000 {
		deep = lists{deep}
	}
	c := mustFor[lists](t)
	b := encode(t, c, deep)
	wantEqual(t, encode(t, c, decode(t, c, b)), b)
	wantError(t, appendError(c, lists{deep}), "nested more than")
	wantError(t, decodeError(c, "\x02"+string(b)), "nested more than")
}

type account struct {
	Owner string
	Cents int64
}

func readAs[T any](t *testing.T, stored []byte) error {
	t.Helper()
	wantEqual(t, serde.ID(forValues[T](t)), serde.ID(forValues[account](t)))
	if serde.ID(mustFor[T](t)) == serde.ID(mustFor[account](t)) {
		t.Error("as a key, the changed type has the old ID")
	}
	return decodeError(forValues[T](t), string(stored))
}

func TestForSurvivesHarmlessEdits(t *testing.T) {
	type (
		holder  struct{ Owner string }
		renamed struct {
			Cents int
			holder
		}
		grown struct {
			Since time.Time
			Cents int64
			Owner string
		}
	)
	stored := encode(t, forValues[account](t), account{"ada", 5})
	wantEqual(t, serde.ID(mustFor[renamed](t)), serde.ID(mustFor[account](t)))
	wantEqual(t, encode(t, mustFor[renamed](t), renamed{5, holder{"ada"}}), stored)
	wantEqual(t, readAs[grown](t, stored), nil)
	wantEqual(t, decode(t, forValues[grown](t), stored), grown{Cents: 5, Owner: "ada"})
}

func TestForNeverMisreadsAChangedField(t *testing.T) {
	type with[T any] struct {
		Owner string
		Cents T
	}
	stored := encode(t, forValues[account](t), account{"ada", 5})
	for _, err := range []error{
		readAs[struct{ Owner string }](t, stored),
		readAs[struct{ Cents int64 }](t, stored),
		readAs[with[uint64]](t, stored),
		readAs[with[int32]](t, stored),
		readAs[with[float64]](t, stored),
		readAs[with[*int64]](t, stored),
		readAs[with[level]](t, stored),
	} {
		wantError(t, err, "removed, renamed or given another type")
	}
}

// Apps have these bytes and IDs stored: a change needs a new format name.
func TestForFormatIsFrozen(t *testing.T) {
	for want, got := range map[string]string{
		"binary/v1 struct{Cents int64; Owner string}": serde.ID(mustFor[account](t)),
		"binary/v1 []*struct":                         serde.ID(forValues[[]*account](t)),
		"binary/v1 []^1":                              serde.ID(mustFor[lists](t)),
		"binary/v1 map[binary(time.Time)]text(int)":   serde.ID(mustFor[map[time.Time]level](t)),
		"binary/v1 [2]text(big.Int)":                  serde.ID(mustFor[[2]big.Int](t)),
		"binary/v1 struct{Children []struct#1; Label string; Named map[string]struct#1; Next *struct#1}": serde.ID(mustFor[tree](t)),
	} {
		wantEqual(t, got, want)
	}
	for want, got := range map[string][]byte{
		"8cc18fe103616461d85898f20a00": encode(t, mustFor[account](t), account{"ada", 5}),
		"0301610001620101":             encode(t, mustFor[map[string]*bool](t), map[string]*bool{"b": new(true), "a": nil}),
		"010040":                       encode(t, mustFor[[2]float64](t), [2]float64{0, 2}),
		"01020378":                     encode(t, forValues[time.Time](t), time.Unix(1, 3).In(time.FixedZone("", 60))),
		"04000102ff":                   encode(t, mustFor[[][]byte](t), [][]byte{nil, {}, {255}}),
		"032b2b":                       encode(t, mustFor[level](t), 2),
	} {
		wantEqual(t, hex.EncodeToString(got), want)
	}
}

type fuzzed struct {
	All  everything
	Tree tree
	When time.Time
	Addr netip.Addr
}

func fuzzSeed() fuzzed {
	return fuzzed{
		All: everything{
			Audit{"x"}, true, -1, 2, 3, 4.5, 6.7, "s", []byte{1}, [4]byte{2}, [2]point{{1, 2}},
			[]*point{nil, {3, 4}}, map[point][]string{{5, 6}: {"a"}, {}: nil}, new(new(int32(7))),
		},
		Tree: tree{Children: []tree{{Label: "a"}}, Next: &tree{}},
		When: time.Unix(1, 2),
		Addr: netip.IPv6Loopback(),
	}
}

func TestForRefusesBadBytes(t *testing.T) {
	c := mustFor[fuzzed](t)
	b := string(encode(t, c, fuzzSeed()))
	for n := range len(b) {
		wantError(t, decodeError(c, b[:n]), "decode serde_test.fuzzed at byte")
	}
	wantError(t, decodeError(c, b+"\x00"), "more data after the value")
	wantError(t, decodeError(mustFor[[]int8](t), "\x02\xff\x7f"), "out of range")
	wantError(t, decodeError(mustFor[[]bool](t), "\x02\x02"), "expected 0 or 1")
	wantError(t, decodeError(mustFor[map[bool]bool](t), "\x03\x01\x00\x01\x00"), "same encoding")
}

func TestForgedLengthsAllocateLittle(t *testing.T) {
	// Each of 1,000 nested slices claims nearly all of the input.
	const size = 100_000
	src := bytes.Repeat(binary.AppendUvarint(nil, size), 1000)
	src = append(src, make([]byte, size)...)
	c := mustFor[lists](t)
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	_, err := c.Decode(src)
	runtime.ReadMemStats(&after)
	wantError(t, err, "unexpected end of input")
	if got := after.TotalAlloc - before.TotalAlloc; got > 100*size {
		t.Errorf("allocated %d bytes", got)
	}
}

// Whatever decodes has an encoding that is stable.
func FuzzFor(f *testing.F) {
	c := forValues[fuzzed](f)
	f.Add(encode(f, c, fuzzSeed()))
	f.Add(encode(f, c, fuzzed{}))
	f.Add(bytes.Repeat([]byte{0xff}, 12))
	f.Fuzz(func(t *testing.T, src []byte) {
		v, err := c.Decode(src)
		if err != nil {
			return
		}
		b := encode(t, c, v)
		wantEqual(t, encode(t, c, decode(t, c, b)), b)
	})
}
