package plan

import "slices"

// sets is a union-find structure in which every value starts alone.
type sets[T comparable] struct{ parent map[T]T }

func (s *sets[T]) root(v T) T {
	for {
		p, ok := s.parent[v]
		if !ok {
			return v
		}
		v = p
	}
}

func (s *sets[T]) join(a, b T) {
	if s.parent == nil {
		s.parent = map[T]T{}
	}
	if a, b = s.root(a), s.root(b); a != b {
		s.parent[b] = a
	}
}

// first returns the value that key had, or gives it v.
func first[K comparable, V any](m map[K]V, key K, v V) V {
	if earlier, ok := m[key]; ok {
		return earlier
	}
	m[key] = v
	return v
}

// appendNew appends those of vs that s lacks.
func appendNew[T comparable](s []T, vs ...T) []T {
	for _, v := range vs {
		if !slices.Contains(s, v) {
			s = append(s, v)
		}
	}
	return s
}
