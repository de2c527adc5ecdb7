package main

import (
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/penstock-go/penstock/internal/testenv"
	"github.com/penstock-go/penstock/processor"
	"github.com/penstock-go/penstock/stream"
)

func TestSkipAndReplay(t *testing.T) {
	everywhere(t, func(r *rig) {
		r.send("a=1 a=!\x1b]0;x\a a=3")
		poison := r.refusal("too loud")
		r.refuses("skip IN:0:0", "is past")
		r.refuses("skip IN:0:3", "no committed record")
		r.refuses("skip IN:1:0", "no partition 1")
		r.do("skip IN:0:2")
		r.do("skip --cancel IN:0:2")
		r.obey(poison)
		r.do("status", "It skips IN:0:1.")
		r.round("", "a=1 a=13")
		r.StateDir = r.TempDir() // the store's replay must leave the record out too
		r.round("a=4", "a=134")

		r.do("dead-letters list", "IN:0:1 "+stamp(timeOf(1))+" "+r.place+" false read skipped by an operator")
		r.do("dead-letters show IN:0:1", `Key "a"`, `Value "!\x1b]0;x\a"`, `Header "h" = "\xff"`)
		r.do("dead-letters show IN:0:1 --json", `"value":"!\u001b]0;x\u0007"`, `{"key":"h","value":{"base64":"/w=="}}`)
		r.refuses("dead-letters show IN:0:2", "no dead letter")

		r.do("dead-letters replay --all", "To be replayed: 1.")
		r.do("dead-letters replay IN:0:1 --yes", "Replayed: 1.")
		r.do("dead-letters replay --all --yes", "replayed already", "Replayed: 0.")
		if all := objects[summary](r, "dead-letters list"); len(all) != 1 || !all[0].Replayed {
			r.Fatalf("the letters are %+v, want one that is replayed", all)
		}
		in := testenv.ReadCommitted(r, r.Brokers, r.in)
		if again := in[len(in)-1]; len(in) != 5 || !again.Timestamp.Equal(timeOf(1)) || string(again.Headers[0].Value) != "\xff" {
			r.Fatalf("the input has %d records and ends in %+v, want 5 and a copy of the second", len(in), again)
		}
		r.steps = []step{local} // the build that can take it
		r.round("", "a=134!\x1b]0;x\a")
	}, picky, local)
}

// A rejected row fails its whole epoch, so the offset stands before other records.
// Its results are spread over commits, so its offset may be committed before it fails.
func TestSkipOfARecordWithManyPartners(t *testing.T) {
	r := newRig(t, "kafka", func(in texts) texts {
		right, left := in.Split(func(_, v string) bool { return v[0] == 'r' })
		return left.Join(right, "pairs", stream.Within(time.Hour), func(l, r string) (string, error) { return l + r[:1], nil })
	}, picky)
	r.send(strings.Repeat("a=r"+strings.Repeat(".", 2100)+" ", 70) + "a=!")
	_ = r.refusal("too loud")
	r.do("skip IN:0:70")
	r.round("b=r b=l", "b=lr")
	if all := objects[summary](r, "dead-letters list"); len(all) != 1 {
		r.Fatalf("there are %d letters, want one", len(all))
	}
}

func TestSkipOfARowThatADatabaseRejects(t *testing.T) {
	t.Parallel()
	for _, place := range []string{"postgres", "pebble"} {
		t.Run(place, func(t *testing.T) {
			r := newRig(t, place, logged)
			r.send("a=1 b=? a=3")
			r.obey(r.refusal("-rows-handover"))
			r.round("", "a=1 a=13")
			r.do("dead-letters list", "-rows-handover:0:1 ", " "+place+" ")
			r.dir = ""
			delete(r.env, "PENSTOCK_POSTGRES")
			if stdout, stderr, _ := r.call("dead-letters list"); !strings.Contains(stderr, "give --"+place) {
				t.Errorf("without its database the list has no warning: %s%s", stdout, stderr)
			}
			r.do("status", " "+place+"* ")
		})
	}
}

func TestReplayLeavesOutWhatWouldDoHarm(t *testing.T) {
	r := newRig(t, "kafka", picky, func(in texts) texts { in.Table("latest"); return in })
	r.DeadLetters.Accept = stream.AcceptAll
	r.DeadLetters.Redact = func(e *processor.Error) {
		if string(e.Key) == "secret" {
			e.Value = nil
		}
	}
	r.send("gone=! secret=! plain=!")
	testenv.Produce(t, r.Brokers, &kgo.Record{Topic: r.in, Value: []byte("keyless")})
	r.round("", "=keyless")
	testenv.Expire(t, r.Brokers, r.in, 0, 1)

	if out := r.do("dead-letters list", `too loud: \x1b[31m...`) + r.do("dead-letters show IN:0:2", "second line"); strings.Contains(out, "\x1b") {
		t.Errorf("an escape reached the terminal: %q", out)
	}
	if n := len(objects[summary](r, "dead-letters list --step Map --limit 2")); n != 2 {
		t.Errorf("listed %d letters, want 2", n)
	}
	r.do("dead-letters replay --all --yes", "give --from letter", "give --from log", "refused it", "Replayed: 1. Left out: 3.")
	r.do("dead-letters replay IN:0:0 --from letter --yes", "Replayed: 1.")
	r.do("dead-letters replay IN:0:1 --from log --yes", "Replayed: 1.")
	r.steps = r.steps[1:]
	r.round("", "gone=! secret=! plain=!")
}

func TestReplayKeepsAnOldRowOffANewerOne(t *testing.T) {
	r := newRig(t, "kafka", picky)
	r.in += "-compacted"
	testenv.CreateTopic(t, r.Brokers, r.in, 1, "cleanup.policy=compact")
	r.DeadLetters.Accept = stream.AcceptAll
	r.round("a=! b=! a=2", "a=2")
	r.do("dead-letters replay --all --yes", "has a newer record", "Replayed: 1. Left out: 1.")
	r.steps = nil
	r.round("", "b=!")
}
