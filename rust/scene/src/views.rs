//! The scene as its host reads it: plain data, with names in place of handles.

use serde::Serialize;
use smallvec::SmallVec;
use smol_str::SmolStr;

use crate::host::{Engine, Host, Result};
use crate::perception::Senses;
use crate::records::{Id, Mind, Outcome, Reasons, RunId, Step, ThingId, Who};
use crate::scene::Scene;
use crate::space::grid::{Found, Path, Search};
use crate::space::{Layer, Leg};
use crate::table::Handle;
use crate::things::{HARVEST, PICK_UP};
use crate::value::{Json, Point, Position, Value};

type Names = Vec<SmolStr>;

/// Its kind, who, text, to and concerns.
pub type HappeningView = (&'static str, Option<SmolStr>, SmolStr, Option<SmolStr>, Names);

/// The last call's skill and outcome, its result or else its reason and message, the player for
/// whom it was made, and its concerns.
pub type LastView = (SmolStr, &'static str, Option<Json>, SmolStr, Names);

/// Its name, kind and distance; a bit for each of a thing's uses; a being's state; and bits for
/// dead, asleep, menace, player, talking, empty and hostile. Then its position, a being's faction,
/// and a thing's count, owner and price.
#[derive(Serialize)]
pub struct Seen(
    SmolStr,
    SmolStr,
    f64,
    u8,
    Option<SmolStr>,
    u8,
    Position,
    Option<SmolStr>,
    u32,
    Option<SmolStr>,
    Option<u32>,
);

/// Its kind, its portions or stock, and its holder.
pub type ThingView = (SmolStr, f64, Option<SmolStr>);

/// Whether it is engaged, whose turn it is, whether a line is being said, whether it is over, and
/// the last line with its concerns.
pub type TalkView = (bool, Option<SmolStr>, bool, bool, Option<SmolStr>, Names);

/// Its number and skill, whether it is endless, its concerns, the names that it needs, and whether
/// its step goes somewhere, with the name of that place if it has one.
pub type RunView = (u64, u16, bool, Names, Names, bool, Option<SmolStr>);

/// Its id and vessel, and whether it is a marked player and a menace.
pub type BeingView = (u64, u16, bool, bool);

/// What changes as a being acts: whether it is dead, its partner and focus, the numbers of its run,
/// its queued run and all its runs, and its reasons to be asked.
pub type Activity = (bool, Option<SmolStr>, SmolStr, Option<u64>, Option<u64>, Vec<u64>, Reasons);

/// Its faction, the call that its schedule asks for, its coins, and the second of the day if the
/// scene has a `day` or the being a schedule.
type Society = (Option<SmolStr>, Option<(SmolStr, Json)>, u64, Option<u32>);

/// All of an observation that a scene knows, in the order of Python's `observe`.
#[derive(Serialize)]
pub struct Observation(
    i64,
    SmolStr,
    SmallVec<[f64; 8]>,
    SmallVec<[bool; 8]>,
    [Position; 2],
    [Vec<Seen>; 3],
    Vec<HappeningView>,
    Option<LastView>,
    Option<u16>,
    Vec<(SmolStr, SmolStr, Names)>,
    (Option<SmolStr>, SmolStr, Option<TalkView>),
    Reasons,
    Society,
);

impl Scene {
    /// The being that is in the scene under that name.
    #[inline]
    pub fn present(&self, name: &str) -> Option<Who> {
        self.who(name).filter(|&it| self.beings[it].is_present)
    }

    pub fn thing_named(&self, name: &str) -> Option<ThingId> {
        if let Id::Thing(thing) = self.find(name)? { Some(thing) } else { None }
    }

    fn name_or_nobody(&self, who: Option<Who>) -> SmolStr {
        who.map(|it| self.name_of(it)).unwrap_or_default()
    }

    /// How many beings there are, and how many things.
    pub fn counts(&self) -> (usize, usize) {
        (self.names.beings, self.names.things)
    }

    /// In the order of adding. One that has been despawned stays until the scene is settled.
    pub fn all_beings(&self, living_only: bool) -> Vec<Who> {
        let all = self
            .beings
            .iter()
            .filter(|it| it.1.is_present && (!living_only || self.world.contains(it.1.body())));
        let mut all: Vec<_> = all.map(|(who, it)| (it.key, who)).collect();
        all.sort();
        all.into_iter().map(|it| it.1).collect()
    }

    /// In the order of making.
    pub fn all_things(&self, with_signposts: bool) -> Vec<ThingId> {
        let mut all = self.things.select(|it| it.is_present && (with_signposts || !it.is_signpost));
        all.sort_by_key(|&it| self.things[it].made);
        all
    }

    /// Every being's and player's name that the scene holds, present or not.
    pub fn all_names(&self) -> Names {
        self.beings.iter().map(|it| it.1.name.clone()).collect()
    }

    /// Up to `most` of the beings and things that are here, for a likely spelling.
    pub fn some_names(&self, most: usize) -> Names {
        let beings = self.beings.iter().filter(|it| it.1.is_present).map(|it| &it.1.name);
        let things = self.things.iter().filter(|it| it.1.is_present).map(|it| &it.1.name);
        beings.chain(things).take(most).cloned().collect()
    }

    pub fn is_signpost(&self, name: &str) -> bool {
        self.thing_named(name).is_some_and(|it| self.things[it].is_signpost)
    }

    pub fn players(&self) -> Names {
        self.names.players.iter().map(|&it| self.name_of(it)).collect()
    }

    /// Whether the name is known to be a player's, and whether it may be one's.
    pub fn standing(&self, name: &str) -> (bool, bool) {
        self.who(name)
            .map(|it| &self.beings[it])
            .map_or((false, true), |it| (it.is_player, it.may_be_player()))
    }

    pub fn being_view(&self, who: Who) -> BeingView {
        let it = &self.beings[who];
        (it.id, it.vessel, it.is_marked, it.is_menace)
    }

    pub fn mind_of(&self, who: Who) -> Mind {
        self.beings[who].mind
    }

    pub fn activity(&self, who: Who) -> Activity {
        let (it, number) = (&self.beings[who], |it| self.runs[it].number);
        let (partner, runs) =
            (it.partner.map(|it| self.name_of(it)), it.runs.iter().copied().map(number).collect());
        (
            it.is_dead,
            partner,
            self.name_or_nobody(it.focus),
            it.run.map(number),
            it.queued.map(number),
            runs,
            it.why,
        )
    }

    pub fn inventory(&self, who: Who) -> Names {
        self.beings[who].carried.iter().map(|&it| self.things[it].name.clone()).collect()
    }

    pub fn happenings(&self, who: Who) -> Vec<HappeningView> {
        let name = |it: Option<Who>| it.map(|it| self.name_of(it));
        let all = self.beings[who].happenings.iter();
        all.map(|it| {
            (
                it.kind.name(),
                name(it.who),
                self.sentence(it),
                name(it.to),
                self.names_of(&it.concerns),
            )
        })
        .collect()
    }

    pub fn last(&self, who: Who) -> Option<LastView> {
        let (skill, none) = (self.beings[who].last_skill?, SmolStr::default());
        let Some(it) = &self.beings[who].last else {
            return Some((self.skill_name(skill, &none), "done", None, none, Vec::new()));
        };
        let result =
            (!matches!(it.outcome, Outcome::Done(Value::None))).then(|| it.outcome.result().json());
        Some((
            self.skill_name(skill, &it.label),
            it.outcome.name(),
            result,
            self.name_or_nobody(it.player),
            self.names_of(&it.concerns),
        ))
    }

    /// Each with the player for whom it was set, and its concerns.
    pub fn goals(&self, who: Who) -> Vec<(SmolStr, SmolStr, Names)> {
        let goals = self.beings[who].notes.iter().filter(|it| it.key.is_empty());
        goals
            .map(|it| {
                (
                    self.name_or_nobody(it.player),
                    self.text_of(&it.value),
                    self.names_of(&it.concerns),
                )
            })
            .collect()
    }

    /// The notes that concern no player.
    pub fn own_notes(&self, who: Who) -> Vec<(SmolStr, Json)> {
        let notes = self.beings[who]
            .notes
            .iter()
            .filter(|it| !it.key.is_empty() && it.player.is_none() && it.concerns.is_empty());
        notes.map(|it| (it.key.clone(), it.value.json())).collect()
    }

    pub fn talk_view(&self, who: Who, other: Who) -> Option<TalkView> {
        let it = &self.talks[self.talk_of(who, other)?];
        let (turn, concerns) =
            (it.turn.map(|it| self.name_of(it)), self.names_of(&it.line_concerns));
        Some((it.is_engaged, turn, it.is_speaking, it.is_over, it.last_line.clone(), concerns))
    }

    pub fn run_view(&self, who: Who, number: u64) -> Option<RunView> {
        let it = self.beings[who]
            .runs
            .iter()
            .map(|&it| &self.runs[it])
            .find(|it| it.number == number)?;
        let needs = it.watched.iter().filter(|it| it.1).map(|it| self.name(it.0).clone()).collect();
        let to = if let Step::Go(go) = &it.step { Some(self.place_name(&go.to)) } else { None };
        Some((
            number,
            it.skill,
            it.is_endless,
            self.names_of(&it.all_concerns()),
            needs,
            to.is_some(),
            to.flatten(),
        ))
    }

    pub fn thing_view(&self, thing: ThingId) -> ThingView {
        (
            self.kind(thing).name.clone(),
            self.left(thing),
            self.things[thing].holder.map(|it| self.name_of(it)),
        )
    }

    /// On the plane: where a being is going, and at how many metres a second.
    pub fn journey(&self, who: Who) -> Option<(Point, f64)> {
        let leg: Leg = self.beings[who].leg;
        (leg.speed > 0.0 && leg.at(self.now()) != leg.to).then(|| (leg.to, leg.speed * self.rate()))
    }

    /// On the plane: where the beings with these ids are, as x and y in turn.
    pub fn points(&self, ids: impl Iterator<Item = u64>) -> Result<Vec<f64>> {
        let mut points = Vec::with_capacity(2 * ids.size_hint().0);
        for id in ids {
            let unknown = || {
                enliven_core::Error::Unknown(format!(
                    "The scene has no being with id {}.",
                    id as i64
                ))
            };
            points.extend(<[f64; 2]>::from(
                self.point(Id::Being(self.by_id(id).ok_or_else(unknown)?)),
            ));
        }
        Ok(points)
    }

    /// On the plane: the beings and the things around a point, with no more than `most` of a layer.
    pub fn around(&mut self, centre: Point, radius: f64, most: usize) -> Vec<Id> {
        let (mut found, mut all) = (Vec::new(), Vec::new());
        for layer in Layer::ALL {
            self.search(centre, layer, &Search::within(radius, most), &mut found);
            all.extend(found.iter().map(|it| layer.id(it)));
        }
        all
    }

    /// On the plane: the beings that are outside a rectangle, in the order of adding.
    pub fn outside(&self, low: Point, high: Point) -> Names {
        let found = self.space.beings.outside(self.now(), low, high);
        found.into_iter().map(|it| self.name_of(Who::at(it as usize))).collect()
    }

    fn seen_thing(&self, it: &Found, at: Position) -> Seen {
        let thing = ThingId::at(it.id as usize);
        let (kind, is_empty) = (self.kind(thing), self.is_empty(thing));
        let lacking = if is_empty {
            HARVEST
        } else {
            PICK_UP * u8::from(self.things[thing].holder.is_some())
        };
        Seen(
            self.things[thing].name.clone(),
            kind.name.clone(),
            it.metres,
            kind.uses & !lacking,
            None,
            u8::from(is_empty) << 5,
            at,
            None,
            self.count(thing),
            self.owner(thing).cloned(),
            self.price(thing),
        )
    }

    fn seen_being(&self, viewer: Who, it: &Found, at: Position) -> Option<Seen> {
        let who = Who::at(it.id as usize);
        let (being, state) = (&self.beings[who], self.state(who)?);
        let marks = [
            state.is_final,
            state.is_quiet,
            being.is_menace,
            being.is_marked,
            being.partner.is_some(),
            false,
            self.are_enemies(viewer, who),
        ];
        let marks = marks.into_iter().enumerate().map(|(bit, is_so)| u8::from(is_so) << bit).sum();
        Some(Seen(
            being.name.clone(),
            self.vessel(who).name.clone(),
            it.metres,
            0,
            Some(state.name.clone()),
            marks,
            at,
            self.faction(who).map(|it| it.name.clone()),
            1,
            None,
            None,
        ))
    }
}

impl<H: Host> Engine<H> {
    /// For a function skill: its being's position and heading, its seconds so far, and whether it
    /// is endless.
    pub fn context(&mut self, run: RunId) -> Result<(Position, Point, f64, bool)> {
        let who = self.runs[run].actor;
        Ok((
            self.position(Id::Being(who))?,
            self.beings[who].heading,
            self.elapsed(run),
            self.runs[run].is_endless,
        ))
    }

    /// What a being knows of its situation. It changes nothing.
    pub fn observe(&mut self, who: Who) -> Result<Observation> {
        self.refit()?;
        let mut senses =
            Senses { happenings: self.beings[who].happenings.clone(), ..Senses::default() };
        self.sense_things(who, &mut senses)?;
        self.sense_beings(who, &mut senses)?;
        self.sense_inventory(who, &mut senses);
        let (position, state) = (self.position(Id::Being(who))?, self.stance(who, 0)?.state);
        let inventory = senses.inventory.iter().map(|it| self.seen_thing(it, position)).collect();
        let (mut things, mut beings) = (Vec::new(), Vec::new());
        for it in &senses.things {
            let at = self.position(Layer::Things.id(it))?;
            things.push(self.seen_thing(it, at));
        }
        for it in &senses.beings {
            let at = self.position(Layer::Beings.id(it))?;
            beings.extend(self.seen_being(who, it, at));
        }
        let errand = self.errand(who).map(|(skill, arguments)| {
            let arguments = arguments.iter().map(|it| (it.0.as_str(), self.named(&it.1)));
            (self.skills[usize::from(skill)].name.clone(), Value::object(arguments).json())
        });
        let (being, vessel) = (&self.beings[who], self.vessel(who));
        let talk = being.partner.and_then(|it| self.talk_view(who, it));
        let keeps_time = self.clock.day.is_some() || self.schedule(who).is_some();
        let second = keeps_time.then(|| self.second_of_day());
        Ok(Observation(
            self.now(),
            self.state_name(Some(state)),
            (0..vessel.needs.len())
                .filter_map(|it| self.world.level_at(being.body(), it))
                .collect(),
            (0..vessel.flags.len()).filter_map(|it| self.world.flag_at(being.body(), it)).collect(),
            [position, being.home],
            [inventory, things, beings],
            self.happenings(who),
            self.last(who),
            being.run.map(|it| self.runs[it].skill),
            self.goals(who),
            (being.partner.map(|it| self.name_of(it)), self.name_or_nobody(being.focus), talk),
            being.why,
            (self.faction(who).map(|it| it.name.clone()), errand, self.coins(who), second),
        ))
    }
}
