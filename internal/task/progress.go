package task

import (
	"encoding/json"
	"fmt"
)

// progressVersion is the version of the format of [Progress].
const progressVersion = 1

// Progress is what the runtime keeps in the Meta of a committed position. An
// empty field is unknown, and is not checked.
type Progress struct {
	Version int `json:"penstock"`
	// Place is where the offset that counts is kept. One found in Kafka with
	// another place is a mirror.
	Place string `json:"place,omitempty"`
	// Cluster, TopicID and Partitions say which log the offset belongs to.
	Cluster    string `json:"cluster,omitempty"`
	TopicID    string `json:"topic,omitempty"`
	Partitions int32  `json:"partitions,omitempty"`
	// Plan is the id of the stored plan that lists the task's changelogs.
	Plan string `json:"plan,omitempty"`
	// First is the offset at which the app began to read the partition.
	First int64 `json:"first,omitempty"`
	// Time is the task's event time.
	Time int64 `json:"time,omitempty"`
}

// String returns p as it is stored.
func (p Progress) String() string {
	p.Version = progressVersion
	b, _ := json.Marshal(p) // strings and numbers always encode
	return string(b)
}

// ParseProgress reads a position's Meta. It returns false for text that
// Penstock did not write, such as the blank that Kafka's tools leave.
func ParseProgress(meta string) (Progress, bool, error) {
	var p Progress
	if json.Unmarshal([]byte(meta), &p) != nil || p.Version == 0 {
		return Progress{}, false, nil //nolint:nilerr // another program's metadata is no fault
	}
	if p.Version > progressVersion {
		return Progress{}, false, fmt.Errorf("offset metadata has format %d, and this release reads up to %d: upgrade Penstock", p.Version, progressVersion)
	}
	return p, true, nil
}
