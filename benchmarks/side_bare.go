package main

import "context"

var bare = side{
	name: "bare",
	has:  func(job string) bool { return job == appendJob.name || job == upsertJob.name || job == pebbleJob.name },
	build: func(ctx context.Context, dir string, _ *options) ([]string, error) {
		return buildGo(ctx, dir, "bare")
	},
}
