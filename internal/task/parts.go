package task

import (
	"fmt"
	"maps"
	"slices"
	"unsafe"

	"github.com/penstock-go/penstock/checkpoint"
	"github.com/penstock-go/penstock/internal/wire"
	"github.com/penstock-go/penstock/processor"
)

// parts implements [checkpoint.Parts].
type parts struct {
	count   int
	sinks   []sealedRows
	origins origins
	accept  func(*processor.Error) bool
	redact  redactor
	// without is the parts that were rejected at the seal, and rejected those in the commit.
	without  map[int32]bool
	rejected map[int32]Cause
	sealed   bool
}

func (p *parts) Len() int { return p.count }

func (p *parts) Render(from, to int) ([]checkpoint.Write, error) {
	var writes []checkpoint.Write
	for _, r := range p.sinks {
		w, err := r.render(from, to, p.without)
		if err != nil {
			return nil, err
		}
		if w != nil {
			writes = append(writes, w)
		}
	}
	return writes, nil
}

func (p *parts) Reject(part int, cause error) (processor.Error, error) {
	var letter processor.Error
	step := ""
	for _, r := range p.sinks {
		if l, ok := r.letter(part); ok {
			if letter = l; step != "" {
				step += " or "
			}
			step += l.Step
		}
	}
	letter.Step, letter.Err = step, cause
	if len(p.origins.ends) > 0 {
		letter.Key, letter.Value, letter.Headers = p.origins.at(part)
	}
	if !p.accept(&letter) {
		return letter, &letter
	}
	if p.without != nil && !p.sealed {
		p.without[int32(part)] = true
		return letter, nil // it joins the epoch's own, and is redacted with them
	}
	p.rejected[int32(part)] = causeOf(letter)
	return p.redact.apply(letter)
}

// Rows returns how many rows an epoch that has committed left in its database.
func (s *Sealed) Rows() (n int) {
	p, ok := s.Parts.(*parts)
	if !ok {
		return 0
	}
	failed := slices.AppendSeq(slices.Collect(maps.Keys(p.without)), maps.Keys(p.rejected))
	for _, r := range p.sinks {
		n += r.count(0, p.count)
		for _, part := range failed {
			n -= r.count(int(part), int(part)+1)
		}
	}
	return n
}

func (r *rows[K, V]) count(from, to int) int { return len(r.within(from, to, nil)) }

func (r *rows[K, V]) sinkName() string { return r.name }

// within returns the records of some parts.
func (r *rows[K, V]) within(from, to int, without map[int32]bool) []processor.Record[K, V] {
	i, _ := slices.BinarySearch(r.parts, int32(from))
	j, _ := slices.BinarySearch(r.parts, int32(to))
	records := r.records[i:j:j]
	if len(without) > 0 {
		records = nil
		for n := i; n < j; n++ {
			if !without[r.parts[n]] {
				records = append(records, r.records[n])
			}
		}
	}
	return records
}

func (r *rows[K, V]) render(from, to int, without map[int32]bool) (w checkpoint.Write, err error) {
	records := r.within(from, to, without)
	if len(records) == 0 {
		return nil, nil
	}
	err = Catch(func() (err error) {
		w, err = r.sink.Render(records)
		return err
	})
	if err != nil && !processor.IsTransient(err) {
		err = fmt.Errorf("%w: %w", checkpoint.ErrRejected, err)
	}
	return w, err
}

func (r *rows[K, V]) letter(part int) (processor.Error, bool) {
	i, ok := slices.BinarySearch(r.parts, int32(part))
	if !ok {
		return processor.Error{}, false
	}
	row := r.records[i]
	letter := processor.Error{Position: row.Source, Step: r.name, Headers: row.Headers, Time: row.Time}
	if r.encode != nil {
		letter.Key, letter.Value = r.encode(row)
	}
	return letter, true
}

// Sunk returns the records that an epoch has for the named sink, and false if
// that sink takes other types.
func Sunk[K, V any](e checkpoint.Epoch, name string) ([]processor.Record[K, V], bool) {
	if p, ok := e.Parts.(*parts); ok {
		for _, sink := range p.sinks {
			if r, ok := sink.(*rows[K, V]); sink.sinkName() == name {
				if !ok {
					return nil, false
				}
				return r.within(0, p.count, p.without), true
			}
		}
	}
	return nil, true
}

// origins keeps input records as they were read, for the dead letters of rows
// that the database rejects later.
type origins struct {
	bytes []byte
	ends  []originEnd
	// What the epoch before took.
	lastBytes, lastEnds int
}

type originEnd struct {
	end        int
	key, value int32 // lengths, or -1 for null; headers take the rest
}

func (o *origins) add(r *wire.Record) (size int) {
	if o.ends == nil {
		o.bytes, o.ends = make([]byte, 0, likely(o.lastBytes)), make([]originEnd, 0, likely(o.lastEnds))
	}
	before := len(o.bytes)
	o.bytes = append(append(append(o.bytes, r.Key...), r.Value...), r.Headers...)
	o.ends = append(o.ends, originEnd{len(o.bytes), length(r.Key), length(r.Value)})
	return len(o.bytes) - before + int(unsafe.Sizeof(originEnd{}))
}

func (o *origins) at(i int) (key, value []byte, headers []processor.Header) {
	e, start := o.ends[i], 0
	if i > 0 {
		start = o.ends[i-1].end
	}
	rest := slices.Clone(wire.NotNull(o.bytes)[start:e.end])
	key, value = cut(&rest, e.key), cut(&rest, e.value)
	if len(rest) > 0 {
		headers = wire.DecodeHeaders[processor.Header](rest)
	}
	return key, value, headers
}

// next returns the origins of the next epoch.
func (o *origins) next() origins { return origins{lastBytes: len(o.bytes), lastEnds: len(o.ends)} }
