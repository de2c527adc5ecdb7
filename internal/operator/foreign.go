package operator

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"math"

	"github.com/penstock-go/penstock/internal/cache"
	"github.com/penstock-go/penstock/internal/task"
	"github.com/penstock-go/penstock/serde"
)

// In a foreign-key join it is tasks that subscribe, not rows. A left task keeps a
// replica of each right row that its own rows refer to, and the right task sends
// it that row's changes. So a left update whose partner is at hand needs no round
// trip, and a right update crosses the network once for each task, however many
// rows refer to it. One task answers for a key, in order, so no answer is stale.

// replica is a right row as a left task has it.
type replica[R any] struct {
	// pages counts those of its referrers. The first unswept of them have yet to be
	// joined with the last answer.
	pages, unswept int32
	answer         string // empty until the first
	row            Row[R] // what that says
}

// replicaCodec stores the two counts as varints, and then the answer.
type replicaCodec[R any] struct{ of serde.Codec[R] }

func (c replicaCodec[R]) ID() string { return "replica/v1 of " + serde.ID(c.of) }

func (replicaCodec[R]) Append(dst []byte, r replica[R]) ([]byte, error) {
	return append(binary.AppendVarint(binary.AppendVarint(dst, int64(r.pages)), int64(r.unswept)), r.answer...), nil
}

func (c replicaCodec[R]) Decode(src []byte) (r replica[R], err error) {
	in := reader{b: src}
	if r.pages, r.unswept = int32(in.varint()), int32(in.varint()); len(in.b) == 0 {
		return r, in.err
	}
	r.answer = string(in.b)
	r.row, err = c.row(in.b)
	return r, err
}

func (c replicaCodec[R]) row(answer []byte) (row Row[R], err error) {
	value, time, err := parseAnswer(answer)
	if row.Time, row.Found = time, value != nil; row.Found {
		row.Value, err = c.of.Decode(value)
	}
	return row, err
}

// ForeignStores are the stores of a foreign-key join's left side.
type ForeignStores struct{ Replicas, Links, Referrers, Agenda *cache.Spec }

// NewForeignStores declares them, for left and right keys in the given formats.
func NewForeignStores[R any](name, keyFormat, foreignFormat string, rights serde.Codec[R]) ForeignStores {
	return ForeignStores{
		Replicas:  cache.NewSpec(name+"-replicas", foreignFormat, replicaCodec[R]{rights}),
		Links:     cache.NewSpec(name+"-links", "links/v1 of "+keyFormat+" to "+foreignFormat, serde.String),
		Referrers: cache.NewSpec(name+"-referrers", "referrers/v1 of "+keyFormat+" to "+foreignFormat, serde.String),
		Agenda:    cache.NewAgendaSpec(name+"-replicas", false),
	}
}

// Foreign is the left side of a foreign-key join.
type Foreign[K, L, R, O any] struct {
	ForeignStores
	Task *task.Task
	Name string
	// Clock, unless nil, is time as later steps have it. A result that has been
	// round the loop is stamped no earlier, or lag would make it late.
	Clock *task.Clock
	// EveryUpdate joins each answer at once, and not the last of an epoch. A referrer
	// that fails then fails alone, as a record would, and Lefts encodes it for its dead letter.
	EveryUpdate bool
	Lefts       serde.Codec[L]

	Keys serde.Codec[K]
	Left TableSide[K, L]
	// By returns a row's encoded foreign key, or nil.
	By                  func(K, L) ([]byte, error)
	Rights, RightCopies serde.Codec[R]
	Subscriptions       Topic[[]byte, []byte]

	Join func(*L, *R) (O, error)
	// Next is the way into the table of results, which Results reads.
	Next    task.Next[K, O]
	Results View[K, O]
}

// ForeignJoiner is a [Foreign] in one task.
type ForeignJoiner[K, L, R, O any] struct {
	Foreign[K, L, R, O]
	step      task.StepID
	replicas  *cache.Table[replica[R]]
	referrers referrers
	sweeps    *backlog
	join      func(Row[L], Row[R]) (Row[O], error)
	subscribe func(key []byte, on bool, time int64) error
	keys      Encoder[K]
	lefts     Encoder[L]
	meta      task.Meta

	answered []byte // the foreign keys to sweep at the seal, each after its length
	page     []byte
}

// Build returns the join's operator.
func (f Foreign[K, L, R, O]) Build() *ForeignJoiner[K, L, R, O] {
	t := f.Task
	j := &ForeignJoiner[K, L, R, O]{
		Foreign: f, step: t.NewStep(f.Name), replicas: t.Store(f.Replicas).(*cache.Table[replica[R]]), keys: Encoder[K]{Codec: f.Keys},
		referrers: referrers{links: t.Store(f.Links).(*cache.Table[string]), pages: t.Store(f.Referrers).(*cache.Table[string]), key: make([]byte, 0, 64)},
		subscribe: subscriber(t, f.Subscriptions), lefts: Encoder[L]{Codec: f.Lefts},
	}
	j.join = joinRows(t, j.step, f.Left.Copies, f.RightCopies, f.Join)
	j.sweeps = newBacklog(t, f.Name, f.Agenda, j.sweep)
	t.OnSeal(j.sweepAnswered)
	return j
}

// Update takes an update of the left table.
func (j *ForeignJoiner[K, L, R, O]) Update(k K, v L, m *task.Meta) error {
	j.Task.Step = j.step
	key, err := j.keys.Encode(k, false)
	var to []byte
	if err == nil && !m.Tombstone {
		to, err = j.By(k, v)
	}
	var page int32
	if err == nil {
		page, err = j.refer(key, to, m.Time)
	}
	if err != nil {
		return err
	}
	var partner cache.Item[replica[R]]
	if to != nil {
		if partner, _ = j.replicas.Get(to); partner.Value.answer == "" || page < partner.Value.unswept {
			return nil // the key keeps its result until a sweep reaches it
		}
	}
	if !partner.Value.row.Found {
		partner.Value.row.Time = 0
	}
	return j.send(k, key, Row[L]{Value: v, Time: m.Time, Found: !m.Tombstone}, partner.Value.row)
}

// refer has key refer to a foreign key, or to none if that is nil, and returns the
// page that lists it. The task subscribes with a key's first referrer, and stops with its last.
func (j *ForeignJoiner[K, L, R, O]) refer(key, to []byte, time int64) (int32, error) {
	from, page, linked := j.referrers.link(key)
	if linked && to != nil && bytes.Equal(from, to) {
		return page, nil
	}
	if linked {
		r, _ := j.replicas.Get(from)
		if pages := j.referrers.remove(key, from, page, r.Value.pages, time); pages == 0 {
			j.replicas.Delete(from, time)
			if err := j.subscribe(from, false, time); err != nil {
				return 0, err
			}
		} else if pages != r.Value.pages {
			r.Value.pages, r.Value.unswept = pages, min(r.Value.unswept, pages)
			j.replicas.Put(from, r)
		}
	}
	if to == nil {
		return 0, nil
	}
	r, subscribed := j.replicas.Get(to)
	if pages := j.referrers.add(key, to, r.Value.pages, time); pages != r.Value.pages {
		r.Value.pages, r.Time = pages, time
		j.replicas.Put(to, r)
	}
	if subscribed {
		return r.Value.pages - 1, nil
	}
	return 0, j.subscribe(to, true, time)
}

func (j *ForeignJoiner[K, L, R, O]) send(k K, key []byte, l Row[L], r Row[R]) (err error) {
	result := Row[O]{Time: l.Time}
	if l.Found {
		if result, err = j.join(l, r); err != nil {
			return err
		}
	}
	if !result.Found {
		if before, err := j.Results(k, key, Now); !before.Found {
			return err
		}
	}
	j.meta = task.Meta{Time: result.Time, Tombstone: !result.Found}
	return j.Next(k, result.Value, &j.meta)
}

// Answer takes a record of the topic of answers.
func (j *ForeignJoiner[K, L, R, O]) Answer(to, answer []byte, m *task.Meta) (err error) {
	j.Task.Step = j.step
	item, subscribed := j.replicas.Get(to)
	r := &item.Value
	if !subscribed || r.answer == string(answer) {
		return nil
	}
	missing := r.answer != "" && !r.row.Found
	switch r.row, err = (replicaCodec[R]{j.Rights}).row(answer); {
	case err != nil:
		return task.Fatal("%v: %s: decode a right row: %w", j.Task.Source(), j.Name, err)
	case missing && !r.row.Found:
		return nil
	case r.unswept > 0: // it is in line already
	case j.EveryUpdate:
		j.sweeps.put(to)
	default:
		j.answered = appendBytes(j.answered, to)
	}
	r.answer, r.unswept, item.Time = string(answer), r.pages, m.Time
	j.replicas.Put(to, item)
	return nil
}

func (j *ForeignJoiner[K, L, R, O]) sweepAnswered() error {
	for in := (reader{b: j.answered}); len(in.b) > 0; {
		if err := j.sweeps.try(in.bytes()); err != nil {
			return err
		}
	}
	j.answered = j.answered[:0]
	return nil
}

// sweep joins some of a foreign key's referrers with its replica, from the last
// page down. It is a [backlog]'s work.
func (j *ForeignJoiner[K, L, R, O]) sweep(to []byte, enough func(effort int) bool) (rest []byte, err error) {
	item, _ := j.replicas.Get(to)
	r := &item.Value
	if r.unswept == 0 {
		return nil, nil
	}
	floor := int64(math.MinInt64)
	if j.Clock != nil {
		floor = j.Clock.Now
	}
	for done := false; !done; done = enough(len(j.page)) || r.unswept == 0 {
		r.unswept--
		j.page = append(j.page[:0], j.referrers.page(to, r.unswept)...)
		for key := range j.referrers.keys(j.page) {
			if err := j.Task.FromState(key, nil, item.Time, func() error { return j.rejoin(key, to, r.row, floor) }); err != nil {
				return nil, err
			}
		}
	}
	if j.replicas.Put(to, item); r.unswept > 0 {
		return to, nil
	}
	return nil, nil
}

func (j *ForeignJoiner[K, L, R, O]) rejoin(key, to []byte, r Row[R], floor int64) error {
	k, err := j.Keys.Decode(key)
	if err != nil {
		return fmt.Errorf("decode a stored key: %w", err)
	}
	// A row that is gone, or refers elsewhere by now, has an update on its way.
	l, err := j.Left.View(k, key, Now)
	if j.Task.Step = j.step; err != nil || !l.Found {
		return err
	}
	if now, err := j.By(k, l.Value); err != nil || now == nil || !bytes.Equal(now, to) {
		return err
	}
	if l.Time = max(l.Time, floor); !j.EveryUpdate {
		return j.send(k, key, l, r)
	}
	value, err := j.lefts.Encode(l.Value, false)
	if err != nil {
		return err
	}
	return j.Task.Release(j.step, key, value, l.Time, func() error { return j.send(k, key, l, r) })
}
