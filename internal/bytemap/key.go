package bytemap

import (
	"encoding/binary"
	"hash/maphash"
	"math/bits"
	"math/rand/v2"
)

// A lookup in a large map is bound by cache misses, and in a small one by
// branches on the key's length. So a short key lies in its entry, and is hashed
// and compared as three words.

// maxInline is the length of the longest key that lies in its entry.
const maxInline = 19

// inlineKey is a short key, padded with zeros, and in the last byte its length.
// For a long key it has the key's place among its page's, and then notInline.
type inlineKey [maxInline + 1]byte

const notInline = 0xff

var le = binary.LittleEndian

// set stores key, in long if it must, and returns long.
func (k *inlineKey) set(key, long []byte) []byte {
	if len(key) <= maxInline {
		k[maxInline] = byte(copy(k[:], key))
		return long
	}
	le.PutUint64(k[0:], uint64(len(long)))
	le.PutUint64(k[8:], uint64(len(long)+len(key)))
	k[maxInline] = notInline
	return append(long, key...)
}

func (k *inlineKey) bytes(long []byte) []byte {
	if n := k[maxInline]; n != notInline {
		return k[:n:n]
	}
	end := le.Uint64(k[8:])
	return long[le.Uint64(k[0:]):end:end]
}

func (k *inlineKey) is(p probe) bool {
	return (le.Uint64(k[0:])^p.a)|(le.Uint64(k[8:])^p.b)|uint64(le.Uint32(k[16:])^p.c) == 0
}

// probe is a key's hash and, for a short key, the words of its inlineKey.
type probe struct {
	hash, a, b uint64
	c          uint32
}

// The seeds are random, so that no input is slow in every process.
var (
	longSeed = maphash.MakeSeed()
	seeds    = [2]uint64{rand.Uint64(), rand.Uint64()}
)

// masks keeps the bytes of a key of each length.
var masks = func() (all [maxInline + 1]inlineKey) {
	for n := range all {
		for i := range n {
			all[n][i] = 0xff
		}
	}
	return all
}()

// probeOf reads, and masks out, some of a short key's spare capacity. No other
// goroutine may be writing there.
func probeOf(key []byte) (p probe) {
	n := len(key)
	if n > maxInline {
		return probe{hash: maphash.Bytes(longSeed, key)}
	}
	var padded inlineKey
	if cap(key) < len(padded) {
		copy(padded[:], key)
		key = padded[:]
	}
	k, mask := (*inlineKey)(key[:len(padded)]), &masks[n]
	p.a = le.Uint64(k[0:]) & le.Uint64(mask[0:])
	p.b = le.Uint64(k[8:]) & le.Uint64(mask[8:])
	p.c = le.Uint32(k[16:])&le.Uint32(mask[16:]) | uint32(n)<<24
	p.hash = mix(mix(p.a^seeds[0], p.b^seeds[1])^uint64(p.c), 0x9e3779b97f4a7c15)
	return p
}

func mix(a, b uint64) uint64 {
	high, low := bits.Mul64(a, b)
	return high ^ low
}
