class_name TickrelayPeer
extends MultiplayerPeerExtension
## A [MultiplayerPeer] that hosts and joins through a tickrelay relay, by a code.
##
## It takes the place of [ENetMultiplayerPeer], needs no forwarded port, and works in web exports.
## [codeblock]
## var peer := TickrelayPeer.new()
## peer.hosting.connect(func(code: String) -> void: print(code))
## peer.create_server("wss://relay.example/play")  # or create_client(url, code)
## multiplayer.multiplayer_peer = peer
## [/codeblock]

## The relay has made the room. Guests join with this code.
signal hosting(code: String)
## The relay or the host has refused or ended the connection. It comes just before
## [signal MultiplayerAPI.connection_failed] or [signal MultiplayerAPI.server_disconnected].
signal closed(reason: String, detail: String)
## The relay has something to say, such as [code]draining[/code] or an operator's announcement.
signal notice(reason: String, detail: String)

## The relay's modes.
enum _Mode { UNRELIABLE, SEQUENCED, RELIABLE, ORDERED }
## The elements of a message's event.
enum _Element { KIND, SENDER, CHANNEL, MODE, TICK, DATA }

const _Fields := preload("fields.gd")
const _Session := preload("session.gd")

const _MESSAGE_KIND := 1
const _TO_LISTED_MEMBERS := 4
const _MAX_TARGETS := 256
const _MAX_CHANNEL := 255
const _MAX_PACKET_SIZE := 1 << 20
const _MAX_PEER_ID := (1 << 31) - 1
## Bounds what waits for a game that polls, and reads no packets.
const _MAX_UNREAD_BYTES := 64 << 20
const _PACKET_COST := 256
## How long a guest waits for its host to accept it.
const _ACCEPT_MSEC := 30_000
## The member's property that holds a guest's peer ID.
const _ID_PROPERTY := "godot_peer"

## The name that the relay's operator sees.
var player_name := ""
## Set by the host, and given by each guest.
var password := ""
## For a relay that asks its users to sign in.
var token := ""
## Lets [member token] go to a [code]ws://[/code] address, where anyone on the path could take it.
var allow_unpinned_token := false
## Peers of different games never meet.
var game := "godot"
## A guest of another version than its host's is refused.
var version := ""
## The name of the room to create, for a token that allows only some. The default is random.
var room := ""
## The silence after which a peer of the host's room counts as gone; 0 for the relay's, 30 s.
var seat_timeout_millis := 0
## For a relay whose certificate has an authority of its own. Web exports ignore it.
var tls_options: TLSOptions

## The room's code, from [signal hosting] or from the connection on.
var code := ""
## The arguments of the last [signal closed].
var close_reason := ""
var close_detail := ""

var _session: _Session
var _status := CONNECTION_DISCONNECTED
var _unique_id := 0
var _max_clients := 0
var _is_refusing := false
var _opening_request := 0
var _accept_by := 0
var _target := 0
var _mode := TRANSFER_MODE_RELIABLE
var _channel := 0

var _peer_of_member := {}
var _member_of_peer := {}
var _user_of_peer := {}
## The relay's events, and a host's own disconnections, that wait for a poll.
var _events := []
var _packets: Array[_Packet] = []
var _next_packet := 0
var _unread_bytes := 0


func _notification(what: int) -> void:
	# A game may drop its peer without closing it.
	if what == NOTIFICATION_PREDELETE and _session:
		_session.close()


## Hosts a game. As with ENet, the peer is connected at once; [signal hosting] brings the code.
func create_server(relay_url: String, max_clients: int = 32) -> Error:
	if max_clients < 1:
		push_error("tickrelay: max_clients must be at least 1")
		return ERR_INVALID_PARAMETER
	var options := {"hidden": true, "pinned_host": true, "seat_timeout_ms": seat_timeout_millis}
	var error := _open(relay_url, {"how": "create", "room": room, "options": options})
	if error == OK:
		_max_clients = max_clients
		_unique_id = TARGET_PEER_SERVER
		_status = CONNECTION_CONNECTED
	return error


## Joins the game that has this code. Its case, spaces and dashes do not matter.
func create_client(relay_url: String, join_code: String) -> Error:
	if join_code.strip_edges().is_empty():
		push_error("tickrelay: the code is empty")
		return ERR_INVALID_PARAMETER
	var id := generate_unique_id()
	var join := {"code": join_code.strip_edges(), "properties": {_ID_PROPERTY: str(id)}}
	var error := _open(relay_url, join)
	if error == OK:
		_unique_id = id
		_status = CONNECTION_CONNECTING
	return error


## Returns the user whom the relay has signed in as that guest, or "". Only the host knows.
func get_peer_user(id: int) -> String:
	return _user_of_peer.get(id, "")


func _open(relay_url: String, join: Dictionary) -> Error:
	var url := relay_url.strip_edges()
	var allows_plain_url := token.is_empty() or allow_unpinned_token
	if _session:
		push_error("tickrelay: the peer is in use; close it first")
		return ERR_ALREADY_IN_USE
	if not url.begins_with("wss://") and not url.begins_with("ws://"):
		push_error('tickrelay: the address must begin with wss:// or ws://, unlike "%s"' % url)
		return ERR_INVALID_PARAMETER
	if not url.begins_with("wss://") and not allows_plain_url:
		push_error("tickrelay: a token goes only over wss://, unless allow_unpinned_token is set")
		return ERR_UNAUTHORIZED
	join["password"] = password
	var hello := {"name": player_name, "game": game, "version": version, "token": token}
	_session = _Session.new(url, tls_options, allows_plain_url, hello, join)
	close_reason = ""
	close_detail = ""
	return OK


func _close() -> void:
	if _session:
		_session.close()
	_session = null
	_status = CONNECTION_DISCONNECTED
	_unique_id = 0
	_accept_by = 0
	_is_refusing = false
	code = ""
	_peer_of_member.clear()
	_member_of_peer.clear()
	_user_of_peer.clear()
	_events = []
	_packets.clear()
	_next_packet = 0
	_unread_bytes = 0


func _fail(reason: String, detail: String) -> void:
	var had_host := _status == CONNECTION_CONNECTED and not _is_server()
	close_reason = reason
	close_detail = detail
	var session := _session
	if had_host:
		peer_disconnected.emit(TARGET_PEER_SERVER)
	if session == _session:
		_close()
	closed.emit(reason, detail)


func _poll() -> void:
	var session := _session
	if not session:
		return
	_events.append_array(session.poll())
	var packets_before := _packets.size()
	var handled := 0
	# A signal's handler may close the peer, or begin another game with it.
	while session == _session and handled < _events.size():
		var event: Variant = _events[handled]
		if _packets.size() > packets_before and _is_departure(event):
			break  # Godot reads a leaver's last packets only while it is connected
		handled += 1
		if event is Array:
			_take_message(event)
		else:
			_take_control(event)
	if session != _session:
		return
	_events = _events.slice(handled)
	if _unread_bytes > _MAX_UNREAD_BYTES:
		_fail("too_slow", "the game does not read its packets")
	elif _status == CONNECTION_CONNECTING and _accept_by and Time.get_ticks_msec() > _accept_by:
		_fail("timeout", "the host does not answer")


static func _is_departure(event: Variant) -> bool:
	return event is Dictionary and _Fields.text(event, "op") in ["member_left", "left", "closed"]


func _take_control(event: Dictionary) -> void:
	var reason := _Fields.text(event, "reason")
	var detail := _Fields.text(event, "detail")
	match _Fields.text(event, "op"):
		"joined":
			_enter(event)
		"reply":
			_take_reply(_Fields.number(event, "id"), reason, detail)
		"member_joined":
			if _is_server():
				_admit(event)
		"member_left":
			var id: int = _peer_of_member.get(_Fields.number(event, "member"), 0)
			if _is_server() and _forget(id):
				peer_disconnected.emit(id)
		"peer_dismissed":
			peer_disconnected.emit(_Fields.number(event, "peer"))
		"notice":
			notice.emit(reason, detail)
		"left", "closed":
			_fail(reason, detail)


func _enter(joined: Dictionary) -> void:
	var info := _Fields.map(joined, "info")
	code = _Fields.text(info, "code")
	if not info.get("pinned_host"):
		_fail("unsupported", "the room has no pinned host: it is no Godot game, or the relay is old")
	elif _is_server():
		var capacity := mini(_Fields.number(info, "capacity"), _max_clients + 1)
		var change := {"capacity": capacity, "locked": _is_refusing}
		_opening_request = _session.request("configure", {"change": change})
	else:
		_remember(_Fields.number(joined, "host"), TARGET_PEER_SERVER)
		_accept_by = Time.get_ticks_msec() + _ACCEPT_MSEC


func _take_reply(id: int, reason: String, detail: String) -> void:
	var is_opening := id == _opening_request and _is_server()
	if reason and (code.is_empty() or is_opening):
		_fail(reason, detail)
	elif is_opening:
		hosting.emit(code)
	elif reason and reason != "member_not_found":  # a guest may leave just before it is kicked
		notice.emit(reason, detail)


func _admit(guest: Dictionary) -> void:
	var member := _Fields.number(guest, "member")
	var id_text := _Fields.text(_Fields.map(guest, "properties"), _ID_PROPERTY)
	var id := id_text.to_int() if id_text.length() <= str(_MAX_PEER_ID).length() else 0
	if _is_refusing:
		_kick(member, "the host refuses new connections")
	elif id <= TARGET_PEER_SERVER or id > _MAX_PEER_ID or _member_of_peer.has(id):
		_kick(member, "the peer ID is not valid, or is taken")
	else:
		_remember(member, id)
		_user_of_peer[id] = _Fields.text(guest, "user")
		_send([member], _Mode.ORDERED, 0, PackedByteArray())  # Godot has no empty packets
		peer_connected.emit(id)


func _kick(member: int, detail: String) -> void:
	_session.request("kick", {"member": member, "detail": detail})


func _remember(member: int, id: int) -> void:
	_peer_of_member[member] = id
	_member_of_peer[id] = member


## Reports whether that peer was connected.
func _forget(id: int) -> bool:
	_peer_of_member.erase(_member_of_peer.get(id))
	_user_of_peer.erase(id)
	return _member_of_peer.erase(id)


## A guest knows no member but the host, so it hears no other.
func _take_message(event: Array) -> void:
	if not _is_message(event) or not _peer_of_member.has(event[_Element.SENDER]):
		return
	var packet := _Packet.new()
	packet.sender = _peer_of_member[event[_Element.SENDER]]
	packet.channel = event[_Element.CHANNEL]
	packet.mode = mini(event[_Element.MODE], TRANSFER_MODE_RELIABLE) as TransferMode
	packet.data = event[_Element.DATA]
	if not packet.data.is_empty():
		_packets.append(packet)
		_unread_bytes += packet.data.size() + _PACKET_COST
	if _status == CONNECTION_CONNECTING:
		_status = CONNECTION_CONNECTED
		peer_connected.emit(TARGET_PEER_SERVER)


static func _is_message(event: Array) -> bool:
	if event.size() <= _Element.DATA or typeof(event[_Element.DATA]) != TYPE_PACKED_BYTE_ARRAY:
		return false
	for index: int in _Element.DATA:
		if typeof(event[index]) != TYPE_INT:
			return false
	return event[_Element.KIND] == _MESSAGE_KIND


func _put_packet_script(buffer: PackedByteArray) -> Error:
	if _status != CONNECTION_CONNECTED:
		return ERR_UNCONFIGURED
	var fault := _fault_of(buffer)
	if fault:
		push_error("tickrelay: a packet is not sent: ", fault)
		return ERR_INVALID_PARAMETER
	var mode := _Mode.ORDERED
	if _mode != TRANSFER_MODE_RELIABLE and buffer.size() <= _session.unreliable_limit:
		mode = _Mode.UNRELIABLE if _mode == TRANSFER_MODE_UNRELIABLE else _Mode.SEQUENCED
	var members := _targeted_members()
	for first: int in range(0, members.size(), _MAX_TARGETS):
		_send(members.slice(first, first + _MAX_TARGETS), mode, _channel, buffer)
	return OK


func _fault_of(buffer: PackedByteArray) -> String:
	if buffer.is_empty() or buffer.size() > _get_max_packet_size():
		return "it has %d bytes, and may have 1 to %d" % [buffer.size(), _get_max_packet_size()]
	if _channel < 0 or _channel > _MAX_CHANNEL:
		return "its channel is %d, and may be 0 to %d" % [_channel, _MAX_CHANNEL]
	if _target > 0 and not _member_of_peer.has(_target):
		return "peer %d is not connected" % _target
	return ""


func _targeted_members() -> Array:
	if _target > 0:
		return [_member_of_peer[_target]]
	var members := _member_of_peer.values()
	members.erase(_member_of_peer.get(-_target))
	return members


## Urgent, since Godot has a network frame of its own and should not wait for the room's.
func _send(members: Array, mode: _Mode, channel: int, data: PackedByteArray) -> void:
	var command := {"op": "send", "to": _TO_LISTED_MEMBERS, "members": members, "urgent": true}
	command.merge({"mode": mode, "channel": channel, "data": data})
	_session.queue(command, mode >= _Mode.RELIABLE)


func _get_packet_script() -> PackedByteArray:
	if _get_available_packet_count() == 0:
		return PackedByteArray()
	var data := _packets[_next_packet].data
	_unread_bytes -= data.size() + _PACKET_COST
	_next_packet += 1
	if 2 * _next_packet >= _packets.size():
		_packets = _packets.slice(_next_packet)
		_next_packet = 0
	return data


func _get_available_packet_count() -> int:
	return _packets.size() - _next_packet


func _get_packet_peer() -> int:
	return _peek().sender


func _get_packet_channel() -> int:
	return _peek().channel


func _get_packet_mode() -> TransferMode:
	return _peek().mode


func _peek() -> _Packet:
	return _packets[_next_packet] if _next_packet < _packets.size() else _Packet.new()


func _disconnect_peer(id: int, force: bool) -> void:
	if not _member_of_peer.has(id):
		return
	if _is_server():
		_kick(_member_of_peer[id], "")
		_forget(id)
		if not force:
			_events.append({"op": "peer_dismissed", "peer": id})
	elif force:
		_close()
	else:
		_events.append({"op": "left", "reason": "left"})


func _set_refuse_new_connections(enable: bool) -> void:
	if enable != _is_refusing and _is_server() and code:
		_session.request("configure", {"change": {"locked": enable}})
	_is_refusing = enable


func _is_refusing_new_connections() -> bool:
	return _is_refusing


func _get_connection_status() -> ConnectionStatus:
	return _status


func _get_unique_id() -> int:
	return _unique_id


func _is_server() -> bool:
	return _unique_id == TARGET_PEER_SERVER


func _is_server_relay_supported() -> bool:
	return true


func _get_max_packet_size() -> int:
	return mini(_MAX_PACKET_SIZE, _session.reliable_limit) if _session else _MAX_PACKET_SIZE


func _set_target_peer(id: int) -> void:
	_target = id


func _set_transfer_mode(mode: TransferMode) -> void:
	_mode = mode


func _get_transfer_mode() -> TransferMode:
	return _mode


func _set_transfer_channel(channel: int) -> void:
	_channel = channel


func _get_transfer_channel() -> int:
	return _channel


class _Packet:
	var sender := MultiplayerPeer.TARGET_PEER_SERVER
	var channel := 0
	var mode := MultiplayerPeer.TRANSFER_MODE_RELIABLE
	var data := PackedByteArray()
