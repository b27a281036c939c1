//! A vessel's tables, turned so that each field is one short array over the states.

use std::array::from_fn;

use crate::kernel::{ENTRIES, Table};
use crate::lanes::{Lane, Quad};
use crate::machine::{FOREVER, Machine, NONE, Pattern, State, shortcuts};

/// Bits of [`Tables::traits`].
pub(super) mod is {
    pub const RESTART: u32 = 1;
    pub const TAKES_DURATION: u32 = 2;
    pub const STUBBORN: u32 = 4;
    pub const REQUIRES_MORE: u32 = 8;
    pub const URGENT_BY_ENTRY: u32 = 16;
    /// Its lock follows a loop, two of its cues fire together, or it has too many to list.
    pub const AWKWARD: u32 = 32;
}

/// A byte that stands for [`NONE`].
pub(super) const NO_STATE: u32 = 0x7F;
/// Added to the byte of a hop that minds the lock.
pub(super) const MINDS_LOCK: u32 = 0x80;
/// For the cues of a state, and for the choices of its `next`.
const MOST_LISTED: usize = 8;

#[derive(Debug)]
pub(crate) struct Tables {
    /// Whether the first half of each table is enough.
    pub is_small: bool,
    /// The vessel's number for each of the world's first state ids, four bytes to an entry.
    pub(super) by_id: Table,
    /// A table for each four targets, with a byte for the hop toward each.
    pub(super) hops: Box<[Table]>,
    pub(super) id: Table,
    pub(super) traits: Table,
    /// These two are offset, so that they compare without a sign.
    pub(super) priority: Table,
    pub(super) armor: Table,
    pub(super) length: Table,
    pub(super) length_spread: Table,
    pub(super) lock: Table,
    pub(super) queue: Table,
    pub(super) cooldown_lane: Table,
    /// Each pattern is the flags that are set, then those that are clear.
    pub(super) holds: [Table; 2],
    pub(super) required: [Table; 2],
    pub(super) calm: [Table; 2],
    pub(super) still: [Table; 2],
    pub(super) first_cue: Table,
    /// The time and the id of each state's first cue, its second, and so on.
    pub(super) cues: Box<[[Table; 2]]>,
    pub(super) usual_next: Table,
    /// The highest draw with which a choice wins, and its state, from the last choice to the first.
    pub(super) next: Box<[[Table; 2]]>,
    pub(super) choices: Table,
    pub(super) has_choices: bool,
    /// At least four.
    pub(super) lanes: Box<[LaneTables]>,
}

/// The fields of [`Quad`], for one lane.
#[derive(Debug)]
pub(super) struct LaneTables {
    pub cap: u32,
    /// Whether any state's entry changes it, its bounds bind any entry, and it bounds any calm.
    pub is_added: bool,
    pub is_required: bool,
    pub is_watched: bool,
    pub speed: Table,
    pub reach: Table,
    pub rising: Table,
    pub gain: Table,
    pub loss: Table,
    pub required: [Table; 2],
    pub calm: [Table; 2],
    pub still: [Table; 2],
    pub brink: Table,
    pub slowness: Table,
    pub stays_calm: Table,
}

fn table<T>(states: &[T], field: impl Fn(&T) -> u32) -> Table {
    Table(from_fn(|at| states.get(at).map_or(0, &field)))
}

fn patterns<T>(states: &[T], field: impl Fn(&T) -> Pattern) -> [Table; 2] {
    [table(states, |it| field(it).set), table(states, |it| field(it).clear)]
}

fn four_bytes(byte: impl Fn(usize) -> Option<u32>) -> u32 {
    u32::from_le_bytes(from_fn(|at| byte(at).unwrap_or(NO_STATE) as u8))
}

fn traits(state: &State) -> u32 {
    let awkward = state.lock_loop != 0
        || state.cues.len().max(state.next.len()) > MOST_LISTED
        || state.cues.windows(2).any(|pair| pair[0].0 == pair[1].0);
    let all = [
        (is::RESTART, state.restart),
        (is::TAKES_DURATION, state.takes_duration),
        (is::STUBBORN, state.stubborn),
        (is::REQUIRES_MORE, state.requires_more),
        (is::URGENT_BY_ENTRY, state.urgent_by_entry),
        (is::AWKWARD, awkward),
    ];
    all.into_iter().filter_map(|(bit, holds)| holds.then_some(bit)).sum()
}

/// A list of pairs for each state, as a pair of tables for each place in the lists.
fn listed(lists: &[Vec<[u32; 2]>], padding: impl Fn(&[[u32; 2]]) -> [u32; 2]) -> Box<[[Table; 2]]> {
    let longest = lists.iter().map(Vec::len).max().unwrap_or(0).min(MOST_LISTED);
    let entry = |list: &Vec<_>, at| list.get(at).copied().unwrap_or_else(|| padding(list));
    (0..longest).map(|at| from_fn(|part| table(lists, |it| entry(it, at)[part]))).collect()
}

impl Tables {
    /// None if the vessel has too many states.
    pub fn new(machine: &Machine) -> Option<Box<Self>> {
        let states = &machine.states[..];
        if states.len() > ENTRIES {
            return None;
        }
        let of = |field: fn(&State) -> u32| table(states, field);
        let hop = |state: &State, to: usize| {
            let hop = (to < states.len()).then(|| state.hop(to as u16))?;
            (hop.step != NONE)
                .then(|| u32::from(hop.step) | (MINDS_LOCK * u32::from(hop.minds_lock)))
        };
        let by_id = |id: usize| machine.find(id as u16).map(u32::from);
        let still: Vec<_> =
            states.iter().map(|it| shortcuts::still(it, &machine.reflexes)).collect();
        let cues = |it: &State| it.cues.iter().map(|&(at, cue)| [at, cue.into()]).collect();
        let next = |it: &State| {
            let possible = it.next.iter().rev().filter(|&&(below, _)| below > 0);
            possible.map(|&(below, to)| [(below.min(1 << 32) - 1) as u32, to.into()]).collect()
        };
        Some(Box::new(Self {
            is_small: states.len() <= ENTRIES / 2
                && states.iter().all(|it| usize::from(it.id) < 2 * ENTRIES),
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
            cooldown_lane: of(|it| it.cooldown_lane.into()),
            holds: patterns(states, |it| it.holds),
            required: patterns(states, |it| it.required),
            calm: patterns(states, |it| it.calm),
            still: patterns(&still, |it| it.0),
            first_cue: of(|it| it.cue_span.0),
            cues: listed(&Vec::from_iter(states.iter().map(cues)), |_| [FOREVER, 0]),
            usual_next: of(|it| it.usual_next.into()),
            // Trying a choice twice changes nothing.
            next: listed(&Vec::from_iter(states.iter().map(next)), |it| it[it.len() - 1]),
            has_choices: states.iter().any(|it| it.next.len() > 1),
            choices: of(|it| it.next.len() as u32),
            lanes: (0..machine.lanes.max(4))
                .map(|at| LaneTables::new(states, &still, at))
                .collect(),
        }))
    }
}

impl LaneTables {
    fn new(states: &[State], still: &[(Pattern, Box<[Lane]>)], at: usize) -> Self {
        let quad = |lanes: &[Lane]| Quad::new(lanes.get(at..).unwrap_or_default());
        let quads: Vec<_> = states.iter().map(|it| quad(&it.lanes)).collect();
        let still: Vec<_> = still.iter().map(|it| quad(&it.1)).collect();
        let of = |field: fn(&Quad) -> [u32; 4]| table(&quads, |it| field(it)[0]);
        let cap = quads[0].cap[0];
        let binds = |[low, high]: [[u32; 4]; 2]| low[0] > 0 || high[0] < cap;
        Self {
            cap,
            is_added: quads.iter().any(|it| it.gain[0] != it.loss[0]),
            is_required: quads.iter().any(|it| binds(it.required)),
            is_watched: still.iter().any(|it| binds(it.calm)),
            speed: of(|it| it.speed),
            reach: of(|it| it.reach),
            rising: of(|it| it.rising),
            gain: of(|it| it.gain),
            loss: of(|it| it.loss),
            required: [of(|it| it.required[0]), of(|it| it.required[1])],
            calm: [of(|it| it.calm[0]), of(|it| it.calm[1])],
            still: from_fn(|end| table(&still, |it| it.calm[end][0])),
            brink: of(|it| it.brink),
            slowness: of(|it| it.slowness),
            stays_calm: of(|it| it.stays_calm),
        }
    }
}
