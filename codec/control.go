package codec

import (
	"bytes"

	"github.com/vmihailenco/msgpack/v5"
)

// Op names a control message.
type Op string

// What a client asks. The relay answers each request that has an ID with OpReply.
const (
	OpConnect      Op = "connect"
	OpJoin         Op = "join"
	OpLeave        Op = "leave"
	OpList         Op = "list"
	OpSetRoom      Op = "set_room"
	OpSetMember    Op = "set_member"
	OpConfigure    Op = "configure"
	OpKick         Op = "kick"
	OpSetHost      Op = "set_host"
	OpSubscribe    Op = "subscribe"
	OpUnsubscribe  Op = "unsubscribe"
	OpDeleteState  Op = "delete_state"
	OpDeleteStates Op = "delete_states"
	OpGiveState    Op = "give_state"
	OpClaimState   Op = "claim_state"
	OpCarryOn      Op = "carry_on"
	OpResendState  Op = "resend_state"
)

// What a relay tells.
const (
	OpReply         Op = "reply"
	OpRedirect      Op = "redirect"
	OpNotice        Op = "notice"
	OpJoined        Op = "joined"
	OpSynced        Op = "synced"
	OpLeft          Op = "left"
	OpMemberJoined  Op = "member_joined"
	OpMemberLeft    Op = "member_left"
	OpMemberAway    Op = "member_away"
	OpMemberBack    Op = "member_back"
	OpMemberChanged Op = "member_changed"
	OpRoomChanged   Op = "room_changed"
	OpHostChanged   Op = "host_changed"
	OpMoved         Op = "moved"
	OpCarriedOn     Op = "carried_on"
	OpRewrite       Op = "rewrite"
)

// Control is any control message: a MessagePack map whose unknown keys are ignored.
// docs/protocol.md lists the fields that each [Op] uses.
type Control struct {
	Op      Op     `msgpack:"op"`
	ID      uint32 `msgpack:"id,omitempty"`
	Reason  Reason `msgpack:"reason,omitempty"`
	Detail  string `msgpack:"detail,omitempty"`
	Game    string `msgpack:"game,omitempty"`
	Version string `msgpack:"version,omitempty"`
	Name    string `msgpack:"name,omitempty"`
	User    string `msgpack:"user,omitempty"`
	Token   string `msgpack:"token,omitempty"`
	Ticket  []byte `msgpack:"ticket,omitempty"`
	Data    []byte `msgpack:"data,omitempty"`
	// Features are feature bits, where there is no handshake to carry them.
	Features uint32 `msgpack:"features,omitempty"`

	Room     string       `msgpack:"room,omitempty"`
	Code     string       `msgpack:"code,omitempty"`
	Password string       `msgpack:"password,omitempty"`
	Seat     string       `msgpack:"seat,omitempty"`
	Rejoin   bool         `msgpack:"rejoin,omitempty"`
	How      JoinMode     `msgpack:"how,omitempty"`
	Options  *RoomOptions `msgpack:"options,omitempty"`
	Change   *RoomChange  `msgpack:"change,omitempty"`
	Info     *RoomInfo    `msgpack:"info,omitempty"`
	Rooms    []RoomInfo   `msgpack:"rooms,omitempty"`
	Filter   Properties   `msgpack:"filter,omitempty"`
	Cursor   string       `msgpack:"cursor,omitempty"`
	Limit    uint32       `msgpack:"limit,omitempty"`

	Member     MemberID   `msgpack:"member,omitempty"`
	Host       MemberID   `msgpack:"host,omitempty"`
	Away       bool       `msgpack:"away,omitempty"`
	Rejoined   bool       `msgpack:"rejoined,omitempty"`
	Ban        bool       `msgpack:"ban,omitempty"`
	Properties Properties `msgpack:"properties,omitempty"`
	Expect     Properties `msgpack:"expect,omitempty"`
	Groups     []Group    `msgpack:"groups,omitempty"`
	Origin     MemberID   `msgpack:"origin,omitempty"`
	Key        uint32     `msgpack:"key,omitempty"`
	Entries    []uint32   `msgpack:"entries,omitempty"` // an origin and a key for each
	TimeMicros uint64     `msgpack:"time_us,omitempty"`

	Limits    *Limits `msgpack:"limits,omitempty"`
	Address   string  `msgpack:"address,omitempty"`
	RelayKey  []byte  `msgpack:"relay_key,omitempty"`
	WebSocket string  `msgpack:"websocket,omitempty"`

	Pass           string `msgpack:"pass,omitempty"`
	Attempt        uint32 `msgpack:"attempt,omitempty"`
	Since          uint32 `msgpack:"since,omitempty"`
	DeadlineMillis uint64 `msgpack:"deadline_ms,omitempty"`
}

// Err returns the message's reason as an error, or nil if it has none.
func (c *Control) Err() error {
	if c.Reason == "" {
		return nil
	}
	return &Error{Reason: c.Reason, Detail: c.Detail}
}

// Run encodes the message as a run of one entry, held once.
func (c *Control) Run() *Run {
	encoded, err := Marshal(c)
	if err != nil {
		panic(err) // every field of Control can be encoded
	}
	r := NewRun(KindControl, 0)
	plumbing{}.AppendEncoded(r, encoded)
	return r
}

// Marshal encodes v as MessagePack, with structs as maps and integers at their shortest.
func Marshal(v any) ([]byte, error) {
	var out bytes.Buffer
	encoder := msgpack.GetEncoder()
	defer msgpack.PutEncoder(encoder)
	encoder.Reset(&out)
	encoder.UseCompactInts(true)
	encoder.SetSortMapKeys(true)
	err := encoder.Encode(v)
	return out.Bytes(), err
}
