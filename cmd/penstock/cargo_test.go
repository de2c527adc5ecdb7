package main

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/penstock-go/penstock/internal/testenv"
	"github.com/penstock-go/penstock/stream"
)

func TestNoOrderSpoilsWhatAnInternalTopicCarries(t *testing.T) {
	all := func(_, _ string) string { return "all" }
	r := newRig(t, "kafka", func(in texts) texts {
		rows := in.Table("rows")
		in.GroupBy("by", all).Reduce("sum", func(a, b string) string { return a + b })
		rows.JoinForeign(rows, "self", func(k, _ string) (string, bool) { return k, true }, func(v string, _ *string) (string, error) { return v, nil })
		add := func(sum, v string) (string, error) {
			if v == "!" {
				return "", errors.New("too loud")
			}
			return sum + v, nil
		}
		return rows.Regroup("groups", all, add, add).Stream()
	})
	topic := func(step string) string { return r.app() + "-" + step + "-repartition" }
	r.round("a=1", "all=1")
	for _, step := range []string{"by-sum", "self-subscriptions", "self-answers", "groups"} {
		r.refuses("skip "+topic(step)+":0:0", "skipping one would leave wrong results")
	}

	r.send("b=!")
	if err := r.refusal("too loud"); strings.Contains(err.Error(), "penstock skip") {
		t.Errorf("the error names a command that is refused: %v", err)
	}
	r.refuses("reset --keep-state --to end --yes --topic "+topic("groups"), "moving its offsets would leave wrong results")
	ends, err := r.admin.ListEndOffsets(t.Context(), topic("groups"))
	r.must(err, r.admin.CommitAllOffsets(t.Context(), r.app(), ends.Offsets()))
	r.obey(r.refusal("from outside"))

	r.DeadLetters.Accept = stream.AcceptAll
	r.round("c=3", "all=13")
	r.do("dead-letters replay --all --from letter --force --yes", "write its row again", "Replayed: 0. Left out: 1.")
}

func TestSkipOfATimeReportIsRefused(t *testing.T) {
	r := newRig(t, "kafka", spread(1))
	r.round("a=1", "a=1")
	report := &kgo.Record{Topic: r.app() + "-spread-repartition", Headers: []kgo.RecordHeader{{Key: "penstock.report"}}}
	testenv.Produce(t, r.Brokers, report)
	r.refuses(fmt.Sprintf("skip %s:0:%d", report.Topic, report.Offset), "a report of its writer's event time")
}
