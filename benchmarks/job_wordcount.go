package main

// wordcountJob counts the words of keyless lines of text.
var wordcountJob = job{
	name:    "wordcount",
	inputs:  []input{{name: "lines", record: line}},
	records: 500_000,
	model: func(n int) checker {
		text := language()
		counts := make([]int64, vocabulary)
		for i := range n * wordsPerLine {
			counts[text.pick(random(textSeed, i))]++
		}
		ranks := make(map[string]int, vocabulary) // from one, so that zero is no word
		for rank, word := range text.words {
			ranks[word] = rank + 1
		}
		return newCountChecker(counts,
			func(rank int) string { return text.words[rank] },
			func(key []byte) int { return ranks[string(key)] - 1 })
	},
}

const (
	wordsPerLine = 10
	textSeed     = 3
)

func line(i int, key, value []byte) ([]byte, []byte) {
	text := language()
	for w := range wordsPerLine {
		value = append(append(value, text.words[text.pick(random(textSeed, i*wordsPerLine+w))]...), ' ')
	}
	return key, value[:len(value)-1]
}
