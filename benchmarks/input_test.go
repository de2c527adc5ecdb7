package main

import (
	"bytes"
	"compress/flate"
	"encoding/json"
	"math"
	"testing"
)

func TestEventsAreJSONThatCompressesLittle(t *testing.T) {
	const n = 2000
	var packed bytes.Buffer
	w, err := flate.NewWriter(&packed, flate.BestCompression)
	if err != nil {
		t.Fatal(err)
	}
	for i := range n {
		_, value := event(i, nil, nil)
		if len(value) != eventSize || !json.Valid(value) {
			t.Fatalf("event %d is not %d bytes of JSON: %s", i, eventSize, value)
		}
		if _, err := w.Write(value); err != nil {
			t.Fatal(err)
		}
	}
	if err := w.Close(); err != nil {
		t.Fatal(err)
	}
	if ratio := float64(n*eventSize) / float64(packed.Len()); ratio > 3 {
		t.Errorf("events compress %.1f to 1", ratio)
	}
}

func TestWordsFollowZipf(t *testing.T) {
	slots := make([]float64, vocabulary)
	for _, rank := range language().slots {
		slots[rank]++
	}
	for rank, got := range slots {
		if want := slots[0] / float64(rank+1); got == 0 || math.Abs(got-want) > 2 {
			t.Fatalf("the word of rank %d has %.0f slots, want %.1f", rank, got, want)
		}
	}
	if got := len(language().slots); got != 1<<drawBits {
		t.Errorf("%d slots, want %d", got, 1<<drawBits)
	}
}
