package main

import (
	"testing"

	"github.com/penstock-go/penstock/stream"
	"github.com/penstock-go/penstock/stream/streamtest"
)

func TestPaymentsCountOnce(t *testing.T) {
	config := stream.Config{DeadLetters: stream.DeadLetters{Accept: stream.AcceptAll}}
	d := streamtest.New(t, topology(), config, 4)
	d.Send(payments, "p1", payment{"ann", 500}, d.Now())
	d.Send(payments, "p2", payment{"", 7}, d.Now())
	d.Send(payments, "p3", payment{"ann", -75}, d.Now())

	d.Crash(streamtest.BeforeCommit)
	d.Crash(streamtest.CommitUnknown)
	if err := d.Drain(); err != nil {
		t.Fatal(err)
	}

	got := map[string]int64{}
	for _, r := range d.Read(balances) {
		got[r.Key] = r.Value
	}
	if got["ann"] != 425 || len(d.DeadLetters()) != 1 {
		t.Errorf("the balances are %v, and the dead letters %v", got, d.DeadLetters())
	}
}
