package main

import (
	"context"
	"errors"
	"sync/atomic"

	"github.com/tickrelay/tickrelay/client"
	"github.com/tickrelay/tickrelay/codec"
)

type udpPlayer struct{ *client.Client }

func connectIdle(ctx context.Context, address string) (player, error) {
	c, err := client.Dial(ctx, address, client.Config{})
	return udpPlayer{c}, err
}

func joinOverUDP(ctx context.Context, address string) (player, error) {
	c, err := client.Dial(ctx, address, client.Config{})
	if err != nil {
		return nil, err
	}
	if err := c.Join(client.JoinRequest{Room: roomName}).Wait(ctx); err != nil {
		return nil, errors.Join(err, c.Close())
	}
	return udpPlayer{c}, nil
}

func (p udpPlayer) send(ctx context.Context, data []byte) error {
	return p.Send(ctx, codec.Message{Data: data})
}

func (p udpPlayer) receive(ctx context.Context, messages *atomic.Int64) error {
	for {
		event, err := p.Next(ctx)
		if err != nil {
			return err
		}
		if event.Type == client.Message {
			messages.Add(1)
		}
	}
}
