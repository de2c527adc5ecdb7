package secure

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"os"
	"slices"
	"sync"

	"github.com/penstock-go/penstock/internal/props"
)

// A source is a property that holds some bytes, or names the file that does.
type source struct {
	props.Value
	isFile bool
}

func (s source) read() ([]byte, error) {
	if !s.isFile {
		return []byte(s.Text), nil
	}
	content, err := os.ReadFile(s.Text)
	if path, ok := errors.AsType[*fs.PathError](err); ok { // a key may have been given for its file's name
		err = fmt.Errorf("read the file that %s names: %w", s.Quoted(), path.Err)
	}
	return content, err
}

// watched is a value that is made from files, and made again when they change.
// It goes by their contents, as times don't show every way of replacing a file.
type watched[T any] struct {
	from  []source
	parse func([][]byte) (T, error)
	log   *slog.Logger

	mu       sync.Mutex
	contents [][]byte // as last read, good or not
	value    T        // from the last that were good
}

// watch makes the first value, or records a fault and returns nil.
func watch[T any](from []source, log *slog.Logger, parse func([][]byte) (T, error)) *watched[T] {
	w := &watched[T]{from: from, parse: parse, log: log}
	if at, err := w.refresh(); err != nil {
		at.Faultf("%w", err)
		return nil
	}
	return w
}

// get returns the latest good value, so a file that is half written does no harm.
func (w *watched[T]) get() T {
	w.mu.Lock()
	defer w.mu.Unlock()
	if at, err := w.refresh(); err != nil {
		w.log.Warn("a changed file can't be used, so its last good contents stay in use", "property", at.Name, "error", err)
	}
	return w.value
}

// refresh returns an error only for contents that it has not seen just before.
func (w *watched[T]) refresh() (at source, err error) {
	at = w.from[0]
	contents := make([][]byte, len(w.from))
	for i, s := range w.from {
		if contents[i], err = s.read(); err != nil {
			at = s
			break
		}
	}
	if slices.EqualFunc(contents, w.contents, bytes.Equal) {
		return at, nil
	}
	if w.contents = contents; err != nil {
		return at, err
	}
	value, err := w.parse(contents)
	if err == nil {
		w.value = value
	}
	return at, err
}
