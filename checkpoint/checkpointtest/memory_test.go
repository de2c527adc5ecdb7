package checkpointtest

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/penstock-go/penstock/checkpoint"
	"github.com/penstock-go/penstock/processor"
)

// memory is a Database that is correct but for its flaw.
type memory struct {
	flaw string

	mu      sync.Mutex
	owners  int64
	offsets map[string]checkpoint.Checkpoint
	results []int
	dead    map[string][]processor.Error
	plans   map[string][]byte
}

type write struct {
	ids []int
	err error
}

func (w write) Len() int { return len(w.ids) }

func memorySubject(flaw string) Subject {
	return Subject{New: func(testing.TB) Place {
		m := &memory{flaw: flaw, offsets: map[string]checkpoint.Checkpoint{}, dead: map[string][]processor.Error{}, plans: map[string][]byte{}}
		return Place{
			Committer: func(checkpoint.Task) checkpoint.Committer { return m },
			Write:     func(_ checkpoint.Committer, ids ...int) checkpoint.Write { return write{ids: ids} },
			Committed: func() []int { return m.results },
			Rejected:  func(checkpoint.Committer) checkpoint.Write { return write{err: checkpoint.ErrRejected} },
			Failing:   func(checkpoint.Committer) checkpoint.Write { return write{err: errors.New("disk full")} },
		}
	}}
}

func (m *memory) key(t checkpoint.Task) string {
	switch m.flaw {
	case "keys by stage":
		return t.App + t.String()
	case "ignores the app":
		t.App = ""
	case "ignores the partition":
		t.Partition = 0
	}
	return fmt.Sprint(t.App, "/", t.Partition)
}

func (m *memory) load(t checkpoint.Task) checkpoint.Checkpoint {
	at, ok := m.offsets[m.key(t)]
	if !ok {
		for _, topic := range t.Topics {
			at.Inputs = append(at.Inputs, checkpoint.Position{Topic: topic, Next: checkpoint.None})
			if m.flaw == "starts at zero" {
				at.Inputs[0].Next = 0
			}
		}
	}
	return at
}

func (m *memory) Open(_ context.Context, t checkpoint.Task) (checkpoint.Checkpoint, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	at := m.load(t)
	if m.flaw != "reuses owners" {
		m.owners++
	}
	at.Owner = m.owners
	m.offsets[m.key(t)] = at
	if m.flaw == "opens before a commit lands" && at.Inputs[0].Next > 0 {
		at.Inputs = slices.Clone(at.Inputs)
		at.Inputs[0].Next--
	}
	return at, nil
}

func (m *memory) Read(ctx context.Context, t checkpoint.Task) ([]checkpoint.Position, error) {
	if m.flaw == "fences on Read" {
		at, err := m.Open(ctx, t)
		return at.Inputs, err
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.load(t).Inputs, nil
}

func (m *memory) fenced(stored checkpoint.Checkpoint, e checkpoint.Epoch) bool {
	switch m.flaw {
	case "never fences":
		return false
	case "checks only the owner":
		return stored.Owner != e.From.Owner
	case "checks only the first input":
		return stored.Owner != e.From.Owner || stored.Inputs[0] != e.From.Inputs[0]
	}
	return stored.Owner != e.From.Owner || !slices.Equal(stored.Inputs, e.From.Inputs)
}

func (m *memory) Commit(ctx context.Context, epochs []checkpoint.Epoch) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	offsets, results, dead := maps.Clone(m.offsets), slices.Clone(m.results), maps.Clone(m.dead)
	publish := func() { m.offsets, m.results, m.dead = offsets, results, dead }
	try := func(writes []checkpoint.Write) error {
		before := len(results)
		for _, w := range writes {
			w := w.(write)
			if w.err == nil {
				results = append(results, w.ids...)
				continue
			}
			if m.flaw != "keeps half a part" {
				results = results[:before]
			}
			if m.flaw == "rejects on any failure" {
				return checkpoint.ErrRejected
			}
			return w.err
		}
		return nil
	}
	if m.flaw == "commits one epoch" {
		epochs = epochs[:1]
	}
	for _, e := range epochs {
		stored := offsets[m.key(e.Task)]
		if m.fenced(stored, e) {
			return checkpoint.ErrFenced
		}
		if m.flaw == "skips empty epochs" && len(e.Writes) == 0 ||
			m.flaw == "skips epochs that stand still" && slices.Equal(e.From.Inputs, e.To.Inputs) ||
			m.flaw == "only moves forward" && e.To.Inputs[0].Next < stored.Inputs[0].Next {
			continue
		}
		sifted, err := e.Sift(try)
		if err != nil && m.flaw != "swallows errors" {
			return err
		}
		if m.flaw == "drops sifted letters" {
			sifted = nil
		}
		dead[e.Task.App] = slices.Concat(dead[e.Task.App], e.Dead, sifted)
		offsets[m.key(e.Task)] = m.stored(e.To)
		if m.flaw == "commits epoch by epoch" {
			publish()
			offsets, dead = maps.Clone(offsets), maps.Clone(dead)
		}
	}
	if ctx.Err() == nil || m.flaw == "denies a commit" {
		publish()
	}
	return ctx.Err()
}

func (m *memory) stored(at checkpoint.Checkpoint) checkpoint.Checkpoint {
	at.Inputs = slices.Clone(at.Inputs)
	switch m.flaw {
	case "drops Meta":
		at.Inputs[1].Meta = ""
	case "stores None as zero":
		at.Inputs[1].Next = max(at.Inputs[1].Next, 0)
	}
	return at
}

func (m *memory) Place() string { return "memory" }

func (m *memory) LoadPlan(_ context.Context, app string) ([]byte, error) { return m.plans[app], nil }

func (m *memory) SavePlan(_ context.Context, app string, previous, next []byte) error {
	if !bytes.Equal(m.plans[app], previous) && m.flaw != "overwrites the plan" {
		return checkpoint.ErrFenced
	}
	m.plans[app] = next
	return nil
}

func (m *memory) DeadLetters(_ context.Context, app string, yield func(processor.Error) bool) error {
	byOffset := func(a, b processor.Error) int { return cmp.Compare(a.Offset, b.Offset) }
	for _, l := range slices.SortedStableFunc(slices.Values(m.dead[app]), byOffset) {
		if m.flaw == "drops the time" {
			l.Time = time.Time{}
		}
		if m.flaw == "confuses empty and null" && len(l.Value) == 0 {
			l.Value = nil
		}
		if !yield(l) && m.flaw != "ignores yield" {
			break
		}
	}
	return nil
}
