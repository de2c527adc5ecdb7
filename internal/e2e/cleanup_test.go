package e2e

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/penstock-go/penstock/internal/statedb"
	"github.com/penstock-go/penstock/internal/testenv"
	"github.com/penstock-go/penstock/store"
	"github.com/penstock-go/penstock/stream"
)

func keeping(name string, options ...store.Option) func(pairs) pairs {
	return func(s pairs) pairs {
		s.Table(name, options...)
		return s
	}
}

// cleansUp runs some partitions until it has logged so many deletions, and checks the stores that are left.
func (r *rig) cleansUp(t *stream.Topology, partitions []int32, deletions int, left ...string) {
	r.Helper()
	i := r.start(t, func(c *stream.Config) { c.Partitions, c.StateCleanupDelay = partitions, time.Millisecond })
	if len(partitions) > 1 { // it runs them all
		r.feed(20)
		r.exact()
	}
	testenv.Eventually(r, patience, "the cleanup", func() bool { return strings.Count(i.log.String(), `msg="deleted `) >= deletions })
	i.stop()

	disk, err := statedb.Inspect(filepath.Join(r.dir, r.app), 0)
	r.check(err)
	found, err := disk.Stores()
	r.check(err, disk.Close())
	var got []string
	for _, f := range found {
		got = append(got, fmt.Sprint(f.Name, " ", f.Partition))
	}
	if !slices.Equal(got, left) {
		r.Errorf("the disk has %q, want %q", got, left)
	}
}

func TestCleanupSparesALocalStoreThatCannotBeRebuilt(t *testing.T) {
	r := newRig(t, 3)
	topology := r.through(keeping("rows", store.Local()))
	r.cleansUp(topology, []int32{0, 1, 2}, 0, "rows 0", "rows 1", "rows 2")
	testenv.Expire(t, r.brokers, r.in, 1, 1)
	r.cleansUp(topology, []int32{2}, 1, "rows 1", "rows 2")
}

func TestCleanupDeletesStoresThatTheTopologyHasDropped(t *testing.T) {
	r := newRig(t, 2)
	both := []int32{0, 1}
	with := func(global string, steps ...func(pairs) pairs) *stream.Topology {
		t := stream.NewTopology()
		table := t.Global(text(r.out+"-names"), global)
		s := t.From(text(r.in)).LookupGlobal(table, "names",
			func(k, _ string) (string, bool) { return k, true }, func(v string, _ *string) (string, error) { return v, nil })
		for _, step := range append(steps, tally) {
			s = step(s)
		}
		s.To(text(r.out))
		return t
	}
	testenv.CreateTopic(t, r.brokers, r.out+"-names", 1)
	r.cleansUp(with("old", keeping("rows")), both, 0, "old -1", "rows 0", "rows 1", "tally 0", "tally 1")
	r.cleansUp(with("new"), both, 3, "new -1", "tally 0", "tally 1")
	r.cleansUp(with("new"), both, 0, "new -1", "tally 0", "tally 1")
}
