package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"runtime"
	"syscall"
	"time"
)

// A trial is one job on one side at one commit interval: a row of the table.
type trial struct {
	*options
	job     job
	side    string
	command []string
	commit  time.Duration
	kafka   *kafka
	dir     string
}

// A sample is one measurement. A job that times an event sets only elapsed.
type sample struct {
	records      int
	elapsed, cpu time.Duration
	peak         uint64 // resident bytes
}

func (s sample) rate() float64 { return float64(s.records) / s.elapsed.Seconds() }

// A measurer returns a sample for each of a trial's runs.
type measurer func(ctx context.Context, t *trial) ([]sample, error)

func (t *trial) String() string { return fmt.Sprintf("%s on %s at %s", t.job.name, t.side, t.commit) }

func (t *trial) logf(format string, args ...any) {
	log.Printf("%s: %s", t, fmt.Sprintf(format, args...))
}

func (t *trial) run(ctx context.Context) ([]sample, error) {
	if t.job.measure != nil {
		return t.job.measure(ctx, t)
	}
	return t.throughput(ctx)
}

// throughput makes passes in one process until enough of them were warm and long enough.
func (t *trial) throughput(ctx context.Context) ([]sample, error) {
	proc, err := t.exec(ctx)
	if err != nil {
		return nil, err
	}
	defer proc.kill()

	var samples []sample
	var worked time.Duration
	n := t.job.records
	if t.records > 0 {
		n = t.records
	}
	for len(samples) < t.runs {
		s, err := t.pass(ctx, proc, n)
		if err != nil {
			return nil, err
		}
		verdict := "counts"
		switch {
		case worked < t.warmup:
			verdict = "warm-up"
		case s.elapsed < t.measure:
			verdict = "too short"
		default:
			samples = append(samples, s)
		}
		t.logf("%d records in %.1f s, %.0f/s, %.2f cores, output exact (%s)",
			s.records, s.elapsed.Seconds(), s.rate(), s.cpu.Seconds()/s.elapsed.Seconds(), verdict)

		worked += s.elapsed
		target := t.measure
		if worked < t.warmup {
			target = t.warmup
		}
		if s.elapsed < target {
			n = grow(n, s.elapsed, target)
		}
	}
	return samples, nil
}

// grow returns the length of an input that should last for target, given that
// n records took elapsed. Lengths are round so that inputs can be used again.
func grow(n int, elapsed, target time.Duration) int {
	const margin = 1.15 // a longer and warmer pass is faster
	need := int(float64(n) * margin * target.Seconds() / elapsed.Seconds())
	for unit := 1; ; unit *= 10 {
		for _, step := range []int{10, 15, 20, 30, 40, 50, 70} {
			if step*unit >= need {
				return step * unit
			}
		}
	}
}

// pass times a new application over n records of each input, and checks its output.
func (t *trial) pass(ctx context.Context, proc *process, n int) (s sample, err error) {
	p, err := t.newPass(ctx)
	if err != nil {
		return s, err
	}
	defer func() {
		if err != nil {
			proc.kill() // before its topics and directory go
		}
		err = errors.Join(err, p.remove(ctx))
	}()
	for _, in := range t.job.inputs {
		topic, err := t.kafka.provide(ctx, in, n)
		if err != nil {
			return s, err
		}
		p.inputs = append(p.inputs, topic)
	}
	// Neither our garbage nor the input's way to the disk may take the side's time.
	runtime.GC()
	syscall.Sync()

	if err := proc.start(p); err != nil {
		return s, err
	}
	if s, err = t.clock(ctx, proc, p); err != nil {
		return s, err
	}
	for _, in := range t.job.inputs {
		s.records += in.count(n)
	}
	if err := proc.stop(); err != nil {
		return s, err
	}
	return s, t.kafka.check(ctx, p.output, t.job.model(n))
}

// clock measures from the group's assignment to the last commit of output.
func (t *trial) clock(ctx context.Context, proc *process, p *pass) (s sample, err error) {
	if err := proc.await(ctx, "get its partitions", func() (bool, error) { return p.assigned(ctx) }); err != nil {
		return s, err
	}
	began := time.Now()
	cpuBefore, _, err := proc.usage()
	if err != nil {
		return s, err
	}

	var visible int64
	for {
		now, err := t.nextCommit(ctx, proc, p, visible)
		if err != nil || now == visible {
			return s, err
		}
		visible, s.elapsed = now, time.Since(began)
		if s.cpu, s.peak, err = proc.usage(); err != nil {
			return s, err
		}
		s.cpu -= cpuBefore
	}
}

// nextCommit waits for the visible output to pass before, and returns how far
// it reaches. It returns before if no more will come: the output has stood
// still for longer than a commit interval, and the group has nothing left to read.
func (t *trial) nextCommit(ctx context.Context, proc *process, p *pass, before int64) (visible int64, err error) {
	quiet := time.Now()
	err = proc.await(ctx, "commit more output or the rest of its input", func() (drained bool, err error) {
		if time.Since(quiet) > t.commit+time.Second+t.job.settle {
			quiet = time.Now()
			if drained, err = p.drained(ctx); err != nil {
				return false, err
			}
		}
		visible, err = p.kafka.visible(ctx, p.output)
		return drained || visible != before, err
	})
	return visible, err
}
