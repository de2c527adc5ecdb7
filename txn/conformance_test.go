package txn_test

import (
	"context"
	"fmt"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/penstock-go/penstock/checkpoint"
	"github.com/penstock-go/penstock/checkpoint/checkpointtest"
	"github.com/penstock-go/penstock/processor"
	"github.com/penstock-go/penstock/txn"
)

func TestConformanceFencedByID(t *testing.T) {
	eachVersion(t, func(t *testing.T, version kgo.Opt) {
		checkpointtest.Run(t, checkpointtest.Subject{OneTask: true, New: func(tb testing.TB) checkpointtest.Place {
			p := newPlace(tb, version)
			return p.forSuite(func(task checkpoint.Task, config txn.Config) checkpoint.Committer {
				config.TransactionalID = fmt.Sprint(task.App, "-", task.Partition)
				return p.committer(config)
			})
		}})
	})
}

func TestConformanceInAGroup(t *testing.T) {
	eachVersion(t, func(t *testing.T, version kgo.Opt) {
		checkpointtest.Run(t, checkpointtest.Subject{New: func(tb testing.TB) checkpointtest.Place {
			p, owners := newPlace(tb, version), map[int32]*process{}
			return p.forSuite(func(_ checkpoint.Task, config txn.Config) checkpoint.Committer {
				c := &process{place: p, owners: owners}
				config.Member = func() txn.Member { return c.member.identity() }
				c.Committer = p.committer(config)
				return c
			})
		}})
	})
}

// A process takes a task as a rebalance would give it: the earlier owner is put
// out of the group, and does not know.
type process struct {
	*txn.Committer
	place  *place
	member member
	owners map[int32]*process
}

func (c *process) Open(ctx context.Context, task checkpoint.Task) (checkpoint.Checkpoint, error) {
	if earlier := c.owners[task.Partition]; earlier != nil && earlier != c {
		earlier.member.Close()
	}
	if c.owners[task.Partition] = c; c.member.Client == nil {
		c.member = c.place.join()
	}
	return c.Committer.Open(ctx, task)
}

func (p *place) forSuite(committer func(checkpoint.Task, txn.Config) checkpoint.Committer) checkpointtest.Place {
	dead := p.newTopic()
	return checkpointtest.Place{
		App: p.group, Topics: [2]string{p.topic, dead},
		Committer: func(task checkpoint.Task) checkpoint.Committer {
			return committer(task, txn.Config{DeadLetterTopic: dead})
		},
		Write:     func(_ checkpoint.Committer, ids ...int) checkpoint.Write { return p.records(ids...) },
		Failing:   func(checkpoint.Committer) checkpoint.Write { return txn.Records{{Topic: p.topic, Partition: 9}} },
		Committed: p.ids,
		DeadLetters: func() (letters []processor.Error) {
			for _, r := range p.settled(dead) {
				letter, err := txn.ParseDeadLetter(r)
				p.check(err)
				letters = append(letters, letter)
			}
			return letters
		},
	}
}
