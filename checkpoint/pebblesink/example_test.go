package pebblesink_test

import (
	"context"
	"fmt"
	"log"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/penstock-go/penstock/checkpoint"
	"github.com/penstock-go/penstock/checkpoint/pebblesink"
	"github.com/penstock-go/penstock/processor"
)

func documents(store *pebble.DB) checkpoint.Sink[string, []byte] {
	db := pebblesink.New(store, []byte("penstock/"))
	return pebblesink.Batch(db, func(b *pebble.Batch, rs []processor.Record[string, []byte]) (err error) {
		for _, r := range rs {
			if key := []byte("doc/" + r.Key); r.Tombstone {
				err = b.Delete(key, nil)
			} else {
				err = b.Set(key, r.Value, nil)
			}
			if err != nil {
				return err
			}
		}
		return nil
	})
}

// A stream's Into takes the sink.
func ExampleBatch() {
	store, err := pebble.Open("", &pebble.Options{FS: vfs.NewMem()})
	if err != nil {
		log.Fatal(err)
	}
	defer store.Close()

	sink := documents(store)
	fmt.Println(sink.Database().Place(), sink.Check(context.Background()))
	// Output: pebble <nil>
}
