package fetch_test

import (
	"context"
	"net"
	"testing"
	"testing/synctest"
	"time"

	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/penstock-go/penstock/internal/align"
	"github.com/penstock-go/penstock/internal/fetch"
	"github.com/penstock-go/penstock/internal/testenv/kafkaproxy"
	"github.com/penstock-go/penstock/internal/topics"
)

type answer = kmsg.FetchResponseTopicPartition

// A silence is 25 seconds in which the broker gives no record of a log that has one.
type silence struct {
	policy string
	// edit changes an answer that says that partition 0 is stable up to 1, and has nothing.
	edit func(resp *kmsg.FetchResponse, ours *answer)
	// crowded has another partition come first in each request, and take all the room.
	crowded bool
	// input reads as a task does, which is not told whether the topic is compacted.
	input bool
	// gap says that the reader must conclude that the record is gone.
	gap bool
}

func TestOnlyCompactionExplainsAMissingEnd(t *testing.T) {
	t.Parallel()
	for name, s := range map[string]silence{
		"cleaned changelog":   {gap: true},
		"cleaned input":       {gap: true, input: true, policy: "compact,delete"},
		"slow remote storage": {input: true, policy: "delete"},
		"no room":             {crowded: true},
		"batch cut short":     {edit: func(_ *kmsg.FetchResponse, p *answer) { p.RecordBatches = []byte{0} }},
		"throttled":           {edit: func(r *kmsg.FetchResponse, _ *answer) { r.ThrottleMillis = 1 }},
		"left out":            {edit: func(r *kmsg.FetchResponse, _ *answer) { r.Topics = nil }},
		"lagging new leader":  {edit: func(_ *kmsg.FetchResponse, p *answer) { p.HighWatermark, p.LastStableOffset = 0, 0 }},
		"open transaction":    {edit: func(_ *kmsg.FetchResponse, p *answer) { p.LastStableOffset = 0 }},
	} {
		t.Run(name, func(t *testing.T) { synctest.Test(t, s.try) })
	}
}

func (s silence) try(t *testing.T) {
	b, network := &bench{T: t}, new(kfake.VirtualNetwork)
	broker, err := kfake.NewCluster(kfake.Ports(9092), kfake.ListenFn(network.Listen))
	b.check(err)
	defer broker.Close()
	settings := map[string]string{}
	if s.input {
		settings["cleanup.policy"] = s.policy
	}
	b.check(broker.CreateTopic("log", 2, settings))
	// The proxy paces the fetches, since kfake's SleepControl races with itself.
	dial := func(ctx context.Context) (net.Conn, error) { return network.DialContext(ctx, "tcp", "localhost:9092") }
	proxy := kafkaproxy.Over(dial, func(_ context.Context, r kafkaproxy.Request, send kafkaproxy.Send) []byte {
		if r.Key() == kmsg.Fetch {
			time.Sleep(500 * time.Millisecond)
		}
		return send(r)
	})
	defer proxy.Close()
	cluster, err := topics.Connect(t.Context(), kgo.SeedBrokers("localhost:9092"), kgo.Dialer(proxy.Dial),
		kgo.DisableClientMetrics(), kgo.RecordPartitioner(kgo.ManualPartitioner()), kgo.ProducerBatchCompression(kgo.NoCompression()))
	b.check(err)
	defer cluster.Close()
	b.check(cluster.ProduceSync(t.Context(), &kgo.Record{Topic: "log", Key: []byte("key")}).FirstErr())
	topic, err := cluster.Topic(t.Context(), "log")
	b.check(err)

	over := time.Now().Add(25 * time.Second)
	broker.ControlKey(kmsg.Fetch.Int16(), func(req kmsg.Request) (kmsg.Response, error, bool) {
		if broker.KeepControl(); time.Now().After(over) {
			return nil, nil, false
		}
		resp, partitions := req.ResponseKind().(*kmsg.FetchResponse), []answer{{HighWatermark: 1, LastStableOffset: 1}}
		if s.crowded {
			partitions = append([]answer{{Partition: 1, HighWatermark: 1, LastStableOffset: 1, RecordBatches: []byte{0}}}, partitions...)
		}
		resp.Topics = []kmsg.FetchResponseTopic{{Topic: topic.Name, TopicID: topic.ID, Partitions: partitions}}
		if s.edit != nil {
			s.edit(resp, &partitions[0])
		}
		return resp, nil, true
	})
	defer time.Sleep(time.Second) // for the last answer
	f := fetch.New(cluster, budget, fetch.Settings{})
	defer f.Close()
	if s.crowded {
		time.AfterFunc(time.Millisecond, func() { f.Open(topic, 1, 0, nil) })
	}
	read := f.ReadCompacted
	if s.input {
		read = f.ReadTo
	}
	found := false
	b.check(read(context.Background(), topic, 0, 0, 1, func(c align.Chunk) error {
		found = found || c.Count > 0
		return nil
	}))
	if found == s.gap {
		t.Errorf("found the record: %t", found)
	}
}
