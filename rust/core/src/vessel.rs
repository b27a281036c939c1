//! A vessel compiled to tables, as the rules read them.
//!
//! A [`spec`] is what Python hands over, `compile` turns it into a [`Machine`], and a world keeps
//! its machines in a [`catalog`].

pub(crate) mod catalog;
mod compile;
pub(crate) mod condition;
pub(crate) mod counters;
mod regions;
mod routes;
pub(crate) mod spec;
pub(crate) mod vector_tables;
pub(crate) mod wide;

use crate::units::{FOREVER, NONE};
use crate::vessel::condition::Condition;
use crate::vessel::counters::{Counter, Drift, Quads};
use crate::vessel::spec::StateSet;
use crate::vessel::vector_tables::VectorTables;
use crate::vessel::wide::{Countdowns, Lanes, WideCounters, WideLimits};

pub(crate) const MAX_NEEDS: usize = 16;
/// Conditions see the game's flags in the low half of a word, and the effects in its high half.
pub(crate) const FIRST_EFFECT_BIT: usize = 32;

/// One vessel, compiled for one world. States are numbered here in declared order, through the base
/// and then the layers.
#[derive(Debug)]
pub(crate) struct Machine {
    pub source: String,
    /// The base, and then each layer.
    pub layers: Box<[Layer]>,
    pub states: Box<[State]>,
    pub reflexes: Box<[Reflex]>,
    /// The needs that can be urgent, in declared order.
    pub urgencies: Box<[Urgency]>,
    pub effects: Box<[Effect]>,
    pub state_names: Vec<String>,
    pub need_names: Vec<String>,
    pub flag_names: Vec<String>,
    pub effect_names: Vec<String>,
    /// The names of the layers but the base.
    pub layer_names: Vec<String>,
    pub needs: Box<[Need]>,
    /// The cooldowns, and then the grace times.
    pub timers: Box<[Timer]>,
    pub flags: u32,
    pub layout: Layout,
    /// An extended vessel's needs, in fours.
    pub wide_limits: Box<[WideLimits]>,
    /// For an extended vessel's countdowns, no bits for an effect and all bits otherwise.
    pub non_effect_masks: Box<[Countdowns]>,
    /// The layers that have reflexes, as bits.
    pub layers_with_reflexes: u64,
    /// Whether a state of any layer but the base has `holds`.
    pub layers_hold: bool,
    /// The same data, laid out for the vector path. `None` if the vessel is extended, or has too many
    /// states.
    pub tables: Option<Box<VectorTables>>,
    /// This machine's number for each of the world's state ids.
    by_id: Box<[u16]>,
}

/// What a being keeps beside its head.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Layout {
    /// A plain vessel's needs and cooldowns are 32-bit counters in its records, whose rates depend
    /// on one state alone. A vessel is extended if it has layers, effects, cancel windows, grace
    /// times, sticky states or a need too wide for 32 bits. Its beings have an
    /// [`Extension`](crate::rules::extended::Extension), and take only the scalar rules.
    pub is_extended: bool,
    /// The words of its counters, or of its extension.
    pub words: usize,
    /// The index of the first timer among the counters, or among the countdowns after the effects.
    pub first_timer: usize,
}

#[derive(Debug)]
pub(crate) struct Layer {
    pub initial: u16,
    /// Its states that have a grace time.
    pub graces: Box<[Grace]>,
}

#[derive(Debug, Clone, Copy)]
pub(crate) struct Grace {
    pub state: u16,
    pub countdown: u16,
    pub ticks: u32,
}

/// A need's range. Levels are stored in units above its `floor`.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Need {
    pub floor: i64,
    pub cap: i64,
    /// Its lowest start, as stored.
    pub start: i64,
    /// How far above that a draw may go, in ten-thousandths.
    pub start_spread: u64,
}

/// A countdown that belongs to a state: its cooldown, or its grace time.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Timer {
    pub state: u16,
    pub is_grace: bool,
    pub ticks: u32,
}

#[derive(Debug)]
pub(crate) struct Effect {
    /// The id of its name among the world's cue names.
    pub name: u16,
    /// Its ticks, or [`FOREVER`].
    pub length: u32,
    pub stacks: u32,
    /// What a stack adds to each need at each tick.
    pub rates: Box<[Lanes]>,
    pub speed: f64,
}

/// The ticks from entry, both included, at which a lock is open for some states.
#[derive(Debug)]
pub(crate) struct CancelWindow {
    pub targets: StateSet,
    pub opens: u32,
    pub closes: u64,
}

impl Machine {
    /// Whether an extended vessel's bodies are of the kind [`crate::rules::COMPACT`].
    #[inline(always)]
    pub fn is_compact(&self) -> bool {
        self.wide_limits.len() == 1 && self.non_effect_masks.len() == 1
    }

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

    /// The state that a name or an alias with this id stands for.
    #[inline(always)]
    pub fn find(&self, id: u16) -> Option<u16> {
        self.by_id.get(usize::from(id)).copied().filter(|&index| index != NONE)
    }
}

/// Flags that must be set and flags that must be clear.
#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct FlagPattern {
    pub set: u64,
    pub clear: u64,
}

impl FlagPattern {
    pub const IMPOSSIBLE: Self = Self { set: 1, clear: 1 };

    pub fn insert(&mut self, bit: u64, value: bool) {
        *if value { &mut self.set } else { &mut self.clear } |= bit;
    }

    #[inline(always)]
    pub fn matches(self, flags: u64) -> bool {
        (self.set & !flags) | (self.clear & flags) == 0
    }

    #[inline(always)]
    pub fn apply_to(self, flags: u64) -> u64 {
        flags & !self.clear | self.set
    }
}

/// One state of a compiled vessel.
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
    pub can_overrule: bool,
    /// Whether its rates can make a need urgent.
    pub urgent_by_drift: bool,
    /// Whether its `adds` can make a need urgent.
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
    pub holds: FlagPattern,
    /// The needs, and then in a plain vessel the cooldowns.
    pub counters: Box<[Counter]>,
    /// A plain vessel's counters, transposed so that four are updated at once.
    pub quads: Quads,
    /// An extended vessel's needs, in fours.
    pub wide: Box<[WideCounters]>,
    pub cooldown_counter: u16,
    pub cooldown: u32,
    pub requires: Condition,
    pub requires_text: String,
    /// The flags' part of `requires`. The needs' part is in `counters`.
    pub required: FlagPattern,
    /// Whether `requires` can't be reduced to flags and bounds. If so, no flags match `required`.
    pub requires_more: bool,
    /// The flags' part of the reflex-free region. The needs' part is in `counters`.
    pub reflex_free: FlagPattern,
    /// Ticks from entry and cue ids, in firing order.
    pub cues: Box<[(u32, u16)]>,
    /// The times of the first cue and the last, or [`FOREVER`] for both.
    pub cue_span: (u32, u32),
    /// The first choice of its `next`.
    pub first_next: u16,
    /// Each choice with the draw, out of 2³², below which it wins.
    pub next: Box<[(u64, u16)]>,
    pub wakes_at: Option<f64>,
    /// The reflexes that apply in it and have a route from it.
    pub reflexes: u64,
    /// Those of them that its rates can turn from true to false.
    pub receding: u64,
    /// The reflexes suppressed while it is the current state and hasn't ended.
    pub suppresses: u64,
    /// The reflexes suppressed or overruled while it is the goal.
    pub suppresses_as_goal: u64,
    pub speed: f64,
    /// Zero for the base.
    pub layer: u8,
    /// The id of its layer's name among the world's cue names, or [`NONE`] for the base.
    pub layer_name: u16,
    pub cancels: Box<[CancelWindow]>,
    /// The countdown of its grace time, or [`NONE`].
    pub grace_countdown: u16,
    /// Whether a proposal or a reflex that enters it ends a grace time.
    pub ends_grace: bool,
    /// The states that its `to` admits.
    pub admits: StateSet,
    pub sticky: bool,
    /// The effects that an entry applies.
    pub applies: Box<[u8]>,
    /// The effects that block it, as bits.
    pub blocked_by: u32,
    /// The base states that allow it, unless all do.
    pub during: Option<StateSet>,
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

    #[inline(always)]
    pub fn is_allowed_during(&self, base: u16) -> bool {
        self.during.as_ref().is_none_or(|it| it.has(base))
    }
}

#[derive(Debug)]
pub(crate) struct Reflex {
    pub when: Condition,
    pub to: u16,
}

/// The start of a route.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Hop {
    /// [`NONE`] if there is no route.
    pub step: u16,
    /// Whether the step must wait for the current state's lock, since its priority doesn't break
    /// it.
    pub waits_for_lock: bool,
}

/// A need that can be urgent.
#[derive(Debug)]
pub(crate) struct Urgency {
    pub counter: usize,
    /// The id of its name among the world's cue names.
    pub name: u16,
    /// The urgent levels, in stored units. A missing one is `i64::MIN` or `i64::MAX`.
    pub below: i64,
    pub above: i64,
}

impl Urgency {
    pub fn holds(&self, value: i64) -> bool {
        value <= self.below || value >= self.above
    }

    /// The level toward which a need drifts, if there is one.
    #[inline(always)]
    pub fn ahead(&self, rate: i64, cap: i64) -> Option<i64> {
        let level = if rate > 0 { self.above } else { self.below };
        (rate != 0 && (0..=cap).contains(&level)).then_some(level)
    }

    /// Ticks until drift takes the need to a level that it is short of.
    #[inline(always)]
    pub fn wait(&self, Drift { level, rate, cap }: Drift) -> Option<u64> {
        let gap = (self.ahead(rate, cap)? - level) * rate.signum();
        (gap > 0).then(|| gap.unsigned_abs().div_ceil(rate.unsigned_abs()))
    }
}

/// The positions of the set bits, lowest first.
#[inline(always)]
pub(crate) fn bits(mut word: u64) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || {
        (word != 0).then(|| {
            let index = word.trailing_zeros() as usize;
            word &= word - 1;
            index
        })
    })
}
