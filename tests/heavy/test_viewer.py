"""The viewer in Chromium, against a real server. `make test-heavy` installs what it needs."""

import re
import shutil
import socket
import threading
import time
from types import SimpleNamespace
from urllib.parse import quote, urlsplit

import numpy as np
import pytest
import uvicorn
from fastapi import FastAPI
from playwright.sync_api import expect, sync_playwright
from servers import Server
from stand_in import StandIn, calls
from yards import YARD, yard_in

from enliven import Game, Map, Scene, World
from enliven.minds import LlmMind, ScriptedModel
from enliven.server import create_app

PATIENCE_SECONDS = 30
QUIET = [
    "--disable-background-networking",
    "--disable-component-update",
    "--no-proxy-server",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
]
MARKUP = "<img src=x class=made><b class=made>&amp;</b>"
DOOR = "initial: shut\nstates: {shut: {}, open: {}}\n"
BRUTE = """
initial: idle
needs:
  health: {start: 250, max: 250, urgent: {below: 50}}
  mood: {start: -50, min: -100, max: 100, urgent: {above: 80}}
  gold: {start: 750000, max: 1000000}
  focus: {start: 0.25, max: 1}
animations: {spin: {duration: 0.5s}}
states:
  idle: {}
  slash:
    duration: 0.8s
    interruptible: false
    cancels: {dodge: 0.1s, slash2: 0.3s..0.5s}
    cues: {hit: 0.2s}
  slash2: {duration: 1s, from: slash}
  dodge: {duration: 0.4s}
  cast: {duration: 3s..8s, interruptible: 2s}
  whirl: {animation: spin, interruptible: loop}
  spit: {applies: [poison, silence]}
layers:
  arms:
    initial: free
    states: {free: {}, wave: {duration: 2s, during: idle}}
effects:
  poison: {duration: 6s, rates: {health: -25}, stacks: 3}
  silence: {blocks: cast}
"""

# A canvas has no text to look for, so this keeps what the latest frame wrote on it.
WATCH_THE_CANVAS = """
    const { fillText, setTransform } = CanvasRenderingContext2D.prototype;
    Object.assign(CanvasRenderingContext2D.prototype, {
        setTransform(...given) { window.lettered = []; setTransform.apply(this, given); },
        fillText(...given) { window.lettered.push(given[0]); fillText.apply(this, given); },
    });
"""


def eventually(condition):
    deadline = time.monotonic() + PATIENCE_SECONDS
    while not (found := condition()):
        assert time.monotonic() < deadline, "it never came to that"
        time.sleep(0.05)
    return found


class Tab:
    def __init__(self, context, server, fragment):
        self.page, self.server = context.new_page(), server
        self.errors, self.addresses, self.expected = [], [], None
        self.page.on("console", lambda it: it.type == "error" and self.errors.append(it.text))
        self.page.on("pageerror", lambda it: self.errors.append(it.stack))
        self.page.on("request", lambda it: self.addresses.append(it.url))
        self.page.on("websocket", lambda it: self.addresses.append(it.url))
        self.page.add_init_script(WATCH_THE_CANVAS)
        self.page.goto(server.url + fragment)

    def __call__(self, selector):
        return self.page.locator(selector)

    def ask(self, expression, given=None):
        """It may use the page's `world` and `map`."""
        opening = "async (given) => { const { world, map } = await import('./static/main.js');"
        return self.page.evaluate(f"{opening} return {expression}; }}", given)

    def lettered(self):
        return self.ask("window.lettered")

    def point_of(self, name):
        where = "map.camera.toScreen(world.named(given).drawn)"
        x, y = eventually(lambda: self.ask(f"world.named(given)?.drawn && {where}", name))
        box = self("#map").bounding_box()
        return box["x"] + x, box["y"] + y

    def screen(self, position):
        x, y = self.ask("map.camera.toScreen(given)", list(position))
        box = self("#map").bounding_box()
        return box["x"] + x, box["y"] + y

    def colour_at(self, *position):
        pixel = "getImageData(...map.camera.toScreen(given), 1, 1).data"
        canvas = "document.querySelector('#map').getContext('2d')"
        return self.ask(f"[...{canvas}.{pixel}].slice(0, 3)", list(position))

    def drag(self, start, end):
        self.page.mouse.move(*self.screen(start))
        self.page.mouse.down()
        self.page.mouse.move(*self.screen(end), steps=4)
        self.page.mouse.up()

    def select(self, name, panel="Body"):
        eventually(lambda: self.ask("world.isLive && world.named(given) !== null", name))
        self("#find input").fill(name)
        self("#find input").press("Enter")
        expect(self("#name")).to_have_text(name)
        self.open(panel)

    def open(self, panel):
        self.page.get_by_role("tab", name=panel).click()

    def say(self, words):
        self("#talk input").fill(words)
        self("#talk input").press("Enter")
        expect(self("#talk input")).to_have_value("")

    def check(self):
        """The browser itself logs a refused request, which some tests are about."""
        assert {urlsplit(it).netloc for it in self.addresses} == {urlsplit(self.server.url).netloc}
        assert [it for it in self.errors if not (self.expected and self.expected in it)] == []


@pytest.fixture(scope="module")
def browser():
    if not (program := shutil.which("chromium")):
        pytest.fail("chromium isn't on the PATH: run `make debian`", pytrace=False)
    expect.set_options(timeout=1000 * PATIENCE_SECONDS)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=QUIET)


@pytest.fixture
def visit(browser):
    """Opens the viewer. Afterwards it must have logged no error, and asked no other origin."""
    tabs = []

    def open_tab(server, fragment=""):
        tabs.append(Tab(context, server, fragment))
        return tabs[-1]

    with browser.new_context(viewport={"width": 1280, "height": 800}) as context:
        yield open_tab
        for tab in tabs:
            tab.check()


@pytest.fixture(scope="module")
def shared(tmp_path_factory):
    door = tmp_path_factory.mktemp("viewer") / "door.yaml"
    door.write_text(DOOR)
    (brute := door.with_name("brute.yaml")).write_text(BRUTE)
    with Server("village", "--vessel", door, "--vessel", brute, "--watch") as server:
        server.door = door
        yield server


@pytest.fixture
def village(shared):
    """It is paused. Tests share it, so each changes only beings of its own."""
    shared.http.patch("/v1/clock", json={"paused": True, "speed": 1}).raise_for_status()
    return shared


@pytest.fixture
def own_server():
    """Ask for it before `visit`, so that the server outlasts the page."""
    servers = []

    def start(*arguments, **options):
        servers.append(Server(*arguments, **options).__enter__())
        return servers[-1]

    yield start
    for server in servers:
        server.__exit__()


def post(server, path, **data):
    return server.http.post(f"/v1{path}", json=data).raise_for_status().json()


def get(server, path):
    return server.http.get(f"/v1{path}").raise_for_status().json()


def spawn(server, name, vessel="humanoid", position=(40, -20)):
    post(server, "/beings", name=name, vessel=vessel, position=position)
    return f"/beings/{quote(name, safe='')}"


def test_the_map_shows_beings_in_their_states_colours_and_a_click_selects_one(village, visit):
    post(village, spawn(village, "Dot", position=(45, -5)) + "/proposals", state="sleep")
    tab = visit(village)
    eventually(lambda: {"Dot", "west-bush"} <= set(tab.lettered()))
    pixel = """[...document.querySelector('#map').getContext('2d')
        .getImageData(...map.camera.toScreen([45, -5]), 1, 1).data]"""

    assert tab.ask(pixel) == [0x6F, 0x7F, 0xF0, 255]
    asleep = get(village, "/stats")["census"]["sleep"]
    expect(tab("#legend li").filter(has_text="sleep")).to_have_text(f"sleep{asleep}")
    tab.page.mouse.click(*tab.point_of("Dot"))
    expect(tab("#name")).to_have_text("Dot")
    expect(tab("#state")).to_have_text("sleep")

    tab.expected = "404"
    village.http.delete("/v1/beings/Dot")
    expect(tab("#notices")).to_contain_text("Dot has left")
    expect(tab("#overview")).to_be_visible()


def test_the_map_pans_zooms_about_the_pointer_and_fits(village, visit):
    tab = visit(village)
    mouse, (x, y) = tab.page.mouse, tab.point_of("Mira")
    scale = tab.ask("map.camera.scale")

    mouse.move(700, 60)  # On the ground, since a being would be dragged instead.
    mouse.down()
    mouse.move(760, 90, steps=3)
    mouse.up()
    mouse.move(x + 60, y + 30)
    mouse.wheel(0, -300)
    eventually(lambda: tab.ask("map.camera.scale") > 1.5 * scale)

    assert tab.point_of("Mira") == pytest.approx((x + 60, y + 30), abs=3)
    expect(tab("#inspector")).to_be_hidden()
    tab("#fit").click()
    assert tab.point_of("Mira") == pytest.approx((x, y), abs=1)


def test_the_clock_is_stepped_sped_up_and_paused(village, visit):
    tab, tick = visit(village), get(village, "/status")["tick"]

    tab("#step").click()
    expect(tab("#tick")).to_have_text(f"tick {tick + 1:,}")
    tab("#speed").select_option("2")
    tab.page.get_by_role("button", name="Resume").click()
    eventually(lambda: get(village, "/status")["tick"] > tick + 10)
    tab.page.get_by_role("button", name="Pause").click()
    expect(tab("#pause")).to_have_text("Resume")

    status = get(village, "/status")
    assert (status["paused"], status["speed"]) == (True, 2)
    expect(tab("#tick")).to_have_text(f"tick {status['tick']:,}")
    expect(tab("#tick-chart")).to_contain_text("median")
    expect(tab("#tick-chart polyline")).to_have_count(1)


def test_the_graph_lights_a_route_and_the_timeline_gives_the_reasons(village, visit):
    path, tab = spawn(village, "Jumper"), visit(village)
    tab.select("Jumper")

    tab("[data-state=jump]").click()
    expect(tab(".node.current")).to_have_attribute("data-state", "jump")
    tab("[data-state=sleep]").click()
    expect(tab(".node.goal")).to_have_attribute("data-state", "sleep")
    expect(tab(".node.via")).to_have_attribute("data-state", "land")
    expect(tab(".arrow.lit")).to_have_count(2)
    expect(tab("#timeline li")).to_contain_text(['by way of "land"', "jump from idle", "accepted"])
    boxes = [it.bounding_box() for it in tab(".node rect").all()]
    assert len({(it["x"], it["y"]) for it in boxes if it["width"] > 55}) == 29

    tab("#step-second").click()
    expect(tab(".node.current")).to_have_attribute("data-state", "sleep")
    expect(tab(".node.goal, .arrow.lit")).to_have_count(0)
    tab.page.get_by_label("hunger", exact=True).fill("90")
    expect(tab(".need.urgent")).to_have_text("hunger90")
    tab.page.get_by_label("safe").click()
    eventually(lambda: get(village, path)["flags"]["safe"] is False)
    tab.open("Mind")
    expect(tab("#mind")).to_contain_text("hunger=90")


def along(part, whole):
    """Where a part begins and ends, as shares of the whole's width."""
    inner, outer = part.bounding_box(), whole.bounding_box()
    start = (inner["x"] - outer["x"]) / outer["width"]
    return start, start + inner["width"] / outer["width"]


def near(*shares):
    return pytest.approx(shares, abs=0.015)


def test_needs_are_drawn_to_their_own_ranges_and_effects_count_down(village, visit):
    path, tab = spawn(village, "Sick", "brute"), visit(village)
    tab.select("Sick")
    health = tab(".need").first

    texts = ["health250/ 250", "mood-50in -100..100", "gold750,000/ 1M", "focus0.25/ 1"]
    expect(tab(".need")).to_have_text(texts)
    expect(tab(".need.urgent")).to_have_count(0)
    for row, share in [(health, 0.2), (tab(".need").nth(1), 0.9)]:
        assert along(row.locator(".mark"), row.locator("input")) == near(share, share)
    for name, level in {"mood": "85", "gold": "999999", "focus": "0.5"}.items():
        tab.page.get_by_label(name, exact=True).fill(level)
        eventually(lambda: get(village, path)["needs"][name] == float(level))  # noqa: B023
    expect(tab(".need.urgent")).to_contain_text("mood85")

    for state in ["spit", "idle", "spit", "cast"]:
        post(village, f"{path}/proposals", state=state)
    expect(tab("#effects li")).to_have_text(["poison\u00d726.0 s", "silenceuntil removed"])
    expect(tab("#timeline li").first).to_contain_text("blocked")
    post(village, "/step", ticks=50)
    expect(tab("#effects li").first).to_contain_text("3.5 s")
    halved = re.compile(r"^\S+,0\.0 .*,50\.0$")
    expect(health.locator("polyline")).to_have_attribute("points", halved)
    post(village, "/step", ticks=70)
    expect(tab("#effects b")).to_have_text(["silence"])
    words = ["effect endedpoison · finished", "effect renewedpoison", "effect startedpoison"]
    expect(tab("#timeline li")).to_contain_text(words)


def test_a_layer_has_its_own_graph_and_leaves_the_map_and_the_legend_alone(village, visit):
    spawn(village, "Waver", "brute", (50, 30))
    tab = visit(village)
    tab.select("Waver")

    tab("[data-layer=arms] [data-state=wave]").click()
    expect(tab("#layers")).to_have_text("arms: wave")
    expect(tab(".node.current text")).to_have_text(["idle", "wave"])
    post(village, "/step", ticks=10)
    tab.page.reload()
    tab.select("Waver")
    expect(tab("[data-layer=arms] .times")).to_have_text("0.5 s in, 1.5 s left")
    tab("[data-state=slash]").click()
    expect(tab("#layers")).to_have_text("arms: free")
    tab("[data-state=wave]").click()

    words = ["wrong_state", "arms: free from wave · interrupted", "slash from idle", "accepted"]
    expect(tab("#timeline li")).to_contain_text(words)
    assert tab.ask("world.named('Waver').state") == "slash"
    expect(tab("#legend")).to_contain_text("slash")
    expect(tab("#legend")).not_to_contain_text("free")


def test_a_states_bar_has_its_lock_windows_cues_and_playhead(village, visit):
    path, tab = spawn(village, "Fighter", "brute"), visit(village)
    tab.select("Fighter")
    base = tab(".machine").first
    part, top = base.locator, base.locator(".graph").bounding_box()["y"]

    def has_playhead_at(share):
        return along(part(".playhead"), part(".length")) == near(share, share)

    tab("[data-state=slash]").click()
    tab("[data-state=slash2]").click()
    post(village, "/step", ticks=4)
    expect(part(".route")).to_have_text("slash→slash2")
    expect(part(".window text")).to_have_text(["→ dodge from 0.1 s", "→ slash2 0.3..0.5 s"])
    expect(part(".now text")).to_have_text(["→ dodge from 0.1 s", "hit 0.2 s"])
    assert along(part(".window rect").last, part(".length")) == near(3 / 8, 5 / 8)
    assert along(part(".lock"), part(".length")) == near(0, 1)
    assert has_playhead_at(1 / 4)
    assert part(".graph").bounding_box()["y"] == top

    post(village, f"{path}/proposals", state="cast", force=True)
    length = get(village, path)["remaining"]
    expect(part(".end")).to_have_text(f"ends at {length:g} s, drawn from 3..8 s")
    assert along(part(".lock"), part(".length")) == near(0, 2 / length)

    post(village, f"{path}/proposals", state="whirl", force=True)
    post(village, "/step", ticks=45)
    expect(part(".axis")).to_have_text(["1.5 s", "open-ended · 3 s"])
    expect(part(".lock-text")).to_have_text("locked, opens every 0.5 s")
    expect(part(".opening")).to_have_count(3)
    eventually(lambda: has_playhead_at(1 / 2))


def test_a_skill_is_called_from_its_form_and_the_walker_is_drawn_on_its_way(village, visit):
    spawn(village, "Walker", position=(-45, -30))
    tab = visit(village)
    tab.select("Walker", "Skills")

    tab("#skill").select_option("eat")
    tab("[name=targetId]").fill("moon")
    tab.page.get_by_role("button", name="Call", exact=True).click()
    expect(tab("#skills output")).to_contain_text("unknown_target")
    tab("#skill").select_option("moveTo")
    tab("[name=target]").fill("-25, -30")
    tab("#arguments [name=speed]").select_option(label="run")
    tab.page.get_by_role("button", name="Call", exact=True).click()
    expect(tab("#skills output")).to_contain_text("accepted")
    post(village, "/step", ticks=20)

    position = get(village, "/beings/Walker")["position"]
    assert position == pytest.approx([-41, -30])
    eventually(lambda: tab.ask("world.named('Walker').drawn") == pytest.approx(position, abs=0.02))


def test_a_being_hears_and_remembers_a_visitor_even_one_who_had_died(village, visit):
    spawn(village, "Hearer", position=(-60, 40))
    tab = visit(village)
    tab.select("Hearer", "Memory")

    tab.say("Hello there.")
    eventually(lambda: "Hello there." in tab.lettered())
    post(village, "/beings/Visitor/proposals", state="dead", force=True)
    tab.say("Still here.")

    expect(tab("#memory li")).to_contain_text(["Still here.", "Hello there."])
    expect(tab("#memory .entity text")).to_have_text("Visitor")
    assert get(village, "/beings/Visitor")["player"]
    tab.open("Body")
    expect(tab("#timeline")).to_contain_text("Still here.")
    village.http.delete("/v1/players/Visitor?purge=true").raise_for_status()
    expect(tab("#inspector")).not_to_contain_text("Visitor said", use_inner_text=True)


def test_a_villager_with_no_model_answers(village, visit):
    path = spawn(village, "Chatty", position=(-70, -70))
    village.http.put(f"/v1{path}/mind", json={"kind": "utility"}).raise_for_status()
    tab = visit(village)
    tab.select("Chatty")

    tab.say("Good day.")
    post(village, "/step", ticks=80)

    expect(tab("#timeline")).to_contain_text("said to Visitor")


def test_markup_in_names_states_speech_and_memories_stays_text(village, visit):
    states = {it: {} for it in (MARKUP, "__proto__", "constructor")}
    vessel = {"initial": MARKUP, "states": states}
    village.http.put("/v1/vessels/odd", json=vessel).raise_for_status()
    spawn(village, name := f"{MARKUP}/?#", "odd", (60, -40))
    tab = visit(village)
    expect(tab("#roster")).to_contain_text(name)
    expect(tab("#legend")).to_contain_text(MARKUP)
    tab.select(name)

    tab.say(MARKUP)
    expect(tab(".node.current")).to_have_attribute("data-state", MARKUP)
    expect(tab("#timeline .speech")).to_have_text(MARKUP)
    eventually(lambda: "<b" in "".join(tab.lettered()))
    tab.open("Mind")
    expect(tab("#mind")).to_contain_text(MARKUP)
    tab.open("Memory")
    expect(tab("#memory li")).to_contain_text(MARKUP)
    tab("#close").click()
    expect(tab("#overheard")).to_contain_text(MARKUP)
    expect(tab(".made")).to_have_count(0)


def test_markup_in_layers_effects_needs_cues_and_windows_stays_text(village, visit):
    layer, effect, need, target = (f"{MARKUP[:23]}{it}" for it in range(4))
    swing = {"duration": 9, "interruptible": False, "cancels": {target: 1}, "cues": {MARKUP: 2}}
    states = {"__proto__": swing | {"applies": [effect, "constructor"]}, target: {}}
    vessel = {
        "initial": "idle",
        "needs": {need: {}, "toString": {}},
        "states": {"idle": {}},
        "layers": {layer: {"initial": "__proto__", "states": states}},
        "effects": {effect: {}, "constructor": {}},
    }
    village.http.put("/v1/vessels/odder", json=vessel).raise_for_status()
    spawn(village, "Odder", "odder")
    tab = visit(village)
    tab.select("Odder")

    expect(tab("#layers")).to_have_text(f"{layer}: __proto__")
    expect(tab("#effects b")).to_have_text([effect, "constructor"])
    expect(tab(".need")).to_contain_text([need, "toString"])
    expect(tab(".bar :is(.cue, .window) title")).to_contain_text([target, MARKUP])
    expect(tab(".made")).to_have_count(0)


def test_saving_a_vessel_redraws_its_graph_or_shows_the_checkers_message(village, visit):
    spawn(village, "Gate", "door")
    tab = visit(village)
    tab.select("Gate")
    expect(tab(".node text")).to_have_text(["shut", "open"])

    village.door.write_text(DOOR.replace("shut: {}", "shut: {to: [opne]}"))
    expect(tab(".notice.bad")).to_contain_text(re.compile(r'door\.yaml:2.*Did you mean "open"'))
    village.door.write_text(DOOR.replace("open", "ajar"))

    expect(tab(".node text")).to_have_text(["shut", "ajar"])
    expect(tab(".notice.bad")).to_have_count(0)


def test_a_table_minds_options_are_shown_with_their_scores(own_server, visit, write):
    option = "{for: beings, do: greet, score: 20}, {do: pose, with: {type: sit}, score: 0.01}"
    beings = f"{{Ida: {{mind: host}}, '{MARKUP}': {{at: [1, 0]}}}}"
    scene = write(f"minds: {{host: {{options: [{option}]}}}}\nbeings: {beings}")
    tab = visit(server := own_server(scene, "--lockstep"))
    tab.select("Ida", "Mind")
    rows = [re.compile(rf"greet {re.escape(MARKUP)} .*\d\d100%"), re.compile(r"pose .*0\.0\d+<1%")]

    expect(tab("#options tbody tr")).to_have_text(rows)
    expect(tab("#mind")).to_contain_text("It has made none since you first looked.")
    post(server, "/step", ticks=1)

    expect(tab("#decision tbody tr")).to_have_text(rows)
    expect(tab("#decision .chosen")).to_contain_text("greet")
    expect(tab("#mind")).to_contain_text("Its last decision, at 0:00.0")
    expect(tab(".made")).to_have_count(0)
    tab.select(MARKUP, "Mind")
    expect(tab("#mind pre")).to_contain_text("You: <img")
    expect(tab(".options")).to_have_count(0)


def test_a_machines_state_and_variables_are_shown_for_each_player(own_server, visit, write):
    ways = {"met": {"to": "warm", "when": True, "adds": {"trust": 2}}}
    states = {"wary": {"transitions": ways}, "warm": {}}
    machine = {"initialState": "wary", "variables": {"trust": 0}, "states": states}
    scene = write(f"beings: {{Ida: {{}}, '{MARKUP}': {{at: [1, 0], player: true}}}}")
    server = own_server(scene, "--lockstep")
    spec = {"kind": "none", "machine": machine}
    server.http.put("/v1/beings/Ida/mind", json=spec).raise_for_status()
    for _ in range(3):
        post(server, "/step", ticks=1, settle=30)

    (tab := visit(server)).select("Ida", "Mind")

    expect(tab("#standings td")).to_have_text([MARKUP, "warm", "trust = 2"])


def test_a_long_list_of_options_is_summed_up(village, visit):
    being = spawn(village, "Chooser", position=(0, 1))
    village.http.put(f"/v1{being}/mind", json={"kind": "utility"}).raise_for_status()
    count = len(get(village, f"{being}/shown")["options"])
    (tab := visit(village)).select("Chooser", "Mind")

    expect(tab("#options tbody tr")).to_have_count(8)
    expect(tab("#options tfoot")).to_contain_text(f"and {count - 8} more")
    village.http.delete(f"/v1{being}").raise_for_status()


def test_a_token_is_asked_for_and_a_read_only_one_can_only_watch(own_server, visit):
    tokens = {"ENLIVEN_TOKEN": "a+full/token??>", "ENLIVEN_READ_TOKEN": "just+watching"}
    server = own_server("village", "--lockstep", env=tokens)
    tab = visit(server)
    tab.expected = "401"

    for token, words in [("wrong", "ENLIVEN_TOKEN"), (tokens["ENLIVEN_TOKEN"], "didn't accept")]:
        expect(tab("#token[open]")).to_contain_text(words)
        tab("#token input").fill(token)
        tab("#token input").press("Enter")
    tab("#step").click()
    expect(tab("#tick")).to_have_text("tick 1")
    tab.page.reload()
    expect(tab("#step")).to_be_enabled()
    expect(tab("#pause")).to_be_disabled()

    watcher = visit(server, "/#token=just+watching")
    watcher.select("Mira")
    watcher("[data-state=jump]").click()
    watcher.open("Skills")
    assert watcher.page.url == server.url + "/"
    expect(watcher("#read-only")).to_be_visible()
    for private in ["mind", "memory"]:
        expect(watcher(f"[aria-controls={private}]")).to_be_hidden()
    for control in ["#step", "#skill", "#talk input", "#vitals input >> nth=0"]:
        expect(watcher(control)).to_be_disabled()
    assert not any("watching" in it.partition("#")[0] for it in watcher.addresses)


def test_the_page_says_when_the_server_has_gone_and_carries_on_after(own_server, visit, tmp_path):
    server = own_server("village", "--lockstep", "--data", tmp_path)
    tab = visit(server)
    tab.expected = "net::ERR_"
    tab.select("Mira")

    server.kill()
    expect(tab("#notices")).to_contain_text("Disconnected")
    expect(tab("#step")).to_be_disabled()
    server = own_server("village", "--lockstep", "--data", tmp_path, "--port", server.port)
    post(server, "/beings/Mira/proposals", state="cry", force=True)

    expect(tab(".node.current")).to_have_attribute("data-state", "cry")
    expect(tab("#notices")).to_be_empty()
    tab.ask("world.take({ type: 'clock', behind: 0.5, trouble: 'it is nearly full' })")
    expect(tab(".notice")).to_contain_text(["0.50 s behind", "it is nearly full"])


def test_a_models_prompt_reply_verdicts_and_spend_are_shown(own_server, visit):
    with StandIn("openai") as model:
        model.script(calls(("eat", {"targetId": "moon"}), text=MARKUP, usage=(1200, 34)))
        server = own_server("--lockstep", "--mind", model.spec, env=model.environment)
        path = spawn(server, "Mira")
        server.http.put(f"/v1{path}/mind", json={"kind": "llm"}).raise_for_status()
        for _ in range(2):
            post(server, "/step", ticks=1, settle=PATIENCE_SECONDS)
        tab = visit(server)
        tab.select("Mira", "Mind")

        first = tab("#mind article").last
        expect(first.locator(".thought")).to_have_text(MARKUP)
        expect(first.locator(".call")).to_contain_text("unknown_target")
        expect(first.locator("pre")).to_contain_text("You: Mira")
        expect(tab("#spend-chart")).to_contain_text(re.compile(r"\d calls? · [\d,]{5,} tokens"))
        expect(tab("#spend-chart polyline")).to_have_count(1)
        expect(tab(".made")).to_have_count(0)
        server.http.delete(f"/v1{path}/mind")


def test_a_frame_of_a_thousand_villagers_is_quick(own_server, visit):
    server = own_server("village", "--beings", 1000, "--lockstep")
    post(server, "/step", ticks=40)
    tab = visit(server)
    eventually(lambda: tab.ask("world.isLive"))
    timed = """import('/static/paint.js').then(({ paint }) => Array.from({ length: 30 }, () => {
        const context = document.querySelector('#map').getContext('2d'), began = performance.now();
        const drawn = paint(context, world, map).bodies.length;
        context.getImageData(0, 0, 1, 1);  // Drawing is put off until something needs it.
        return [performance.now() - began, drawn];
    }))"""

    # The best of many, since other programs may have the processor for any one of them.
    milliseconds, drawn = min(tab.ask(timed))

    print(f"{drawn} beings in {milliseconds:.1f} ms")
    assert drawn == get(server, "/status")["beings"] >= 1000
    assert milliseconds < 33


@pytest.fixture
def own_loop(monkeypatch):
    monkeypatch.delenv("ENLIVEN_TOKEN", raising=False)
    scene = Scene.load("village")
    scene.view()
    yield scene
    scene.close_view()


def test_a_games_own_loop_is_shown_in_full_with_no_controls_and_no_guessing(own_loop, visit):
    scene = own_loop
    tab = visit(SimpleNamespace(url=scene.view()))
    scene.spawn("humanoid", "Ann", (40, -20), player=True)
    scene.spawn("humanoid", "Walker", (41, -20))
    scene.call("Ann", "communicate", {"targetId": "Walker", "content": "Go east."})
    scene.advance(20)
    scene.set_mind("Walker", LlmMind(ScriptedModel([("moveTo", {"target": [90, -20]})])))
    for _ in range(60):
        scene.advance()
        scene.settle()
    tab.select("Walker")

    expect(tab("#scene")).to_have_text("village")
    expect(tab("#read-only")).to_be_visible()
    for control in ("#transport", "#talk"):
        expect(tab(control)).to_be_hidden()
    expect(tab("#vitals input").first).to_be_disabled()
    tab(".node[data-state=sleep]").click()
    tab.page.keyboard.press(".")
    expect(tab("#timeline")).to_contain_text("moveTo")
    tab.open("Mind")
    expect(tab("#mind article pre").last).to_contain_text('Ann said to you: "Go east."')
    expect(tab("#spend-chart")).to_contain_text("call")
    tab.open("Memory")
    expect(tab("#memory ol")).to_contain_text("Go east.")

    # The loop has stopped in the middle of the walk.
    x = scene.position("Walker")[0]
    assert 42 < x < 80
    eventually(lambda: tab.ask("world.named('Walker').drawn[0]") == pytest.approx(x, abs=0.01))
    expect(tab("#tick")).to_have_text("tick 80")


@pytest.fixture
def mounted():
    npcs = create_app(Game("village"), lockstep=True, token="sesame")
    outer = FastAPI(lifespan=npcs.lifespan)
    outer.mount("/games/npcs", npcs)
    server = uvicorn.Server(uvicorn.Config(outer, log_config=None, ws="websockets-sansio"))
    with socket.create_server(("127.0.0.1", 0)) as listener:
        url = f"http://127.0.0.1:{listener.getsockname()[1]}/games/npcs"
        (thread := threading.Thread(target=server.run, args=[[listener]])).start()
        yield SimpleNamespace(url=url)
        server.should_exit = True
        thread.join()


def test_the_viewer_works_under_a_prefix_in_another_app(mounted, visit):
    tab = visit(mounted, "#token=sesame")
    tab.select("Mira")

    tab.say("Good day.")
    tab("#step-second").click()

    expect(tab("#tick")).to_have_text("tick 20")
    expect(tab("#timeline")).to_contain_text("Good day.")
    assert tab.page.url == f"{mounted.url}/"
    assert all(urlsplit(it).path.startswith("/games/npcs") for it in tab.addresses)


WALL, CLOSED, LOCKED = [92, 108, 118], [217, 160, 87], [232, 92, 84]


@pytest.fixture
def yard(own_server, tmp_path):
    server = own_server(yard_in(tmp_path), "--lockstep", "--watch")
    post(server, "/beings", name="Ada", vessel="humanoid", position=[6.5, 3.5], faction="watch")
    return server


def put(server, path, **data):
    server.http.put(f"/v1{path}", json=data).raise_for_status()


def test_a_map_is_drawn_with_its_first_row_on_top_and_a_door_cuts_off_sight(yard, visit):
    tab = visit(yard)
    eventually(lambda: tab.colour_at(9.5, 3.5) == CLOSED)
    assert tab.colour_at(9.5, 1.5) == WALL
    assert tab.screen((0, 0))[1] < tab.screen((0, 7))[1]
    assert "N" in tab.lettered()
    expect(tab("#factions li").first).to_have_text("watch1")
    floor = tab.colour_at(13.5, 3.5)

    tab.select("Ada")
    eventually(lambda: tab.colour_at(2.5, 1.5) != floor)
    expect(tab("#about")).to_contain_text("of watch")
    assert tab.colour_at(13.5, 3.5) == floor
    put(yard, "/map/doors", door=[9, 3], state="open")
    eventually(lambda: tab.colour_at(13.5, 3.5) != floor)
    assert tab.colour_at(11.5, 5.5) == floor
    put(yard, "/map/doors", door=[9, 3], state="locked")
    eventually(lambda: tab.colour_at(9.5, 3.15) == LOCKED)
    assert tab.colour_at(13.5, 3.5) == floor


def test_the_clock_shows_the_time_of_day_and_a_walker_its_way_round_the_wall(yard, visit):
    tab = visit(yard)
    expect(tab("#time")).to_have_text("06:00")
    post(yard, "/beings/Ada/calls", name="moveTo", arguments={"target": "gate"})
    post(yard, "/step", ticks=17)
    expect(tab("#time")).to_have_text("06:01")

    assert [9.5, 3.5] in tab.ask("world.wayOf(world.named('Ada'))")
    foreseen = tab.ask("world.positionOf(world.named('Ada'), 100)")
    post(yard, "/step", ticks=83)
    assert get(yard, "/beings/Ada")["position"] == pytest.approx(foreseen)
    assert foreseen[0] > 10


def test_a_designer_drags_and_places_but_not_into_a_wall(yard, visit):
    post(yard, "/things", kind="apple", name=MARKUP, position=[3.5, 4.5], count=3, price=2)
    tab = visit(yard)
    eventually(lambda: tab.colour_at(9.5, 3.5) == CLOSED)

    def position(path):
        return pytest.approx(get(yard, path)["position"], abs=0.1)

    tab.drag((6.5, 3.5), (9.5, 1.5))
    expect(tab(".notice")).to_have_text("Ada can't go there: column 9, row 1 is a wall.")
    tab.drag((6.5, 3.5), (12.5, 4.5))
    eventually(lambda: position("/beings/Ada") == [12.5, 4.5])
    tab.page.mouse.move(*tab.screen((3.5, 4.5)))
    eventually(lambda: "apple · 2 coins" in tab.lettered())
    tab.drag((3.5, 4.5), (3.5, 9))
    expect(tab(".notice")).to_have_text(f"{MARKUP} can't go there: that is outside the map.")
    tab.drag((3.5, 4.5), (2.5, 2.5))
    eventually(lambda: position(f"/things/{quote(MARKUP, safe='')}") == [2.5, 2.5])
    assert tab(".made").count() == 0

    tab("#brush").select_option("well")
    tab.page.mouse.click(*tab.screen((0.5, 0.5)))
    expect(tab(".notice")).to_contain_text("The well can't go there")
    tab.page.mouse.click(*tab.screen((5.5, 1.5)))
    expect(tab(".notice")).to_contain_text("has been placed")
    assert [it["kind"] for it in get(yard, "/things")["things"]].count("well") == 1
    tab("#brush").select_option(label="wall")
    tab.page.mouse.click(*tab.screen((5.5, 4.5)))
    eventually(lambda: tab.colour_at(5.5, 4.3) == WALL)
    tab.page.keyboard.press("Escape")
    expect(tab("#place")).to_have_attribute("aria-pressed", "false")


def test_a_map_that_is_edited_in_its_file_is_drawn_again(yard, visit, tmp_path):
    tab = visit(yard)
    eventually(lambda: tab.colour_at(9.5, 3.5) == CLOSED)
    yard_in(tmp_path).write_text(YARD.replace("#........D.........#", "#........#...#.....#"))
    eventually(lambda: tab.colour_at(13.5, 3.3) == WALL)


def test_a_huge_map_is_fetched_only_where_it_is_looked_at_and_a_frame_is_quick(visit, monkeypatch):
    monkeypatch.delenv("ENLIVEN_TOKEN", raising=False)
    tiles = np.zeros((4000, 6000), np.uint8)
    tiles[::12], tiles[:, ::15], tiles[6::12, ::15], tiles[::12, 7::15] = 1, 1, 3, 2
    scene = Scene(World(), map=Map(tiles))
    tab = visit(SimpleNamespace(url=scene.view()))
    timed = """import('/static/paint.js').then(({ paint }) => Array.from({ length: 20 }, () => {
        const context = document.querySelector('#map').getContext('2d'), began = performance.now();
        paint(context, world, map);
        context.getImageData(0, 0, 1, 1);
        return performance.now() - began;
    }))"""
    try:
        eventually(lambda: tab.ask("world.isLive"))
        expect(tab("#tools")).to_be_hidden()
        for scale in tab.ask("map.camera.scale"), 1.6, 7:
            view = {"x": 3000, "y": 2000, "scale": scale}
            tab.ask("[Object.assign(map.camera, given), map.redraw()]", view)
            eventually(lambda: tab.colour_at(3000.5, 2000.5)[0] > 40)
            tab.page.wait_for_timeout(1500)
            print(f"{scale:.2f} pixels a tile: {(milliseconds := min(tab.ask(timed))):.1f} ms")
            assert milliseconds < 33
        assert sum("/v1/map" in it for it in tab.addresses) < 100
    finally:
        tab.page.close()
        scene.close_view()
