"""Each real SDK against the stand-in: setting up, faults, back-off and refused settings."""

import asyncio
import gc
import json
import subprocess
import sys
import time

import pytest
from stand_in import (
    FAULTS,
    HANG,
    JUDGE_FAULTS,
    KEY,
    Reply,
    answer,
    calls,
    deaf_url,
    status,
    until,
    verdict,
)
from stand_in_fixtures import official as official
from stand_in_fixtures import service as service
from tool_chats import QUESTION, REST, chat, failure, judge, settled, turn

from enliven import Memoir
from enliven._memory.services import make_extractor, make_judge
from enliven._providers import hosted, local
from enliven._providers.base import Failure, ProviderError
from enliven._providers.remote import connection
from enliven._providers.tools import Adapted, Billed, Held, Usage


def table(names):
    return pytest.mark.parametrize("name", list(names))


# Setting up


def test_a_model_is_named_for_its_provider_and_shows_no_key(service, connect):
    model = connect(service)

    assert model.name == service.spec
    assert KEY not in repr(model) + repr(vars(model))
    assert service.requests == []


@table(hosted.NAMES)
def test_a_missing_key_names_its_variable(name):
    with pytest.raises(ProviderError, match=f"set {name.upper()}_API_KEY") as caught:
        hosted.model(name, None, api_key=None, base_url=None, timeout=1)

    assert caught.value.kind is Failure.SETUP


@table(["openai", "anthropic"])
def test_a_missing_sdk_names_its_extra(name, monkeypatch):
    monkeypatch.setitem(sys.modules, name, None)

    with pytest.raises(ProviderError, match=rf"pip install 'enliven\[{name}\]'") as caught:
        hosted.model(name, None, api_key=KEY, base_url=None, timeout=1)

    assert caught.value.kind is Failure.SETUP


@pytest.mark.parametrize(
    ("option", "value"), [("concurrency", 0), ("concurrency", 1.5), ("model", "a b")]
)
def test_a_bad_option_is_a_value_error(service, connect, option, value):
    with pytest.raises(ValueError, match=option):
        connect(service, **{option: value})


def test_making_models_imports_no_sdk():
    code = """if True:
        import sys
        from enliven._providers import hosted

        for it in hosted.NAMES:
            hosted.model(it, None, api_key="k", base_url=None, timeout=1)
        print(*sys.modules)
    """
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True)

    assert set(done.stdout.split()).isdisjoint(["google.genai", "openai", "anthropic", "httpx2"])


@table(["Qwen/Qwen3-4B", "llama3.2:3b"])
async def test_a_local_server_needs_no_key(serve, connect, monkeypatch, name):
    server = serve("openai")
    monkeypatch.delenv("OPENAI_API_KEY")
    model = connect(server, name)
    server.script(Reply({"error": "out of memory"}, 500))

    assert '"out of memory"' in str(await failure(model.act(chat()), Failure.UNAVAILABLE))
    assert (await model.act(chat())).calls[0].name == "rest"
    assert model.name == f"openai:{name}"


@pytest.mark.alone
async def test_setting_up_sends_nothing_and_uses_none_of_the_timeout(service, connect, monkeypatch):
    opening = connection._open
    monkeypatch.setattr(connection, "_open", lambda *it: time.sleep(0.5) or opening(*it))

    _, reply = await asyncio.gather(
        connect(service).ready(), connect(service, timeout=0.45).act(chat())
    )

    assert reply.calls
    assert len(service.requests) == 1


async def test_a_dropped_model_closes_its_sockets(service):
    model = hosted.model(service.provider, None, api_key=None, base_url=None, timeout=9)
    service.script(status(500))
    await failure(model.act(chat()), Failure.UNAVAILABLE)
    await model.act(chat())
    assert len(service.sockets) == 1

    del model
    gc.collect()
    await until(lambda: not service.sockets)


async def test_requests_run_together_up_to_the_limit(service, connect):
    model = connect(service, concurrency=40)
    holds = [service.hold() for _ in range(40)]
    replies = asyncio.gather(*(model.act(chat()) for _ in range(50)))
    await holds[-1].arrived()
    await asyncio.sleep(0.05)
    for hold in holds:
        hold.release()

    assert len(await replies) == 50
    assert service.peak == 40


async def test_closing_fails_a_request_under_way(service, connect):
    model = connect(service)
    service.script(HANG)
    call = asyncio.ensure_future(failure(model.act(chat()), Failure.UNAVAILABLE))
    await until(lambda: service.requests)

    await model.close()

    assert "closed" in str(await call)
    await until(lambda: not service.sockets)


# Faults


def patience(fault):
    return 0.1 if fault.kind is Failure.TIMEOUT else 20


@table(it for it in FAULTS if FAULTS[it].kind)
async def test_a_fault_costs_one_request_and_has_its_kind(service, connect, name):
    fault = FAULTS[name]
    model = connect(service, timeout=patience(fault))
    service.script(fault.reply)

    error = await failure(model.act(chat()), fault.kind)

    assert str(error).startswith(service.spec)
    assert error.retry_after == fault.wait
    assert model.backoff.left() == pytest.approx(fault.wait or 0, abs=5)
    assert isinstance(error, Adapted) == name.endswith(" refused")
    # On a busy machine, a short timeout may end before the request has left.
    assert len(service.requests) in ((0, 1) if fault.kind is Failure.TIMEOUT else (1,))
    assert service.refused == []


@table(it for it in FAULTS if not FAULTS[it].kind)
async def test_an_odd_reply_is_bounded_data_that_can_be_sent_back(service, connect, name):
    model = connect(service)
    service.script(FAULTS[name].reply)

    reply = await model.act(chat())
    await model.act(chat(history=[turn(reply), turn(reply)] if reply.calls else []))

    assert len(json.dumps(reply, allow_nan=False, ensure_ascii=False).encode()) < 10_000
    assert len({it.id for it in reply.calls}) == len(reply.calls) <= 32
    assert all(isinstance(it.id, str) and isinstance(it.name, str) for it in reply.calls)
    assert [len(it.results) for it in service.requests[1].history] == (
        [len(reply.calls)] * 2 if reply.calls else []
    )


@table(it for it in FAULTS if FAULTS[it].kind)
async def test_a_judge_meets_each_fault_with_its_kind_and_few_requests(service, connect, name):
    fault = FAULTS[name]
    service.respond = lambda request: fault.reply

    await failure(judge(connect(service, timeout=patience(fault))), fault.kind)

    passing = fault.kind in (Failure.UNAVAILABLE, Failure.RATE_LIMIT) and (fault.wait or 0) < 5
    assert len(service.requests) <= (3 if passing or name == "thinking refused" else 1)
    assert service.refused == []


@table(JUDGE_FAULTS)
async def test_a_verdict_that_doesnt_fit_is_malformed(service, connect, name):
    service.script(JUDGE_FAULTS[name])

    await failure(judge(connect(service)), Failure.MALFORMED)

    assert len(service.requests) == 1


async def test_a_wrong_key_model_or_address_is_told_apart(service, connect):
    await failure(connect(service, api_key="wrong").act(chat()), Failure.AUTH)
    await failure(connect(service, "no-such-model").act(chat()), Failure.REQUEST)
    with deaf_url() as url:
        error = await failure(connect(service, base_url=url).act(chat()), Failure.UNAVAILABLE)

    assert "can't reach" in str(error)


async def test_a_key_that_the_service_repeats_is_hidden(service, connect):
    service.script(status(403, f"{KEY} is suspended"))

    assert "<key> is suspended" in str(await failure(connect(service).act(chat()), Failure.AUTH))


@pytest.mark.parametrize(("stop", "kind"), [("length", "malformed"), ("prompt", "blocked")])
async def test_an_unusable_reply_still_says_what_it_cost(service, connect, stop, kind):
    model = connect(service)
    service.script(calls(REST, stop=stop, usage=(900, 64, 500)), calls(stop=stop, usage=None))

    billed, free = [await failure(model.act(chat()), Failure(kind)) for _ in "ab"]

    assert (type(billed), billed.usage) == (Billed, Usage(900, 64, 500))
    assert type(free) is ProviderError


# Back-off


async def test_a_named_wait_holds_all_who_share_that_model_and_key_and_no_other(service, connect):
    first, second = connect(service), connect(service)
    service.script(status(429, retry_after=60))
    await failure(first.act(chat()), Failure.RATE_LIMIT)

    held = await failure(second.act(chat()), Failure.RATE_LIMIT)
    await failure(judge(second), Failure.RATE_LIMIT)

    assert (type(held), held.retry_after) == (Held, pytest.approx(60, abs=5))
    assert len(service.requests) == 1
    assert connect(service, api_key="another").backoff.left() == 0
    assert connect(service, "another-model").backoff.left() == 0


async def test_a_queued_request_heeds_a_wait_that_was_named_meanwhile(service, connect):
    model = connect(service, concurrency=1)
    await model.ready()
    service.script(status(429, retry_after=60, delay=0.05))

    errors = await asyncio.gather(*(failure(model.act(chat()), Failure.RATE_LIMIT) for _ in "abc"))

    assert [type(it) for it in errors] == [ProviderError, Held, Held]
    assert len(service.requests) == 1


async def test_a_judge_waits_out_a_short_hold(service, connect):
    model = connect(service)
    service.script(verdict(bribe=1))
    model.backoff.hold(0.15)

    assert await judge(model) == {"bribe": 0}
    assert service.requests[0].at >= model.backoff.until


# Refused settings


async def test_refused_forcing_is_dropped_for_good_and_the_allowed_tools_still_hold(
    service, connect
):
    model = connect(service)
    service.unsupported = {"forcing"}
    asked = chat(allowed={"rest", "plan"})

    assert [(await settled(model, asked))[1] for _ in "ab"] == [1, 0]
    assert [it.forced for it in service.requests] == [True, False, False]
    assert service.requests[-1].allowed == ["rest", "plan"]


async def test_requests_in_flight_with_a_refused_setting_drop_only_that(service, connect):
    model = connect(service)
    holds = [service.hold(status(400, why="thinking")) for _ in range(8)]
    errors = asyncio.gather(*(failure(model.act(chat()), Failure.REQUEST) for _ in holds))
    await holds[-1].arrived()
    for hold in holds:
        hold.release()
    assert {type(it) for it in await errors} == {Adapted}
    await model.act(chat())
    after_many = service.requests[-1]

    alone = connect(service)
    service.script(status(400, why="thinking"))
    await settled(alone, chat())

    assert after_many == service.requests[-1] != service.requests[0]


@table(["forcing", "thinking"])
async def test_a_refusal_that_never_ends_stops_being_adapted_to(service, connect, name):
    service.respond = lambda request: status(400, why=name)

    error = await failure(settled(connect(service), chat()), Failure.REQUEST)

    assert type(error) is ProviderError
    assert len(service.requests) <= 3


async def test_a_judge_adapts_by_itself(service, connect):
    service.unsupported = {"thinking", "effort", "temperature", "max_tokens"}
    service.script(verdict(bribe=1))

    assert await judge(connect(service)) == {"bribe": 0}
    assert service.refused


@pytest.mark.parametrize(
    ("spec", "setting", "least", "dropped"),
    [
        ("openai:gpt-6-luna", "reasoning_effort", "none", 0),
        ("openai:gpt-5-nano", "reasoning_effort", "minimal", 1),
        ("openai:o4-mini", "reasoning_effort", "low", 1),
        ("openai:gpt-4.1-mini", "reasoning_effort", None, 1),
        ("anthropic:claude-haiku-5-5", "thinking", {"type": "disabled"}, 0),
        ("anthropic:claude-sonnet-5-5", "thinking", {"type": "disabled"}, 1),
        ("anthropic:claude-opus-5-5", "output_config", {"effort": "low"}, 3),
    ],
)
async def test_each_model_thinks_as_little_as_it_can(serve, connect, spec, setting, least, dropped):
    provider, name = spec.split(":")
    server = serve(provider)

    assert (await settled(connect(server, name), chat()))[1] == dropped
    assert server.requests[-1].body.get(setting) == least


# In a memoir


async def test_a_memoir_extracts_facts_with_any_provider(service, open_memoir):
    service.script(answer({"facts": [{"subject": "ida", "relation": "owns", "value": "a mule"}]}))
    memoir = open_memoir(extractor=service.spec)

    await memoir.npc("guard").save_event("ida", "That mule is mine.", speaker="ida")
    await memoir.flush()

    assert [it.text for it in await memoir.npc("guard").facts("ida")] == ["ida owns a mule"]


async def test_a_judge_is_named_by_any_provider(service):
    named = make_judge(service.spec, {"api_key": KEY, "base_url": service.url, "timeout": 9})
    service.script(verdict(bribe=1))

    assert await named.judge(QUESTION) == {"bribe": 0}
    assert named.name.startswith(service.spec)


def test_a_memoirs_key_is_never_shared_between_providers():
    with pytest.raises(ValueError, match="can't serve both openai and gemini"):
        Memoir(":memory:", judge="openai", embedder="gemini", api_key=KEY)


def test_the_default_judge_doesnt_take_another_providers_key(monkeypatch):
    monkeypatch.setattr(local, "installed", lambda: False)
    options = {"api_key": KEY, "base_url": None, "timeout": 9}
    make_extractor("anthropic", options)

    with pytest.raises(ProviderError, match="there is no judge"):
        make_judge(None, options)
