package checkpoint_test

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/penstock-go/penstock/checkpoint"
	"github.com/penstock-go/penstock/processor"
)

var errDown, errStop = errors.New("server is down"), errors.New("may not be set aside")

// rows are parts of one letter each. A "?" can't be rendered, and a "!" may not
// become a dead letter.
type rows string

func (r rows) Len() int { return len(r) }

func (r rows) Render(from, to int) ([]checkpoint.Write, error) {
	if strings.Contains(string(r[from:to]), "?") {
		return nil, checkpoint.ErrRejected
	}
	return []checkpoint.Write{r[from:to]}, nil
}

func (r rows) Reject(part int, cause error) (processor.Error, error) {
	if r[part] == '!' {
		return processor.Error{}, errStop
	}
	return processor.Error{Offset: int64(part), Err: cause}, nil
}

// table has a unique constraint, and its server goes down at a "#".
type table struct {
	stored []byte
	tries  int
}

func (t *table) try(writes []checkpoint.Write) error {
	t.tries++
	next := slices.Clone(t.stored)
	for _, row := range []byte(writes[0].(rows)) {
		if slices.Contains(next, row) && row != '.' {
			return fmt.Errorf("%w: duplicate", checkpoint.ErrRejected)
		}
		if next = append(next, row); row == '#' {
			return errDown
		}
	}
	t.stored = next
	return nil
}

func TestSiftActsAsIfPartsCameOneByOne(t *testing.T) {
	for parts, want := range map[rows]struct {
		stored string
		dead   []int64
		err    error
	}{
		"":        {},
		"abc":     {stored: "abc"},
		"abacbda": {stored: "abcd", dead: []int64{2, 4, 6}},
		"aaaa":    {stored: "a", dead: []int64{1, 2, 3}},
		"?a?":     {stored: "a", dead: []int64{0, 2}},
		"aa#b":    {stored: "a", err: errDown},
		"!!ab":    {stored: "!", err: errStop},
	} {
		var db table
		letters, err := checkpoint.Epoch{Parts: parts}.Sift(db.try)
		var dead []int64
		for _, l := range letters {
			if dead = append(dead, l.Offset); !errors.Is(l.Err, checkpoint.ErrRejected) {
				t.Errorf("%q: a letter's cause is %v", parts, l.Err)
			}
		}
		if string(db.stored) != want.stored || !slices.Equal(dead, want.dead) || !errors.Is(err, want.err) {
			t.Errorf("%q: stored %q, dead %v, error %v; want %+v", parts, db.stored, dead, err, want)
		}
	}
}

func TestSiftBisects(t *testing.T) {
	var db table
	dead, err := checkpoint.Epoch{Parts: rows("a" + strings.Repeat(".", 1022) + "a")}.Sift(db.try)
	if len(dead) != 1 || err != nil || db.tries > 21 {
		t.Errorf("%d tries found %d of 1024 parts: %v", db.tries, len(dead), err)
	}
}

func TestSiftWithoutPartsReturnsTheRejection(t *testing.T) {
	dead, err := checkpoint.Epoch{Writes: []checkpoint.Write{rows("aa")}}.Sift(new(table).try)
	if dead != nil || !errors.Is(err, checkpoint.ErrRejected) {
		t.Errorf("got %v, %v", dead, err)
	}
}
