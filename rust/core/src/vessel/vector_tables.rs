//! A vessel's tables, transposed for the vector path: each field is a short array over the states.

use std::array::from_fn;

use crate::units::{FOREVER, NONE};
use crate::vessel::counters::{Counter, Quad};
use crate::vessel::{FlagPattern, Machine, State, regions};

/// Entries in a [`Table`].
pub(crate) const ENTRIES: usize = 32;

/// A lookup table that is small enough to be held in vector registers.
#[derive(Debug, Clone, Copy, Default)]
#[repr(align(64))]
pub(crate) struct Table(pub [u32; ENTRIES]);

/// Bits of [`VectorTables::traits`].
pub(crate) mod is {
    pub const RESTART: u32 = 1;
    pub const TAKES_DURATION: u32 = 2;
    pub const CAN_OVERRULE: u32 = 4;
    pub const REQUIRES_MORE: u32 = 8;
    pub const URGENT_BY_ENTRY: u32 = 16;
    /// The vector path can't handle the state: its lock follows a loop, two of its cues fire
    /// together, or it has over [`super::MAX_LISTED`] cues or choices.
    pub const SCALAR_ONLY: u32 = 32;
}

/// A byte that stands for [`NONE`].
pub(crate) const NO_STATE: u32 = 0x7F;
/// Set in the byte of a hop that has to wait for the lock.
pub(crate) const WAITS_FOR_LOCK: u32 = 0x80;
/// The most cues, and the most choices of `next`, that a state may have on the vector path.
const MAX_LISTED: usize = 8;

/// The fields of [`State`], each as a table over the vessel's states.
#[derive(Debug)]
pub(crate) struct VectorTables {
    /// Whether the first half of each table is enough.
    pub is_small: bool,
    /// The vessel's number for each of the world's first state ids, four bytes to an entry.
    pub by_id: Table,
    /// That number for every id, if the vessel has an id that is too high for `by_id`.
    pub by_any_id: Option<Box<[u8]>>,
    /// A table for each four targets, with a byte for the hop toward each.
    pub hops: Box<[Table]>,
    pub id: Table,
    pub traits: Table,
    /// `priority` and `armor` are offset by 2³¹, so that they compare as unsigned numbers.
    pub priority: Table,
    pub armor: Table,
    pub length: Table,
    pub length_spread: Table,
    pub lock: Table,
    pub queue: Table,
    pub cooldown_counter: Table,
    /// Each pattern is the flags that are set, then those that are clear.
    pub holds: [Table; 2],
    pub required: [Table; 2],
    pub reflex_free: [Table; 2],
    pub reflex_free_at_end: [Table; 2],
    pub first_cue: Table,
    /// The time and the id of each state's first cue, its second, and so on.
    pub cues: Box<[[Table; 2]]>,
    pub first_next: Table,
    /// The highest draw with which a choice wins, and its state, from the last choice to the first.
    pub next: Box<[[Table; 2]]>,
    pub choices: Table,
    pub has_choices: bool,
    pub has_spread: bool,
    /// One for each counter.
    pub counters: Box<[CounterTables]>,
}

/// The fields of [`Quad`] for one counter, each as a table over the states.
#[derive(Debug)]
pub(crate) struct CounterTables {
    pub cap: u32,
    /// Whether entering any state changes it.
    pub is_added: bool,
    /// Whether it falls by one at each tick, in every state.
    pub is_countdown: bool,
    /// Whether any state's `requires` or cooldown bounds it from below, and from above.
    pub is_required: [bool; 2],
    /// The same for any state's reflex-free region.
    pub has_reflex_bounds: [bool; 2],
    pub speed: Table,
    pub ticks_to_limit: Table,
    pub rising: Table,
    pub gain: Table,
    pub loss: Table,
    pub required: [Table; 2],
    pub reflex_free: [Table; 2],
    pub reflex_free_at_end: [Table; 2],
    pub boundary: Table,
    pub inverse_speed: Table,
    pub stays_reflex_free: Table,
}

fn table<T>(states: &[T], field: impl Fn(&T) -> u32) -> Table {
    Table(from_fn(|at| states.get(at).map_or(0, &field)))
}

fn patterns<T>(states: &[T], field: impl Fn(&T) -> FlagPattern) -> [Table; 2] {
    [table(states, |it| field(it).set as u32), table(states, |it| field(it).clear as u32)]
}

fn four_bytes(byte: impl Fn(usize) -> Option<u32>) -> u32 {
    u32::from_le_bytes(from_fn(|at| byte(at).unwrap_or(NO_STATE) as u8))
}

fn traits(state: &State) -> u32 {
    let scalar_only = state.lock_loop != 0
        || state.cues.len().max(state.next.len()) > MAX_LISTED
        || state.cues.windows(2).any(|pair| pair[0].0 == pair[1].0);
    let all = [
        (is::RESTART, state.restart),
        (is::TAKES_DURATION, state.takes_duration),
        (is::CAN_OVERRULE, state.can_overrule),
        (is::REQUIRES_MORE, state.requires_more),
        (is::URGENT_BY_ENTRY, state.urgent_by_entry),
        (is::SCALAR_ONLY, scalar_only),
    ];
    all.into_iter().filter_map(|(bit, holds)| holds.then_some(bit)).sum()
}

/// Transposes a list of pairs for each state into a pair of tables for each position in the lists.
fn listed(lists: &[Vec<[u32; 2]>], padding: impl Fn(&[[u32; 2]]) -> [u32; 2]) -> Box<[[Table; 2]]> {
    let longest = lists.iter().map(Vec::len).max().unwrap_or(0).min(MAX_LISTED);
    let entry = |list: &Vec<_>, at| list.get(at).copied().unwrap_or_else(|| padding(list));
    (0..longest).map(|at| from_fn(|part| table(lists, |it| entry(it, at)[part]))).collect()
}

impl VectorTables {
    /// None if the vessel is extended, or has too many states.
    pub fn new(machine: &Machine) -> Option<Box<Self>> {
        let states = &machine.states[..];
        if machine.layout.is_extended || states.len() > ENTRIES {
            return None;
        }
        let of = |field: fn(&State) -> u32| table(states, field);
        let hop = |state: &State, to: usize| {
            let hop = (to < states.len()).then(|| state.hop(to as u16))?;
            (hop.step != NONE)
                .then(|| u32::from(hop.step) | (WAITS_FOR_LOCK * u32::from(hop.waits_for_lock)))
        };
        let ids = machine.by_id.len();
        let by_id = |id: usize| machine.find(id as u16).map(u32::from);
        let reflex_free_at_end: Vec<_> =
            states.iter().map(|it| regions::reflex_free_at_end(it, &machine.reflexes)).collect();
        let cues = |it: &State| it.cues.iter().map(|&(at, cue)| [at, cue.into()]).collect();
        let next = |it: &State| {
            let possible = it.next.iter().rev().filter(|&&(below, _)| below > 0);
            possible.map(|&(below, to)| [(below.min(1 << 32) - 1) as u32, to.into()]).collect()
        };
        Some(Box::new(Self {
            is_small: states.len() <= ENTRIES / 2,
            by_any_id: (4 * ENTRIES..ids)
                .any(|id| by_id(id).is_some())
                .then(|| (0..ids).map(|id| by_id(id).unwrap_or(NO_STATE) as u8).collect()),
            by_id: Table(from_fn(|entry| four_bytes(|at| by_id(4 * entry + at)))),
            hops: (0..states.len().div_ceil(4))
                .map(|part| table(states, |it| four_bytes(|at| hop(it, 4 * part + at))))
                .collect(),
            id: of(|it| it.id.into()),
            traits: of(traits),
            priority: of(|it| it.priority.abs_diff(i32::MIN)),
            armor: of(|it| it.armor.abs_diff(i32::MIN)),
            length: of(|it| it.length),
            length_spread: of(|it| it.length_spread),
            lock: of(|it| it.lock),
            queue: of(|it| it.queue),
            cooldown_counter: of(|it| it.cooldown_counter.into()),
            holds: patterns(states, |it| it.holds),
            required: patterns(states, |it| it.required),
            reflex_free: patterns(states, |it| it.reflex_free),
            reflex_free_at_end: patterns(&reflex_free_at_end, |it| it.0),
            first_cue: of(|it| it.cue_span.0),
            cues: listed(&Vec::from_iter(states.iter().map(cues)), |_| [FOREVER, 0]),
            first_next: of(|it| it.first_next.into()),
            // Trying a choice twice changes nothing.
            next: listed(&Vec::from_iter(states.iter().map(next)), |it| it[it.len() - 1]),
            has_spread: states.iter().any(|it| it.length_spread != 0),
            has_choices: states.iter().any(|it| it.next.len() > 1),
            choices: of(|it| it.next.len() as u32),
            counters: (0..machine.layout.words)
                .map(|at| CounterTables::new(states, &reflex_free_at_end, at))
                .collect(),
        }))
    }
}

impl CounterTables {
    fn new(
        states: &[State],
        reflex_free_at_end: &[(FlagPattern, Box<[Counter]>)],
        at: usize,
    ) -> Self {
        let quad = |counters: &[Counter]| Quad::new(counters.get(at..).unwrap_or_default());
        let quads: Vec<_> = states.iter().map(|it| quad(&it.counters)).collect();
        let reflex_free_at_end: Vec<_> = reflex_free_at_end.iter().map(|it| quad(&it.1)).collect();
        let of = |field: fn(&Quad) -> [u32; 4]| table(&quads, |it| field(it)[0]);
        let cap = quads[0].cap[0];
        let binds = |quads: &[Quad], bounds: fn(&Quad) -> [[u32; 4]; 2]| {
            let all = quads.iter().map(bounds);
            [all.clone().any(|[low, _]| low[0] > 0), all.clone().any(|[_, high]| high[0] < cap)]
        };
        Self {
            cap,
            is_added: quads.iter().any(|it| it.gain[0] != it.loss[0]),
            is_countdown: states.iter().all(|it| it.counters[at].rate == -1),
            is_required: binds(&quads, |it| it.required),
            has_reflex_bounds: binds(&reflex_free_at_end, |it| it.reflex_free),
            speed: of(|it| it.speed),
            ticks_to_limit: of(|it| it.ticks_to_limit),
            rising: of(|it| it.rising),
            gain: of(|it| it.gain),
            loss: of(|it| it.loss),
            required: [of(|it| it.required[0]), of(|it| it.required[1])],
            reflex_free: [of(|it| it.reflex_free[0]), of(|it| it.reflex_free[1])],
            reflex_free_at_end: from_fn(|end| {
                table(&reflex_free_at_end, |it| it.reflex_free[end][0])
            }),
            boundary: of(|it| it.boundary),
            inverse_speed: of(|it| it.inverse_speed),
            stays_reflex_free: of(|it| it.stays_reflex_free),
        }
    }
}
