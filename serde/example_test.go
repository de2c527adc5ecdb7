package serde_test

import (
	"fmt"

	"github.com/penstock-go/penstock/serde"
)

func ExampleCodec() {
	b, _ := serde.Int64.Append(nil, 258)
	fmt.Printf("% x\n", b)

	_, err := serde.Int32.Decode(b)
	fmt.Println(err)
	// Output:
	// 00 00 00 00 00 00 01 02
	// decode int32: expected length 4, found 8
}

func ExampleJSON() {
	type Payment struct {
		Cents int64 `json:"cents"`
	}
	codec := serde.JSON[Payment]()

	b, _ := codec.Append(nil, Payment{Cents: 1250})
	fmt.Println(string(b))

	_, err := codec.Decode([]byte(`{"cents":"12.50"}`))
	fmt.Println(err)
	// Output:
	// {"cents":1250}
	// decode JSON into serde_test.Payment: expected int64, found a string in /cents at byte 9
}

func ExampleFor() {
	type Basket struct{ Items map[string]int }
	codec, err := serde.For[Basket]()
	if err != nil {
		panic(err)
	}
	b, _ := codec.Append(nil, Basket{Items: map[string]int{"tea": 2}})
	fmt.Println(codec.Decode(b))

	type Event struct{ Detail any }
	_, err = serde.For[Event]()
	fmt.Println(err)
	// Output:
	// {map[tea:2]} <nil>
	// no default codec for serde_test.Event: serde_test.Event.Detail is of kind interface, which can't be stored; give the type a codec with WithCodecs
}

func ExampleID() {
	fmt.Println(serde.ID(serde.Int64), serde.ID(serde.JSON[[]string]()))
	// Output: int64 json
}
