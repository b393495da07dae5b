package relay

import (
	"cmp"
	"crypto/sha256"
	"crypto/subtle"
	"net/netip"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/tickrelay/tickrelay/codec"
	"github.com/tickrelay/tickrelay/relay/internal/clusterlink"
)

const (
	defaultPage  = 50
	maxPage      = 200
	maxPageBytes = 48 << 10
	maxBans      = 256
)

var (
	errRoomNotAllowed = codec.Unauthorized.With("the client's token does not allow this room")
	errDraining       = codec.Draining.With("the relay is shutting down, and creates no rooms")
	errRoomExists     = codec.RoomExists.With("a room of this name exists")
	errUnknownName    = codec.RoomNotFound.With("no room has this name")
	errUnknownCode    = codec.RoomNotFound.With("no room has this code")
)

// directory finds rooms, and hands out their seats. Its lock is not on the path of packets.
type directory struct {
	mu       sync.Mutex
	games    map[string][]*Room // sorted by name
	byCode   map[string]*Room
	guesses  guesses
	creators creators

	cluster  clusterlink.Directory // nil for a single relay; set before it serves, and read without the lock
	creating map[creation]chan struct{}
}

// listing is the part of a room that belongs to the directory's lock.
type listing struct {
	info     codec.RoomInfo // Members counts reserved seats too
	emptyTTL time.Duration
	bans     []ban
	roster   []MemberInfo
	listed   bool
	creator  creator
	claim    clusterlink.Claim // nil outside a cluster; set before the room is listed, and read without the lock
}

// ban names a user, or else an address.
type ban struct {
	user   string
	prefix netip.Prefix
}

// applicant is a client's request for a seat.
type applicant struct {
	identity
	session *Session
	seated  *Room // where it is a member; nil if nowhere
	prefix  netip.Prefix
	request *codec.Control
	journey journey
}

// mayEnter applies the rooms that the connect hook allowed. An empty name stands for a random one.
func (who *identity) mayEnter(room string) bool {
	return who.rooms == nil || slices.ContainsFunc(who.rooms, func(pattern string) bool {
		prefix, wild := strings.CutSuffix(pattern, "*")
		return room != "" && pattern == room || wild && strings.HasPrefix(room, prefix)
	})
}

func (d *directory) init() { d.games, d.byCode = map[string][]*Room{}, map[string]*Room{} }

func (d *directory) count() int {
	d.mu.Lock()
	defer d.mu.Unlock()
	return len(d.byCode)
}

func (d *directory) deserted() bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	for _, r := range d.byCode {
		if r.info.Members > 0 {
			return false
		}
	}
	return true
}

func (d *directory) search(game, name string) (int, bool) {
	return slices.BinarySearchFunc(d.games[game], name, func(r *Room, name string) int { return strings.Compare(r.name, name) })
}

func (d *directory) named(game, name string) *Room {
	if i, found := d.search(game, name); found {
		return d.games[game][i]
	}
	return nil
}

// reserve takes a seat in the room that the applicant asks for. It returns neither a room nor an error
// if one should be created.
func (d *directory) reserve(now time.Duration, a *applicant) (*Room, error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.reserveLocked(now, a)
}

func (d *directory) reserveLocked(now time.Duration, a *applicant) (*Room, error) {
	r, err := d.find(now, a)
	if r == nil || err != nil {
		return nil, err
	}
	if err := d.checkDoor(now, r, a); err != nil {
		return nil, err
	}
	r.takeSeat()
	return r, nil
}

func (d *directory) find(now time.Duration, a *applicant) (*Room, error) {
	request := a.request
	switch named := d.named(a.game, request.Room); {
	case request.Code != "":
		if !d.guesses.open(now, a.prefix) {
			return nil, errGuessing
		}
		if r := d.byCode[normalizeCode(request.Code)]; r != nil && r.game == a.game {
			return r, nil
		}
		if d.cluster == nil { // or another node may have it
			d.guesses.fail(now, a.prefix)
		}
		return nil, errUnknownCode
	case request.How == codec.QuickMatch:
		return d.match(a), nil
	case request.How == codec.CreateNew && named != nil:
		return nil, errRoomExists
	case request.How == codec.CreateNew:
		return nil, nil
	case request.How != codec.JoinOrCreate && request.How != codec.JoinExisting || request.Room == "":
		return nil, codec.BadRequest.With("a join needs a room's name or code, or asks to create or to match")
	case named == nil && request.How == codec.JoinExisting:
		return nil, errUnknownName
	default:
		return named, nil
	}
}

// match returns the fullest room that fits, so that games start sooner.
func (d *directory) match(a *applicant) (best *Room) {
	if d.cluster != nil && a.session.server.Draining() {
		return nil // strangers would keep its rooms from ending, and other nodes can take them
	}
	for _, r := range d.games[a.game] {
		if r != a.seated && (best == nil || r.info.Members > best.info.Members) && a.wants(&r.info) && r.visibleTo(&a.identity, a.request.Filter) && !r.bars(a) {
			best = r
		}
	}
	return best
}

// wants reports whether a room is open to a quick match, and of the size that it asks for.
func (a *applicant) wants(info *codec.RoomInfo) bool {
	options := a.request.Options
	return info.Members < info.Capacity && !info.Locked && !info.HasPassword &&
		(options == nil || options.Capacity == 0 || options.Capacity == info.Capacity)
}

func (r *Room) takesVersion(version string) bool {
	return r.version == version || r.permanent && r.version == ""
}

func (r *Room) visibleTo(who *identity, filter codec.Properties) bool {
	return !r.info.Hidden && r.takesVersion(who.version) && r.info.Properties.Matches(filter) && who.mayEnter(r.name) && r.held()
}

func (r *Room) bars(a *applicant) bool {
	return a.user != "" && slices.Contains(r.bans, ban{user: a.user}) || slices.Contains(r.bans, ban{prefix: a.prefix})
}

func (d *directory) checkDoor(now time.Duration, r *Room, a *applicant) error {
	switch {
	case r == a.seated:
		return codec.AlreadyInRoom.With("the client is a member of this room")
	case !a.mayEnter(r.name):
		return errRoomNotAllowed
	case !r.held():
		return errUnclaimed
	case !r.takesVersion(a.version):
		return codec.WrongGameVersion.With("the room runs version %q of the game, and this client %q", r.version, a.version)
	case r.bars(a):
		return codec.Banned.With("the client is banned from this room")
	}
	if r.info.HasPassword {
		if !d.guesses.open(now, a.prefix) {
			return errGuessing
		}
		if given := sha256.Sum256([]byte(a.request.Password)); subtle.ConstantTimeCompare(given[:], r.password[:]) != 1 {
			d.guesses.fail(now, a.prefix)
			return codec.WrongPassword
		}
	}
	switch {
	case r.info.Locked:
		return codec.RoomLocked
	case r.info.Members >= r.info.Capacity:
		return codec.RoomFull.With("all %d seats are taken", r.info.Capacity)
	}
	return nil
}

// open lists a new room, with a seat for the applicant if there is one. If a room that suits the applicant
// has appeared meanwhile, it gets a seat there instead.
func (d *directory) open(now time.Duration, r *Room, a *applicant) (*Room, error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if a != nil {
		if other, err := d.reserveLocked(now, a); other != nil || err != nil {
			return other, err
		}
	}
	s := r.server
	i, taken := d.search(r.game, r.name)
	switch {
	case taken:
		return nil, errRoomExists
	case s.Draining():
		return nil, errDraining
	case len(d.byCode) >= s.config.MaxRooms:
		return nil, codec.RoomLimit.With("the relay has its limit of %d rooms", s.config.MaxRooms)
	}
	if a != nil {
		r.creator = creator{a.session.id, a.prefix}
		if err := d.creators.add(r.creator, &s.config); err != nil {
			return nil, err
		}
	}
	for r.info.Code == "" || d.byCode[r.info.Code] != nil {
		r.info.Code = newCode(s.random)
	}
	r.place(now)
	d.games[r.game], d.byCode[r.info.Code], r.listed = slices.Insert(d.games[r.game], i, r), r, true
	if a != nil {
		r.takeSeat()
	}
	return r, nil
}

// remove unlists the room, unless it should be empty and is not. It reports whether the room is unlisted.
func (d *directory) remove(r *Room, onlyIfEmpty bool) bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	if r.listed && (!onlyIfEmpty || r.info.Members == 0) {
		i, _ := d.search(r.game, r.name)
		if d.games[r.game] = slices.Delete(d.games[r.game], i, i+1); len(d.games[r.game]) == 0 {
			delete(d.games, r.game)
		}
		delete(d.byCode, r.info.Code)
		d.creators.remove(r.creator)
		r.listed = false
		if r.claim != nil {
			r.claim.Release()
		}
	}
	return !r.listed
}

// page is the answer to a request for a listing.
type page struct {
	rooms       []codec.RoomInfo
	cursor      string // of the next page, once there may be one
	limit, size int
}

func newPage(request *codec.Control) page {
	return page{limit: cmp.Or(int(min(request.Limit, maxPage)), defaultPage)}
}

// add reports whether the room fitted.
func (p *page) add(info codec.RoomInfo) bool {
	if p.cursor != "" || len(p.rooms) == p.limit || p.size > maxPageBytes {
		p.cursor = p.rooms[len(p.rooms)-1].Name
		return false
	}
	info.Code = "" // a code is an invitation
	p.rooms, p.size = append(p.rooms, info), p.size+160+len(info.Name)
	for key, value := range info.Properties {
		p.size += len(key) + len(value) + 6
	}
	return true
}

// list returns a page of rooms after the request's cursor, and the cursor of the next page if there may be one.
func (d *directory) list(who *identity, request *codec.Control) (rooms []codec.RoomInfo, cursor string) {
	p := newPage(request)
	d.mu.Lock()
	defer d.mu.Unlock()
	start, _ := d.search(who.game, request.Cursor+"\x00")
	for _, r := range d.games[who.game][start:] {
		if r.visibleTo(who, request.Filter) && !p.add(r.info) {
			break
		}
	}
	return p.rooms, p.cursor
}

func (d *directory) forgetGuesses(now time.Duration) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.guesses.forget(now)
}
