//! Expressions, which recipes and minds compute with.
//!
//! A value is none, a number, true or false, a text, a position, a being or thing, or JSON data.
//! Arithmetic on none gives none, and a comparison with none is false. None, 0, false and the
//! empty text count as false. True counts as 1.

use foldhash::HashMap;
use serde::Deserialize;
use smol_str::SmolStr;

use crate::program::condition::Test;
use crate::records::{HappeningKind, Why};

type Inner = Box<Expression>;

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(rename_all = "snake_case")]
#[repr(u8)]
pub enum Expression {
    #[default]
    None,
    Number(f64),
    Bool(bool),
    Text(SmolStr),
    /// A call's argument as it was given, by its place among the skill's parameters.
    Argument(u8),
    /// The being or thing itself. For an argument, a name is looked up and a position is kept.
    Subject(Subject),
    Fact(Subject, Fact),
    /// A need's level, a flag or an effect's stacks. None if the vessel has no such name.
    Stat(Subject, Word),
    /// How far up its own range a need is, from 0 to 1.
    Share(Subject, Word),
    /// Whether it is in one of a role's states.
    Plays(Subject, SmolStr),
    /// Whether its vessel has a state for a role.
    Can(Subject, SmolStr),
    Rule(Rule),
    /// Whether this is among the reasons for which the mind is asked.
    Why(Why),
    /// Whether the being has noticed a happening of this kind since its last decision.
    Noticed(HappeningKind),
    /// Of the happening that an option or a count is for.
    Happening(HappeningFact),
    Not(Inner),
    All(Vec<Expression>),
    Any(Vec<Expression>),
    Less(Inner, Inner),
    AtMost(Inner, Inner),
    /// For values of any type. A being or thing equals its name, and none equals none.
    Equal(Inner, Inner),
    Among(Inner, Vec<SmolStr>),
    Add(Inner, Inner),
    Subtract(Inner, Inner),
    Multiply(Inner, Inner),
    /// None if the divisor is 0.
    Divide(Inner, Inner),
    Min(Inner, Inner),
    Max(Inner, Inner),
    Floor(Inner),
    Round(Inner),
    /// The first, unless that is none.
    Default(Inner, Inner),
    /// The condition, the value if it holds, and the value otherwise.
    If(Inner, Inner, Inner),
    /// A seeded draw from 0 up to 1.
    Random,
    /// A level between two numbers that each being has for good. The third tells ranges apart.
    Range(f64, f64, u32),
    /// One of them, at random.
    Pick(Vec<Expression>),
    /// What a table has for a text, or else the last expression.
    Lookup(Inner, HashMap<SmolStr, SmolStr>, Inner),
    /// For how many of a collection the condition holds, with each in turn as the target.
    Count(Collection, Inner),
    /// The parts' texts, joined.
    Join(Vec<Expression>),
    /// Its text between quotation marks, made safe for a message.
    Quoted(Inner),
    /// A JSON object.
    Object(Vec<(SmolStr, Expression)>),
    /// Stands for some of a mind's simplest facts.
    #[serde(skip)]
    Test(Test),
}

/// Whom a fact is about.
#[derive(Debug, Clone, Copy, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Subject {
    Me,
    /// What an option or a count is for. For a happening, whoever did it.
    Target,
    /// The being with which it is in conversation.
    Partner,
    /// What an argument names. The skill is refused if the scene has nothing of that name.
    Argument(u8),
}

/// A fact about a being or a thing. One that doesn't apply, or is about nobody, is none.
#[derive(Debug, Clone, Copy, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Fact {
    Name,
    /// A thing's kind, or the name of a being's vessel.
    Kind,
    Position,
    /// From the being that acts. It is 0 for what that being carries.
    Distance,
    Visible,
    /// The map or the game's own space has something in between.
    Blocked,
    /// What the `inspect` skill gives, as JSON data.
    Description,
    IsBeing,
    IsThing,

    State,
    /// The skill that has its body.
    Skill,
    Menace,
    Player,
    Dead,
    Asleep,
    Talking,
    /// It is a being, none of the five above, and hasn't just talked with the being that acts.
    Available,
    /// One of its needs is urgent.
    Urgent,
    /// How many things it carries.
    Load,
    Home,
    /// From where it is to its home.
    HomeDistance,
    /// The role for going somewhere at no special pace.
    Gait,
    /// It has hit the being that acts, since that being's last decision.
    Attacker,
    /// It is its turn to speak.
    HasTurn,
    /// The latest line of its conversation.
    LastLine,
    /// The skill of the last call that was refused or has ended.
    LastSkill,
    /// The `plan` skill has given it a goal.
    HasPlan,
    Faction,
    /// It is an enemy of the being that acts.
    Hostile,
    HasEnemies,
    /// Its faction attacks its enemies.
    Fights,
    HasSchedule,
    /// How many it carries.
    Coins,
    /// The name of the cheapest food that it has to spare, and the being that acts can pay for.
    FoodForSale,

    /// The being that acts carries it.
    Carried,
    Edible,
    Drinkable,
    Usable,
    /// It is a resource with something in stock.
    Harvestable,
    Portable,
    Landmark,
    /// Its portions, or a resource's stock.
    Left,
    /// How many there are in the stack.
    Count,
    Owner,
    /// For the being that acts to take it or use it up would be theft.
    Owned,
    Price,
    /// It has a price, and a seller who is awake and sees it.
    ForSale,

    /// Seconds since the scene began, and since the skill was called, whatever the subject.
    Time,
    Elapsed,
    /// The time of day, from 0 up to 24.
    Hour,
}

#[derive(Debug, Clone, Copy, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum HappeningFact {
    Kind,
    Text,
    /// It was said or done to the being that acts.
    ToMe,
}

#[derive(Debug, Clone, Copy, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Rule {
    Sight,
    LandmarkSight,
    Earshot,
    Reach,
    TalkingDistance,
    AlarmDistance,
    Blow,
    Guard,
    Capacity,
    Turns,
    Patience,
    TalkCooldown,
    Idle,
}

/// What an observation lists, with the same limits. Beings and things come nearest first.
#[derive(Debug, Clone, Copy, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Collection {
    Beings,
    Things,
    Inventory,
    Happenings,
}

/// The name of a need, a flag or an effect. It is written as text, and kept as a hash.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(from = "SmolStr")]
pub struct Word(u64);

impl From<SmolStr> for Word {
    fn from(name: SmolStr) -> Self {
        Self::of(&name)
    }
}

impl Word {
    pub fn of(name: &str) -> Self {
        Self(xxhash_rust::xxh3::xxh3_64(name.as_bytes()))
    }
}
