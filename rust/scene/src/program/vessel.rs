//! What a scene needs to know of a vessel: the states for each role, and its stats by name.

use enliven_core::{Catalog, StateId};
use foldhash::HashMap;
use serde::Deserialize;
use smol_str::SmolStr;

use crate::program::expression::Word;
use crate::program::recipe::Skill;

#[derive(Debug, Clone, Default, Deserialize)]
pub struct Vessel {
    pub name: SmolStr,
    /// In declared order, through the base and then the layers.
    pub states: Vec<State>,
    /// The initial state of the base, and then of each layer.
    pub initial: Vec<u16>,
    /// Each role's states, by their places in `states`.
    pub roles: HashMap<SmolStr, Box<[u16]>>,
    /// The role for going somewhere at no special pace.
    pub gait: SmolStr,
    pub needs: Vec<Need>,
    pub flags: Vec<SmolStr>,
    pub effects: Vec<SmolStr>,
    /// Those of them that change its speed.
    pub slowing: Vec<SmolStr>,
    #[serde(skip)]
    stats: Vec<(Word, Stat)>,
    /// Whether it can use each of the scene's skills.
    #[serde(skip)]
    pub offered: Vec<bool>,
}

#[derive(Debug, Clone, Deserialize)]
pub struct State {
    pub name: SmolStr,
    /// The world's id for the name.
    #[serde(skip)]
    pub id: u16,
    pub layer: u8,
    pub speed: f64,
    /// To propose it again while it is under way does nothing.
    pub is_one_shot: bool,
    /// A being in it is asleep.
    pub is_quiet: bool,
    /// A being in it is dead.
    pub is_final: bool,
}

#[derive(Debug, Clone, Deserialize)]
pub struct Need {
    pub name: SmolStr,
    pub min: f64,
    pub max: f64,
    /// The levels at which it is urgent.
    pub below: Option<f64>,
    pub above: Option<f64>,
}

impl Need {
    /// The sign of a change that would help, if it is urgent at that level, and else 0.
    pub fn relief(&self, level: f64) -> f64 {
        f64::from(self.below.is_some_and(|it| level <= it))
            - f64::from(self.above.is_some_and(|it| level >= it))
    }
}

#[derive(Debug, Clone, Copy)]
pub enum Stat {
    Need(usize),
    Flag(usize),
    Effect(usize),
}

impl Vessel {
    /// Fills in what depends on its world and its scene.
    pub fn link(&mut self, catalog: &Catalog, skills: &[Skill]) {
        self.states.iter_mut().for_each(|it| it.id = catalog.find_state(&it.name).0);
        let needs = self.needs.iter().enumerate().map(|(at, it)| (&it.name, Stat::Need(at)));
        let flags = self.flags.iter().enumerate().map(|(at, it)| (it, Stat::Flag(at)));
        let effects = self.effects.iter().enumerate().map(|(at, it)| (it, Stat::Effect(at)));
        self.stats = needs.chain(flags).chain(effects).map(|it| (Word::of(it.0), it.1)).collect();
        let can_use = |it: &Skill| it.roles.is_empty() || it.roles.iter().any(|it| self.has(it));
        self.offered = skills.iter().map(can_use).collect();
    }

    #[inline]
    pub fn role(&self, role: &str) -> &[u16] {
        self.roles.get(role).map_or(&[], |it| it)
    }

    pub fn has(&self, role: &str) -> bool {
        !self.role(role).is_empty()
    }

    #[inline]
    pub fn stat(&self, word: Word) -> Option<Stat> {
        self.stats.iter().find(|it| it.0 == word).map(|it| it.1)
    }

    #[inline]
    pub fn state(&self, id: StateId) -> Option<&State> {
        self.states.iter().find(|it| it.id == id.0)
    }
}
