package statedb

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path/filepath"
	"strconv"

	"github.com/cockroachdb/pebble/v2/vfs"
)

// dirVersion is the version of a state directory's format, database included.
const dirVersion = 1

// maxSlots is how many processes of one app can share a state directory.
const maxSlots = 256

type fsKey struct{}

// WithFS returns a context under which state is kept in fs, for tests.
func WithFS(ctx context.Context, fs vfs.FS) context.Context {
	return context.WithValue(ctx, fsKey{}, fs)
}

// Dir is one process's slot in an app's state directory.
type Dir struct {
	fs       vfs.FS
	path     string
	lock     io.Closer
	identity identity
}

// identity is what lets a restarted process clear up after its earlier self.
type identity struct {
	Version  int    `json:"version"`
	Instance string `json:"instance"`
	Producer string `json:"producer"`
}

// Lock takes the first slot under root that no other process has.
func Lock(ctx context.Context, root string) (*Dir, error) {
	d := &Dir{fs: vfs.Default}
	if injected, ok := ctx.Value(fsKey{}).(vfs.FS); ok {
		d.fs = injected
	}
	if err := d.takeSlot(root); err != nil {
		return nil, fmt.Errorf("state directory %s: %w; set Config.StateDir to a place that can be written", root, err)
	}
	if err := d.identify(); err != nil {
		return nil, errors.Join(fmt.Errorf("state directory %s: %w", d.path, err), d.Unlock())
	}
	return d, nil
}

func (d *Dir) takeSlot(root string) (err error) {
	if root, err = filepath.Abs(root); err != nil { // within a process, locks go by name
		return err
	}
	for slot := range maxSlots {
		d.path = d.fs.PathJoin(root, strconv.Itoa(slot))
		if err := d.fs.MkdirAll(d.path, 0o700); err != nil {
			return err
		}
		d.lock, err = d.fs.Lock(d.fs.PathJoin(d.path, "lock"))
		if _, unusable := errors.AsType[*fs.PathError](err); err == nil || unusable {
			return err
		}
	}
	return fmt.Errorf("all %d slots are locked: %w", maxSlots, err)
}

func (d *Dir) identify() error {
	f, err := d.fs.Open(d.fs.PathJoin(d.path, "identity.json"))
	if err == nil {
		err = errors.Join(json.NewDecoder(f).Decode(&d.identity), f.Close())
	}
	switch {
	case d.identity.Version > dirVersion:
		return fmt.Errorf("it has format %d, and this release reads up to %d: upgrade Penstock, or delete the directory", d.identity.Version, dirVersion)
	case err == nil && d.identity.Instance != "" && d.identity.Producer != "":
		return nil
	}
	// A new identity is always safe. It only costs the wait for the old one to time out.
	d.identity = identity{Version: dirVersion, Instance: rand.Text()[:26]}
	_, err = d.RenewProducer()
	return err
}

// Instance returns the id of whoever has this slot.
func (d *Dir) Instance() string { return d.identity.Instance }

// Producer returns the end of the instance's transactional id.
func (d *Dir) Producer() string { return d.identity.Producer }

// RenewProducer stores and returns a new value for Producer.
func (d *Dir) RenewProducer() (string, error) {
	d.identity.Producer = rand.Text()[:8]
	name := d.fs.PathJoin(d.path, "identity.json")
	f, err := d.fs.Create(name+".new", vfs.WriteCategoryUnspecified)
	if err == nil {
		err = errors.Join(json.NewEncoder(f).Encode(d.identity), f.Sync(), f.Close())
	}
	if err == nil {
		err = d.fs.Rename(name+".new", name)
	}
	if err != nil {
		return "", fmt.Errorf("store the instance's identity: %w", err)
	}
	return d.identity.Producer, nil
}

// Unlock gives the slot up.
func (d *Dir) Unlock() error { return d.lock.Close() }
