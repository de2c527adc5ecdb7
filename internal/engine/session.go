package engine

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/penstock-go/penstock/checkpoint"
	"github.com/penstock-go/penstock/internal/commit"
	"github.com/penstock-go/penstock/internal/group"
	"github.com/penstock-go/penstock/internal/hook"
	"github.com/penstock-go/penstock/internal/plan"
	"github.com/penstock-go/penstock/internal/query"
	"github.com/penstock-go/penstock/internal/statedb"
	"github.com/penstock-go/penstock/internal/task"
	"github.com/penstock-go/penstock/internal/telemetry"
	"github.com/penstock-go/penstock/txn"
)

// session runs the tasks that are assigned to this instance, under one view of
// the topics.
type session struct {
	*Engine
	*view
	taskTopics map[string]task.Topic
	db         *statedb.DB // nil if the app has no state
	board      *query.Board
	globals    globals
	member     *group.Member
	pipelines  map[checkpoint.Database][]*commit.Pipeline // nil is Kafka, in a group
	kafka      *txn.Committer                             // behind that pipeline
	purgeable  purgeable
	producer   atomic.Pointer[string] // its transactional id
	inherited  chan struct{}          // tasks have been assigned
	// resigning says that the tasks must move at once, even from a static member.
	resigning atomic.Bool

	// commits outlives the caller's context, so that stopping can commit.
	commits context.Context
	// end stops the session. The first cause is kept.
	end context.CancelCauseFunc

	// confirmed is the member id under which the stored plan was last seen to hold.
	confirmed  string
	confirming chan struct{} // held while asking, which a task that is revoked must not wait out

	mirroring    chan struct{} // held while offsets are copied to the group
	mirrorDenied bool

	mu       sync.Mutex
	runners  map[taskKey]*runner // the latest of each task, maybe stopped
	keepers  map[taskKey]*keeper // likewise
	followed map[int32][]*keeper // the standbys of each slot that the group has it follow
	stopping bool
	stopErr  error
}

type taskKey struct {
	stage     *plan.Stage
	partition int32
}

func newSession(e *Engine) *session {
	s := &session{
		Engine: e, pipelines: map[checkpoint.Database][]*commit.Pipeline{}, runners: map[taskKey]*runner{}, keepers: map[taskKey]*keeper{},
		inherited: make(chan struct{}, 1), confirming: make(chan struct{}, 1), mirroring: make(chan struct{}, 1),
	}
	if c := e.config; c.Partitions == nil {
		s.member = group.New(s, e.cluster, group.Config{
			Settings: c.Group, State: s, Client: c.Client, Group: c.Plan.App, ClientID: e.clientID(), RevokeTimeout: c.StopTimeout, Log: c.Log,
		})
	}
	s.makePipelines()
	return s
}

// briefly is how long each of a session's last steps may take.
const briefly = 3 * time.Second

// run returns nil once parent has ended and all is committed.
func (s *session) run(parent context.Context) (err error) {
	ctx, end := context.WithCancelCause(parent)
	var abort context.CancelFunc
	s.commits, abort = context.WithCancel(context.WithoutCancel(ctx))
	defer abort()
	s.end = end

	s.enter(telemetry.Starting)
	s.current.Store(s)
	defer s.current.Store(nil)
	defer s.queries.Serve(nil)
	var helpers sync.WaitGroup
	defer helpers.Wait()
	defer end(nil)
	helpers.Go(func() { s.watch(ctx) })
	if s.kafka != nil && !s.config.AtLeastOnce {
		helpers.Go(func() { s.reap(ctx) })
	}

	if err := s.start(ctx); err != nil {
		return errors.Join(unlessStopped(parent, err), s.closeDB())
	}
	s.started()
	s.upkeep(ctx)
	s.enter(telemetry.Stopping)

	deadline, cancel := context.WithTimeout(context.WithoutCancel(ctx), s.config.StopTimeout*9/10)
	defer cancel()
	s.stopAll(abort)
	hook.At(ctx, hook.Closing)
	chores, cancel := context.WithTimeout(deadline, briefly)
	defer cancel()
	s.mirror(chores)
	s.purge(chores)
	if s.member != nil {
		farewell, cancel := context.WithTimeout(deadline, briefly)
		defer cancel()
		s.member.Leave(farewell, s.resigning.Load())
	}

	s.mu.Lock()
	stopErr := s.stopErr
	s.mu.Unlock()
	switch err = context.Cause(ctx); {
	case parent.Err() != nil && errors.Is(err, context.Cause(parent)):
		err = stopErr
	case !errors.Is(err, errOutdated) || stopErr == nil:
	case errors.Is(stopErr, errListener) || s.resigning.Load():
		err = stopErr
	default: // most likely of the same cause, which the next session will meet
		s.config.Log.Warn("a task did not stop cleanly", "error", stopErr)
	}
	if closing := s.closeDB(); !errors.Is(err, closing) {
		err = errors.Join(err, closing)
	}
	return err
}

func (s *session) closeDB() error {
	if s.db == nil {
		return nil
	}
	s.mu.Lock()
	s.stopping = true
	s.mu.Unlock()
	for _, k := range s.keepers { // no more are started
		k.dismiss()()
	}
	s.globals.stop()
	return s.db.Close()
}
