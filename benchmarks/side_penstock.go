package main

import (
	"context"
	"path/filepath"
)

var penstock = side{
	name: "penstock",
	has:  func(string) bool { return true },
	build: func(ctx context.Context, dir string, o *options) ([]string, error) {
		program := filepath.Join(dir, "penstock")
		err := runTool(ctx, "go", "build", "-o", program, "github.com/penstock-go/penstock/benchmarks/penstock")
		return []string{program, "-cpuprofile", o.cpuProfile}, err
	},
}
