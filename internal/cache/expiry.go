package cache

import "bytes"

// Expiry makes a table forget entries by event time. They are hidden at once,
// and removed when their wake comes.
type Expiry struct {
	TTL int64
	// Now points to event time.
	Now *int64
	// Wake asks for a call of ForgetExpired once event time reaches due.
	Wake func(due int64, key []byte)
}

// Expire gives the table a time to live.
func (t *Table[V]) Expire(e *Expiry) { t.expiry = e }

func (t *Table[V]) expired(time int64) bool {
	return t.expiry != nil && time+t.expiry.TTL <= *t.expiry.Now
}

// moved notes an entry's new time. Wakes are rounded up, so a key that changes
// all the time needs only a few of them.
func (e *Expiry) moved(key []byte, existed bool, from, to int64) {
	step := max(e.TTL/4, 1)
	if !existed || from/step != to/step {
		e.Wake((to/step+1)*step+e.TTL, key)
	}
}

// ForgetExpired removes key if it has expired.
func (t *Table[V]) ForgetExpired(key []byte) error {
	_, _, err := t.forget(key, t.expired)
	return err
}

// Forget removes key without a flush passing the delete on, and returns what it held.
func (t *Table[V]) Forget(key []byte) (Item[V], bool, error) {
	return t.forget(key, func(int64) bool { return true })
}

func (t *Table[V]) forget(key []byte, due func(time int64) bool) (item Item[V], found bool, err error) {
	i := t.insert(key)
	e := t.entries.At(i)
	if e.Tag&known == 0 {
		t.load(i, e)
	}
	if e.Tag&present == 0 || !due(e.Value.Time) {
		return item, false, nil
	}
	item = e.Value
	var value []byte
	if e.Tag&dirty != 0 && t.Unsent != nil {
		if value, err = t.encode(e); err != nil {
			return item, true, err
		}
		value = bytes.Clone(value)
	}
	t.Delete(key, item.Time)
	if e.Tag |= silent; value != nil {
		err = t.Unsent(key, value, item)
	}
	return item, true, err
}
