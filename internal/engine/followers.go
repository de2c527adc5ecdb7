package engine

import (
	"cmp"
	"context"
	"slices"
	"sync"
	"time"

	"github.com/penstock-go/penstock/internal/cache"
	"github.com/penstock-go/penstock/internal/plan"
	"github.com/penstock-go/penstock/internal/restore"
)

// followers are those of one task's logged stores, by the store's name.
type followers map[string]*restore.Follower

func (s *session) restorer() restore.Restorer {
	return restore.Restorer{Cluster: s.cluster, Fetcher: s.following, DB: s.db, Memory: s.forLoading, Log: s.config.Log}
}

// forLoading returns the memory of large restores. It is the caches', and while
// tasks run only the part that those give up.
func (s *session) forLoading() int {
	if s.budget.tasks.Load() > 0 {
		return s.budget.lent()
	}
	return s.budget.caches - s.db.Cached()
}

func (b *budget) lent() int { return b.caches / 3 }

// besideCaches returns how much of the caches' memory the local database has.
func (s *session) besideCaches() int {
	blocks := s.db.Cached() * 5 / 4 // the heap rounds each one's size up
	if s.db.Loading() {
		return blocks + s.budget.lent()
	}
	return blocks
}

// followers returns a follower for each of a task's logged stores. None has started.
func (s *session) followers(key taskKey) (followers, error) {
	all := followers{}
	for _, spec := range key.stage.Stores {
		if spec.Local {
			continue
		}
		store, err := s.db.Store(spec.Name, key.partition)
		if err != nil {
			return nil, err
		}
		all[spec.Name] = s.restorer().Follower(store, s.changelog(spec, key.partition))
	}
	return all, nil
}

func (s *session) changelog(spec *cache.Spec, partition int32) restore.Changelog {
	log := s.topics[plan.ChangelogOf(spec).In(s.layout.App)]
	return restore.Changelog{
		Topic: log, Partition: partition, Source: s.source(log) + " " + s.stored.ID,
		TombstoneLife: s.settings[log.Name].TombstoneLife(), Transactional: !s.config.AtLeastOnce,
	}
}

// each runs do for all the followers at once. The first error ends the others.
func (fs followers) each(ctx context.Context, do func(*restore.Follower, context.Context) error) (first error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	var running sync.WaitGroup
	var failed sync.Once
	for _, f := range fs {
		running.Go(func() {
			if err := do(f, ctx); err != nil {
				failed.Do(func() { first = err; cancel() })
			}
		})
	}
	running.Wait()
	return first
}

// StoreStatus is how far a store is with its changelog.
type StoreStatus struct {
	Name            string
	From, Next, End int64
	Current         time.Time
}

func (fs followers) status() (stores []StoreStatus) {
	for name, f := range fs {
		p := f.Progress()
		stores = append(stores, StoreStatus{name, p.From, p.Next, p.End, p.Current})
	}
	slices.SortFunc(stores, func(a, b StoreStatus) int { return cmp.Compare(a.Name, b.Name) })
	return stores
}
