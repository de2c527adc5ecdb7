// Package serde turns keys and values into bytes and back.
//
// [String], [Bytes], [Int32], [Int64], [Float64] and [Bool] use the formats of
// Kafka's Java client, and [JSON] suits topics shared with other programs.
// [For] picks a codec for data that only the app itself reads: stores and
// repartition topics.
package serde

import "fmt"

// A Codec encodes and decodes values of one type. It must be safe for
// concurrent use. A null key or value never reaches a codec.
//
// A key's identity is its encoded bytes, so a codec used for keys must give
// equal keys equal bytes.
type Codec[T any] interface {
	// Append appends the encoding of v to dst and returns the extended slice.
	// A nil result is an empty encoding, not a null.
	Append(dst []byte, v T) ([]byte, error)

	// Decode returns the value that src encodes. It must neither change src
	// nor keep a reference to it.
	Decode(src []byte) (T, error)
}

// TopicCodec is implemented by a [Codec] whose bytes depend on where they go,
// such as one that uses a schema registry.
type TopicCodec[T any] interface {
	// ForTopic returns the codec for the keys or the values of a topic.
	ForTopic(topic string, isKey bool) Codec[T]
}

// Identified is implemented by a [Codec] that names its byte format.
type Identified interface {
	// ID returns a name that changes only when stored bytes would no longer
	// be read correctly.
	ID() string
}

// ID returns a stable name for the byte format of c. An app stores it, and
// refuses to start if it has changed. The name comes from [Identified], or
// else is the name of the codec's Go type.
func ID[T any](c Codec[T]) string {
	if named, ok := c.(Identified); ok {
		return named.ID()
	}
	return fmt.Sprintf("%T", c)
}
