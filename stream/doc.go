// Package stream declares and runs exactly-once stream processing on Kafka.
//
// Declare a [Topology] by reading topics with [Topology.From] and chaining steps,
// give it to [NewApp] with a [Config], and call [App.Run]. Start more processes
// with the same name to share the work.
//
//	payments := stream.NewTopic("payments", serde.String, serde.Int64)
//	balances := stream.NewTopic("balances", serde.String, serde.Int64)
//
//	t := stream.NewTopology()
//	t.From(payments).Reduce("sums", func(a, b int64) int64 { return a + b }).To(balances)
//
//	app, err := stream.NewApp(t, stream.Config{Name: "bank", Brokers: brokers})
//	if err != nil {
//		return err // every fault of the topology and the config
//	}
//	return app.Run(ctx)
//
// Whatever holds state or makes a topic has a name, which is unique in the app and
// must stay the same from release to release. Some methods take the name as a type
// parameter, only so that Go compiles them for the streams that call them, and not
// for all.
//
// # Streams
//
// A [Stream] is a flow of records. [Stream.Filter] and [Stream.Split] choose among
// them, and [Stream.Merge] joins flows up. [Stream.Map] and [Stream.FlatMap]
// replace values, as does [Stream.Async] for slow calls. [Stream.MapKey] and
// [Stream.GroupBy] replace keys, and a later step that keeps state brings equal
// keys together. [Stream.Process] runs a step of your own, with stores and timers.
//
// # Tables
//
// A [Table] has the latest value of each key. [Stream.Table], [Stream.Count],
// [Stream.Reduce] and [Stream.Aggregate] make one from a stream, and
// [Table.Filter], [Table.Map], [Table.Regroup], [Table.Join] and
// [Table.JoinForeign] from other tables. [Stream.Lookup] joins a stream with one,
// and [Stream.LookupGlobal] with a [Topology.Global] one, which every instance has
// whole.
//
// # Time
//
// A record's time is its Kafka timestamp, or what [Topic.WithTime] takes from it.
// [Stream.Window] aggregates by that time, in [Tumbling], [Hopping] or [Sliding]
// windows or in [Sessions]. [Stream.Join], [Stream.LeftJoin] and [Stream.OuterJoin]
// pair records that lie [Within] a span. Inputs are merged by time, so lag makes no
// record late; [Stream.Late] has those that are.
//
// # Results
//
// [Stream.To] writes to a topic, in the Kafka transaction that also holds state and
// offsets. [Stream.Into] writes to a database, in one of its transactions; the
// sinks are in packages checkpoint/postgres and checkpoint/pebblesink. [App.Get],
// [App.GetAt], [App.GetWindows] and [App.Scan] read committed state from any
// goroutine.
//
// # Your functions
//
// The functions that steps call follow the same rules everywhere:
//   - They run concurrently for different partitions, and may run again for a
//     record after a failure. Only what they return or emit counts exactly once.
//   - They don't change their arguments, except an accumulator.
//   - An error or a panic stops the app, naming the record, unless
//     [DeadLetters] accepts it. One marked with [processor.Transient] is retried.
//   - A record with a null value is a tombstone. It passes by functions of
//     values, so that deletes reach tables and sinks. Empty is not null.
//
// # Running and testing
//
// [App.Status] and [App.Handler] show what an instance is doing, and [App.Pause],
// [App.Seek] and [App.Reset] steer it. Package streamtest runs a topology with no
// broker, as the examples do.
package stream
