// Package webhook tells a game's backend of rooms and members, in requests that are signed as
// Standard Webhooks specifies. docs/backend.md describes the events.
package webhook

import (
	"bytes"
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/rs/zerolog"
	standardwebhooks "github.com/standard-webhooks/standard-webhooks/libraries/go"
)

const (
	// The specification's bounds on a secret, in bytes.
	minSecret = 24
	maxSecret = 64

	requestsAtOnce = 16
	requestTimeout = 15 * time.Second
	// maxAnswer is how much of an answer is read, so that its connection can serve again.
	maxAnswer = 64 << 10
)

// Config says where the events go.
type Config struct {
	URL string // http or https. Only its host is ever logged
	// Secret is "whsec_" and then 24 to 64 random bytes in base64. To rotate, give two with a space between
	// them: each request is signed with both.
	Secret string
	Node   string          // named in each event, for a backend of several relays
	Logger *zerolog.Logger // no output. Its writer must not block

	transport http.RoundTripper // replaces the network
}

// check returns what is wrong with the settings, or nil. The error quotes neither the URL nor the secret.
func (c Config) check() error {
	_, err := c.signers()
	return errors.Join(c.checkURL(), err)
}

func (c Config) checkURL() error {
	target, err := url.Parse(c.URL)
	if err != nil || target.Hostname() == "" || target.Scheme != "http" && target.Scheme != "https" {
		return errors.New("a webhook's URL begins with https:// or http://, and names a host")
	}
	return nil
}

func (c Config) signers() (signers []*standardwebhooks.Webhook, _ error) {
	bad := fmt.Errorf(`a webhook's secret is whsec_ and then %d to %d bytes in base64 (make one with: echo "whsec_$(openssl rand -base64 32)")`, minSecret, maxSecret)
	for secret := range strings.FieldsSeq(c.Secret) {
		key, err := base64.StdEncoding.DecodeString(strings.TrimPrefix(secret, "whsec_"))
		if err != nil || len(key) < minSecret || len(key) > maxSecret {
			return nil, bad
		}
		signer, _ := standardwebhooks.NewWebhookRaw(key) // it refuses only an empty key
		signers = append(signers, signer)
	}
	if len(signers) == 0 {
		return nil, bad
	}
	return signers, nil
}

// Sender delivers the events of the hooks that [Sender.Hooks] returns. Its methods are safe for concurrent use.
type Sender struct {
	url, node string
	signers   []*standardwebhooks.Webhook
	client    *http.Client
	queue     *queue

	abort   context.CancelFunc
	sending sync.WaitGroup
}

// New starts a sender, which runs until [Sender.Close].
func New(config Config) (*Sender, error) {
	if err := config.check(); err != nil {
		return nil, err
	}
	s := &Sender{url: config.URL, node: config.Node, client: newClient(config.transport)}
	s.signers, _ = config.signers() // checked
	log := zerolog.Nop()
	if config.Logger != nil {
		target, _ := url.Parse(config.URL) // checked
		log = config.Logger.With().Str("host", target.Host).Logger()
	}
	s.queue = newQueue(log)
	ctx, abort := context.WithCancel(context.Background())
	s.abort = abort
	for range requestsAtOnce {
		s.sending.Go(func() {
			for line := range s.queue.ready {
				s.queue.settle(line, s.post(ctx, s.queue.first(line)))
			}
		})
	}
	return s, nil
}

func newClient(transport http.RoundTripper) *http.Client {
	if transport == nil {
		transport = &http.Transport{Proxy: http.ProxyFromEnvironment, MaxIdleConnsPerHost: requestsAtOnce, IdleConnTimeout: time.Minute}
	}
	// The specification counts a redirect as a failure.
	stay := func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }
	return &http.Client{Transport: transport, Timeout: requestTimeout, CheckRedirect: stay}
}

// answer is the outcome of one attempt.
type answer struct {
	status     int // 0 if there was none
	retryAfter time.Duration
	err        error // nil if the backend has the event
}

func (s *Sender) post(ctx context.Context, e *event) answer {
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, s.url, bytes.NewReader(e.body))
	if err != nil {
		return answer{err: errors.Unwrap(err)} // the outer error quotes the URL
	}
	s.sign(request.Header, e, time.Now())
	response, err := s.client.Do(request)
	if err != nil {
		return answer{err: errors.Unwrap(err)}
	}
	defer func() { _ = response.Body.Close() }()
	_, _ = io.CopyN(io.Discard, response.Body, maxAnswer) // only the status counts
	got := answer{status: response.StatusCode}
	if got.status/100 != 2 {
		seconds, _ := strconv.ParseUint(response.Header.Get("Retry-After"), 10, 16) // 0 for a date, and the most for more
		got.err, got.retryAfter = fmt.Errorf("the backend answered with status %d", got.status), time.Duration(seconds)*time.Second
	}
	return got
}

func (s *Sender) sign(header http.Header, e *event, now time.Time) {
	signatures := make([]string, len(s.signers))
	for i, signer := range s.signers {
		signatures[i], _ = signer.Sign(e.id, now, e.body) // an HMAC cannot fail
	}
	header.Set("Content-Type", "application/json")
	header.Set("User-Agent", "tickrelay")
	header.Set(standardwebhooks.HeaderWebhookID, e.id)
	header.Set(standardwebhooks.HeaderWebhookTimestamp, strconv.FormatInt(now.Unix(), 10))
	header.Set(standardwebhooks.HeaderWebhookSignature, strings.Join(signatures, " "))
}

// Stats count events since the sender started.
type Stats struct {
	Queued             int // now
	Delivered, Retries uint64
	Dropped            map[string]uint64 // by cause: "queue_full", "expired", "gone" or "shutdown"
}

// Stats returns the sender's figures.
func (s *Sender) Stats() Stats { return s.queue.stats() }

// Close gives each queued event one more attempt, until ctx ends, and drops the rest. Call it after the relay has stopped.
func (s *Sender) Close(ctx context.Context) {
	defer context.AfterFunc(ctx, s.abort)()
	s.queue.close()
	s.sending.Wait()
	s.abort()
	s.client.CloseIdleConnections()
}
