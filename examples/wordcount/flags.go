package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"slices"

	"github.com/penstock-go/penstock/examples/internal/demo"
)

type options struct {
	*demo.Flags
	top    int
	commit string
	// lookUp fills in the counts of some words from the database, if there is one.
	lookUp func(context.Context, map[string]int64) error
}

func parseFlags() (*options, error) {
	o := &options{Flags: demo.NewFlags("wordcount", "lines", "word-counts")}
	o.DeclarePostgres()
	flag.IntVar(&o.top, "top", 10, "print the `N` most frequent words, or all with 0")
	flag.StringVar(&o.commit, "commit", "", "commit counts and offsets to `kafka|postgres|pebble` (default kafka, or postgres with -postgres)")
	if err := o.Parse("[FILE...]"); err != nil {
		return nil, err
	}
	if o.commit == "" {
		if o.commit = "kafka"; o.Postgres != "" {
			o.commit = "postgres"
		}
	}
	switch {
	case o.top < 0:
		return nil, errors.New("-top can't be negative")
	case !slices.Contains([]string{"kafka", "postgres", "pebble"}, o.commit):
		return nil, fmt.Errorf("-commit is %q, and must be kafka, postgres or pebble", o.commit)
	case o.Postgres != "" && o.commit != "postgres":
		return nil, fmt.Errorf("-postgres can't be used with -commit %s", o.commit)
	}
	return o, nil
}
