package serde_test

import (
	"bytes"
	"encoding/json"
	"encoding/json/jsontext"
	jsonv2 "encoding/json/v2"
	"errors"
	"fmt"
	"math"
	"math/big"
	"math/rand"
	"strings"
	"testing"
	"testing/quick"
	"time"

	"github.com/penstock-go/penstock/serde"
)

type Audit struct {
	By string `json:"by,omitempty"`
}

type opaque struct{ _ int }

type document struct {
	Audit

	ID      int64             `json:"id,string"`
	Count   int32             `json:"count,omitempty"`
	Big     uint64            `json:"big,omitzero"`
	Ratio   float32           `json:"ratio"`
	Amount  float64           `json:"amount"`
	Wait    time.Duration     `json:"wait"`
	Body    []byte            `json:"body"`
	Digest  [2]byte           `json:"digest"`
	Labels  map[string]string `json:"labels"`
	ByIndex map[int]bool      `json:"byIndex"`
	Notes   []*string         `json:"notes"`
}

func TestJSONAgreesWithEncodingJSON(t *testing.T) {
	c := serde.JSON[document]()
	check := func(d document) bool {
		var std bytes.Buffer
		enc := json.NewEncoder(&std)
		enc.SetEscapeHTML(false)
		if err := enc.Encode(d); err != nil {
			t.Fatal(err)
		}
		want := strings.NewReplacer(`\u2028`, "\u2028", `\u2029`, "\u2029", "\n", "").Replace(std.String())
		wantEqual(t, string(encode(t, c, d)), want)
		wantEqual(t, decode(t, c, std.Bytes()), d)
		return true
	}
	check(document{})
	if err := quick.Check(check, &quick.Config{Rand: rand.New(rand.NewSource(1))}); err != nil {
		t.Fatal(err)
	}
}

func TestJSONEncodes(t *testing.T) {
	wantEqual(t, string(encode(t, serde.JSON[string](), "<a&b>\ufffd")), "\"<a&b>\ufffd\"")
	wantEqual(t, string(encode(t, serde.JSON[big.Int](), *big.NewInt(12))), "12")
	wantEqual(t, string(encode(t, serde.JSON[*int](), nil)), "null")
	wantEqual(t, serde.ID(serde.JSON[document]()), "json")
}

func TestJSONDecodes(t *testing.T) {
	for src, want := range map[string]document{
		"\ufeff" + `{"count":1}`:    {Count: 1},
		`{"COUNT":1, "other":[]}`:   {Count: 1},
		`{"ratio":3.4028235e38}`:    {Ratio: math.MaxFloat32},
		`{"ratio":7.038531e-26}`:    {Ratio: 7.038531e-26}, // by way of a float64 it is the next one
		`{"id":"9007199254740993"}`: {ID: 9007199254740993},
		`null`:                      {},
	} {
		wantEqual(t, decode(t, serde.JSON[document](), []byte(src)), want)
	}
	wantEqual(t, decode(t, serde.JSON[map[int]bool](), []byte(`{"null":true}`)), map[int]bool{0: true})
	type share float32
	wantEqual(t, decode(t, serde.JSON[[]share](), []byte(`[7.038531e-26]`)), []share{7.038531e-26})
	wantEqual(t, string(decode(t, serde.JSON[json.RawMessage](), []byte(`[1]`))), `[1]`)
}

func TestJSONNumberStaysANumber(t *testing.T) {
	type numbers struct {
		Plain  json.Number
		Quoted json.Number `json:",string"`
		Keys   map[json.Number]*json.Number
	}
	v := numbers{"9007199254740993", "1.10", map[json.Number]*json.Number{"1": new(json.Number("2"))}}
	const text = `{"Plain":9007199254740993,"Quoted":"1.10","Keys":{"1":2}}`
	wantEqual(t, string(encode(t, serde.JSON[numbers](), v)), text)
	wantEqual(t, decode(t, serde.JSON[numbers](), []byte(text)), v)
	wantEqual(t, string(encode(t, serde.JSON[[]any](), []any{json.Number("1.10")})), `[1.10]`)
}

// cents has only the methods that encoding/json/v2 brought.
type cents int64

func (c cents) MarshalJSONTo(enc *jsontext.Encoder) error {
	if c < 0 {
		return errors.New("a secret debt")
	}
	return enc.WriteToken(jsontext.String(fmt.Sprintf("<%d>", c)))
}

func (c *cents) UnmarshalJSONFrom(dec *jsontext.Decoder) error {
	token, err := dec.ReadToken()
	if err == nil {
		_, err = fmt.Sscanf(token.String(), "<%d>", (*int64)(c))
	}
	return err
}

func TestJSONCallsStreamingMethods(t *testing.T) {
	type prices struct {
		One     cents
		Some    *cents
		None    *cents
		List    []cents
		ByPrice map[cents]cents
		Raw     jsontext.Value
	}
	v := prices{1, new(cents(2)), nil, []cents{3}, map[cents]cents{4: 5}, jsontext.Value(`[6]`)}
	const text = `{"One":"<1>","Some":"<2>","None":null,"List":["<3>"],"ByPrice":{"4":"<5>"},"Raw":[6]}`
	var std prices
	if err := json.Unmarshal([]byte(text), &std); err != nil {
		t.Fatal(err)
	}
	wantEqual(t, std, v)
	wantEqual(t, string(encode(t, serde.JSON[prices](), v)), text)
	wantEqual(t, decode(t, serde.JSON[prices](), []byte(text)), v)
	wantEqual(t, string(encode(t, serde.JSON[[]any](), []any{cents(7)})), `["<7>"]`)
}

// handedOn has methods that leave the work, and so the options, to encoding/json/v2.
type handedOn[T any] struct{ value T }

func (h handedOn[T]) MarshalJSONTo(enc *jsontext.Encoder) error {
	return jsonv2.MarshalEncode(enc, h.value)
}

func (h *handedOn[T]) UnmarshalJSONFrom(dec *jsontext.Decoder) error {
	return jsonv2.UnmarshalDecode(dec, &h.value)
}

func TestJSONReadsBackStreamingMethodsTaggedString(t *testing.T) {
	type tagged struct {
		One  handedOn[int64]   `json:",string"` //nolint:staticcheck // the methods make it a number
		Some *handedOn[int64]  `json:",string"` //nolint:staticcheck // likewise
		List handedOn[[]int64] `json:",string"` //nolint:staticcheck // the tag must have no effect
		Text handedOn[string]
	}
	v := tagged{handedOn[int64]{1}, &handedOn[int64]{2}, handedOn[[]int64]{[]int64{3}}, handedOn[string]{"4"}}
	std, err := json.Marshal(v)
	if err != nil {
		t.Fatal(err)
	}
	wantEqual(t, string(std), `{"One":"1","Some":"2","List":[3],"Text":"4"}`)
	wantEqual(t, string(encode(t, serde.JSON[tagged](), v)), string(std))
	wantEqual(t, decode(t, serde.JSON[tagged](), std), v)
}

func TestJSONKeepsUnknownMembersWhereAsked(t *testing.T) {
	type open struct {
		ID   int
		Rest map[string]jsontext.Value `json:",embed"`
	}
	const text = `{"ID":1,"other":[2]}`
	var std open
	if err := json.Unmarshal([]byte(text), &std); err != nil {
		t.Fatal(err)
	}
	wantEqual(t, string(std.Rest["other"]), `[2]`)
	wantEqual(t, decode(t, serde.JSON[open](), []byte(text)), std)
	wantEqual(t, string(encode(t, serde.JSON[open](), std)), text)
}

func TestJSONErrorsNameTheCauseButNotThePayload(t *testing.T) {
	doc := serde.JSON[document]()
	for _, tc := range []struct {
		err  error
		want string
	}{
		{decodeError(doc, ""), "empty input"},
		{decodeError(doc, "\ufeff"), "empty input"},
		{decodeError(doc, " "), "unexpected end of input"},
		{decodeError(doc, `{"by":"secret`), "unexpected end of input"},
		{decodeError(doc, `{} secret`), "more data after the value at byte 3"},
		{decodeError(doc, "\ufeff{}{}"), "more data after the value at byte 5"},
		{decodeError(doc, `{"secret":secret}`), "invalid syntax in /* at byte 10"},
		{decodeError(doc, "{\"by\":\"secret\xff\"}"), "invalid UTF-8 in /by"},
		{decodeError(doc, `{"by":"\ud800secret"}`), "unpaired surrogate"},
		{decodeError(doc, `{"count":"secret"}`), "expected int32, found a string in /count at byte 9"},
		{decodeError(doc, `{"id":"secret"}`), "expected int64, found a string in /id"},
		{decodeError(doc, `{"count":4111.5}`), "expected int32, found a number"},
		{decodeError(doc, `{"wait":41111111111111111111}`), "out of range for time.Duration in /wait"},
		{decodeError(doc, `{"ratio":4111e38}`), "out of range for float32 in /ratio"},
		{decodeError(serde.JSON[json.Number](), `"secret"`), "json.Number"},
		{decodeError(doc, `{"labels":{"secret":1}}`), "found a number in /labels/*"},
		{decodeError(doc, `{"byIndex":{"secret":true}}`), "expected int, found a string"},
		{decodeError(doc, `{"body":"secret!"}`), "base64"},
		{decodeError(doc, `{"digest":[1,2,3]}`), "too many array elements"},
		{decodeError(serde.JSON[any](), strings.Repeat("[", 20_000)), "nested too deeply"},
		{decodeError(serde.JSON[time.Time](), `"secret"`), "time.Time refused the value with a *time.ParseError"},
		{decodeError(serde.JSON[*big.Int](), `"secret"`), "big.Int refused the value"},
		{appendError(doc, document{Audit: Audit{"secret\xff"}}), "invalid UTF-8 in /by"},
		{appendError(doc, document{Labels: map[string]string{"secret\xff": ""}}), "invalid UTF-8"},
		{appendError(doc, document{Amount: math.NaN()}), "NaN in /amount"},
		{appendError(serde.JSON[json.Number](), "secret"), "json.Number"},
		{appendError(serde.JSON[base](), base{"secret\xff"}), "invalid UTF-8 in /Name"},
		{appendError(serde.JSON[cents](), -1), "serde_test.cents"},
		{decodeError(serde.JSON[cents](), `"secret"`), "serde_test.cents"},
		{appendError(serde.JSON[opaque](), opaque{}), "no exported fields"},
		{appendError(serde.JSON[chan int](), nil), "chan int has no JSON form"},
	} {
		t.Run(tc.want, func(t *testing.T) {
			wantError(t, tc.err, tc.want)
			if message := tc.err.Error(); strings.Contains(message, "secret") || strings.Contains(message, "4111") {
				t.Errorf("the error quotes the payload: %s", message)
			}
		})
	}
}

func TestJSONErrorWrapsItsCause(t *testing.T) {
	var cause *time.ParseError
	wantEqual(t, errors.As(decodeError(serde.JSON[time.Time](), `"noon"`), &cause), true)
}

// Whatever the codec accepts, encoding/json reads as the same value.
func FuzzJSON(f *testing.F) {
	f.Add([]byte(`{"by":"\u00e9","id":"-1","count":2,"ratio":1e-7,"body":"AQ==","digest":[1,2]}`))
	f.Add([]byte(`{"labels":{"a":"b"},"LABELS":{"a":null},"byIndex":{"1":true},"notes":[null,"x"]}`))
	c := serde.JSON[document]()
	f.Fuzz(func(t *testing.T, src []byte) {
		got, err := c.Decode(src)
		if err != nil {
			return
		}
		var want document
		if err := json.Unmarshal(bytes.TrimPrefix(src, []byte("\ufeff")), &want); err != nil {
			t.Fatalf("accepted what encoding/json refuses: %v", err)
		}
		wantEqual(t, got, want)
	})
}
