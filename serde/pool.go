package serde

import "sync"

// take returns a zero T from a pool of *T.
func take[T any](pool *sync.Pool) *T {
	if p, ok := pool.Get().(*T); ok {
		return p
	}
	return new(T)
}

// release clears p first, so that the pool keeps no record alive.
func release[T any](pool *sync.Pool, p *T) {
	var zero T
	*p = zero
	pool.Put(p)
}
