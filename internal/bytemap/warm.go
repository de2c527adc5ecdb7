package bytemap

import "runtime"

// Group is how many lookups are best warmed at once.
const Group = 64

// Warm loads what finding up to [Group] keys will need, so that their cache misses overlap.
func (m *Map[V]) Warm(keys [][]byte) {
	if m.len == 0 {
		return
	}
	var hashes [Group]uint64
	for n, key := range keys {
		hashes[n] = probeOf(key).hash
	}
	m.warmSlots(hashes[:len(keys)])
	var sum uint32
	mask := uint32(len(m.slots) - 1)
	var found [Group]Index
	for n, hash := range hashes[:len(keys)] {
		for at := uint32(hash) & mask; m.slots[at] != 0; at = (at + 1) & mask {
			if slot := m.slots[at]; slot&^mask == uint32(hash>>32)&^mask {
				found[n] = Index(slot&mask) - 1
				break
			}
		}
	}
	for _, i := range found[:len(keys)] {
		sum += m.At(i).Tag + uint32(m.At(i).key[0])
	}
	runtime.KeepAlive(sum)
}

func (m *Map[V]) warmSlots(hashes []uint64) {
	var sum uint32
	for _, hash := range hashes {
		sum += m.slots[uint32(hash)&uint32(len(m.slots)-1)]
	}
	runtime.KeepAlive(sum)
}
