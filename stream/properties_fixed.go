package stream

import "github.com/penstock-go/penstock/internal/props"

// fixedProperties are those of Java's clients that are no choice here.
var fixedProperties = []props.Fixed{
	// The consumer's.
	{Names: "isolation.level", Values: "read_committed", Why: "records of aborted transactions must have no effect"},
	{Names: "enable.auto.commit", Values: "false", Why: "offsets are committed with the results, every commit.interval.ms"},
	{Names: "auto.commit.interval.ms", Why: "use commit.interval.ms"},
	{Names: "allow.auto.create.topics", Values: "false", Why: "create inputs and outputs first; the app creates only its internal topics"},
	{Names: "exclude.internal.topics", Values: "true", Why: "a pattern never matches Kafka's own topics; name one with NewTopic"},
	{Names: "check.crcs", Values: "true", Why: "every batch is checked"},
	{Names: "internal.throw.on.fetch.stable.offset.unsupported", Values: "true", Why: "for brokers without transactions, use processing.guarantee=at_least_once"},
	{Names: "client.rack", Why: "records are always fetched from the leader; remove it"},
	{Names: "key.deserializer value.deserializer key.serializer value.serializer default.key.serde default.value.serde", Why: "give codecs to NewTopic"},
	{Names: "interceptor.classes", Why: "add a step to the topology, or hooks to Config.Client"},
	{Names: "share.acknowledgement.mode share.acquire.mode", Why: "share groups are not exactly-once; use Async to work beyond the partition count"},

	// Those of any client.
	{Names: "client.dns.lookup", Values: "use_all_dns_ips", Why: "for another way to find brokers, put a dialer in Config.Client"},
	{Names: "receive.buffer.bytes send.buffer.bytes", Values: "-1", Why: "the system sizes the buffers, unless a dialer in Config.Client does"},
	{Names: "reconnect.backoff.ms reconnect.backoff.max.ms", Why: "retry.backoff.ms and retry.backoff.max.ms pace new connections too"},
	{Names: "socket.connection.setup.timeout.max.ms bootstrap.resolve.timeout.ms", Why: "use socket.connection.setup.timeout.ms, which holds for each try"},
	{Names: "metadata.recovery.strategy", Values: "rebootstrap", Why: "bootstrap.servers are always tried again"},
	{Names: "metadata.recovery.rebootstrap.trigger.ms", Why: "bootstrap.servers are tried again without a wait; remove it"},
	{Names: "metadata.cluster.check.enable", Values: "true", Why: "connections are checked wherever the brokers can do that"},
	{Names: "enable.metrics.push", Values: "false", Why: "use App.Status, or hooks in Config.Client"},
	{Names: "metric.reporters metrics.num.samples metrics.recording.level metrics.sample.window.ms", Why: "use App.Status, or hooks in Config.Client"},
	{Names: "config.providers config.providers.*", Why: "put the values in the map that Apply gets"},

	// Those of the producer and Kafka Streams that a shared file often has.
	{Names: "acks", Values: "all -1", Why: "a commit must outlast a broker"},
	{Names: "enable.idempotence", Values: "true", Why: "a retry must not write twice"},
	{Names: "transactional.id", Why: "each instance makes its own, which starts with application.id"},
	{Names: "linger.ms batch.size", Why: "batches follow commit.interval.ms and max.poll.records"},
	{Names: "compression.type", Values: "snappy", Why: "batches are compressed with it where that halves them"},
	{Names: "retries delivery.timeout.ms", Why: "writes are tried again for as long as transaction.timeout.ms allows"},
	{Names: "buffer.memory cache.max.bytes.buffering statestore.cache.max.bytes", Why: "use Config.Memory"},
	{Names: "num.stream.threads", Why: "each task has its own goroutine; GOMAXPROCS limits the cores"},
}
