package demo

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/penstock-go/penstock/stream"
)

// Partitions is the width of the embedded broker's topics.
const Partitions = 4

// Broker is franz-go's in-memory stand-in for Kafka. It is for demos and tests,
// and not for data that matters.
type Broker struct {
	*kfake.Cluster
	// Watch, unless nil, gets the app's status every few milliseconds of [Broker.RunToEnd].
	Watch func([]stream.TaskStatus)

	client *kgo.Client
}

// StartBroker starts a broker on a loopback port, with the named topics.
func StartBroker(topics ...string) (*Broker, error) {
	cluster, err := kfake.NewCluster(kfake.NumBrokers(1), kfake.SeedTopics(Partitions, topics...), kfake.GroupMinSessionTimeout(time.Millisecond),
		kfake.SleepOutOfOrder()) // for [Broker.Slow]: in order, two goroutines can wake one request
	if err != nil {
		return nil, fmt.Errorf("start the embedded broker: %w", err)
	}
	client, err := kgo.NewClient(kgo.SeedBrokers(cluster.ListenAddrs()...), kgo.MaxBufferedBytes(8<<20), kgo.MetadataMinAge(10*time.Millisecond))
	if err != nil {
		cluster.Close()
		return nil, err
	}
	return &Broker{Cluster: cluster, client: client}, nil
}

// Close stops the broker, and forgets all that it held.
func (b *Broker) Close() {
	b.client.Close()
	b.Cluster.Close()
}

// Slow moves a topic to a second node, which holds each fetch up for delay. The
// other topics named stay on the first.
func (b *Broker) Slow(topic string, delay time.Duration, others ...string) error {
	slow, _, err := b.AddNode(-1, 0)
	for partition := range int32(Partitions) {
		err = errors.Join(err, b.MoveTopicPartition(topic, partition, slow))
		for _, other := range others {
			err = errors.Join(err, b.MoveTopicPartition(other, partition, 0))
		}
	}
	b.ControlKey(kmsg.Fetch.Int16(), func(kmsg.Request) (kmsg.Response, error, bool) {
		if b.CurrentNode() == slow {
			b.SleepControl(func() { time.Sleep(delay) })
		}
		return nil, nil, false
	})
	return err
}

// RunEmbedded is [Broker.RunToEnd] on a broker that has only topic -in, and
// lasts only for this call.
func (f *Flags) RunEmbedded(ctx context.Context, t *stream.Topology, feed Feed, then ...func(*stream.App) error) error {
	broker, err := StartBroker(f.In)
	if err != nil {
		return err
	}
	defer broker.Close()
	return broker.RunToEnd(ctx, t, f.Config, feed, then...)
}

// Feed sends an example's input.
type Feed func(ctx context.Context, send func(*kgo.Record)) error

// RunToEnd runs a topology on the broker until all that feed sends has had its
// effects committed. It calls each of then before it stops the app.
func (b *Broker) RunToEnd(ctx context.Context, t *stream.Topology, c stream.Config, feed Feed, then ...func(*stream.App) error) (err error) {
	if c.Brokers = b.ListenAddrs(); c.StateDir == "" {
		if c.StateDir, err = os.MkdirTemp("", "penstock-"); err != nil {
			return err
		}
		defer func() { err = errors.Join(err, os.RemoveAll(c.StateDir)) }()
	}
	app, err := NewApp(t, c)
	if err != nil {
		return err
	}
	running, stop := context.WithCancel(ctx)
	defer stop()
	fed := make(chan error, 1) // nothing waits for a feed that is stuck on standard input
	go func() {
		defer stop()
		err := b.Send(running, feed)
		if err == nil {
			err = b.awaitEnd(running, app)
		}
		for _, f := range then {
			if err == nil {
				err = f(app)
			}
		}
		if err == nil {
			Linger(running)
		}
		fed <- err
	}()
	if err := app.Run(running); err != nil {
		return err
	}
	if ctx.Err() != nil {
		return errors.New("interrupted")
	}
	return <-fed
}

// Send returns once all that feed sends is stored.
func (b *Broker) Send(ctx context.Context, feed Feed) error {
	failure := kgo.AbortingFirstErrPromise(b.client)
	err := feed(ctx, func(r *kgo.Record) { b.client.Produce(ctx, r, failure.Promise()) })
	if err != nil {
		return err
	}
	return errors.Join(b.client.Flush(ctx), failure.Err())
}

// awaitEnd waits until every task has committed all of its input. The ends are
// read after the tasks' offsets, so they cover all that those tasks wrote.
func (b *Broker) awaitEnd(ctx context.Context, app *stream.App) error {
	for ; ctx.Err() == nil; time.Sleep(5 * time.Millisecond) {
		tasks := app.Status()
		if b.Watch != nil {
			b.Watch(tasks)
		}
		if len(tasks) == 0 || slices.ContainsFunc(tasks, func(t stream.TaskStatus) bool { return t.State != stream.Running || t.Lag > 0 }) {
			continue
		}
		var inputs []string
		for _, t := range tasks {
			inputs = append(inputs, t.Task.Topics...)
		}
		slices.Sort(inputs)
		ends, err := kadm.NewClient(b.client).ListEndOffsets(ctx, slices.Compact(inputs)...)
		if err = errors.Join(err, ends.Error()); err != nil {
			return err
		}
		behind := func(t stream.TaskStatus) bool {
			return slices.ContainsFunc(t.Inputs, func(in stream.InputStatus) bool { return in.Committed < ends[in.Topic][t.Task.Partition].Offset })
		}
		if !slices.ContainsFunc(tasks, behind) {
			return nil
		}
	}
	return ctx.Err()
}

// Read passes visit the committed records of a topic that nothing writes to any more.
func (b *Broker) Read(ctx context.Context, topic string, visit func(*kgo.Record) error) error {
	ends, err := kadm.NewClient(b.client).ListCommittedOffsets(ctx, topic)
	if err = errors.Join(err, ends.Error()); err != nil {
		return err
	}
	left := ends[topic]
	for partition, end := range left {
		if end.Offset == 0 {
			delete(left, partition)
		}
	}
	reader, err := kgo.NewClient(kgo.SeedBrokers(b.ListenAddrs()...), kgo.ConsumeTopics(topic),
		kgo.FetchIsolationLevel(kgo.ReadCommitted()), kgo.KeepControlRecords()) // a log may end in a marker
	if err != nil {
		return err
	}
	defer reader.Close()
	for len(left) > 0 {
		fetches := reader.PollFetches(ctx)
		if err := fetches.Err(); err != nil {
			return err
		}
		for r := range fetches.RecordsAll() {
			if !r.Attrs.IsControl() {
				if err := visit(r); err != nil {
					return err
				}
			}
			if r.Offset+1 >= left[r.Partition].Offset {
				delete(left, r.Partition)
			}
		}
	}
	return nil
}
