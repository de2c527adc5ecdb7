package serde

// Bind returns the codec that c gives for a topic's keys or values if it is a
// [TopicCodec], and c itself otherwise.
func Bind[T any](c Codec[T], topic string, isKey bool) Codec[T] {
	if t, ok := c.(TopicCodec[T]); ok {
		return t.ForTopic(topic, isKey)
	}
	return c
}
