package main

import (
	"fmt"
	"slices"
	"strings"
	"time"
)

// A row is the outcome of one trial.
type row struct {
	job, side string
	commit    time.Duration
	samples   []sample
}

func (r row) median(of func(sample) float64) float64 {
	values := make([]float64, len(r.samples))
	for i, s := range r.samples {
		values[i] = of(s)
	}
	slices.Sort(values)
	return (values[(len(values)-1)/2] + values[len(values)/2]) / 2
}

// A column is a figure, followed by the ratio by which Penstock beats it.
type column struct {
	title, format  string
	of             func(sample) float64
	higherIsBetter bool
}

var (
	throughputColumns = []column{
		{"Records/s", "%.0f", sample.rate, true},
		{"CPU µs/record", "%.2f", func(s sample) float64 { return s.cpu.Seconds() * 1e6 / float64(s.records) }, false},
		{"Peak MiB", "%.0f", func(s sample) float64 { return float64(s.peak) / (1 << 20) }, false},
	}
	eventColumns = []column{
		{"Seconds", "%.2f", func(s sample) float64 { return s.elapsed.Seconds() }, false},
	}
)

// report renders the rows as Markdown: a table for throughput, and one for timed events.
func report(rows []row) string {
	var throughput, events []row
	for _, r := range rows {
		if !r.isEvent() {
			throughput = append(throughput, r)
		} else {
			events = append(events, r)
		}
	}
	return table(throughput) + table(events)
}

func table(rows []row) string {
	if len(rows) == 0 {
		return ""
	}
	columns := rows[0].columns()
	var b strings.Builder
	b.WriteString("\n| Job | Commit | Side |")
	for _, c := range columns {
		fmt.Fprintf(&b, " %s | Penstock's lead |", c.title)
	}
	b.WriteString("\n|---|---|---|" + strings.Repeat("--:|--:|", len(columns)) + "\n")
	for _, r := range rows {
		b.WriteString(r.render(rows))
	}
	return b.String()
}

// render returns the row's line of its table, with the lead of Penstock's row among rows.
func (r row) render(rows []row) string {
	ours := slices.IndexFunc(rows, func(o row) bool {
		return o.side == penstock.name && o.job == r.job && o.commit == r.commit
	})
	var b strings.Builder
	fmt.Fprintf(&b, "| %s | %s | %s |", r.job, r.commit, r.side)
	for _, c := range r.columns() {
		lead := ""
		if ours >= 0 && r.side != penstock.name {
			lead = fmt.Sprintf("%.2fx", c.lead(rows[ours], r))
		}
		fmt.Fprintf(&b, " "+c.format+" | %s |", r.median(c.of), lead)
	}
	return b.String() + "\n"
}

func (r row) isEvent() bool { return r.samples[0].records == 0 }

func (r row) columns() []column {
	if r.isEvent() {
		return eventColumns
	}
	return throughputColumns
}

func (c column) lead(ours, peer row) float64 {
	if c.higherIsBetter {
		return ours.median(c.of) / peer.median(c.of)
	}
	return peer.median(c.of) / ours.median(c.of)
}
