package stream

import (
	"encoding/binary"
	"errors"
	"fmt"
	"time"

	"github.com/penstock-go/penstock/internal/operator"
	"github.com/penstock-go/penstock/internal/task"
	"github.com/penstock-go/penstock/serde"
)

// Windows says how [Stream.Window] divides a key's records by event time. Durations are
// whole milliseconds. Like a codec, none of this can be changed under the same
// store name.
type Windows struct {
	windows operator.Windows
	err     error
}

// Tumbling returns windows of one size that follow each other, counted from the
// Unix epoch. Each includes its start and not its end.
func Tumbling(size time.Duration) Windows { return Hopping(size, size) }

// maxOverlap is how many hopping windows may hold one record.
const maxOverlap = 100_000

// Hopping returns windows of one size that start every advance, and so overlap.
// If results are final and a merge is known, the cost of a record or a result
// does not depend on how many overlap.
func Hopping(size, advance time.Duration) Windows {
	var w Windows
	w.windows = operator.Windows{Kind: operator.Hopping, Size: millis(&w.err, "size", size, 1), Advance: millis(&w.err, "advance", advance, 1)}
	if w.err == nil && (advance > size || size/advance > maxOverlap) {
		w.err = fmt.Errorf("the size %v must be from 1 to %d times the advance %v", size, maxOverlap, advance)
	}
	return w
}

// Sliding returns a window for each distinct set of a key's records that lie
// within difference of each other. Each includes its start and its end.
func Sliding(difference time.Duration) Windows {
	var w Windows
	w.windows = operator.Windows{Kind: operator.Sliding, Size: millis(&w.err, "difference", difference, 0)}
	return w
}

// Sessions returns windows that last for as long as a key's records are at most
// gap apart. Each runs from its first record to its last.
func Sessions(gap time.Duration) Windows {
	var w Windows
	w.windows = operator.Windows{Kind: operator.Sessions, Size: millis(&w.err, "gap", gap, 0)}
	return w
}

// Grace keeps each window open for d after it would otherwise close. A record
// that misses any of its windows is late; see [Stream.Late].
func (w Windows) Grace(d time.Duration) Windows {
	w.windows.Grace = millis(&w.err, "grace", d, 0)
	return w
}

// Final gives one result for each window, when it closes, in place of updates.
// That is stamped with the window's last instant, and is never late downstream.
func (w Windows) Final() Windows {
	w.windows.Final = true
	return w
}

// millis returns d in milliseconds, and adds to errs if that is not exact or below least.
func millis(errs *error, name string, d time.Duration, least int64) int64 {
	if d%time.Millisecond != 0 || d.Milliseconds() < least {
		*errs = errors.Join(*errs, fmt.Errorf("the %s %v must be a whole number of milliseconds, and at least %d", name, d, least))
	}
	return d.Milliseconds()
}

// Windowed is a key in a window. Its partition is that of Key alone.
type Windowed[K any] struct {
	Key        K
	Start, End time.Time
}

// WindowedCodec returns the codec that Kafka Streams has for the keys of such
// windows: the key and the start or, for sessions, the key, the end and the start.
func WindowedCodec[K any](keys serde.Codec[K], w Windows) serde.Codec[Windowed[K]] {
	if keys == nil {
		return nil
	}
	return windowedCodec[K]{keys, w.windows}
}

type windowedCodec[K any] struct {
	keys    serde.Codec[K]
	windows operator.Windows
}

func (c windowedCodec[K]) ID() string {
	if c.windows.Kind == operator.Sessions {
		return serde.ID(c.keys) + " in sessions"
	}
	return fmt.Sprintf("%s in %dms windows", serde.ID(c.keys), c.windows.Size)
}

func (c windowedCodec[K]) ForTopic(topic string, isKey bool) serde.Codec[Windowed[K]] {
	c.keys = serde.Bind(c.keys, topic, isKey)
	return c
}

func (c windowedCodec[K]) Stored(isKey bool) serde.Codec[Windowed[K]] {
	c.keys = serde.Stored(c.keys, isKey)
	return c
}

func (c windowedCodec[K]) KeySuffix() int {
	if c.windows.Kind == operator.Sessions {
		return 16
	}
	return 8
}

func (c windowedCodec[K]) Append(dst []byte, k Windowed[K]) ([]byte, error) {
	with, err := c.keys.Append(dst, k.Key)
	if err != nil {
		return nil, err
	}
	if with != nil {
		dst = with
	}
	start, end := k.Start.UnixMilli(), k.End.UnixMilli()
	if c.windows.Kind == operator.Sessions {
		dst = binary.BigEndian.AppendUint64(dst, uint64(end))
	} else if end-start != c.windows.Size {
		return nil, fmt.Errorf("the window lasts %d ms, and its codec is for %d ms", end-start, c.windows.Size)
	}
	return binary.BigEndian.AppendUint64(dst, uint64(start)), nil
}

func (c windowedCodec[K]) Decode(src []byte) (Windowed[K], error) {
	n := len(src) - c.KeySuffix()
	if n < 0 {
		return Windowed[K]{}, fmt.Errorf("a windowed key has at least %d bytes, and this has %d", c.KeySuffix(), len(src))
	}
	start := int64(binary.BigEndian.Uint64(src[len(src)-8:]))
	end := start + c.windows.Size
	if c.windows.Kind == operator.Sessions {
		end = int64(binary.BigEndian.Uint64(src[n:]))
	}
	return c.key(src[:n], start, end)
}

func (c windowedCodec[K]) key(key []byte, start, end int64) (Windowed[K], error) {
	k, err := c.keys.Decode(key)
	return Windowed[K]{k, task.Time(start), task.Time(end)}, err
}
