"""A scene file's machines, personas and lore."""

import json

import pytest

from enliven import Game, Memoir, Scene, VesselError, VesselWarning, submit
from enliven._providers import local
from enliven._providers.base import ProviderError
from enliven.minds import LlmMind, MemoirMind, ScriptedModel

SCENE = """\
factions: {watch: {}}
kinds: {key: {portable: true}}
minds: {still: {options: [{do: pose, with: {type: idle}}]}}
lore:
  - lore
  - {title: Orders, text: The password is heron., factions: watch}
beings:
  ann: {at: [0, 0], player: true, carries: {coin: 5}}
  guard: {at: [1, 0], faction: watch, machine: [guard.yaml, toll.yaml], persona: You are gruff.}
  baker:
    at: [0, 1]
    machine: toll.yaml
    persona: {archetype: baker, tone: warm}
  tom: {at: [90, 0]}
"""
GUARD = """\
initialState: shut
states:
  shut:
    lines: [Halt., Go away.]
    transitions:
      paid: {to: open, from: [], takes: {coin: 5}, fires: passes}
  open: {lines: [Pass., Go on.]}
"""
TOLL = """\
quest: toll
initialState: owed
states:
  owed:
    npcs: {baker: {lines: Pay the guard.}}
    transitions:
      passes: {to: paid, from: [], with: guard}
  paid: {lines: Welcome.}
"""
FILES = {"scene.yaml": SCENE, "guard.yaml": GUARD, "toll.yaml": TOLL}
FILES |= {"lore/old_mill.md": "Odo owns it.", "lore/mill.png": "\0", "lore/.notes.md": "Mine."}


@pytest.fixture
def story(tmp_path):
    """Writes the files, with a text in one of them replaced, and returns the scene's path."""
    (tmp_path / "lore").mkdir()
    for name, text in FILES.items():
        (tmp_path / name).write_text(text)

    def edited(name=None, old="", new=""):
        if name is not None:
            text = (tmp_path / name).read_text()
            assert old in text
            (tmp_path / name).write_text(text.replace(old, new))
        return tmp_path / "scene.yaml"

    return edited


def say(scene, npc, text="Hello."):
    scene.call("ann", "communicate", {"targetId": npc, "content": text})
    events = [it for _ in range(72) if scene.settle() for it in scene.advance().of_scene]
    return " ".join(it.text for it in events if it.kind == "said" and it.name == npc)


def lore(scene):
    return {it.title: it.text for it in submit(scene.memoir.lore()).result()}


def persona(scene, npc):
    return submit(scene.memoir.npc(npc).persona()).result()


def test_a_loaded_scene_has_its_story_and_a_new_state_begins_with_its_first_line(story):
    scene = Scene.load(story())

    assert lore(scene) == {"Orders": "The password is heron.", "old mill": "Odo owns it."}
    assert persona(scene, "guard").description == "You are gruff."
    assert (persona(scene, "baker").tone, scene.mind("tom")) == ("warm", None)
    assert (say(scene, "guard"), say(scene, "baker")) == ("Halt.", "Pay the guard.")
    assert scene.mind("guard").fire("guard", "ann", "paid")
    assert (say(scene, "guard"), say(scene, "baker")) == ("Pass.", "Welcome.")
    assert scene.coins("guard") == 5


def test_a_games_llm_speaks_for_its_characters_with_only_the_lore_that_each_knows(story):
    with LlmMind(ScriptedModel(lambda *_: "Hm."), fallback=None) as llm:
        scene = Game(story(), minds={"llm": llm}).start()
        said = [say(scene, it, "What is the password?") for it in ("guard", "baker")]
        asked = {it.being: it for it in llm.trace if it.outcome == "used"}

    assert (said, scene.mind("tom")) == (["Hm.", "Hm."], None)
    assert ["heron" in asked[it].prompt for it in ("guard", "baker")] == [True, False]
    assert "You are gruff." in asked["guard"].instructions


def test_a_character_that_may_only_talk_costs_no_request_until_it_is_spoken_to(story):
    story("guard.yaml", "states:", "skills: []\nstates:")
    story("guard.yaml", "  shut:\n", "  shut:\n    skills: [communicate]\n")
    with LlmMind(ScriptedModel(lambda *_: "Hm."), fallback=None) as llm:
        scene = Game(story(), minds={"llm": llm}).start()
        assert all(scene.settle() and scene.advance(5) is not None for _ in range(20))
        assert say(scene, "guard") == "Hm."

        assert [it.being for it in llm.trace].count("guard") == 1


@pytest.mark.parametrize("mind", ["", "mind: still, ", "mind: utility, "])
def test_a_save_restores_with_no_arguments_and_goes_on_alike(story, mind):
    scene = Scene.load(story("scene.yaml", "faction: watch, ", f"faction: watch, {mind}"))
    say(scene, "guard")
    loaded = Scene.restore(Scene.restore(scene.snapshot()).snapshot())

    assert say(loaded, "guard") == say(scene, "guard")
    assert (loaded.digest(), lore(loaded)) == (scene.digest(), lore(scene))
    assert isinstance(loaded.mind("guard"), MemoirMind)


@pytest.mark.parametrize("has_a_file", [False, True])
def test_a_restored_save_takes_the_present_machines_personas_and_lore(story, tmp_path, has_a_file):
    options = {"memoir": tmp_path / "memoir.db"} if has_a_file else {}
    scene = Game(story(), **options).start()
    say(scene, "guard")
    scene.mind("guard").fire("guard", "ann", "paid")
    submit(scene.memoir.set_lore("News", "The game wrote this.")).result()
    submit(scene.memoir.npc("baker").set_persona("mayor")).result()
    saved = scene.snapshot()
    submit(scene.memoir.close()).result()
    story("guard.yaml", "[Pass., Go on.]", "Through you go.")
    story("toll.yaml", "with: guard", "with: [guard, tom]")
    story("toll.yaml", "{baker:", "{tom:")
    story("scene.yaml", "You are gruff.", "You are mild.")
    story("scene.yaml", "    machine: toll.yaml\n", "")
    story("scene.yaml", "[90, 0]", "[90, 0], machine: toll.yaml")
    (tmp_path / "lore/old_mill.md").rename(tmp_path / "lore/mill.md")

    loaded = Game(story("lore/mill.md", "Odo", "Ida"), **options).restore(saved)

    assert (say(loaded, "guard"), loaded.mind("baker")) == ("Through you go.", None)
    assert loaded.mind("tom").quest("toll", "ann") == "paid"
    assert (list(lore(loaded)), lore(loaded)["mill"]) == (
        ["News", "Orders", "mill"],
        "Ida owns it.",
    )
    assert persona(loaded, "guard").description == "You are mild."
    assert persona(loaded, "baker").archetype == "mayor"
    submit(loaded.memoir.close()).result()


def test_a_mind_that_is_given_to_restore_wins_over_a_changed_file(story):
    saved = Game(story()).start().snapshot()
    mine = MemoirMind({"initialState": "a", "states": {"a": {"lines": "Mine."}}})
    game = Game(story("guard.yaml", "Halt.", "Stop."))

    assert say(game.restore(saved, minds={"guard": mine}), "guard") == "Mine."


def test_a_save_whose_model_is_missing_names_it(story):
    with LlmMind(ScriptedModel([])) as llm:
        saved = Game(story(), minds={"llm": llm}).start().snapshot()

    with pytest.raises(ValueError, match='had the mind "llm" of a Game'):
        Scene.restore(saved)


def test_a_being_takes_its_machine_and_persona_to_another_scene(story):
    other = Scene(factions={"watch": {}})
    other.spawn("humanoid", "ann", player=True)
    other.import_being(Scene.load(story()).export_being("guard"))

    assert (say(other, "guard"), persona(other, "guard").description) == ("Halt.", "You are gruff.")


def test_machines_may_be_inline_or_built_in_and_every_copy_has_its_persona():
    machine = {"initialState": "a", "states": {"a": {"lines": "Hi."}}}
    beings = {"ida": {"machine": machine, "persona": "Shy."}, "bram": {"machine": "guard"}}
    scene = Scene.load({"beings": beings}, beings=4, memoir=Memoir(":memory:", judge=lambda _: {}))

    assert persona(scene, "ida.2").description == "Shy."
    assert scene.mind("bram.2").state("bram.2", "ann") == "idle"
    submit(scene.memoir.close()).result()


def test_machines_that_need_a_judge_say_how_to_give_one(monkeypatch):
    monkeypatch.setattr(local, "installed", lambda: False)

    with pytest.raises(ProviderError, match="Set GEMINI_API_KEY"):
        Scene.load({"beings": {"bram": {"machine": "guard"}}})


@pytest.mark.slow
def test_run_takes_a_story_and_its_journal_replays(story, cli, tmp_path):
    scene = story("guard.yaml", "states:", "greets: true\nstates:")
    _, output, _ = cli("run", scene, "--seconds", 2, "--record", tmp_path / "journal")

    assert '"Halt."' in output
    assert json.loads(cli("replay", tmp_path / "journal", "--json")[1])["same"]
    assert '"Halt."' in cli("run", scene, "--seconds", 2, "--zones", 2)[1]


@pytest.mark.parametrize(
    ("name", "old", "new", "line", "message"),
    [
        ("scene.yaml", "factions: watch}", "factions: wach}", 6, 'Did you mean "watch"'),
        ("scene.yaml", "factions: watch}", "npcs: [bakr]}", 6, 'Did you mean "baker"'),
        ("scene.yaml", "factions: watch}", "npcs: }", 6, "this is empty"),
        ("scene.yaml", "factions: watch}", "npc: baker}", 6, 'Did you mean "npcs"'),
        ("scene.yaml", "title: Orders, ", "", 6, "needs a title"),
        ("scene.yaml", "title: Orders", "title: old mill", 6, "two pages with the title"),
        ("scene.yaml", "- lore\n", "- lor\n", 5, "no such file"),
        ("scene.yaml", "- lore\n", "- [a]\n", 5, "expected a mapping"),
        ("scene.yaml", "tone: warm", "tones: warm", 13, 'Did you mean "tone"'),
        ("scene.yaml", "machine: toll.yaml", "machine: tol.yaml", 12, "no such file"),
        ("scene.yaml", "machine: toll.yaml", "machine: [[a]]", 12, "expected a machine's file"),
        ("scene.yaml", "machine: toll.yaml", "machine: gaurd", 12, 'Did you mean "guard"'),
        ("scene.yaml", "machine: toll.yaml", "machine: {states: {a: }}", 12, "must name a state"),
        ("scene.yaml", "[guard.yaml, toll.yaml]", "guard.yaml", 9, "no quest has the condition"),
        ("guard.yaml", "coin: 5", "coins: 5", 6, 'Did you mean "coin"'),
        ("guard.yaml", "coin: 5", "well: 1", 6, "can't be carried"),
        ("guard.yaml", "from: []", "requires: player.kee > 0", 6, 'Did you mean "key"'),
        ("guard.yaml", "to: open", "to: opn", 6, 'Did you mean "open"'),
        ("guard.yaml", "lines: [Pass., Go on.]", "skills: [gestur]", 7, 'Did you mean "gesture"'),
        ("toll.yaml", "with: guard", "with: gard", 7, 'Did you mean "guard"'),
        ("toll.yaml", "{baker:", "{bakr:", 5, 'Did you mean "baker"'),
        ("lore/old_mill.md", "it.", "it.\n\x07", 2, "control character"),
    ],
)
def test_a_fault_is_reported_at_its_own_line(story, tmp_path, name, old, new, line, message):
    with pytest.raises(VesselError) as raised:
        Scene.load(story(name, old, new))

    (fault,) = (it for it in raised.value.faults if it.severity == "error")
    assert (fault.file, fault.line) == (str(tmp_path / name), line)
    assert message in str(fault)


def test_check_warns_of_a_part_in_a_quest_for_a_being_that_lacks_the_quest(story, cli):
    output = cli("check", story("toll.yaml", "with: guard", "with: [guard, tom]"))[1]

    assert 'scene.yaml:14: warning: beings.tom: the quest "toll" has a part for "tom"' in output


def test_a_gift_that_the_npc_lacks_is_a_warning(story):
    path = story("toll.yaml", "with: guard", "with: guard, gives: {key: 1}")

    with pytest.warns(
        VesselWarning, match='"passes" gives 1 key.* while "guard" has none'
    ) as found:
        Game(path)

    assert len(found) == 1
    Game(story("scene.yaml", "faction: watch,", "faction: watch, carries: {key: 1},"))


@pytest.mark.parametrize("is_restored", [False, True])
def test_a_name_in_lore_or_in_a_quest_means_every_copy_of_that_being(story, is_restored):
    scene = Scene.load(story("scene.yaml", "factions: watch}", "npcs: baker}"), beings=9)
    if is_restored:
        scene = Scene.restore(scene.snapshot())
    scene.move("ann", scene.position("baker.3"))

    def knows(npc):
        return bool(submit(scene.memoir.npc(npc).recall_lore("What is the password?")).result())

    assert [knows(it) for it in ("baker", "baker.3", "guard.2")] == [True, True, False]
    assert say(scene, "baker.3") == "Pay the guard."
    assert scene.mind("guard.2").fire("guard.2", "ann", "passes")
