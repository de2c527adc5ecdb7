package wire

import (
	"bytes"
	"encoding/binary"
)

// Headers are a record's headers in wire form, or nil for none. Most records
// only pass theirs on, so they are decoded on demand.
type Headers []byte

// header is the shape of a decoded header, whichever package names it.
type header = struct {
	Key   string
	Value []byte
}

// EncodeHeaders returns hs in wire form.
func EncodeHeaders[H ~header](hs []H) Headers {
	if len(hs) == 0 {
		return nil
	}
	size := binary.MaxVarintLen32
	for _, h := range hs {
		size += len(header(h).Key) + len(header(h).Value) + 4
	}
	dst := binary.AppendVarint(make([]byte, 0, size), int64(len(hs)))
	for _, named := range hs {
		h := header(named)
		dst = append(binary.AppendVarint(dst, int64(len(h.Key))), h.Key...)
		dst = appendField(dst, h.Value)
	}
	return dst
}

// DecodeHeaders returns a copy of h.
func DecodeHeaders[H ~header](h Headers) []H {
	if h == nil {
		return nil
	}
	var hs []H
	h.each(func(key, value []byte) {
		hs = append(hs, H{Key: string(key), Value: bytes.Clone(value)})
	})
	return hs
}

// Prepend appends to dst the headers h with one more in front.
func (h Headers) Prepend(dst []byte, key string, value []byte) Headers {
	count, at := varint(h, 0)
	dst = binary.AppendVarint(dst, count+1)
	dst = append(binary.AppendVarint(dst, int64(len(key))), key...)
	return append(appendField(dst, value), h[max(at, 0):]...)
}

// CutFirst undoes Prepend. If the first header has the given key, it returns
// that header's value and appends the other headers to dst.
func (h Headers) CutFirst(dst []byte, key string) (value []byte, others Headers, found bool) {
	count, at := varint(h, 0)
	first, at := field(h, at)
	if value, at = field(h, at); at < 0 || string(first) != key {
		return nil, h, false
	}
	if count > 1 {
		others = append(binary.AppendVarint(dst, count-1), h[at:]...)
	}
	return value, others, true
}

// each visits the headers, and reports whether they are well formed.
func (h Headers) each(visit func(key, value []byte)) bool {
	count, at := varint(h, 0)
	for ; at >= 0 && count > 0; count-- {
		var key, value []byte
		key, at = field(h, at)
		if value, at = field(h, at); at >= 0 {
			visit(key, value)
		}
	}
	return count == 0 && at == len(h)
}
