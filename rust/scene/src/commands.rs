//! What the game does to a scene. The host settles the scene first, unless it is in a request.

use enliven_core::{BeingId, Column};
use foldhash::HashSet;
use serde::Deserialize;
use smol_str::{SmolStr, format_smolstr};

use crate::host::{Engine, Host, Refusal, Result, invalid};
use crate::memory::Gist;
use crate::random::fraction;
use crate::records::{
    Concerns, Happening, HappeningKind, Id, Mind, Property, ThingId, Timer, Who, Why,
};
use crate::scene::Scene;
use crate::schedule::Schedule;
use crate::timers::Owner;
use crate::value::{Point, Position};

/// How many beings that are given table minds together begin at each tick.
const STARTS_IN_A_TICK: usize = 4096;

/// What many beings or things of a batch have in common.
#[derive(Debug, Clone, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Template {
    Thing {
        kind: SmolStr,
        #[serde(default)]
        property: Property,
        #[serde(default)]
        original: Option<Original>,
    },
    Being {
        vessel: u16,
        player: bool,
        menace: bool,
        table: Option<u16>,
        /// For each need that doesn't start as the vessel says: its place in the vessel, its name,
        /// and the range from which it is drawn.
        needs: Vec<(i64, SmolStr, f64, f64)>,
        #[serde(default)]
        faction: Option<SmolStr>,
        #[serde(default)]
        schedule: Schedule,
        #[serde(default)]
        original: Option<Original>,
    },
}

/// A name and a position in a layout. What a copy's name has beyond it also ends the names of the
/// copy's owner and places.
pub type Original = (SmolStr, Point);

fn suffix<'a>(name: &'a str, original: &Option<Original>) -> &'a str {
    original.as_ref().and_then(|it| name.strip_prefix(it.0.as_str())).unwrap_or_default()
}

/// One of a batch: its template's place, its name and its position.
pub type Spawn = (usize, SmolStr, Position);

impl Scene {
    /// Makes a record that has its id present. The caller must put it in the space.
    pub(crate) fn enrol(&mut self, who: Who) {
        let body = self.beings[who].body();
        self.names.beings += 1;
        let Some((vessel, _)) = self.world.numbers_of(body) else {
            self.displaced.insert(body.0, who);
            return;
        };
        self.beings[who].vessel = vessel;
        self.by_slot.resize(self.by_slot.len().max(body.slot() + 1), None);
        if let Some(last) = self.by_slot[body.slot()].replace(who) {
            self.displaced.insert(self.beings[last].id, last);
        }
    }

    /// It is first asked at the next tick.
    pub fn set_mind(&mut self, who: Who, mind: Mind) -> Result<()> {
        self.attach_mind(who, mind)?;
        if mind != Mind::None && !self.beings[who].is_marked {
            // It was only taken for one.
            self.set_player(who, false);
        }
        let being = &mut self.beings[who];
        (being.why, being.refusals, being.idle) = (Default::default(), 0, Timer::default());
        match mind {
            Mind::Table(_) if self.due.len() >= STARTS_IN_A_TICK => self.start_later(who),
            _ => self.prompt(who, Why::Set),
        }
        Ok(())
    }

    /// A multitude that began together would stall the first tick, and its menaces one each second.
    fn start_later(&mut self, who: Who) {
        let place = self.beings[who].body().slot() % self.names.beings.next_power_of_two();
        self.beings[who].why.add(Why::Set);
        self.set_timer(Owner::Idle(who), self.now() + 1 + (place / STARTS_IN_A_TICK) as i64);
        if self.beings[who].is_menace {
            self.set_timer_after(Owner::Menace(who), fraction(self.decision_seed(who)));
        }
    }

    /// The game says that a being has arrived, or can't. It waits for the tick, unless the being is
    /// sent somewhere else first.
    pub fn report_arrival(&mut self, who: Who, has_arrived: bool) {
        if self.is_hosted() && self.beings[who].run.is_some_and(|it| self.runs[it].aim.is_some()) {
            let key = self.next_key();
            self.reports.entry(who).or_insert((key, has_arrived)).1 = has_arrived;
        }
    }

    pub fn set_signpost(&mut self, thing: ThingId, is_signpost: bool) {
        self.things[thing].is_signpost = is_signpost;
    }

    /// Drops what a being has noticed, but for the happenings at those places.
    pub fn keep_happenings(&mut self, who: Who, places: &[usize]) {
        let mut place = 0..;
        self.beings[who].happenings.retain(|_| place.next().is_some_and(|it| places.contains(&it)));
    }
}

impl<H: Host> Engine<H> {
    /// Brings in a being of the world. The position must be from `place_for`.
    pub fn register(
        &mut self,
        name: &str,
        body: BeingId,
        position: Position,
        is_player: bool,
        is_menace: bool,
    ) -> Result<Who> {
        self.refit()?;
        self.check_name(name)?;
        if !self.world.contains(body) || self.by_id(body.0).is_some() {
            return Err(invalid("the being isn't in the world, or is in the scene already"));
        }
        self.check_standing(position)?;
        let who = self.intern(name);
        self.add_to_space(Id::Being(who), position)?;
        if self.beings[who].is_present {
            return Err(invalid("the game's space has spawned a being of the same name"));
        }
        let being = &mut self.beings[who];
        (being.id, being.home, being.heading) = (body.0, position, (0.0, 1.0));
        (being.is_present, being.is_abroad, being.is_marked, being.is_menace) =
            (true, false, is_player, is_menace);
        self.enrol(who);
        self.beings[who].is_dead = self.state(who).is_some_and(|it| it.is_final);
        self.regroup(who);
        if is_player {
            self.set_player(who, true);
        }
        if is_menace {
            self.set_timer_after(Owner::Menace(who), 0.0);
        }
        self.keep_looking(who);
        Ok(who)
    }

    /// Adds a thing at a position from `place_for`, or else in a being's hands.
    pub fn place(
        &mut self,
        kind: &str,
        name: Option<SmolStr>,
        position: Position,
        holder: Option<Who>,
        property: Property,
    ) -> Result<SmolStr> {
        let kind = self.kind_number(kind)?;
        name.iter().try_for_each(|it| self.check_name(it))?;
        self.check_property(kind, &property)?;
        let thing = self.create(kind, name);
        self.set_property(thing, property)?;
        let name = self.things[thing].name.clone();
        match holder {
            Some(holder) => self.hand(thing, holder),
            None => self
                .add_to_space(Id::Thing(thing), position)
                .inspect_err(|_| self.unregister(thing))?,
        }
        Ok(name)
    }

    /// Adds many beings and things, in order, and returns the beings' ids. If a name is taken or a
    /// position is outside the space, none is added.
    pub fn populate(&mut self, templates: &[Template], mut batch: Vec<Spawn>) -> Result<Vec<u64>> {
        let mut names = HashSet::default();
        for (template, name, position) in &mut batch {
            let template =
                templates.get(*template).ok_or_else(|| invalid("there is no such template"))?;
            let is_being = matches!(template, Template::Being { .. });
            self.check_name(name)?;
            if !names.insert(name.clone()) || is_being && self.world.id_of(name).is_some() {
                return Err(invalid(format!(
                    "there is more than one being or thing named \"{name}\""
                )));
            }
            *position = self.place_for(*position)?;
            if is_being {
                self.check_standing(*position)?;
            }
        }
        for template in templates {
            match template {
                Template::Thing { kind, property, .. } => {
                    self.check_property(self.kind_number(kind)?, property)?
                }
                Template::Being { faction, schedule, .. } => {
                    faction.iter().try_for_each(|it| self.factions.number(it).map(drop))?;
                    schedule.check()?;
                }
            }
        }
        let mut ids = Vec::new();
        for (template, name, position) in batch {
            match &templates[template] {
                Template::Thing { kind, property, original } => {
                    let owner = property.owner.as_ref().map(|owner| {
                        match self.factions().iter().any(|it| it.name == *owner) {
                            true => owner.clone(),
                            false => format_smolstr!("{owner}{}", suffix(&name, original)),
                        }
                    });
                    self.place(
                        kind,
                        Some(name),
                        position,
                        None,
                        Property { owner, ..property.clone() },
                    )?;
                }
                Template::Being {
                    vessel,
                    player,
                    menace,
                    table,
                    needs,
                    faction,
                    schedule,
                    original,
                } => {
                    let body = self.world.spawn(*vessel, Some(&name))?;
                    let who =
                        self.register(&name, body, position, *player, *menace).or_else(|stop| {
                            self.world.despawn(&[body])?;
                            Err(stop)
                        })?;
                    for (place, need, low, high) in needs {
                        let level = low + (high - low) * self.draw(who, -1, Some(*place));
                        self.world.set_need(&[body], need, Column(&[level]))?;
                    }
                    self.set_faction(who, faction.as_deref())?;
                    if !schedule.entries.is_empty() {
                        let from = original.as_ref().map_or(position.point(), |it| it.1);
                        let (suffix, offset) = (
                            suffix(&name, original).into(),
                            (position.x - from.0, position.y - from.1),
                        );
                        self.set_schedule(who, Schedule { suffix, offset, ..schedule.clone() })?;
                    }
                    if self.depth == 0 {
                        self.settle()?;
                    }
                    table.map_or(Ok(()), |it| self.set_mind(who, Mind::Table(it)))?;
                    ids.push(body.0);
                }
            }
        }
        Ok(ids)
    }

    /// Puts a being or a thing at a position from `place_for`. A thing leaves its holder.
    pub fn relocate(&mut self, id: Id, position: Position) -> Result<()> {
        if let Id::Being(_) = id {
            self.check_standing(position)?;
        }
        let moved = match id {
            Id::Being(who) => self.teleport(who, position),
            Id::Thing(thing) => self.put_down(thing, position),
        };
        self.on_moved(id);
        moved
    }

    pub fn remove_thing(&mut self, thing: ThingId) {
        let count = self.count(thing);
        self.lose_gifts(thing, count, None);
        self.destroy(thing, None);
    }

    /// Tells a being of something, and returns whether it noticed.
    pub fn announce(
        &mut self,
        who: Who,
        text: SmolStr,
        strength: f64,
        about: Option<&str>,
    ) -> Result<bool> {
        let is_here = about.is_some_and(|it| self.find(it).is_some());
        let about = about.map(|it| self.intern(it));
        // The game may tell of a player who isn't here.
        let concerns: Concerns =
            about.filter(|&it| !is_here && !self.beings[it].is_abroad).into_iter().collect();
        let notice =
            Happening { kind: HappeningKind::Notice, who: about, to: None, text, concerns };
        self.inform(who, &notice, Gist::Notice(&notice.text), strength, None)
    }

    /// Ends the runs of a skill that has changed: one being's, or else all.
    pub fn interrupt_skill(&mut self, skill: u16, who: Option<Who>) {
        let mut runs =
            who.map_or_else(|| self.runs.select(|_| true), |it| self.beings[it].runs.to_vec());
        runs.retain(|&it| self.runs[it].skill == skill);
        runs.sort_unstable_by_key(|&it| self.runs[it].number);
        for run in runs {
            // Its body mustn't be left walking on the spot.
            let released = self.release(run, false);
            self.guard(released, "a skill's end");
            self.interrupt(run, Refusal::fixed("reloaded", "The skill has changed."));
        }
    }
}
