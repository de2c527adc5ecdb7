// Package props reads Kafka's properties: their files, their types of value,
// and the faults in them. No error of its making holds a secret.
package props

import (
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/agnivade/levenshtein"
)

// Set is properties that are being read, and the faults found so far. A name
// that nothing asks for is a fault, so ask for each, whatever the others say.
type Set struct {
	given  map[string]string
	known  map[string]bool
	faults []error
}

// New returns a set of the properties, without the space around names and values.
func New(properties map[string]string) *Set {
	s := &Set{given: map[string]string{}, known: map[string]bool{}}
	for _, name := range slices.Sorted(maps.Keys(properties)) {
		s.given[strings.TrimSpace(name)] = strings.TrimSpace(properties[name])
	}
	return s
}

// Get returns a property that goes by any of the names.
func (s *Set) Get(names ...string) Value {
	v := Value{Name: names[0], set: s}
	for _, name := range names {
		s.known[name] = true
		switch text, given := s.given[name]; {
		case given && !v.Given:
			v.Name, v.Text, v.Given = name, text, true
		case given && text != v.Text:
			v.Faultf("%s is the same setting, and differs; keep one", name)
		}
	}
	return v
}

// All returns the properties that are given, of a list of names with spaces
// between them. A final * stands for any ending.
func (s *Set) All(names string) (all []Value) {
	for name := range strings.FieldsSeq(names) {
		matches := []string{name}
		if prefix, ok := strings.CutSuffix(name, "*"); ok {
			matches = slices.DeleteFunc(slices.Sorted(maps.Keys(s.given)), func(n string) bool { return !strings.HasPrefix(n, prefix) })
		}
		for _, match := range matches {
			if v := s.Get(match); v.Given {
				all = append(all, v)
			}
		}
	}
	return all
}

// Given returns a name that has been asked for, has a value and starts with one
// of the prefixes, or else nothing.
func (s *Set) Given(prefixes ...string) string {
	for _, name := range slices.Sorted(maps.Keys(s.known)) {
		if s.given[name] != "" && slices.ContainsFunc(prefixes, func(p string) bool { return strings.HasPrefix(name, p) }) {
			return name
		}
	}
	return ""
}

// Fixed is properties that can't be chosen.
type Fixed struct {
	// Names is as for [Set.All]. Values lists those that say what holds anyway.
	Names, Values string
	// Why says what holds, or what to use.
	Why string
}

// Check refuses each value that is neither empty nor listed.
func (s *Set) Check(table []Fixed) {
	for _, f := range table {
		values := strings.Fields(f.Values)
		for _, v := range s.All(f.Names) {
			switch {
			case v.Text == "" || slices.ContainsFunc(values, v.Is):
			case len(values) == 0:
				v.Faultf("can't be set: %s", f.Why)
			default:
				v.Faultf("can only be %s: %s", values[0], f.Why)
			}
		}
	}
}

// Err returns all the faults, with one for each name that nothing asked for.
func (s *Set) Err() error {
	faults, strays := slices.Clone(s.faults), 0
	for _, name := range slices.Sorted(maps.Keys(s.given)) {
		if s.known[name] {
			continue
		}
		switch nearest := s.nearest(name); {
		case nearest != "":
			faults = append(faults, fmt.Errorf("unknown property %q; did you mean %s?", name, nearest))
		case plainName.MatchString(name) && strings.Trim(s.given[name], "=") != "":
			faults = append(faults, fmt.Errorf("unknown property %q", name))
		default: // perhaps a line of a private key, or a password on its own
			strays++
		}
	}
	if strays > 0 {
		faults = append(faults, fmt.Errorf("lines that are not name=value: %d (not shown, as they may be secret); a value that runs on needs a \\ at the end of each line", strays))
	}
	return errors.Join(faults...)
}

var (
	plainName = regexp.MustCompile(`^[\pL\d._-]{1,80}$`)
	// Kafka Streams and Connect say with these which of their clients is meant.
	clientPrefix = regexp.MustCompile(`^((main|restore|global)\.)?(consumer|producer|admin)\.`)
)

// nearest returns the known name that is most like name, if one is much like it.
func (s *Set) nearest(name string) (nearest string) {
	name = clientPrefix.ReplaceAllString(strings.ToLower(name), "")
	least := min(len(name)/3+2, 9)
	for _, known := range slices.Sorted(maps.Keys(s.known)) {
		if d := levenshtein.ComputeDistance(name, strings.ToLower(known)); d < least {
			nearest, least = known, d
		}
	}
	return nearest
}
