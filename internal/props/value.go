package props

import (
	"fmt"
	"maps"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"
)

// Value is one property, under the name that it was given by.
type Value struct {
	Name, Text string
	Given      bool
	set        *Set
}

// Faultf records what is wrong with the property.
func (v Value) Faultf(format string, args ...any) {
	v.set.faults = append(v.set.faults, fmt.Errorf("property %s: %w", v.Name, fmt.Errorf(format, args...)))
}

// Quoted returns the value of a property that is no secret, for an error. It
// holds back one that looks as if a secret has run into it.
func (v Value) Quoted() string {
	if len(v.Text) > 200 || strings.ContainsAny(v.Text, "=\"'@\n") || strings.Contains(v.Text, "-----") {
		return "its value"
	}
	return strconv.Quote(v.Text)
}

// Is reports whether the value is text, in any case.
func (v Value) Is(text string) bool { return strings.EqualFold(v.Text, text) }

// List returns the items between the value's commas.
func (v Value) List() (items []Value) {
	for text := range strings.SplitSeq(v.Text, ",") {
		if v.Text = strings.TrimSpace(text); v.Text != "" {
			items = append(items, v)
		}
	}
	return items
}

// String stores the value, if it is given.
func (v Value) String(into *string) {
	if v.Given {
		*into = v.Text
	}
}

// Int stores a number that is least or more, and reports whether there is one.
func (v Value) Int(into *int, least int) bool {
	n, err := strconv.ParseInt(v.Text, 10, 32)
	if ok := err == nil && int(n) >= least; ok {
		*into = int(n)
		return true
	}
	if v.Given {
		v.Faultf("%s is not a whole number from %d to %d", v.Quoted(), least, math.MaxInt32)
	}
	return false
}

// Millis stores a positive number of milliseconds, and reports whether there is one.
func (v Value) Millis(into *time.Duration) bool {
	var n int
	if !v.Int(&n, 1) {
		return false
	}
	*into = time.Duration(n) * time.Millisecond
	return true
}

// Choose stores what the value stands for, and reports whether it is one of the choices.
func Choose[T any](v Value, into *T, choices map[string]T) bool {
	for text, choice := range choices {
		if v.Given && v.Is(text) {
			*into = choice
			return true
		}
	}
	if v.Given {
		v.Faultf("%s is not one of %s", v.Quoted(), strings.TrimPrefix(strings.Join(slices.Sorted(maps.Keys(choices)), ", "), ", "))
	}
	return false
}

var isoDuration = regexp.MustCompile(`^p(?:(\d+)d)?(?:t((?:\d+h)?(?:\d+m)?(?:\d+(?:\.\d+)?s)?))?$`)

// Duration parses the part of ISO 8601 that Java's Duration does, such as P1DT12H.
func Duration(text string) (d time.Duration, ok bool) {
	text = strings.ToLower(text)
	m := isoDuration.FindStringSubmatch(text)
	if m == nil || text == "p" || strings.HasSuffix(text, "t") {
		return 0, false
	}
	days, errDays := strconv.ParseInt("0"+m[1], 10, 32)
	d, err := time.ParseDuration(fmt.Sprintf("%dh%s", days*24, m[2]))
	return d, errDays == nil && err == nil
}
