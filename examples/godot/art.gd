# All of the example's pictures, drawn by code so that there is nothing to import.
extends Reference

const SIDE = 16
const SIDES = {"n": Vector2.UP, "s": Vector2.DOWN, "w": Vector2.LEFT, "e": Vector2.RIGHT}
const GOLD = Color("ffd970")
const OUTLINE = Color("2e222b")
const SHADOW = Color(0.1, 0.08, 0.15, 0.25)
const GRASS = Color("74a952")
const WOOD = Color("7a4f32")
const STONE = Color("9a9ca6")

const SKINS = ["f6cfa6", "e3ac7f", "b97c52", "8a573a"]
const HAIRS = ["4a2f22", "e2b75a", "a9492b", "39323f", "cfcbc6", "7b5232"]
const SHIRTS = ["d9803c", "3f9a8c", "b65a8a", "e6dcc0", "8a6cc0", "c7b043"]
const UNIFORMS = {"watch": "3e66b8", "bandits": "7c2630", "thieves": "4a4658"}

# Facing down, up and right. h is hair, s skin, e an eye, c cloth, b a belt, t trousers and f a shoe.
const BODIES = [
	[" hhhhhh ", "hhhhhhhh", "hhsssshh", "hsessesh", " sesses ", " ssssss ", " cccccc ", "cccccccc", "cccccccc", "sbbbbbbs"],
	[" hhhhhh ", "hhhhhhhh", "hhhhhhhh", "hhhhhhhh", " hhhhhh ", " shhhhs ", " cccccc ", "cccccccc", "cccccccc", "sbbbbbbs"],
	[" hhhhhh ", "hhhhhhhh", "hhhhsss ", "hhhsses ", " hhssess", "  sssss ", "  cccc  ", " cccccc ", " cccccc ", " bbssbb "],
]
const STANDING = [[" tttttt ", " tt  tt ", " tt  tt ", " ff  ff "], ["  tttt  ", "  tttt  ", "   tt   ", "   fff  "]]
# The legs from the front and from the side: four frames of a walk, and then sitting.
const POSES = [
	STANDING,
	[[" tttttt ", " tt  tt ", " ff  tt ", "     ff "], ["  tttt  ", " ttt tt ", "ft   tt ", "f    fff"]],
	STANDING,
	[[" tttttt ", " tt  tt ", " tt  ff ", " ff     "], ["  tttt  ", "  ttttt ", " ft  tt ", " f   ff "]],
	[["ffttttff"], [" tttttff"]],
]
const SITTING = 4
const FRAME = Vector2(12, 18)

# Each is rectangles, drawn in order: x, y, width, height and colour.
const THINGS = {
	"bed": [[6, 2, 12, 20, "7a4f32"], [7, 4, 10, 5, "f3ecdc"], [7, 9, 10, 11, "b8504a"], [7, 9, 10, 2, "dc8074"]],
	"well": [
		[4, 12, 16, 10, "85868f"], [4, 11, 16, 7, "c0c1c8"], [6, 13, 12, 4, "3f86c4"], [8, 14, 3, 1, "a6dcf5"],
		[4, 5, 2, 9, "7a4f32"], [18, 5, 2, 9, "7a4f32"], [2, 3, 20, 4, "b04a3c"], [4, 1, 16, 2, "cf6a50"],
	],
	"stall": [
		[2, 14, 20, 7, "7a4f32"], [2, 13, 20, 3, "b98552"], [2, 7, 1, 7, "7a4f32"], [21, 7, 1, 7, "7a4f32"],
		[5, 12, 4, 3, "d8402f"], [10, 12, 4, 3, "a8cc48"], [15, 12, 4, 3, "d8402f"], [1, 2, 22, 6, "f3ecdc"],
		[1, 2, 4, 7, "c9463c"], [10, 2, 4, 7, "c9463c"], [19, 2, 4, 7, "c9463c"],
	],
	"oven": [[5, 7, 14, 13, "a35c44"], [7, 4, 10, 3, "bf7455"], [8, 11, 8, 7, "3a2220"], [9, 14, 6, 4, "f08a2c"], [11, 15, 2, 3, "ffe07a"]],
	"barrel": [[7, 6, 10, 13, "96623a"], [8, 5, 8, 3, "c08d58"], [7, 10, 10, 1, "4c4650"], [7, 16, 10, 1, "4c4650"]],
	"berry_bush": [[5, 9, 14, 9, "3d7d42"], [7, 6, 10, 4, "55994c"], [8, 10, 2, 2, "b03a78"], [14, 8, 2, 2, "b03a78"], [12, 14, 2, 2, "b03a78"]],
}
const PARCEL = [[9, 10, 6, 5, "d9a85c"], [10, 9, 4, 2, "f0cf8a"]]


static func texture(image: Image) -> ImageTexture:
	var made := ImageTexture.new()
	# With no flags, pixels stay sharp.
	made.create_from_image(image, 0)
	return made


# A sheet with a column for each pose and a row for each facing. The name decides the colours.
static func person(being: Dictionary) -> ImageTexture:
	var dice: PoolByteArray = being.name.md5_buffer()
	var cloth: String = UNIFORMS.get(being.get("faction"), SHIRTS[dice[0] % SHIRTS.size()])
	var colours := {
		"c": Color("e0382f" if being.player else cloth),
		"s": Color(SKINS[dice[1] % SKINS.size()]),
		"h": Color(HAIRS[dice[2] % HAIRS.size()]),
		"e": OUTLINE,
		"b": WOOD,
		"t": Color("4d5273"),
		"f": Color("4a3328"),
	}
	var sheet := _blank(FRAME * Vector2(POSES.size(), BODIES.size()))
	for facing in BODIES.size():
		for pose in POSES.size():
			var rows: Array = BODIES[facing] + POSES[pose][facing / 2]
			var corner: Vector2 = FRAME * Vector2(pose, facing) + Vector2(2, 16 - rows.size() - pose % 2)
			for y in rows.size():
				for x in 8:
					if rows[y][x] != " ":
						sheet.set_pixelv(corner + Vector2(x, y), colours[rows[y][x]])
	return texture(_outlined(sheet))


static func thing(kind: String) -> ImageTexture:
	var image := _blank(Vector2(24, 24))
	for part in THINGS.get(kind, PARCEL):
		_fill(image, part[0], part[1], part[2], part[3], Color(part[4]))
	return texture(_outlined(image))


# Each tile's name, with a list of its variants.
static func tiles() -> Dictionary:
	var dice := RandomNumberGenerator.new()
	dice.seed = 1
	var made := {}
	var names := ["grass", "road", "cobbles", "crops", "boards", "shadow", "door", "open"]
	names += ["stone_top", "stone_face", "timber_top", "timber_face"]
	names += ["verge_n", "verge_s", "verge_w", "verge_e", "tree"]
	for tile in names:
		made[tile] = []
		for variant in 12 if tile == "grass" else 3:
			var image := _tree(dice) if tile == "tree" else _tile(tile, variant, dice)
			image.unlock()
			made[tile].append(image)
	return made


static func box(colour: Color) -> StyleBoxFlat:
	var style := StyleBoxFlat.new()
	style.bg_color = colour
	style.set_corner_radius_all(6)
	for side in 4:
		style.set_default_margin(side, 8 if side % 2 else 12)
	return style


# Godot's built-in font has only Latin-1, and models like typographic punctuation.
static func printable(text: String) -> String:
	var plain := {"‘": "'", "’": "'", "“": '"', "”": '"', "–": "-", "—": " - ", "…": "...", "\n": " "}
	for mark in plain:
		text = text.replace(mark, plain[mark])
	return text


static func reading_seconds(text: String) -> float:
	return 4 + text.length() / 15.0


static func _tile(tile: String, variant: int, dice: RandomNumberGenerator) -> Image:
	var image := _blank(Vector2(SIDE, SIDE))
	match tile:
		"grass":
			_speckle(image, GRASS, Vector2(1, 2), dice)
			if variant < 2:
				var x := dice.randi_range(2, 12)
				var petal: Color = [Color("fff6e0"), Color("f2a0b8")][variant]
				_fill(image, x - 1, 4 + 6 * variant, 3, 1, petal)
				_fill(image, x, 3 + 6 * variant, 1, 3, petal)
				_fill(image, x, 4 + 6 * variant, 1, 1, GOLD)
		"road":
			_speckle(image, Color("cfb17c"), Vector2(2, 1), dice)
		"cobbles":
			_bricks(image, 0, Vector2(4, 4), Color("bcb3a2"), 0.12, dice)
		"boards":
			_bricks(image, 0, Vector2(16, 4), Color("c2925c"), 0.15, dice)
		"crops":
			_speckle(image, Color("8a623f"), Vector2(2, 1), dice)
			for stalk in 16:
				var top: int = stalk / 8 * 8 + dice.randi_range(0, 2)
				_fill(image, stalk % 8 * 2, top, 1, 5, Color("b9ae48"))
				_fill(image, stalk % 8 * 2, top, 1, 2, GOLD)
		"stone_top", "stone_face":
			_bricks(image, 0, Vector2(8, 8), STONE, 0.25, dice)
			if tile == "stone_face":
				_bricks(image, 7, Vector2(8, 3), STONE.darkened(0.22), 0.3, dice)
		"timber_top", "timber_face":
			_bricks(image, 0, Vector2(4, 4), Color("a8503e"), 0.22, dice)
			if tile == "timber_face":
				_fill(image, 0, 6, 16, 10, WOOD.darkened(0.2))
				_fill(image, 1, 7, 15, 8, Color("eadcb9"))
				if variant == 0:
					_fill(image, 5, 8, 7, 5, WOOD)
					_fill(image, 6, 9, 5, 3, Color("8ec6e0"))
		"shadow":
			_fill(image, 0, 0, 16, 3, SHADOW)
		"door":
			_fill(image, 0, 2, 16, 14, WOOD.darkened(0.35))
			for plank in 3:
				_fill(image, 2 + 4 * plank, 4, 3 + plank / 2, 12, WOOD.lightened(0.1))
			_fill(image, 11, 9, 2, 2, GOLD)
		"open":
			_fill(image, 0, 2, 3, 14, WOOD.darkened(0.2))
			_fill(image, 15, 2, 1, 14, WOOD.darkened(0.35))
		"verge_n", "verge_s", "verge_w", "verge_e":
			for along in SIDE:
				var depth := dice.randi_range(1, 2)
				var start: int = 0 if tile in ["verge_n", "verge_w"] else SIDE - depth
				if tile in ["verge_n", "verge_s"]:
					_fill(image, along, start, 1, depth, GRASS)
				else:
					_fill(image, start, along, depth, 1, GRASS)
	return image


static func _tree(dice: RandomNumberGenerator) -> Image:
	var image := _blank(Vector2(24, 28))
	var leaf := Color("2f7043").lightened(dice.randf_range(0, 0.1))
	_fill(image, 10, 19, 4, 7, WOOD)
	for y in range(1, 22):
		for x in range(1, 23):
			if Vector2(x, y).distance_to(Vector2(11.5, 11)) < dice.randf_range(9.3, 10.2):
				var shade := Vector2(x, y).distance_to(Vector2(9, 7)) + dice.randf_range(-2, 2)
				var lit := leaf.linear_interpolate(Color("8fc75a"), 0.35)
				image.set_pixel(x, y, lit if shade < 5 else leaf if shade < 10 else leaf.darkened(0.25))
	return _outlined(image)


static func _speckle(image: Image, colour: Color, size: Vector2, dice: RandomNumberGenerator) -> void:
	_fill(image, 0, 0, SIDE, SIDE, colour)
	for speck in 7:
		var shade := colour.darkened(0.08) if speck % 2 else colour.lightened(0.08)
		_fill(image, dice.randi_range(0, 14), dice.randi_range(0, 14), int(size.x), int(size.y), shade)


static func _bricks(
	image: Image, top: int, size: Vector2, colour: Color, joint: float, dice: RandomNumberGenerator
) -> void:
	var width := int(size.x)
	var height := int(size.y)
	_fill(image, 0, top, SIDE, SIDE, colour.darkened(joint))
	for y in range(top, SIDE, height):
		for x in range(-(y / height % 2) * width / 2, SIDE, width):
			_fill(image, x, y, width - 1, height - 1, colour.lightened(dice.randf_range(0, 0.1)))


static func _blank(size: Vector2) -> Image:
	var image := Image.new()
	image.create(int(size.x), int(size.y), false, Image.FORMAT_RGBA8)
	image.lock()
	return image


static func _fill(image: Image, left: int, top: int, width: int, height: int, colour: Color) -> void:
	for y in range(max(top, 0), min(top + height, image.get_height())):
		for x in range(max(left, 0), min(left + width, image.get_width())):
			image.set_pixel(x, y, colour)


# The picture needs a clear margin of one pixel.
static func _outlined(image: Image) -> Image:
	var whole := Rect2(Vector2.ZERO, image.get_size())
	var dark := _blank(whole.size)
	var result := _blank(whole.size)
	for each in [image, dark, result]:
		each.unlock()
	dark.fill(OUTLINE)
	for side in SIDES:
		result.blit_rect_mask(dark, image, whole, SIDES[side])
	result.blend_rect(image, whole, Vector2.ZERO)
	return result
