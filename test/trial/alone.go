//go:build linux

package main

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"sync"

	"github.com/tickrelay/tickrelay/codec"
)

// playAlone is a bot in a process of its own, which can be killed. It takes orders on standard input, and reports
// on standard output. If an earlier process has left a ticket in the file, it reclaims that seat.
func playAlone(address, ticketFile string) error {
	ticket, err := os.ReadFile(ticketFile)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	var writing sync.Mutex
	out := bufio.NewWriter(os.Stdout)
	b, err := startBot(context.Background(), address, string(ticket), func(events ...event) {
		writing.Lock()
		defer writing.Unlock()
		for _, e := range events {
			fmt.Fprintln(out, e)
		}
		out.Flush()
	})
	if err != nil {
		return err
	}
	orders := bufio.NewScanner(os.Stdin)
	for orders.Scan() {
		if orders.Text() == "play" {
			room := b.client.Room()
			b.expect(os.WriteFile(ticketFile, []byte(room.Seat), 0o600))
			if room.Host == room.Self {
				b.write(entryID{uint32(room.Self), keptKey}, []byte(firstRound), &codec.StateOptions{Keep: true})
			}
		}
		b.order(orders.Text())
	}
	return orders.Err()
}
