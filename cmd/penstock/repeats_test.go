package main

import (
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/penstock-go/penstock/internal/testenv"
	"github.com/penstock-go/penstock/processor"
	"github.com/penstock-go/penstock/stream"
)

// These are the ways in which a reset or a replay could have a record count twice, or not at all.

func tabled(in texts) texts { return in.Table("latest").Stream() }

func TestRebuildCountsAReplayedRecordOnce(t *testing.T) {
	r := newRig(t, "kafka", picky, logged)
	r.DeadLetters.Accept = stream.AcceptAll
	r.round("a=1 a=! a=3", "a=1 a=13")
	r.do("dead-letters replay --all --yes", "Replayed: 1.")
	r.steps = r.steps[1:]
	r.round("", "a=13!")

	r.do("reset --to start --yes")
	r.round("", "a=1 a=13 a=13!")
	r.do("dead-letters replay --all --yes", "Replayed: 0.")
}

func TestRefillOfASinkCountsAReplayedRecordOnce(t *testing.T) {
	r := newRig(t, "postgres", picky)
	r.DeadLetters.Accept = stream.AcceptAll
	r.round("a=!", "")
	r.do("dead-letters replay --all --yes", "Replayed: 1.")
	r.steps = nil
	r.do("reset --to start --keep-state --yes")
	r.round("", "a=!")
}

func TestReplayLeavesOutWhatAResetHasReadAgain(t *testing.T) {
	t.Parallel()
	for _, place := range []string{"kafka", "postgres"} {
		t.Run(place, func(t *testing.T) {
			r := newRig(t, place, picky)
			r.DeadLetters.Accept = stream.AcceptAll
			r.round("a=! b=!", "")
			r.do("reset --offset IN:0=1 --yes")
			r.steps = nil
			r.round("", "b=!")
			r.steps = []step{picky}
			r.round("c=!", "")

			r.do("dead-letters replay --all --yes", "a reset went back", "Replayed: 2. Left out: 1.")
			r.do("dead-letters replay --all --force", "To be replayed: 1.")
			r.steps = nil
			r.round("", "a=! c=!")
		})
	}
}

func TestReplayKeepsAnOldRowOutOfATable(t *testing.T) {
	r := newRig(t, "kafka", picky, tabled)
	r.DeadLetters.Accept = stream.AcceptAll
	r.round("a=! b=! a=2", "a=2")
	r.do("dead-letters replay --all --yes", "has a newer record", "Replayed: 1. Left out: 1.")
	r.do("dead-letters replay --all --force", "To be replayed: 1.")
}

func TestReplayKnowsARedactedRefusal(t *testing.T) {
	r := newRig(t, "kafka", func(in texts) texts { in.Table("latest"); return in })
	r.DeadLetters.Redact = func(e *processor.Error) { e.Err = errors.New("see the log") }
	testenv.Produce(t, r.Brokers, &kgo.Record{Topic: r.in, Value: []byte("keyless")})
	r.round("", "=keyless")
	r.do("dead-letters replay --all --yes --force", "refused it", "Replayed: 0.")
}

func TestResetFromCodeGoesByTheNewTopology(t *testing.T) {
	r := newRig(t, "kafka")
	r.round("a=1", "a=1")
	r.steps = []step{tabled}
	r.must(r.build().Reset(r.Context(), stream.Latest))
	r.round("b=2", "a=1 b=2")
	r.steps = nil
	r.must(r.build().Reset(r.Context(), stream.Latest))
	r.round("c=3", "c=3")
}

func TestWayOutOfAddedPartitionsSkipsNoRecord(t *testing.T) {
	r := newRig(t, "kafka", logged)
	r.Start = stream.Latest
	r.round("", "")
	r.round("a=1", "a=1")
	testenv.GrowTopic(t, r.Brokers, r.in, 3)
	const backlog = "a=2 b=2 c=2 d=2 e=2 f=2"
	r.send(backlog)
	r.obey(r.refusal("keys have moved"))
	r.round("", backlog)
}

func TestDryRunTellsOfComputedTopics(t *testing.T) {
	r := newRig(t, "none")
	r.steps = []step{func(in texts) texts {
		in.To(textTopic(r.out).WithRoute(func(record) string { return "" }))
		return in
	}}
	r.round("a=1", "a=1")
	r.do("reset --to start", "topics that records choose")
}

func TestErrorsOfOneRecordNameTheSkip(t *testing.T) {
	t.Parallel()
	t.Run("after waiting in a join", func(t *testing.T) {
		r := newRig(t, "kafka", func(in texts) texts {
			side := func(name string) texts {
				return in.Filter(func(_, v string) bool { return strings.HasPrefix(v, name) }).Repartition(name, 1)
			}
			return side("l").Join(side("r"), "pairs", stream.Within(time.Minute), func(l, r string) (string, error) { return l + r, nil })
		}, picky)
		r.send("a=l a=r! a=r3")
		r.obey(r.refusal("as time moved on"))
		r.round("", "a=lr3")
		r.do("dead-letters list", "skipped by an operator")
	})
	t.Run("that a local store can't set aside", func(t *testing.T) {
		r := newRig(t, "kafka", local, func(in texts) texts { return in.Peek(func(record) { panic("no peeking") }) })
		r.send("a=1")
		r.obey(r.refusal("no peeking"))
		r.round("", "")
	})
	t.Run("that hangs", func(t *testing.T) {
		r := newRig(t, "kafka", func(in texts) texts {
			return in.Map(func(_, v string) (string, error) {
				<-t.Context().Done()
				return v, nil
			})
		})
		r.send("a=1")
		r.adjust = func(c *stream.Config) { c.ProcessingLimit, c.StopTimeout = time.Second, time.Second }
		r.obey(r.refusal("has been stuck"))
		r.adjust, r.StateDir = nil, r.TempDir()
		r.round("", "")
	})
}
