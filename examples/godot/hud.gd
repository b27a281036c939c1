# The clock, the connection's status, subtitles and the box that the player types in.
# Text goes into Labels, which have no markup, so nobody's words can restyle the screen.
extends Control

const Art = preload("art.gd")

signal line_entered(text)

const PANEL = Color(0.1, 0.09, 0.12, 0.85)
const COLUMN_WIDTH = 560
# The most that `communicate` takes.
const MAX_LETTERS = 500

var clock := _label(Art.GOLD, PANEL)
var status := _label(Color.white, Color("a33b32"))
var notice := _label(Art.GOLD, PANEL)
var subtitle := _label(Color.white, PANEL)
var entry := LineEdit.new()

# The speaker and number of the line that is being streamed, and its text so far.
var _streaming := []
var _streamed := ""
var _seconds_left := {}


func _ready() -> void:
	clock.rect_position = Vector2(12, 12)
	add_child(clock)
	_add_column([status], false)
	_add_column([notice, subtitle, entry], true)
	entry.max_length = MAX_LETTERS
	entry.add_stylebox_override("normal", Art.box(PANEL))
	entry.connect("text_entered", self, "_on_entered")


func _process(delta: float) -> void:
	for label in _seconds_left:
		_seconds_left[label] -= delta
		if _seconds_left[label] <= 0:
			label.hide()


func _unhandled_key_input(key: InputEventKey) -> void:
	if key.pressed and not key.echo and key.scancode in [KEY_ENTER, KEY_KP_ENTER]:
		entry.grab_focus()
	elif key.is_action_pressed("ui_cancel"):
		entry.release_focus()


func is_typing() -> bool:
	return entry.has_focus()


func show_time(seconds: int) -> void:
	clock.visible = seconds >= 0
	clock.text = "%02d:%02d" % [seconds / 3600, seconds / 60 % 60]


func show_listener(who: String) -> void:
	var hint := "Click or use the arrow keys to walk."
	if who and is_typing():
		hint = "Say something to %s." % who
	elif who:
		hint += " Press Enter to speak to %s." % who
	if entry.placeholder_text != hint:
		entry.placeholder_text = hint


# It stays until it is replaced. "" hides it.
func show_status(text: String) -> void:
	status.text = text
	status.visible = text != ""


func show_notice(text: String) -> void:
	_show_briefly(notice, text)


func show_line(who: String, text: String, emotion) -> void:
	_streaming = []
	var speaker := "%s (%s)" % [who, emotion] if emotion else who
	_show_briefly(subtitle, "%s: %s" % [speaker, text])


func show_sentence(sentence: Dictionary) -> void:
	var line := [sentence.npc, sentence.line]
	if not sentence.cancelled:
		var before := _streamed + " " if line == _streaming else ""
		_streamed = (before + sentence.text).left(MAX_LETTERS)
		show_line(sentence.npc, _streamed, sentence.emotion)
		_streaming = line
	elif line == _streaming:
		_streaming = []
		subtitle.hide()


func _on_entered(text: String) -> void:
	entry.clear()
	entry.release_focus()
	if text.strip_edges():
		emit_signal("line_entered", text.strip_edges())


func _show_briefly(label: Label, text: String) -> void:
	label.text = Art.printable(text)
	label.show()
	_seconds_left[label] = Art.reading_seconds(text)


func _add_column(rows: Array, is_at_bottom: bool) -> void:
	var column := VBoxContainer.new()
	column.mouse_filter = MOUSE_FILTER_IGNORE
	column.alignment = BoxContainer.ALIGN_END if is_at_bottom else BoxContainer.ALIGN_BEGIN
	column.anchor_left = 0.5
	column.anchor_right = 0.5
	column.margin_left = -COLUMN_WIDTH / 2
	column.margin_right = COLUMN_WIDTH / 2
	column.anchor_bottom = 1
	column.margin_top = 12
	column.margin_bottom = -12
	add_child(column)
	for row in rows:
		if row is Label:
			row.autowrap = true
		# A hidden row isn't laid out, and would wrap its first text to a width of nothing.
		row.rect_size.x = COLUMN_WIDTH
		column.add_child(row)


static func _label(ink: Color, paper: Color) -> Label:
	var label := Label.new()
	label.visible = false
	label.align = Label.ALIGN_CENTER
	label.add_color_override("font_color", ink)
	label.add_stylebox_override("normal", Art.box(paper))
	return label
