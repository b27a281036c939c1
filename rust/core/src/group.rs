//! The common cases of [`crate::body::Body`]'s rules, for 8 or 16 beings at once with no branches.
//!
//! A group's records are transposed, so that a vector holds one field of every being. Whoever
//! needs more than this knows is marked `hard`. Its record isn't written back, and the resolver
//! takes it in its turn. Tests hold the two to the same results.

mod answer;
mod rows;
mod step;
mod tables;

use std::mem::offset_of;

use fearless_simd::prelude::*;
pub(crate) use rows::{LINE_WORDS, Rows};
pub(crate) use tables::Tables;
use tables::{LaneTables, MINDS_LOCK, NO_STATE, is};

use crate::draws::draw_narrow;
use crate::event::{Cause, EventKind};
use crate::kernel::{Mask, Table, Vector, Wide};
use crate::machine::{FOREVER, NONE};
use crate::records::Head;

/// The most 32-bit words in a record.
pub(crate) const WORDS: usize = 32;

const SYNCED: usize = offset_of!(Head, synced) / 4;
const ENTERED: usize = offset_of!(Head, entered) / 4;
const LEFT: usize = offset_of!(Head, left) / 4;
const GOAL_LENGTH: usize = offset_of!(Head, goal_length) / 4;
const FLAGS: usize = offset_of!(Head, flags) / 4;
const DRAWS: usize = offset_of!(Head, draws) / 4;
/// The generation, then the vessel.
pub(crate) const IDENTITY: usize = offset_of!(Head, generation) / 4;
/// The state, then the goal.
const STATES: usize = offset_of!(Head, state) / 4;
const MARKS: usize = offset_of!(Head, goal_cause) / 4;
const LANES: usize = size_of::<Head>() / 4;

const fn mark(offset: usize) -> u32 {
    1 << (8 * (offset - 4 * MARKS))
}
const QUEUED: u32 = mark(offset_of!(Head, goal_queued));
const BY_REFLEX: u32 = mark(offset_of!(Head, by_reflex));
const WOKEN: u32 = mark(offset_of!(Head, woken));
const NO_GOAL: u32 = NONE as u32;

/// Beings of one vessel, caught up. If `SMALL`, a record is one line and half a table is enough.
pub(crate) struct Group<'a, S: Wide, const SMALL: bool> {
    simd: S,
    tables: &'a Tables,
    now: u64,
    words: &'a mut [Vector<S>; WORDS],
    state: Vector<S>,
    goal: Vector<S>,
    traits: Vector<S>,
    age: Vector<S>,
    hard: Mask<S>,
}

/// The last two words of an event, for those who have it.
pub(crate) struct Report<S: Wide> {
    pub by: Mask<S>,
    pub words: [Vector<S>; 2],
}

/// What has become of a group.
pub(crate) struct Outcome<S: Wide> {
    pub hard: Mask<S>,
    pub reports: [Report<S>; 2],
    /// Ticks until the alarm, or [`FOREVER`].
    pub wait: Vector<S>,
    /// Whether the old alarm still counts too.
    pub keeps: Mask<S>,
    /// Those who are near a reflex, so that their alarms must be worked out one by one.
    pub astir: Mask<S>,
}

/// The checks of `Body::decide_route`. Each mask counts only if those before it are clear.
struct Route<S: Wide> {
    step: Vector<S>,
    wait: Vector<S>,
    not_allowed: Mask<S>,
    busy: Mask<S>,
    unready: Mask<S>,
}

/// Where to go, and why.
#[derive(Clone, Copy)]
struct Aim<S: Wide> {
    target: Vector<S>,
    duration: Vector<S>,
    cause: Vector<S>,
}

#[inline(always)]
fn has<S: Wide>(bits: Vector<S>, bit: u32) -> Mask<S> {
    (bits & bit).simd_ne(0)
}

impl<'a, S: Wide, const SMALL: bool> Group<'a, S, SMALL> {
    #[inline(always)]
    pub fn open(
        simd: S,
        tables: &'a Tables,
        words: &'a mut [Vector<S>; WORDS],
        now: u64,
        hard: Mask<S>,
    ) -> Self {
        let (state, goal) = (words[STATES] & 0xFFFF, words[STATES] >> 16);
        let traits = simd.look::<SMALL>(&tables.traits, state);
        let mut it = Self { simd, tables, now, words, state, goal, traits, age: state, hard };
        it.hard |= has::<S>(traits, is::AWKWARD);
        it.age = it.since(ENTERED);
        let lag = it.since(SYNCED);
        for (at, lane) in it.lanes() {
            let change = lag.min(it.look(&lane.reach, state)) * it.look(&lane.speed, state);
            let up = change & it.look(&lane.rising, state);
            it.words[at] = (it.words[at] + up).min(lane.cap).saturating_sub(change - up);
        }
        it.words[LEFT] = it.count_down(it.words[LEFT], lag);
        it.words[SYNCED] = it.all(now as u32);
        it.words[SYNCED + 1] = it.all((now >> 32) as u32);
        it
    }

    #[inline(always)]
    fn all(&self, value: u32) -> Vector<S> {
        Vector::<S>::splat(self.simd, value)
    }

    #[inline(always)]
    fn look(&self, table: &Table, index: Vector<S>) -> Vector<S> {
        self.simd.look::<SMALL>(table, index)
    }

    #[inline(always)]
    fn put(&mut self, word: usize, who: Mask<S>, value: Vector<S>) {
        self.words[word] = who.select(value, self.words[word]);
    }

    /// Each lane's place in the record, and its tables.
    #[inline(always)]
    fn lanes(&self) -> impl Iterator<Item = (usize, &'a LaneTables)> + use<'a, S, SMALL> {
        let lanes = &self.tables.lanes[..];
        (LANES..WORDS).zip(if SMALL { &lanes[..4] } else { lanes })
    }

    /// Ticks since the one in two words. It is hard if they don't fit 31 bits.
    #[inline(always)]
    fn since(&mut self, word: usize) -> Vector<S> {
        let (low, high) = (self.all(self.now as u32), self.all((self.now >> 32) as u32));
        let high = self.words[word].simd_gt(low).select(high - 1, high);
        let ticks = low - self.words[word];
        self.hard |= self.words[word + 1].simd_ne(high) | has::<S>(ticks, 1 << 31);
        ticks
    }

    #[inline(always)]
    fn count_down(&self, ticks: Vector<S>, by: Vector<S>) -> Vector<S> {
        ticks.simd_eq(FOREVER).select(ticks, ticks.saturating_sub(by))
    }

    #[inline(always)]
    fn lock_wait(&self, later: u32) -> Vector<S> {
        self.count_down(self.look(&self.tables.lock, self.state), self.age + later)
    }

    #[inline(always)]
    fn goal_wait(&self) -> Vector<S> {
        (self.lock_wait(1).min(FOREVER - 1) + 1).min(self.words[LEFT])
    }

    #[inline(always)]
    fn held_flags(&self) -> Vector<S> {
        let [set, clear] = &self.tables.holds;
        self.words[FLAGS] & !self.look(clear, self.state) | self.look(set, self.state)
    }

    #[inline(always)]
    fn differs(&self, [set, clear]: &[Table; 2], state: Vector<S>, flags: Vector<S>) -> Mask<S> {
        (self.look(set, state) & !flags | self.look(clear, state) & flags).simd_ne(0)
    }

    #[inline(always)]
    fn outside(&self, [low, high]: &[Table; 2], state: Vector<S>, value: Vector<S>) -> Mask<S> {
        value.max(self.look(low, state)).simd_ne(value)
            | value.min(self.look(high, state)).simd_ne(value)
    }

    #[inline(always)]
    fn route(&self, target: Vector<S>, ended: Mask<S>) -> Route<S> {
        let (tables, left) = (self.tables, self.words[LEFT]);
        let mut hops = self.all(0);
        for (part, table) in (0..).zip(&tables.hops) {
            hops = (target >> 2).simd_eq(part).select(self.look(table, self.state), hops);
        }
        let hop = hops >> ((target & 3) << 3);
        let (step, minds_lock) = (hop & NO_STATE, has::<S>(hop, MINDS_LOCK));
        let wait = (minds_lock & !ended).select(self.lock_wait(0).min(left), self.all(0));
        let over = ended | step.simd_ne(target) | wait.simd_eq(left);
        let flags = over.select(self.words[FLAGS], self.held_flags());
        let mut unready = self.differs(&tables.required, target, flags);
        for (at, lane) in self.lanes() {
            if lane.is_required {
                unready |= self.outside(&lane.required, target, self.words[at]);
            }
        }
        let busy = wait.simd_gt(self.look(&tables.queue, self.state));
        Route { step, wait, not_allowed: step.simd_eq(NO_STATE), busy, unready }
    }

    /// A number from 0 to `most` for each.
    #[inline(always)]
    fn draw(&mut self, most: Vector<S>) -> Vector<S> {
        let mut drawn = most;
        self.words[DRAWS] += most.min(1);
        let counters = self.words[DRAWS];
        for (it, &counter) in drawn.as_mut_slice().iter_mut().zip(counters.as_slice()) {
            *it = draw_narrow(counter, *it);
        }
        drawn
    }

    #[inline(always)]
    fn report(
        &self,
        by: Mask<S>,
        kind: EventKind,
        states: [Vector<S>; 2],
        rest: [Vector<S>; 2],
    ) -> Report<S> {
        let ([state, previous], [cue, cause]) = (states, rest);
        Report { by, words: [state | previous << 16, cue | cause << 24 | (kind as u32) << 16] }
    }

    /// Takes the `moving` to `step`. Those who then are short of the target, and the `queuing`,
    /// get it as their goal, and the `idle` have none.
    #[inline(always)]
    fn go(
        &mut self,
        [moving, queuing, idle]: [Mask<S>; 3],
        step: Vector<S>,
        aim: Aim<S>,
    ) -> Report<S> {
        let (tables, previous, forever) = (self.tables, self.state, self.all(FOREVER));
        let traits = self.look(&tables.traits, step);
        self.hard |= moving & has::<S>(traits, is::URGENT_BY_ENTRY);
        let spread = moving.select(self.look(&tables.length_spread, step), self.all(0));
        let own = self.look(&tables.length, step) + self.draw(spread);
        self.put(LEFT, moving, has::<S>(traits, is::TAKES_DURATION).select(aim.duration, own));
        self.put(ENTERED, moving, self.words[SYNCED]);
        self.put(ENTERED + 1, moving, self.words[SYNCED + 1]);
        for (at, lane) in self.lanes() {
            if lane.is_added {
                let gain = self.look(&lane.gain, step);
                let raised = self.words[at].min(self.all(lane.cap) - gain) + gain;
                self.put(at, moving, raised.saturating_sub(self.look(&lane.loss, step)));
            }
        }
        let by_reflex = aim.cause.simd_eq(Cause::Reflex as u32);
        self.put(MARKS, moving, by_reflex.select(self.all(BY_REFLEX), self.all(0)));
        self.state = moving.select(step, previous);

        let aiming = queuing | moving & step.simd_ne(aim.target);
        let changed = moving | queuing | idle;
        let cause = aiming.select(queuing.select(aim.cause | QUEUED, aim.cause), self.all(0));
        self.put(MARKS, changed, self.words[MARKS] & (BY_REFLEX | WOKEN) | cause);
        self.put(GOAL_LENGTH, changed, aiming.select(self.goal_length(aim), forever));
        self.goal = changed.select(aiming.select(aim.target, self.all(NO_GOAL)), self.goal);
        self.words[STATES] = self.state | self.goal << 16;

        let states = [self.look(&tables.id, step), self.look(&tables.id, previous)];
        self.report(moving, EventKind::Entered, states, [self.all(NONE.into()), aim.cause])
    }

    #[inline(always)]
    fn goal_length(&self, aim: Aim<S>) -> Vector<S> {
        let applies = has::<S>(self.look(&self.tables.traits, aim.target), is::TAKES_DURATION);
        applies.select(aim.duration, self.all(FOREVER))
    }

    /// Gives the `changed` an alarm after `wait`, or that of a new state to those who have entered
    /// one, or an earlier one if they may stop being calm.
    #[inline(always)]
    fn close(
        self,
        reports: [Report<S>; 2],
        changed: Mask<S>,
        wait: Vector<S>,
        keeps: Mask<S>,
    ) -> Outcome<S> {
        let (tables, state) = (self.tables, self.state);
        let on_entry = self.words[LEFT].min(self.look(&tables.first_cue, state));
        let mut astir = self.differs(&tables.calm, state, self.held_flags());
        let mut calm_for = self.all(FOREVER);
        for (at, lane) in self.lanes() {
            if lane.is_watched {
                let (value, brink) = (self.words[at], self.look(&lane.brink, state));
                let gap = value.max(brink) - value.min(brink);
                let ticks = self.simd.high_product(gap, self.look(&lane.slowness, state));
                calm_for = calm_for.min(ticks | self.look(&lane.stays_calm, state));
                astir |= self.outside(&lane.calm, state, value);
            }
        }
        let wait = reports[1].by.select(on_entry, wait).min(calm_for);
        Outcome {
            hard: self.hard,
            reports,
            wait: changed.select(wait, self.all(FOREVER)),
            keeps,
            astir: changed & (astir | calm_for.simd_eq(0)),
        }
    }
}
