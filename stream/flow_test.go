package stream_test

import (
	"testing"
	"time"

	"github.com/penstock-go/penstock/store"
	"github.com/penstock-go/penstock/stream"
	"github.com/penstock-go/penstock/stream/streamtest"
)

func TestPriority(t *testing.T) {
	topology := stream.NewTopology()
	topology.From(input).Merge(topology.From(second.WithPriority(1))).To(output)
	d := streamtest.New(t, topology, strict, 1)
	d.Send(second, "k", "urgent", noon.Add(time.Hour))
	feed(t, d, "k=a k=b")
	expect(t, "output", written(d, output), "k=urgent k=a k=b")
}

func TestControlsThatCannotWork(t *testing.T) {
	from := func(topic stream.Topic[string, string], steps ...func(text) text) *stream.Topology {
		topology := stream.NewTopology()
		s := topology.From(topic)
		for _, step := range steps {
			s = step(s)
		}
		s.To(output)
		return topology
	}
	local := func(s text) text { return history(s, store.Local()) }
	distinct := func(s text) text { return s.Distinct("once", time.Minute) }
	prioritised := stream.NewTopology()
	distinct(prioritised.From(input.WithPriority(1)).Merge(prioritised.From(second))).To(output)
	assignors := func(all ...stream.Assignor) stream.Config { return stream.Config{Group: stream.Group{Assignors: all}} }

	for want, c := range map[string]struct {
		topology *stream.Topology
		config   stream.Config
	}{
		"reads no other topic":          {from(input.WithPriority(1)), strict},
		"would be late":                 {prioritised, strict},
		"could give other results":      {from(input, func(s text) text { return viaAsync(s, "call", shout) }, local), strict},
		"leave out records":             {from(input, local), stream.Config{MaxLag: 1}},
		"AtLeastOnce can't serve":       {from(input, distinct), stream.Config{AtLeastOnce: true}},
		"Start is an offset":            {from(input), stream.Config{Start: stream.AtOffset(1)}},
		"starts at an offset":           {from(input.WithStart(stream.AtOffset(1))), strict},
		"is more than MaxRecords":       {from(input), stream.Config{MinRecords: 2, MaxRecords: 1}},
		"which is no assignor":          {from(input), assignors("ranged")},
		"can't be listed with":          {from(input), assignors(stream.Range, stream.BrokerRange)},
		"Fetch.MinBytes is negative":    {from(input), stream.Config{Fetch: stream.Fetch{MinBytes: -1}}},
		"Group.InstanceID \"a b\" must": {from(input), stream.Config{Group: stream.Group{InstanceID: "a b"}}},
	} {
		c.config.Name, c.config.Brokers, c.config.StateDir = "app", []string{"unused"}, "unused"
		_, err := stream.NewApp(c.topology, c.config)
		expectError(t, err, want)
	}
}
