"""Dialogue requests and streamed replies, in each provider's format."""

import asyncio
import json
import threading

import pytest
import tool_chats
from compatible_stand_in import error, message
from stand_in import DISCONNECT, FAULTS, says, until
from stand_in_fixtures import official as official
from stand_in_fixtures import service as service
from tool_chats import REST, chat, failure, judge

from enliven._providers import hosted
from enliven._providers.base import Failure
from enliven._providers.remote import connection
from enliven._providers.special_tokens import as_plain_text
from enliven._providers.tools import (
    Adapted,
    Billed,
    Lost,
    Reply,
    ToolCall,
    ToolsRefused,
    Turn,
    Usage,
)

NOD = ("gesture", {"type": "nod"})
LINE = "Halt! Who goes there, at this hour of the night?"


def talk(**changes):
    return chat(**{"is_dialogue": True, "allowed": ["gesture", "rest"]} | changes)


class Heard(list):
    async def __call__(self, piece):
        self.append(piece)

    @property
    def text(self):
        return "".join(self)


class Settlements(list):
    async def reserve(self, tokens):
        self.reserved = tokens

    def settle(self, reserved, used, usage):
        self.append(used)


async def streaming(model, service):
    """On a server that isn't the vendor's, a model streams from its second reply."""
    service.script(says(LINE))
    await model.act(talk())
    return model


def after_halt(*instead):
    """Edits a stream: `instead` follows its first piece of text. `...` stands for the rest."""

    def edit(events):
        at = next(n for n, it in enumerate(events, 1) if "Halt!" in str(it))
        return events[:at] + [
            it for one in instead for it in (events[at:] if one is ... else [one])
        ]

    return says(LINE).but(edit=edit)


async def test_a_dialogue_is_plain_turns_and_only_the_allowed_tools_unforced(service, connect):
    said = Reply([ToolCall("a", *NOD)], "Evening.")
    history = [Turn("Hello.", said, [{}]), Turn("Well?", Reply([]), []), Turn("Speak!", said, [{}])]
    service.script(*[says(LINE, usage=(90, 12))] * 3)
    model = connect(service)

    assert await model.act(talk(history=history)) == Reply((), LINE, Usage(90, 12))
    await model.act(talk(tools=[], allowed=None))
    await model.act(talk(allowed=["fly"]))

    request, *bare = service.requests
    assert request.turns == [
        *[("user", "Hello."), ("assistant", "Evening.")],
        *[("user", "Well?\nSpeak!"), ("assistant", "Evening."), ("user", "It is dusk.")],
    ]
    assert (sorted(request.tools), request.forced) == (["gesture", "rest"], False)
    assert (request.instructions, request.history) == ("You are Mira.", [])
    assert any(it in request.raw for it in (b'"MINIMAL"', b'"none"', b'"disabled"'))
    assert not any(b'"tool' in it.raw for it in bare)


async def test_a_stream_gives_its_text_early_and_the_same_reply_as_a_whole_one(service, connect):
    reply = says(f"<think>He lies.</think>{LINE}", (*NOD, "a"), (*REST, "b"), usage=(90, 12, 64))
    service.script(reply, reply, after_halt(go_on := threading.Event(), ...))
    model, heard = connect(service, meter=(settled := Settlements())), Heard()

    assert await model.act(talk(), heard) == (whole := await model.act(talk()))
    assert whole == Reply((ToolCall("a", *NOD), ToolCall("b", *REST)), LINE, Usage(90, 12, 64))
    assert (heard.text, settled) == (LINE, [102, 102])

    loop = asyncio.get_running_loop()

    async def on_text(piece):
        assert asyncio.get_running_loop() is loop
        go_on.set()

    assert (await model.act(talk(), on_text)).text == LINE


async def test_prose_that_the_token_limit_ends_is_kept_without_its_calls(service, connect):
    cut, empty = says(LINE, REST, stop="length"), says("<think>He", stop="length")
    service.script(cut, cut, empty)
    model = connect(service)

    for on_text in (None, Heard()):
        reply = await model.act(talk(), on_text)
        assert (reply.text, reply.calls, reply.is_cut_off) == (LINE, (), True)
    assert isinstance(await failure(model.act(talk(), Heard()), Failure.MALFORMED), Billed)


async def test_a_stream_fails_as_a_whole_reply_does(service, connect):
    model = connect(service)
    for name in [
        *["disconnect", "half a body", "html", "no body", "500", "bad key", "error in a 200"],
        *["blocked prompt", "filtered", "refusal", "no parts", "cut off", "CONTINUATION"],
        "per-minute limit",
    ]:
        service.script(FAULTS[name].reply)
        count = service.count
        await failure(model.act(talk(), heard := Heard()), FAULTS[name].kind)
        assert (heard, service.count) == ([], count + 1), name


async def test_a_stream_that_breaks_is_charged_for_and_never_taken_for_an_answer(service, connect):
    overloaded = {"error": {"code": 503, "message": "Busy.", "type": "overloaded_error"}}
    if service.provider == "anthropic":
        overloaded["type"] = "error"
    model = await streaming(connect(service, meter=(settled := Settlements())), service)

    for ending in ([], [DISCONNECT], [overloaded]):
        service.script(after_halt(*ending))
        raised = await failure(model.act(talk(), heard := Heard()), Failure.UNAVAILABLE)
        assert (type(raised), heard.text, settled[-1]) == (Lost, "Halt!", settled.reserved)
    assert "Busy." in str(raised)

    for ending, cause in [(b"event: x\ndata: {\n\n", "can't be read"), (b":" * 2**22, "too long")]:
        service.script(after_halt(ending, ...))
        assert cause in str(await failure(model.act(talk(), Heard()), Failure.MALFORMED))


async def test_the_timeout_covers_a_stream_that_stalls_or_drips(service, connect):
    service.script(after_halt(threading.Event()), says(LINE).but(drip=0.02))
    model = connect(service, timeout=0.1)

    for _ in range(2):
        await failure(model.act(talk(), Heard()), Failure.TIMEOUT)
    await until(lambda: not service.sockets)


async def test_a_listener_that_raises_ends_the_request(service, connect):
    model = await streaming(connect(service, meter=(settled := Settlements())), service)
    service.script(after_halt(threading.Event()))
    settled.clear()

    async def on_text(piece):
        raise KeyError(piece)

    with pytest.raises(KeyError, match="Halt!"):
        await model.act(talk(), on_text)
    await until(lambda: settled and not service.sockets)
    assert settled == [settled.reserved]


@pytest.mark.parametrize(
    "refusal",
    [
        error(400, "registry.ollama.ai/library/tiny:1b does not support tools"),
        error(500, "tools param requires --jinja flag"),
        error(400, '"auto" tool choice requires --enable-auto-tool-choice to be set'),
        error(404, "No endpoints found that support tool use."),
    ],
)
async def test_a_model_that_refuses_tools_still_talks(refusal, serve, connect, caplog):
    server = serve("openai")
    server.respond = lambda request: refusal if request.tools else says(LINE)
    model = connect(server, "tiny:1b")

    assert isinstance(await failure(model.act(talk()), Failure.REQUEST), Adapted)
    assert (await model.act(talk())).text == LINE
    assert isinstance(
        await failure(tool_chats.settled(model, chat()), Failure.REQUEST), ToolsRefused
    )
    assert (await model.act(talk())).text == LINE
    assert caplog.text.count("can talk but not act") == 1


async def test_a_server_that_refuses_or_ignores_streaming_gives_the_text_whole(serve, connect):
    server, heard = serve("openai"), Heard()
    model = connect(server, "tiny:1b")
    server.script(message("One."), says(LINE))
    await model.act(talk(), heard)

    server.unsupported |= {"stream_options"}
    assert isinstance(await failure(model.act(talk(), heard), Failure.REQUEST), Adapted)
    server.unsupported |= {"stream"}
    assert isinstance(await failure(model.act(talk(), heard), Failure.REQUEST), Adapted)
    await model.act(talk(), heard)
    assert heard == ["One.", LINE]


async def test_reasoning_with_no_opening_tag_is_never_streamed(serve, connect):
    server = serve("openai")
    server.respond = lambda request: says("He lies. </think>Halt!")
    unknown, known = connect(server, "tiny:1b"), connect(server, "deepseek-r1:1b")
    heard = [Heard(), Heard(), Heard()]

    for model, it in zip([unknown, unknown, known], heard, strict=True):
        assert (await model.act(talk(), it)).text == "Halt!"
    assert [it.text for it in heard] == ["Halt!", "Halt!", "Halt!"]


async def test_a_model_on_another_server_streams_once_it_has_answered_plainly(serve, connect):
    server = serve("openai")
    server.respond = lambda request: says(LINE)
    model, heard = connect(server, "tiny:1b"), [Heard(), Heard()]

    for it in heard:
        await model.act(talk(), it)

    assert (heard[0], heard[1].text, len(heard[1]) > 1) == ([LINE], LINE, True)
    server.respond = lambda request: says("He lies. </think>Halt!")
    for it in (heard := [Heard(), Heard()]):
        await model.act(talk(), it)
    assert [it.text for it in heard] == ["He lies. </think>Halt!", "Halt!"]


@pytest.mark.parametrize(("name", "length"), [("deepseek-r1:1b", 1), ("tiny:1b", 300)])
async def test_reasoning_that_the_token_limit_ends_is_not_said(serve, connect, name, length):
    server, heard = serve("openai"), Heard()
    server.respond = lambda request: message("He lies. " * length, finish="length")

    await failure(connect(server, name).act(talk(), heard), Failure.MALFORMED)

    assert heard == []


async def test_streamed_calls_that_share_an_index_stay_apart(serve, connect):
    def edit(events):
        return [
            json.loads(json.dumps(it).replace('"index": 1', '"index": 0')) for it in events[:-1]
        ]

    (server := serve("openai")).script(says("", NOD, REST).but(edit=edit))
    reply = await connect(server).act(talk(), Heard())
    assert [it[1:] for it in reply.calls] == [NOD, REST]


SPECIAL = [
    *["<|im_start|>", "<|eot_id|>", "[INST]", "[/INST]", "[TOOL_CALLS]", "<<SYS>>", "</s>"],
    *["<start_of_turn>", "<turn|>", "<\uff5cUser\uff5c>", "</think>", "<tool_call>", "[gMASK]"],
]


@pytest.mark.parametrize("provider", ["openai", "anthropic"])
async def test_special_tokens_reach_a_local_server_as_text(provider, serve, connect):
    typed, server = "".join(SPECIAL), serve(provider)
    past = Turn(typed, Reply([ToolCall("a", "plan", {"goal": typed})], typed), [{"heard": typed}])
    model = connect(server)

    for ask in (talk, chat):
        await model.act(ask(instructions=typed, history=[past], prompt=typed))
    await model.answer(typed, typed, {"type": "object", "properties": {}})

    for request in server.requests:
        assert not [it for it in SPECIAL if it in request.raw.decode()]
        assert request.prompt.replace(" ", "") == typed


def test_ordinary_text_has_no_special_tokens():
    text = "I <3 you, [angry] <b>Odo</b> [OK] a|b, 1 < 2"
    assert as_plain_text(text) == text


@pytest.mark.parametrize(
    ("host", "seconds"),
    [
        *[(it, 300) for it in ["localhost", "127.0.0.1", "[::1]", "192.168.1.9", "10.0.0.2"]],
        *[(it, 300) for it in ["ollama", "host.docker.internal", "attic.local"]],
        *[(it, 20) for it in ["example.com", "localhost.example.com", "8.8.8.8", "["]],
    ],
)
def test_a_local_address_gets_a_long_default_timeout(host, seconds, monkeypatch):
    url = f"http://{host}:8080/v1"
    assert hosted.default_timeout("openai:tiny", url) == seconds
    monkeypatch.setenv("OPENAI_BASE_URL", url)
    assert hosted.default_timeout("openai", None) == seconds


async def test_a_model_with_no_timeout_takes_the_default_for_its_address(
    serve, connect, monkeypatch
):
    monkeypatch.setattr(connection, "_LOCAL_TIMEOUT_SECONDS", 0.05)
    (server := serve("openai")).script(FAULTS["hang"].reply)
    raised = await failure(judge(connect(server, timeout=None)), Failure.TIMEOUT)
    assert "within 0.05 s" in str(raised)
