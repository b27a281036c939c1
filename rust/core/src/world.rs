//! A world: its clock, its beings and the events that it hasn't yet delivered.

mod advance;
mod calls;
mod population;
mod proposals;
mod reads;
mod reload;
mod snapshot;
mod travel;

use std::cmp::Reverse;
use std::collections::{BTreeMap, BinaryHeap};
use std::sync::Arc;

pub use calls::Column;
pub use reads::{Status, StatusRow};
pub use snapshot::Snapshot;

use crate::body::Body;
use crate::catalog::Catalog;
use crate::error::{Error, Result};
use crate::event::Event;
use crate::kernel::Kernel;
use crate::machine::Machine;
use crate::records::{BeingId, Head, Records};
use crate::schedule::{Due, Schedule};
use crate::shift::{BURST, Shift, upcoming};
use crate::spec::VesselSpec;
use crate::threads::Threads;
use crate::units::TickRate;

/// Undelivered events are capped at this many, and [`EVENTS_PER_SLOT`] more for each slot.
const EVENT_ALLOWANCE: usize = 10_000_000;
const EVENTS_PER_SLOT: usize = 4;

/// Beings of any number of vessels, on one clock.
///
/// Add a vessel and spawn beings, then alternate between calls such as [`World::propose_many`]
/// and [`World::advance`] followed by [`World::take_events`].
pub struct World {
    catalog: Arc<Catalog>,
    seed: u64,
    tick: u64,
    records: Records,
    schedule: Schedule,
    living: usize,
    /// Vacant slots. The lowest is used first, so their order needn't be saved.
    vacancies: BinaryHeap<Reverse<u32>>,
    ids_by_name: BTreeMap<String, BeingId>,
    names: BTreeMap<BeingId, String>,
    events: Vec<Event>,
    due: Due,
    /// How many were due at the last tick, which says what to expect of the next.
    stepped: usize,
    threads: Option<Threads>,
}

impl World {
    pub fn new(rate: TickRate, seed: u64) -> Self {
        Self {
            catalog: Arc::new(Catalog::new(rate)),
            seed,
            tick: 0,
            records: Records::new(0),
            schedule: Schedule::new(),
            living: 0,
            vacancies: BinaryHeap::new(),
            ids_by_name: BTreeMap::new(),
            names: BTreeMap::new(),
            events: Vec::new(),
            due: Due::default(),
            stepped: 0,
            threads: None,
        }
    }

    pub fn catalog(&self) -> &Arc<Catalog> {
        &self.catalog
    }

    pub fn seed(&self) -> u64 {
        self.seed
    }

    pub fn tick(&self) -> u64 {
        self.tick
    }

    /// How many beings are alive.
    pub fn population(&self) -> usize {
        self.living
    }

    /// Works with `kernel` instead of the fastest one.
    pub fn use_kernel(&mut self, kernel: Kernel) {
        self.schedule.kernel = kernel;
    }

    /// Lets a large batch or a busy tick use up to so many threads, the caller's included.
    pub fn use_threads(&mut self, count: u16) {
        self.threads = (count > 1).then(|| Threads::new(count.into()));
    }

    /// Compiles a vessel, and returns the number by which to spawn it.
    ///
    /// # Errors
    ///
    /// [`Error::Invalid`] if the spec is malformed, or the world has no ids left for it.
    pub fn add_vessel(&mut self, spec: &VesselSpec) -> Result<u16> {
        self.install(spec, None)
    }

    /// Adds a vessel for `first_use`, and takes it out again if that fails.
    pub fn add_vessel_for<T>(
        &mut self,
        spec: &VesselSpec,
        first_use: impl FnOnce(&mut Self, u16) -> Result<T>,
    ) -> Result<T> {
        let before = self.catalog.clone();
        let vessel = self.add_vessel(spec)?;
        first_use(self, vessel).inspect_err(|_| self.catalog = before)
    }

    fn install(&mut self, spec: &VesselSpec, replacing: Option<u16>) -> Result<u16> {
        let mut catalog = Catalog::clone(&self.catalog);
        let vessel = catalog.install(spec, replacing)?;
        self.records.widen(catalog.machine(vessel)?.lanes)?;
        self.catalog = Arc::new(catalog);
        Ok(vessel)
    }

    fn check_event_cap(&self) -> Result<()> {
        let waiting = self.events.len();
        if waiting < EVENT_ALLOWANCE + EVENTS_PER_SLOT * self.records.len() {
            return Ok(());
        }
        let tick = self.tick;
        Err(Error::EventCap { waiting, tick })
    }

    /// A living being's record, as stored, and its tables.
    #[inline(always)]
    fn find(&self, id: BeingId) -> Result<(&Head, &[u32], &Machine)> {
        let (head, values) = self.records.find(id).ok_or_else(|| no_being(id))?;
        Ok((head, values, &self.catalog.machines[usize::from(head.vessel)]))
    }

    /// How many slots each thread should take, if there is work for more than one.
    fn run_for(&mut self, most: usize) -> Result<Option<usize>> {
        self.threads.as_mut().map_or(Ok(None), |it| it.run_for(most, self.records.len()))
    }

    /// All the slots.
    #[inline(always)]
    fn shift(&mut self) -> (Shift<'_>, &mut Due, Option<&mut Threads>) {
        let shift = Shift {
            kernel: self.schedule.kernel,
            first: 0,
            span: self.records.span(),
            alarms: self.schedule.all(),
            machines: &self.catalog.machines,
            events: &mut self.events,
        };
        (shift, &mut self.due, self.threads.as_mut())
    }

    /// Changes each being in turn and sets its alarm. All must be alive.
    fn change_each(
        &mut self,
        ids: &[BeingId],
        mut change: impl FnMut(usize, &mut Body, &mut Vec<Event>),
    ) {
        let mut span = self.records.span();
        for (index, &id) in ids.iter().enumerate() {
            if index.is_multiple_of(BURST) {
                upcoming(ids.len(), index).for_each(|it| span.prefetch(ids[it].slot()));
            }
            if let Some(record) = span.find(id.slot(), id) {
                let machine = &self.catalog.machines[usize::from(record.0.vessel)];
                let mut body = Body::open(id, record, machine, self.tick);
                change(index, &mut body, &mut self.events);
                self.schedule.set(id.slot(), body.alarm());
            }
        }
    }
}

#[cold]
fn no_being(id: BeingId) -> Error {
    Error::Unknown(format!(
        "There is no being with id {}: it was despawned, or never spawned.",
        id.0 as i64
    ))
}
