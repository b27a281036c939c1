//! A utility mind, as a table of options.

use serde::Deserialize;
use smol_str::SmolStr;

use crate::program::condition::{Condition, quick};
use crate::program::expression::{Collection, Expression};

/// A decision looks at one tier after another, and stops at the first that offers anything with a
/// score above 0. It draws one of those, with a chance in proportion to the cube of its score.
///
/// A score is multiplied by the being's own taste for the skill, from 0.8 to 1.2. A skill that
/// the vessel can't use is never offered, nor is the skill of a call that has just been refused.
#[derive(Debug, Clone, Deserialize)]
pub struct MindTable {
    pub tiers: Vec<Vec<Branch>>,
    /// Seconds after which it is asked again while a skill has the body.
    #[serde(default)]
    pub look_again: Option<f64>,
}

/// An option, or a group of options that share a guard or a target.
#[derive(Debug, Clone, Deserialize)]
pub struct Branch {
    /// It is looked at once, before any target is chosen.
    #[serde(default)]
    pub guard: Condition,
    /// Where its targets come from. With none, it keeps the target of the group that it is in.
    pub over: Vec<Collection>,
    /// What a target must satisfy.
    #[serde(default)]
    pub filter: Condition,
    pub pick: Pick,
    pub body: Body,
}

/// Which of the targets that pass the filter are used.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Pick {
    Each,
    /// The nearest, or the oldest happening.
    First,
    Random,
    /// One at random, with the nearer ones likelier.
    Near,
}

#[derive(Debug, Clone, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Body {
    Group(Vec<Branch>),
    Choice(Choice),
}

#[derive(Debug, Clone, Deserialize)]
pub struct Choice {
    /// The skill's place among the scene's. With none, the being carries on with what it is doing.
    pub skill: Option<u16>,
    /// By the names of the skill's parameters. They are worked out only if it is chosen, and one
    /// that comes out as none is left out.
    pub arguments: Vec<(SmolStr, Expression)>,
    #[serde(deserialize_with = "quick")]
    pub score: Expression,
    /// It takes no part in the draw. It is called before the option that its tier draws, if any.
    pub extra: bool,
    /// In place of a skill, it makes the call that the being's schedule asks for, if there is one.
    #[serde(default)]
    pub scheduled: bool,
}
