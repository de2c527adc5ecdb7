package serde

import (
	"cmp"
	"encoding"
	stdjson "encoding/json"
	"errors"
	"reflect"
	"strconv"

	"github.com/goccy/go-json/jsontext"
	"github.com/goccy/go-json/v2"
)

// The library takes encoding/json's Number for a string, and rounds twice on the
// way to a float32. These functions keep both exact.

func isNumber(text string) bool {
	v := jsontext.Value(text)
	return v.IsValid() && v.Kind() == '0' && text[0] > ' ' && text[len(text)-1] > ' '
}

func writeNumber(enc *jsontext.Encoder, n stdjson.Number) error {
	text := cmp.Or(string(n), "0")
	if !isNumber(text) {
		return strconv.ErrSyntax
	}
	// A number goes in a string by its field's tag, or as a map's key.
	tagged, _ := json.GetOption(enc.Options(), json.StringifyNumbers)
	if tagged || atName(enc.StackIndex(enc.StackDepth())) {
		return enc.WriteToken(jsontext.String(text))
	}
	return enc.WriteValue(jsontext.Value(text))
}

func readNumber(dec *jsontext.Decoder, n *stdjson.Number) error {
	if kind := dec.PeekKind(); kind != '0' && kind != '"' {
		return errors.ErrUnsupported // which leaves it to the library
	}
	token, err := dec.ReadToken()
	if err != nil {
		return err
	}
	if *n = stdjson.Number(token.String()); !isNumber(string(*n)) {
		return strconv.ErrSyntax
	}
	return nil
}

// readFloat32 takes a pointer to any type, as named ones round no better.
func readFloat32(dec *jsontext.Decoder, p any) error {
	switch p.(type) {
	case json.Unmarshaler, json.UnmarshalerFrom, encoding.TextUnmarshaler:
		return errors.ErrUnsupported
	}
	v := reflect.ValueOf(p).Elem()
	if v.Kind() != reflect.Float32 || dec.PeekKind() != '0' {
		return errors.ErrUnsupported
	}
	text, err := dec.ReadValue()
	if err != nil {
		return err
	}
	f, err := strconv.ParseFloat(string(text), 32)
	if err != nil {
		return &json.SemanticError{GoType: v.Type(), Err: strconv.ErrRange}
	}
	v.SetFloat(f)
	return nil
}
