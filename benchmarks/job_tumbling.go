package main

import (
	"encoding/binary"
	"fmt"
	"time"
)

// tumblingJob counts each of 100,000 users' views by the minute, and sends updates.
var tumblingJob = job{
	name: "tumbling",
	inputs: []input{{name: "views", time: viewTime, record: func(i int, key, value []byte) ([]byte, []byte) {
		return click(viewer(i), key, value)
	}}},
	records: 1_000_000,
	model:   countViews,
}

const (
	viewers        = 100_000
	viewsPerMinute = 600_000
)

func viewer(i int) int { return randomUser(i) % viewers }

func viewTime(i int) time.Time { return epoch.Add(time.Duration(i) * (time.Minute / viewsPerMinute)) }

// countViews numbers the windows by minute and then by user.
func countViews(n int) checker {
	const startSize, minute = 8, 60_000
	minutes := n/viewsPerMinute + 1
	counts := make([]int64, minutes*viewers)
	for i := range n {
		counts[i/viewsPerMinute*viewers+viewer(i)]++
	}
	c := newCountChecker(counts,
		func(id int) string { return fmt.Sprintf("%s%d in minute %d", userPrefix, id%viewers, id/viewers) },
		func(key []byte) int {
			if len(key) < startSize {
				return -1
			}
			user := parseID(key[:len(key)-startSize], userPrefix, viewers)
			start := binary.BigEndian.Uint64(key[len(key)-startSize:]) - uint64(epoch.UnixMilli())
			if user < 0 || start%minute != 0 || start/minute >= uint64(minutes) {
				return -1
			}
			return int(start/minute)*viewers + user
		})
	c.suffix = startSize
	return c
}
