//! A scene: named beings and things in a space, with skills, minds, conversations and memories,
//! on top of a [`enliven_core::World`].
//!
//! The crate is pure: no I/O, wall clock or global state. A [`Scene`] is data. An [`Engine`] runs
//! it until it needs the game's own code, hands it back to its [`Host`] with a [`Request`], and goes
//! on with the answer. A scene of recipes and table minds on the plane asks for next to nothing.
//!
//! - `program`: what the designer has declared, compiled to tables.
//! - `records`, `table`, `shared`, `value`: what a scene is made of.
//! - `scene`, `names`, `things`, `timers`, `space`, `factions`, `schedule`, `memory`, `events`: the
//!   scene's own state.
//! - `skills`: calls, steps, recipes, and what a skill can do.
//! - `perception`, `sightings`, `talk`, `evaluation`, `decision`: what beings notice, say and choose.
//! - `tick`, `commands`, `privacy`, `saving`, `watching`: what the host drives.

mod commands;
mod decision;
mod evaluation;
mod events;
mod factions;
mod host;
mod memory;
mod names;
mod perception;
mod prefetching;
mod privacy;
pub mod program;
mod random;
pub mod records;
mod saving;
mod scene;
mod schedule;
mod shared;
mod sightings;
mod skills;
pub mod space;
mod table;
mod talk;
mod things;
mod tick;
mod timers;
mod value;
mod views;
mod watching;

pub use commands::{Spawn, Template};
pub use decision::Shown;
pub use events::{Batch, EventRow};
pub use factions::Faction;
pub use host::{Engine, Failure, Headless, Host, Refusal, Request, Result, Stop};
pub use memory::Recollection;
pub use saving::{Document, Saved};
pub use scene::{Declarations, Scene};
pub use schedule::Schedule;
pub use skills::calls::{Call, ToolResult, Values};
pub use talk::{Line, Volume};
pub use value::{Coordinates, Json, Position, Value};
pub use watching::{Area, Move};
