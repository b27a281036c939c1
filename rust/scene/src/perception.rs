//! What beings notice, and which of all that is around them they are shown.

use enliven_core::Column;
use smallvec::SmallVec;
use smol_str::{SmolStr, format_smolstr};
use thin_vec::ThinVec;

use crate::host::{Engine, Host, Result};
use crate::memory::{Gist, Memory};
use crate::program::Kind;
use crate::program::expression::Word;
use crate::records::{
    Concerns, Happening, HappeningKind, Id, Mind, Reasons, RunId, ThingId, Who, Why, concern,
};
use crate::scene::Scene;
use crate::space::grid::{ALL, Found, Search};
use crate::space::{DEAD, FACTION_SHIFT, Layer, Only};
use crate::table::Handle;
use crate::things::HARVEST;
use crate::timers::Owner;

const MOST_HAPPENINGS: usize = 8;
/// Beyond those, a being keeps this many players' latest words to it.
const MOST_WAITING: usize = 256;
const MOST_ALARMED: usize = 64;
const ALARM: f64 = 0.8;

const MOST_BEINGS: usize = 9;
const OF_A_GROUP: usize = 6;
const MOST_THINGS: usize = 6;
const MOST_LANDMARKS: usize = 8;
const OF_A_KIND: usize = 3;
const MOST_CARRIED: usize = 20;

/// What a being knows at one moment. A list is only filled when it is first read.
#[derive(Default)]
pub struct Senses {
    pub why: Reasons,
    pub happenings: ThinVec<Happening>,
    pub beings: Vec<Found>,
    pub things: Vec<Found>,
    pub inventory: Vec<Found>,
    /// Whether each of those three is filled.
    pub is_filled: [bool; 3],
    /// Levels that stand in for its own.
    pub needs: Vec<(Word, f64)>,
    /// Room for a search.
    pub found: Vec<Found>,
}

/// Keeps `most`, in their order: first those at the `reserved` places, and then the nearest.
fn shortlist(found: &mut Vec<Found>, most: usize, reserved: impl IntoIterator<Item = usize>) {
    let mut kept = SmallVec::<[usize; 24]>::new();
    for place in reserved.into_iter().chain(0..found.len()) {
        if kept.len() < most && !kept.contains(&place) {
            kept.push(place);
        }
    }
    let mut places = 0..;
    found.retain(|_| places.next().is_some_and(|it| kept.contains(&it)));
}

impl Scene {
    /// It also concerns any player who did it, or to whom it was done.
    #[inline]
    pub(crate) fn with_players(&self, it: &Happening) -> Happening {
        let mut it = it.clone();
        let [who, to] = [it.who, it.to].map(|it| it.and_then(|it| self.if_player(it)));
        if who.or(to).is_some() {
            let before = std::mem::replace(&mut it.concerns, Concerns::from_iter(who));
            concern(&mut it.concerns, before.into_iter().chain(to));
        }
        it
    }

    /// The words if they were heard, the style of a greeting, and otherwise a sentence.
    pub(crate) fn sentence(&self, it: &Happening) -> SmolStr {
        let [who, to] = [it.who, it.to].map(|it| it.map_or("", |it| &self.beings[it].name));
        match it.kind {
            _ if !it.text.is_empty() => it.text.clone(),
            HappeningKind::Hit => format_smolstr!("{who} attacked {to}."),
            HappeningKind::Menace => format_smolstr!("{who} came near."),
            HappeningKind::Engaged => format_smolstr!("{who} wants to talk."),
            HappeningKind::Parted => format_smolstr!("The talk with {who} has ended."),
            HappeningKind::Declined => format_smolstr!("{who} declined to talk."),
            HappeningKind::Died => format_smolstr!("{who} died."),
            HappeningKind::Sighted => format_smolstr!("{who} came into sight."),
            HappeningKind::Lost => format_smolstr!("{who} went out of sight."),
            _ => SmolStr::default(),
        }
    }

    #[inline]
    pub(crate) fn add_happening(&mut self, who: Who, it: &Happening) {
        if self.beings[who].happenings.len() >= MOST_HAPPENINGS {
            self.make_room(who);
        }
        let noticed = self.with_players(it);
        self.beings[who].happenings.push(noticed);
    }

    /// Returns whether it did. Something strong wakes a sleeper. If it `asks`, its mind is asked.
    pub(crate) fn notice(
        &mut self,
        who: Who,
        it: &Happening,
        strength: f64,
        asks: bool,
    ) -> Result<bool> {
        let (being, Some(state)) = (&self.beings[who], self.state(who)) else { return Ok(false) };
        if being.is_dead
            || state.is_quiet && !self.world.stimulate(&[being.body()], Column(&[strength]))?[0]
        {
            return Ok(false);
        }
        if let Some(other) = it.who.filter(|_| self.beings[who].mind != Mind::None)
            && self.beings[other].is_present
            && self.beings[other].may_be_player()
        {
            self.set_player(other, true);
        }
        self.add_happening(who, it);
        if it.to.is_none_or(|it| it == who) {
            self.deal(who, it.who);
        }
        if asks {
            self.prompt(who, Why::Noticed);
        }
        Ok(true)
    }

    /// Chatter mustn't push out a blow, nor anything a player's latest words to the being.
    fn make_room(&mut self, who: Who) {
        let all = &mut self.beings[who].happenings;
        let is_chatter = |it: &Happening| {
            matches!(it.kind.shown(), HappeningKind::Heard | HappeningKind::Parted)
                && it.to != Some(who)
                || it.kind.is_sighting()
        };
        if let Some(place) = all.iter().position(is_chatter) {
            all.remove(place);
            return;
        }
        let (mut speakers, mut is_kept) = (Vec::new(), vec![false; all.len()]);
        for (age, (place, it)) in all.iter().enumerate().rev().enumerate() {
            let speaker = it.who.filter(|speaker| {
                it.kind == HappeningKind::Heard
                    && it.to == Some(who)
                    && it.concerns.contains(speaker)
            });
            let latest =
                speaker.filter(|it| speakers.len() < MOST_WAITING && !speakers.contains(it));
            speakers.extend(latest);
            is_kept[place] = age < MOST_HAPPENINGS - 1 || latest.is_some();
        }
        let mut is_kept = is_kept.into_iter();
        all.retain(|_| is_kept.next() == Some(true));
    }

    /// Whether a kind of thing, or what it yields, changes a need in that direction.
    fn relieves(&self, kind: &Kind, need: &str, sign: f64) -> bool {
        let yielded = kind
            .yields
            .as_ref()
            .and_then(|it| self.kind_numbers.get(it))
            .map(|&it| &*self.kinds[it as usize]);
        let effects = [Some(kind), yielded]
            .into_iter()
            .flatten()
            .flat_map(|it| [&it.eat, &it.drink, &it.usage]);
        effects.flatten().flatten().any(|it| it.0 == need && it.1 * sign > 0.0)
    }

    /// Its urgent needs, by their places in its vessel, with the sign of a change that would help.
    #[inline]
    pub(crate) fn urgent_needs(&self, who: Who) -> impl Iterator<Item = (usize, f64)> {
        let (body, needs) = (self.beings[who].body(), self.vessel(who).needs.iter().enumerate());
        let levels = needs.zip(self.world.levels(body));
        levels.map(|((at, it), level)| (at, it.relief(level))).filter(|it| it.1 != 0.0)
    }

    #[inline]
    pub(crate) fn is_empty(&self, thing: ThingId) -> bool {
        self.kind(thing).yields.is_some() && self.left(thing) == 0.0
    }

    /// Cuts a list of things to `most`. The nearest that relieves each urgent need has a place,
    /// however much is nearer, and then the nearest for each other use.
    fn choose_things(&self, who: Who, found: &mut Vec<Found>, most: usize) {
        if found.len() <= most {
            return;
        }
        let kind = |it: &Found| &*self.kinds[it.group as usize];
        let has_stock =
            |it: &Found| kind(it).yields.is_none() || !self.is_empty(ThingId::at(it.id as usize));
        let needs = &self.vessel(who).needs;
        let reliefs = self.urgent_needs(who).filter_map(|(at, sign)| {
            found
                .iter()
                .position(|it| self.relieves(kind(it), &needs[at].name, sign) && has_stock(it))
        });
        let uses =
            (0..4).filter_map(|bit| found.iter().position(|it| kind(it).uses >> bit & 1 == 1));
        let reserved: SmallVec<[usize; 8]> = reliefs.chain(uses).collect();
        shortlist(found, most, reserved);
    }

    pub(crate) fn sense_inventory(&self, who: Who, senses: &mut Senses) {
        let found = |&it: &ThingId| Found {
            metres: 0.0,
            key: 0,
            id: it.index() as u32,
            group: self.things[it].kind,
        };
        senses.inventory.clear();
        senses.inventory.extend(self.beings[who].carried.iter().map(found));
        self.choose_things(who, &mut senses.inventory, MOST_CARRIED);
    }
}

impl<H: Host> Engine<H> {
    /// As `notice`, and it is remembered too. `by` is the run that worded it, if any.
    pub(crate) fn inform(
        &mut self,
        who: Who,
        it: &Happening,
        gist: Gist,
        strength: f64,
        by: Option<RunId>,
    ) -> Result<bool> {
        if !self.notice(who, it, strength, true)? {
            return Ok(false);
        }
        let concerns =
            self.beings[who].happenings.last().map(|it| it.concerns.clone()).unwrap_or_default();
        let mut memory = Memory::of(it.who, gist, strength, &concerns);
        if let Some(run) = by.map(|it| &self.runs[it]) {
            memory.origin = if run.actor == who { "npc" } else { "game" };
            memory.is_scripted = run.is_scripted() && self.skills[usize::from(run.skill)].is_own;
        }
        self.remember(who, memory);
        Ok(true)
    }

    /// Once a second, those whom a menace has come near notice it. Nobody else looks out.
    pub(crate) fn alarm(&mut self, menace: Who) -> Result<()> {
        self.set_timer_after(Owner::Menace(menace), 1.0);
        let (radius, mut senses) =
            (self.rules.alarm_distance, self.spare_senses.take().unwrap_or_default());
        senses.found.clear();
        if !self.beings[menace].is_dead {
            self.near(
                menace,
                Layer::Beings,
                Search::within(radius, MOST_ALARMED),
                &mut senses.found,
            )?;
        }
        let near: ThinVec<_> = senses.found.iter().map(|it| Who::at(it.id as usize)).collect();
        self.spare_senses = Some(senses);
        if self.beings[menace].rarities.as_ref().is_some_and(|it| it.alarmed == near) {
            return Ok(());
        }
        let before =
            std::mem::replace(&mut self.beings[menace].rarities_mut().alarmed, near.clone());
        let sighting = Happening::new(HappeningKind::Menace, menace, None);
        for who in near.into_iter().filter(|it| !before.contains(it)) {
            if !self.beings[who].is_menace {
                self.inform(who, &sighting, Gist::Menace, ALARM, None)?;
            }
        }
        Ok(())
    }

    pub(crate) fn announce_death(&mut self, who: Who) -> Result<()> {
        let (sight, mut found) = (self.rules.sight, Vec::new());
        self.near(who, Layer::Beings, Search::within(sight, MOST_ALARMED), &mut found)?;
        let died = Happening::new(HappeningKind::Died, who, None);
        found.iter().try_for_each(|it| {
            self.inform(Who::at(it.id as usize), &died, Gist::Died, 0.6, None).map(drop)
        })
    }

    /// The beings in sight. However many are nearer, there is a place for one that has just hit
    /// it, for its partner, and for the nearest living enemy, menace, player and other being.
    pub(crate) fn sense_beings(&mut self, who: Who, senses: &mut Senses) -> Result<()> {
        let (sight, found) = (self.rules.sight, &mut senses.beings);
        self.near(
            who,
            Layer::Beings,
            Search { each: OF_A_GROUP, ..Search::within(sight, ALL) },
            found,
        )?;
        found
            .iter()
            .take(MOST_BEINGS)
            .for_each(|it| self.beings.prefetch::<1>(Who::at(it.id as usize)));
        if found.len() < OF_A_GROUP {
            return Ok(());
        }
        let blows = senses
            .happenings
            .iter()
            .rev()
            .filter(|it| it.kind == HappeningKind::Hit && it.to == Some(who));
        let special: SmallVec<[Who; 4]> =
            blows.filter_map(|it| it.who).take(2).chain(self.beings[who].partner).collect();
        for &other in &special {
            let (id, index) = (Id::Being(other), other.index() as u32);
            if found.iter().all(|it| it.id != index)
                && self.has_body(other)
                && self.perceives(who, id, sight)?
            {
                let metres = self.position(Id::Being(who))?.distance(self.position(id)?);
                let place = found.partition_point(|it| it.metres <= metres);
                found.insert(place, Found { metres, key: 0, id: index, group: self.group(id) });
            }
        }
        if found.len() > MOST_BEINGS {
            let special = special
                .iter()
                .filter_map(|other| found.iter().position(|it| it.id as usize == other.index()));
            let enemies = Only::Factions(self.factions.enemies(self.faction_number(who)));
            let enemy = found.iter().position(|it| enemies.has(it.group) && it.group & DEAD == 0);
            let sort = |it: &Found| it.group & ((1 << FACTION_SHIFT) - 1);
            let nearest =
                (0..DEAD).filter_map(|group| found.iter().position(|it| sort(it) == group));
            let reserved: SmallVec<[usize; 8]> = special.chain(enemy).chain(nearest).collect();
            shortlist(found, MOST_BEINGS, reserved);
        }
        Ok(())
    }

    /// The things in sight, and the landmarks that it knows of.
    pub(crate) fn sense_things(&mut self, who: Who, senses: &mut Senses) -> Result<()> {
        let (sight, landmark_sight) = (self.rules.sight, self.rules.landmark_sight);
        let mut is_urgent = None;
        senses.things.clear();
        for (layer, radius, most) in [
            (Layer::Things, sight, MOST_THINGS),
            (Layer::Landmarks, landmark_sight, MOST_LANDMARKS),
        ] {
            self.near(
                who,
                layer,
                Search { each: OF_A_KIND, ..Search::within(radius, ALL) },
                &mut senses.found,
            )?;
            for it in
                senses.found.iter().filter(|it| self.kinds[it.group as usize].uses & HARVEST != 0)
            {
                self.things.prefetch::<2>(ThingId::at(it.id as usize));
            }
            if senses.found.len() >= OF_A_KIND
                && *is_urgent.get_or_insert_with(|| self.urgent_needs(who).next().is_some())
            {
                self.look_past_empties(who, layer, radius, &mut senses.found)?;
            }
            self.choose_things(who, &mut senses.found, most);
            senses.things.extend_from_slice(&senses.found);
        }
        senses.things.sort_by_key(|it| it.metres.to_bits());
        // Their records have arrived by now, and a mind is apt to read their states next.
        for it in senses.beings.iter().filter(|_| senses.is_filled[0]) {
            self.world.prefetch(self.beings[Who::at(it.id as usize)].body());
        }
        Ok(())
    }

    /// Where all that are listed of a kind of resource are empty, the farthest gives way to the
    /// nearest that isn't.
    #[cold]
    fn look_past_empties(
        &mut self,
        who: Who,
        layer: Layer,
        radius: f64,
        found: &mut Vec<Found>,
    ) -> Result<()> {
        let (mut more, thing) = (Vec::new(), |it: &Found| ThingId::at(it.id as usize));
        let mut empty: Vec<_> = found
            .iter()
            .filter(|it| self.kinds[it.group as usize].yields.is_some() && self.is_empty(thing(it)))
            .map(|it| it.group)
            .collect();
        empty.sort_unstable();
        for kind in empty.chunk_by(u32::eq).filter(|it| it.len() == OF_A_KIND).map(|it| it[0]) {
            self.near(
                who,
                layer,
                Search { only: Only::Kind(kind), ..Search::within(radius, 256) },
                &mut more,
            )?;
            if let (Some(full), Some(last)) = (
                more.iter().find(|it| !self.is_empty(thing(it))),
                found.iter().rposition(|it| it.group == kind),
            ) {
                found.remove(last);
                found.insert(found.partition_point(|it| it.metres <= full.metres), *full);
            }
        }
        Ok(())
    }
}
