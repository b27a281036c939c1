# Runs the example's main scene, and obeys test_godot.py: one JSON line in, and one out.
extends SceneTree

var town: Node
var link := StreamPeerTCP.new()
var unread := ""
var responses := []


func _initialize() -> void:
	town = load(ProjectSettings.get_setting("application/run/main_scene")).instance()
	root.add_child(town)
	link.connect_to_host("127.0.0.1", int(OS.get_environment("DRIVER_PORT")))


func _idle(_delta: float) -> bool:
	if link.get_status() == StreamPeerTCP.STATUS_CONNECTED and link.get_available_bytes() > 0:
		unread += link.get_string(link.get_available_bytes())
		if unread.ends_with("\n"):
			var command: Array = parse_json(unread)
			unread = ""
			link.put_data((to_json(callv("do_" + command[0], command[1])) + "\n").to_utf8())
	return false


func do_look() -> Dictionary:
	var seen := {"people": {}, "bubbles": {}, "tick": town.client.tick, "responses": responses}
	for who in town.people:
		var sprite: Sprite = town.people[who]
		var at: Vector2 = sprite.position / town.ground.pixels_per_metre
		seen.people[who] = {
			"at": [at.x, at.y],
			"pose": sprite.frame_coords.x,
			"facing": ["down", "up", "left" if sprite.flip_h else "right"][sprite.frame_coords.y],
		}
	for who in town.speech.bubbles:
		seen.bubbles[who] = PoolStringArray(town.speech.bubbles[who].lines).join(" ")
	for part in ["clock", "status", "notice", "subtitle"]:
		var label: Label = town.hud.get(part)
		var is_on_screen := root.get_visible_rect().encloses(label.get_global_rect())
		seen[part] = label.text if label.is_visible_in_tree() and is_on_screen else ""
	return seen


func do_key(name: String, is_pressed: bool, letter := 0) -> void:
	var key := InputEventKey.new()
	key.scancode = OS.find_scancode_from_string(name)
	key.unicode = letter
	key.pressed = is_pressed
	Input.parse_input_event(key)


func do_type(text: String) -> void:
	for index in range(-1, text.length() + 1):
		var is_letter := index >= 0 and index < text.length()
		for is_pressed in [true, false]:
			do_key("A" if is_letter else "Enter", is_pressed, text.ord_at(index) if is_letter else 0)


func do_click(x: float, y: float) -> void:
	for is_pressed in [true, false]:
		var click := InputEventMouseButton.new()
		click.button_index = BUTTON_LEFT
		click.position = town.world.to_global(Vector2(x, y) * town.ground.pixels_per_metre)
		click.pressed = is_pressed
		Input.parse_input_event(click)


func do_hang_up() -> void:
	town.client._socket.get_peer(1).close()


func do_allow_silence(seconds: float) -> void:
	town.client.silence_seconds = seconds


func do_spawn(name: String) -> void:
	var spawn := {"type": "spawn", "vessel": "person", "name": name, "position": [28.5, 17.5]}
	town.client.request(spawn).connect("done", self, "_on_done", [name])


func _on_done(response: Dictionary, name: String) -> void:
	responses.append([name, response.get("error", "done")])


func do_move_to_nan() -> void:
	town._use("moveTo", {"target": [NAN, 0]})


func do_receive(text: String) -> void:
	town.client._receive(text)


func do_screenshot(path: String) -> int:
	var image := root.get_texture().get_data()
	image.flip_y()
	image.convert(Image.FORMAT_RGB8)
	return image.save_png(path)
