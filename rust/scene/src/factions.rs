//! Who is hostile to whom.

use serde::{Deserialize, Serialize};
use smol_str::SmolStr;

use crate::host::{Result, invalid};
use crate::records::{Id, Who};
use crate::scene::Scene;

/// A faction's number is a bit of a word, and 0 is for none.
pub const MOST_FACTIONS: usize = 63;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Faction {
    pub name: SmolStr,
    /// Two are enemies if either names the other.
    pub hostile: Vec<SmolStr>,
    /// Its members attack their enemies, and don't just run from them.
    pub fights: bool,
}

#[derive(Debug, Clone, Default)]
pub struct Factions {
    pub all: Vec<Faction>,
    /// By number: the factions that it names, and those that name it.
    relations: Vec<(u64, u64)>,
}

impl Factions {
    pub fn new(all: Vec<Faction>) -> Result<Self> {
        if all.len() > MOST_FACTIONS {
            return Err(invalid(format!("a scene has at most {MOST_FACTIONS} factions")));
        }
        let mut factions = Self { relations: vec![(0, 0); all.len() + 1], all };
        for (at, it) in factions.all.iter().enumerate() {
            if usize::from(factions.number(&it.name)?) != at + 1 {
                return Err(invalid(format!("there are two factions named {:.80?}", it.name)));
            }
            for name in &it.hostile {
                let other = usize::from(factions.number(name)?);
                factions.relations[at + 1].0 |= 1 << other;
                factions.relations[other].1 |= 1 << (at + 1);
            }
        }
        Ok(factions)
    }

    pub fn number(&self, name: &str) -> Result<u8> {
        let unknown =
            || enliven_core::Error::Unknown(format!("There is no faction {name:.80?}.")).into();
        self.all.iter().position(|it| it.name == name).map(|it| it as u8 + 1).ok_or_else(unknown)
    }

    pub fn get(&self, number: u8) -> Option<&Faction> {
        self.all.get(usize::from(number).checked_sub(1)?)
    }

    #[inline(always)]
    pub fn naming(&self, number: u8) -> u64 {
        self.relations.get(usize::from(number)).map_or(0, |it| it.1)
    }

    #[inline(always)]
    pub fn enemies(&self, number: u8) -> u64 {
        self.relations.get(usize::from(number)).map_or(0, |it| it.0 | it.1)
    }
}

impl Scene {
    pub fn factions(&self) -> &[Faction] {
        &self.factions.all
    }

    #[inline(always)]
    pub(crate) fn faction_number(&self, who: Who) -> u8 {
        self.beings[who].rarities.as_ref().map_or(0, |it| it.faction)
    }

    pub fn faction(&self, who: Who) -> Option<&Faction> {
        self.factions.get(self.faction_number(who))
    }

    pub(crate) fn are_enemies(&self, one: Who, other: Who) -> bool {
        self.factions.enemies(self.faction_number(one)) >> self.faction_number(other) & 1 == 1
    }

    /// Adds factions, or replaces those of the same names. If one is wrong, nothing has changed.
    pub fn define_factions(&mut self, changed: Vec<Faction>) -> Result<()> {
        let mut all = self.factions.all.clone();
        for it in changed {
            match all.iter_mut().find(|old| old.name == it.name) {
                Some(old) => *old = it,
                None => all.push(it),
            }
        }
        if all != self.factions.all {
            self.factions = Factions::new(all)?;
            self.start_looking();
        }
        Ok(())
    }

    pub fn set_faction(&mut self, who: Who, name: Option<&str>) -> Result<()> {
        let number = name.map_or(Ok(0), |it| self.factions.number(it))?;
        if number != self.faction_number(who) {
            self.beings[who].rarities_mut().faction = number;
            self.regroup(who);
            self.keep_looking(who);
            self.note_move(Id::Being(who));
        }
        Ok(())
    }
}
