package serde

import (
	"bytes"
	stdjson "encoding/json"
	"reflect"
	"sync"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	jsonv1 "github.com/go-json-experiment/json/v1"
)

// JSON returns a codec that follows the rules and struct tags of
// encoding/json, sorted map keys included, with these differences:
//
//   - Invalid UTF-8 is an error in both directions, and is never replaced.
//   - A Go array decodes only from a JSON array of its own length.
//   - A malformed tag, or a struct whose fields are all unexported, is an error.
//   - Nothing is escaped for HTML or JavaScript.
//   - A byte order mark before the value is skipped.
//   - Error messages give the place and the cause but never the payload. What a
//     type's own marshaler reported is available through [errors.Unwrap].
//
// The JSON text null is a value, not a tombstone: it decodes as T's zero value.
// As in encoding/json, a number decoded into an interface is a float64, so give
// large integers an integer type or json.Number.
func JSON[T any]() Codec[T] {
	options := jsonRules
	for t := range typesIn(reflect.TypeFor[T]()) {
		if t == reflect.TypeFor[stdjson.Number]() || t.Kind() == reflect.Interface {
			options = jsonRulesWithNumber
		}
	}
	return &jsonCodec[T]{options: []json.Options{options}}
}

// The library is encoding/json/v2 as a module: it needs no GOEXPERIMENT, and
// from Go 1.27 on it is an alias of the standard library.
var jsonRules = json.JoinOptions(
	jsonv1.DefaultOptionsV1(),
	jsontext.AllowInvalidUTF8(false),
	jsontext.EscapeForHTML(false),
	jsontext.EscapeForJS(false),
	jsonv1.UnmarshalArrayFromAnyLength(false),
	jsonv1.ReportErrorsWithLegacySemantics(false), // which would parse the input twice
)

// The library takes encoding/json's Number for a string. Teaching it otherwise
// slows every value, so only types that can hold a Number use these rules.
var jsonRulesWithNumber = json.JoinOptions(
	jsonRules,
	json.WithMarshalers(json.MarshalToFunc(func(enc *jsontext.Encoder, n stdjson.Number) error {
		return jsonv1.Number(n).MarshalJSONTo(enc)
	})),
	json.WithUnmarshalers(json.UnmarshalFromFunc(func(dec *jsontext.Decoder, n *stdjson.Number) error {
		return (*jsonv1.Number)(n).UnmarshalJSONFrom(dec)
	})),
)

// typesIn returns the set of t and of the types that its values are made of.
func typesIn(t reflect.Type) map[reflect.Type]bool {
	seen := map[reflect.Type]bool{}
	var visit func(t reflect.Type)
	visit = func(t reflect.Type) {
		if seen[t] {
			return
		}
		seen[t] = true
		switch t.Kind() {
		case reflect.Pointer, reflect.Slice, reflect.Array, reflect.Map:
			visit(t.Elem())
		case reflect.Struct:
			for f := range t.Fields() {
				visit(f.Type)
			}
		default:
		}
	}
	visit(t)
	return seen
}

const byteOrderMark = "\xef\xbb\xbf"

type jsonCodec[T any] struct {
	options []json.Options
	writers sync.Pool // of *jsonWriter[T]
}

// jsonWriter holds what would otherwise escape to the heap on each Append.
type jsonWriter[T any] struct {
	value T
	dst   []byte
}

func (w *jsonWriter[T]) Write(p []byte) (int, error) {
	w.dst = append(w.dst, p...)
	return len(p), nil
}

func (*jsonCodec[T]) ID() string { return "json" }

func (c *jsonCodec[T]) Append(dst []byte, v T) ([]byte, error) {
	w := take[jsonWriter[T]](&c.writers)
	defer release(&c.writers, w)
	w.value, w.dst = v, dst
	if err := json.MarshalWrite(w, &w.value, c.options...); err != nil {
		return dst, jsonEncodeError[T](err)
	}
	return w.dst, nil
}

func (c *jsonCodec[T]) Decode(src []byte) (T, error) {
	text := bytes.TrimPrefix(src, []byte(byteOrderMark))
	var v T
	if err := json.Unmarshal(text, &v, c.options...); err != nil {
		var zero T
		return zero, jsonDecodeError[T](err, text, len(src)-len(text))
	}
	return v, nil
}
