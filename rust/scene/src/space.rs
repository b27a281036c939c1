//! Where beings and things are: on the built-in plane, or in the game's own space.
//!
//! The rest of the scene moves and perceives only through these functions, and a being's way is one
//! [`Leg`] at a time. Either space may have a map, whose walls stop sight.

mod cells;
pub mod grid;
mod tree;
pub mod walls;

use enliven_map::Map;
use serde::{Deserialize, Serialize};
use smol_str::SmolStr;

use crate::host::{Engine, Host, Request, Result, invalid};
use crate::records::{Id, ThingId, Who};
use crate::scene::Scene;
use crate::space::grid::{Entry, Found, Grid, Path, Search};
use crate::space::walls::Sense;
use crate::table::Handle;
use crate::value::{Point, Position, between, is_coordinate};

/// The bits of a being's group. A crowd of one group can't hide another.
pub const MENACE: u32 = 1;
pub const PLAYER: u32 = 2;
pub const DEAD: u32 = 4;
/// Its faction's number is above those.
pub const FACTION_SHIFT: u32 = 3;

/// The groups that a search is for.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Only {
    Any,
    Kind(u32),
    /// Those who are alive.
    Players,
    /// A bit for each faction's number.
    Factions(u64),
    /// The same, less the groups that have any of these bits.
    FactionsBut(u64, u32),
}

impl Only {
    #[inline(always)]
    pub fn has(self, group: u32) -> bool {
        let is_among = |bits: u64| bits >> (group >> FACTION_SHIFT & 63) & 1 == 1;
        match self {
            Self::Any => true,
            Self::Kind(kind) => group == kind,
            Self::Players => group & (MENACE | PLAYER | DEAD) == PLAYER,
            Self::Factions(bits) => is_among(bits),
            Self::FactionsBut(bits, mask) => group & mask == 0 && is_among(bits),
        }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Layer {
    Beings,
    Things,
    Landmarks,
}

impl Layer {
    pub const ALL: [Self; 3] = [Self::Beings, Self::Things, Self::Landmarks];

    #[inline(always)]
    pub fn id(self, found: &Found) -> Id {
        match self {
            Self::Beings => Id::Being(Who::at(found.id as usize)),
            _ => Id::Thing(ThingId::at(found.id as usize)),
        }
    }
}

/// A straight-line movement. With no speed, it stands still.
#[derive(Debug, Clone, Copy, Default, Serialize, Deserialize)]
pub struct Leg {
    pub from: Point,
    pub to: Point,
    /// The tick at which it began, which may be before the clock did, and metres a tick.
    pub start: i64,
    pub speed: f64,
}

impl Leg {
    pub fn standing(at: Point) -> Self {
        Self { from: at, to: at, start: 0, speed: 0.0 }
    }

    pub fn is_sound(&self) -> bool {
        [self.from.0, self.from.1, self.to.0, self.to.1, self.speed].into_iter().all(is_coordinate)
            && (self.speed > 0.0 || self.speed == 0.0 && self.from == self.to)
    }

    #[inline(always)]
    fn along(&self, metres: f64) -> Point {
        let (Self { from, to, .. }, length) = (*self, between(self.from, self.to));
        // Rounding must not leave a walker just short of `to` on the tick it should arrive.
        let (has_arrived, share) = (metres >= length - 1e-6, metres / length);
        let on_the_way = (from.0 + (to.0 - from.0) * share, from.1 + (to.1 - from.1) * share);
        std::hint::select_unpredictable(has_arrived, to, on_the_way)
    }
}

impl Path for Leg {
    const SLACK: f64 = 0.125;

    #[inline(always)]
    fn at(&self, now: i64) -> Point {
        self.along(self.speed * now.saturating_sub(self.start).max(0) as f64)
    }

    #[inline]
    fn stays_until(&self, now: i64, low: Point, high: Point) -> Option<i64> {
        let to = self.to;
        if self.speed == 0.0 || (low.0..=high.0).contains(&to.0) && (low.1..=high.1).contains(&to.1)
        {
            return None;
        }
        let at = self.at(now);
        let share = |at: f64, to: f64, low: f64, high: f64| match to {
            _ if to > high => (high - at) / (to - at),
            _ if to < low => (low - at) / (to - at),
            _ => 1.0,
        };
        let share = share(at.0, to.0, low.0, high.0).min(share(at.1, to.1, low.1, high.1));
        Some(now.saturating_add((share * between(at, to) / self.speed) as i64))
    }
}

pub(crate) struct Space {
    /// Half of the plane's size, or none for the game's own space.
    pub half: Option<f64>,
    pub beings: Grid<Leg>,
    things: Grid<Point>,
    landmarks: Grid<Point>,
    pub map: Option<Box<Map>>,
    pub scratch: enliven_map::Search,
    /// The work of searches that ticks have yet to pay for, and how many this tick has put off.
    pub spent: (u64, u32),
}

impl Space {
    pub fn new(size: Option<f64>) -> Self {
        let half = size.map(|it| it / 2.0);
        let (map, scratch, spent) = Default::default();
        Self {
            half,
            beings: Grid::new(64.0),
            things: Grid::new(64.0),
            landmarks: Grid::new(128.0),
            map,
            scratch,
            spent,
        }
    }

    fn of_things(&mut self, layer: Layer) -> &mut Grid<Point> {
        if layer == Layer::Landmarks { &mut self.landmarks } else { &mut self.things }
    }
}

impl Scene {
    /// Whether the game has the space, and says when beings arrive.
    #[inline(always)]
    pub(crate) fn is_hosted(&self) -> bool {
        self.space.half.is_none()
    }

    fn layer(&self, id: Id) -> Layer {
        match id {
            Id::Being(_) => Layer::Beings,
            Id::Thing(thing) if self.kind(thing).landmark => Layer::Landmarks,
            Id::Thing(_) => Layer::Things,
        }
    }

    pub(crate) fn group(&self, id: Id) -> u32 {
        match id {
            Id::Thing(thing) => self.things[thing].kind,
            Id::Being(who) => {
                let it = &self.beings[who];
                let own = if it.is_menace {
                    MENACE
                } else {
                    PLAYER * u32::from(it.is_player || it.is_marked)
                };
                own | (DEAD * u32::from(it.is_dead))
                    | u32::from(self.faction_number(who)) << FACTION_SHIFT
            }
        }
    }

    pub(crate) fn regroup(&mut self, who: Who) {
        let group = self.group(Id::Being(who));
        self.space.beings.regroup(who.index() as u32, group);
    }

    /// Files a being or a thing on the plane, as its record has it.
    pub(crate) fn file(&mut self, id: Id) {
        let (group, layer, now) = (self.group(id), self.layer(id), self.now());
        match id {
            _ if self.is_hosted() => {}
            Id::Being(who) => {
                let (being, id) = (&self.beings[who], who.index() as u32);
                self.space.beings.insert(Entry { path: being.leg, key: being.key, id, group }, now);
            }
            Id::Thing(thing) => {
                let (it, id) = (&self.things[thing], thing.index() as u32);
                self.space
                    .of_things(layer)
                    .insert(Entry { path: it.at, key: it.key, id, group }, now);
            }
        }
    }

    /// What has its place in the space: a carried thing is where its holder is.
    #[inline(always)]
    pub(crate) fn anchor(&self, id: Id) -> Id {
        match id {
            Id::Thing(thing) => self.things[thing].holder.map_or(id, Id::Being),
            Id::Being(_) => id,
        }
    }

    #[inline(always)]
    pub(crate) fn point(&self, id: Id) -> Point {
        match id {
            Id::Being(who) => self.beings[who].leg.at(self.now()),
            Id::Thing(thing) => self.things[thing].at,
        }
    }

    /// Searches the plane around a point.
    #[inline]
    pub(crate) fn search(
        &mut self,
        centre: Point,
        layer: Layer,
        search: &Search,
        found: &mut Vec<Found>,
    ) {
        let now = self.now();
        found.clear();
        match layer {
            Layer::Beings => self.space.beings.search(centre, now, search, found),
            _ => self.space.of_things(layer).search(centre, now, search, found),
        }
    }

    /// As `search`, for what walls don't keep from a being at that point.
    #[inline(never)]
    fn search_on_map(
        &mut self,
        centre: Point,
        layer: Layer,
        search: &Search,
        sense: Sense,
        found: &mut Vec<Found>,
    ) {
        let (now, Space { beings, things, map, .. }) = (self.now(), &mut self.space);
        let admits =
            |at| map.as_ref().is_none_or(|it| sense.reaches(it, centre, at, search.radius));
        found.clear();
        match layer {
            Layer::Beings => beings.search_where(centre, now, search, admits, found),
            _ => things.search_where(centre, now, search, admits, found),
        }
    }

    /// Stops it where it is on the plane.
    #[inline]
    pub(crate) fn halt(&mut self, who: Who) {
        if self.beings[who].leg.speed != 0.0 {
            let at = self.point(Id::Being(who));
            self.set_leg(who, Leg::standing(at));
        }
        if self.space.map.is_some() {
            self.leave_route(who);
        }
    }

    /// Starts loading what a being will look at, in the two stages of [`Grid::prefetch_around`].
    pub(crate) fn prefetch_view(&self, who: Who, has_cells: bool) {
        let (Self { space, rules, .. }, centre) = (self, self.beings[who].leg.to);
        space.beings.prefetch_around(centre, rules.sight, has_cells);
        space.things.prefetch_around(centre, rules.sight, has_cells);
        space.landmarks.prefetch_around(centre, rules.landmark_sight, has_cells);
    }

    /// The same, for one that looks only for beings, and may be on the move.
    pub(crate) fn prefetch_beings_near(&self, who: Who, radius: f64, has_cells: bool) {
        self.space.beings.prefetch_around(self.point(Id::Being(who)), radius, has_cells);
    }

    #[inline(always)]
    pub(crate) fn set_leg(&mut self, who: Who, leg: Leg) {
        let now = self.now();
        self.beings[who].leg = leg;
        self.space.beings.redirect(who.index() as u32, leg, now);
        self.note_move(Id::Being(who));
    }
}

impl<H: Host> Engine<H> {
    /// Where a being or a thing is, or its holder.
    #[inline(always)]
    pub fn position(&mut self, id: Id) -> Result<Position> {
        self.own_position(self.anchor(id))
    }

    /// A thing that is about to be dropped has a place in the game's space, and still a holder.
    #[inline(always)]
    fn own_position(&mut self, id: Id) -> Result<Position> {
        if self.is_hosted() {
            return self.ask(Request::Position { name: self.name(id).clone() });
        }
        Ok(Position::flat(self.point(id)))
    }

    /// The nearest position that the space has.
    #[inline]
    pub fn bound(&mut self, position: Position) -> Result<Position> {
        let Some(half) = self.space.half else { return self.ask(Request::Bound { position }) };
        if let Some(map) = &self.space.map {
            // The far edges belong to the tiles beyond them.
            let inside =
                |at: f64, tiles: u32| at.min((f64::from(tiles) - 1e-6) * map.tile_size()).max(0.0);
            return Ok(Position::flat((
                inside(position.x, map.width()),
                inside(position.y, map.height()),
            )));
        }
        Ok(Position::flat((position.x.min(half).max(-half), position.y.min(half).max(-half))))
    }

    /// The position as the space has it, unless it is outside.
    pub fn place_for(&mut self, wanted: Position) -> Result<Position> {
        let inside = self.bound(wanted)?;
        if inside.distance(wanted) > 0.0 {
            let [wanted, inside] = [wanted, inside]
                .map(|it| Vec::from_iter(it.coordinates().map(|it| format!("{it:?}"))).join(", "));
            return Err(invalid(format!(
                "the position ({wanted}) is outside the space, whose edge is ({inside})"
            )));
        }
        Ok(inside)
    }

    /// Adds it afresh, whether or not it is there. If this fails, nothing has changed.
    pub(crate) fn add_to_space(&mut self, id: Id, position: Position) -> Result<()> {
        if self.is_hosted() {
            let (name, layer) = (self.name(id).clone(), self.layer(id) as u8);
            self.ask::<()>(Request::Add { name, position, layer })?;
        }
        let (key, at) =
            (self.next_key(), if self.is_hosted() { (0.0, 0.0) } else { position.point() });
        match id {
            Id::Being(who) => {
                let being = &mut self.beings[who];
                (being.key, being.leg) = (key, Leg::standing(at));
            }
            Id::Thing(thing) => {
                let thing = &mut self.things[thing];
                (thing.key, thing.at) = (key, at);
            }
        }
        self.file(id);
        self.note_move(id);
        Ok(())
    }

    pub(crate) fn remove_from_space(&mut self, id: Id) {
        let layer = self.layer(id);
        match id {
            _ if self.is_hosted() => self.tell(Request::Remove { name: self.name(id).clone() }),
            Id::Being(who) => drop(self.space.beings.remove(who.index() as u32)),
            Id::Thing(thing) => drop(self.space.of_things(layer).remove(thing.index() as u32)),
        }
        self.note_move(id);
    }

    pub(crate) fn teleport(&mut self, who: Who, position: Position) -> Result<()> {
        self.note_move(Id::Being(who));
        if self.is_hosted() {
            return self.ask(Request::Move { name: self.name_of(who), position });
        }
        self.beings[who].leg = Leg::standing(position.point());
        self.file(Id::Being(who));
        self.halt(who);
        Ok(())
    }

    /// Sends a being from `here` to stop `within` metres short. Returns the seconds that it will
    /// take, unless the game will say.
    #[inline]
    pub(crate) fn go(
        &mut self,
        who: Who,
        here: Position,
        to: Position,
        speed: f64,
        within: f64,
    ) -> Result<Option<f64>> {
        if self.is_hosted() {
            self.note_move(Id::Being(who));
            self.ask::<()>(Request::Go { name: self.name_of(who), to, speed, within })?;
            return Ok(None);
        }
        let from = here.point();
        let to = self.walls().map_or(to.point(), |it| it.walk_until(from, to.point()));
        let leg = Leg { from, to, start: self.now(), speed: speed.min(1e12) / self.rate() };
        let metres = (between(from, to) - within).max(0.0);
        let to = if metres > 0.0 { leg.along(metres) } else { from };
        self.set_leg(who, if leg.speed > 0.0 { Leg { to, ..leg } } else { Leg::standing(from) });
        Ok(Some(metres / speed))
    }

    #[inline]
    pub(crate) fn stop(&mut self, who: Who) {
        if self.is_hosted() {
            self.tell(Request::Stop { name: self.name_of(who) });
        } else {
            self.halt(who);
        }
    }

    /// Fills `found` with what a being sees in a layer, or the landmarks that it knows of, nearest
    /// first.
    #[inline]
    pub fn near(
        &mut self,
        who: Who,
        layer: Layer,
        search: Search,
        found: &mut Vec<Found>,
    ) -> Result<()> {
        let sense = if layer == Layer::Landmarks { Sense::Knowledge } else { Sense::Sight };
        self.near_by(sense, who, layer, search, found)
    }

    #[inline]
    pub(crate) fn near_by(
        &mut self,
        sense: Sense,
        who: Who,
        layer: Layer,
        search: Search,
        found: &mut Vec<Found>,
    ) -> Result<()> {
        if self.is_hosted() {
            return self.near_in_game(sense, who, layer, search, found);
        }
        let (centre, skip) =
            (self.point(Id::Being(who)), (layer == Layer::Beings).then_some(who.index() as u32));
        if self.space.map.is_some() && sense != Sense::Knowledge {
            self.search_on_map(centre, layer, &Search { skip, ..search }, sense, found);
        } else {
            self.search(centre, layer, &Search { skip, ..search }, found);
        }
        Ok(())
    }

    fn near_in_game(
        &mut self,
        sense: Sense,
        who: Who,
        layer: Layer,
        search: Search,
        found: &mut Vec<Found>,
    ) -> Result<()> {
        let request =
            Request::Near { name: self.name_of(who), layer: layer as u8, radius: search.radius };
        let perceived: Vec<(SmolStr, f64)> = self.ask(request)?;
        found.clear();
        for (place, (name, metres)) in perceived.into_iter().enumerate() {
            let Some(id) = self.find(&name).filter(|&it| self.layer(it) == layer) else { continue };
            let group = self.group(id);
            let index = match id {
                Id::Being(who) => who.index(),
                Id::Thing(thing) => thing.index(),
            };
            if search.only.has(group) && self.map_allows(sense, who, id, search.radius)? {
                found.push(Found { metres, key: place as u64, id: index as u32, group });
            }
        }
        search.limit(found);
        Ok(())
    }

    /// Whether the map, if there is one, lets that through.
    fn map_allows(&mut self, sense: Sense, who: Who, other: Id, radius: f64) -> Result<bool> {
        if self.space.map.is_none() || sense == Sense::Knowledge {
            return Ok(true);
        }
        let (here, there) = (self.position(Id::Being(who))?, self.own_position(other)?);
        Ok(self.map().is_none_or(|it| sense.reaches(it, here.point(), there.point(), radius)))
    }

    /// `other` must have a place of its own in the space.
    pub fn perceives(&mut self, who: Who, other: Id, radius: f64) -> Result<bool> {
        self.perceives_by(Sense::Sight, who, other, radius)
    }

    pub(crate) fn perceives_by(
        &mut self,
        sense: Sense,
        who: Who,
        other: Id,
        radius: f64,
    ) -> Result<bool> {
        let is_near = if self.is_hosted() {
            let (name, other) = (self.name_of(who), self.name(other).clone());
            self.ask(Request::Perceives { name, other, radius })?
        } else {
            between(self.point(Id::Being(who)), self.point(other)) <= radius
        };
        Ok(is_near && self.map_allows(sense, who, other, radius)?)
    }

    pub(crate) fn sees(&mut self, who: Who, id: Id) -> Result<bool> {
        let (anchor, sight) = (self.anchor(id), self.rules.sight);
        Ok(anchor == Id::Being(who) || self.perceives(who, anchor, sight)?)
    }

    /// Whether the map or the game's own space has something in between, such as a wall.
    pub(crate) fn is_blocked(&mut self, who: Who, id: Id) -> Result<bool> {
        let anchor = self.anchor(id);
        match self.is_hosted() {
            _ if anchor == Id::Being(who) => Ok(false),
            true => self.is_hidden(who, anchor),
            false => Ok(!self.map_allows(Sense::Sight, who, anchor, f64::INFINITY)?),
        }
    }

    /// For the game's own space, where `other` must be.
    pub(crate) fn is_hidden(&mut self, who: Who, other: Id) -> Result<bool> {
        let there = self.own_position(other)?;
        let radius = self.position(Id::Being(who))?.distance(there) + 1.0;
        Ok(!self.perceives(who, other, radius)?)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::random::mix;
    use crate::space::grid::ALL;

    #[test]
    fn the_grid_finds_what_a_scan_of_everything_finds() {
        let mut word = 1;
        let mut number = |most: u64| {
            word = mix(word);
            word % (most + 1)
        };
        // The first crowd stands on a few spots, and the last is spread over many cells.
        for span in [2, 60, 4000] {
            let (mut grid, mut all) = (Grid::<Leg>::new(64.0), vec![None::<Entry<Leg>>; 600]);
            for step in 0..12_000 {
                let (now, id) = (step / 20, number(599) as u32);
                if step % 20 == 0 {
                    grid.advance(now);
                }
                let point = (number(span) as f64 - 9.0, number(span) as f64 - 9.0);
                match (&mut all[id as usize], number(if step < 4000 { 3 } else { 40 })) {
                    (entry @ Some(_), 0) => *entry = grid.remove(id).and(None),
                    (Some(entry), 1..20) => {
                        let speed = (1 + number(40)) as f64 / 8.0;
                        entry.path = Leg { from: entry.path.at(now), to: point, start: now, speed };
                        grid.redirect(id, entry.path, now);
                    }
                    (entry, 1..3) => {
                        let (key, group) = (step as u64, number(2) as u32);
                        grid.insert(
                            *entry.insert(Entry { path: Leg::standing(point), key, id, group }),
                            now,
                        );
                    }
                    _ => {}
                }
                let search = Search {
                    radius: number(if step % 9 == 0 { 5000 } else { 90 }) as f64,
                    most: [1, 9, 40, ALL][number(3) as usize],
                    each: [3, ALL][number(1) as usize],
                    only: if step % 7 == 0 { Only::Kind(1) } else { Only::Any },
                    skip: Some(id),
                };
                let found = |&Entry { path, key, id, group }: &Entry<Leg>| Found {
                    metres: between(path.at(now), point),
                    key,
                    id,
                    group,
                };
                let is_wanted = |it: &Found| {
                    it.metres <= search.radius && it.id != id && search.only.has(it.group)
                };
                let mut expected: Vec<_> =
                    all.iter().flatten().map(found).filter(is_wanted).collect();
                search.trim(&mut expected);
                let mut found = Vec::new();
                grid.search(point, now, &search, &mut found);
                assert_eq!(found, expected, "span {span}, step {step}");
            }
        }
    }
}
