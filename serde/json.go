package serde

import (
	"bytes"
	"reflect"
	"sync"

	jsonv1 "github.com/goccy/go-json"
	"github.com/goccy/go-json/jsontext"
	"github.com/goccy/go-json/v2"
)

// JSON returns a codec that follows the rules and struct tags of
// encoding/json, sorted map keys included, with these differences:
//
//   - Invalid UTF-8 is an error in both directions, and is never replaced.
//   - A Go array decodes only from a JSON array of its own length.
//   - A malformed tag, or a struct whose fields are all unexported, is an error.
//   - A field that is tagged embed, to hold unknown members, must be a map.
//   - Nothing is escaped for HTML or JavaScript.
//   - A float32 or a json.Number that is tagged string is also read without quotes.
//   - A number with an UnmarshalJSONFrom method is read with or without quotes,
//     whatever its tag. For such a type, the tag string quotes only a number.
//   - A float that is tagged string may lack its leading zero, and "null" as the
//     key of a map with integer keys is zero.
//   - The unmarshal method of a slice's element, like that of a map's, must keep
//     no address within its receiver.
//   - A byte order mark before the value is skipped.
//   - Error messages give the place and the cause but never the payload. What a
//     type's own marshaler reported is available through [errors.Unwrap].
//
// The JSON text null is a value, not a tombstone: it decodes as T's zero value.
// As in encoding/json, a number decoded into an interface is a float64, so give
// large integers an integer type or json.Number.
func JSON[T any]() Codec[T] {
	c := &jsonCodec[T]{options: []json.Options{jsonRules}}
	for t := range typesIn(reflect.TypeFor[T]()) {
		c.apart = c.apart || mayPointIntoItself(t)
		if needsRules(t) {
			c.options = []json.Options{exactRules, jsonRules}
		}
	}
	return c
}

// The library has the API and the rules of encoding/json/v2, at twice its speed.
var jsonRules = json.JoinOptions(
	jsonv1.DefaultOptionsV1(),
	jsontext.AllowInvalidUTF8(false),
	jsontext.EscapeForHTML(false),
	jsontext.EscapeForJS(false),
	jsonv1.UnmarshalArrayFromAnyLength(false),
	jsonv1.ReportErrorsWithLegacySemantics(false), // which would parse the input twice
)

const byteOrderMark = "\xef\xbb\xbf"

type jsonCodec[T any] struct {
	options []json.Options
	writers sync.Pool // of *jsonWriter[T]
	apart   bool      // a value can't be decoded in the library's scratch space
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

func (c *jsonCodec[T]) Decode(src []byte) (v T, err error) {
	text := bytes.TrimPrefix(src, []byte(byteOrderMark))
	if c.apart {
		own := new(T)
		err = json.Unmarshal(text, own, c.options...)
		v = *own
	} else {
		err = json.UnmarshalOf(text, &v, c.options...)
	}
	if err != nil {
		var zero T
		return zero, jsonDecodeError[T](err, text, len(src)-len(text))
	}
	return v, nil
}
