package commit_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/penstock-go/penstock/checkpoint"
	"github.com/penstock-go/penstock/internal/commit"
	"github.com/penstock-go/penstock/internal/task"
)

var errBroken = errors.New("broken")

// rig is a pipeline whose every transaction waits to be told its outcome. Epochs
// have names such as "a1", whose letter is their line.
type rig struct {
	checkpoint.Committer
	t         *testing.T
	pipeline  commit.Pipeline
	lines     map[byte]*commit.Line
	outcome   chan error
	current   string
	committed []string
	takes     time.Duration // each transaction
}

func run(t *testing.T, name string, test func(r *rig)) {
	t.Run(name, func(t *testing.T) {
		synctest.Test(t, func(t *testing.T) {
			r := &rig{t: t, lines: map[byte]*commit.Line{}, outcome: make(chan error), takes: time.Second}
			r.pipeline.Committer = r
			for _, name := range []byte("abc") {
				r.lines[name] = &commit.Line{Pipeline: &r.pipeline, Changed: func() {}, Committed: func(s *task.Sealed) error {
					r.committed = append(r.committed, s.Task.Stage)
					return nil
				}}
			}
			test(r)
			if r.current != "" {
				t.Errorf("a transaction too many: %s", r.current)
			}
		})
	})
}

func (r *rig) Commit(_ context.Context, epochs []checkpoint.Epoch) error {
	var names []string
	for _, e := range epochs {
		names = append(names, e.Task.Stage)
	}
	r.current = strings.Join(names, " ")
	err := <-r.outcome
	r.current = ""
	return err
}

func (r *rig) submit(epochs string, size int) {
	for name := range strings.FieldsSeq(epochs) {
		r.lines[name[0]].Submit(r.t.Context(), &task.Sealed{Task: checkpoint.Task{Stage: name}, Size: size, Records: 1})
		synctest.Wait()
	}
}

// end ends the transaction under way, which must hold those epochs.
func (r *rig) end(epochs string, outcome error) {
	r.t.Helper()
	if r.current != epochs {
		r.t.Fatalf("the transaction holds %q, want %q", r.current, epochs)
	}
	time.Sleep(r.takes)
	r.outcome <- outcome
	synctest.Wait()
}

func (r *rig) expect(line byte, want string) {
	r.t.Helper()
	if got := fmt.Sprint(r.lines[line].State()); got != want {
		r.t.Errorf("line %c: got %s, want %s", line, got, want)
	}
}

func TestPipeline(t *testing.T) {
	run(t, "waiting epochs share a transaction, in order", func(r *rig) {
		r.submit("a1 b1 a2 a3", 10)
		r.expect('a', "{3 30 0 <nil>}")
		r.end("a1", nil)
		r.end("b1 a2 a3", nil)
		r.submit("b2", 10)
		r.end("b2", nil)
		r.expect('a', "{0 0 3 <nil>}")
		if got := fmt.Sprint(r.committed); got != "[a1 b1 a2 a3 b2]" {
			r.t.Errorf("Committed saw %s", got)
		}
	})
	run(t, "epochs gather after a small transaction, and not after a large one", func(r *rig) {
		r.pipeline.Rest = time.Millisecond
		r.submit("a1 b1", 10)
		r.end("a1", nil)
		r.expect('a', "{0 0 1 <nil>}")
		r.submit("a2", 1<<20)
		time.Sleep(time.Millisecond)
		synctest.Wait()
		r.submit("c1", 1<<20)
		r.end("b1 a2", nil)
		r.end("c1", nil)
	})
	run(t, "nothing follows a failed epoch", func(r *rig) {
		r.submit("a1 a2 b1 a3", 1)
		r.end("a1", errBroken)
		r.submit("a4", 1)
		r.end("b1", nil)
		r.expect('a', "{0 0 0 broken}")
		r.expect('b', "{0 0 1 <nil>}")
	})
	run(t, "a shared failure says so", func(r *rig) {
		r.submit("c1 a1 b1", 1)
		r.end("c1", nil)
		r.submit("b2 c2", 1)
		r.end("a1 b1", checkpoint.ErrUnknown)
		r.end("c2", nil)
		for _, line := range []byte("ab") {
			if s := r.lines[line].State(); s.Done+s.Pending != 0 || !errors.Is(s.Err, commit.ErrShared) || !errors.Is(s.Err, checkpoint.ErrUnknown) {
				r.t.Errorf("line %c: %+v", line, s)
			}
		}
	})
	run(t, "a line stays alone until it has committed", func(r *rig) {
		r.lines['b'].Alone = true
		r.submit("a1 a2 b1 c1 b2", 1)
		for _, epochs := range []string{"a1", "a2", "b1", "c1 b2"} {
			r.end(epochs, nil)
		}
	})
	run(t, "transactions are bounded, and a large epoch still commits", func(r *rig) {
		r.submit("a1 a2 b1 b2", 7<<20)
		r.submit("c1", 40<<20)
		for _, epochs := range []string{"a1", "a2 b1", "b2", "c1"} {
			r.end(epochs, nil)
		}
	})
	run(t, "a quick committer gets more, until it fails", func(r *rig) {
		r.takes = 50 * time.Millisecond
		r.submit("a1 a2 a3 b1 b2", 7<<20)
		r.end("a1", nil)
		r.submit("c1 c2 c3", 7<<20)
		r.end("a2 a3 b1 b2", errBroken)
		r.end("c1 c2", nil)
		r.end("c3", nil)
	})
	run(t, "a line's cap on records holds up no other", func(r *rig) {
		r.pipeline.MaxRecords = 2
		r.submit("c1 a1 a2 a3 b1 a4", 1)
		for _, epochs := range []string{"c1", "a1 a2 b1", "a3 a4"} {
			r.end(epochs, nil)
		}
	})
	run(t, "Close drops the queue and waits for the commit", func(r *rig) {
		r.submit("a1 a2", 1)
		closed := make(chan struct{}, 1)
		go func() { r.lines['a'].Close(); closed <- struct{}{} }()
		if synctest.Wait(); len(closed) > 0 {
			r.t.Error("Close returned during the commit")
		}
		r.end("a1", nil)
		<-closed
		r.expect('a', "{0 0 1 context canceled}")
	})
	run(t, "an error from Committed fails its line alone", func(r *rig) {
		calls := 0
		r.lines['a'].Committed = func(*task.Sealed) error { calls++; return errBroken }
		r.submit("b1 a1 a2 b2", 1)
		r.end("b1", nil)
		r.end("a1 a2 b2", nil)
		r.expect('a', "{0 0 0 broken}")
		r.expect('b', "{0 0 2 <nil>}")
		if calls != 1 {
			r.t.Errorf("Committed was called %d times", calls)
		}
	})
	run(t, "a veto or a panic comes before the committer", func(r *rig) {
		r.pipeline.Verify = func(_ context.Context, epochs []checkpoint.Epoch) error {
			if epochs[0].Task.Stage == "b1" {
				panic(errBroken)
			}
			return errBroken
		}
		r.submit("a1 b1", 1)
		for _, line := range []byte("ab") {
			if s := r.lines[line].State(); s.Pending != 0 || !errors.Is(s.Err, errBroken) {
				r.t.Errorf("line %c: %+v", line, s)
			}
		}
	})
}
