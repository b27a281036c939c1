"""The crowd in Numba: dense and tuned, the fastest peer.

A tick makes one vectorised pass over narrow columns, which moves the needs and flags whoever may
be due, and then steps only the flagged. Everything else about a being shares one record. The
vessel's rules are compiled in, records are prefetched, and the output buffers are reused.
"""

import crowd_rules as c
import numpy as np
from crowd_rules import ATTACK, EAT, GREET, HIT, IDLE, NONE, POINT, RUN, SIT, SLEEP, WALK
from llvmlite import ir
from numba import njit, types
from numba.core import cgutils
from numba.extending import intrinsic
from numpy import int16 as i16
from numpy import int32 as i32
from numpy import uint8 as u8
from numpy import uint16 as u16
from numpy import uint64 as u64

RECORD = np.dtype(
    {
        "names": [
            *("entered", "end", "greet_ready", "tired_at", "hungry_at", "draws"),
            *("goal", "goal_cause", "queued", "by_reflex"),
        ],
        "formats": ["i4", "i4", "i4", "i4", "i4", "u4", "i1", "i1", "?", "?"],
        "itemsize": 32,
    }
)
EVENT = np.dtype(
    [
        ("tick", "i4"),
        ("being", "i4"),
        *((it, "i1") for it in ("kind", "state", "previous", "cause")),
    ]
)
VERDICT = np.dtype([("outcome", "i1"), ("reason", "i1"), ("wait", "i2")])
GROUNDED, SAFE = 1, 2
COARSE = 9
"""The dense pass sees thresholds with this many low bits dropped, so that they fit 16."""
AHEAD = 16
STAMINA = 10
"""Stamina moves in tenths of a point, so it fits 16 bits."""

LENGTH, LOCK, QUEUE, FIRST_STEP = map(np.array, (c.LENGTH, c.LOCK, c.QUEUE, c.FIRST_STEP))

# No allocation happens in here, so reference counting can go.
fast = njit(error_model="numpy", _nrt=False)
inlined = njit(error_model="numpy", _nrt=False, forceinline=True)


@intrinsic
def prefetch(typing, array, index):
    def generate(context, builder, signature, arguments):
        data = context.make_array(signature.args[0])(context, builder, arguments[0]).data
        address = builder.bitcast(builder.gep(data, [arguments[1]]), cgutils.voidptr_t)
        kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, *[cgutils.int32_t] * 3])
        hint = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        builder.call(hint, [address, *(cgutils.int32_t(it) for it in (0, 3, 1))])

    return types.void(array, index), generate


@inlined
def fetch(w, i):
    prefetch(w[0], i)
    prefetch(w[1], i)
    prefetch(w[2], i)
    prefetch(w[3], i)
    prefetch(w[4], i)
    prefetch(w[5], i)
    prefetch(w[6], i)


@inlined
def fetch_for(w, i, target):
    """Only the columns that this target's `requires` reads. For the others it asks for row 0."""
    prefetch(w[0], i)
    prefetch(w[1], i)
    prefetch(w[2], i)
    prefetch(w[3], i * ((target == SIT) | (target == SLEEP)))
    prefetch(w[4], i * (target == SLEEP))
    prefetch(w[5], i * (target == EAT))
    prefetch(w[6], i * ((target == RUN) | (target == ATTACK)))


@inlined
def uniform(bits, most):
    bits = u64(bits) + u64(0x9E3779B97F4A7C15)
    bits = (bits ^ bits >> u64(30)) * u64(0xBF58476D1CE4E5B9)
    bits = (bits ^ bits >> u64(27)) * u64(0x94D049BB133111EB)
    bits, span = bits ^ bits >> u64(31), u64(most + 1)
    low = (bits & u64(c.WORD)) * span >> u64(32)
    return np.int64((bits >> u64(32)) * span + low >> u64(32))


@inlined
def draw(record, most):
    record.draws += 1
    return uniform(record.draws, most)


@inlined
def redraw_thresholds(w, i):
    record, tired, hungry = w[0][i], w[7], w[8]
    threshold_seed = draw(record, c.WORD)
    record.tired_at = 90 * POINT + 20 * uniform(1 << 32 | threshold_seed, 100_000)
    record.hungry_at = 85 * POINT + 20 * uniform(2 << 32 | threshold_seed, 100_000)
    tired[i], hungry[i] = record.tired_at >> COARSE, record.hungry_at >> COARSE


@inlined
def emit(w, count, now, i, kind, state, previous, cause):
    event = w[9][u64(count)]
    event.tick, event.being, event.kind = now, i, kind
    event.state, event.previous, event.cause = state, previous, cause
    return count + 1


@inlined
def set_alarm(w, i, now):
    record, state, alarm = w[0][i], w[1][i], w[2]
    due = record.end
    if state == ATTACK and now < record.entered + c.STRIKE:
        due = record.entered + c.STRIKE
    elif record.queued:
        due = record.entered + LOCK[state]
    alarm[i] = due


@inlined
def drop_goal(w, count, now, i, cause):
    record = w[0][i]
    if record.goal != NONE:
        count = emit(w, count, now, i, c.DROPPED, record.goal, NONE, cause)
        record.goal, record.queued = NONE, False
    return count


@inlined
def move(w, count, now, i, target, cause):
    record, states, stamina = w[0][i], w[1], w[6]
    step = FIRST_STEP[states[i], u64(target)]
    count = drop_goal(w, count, now, i, c.SUPERSEDED)
    count = emit(w, count, now, i, c.ENTERED, step, states[i], cause)
    states[i], record.entered, record.by_reflex = step, now, cause == c.REFLEX
    record.end = now + LENGTH[u64(step)]
    if step == RUN:
        record.end += draw(record, c.RUN_SPREAD)
    elif step == GREET:
        record.greet_ready = now + c.GREET_COOLDOWN
    elif step == ATTACK:
        stamina[i] = max(stamina[i] - 10 * STAMINA, 0)
    if step != target:
        record.goal, record.goal_cause = target, cause
    set_alarm(w, i, now)
    return count


@inlined
def judge(w, now, i, target, ended):
    """The reason to reject, or NONE, and the wait."""
    record, state = w[0][i], w[1][i]
    step = FIRST_STEP[state, u64(target)]
    if step == NONE:
        return c.NOT_ALLOWED, 0
    wait = 0 if ended or step == HIT else max(record.entered + LOCK[state] - now, 0)
    if wait > QUEUE[state]:
        return c.BUSY, wait
    if target == GREET and record.greet_ready - now > wait:
        return c.COOLDOWN, record.greet_ready - now
    # Only a jump holds a flag, and whatever needs the ground is reached by way of landing.
    tiring, is_sleep = (target == RUN) | (target == ATTACK), target == SLEEP
    flags = w[3][i * u64((target == SIT) | is_sleep)]
    unmet = tiring & (w[6][i * u64(tiring)] < (20 if target == RUN else 10) * STAMINA)
    unmet |= (target == EAT) & (w[5][i * u64(target == EAT)] < 20 * POINT)
    unmet |= (target == SIT) & (flags & GROUNDED == 0)
    unmet |= is_sleep & ((flags != GROUNDED | SAFE) | (w[4][i * u64(is_sleep)] < 30 * POINT))
    return (c.PRECONDITION, 0) if unmet else (NONE, wait)


@fast
def propose(w, now, ids, targets, verdicts, prefetches):
    count = 0
    for n in range(len(ids)):
        if prefetches and n + AHEAD < len(ids):
            fetch_for(w, ids[u64(n + AHEAD)], targets[u64(n + AHEAD)])
        i, target = u64(ids[n]), targets[n]
        record, state = w[0][i], w[1][i]
        outcome, reason, wait = c.ACCEPTED, NONE, 0
        stubborn = record.by_reflex and state != IDLE
        if record.goal == target:
            outcome = c.QUEUED if record.queued else c.REDIRECTED
            wait = record.entered + LOCK[state] - now if record.queued else 0
        elif stubborn and target != state and target != HIT:
            outcome, reason = c.REJECTED, c.OVERRULED
        elif target == state and target != ATTACK and target != HIT:
            if record.queued:
                count = drop_goal(w, count, now, i, c.SUPERSEDED)
                set_alarm(w, i, now)
        else:
            reason, wait = judge(w, now, i, target, False)
            if reason != NONE:
                outcome = c.REJECTED
            elif wait:
                outcome, count = c.QUEUED, drop_goal(w, count, now, i, c.SUPERSEDED)
                record.goal, record.goal_cause, record.queued = target, c.PROPOSAL, True
                set_alarm(w, i, now)
            else:
                count = move(w, count, now, i, target, c.PROPOSAL)
                outcome = c.ACCEPTED if record.goal == NONE else c.REDIRECTED
        verdict = verdicts[n]
        verdict.outcome, verdict.reason, verdict.wait = outcome, reason, wait
    return count


@inlined
def clamp(value):
    return min(max(i32(value), i32(0)), i32(c.FULL))


@fast
def dense_pass(now, states, alarm, flags, fatigue, hunger, stamina, tired, hungry, due):
    """Rates are picked by selects, since a table lookup would keep this from vectorising."""
    tick = u16(now)
    for i in range(len(states)):
        s = states[i]
        asleep = s == u8(SLEEP)
        rate = i32(500) + i32(500) * (s == u8(WALK)) + i32(2500) * (s == u8(RUN))
        rate = i32(rate - i32(1000) * (s == u8(SIT)) - i32(10_500) * asleep)
        f = clamp(fatigue[i] + rate)
        h = clamp(hunger[i] + (i32(-150_000) if s == u8(EAT) else i32(1000)))
        rested = i16(stamina[i] + (i16(-4) if s == u8(RUN) else i16(1)))
        stamina[i] = min(max(rested, i16(0)), i16(100 * STAMINA))
        fatigue[i], hunger[i] = f, h
        wakes = asleep & ((f == i32(0)) | (u8(flags[i] & SAFE) == u8(0)))
        most = max(f, i32(f - rate))  # Fatigue as the tick began counts too.
        drops = (u16(most >> COARSE) >= tired[i]) & (not asleep) & (s != u8(c.LIE_DOWN))
        eats = (u16(h >> COARSE) >= hungry[i]) & ((s <= u8(WALK)) | (s == u8(SIT)))
        due[i] = (alarm[i] == tick) | wakes | drops | eats


@inlined
def reflex(w, now, i, ended):
    record, state, fatigue = w[0][i], w[1][i], w[4][i]
    if state == SLEEP:
        return IDLE if fatigue <= 0 or not w[3][i] & SAFE else NONE
    tired = fatigue + 500 * (state == SIT) >= record.tired_at and record.goal != SLEEP
    if tired and judge(w, now, i, SLEEP, ended) == (NONE, 0):
        return SLEEP
    idle = state <= WALK or state == SIT
    return EAT if idle and w[5][i] >= record.hungry_at else NONE


@inlined
def step(w, count, now, i):
    record, state = w[0][i], w[1][i]
    if state == ATTACK and now == record.entered + c.STRIKE:
        count = emit(w, count, now, i, c.CUE, state, NONE, NONE)
        set_alarm(w, i, now)
    ended = now >= record.end
    target, cause = reflex(w, now, i, ended), c.REFLEX
    if target != NONE:
        redraw_thresholds(w, i)
    elif record.goal != NONE and (ended or (record.queued and now >= record.entered + LOCK[state])):
        if judge(w, now, i, record.goal, ended)[0] == NONE:
            target, cause = record.goal, record.goal_cause
            record.goal, record.queued = NONE, False
        else:
            count = drop_goal(w, count, now, i, c.UNMET)
            set_alarm(w, i, now)
    if target == NONE and ended:
        walks = state == RUN or (state == GREET and draw(record, c.WORD) >= 3 << 30)
        target, cause = WALK if walks else IDLE, c.FINISHED
    return count if target == NONE else move(w, count, now, i, target, cause)


@intrinsic
def trailing_zeros(typing, word):
    return word(word), lambda _, builder, __, it: builder.cttz(it[0], cgutils.true_bit)


@fast
def advance(w, count, now, due, due_words, flagged, prefetches):
    dense_pass(now, w[1], w[2], w[3], w[4], w[5], w[6], w[7], w[8], due)
    total = 0
    for n in range(len(due_words)):
        word = due_words[n]
        while word:
            flagged[u64(total)] = 8 * n + np.int64(trailing_zeros(word) >> u64(3))
            word &= word - u64(1)
            total += 1
    for n in range(total):
        if prefetches and n + AHEAD < total:
            fetch(w, flagged[u64(n + AHEAD)])
        count = step(w, count, now, u64(flagged[n]))
    return count


@fast
def spawn(w):
    for i in range(len(w[0])):
        record = w[0][i]
        record.goal, record.end = NONE, c.FOREVER
        w[4][i] = 20 * draw(record, 1_000_000)
        w[5][i] = 20 * draw(record, 1_000_000)
        redraw_thresholds(w, i)


class Numba:
    def __init__(self, beings, prefetches=True):
        """Prefetching only slows a storm, which visits the beings in order."""
        self.prefetches = prefetches
        records = np.zeros(beings + 1, RECORD).view(u8)
        records = records[-records.ctypes.data % 32 :][: 32 * beings].view(RECORD)
        records["draws"] = c.key(np.arange(beings, dtype=u64))
        self.states, flags = np.zeros(beings, u8), np.full(beings, GROUNDED | SAFE, u8)
        alarm, tired, hungry = (np.zeros(beings, u16) for _ in range(3))
        self.needs = [
            np.zeros(beings, i32),
            np.zeros(beings, i32),
            np.full(beings, 100 * STAMINA, i16),
        ]
        self.events = np.empty(8 * beings, EVENT)
        self.columns = (records, self.states, alarm, flags, *self.needs, tired, hungry, self.events)
        self.verdicts = np.empty(beings, VERDICT)
        self.due, self.flagged = np.zeros(-(-beings // 8) * 8, u8), np.empty(beings, np.int64)
        self.now = 0
        spawn(self.columns)

    def tick(self, ids, states):
        count = propose(self.columns, self.now, ids, states, self.verdicts, self.prefetches)
        self.now += 1
        count = advance(
            self.columns,
            count,
            self.now,
            self.due,
            self.due.view(u64),
            self.flagged,
            self.prefetches,
        )
        return self.verdicts[: len(ids)], self.events[:count]
