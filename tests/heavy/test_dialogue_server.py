"""Dialogue on a real server with a running clock, through the Python client and a `kill -9`."""

import threading

from servers import Server
from stand_in import StandIn, calls, says

from enliven.client import Client, Sentence

QUEST = {
    "quest": "locket",
    "initialState": "lost",
    "states": {"lost": {"transitions": {"finds_it": {"to": "found", "from": []}}}, "found": {}},
}
SAY, LINE = "/v1/npcs/guard/dialogue", {"player": "ann", "text": "Who are you?"}
KEY = {"idempotency-key": "a"}


def stalled(text, until):
    return says(text).but(edit=lambda events: [*events[:-2], until, *events[-2:]])


def test_a_turn_that_a_kill_cuts_short_is_finished_by_its_repeat(tmp_path):
    # Its first reply streams, unlike that of a server for open models.
    with StandIn("gemini") as model:
        options = "--lockstep", "--data", tmp_path, "--mind", model.spec
        model.script(stalled("Halt. I am the guard. Go.", never := threading.Event()))
        with Server(*options, env=model.environment) as server:
            headers = KEY | {"accept": "text/event-stream"}
            with server.http.stream("POST", SAY, json=LINE, headers=headers) as stream:
                assert next(_lines := stream.iter_lines()) == "event: sentence"
                server.kill()
        never.set()

        model.script(says("The guard."))
        for _ in range(2):
            with Server(*options, env=model.environment) as server:
                assert server.http.post(SAY, json=LINE, headers=KEY).json()["text"] == "The guard."
                found = server.http.get("/v1/npcs/guard/memories?player=ann").json()["memories"]
                assert sorted(it["text"] for it in found) == ["The guard.", "Who are you?"]
                server.kill()


def test_the_client_talks_fires_sets_lore_and_gets_sentences():
    with (
        StandIn("openai") as model,
        Server("--mind", model.spec, env=model.environment) as server,
        Client(server.url) as client,
    ):
        answer, nod = says("[sad] Halt. Go home."), calls(("gesture", {"type": "nod"}))
        model.respond = lambda it: answer if "Stay in character" in str(it.body) else nod
        client.spawn("humanoid", "ann", (1, 0), player=True)
        client.spawn("humanoid", "guard").result()
        client.http.set_mind("guard", "llm", [QUEST])
        client.http.set_lore("Gate", "The gate shuts at dusk.", npcs="guard")
        client.subscribe(["guard"])

        assert client.fire("guard", "ann", "finds_it").result()["fired"]
        assert client.http.machines("guard", "ann")["quests"] == {"locket": "found"}
        assert client.http.say("guard", "ann", "When does the gate shut?")["emotion"] == "sad"
        assert client.http.delete_lore("Gate")
        client.call("ann", "communicate", {"targetId": "guard", "content": "Hello."})
        for _ in range(200):
            if any(it.kind == "said" for it in client.poll(0.05)):
                break

        first, second = client.sentences()
        assert first == Sentence("guard", "ann", second.line, "Halt.", "sad")
        assert (second.text, client.sentences()) == ("Go home.", [])
