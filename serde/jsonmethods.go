package serde

import (
	stdjson "encoding/json"
	stdtext "encoding/json/jsontext"
	stdv2 "encoding/json/v2"
	"errors"
	"reflect"

	"github.com/goccy/go-json/jsontext"
	"github.com/goccy/go-json/v2"
)

// exactRules mend where the library parts from encoding/json. They slow every
// value, so only a type for which needsRules is true gets them.
var exactRules = json.JoinOptions(
	json.WithMarshalers(json.JoinMarshalers(json.MarshalToFunc(writeNumber), json.MarshalToFunc(callMarshalerTo))),
	json.WithUnmarshalers(json.JoinUnmarshalers(json.UnmarshalFromFunc(readNumber), json.UnmarshalFromFunc(callUnmarshalerFrom), json.UnmarshalFromFunc(readFloat32))),
)

func needsRules(t reflect.Type) bool {
	p := reflect.PointerTo(t)
	return t.Kind() == reflect.Interface || t.Kind() == reflect.Float32 ||
		p.Implements(reflect.TypeFor[stdv2.MarshalerTo]()) || p.Implements(reflect.TypeFor[stdv2.UnmarshalerFrom]()) // as json.Number does
}

// The library has an encoder and a decoder of its own, and so would pass over methods
// that take the standard ones. They get those, with the same rules.
var standardRules = stdv2.JoinOptions(
	stdjson.DefaultOptionsV1(),
	stdtext.AllowInvalidUTF8(false),
	stdtext.EscapeForHTML(false),
	stdtext.EscapeForJS(false),
	stdjson.UnmarshalArrayFromAnyLength(false),
)

// atName takes the kind and the length so far of what a coder is within, and
// reports whether a map's key comes next.
func atName(within jsontext.Kind, tokens int64) bool { return within == '{' && tokens%2 == 0 }

func callMarshalerTo(enc *jsontext.Encoder, v stdv2.MarshalerTo) error {
	if atName(enc.StackIndex(enc.StackDepth())) {
		return errors.ErrUnsupported // encoding/json calls only text methods for a key
	}
	tagged, _ := json.GetOption(enc.Options(), json.StringifyNumbers)
	text, err := stdv2.Marshal(v, standardRules, stdv2.StringifyNumbers(tagged))
	if kind := stdtext.Value(text).Kind(); err == nil && tagged && (kind == '{' || kind == '[') {
		text, err = stdv2.Marshal(v, standardRules) // unlike the option, the tag spares the numbers within
	}
	if err != nil {
		return refusedBy(v, err)
	}
	return enc.WriteValue(text)
}

func callUnmarshalerFrom(dec *jsontext.Decoder, v stdv2.UnmarshalerFrom) error {
	if atName(dec.StackIndex(dec.StackDepth())) {
		return errors.ErrUnsupported
	}
	text, err := dec.ReadValue()
	if err != nil {
		return err
	}
	if err = stdv2.Unmarshal(text, v, standardRules); err == nil {
		return nil
	}
	// The library does not say whether the field is tagged string, so it may be.
	if text.Kind() == '"' && isNumber(string(text[1:len(text)-1])) {
		reflect.ValueOf(v).Elem().SetZero()
		if stdv2.Unmarshal(text, v, standardRules, stdv2.StringifyNumbers(true)) == nil {
			return nil
		}
	}
	return refusedBy(v, err)
}

// refusedBy names the type that v points to, where the library would name the interface.
func refusedBy[P any](v P, err error) error {
	return &json.SemanticError{GoType: reflect.TypeOf(v).Elem(), Err: err}
}
