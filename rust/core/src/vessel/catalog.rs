//! A world's vessels and the ids of its state and cue names.

use std::borrow::Cow;
use std::sync::Arc;

use foldhash::{HashMap, HashSet};

use crate::error::{Error, Result, no_such};
use crate::event::Event;
use crate::units::{NONE, TickRate};
use crate::vessel::Machine;
use crate::vessel::spec::VesselSpec;

/// Ids stay below this, so that callers can read them as `i16` with -1 for none.
const MAX_IDS: usize = i16::MAX as usize;
const NAMES: &str = "state names, and as many cue names";

/// A world's number for a state name, shared by all its vessels.
///
/// It goes to another name only once the ids have run out, and only if no vessel and no undelivered
/// event has it.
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

/// A string interner: names, numbered in the order in which they were added until ids run out.
#[derive(Debug, Clone, Default)]
pub(crate) struct Names {
    names: Vec<String>,
    /// Never iterated, so its order can't affect the world's state.
    ids: HashMap<String, u16>,
    /// Where the search for an unused id goes on. Ids are reused in rotation, so that a client
    /// whose tables are a few reloads old is unlikely to mistake one.
    next_to_reuse: usize,
}

impl Names {
    /// Reads the names and then the position that a snapshot holds. `None` if they are impossible.
    pub fn from_stored(texts: &[&str]) -> Option<Self> {
        let (own, rest) = texts.split_at(texts.len().min(MAX_IDS));
        let mut names = Self::default();
        for (id, name) in own.iter().enumerate() {
            names.intern(name).ok().filter(|&it| usize::from(it) == id)?;
        }
        names.next_to_reuse = match rest {
            [] => 0,
            [text] => text.parse().ok().filter(|it| (1..MAX_IDS).contains(it))?,
            _ => return None,
        };
        Some(names)
    }

    /// The texts for a snapshot. A full table may have one more, which is `next_to_reuse`.
    pub fn stored(&self) -> Cow<'_, [String]> {
        match self.next_to_reuse {
            0 => Cow::Borrowed(&self.names),
            next => self.names.iter().cloned().chain([next.to_string()]).collect(),
        }
    }

    pub fn all(&self) -> &[String] {
        &self.names
    }

    pub fn intern(&mut self, name: &str) -> Result<u16> {
        if let Some(&id) = self.ids.get(name) {
            return Ok(id);
        }
        let id = next_id(self.names.len(), NAMES)?;
        self.names.push(name.to_owned());
        self.ids.insert(name.to_owned(), id);
        Ok(id)
    }

    /// If `wanted` wouldn't fit, a copy in which they have taken ids that aren't `in_use`.
    fn reusing(&self, wanted: &[&str], in_use: impl Iterator<Item = u16>) -> Result<Option<Self>> {
        let mut seen = HashSet::default();
        let is_new = |it: &&str| !self.ids.contains_key(*it) && seen.insert(it.to_string());
        let new: Vec<_> = wanted.iter().copied().filter(is_new).collect();
        let (appended, left_over) = new.split_at(new.len().min(MAX_IDS - self.names.len()));
        if left_over.is_empty() {
            return Ok(None);
        }
        let mut names = self.clone();
        appended.iter().try_for_each(|it| names.intern(it).map(drop))?;
        let mut is_used = vec![false; MAX_IDS];
        for id in in_use.chain(names.ids_of(wanted)).filter(|&it| it != NONE) {
            is_used[usize::from(id)] = true;
        }
        let rotation = (self.next_to_reuse..MAX_IDS).chain(0..self.next_to_reuse);
        let mut unused = rotation.filter(|&it| !is_used[it]);
        for &name in left_over {
            let id = next_id(unused.next().unwrap_or(MAX_IDS), NAMES)?;
            names.ids.remove(&std::mem::replace(&mut names.names[usize::from(id)], name.into()));
            names.ids.insert(name.into(), id);
            names.next_to_reuse = (usize::from(id) + 1) % MAX_IDS;
        }
        Ok(Some(names))
    }

    /// The ids of those that have one.
    fn ids_of(&self, names: &[&str]) -> Vec<u16> {
        names.iter().filter_map(|&it| self.ids.get(it).copied()).collect()
    }

    /// Takes over what [`Self::reusing`] gave, and returns the way back to the present names.
    fn begin(&mut self, reused: Option<Self>) -> NamesBefore {
        NamesBefore { len: self.names.len(), table: reused.map(|it| std::mem::replace(self, it)) }
    }

    fn roll_back(&mut self, before: NamesBefore) {
        if let Some(table) = before.table {
            *self = table;
        }
        for name in self.names.drain(before.len..) {
            self.ids.remove(&name);
        }
    }
}

struct NamesBefore {
    len: usize,
    /// Kept only if ids were reused. Otherwise names were only appended.
    table: Option<Names>,
}

/// What [`Catalog::roll_back`] needs to undo the last [`Catalog::install`].
pub(crate) struct Installed {
    pub vessel: u16,
    replaced: Option<(Arc<Machine>, Arc<Entry>)>,
    states: NamesBefore,
    cues: NamesBefore,
    last_reuse: u64,
}

/// When a vessel was installed, and the ids of its names.
#[derive(Debug)]
struct Entry {
    revision: u64,
    states: Vec<u16>,
    cues: Vec<u16>,
}

/// Every state name and every cue name that compiling `spec` interns.
fn names_in(spec: &VesselSpec) -> (Vec<&str>, Vec<&str>) {
    let states = spec.states.iter().map(|it| &it.name).chain(spec.aliases.iter().map(|it| &it.0));
    let cues = (spec.needs.iter().filter(|it| it.urgent != (None, None)).map(|it| &it.name))
        .chain(spec.states.iter().flat_map(|it| &it.cues).map(|it| &it.0))
        .chain(spec.layers.iter().map(|it| &it.0))
        .chain(spec.effects.iter().map(|it| &it.name));
    (states.map(String::as_str).collect(), cues.map(String::as_str).collect())
}

fn next_id(used: usize, what: &str) -> Result<u16> {
    (used < MAX_IDS)
        .then_some(used as u16)
        .ok_or_else(|| Error::Invalid(format!("a world holds at most {MAX_IDS} {what}")))
}

/// A world's compiled vessels, and the tables that turn ids back into names.
///
/// A world copies a catalog that is shared before it changes it, so one that is kept beside a
/// verdict still explains that verdict after a reload.
#[derive(Debug, Clone)]
pub struct Catalog {
    pub(crate) rate: TickRate,
    revision: u64,
    /// The revision at which an id last went to another name.
    last_reuse: u64,
    pub(crate) states: Names,
    pub(crate) cues: Names,
    pub(crate) machines: Vec<Arc<Machine>>,
    /// One for each machine.
    entries: Vec<Arc<Entry>>,
}

impl Catalog {
    pub(crate) fn new(rate: TickRate) -> Self {
        Self {
            rate,
            revision: 0,
            last_reuse: 0,
            states: Names::default(),
            cues: Names::default(),
            machines: Vec::new(),
            entries: Vec::new(),
        }
    }

    /// Compiles `spec` in place of a vessel, or as a new one. If it fails, nothing has changed.
    ///
    /// The ids in `undelivered` keep their names. So do those of the vessel that is replaced, since
    /// its beings are matched to the new one by id.
    pub(crate) fn install(
        &mut self,
        spec: &VesselSpec,
        replacing: Option<u16>,
        undelivered: &[Event],
    ) -> Result<Installed> {
        let vessel = replacing.map_or_else(|| next_id(self.machines.len(), "vessels"), Ok)?;
        let (state_names, cue_names) = names_in(spec);
        let used_states = (self.entries.iter().flat_map(|it| it.states.iter().copied()))
            .chain(undelivered.iter().flat_map(|it| [it.state, it.previous]));
        let used_cues = (self.entries.iter().flat_map(|it| it.cues.iter().copied()))
            .chain(undelivered.iter().map(|it| it.cue));
        let states = self.states.reusing(&state_names, used_states)?;
        let cues = self.cues.reusing(&cue_names, used_cues)?;
        let reuses = states.is_some() || cues.is_some();
        let (states, cues) = (self.states.begin(states), self.cues.begin(cues));
        let machine = match Machine::compile(spec, self.rate, &mut self.states, &mut self.cues) {
            Ok(machine) => Arc::new(machine),
            Err(error) => {
                self.states.roll_back(states);
                self.cues.roll_back(cues);
                return Err(error);
            }
        };
        self.revision += 1;
        let entry = Arc::new(Entry {
            revision: self.revision,
            states: self.states.ids_of(&state_names),
            cues: self.cues.ids_of(&cue_names),
        });
        let (place, last_reuse) = (usize::from(vessel), self.last_reuse);
        if reuses {
            self.last_reuse = self.revision;
        }
        let replaced = if replacing.is_some() {
            let old = std::mem::replace(&mut self.machines[place], machine);
            Some((old, std::mem::replace(&mut self.entries[place], entry)))
        } else {
            self.machines.push(machine);
            self.entries.push(entry);
            None
        };
        Ok(Installed { vessel, replaced, states, cues, last_reuse })
    }

    pub(crate) fn roll_back(&mut self, installed: Installed) {
        let place = usize::from(installed.vessel);
        if let Some(old) = installed.replaced {
            (self.machines[place], self.entries[place]) = old;
        } else {
            self.machines.truncate(place);
            self.entries.truncate(place);
        }
        self.states.roll_back(installed.states);
        self.cues.roll_back(installed.cues);
        (self.revision, self.last_reuse) = (self.revision - 1, installed.last_reuse);
    }

    /// A catalog with the same ids, and one of the vessels as its number 0.
    pub(crate) fn with_only(&self, vessel: u16) -> Result<Self> {
        Ok(Self {
            machines: vec![self.machine(vessel)?.clone()],
            entries: vec![self.entries[usize::from(vessel)].clone()],
            states: self.states.clone(),
            cues: self.cues.clone(),
            ..*self
        })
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

    /// The number and the source of each vessel that was added or replaced after a revision.
    pub fn changed_since(&self, revision: u64) -> impl Iterator<Item = (u16, &String)> {
        (self.entries.iter().zip(&self.machines).zip(0..))
            .filter(move |((entry, _), _)| entry.revision > revision)
            .map(|((_, machine), vessel)| (vessel, &machine.source))
    }

    /// Whether an id has gone to another name after a revision. If not, the tables have only grown.
    pub fn has_reused_since(&self, revision: u64) -> bool {
        self.last_reuse > revision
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
