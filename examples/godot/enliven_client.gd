# A client of `enliven serve` for Godot 3. It mirrors the named beings and things, and reconnects.
# It needs no other file: add it to a scene as a node, and call `start`.
extends Node

# The subscription is live, at first or after a lost connection.
signal connected
# An attempt failed or the connection was lost. `reason` is a sentence for the player.
signal disconnected(reason)
# `beings` or `things` has gained or lost entries.
signal roster_changed
# Any event, after the mirror has been updated with it.
signal event(event)
# Part of a line that a model is still writing.
signal sentence(sentence)

const RETRY_SECONDS = 1.0
const CONNECT_SECONDS = 5.0
const MAX_UNANSWERED = 256
# Godot's WebSocket buffers hold 64 KiB.
const MAX_REQUEST_BYTES = 65000


# A request under way. `done` has the server's response, whose `type` is "error" for a refusal.
class Reply:
	signal done(response)
	var packet: PoolByteArray
	var was_sent := false


# A subscriber hears from the server several times a second, even while the game is paused.
var silence_seconds := 10.0
var is_online := false
var hello := {}
# By name, as in a `state` message.
var beings := {}
var things := {}
# The server's tick, which runs on smoothly between messages.
var tick := 0.0

var _url := ""
var _headers := PoolStringArray()
var _socket: WebSocketClient
var _probe := HTTPRequest.new()
var _retry := Timer.new()
var _timeout := Timer.new()
var _names := {}
var _unanswered := {}
var _last_id := 0
var _key_prefix := Crypto.new().generate_random_bytes(12).hex_encode()
var _resume := {}
var _server_tick := 0.0
var _ticks_per_second := 0.0


func _init() -> void:
	_probe.timeout = int(CONNECT_SECONDS)
	_probe.connect("request_completed", self, "_on_probed")
	_retry.connect("timeout", self, "_connect")
	_timeout.connect("timeout", self, "_lose", ["The server at %s has gone silent."])
	_retry.one_shot = true
	_timeout.one_shot = true
	for child in [_probe, _retry, _timeout]:
		add_child(child)


# Connects to an address such as "http://127.0.0.1:8000", and stays connected.
func start(url: String, token := "") -> void:
	_url = url.strip_edges().rstrip("/")
	if token.strip_edges():
		_headers = PoolStringArray(["Authorization: Bearer " + token.strip_edges()])
	_connect()


# Sends a request of the protocol, now or once connected. It takes effect only once.
#     var response = yield(client.request({"type": "map"}), "done")
func request(message: Dictionary) -> Reply:
	_last_id += 1
	var sent := message.duplicate()
	sent["id"] = _last_id
	sent["key"] = "%s-%d" % [_key_prefix, _last_id]
	var reply := Reply.new()
	reply.packet = to_json(sent).to_utf8()
	if reply.packet.size() > MAX_REQUEST_BYTES:
		call_deferred("_refuse", reply, "The request is over %d bytes." % MAX_REQUEST_BYTES)
	elif _unanswered.size() >= MAX_UNANSWERED:
		call_deferred("_refuse", reply, "%d requests are still unanswered." % MAX_UNANSWERED)
	else:
		_unanswered[_last_id] = reply
		if is_online:
			_send_request(reply)
	return reply


func use_skill(being: String, skill: String, arguments: Dictionary) -> Reply:
	return request({"type": "call", "being": being, "name": skill, "arguments": arguments})


# Where one of `beings` or `things` is now, in metres.
func position_of(being: Dictionary) -> Vector2:
	var here := _vector(being.position)
	var journey = being.get("journey")
	if journey == null or journey.speed <= 0:
		return here
	var ticks := max(0, tick - being.moved)
	for point in [journey.to] + journey.get("corners", []):
		var there := _vector(point)
		var length: float = here.distance_to(there) / journey.speed * hello.tick_rate
		if ticks < length:
			return here.linear_interpolate(there, ticks / length)
		here = there
		# A leg begins only at a tick.
		ticks = max(0, ticks - ceil(length))
	return here


# Seconds since midnight, or -1 if the scene has no day.
func time_of_day() -> int:
	var day = hello.get("day")
	return -1 if day == null else int(day.start + tick * 86400 / day.ticks) % 86400


func _process(delta: float) -> void:
	# Half a second covers the longest gap between a running server's messages.
	tick = min(tick + delta * _ticks_per_second, _server_tick + _ticks_per_second / 2)
	if _socket:
		# A handler may drop `_socket`, which must outlive its own call.
		var socket := _socket
		socket.poll()


# Godot doesn't say why a WebSocket failed to open, so an HTTP request goes first.
func _connect() -> void:
	if not (_url.begins_with("http://") or _url.begins_with("https://")):
		emit_signal("disconnected", 'The address "%s" must begin with http://.' % _url)
	elif _probe.request(_url + "/v1/status", _headers) != OK:
		_fail("No server answers at %s." % _url)


func _on_probed(result: int, status: int, _response_headers, _body) -> void:
	if result != HTTPRequest.RESULT_SUCCESS:
		_fail("No server answers at %s." % _url)
	elif status == 401:
		_fail("The server at %s needs a token, and ours is missing or wrong." % _url)
	elif status != 200:
		_fail("The server at %s answered with status %d." % [_url, status])
	else:
		_socket = WebSocketClient.new()
		_socket.connect("data_received", self, "_on_data")
		_socket.connect("connection_error", self, "_on_lost")
		_socket.connect("connection_closed", self, "_on_lost")
		_timeout.start(CONNECT_SECONDS)
		var address := "ws" + _url.trim_prefix("http") + "/v1/socket"
		if _socket.connect_to_url(address, ["enliven.v1"], false, _headers) != OK:
			_on_lost()


func _on_lost(_was_clean := false) -> void:
	_lose("The connection to %s was lost.")


# `reason` has a place for the address.
func _lose(reason: String) -> void:
	if _socket:
		_socket.set_block_signals(true)
		_socket = null
		_timeout.stop()
		is_online = false
		_ticks_per_second = 0
		_server_tick = tick
		_fail(reason % _url)


func _fail(reason: String) -> void:
	_retry.start(RETRY_SECONDS)
	emit_signal("disconnected", reason + " Trying again.")


func _refuse(reply: Reply, why: String) -> void:
	reply.emit_signal("done", {"type": "error", "status": 413, "error": "limit", "message": why})


# The new game has neither their keys nor the beings that they were meant for.
func _fail_sent_requests() -> void:
	var why := "The server restarted with another game before it responded."
	var error := {"type": "error", "status": 409, "error": "game_changed", "message": why}
	for id in _unanswered.keys():
		var reply: Reply = _unanswered[id]
		if reply.was_sent:
			_unanswered.erase(id)
			reply.emit_signal("done", error)


func _send_request(reply: Reply) -> void:
	reply.was_sent = true
	_send(reply.packet)


func _send(packet: PoolByteArray) -> void:
	# If this fails the socket is closing, and the request is sent again on the next.
	if _socket.get_peer(1).is_connected_to_host():
		_socket.get_peer(1).put_packet(packet)


# Each message is read as it comes: two large ones wouldn't fit in Godot's buffer together.
func _on_data() -> void:
	_timeout.start(silence_seconds)
	_receive(_socket.get_peer(1).get_packet().get_string_from_utf8())


func _receive(text: String) -> void:
	var message: Dictionary = parse_json(text)
	match message.type:
		"hello":
			if message.game != hello.get("game"):
				_fail_sent_requests()
			hello = message
			var subscription := _resume.duplicate()
			subscription["type"] = "subscribe"
			subscription["id"] = "subscribe"
			subscription["beings"] = "named"
			_send(to_json(subscription).to_utf8())
		"clock":
			var is_stopped: bool = message.paused or message.lockstep
			_ticks_per_second = 0.0 if is_stopped else hello.tick_rate * message.speed
			_follow_clock(message.tick)
		"state":
			_apply_state(message)
		"events":
			_follow_clock(message.tick)
			_resume = {"game": hello.game, "cursor": int(message.cursor)}
			for event in message.events:
				_apply_event(event)
				emit_signal("event", event)
		"sentence":
			emit_signal("sentence", message)
		"done", "verdicts", "error":
			_apply_response(message)


func _follow_clock(server_tick: float) -> void:
	_server_tick = server_tick
	tick = clamp(tick, server_tick, server_tick + _ticks_per_second / 20)


func _apply_response(response: Dictionary) -> void:
	if response.id is String and response.type == "error":
		emit_signal("disconnected", response.message)
	elif response.id is String:
		for reply in _unanswered.values():
			_send_request(reply)
		is_online = true
		emit_signal("connected")
	else:
		# With no id it is for the oldest request, whose JSON was bad, as Godot's is for NAN.
		# Godot reads every JSON number as a float, and 1.0 and 1 are different keys.
		var id: int = _unanswered.keys()[0] if response.id == null else int(response.id)
		var reply: Reply = _unanswered[id]
		_unanswered.erase(id)
		reply.emit_signal("done", response)


func _apply_state(state: Dictionary) -> void:
	if state.reset:
		_resume = {}
		for table in [beings, things, _names]:
			table.clear()
	for being in state.beings:
		being["moved"] = state.tick
		beings[being.name] = being
		_names[int(being.id)] = being.name
	for thing in state.things:
		things[thing.name] = thing
	if not state.more:
		_resume = {"game": hello.game, "cursor": int(state.cursor)}
		emit_signal("roster_changed")


func _apply_event(event: Dictionary) -> void:
	var id := -1 if event.get("being") == null else int(event.being)
	var being = beings.get(_names.get(id))
	match event.kind:
		"entered":
			if being and event.get("layer") == null:
				being["state"] = event.state
		"moved":
			if being:
				being["position"] = event.position
				being["journey"] = event.journey
				being["faction"] = event.get("faction")
				being["moved"] = event.tick
		"thing":
			things[event.thing.name] = event.thing
			emit_signal("roster_changed")
		"removed":
			if id == -1:
				things.erase(event.name)
			elif being and int(being.id) == id:
				beings.erase(event.name)
			_names.erase(id)
			emit_signal("roster_changed")
		"setting":
			hello["map"] = event.get("map")
			hello["day"] = event.get("day")


static func _vector(point: Array) -> Vector2:
	return Vector2(point[0], point[1])
