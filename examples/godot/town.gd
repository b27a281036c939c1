# The scene: joins the town as a player, keeps the sprites in step with it, and handles input.
extends Node

const Art = preload("art.gd")
const Person = preload("person.gd")

const START = [27.5, 19.5]
const TALKING_METRES = 8.0
const STEER_SECONDS = 0.15
const NIGHT = Color(0.48, 0.52, 0.74)

var player := option("player", "Traveller")
var people := {}

var _is_roster_stale := false
var _steer_wait := 0.0
# Whom the player would speak to now, and who was spoken to last.
var _listener := ""
var _partner := ""
# The `communicate` arguments that wait for the player to reach the listener.
var _line := {}

onready var client := $Client
onready var world := $World
onready var ground := $World/Ground
onready var speech := $Speech
onready var hud := $Hud


# `--url=…` on the command line, or else ENLIVEN_URL in the environment.
static func option(key: String, default: String) -> String:
	var prefix := "--%s=" % key
	for argument in OS.get_cmdline_args():
		if argument.begins_with(prefix):
			return argument.trim_prefix(prefix)
	var value := OS.get_environment("ENLIVEN_" + key.to_upper())
	return value if value else default


func _ready() -> void:
	VisualServer.set_default_clear_color(Color("1d2321"))
	speech.people = people
	client.connect("connected", self, "_on_connected")
	client.connect("disconnected", hud, "show_status")
	client.connect("roster_changed", self, "set", ["_is_roster_stale", true])
	client.connect("event", self, "_on_event")
	client.connect("sentence", self, "_on_sentence")
	hud.connect("line_entered", self, "_speak")
	hud.show_status("Connecting.")
	client.start(option("url", "http://127.0.0.1:8000"), option("token", ""))


func _process(delta: float) -> void:
	if _is_roster_stale:
		_is_roster_stale = false
		_update_people()
		_update_things()
	for who in people:
		var being: Dictionary = client.beings.get(who, {})
		if being:
			people[who].follow(_pixels(being), being.state, delta)
	speech.advance(client.tick)
	_steer(delta)
	_move_camera()
	var time: int = client.time_of_day()
	hud.show_time(time)
	if time >= 0:
		var daylight := clamp(0.7 - 1.4 * cos((time - 1800) * TAU / 86400), 0, 1)
		world.modulate = NIGHT.linear_interpolate(Color.white, daylight)
	if not (hud.is_typing() and _listener):
		_listener = _nearest()
	hud.show_listener(_listener)


func _unhandled_input(input: InputEvent) -> void:
	if input is InputEventMouseButton and input.pressed and input.button_index == BUTTON_LEFT:
		_run_to(world.to_local(input.position) / ground.pixels_per_metre)


func _on_connected() -> void:
	hud.show_status("")
	_line = {}
	speech.bubbles.clear()
	_load_map()
	if client.beings.has(player) and not client.beings[player].player:
		hud.show_status("%s is an NPC. Choose another name with --player=NAME." % player)
	elif not client.beings.has(player):
		var spawn := {"type": "spawn", "vessel": "person", "name": player}
		spawn["position"] = START
		spawn["player"] = true
		var response = yield(client.request(spawn), "done")
		# The name is taken if a lost connection has repeated this.
		if response.type == "error" and response.error != "name_taken":
			hud.show_status("You can only watch. " + response.message)


func _load_map() -> void:
	var response = yield(client.request({"type": "map", "columns": 120, "rows": 108}), "done")
	if response.type == "error":
		hud.show_status(response.message)
	else:
		ground.show_map(response.result)
		_is_roster_stale = true


func _on_event(event: Dictionary) -> void:
	match event.kind:
		"said":
			_on_said(event)
		"tile":
			ground.set_tile(int(event.column), int(event.row), event.tile)
		"setting":
			_load_map()
		"skill_ended":
			if event.name == player and event.skill == "engage":
				_on_engaged(event)


func _on_said(said: Dictionary) -> void:
	var until: float = said.tick + Art.reading_seconds(said.text) * client.hello.tick_rate
	speech.say(said.name, said.text, until, player in [said.name, said.to])
	if people.has(said.name) and people.has(said.to):
		people[said.name].face(people[said.to].position)
		people[said.to].face(people[said.name].position)
	if said.to == player:
		hud.show_line(said.name, said.text, said.get("emotion"))


func _on_sentence(sentence: Dictionary) -> void:
	if sentence.player == player:
		hud.show_sentence(sentence)


# An NPC with no model answers only in a conversation, which `engage` walks up to it and starts.
func _speak(text: String) -> void:
	if not _listener:
		hud.show_notice("Nobody is near enough to hear you.")
		return
	var arguments := {"targetId": _listener, "content": text}
	_line = arguments
	_partner = _listener
	if not yield(_use("engage", {"targetId": _listener}), "completed") and _line == arguments:
		_line = {}


func _on_engaged(ended: Dictionary) -> void:
	if not _line or ended.cause == "interrupted" or ended.arguments.targetId != _line.targetId:
		return
	if ended.cause == "failed":
		hud.show_notice(ended.result.message)
	_use("communicate", _line)
	_line = {}


# Has the player use a skill, and shows why if it is refused. Completes with whether it began.
func _use(skill: String, arguments: Dictionary):
	var response = yield(client.use_skill(player, skill, arguments), "done")
	var result: Dictionary = response if response.type == "error" else response.result
	if not result.get("accepted", false):
		hud.show_notice(result.message)
	return result.get("accepted", false)


func _is_playing() -> bool:
	return client.is_online and client.beings.has(player) and client.beings[player].player


# The name of the nearest NPC who is awake and in range, or "". One who is walking or talking to
# another would seldom answer, and is the last choice.
func _nearest() -> String:
	if not _is_playing():
		return ""
	var here: Vector2 = client.position_of(client.beings[player])
	var nearest := ""
	var least := INF
	for being in client.beings.values():
		var distance := here.distance_to(client.position_of(being))
		if distance > TALKING_METRES or being.player or being.state in Person.LYING:
			continue
		if being.journey != null or (being.state == "talk" and being.name != _partner):
			distance += TALKING_METRES
		if distance < least:
			nearest = being.name
			least = distance
	return nearest


func _steer(delta: float) -> void:
	_steer_wait -= delta
	var way := Vector2(
		Input.get_action_strength("ui_right") - Input.get_action_strength("ui_left"),
		Input.get_action_strength("ui_down") - Input.get_action_strength("ui_up")
	)
	if way and _steer_wait <= 0 and _is_playing() and not hud.is_typing():
		_steer_wait = STEER_SECONDS
		_run_to(client.position_of(client.beings[player]) + way.normalized())


func _run_to(point: Vector2) -> void:
	if _is_playing() and ground.is_walkable(point):
		_line = {}
		_use("moveTo", {"target": [point.x, point.y], "speed": "run"})


func _move_camera() -> void:
	var view := get_viewport().get_visible_rect().size
	var spare: Vector2 = view - ground.get_rect().size * world.scale
	var wanted := spare / 2
	if people.has(player):
		wanted = view / 2 - people[player].position * world.scale
	for axis in 2:
		wanted[axis] = spare[axis] / 2 if spare[axis] > 0 else clamp(wanted[axis], spare[axis], 0)
	world.position = wanted.round()


func _pixels(being: Dictionary) -> Vector2:
	return client.position_of(being) * ground.pixels_per_metre


func _update_people() -> void:
	for who in people.keys():
		if not client.beings.has(who):
			people[who].queue_free()
			people.erase(who)
	for being in client.beings.values():
		if not people.has(being.name):
			people[being.name] = Person.new(being)
			people[being.name].position = _pixels(being)
			$World/People.add_child(people[being.name])


func _update_things() -> void:
	for sprite in $World/Things.get_children():
		sprite.free()
	for thing in client.things.values():
		if thing.holder == null and thing.kind != "place":
			var sprite := Sprite.new()
			sprite.texture = Art.thing(thing.kind)
			sprite.position = _pixels(thing)
			$World/Things.add_child(sprite)
