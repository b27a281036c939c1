//! The time of day, beings' schedules, and minds that have asked to be woken.

use std::sync::Arc;

use enliven_core::Column;
use serde::{Deserialize, Serialize};
use smallvec::SmallVec;
use smol_str::{SmolStr, format_smolstr};

use crate::host::{Engine, Host, Result, invalid, refused};
use crate::records::{Id, Mind, Outcome, Timer, Who, Why};
use crate::saving::loading::is_plain;
use crate::scene::Scene;
use crate::skills::routes::FARTHEST_SPOT;
use crate::timers::Owner;
use crate::value::{Point, Position, Value, is_coordinate};

const DAY: i64 = 86_400;
const MOST_ENTRIES: usize = 96;
/// How many schedules move on at each tick, when a multitude's change at the same hour.
const CHANGES_IN_A_TICK: usize = 512;
/// Metres within which one has arrived however it got there, and beyond which it has left again.
const ARRIVED: f64 = 1.5;
const STRAYED: f64 = 8.0;
const GO: &str = "moveTo";
const HOLD: &str = "act";
const NOT_YET: i64 = -1;
/// Seconds. A model that asks to be woken in a moment, each time, would be asked without end.
const SOONEST_WAKE: f64 = 5.0;
const DURATION: &str = "durationSec";
/// The arguments that name a being or a thing.
const NAMING: [&str; 4] = ["target", "targetId", "itemId", "from"];

/// How ticks become the game's seconds since the midnight before the scene began.
#[derive(Debug, Clone, Copy)]
pub struct Clock {
    pub start: i64,
    /// The ticks that 24 hours take, unless they take 24 hours.
    pub day: Option<i64>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Entry {
    /// Seconds since midnight.
    pub at: u32,
    /// Names or positions: where to be or, with several, where to go in turn.
    pub places: Vec<Value>,
    pub skill: Option<SmolStr>,
    pub arguments: Vec<(SmolStr, Value)>,
    /// The call isn't made again once it is done.
    pub once: bool,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Schedule {
    /// In order of time.
    pub entries: Arc<[Entry]>,
    /// For a copy of a layout: what ends its own places' names, and how far off its positions are.
    pub suffix: SmolStr,
    pub offset: Point,
    pub current: u8,
    /// Which of the entry's places is next, and whether it has got there.
    pub stop: u16,
    pub is_there: bool,
    /// The tick at which its mind last had a call to make, and that before which it doesn't call again.
    pub asked: i64,
    pub pause: i64,
    pub timer: Timer,
    /// What its next place was when it last looked, which spares looking the name up.
    #[serde(skip)]
    pub known: Option<Id>,
}

impl Schedule {
    pub fn is_sound(&self) -> bool {
        let is_entry_sound = |it: &Entry| {
            i64::from(it.at) < DAY
                && it.places.len() <= u16::MAX.into()
                && it.places.iter().all(|it| matches!(it, Value::Text(_) | Value::Position(_)))
                && it.arguments.iter().all(|it| is_plain(&it.1))
        };
        usize::from(self.current) < self.entries.len()
            && self.entries.len() <= MOST_ENTRIES
            && self.entries.iter().all(is_entry_sound)
            && self.entries.is_sorted_by(|a, b| a.at < b.at)
            && is_coordinate(self.offset.0)
            && is_coordinate(self.offset.1)
    }

    pub(crate) fn check(&self) -> Result<()> {
        match self.entries.is_empty() || self.is_sound() {
            true => Ok(()),
            false => Err(invalid(format!(
                "a schedule has at most {MOST_ENTRIES} entries, in order and at different times"
            ))),
        }
    }

    fn entry(&self) -> &Entry {
        &self.entries[usize::from(self.current)]
    }
}

/// A skill's place, and its arguments.
pub type Errand = (u16, SmallVec<[(SmolStr, Value); 2]>);

impl Scene {
    /// `start` is in seconds since midnight, and `day` in seconds of the scene.
    pub fn set_clock(&mut self, start: u32, day: Option<f64>) {
        let day = day.map(|it| ((it * self.rate()).round() as i64).max(1));
        self.clock = Clock { start: start.into(), day };
    }

    fn ticks_in_a_day(&self) -> i128 {
        self.clock.day.unwrap_or(DAY * self.rate() as i64).into()
    }

    fn game_second(&self) -> i128 {
        i128::from(self.clock.start)
            + i128::from(self.now()) * i128::from(DAY) / self.ticks_in_a_day()
    }

    pub(crate) fn second_of_day(&self) -> u32 {
        self.game_second().rem_euclid(DAY.into()) as u32
    }

    /// The next tick at which it is so many seconds after midnight.
    fn next_tick_at(&self, second: u32) -> i64 {
        let ahead = (i64::from(second) - i64::from(self.second_of_day()) - 1).rem_euclid(DAY) + 1;
        let seconds = self.game_second() + i128::from(ahead - self.clock.start);
        let tick = (seconds * self.ticks_in_a_day() + i128::from(DAY - 1)) / i128::from(DAY);
        tick.clamp((self.now() + 1).into(), 1 << 62) as i64
    }

    #[inline(always)]
    pub fn schedule(&self, who: Who) -> Option<&Schedule> {
        self.beings[who].rarities.as_ref()?.schedule.as_deref()
    }

    fn schedule_mut(&mut self, who: Who) -> Option<&mut Schedule> {
        self.beings[who].rarities.as_mut()?.schedule.as_deref_mut()
    }

    /// One with no entries takes away the one that it has.
    pub fn set_schedule(&mut self, who: Who, schedule: Schedule) -> Result<()> {
        schedule.check()?;
        let schedule =
            Some(Schedule { asked: NOT_YET, ..schedule }).filter(|it| !it.entries.is_empty());
        if schedule.is_some() || self.schedule(who).is_some() {
            self.beings[who].rarities_mut().schedule = schedule.map(Box::new);
            self.follow_clock(who);
            self.prompt(who, Why::Time);
        }
        Ok(())
    }

    /// After a change of the clock, for every being.
    pub fn follow_new_clock(&mut self) {
        for who in self.all_beings(false) {
            self.renew_wake(who);
            if self.follow_clock(who) {
                self.prompt(who, Why::Time);
            }
        }
    }

    /// Sets the timer for its schedule's next entry. Returns whether the current one is new.
    pub(crate) fn follow_clock(&mut self, who: Who) -> bool {
        let second = self.second_of_day();
        let Some(it) = self.schedule_mut(who) else { return false };
        let (next, count) = (it.entries.partition_point(|it| it.at <= second), it.entries.len());
        let (current, at) = (((next + count - 1) % count) as u8, it.entries[next % count].at);
        let is_new = std::mem::replace(&mut it.current, current) != current;
        if is_new {
            (it.stop, it.is_there, it.pause, it.asked) = (0, false, 0, NOT_YET);
        }
        let place = self.beings[who].body().slot() % self.names.beings.next_power_of_two();
        let tick = self.next_tick_at(at) + (place / CHANGES_IN_A_TICK) as i64;
        self.set_timer(Owner::Schedule(who), tick);
        is_new
    }

    pub(crate) fn on_schedule_timer(&mut self, who: Who) -> Result<()> {
        self.follow_clock(who);
        self.schedule_mut(who).into_iter().for_each(|it| it.pause = 0);
        self.wake(who)
    }

    /// Has its mind asked, even if it is asleep.
    pub(crate) fn wake(&mut self, who: Who) -> Result<()> {
        if self.is_asleep(who) && !self.beings[who].is_dead {
            self.world.stimulate(&[self.beings[who].body()], Column(&[1.0]))?;
        }
        self.prompt(who, Why::Time);
        Ok(())
    }

    /// In place of any other time that it has asked for. `None` asks for none.
    pub fn wake_at(&mut self, who: Who, second: Option<u32>) {
        match second {
            Some(it) => {
                self.beings[who].rarities_mut().wake_second = it;
                self.set_timer(Owner::Wake(who), self.next_tick_at(it % DAY as u32));
            }
            None => *self.timer_mut(Owner::Wake(who)) = Timer::default(),
        }
    }

    /// Keeps the time of day that it has asked for, under a clock that may be another.
    pub(crate) fn renew_wake(&mut self, who: Who) {
        if let Some(it) = self.beings[who].rarities.as_ref().filter(|it| it.wake.order != 0) {
            self.wake_at(who, Some(it.wake_second));
        }
    }

    /// For a time such as `06:30`.
    pub(crate) fn wake_at_time(&mut self, who: Who, time: &str) -> Result<()> {
        let parts = time.trim().split_once(':').filter(|it| it.1.len() == 2);
        match parts.map(|(hours, minutes)| (hours.parse::<u32>(), minutes.parse::<u32>())) {
            Some((Ok(hours @ ..24), Ok(minutes @ ..60)) | (Ok(hours @ 24), Ok(minutes @ 0))) => {
                self.wake_at(who, Some(60 * (60 * hours + minutes)));
                let soonest = self.after(SOONEST_WAKE);
                if self.beings[who].mind == Mind::Controller
                    && self.timer(Owner::Wake(who)).tick < soonest
                {
                    self.set_timer(Owner::Wake(who), soonest);
                }
                Ok(())
            }
            _ => Err(refused("bad_arguments", "Give a time of day such as 06:30 or 22:00.")),
        }
    }

    /// A name or a position of the layout, as it is in the being's own copy.
    fn own(&self, schedule: &Schedule, value: &Value) -> Value {
        match value {
            Value::Position(at) => {
                let (x, y) = schedule.offset;
                Value::Position(Box::new(at.moved_to((at.x + x, at.y + y))))
            }
            Value::Text(name) => {
                let is_it = |&it: &Id| {
                    self.is_present(it)
                        && self.name(it).strip_suffix(schedule.suffix.as_str()) == Some(name)
                };
                if let Some(known) = schedule.known.filter(is_it) {
                    return known.into();
                }
                let copy = (!schedule.suffix.is_empty())
                    .then(|| self.find(&format_smolstr!("{name}{}", schedule.suffix)));
                copy.flatten()
                    .or_else(|| self.find(name))
                    .map_or_else(|| value.clone(), Value::from)
            }
            _ => value.clone(),
        }
    }

    fn next_place(&self, schedule: &Schedule) -> Option<Value> {
        Some(self.own(schedule, schedule.entry().places.get(usize::from(schedule.stop))?))
    }

    pub(crate) fn is_on_its_way_round(&self, who: Who) -> bool {
        self.schedule(who).is_some_and(|it| it.entry().places.len() > 1 && !it.is_there)
    }

    /// Its call has been refused. If that was to go to a place of its round, it goes to the next.
    #[cold]
    pub(crate) fn leave_out_place(&mut self, who: Who) {
        let skill = self.beings[who].last_skill.and_then(|it| self.skills.get(usize::from(it)));
        if self.is_on_its_way_round(who)
            && skill.is_some_and(|it| it.name == GO)
            && let Some(it) = self.schedule_mut(who)
        {
            it.stop = ((usize::from(it.stop) + 1) % it.entry().places.len()) as u16;
        }
    }

    /// The call that its schedule asks for now, if any.
    pub(crate) fn errand(&self, who: Who) -> Option<Errand> {
        let schedule = self.schedule(who).filter(|it| self.now() >= it.pause)?;
        let skill_named = |name: &str| self.skills.iter().position(|it| it.name == name);
        if let Some(place) = (!schedule.is_there).then(|| self.next_place(schedule)).flatten() {
            let arguments = smallvec::smallvec![(SmolStr::new_inline("target"), place)];
            return Some((skill_named(GO)? as u16, arguments));
        }
        let entry = schedule.entry();
        let skill = skill_named(entry.skill.as_ref()?)?;
        let argument = |(name, value): &(SmolStr, Value)| {
            let is_place = NAMING.contains(&name.as_str()) || matches!(value, Value::Position(_));
            let value = if is_place { self.own(schedule, value) } else { value.clone() };
            // What a being carries has a made-up name, so a schedule can only give its kind.
            let carried = match &value {
                Value::Text(kind) if name == "targetId" => {
                    self.beings[who].carried.iter().find(|&&it| self.kind(it).name == *kind)
                }
                _ => None,
            };
            (name.clone(), carried.map_or(value, |&it| Id::Thing(it).into()))
        };
        let mut arguments: SmallVec<_> = entry.arguments.iter().map(argument).collect();
        let lasts = entry.places.len() < 2
            && self.skills[skill].parameters.iter().any(|it| it.name == DURATION)
            && entry.arguments.iter().all(|it| it.0 != DURATION);
        if lasts {
            let seconds = (schedule.timer.tick - self.now()).max(1) as f64 / self.rate();
            arguments.push((SmolStr::new_inline(DURATION), Value::Number(seconds.min(86_400.0))));
        }
        Some((skill as u16, arguments))
    }
}

impl<H: Host> Engine<H> {
    /// Notes how far it has got with its schedule. Call it before its mind is asked.
    pub(crate) fn review_schedule(&mut self, who: Who) -> Result<()> {
        let Some(schedule) = self.schedule(who) else { return Ok(()) };
        let (being, now, entry) = (&self.beings[who], self.now(), schedule.entry());
        let ended = being.last_skill.filter(|_| being.why.has(Why::SkillEnded));
        let ended = ended.and_then(|it| self.skills.get(usize::from(it))).map(|it| &it.name);
        let is_done = being.last.as_ref().is_none_or(|it| matches!(it.outcome, Outcome::Done(_)));
        let has_failed =
            being.last.as_ref().is_some_and(|it| matches!(it.outcome, Outcome::Failed(_)));
        // What ends just as an entry begins belongs to the entry before.
        let ended = ended.filter(|_| schedule.asked != NOT_YET);
        let (was_called, has_gone) =
            (ended.is_some() && ended == entry.skill.as_ref(), ended.is_some_and(|it| it == GO));
        let has_called = was_called && (schedule.is_there || entry.places.is_empty());
        // A role is held on the spot, so it goes back there after anything else.
        let was_away = ended.is_some() && !was_called && entry.skill.as_deref() == Some(HOLD);
        let reach = match schedule.is_there {
            _ if has_gone && is_done => FARTHEST_SPOT + 0.01,
            true if !was_away => STRAYED,
            _ => ARRIVED,
        };
        let is_quick = now.saturating_sub(schedule.asked) as f64 <= self.rate() / 2.0;
        let is_deciding = being.run.is_none() || being.why.has(Why::SkillEnded);
        let asked = if is_deciding || schedule.asked == NOT_YET { now } else { schedule.asked };
        let (is_over, has_moved) =
            (has_called && entry.once && is_done, now > schedule.asked.saturating_add(1));
        let mut pause = schedule.pause;
        let is_round = entry.places.len() > 1;
        let (stops, has_call) = (entry.places.len() as u16, entry.skill.is_some());
        let mut stop = schedule.stop;
        let place = self.next_place(schedule);
        let known = place.as_ref().and_then(Value::id).or(schedule.known);
        let mut is_there = match place {
            Some(Value::Position(at)) => self.is_by(who, *at, reach)?,
            Some(place) => match place.id() {
                Some(id) => {
                    let at = self.position(id)?;
                    self.is_by(who, at, reach)?
                }
                None => false,
            },
            None => false,
        };
        // A round leaves out a place that can't be reached.
        let moves_on =
            is_round && (is_there && (has_called || !has_call) || has_gone && has_failed);
        // Otherwise a call that takes no time would be made at every tick.
        if is_over && !is_round {
            pause = i64::MAX;
        } else if has_called && is_quick && !is_round
            || has_gone && !has_called && if is_round { is_quick } else { !has_moved && !is_there }
        {
            pause = self.after(self.rules.idle);
        }
        if moves_on {
            (stop, is_there) = ((stop + 1) % stops, false);
        }
        if let Some(it) = self.schedule_mut(who) {
            (it.stop, it.is_there, it.pause, it.asked) = (stop, is_there, pause, asked);
            it.known = known;
        }
        Ok(())
    }

    fn is_by(&mut self, who: Who, place: Position, reach: f64) -> Result<bool> {
        let here = self.position(Id::Being(who))?;
        Ok(here.distance(place) <= reach
            && self.map().is_none_or(|it| it.sees(here.point(), place.point())))
    }
}
