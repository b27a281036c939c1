//! The body's answer to a proposal, and its wording.

use bytemuck::{Pod, Zeroable};

use crate::error::{no_such, quote};
use crate::units::{FOREVER, NONE};
use crate::vessel::Machine;
use crate::vessel::catalog::{Catalog, StateId};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[repr(u8)]
pub enum Outcome {
    Accepted,
    Redirected,
    Queued,
    Rejected,
}

/// Why a proposal was rejected.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[repr(u8)]
pub enum Reason {
    UnknownBeing,
    UnknownState,
    Overruled,
    NotAllowed,
    Busy,
    Cooldown,
    Precondition,
    /// The base state isn't among those of the target's `during`.
    WrongState,
    /// An effect blocks the target.
    Blocked,
}

/// The `reason` of a verdict that isn't a rejection.
pub(crate) const NO_REASON: u8 = u8::MAX;

/// A verdict as plain data. Pass its methods the catalog that was in force when it was given.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Pod, Zeroable)]
#[repr(C)]
pub struct Verdict {
    /// Ticks until the lock opens, or the cooldown or the block ends. Zero or [`FOREVER`] if there
    /// is no such time.
    pub(crate) wait: u32,
    pub(crate) vessel: u16,
    /// The state that the target's layer was in, in its vessel's numbering. For a rejection by
    /// `during` it is the base state, and for one by an effect that effect.
    pub(crate) from: u16,
    /// A [`StateId`].
    pub(crate) target: u16,
    /// An [`Outcome`].
    pub outcome: u8,
    /// A [`Reason`], or all ones.
    pub reason: u8,
}

impl Verdict {
    /// The rejection of a being or a state that doesn't exist.
    #[inline(always)]
    pub(crate) fn unknown(reason: Reason, vessel: Option<u16>, target: StateId) -> Self {
        let (outcome, reason) = (Outcome::Rejected as u8, reason as u8);
        Self {
            wait: 0,
            vessel: vessel.unwrap_or(NONE),
            from: NONE,
            target: target.0,
            outcome,
            reason,
        }
    }

    /// Seconds until the lock opens, or the cooldown or the block ends.
    pub fn wait(&self, catalog: &Catalog) -> Option<f64> {
        (!matches!(self.wait, 0 | FOREVER)).then(|| catalog.rate.seconds(self.wait.into()))
    }

    pub fn target(&self) -> StateId {
        StateId(self.target)
    }

    pub fn rejected(&self) -> bool {
        self.outcome == Outcome::Rejected as u8
    }

    fn machine<'a>(&self, catalog: &'a Catalog) -> Option<&'a Machine> {
        catalog.machines.get(usize::from(self.vessel)).map(|it| &**it)
    }

    /// The bridges between the state that the being was in and the target.
    pub fn via<'a>(&self, catalog: &'a Catalog) -> Vec<&'a str> {
        let Some(machine) = self.machine(catalog).filter(|_| !self.rejected()) else {
            return Vec::new();
        };
        (machine.find(self.target).into_iter())
            .flat_map(|target| machine.bridges(self.from, target))
            .map(|bridge| machine.state_names[usize::from(bridge)].as_str())
            .collect()
    }

    /// The verdict as a sentence. `asked` is the name proposed, if the world has no id for it.
    pub fn message(&self, catalog: &Catalog, asked: Option<&str>) -> String {
        let Some(machine) = self.machine(catalog) else {
            return "There is no such being: it was despawned, or never spawned.".into();
        };
        let known = catalog.state_names().get(usize::from(self.target));
        let Some(name) = known.map(String::as_str).or(asked) else {
            return "This world has no state with that name or id.".into();
        };
        let Some(target) = machine.find(self.target) else {
            return no_such("state", name, &machine.state_names);
        };
        let is = |reason: Reason| self.reason == reason as u8;
        let obstacles =
            if is(Reason::Blocked) { &machine.effect_names } else { &machine.state_names };
        let (to, from) = (quote(name), quote(&obstacles[usize::from(self.from)]));
        let wait = self.wait(catalog).map(|it| format!("{} s", (it * 1e3).round() / 1e3));
        let bridges: Vec<_> = self.via(catalog).into_iter().map(quote).collect();
        let via = match bridges.is_empty() {
            true => String::new(),
            false => format!(" by way of {}", bridges.join(", then ")),
        };
        match wait {
            _ if self.outcome == Outcome::Accepted as u8 => format!("{to} is allowed now."),
            _ if self.outcome == Outcome::Redirected as u8 => format!("Heading for {to}{via}."),
            Some(wait) if !self.rejected() => {
                format!("Waiting {wait} for {from}, then heading for {to}{via}.")
            }
            None if !self.rejected() => format!("Waiting for {from}, then heading for {to}{via}."),
            Some(wait) if is(Reason::Busy) => {
                format!("Can't enter {to}: {from} can't be interrupted for another {wait}.")
            }
            Some(wait) if is(Reason::Blocked) => {
                format!("Can't enter {to}: {from} blocks it for another {wait}.")
            }
            None if is(Reason::Blocked) => format!("Can't enter {to}: {from} blocks it."),
            None if is(Reason::WrongState) => {
                format!("Can't enter {to}: it isn't allowed during {from}.")
            }
            Some(wait) => format!("Can't enter {to}: it is cooling down for another {wait}."),
            None if is(Reason::Busy) => {
                format!("Can't enter {to}: {from} can't be interrupted, and has no end in sight.")
            }
            None if is(Reason::Overruled) => {
                format!("Can't enter {to}: something more important is under way.")
            }
            None if is(Reason::NotAllowed) => {
                format!("Can't enter {to}: there is no way to it from {from}.")
            }
            None => {
                let requires = quote(&machine.state(target).requires_text);
                format!("Can't enter {to}: it requires {requires}.")
            }
        }
    }
}
