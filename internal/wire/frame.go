package wire

import "hash/crc32"

// The layout of a batch's header, as far as kmsg.RecordBatch leaves it to its users.
const (
	// LengthEnd is where the bytes that the length field counts begin.
	LengthEnd = 12
	// MagicAt is where the format's version stands.
	MagicAt = 16
	// CRCAt is where the checksum stands. It covers all that follows it.
	CRCAt = 17
	// HeaderSize is where the records begin.
	HeaderSize = 61
)

// The bits of a batch's attributes.
const (
	CodecBits        = 0x07
	AppendTimeBit    = 0x08
	TransactionalBit = 0x10
	ControlBit       = 0x20
)

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// Checksum returns the checksum that a whole encoded batch should have.
func Checksum(batch []byte) uint32 { return crc32.Checksum(batch[CRCAt+4:], castagnoli) }
