package props

import (
	"bytes"
	"errors"
	"fmt"
	"regexp"
	"strings"
	"unicode/utf8"

	"github.com/magiconair/properties"
	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

var (
	lineEnd    = regexp.MustCompile(`[ \t]*(\r\n?|\n|$)`)
	lineNumber = regexp.MustCompile(`Line \d+`)
)

// Parse reads the format of Java's Properties. It expands no ${...}.
func Parse(file []byte) (map[string]string, error) {
	text, _, err := transform.Bytes(unicode.BOMOverride(encoding.Nop.NewDecoder()), file)
	if err != nil || bytes.IndexByte(text, 0) >= 0 {
		return nil, errors.New("it is not text; save it as UTF-8")
	}
	loader := properties.Loader{Encoding: properties.UTF8, DisableExpansion: true}
	if !utf8.Valid(text) {
		loader.Encoding = properties.ISO_8859_1 // the format's own
	}
	// The parser continues a line only where \n comes right after the backslash.
	p, err := loader.LoadBytes(lineEnd.ReplaceAll(text, []byte("\n")))
	if err != nil { // which may quote a secret
		return nil, fmt.Errorf(`near %s: want name=value, with \\ for a backslash`, strings.ToLower(lineNumber.FindString(err.Error())))
	}
	values := p.Map()
	for name, value := range values {
		values[name] = strings.TrimSpace(value)
	}
	return values, nil
}
