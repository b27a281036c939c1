"""Dialogue, machines, lore and streamed sentences, as a server's client sees them."""

import asyncio
import json
import shutil
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from plots import Judge, wary
from stand_in import KEY, StandIn, says, status
from starlette.testclient import TestClient

from enliven import Game, ProviderError
from enliven._client.mirror import GameMirror
from enliven.cluster import Cluster
from enliven.minds import Budget, LlmMind, MemoirMind, ScriptedModel
from enliven.scenes import Kind
from enliven.server import create_app

SECRET = "I saw Odo at the mill."
GUARD = {
    "initialState": "wary",
    "variables": {"trust": 0},
    "states": {
        "wary": {
            "transitions": {
                "offers_gold": {
                    "to": "confides",
                    "requires": "player.coin >= 50",
                    "takes": {"coin": 50},
                },
                "toll_paid": {"to": "wary", "from": [], "takes": {"coin": 5}, "adds": {"trust": 1}},
            }
        },
        "confides": {"knows": [SECRET]},
    },
}
QUEST = {
    "quest": "locket",
    "initialState": "lost",
    "states": {"lost": {"transitions": {"finds_it": {"to": "found", "from": []}}}, "found": {}},
}
ALE = {"to": "open", "takes": {"coin": 5}}
INN = {"initialState": "open", "states": {"open": {"transitions": {"offers_gold": ALE}}}}
STREAM = {"accept": "text/event-stream"}
SAY = "/v1/npcs/guard/dialogue"


class Model:
    """Tells the secret if it is shown it. Its filter holds the sentence "Wait." until `go`."""

    def __init__(self, answer="[angry] Halt. Who goes there?", **options):
        self.prompts, self.judged, self.answer = [], [], answer
        self.waiting, self.go = threading.Event(), threading.Event()
        self.mind = LlmMind(ScriptedModel(self._answer), speech_filter=self._filter, **options)

    def _answer(self, prompt):
        self.prompts.append(prompt)
        return SECRET if SECRET in prompt else self.answer

    async def _filter(self, npc, player, text):
        if text == "Wait.":
            self.waiting.set()
            while not self.go.is_set():
                await asyncio.sleep(0.005)
        return text.replace("Darn", "Oh")

    def judge(self, question):
        self.judged.append(question)
        offers = [it for it in question.memories if "gold" in it.text]
        return {"offers_gold": offers[0]} if offers else {}


def game(model):
    minds = {"llm": model.mind} if model else {}
    scene = {"beings": {"near": {"at": [-30, 0]}, "far": {"at": [90, 9]}}}
    scene["factions"] = {"monks": {}}
    coin = {"coin": Kind(portable=True)}
    return Game(scene, minds=minds, judge=model and model.judge, kinds=coin)


def served(model, **options):
    return TestClient(create_app(game(model), **{"lockstep": True} | options))


def ok(response):
    assert response.is_success, response.text
    return response.json() if response.content else None


def refused(response):
    return response.status_code, response.json()["error"]


def line(text, **rest):
    return {"player": "ann", "text": text, **rest}


def key(text):
    return {"idempotency-key": text}


def events(response):
    assert response.headers["content-type"].startswith("text/event-stream"), response.text
    blocks = [it.split("\n") for it in response.text.removesuffix("\n\n").split("\n\n")]
    return [(a.removeprefix("event: "), json.loads(b.removeprefix("data: "))) for a, b in blocks]


def gate(http, coins=60, kind="llm", machine=(GUARD, QUEST)):
    ok(http.post("/v1/beings", json={"vessel": "humanoid", "name": "guard", "position": [1, 1]}))
    ann = {"vessel": "humanoid", "name": "ann", "player": True, "position": [2, 1]}
    ok(http.post("/v1/beings", json=ann))
    ok(http.post("/v1/things", json={"kind": "coin", "holder": "ann", "count": coins}))
    ok(http.put("/v1/beings/guard/mind", json={"kind": kind, "machine": machine}))


def coins(http):
    return [ok(http.get(f"/v1/beings/{it}/observation"))["coins"] for it in ("ann", "guard")]


def memories(http):
    found = ok(http.get("/v1/npcs/guard/memories", params={"player": "ann"}))["memories"]
    return sorted(it["text"] for it in found)


@pytest.fixture(params=[None, 2], ids=["one scene", "zones"])
def zones(request):
    return request.param


def test_an_npc_with_no_body_answers_and_leaves_the_payment_to_the_game(zones):
    model = Model("Darn. Halt.")
    with served(model, zones=zones) as http:
        poor, rich = ({"machine": GUARD, "facts": {"player.coin": it}} for it in (3, 60))

        lied = ok(http.post(SAY, json=line("Have some gold.", **poor)))
        paid = ok(http.post(SAY, json=line("Here is the gold.", **rich)))
        later = ok(http.post(SAY, json=line("Well?", **rich)))

        assert (lied["text"], lied["state"], lied["decisions"]) == ("Oh. Halt.", "wary", [])
        assert (paid["text"], paid["variables"]) == (SECRET, {"trust": 0})
        (decision,) = paid["decisions"]
        assert (decision["takes"], decision["evidence"]["text"]) == (
            {"coin": 50},
            "Here is the gold.",
        )
        assert later["decisions"] == []
        asked = {"player": "ann", **rich}
        assert ok(http.post("/v1/npcs/guard/evaluations", json=asked))["state"] == "confides"


def test_a_being_answers_by_its_own_machine_and_takes_real_coins_with_no_tick(zones):
    model = Model()
    with served(model, zones=zones) as http:
        gate(http)

        paid = ok(http.post(SAY, json=line("Here is the gold."), headers=key("a")))
        again = ok(http.post(SAY, json=line("Here is the gold."), headers=key("a")))

        assert (paid["text"], paid["quests"], again) == (SECRET, {"locket": "lost"}, paid)
        assert [it["takes"] for it in paid["decisions"]] == [{"coin": 50}]
        assert (coins(http), len(model.prompts)) == ([10, 50], 1)
        ok(http.post("/v1/step", json={"ticks": 3, "settle": 1}))
        assert (coins(http), len(model.judged)) == ([10, 50], 1)
        assert refused(http.post(SAY, json=line("Hi."), headers=key("a"))) == (409, "key_reused")
        assert refused(http.post(SAY, json=line("Hi.", facts={"player.coin": 99})))[0] == 422


def test_a_player_who_lacks_the_coins_gets_no_secret_from_a_being():
    with served(model := Model()) as http:
        gate(http, coins=49)

        reply = ok(http.post(SAY, json=line("Here is the gold.")))

        assert (reply["state"], coins(http), SECRET in model.prompts[0]) == ("wary", [49, 0], False)


def test_an_empty_offer_that_waits_for_the_judge_is_not_made_good_by_later_coins():
    faults, judge = [RuntimeError("down")], (model := Model()).judge

    def flaky(question):
        if faults:
            raise faults.pop()
        return judge(question) if "offers_gold" in question.conditions else {}

    model.judge, wary = flaky, GUARD["states"]["wary"]["transitions"]
    states = GUARD["states"] | {"wary": {"transitions": wary | {"is_rude": "confides"}}}
    with served(model) as http:
        gate(http, coins=49)
        mind = {"kind": "llm", "machine": GUARD | {"states": states}}
        ok(http.put("/v1/beings/guard/mind", json=mind))
        assert ok(http.post(SAY, json=line("Here is the gold.")))["error"]
        ok(http.post("/v1/things", json={"kind": "coin", "holder": "ann"}))

        states = [ok(http.post(SAY, json=line(it)))["state"] for it in ("Hi.", "Here is the gold.")]

        assert (states, coins(http)) == (["wary", "confides"], [0, 50])


def test_a_stream_has_each_sentence_and_then_the_reply_and_a_repeat_has_the_same(zones):
    with served(model := Model(), zones=zones) as http:
        first, again = (http.post(SAY, json=line("Hi."), headers=STREAM | key("a")) for _ in "12")

        *sentences, (last, reply) = events(first)
        assert sentences == [
            ("sentence", {"text": it, "emotion": "angry"}) for it in ("Halt.", "Who goes there?")
        ]
        assert (last, reply["text"], reply["state"]) == ("reply", "Halt. Who goes there?", None)
        assert (again.text, len(model.prompts)) == (first.text, 1)


def test_a_sentence_is_sent_while_the_line_is_unfinished_and_a_hang_up_loses_nothing(zones):
    model = Model("Halt. Wait. Go on.")

    async def hang_up_after_a_sentence(app):
        got, body = asyncio.Event(), json.dumps(line("Hi.")).encode()
        unread, sent = [{"type": "http.request", "body": body}], []
        headers = STREAM | key("a") | {"host": "localhost", "content-type": "application/json"}
        scope = {"type": "http", "method": "POST", "path": SAY, "client": ("127.0.0.1", 1)}
        scope |= {
            "query_string": b"",
            "headers": [(k.encode(), v.encode()) for k, v in headers.items()],
        }

        async def receive():
            return unread.pop() if unread else await got.wait() and {"type": "http.disconnect"}

        async def send(message):
            if message.get("body"):
                sent.append(message["body"])
                got.set()

        await app(scope, receive, send)
        return sent

    with served(model, zones=zones) as http:
        (sent,) = http.portal.call(hang_up_after_a_sentence, http.app)
        assert ok(http.post("/v1/step", json={"ticks": 25})) == {"tick": 25}
        model.go.set()

        assert sent == b'event: sentence\ndata: {"text":"Halt.","emotion":null}\n\n'
        assert ok(http.post(SAY, json=line("Hi."), headers=key("a")))["text"] == model.answer
        assert len(model.prompts) == 1


@pytest.mark.parametrize("is_under_way", [True, False])
def test_a_purge_takes_a_turn_and_a_repeat_does_not_bring_it_back(zones, is_under_way, tmp_path):
    model = Model("Wait.")
    with served(model, zones=zones, data=tmp_path) as http, ThreadPoolExecutor() as pool:
        said = {"json": line("I am Rumpelstiltskin."), "headers": key("a")}
        first = pool.submit(http.post, SAY, **said)
        assert model.waiting.wait(10)
        if not is_under_way:
            model.go.set()
            first.result()

        ok(http.delete("/v1/players/ann?purge=true"))
        model.go.set()

        assert first.result().status_code == (410 if is_under_way else 200)
        assert (refused(http.post(SAY, **said)), memories(http)) == ((410, "purged"), [])
    assert not [it for it in tmp_path.rglob("*") if it.is_file() and b"Rumpel" in it.read_bytes()]


@pytest.mark.parametrize("change", ["despawn", "load"])
def test_a_being_that_goes_during_its_turn_leaves_the_game_sound(change):
    model = Model("Wait.")
    with served(model) as http, ThreadPoolExecutor() as pool:
        gate(http)
        slot = http.get("/v1/snapshot?memories=true").content
        first = pool.submit(http.post, SAY, json=line("Hi."))
        assert model.waiting.wait(10)

        if change == "despawn":
            ok(http.delete("/v1/beings/guard"))
        else:
            binary = {"content-type": "application/octet-stream"}
            ok(http.put("/v1/snapshot", content=slot, headers=binary))
        model.go.set()

        if change == "despawn":
            assert ok(first.result())["text"] == "Wait."
        else:
            assert (refused(first.result()), memories(http)) == ((409, "interrupted"), [])
        assert ok(http.post(SAY, json=line("Hey.")))["text"] == "Wait."


def test_turns_past_the_limit_are_refused_and_a_drain_ends_those_under_way():
    model = Model("Halt. Wait.")
    with served(model, limits={"dialogues": 1}) as http, ThreadPoolExecutor() as pool:
        first = pool.submit(http.post, SAY, json=line("Hi."))
        assert model.waiting.wait(10)

        assert refused(http.post(SAY, json=line("Hey."), headers=STREAM)) == (429, "busy")
        http.app._run.backend.is_draining = True
        assert refused(first.result()) == (503, "draining")


def test_bad_lines_a_spent_budget_and_a_missing_model_are_refused_before_any_stream():
    with served(Model(budget=Budget(calls=1))) as http:
        for body in (
            line("  "),
            line("x" * 2001),
            line("Hi.", player="guard"),
            line("Hi.", machine=[]),
        ):
            assert refused(http.post(SAY, json=body, headers=STREAM)) == (422, "invalid")
        ok(http.post(SAY, json=line("Hi.")))
        assert http.post(SAY, json=line("Hey."), headers=STREAM).json()["kind"] == "quota"
    with served(None) as http:
        assert refused(http.post(SAY, json=line("Hi."))) == (409, "no_model")


@pytest.mark.slow
def test_a_hosted_model_that_fails_loses_no_decision_and_a_repeat_stores_the_line_once():
    model, rich = Model(), {"machine": GUARD, "facts": {"player.coin": 60}}
    with StandIn("openai") as service:
        model.mind = LlmMind(service.spec, base_url=service.url, api_key=KEY)
        with model.mind, served(model) as http:
            service.script(says("Halt."), status(400), says("Go on."), status(400))
            ok(http.post(SAY, json=line("Hi.")))

            assert refused(http.post(SAY, json=line("Hey."), headers=key("a"))) == (
                424,
                "model_failed",
            )
            assert ok(http.post(SAY, json=line("Hey."), headers=key("a")))["text"] == "Go on."
            assert memories(http) == ["Go on.", "Halt.", "Hey.", "Hi."]
            paid = ok(http.post(SAY, json=line("Here is the gold.", **rich)))
            assert (paid["error"]["kind"], paid["scripted"]) == ("request", True)
            assert [it["takes"] for it in paid["decisions"]] == [{"coin": 50}]


def test_a_stream_that_a_purge_cuts_short_ends_with_an_error_event():
    model = Model("Halt. Wait. Go.")
    with served(model) as http, ThreadPoolExecutor() as pool:
        first = pool.submit(http.post, SAY, json=line("Hi."), headers=STREAM)
        assert model.waiting.wait(10)
        time.sleep(0.1)
        ok(http.delete("/v1/players/ann?purge=true"))
        model.go.set()

        (_, sentence), *_, (last, error) = events(first.result())

        assert (sentence["text"], "Go." in first.result().text) == ("Halt.", False)
        assert (last, error["status"], error["error"]) == ("error", 410, "purged")


def test_a_condition_is_fired_once_for_its_key_over_http_and_the_socket(zones):
    with served(Model(), zones=zones) as http:
        gate(http, coins=7, kind="none")

        def fire(condition, being="guard", **options):
            body = {"player": "ann", "condition": condition}
            return http.post(f"/v1/beings/{being}/conditions", json=body, **options)

        first, again = (ok(fire("toll_paid", headers=key("a"))) for _ in "12")

        assert (first["fired"], again, coins(http)) == (True, first, [2, 5])
        assert [(it["takes"], it["evidence"]) for it in first["decisions"]] == [({"coin": 5}, None)]
        assert not ok(fire("toll_paid"))["fired"]
        assert refused(fire("tol_paid")) == (404, "not_found")
        assert refused(fire("toll_paid", "ann")) == (409, "no_machine")
        with http.websocket_connect("/v1/socket") as socket:
            fields = {"being": "guard", "player": "ann", "condition": "finds_it"}
            socket.send_json({"type": "fire", "id": 1, **fields})
            while socket.receive_json().get("id") != 1:
                pass
        assert ok(http.get("/v1/beings/guard/machines?player=ann")) == {
            "state": "wary",
            "variables": {"trust": 1},
            "quests": {"locket": "lost" if zones else "found"},  # A zone's socket only subscribes.
        }


def test_a_kill_after_any_record_of_a_fired_condition_lets_no_retry_fire_it_again(tmp_path):
    toll = {"json": {"player": "ann", "condition": "toll_paid"}, "headers": key("a")}
    with served(Model(), data=(live := tmp_path / "live")) as http:
        gate(http, kind="none")
        shutil.copytree(live, tmp_path / "before")
        start = (journal := max(live.glob("journal-*"))).stat().st_size
        first = ok(http.post("/v1/beings/guard/conditions", **toll))
        whole = journal.read_bytes() + b"ENLR"

    for end in (it for it in range(start + 1, len(whole)) if whole.startswith(b"ENLR", it)):
        shutil.copytree(tmp_path / "before", killed := tmp_path / str(end))
        (killed / journal.name).write_bytes(whole[:end])
        with served(Model(), data=killed) as http:
            assert coins(http) == [55, 5]
            again = ok(http.post("/v1/beings/guard/conditions", **toll))
            assert (again, coins(http)) == (first, [55, 5])


def test_a_kill_between_a_payment_and_its_answer_lets_no_retry_pay_again(zones, tmp_path):
    model, said = Model("Wait."), {"json": line("Here is gold."), "headers": key("a")}
    with served(model, zones=zones, data=tmp_path / "live") as http, ThreadPoolExecutor() as pool:
        gate(http, machine=INN)
        pool.submit(http.post, SAY, **said)
        assert model.waiting.wait(10)
        ok(http.post("/v1/step", json={"ticks": 1}))  # A zone's records reach the disk with it.
        shutil.copytree(tmp_path / "live", tmp_path / "killed")
        model.go.set()

    with served(Model("Cheers."), zones=zones, data=tmp_path / "killed") as http:
        assert coins(http) == [55, 5]
        assert (ok(http.post(SAY, **said))["text"], coins(http)) == ("Cheers.", [55, 5])
        ok(http.post(SAY, json=said["json"]))
        assert coins(http) == [50, 10]


def test_a_turn_that_waits_behind_a_payment_counts_the_coins_that_are_left():
    model = Model("Wait.")
    with served(model) as http, ThreadPoolExecutor() as pool:
        gate(http, coins=10, machine=INN)
        first = pool.submit(http.post, SAY, json=line("Here is gold."))
        assert model.waiting.wait(10)
        second = pool.submit(http.post, SAY, json=line("And more gold."))
        time.sleep(0.1)
        model.go.set()

        assert [len(ok(it.result())["decisions"]) for it in (first, second)] == [1, 1]
        assert coins(http) == [0, 10]


def test_a_model_that_cannot_be_set_up_is_no_fault_of_the_judges():
    llm = LlmMind(ScriptedModel([ProviderError("the client can't be set up", "setup")]))
    with TestClient(create_app(Game({}, minds={"llm": llm}), lockstep=True)) as http:
        assert refused(http.post(SAY, json=line("Hi."))) == (409, "no_model")


def test_an_evaluation_whose_judge_fails_leaves_no_empty_offer_for_later_coins():
    model = Model()
    verdicts = [lambda _: 1 / 0, Judge()]
    model.judge = lambda it: verdicts[0](it)
    with served(model) as http:
        ok(http.post("/v1/npcs/guard/memories", json={"player": "ann", "said": "Take my gold."}))

        def evaluate(coins):
            asked = {"player": "ann", "machine": wary(), "facts": {"player.coin": coins}}
            return http.post("/v1/npcs/guard/evaluations", json=asked)

        assert refused(evaluate(0)) == (424, "model_failed")
        del verdicts[0]
        assert ok(evaluate(50))["transitions"] == []


def test_a_purge_during_an_evaluation_leaves_no_name_with_its_key(zones, tmp_path):
    model, question = Model(), {"player": "zebedee", "machine": "guard"}

    async def judge(_):
        await model._filter("guard", "zebedee", "Wait.")
        return {}

    def evaluate():
        return http.post("/v1/npcs/guard/evaluations", json=question, headers=key("a"))

    model.judge = judge
    with served(model, zones=zones, data=tmp_path) as http, ThreadPoolExecutor() as pool:
        ok(http.post("/v1/npcs/guard/memories", json={"player": "zebedee", "said": "Hi."}))
        first = pool.submit(evaluate)
        assert model.waiting.wait(10)
        ok(http.delete("/v1/players/zebedee?purge=true"))
        model.go.set()

        assert refused(first.result()) == refused(evaluate()) == (410, "purged")
        assert not [it for it in tmp_path.rglob("journal-*") if b"zebedee" in it.read_bytes()]


def test_an_edited_quest_that_a_spawned_npc_lacks_is_refused_whole(tmp_path, caplog):
    def app(quest, **options):
        scene = {"beings": {"guard": {"at": [0, 0], "machine": quest}}}
        (path := tmp_path / "scene.json").write_text(json.dumps(scene))
        return TestClient(create_app(Game(path), lockstep=True, **options))

    def quests(http):
        return ok(http.get("/v1/beings/guard/machines?player=ann"))["quests"]

    edited = QUEST | {"variables": {"clues": 0}}
    with app(QUEST, data=tmp_path / "game") as http:
        ok(http.post("/v1/beings", json={"vessel": "humanoid", "name": "maid"}))
        ok(http.put("/v1/beings/maid/mind", json={"kind": "none", "machine": QUEST}))
        slot = http.get("/v1/snapshot?memories=true").content

    with app(edited, data=tmp_path / "game") as http:
        assert '"maid" has another quest' in caplog.text
        assert quests(http) == {"locket": "lost"}
    with app(edited) as http:
        binary = {"content-type": "application/octet-stream"}
        loaded = http.put("/v1/snapshot", content=slot, headers=binary)
        assert (refused(loaded), "another quest" in loaded.text) == ((422, "invalid"), True)
        assert (quests(http), ok(http.get("/v1/beings"))["total"]) == ({"locket": "lost"}, 1)
        ok(http.post("/v1/step", json={"ticks": 1}))


def test_an_evaluation_reads_the_facts_that_it_is_given():
    with served(Model()) as http:
        ok(http.post("/v1/npcs/guard/memories", json={"player": "ann", "said": "Take my gold."}))
        asked = {"player": "ann", "machine": [GUARD, QUEST], "facts": {"player.coin": 50}}

        found = ok(http.post("/v1/npcs/guard/evaluations", json=asked))

        assert (found["state"], found["quests"]) == ("confides", {"locket": "lost"})
        assert [it["takes"] for it in found["transitions"]] == [{"coin": 50}]


def test_lore_reaches_only_the_faction_that_knows_it_in_any_zone(zones):
    with served(model := Model(), zones=zones) as http:
        page = {"text": "The abbot hides the relic in the crypt.", "factions": ["monks"]}
        assert ok(http.put("/v1/lore/The%2Frelic", json=page)) == {"changed": True}
        ok(http.put("/v1/lore/Weather", json={"text": "It rains."}))
        ok(http.put("/v1/beings/far/faction", json={"faction": "monks"}))

        for npc in ("far", "guard"):
            ok(http.post(f"/v1/npcs/{npc}/dialogue", json=line("Where is the abbot's relic?")))

        assert ["crypt" in it for it in model.prompts] == [True, False]
        first = ok(http.get("/v1/lore?limit=1"))
        assert (first["pages"][0]["factions"], first["next"]) == (["monks"], "The/relic")
        assert [ok(http.delete("/v1/lore/Weather"))["changed"] for _ in "12"] == [True, False]
        assert refused(http.put("/v1/lore/x", json={"text": "Hm.", "npcs": []})) == (422, "invalid")


def test_a_crash_keeps_the_payment_the_talk_the_lore_and_the_keys(zones, tmp_path):
    said = {"json": line("Here is the gold."), "headers": key("a")}
    with served(Model(), zones=zones, data=tmp_path / "live") as http:
        gate(http)
        ok(http.put("/v1/lore/Weather", json={"text": "It rains."}))
        ok(
            http.post(
                "/v1/beings/guard/conditions", json={"player": "ann", "condition": "finds_it"}
            )
        )
        paid, remembered = ok(http.post(SAY, **said)), memories(http)
        shutil.copytree(tmp_path / "live", tmp_path / "crashed")

    with served(model := Model(), zones=zones, data=tmp_path / "crashed") as http:
        assert (ok(http.post(SAY, **said)), model.prompts) == (paid, [])
        assert (coins(http), memories(http)) == ([10, 50], remembered)
        standing = ok(http.get("/v1/beings/guard/machines?player=ann"))
        assert (standing["state"], standing["quests"]) == ("confides", {"locket": "found"})
        assert ok(http.get("/v1/lore"))["total"] == 1


@pytest.mark.slow
def test_a_read_token_and_mcp_see_no_secret_lore_or_summary():
    with served(Model("Hm."), token="full", read_token="read") as http:
        http.headers["authorization"] = "Bearer full"
        gate(http)
        ok(http.put("/v1/lore/Mill", json={"text": "The mill has a trapdoor."}))
        ok(http.post("/v1/npcs/guard/memories", json={"player": "ann", "said": "I owe gold."}))
        ok(http.post("/v1/step", json={"ticks": 3, "settle": 1}))
        ok(http.post("/v1/step", json={"ticks": 3, "settle": 1}))
        assert ok(http.get("/v1/beings/guard/machines?player=ann"))["state"] == "confides"
        assert "owe" in ok(http.get("/v1/npcs/guard/players/ann/summary"))["summary"]

        seen = []
        for name, arguments in [("observe", {}), ("recall", {"query": "mill"}), ("observe", {})]:
            call = {"jsonrpc": "2.0", "id": 1, "method": "tools/call"}
            call["params"] = {"name": name, "arguments": arguments}
            seen.append(
                ok(http.post("/mcp/guard", json=call, headers={"accept": "application/json"}))
            )
            ok(http.post("/v1/step", json={"ticks": 40}))
        http.headers["authorization"] = "Bearer read"
        seen += [ok(http.get(it)) for it in ("/v1/beings", "/v1/beings/guard")]

        assert not [it for it in (SECRET, "trapdoor") if it in json.dumps(seen)]


def until(socket, is_last):
    found = [socket.receive_json()]
    while not is_last(found[-1]):
        found.append(socket.receive_json())
    return found


def ask(socket, type, **fields):
    socket.send_json({"type": type, "id": 1, **fields})
    return until(socket, lambda it: it.get("id") == 1)


def greet_the_guard(http):
    ok(http.post("/v1/step", json={"ticks": 2, "settle": 1}))
    call = {"name": "communicate", "arguments": {"targetId": "guard", "content": "Hello."}}
    ok(http.post("/v1/beings/ann/calls", json=call))


def test_sentences_reach_those_who_follow_the_npc_between_ticks_and_are_never_replayed(zones):
    model = Model("[sad] Halt. Wait. Go.")
    with (
        served(model, zones=zones) as http,
        http.websocket_connect("/v1/socket") as near,
        http.websocket_connect("/v1/socket") as far,
    ):
        gate(http)
        cursor = ask(near, "subscribe", region={"x": 0, "y": 0, "radius": 5})[0]["cursor"]
        ask(far, "subscribe", beings=["ann"])
        greet_the_guard(http)
        for _ in range(100):
            if not model.waiting.wait(0.01):
                ok(http.post("/v1/step"))

        first = until(near, lambda it: it["type"] == "sentence")[-1]
        ok(http.delete("/v1/beings/guard/mind"))
        last = until(near, lambda it: it["type"] == "sentence")[-1]
        model.go.set()

        (mirror := GameMirror()).handle_text(first)
        assert [*mirror.sentences] == [("guard", "ann", first["line"], "Halt.", "sad", False)]
        assert last == first | {"text": "", "emotion": None, "cancelled": True}
        resumed = ask(far, "subscribe", beings="all", cursor=cursor)
        assert "sentence" not in [it["type"] for it in resumed]


def test_the_sockets_leave_the_games_own_code_its_sentences():
    with served(Model()) as http, http.websocket_connect("/v1/socket") as socket:
        gate(http)
        ask(socket, "subscribe", beings="named")
        greet_the_guard(http)

        got = [it for _ in range(8) for it in ask(socket, "step", ticks=2, settle=1)]

        said = [
            it["text"] for some in got for it in [some, *some.get("events", ())] if "text" in it
        ]
        assert said == ["Hello.", "Halt.", "Who goes there?", "Halt. Who goes there?"]
        assert [it.text for it in http.app.scene.sentences()] == said[1:3]


def test_a_cluster_fires_conditions_and_sets_lore():
    minds = {"guard": MemoirMind([GUARD, QUEST])}
    options = {"minds": minds, "judge": Model().judge, "kinds": {"coin": Kind(portable=True)}}
    with Cluster("village", zones=2, **options) as cluster:
        cluster.set_mind("Odo", "guard")
        cluster.spawn("humanoid", "ann", cluster.being("Odo")["position"], player=True)
        cluster.set_lore("Weather", "It rains.", npcs=["Odo"])

        assert [cluster.fire("Odo", "ann", "finds_it") for _ in "12"] == [True, False]
        assert cluster.machines("Odo", "ann")["quests"] == {"locket": "found"}
        assert [cluster.delete_lore("Weather") for _ in "12"] == [True, False]


def test_a_beings_name_in_the_wrong_case_is_not_taken_for_a_stranger():
    with served(model := Model()) as http:
        gate(http)

        npc = http.post("/v1/npcs/Guard/dialogue", json=line("Hi."))
        player = http.post(SAY, json=line("Hi.", player="Ann"))

        assert (refused(npc), refused(player), model.prompts) == (*[(404, "not_found")] * 2, [])
        assert 'Did you mean "ann"?' in player.json()["message"]


def journal_size(folder):
    return sum(it.stat().st_size for it in folder.glob("journal-*"))


def test_a_zone_journals_only_what_a_turn_changed_and_a_crash_loses_none_of_it(tmp_path):
    def everything(http):
        found = (http.get(f"/v1/npcs/guard/memories?player={it}&limit=200") for it in players)
        return [ok(it) for it in found], ok(http.get("/v1/beings/guard/machines?player=ann"))

    def turn(http, text, player="ann"):
        before = journal_size(tmp_path / "live")
        ok(http.post(SAY, json={"player": player, "text": text}))
        return journal_size(tmp_path / "live") - before

    players = "ann", "bob", "cy"
    with served(Model(), zones=2, data=tmp_path / "live") as http:
        gate(http)
        sizes = [turn(http, f"Line {it}.", players[it % 3]) for it in range(30)]
        ok(http.post("/v1/snapshot"))
        ok(http.post("/v1/npcs/smith/memories", json={"player": "ann", "text": "Ann waved."}))
        ok(http.post("/v1/npcs/guard/memories", json={"player": "ann", "text": "Ann paid."}))
        ok(http.delete("/v1/npcs/guard/players/bob"))
        for player in players:
            turn(http, "Here is the gold.", player)
        expected = everything(http)
        shutil.copytree(tmp_path / "live", tmp_path / "crashed")

    assert max(sizes[-6:]) < 1.5 * max(sizes[3:9])
    assert [len(it["memories"]) > 10 for it in expected[0]] == [True, False, True]
    with served(Model(), zones=2, data=tmp_path / "crashed") as http:
        assert everything(http) == expected
