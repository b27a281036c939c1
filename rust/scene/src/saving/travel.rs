//! Takes a being out of one scene and into another, with all that is its own.
//!
//! Its document has the ticks and run numbers of the scene that it left. They shift as it arrives.

use std::collections::BTreeSet;

use enliven_core::BeingId;
use enliven_map::{Cell, Tile};
use smol_str::SmolStr;
use thin_vec::ThinVec;

use crate::host::{Engine, Host, Refusal, Result};
use crate::records::{
    Being, Id, Mind, Outcome, Place, RunId, Step, TextId, Thing, ThingId, Visitor, Who, Why,
};
use crate::saving::{Document, damaged};
use crate::scene::Scene;
use crate::space::Leg;
use crate::space::walls::LONGEST_LEG;
use crate::value::{Point, Position, between};

#[derive(Default)]
struct Mentioned {
    beings: BTreeSet<Who>,
    things: BTreeSet<ThingId>,
    texts: BTreeSet<TextId>,
}

impl Visitor for Mentioned {
    fn being(&mut self, who: &mut Who) {
        self.beings.insert(*who);
    }

    fn thing(&mut self, thing: &mut ThingId) {
        self.things.insert(*thing);
    }

    fn text(&mut self, text: &mut TextId) {
        self.texts.insert(*text);
    }
}

impl Scene {
    /// A being's document. It changes nothing. Those that it mentions come as names, and so do
    /// `others`, with whether they are players.
    pub fn export(&self, who: Who, others: &[SmolStr]) -> Document {
        let (mut being, mut mentioned) = (self.beings[who].clone(), Mentioned::default());
        (being.mind, being.rarities_mut().luck) = (Mind::None, Some(self.luck(who)));
        let mut runs: Vec<_> = being.runs.iter().map(|&it| (it, self.runs[it].clone())).collect();
        let talks = self.talks.iter().filter(|it| it.1.is_over && it.1.pair.contains(&who));
        let mut talks: Vec<_> = talks.map(|(id, it)| (id, it.clone())).collect();
        being.visit(&mut mentioned);
        runs.iter_mut().for_each(|it| it.1.visit(&mut mentioned));
        talks.iter_mut().for_each(|it| it.1.visit(&mut mentioned));
        mentioned.beings.extend(others.iter().filter_map(|it| self.who(it)));
        let name_only = |other: Who| {
            let it = &self.beings[other];
            (
                other,
                Being {
                    name: it.name.clone(),
                    is_player: it.is_player,
                    is_abroad: !it.may_be_player(),
                    ..Being::default()
                },
            )
        };
        let thing = |thing: ThingId| match &self.things[thing] {
            it if it.holder == Some(who) => (thing, it.clone()),
            it => (thing, Thing { name: it.name.clone(), ..Thing::default() }),
        };
        let others = mentioned.beings.into_iter().filter(|&it| it != who).map(name_only);
        Document {
            header: self.bare_header(),
            beings: std::iter::once((who, being)).chain(others).collect(),
            things: mentioned.things.into_iter().map(thing).collect(),
            texts: mentioned
                .texts
                .into_iter()
                .map(|it| (it, self.texts.table[it].clone()))
                .collect(),
            runs,
            talks,
        }
    }

    /// Opens those of the doors that are closed here, and that a newcomer is in or about to pass.
    /// Returns the ones that it is to close.
    fn open_doors_for(&mut self, being: &Being, here: Point) -> Result<ThinVec<Cell>> {
        let Some(map) = self.walls().filter(|_| !being.is_menace) else {
            return Ok(ThinVec::new());
        };
        let own = being.rarities.iter().flat_map(|it| &it.doors).copied();
        let mut doors: ThinVec<_> = own.filter(|it| map.get(it.0, it.1) == Tile::Open).collect();
        let ahead = (being.leg.speed > 0.0).then(|| map.cell_of(being.leg.to));
        for door in [map.cell_of(here)].into_iter().chain(ahead) {
            if self.walls().is_some_and(|it| it.get(door.0, door.1) == Tile::Closed) {
                self.put_tile(door, Tile::Open)?;
                doors.push(door);
            }
        }
        Ok(doors)
    }
}

impl Document {
    /// As `check`, for the document of one being.
    pub fn check_traveller(&mut self) -> Result<()> {
        self.check()?;
        let document = &*self;
        let present: Vec<_> = document.beings.iter().filter(|it| it.1.is_present).collect();
        let [(who, being)] = present[..] else { return Err(damaged("it isn't one being")) };
        let has_loose_thing =
            document.things.iter().any(|it| it.1.is_present && !being.carried.contains(&it.0));
        let has_odd_talk =
            document.talks.iter().any(|it| !(it.1.is_over && it.1.pair.contains(who)));
        let header = &document.header;
        if has_loose_thing || has_odd_talk || !(header.due.is_empty() && header.reports.is_empty())
        {
            return Err(damaged("it has what isn't the being's own"));
        }
        Ok(())
    }
}

impl<H: Host> Engine<H> {
    /// Its runs don't end, and what it carries isn't dropped: they go on elsewhere.
    pub fn take_out(&mut self, who: Who) -> Result<()> {
        let (is_npc, body) = (!self.beings[who].may_be_player(), self.beings[who].body());
        self.world.despawn(&[body])?;
        self.beings[who].runs.clone().into_iter().for_each(|it| self.retire(it));
        let being = &mut self.beings[who];
        (being.run, being.queued, being.notes, being.is_abroad) =
            (None, None, Default::default(), is_npc);
        being.carried.clone().into_iter().for_each(|it| self.destroy(it, None));
        self.settle().map(drop)
    }

    /// Adds a being whose body is in the world, at a position from `place_for`. If it `resumes`,
    /// that is where it was, and it keeps its home and its way. Returns whether it is on that way.
    /// If this fails, the being hasn't come. Give it its mind, and then call `resume`.
    pub fn take_in(
        &mut self,
        mut document: Document,
        body: BeingId,
        position: Position,
        resumes: bool,
    ) -> Result<bool> {
        self.refit()?;
        document.check_traveller()?;
        self.check_declared(&document)?;
        let names = document
            .beings
            .iter()
            .map(|it| (&it.1.name, it.1.is_present))
            .chain(document.things.iter().map(|it| (&it.1.name, it.1.is_present)));
        names.filter(|it| it.1).try_for_each(|it| self.check_name(it.0))?;
        let ticks = self.now() - document.header.tick;
        let shift = |tick: &mut i64| *tick = tick.saturating_add(ticks);
        let Some((_, being)) = document.beings.iter_mut().find(|it| it.1.is_present) else {
            return Ok(false);
        };
        if self.world.name_of(body) != Some(&being.name) {
            return Err(damaged("its body has another name"));
        }
        if let Some(faction) =
            being.rarities.as_ref().and_then(|it| usize::from(it.faction).checked_sub(1))
        {
            self.factions.number(&document.header.factions[faction].name)?;
        }
        // This scene's map may have a wall where the other's had none.
        let (asked, position) = (position, self.out_of_walls(position)?);
        let home = match (resumes, self.walls()) {
            (false, _) => position,
            (true, Some(_)) => self.out_of_walls(being.home)?,
            (true, None) => being.home,
        };
        let (is_in_place, here) = (resumes && asked == position, position.point());
        let doors = if is_in_place { self.open_doors_for(being, here)? } else { ThinVec::new() };
        let (who, leg) = (self.intern(&being.name), being.leg);
        let is_on_its_way = is_in_place
            && !self.is_hosted()
            && leg.speed > 0.0
            && self.bound(Position::flat(leg.to))?.point() == leg.to
            && self
                .walls()
                .is_none_or(|it| between(here, leg.to) <= LONGEST_LEG && it.is_clear(here, leg.to));
        self.add_to_space(Id::Being(who), position)?;
        (being.id, being.key, being.mind) = (body.0, self.beings[who].key, Mind::None);
        being.leg = if is_on_its_way {
            Leg { start: leg.start.saturating_add(ticks), ..leg }
        } else {
            self.beings[who].leg
        };
        being.home = home;
        shift(&mut being.idle.tick);
        let rarities = being.rarities_mut();
        [&mut rarities.alarm, &mut rarities.look, &mut rarities.quiet]
            .into_iter()
            .for_each(|it| shift(&mut it.tick));
        if let Some(it) = &mut rarities.schedule {
            [&mut it.asked, &mut it.pause].into_iter().filter(|it| **it < i64::MAX).for_each(shift);
        }
        if !is_on_its_way || self.walls().is_none() {
            rarities.route = ThinVec::new();
        }
        // Those who had it in sight were told that they had lost it.
        (rarities.doors, rarities.in_sight) = (doors, ThinVec::new());
        rarities.luck.iter_mut().for_each(|it| it.2 = it.2.wrapping_sub(ticks));
        for &thing in &being.carried {
            let thing = &mut document.things[crate::table::Handle::index(thing)].1;
            (thing.made, thing.is_signpost) = (self.next_key(), false);
            shift(&mut thing.since);
        }
        let mut numbers: Vec<_> = document.runs.iter().map(|it| it.1.number).collect();
        numbers.sort_unstable();
        for (_, run) in &mut document.runs {
            // A name that was made up for the call stays the one that its caller knows.
            if run.rarities.as_ref().is_none_or(|it| it.call_id.is_none()) {
                run.rarities_mut().call_id =
                    crate::Value::Text(format!("call-{}", run.number).into());
            }
            run.number = self.calls + 1 + numbers.partition_point(|&it| it < run.number) as u64;
            [&mut run.entered, &mut run.ends, &mut run.deadline]
                .into_iter()
                .flatten()
                .for_each(shift);
            [&mut run.began, &mut run.asked, &mut run.timer.tick].into_iter().for_each(shift);
        }
        document.talks.iter_mut().for_each(|it| shift(&mut it.1.timer.tick));
        self.calls += numbers.len() as u64;
        self.absorb(document);
        self.shift_memories(who, ticks);
        self.keep_looking(who);
        self.renew_wake(who);
        if self.follow_clock(who) {
            self.beings[who].why.add(Why::Time);
        }
        Ok(is_on_its_way)
    }

    /// Fails the runs that need what was left behind, and keeps the being on its way.
    pub fn resume(
        &mut self,
        who: Who,
        is_on_its_way: bool,
        was_talking: bool,
        is_mind_new: bool,
    ) -> Result<()> {
        if !self.beings[who].why.is_empty() && self.beings[who].mind != Mind::None {
            self.make_due(who);
        }
        if self.beings[who].why.has(Why::Time) {
            self.wake(who)?;
        }
        for run in self.beings[who].runs.clone() {
            if let Some(refusal) = self.obstacle(run)? {
                self.end(run, Outcome::Failed(refusal));
            } else if let (Step::Go(step), Some(aim)) = (&self.runs[run].step, self.runs[run].aim) {
                let there = match self.place_name(&step.to) {
                    Some(name) => self.lookup(&name).map(|it| self.position(it)).transpose()?,
                    None => Some(aim),
                };
                if there != Some(aim) || !is_on_its_way {
                    self.on_moved(Id::Being(who));
                }
            }
        }
        if was_talking {
            self.stop_talking(who)?;
            self.prompt(who, Why::Noticed);
        }
        if is_mind_new {
            self.prompt(who, Why::Set);
        }
        self.settle().map(drop)
    }

    fn obstacle(&mut self, run: RunId) -> Result<Option<Refusal>> {
        let it = &self.runs[run];
        let is_lost = |id: Id| {
            !self.is_present(id)
                || matches!(id, Id::Thing(thing) if self.things[thing].holder.is_some_and(|holder| holder != it.actor))
        };
        if let Some(&(id, _)) = it.watched.iter().find(|it| it.1 && is_lost(it.0)) {
            let name = self.quote(self.name(id).clone());
            return Ok(Some(Refusal::new("gone", format!("{name} has been left behind."))));
        }
        let place = |it: &Step| match it {
            Step::Go(crate::records::Go { to: Place::Position(position), .. }) => Some(*position),
            _ => None,
        };
        for position in it.steps().filter_map(place).collect::<Vec<_>>() {
            if self.bound(position)?.point() != position.point() {
                return Ok(Some(Refusal::fixed(
                    "unreachable",
                    "You couldn't reach that position.",
                )));
            }
        }
        Ok(None)
    }
}
