//! The events that a world emits. Their codes are stored in snapshots: add to them, never renumber.

use bytemuck::{Pod, Zeroable};

use crate::records::BeingId;
use crate::units::NONE;

/// What happened.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[repr(u8)]
pub enum EventKind {
    Entered,
    Cue,
    Dropped,
    Despawned,
    /// A need became urgent. The event's `cue` names it.
    Need,
    // Scenes and clusters have the codes from 5 to 8. The event's `cue` names the effect.
    EffectStarted = 9,
    EffectRenewed,
    EffectEnded,
}

/// Why a state was entered, a goal dropped or an effect ended.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[repr(u8)]
pub enum Cause {
    Spawned,
    Forced,
    Proposal,
    Reflex,
    Finished,
    Woken,
    Reloaded,
    Superseded,
    Precondition,
    NotAllowed,
    Cooldown,
    WrongState,
    Blocked,
    Interrupted,
    Removed,
}

/// The `cause` of an event that has none.
pub(crate) const NO_CAUSE: u8 = u8::MAX;

/// One event, as plain data that callers can view as an array. Absent fields have all bits set.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Pod, Zeroable)]
#[repr(C)]
pub struct Event {
    pub tick: u64,
    pub being: u64,
    pub state: u16,
    pub previous: u16,
    /// A cue, a need or an effect. For an entry or a dropped goal, its layer.
    pub cue: u16,
    /// An [`EventKind`].
    pub kind: u8,
    /// A [`Cause`].
    pub cause: u8,
}

impl Event {
    /// An event with no `previous`, `cue` or `cause`.
    #[inline(always)]
    pub(crate) fn new(tick: u64, being: BeingId, kind: EventKind, state: u16) -> Self {
        Self {
            tick,
            being: being.0,
            state,
            previous: NONE,
            cue: NONE,
            kind: kind as u8,
            cause: NO_CAUSE,
        }
    }
}
