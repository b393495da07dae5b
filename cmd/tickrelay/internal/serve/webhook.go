package serve

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/tickrelay/tickrelay/relay"
	"github.com/tickrelay/tickrelay/relay/webhook"
)

// lastWebhooksPatience is short, since after a save the players wait for the next relay.
const lastWebhooksPatience = 5 * time.Second

type webhookFlags struct {
	Webhook       string `placeholder:"URL" help:"Post an event there when a room is created or closes, and when a member joins or leaves."`
	WebhookSecret string `placeholder:"whsec_..." secret:"" help:"Secret that signs them, as Standard Webhooks specifies. To rotate it, give two with a space between."`
}

func (f *webhookFlags) check() error {
	switch {
	case (f.Webhook == "") != (f.WebhookSecret == ""):
		return errors.New("--webhook and --webhook-secret (or --webhook-secret-file) go together")
	case f.Webhook == "":
		return nil
	}
	trial, err := webhook.New(webhook.Config{URL: f.Webhook, Secret: f.WebhookSecret})
	if err != nil {
		return fmt.Errorf("--webhook and --webhook-secret: %w", err)
	}
	trial.Close(context.Background()) // it has nothing to send
	return nil
}

// attach adds a sender's hooks to the relay's. Without the flags it returns nil.
func (f *webhookFlags) attach(config *relay.Config) (*webhook.Sender, error) {
	if f.Webhook == "" {
		return nil, nil
	}
	sender, err := webhook.New(webhook.Config{URL: f.Webhook, Secret: f.WebhookSecret, Node: config.Node, Logger: config.Logger})
	if err == nil {
		config.Hooks = sender.Hooks(config.Hooks)
	}
	return sender, err
}

// sendLastWebhooks follows the relay's stop. sender may be nil.
func sendLastWebhooks(sender *webhook.Sender) {
	if sender != nil {
		ctx, cancel := context.WithTimeout(context.Background(), lastWebhooksPatience)
		defer cancel()
		sender.Close(ctx)
	}
}
