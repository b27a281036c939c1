//! Fits saved records to a game that has changed since: renamed states and kinds, and new kinds.

use foldhash::HashMap;
use serde::Deserialize;
use smol_str::SmolStr;

use crate::host::{Engine, Host, Result};
use crate::program::Kind;
use crate::records::{Id, Step};
use crate::saving::Document;
use crate::scene::Scene;
use crate::table::Handle;

/// New names, by the old.
#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub struct Renames {
    pub kinds: HashMap<SmolStr, SmolStr>,
    pub skills: HashMap<SmolStr, SmolStr>,
    /// For each of the world's vessels.
    pub states: Vec<HashMap<SmolStr, SmolStr>>,
}

impl Scene {
    /// Renames what the records name. Their vessels must have been reloaded with those names.
    pub fn rename(&self, document: &mut Document, renames: &Renames) -> Result<()> {
        let header = &mut document.header;
        for (names, new) in
            [(&mut header.kinds, &renames.kinds), (&mut header.skills, &renames.skills)]
        {
            for name in names {
                *name = new.get(name).unwrap_or(name).clone();
            }
        }
        if renames.states.iter().all(HashMap::is_empty) {
            return Ok(());
        }
        document.check()?;
        let names = &mut document.header.states;
        // Another vessel may keep the old name, so the new one gets a number of its own.
        let mut numbers = HashMap::default();
        for (_, run) in &mut document.runs {
            let vessel = self.world.numbers_of(document.beings[run.actor.index()].1.body());
            let Some(new) = vessel.and_then(|it| renames.states.get(usize::from(it.0))) else {
                continue;
            };
            for state in run.state.iter_mut().chain(&mut run.parked) {
                if let Some(name) = names.get(usize::from(*state)).and_then(|it| new.get(it)) {
                    *state = *numbers.entry(name).or_insert_with(|| {
                        names.push(name.clone());
                        u16::try_from(names.len() - 1).unwrap_or(u16::MAX)
                    });
                }
            }
            for step in std::iter::once(&mut run.step).chain(&mut run.later) {
                if let Step::Do(it) = step
                    && it.is_state
                    && let Some(name) = new.get(&it.roles)
                {
                    it.roles = name.clone();
                }
            }
        }
        Ok(())
    }
}

impl<H: Host> Engine<H> {
    /// Adds a kind, or replaces one under its things. Landmarks are filed apart from the rest.
    pub fn replace_kind(&mut self, kind: Kind) -> Result<()> {
        let number = self.kind_numbers.get(&kind.name).copied();
        let mut things =
            match number.filter(|&it| self.kinds[it as usize].landmark != kind.landmark) {
                Some(old) => self.things.select(|it| it.is_present && it.kind == old),
                None => Vec::new(),
            };
        things.retain(|&it| self.things[it].holder.is_none());
        things.sort_unstable_by_key(|&it| self.things[it].key);
        let places = things.into_iter().map(Id::Thing).map(|it| Ok((it, self.position(it)?)));
        let places = places.collect::<Result<Vec<_>>>()?;
        places.iter().for_each(|it| self.remove_from_space(it.0));
        self.define_kind(kind);
        for (thing, position) in places {
            let added = self.add_to_space(thing, position);
            self.guard(added, "a scene's space");
        }
        Ok(())
    }
}
