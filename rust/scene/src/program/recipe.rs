//! A skill, and the recipe of steps that carries it out.
//!
//! A recipe runs in stages, as a function skill does. A stage does the steps that take no time,
//! and then collects the `go`, `do`, `dash`, `finish` and `wait` steps that follow one another.
//! Their guards and numbers are all worked out then. The next stage begins when they are over.
//! `wander`, `follow`, `flee`, `hold`, `recall` and `reflect` each take stages of their own.

use serde::Deserialize;
use smol_str::SmolStr;

use crate::program::expression::Expression;

#[derive(Debug, Clone, Deserialize)]
pub struct Skill {
    pub name: SmolStr,
    /// It is offered to vessels that have one of these roles, or to all if there are none.
    pub roles: Vec<SmolStr>,
    /// Starting it doesn't end a conversation.
    pub sociable: bool,
    /// The game wrote it, so its notices may hold anything that it was given, and its choices are
    /// checked against the vessel's roles.
    pub is_own: bool,
    /// In the order in which events give them. A function skill has none.
    pub parameters: Vec<Parameter>,
    /// Only the host can check its arguments, since `parameters` don't say all that is checked.
    pub host_parses: bool,
    /// `None` for a function, which the host runs.
    pub recipe: Option<Vec<Step>>,
}

/// One of a skill's arguments. A value that fits any of its forms is good.
#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default)]
pub struct Parameter {
    /// As a caller spells it.
    pub name: SmolStr,
    pub required: bool,
    /// The least and the most, both allowed. For "above 0", give the least positive number.
    pub number: Option<(f64, f64)>,
    /// Text of 1 to so many characters, with no space at either end.
    pub text: Option<usize>,
    /// The texts that it can be, each with the role that it needs, if any.
    pub choices: Vec<(SmolStr, Option<SmolStr>)>,
    pub position: bool,
    pub boolean: bool,
    /// Any JSON data.
    pub data: bool,
}

#[derive(Debug, Clone, Deserialize)]
pub struct Step {
    /// The step is skipped unless this holds.
    pub when: Option<Expression>,
    pub verb: Verb,
}

/// What `find` insists on.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Sought {
    /// A being, alive or dead, or a thing.
    Anything,
    /// A position, or anything but the being itself and what it carries.
    Place,
    /// Another being that is alive.
    Being,
    /// Such a being, to which it may speak now.
    Listener,
    /// Such a being, with which it may begin a conversation now.
    Partner,
    /// A thing that it carries.
    Carried,
    // Things that nobody else carries.
    Thing,
    Food,
    Drink,
    Usable,
    Portable,
    Resource,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Consumption {
    Eat,
    Drink,
    Use,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Deal {
    Give,
    Buy,
    Sell,
}

/// A field that stands for a being or a thing takes one, or its name. Of several `roles`, the first
/// that the body accepts is used. A number that comes out as none counts as not given.
#[derive(Debug, Clone, Deserialize)]
#[serde(rename_all = "snake_case")]
#[repr(u8)]
pub enum Verb {
    /// Refuses the call, or fails the skill, unless `what` is as `sought`. If it is `needed`, the
    /// skill also fails as soon as it is gone or is taken, until the next stage.
    Find {
        what: Expression,
        sought: Sought,
        needed: bool,
    },
    Require {
        condition: Expression,
        reason: SmolStr,
        message: Expression,
    },

    /// Goes to a being, a thing or a position, which must be inside the world. With `seconds`, it
    /// gives up after that long without failing. A `chase` aims at half of `within`.
    Go {
        to: Expression,
        within: Expression,
        roles: Vec<Expression>,
        seconds: Expression,
        chase: bool,
    },
    /// Enters a role's state, or else the `state` of that name. `until` is a cue, or the empty
    /// text for the state's entry. If it is `optional`, the first of the roles that the vessel has
    /// is used, and if it has none the being only stands. If it is `strict`, the skill is refused
    /// when a reflex would undo the first role, whatever the others are.
    Do {
        roles: Vec<Expression>,
        state: Option<Expression>,
        seconds: Expression,
        until: Option<SmolStr>,
        optional: bool,
        strict: bool,
    },
    /// Moves at the state's speed while it lasts. The direction is left, right, back, forward, a
    /// compass point or a vector. With none, it is left or right at random.
    Dash {
        direction: Expression,
        roles: Vec<Expression>,
        seconds: Expression,
    },
    /// Waits for the end of the state in which a `do` stopped at its cue.
    Finish,
    Wait {
        seconds: Expression,
    },

    /// Walks between random points. With no `seconds`, it goes on until another skill takes over.
    Wander {
        radius: Expression,
        seconds: Expression,
    },
    /// Keeps within a distance until another skill takes over. It finds its own target.
    Follow {
        target: Expression,
        within: Expression,
    },
    /// Runs from a being, a thing or a position for so many `seconds` or, with none, until it is
    /// out of sight. It finds its own target, which may go meanwhile, so give it the argument as
    /// it was given.
    Flee {
        from: Expression,
        seconds: Expression,
    },
    /// Keeps to a role for so many `seconds`, entering it again whenever it ends. A body that won't
    /// sleep sits instead. With no `seconds`, the role is entered once.
    Hold {
        role: Expression,
        seconds: Expression,
    },
    /// The result is the note of that key, or else what a search of its memories finds.
    Recall {
        key: Expression,
    },
    /// The result is an insight.
    Reflect {
        topic: Expression,
    },

    /// Adds to a being's needs, and applies effects. Those that its vessel lacks are left out.
    Change {
        of: Expression,
        needs: Vec<(SmolStr, Expression)>,
        effects: Vec<SmolStr>,
    },
    /// Has the effect of eating, drinking or using a thing, by the game's rules.
    Consume {
        thing: Expression,
        how: Consumption,
        portions: Expression,
    },
    Take {
        thing: Expression,
    },
    /// With no position, where the being stands.
    PutDown {
        thing: Expression,
        at: Expression,
    },
    /// The result is `{"item": name}`, unless the rules give no item.
    Harvest {
        node: Expression,
    },
    /// Hits a being that is in reach and isn't evading. The result is `{"hit": true or false}`.
    Strike {
        target: Expression,
        style: Expression,
    },
    /// The result is `{"heard": false}` if the other didn't hear.
    Say {
        to: Expression,
        text: Expression,
        #[serde(default)]
        volume: Expression,
        #[serde(default)]
        emotion: Expression,
    },
    Greet {
        target: Expression,
        style: Expression,
    },
    Engage {
        target: Expression,
    },
    /// Has a being notice and remember something.
    Notify {
        being: Expression,
        text: Expression,
        strength: Expression,
    },
    Remember {
        key: Expression,
        value: Expression,
    },
    Plan {
        goal: Expression,
    },
    /// Gives, buys or sells so many of an item, which is a thing or a kind. One may also buy
    /// `with` a thing, and name no item. A `trial` refuses as the trade would, and does nothing.
    /// The result is `{"item": name, "count": count, "paid": coins}`.
    Trade {
        deal: Deal,
        with: Expression,
        item: Expression,
        count: Expression,
        trial: bool,
    },
    /// Has its mind asked at a time of day, such as `06:30`.
    Wake {
        at: Expression,
    },
    /// Sets what the skill ends with.
    Result(Expression),
}
