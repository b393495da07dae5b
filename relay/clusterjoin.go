package relay

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/tickrelay/tickrelay/codec"
	"github.com/tickrelay/tickrelay/relay/internal/clusterlink"
)

const (
	ticketLabel = "tickrelay-cluster:"
	// maxHops leaves one of the four redirects that a client follows to the program's own hooks.
	maxHops = 3
)

var errUnclaimed = codec.TryAgain.With("this node cannot prove to the cluster that the room is its own, and admits nobody to it for now")

// journey is what a redirect's ticket says of a join. It is not authenticated: with a forged one, a
// client only chooses the node on which its new room opens.
type journey struct {
	hops   byte
	placed bool // it was sent here to create its room
}

// journeys holds the ticket from a session's connect request until its first join.
var journeys Slot[journey]

func parseTicket(ticket []byte) journey {
	if rest, ours := bytes.CutPrefix(ticket, []byte(ticketLabel)); ours && len(rest) >= 2 {
		return journey{hops: rest[0], placed: rest[1] == 1}
	}
	return journey{}
}

func (s *Session) takeJourney() journey {
	arrived := journeys.Get(s)
	if arrived != (journey{}) {
		journeys.Set(s, journey{})
	}
	return arrived
}

// onward returns the redirect to the node.
func (j journey) onward(to *clusterlink.Node, toCreate bool) error {
	if j.hops >= maxHops {
		return codec.TryAgain.With("the room kept moving between nodes")
	}
	ticket := append([]byte(ticketLabel), j.hops+1, 0)
	if toCreate {
		ticket[len(ticket)-1] = 1
	}
	return &Redirect{Address: to.Address, WebSocket: to.WebSocket, Ticket: ticket}
}

// seek looks on other nodes for a room that this one could not offer, for the reason missed. It returns
// a redirect or a refusal, or nil if a room should be created.
func (s *Server) seek(ctx context.Context, a *applicant, missed error) error {
	var node *clusterlink.Node
	var err error
	cluster, request := s.directory.cluster, a.request
	switch {
	case errors.Is(missed, errUnknownCode):
		node, err = s.seekCode(ctx, a)
	case request.Code != "" || missed != nil && !errors.Is(missed, errUnknownName) && !errors.Is(missed, errUnclaimed):
	case request.How == codec.QuickMatch:
		if !a.journey.placed && a.journey.hops < maxHops-1 {
			node = cluster.Match(a.game, func(r *clusterlink.Room) bool { return a.wants(&r.Info) && a.sees(r, request.Filter) })
		}
	case request.Room != "":
		if node, err = cluster.FindName(ctx, a.game, request.Room); node != nil && request.How == codec.CreateNew {
			return errRoomExists
		}
	}
	switch {
	case err != nil:
		return err
	case node != nil:
		return a.journey.onward(node, false)
	}
	return missed
}

// seekCode judges the guess after the lookup, so that guesses made at once cannot all pass the limit.
func (s *Server) seekCode(ctx context.Context, a *applicant) (node *clusterlink.Node, err error) {
	d := &s.directory
	code := normalizeCode(a.request.Code)
	if len(code) == codeLength {
		node, err = d.cluster.FindCode(ctx, a.game, code)
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	if !d.guesses.open(s.now(), a.prefix) {
		return nil, errGuessing
	}
	if err != nil {
		d.guesses.failOnce(s.now(), a.prefix, code)
	} else if node == nil {
		d.guesses.fail(s.now(), a.prefix)
	}
	return node, err
}

// placeRoom returns nil if this node should create the applicant's room.
func (s *Server) placeRoom(ctx context.Context, a *applicant, spec *RoomSpec) error {
	placement := clusterlink.Placement{Game: a.game, Name: spec.Name, Placed: a.journey.placed || a.journey.hops >= maxHops}
	if a.request.How == codec.QuickMatch {
		placement.Match = fmt.Sprintf("%q %d %q", a.version, spec.Options.Capacity, a.request.Filter)
	}
	node, err := s.directory.cluster.Place(ctx, placement)
	if node != nil {
		return a.journey.onward(node, true)
	}
	return err
}

// creation is what two requests have in common if one room may serve both.
type creation struct {
	game, name string // no name for a quick match
}

// awaitTurn lets one request at a time create a room, so that the others find it instead of its claim.
func (d *directory) awaitTurn(ctx context.Context, what creation) (done func(), err error) {
	for {
		d.mu.Lock()
		turn, taken := d.creating[what]
		if !taken {
			turn = make(chan struct{})
			d.creating[what] = turn
		}
		d.mu.Unlock()
		if !taken {
			return func() {
				d.mu.Lock()
				defer d.mu.Unlock()
				delete(d.creating, what)
				close(turn)
			}, nil
		}
		select {
		case <-turn:
		case <-ctx.Done():
			return nil, codec.TryAgain.With("the cluster's directory is slow")
		}
	}
}

// openRoom is [directory.open], after claiming the name and a code if the relay is in a cluster.
func (s *Server) openRoom(ctx context.Context, r *Room, a *applicant) (*Room, error) {
	d := &s.directory
	if d.cluster == nil {
		return d.open(s.now(), r, a)
	}
	what := creation{r.game, r.name}
	if a != nil && a.request.How == codec.QuickMatch {
		what.name = ""
	}
	done, err := d.awaitTurn(ctx, what)
	if err != nil {
		return nil, err
	}
	defer done()
	if a != nil {
		if other, err := d.reserve(s.now(), a); other != nil || err != nil {
			return other, err
		}
	}
	if s.Room(r.game, r.name) != nil {
		return nil, errRoomExists
	}
	switch holder, err := s.claim(ctx, r); {
	case err != nil:
		return nil, err
	case holder != nil && a != nil && a.request.How == codec.JoinOrCreate && a.request.Room == r.name:
		return nil, a.journey.onward(holder, false)
	case holder != nil:
		return nil, errRoomExists
	}
	opened, err := d.open(s.now(), r, a)
	if opened != r {
		r.claim.Release()
	}
	return opened, err
}

func (s *Server) claim(ctx context.Context, r *Room) (holder *clusterlink.Node, err error) {
	for err = clusterlink.ErrCodeTaken; errors.Is(err, clusterlink.ErrCodeTaken); {
		r.info.Code = newCode(s.random)
		r.claim, holder, err = s.directory.cluster.Claim(ctx, r.summary(), r.describe)
	}
	return holder, err
}

// listCluster adds other nodes' rooms to a page of this node's. That may scan many, so it leaves the
// worker; but it changes nothing, so the session's later requests need not wait as they do for a hook.
func (s *Session) listCluster(request *codec.Control, own []codec.RoomInfo, ownCursor string) error {
	server, who := s.server, s.identity
	if server.blockingHooks.Add(1) > maxBlockingHooks {
		server.blockingHooks.Add(-1)
		return codec.TryAgain.With("the relay is busy")
	}
	server.spawn(func() {
		defer server.blockingHooks.Add(-1)
		p := newPage(request)
		addOwn := func(before func(name string) bool) {
			for ; len(own) > 0 && before(own[0].Name); own = own[1:] {
				if p.add(own[0]) && own[0].Name == ownCursor {
					p.cursor = ownCursor // this node has more, which may come before any other's
				}
			}
		}
		err := server.directory.cluster.Visit(who.game, request.Cursor, func(r *clusterlink.Room) bool {
			addOwn(func(name string) bool { return name <= r.Info.Name })
			listed := len(p.rooms) > 0 && p.rooms[len(p.rooms)-1].Name == r.Info.Name
			return p.cursor == "" && (listed || !who.sees(r, request.Filter) || p.add(r.Info))
		})
		addOwn(func(string) bool { return true })
		s.post(func(now time.Duration) {
			if err != nil {
				s.answer(now, request, err)
				return
			}
			s.tell(now, &codec.Control{Op: codec.OpReply, ID: request.ID, Rooms: p.rooms, Cursor: p.cursor}, 0)
		})
	})
	return nil
}
