package serde

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"reflect"
	"strconv"
	"strings"

	"github.com/goccy/go-json/jsontext"
	"github.com/goccy/go-json/v2"
)

// redactedError wraps an error whose own message may quote the payload, which
// must stay out of logs.
type redactedError struct {
	message string
	cause   error
}

func (e *redactedError) Error() string { return e.message }
func (e *redactedError) Unwrap() error { return e.cause }

func jsonEncodeError[T any](err error) error {
	t := reflect.TypeFor[T]()
	fault := explainJSON(err)
	return &redactedError{fmt.Sprintf("encode %v as JSON: %s%s", t, fault.cause, jsonPlace(t, fault.pointer)), err}
}

// jsonDecodeError explains err, for a text that began skipped bytes into the record.
func jsonDecodeError[T any](err error, text []byte, skipped int) error {
	t := reflect.TypeFor[T]()
	if len(text) == 0 {
		return &redactedError{fmt.Sprintf("decode JSON into %v: empty input", t), err}
	}
	fault := explainJSON(err)
	return &redactedError{fmt.Sprintf("decode JSON into %v: %s%s at byte %d",
		t, fault.cause, jsonPlace(t, fault.pointer), fault.offset+int64(skipped)), err}
}

type jsonFault struct {
	cause   string
	pointer jsontext.Pointer
	offset  int64
}

func explainJSON(err error) jsonFault {
	if e, ok := errors.AsType[*json.SemanticError](err); ok {
		return jsonFault{semanticCause(e), e.JSONPointer, e.ByteOffset}
	}
	if e, ok := errors.AsType[*jsontext.SyntacticError](err); ok {
		return jsonFault{syntacticCause(e.Err), e.JSONPointer, e.ByteOffset}
	}
	return jsonFault{cause: fmt.Sprintf("failed with a %T", err)}
}

// syntacticCause has to go by the message, since the library exports few of its errors.
func syntacticCause(err error) string {
	switch message := fmt.Sprint(err); {
	case errors.Is(err, io.ErrUnexpectedEOF):
		return "unexpected end of input"
	case strings.HasSuffix(message, "after top-level value"):
		return "more data after the value"
	case strings.Contains(message, "invalid UTF-8"):
		return "invalid UTF-8"
	case strings.Contains(message, "surrogate"):
		return "unpaired surrogate"
	case strings.Contains(message, "max depth"):
		return "nested too deeply"
	default:
		return "invalid syntax"
	}
}

var jsonKinds = map[jsontext.Kind]string{
	'n': "null", 't': "a boolean", 'f': "a boolean", '"': "a string", '0': "a number", '{': "an object", '[': "an array",
}

func semanticCause(e *json.SemanticError) string {
	if syntax, ok := errors.AsType[*jsontext.SyntacticError](e.Err); ok {
		return syntacticCause(syntax.Err)
	}
	switch found := jsonKinds[e.JSONKind]; {
	case errors.Is(e.Err, strconv.ErrRange):
		return fmt.Sprintf("number out of range for %v", e.GoType)
	case found != "" && (e.Err == nil || errors.Is(e.Err, strconv.ErrSyntax)):
		return fmt.Sprintf("expected %v, found %s", e.GoType, found)
	case e.Err == nil:
		return fmt.Sprintf("%v has no JSON form", e.GoType)
	case e.GoType != nil && e.GoType.Kind() != reflect.Interface && reflect.PointerTo(e.GoType).NumMethod() == 0:
		// With no method to call, the message is the library's, and holds no data.
		return fmt.Sprintf("%v: %v", e.GoType, e.Err)
	default:
		return fmt.Sprintf("%v refused the value with a %T", e.GoType, e.Err)
	}
}

// jsonPlace renders a pointer into a value of type t. Steps other than field
// names become "*", since a map's keys are payload.
func jsonPlace(t reflect.Type, pointer jsontext.Pointer) string {
	const maxSteps = 16
	if pointer == "" {
		return ""
	}
	declared := jsonNames(t)
	var steps []string
	for step := range pointer.Tokens() {
		if len(steps) == maxSteps {
			steps = append(steps, "...")
			break
		}
		if !declared[strings.ToLower(step)] {
			step = "*"
		}
		steps = append(steps, step)
	}
	return " in /" + strings.Join(steps, "/")
}

// jsonNames returns the names of all struct fields in t, in lower case.
func jsonNames(t reflect.Type) map[string]bool {
	names := map[string]bool{}
	for inner := range typesIn(t) {
		if inner.Kind() != reflect.Struct {
			continue
		}
		for f := range inner.Fields() {
			name, _, _ := strings.Cut(f.Tag.Get("json"), ",")
			names[strings.ToLower(cmp.Or(name, f.Name))] = true
		}
	}
	return names
}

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
