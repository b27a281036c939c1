//! A vessel's tables, as the resolver and the tick read them.

mod compile;
pub(crate) mod shortcuts;

use crate::condition::Condition;
use crate::group::Tables;
use crate::lanes::{Lane, Quads};
use crate::routes::Hop;
use crate::urgency::Urgency;

/// An index that names nothing: no state, goal or cue.
pub(crate) const NONE: u16 = u16::MAX;

/// A count of ticks that never runs out.
pub(crate) const FOREVER: u32 = u32::MAX;

/// A vessel's needs are its first lanes.
pub(crate) const MOST_NEEDS: usize = 16;

/// One vessel, compiled for one world. States are numbered here in declared order.
#[derive(Debug)]
pub(crate) struct Machine {
    pub source: String,
    pub initial: u16,
    pub states: Box<[State]>,
    pub reflexes: Box<[Reflex]>,
    /// The needs that can be urgent, in declared order.
    pub urgencies: Box<[Urgency]>,
    pub state_names: Vec<String>,
    pub need_names: Vec<String>,
    pub flag_names: Vec<String>,
    /// Each need's lowest start and how far above it a draw may go, in ten-thousandths.
    pub starts: Box<[(u32, u32)]>,
    pub flags: u32,
    /// The needs, then one for each state that has a cooldown.
    pub lanes: usize,
    /// The same again, for working on a group at once.
    pub tables: Option<Box<Tables>>,
    /// This machine's number for each of the world's state ids.
    by_id: Box<[u16]>,
}

impl Machine {
    /// The bridges between two states, in order.
    pub fn bridges(&self, from: u16, to: u16) -> impl Iterator<Item = u16> {
        std::iter::successors(Some(from), move |&at| {
            Some(self.states.get(usize::from(at))?.hop(to).step)
        })
        .skip(1)
        .take_while(move |&step| step != to && step != NONE)
    }

    #[inline(always)]
    pub fn state(&self, index: u16) -> &State {
        &self.states[usize::from(index)]
    }

    #[inline(always)]
    pub fn find(&self, id: u16) -> Option<u16> {
        self.by_id.get(usize::from(id)).copied().filter(|&index| index != NONE)
    }
}

/// Flags that must be set and flags that must be clear.
#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct Pattern {
    pub set: u32,
    pub clear: u32,
}

impl Pattern {
    pub const IMPOSSIBLE: Self = Self { set: 1, clear: 1 };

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
    /// Whether its rates can make a need urgent.
    pub urgent_by_drift: bool,
    /// Whether its `adds` can.
    pub urgent_by_entry: bool,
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
    /// The hop toward each state.
    hops: Box<[Hop]>,
    pub holds: Pattern,
    pub lanes: Box<[Lane]>,
    /// The same lanes, for speed.
    pub quads: Quads,
    pub cooldown_lane: u16,
    pub requires: Condition,
    pub requires_text: String,
    /// The flags' part of `requires`. The needs' part is in `lanes`.
    pub required: Pattern,
    /// Whether `requires` says more than those can. If so, no flags match `required`.
    pub requires_more: bool,
    /// The flags under which no reflex can be true here, while the lanes are calm too.
    pub calm: Pattern,
    /// Ticks from entry and cue ids, in firing order.
    pub cues: Box<[(u32, u16)]>,
    /// The times of the first cue and the last, or [`FOREVER`] for both.
    pub cue_span: (u32, u32),
    /// The first choice of its `next`.
    pub usual_next: u16,
    /// Each choice with the draw, out of 2³², below which it wins.
    pub next: Box<[(u64, u16)]>,
    pub wakes_at: Option<f64>,
    /// The reflexes that apply in it and have a route from it.
    pub reflexes: u64,
    /// Those of them that its rates can turn from true to false.
    pub receding: u64,
    /// The reflexes held back while it is the current state and hasn't ended.
    pub holds_back: u64,
    /// The reflexes held back or overruled while it is the goal.
    pub holds_back_as_goal: u64,
}

impl State {
    #[inline(always)]
    pub fn hop(&self, to: u16) -> Hop {
        self.hops[usize::from(to)]
    }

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
