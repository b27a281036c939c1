//! A world: its clock, its beings and the events that it hasn't yet delivered.

pub(crate) mod direct;
mod names;
mod population;
mod proposals;
pub(crate) mod reads;
mod reload;
pub(crate) mod snapshot;
mod writes;

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::sync::Arc;

use crate::error::{Error, Result};
use crate::event::Event;
use crate::exec::schedule::{Due, Schedule};
use crate::exec::threads::{MIN_STEPS_PER_THREAD, Threads};
use crate::exec::{BURST, Partition, prefetch_range};
use crate::records::{BeingId, Head, RecordCopy, Records};
use crate::rules::{ANY, Body};
use crate::simd::Kernel;
use crate::units::TickRate;
use crate::vessel::Machine;
use crate::vessel::catalog::{Catalog, Installed};
use crate::vessel::spec::VesselSpec;
use crate::world::names::BeingNames;

/// Undelivered events are capped at this many, and [`EVENTS_PER_SLOT`] more for each slot.
const EVENT_ALLOWANCE: usize = 10_000_000;
const EVENTS_PER_SLOT: usize = 4;

/// How much work the vector path has completed, leaving out what it handed to the scalar rules.
///
/// This depends on the CPU and the thread count, so it is no part of a snapshot or a digest.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct VectorCounts {
    pub proposals: u64,
    pub steps: u64,
}

/// Beings of any number of vessels, on one clock.
///
/// Add a vessel and spawn beings, then alternate between calls such as [`World::propose_many`]
/// and [`World::advance`] followed by [`World::take_events`].
pub struct World {
    catalog: Arc<Catalog>,
    seed: u64,
    tick: u64,
    /// No record was last synced before this tick.
    all_synced: u64,
    records: Records,
    schedule: Schedule,
    living: usize,
    /// Vacant slots. The lowest is used first, so their order needn't be saved.
    vacancies: BinaryHeap<Reverse<u32>>,
    names: BeingNames,
    events: Vec<Event>,
    due: Due,
    /// How many beings were due at the last tick, as an estimate for the next.
    stepped: usize,
    threads: Option<Threads>,
    vector_counts: VectorCounts,
}

impl World {
    pub fn new(rate: TickRate, seed: u64) -> Self {
        Self::at(0, Catalog::new(rate), seed)
    }

    fn at(tick: u64, catalog: Catalog, seed: u64) -> Self {
        Self {
            catalog: Arc::new(catalog),
            seed,
            tick,
            all_synced: tick,
            records: Records::new(),
            schedule: Schedule::new(),
            living: 0,
            vacancies: BinaryHeap::new(),
            names: BeingNames::default(),
            events: Vec::new(),
            due: Due::default(),
            stepped: 0,
            threads: None,
            vector_counts: VectorCounts::default(),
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

    /// What the vector path has done since this world was created or restored.
    pub fn vector_counts(&self) -> VectorCounts {
        self.vector_counts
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
        Ok(self.install(spec, None)?.vessel)
    }

    /// Adds a vessel for `first_use`, and takes it out again if that fails.
    pub fn add_vessel_for<T>(
        &mut self,
        spec: &VesselSpec,
        first_use: impl FnOnce(&mut Self, u16) -> Result<T>,
    ) -> Result<T> {
        let installed = self.install(spec, None)?;
        first_use(self, installed.vessel).inspect_err(|_| self.uninstall(installed))
    }

    fn install(&mut self, spec: &VesselSpec, replacing: Option<u16>) -> Result<Installed> {
        let installed = Arc::make_mut(&mut self.catalog).install(spec, replacing, &self.events)?;
        if let Err(error) = self.fit_records(installed.vessel, replacing.is_some()) {
            self.uninstall(installed);
            return Err(error);
        }
        Ok(installed)
    }

    fn uninstall(&mut self, installed: Installed) {
        Arc::make_mut(&mut self.catalog).roll_back(installed);
    }

    /// Makes room in the records for a vessel's beings.
    fn fit_records(&mut self, vessel: u16, has_beings: bool) -> Result<()> {
        let layout = self.catalog.machine(vessel)?.layout;
        self.records.widen(layout.words, layout.is_extended)?;
        if has_beings && layout.is_extended {
            let own = self.living_heads().filter(|it| it.1.vessel == vessel);
            let slots: Vec<_> = own.map(|it| it.0.slot()).collect();
            self.records.reserve_extensions(slots)?;
        }
        Ok(())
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
        let (head, counters) = self.records.find(id).ok_or_else(|| no_being(id))?;
        let machine = &self.catalog.machines[usize::from(head.vessel)];
        match machine.layout.is_extended {
            true => Ok((head, self.records.extension(id.slot()), machine)),
            false => Ok((head, counters, machine)),
        }
    }

    /// An up-to-date copy of a living being, to read or to try things on.
    fn copy_of<'a>(&'a self, id: BeingId, copy: &'a mut RecordCopy) -> Result<Body<'a>> {
        let (head, words, machine) = self.find(id)?;
        Ok(Body::open(id, copy.of(head, words), machine, self.tick))
    }

    /// Brings every record up to date at a later tick, by which no being is due. A record holds
    /// only the low half of that tick, so this is needed once in 2³¹ ticks.
    #[cold]
    fn sync_all(&mut self, tick: u64) {
        let mut span = self.records.span();
        for slot in 0..span.len() {
            let head = *span.get(slot).0;
            if let Some(machine) = self.catalog.machines.get(usize::from(head.vessel)) {
                let record = span.record(slot, machine.layout.is_extended);
                let id = BeingId::new(slot, head.generation);
                let lag = tick - self.tick + u64::from(head.lag(self.tick));
                Body::<ANY>::as_stored(id, record, machine, tick).catch_up(lag);
            }
        }
        self.all_synced = tick;
    }

    /// How many slots each thread should take, if there is work for more than one.
    fn slots_per_thread(&mut self, max_threads: usize) -> Result<Option<usize>> {
        self.threads
            .as_mut()
            .map_or(Ok(None), |it| it.slots_per_thread(max_threads, self.records.len()))
    }

    /// A partition of all the slots, with the scratch space and the threads for processing it.
    #[inline(always)]
    fn partition(&mut self) -> (Partition<'_>, &mut Due, Option<&mut Threads>) {
        let partition = Partition {
            kernel: self.schedule.kernel,
            first: 0,
            span: self.records.span(),
            alarms: self.schedule.all(),
            machines: &self.catalog.machines,
            events: &mut self.events,
        };
        (partition, &mut self.due, self.threads.as_mut())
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
                for ahead in prefetch_range(ids.len(), index).map(|it| ids[it]) {
                    span.prefetch(ahead.slot());
                    span.prefetch_extension(ahead.slot());
                }
            }
            if let Some((head, _)) = span.find(id.slot(), id) {
                let machine = &self.catalog.machines[usize::from(head.vessel)];
                let record = span.record(id.slot(), machine.layout.is_extended);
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

/// Far beyond any game, and far enough below 2⁶³ that no sum of ticks overflows.
const LAST_TICK: u64 = 1 << 62;

impl World {
    /// Moves the clock by up to `ticks`, skipping those at which no being is due, and returns how
    /// many remain. That is zero unless `pause`, called after each busy tick, returned true.
    ///
    /// Without `collect`, events are discarded, those already waiting included.
    ///
    /// # Errors
    ///
    /// [`Error::EventCap`] stops it after a whole tick, with the events kept. A single tick is
    /// always allowed, since its caller is about to take them.
    pub fn advance(
        &mut self,
        ticks: u64,
        collect: bool,
        mut pause: impl FnMut() -> bool,
    ) -> Result<u64> {
        if ticks > LAST_TICK - self.tick {
            return Err(Error::Invalid(format!("the clock can't pass tick {LAST_TICK}")));
        }
        let end = self.tick + ticks;
        if !collect {
            self.events = Vec::new();
        }
        while self.tick < end {
            // After a busy tick, the next is worth trying without a search.
            let first = if self.stepped > 0 { self.tick + 1 } else { self.schedule.first() };
            if ticks > 1 {
                self.check_event_cap()?;
            }
            let chunk_len = self.slots_per_thread(self.stepped / MIN_STEPS_PER_THREAD)?;
            if first.min(end) - self.all_synced > 1 << 31 {
                self.sync_all(first.min(end) - 1);
            }
            self.tick = first.min(end);
            self.schedule.move_to(self.tick);
            if first > end {
                break;
            }
            let stepped = match (self.partition(), chunk_len) {
                ((partition, _, Some(threads)), Some(chunk_len)) => {
                    threads.step_all(partition, chunk_len)
                }
                ((mut partition, due, _), _) => partition.step_all(due),
            };
            self.stepped = stepped.total;
            self.vector_counts.steps += stepped.vectorized as u64;
            if !collect {
                self.events.clear();
            }
            // A caller that went on with one tick would escape the event cap.
            if self.tick + 1 < end && self.stepped > 0 && pause() {
                break;
            }
        }
        Ok(end - self.tick)
    }

    /// Hands over every event since the last call, oldest first.
    pub fn take_events(&mut self) -> Vec<Event> {
        let mut events = std::mem::take(&mut self.events);
        if events.capacity() / 4 > events.len() {
            events.shrink_to_fit();
        }
        events
    }
}
