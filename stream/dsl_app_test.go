package stream_test

import (
	"regexp"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/penstock-go/penstock/serde"
	"github.com/penstock-go/penstock/store"
	"github.com/penstock-go/penstock/stream"
	"github.com/penstock-go/penstock/stream/streamtest"
)

func idle(*textScope, textRecord) error { return nil }

func TestNewAppReportsEveryFaultAtOnce(t *testing.T) {
	type hidden struct{ secret int }
	topology := stream.NewTopology()
	s := topology.From(input)
	s.Filter(nil)
	s.Count("twice")
	s.Count("twice")
	s.Count("no spaces")
	s.Repartition("r", -1)
	s.Merge(stream.NewTopology().From(second))
	s.Into("nowhere", nil)
	s.To(stream.NewTopic[string, string]("bare", nil, nil))
	s.Map(func(_, _ string) (hidden, error) { return hidden{secret: 1}, nil }).Repartition("lossy", 0)
	process(s, "p", idle, store.Def[int, int]{}, store.New[string, string]("codecless", nil, nil))
	topology.From(input.WithTime(func(_, _ string) time.Time { return noon }))

	_, err := stream.NewApp(topology, stream.Config{
		Client: []kgo.Opt{kgo.ClientID("fine"), kgo.ConsumerGroup("g")}, Memory: 160, Replication: -1, CommitInterval: 100,
		Group: stream.Group{SessionTimeout: time.Second, HeartbeatInterval: time.Second, InstanceID: "a"}, Partitions: []int32{-1},
		DeadLetters: stream.DeadLetters{Topic: "a/b", MaxPerMinute: -1},
	})
	expectError(t, err,
		"Filter at dsl_app_test.go:", "the function is nil", `"twice" is used twice`, `"no spaces"`, "count -1 is negative", "different topologies",
		"Into nowhere", `"bare" lacks a codec`, "lossy", "secret", "not made by store.New", `"codecless"`, "read twice",
		"Config.Name", "Config.Brokers", "Config.Client[1]", "Config.Memory", "Config.Replication", "Config.CommitInterval",
		"Config.Group.HeartbeatInterval", "mixed with Config.Group", "negative number", "DeadLetters.Topic", "MaxPerMinute")
}

func TestNewAppChecksTopicNames(t *testing.T) {
	for name, want := range map[string]string{
		"no spaces": "ASCII letters", "app-control": "second use", "app-n-changelog": "second use", "app-dead-letters": "dead letters",
	} {
		topology := stream.NewTopology()
		topology.From(input).Count("n").To(stream.NewTopic(name, serde.String, serde.Int64))
		_, err := stream.NewApp(topology, stream.Config{Name: "app", StateDir: "unused"})
		expectError(t, err, "Config.Brokers", name, want)
	}
}

// Both repartition topics would be called "by-user-totals".
func TestStepsNeverShareAnInternalTopic(t *testing.T) {
	topology := stream.NewTopology()
	s := topology.From(input)
	s.GroupBy("by-user", byValue).Count("totals").To(numbers)
	s.GroupBy("by", byValue).Count("user-totals")
	if _, err := stream.NewApp(topology, stream.Config{Name: "app", Brokers: []string{"unused"}, StateDir: "unused"}); err != nil {
		expectError(t, err, "by-user-totals")
		return
	}
	d := streamtest.New(t, topology, strict, 1)
	feed(t, d, "a=x")
	expect(t, "counts", written(d, numbers), "x=1")
}

func TestTopologyIsFrozenOnceDescribed(t *testing.T) {
	topology := stream.NewTopology()
	_, err := topology.Describe()
	expectError(t, err, "reads no topic")
	defer func() {
		if recover() == nil {
			t.Error("a step was added")
		}
	}()
	topology.From(input)
}

func TestDescribe(t *testing.T) {
	topology := stream.NewTopology()
	yes, no := topology.From(input).Split(isX)
	yes.Merge(topology.From(second)).To(output)
	no.GroupBy("g", byValue).Count("n").Into("rows", sink[int64]{"db"})
	plan, err := topology.Describe()
	if err != nil {
		t.Fatal(err)
	}
	expect(t, "plan", "\n"+regexp.MustCompile(`go:\d+`).ReplaceAllString(plan, "go"), `
stage 1, commits to kafka
  1. read in
  2. Split at dsl_app_test.go
  3. read second
  4. Merge (from 2, 3)
  5. write out
  6. GroupBy g (from 2)
  7. combine into <app>-g-n-repartition [string int64 partial]
stage 2, commits to kafka
  1. read <app>-g-n-repartition [string int64 partial]
  2. Count n; store n [string int64], logged to <app>-n-changelog
  3. hand over to <app>-rows-table-handover [string int64]
stage 3, commits to db
  1. read <app>-rows-table-handover [string int64]
  2. Into rows
`)
}

func TestWithCodecsSetsWhatIsStored(t *testing.T) {
	d := drive(t, strict, 1, func(s text) {
		s.WithCodecs(nil, serde.JSON[string]()).Map(bracket).Reduce("n", func(_, v string) string { return v[1:2] })
	})
	feed(t, d, "a=x a=y")
	expect(t, "changelog", written(d, stream.NewTopic("test-n-changelog", serde.String, serde.String)), `a="y"`)
}
