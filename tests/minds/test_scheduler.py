"""`RequestScheduler`, and the functions through which other packages look into a mind."""

import asyncio
from concurrent.futures import Future, wait
from dataclasses import dataclass, field
from types import SimpleNamespace

import pytest

from enliven._minds.access import budget_of, config_of, llm_of, machine_mind, plain_mind_of
from enliven._scene.controllers import AsyncMinds, RequestScheduler
from enliven.minds import Budget, LlmMind, MemoirMind, RandomMind, ScriptedModel

CONFIG = {"initialState": "idle", "states": {"idle": {}}}


@dataclass
class Request:
    key: str
    future: Future = field(default_factory=Future)


class Manual(RequestScheduler):
    """Has two slots, and requests that finish when the test says so."""

    def __init__(self):
        scene = SimpleNamespace(guarded=lambda work, *arguments: work(*arguments))
        super().__init__(AsyncMinds(scene), priorities=2)
        self.started, self.delivered, self.replies, self.limited = [], [], {}, 0

    def finish(self, key):
        self.replies[key].set_result(None)
        assert not wait([self.in_flight[key].future], 10).not_done

    def rate_limit_left(self):
        return self.limited

    def _admit(self, ready, *, settling):
        return list(ready)[: 2 - len(self.in_flight)]

    def _prepare(self, key):
        self.started.append(key)
        self.replies[key] = reply = Future()

        async def work():
            await asyncio.wrap_future(reply)

        return Request(key), work()

    def _order(self, request):
        return request.key

    def _deliver(self, request):
        self.delivered.append(request.key)


@pytest.fixture
def scheduler():
    yield (made := Manual())
    for key in made.in_flight:
        made.finish(key)


def test_keys_start_by_priority_and_then_in_the_order_of_first_submission(scheduler):
    for key, priority in [("a", 1), ("b", 1), ("c", 1), ("a", 1), ("c", 0)]:
        scheduler.submit(key, priority)

    scheduler.send(settling=False)

    assert scheduler.started == ["c", "a"]
    assert scheduler.is_pending("b")


def test_a_key_waits_for_its_own_request_without_holding_up_others(scheduler):
    scheduler.submit("a")
    scheduler.send(settling=False)
    scheduler.submit("a")
    scheduler.submit("b")
    scheduler.send(settling=False)
    assert scheduler.started == ["a", "b"]

    scheduler.finish("a")
    scheduler.send(settling=True)

    assert scheduler.started == ["a", "b", "a"]


def test_results_wait_for_a_tick_and_arrive_in_order_whichever_finished_first(scheduler):
    scheduler.submit("a")
    scheduler.submit("b")
    scheduler.send(settling=False)
    scheduler.finish("b")
    assert len(scheduler.send(settling=True)) == 1
    scheduler.finish("a")
    assert scheduler.send(settling=True) is None
    assert (scheduler.delivered, scheduler.is_idle()) == ([], False)

    scheduler.deliver()

    assert (scheduler.delivered, scheduler.is_idle()) == (["a", "b"], True)


@pytest.mark.parametrize(("seconds", "is_limited"), [(0, False), (60, True), (61, False)])
def test_only_a_rate_limit_of_up_to_a_minute_is_worth_waiting_out(scheduler, seconds, is_limited):
    scheduler.async_minds.scheduler(object(), lambda: scheduler).limited = seconds

    assert scheduler.async_minds.is_rate_limited() is is_limited


def test_the_model_and_the_plain_mind_are_found_through_any_nesting():
    plain, budget = RandomMind(), Budget(calls=1)
    llm = LlmMind(ScriptedModel([]), fallback=plain, budget=budget)
    empty = MemoirMind(CONFIG)
    minds = [plain, llm, MemoirMind(CONFIG, plain), machine_mind(config_of(empty), llm), empty]

    assert [llm_of(it) for it in minds] == [None, llm, None, llm, None]
    assert [plain_mind_of(it) for it in minds] == [plain, plain, plain, plain, None]
    assert budget_of(llm) is budget
