//! A checked vessel as the core receives it: names resolved to indices, times still in seconds.
//!
//! This is an internal hand-over and is never stored. Snapshots hold the `source`.

use serde::Deserialize;

use crate::error::{Error, Result};

/// The description from which a world compiles its tables.
#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct VesselSpec {
    /// The vessel as its author would read it. The core only keeps it, for snapshots.
    pub(crate) source: String,
    pub(crate) initial: usize,
    pub(crate) needs: Vec<NeedSpec>,
    pub(crate) flags: Vec<(String, bool)>,
    pub(crate) states: Vec<StateSpec>,
    pub(crate) reflexes: Vec<ReflexSpec>,
    /// The name and the initial state of each layer but the base.
    pub(crate) layers: Vec<(String, usize)>,
    pub(crate) effects: Vec<EffectSpec>,
    /// Other names by which states can be proposed.
    pub(crate) aliases: Vec<(String, usize)>,
}

impl VesselSpec {
    /// # Errors
    ///
    /// [`Error::Invalid`] if the text doesn't have this shape.
    pub fn from_json(json: &str) -> Result<Self> {
        serde_json::from_str(json).map_err(|error| Error::Invalid(format!("vessel: {error}")))
    }
}

#[derive(Debug, Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct NeedSpec {
    pub name: String,
    #[serde(default = "usual_range")]
    pub range: (f64, f64),
    pub start: (f64, f64),
    /// The levels at or below which, and at or above which, it is urgent.
    #[serde(default)]
    pub urgent: (Option<f64>, Option<f64>),
}

fn usual_range() -> (f64, f64) {
    (0.0, 100.0)
}

/// A set of states, with a bit for each.
#[derive(Debug, Clone, Default, Deserialize)]
pub(crate) struct StateSet(Box<[u64]>);

impl StateSet {
    #[inline(always)]
    pub fn has(&self, state: impl Into<usize>) -> bool {
        let state = state.into();
        self.0.get(state / 64).is_some_and(|word| word >> (state % 64) & 1 == 1)
    }
}

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct StateSpec {
    pub name: String,
    /// Zero for the base.
    pub layer: usize,
    /// The states to which it has an edge.
    pub edges: StateSet,
    pub bridge: bool,
    pub duration: Option<(f64, f64)>,
    pub loops: Option<u64>,
    pub loop_seconds: Option<f64>,
    pub next: Vec<(usize, f64)>,
    pub lock: LockSpec,
    /// The longest wait that it lets a proposal queue for, if there is a limit.
    pub queue: Option<f64>,
    pub priority: i32,
    pub armor: i32,
    pub restart: bool,
    pub requires: Vec<Term>,
    pub requires_text: String,
    pub cooldown: f64,
    pub holds: Vec<(usize, bool)>,
    /// One for each need.
    pub rates: Vec<f64>,
    /// One for each need.
    pub adds: Vec<f64>,
    pub cues: Vec<(String, f64)>,
    pub wakes_at: Option<f64>,
    pub speed: f64,
    pub cancels: Vec<CancelSpec>,
    pub grace: f64,
    /// The states that its `to` admits.
    pub admits: StateSet,
    pub sticky: bool,
    pub applies: Vec<usize>,
    /// The base states that allow it, unless all do.
    pub during: Option<StateSet>,
}

#[derive(Debug, Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct CancelSpec {
    pub targets: StateSet,
    pub opens: f64,
    pub closes: Option<f64>,
}

#[derive(Debug, Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct EffectSpec {
    pub name: String,
    pub duration: Option<f64>,
    pub stacks: u32,
    /// One for each need.
    pub rates: Vec<f64>,
    pub speed: f64,
    pub blocks: StateSet,
}

#[derive(Debug, Clone, Copy, Default, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum LockSpec {
    #[default]
    Open,
    UntilEnd,
    Loop,
    Seconds(f64),
}

#[derive(Debug, Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct ReflexSpec {
    pub when: Vec<Term>,
    pub to: usize,
    /// The states that its `in` admits.
    pub within: Option<StateSet>,
}

/// One node of a condition in prefix order, with every `not` already pushed into the leaves.
#[derive(Debug, Clone, Copy, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Term {
    All(usize),
    Any(usize),
    Flag(usize, bool),
    Effect(usize, bool),
    Need { index: usize, above: bool, strict: bool, low: f64, high: f64 },
    Needs { index: usize, above: bool, strict: bool, other: usize },
}
