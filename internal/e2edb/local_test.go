package e2edb

import (
	"errors"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"

	"github.com/penstock-go/penstock/internal/testenv"
	"github.com/penstock-go/penstock/store"
)

// untilWritten runs f until the output topic has n records, and returns the last one's value.
func (a *app) untilWritten(f topology, n int) (value string) {
	_, stop := a.start(f)
	defer stop()
	testenv.Eventually(a.t, patience, "the output", func() bool {
		records := testenv.ReadCommitted(a.t, a.Brokers, a.out)
		if len(records) == n {
			value = string(records[n-1].Value)
		}
		return len(records) == n
	})
	return value
}

func TestLocalStoreIsNeverChangedFromOutside(t *testing.T) {
	t.Parallel()
	a := newApp(t, 1)
	local := func(in texts) { concat(in, store.Local()).To(topic(a.out)) }
	a.send("a=1")
	a.untilWritten(local, 1)
	a.fails(func(in texts) { concat(in).To(topic(a.out)) }, "would start empty")

	a.send("a=2")
	reset := func(to int64) {
		var offsets kadm.Offsets
		offsets.AddOffset(a.in, 0, to, -1)
		must(t, a.admin.CommitAllOffsets(t.Context(), a.Name, offsets))
	}
	reset(2)
	a.fails(local, "was moved to 2 from outside")
	reset(1)
	if got := a.untilWritten(local, 2); got != "12" {
		t.Errorf("the store holds %q, want 12", got)
	}
}

func TestRefusedRebuildLeavesTheLocalStore(t *testing.T) {
	t.Parallel()
	a, p, f := outlivedInput(t)

	a.fails(func(in texts) { f(in); in.Count("another", store.Local()) }, "must be rebuilt from offset 0")
	a.send("a=3")
	a.run(f, p, "a=1", "a=12", "a=123")
}

// outlivedInput runs a topology with a local store on two records, and then deletes the first.
func outlivedInput(t *testing.T) (*app, place, topology) {
	p, a := inPebble(t), newApp(t, 1)
	f := func(in texts) { concat(in, store.Local()).Into("rows", p.sink("")) }
	a.send("a=1", "a=2")
	a.run(f, p, "a=1", "a=12")
	var first kadm.Offsets
	first.AddOffset(a.in, 0, 1, -1)
	deleted, err := a.admin.DeleteRecords(t.Context(), first)
	must(t, errors.Join(err, deleted.Error()))
	return a, p, f
}
