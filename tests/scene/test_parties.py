"""What a party shares, and what it doesn't."""

import pytest

from enliven import Memoir, MemoirFSM, Scene, submit


def gate(**options):
    scene = Scene(**options)
    scene.spawn("humanoid", "guard")
    scene.set_mind("guard", Quiet())
    for name, x in {"ann": 1, "bob": 2, "cy": 3, "di": 50}.items():
        scene.spawn("humanoid", name, (x, 0), player=True)
    for name in ("ann", "bob", "di"):
        scene.set_party(name, "scouts")
    return scene


class Quiet:
    def decide(self, observation):
        return None


def say(scene, who, to, text, **more):
    assert scene.call(who, "communicate", {"targetId": to, "content": text, **more})["accepted"]


def remembered(scene, player):
    found = submit(scene.memoir.npc("guard").recall(player, limit=100)).result()
    return sorted((it.speaker, it.text) for it in found)


def test_both_sides_of_a_talk_are_shared_with_the_members_who_heard_it():
    scene = gate()
    say(scene, "ann", "guard", "Where is the mill?")
    say(scene, "guard", "ann", "Down the lane.")
    talk = [("ann", "Where is the mill?"), ("guard", "Down the lane.")]
    assert remembered(scene, "ann") == remembered(scene, "bob") == talk
    assert remembered(scene, "cy") == remembered(scene, "di") == []


def test_whispers_notes_and_strangers_lines_are_not_shared():
    scene = gate()
    say(scene, "ann", "guard", "The password is pike.", volume="whisper")
    say(scene, "guard", "ann", "I know.", volume="whisper")
    scene.call("guard", "remember", {"key": "debt", "value": 5}, player="ann")
    scene.notify("guard", "Ann hid a knife.", about="ann")
    say(scene, "cy", "guard", "I am alone.")
    assert remembered(scene, "bob") == []
    assert submit(scene.memoir.npc("guard").notes(player="bob")).result() == {}


def test_a_sleeper_and_one_who_has_left_the_party_share_nothing():
    scene = gate()
    scene["bob"].needs["fatigue"] = 80
    assert scene.call("bob", "rest", {"durationSec": 60, "preferredMode": "sleep"})["accepted"]
    scene.set_party("cy", "scouts")
    say(scene, "ann", "guard", "First.")
    scene.set_party("cy", None)
    say(scene, "ann", "guard", "Second.")
    assert (remembered(scene, "bob"), remembered(scene, "cy")) == ([], [("ann", "First.")])


@pytest.mark.parametrize("purge", [False, True])
def test_forgetting_the_speaker_takes_every_copy(purge):
    scene = gate()
    say(scene, "bob", "guard", "Good evening.")
    say(scene, "ann", "guard", "My name is Zebedee.")
    say(scene, "guard", "ann", "Welcome, Zebedee.")
    submit(scene.memoir.forget("ann", purge=purge)).result()
    assert remembered(scene, "bob") == [("bob", "Good evening.")]


def test_purging_a_listener_leaves_the_speakers_line():
    scene = gate()
    say(scene, "ann", "guard", "Where is the mill?")
    submit(scene.memoir.forget("bob", purge=True)).result()
    assert remembered(scene, "ann") == [("ann", "Where is the mill?")]


def test_a_shared_line_is_no_evidence_even_as_hearsay():
    def credulous(question):
        return dict.fromkeys(question.conditions, question.memories[0])

    scene = gate(memoir=Memoir(":memory:", judge=credulous))
    say(scene, "ann", "guard", "I will kill you.")
    transitions = {"player_is_threat": {"to": "attack", "from": ["player", "hearsay"]}}
    config = {
        "initialState": "idle",
        "states": {"idle": {"transitions": transitions}, "attack": {}},
    }
    states = [
        submit(MemoirFSM(config).evaluate_state("guard", it, scene.memoir)).result()
        for it in ("ann", "bob")
    ]
    assert states == ["attack", "idle"]
    submit(scene.memoir.close()).result()


def test_a_party_is_in_saves_exports_and_the_digest():
    scene = gate()
    copy = Scene.restore(scene.snapshot(), minds=Quiet())
    assert (copy.party("ann"), copy.party("cy"), copy.digest()) == ("scouts", None, scene.digest())
    copy.set_party("ann", "rogues")
    assert copy.digest() != scene.digest()
    elsewhere = Scene()
    elsewhere.import_being(scene.export_being("bob"))
    assert elsewhere.party("bob") == "scouts"


def test_only_a_player_joins_a_party_and_it_needs_a_name():
    scene = gate()
    with pytest.raises(ValueError, match="wasn't spawned as a player"):
        scene.set_party("guard", "scouts")
    with pytest.raises(ValueError, match="party"):
        scene.set_party("ann", "")
    assert scene.party("ann") == "scouts"
