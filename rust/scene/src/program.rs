//! What a designer has declared, as Python compiles it: rules, kinds, vessels' roles, skills and
//! minds. All of it arrives as JSON, and none of it changes as the scene runs.

pub mod condition;
pub mod expression;
pub mod mind;
pub mod recipe;
pub mod vessel;

use serde::Deserialize;
use smol_str::SmolStr;

/// The numbers of Python's `Rules`, in metres and seconds.
#[derive(Debug, Clone, Default, Deserialize)]
pub struct Rules {
    pub sight: f64,
    pub landmark_sight: f64,
    pub earshot: f64,
    pub reach: f64,
    pub talking_distance: f64,
    pub alarm_distance: f64,
    pub blow: f64,
    pub styles: Vec<(SmolStr, f64)>,
    pub guard: f64,
    pub capacity: f64,
    pub turns: f64,
    pub patience: f64,
    pub talk_cooldown: f64,
    pub idle: f64,
    /// The formulas that the game has replaced, for which the host is asked.
    pub overridden: Vec<Formula>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Formula {
    Damage,
    Nourish,
    Harvest,
    Accepts,
    Use,
}

/// Amounts to add to needs, by name.
pub type Changes = Vec<(SmolStr, f64)>;

/// What things of one kind are good for.
#[derive(Debug, Clone, Deserialize)]
pub struct Kind {
    pub name: SmolStr,
    pub portable: bool,
    /// A bit for each of the skills that it suits.
    #[serde(skip)]
    pub uses: u8,
    pub landmark: bool,
    pub eat: Option<Changes>,
    pub drink: Option<Changes>,
    #[serde(rename = "use")]
    pub usage: Option<Changes>,
    /// The status effects that eating, drinking or using one applies.
    pub applies: Vec<SmolStr>,
    pub portions: f64,
    pub yields: Option<SmolStr>,
    pub stock: f64,
    pub regrows: Option<f64>,
    pub description: SmolStr,
    /// In coins, for each one.
    #[serde(default)]
    pub price: Option<u32>,
    /// One that is picked up joins a stack that is carried. A game's own `coin` doesn't.
    #[serde(default)]
    pub merges: bool,
}
