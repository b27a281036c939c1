//! Checks that a document's parts fit together, and puts them in a scene.
//!
//! A checksum catches damage, but not a file that a tool has edited and sealed again.

use foldhash::{HashMap, HashSet};
use smol_str::SmolStr;

use crate::factions::Factions;
use crate::host::Result;
use crate::records::{
    Id, Mind, NO_SKILL, Outcome, Run, RunId, Step, TextId, ThingId, Timer, Visitor, Who,
};
use crate::saving::{Document, damaged};
use crate::scene::Scene;
use crate::table::Handle;
use crate::talk::pair_of;
use crate::timers::Owner;
use crate::value::{Json, Value, is_coordinate};

/// A run's `next`, in a save that has only the number of its stage.
const BY_STAGE: u16 = u16::MAX;
const LAST_TICK: i64 = 1 << 62;
/// Limits on JSON, above what a skill can make and within what Python can read.
const DEEPEST: usize = 200;
const MOST_DIGITS: usize = 4300;

fn ensure(holds: bool, name: &str, fault: &str) -> Result<()> {
    if holds { Ok(()) } else { Err(damaged(format!("\"{name:.100}\" {fault}"))) }
}

/// Replaces the handles of one numbering by those of another, and notes any that it lacks.
#[derive(Default)]
struct Renumbering {
    beings: HashMap<Who, Who>,
    things: HashMap<ThingId, ThingId>,
    texts: HashMap<TextId, TextId>,
    is_lacking: bool,
}

fn renumber<K: Handle + Eq + std::hash::Hash>(
    map: &HashMap<K, K>,
    key: &mut K,
    is_lacking: &mut bool,
) {
    match map.get(key) {
        Some(&new) => *key = new,
        None => *is_lacking = true,
    }
}

impl Visitor for Renumbering {
    fn being(&mut self, who: &mut Who) {
        renumber(&self.beings, who, &mut self.is_lacking);
    }

    fn thing(&mut self, thing: &mut ThingId) {
        renumber(&self.things, thing, &mut self.is_lacking);
    }

    fn text(&mut self, text: &mut TextId) {
        renumber(&self.texts, text, &mut self.is_lacking);
    }
}

/// Sorts records by their handles, and gives each its place as its handle.
fn places<K: Handle + Ord + std::hash::Hash, T>(records: &mut [(K, T)]) -> Result<HashMap<K, K>> {
    records.sort_by_cached_key(|it| it.0);
    let map: HashMap<_, _> =
        records.iter().enumerate().map(|(place, it)| (it.0, K::at(place))).collect();
    if map.len() < records.len() { Err(damaged("two records have one handle")) } else { Ok(map) }
}

/// A result or a note outlasts what it speaks of, so it holds no handle.
pub(crate) fn is_plain(value: &Value) -> bool {
    match value {
        Value::Number(it) => it.is_finite(),
        Value::Json(it) => is_readable(it),
        _ => value.id().is_none(),
    }
}

/// Whether it is shallow, and its numbers finite. Its syntax has been checked.
fn is_readable(json: &Json) -> bool {
    let text = json.text().replace("\\\\", "").replace("\\\"", "");
    let (mut outside_texts, mut depth) = (text.split('"').step_by(2), 0);
    let is_number_sound = |word: &str| match word.contains(['.', 'e', 'E']) {
        true => word.parse().map_or(true, f64::is_finite),
        false => word.trim_start_matches('-').len() <= MOST_DIGITS,
    };
    outside_texts.all(|part| {
        let is_shallow = part.bytes().all(|it| {
            depth = depth + usize::from(b"[{".contains(&it)) - usize::from(b"]}".contains(&it));
            depth <= DEEPEST
        });
        is_shallow && part.split(|it| "[]{},: \t\r\n".contains(it)).all(is_number_sound)
    })
}

fn is_amount(number: f64) -> bool {
    (0.0..=30.0 * 86400.0).contains(&number)
}

impl Run {
    fn is_sound(&self) -> bool {
        let is_step_sound = |step: &Step| match step {
            Step::Go(it) => [it.within, it.closer].into_iter().chain(it.seconds).all(is_amount),
            Step::Do(it) => it.seconds.is_none_or(is_amount),
            Step::Wait(seconds) => is_amount(*seconds),
            _ => true,
        };
        let is_watched =
            |id: Id| matches!(id, Id::Being(_)) || self.watched.iter().any(|it| it.0 == id);
        let places = self.steps().filter_map(|it| match it {
            Step::Go(crate::records::Go { to: crate::records::Place::Id(id), .. }) => Some(*id),
            _ => None,
        });
        let mut ticks = [self.entered, self.ends, self.deadline]
            .into_iter()
            .flatten()
            .chain([self.began, self.asked]);
        self.steps().all(is_step_sound)
            && ticks.all(|it| (-LAST_TICK..=i64::MAX).contains(&it))
            && self.arguments.iter().all(|it| it.id().is_some() || is_plain(it))
            && self.arguments.iter().filter_map(Value::id).chain(places).all(is_watched)
            && self.rarities.as_ref().is_none_or(|it| {
                let is_named = match &it.call_id {
                    Value::Json(it) => it.text().starts_with('"'),
                    other => matches!(other, Value::None | Value::Text(_)),
                };
                let is_object = |it: &Json| it.text().starts_with('{') && is_readable(it);
                is_named && is_plain(&it.result) && it.given.as_ref().is_none_or(is_object)
            })
    }
}

impl Document {
    fn visit(&mut self, visitor: &mut impl Visitor) {
        self.beings.iter_mut().for_each(|it| it.1.visit(visitor));
        self.runs.iter_mut().for_each(|it| it.1.visit(visitor));
        self.talks.iter_mut().for_each(|it| it.1.visit(visitor));
        visitor.beings(
            self.header.due.iter_mut().chain(self.header.reports.iter_mut().map(|it| &mut it.0)),
        );
    }

    /// Checks all that needs no scene, and leaves each handle as its record's place.
    pub fn check(&mut self) -> Result<()> {
        let (beings, things, texts) =
            (places(&mut self.beings)?, places(&mut self.things)?, places(&mut self.texts)?);
        let (mut renumbering, runs) =
            (Renumbering { beings, things, texts, is_lacking: false }, places(&mut self.runs)?);
        self.visit(&mut renumbering);
        for (_, being) in &mut self.beings {
            being
                .run
                .iter_mut()
                .chain(&mut being.queued)
                .for_each(|it| renumber(&runs, it, &mut renumbering.is_lacking));
        }
        self.beings.iter_mut().enumerate().for_each(|(place, it)| it.0 = Who::at(place));
        self.things.iter_mut().enumerate().for_each(|(place, it)| it.0 = ThingId::at(place));
        self.texts.iter_mut().enumerate().for_each(|(place, it)| it.0 = TextId::at(place));
        self.runs.iter_mut().enumerate().for_each(|(place, it)| it.0 = RunId::at(place));
        if renumbering.is_lacking {
            return Err(damaged("a record refers to one that isn't there"));
        }
        ensure(
            self.header.calls < 1 << 63 && (0..=LAST_TICK).contains(&self.header.tick),
            "the scene",
            "has an impossible count",
        )?;
        Factions::new(self.header.factions.clone())
            .map_err(|_| damaged("its factions don't fit together"))?;
        self.check_names()?;
        self.check_beings()?;
        self.check_runs()?;
        self.check_talks()
    }

    fn check_names(&self) -> Result<()> {
        let beings = self.beings.iter().map(|it| (0, &it.1.name, it.1.is_present));
        let (mut records, mut present) = (HashSet::default(), HashSet::default());
        for (table, name, is_present) in
            beings.chain(self.things.iter().map(|it| (1, &it.1.name, it.1.is_present)))
        {
            ensure(
                records.insert((table, name)) && (!is_present || present.insert(name)),
                name,
                "is there twice",
            )?;
            let is_fit = name.chars().count() <= 100
                && name.trim() == name
                && !name.contains(char::is_control);
            ensure(!name.is_empty() && (is_fit || !is_present), name, "can't be a name")?;
        }
        Ok(())
    }

    fn check_beings(&self) -> Result<()> {
        let (mut ids, mut carried) = (HashSet::default(), HashSet::default());
        for (who, it) in &self.beings {
            let name = it.name.as_str();
            let is_last_plain = it
                .last
                .as_ref()
                .is_none_or(|it| !matches!(&it.outcome, Outcome::Done(it) if !is_plain(it)));
            ensure(
                is_last_plain && it.notes.iter().all(|it| is_plain(&it.value)),
                name,
                "has a result or a note that isn't data",
            )?;
            if !it.is_present {
                ensure(
                    it.carried.is_empty() && it.run.is_none() && it.queued.is_none(),
                    name,
                    "has things or skills, but isn't in the scene",
                )?;
                continue;
            }
            ensure(ids.insert(it.id), name, "has another's id")?;
            let (x, y) = it.heading;
            ensure(
                it.leg.is_sound() && is_coordinate(x) && is_coordinate(y) && it.key < 1 << 63,
                name,
                "has an impossible position",
            )?;
            if let Some(it) = &it.rarities {
                let is_point = |&(x, y): &(f64, f64)| is_coordinate(x) && is_coordinate(y);
                let is_sound = usize::from(it.faction) <= self.header.factions.len()
                    && it.route.iter().all(is_point)
                    && it.schedule.as_ref().is_none_or(|it| it.is_sound());
                ensure(is_sound, name, "has an impossible faction, route or schedule")?;
            }
            let is_carried_once =
                |&thing: &ThingId| self.things[thing.index()].1.is_present && carried.insert(thing);
            ensure(it.carried.iter().all(is_carried_once), name, "carries what it can't have")?;
            let is_own = |run: &RunId| self.runs[run.index()].1.actor == *who;
            ensure(it.run.iter().chain(&it.queued).all(is_own), name, "is in a run that it lacks")?;
            ensure(
                it.queued.is_none() || it.run.is_some() && it.run != it.queued,
                name,
                "has a run that is queued behind no other",
            )?;
        }
        for (_, it) in self.things.iter().filter(|it| it.1.is_present) {
            ensure(
                (it.kind as usize) < self.header.kinds.len(),
                &it.name,
                "is of an unknown kind",
            )?;
            let is_sound = it.left.is_finite()
                && is_coordinate(it.at.0)
                && is_coordinate(it.at.1)
                && it.key.max(it.made) < 1 << 63
                && it
                    .property
                    .as_ref()
                    .is_none_or(|it| it.is_sound() && it.meta.as_ref().is_none_or(is_readable));
            ensure(is_sound, &it.name, "has an impossible position or amount")?;
        }
        Ok(())
    }

    fn check_runs(&self) -> Result<()> {
        let mut numbers = HashSet::default();
        for (_, it) in &self.runs {
            let being = &self.beings[it.actor.index()].1;
            ensure(being.is_present, &being.name, "is using a skill, but isn't in the scene")?;
            let is_new = (1..=self.header.calls).contains(&it.number) && numbers.insert(it.number);
            ensure(is_new, &being.name, "has a run that has yet to be called, or is there twice")?;
            ensure(
                usize::from(it.skill) < self.header.skills.len() && it.is_sound(),
                &being.name,
                "has an impossible run",
            )?;
        }
        Ok(())
    }

    fn check_talks(&self) -> Result<()> {
        let (mut pairs, mut engaged) = (HashSet::default(), HashSet::default());
        for (_, it) in &self.talks {
            let [one, other] = it.pair;
            let name = &self.beings[one.index()].1.name;
            ensure(
                one != other && pairs.insert(pair_of(one, other)),
                name,
                "has a talk twice, or with itself",
            )?;
            let is_free = |who: Who| self.beings[who.index()].1.is_present && engaged.insert(who);
            ensure(
                !it.is_engaged || !it.is_over && it.pair.into_iter().all(is_free),
                name,
                "and its partner disagree",
            )?;
            ensure(
                !it.is_speaking
                    || it.is_engaged && it.turn.is_some_and(|turn| it.pair.contains(&turn)),
                name,
                "has a line for nobody",
            )?;
        }
        Ok(())
    }
}

impl Scene {
    /// Fills an empty scene, whose world, kinds and skills are in place. Its beings keep only their
    /// table minds. If this fails, nothing has changed.
    pub fn load(&mut self, mut document: Document) -> Result<()> {
        document.check()?;
        self.check_declared(&document)?;
        for (_, it) in document.beings.iter().filter(|it| it.1.is_present) {
            let is_own =
                !self.world.contains(it.body()) || self.world.name_of(it.body()) == Some(&it.name);
            ensure(is_own, &it.name, "has the id of another being in the world")?;
            let has_table =
                !matches!(it.mind, Mind::Table(it) if usize::from(it) >= self.tables.len());
            ensure(has_table, &it.name, "has a mind that isn't there")?;
        }
        let keys = document
            .beings
            .iter()
            .map(|it| it.1.key)
            .chain(document.things.iter().map(|it| it.1.key.max(it.1.made)));
        self.keys = keys.filter(|&it| it < 1 << 63).max().unwrap_or(0);
        let header = &document.header;
        self.factions = Factions::new(header.factions.clone())?;
        header.map.iter().for_each(|it| self.put_map(enliven_map::Map::from_saved(it)));
        self.space.spent = header.path_work;
        (self.calls, self.items, self.reloaded) = (header.calls, header.items, header.reloaded);
        self.absorb(document);
        Ok(())
    }

    /// The number and the skill of each run of a function, for which the host keeps more.
    pub fn function_runs(&self) -> Vec<(u64, SmolStr)> {
        let runs = self.runs.iter().map(|it| (it.1.number, &self.skills[usize::from(it.1.skill)]));
        runs.filter(|it| it.1.recipe.is_none()).map(|it| (it.0, it.1.name.clone())).collect()
    }

    /// Checks that the scene has the skills and the kinds that the records use.
    pub(super) fn check_declared(&self, document: &Document) -> Result<()> {
        let (header, skills) = (&document.header, self.skill_numbers(&document.header.skills));
        for (_, run) in &document.runs {
            let (name, skill) = (
                &document.beings[run.actor.index()].1.name,
                &header.skills[usize::from(run.skill)],
            );
            if skills[usize::from(run.skill)] == NO_SKILL {
                let message = format!(
                    "{name:?} was saved while using {skill:.100?}, and there is no such skill"
                );
                return Err(enliven_core::Error::Snapshot(message).into());
            }
        }
        let mut things = document.things.iter().filter(|it| it.1.is_present);
        things.try_for_each(|it| {
            ensure(
                self.kind_numbers.contains_key(&header.kinds[it.1.kind as usize]),
                &it.1.name,
                "is of an unknown kind",
            )
        })
    }

    fn skill_numbers(&self, names: &[SmolStr]) -> Vec<u16> {
        let numbers: HashMap<_, _> =
            self.skills.iter().enumerate().map(|(place, it)| (&it.name, place as u16)).collect();
        names.iter().map(|it| numbers.get(it).copied().unwrap_or(NO_SKILL)).collect()
    }

    /// Adds the records of a checked document, whose present beings and things have free names.
    pub(super) fn absorb(&mut self, mut document: Document) {
        let mut new = Renumbering {
            beings: document.beings.iter().map(|it| (it.0, self.intern(&it.1.name))).collect(),
            things: document
                .things
                .iter()
                .map(|it| (it.0, self.intern_thing(&it.1.name)))
                .collect(),
            texts: document.texts.iter().map(|it| (it.0, self.texts.acquire(&it.1.text))).collect(),
            is_lacking: false,
        };
        document.visit(&mut new);
        let Document { header, beings, things, mut runs, talks, .. } = document;
        let (skills, mut timers) = (self.skill_numbers(&header.skills), Vec::new());
        let states: Vec<_> =
            header.states.iter().map(|it| self.world.catalog().find_state(it).0).collect();

        let things: Vec<_> = things
            .into_iter()
            .map(|(old, it)| (new.things[&old], it))
            .map(|(thing, mut it)| {
                let is_new = it.is_present;
                self.has_owners |= it.property.as_ref().is_some_and(|it| it.owner.is_some());
                if is_new {
                    (it.kind, it.watchers) = (
                        self.kind_numbers[&header.kinds[it.kind as usize]],
                        std::mem::take(&mut self.things[thing].watchers),
                    );
                    (self.things[thing], self.names.things) = (it, self.names.things + 1);
                }
                self.unwatched.push(thing);
                (thing, is_new)
            })
            .collect();

        let (order, mut handles): (Vec<_>, Vec<_>) =
            runs.iter().map(|it| ((it.1.number, it.0), RunId::default())).unzip();
        for (old, run) in runs.iter_mut().map(|(old, run)| (*old, std::mem::take(run))) {
            handles[old.index()] = self.absorb_run(run, &skills, &states, &mut timers);
        }
        for (old, mut it) in beings {
            let (who, is_player) = (new.beings[&old], it.is_player);
            let known = &mut self.beings[who];
            if it.is_present {
                it.run.iter_mut().chain(&mut it.queued).for_each(|it| *it = handles[it.index()]);
                if let Some(it) = it.rarities.as_mut().filter(|it| it.faction > 0) {
                    it.faction = self
                        .factions
                        .number(&header.factions[usize::from(it.faction) - 1].name)
                        .unwrap_or(0);
                }
                it.last_skill = it
                    .last_skill
                    .map(|it| skills.get(usize::from(it)).copied().unwrap_or(NO_SKILL));
                (it.is_player, it.is_abroad, it.watchers) =
                    (known.is_player, false, std::mem::take(&mut known.watchers));
                if it.notes.iter().all(|it| it.key.is_empty()) {
                    it.notes.append(&mut known.notes);
                }
                self.absorb_being(who, it, &mut timers);
            } else if !known.is_present {
                known.is_abroad |= it.is_abroad;
                if known.notes.is_empty() {
                    known.notes = it.notes;
                }
            }
            if is_player {
                self.set_player(who, true);
            }
        }
        let mut order = order;
        order.sort_unstable();
        for run in order.into_iter().map(|it| handles[it.1.index()]) {
            let who = self.runs[run].actor;
            self.beings[who].runs.push(run);
        }
        for (thing, _) in things.into_iter().filter(|it| it.1) {
            if self.things[thing].holder.is_none() {
                self.file(Id::Thing(thing));
            }
            self.note_move(Id::Thing(thing));
        }
        for (_, talk) in talks {
            timers.push((talk.timer, Owner::Talk(self.open_talk(talk))));
        }
        timers.sort_unstable();
        for (timer, owner) in timers.into_iter().filter(|it| it.0.order != 0) {
            self.set_timer(owner, timer.tick.max(self.now() + 1));
        }
        new.texts.into_values().for_each(|it| self.texts.release(it));
        header.due.into_iter().for_each(|it| self.make_due(it));
        header.reports.into_iter().for_each(|(who, has_arrived)| {
            let key = self.next_key();
            self.reports.insert(who, (key, has_arrived));
        });
        self.tidy();
    }

    fn absorb_run(
        &mut self,
        mut it: Run,
        skills: &[u16],
        states: &[u16],
        timers: &mut Vec<(Timer, Owner)>,
    ) -> RunId {
        it.skill = skills[usize::from(it.skill)];
        for state in it.state.iter_mut().chain(&mut it.parked) {
            *state = states.get(usize::from(*state)).copied().unwrap_or(u16::MAX);
        }
        if it.next == BY_STAGE {
            (it.next, it.repeats) = self.skills[usize::from(it.skill)].place_in(it.stage);
        }
        let (timer, number, watched) = (it.timer, it.number, std::mem::take(&mut it.watched));
        let is_query = matches!(it.step, Step::Consult { .. });
        let run = self.runs.insert(it);
        watched.into_iter().for_each(|(id, is_needed)| self.watch(run, id, is_needed));
        if is_query {
            self.queries.insert(number, run);
        }
        timers.push((timer, Owner::Run(run)));
        run
    }

    fn absorb_being(
        &mut self,
        who: Who,
        mut it: crate::records::Being,
        timers: &mut Vec<(Timer, Owner)>,
    ) {
        let mind = std::mem::take(&mut it.mind);
        timers.push((it.idle, Owner::Idle(who)));
        if let Some(it) = &it.rarities {
            timers.extend([
                (it.alarm, Owner::Menace(who)),
                (it.look, Owner::Look(who)),
                (it.quiet, Owner::Quiet(who)),
                (it.wake, Owner::Wake(who)),
            ]);
            timers.extend(it.schedule.as_ref().map(|it| (it.timer, Owner::Schedule(who))));
        }
        it.carried.iter().for_each(|&thing| self.things[thing].holder = Some(who));
        it.memories.texts().for_each(|text| self.texts.table[text].uses += 1);
        self.beings[who] = it;
        if let Mind::Table(_) = mind {
            self.set_mind_to(who, mind);
        }
        self.enrol(who);
        self.file(Id::Being(who));
        self.note_move(Id::Being(who));
    }
}
