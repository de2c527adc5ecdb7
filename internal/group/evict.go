package group

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/penstock-go/penstock/internal/backoff"
	"github.com/penstock-go/penstock/internal/topics"
)

// A process that was killed leaves a ghost: a member that holds up the group
// until its session times out. Its successor knows it by their common client id.

// Members returns the members of a group, with the client id of each.
func Members(ctx context.Context, cluster *topics.Cluster, group string) (map[string]string, error) {
	members := map[string]string{}
	req := kmsg.NewPtrDescribeGroupsRequest()
	req.Groups = []string{group}
	resp, err := req.RequestWith(ctx, cluster)
	if err == nil && len(resp.Groups) == 1 {
		err = kerr.ErrorForCode(resp.Groups[0].ErrorCode)
		for _, m := range resp.Groups[0].Members {
			members[m.MemberID] = m.ClientID
		}
	}
	if err != nil && !topics.Is(err, kerr.GroupIDNotFound) {
		return nil, topics.Classify(fmt.Errorf("describe group %q: %w", group, err))
	}
	return members, nil
}

// selves returns the ids of the members that have this process's client id.
func selves(ctx context.Context, cluster *topics.Cluster, c Config) (ids []string, err error) {
	members, err := Members(ctx, cluster, c.Group)
	for id, clientID := range members {
		if clientID == c.ClientID {
			ids = append(ids, id)
		}
	}
	return ids, err
}

// evict removes the ghosts once the new member has asked to join. Any sooner
// and the group would be empty, which makes the broker wait for more to come.
// If it fails, the ghosts time out.
func evict(ctx context.Context, cluster *topics.Cluster, c Config, ghosts []string) {
	ctx, cancel := context.WithTimeout(ctx, c.SessionTimeout)
	defer cancel()
	wait := backoff.Backoff{Min: 5 * time.Millisecond, Max: 100 * time.Millisecond}
	for wait.Wait(ctx) {
		ids, _ := selves(ctx, cluster, c)
		if !slices.ContainsFunc(ids, func(id string) bool { return !slices.Contains(ghosts, id) }) {
			continue
		}
		req := kmsg.NewPtrLeaveGroupRequest()
		req.Group = c.Group
		for _, id := range ghosts {
			req.Members = append(req.Members, kmsg.LeaveGroupRequestMember{MemberID: id, Reason: new("its process has restarted")})
		}
		if resp, err := req.RequestWith(ctx, cluster); err == nil && resp.ErrorCode == 0 {
			return
		}
	}
}
