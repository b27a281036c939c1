//! A scene's tick: the bodies first, then arrivals and timers, the memory's answers and the minds.

use enliven_core::{Event, EventKind};

use crate::host::{Engine, Host, Refusal, Request, Result};
use crate::records::{Being, Id, Mind, Timer, Who, Why};
use crate::timers::Owner;

/// Dealing with events makes proposals, and so more events. Those left come at the next tick.
const MOST_ROUNDS: usize = 8;
const NO_LAYER: u16 = u16::MAX;
/// Python's words for the causes of events.
const CAUSES: [&str; 15] = [
    "spawned",
    "forced",
    "proposal",
    "reflex",
    "finished",
    "woken",
    "reloaded",
    "superseded",
    "precondition",
    "not_allowed",
    "cooldown",
    "wrong_state",
    "blocked",
    "interrupted",
    "removed",
];

impl<H: Host> Engine<H> {
    /// Has the host define the world's new and reloaded vessels.
    #[inline]
    pub fn refit(&mut self) -> Result<()> {
        let revision = self.world.catalog().revision();
        if self.revision != revision {
            self.ask::<()>(Request::Refit {})?;
            self.revision = revision;
        }
        Ok(())
    }

    /// One tick of a scene that has been settled.
    pub fn tick(&mut self) -> Result<()> {
        self.world.advance(1, true, || false)?;
        let now = self.now();
        self.space.beings.advance(now);
        self.renew_path_budget();
        self.take_body_events()?;
        let mut is_busy = !self.reports.is_empty();
        let mut reports: Vec<_> = self.reports.iter().map(|(&who, it)| (it.0, who)).collect();
        reports.sort_unstable();
        for (_, who) in reports {
            if let Some((_, has_arrived)) =
                self.reports.remove(&who).filter(|_| self.beings[who].is_present)
            {
                self.on_report(who, has_arrived);
            }
        }
        is_busy |= self.fire_timers(now);
        if !self.queries.is_empty() {
            is_busy = true;
            self.tell(Request::Answer {});
        }
        if is_busy {
            self.settle()?;
        }
        if !self.due.is_empty() {
            self.ask_minds();
            self.settle()?;
        }
        self.tidy();
        self.sweep_if_due();
        Ok(())
    }

    /// Deals with what the bodies have done since the clock last moved. Returns whether that was
    /// anything.
    #[inline]
    pub fn settle(&mut self) -> Result<bool> {
        self.refit()?;
        let mut was_busy = self.take_body_events()?;
        // Only a damaged save has one that no event tells of.
        while let Some((_, who)) = self.displaced.pop_first() {
            self.dismiss(who);
        }
        while std::mem::take(&mut self.reloaded) {
            let mut runs = self.runs.select(|_| true);
            runs.sort_unstable_by_key(|&it| self.runs[it].number);
            runs.into_iter().for_each(|it| self.on_reload(it));
            self.take_body_events()?;
            was_busy = true;
        }
        self.tidy();
        Ok(was_busy)
    }

    /// Returns whether there were any.
    fn take_body_events(&mut self) -> Result<bool> {
        for round in 0..MOST_ROUNDS {
            let events = self.world.take_events();
            if events.is_empty() {
                return Ok(round > 0);
            }
            let is_any_ours =
                !self.displaced.is_empty() || events.iter().any(|it| self.in_slot(it).is_some());
            if !is_any_ours && self.log.bodies.is_empty() {
                self.log.bodies = events;
                break;
            }
            self.log.bodies.extend_from_slice(&events);
            if !is_any_ours {
                break;
            }
            self.refit()?;
            for (place, event) in events.iter().enumerate() {
                self.prefetch_for_events(&events[place..]);
                if let Some(who) = self.by_id(event.being) {
                    self.on_event(who, event);
                    self.tidy();
                }
            }
        }
        Ok(true)
    }

    #[inline(always)]
    fn on_event(&mut self, who: Who, event: &Event) {
        let is = |kind: EventKind| event.kind == kind as u8;
        if is(EventKind::Despawned) {
            return self.dismiss(who);
        }
        if !self.has_body(who) {
            return;
        }
        if is(EventKind::Entered) || is(EventKind::Dropped) {
            let cause = CAUSES.get(usize::from(event.cause)).copied().unwrap_or("");
            if event.cue == NO_LAYER {
                self.on_body(who, cause);
                if is(EventKind::Entered) {
                    let done = self.on_entry(who, cause);
                    self.guard(done, "a scene's callback");
                }
            } else if let Some(state) = self.vessel(who).state(enliven_core::StateId(event.state)) {
                self.on_layer(who, state.layer.max(1), cause);
            }
        } else if is(EventKind::Cue) {
            self.on_cue(who, event.state, event.cue, event.tick as i64);
        } else if is(EventKind::Need) {
            self.prompt(who, Why::Need);
        } else if let Some(effect) = self.world.catalog().cue_names().get(usize::from(event.cue))
            && self.vessel(who).slowing.iter().any(|it| it == effect)
        {
            self.on_speed(who);
        }
    }

    #[inline(always)]
    fn on_entry(&mut self, who: Who, cause: &str) -> Result<()> {
        let Some((is_dead, is_quiet)) = self.state(who).map(|it| (it.is_final, it.is_quiet)) else {
            return Ok(());
        };
        let was_dead = self.beings[who].is_dead;
        if is_dead != was_dead {
            self.beings[who].is_dead = is_dead;
            self.regroup(who);
        }
        if is_dead && !was_dead {
            self.let_go(who, Refusal::fixed("dead", "It has died."));
            self.announce_death(who)?;
        } else if is_quiet {
            self.part(who)?;
        }
        if cause == "reflex" {
            self.prompt(who, Why::Reflex);
        } else if cause == "woken" || was_dead {
            self.prompt(who, Why::Noticed);
        } else if !self.beings[who].why.is_empty() {
            self.make_due(who);
        }
        Ok(())
    }

    /// Ends all that it is doing, and drops what it carries.
    fn let_go(&mut self, who: Who, why: Refusal) {
        for run in self.beings[who].runs.clone() {
            self.interrupt(run, why.clone());
        }
        let parted = self.part(who);
        self.guard(parted, "a scene's callback");
        if self.beings[who].mind == Mind::Controller {
            self.tell(Request::Halt { being: self.name_of(who) });
        }
        for thing in self.beings[who].carried.clone() {
            if self.things[thing].holder == Some(who) {
                let dropped = self.position(Id::Being(who)).and_then(|it| self.put_down(thing, it));
                self.guard(dropped, "a scene's callback");
            }
        }
    }

    /// Takes a being whose body has gone out of the scene. Its name and its notes stay.
    fn dismiss(&mut self, who: Who) {
        self.let_go(who, Refusal::fixed("despawned", "It has left the scene."));
        // The game's space wouldn't take these.
        self.beings[who].carried.clone().into_iter().for_each(|it| self.destroy(it, None));
        self.set_mind_to(who, Mind::None);
        self.lose(Id::Being(who), false, None);
        self.vanish(who);
        self.leave_doors(who);
        self.remove_from_space(Id::Being(who));
        self.drop_memories(who, None);
        self.reports.remove(&who);
        let old = std::mem::take(&mut self.beings[who]);
        if let Some(place) =
            old.is_due.then(|| self.due.iter().rposition(|&it| it == who)).flatten()
        {
            self.due.remove(place);
        }
        self.displaced.remove(&old.id);
        if let Some(entry) = self.by_slot.get_mut(old.body().slot()).filter(|it| **it == Some(who))
        {
            *entry = None;
        }
        let Being { name, is_player, is_abroad, watchers, mut notes, .. } = old;
        notes.retain(|it| !it.key.is_empty());
        self.beings[who] =
            Being { name: name.clone(), is_player, is_abroad, watchers, notes, ..Being::default() };
        self.names.beings -= 1;
        self.log.watched.departures += 1;
        self.tell(Request::Dismissed { being: name });
    }

    /// Returns whether any were due.
    fn fire_timers(&mut self, now: i64) -> bool {
        let (entries, mut later, mut any) = (self.timers.take(now), Vec::new(), false);
        for (place, &(owner, order)) in entries.iter().enumerate() {
            self.prefetch_for_timers(&entries[place..]);
            let timer = self.timer(owner);
            if timer.order != order {
                continue;
            }
            if timer.tick > now {
                later.push((owner, order));
                continue;
            }
            (*self.timer_mut(owner), any) = (Timer::default(), true);
            self.on_timer(owner);
            self.tidy();
        }
        self.timers.put_back(now, later);
        any
    }

    #[inline(always)]
    fn on_timer(&mut self, owner: Owner) {
        let done = match owner {
            Owner::Talk(talk) => self.on_talk_timer(talk),
            Owner::Menace(who) => self.alarm(who),
            Owner::Look(who) => self.look_around(who),
            Owner::Quiet(who) => return self.ask_about_sightings(who),
            Owner::Wake(who) => self.wake(who),
            Owner::Schedule(who) => self.on_schedule_timer(who),
            Owner::Run(run) => {
                if self.is_running(run) && self.has_body(self.runs[run].actor) {
                    self.on_run_timer(run);
                }
                return;
            }
            Owner::Idle(who) => {
                let being = &self.beings[who];
                if being.why.has(Why::Set) {
                    self.make_due(who);
                } else if being.run.is_none_or(|it| self.runs[it].is_endless) {
                    let why = if being.refusals > 0 { Why::Refused } else { Why::Idle };
                    self.prompt(who, why);
                } else {
                    self.remind(who);
                }
                return;
            }
        };
        self.guard(done, "a scene's callback");
    }

    fn ask_minds(&mut self) {
        // To grow as they start would copy a large scene's runs in the middle of a later tick.
        let minds: usize = self.tables.iter().map(|it| it.1).sum();
        self.runs.make_room((minds + minds / 16).next_power_of_two());
        let due = std::mem::take(&mut self.due);
        due.iter().for_each(|&it| self.beings[it].is_due = false);
        for (place, &who) in due.iter().enumerate() {
            self.prefetch_for_minds(&due[place..]);
            self.ask_mind(who);
            self.tidy();
        }
    }
}
