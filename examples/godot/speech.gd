# Draws names and speech bubbles over the people, at the screen's own resolution.
extends Node2D

const Art = preload("art.gd")
const Person = preload("person.gd")

const WIDTH = 240
const MAX_LINES = 5
const PADDING = Vector2(9, 6)
const BODY = Rect2(-8, -26, 16, 30)
const PAPER = Color("fffaeb")
const INK = Color("33261f")

# The sprites, and each speaker's bubble, by name.
var people := {}
var bubbles := {}

var _font: Font
var _box := Art.box(PAPER)


func _ready() -> void:
	var label := Label.new()
	_font = label.get_font("font")
	label.free()


# `until` is a tick. An important bubble gets its place first.
func say(who: String, text: String, until: float, is_important: bool) -> void:
	bubbles[who] = {"lines": _wrap(Art.printable(text)), "until": until, "important": is_important}


func advance(tick: float) -> void:
	for who in bubbles.keys():
		if bubbles[who].until <= tick or not people.has(who):
			bubbles.erase(who)
	update()


func _draw() -> void:
	var shown := {}
	var taken := []
	for who in people:
		var feet: Vector2 = people[who].global_position.round()
		if get_viewport_rect().has_point(feet):
			shown[who] = feet
			taken.append(Rect2(feet + BODY.position, BODY.size))
	for who in shown:
		_draw_name(who, shown[who] + Vector2(0, 8), taken)
	# No bubble covers the player, or whoever is answering.
	taken.clear()
	for who in shown:
		if people[who].is_player or (bubbles.has(who) and bubbles[who].important):
			taken.append(Rect2(shown[who] + BODY.position, BODY.size + Vector2(0, 20)))
	for is_important in [true, false]:
		for who in bubbles:
			if shown.has(who) and bubbles[who].important == is_important:
				_draw_bubble(who, shown[who] + Vector2(0, BODY.position.y - 6), taken)


# An NPC's name is left out if it would cover a person or another name.
func _draw_name(who: String, top: Vector2, taken: Array) -> void:
	var size := _font.get_string_size(who)
	var area := Rect2((top - Vector2(size.x / 2, 0)).round(), size).grow_individual(3, 0, 3, 1)
	if _is_free(area, taken) or people[who].is_player:
		taken.append(area)
		draw_rect(area, Color(0, 0, 0, 0.45))
		var start := area.position + Vector2(3, _font.get_ascent())
		draw_string(_font, start, who, Art.GOLD if people[who].is_player else Color.white)


func _is_free(area: Rect2, taken: Array) -> bool:
	for other in taken:
		if other.intersects(area):
			return false
	return true


# The first free place for a bubble, or an empty Rect2. It tries behind the speaker first, so that
# two who face each other have their bubbles side by side.
func _place(who: String, size: Vector2, tip: Vector2, taken: Array) -> Rect2:
	var lefts := [tip.x - 14, tip.x - size.x + 14]
	if people[who].facing == Person.Facing.RIGHT:
		lefts.invert()
	var room := get_viewport_rect().size - size
	for rise in range(7, 200 if bubbles[who].important else 8, 8):
		for left in lefts:
			var corner := Vector2(clamp(left, 0, room.x), max(tip.y - rise - size.y, 0)).round()
			if _is_free(Rect2(corner, size), taken):
				return Rect2(corner, size)
	return Rect2()


func _draw_bubble(who: String, tip: Vector2, taken: Array) -> void:
	var lines: Array = bubbles[who].lines
	var size := Vector2(0, lines.size() * _font.get_height())
	for line in lines:
		size.x = max(size.x, _font.get_string_size(line).x)
	var area := _place(who, size + 2 * PADDING, tip, taken)
	if area.has_no_area():
		return
	taken.append(area.grow_individual(2, 2, 2, 8))

	var root := Vector2(clamp(tip.x, area.position.x + 12, area.end.x - 12), area.end.y - 1)
	draw_style_box(_box, area)
	var tail := [root - Vector2(5, 0), root + Vector2(5, 0), root + Vector2(0, 8)]
	draw_colored_polygon(tail, PAPER)
	for row in lines.size():
		var down: float = _font.get_ascent() + row * _font.get_height()
		draw_string(_font, area.position + PADDING + Vector2(0, down), lines[row], INK)


func _wrap(text: String) -> Array:
	var lines := [""]
	for letter in text:
		var line: String = lines[-1] + letter
		lines[-1] = line
		if _font.get_string_size(line).x > WIDTH:
			var cut: int = line.rfind(" ") if line.rfind(" ") > 0 else line.length() - 1
			lines[-1] = line.left(cut)
			if lines.size() == MAX_LINES:
				lines[-1] += "..."
				break
			lines.append(line.right(cut).strip_edges(true, false))
	return lines
