//! Writing and reading snapshots, and digests. `docs/architecture.md` lays out the format.
//!
//! Snapshots and digests are made from one canonical encoding of each being's current state. It
//! doesn't show when a record was last touched, or how records and alarms are stored.
//!
//! On reading, the checksum catches damage. Every field is still checked, so that no input can make
//! a world that panics later.

use xxhash_rust::xxh3::{Xxh3, xxh3_64};

use crate::error::{Error, Result};
use crate::event::{Cause, Event, EventKind, NO_CAUSE};
use crate::records::{BeingId, Head, RecordCopy, Track, packed};
use crate::rules::Body;
use crate::rules::extended::ActiveEffect;
use crate::units::{FOREVER, NONE, TickRate, count_down};
use crate::vessel::catalog::{Catalog, Names};
use crate::vessel::spec::VesselSpec;
use crate::vessel::{Machine, Need};
use crate::world::population::{MAX_SLOTS, RETIRED};
use crate::world::{LAST_TICK, World};

const MAGIC: &[u8; 8] = b"ENLIVENW";
/// Version 1 is the same, but for what its vessels couldn't have.
const VERSION: u32 = 2;
/// The magic, the version and the length of the whole snapshot.
const HEADER_BYTES: usize = 8 + 4 + 8;
const CHECKSUM_BYTES: usize = 8;
const SLOT_BYTES: usize = 4;
const BEING_BYTES: usize = 36;
const EVENT_BYTES: usize = 24;
/// The bits of a track that take a byte each, in order.
const TRACK_BITS: [u32; 3] = [packed::QUEUED, packed::BY_REFLEX, packed::WOKEN];

/// Appends numbers in little-endian order.
macro_rules! put {
    ($out:expr, $($number:expr),+) => {{ $($out.extend_from_slice(&$number.to_le_bytes());)+ }};
}

fn put_text(out: &mut Vec<u8>, text: &str) {
    put!(out, text.len() as u64);
    out.extend_from_slice(text.as_bytes());
}

fn put_texts<'a>(out: &mut Vec<u8>, texts: impl ExactSizeIterator<Item = &'a String>) {
    put!(out, texts.len() as u64);
    texts.for_each(|text| put_text(out, text));
}

impl World {
    /// Everything needed to carry on from here, vessels and undelivered events included.
    pub fn snapshot(&self) -> Vec<u8> {
        let counters = self.catalog.machines.iter().map(|it| it.layout.words).max();
        let being = SLOT_BYTES + BEING_BYTES + 4 * counters.unwrap_or(0);
        let most = self.records.len() * being + self.events.len() * EVENT_BYTES;
        let mut out = Vec::with_capacity(most + (1 << 16));
        out.extend_from_slice(MAGIC);
        put!(out, VERSION, 0_u64);
        self.encode(&mut out, |_| {});
        put!(out, self.events.len() as u64);
        for it in &self.events {
            put!(out, it.tick, it.being, it.state, it.previous, it.cue, it.kind, it.cause);
        }
        let length = (out.len() + CHECKSUM_BYTES) as u64;
        out[HEADER_BYTES - 8..HEADER_BYTES].copy_from_slice(&length.to_le_bytes());
        let checksum = xxh3_64(&out);
        put!(out, checksum);
        out
    }

    /// A hash that is equal for worlds that will behave alike. Undelivered events don't count.
    pub fn digest(&self) -> u128 {
        let (mut hasher, mut buffer) = (Xxh3::new(), Vec::new());
        self.encode(&mut buffer, |buffer| {
            hasher.update(buffer);
            buffer.clear();
        });
        hasher.update(&buffer);
        hasher.digest128()
    }

    /// Appends the canonical encoding, offering `out` to `drain` now and then.
    fn encode(&self, out: &mut Vec<u8>, mut drain: impl FnMut(&mut Vec<u8>)) {
        let catalog = &self.catalog;
        put!(out, catalog.rate.get(), self.seed, self.tick);
        put_texts(out, catalog.states.stored().iter());
        put_texts(out, catalog.cues.stored().iter());
        put_texts(out, catalog.sources());
        put!(out, self.records.len() as u64);
        let mut copy = RecordCopy::default();
        for slot in 0..self.records.len() {
            self.encode_slot(slot, out, &mut copy);
            if slot % 512 == 511 {
                drain(out);
            }
        }
        let names = self.names.all();
        put!(out, names.len() as u64);
        for (id, name) in names {
            put!(out, id.0);
            put_text(out, name);
        }
    }

    #[inline(always)]
    fn encode_slot(&self, slot: usize, out: &mut Vec<u8>, copy: &mut RecordCopy) {
        let (head, values) = self.records.get(slot);
        put!(out, head.generation, head.vessel);
        let Some(machine) = self.catalog.machines.get(usize::from(head.vessel)) else { return };
        let (track, lag) = (&head.track, head.lag(self.tick));
        out.reserve(BEING_BYTES);
        put_times(out, &Track { left: count_down(track.left, lag), ..*track }, self.tick);
        put!(out, head.flags, head.rng_counter, head.threshold_seed);
        put_states(out, track);
        if machine.layout.is_extended {
            let (id, record) = (BeingId::new(slot, head.generation), self.records.extension(slot));
            return put_extension(out, Body::open(id, copy.of(head, record), machine, self.tick));
        }
        for (&value, counter) in values.iter().zip(&machine.state(track.state()).counters) {
            put!(out, counter.after(value, lag));
        }
    }
}

#[inline(always)]
fn put_times(out: &mut Vec<u8>, track: &Track, now: u64) {
    put!(out, track.age(now), track.left, track.goal_length);
}

#[inline(always)]
fn put_states(out: &mut Vec<u8>, track: &Track) {
    put!(out, track.state(), track.goal(), track.goal_cause());
    out.extend(TRACK_BITS.map(|bit| u8::from(track.is(bit))));
}

/// Whether a need's levels take 64 bits in a snapshot.
fn is_wide(need: &Need) -> bool {
    need.cap > u32::MAX.into()
}

fn put_extension(out: &mut Vec<u8>, mut body: Body) {
    for (index, need) in body.machine.needs.iter().enumerate() {
        let level = body.level(index);
        if is_wide(need) { put!(out, level) } else { put!(out, level as u32) }
    }
    body.timers().iter().for_each(|timer| put!(out, timer));
    for track in &*body.extension.layers {
        put_times(out, track, body.now);
        put_states(out, track);
    }
    for ActiveEffect { left, stacks } in (0..body.machine.effects.len()).map(|it| body.effect(it)) {
        put!(out, left, stacks);
    }
}

#[cold]
fn damaged(what: &str) -> Error {
    Error::Snapshot(format!("the snapshot is damaged: {what}"))
}

#[inline(always)]
fn ensure(holds: bool, otherwise: &str) -> Result<()> {
    if holds { Ok(()) } else { Err(damaged(otherwise)) }
}

#[derive(Clone, Copy)]
struct Cursor<'a>(&'a [u8]);

/// Reads one little-endian number.
macro_rules! take {
    ($cursor:expr, $kind:ty) => {
        <$kind>::from_le_bytes(*$cursor.array()?)
    };
}

impl<'a> Cursor<'a> {
    #[inline(always)]
    fn array<const N: usize>(&mut self) -> Result<&'a [u8; N]> {
        let (array, rest) = (self.0.split_first_chunk()).ok_or_else(|| damaged("it ends early"))?;
        self.0 = rest;
        Ok(array)
    }

    /// A count of items that each take at least `bytes`, so it is safe to allocate for.
    fn count(&mut self, bytes: usize) -> Result<usize> {
        let count = take!(self, u64);
        ensure(count <= (self.0.len() / bytes) as u64, "a count is too large")?;
        Ok(count as usize)
    }

    fn text(&mut self) -> Result<&'a str> {
        let (length, text);
        length = self.count(1)?;
        (text, self.0) = self.0.split_at(length);
        std::str::from_utf8(text).map_err(|_| damaged("a name is not UTF-8"))
    }

    fn texts(&mut self) -> Result<Vec<&'a str>> {
        (0..self.count(8)?).map(|_| self.text()).collect()
    }

    fn names(&mut self) -> Result<Names> {
        Names::from_stored(&self.texts()?).ok_or_else(|| damaged("a name repeats"))
    }
}

/// Snapshot bytes whose checksum and version are good.
///
/// Compile each of [`Snapshot::sources`] into a spec, then call [`Snapshot::restore`].
pub struct Snapshot<'a> {
    catalog: Catalog,
    seed: u64,
    tick: u64,
    sources: Vec<&'a str>,
    rest: Cursor<'a>,
}

/// Checks the frame, and returns what is inside it.
fn unwrap_frame(bytes: &[u8]) -> Result<Cursor<'_>> {
    let Some(rest) = bytes.strip_prefix(MAGIC) else {
        return Err(Error::Snapshot("this is not a snapshot of an enliven world".into()));
    };
    let mut header = Cursor(rest);
    let (version, length) = (take!(header, u32), take!(header, u64));
    if version > VERSION {
        return Err(Error::Snapshot(format!(
            "the snapshot has format version {version}, and this enliven reads up to {VERSION}: \
             it is from a newer enliven, or damaged"
        )));
    }
    let whole = length == bytes.len() as u64 && bytes.len() >= HEADER_BYTES + CHECKSUM_BYTES;
    ensure(whole, &format!("it has {} bytes, not {length}", bytes.len()))?;
    let (covered, checksum) = bytes.split_at(bytes.len() - CHECKSUM_BYTES);
    ensure(checksum == xxh3_64(covered).to_le_bytes(), "its checksum is wrong")?;
    ensure(version > 0, "its version is unknown")?;
    Ok(Cursor(&covered[HEADER_BYTES..]))
}

impl<'a> Snapshot<'a> {
    /// # Errors
    ///
    /// [`Error::Snapshot`] if the bytes are foreign, damaged or from a newer version.
    pub fn open(bytes: &'a [u8]) -> Result<Self> {
        let mut rest = unwrap_frame(bytes)?;
        let rate =
            TickRate::new(take!(rest, u32)).map_err(|_| damaged("its tick rate is wrong"))?;
        let (seed, tick) = (take!(rest, u64), take!(rest, u64));
        ensure(tick <= LAST_TICK, "its clock is wrong")?;
        let mut catalog = Catalog::new(rate);
        (catalog.states, catalog.cues) = (rest.names()?, rest.names()?);
        let sources = rest.texts()?;
        Ok(Self { catalog, seed, tick, sources, rest })
    }

    /// The source of each vessel, in the world's order.
    pub fn sources(&self) -> &[&'a str] {
        &self.sources
    }

    /// Rebuilds the world, given a spec for each source.
    pub fn restore(mut self, specs: &[VesselSpec]) -> Result<World> {
        ensure(specs.len() == self.sources.len(), "a vessel is missing")?;
        let mut world = World::at(self.tick, self.catalog, self.seed);
        for spec in specs {
            world.add_vessel(spec)?;
        }
        let rest = &mut self.rest;
        read_slots(rest, &mut world)?;
        for _ in 0..rest.count(16)? {
            let (id, name) = (BeingId(take!(rest, u64)), rest.text()?);
            let unused = world.id_of(name).is_none() && world.name_of(id).is_none();
            ensure(unused && world.contains(id), "a being's name is wrong")?;
            world.set_name(id, name);
        }
        world.events = (0..rest.count(EVENT_BYTES)?)
            .map(|_| read_event(rest, &world))
            .collect::<Result<_>>()?;
        ensure(rest.0.is_empty(), "it has bytes left over")?;
        Ok(world)
    }
}

fn read_slots(rest: &mut Cursor, world: &mut World) -> Result<()> {
    let slots = rest.count(SLOT_BYTES)?;
    ensure(slots <= MAX_SLOTS, "it has too many beings")?;
    world.records.reserve(slots)?;
    world.schedule.grow(slots, world.tick)?;
    let (catalog, now) = (world.catalog.clone(), world.tick);
    for _ in 0..slots {
        let slot = world.records.push();
        let (generation, vessel) = (take!(rest, u16), take!(rest, u16));
        if vessel == NONE {
            world.vacate(slot, generation);
            continue;
        }
        let machine = (catalog.machine(vessel)).map_err(|_| damaged("a vessel is missing"))?;
        ensure(generation != RETIRED, IMPOSSIBLE)?;
        if machine.layout.is_extended {
            world.records.reserve_extensions([slot])?;
        }
        let mut span = world.records.span();
        let (head, words) = span.record(slot, machine.layout.is_extended);
        *head = Head { generation, vessel, ..*head };
        let mut body = Body::blank(BeingId::new(slot, generation), (head, words), machine, now);
        read_being(rest, &mut body)?;
        world.schedule.set(slot, body.alarm());
        world.living += 1;
    }
    Ok(())
}

const IMPOSSIBLE: &str = "a being is in an impossible state";

/// Fills in a blank body.
#[inline(always)]
fn read_being(rest: &mut Cursor, body: &mut Body) -> Result<()> {
    const TOO_HIGH: &str = "a need or a cooldown is too high";
    let (machine, mut fields) = (body.machine, Cursor(rest.array::<BEING_BYTES>()?));
    let times = fields.array()?;
    body.head.flags = take!(fields, u32);
    body.head.rng_counter = take!(fields, u32);
    body.head.threshold_seed = take!(fields, u32);
    body.set_track(read_track(times, fields.array()?, machine, 0, body.now)?);
    for (index, need) in machine.needs.iter().enumerate() {
        let level = if is_wide(need) { take!(rest, i64) } else { take!(rest, u32).into() };
        ensure((0..=need.cap).contains(&level), TOO_HIGH)?;
        body.set_level(index, level);
    }
    for (left, timer) in body.timers().iter_mut().zip(&machine.timers) {
        *left = take!(rest, u32);
        ensure(*left <= timer.ticks, TOO_HIGH)?;
    }
    if body.is_extended() {
        for (track, layer) in body.extension.layers.iter_mut().zip(1..) {
            *track = read_track(rest.array()?, rest.array()?, machine, layer, body.now)?;
        }
        for (index, effect) in machine.effects.iter().enumerate() {
            let it = ActiveEffect { left: take!(rest, u32), stacks: take!(rest, u32) };
            ensure(it.stacks <= effect.stacks && (it.left == 0) == (it.stacks == 0), IMPOSSIBLE)?;
            body.set_effect(index, it);
        }
        body.total_rates();
    }
    Ok(())
}

#[inline(always)]
fn read_track(
    times: &[u8; 16],
    states: &[u8; 8],
    machine: &Machine,
    layer: u8,
    now: u64,
) -> Result<Track> {
    let (mut times, mut states) = (Cursor(times), Cursor(states));
    let (age, left, goal_length) = (take!(times, u64), take!(times, u32), take!(times, u32));
    let (index, goal, cause) = (take!(states, u16), take!(states, u16), take!(states, u8));
    let bits @ [queued, by_reflex, woken] = *states.array()?;
    ensure(age <= now + LAST_TICK, "a being is too old")?;
    let own = |index: u16| machine.states.get(usize::from(index)).filter(|it| it.layer == layer);
    let state = own(index).ok_or_else(|| damaged(IMPOSSIBLE))?;
    let ends = left != FOREVER;
    let is_possible = ((goal == NONE) & (queued == 0) | own(goal).is_some())
        & (ends & state.can_finish | !ends & state.open_ended())
        & (left != 0)
        & (goal_length != 0)
        & ((cause <= Cause::Woken as u8) | (cause == Cause::Blocked as u8))
        & (queued | by_reflex <= 1)
        & (woken <= u8::from(state.wakes_at.is_some()));
    ensure(is_possible, IMPOSSIBLE)?;

    let mut track = Track { left, ..Track::new(index) };
    track.set_age(age, now);
    track.set_goal(goal, goal_length, cause, false);
    TRACK_BITS.into_iter().zip(bits).for_each(|(bit, value)| track.set(bit, value != 0));
    Ok(track)
}

fn read_event(rest: &mut Cursor, world: &World) -> Result<Event> {
    let event = Event {
        tick: take!(rest, u64),
        being: take!(rest, u64),
        state: take!(rest, u16),
        previous: take!(rest, u16),
        cue: take!(rest, u16),
        kind: take!(rest, u8),
        cause: take!(rest, u8),
    };
    let (states, cues) = (world.catalog.state_names(), world.catalog.cue_names());
    let named = |id: u16, names: &[String]| usize::from(id) < names.len();
    let is_effect =
        (EventKind::EffectStarted as u8..=EventKind::EffectEnded as u8).contains(&event.kind);
    let possible = event.tick <= world.tick
        && named(event.state, states)
        && (event.previous == NONE || named(event.previous, states))
        && (event.cue == NONE || named(event.cue, cues))
        && (event.kind <= EventKind::Need as u8 || is_effect)
        && (event.cause == NO_CAUSE || event.cause <= Cause::Removed as u8);
    ensure(possible, "an event is impossible").map(|()| event)
}
