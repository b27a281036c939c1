//! A vessel's tables, as the resolver and the tick read them.

mod compile;
mod shortcuts;

use crate::condition::Condition;
use crate::routes::Routes;

/// An index that names nothing: no state, goal or cue.
pub(crate) const NONE: u16 = u16::MAX;

/// A count of ticks that never runs out.
pub(crate) const FOREVER: u32 = u32::MAX;

/// One vessel, compiled for one world. States are numbered here in declared order.
#[derive(Debug)]
pub(crate) struct Machine {
    pub source: String,
    pub initial: u16,
    pub states: Box<[State]>,
    pub routes: Routes,
    pub reflexes: Box<[Reflex]>,
    pub state_names: Vec<String>,
    pub need_names: Vec<String>,
    pub flag_names: Vec<String>,
    /// Each need's lowest start and how far above it a draw may go, in ten-thousandths.
    pub starts: Box<[(u32, u32)]>,
    pub flags: u32,
    /// The needs, then one for each state that has a cooldown.
    pub lanes: usize,
    /// This machine's number for each of the world's state ids.
    by_id: Box<[u16]>,
}

impl Machine {
    #[inline(always)]
    pub fn state(&self, index: u16) -> &State {
        &self.states[usize::from(index)]
    }

    #[inline(always)]
    pub fn find(&self, id: u16) -> Option<u16> {
        self.by_id.get(usize::from(id)).copied().filter(|&index| index != NONE)
    }
}

/// How one state treats one of a being's counters.
///
/// Needs and cooldowns are both counters that move at a steady rate between 0 and a cap. A
/// cooldown falls by one each tick, and entering its state fills it.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Lane {
    /// Change per tick.
    pub rate: i64,
    pub cap: i64,
    /// Change on entry.
    pub add: i64,
    /// The values that the state's `requires` allows.
    pub required: Bounds,
    /// The values at which no reflex can be true in this state.
    pub calm: Bounds,
    /// Ticks per unit of change, scaled by 2³¹ and rounded down. Zero if it can't leave `calm`.
    pub slowness: u32,
}

impl Lane {
    /// The value so many ticks later. A steady rate can only run into one limit, so clamping
    /// once equals clamping at each tick.
    #[inline(always)]
    pub fn after(&self, value: u32, ticks: u32) -> u32 {
        self.clamp(i64::from(value) + self.rate * i64::from(ticks))
    }

    #[inline(always)]
    pub fn clamp(&self, value: i64) -> u32 {
        value.max(0).min(self.cap) as u32
    }
}

/// An inclusive range, empty if `low` is above `high`.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Bounds {
    pub low: u32,
    pub high: u32,
}

impl Bounds {
    pub const ALL: Self = Self { low: 0, high: u32::MAX };

    #[inline(always)]
    pub fn contain(self, value: u32) -> bool {
        (self.low <= value) & (value <= self.high)
    }
}

/// Flags that must be set and flags that must be clear.
#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct Pattern {
    pub set: u32,
    pub clear: u32,
}

impl Pattern {
    pub fn insert(&mut self, bit: u32, value: bool) {
        *if value { &mut self.set } else { &mut self.clear } |= bit;
    }

    #[inline(always)]
    pub fn matches(self, flags: u32) -> bool {
        (self.set & !flags) | (self.clear & flags) == 0
    }

    #[inline(always)]
    pub fn impose(self, flags: u32) -> u32 {
        flags & !self.clear | self.set
    }
}

#[derive(Debug)]
pub(crate) struct State {
    /// The world's id for its name.
    pub id: u16,
    pub bridge: bool,
    pub restart: bool,
    /// Whether it has a route to every state of its `next`.
    pub can_finish: bool,
    /// Whether a proposal's duration applies to it.
    pub takes_duration: bool,
    /// Whether it overrules proposals when a reflex chose it.
    pub stubborn: bool,
    pub priority: i32,
    pub armor: i32,
    /// Its shortest own length, or [`FOREVER`] if it is open-ended.
    pub length: u32,
    pub length_spread: u32,
    /// Ticks from entry for which it is locked. [`FOREVER`] is until it ends.
    pub lock: u32,
    /// The length of a loop, if only the end of one opens the lock. Otherwise zero.
    pub lock_loop: u32,
    /// The longest wait for which a proposal may queue.
    pub queue: u32,
    pub holds: Pattern,
    pub lanes: Box<[Lane]>,
    pub cooldown_lane: u16,
    pub requires: Condition,
    pub requires_text: String,
    /// The flags' part of `requires`. The needs' part is in `lanes`.
    pub required: Pattern,
    /// Whether `requires` says more than `required` and the lanes do.
    pub requires_more: bool,
    /// The flags under which no reflex can be true here, while the lanes are calm too.
    pub calm: Pattern,
    /// Ticks from entry and cue ids, in firing order.
    pub cues: Box<[(u32, u16)]>,
    /// Each choice with the draw, out of 2³², below which it wins.
    pub next: Box<[(u64, u16)]>,
    pub wakes_at: Option<f64>,
    /// The reflexes that apply in it and have a route from it.
    pub reflexes: u64,
    /// The reflexes held back while it is the current state and hasn't ended.
    pub holds_back: u64,
    /// The reflexes held back or overruled while it is the goal.
    pub holds_back_as_goal: u64,
}

impl State {
    #[inline(always)]
    pub fn open_ended(&self) -> bool {
        self.length == FOREVER
    }
}

#[derive(Debug)]
pub(crate) struct Reflex {
    pub when: Condition,
    pub to: u16,
}
