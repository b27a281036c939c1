# Paints the server's map into one texture.
extends Sprite

const Art = preload("art.gd")

const SIDE = Art.SIDE
const LETTERS = {"floor": ".", "wall": "#", "open": "O", "closed": "D", "locked": "L"}

# The server knows only floors, walls and doors. These say how the built-in town's floors look, and
# the first that has a tile wins.
const TOWN = Vector2(60, 36)
const FOREST = Rect2(48, 0, 12, 36)
const GATE = Rect2(46, 15, 3, 7)
const SURFACES = {
	"boards": [
		Rect2(2, 2, 7, 6), Rect2(11, 2, 7, 6), Rect2(20, 2, 7, 6), Rect2(29, 2, 16, 10),
		Rect2(2, 10, 7, 6), Rect2(11, 10, 11, 6), Rect2(2, 21, 7, 6), Rect2(2, 28, 7, 6),
		Rect2(36, 22, 9, 6), Rect2(27, 28, 7, 6), Rect2(40, 30, 5, 4),
	],
	"cobbles": [Rect2(24, 14, 11, 8), Rect2(23, 15, 13, 6), Rect2(11, 21, 9, 6)],
	"crops": [Rect2(12, 29, 12, 5)],
	"road": [
		Rect2(2, 17, 52, 2), Rect2(4, 8, 24, 1), Rect2(9, 8, 2, 23), Rect2(25, 8, 2, 7),
		Rect2(34, 12, 1, 3), Rect2(30, 22, 1, 6), Rect2(40, 19, 1, 3), Rect2(5, 16, 1, 5),
		Rect2(18, 16, 1, 1), Rect2(14, 19, 3, 2),
	],
}

var pixels_per_metre := float(SIDE)

var _rows := []
var _image := Image.new()
var _tiles := Art.tiles()
var _is_stale := false


# `map` is the result of a `map` request.
func show_map(map: Dictionary) -> void:
	pixels_per_metre = SIDE / map.tile
	_rows = map.rows
	_image.create(_rows[0].length() * SIDE, _rows.size() * SIDE, false, Image.FORMAT_RGBA8)
	for layer in ["_paint_tile", "_paint_tree"]:
		for row in _rows.size():
			for column in _rows[row].length():
				call(layer, column, row)
	texture = Art.texture(_image)


func set_tile(column: int, row: int, tile: String) -> void:
	var before := _letter(column, row)
	if not before or not tile in LETTERS:
		return
	var letters: String = _rows[row]
	letters[column] = LETTERS[tile]
	_rows[row] = letters
	if "#" in [before, LETTERS[tile]]:
		# A wall changes how its neighbours look.
		show_map({"tile": SIDE / pixels_per_metre, "rows": _rows})
	else:
		_paint_tile(column, row)
		_is_stale = true


func is_walkable(point: Vector2) -> bool:
	var cell := (point * pixels_per_metre / SIDE).floor()
	return _letter(int(cell.x), int(cell.y)) in [".", "O", "D"]


func _process(_delta: float) -> void:
	if _is_stale:
		_is_stale = false
		texture.set_data(_image)


# "" outside the map.
func _letter(column: int, row: int) -> String:
	var is_inside: bool = row >= 0 and row < _rows.size() and column >= 0
	return _rows[row].substr(column, 1) if is_inside else ""


func _surface(column: int, row: int) -> String:
	for surface in SURFACES:
		for area in SURFACES[surface]:
			if area.has_point(Vector2(column, row).posmodv(TOWN)):
				return surface
	return "grass"


func _is_wall(column: int, row: int) -> bool:
	var cell := Vector2(column, row).posmodv(TOWN)
	return _letter(column, row) == "#" and (GATE.has_point(cell) or not FOREST.has_point(cell))


func _paint_tile(column: int, row: int) -> void:
	var surface := _surface(column, row)
	if _is_wall(column, row):
		var material := "timber" if surface == "boards" else "stone"
		_stamp(material + ("_top" if _is_wall(column, row + 1) else "_face"), column, row)
		return
	_stamp(surface, column, row)
	if surface in ["road", "cobbles", "crops"]:
		for side in Art.SIDES:
			var step: Vector2 = Art.SIDES[side]
			if _surface(column + int(step.x), row + int(step.y)) == "grass":
				_stamp("verge_" + side, column, row)
	if _is_wall(column, row - 1):
		_stamp("shadow", column, row)
	match _letter(column, row):
		"O":
			_stamp("open", column, row)
		"D", "L":
			_stamp("door", column, row)


func _paint_tree(column: int, row: int) -> void:
	if _letter(column, row) == "#" and not _is_wall(column, row):
		_stamp("tree", column, row)


# Draws one of a tile's variants, standing on the bottom of the cell.
func _stamp(tile: String, column: int, row: int) -> void:
	var variants: Array = _tiles[tile]
	var picture: Image = variants[("%d %d" % [column, row]).md5_buffer()[0] % variants.size()]
	var size := picture.get_size()
	var corner := Vector2(column + 0.5, row + 1) * SIDE - Vector2(size.x / 2, size.y)
	_image.blend_rect(picture, Rect2(Vector2.ZERO, size), corner)
