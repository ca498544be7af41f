package client_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"time"

	"github.com/usherq/usher/client"
)

func ExampleClient_Submit() {
	ctx := context.Background()
	usher := client.New(client.Options{Addr: os.Getenv("USHER_ADDR"), Token: os.Getenv("USHER_TOKEN")})

	// With a key of its own, even a program that is run again gets the same request.
	lab := client.Submission{Template: "lab", Inputs: map[string]any{"size": 3}, TTL: time.Hour, IdempotencyKey: "build-1041"}
	first, err := usher.Submit(ctx, lab)
	if err != nil {
		log.Fatal(err)
	}
	second, err := usher.Submit(ctx, lab)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(first.State, first.Inputs["size"], first.ID == second.ID)
	// Output: waiting 3 true
}

func ExampleClient_Follow() {
	ctx := context.Background()
	usher := client.New(client.Options{Addr: os.Getenv("USHER_ADDR"), Token: os.Getenv("USHER_TOKEN")})

	r, err := usher.Submit(ctx, client.Submission{Template: "lab"})
	if err != nil {
		log.Fatal(err)
	}
	if _, err := usher.Release(ctx, r.ID); err != nil {
		log.Fatal(err)
	}
	for event, err := range usher.Follow(ctx, r.ID, "") {
		if err != nil {
			log.Fatal(err)
		}
		fmt.Println(event.Type)
	}
	// Output:
	// waiting
	// stopping
	// released
}

func ExampleClient_List() {
	ctx := context.Background()
	usher := client.New(client.Options{Addr: os.Getenv("USHER_ADDR"), Token: os.Getenv("USHER_TOKEN")})

	sweep, err := usher.Submit(ctx, client.Submission{Template: "lab", Each: []map[string]any{{"size": 2}, {"size": 4}}})
	if err != nil {
		log.Fatal(err)
	}
	for member, err := range usher.List(ctx, client.Filter{Parent: sweep.ID}) {
		if err != nil {
			log.Fatal(err)
		}
		fmt.Println(member.Index, member.Inputs["size"])
	}
	// Output:
	// 0 2
	// 1 4
}

func ExampleError() {
	usher := client.New(client.Options{Addr: os.Getenv("USHER_ADDR"), Token: os.Getenv("USHER_TOKEN")})

	_, err := usher.Claim(context.Background(), client.Submission{Template: "lab", Priority: 500})
	if refusal, ok := errors.AsType[*client.Error](err); ok {
		fmt.Println(errors.Is(err, client.ErrInvalid), refusal.Fields["priority"])
	}
	// Output: true expected a whole number from 1 to 100, not 500
}
