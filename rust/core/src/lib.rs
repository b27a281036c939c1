//! The authoritative state machine behind enliven.
//!
//! A [`World`] holds beings. Callers propose states for them, the resolver answers with a
//! [`Verdict`], and [`World::advance`] moves the clock and yields [`Event`]s.
//!
//! The crate is pure: no I/O, wall clock or global state. Time is whole ticks, needs are integers
//! and each being has its own random stream, so the same calls give the same result on every CPU.
//!
//! Each layer uses only those below it:
//!
//! - `world`: the public calls, reloading and snapshots.
//! - `exec`: runs a batch or a tick over many beings, on one thread or several.
//! - `simd`: the vector path, a fast form of the common rules.
//! - `rules`: the resolver and the tick, for one being.
//! - `vessel`: a vessel compiled to tables.

// The vector path exists only on x86-64.
#![cfg_attr(not(target_arch = "x86_64"), allow(dead_code))]

mod error;
mod event;
mod exec;
mod random;
mod records;
mod rules;
mod simd;
mod units;
mod vessel;
mod world;

pub use error::{Error, Result};
pub use event::{Cause, Event, EventKind};
pub use exec::Column;
pub use records::{BeingId, prefetch, prefetch_early};
pub use rules::verdict::{Outcome, Reason, Verdict};
pub use simd::Kernel;
pub use units::TickRate;
pub use vessel::catalog::{Catalog, StateId};
pub use vessel::spec::VesselSpec;
pub use world::direct::Stance;
pub use world::reads::{EffectRow, EffectStatus, Status, StatusRow};
pub use world::snapshot::Snapshot;
pub use world::{VectorCounts, World};
