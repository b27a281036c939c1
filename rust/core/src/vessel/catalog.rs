//! A world's vessels and the ids of its state and cue names.

use std::sync::Arc;

use foldhash::HashMap;

use crate::error::{Error, Result, no_such};
use crate::units::{NONE, TickRate};
use crate::vessel::Machine;
use crate::vessel::spec::VesselSpec;

/// Ids stay below this, so that callers can read them as `i16` with -1 for none.
const MAX_IDS: usize = i16::MAX as usize;

/// A world's number for a state name, shared by all its vessels and never reassigned.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct StateId(pub u16);

impl StateId {
    /// An id that no state has.
    pub const UNKNOWN: Self = Self(NONE);
}

impl From<i64> for StateId {
    #[inline(always)]
    fn from(id: i64) -> Self {
        Self((id as u64).min(NONE.into()) as u16)
    }
}

/// A string interner: names, numbered in the order in which they were added.
#[derive(Debug, Clone, Default)]
pub(crate) struct Names {
    names: Vec<String>,
    /// Never iterated, so its order can't affect the world's state.
    ids: HashMap<String, u16>,
}

impl Names {
    pub fn all(&self) -> &[String] {
        &self.names
    }

    pub fn intern(&mut self, name: &str) -> Result<u16> {
        if let Some(&id) = self.ids.get(name) {
            return Ok(id);
        }
        let id = next_id(self.names.len(), "state names, and as many cue names")?;
        self.names.push(name.to_owned());
        self.ids.insert(name.to_owned(), id);
        Ok(id)
    }
}

fn next_id(used: usize, what: &str) -> Result<u16> {
    (used < MAX_IDS)
        .then_some(used as u16)
        .ok_or_else(|| Error::Invalid(format!("a world holds at most {MAX_IDS} {what}")))
}

/// A world's compiled vessels, and the tables that turn ids back into names.
///
/// A world replaces its catalog instead of changing it, so one that is kept beside a verdict still
/// explains that verdict after a reload.
#[derive(Debug, Clone)]
pub struct Catalog {
    pub(crate) rate: TickRate,
    revision: u64,
    pub(crate) states: Names,
    pub(crate) cues: Names,
    pub(crate) machines: Vec<Arc<Machine>>,
}

impl Catalog {
    pub(crate) fn new(rate: TickRate) -> Self {
        Self {
            rate,
            revision: 0,
            states: Names::default(),
            cues: Names::default(),
            machines: Vec::new(),
        }
    }

    /// Compiles `spec` in place of a vessel, or as a new one, and returns its number.
    pub(crate) fn install(&mut self, spec: &VesselSpec, replacing: Option<u16>) -> Result<u16> {
        let machine = Machine::compile(spec, self.rate, &mut self.states, &mut self.cues)?;
        self.revision += 1;
        if let Some(vessel) = replacing {
            self.machines[usize::from(vessel)] = Arc::new(machine);
            return Ok(vessel);
        }
        let vessel = next_id(self.machines.len(), "vessels")?;
        self.machines.push(Arc::new(machine));
        Ok(vessel)
    }

    pub(crate) fn machine(&self, vessel: u16) -> Result<&Arc<Machine>> {
        (self.machines.get(usize::from(vessel)))
            .ok_or_else(|| Error::Unknown(format!("There is no vessel number {vessel}.")))
    }

    pub fn tick_rate(&self) -> TickRate {
        self.rate
    }

    /// Goes up whenever a vessel is added or replaced.
    pub fn revision(&self) -> u64 {
        self.revision
    }

    /// The source of each vessel, by number.
    pub fn sources(&self) -> impl ExactSizeIterator<Item = &String> {
        self.machines.iter().map(|it| &it.source)
    }

    /// State names, indexed by [`StateId`].
    pub fn state_names(&self) -> &[String] {
        self.states.all()
    }

    /// The names of cues, layers, effects and needs that can be urgent, indexed by an event's `cue`.
    pub fn cue_names(&self) -> &[String] {
        self.cues.all()
    }

    /// The id of a name, or [`StateId::UNKNOWN`].
    #[inline]
    pub fn find_state(&self, name: &str) -> StateId {
        StateId(self.states.ids.get(name).copied().unwrap_or(NONE))
    }

    /// # Errors
    ///
    /// [`Error::Unknown`] if no vessel of this world has had such a state.
    pub fn state_id(&self, name: &str) -> Result<StateId> {
        match self.find_state(name) {
            StateId::UNKNOWN => Err(Error::Unknown(no_such("state", name, self.state_names()))),
            id => Ok(id),
        }
    }
}
