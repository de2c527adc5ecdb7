package main

import "context"

var penstock = side{
	name: "penstock",
	has:  func(string) bool { return true },
	build: func(ctx context.Context, dir string, o *options) ([]string, error) {
		command, err := buildGo(ctx, dir, "penstock")
		return append(command, "-cpuprofile", o.cpuProfile), err
	},
}
