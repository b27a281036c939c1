//! The rules, for one being at a time. They define the behaviour that [`crate::simd`] must match.
//!
//! [`Body`] is a being at one tick, with the basic changes that can be made to it. [`resolve`]
//! decides a proposal, [`step`] runs a tick, and [`alarm`] says which tick must be run next. They
//! work on one state machine at a time, and [`extended`] adds layers, effects and wide needs.

pub(crate) mod alarm;
pub(crate) mod extended;
pub(crate) mod resolve;
pub(crate) mod step;
mod urgency;
pub(crate) mod verdict;

use std::hint::select_unpredictable as select;

use crate::event::{Cause, Event, EventKind};
use crate::random::draw;
use crate::records::{BeingId, Head, Record, Track, packed};
use crate::rules::extended::Extension;
use crate::units::{FOREVER, NONE, count_down};
use crate::vessel::condition::{Facts, Levels};
use crate::vessel::counters::Quad;
use crate::vessel::{Machine, State};

/// What the compiler may assume about a body's vessel.
pub(crate) type Kind = u8;
/// The code for extended vessels is left out.
pub(crate) const PLAIN: Kind = 0;
/// It is extended, with up to four needs and eight countdowns, so their loops are left out.
pub(crate) const COMPACT: Kind = 1;
pub(crate) const ANY: Kind = 2;

/// One being at one tick: its record, brought up to date, and its vessel's tables.
pub(crate) struct Body<'a, const KIND: Kind = ANY> {
    pub id: BeingId,
    pub now: u64,
    /// Its track is that of the layer in focus, which is the base between calls.
    pub head: &'a mut Head,
    /// A plain vessel's counters, or an extended one's countdowns.
    pub values: &'a mut [u32],
    pub extension: Extension<'a>,
    pub machine: &'a Machine,
    /// The table row of the state in focus.
    pub state: &'a State,
}

impl State {
    /// Ticks from this age until the lock is next open, ignoring the state's end.
    #[inline(always)]
    pub fn lock_wait(&self, age: u64) -> u32 {
        if self.lock_loop != 0 {
            let period = u64::from(self.lock_loop);
            return match age {
                0 => self.lock_loop,
                _ => ((period - age % period) % period) as u32,
            };
        }
        select(self.lock == FOREVER, FOREVER, u64::from(self.lock).saturating_sub(age) as u32)
    }

    /// Ticks from this age until a cancel window is open for the route to `target`, or `FOREVER`.
    #[inline(always)]
    fn window_wait(&self, age: u64, target: u16) -> u32 {
        let (step, mut wait) = (self.hop(target).step, FOREVER);
        for it in &self.cancels {
            let is_ahead = (it.targets.has(target) | it.targets.has(step)) & (age <= it.closes);
            let opens_in = u64::from(it.opens).saturating_sub(age) as u32;
            wait = wait.min(select(is_ahead, opens_in, FOREVER));
        }
        wait
    }
}

impl<'a, const KIND: Kind> Body<'a, KIND> {
    /// Brings the record up to date at `now`. The being's visible state doesn't change.
    #[inline(always)]
    pub fn open(id: BeingId, record: Record<'a>, machine: &'a Machine, now: u64) -> Self {
        let lag = record.0.lag(now);
        let mut body = Self::as_stored(id, record, machine, now);
        body.catch_up(lag.into());
        body
    }

    /// A body whose record is still as of the tick at which it was synced.
    #[inline(always)]
    pub fn as_stored(id: BeingId, record: Record<'a>, machine: &'a Machine, now: u64) -> Self {
        let (head, words) = record;
        let (extension, values) = match Self::extends(machine) {
            true => Extension::split::<KIND>(words, machine),
            false => (Extension::default(), words),
        };
        let state = machine.state(head.track.state());
        Self { id, now, head, values, extension, machine, state }
    }

    /// Clears a record but for its identity, flags and draws. Each layer is in its initial state,
    /// which hasn't been started. Once it is filled in, call [`Self::total_rates`].
    #[inline(always)]
    pub fn blank(id: BeingId, (head, words): Record<'a>, machine: &'a Machine, now: u64) -> Self {
        words.fill(0);
        (head.track, head.synced) = (Track::new(machine.layers[0].initial), now as u32);
        let body = Self::as_stored(id, (head, words), machine, now);
        if body.is_extended() {
            for (track, layer) in body.extension.layers.iter_mut().zip(&machine.layers[1..]) {
                *track = Track::new(layer.initial);
            }
            body.values[..machine.effects.len()].fill(FOREVER);
        }
        body
    }

    /// Puts the layer in focus in a state of its own, with no entry.
    #[inline(always)]
    pub fn set_track(&mut self, track: Track) {
        (self.head.track, self.state) = (track, self.machine.state(track.state()));
    }

    /// Runs the needs and countdowns on by `ticks`, which takes them to `now`.
    #[inline(always)]
    pub fn catch_up(&mut self, ticks: u64) {
        let lag = ticks.min(u32::MAX.into()) as u32;
        if self.is_extended() {
            self.catch_up_extension(ticks, lag);
        } else {
            self.state.quads.update(self.values, |quad, four| quad.after(four, lag));
        }
        self.head.track.left = count_down(self.head.track.left, lag);
        self.head.synced = self.now as u32;
    }

    #[inline(always)]
    pub fn is_extended(&self) -> bool {
        Self::extends(self.machine)
    }

    #[inline(always)]
    fn extends(machine: &Machine) -> bool {
        KIND == COMPACT || KIND == ANY && machine.layout.is_extended
    }

    #[inline(always)]
    pub fn elapsed(&self) -> u64 {
        self.head.track.age(self.now)
    }

    /// The flags and effects in force. The `holds` of the state in focus count unless it is `over`.
    #[inline(always)]
    pub fn flags(&self, over: bool) -> u64 {
        if self.is_extended() {
            return self.combined_flags(over);
        }
        let flags = self.head.flags.into();
        select(over, flags, self.state.holds.apply_to(flags))
    }

    #[inline(always)]
    pub fn facts(&self, over: bool) -> Facts<'_> {
        let levels = match self.is_extended() {
            true => Levels::Wide(self.extension.needs),
            false => Levels::Narrow(self.values),
        };
        let (flags, threshold_seed) = (self.flags(over), self.head.threshold_seed);
        Facts { flags, threshold_seed, levels, counters: &self.state.counters }
    }

    /// A need, as stored.
    #[inline(always)]
    pub fn level(&self, need: usize) -> i64 {
        match self.is_extended() {
            true => self.extension.needs[need / 4].levels[need % 4] as i64,
            false => self.values[need].into(),
        }
    }

    /// Stores a need, clamped to its range.
    #[inline(always)]
    pub fn set_level(&mut self, need: usize, level: i64) {
        let level = level.clamp(0, self.machine.needs[need].cap);
        match self.is_extended() {
            true => self.extension.needs[need / 4].levels[need % 4] = level as f64,
            false => self.values[need] = level as u32,
        }
    }

    /// The ticks left of each of the vessel's timers.
    #[inline(always)]
    pub fn timers(&mut self) -> &mut [u32] {
        &mut self.values[self.machine.layout.first_timer..][..self.machine.timers.len()]
    }

    /// Ticks until the cooldown of `state` is over.
    #[inline(always)]
    pub fn cooldown(&self, state: &State) -> u32 {
        let counter = usize::from(state.cooldown_counter);
        self.values.get(counter).copied().unwrap_or(0)
    }

    /// Ticks from this age until the lock of `state` is open for the route to `target`.
    #[inline(always)]
    pub fn wait_for(&self, state: &State, age: u64, target: u16) -> u32 {
        match self.is_extended() {
            true => state.lock_wait(age).min(state.window_wait(age, target)),
            false => state.lock_wait(age),
        }
    }

    /// Ticks until a track's queued goal is next tried, or `FOREVER`. Only a reload leaves one
    /// queued at an open lock, and the next tick takes it.
    #[inline(always)]
    pub fn goal_wait(&self, track: &Track, state: &State) -> u32 {
        let wait = self.wait_for(state, track.age(self.now) + 1, track.goal());
        wait.saturating_add(1).min(track.left)
    }

    #[inline(always)]
    pub fn event(&self, kind: EventKind, state: u16) -> Event {
        Event::new(self.now, self.id, kind, state)
    }

    /// An entry or a dropped goal of the layer in focus.
    #[inline(always)]
    pub fn layer_event(&self, kind: EventKind, state: u16, cause: u8) -> Event {
        let cue = if KIND != PLAIN { self.state.layer_name } else { NONE };
        Event { cue, cause, ..self.event(kind, state) }
    }

    /// Enters a state afresh. `duration` applies if the state takes one.
    #[inline(always)]
    pub fn enter(&mut self, index: u16, duration: u32, cause: u8, events: &mut Vec<Event>) {
        if self.is_extended() {
            return self.enter_extended(index, duration, cause, events);
        }
        self.begin(index, self.state.id, duration, cause, events);
        if self.state.urgent_by_entry {
            self.machine.add_and_report(self.state, self.values, (self.now, self.id), events);
        } else {
            self.state.quads.update(self.values, Quad::on_entry);
        }
    }

    /// Starts the state that the track has been set to, after one whose id is `previous`. Only the
    /// caller knows which needs were urgent before, so it must call [`Self::report_urgent`].
    #[inline(always)]
    pub fn start(&mut self, previous: u16, duration: u32, cause: Cause, events: &mut Vec<Event>) {
        self.begin(self.head.track.state(), previous, duration, cause as u8, events);
        if self.is_extended() {
            self.change_extension(self.state, cause as u8);
            self.apply_own_effects(events);
        } else {
            self.state.quads.update(self.values, Quad::on_entry);
        }
    }

    /// All of an entry but its effect on the needs and timers.
    #[inline(always)]
    fn begin(
        &mut self,
        index: u16,
        previous: u16,
        duration: u32,
        cause: u8,
        events: &mut Vec<Event>,
    ) {
        let (state, track) = (self.machine.state(index), &mut self.head.track);
        track.left = select(state.takes_duration, duration, state.length);
        if state.length_spread != 0 {
            track.left += draw(&mut self.head.rng_counter, state.length_spread.into()) as u32;
        }
        track.set_state(index);
        track.set_age(0, self.now);
        track.set(packed::BY_REFLEX, cause == Cause::Reflex as u8);
        track.set(packed::WOKEN, false);
        self.state = state;
        events.push(Event { previous, ..self.layer_event(EventKind::Entered, state.id, cause) });
    }

    #[inline(always)]
    pub fn set_goal(&mut self, goal: u16, duration: u32, cause: u8, queued: bool) {
        let length = select(self.machine.state(goal).takes_duration, duration, FOREVER);
        self.head.track.set_goal(goal, length, cause, queued);
    }

    /// Drops the goal, if there is one, and emits an event with the cause.
    #[inline(always)]
    pub fn drop_goal(&mut self, cause: Cause, events: &mut Vec<Event>) {
        if self.head.track.goal() != NONE {
            let goal = self.machine.state(self.head.track.goal());
            events.push(self.layer_event(EventKind::Dropped, goal.id, cause as u8));
            self.head.track.clear_goal();
        }
    }

    /// Draws the reflex thresholds anew.
    #[inline(always)]
    pub fn redraw_thresholds(&mut self) {
        self.head.threshold_seed = draw(&mut self.head.rng_counter, u32::MAX.into()) as u32;
    }
}
