// Package audit has a workload in which any loss, duplicate or reordering shows,
// and a checker for what an app made of it.
//
// The truth is the input as a read_committed consumer sees it, which settles
// sends whose outcome is unknown. The checker works out the results from that in
// one thread. It reads topics, tables and state directories by their documented
// formats, and calls nothing of the library's.
//
// A test creates the topics, starts an [Auditor], and runs [Workload.Topology]
// under faults while a [Feeder] writes. It then heals the faults, calls
// [Auditor.Await], stops the app and calls [Auditor.Check].
package audit

import (
	"cmp"
	"errors"
	"fmt"
	"hash/fnv"
	"strings"
	"time"

	"github.com/penstock-go/penstock/processor"
	"github.com/penstock-go/penstock/serde"
	"github.com/penstock-go/penstock/store"
	"github.com/penstock-go/penstock/stream"
)

// Workload describes an app and its topics. It can go to another process as JSON.
//
// The app keeps a count and a chained hash of ids for each key of the topic of
// events. Each event gives a link of its key's chain, or else a dead letter.
type Workload struct {
	// Name is the app's name. Input is the prefix of the input topics, which
	// several apps may share.
	Name, Input string
	Partitions  int32
	// Direct keeps the chains in a local store, and commits links, totals and dead
	// letters straight to a database. Otherwise links go to two topics.
	Direct bool
	// Parts are what an app that is not Direct does besides.
	Parts Part
	// AlarmDelay is how long the timers of [Alarm] wait. The default is a second.
	AlarmDelay time.Duration
}

// Part is a set of optional parts of the workload.
type Part uint

const (
	// Window lists the ids in each tumbling window, when it closes.
	Window Part = 1 << iota
	// Join pairs the records of two more inputs.
	Join
	// Shuffle chains the links again, under other keys and behind a repartition.
	Shuffle
	// Alarm emits some ids from wall-clock timers.
	Alarm
	// HandOver also appends the links to a database, through a hand-over topic.
	HandOver
)

func (w Workload) has(p Part) bool { return !w.Direct && w.Parts&p != 0 }

// In milliseconds of event time, of which each record that is fed takes a tick.
const (
	tick        = 10
	windowSize  = 20 * tick
	windowGrace = 5 * tick
	joinSpan    = 15 * tick
	// The markers of one transaction reach the join's inputs at different moments.
	// A grace of many transactions keeps the results from depending on that.
	joinGrace = 6000 * tick
)

// The first letter of an id says what becomes of its event.
const (
	plain    = 'e'
	alarming = 'a'
	ending   = 'x' // deletes its key's state, so that a new chain starts
	garbage  = 'g' // fails before it touches state
	poison   = 'p' // fails after
)

// Events returns the name of the main input.
func (w Workload) Events() string { return w.Input + "-events" }

// Sides returns the names of the join's inputs.
func (w Workload) Sides() (left, right string) { return w.Input + "-left", w.Input + "-right" }

// Changelog returns the name of the topic that backs the chains.
func (w Workload) Changelog() string { return w.topic(chainStore + "-changelog") }

func (w Workload) topic(suffix string) string { return w.Name + "-" + suffix }

// The ends of the names of the app's topics.
const (
	linksTopic    = "links"
	copiesTopic   = "copies"
	windowsTopic  = "windows"
	pairsTopic    = "pairs"
	mixedTopic    = "mixed"
	alarmsTopic   = "alarms"
	lettersTopic  = "dead-letters"
	shuffleTopic  = "shuffle-repartition"
	handOverTopic = "rows-handover"
)

const chainStore, mixStore = "chains", "mixes"

// Inputs returns the topics that the app reads from outside.
func (w Workload) Inputs() []string {
	if left, right := w.Sides(); w.has(Join) {
		return []string{w.Events(), left, right}
	}
	return []string{w.Events()}
}

// Outputs returns the topics that the app writes and does not create.
func (w Workload) Outputs() []string {
	if w.Direct {
		return nil
	}
	topics := []string{w.topic(linksTopic), w.topic(copiesTopic)}
	for i, suffix := range []string{windowsTopic, pairsTopic, mixedTopic, alarmsTopic} {
		if w.has(1 << i) {
			topics = append(topics, w.topic(suffix))
		}
	}
	return topics
}

// Config returns the settings that the workload needs.
func (w Workload) Config(brokers []string) stream.Config {
	return stream.Config{Name: w.Name, Brokers: brokers, DeadLetters: stream.DeadLetters{Accept: func(e *processor.Error) bool {
		return errors.Is(e, errBad)
	}}}
}

var errBad = errors.New("a bad record")

type pairs = stream.Stream[string, string]

func text(name string) stream.Topic[string, string] {
	return stream.NewTopic(name, serde.String, serde.String)
}

// Topology returns the app. It needs a database if it is Direct or has a HandOver.
func (w Workload) Topology(db Database) *stream.Topology {
	t := stream.NewTopology()
	events := refuse(t.From(text(w.Events())), garbage)
	if w.Direct {
		links := refuse(chain(events, chainStore, store.Local()), poison)
		links.Into("rows", db.rows())
		links.Into("totals", db.totals())
		return t
	}
	links := refuse(chain(events, chainStore), poison)
	links.To(text(w.topic(linksTopic)))
	links.To(text(w.topic(copiesTopic)))
	ids := links.Map(func(_, link string) (string, error) { return idOf(link), nil })
	if w.has(Window) {
		windows := stream.Tumbling(windowSize * time.Millisecond).Grace(windowGrace * time.Millisecond).Final()
		ids.Window(windows).Reduce("listed", func(a, b string) string { return a + " " + b }).
			To(stream.NewTopic(w.topic(windowsTopic), stream.WindowedCodec(serde.String, windows), serde.String))
	}
	if left, right := w.Sides(); w.has(Join) {
		span := stream.Within(joinSpan * time.Millisecond).Grace(joinGrace * time.Millisecond)
		t.From(text(left)).Join(t.From(text(right)), "paired", span, func(l, r string) (string, error) {
			return l + " " + r, nil
		}).To(text(w.topic(pairsTopic)))
	}
	if w.has(Shuffle) {
		chain(ids.MapKey("regroup", groupOf).Repartition("shuffle", 0), mixStore).To(text(w.topic(mixedTopic)))
	}
	if w.has(Alarm) {
		ids.Process("alarm", func() alarms { return alarms{cmp.Or(w.AlarmDelay, time.Second)} }).To(text(w.topic(alarmsTopic)))
	}
	if w.has(HandOver) {
		links.Into("rows", db.rows())
	}
	return t
}

func refuse(s pairs, kind byte) pairs {
	return s.Map(func(_, value string) (string, error) {
		if value[0] == kind {
			return "", errBad
		}
		return value, nil
	})
}

// chain turns ids into links, and stores each key's last.
func chain(ids pairs, name string, options ...store.Option) pairs {
	last := store.New(name, serde.String, serde.String, options...)
	return ids.Process(name+"-step", func() processor.Func[string, string, string] {
		return func(c *processor.Context[string, string], r processor.Record[string, string]) error {
			previous, _ := last.Get(c, r.Key)
			link := nextLink(previous, r.Value)
			if last.Put(c, r.Key, link); r.Value[0] == ending {
				last.Delete(c, r.Key)
			}
			c.Emit(link)
			return nil
		}
	}, last)
}

type alarms struct{ delay time.Duration }

func (a alarms) Process(c *processor.Context[string, string], r processor.Record[string, string]) error {
	if r.Value[0] == alarming {
		c.SetTimer(r.Key, r.Value, processor.WallTime, c.Now(processor.WallTime).Add(a.delay))
	}
	return nil
}

func (alarms) OnTimer(c *processor.Context[string, string], t processor.Timer[string]) error {
	c.Emit(t.Name)
	return nil
}

// nextLink returns the link after previous, which is empty at the start of a
// chain. A link is an id, a count, the previous hash and its own.
func nextLink(previous, id string) string {
	count, before := 0, "0"
	if fields := strings.Fields(previous); len(fields) == 4 {
		_, _ = fmt.Sscan(fields[1], &count) // a wrong count shows in the link
		before = fields[3]
	}
	return fmt.Sprintf("%s %d %s %x", id, count+1, before, hash(before, id))
}

func idOf(link string) string {
	id, _, _ := strings.Cut(link, " ")
	return id
}

// groupOf gives keys of different partitions the same new key.
func groupOf(key string) string { return fmt.Sprint("group-", hash(key)%5) }

func hash(parts ...string) uint64 {
	h := fnv.New64a()
	h.Write([]byte(strings.Join(parts, "\x00")))
	return h.Sum64()
}
