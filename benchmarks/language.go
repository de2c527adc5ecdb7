package main

import "sync"

const (
	vocabulary = 50_000
	drawBits   = 21 // enough for the rarest word to have a few slots
)

// A lexicon is a made-up language whose words follow Zipf's law, as those of
// natural text do: the word of rank r has a frequency proportional to 1/r, and
// frequent words are short.
type lexicon struct {
	words []string // by rank
	slots []uint16 // each rank, in proportion to its frequency
}

var language = sync.OnceValue(func() *lexicon {
	const seed = 2
	l := &lexicon{slots: make([]uint16, 0, 1<<drawBits)}
	seen := make(map[string]bool, vocabulary)
	for i := 0; len(l.words) < vocabulary; i++ {
		if word := spell(len(l.words), random(seed, i)); !seen[word] {
			seen[word] = true
			l.words = append(l.words, word)
		}
	}

	var total, sum float64
	for rank := range vocabulary {
		total += 1 / float64(rank+1)
	}
	for rank := range vocabulary {
		sum += 1 / float64(rank+1)
		for len(l.slots) < int(sum/total*(1<<drawBits)) {
			l.slots = append(l.slots, uint16(rank))
		}
	}
	return l
})

// spell makes a word of 2 to 4 letters for the first ranks, and of 6 to 10 for the last.
func spell(rank int, seed uint64) string {
	least := 2
	for r := rank; r >= 10; r /= 10 {
		least++
	}
	word := make([]byte, least+int(seed%uint64(least/2+2)))
	for i := range word {
		word[i] = 'a' + byte(random(seed, i)%26)
	}
	return string(word)
}

// pick turns an evenly spread number into the rank of a word.
func (l *lexicon) pick(r uint64) int { return int(l.slots[r>>(64-drawBits)]) }
