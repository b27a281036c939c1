//! A hash of a scene that is equal for equal scenes.
//!
//! It goes by names and not by handles. It leaves out memories, the record of whom a text concerns,
//! which mind a being has, and where a skill is in its recipe or its function.

use serde::Serialize;
use xxhash_rust::xxh3::{Xxh3, xxh3_128};

use crate::records::{Being, Note, Rarities, Run, Step, Talk, Thing, Timer, Who};
use crate::scene::Scene;
use crate::schedule::Schedule;
use crate::value::Json;

/// The same for the same data, whatever the order of its keys, and for 30 and 30.0.
fn canonical(json: &Json) -> serde_json::Value {
    fn in_floats(value: &mut serde_json::Value) {
        match value {
            serde_json::Value::Number(it) => *value = it.as_f64().into(),
            serde_json::Value::Array(items) => items.iter_mut().for_each(in_floats),
            serde_json::Value::Object(entries) => entries.values_mut().for_each(in_floats),
            _ => {}
        }
    }
    let mut value = serde_json::from_str(json.text()).unwrap_or_else(|_| json.text().into());
    in_floats(&mut value);
    value
}

fn due(timer: Timer) -> Option<i64> {
    (timer.order != 0).then_some(timer.tick)
}

/// Adds up a hash of each record, so that their order doesn't matter.
#[derive(Default)]
struct Sum {
    total: u128,
    bytes: Vec<u8>,
}

impl Sum {
    fn add(&mut self, record: impl Serialize) {
        self.bytes.clear();
        rmp_serde::encode::write(&mut self.bytes, &record).expect("a record is plain data");
        self.total = self.total.wrapping_add(xxh3_128(&self.bytes));
    }
}

impl Scene {
    pub fn digest(&mut self) -> u128 {
        self.tidy();
        let (mut sum, header) = (Sum::default(), self.header());
        let reports: Vec<_> = header.reports.iter().map(|it| (self.name_of(it.0), it.1)).collect();
        sum.add((self.calls, self.items, self.names_of(&header.due), reports));
        if let Some(map) = &header.map {
            let mut tiles = Xxh3::new();
            map.feed(|it| tiles.update(it));
            sum.add((tiles.digest128(), header.path_work));
        }
        header.factions.iter().for_each(|it| sum.add(it));
        for (who, it) in self.beings.iter() {
            it.notes.iter().for_each(|note| sum.add(self.note_essence(it, note)));
            for gift in it.gifts() {
                sum.add((it.name.clone(), self.name_of(gift.from), gift.kind.clone(), gift.count));
            }
            if it.is_present {
                sum.add(self.being_essence(who, it));
                it.rarities
                    .iter()
                    .filter_map(|more| self.rare_essence(it, more))
                    .for_each(|it| sum.add(it));
                self.party(who).into_iter().for_each(|party| sum.add((&it.name, party)));
            } else if it.is_player || it.is_abroad {
                sum.add((&it.name, it.is_player, it.is_abroad));
            }
        }
        self.things
            .iter()
            .filter(|it| it.1.is_present)
            .for_each(|it| sum.add(self.thing_essence(it.1)));
        self.runs.iter().for_each(|it| sum.add(self.run_essence(it.1)));
        self.talks.iter().for_each(|it| sum.add(self.talk_essence(it.1)));
        sum.total
    }

    fn name_in(&self, who: Option<Who>) -> Option<&str> {
        who.map(|it| self.beings[it].name.as_str())
    }

    fn note_essence(&self, being: &Being, it: &Note) -> impl Serialize {
        (being.name.clone(), self.name_in(it.player), it.key.clone(), canonical(&it.value.json()))
    }

    fn being_essence(&self, who: Who, it: &Being) -> impl Serialize {
        let (number, rarities) =
            (|run| self.runs[run].number, it.rarities.as_deref().cloned().unwrap_or_default());
        let happenings: Vec<_> =
            self.happenings(who).into_iter().map(|it| (it.0, it.1, it.2, it.3)).collect();
        let last = self.last(who).map(|it| (it.0, it.1, it.2.as_ref().map(canonical), it.3));
        let has_mind = it.mind != crate::records::Mind::None;
        (
            (
                it.name.clone(),
                it.id,
                [it.is_marked, it.is_player, it.is_menace, it.is_dead, has_mind],
            ),
            (it.leg, it.home, it.heading, self.inventory(who)),
            (
                it.why,
                it.refusals,
                due(it.idle),
                it.run.map(number),
                it.queued.map(number),
                self.name_in(it.focus),
            ),
            (
                happenings,
                last,
                rarities.luck,
                due(rarities.alarm),
                self.names_of(&rarities.alarmed),
            ),
        )
    }

    /// None for a being with no part in a map, a faction or the time of day.
    fn rare_essence(&self, being: &Being, it: &Rarities) -> Option<impl Serialize> {
        let timers = [it.wake, it.look, it.quiet].map(due);
        let in_sight: Vec<_> = it.in_sight.iter().map(|it| (self.name_of(it.0), it.1)).collect();
        let schedule = it
            .schedule
            .as_deref()
            .map(|it| Schedule { timer: Timer { order: 0, ..it.timer }, ..it.clone() });
        let faction = self.factions.get(it.faction).map(|it| it.name.clone());
        let essence = (timers, in_sight, faction, it.route.clone(), it.doors.clone());
        (essence != Default::default() || schedule.is_some())
            .then(|| (being.name.clone(), essence, schedule))
    }

    fn thing_essence(&self, it: &Thing) -> impl Serialize {
        (
            it.name.clone(),
            self.kinds[it.kind as usize].name.clone(),
            it.is_signpost,
            it.left,
            it.since,
            it.at,
            self.name_in(it.holder),
            it.property.as_deref().filter(|&it| *it != Default::default()).cloned(),
        )
    }

    fn run_essence(&self, it: &Run) -> impl Serialize {
        let step = match &it.step {
            Step::Go(go) => {
                let to = self.place_name(&go.to).map_or(go.to.clone(), crate::records::Place::Name);
                Step::Go(crate::records::Go { to, ..go.clone() })
            }
            other => other.clone(),
        };
        let call_id = it.rarities.as_ref().map(|it| it.call_id.clone()).unwrap_or_default();
        let states = [it.state, it.parked].map(|it| self.state_name(it.map(enliven_core::StateId)));
        (
            (
                self.name_of(it.actor),
                self.skills[usize::from(it.skill)].name.clone(),
                canonical(&self.given(it)),
            ),
            (
                it.number,
                call_id,
                it.began,
                self.name_in(it.player()),
                it.draws,
                it.is_endless,
                it.has_spot,
            ),
            (step, states, it.asked, it.entered, it.ends, it.deadline, it.aim, due(it.timer)),
        )
    }

    fn talk_essence(&self, it: &Talk) -> impl Serialize {
        let flags = [it.is_engaged, it.is_speaking, it.is_over, it.was_answered];
        (
            self.names_of(&it.pair),
            flags,
            self.name_in(it.turn),
            it.lines,
            it.last_line.clone(),
            due(it.timer),
        )
    }
}
