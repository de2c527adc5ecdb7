// Package stream declares and runs exactly-once stream processing on Kafka.
//
// Declare a [Topology] by reading topics with [From] and chaining steps, give
// it to [NewApp] with a [Config], and call [App.Run]. Start more processes with
// the same name to share the work.
//
// A step that keeps the stream's types is a method; one that changes them is a
// function that takes the stream first. Whatever holds state or makes a topic
// has a name, which is unique in the app and must stay the same from release to
// release.
//
// The functions that steps call follow the same rules everywhere:
//   - They run concurrently for different partitions, and may run again for a
//     record after a failure. Only what they return or emit counts exactly once.
//   - They don't change their arguments, except an accumulator.
//   - An error or a panic stops the app, naming the record, unless
//     [DeadLetters] accepts it. One marked with processor.Transient is retried.
//   - A record with a null value is a tombstone. It passes by functions of
//     values, so that deletes reach tables and sinks. Empty is not null.
package stream
