package pebblesink

import (
	"errors"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/batchrepr"

	"github.com/penstock-go/penstock/checkpoint"
	"github.com/penstock-go/penstock/processor"
)

// A sifter gives a Pebble batch the savepoints that it lacks.
//
// Building a batch anew after each rejection would be quadratic. So functions
// run on a draft, where a rejected piece is undone by writing the old values
// over it. The draft reads right but is never committed: those extra writes
// would break the user's SingleDelete. Only accepted entries are kept.
type sifter struct {
	db          *DB
	draft, kept *pebble.Batch
}

// sift adds the writes that are not rejected to b, and returns each epoch's dead letters.
func (db *DB) sift(b *pebble.Batch, epochs []checkpoint.Epoch) (rejected [][]processor.Error, _ error) {
	s := sifter{db: db, draft: db.pebble.NewIndexedBatch(), kept: b}
	defer s.draft.Close()
	for _, e := range epochs {
		letters, err := e.Sift(s.try)
		if err != nil {
			return nil, err
		}
		rejected = append(rejected, letters)
	}
	return rejected, nil
}

func (s sifter) try(writes []checkpoint.Write) error {
	start, count := s.draft.Len(), s.draft.Count()
	before, err := s.draft.NewIter(nil) // it does not see later writes
	if err != nil {
		return describe("sift", err)
	}
	rejection := s.db.apply(s.draft, writes)
	switch {
	case rejection == nil:
		err = s.keep(s.draft.Repr()[start:], s.draft.Count()-count)
	case errors.Is(rejection, checkpoint.ErrRejected):
		err = s.undo(s.draft.Repr()[start:], before)
	}
	closeErr := before.Close()
	if errors.Is(err, errRange) {
		s.draft.Reset()
		err = s.draft.Apply(s.kept, nil)
	}
	if err = errors.Join(err, closeErr); err != nil {
		return describe("sift", err)
	}
	return rejection
}

func (s sifter) keep(entries []byte, count uint32) error {
	repr := append(make([]byte, batchrepr.HeaderLen, batchrepr.HeaderLen+len(entries)), entries...)
	batchrepr.SetCount(repr, count)
	var piece pebble.Batch
	if err := piece.SetRepr(repr); err != nil {
		return err
	}
	return s.kept.Apply(&piece, nil)
}

// errRange says that the draft has to be built anew after all. A range may cover
// the whole database, and Pebble itself sorts a batch's ranges again after each.
var errRange = errors.New("a range can't be undone")

func (s sifter) undo(entries []byte, before *pebble.Iterator) error {
	return eachEntry(entries, func(key, end []byte) error {
		if end != nil {
			return errRange
		}
		if before.SeekPrefixGE(key) && string(before.Key()) == string(key) {
			return s.draft.Set(key, before.Value(), nil)
		}
		if err := before.Error(); err != nil {
			return err
		}
		return s.draft.Delete(key, nil)
	})
}
