package testenv

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// Kafka returns the brokers in [BrokersVar]. If that is unset it starts an
// embedded broker, which is closed with the test.
func Kafka(tb testing.TB) []string {
	tb.Helper()
	if os.Getenv(BrokersVar) != "" {
		return RealKafka(tb)
	}
	return EmbeddedKafka(tb)
}

// EmbeddedKafka starts an embedded broker, which is closed with the test.
func EmbeddedKafka(tb testing.TB) []string {
	tb.Helper()
	cluster, err := kfake.NewCluster(kfake.NumBrokers(1), kfake.GroupMinSessionTimeout(500*time.Millisecond),
		kfake.BrokerConfigs(map[string]string{"group.consumer.heartbeat.interval.ms": "500"}))
	if err != nil {
		tb.Fatalf("start the embedded broker: %v", err)
	}
	tb.Cleanup(cluster.Close)
	return cluster.ListenAddrs()
}

// RealKafka returns the brokers in [BrokersVar], and skips the test if that is unset.
func RealKafka(tb testing.TB) []string {
	tb.Helper()
	brokers := os.Getenv(BrokersVar)
	if brokers == "" {
		tb.Skipf("needs real Kafka: run `make test`, or set %s", BrokersVar)
	}
	return strings.Split(brokers, ",")
}

// Client returns a client that is closed with the test.
func Client(tb testing.TB, brokers []string, opts ...kgo.Opt) *kgo.Client {
	tb.Helper()
	client := newClient(tb, brokers, opts...)
	tb.Cleanup(client.Close)
	return client
}

func newClient(tb testing.TB, brokers []string, opts ...kgo.Opt) *kgo.Client {
	tb.Helper()
	// Many retries wait for fresh metadata, by default for up to 5 s.
	defaults := []kgo.Opt{kgo.SeedBrokers(brokers...), kgo.MetadataMinAge(pollInterval)}
	client, err := kgo.NewClient(slices.Concat(defaults, opts)...)
	if err != nil {
		tb.Fatalf("create a Kafka client: %v", err)
	}
	return client
}

// CreateTopic creates a topic, and waits until each of brokers knows of it
// and each partition's leader answers. Settings are given as "name=value".
func CreateTopic(tb testing.TB, brokers []string, name string, partitions int, settings ...string) {
	tb.Helper()
	ctx, cancel := bounded(tb)
	defer cancel()
	client := newClient(tb, brokers)
	defer client.Close()
	admin := kadm.NewClient(client)

	configs := map[string]*string{}
	for _, setting := range settings {
		name, value, _ := strings.Cut(setting, "=")
		configs[name] = &value
	}
	const defaultReplication = -1
	created, err := admin.CreateTopic(ctx, int32(partitions), defaultReplication, configs, name)
	if err != nil {
		tb.Fatalf("create topic %q: %v", name, err)
	}
	err = retry(ctx, kerr.IsRetriable, func() error {
		for _, broker := range client.SeedBrokers() {
			topic, err := describe(ctx, broker, name)
			if err != nil {
				return err
			}
			// A broker that lags still describes a deleted topic of that name.
			if topic.TopicID != created.ID || len(topic.Partitions) < partitions {
				return kerr.UnknownTopicOrPartition
			}
		}
		ends, err := admin.ListEndOffsets(ctx, name)
		return errors.Join(err, ends.Error())
	})
	if err != nil {
		tb.Fatalf("wait for topic %q: %v", name, err)
	}
}

// Produce writes records and waits until all are stored. One with a key goes
// where Java's partitioner puts it; one without goes to its Partition. To place
// keyed records by hand, use [Client] with [kgo.ManualPartitioner].
func Produce(tb testing.TB, brokers []string, records ...*kgo.Record) {
	tb.Helper()
	ctx, cancel := bounded(tb)
	defer cancel()
	client := newClient(tb, brokers, kgo.RecordPartitioner(kgo.BasicConsistentPartitioner(partitioner)))
	defer client.Close()
	if err := client.ProduceSync(ctx, records...).FirstErr(); err != nil {
		tb.Fatalf("produce %d records: %v", len(records), err)
	}
}

func partitioner(topic string) func(*kgo.Record, int) int {
	byKey := kgo.StickyKeyPartitioner(nil).ForTopic(topic)
	return func(r *kgo.Record, partitions int) int {
		if r.Key == nil {
			return int(r.Partition)
		}
		return byKey.Partition(r, partitions)
	}
}

// describe returns a topic's metadata, uncached.
func describe(ctx context.Context, broker kmsg.Requestor, topic string) (kmsg.MetadataResponseTopic, error) {
	req := kmsg.NewPtrMetadataRequest()
	req.Topics = []kmsg.MetadataRequestTopic{{Topic: &topic}}
	resp, err := req.RequestWith(ctx, broker)
	if err != nil {
		return kmsg.MetadataResponseTopic{}, err
	}
	return resp.Topics[0], kerr.ErrorForCode(resp.Topics[0].ErrorCode)
}

// retry repeats attempt while its error is transient and ctx lasts.
func retry(ctx context.Context, transient func(error) bool, attempt func() error) error {
	for {
		err := attempt()
		if err == nil || !transient(err) {
			return err
		}
		select {
		case <-ctx.Done():
			return fmt.Errorf("%w; last attempt: %w", ctx.Err(), err)
		case <-time.After(pollInterval):
		}
	}
}
