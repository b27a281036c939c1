//! The common cases of [`crate::rules`], for 8 or 16 beings at once with no branches.
//!
//! A group's records are transposed, so that a vector holds one field of every being. A being that
//! needs any other rule is marked `scalar`: its record isn't written back, and the scalar rules
//! handle it in its turn. `tests/kernels.rs` checks that both give the same results.

use std::mem::offset_of;

use fearless_simd::prelude::*;

use crate::event::{Cause, EventKind, NO_CAUSE};
use crate::random::draw_u32;
use crate::records::packed::{
    BY_REFLEX, CAUSE, CAUSE_SHIFT, GOAL, GOAL_SHIFT, QUEUED, STATE, WOKEN,
};
use crate::records::{HEAD_WORDS, Head, LINE_WORDS};
use crate::rules::verdict::{NO_REASON, Outcome, Reason};
use crate::simd::{Mask, SimdOps, Vector};
use crate::units::{FOREVER, NONE};
use crate::vessel::vector_tables::{
    CounterTables, ENTRIES, NO_STATE, Table, VectorTables, WAITS_FOR_LOCK, is,
};

/// The most 32-bit words in a record.
pub(crate) const WORDS: usize = 32;

// Where each field of `Head` is, in 32-bit words.
const SYNCED: usize = offset_of!(Head, synced) / 4;
const ENTERED: usize = offset_of!(Head, track.entered) / 4;
const LEFT: usize = offset_of!(Head, track.left) / 4;
const GOAL_LENGTH: usize = offset_of!(Head, track.goal_length) / 4;
const PACKED: usize = offset_of!(Head, track.packed) / 4;
const FLAGS: usize = offset_of!(Head, flags) / 4;
const RNG_COUNTER: usize = offset_of!(Head, rng_counter) / 4;
/// The word with the generation in its low half and the vessel in its high half.
pub(crate) const IDENTITY: usize = offset_of!(Head, generation) / 4;

const NO_GOAL: u32 = GOAL >> GOAL_SHIFT;

/// The up-to-date records of 8 or 16 beings of one vessel, one being in each SIMD lane.
///
/// If `SMALL`, a record is one cache line and only the first half of each table is used.
pub(crate) struct Group<'a, S: SimdOps, const SMALL: bool> {
    simd: S,
    tables: &'a VectorTables,
    now: u64,
    words: &'a mut [Vector<S>; WORDS],
    state: Vector<S>,
    goal: Vector<S>,
    /// The bits of the packed word between the state and the goal.
    status: Vector<S>,
    traits: Vector<S>,
    age: Vector<S>,
    /// The lanes that are left to the scalar rules.
    scalar: Mask<S>,
}

/// At most one event for each lane: its last two words, valid in the lanes of `mask`.
pub(crate) struct GroupEvents<S: SimdOps> {
    pub mask: Mask<S>,
    pub words: [Vector<S>; 2],
}

/// The result of resolving or stepping a group.
pub(crate) struct GroupResult<S: SimdOps> {
    /// The lanes that are left to the scalar rules. The other fields mean nothing for them.
    pub scalar: Mask<S>,
    pub events: [GroupEvents<S>; 2],
    /// Ticks until the alarm, or [`FOREVER`].
    pub wait: Vector<S>,
    /// The lanes whose old alarm stays if it is earlier.
    pub keeps: Mask<S>,
    /// The lanes that are near a reflex, whose alarms the scalar rules must work out.
    pub near_reflex: Mask<S>,
}

/// The results of the checks of `Body::decide_route`. A mask is only meaningful in the lanes where
/// those before it are clear.
struct Route<S: SimdOps> {
    step: Vector<S>,
    wait: Vector<S>,
    not_allowed: Mask<S>,
    busy: Mask<S>,
    unready: Mask<S>,
}

/// The state that each lane is heading for, with its duration and cause.
#[derive(Clone, Copy)]
struct Destination<S: SimdOps> {
    target: Vector<S>,
    duration: Vector<S>,
    cause: Vector<S>,
}

#[inline(always)]
fn has<S: SimdOps>(bits: Vector<S>, bit: u32) -> Mask<S> {
    (bits & bit).simd_ne(0)
}

impl<'a, S: SimdOps, const SMALL: bool> Group<'a, S, SMALL> {
    /// Brings the transposed records in `words` up to date at `now`, as `Body::open` does.
    #[inline(always)]
    pub fn open(
        simd: S,
        tables: &'a VectorTables,
        words: &'a mut [Vector<S>; WORDS],
        now: u64,
        scalar: Mask<S>,
    ) -> Self {
        let (state, goal) = (words[PACKED] & STATE, words[PACKED] >> GOAL_SHIFT);
        let status = words[PACKED] & !(STATE | GOAL);
        let traits = simd.lookup::<SMALL>(&tables.traits, state);
        let mut it =
            Self { simd, tables, now, words, state, goal, status, traits, age: state, scalar };
        it.scalar |= has::<S>(traits, is::SCALAR_ONLY);
        it.age = it.since(ENTERED);
        let lag = it.splat(now as u32) - it.words[SYNCED];
        for (at, counter) in it.counters() {
            if counter.is_countdown {
                it.words[at] = it.words[at].saturating_sub(lag);
                continue;
            }
            let change = lag.min(it.lookup(&counter.ticks_to_limit, state))
                * it.lookup(&counter.speed, state);
            let up = change & it.lookup(&counter.rising, state);
            it.words[at] = (it.words[at] + up).min(counter.cap).saturating_sub(change - up);
        }
        it.words[LEFT] = it.count_down(it.words[LEFT], lag);
        it.words[SYNCED] = it.splat(now as u32);
        it
    }

    #[inline(always)]
    fn splat(&self, value: u32) -> Vector<S> {
        Vector::<S>::splat(self.simd, value)
    }

    #[inline(always)]
    fn lookup(&self, table: &Table, index: Vector<S>) -> Vector<S> {
        self.simd.lookup::<SMALL>(table, index)
    }

    #[inline(always)]
    fn set_where(&mut self, word: usize, mask: Mask<S>, value: Vector<S>) {
        self.words[word] = mask.select(value, self.words[word]);
    }

    /// Each counter's word in the record, and its tables.
    #[inline(always)]
    fn counters(&self) -> impl Iterator<Item = (usize, &'a CounterTables)> + use<'a, S, SMALL> {
        (HEAD_WORDS..if SMALL { LINE_WORDS } else { WORDS }).zip(&self.tables.counters)
    }

    /// Ticks since the 64-bit tick stored at `word`. A lane whose result doesn't fit in 31 bits is
    /// left to the scalar rules.
    #[inline(always)]
    fn since(&mut self, word: usize) -> Vector<S> {
        let (low, high) = (self.splat(self.now as u32), self.splat((self.now >> 32) as u32));
        let high = self.words[word].simd_gt(low).select(high - 1, high);
        let ticks = low - self.words[word];
        self.scalar |= self.words[word + 1].simd_ne(high) | has::<S>(ticks, 1 << 31);
        ticks
    }

    #[inline(always)]
    fn count_down(&self, ticks: Vector<S>, lag: Vector<S>) -> Vector<S> {
        ticks.simd_eq(FOREVER).select(ticks, ticks.saturating_sub(lag))
    }

    #[inline(always)]
    fn lock_wait(&self, later: u32) -> Vector<S> {
        self.count_down(self.lookup(&self.tables.lock, self.state), self.age + later)
    }

    #[inline(always)]
    fn goal_wait(&self) -> Vector<S> {
        (self.lock_wait(1).min(FOREVER - 1) + 1).min(self.words[LEFT])
    }

    #[inline(always)]
    fn held_flags(&self) -> Vector<S> {
        let [set, clear] = &self.tables.holds;
        self.words[FLAGS] & !self.lookup(clear, self.state) | self.lookup(set, self.state)
    }

    #[inline(always)]
    fn differs(&self, [set, clear]: &[Table; 2], state: Vector<S>, flags: Vector<S>) -> Mask<S> {
        (self.lookup(set, state) & !flags | self.lookup(clear, state) & flags).simd_ne(0)
    }

    #[inline(always)]
    fn outside(
        &self,
        [low, high]: &[Table; 2],
        [has_low, has_high]: [bool; 2],
        state: Vector<S>,
        value: Vector<S>,
    ) -> Mask<S> {
        let mut outside = Mask::<S>::splat(self.simd, false);
        if has_low {
            outside = value.max(self.lookup(low, state)).simd_ne(value);
        }
        if has_high {
            outside |= value.min(self.lookup(high, state)).simd_ne(value);
        }
        outside
    }

    #[inline(always)]
    fn route(&self, target: Vector<S>, ended: Mask<S>) -> Route<S> {
        let (tables, left) = (self.tables, self.words[LEFT]);
        let mut hops = self.splat(0);
        for (part, table) in (0..).zip(&tables.hops) {
            hops = (target >> 2).simd_eq(part).select(self.lookup(table, self.state), hops);
        }
        let hop = hops >> ((target & 3) << 3);
        let (step, waits_for_lock) = (hop & NO_STATE, has::<S>(hop, WAITS_FOR_LOCK));
        let wait = (waits_for_lock & !ended).select(self.lock_wait(0).min(left), self.splat(0));
        let over = ended | step.simd_ne(target) | wait.simd_eq(left);
        let flags = over.select(self.words[FLAGS], self.held_flags());
        let mut unready = self.differs(&tables.required, target, flags);
        for (at, counter) in self.counters() {
            unready |= self.outside(&counter.required, counter.is_required, target, self.words[at]);
        }
        let busy = wait.simd_gt(self.lookup(&tables.queue, self.state));
        Route { step, wait, not_allowed: step.simd_eq(NO_STATE), busy, unready }
    }

    /// Draws a number from 0 to `max` in each lane.
    #[inline(always)]
    fn draw(&mut self, max: Vector<S>) -> Vector<S> {
        let mut drawn = max;
        self.words[RNG_COUNTER] += max.min(1);
        let counters = self.words[RNG_COUNTER];
        for (it, &counter) in drawn.as_mut_slice().iter_mut().zip(counters.as_slice()) {
            *it = draw_u32(counter, *it);
        }
        drawn
    }

    #[inline(always)]
    fn events(
        &self,
        mask: Mask<S>,
        kind: EventKind,
        states: [Vector<S>; 2],
        rest: [Vector<S>; 2],
    ) -> GroupEvents<S> {
        let ([state, previous], [cue, cause]) = (states, rest);
        GroupEvents {
            mask,
            words: [state | previous << 16, cue | cause << 24 | (kind as u32) << 16],
        }
    }

    /// Enters `step` in the `moving` lanes. The target becomes the goal of the `queuing` lanes, and
    /// of the moving ones that haven't reached it. The `idle` lanes lose their goal.
    #[inline(always)]
    fn enter(
        &mut self,
        [moving, queuing, idle]: [Mask<S>; 3],
        step: Vector<S>,
        destination: Destination<S>,
    ) -> GroupEvents<S> {
        let (tables, previous, forever) = (self.tables, self.state, self.splat(FOREVER));
        let traits = self.lookup(&tables.traits, step);
        self.scalar |= moving & has::<S>(traits, is::URGENT_BY_ENTRY);
        let mut own = self.lookup(&tables.length, step);
        if tables.has_spread {
            own +=
                self.draw(moving.select(self.lookup(&tables.length_spread, step), self.splat(0)));
        }
        self.set_where(
            LEFT,
            moving,
            has::<S>(traits, is::TAKES_DURATION).select(destination.duration, own),
        );
        self.set_where(ENTERED, moving, self.words[SYNCED]);
        self.set_where(ENTERED + 1, moving, self.splat((self.now >> 32) as u32));
        for (at, counter) in self.counters() {
            if counter.is_added {
                let gain = self.lookup(&counter.gain, step);
                let raised = self.words[at].min(self.splat(counter.cap) - gain) + gain;
                self.set_where(at, moving, raised.saturating_sub(self.lookup(&counter.loss, step)));
            }
        }
        let by_reflex = destination.cause.simd_eq(Cause::Reflex as u32);
        self.status =
            moving.select(by_reflex.select(self.splat(BY_REFLEX), self.splat(0)), self.status);
        self.state = moving.select(step, previous);

        let gets_goal = queuing | moving & step.simd_ne(destination.target);
        let changed = moving | queuing | idle;
        let cause = destination.cause << CAUSE_SHIFT;
        let cause = gets_goal.select(queuing.select(cause | QUEUED, cause), self.splat(0));
        self.status = changed.select(self.status & (BY_REFLEX | WOKEN) | cause, self.status);
        self.set_where(
            GOAL_LENGTH,
            changed,
            gets_goal.select(self.goal_length(destination), forever),
        );
        self.goal =
            changed.select(gets_goal.select(destination.target, self.splat(NO_GOAL)), self.goal);
        self.words[PACKED] = self.state | self.status | self.goal << GOAL_SHIFT;

        let states = [self.lookup(&tables.id, step), self.lookup(&tables.id, previous)];
        self.events(
            moving,
            EventKind::Entered,
            states,
            [self.splat(NONE.into()), destination.cause],
        )
    }

    #[inline(always)]
    fn goal_length(&self, destination: Destination<S>) -> Vector<S> {
        let applies =
            has::<S>(self.lookup(&self.tables.traits, destination.target), is::TAKES_DURATION);
        applies.select(destination.duration, self.splat(FOREVER))
    }

    /// Works out the alarms of the `changed` lanes: after `wait`, or the new state's own if one was
    /// entered, or earlier if a counter may leave the reflex-free region.
    #[inline(always)]
    fn finish(
        self,
        events: [GroupEvents<S>; 2],
        changed: Mask<S>,
        wait: Vector<S>,
        keeps: Mask<S>,
    ) -> GroupResult<S> {
        let (tables, state) = (self.tables, self.state);
        let on_entry = self.words[LEFT].min(self.lookup(&tables.first_cue, state));
        let mut near_reflex = self.differs(&tables.reflex_free, state, self.held_flags());
        let mut reflex_free_for = self.splat(FOREVER);
        for (at, counter) in self.counters() {
            if counter.has_reflex_bounds != [false; 2] {
                let (value, boundary) = (self.words[at], self.lookup(&counter.boundary, state));
                let gap = value.max(boundary) - value.min(boundary);
                let ticks = self.simd.mul_high(gap, self.lookup(&counter.inverse_speed, state));
                reflex_free_for =
                    reflex_free_for.min(ticks | self.lookup(&counter.stays_reflex_free, state));
                near_reflex |=
                    self.outside(&counter.reflex_free, counter.has_reflex_bounds, state, value);
            }
        }
        let wait = events[1].mask.select(on_entry, wait).min(reflex_free_for);
        GroupResult {
            scalar: self.scalar,
            events,
            wait: changed.select(wait, self.splat(FOREVER)),
            keeps,
            near_reflex: changed & (near_reflex | reflex_free_for.simd_eq(0)),
        }
    }
}

const fn allowed(outcome: Outcome) -> u32 {
    (outcome as u32) << 16 | (NO_REASON as u32) << 24
}

const fn rejected(reason: Reason) -> u32 {
    (Outcome::Rejected as u32) << 16 | (reason as u32) << 24
}

impl<S: SimdOps, const SMALL: bool> Group<'_, S, SMALL> {
    /// The vessel's number for each of the world's state ids, or [`NO_STATE`].
    #[inline(always)]
    fn own_state(&self, ids: Vector<S>) -> Vector<S> {
        if let Some(by_id) = &self.tables.by_any_id {
            let own = |lane: usize| by_id.get(ids[lane] as usize).map_or(NO_STATE, |&it| it.into());
            return Vector::<S>::from_fn(self.simd, own);
        }
        let four = self.simd.lookup::<false>(&self.tables.by_id, ids >> 2);
        let own = four >> ((ids & 3) << 3) & NO_STATE;
        ids.simd_ge(4 * ENTRIES as u32).select(self.splat(NO_STATE), own)
    }

    /// Resolves a proposal in each lane, as `Body::decide`, `Body::verdict` and `Body::apply` do.
    ///
    /// `asked` holds the world's state ids. Also returns the three words of each verdict.
    #[inline(always)]
    pub fn resolve(
        mut self,
        asked: Vector<S>,
        duration: Vector<S>,
    ) -> (GroupResult<S>, [Vector<S>; 3]) {
        let (tables, state, goal, zero) = (self.tables, self.state, self.goal, self.splat(0));
        let target = self.own_state(asked);
        self.scalar |= target.simd_eq(NO_STATE);

        let (wanted, priority) =
            (self.lookup(&tables.traits, target), self.lookup(&tables.priority, target));
        let (has_goal, queued) = (goal.simd_ne(NO_GOAL), has::<S>(self.status, QUEUED));
        let (renews, same) = (goal.simd_eq(target), state.simd_eq(target));
        let protected = has::<S>(self.status, BY_REFLEX) & has::<S>(self.traits, is::CAN_OVERRULE);
        let overruled = !renews
            & (has_goal & self.lookup(&tables.priority, goal).simd_gt(priority)
                | !same & protected & priority.simd_le(self.lookup(&tables.armor, state)));
        let continues = !renews & !overruled & same & !has::<S>(wanted, is::RESTART);
        let routed = !(renews | overruled | continues);

        let route = self.route(target, Mask::<S>::splat(self.simd, false));
        let (counter, mut cooldown) = (self.lookup(&tables.cooldown_counter, target), zero);
        for (at, _) in self.counters() {
            cooldown = counter.simd_eq((at - HEAD_WORDS) as u32).select(self.words[at], cooldown);
        }
        let (barred, cooling) = (route.not_allowed | route.busy, cooldown.simd_gt(route.wait));
        let bounds_only = cooldown.simd_eq(0) & !has::<S>(wanted, is::REQUIRES_MORE);
        self.scalar |= routed & !barred & route.unready & !cooling & !bounds_only;
        let (admitted, waits) = (routed & !barred & !route.unready, route.wait.simd_ne(0));
        let (moving, queuing) = (admitted & !waits, admitted & waits);

        // Each line overrides those before it.
        let mut verdict = [zero, self.splat(allowed(Outcome::Accepted))];
        for (mask, wait, code) in [
            (route.step.simd_ne(target) & routed | renews, zero, allowed(Outcome::Redirected)),
            (queuing, route.wait, allowed(Outcome::Queued)),
            (renews & queued, self.goal_wait(), allowed(Outcome::Queued)),
            (routed & route.unready, zero, rejected(Reason::Precondition)),
            (routed & route.unready & cooling, cooldown, rejected(Reason::Cooldown)),
            (routed & route.busy, route.wait, rejected(Reason::Busy)),
            (routed & route.not_allowed, zero, rejected(Reason::NotAllowed)),
            (overruled, zero, rejected(Reason::Overruled)),
        ] {
            verdict = [mask.select(wait, verdict[0]), mask.select(self.splat(code), verdict[1])];
        }
        let verdict = [verdict[0], self.words[IDENTITY] >> 16 | state << 16, verdict[1] | asked];

        let destination =
            Destination { target, duration, cause: self.splat(Cause::Proposal as u32) };
        self.set_where(GOAL_LENGTH, renews, self.goal_length(destination));
        let movable = has::<S>(self.traits, is::TAKES_DURATION)
            & self.lookup(&tables.lock, state).simd_ne(FOREVER);
        let prolongs = continues & movable & duration.simd_ne(self.words[LEFT]);
        self.set_where(LEFT, prolongs, duration);
        let (idle, none) = (continues & queued, self.splat(NONE.into()));
        let dropped = self.events(
            has_goal & admitted | idle,
            EventKind::Dropped,
            [self.lookup(&tables.id, goal), none],
            [none, self.splat(Cause::Superseded as u32)],
        );
        let entered = self.enter([moving, queuing, idle], route.step, destination);
        let wait = queuing.select(route.wait, self.words[LEFT]);
        (self.finish([dropped, entered], admitted | idle | prolongs, wait, !moving), verdict)
    }
}

impl<S: SimdOps, const SMALL: bool> Group<'_, S, SMALL> {
    /// Steps each lane through one tick, as `step_plain` does for a being that no reflex can move.
    #[inline(always)]
    pub fn step(mut self) -> GroupResult<S> {
        let (tables, state, status) = (self.tables, self.state, self.status);
        let (no_lanes, forever) = (Mask::<S>::splat(self.simd, false), self.splat(FOREVER));
        let (woken, queued) = (has::<S>(status, WOKEN), has::<S>(status, QUEUED));
        let ended = self.words[LEFT].simd_eq(0) | woken;
        let flags = ended.select(self.words[FLAGS], self.held_flags());
        self.scalar |= self.differs(&tables.reflex_free_at_end, state, flags);
        for (at, counter) in self.counters() {
            let (bounds, binds) = (&counter.reflex_free_at_end, counter.has_reflex_bounds);
            self.scalar |= self.outside(bounds, binds, state, self.words[at]);
        }

        let none = self.splat(NONE.into());
        let (mut cue, mut wait) = (none, queued.select(self.goal_wait(), self.words[LEFT]));
        for [times, ids] in &tables.cues {
            let at = self.lookup(times, state);
            cue = at.simd_eq(self.age).select(self.lookup(ids, state), cue);
            wait = wait.min(at.simd_gt(self.age).select(self.count_down(at, self.age), forever));
        }
        let (id, no_cause) = (self.lookup(&tables.id, state), self.splat(NO_CAUSE.into()));
        let cued = self.events(cue.simd_ne(none), EventKind::Cue, [id, none], [cue, no_cause]);

        let pursues = self.goal.simd_ne(NO_GOAL) & (ended | queued & self.lock_wait(0).simd_eq(0));
        let mut next = self.lookup(&tables.first_next, state);
        if tables.has_choices {
            let rolls = ended & !pursues & self.lookup(&tables.choices, state).simd_gt(1);
            let roll = self.draw(rolls.select(forever, self.splat(0)));
            for [highest, choice] in &tables.next {
                let wins = rolls & roll.simd_le(self.lookup(highest, state));
                next = wins.select(self.lookup(choice, state), next);
            }
        }
        let cause =
            woken.select(self.splat(Cause::Woken as u32), self.splat(Cause::Finished as u32));
        let destination = Destination {
            target: pursues.select(self.goal, next),
            duration: pursues.select(self.words[GOAL_LENGTH], forever),
            cause: pursues.select((status & CAUSE) >> CAUSE_SHIFT, cause),
        };
        let (moving, route) = (pursues | ended, self.route(destination.target, ended));
        self.scalar |= moving & (route.not_allowed | route.unready | route.wait.simd_ne(0));
        let entered = self.enter([moving, no_lanes, no_lanes], route.step, destination);
        self.finish([cued, entered], !no_lanes, wait, no_lanes)
    }
}
