package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/penstock-go/penstock/checkpoint"
	"github.com/penstock-go/penstock/checkpoint/postgres"
	"github.com/penstock-go/penstock/internal/admin"
	"github.com/penstock-go/penstock/internal/testenv"
	"github.com/penstock-go/penstock/stream"
)

// The stores are local, so that the input's offsets are in each place in turn.
func TestResetToEachTarget(t *testing.T) {
	everywhere(t, func(r *rig) {
		r.round("a=1 a=2 a=3", "a=1 a=12 a=123")
		r.must(r.admin.CommitAllOffsets(r.Context(), r.app()+"-other", r.offset(r.in, 2)))
		for _, c := range []struct {
			flags   string
			next    int64
			results string // if the app is to run
		}{
			{"--to start", 0, ""},
			{"--to end", 3, ""},
			{"--to-group " + r.app() + "-other", 2, ""},
			{"--offset IN:0=0", 0, ""},
			{"--to " + timeOf(1).Format(time.RFC3339), 1, "a=2 a=23"},
		} {
			r.do("reset --yes "+c.flags, "has been reset")
			if o := objects[admin.Status](r, "status")[0].Offsets[0]; o.Next != c.next || o.Lag != 3-c.next || o.Place != r.place || o.Copy {
				r.Fatalf("after %s the offset is %+v, want %d in %s", c.flags, o, c.next, r.place)
			}
			if c.results != "" {
				r.round("", c.results)
			}
		}
		r.refuses("reset --yes --offset IN:0=4", "runs from 0 to 3")
		r.refuses("reset --yes --offset IN:1=0", "no partition 1")
		r.refuses("reset --yes --to-group nobody-"+r.app(), "has no offset")
		r.refuses("reset --yes --to start --topic "+r.out, "does not read")
		r.refuses("reset --yes --to start --delete-topic "+r.out, "not named like")
		r.refuses("reset --yes --to start --keep-state", "would not repeat")
		r.round("a=4", "a=234")
	}, local)
}

func TestDryRunSaysWhatIsWrittenAgain(t *testing.T) {
	everywhere(t, func(r *rig) {
		r.round("a=1 a=2", "a=1 a=12")
		r.send("a=3")
		target := map[bool]string{true: "a second time: " + r.out, false: "that they have: rows"}[r.place == "kafka"]
		r.do("reset --to start", r.in+" 0 kafka 2 0 2 0", "processed again: 2", target, "emptied: seen", "-seen-changelog (partitions: 1)", "-spread-repartition", "dry run")
		if p := objects[admin.Preview](r, "reset --to end")[0]; p.Done || len(p.Topics)+len(p.Sinks) > 0 ||
			!slices.ContainsFunc(p.Moves, func(m admin.Move) bool { return m.Topic == r.in && m.Skipped == 1 }) {
			r.Fatalf("the preview is %+v, want one offset skipped and nothing written again", p)
		}

		running := r.start().gives("a=123")
		r.refuses("reset --to start --yes", "is running")
		if err := running.Reset(r.Context(), stream.Earliest); err == nil {
			r.Fatal("App.Reset worked while the app ran")
		}
		running.stop()
		r.do("reset --offset IN:0=1 --yes")
		r.round("", "a=2 a=23")
		r.do("reset --to start", "processed again: 3") // the first, too, had its result before that reset
	}, spread(1), logged)
}

func TestKeepStateOnlyMovesOffsets(t *testing.T) {
	r := newRig(t, "kafka", logged)
	r.round("a=1 a=2", "a=1 a=12")
	r.do("reset --keep-state --offset IN:0=1 --yes", "count a second time")
	_, err := r.admin.DeleteGroup(r.Context(), r.app()) // the copy must have moved too
	r.must(err)
	r.round("", "a=122")
}

// The other host was not there for the reset, and its store is not past the new offset.
func TestOtherHostsDoNotBringStateBack(t *testing.T) {
	t.Parallel()
	shout := func(in texts) texts {
		return in.Map(func(_, v string) (string, error) { return strings.ToUpper(v), nil })
	}
	for name, store := range map[string]step{"logged": logged, "local": local} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, "kafka", store)
			r.round("a=x", "a=x")
			other := r.StateDir
			r.StateDir, r.steps = t.TempDir(), []step{shout, store}
			r.must(r.build().Reset(r.Context(), stream.Earliest))
			r.round("b=y b=z", "a=X b=Y b=YZ")
			r.StateDir = other
			if _, warning, _ := r.call("state --state-dir " + other); !strings.Contains(warning, "before the last reset") {
				t.Errorf("the tool does not say that the store is stale: %s", warning)
			}
			r.round("a=w", "a=XW")
		})
	}
}

func TestPebbleDirectoryThatMissedTheReset(t *testing.T) {
	r := newRig(t, "pebble", logged)
	r.round("a=1 a=2", "a=1 a=12")
	other := r.dir
	r.dir = ""
	r.refuses("reset --to start --yes", "give --pebble")
	r.round("", "a=1 a=12")
	r.do("reset --offset IN:0=1 --yes")
	r.round("", "a=2")
	r.dir = other
	r.obey(r.refusal("from before the reset"))
	r.round("", "a=2")
}

// Each try is cut short at a later step than the one before.
func TestInterruptedReset(t *testing.T) {
	r := newRig(t, "postgres", logged)
	r.round("a=1 a=2", "a=1 a=12")
	interrupt := func(at string) {
		ctx, cancel := context.WithCancel(r.Context())
		defer cancel()
		var once sync.Once
		app, err := admin.Open(ctx, admin.Config{
			Name: r.app(), Client: []kgo.Opt{kgo.SeedBrokers(r.Brokers...)}, Databases: []checkpoint.Database{postgres.New(r.pool)},
			Progress: func(what string, _, _ int64) {
				if strings.Contains(what, at) {
					once.Do(cancel)
				}
			},
		})
		r.must(err)
		defer app.Close()
		if _, err := app.Reset(ctx, admin.Request{}); !errors.Is(err, context.Canceled) {
			t.Fatalf("a reset that was cut short at %q returned %v", at, err)
		}
	}
	for _, at := range []string{"deleting", "to databases", "to the control topic"} {
		interrupt(at)
		r.do("status", "is not complete")
	}
	r.refuses("skip IN:0:0", "--finish")
	r.obey(r.refusal("was interrupted"))
	r.round("", "a=1 a=12")

	interrupt("to databases")
	r.do("reset --offset IN:0=1 --yes")
	r.round("", "a=2")
}

func TestResetOfAnAppWithoutAGroup(t *testing.T) {
	r := newRig(t, "kafka", local)
	r.Partitions = []int32{0}
	r.send("a=1 a=2")
	overlooked := r.start().gives("a=1 a=12")
	r.refuses("reset --to end --yes", "--stopped")
	r.do("reset --to end --yes --stopped")
	r.send("a=3")
	overlooked.gives("a=3").stop() // it was fenced, and dropped its state

	r.Partitions = nil
	r.do(namedCommand.FindStringSubmatch(r.refusal("assigns partitions by hand").Error())[1] + " --yes --stopped")
	r.round("", "a=1 a=12 a=123")
}

func TestNewAppTakesOverFromAnotherGroup(t *testing.T) {
	everywhere(t, func(r *rig) {
		r.send("a=1 a=2")
		r.must(r.admin.CommitAllOffsets(r.Context(), r.app()+"-old", r.offset(r.in, 1)))
		r.refuses(fmt.Sprintf("reset --to-group %s-old --yes", r.app()), "name its inputs with --topic")
		r.do(fmt.Sprintf("reset --to-group %s-old --yes --topic IN", r.app()))
		r.round("", "a=2")
	})
}

func TestResetKeepsTablesWhole(t *testing.T) {
	r := newRig(t, "kafka", func(in texts) texts { return in.Table("latest").Stream() })
	r.round("a=1", "a=1")
	r.do("reset --to end --yes", "A table is made from")
	r.round("", "a=1")
	r.do("reset --to end --topic IN --yes")
	r.round("b=2", "b=2")
}

func TestResetWarnsOfKeysThatHaveMoved(t *testing.T) {
	r := newRig(t, "kafka", logged)
	r.round("a=1", "a=1")
	testenv.GrowTopic(t, r.Brokers, r.in, 4)
	r.do("reset --to start --yes", "has grown from 1 to 4")
	r.steps = []step{spread(2), logged}
	running := r.start().gives("a=1")
	r.send("a=2")
	running.gives("a=12").stop()
}
