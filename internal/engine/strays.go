package engine

import (
	"context"
	"crypto/sha256"
	"encoding/base32"
	"regexp"
	"slices"
	"time"

	"github.com/penstock-go/penstock/internal/backoff"
	"github.com/penstock-go/penstock/internal/group"
	"github.com/penstock-go/penstock/internal/topics"
	"github.com/penstock-go/penstock/txn"
)

// An instance's transactional id is its client id in the group and a suffix. So
// a transaction whose client is no member is a stray: its process has died, and
// it would hold up readers and the tasks' next owners until it timed out.

// clientID is the same for a process and its restarts. A static member's follows
// from its instance id, as the broker keeps the first that it saw for that.
func (e *Engine) clientID() string {
	instance := e.dir.Instance()
	if id := e.config.Group.InstanceID; id != "" {
		sum := sha256.Sum256([]byte(id))
		instance = base32.StdEncoding.EncodeToString(sum[:])[:26]
	}
	return e.config.Plan.App + "-" + instance
}

// transactionalID returns the id with that suffix, and notes that it is in use.
func (s *session) transactionalID(suffix string) string {
	id := s.clientID() + "-" + suffix
	s.producer.Store(&id)
	return id
}

// reap aborts strays whenever tasks are assigned, and while the session starts.
// After a failure it tries again, unless it lacks the permission.
func (s *session) reap(ctx context.Context) {
	ours := regexp.MustCompile("^(" + regexp.QuoteMeta(s.config.Plan.App) + "-[A-Z2-7]{26})-[A-Z2-7]{8}$")
	const period = 500 * time.Millisecond
	starting, again := true, time.After(period)
	retry := backoff.Backoff{Min: 100 * time.Millisecond, Max: time.Minute}
	for {
		select {
		case <-ctx.Done():
			return
		case <-s.inherited:
			starting = false
			retry.Reset()
		case <-again:
		}
		err := s.abortStrays(ctx, ours)
		if err != nil && ctx.Err() == nil {
			s.config.Log.Debug("could not look for the transactions of dead instances", "error", err)
		}
		switch again = nil; {
		case starting:
			again = time.After(period)
		case err != nil && !topics.Denied(err):
			again = time.After(retry.Next())
		}
	}
}

// abortStrays is safe even where it errs: a live producer that it fences takes a
// new id, and its tasks open again.
func (s *session) abortStrays(ctx context.Context, ours *regexp.Regexp) error {
	ctx, cancel := context.WithTimeout(ctx, s.config.TransactionTimeout)
	defer cancel()
	open, unlisted := s.cluster.Admin.ListTransactions(ctx, nil, []string{"Ongoing"})
	ids := slices.DeleteFunc(open.TransactionalIDs(), func(id string) bool { return !ours.MatchString(id) || id == *s.producer.Load() })
	if len(ids) == 0 {
		return unlisted
	}
	members, err := group.Members(ctx, s.cluster, s.config.Plan.App)
	if err != nil {
		return err
	}
	for _, id := range ids {
		client := ours.FindStringSubmatch(id)[1]
		if client != s.clientID() && slices.ContainsFunc(members, func(m group.Peer) bool { return m.ClientID == client }) {
			continue
		}
		if err := s.control.Client.Committer(txn.Config{TransactionalID: id, Timeout: s.config.TransactionTimeout}).Start(ctx); err != nil {
			return err
		}
	}
	return unlisted // some brokers may have answered, and others not
}
