# A being's sprite, which follows its position, faces its way and moves its legs.
extends Sprite

const Art = preload("art.gd")

enum Facing { DOWN, UP, RIGHT, LEFT }
const LYING = ["sleep", "dead"]
const PIXELS_PER_FRAME = 4.0
# A larger correction is a teleport.
const MAX_GLIDE_PIXELS = 48.0

var is_player: bool
var facing: int = Facing.DOWN

var _walked := 0.0


func _init(being: Dictionary) -> void:
	is_player = being.player
	texture = Art.person(being)
	hframes = Art.POSES.size()
	vframes = 3


func follow(target: Vector2, state: String, delta: float) -> void:
	var step := target - position
	var is_teleport := step.length() > MAX_GLIDE_PIXELS
	# Easing hides the small corrections that come with the server's messages.
	if not is_teleport:
		step *= 1 - exp(-20 * delta)
	var is_moving := step.length() > 4 * delta
	if is_moving:
		face(target)
	position += step
	_walked = _walked + step.length() if is_moving else 0.0

	var pose := int(ceil(_walked / PIXELS_PER_FRAME)) % 4
	if state == "sit":
		pose = Art.SITTING
	if state in LYING:
		facing = Facing.DOWN
	rotation = PI / 2 if state == "dead" else 0.0
	offset = Vector2(0, 0 if state in LYING else -6)
	flip_h = facing == Facing.LEFT
	frame_coords = Vector2(pose, min(facing, Facing.RIGHT))


func face(point: Vector2) -> void:
	var way := point - position
	if abs(way.x) > 0.8 * abs(way.y):
		facing = Facing.RIGHT if way.x > 0 else Facing.LEFT
	else:
		facing = Facing.DOWN if way.y > 0 else Facing.UP
