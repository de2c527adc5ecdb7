package pebblesink

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/cockroachdb/pebble/v2"
)

// formatVersion numbers the layout under the reserved prefix, which docs/pebble.md gives.
const formatVersion = "1"

// The byte after the reserved prefix says what a key holds.
const (
	formatKind = 'v'
	offsetKind = 'o' // by app, topic and partition
	planKind   = 'p' // by app
	letterKind = 'd' // by app, topic, partition, offset and number
	numberKind = 'n' // the last number given to a dead letter
)

// key starts a key. Each name follows its length, so none is a prefix of another.
func (db *DB) key(kind byte, names ...string) []byte {
	key := append(bytes.Clone(db.reserved), kind)
	for _, name := range names {
		key = append(binary.AppendUvarint(key, uint64(len(name))), name...)
	}
	return key
}

func (db *DB) partitionKey(kind byte, app, topic string, partition int32) []byte {
	return binary.BigEndian.AppendUint32(db.key(kind, app, topic), uint32(partition))
}

func (db *DB) checkFormat(r pebble.Reader) error {
	if len(db.reserved) == 0 {
		return errors.New("the reserved prefix is empty")
	}
	version, err := get(r, db.key(formatKind))
	if err != nil || string(version) == formatVersion {
		return err
	}
	if version != nil {
		return fmt.Errorf("the keys under the reserved prefix %q have version %.16q, and this release of Penstock knows only version %s", db.reserved, version, formatVersion)
	}
	return scan(r, db.reserved, func([]byte) (bool, error) {
		return false, fmt.Errorf("the reserved prefix %q already holds keys that are not Penstock's: choose another", db.reserved)
	})
}

// get returns a copy of key's value, or nil if it has none.
func get(r pebble.Reader, key []byte) ([]byte, error) {
	value, closer, err := r.Get(key)
	if errors.Is(err, pebble.ErrNotFound) {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	defer closer.Close()
	return append([]byte{}, value...), nil
}

// getJSON returns absent if key has no value.
func getJSON[T any](r pebble.Reader, key []byte, absent T) (T, error) {
	value, err := get(r, key)
	if value == nil {
		return absent, err
	}
	return decode[T](value)
}

func decode[T any](value []byte) (v T, _ error) {
	if err := json.Unmarshal(value, &v); err != nil {
		return v, fmt.Errorf("a value under the reserved prefix is damaged: %w", err)
	}
	return v, nil
}

func setJSON[T any](b *pebble.Batch, key []byte, v T) error {
	value, err := json.Marshal(v)
	if err != nil {
		return err
	}
	return b.Set(key, value, nil)
}

// scan passes f the value of each key that starts with prefix, while it asks for more.
func scan(r pebble.Reader, prefix []byte, f func(value []byte) (more bool, _ error)) error {
	it, err := r.NewIter(&pebble.IterOptions{LowerBound: prefix})
	if err != nil {
		return err
	}
	for more := it.First(); more && bytes.HasPrefix(it.Key(), prefix); more = more && it.Next() {
		if more, err = f(it.Value()); err != nil {
			break
		}
	}
	return errors.Join(err, it.Close())
}
