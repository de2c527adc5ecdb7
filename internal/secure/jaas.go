package secure

import (
	"errors"
	"regexp"
	"strings"
)

const (
	jaasGap    = `(?:\s|/\*.*?\*/)*`
	jaasOption = `([\w.$-]+)\s*=\s*("(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'|[^\s"';]+)` + jaasGap
)

var (
	jaasEntry   = regexp.MustCompile(`(?s)^` + jaasGap + `([\w.$]+)\s+(?i:required|requisite|sufficient|optional)\b` + jaasGap + `((?:` + jaasOption + `)*);?` + jaasGap + `(?://.*)?$`)
	jaasOptions = regexp.MustCompile(`(?s)` + jaasOption)
	jaasEscape  = regexp.MustCompile(`(?s)\\.`)
)

// parseJAAS returns the class, without its package, and the options of one login module.
func parseJAAS(text string) (module string, options map[string]string, err error) {
	entry := jaasEntry.FindStringSubmatch(text)
	if entry == nil {
		return "", nil, errors.New(`want one entry such as: LoginModule required username="..." password="...";`)
	}
	options = map[string]string{}
	for _, m := range jaasOptions.FindAllStringSubmatch(entry[2], -1) {
		value := m[2]
		if value[0] == '"' || value[0] == '\'' {
			value = jaasEscape.ReplaceAllStringFunc(value[1:len(value)-1], unescape)
		}
		options[m[1]] = value
	}
	return className(entry[1]), options, nil
}

func unescape(escape string) string {
	if i := strings.Index("abfnrtv", escape[1:]); i >= 0 {
		return "\a\b\f\n\r\t\v"[i : i+1]
	}
	return escape[1:]
}

// className leaves out the package, which differs between releases and in shaded jars.
func className(class string) string { return class[strings.LastIndexByte(class, '.')+1:] }
