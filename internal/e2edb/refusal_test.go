package e2edb

import (
	"testing"

	"github.com/penstock-go/penstock/internal/testenv"
	"github.com/penstock-go/penstock/serde"
)

func TestManualAssignmentDoesNotMixWithAGroup(t *testing.T) {
	eachPlace(t, func(t *testing.T, a *app, p place) {
		a.send("a=1")
		a.start(into(p))
		p.await(t, "a=1")
		a.Partitions = []int32{0}
		a.fails(into(p), "runs in a group")
		a.fails(into(inPebble(t)), "has members")

		a.Name += "-manual"
		a.run(func(in texts) { in.Into("rows", p.sink("manual:")) }, p, "a=1", "manual:a=1")
		a.Partitions = nil
		a.fails(into(p), "assigns partitions by hand")
	})
}

// Each refusal must leave the app able to go on as it was.
func TestOffsetsCannotLeaveADatabase(t *testing.T) {
	eachPlace(t, func(t *testing.T, a *app, p place) {
		a.send("a=1")
		a.run(into(p), p, "a=1")
		kept := "are kept in " + p.db.Place() + ", and this topology would keep them in "
		a.fails(func(in texts) { concat(in).Into("rows", p.sink("")) }, kept+"kafka")
		a.fails(func(in texts) { in.To(topic(a.out)) }, kept+"kafka")
		if p.db.Place() != "pebble" {
			a.fails(into(inPebble(t)), kept+"pebble")
		}
		a.send("a=2")
		a.run(into(p), p, "a=1", "a=2")
	})
}

func TestEditsOfAnAppWithAHandOver(t *testing.T) {
	eachPlace(t, func(t *testing.T, a *app, p place) {
		a.send("a=1")
		a.run(func(in texts) { concat(in).Into("rows", p.sink("")) }, p, "a=1")
		a.fails(into(p), "are kept in kafka, and this topology would keep them in "+p.db.Place())
		a.fails(func(in texts) { concat(in).WithCodecs(serde.String, serde.JSON[string]()).Into("rows", p.sink("")) }, "would read it as")

		edited := func(in texts) {
			all := concat(in.Filter(func(key, _ string) bool { return key != "skip" }))
			all.To(topic(a.out))
			all.Into("rows", p.sink(""))
		}
		a.send("skip=0", "a=2")
		a.run(edited, p, "a=1", "a=12")

		a.send("a=bad")
		a.fails(edited, "-rows-handover")
		a.fails(func(in texts) { concat(in).To(topic(a.out)) }, "records that were never processed")
	})
}

func TestRecreatedTopicIsRefused(t *testing.T) {
	for name, mention := range map[string]string{"-in": "is of an earlier topic", "-rows-handover": "has been deleted since"} {
		t.Run(name, func(t *testing.T) {
			eachPlace(t, func(t *testing.T, a *app, p place) {
				f := into(p)
				if name != "-in" {
					f = func(in texts) { concat(in).Into("rows", p.sink("")) }
				}
				a.send("a=1")
				a.run(f, p, "a=1")
				testenv.DeleteTopics(t, a.Brokers, a.Name+name)
				testenv.CreateTopic(t, a.Brokers, a.Name+name, 1)
				a.send("a=2", "a=3")
				a.fails(f, mention)
				p.await(t, "a=1")
			})
		})
	}
}

func TestRebuildNeedsTheWholeInput(t *testing.T) {
	t.Parallel()
	a, p, f := outlivedInput(t)

	a.send("a=3")
	a.run(f, p, "a=1", "a=12", "a=123") // from the store's own offset
	a.StateDir = t.TempDir()
	a.fails(f, "must be rebuilt from offset 0")
	a.fails(into(inPebble(t)), "offsets 0 to 0, which the app once processed, are gone")
}

func TestEditCannotStrandARepartition(t *testing.T) {
	eachPlace(t, func(_ *testing.T, a *app, p place) {
		a.send("a=bad")
		a.fails(func(in texts) { in.Repartition("spread", 2).Into("rows", p.sink("")) }, "-repartition")
		a.fails(func(in texts) { in.To(topic(a.out)) }, "records that were never processed")
	})
}
