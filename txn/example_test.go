package txn_test

import (
	"bytes"
	"context"
	"fmt"
	"log"

	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/penstock-go/penstock/checkpoint"
	"github.com/penstock-go/penstock/txn"
)

// shout copies partition 0 of "quiet" to "loud" in capitals, exactly once, until
// something fails. Calling it again, in any process, goes on from the last
// commit and fences the earlier call.
func shout(ctx context.Context, brokers kgo.Opt) error {
	client, err := txn.Dial(ctx, brokers)
	if err != nil {
		return err
	}
	defer client.Close()
	committer := client.Committer(txn.Config{TransactionalID: "shout-0"})
	task := checkpoint.Task{App: "shout", Topics: []string{"quiet"}, Partition: 0}
	at, err := committer.Open(ctx, task)
	if err != nil {
		return err
	}

	start := kgo.NewOffset().AtStart()
	if next := at.Inputs[0].Next; next != checkpoint.None {
		start = start.At(next)
	}
	consumer, err := kgo.NewClient(brokers, kgo.FetchIsolationLevel(kgo.ReadCommitted()), kgo.ConsumeResetOffset(kgo.NoResetOffset()),
		kgo.ConsumePartitions(map[string]map[int32]kgo.Offset{"quiet": {0: start}}))
	if err != nil {
		return err
	}
	defer consumer.Close()

	for {
		fetches := consumer.PollFetches(ctx)
		if err := fetches.Err(); err != nil {
			return err
		}
		var results txn.Records
		position := at.Inputs[0]
		for r := range fetches.RecordsAll() {
			results = append(results, &kgo.Record{Topic: "loud", Key: r.Key, Value: bytes.ToUpper(r.Value)})
			position.Next = r.Offset + 1
		}
		to := checkpoint.Checkpoint{Owner: at.Owner, Inputs: []checkpoint.Position{position}}
		if err := committer.Commit(ctx, []checkpoint.Epoch{{Task: task, From: at, To: to, Writes: []checkpoint.Write{results}}}); err != nil {
			return err
		}
		at = to
	}
}

// A program with its own consumer commits its results with its offsets.
func Example() {
	cluster := kfake.MustCluster(kfake.SeedTopics(1, "quiet", "loud"))
	defer cluster.Close()
	brokers := kgo.SeedBrokers(cluster.ListenAddrs()...)
	client, err := kgo.NewClient(brokers, kgo.ConsumeTopics("loud"), kgo.FetchIsolationLevel(kgo.ReadCommitted()))
	if err != nil {
		log.Panic(err)
	}
	defer client.Close()

	for _, word := range []string{"exactly", "once"} { // each is met by a new run
		ctx, stop := context.WithCancelCause(context.Background())
		go func() { stop(shout(ctx, brokers)) }()
		client.Produce(ctx, &kgo.Record{Topic: "quiet", Value: []byte(word)}, nil)
		for r := range client.PollFetches(ctx).RecordsAll() {
			fmt.Println(string(r.Value))
		}
		stop(nil)
	}
	// Output:
	// EXACTLY
	// ONCE
}
