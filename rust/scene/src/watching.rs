//! What a server collects for those who watch a scene: moves, and calls for timelines.

use std::collections::{BTreeMap, VecDeque};

use enliven_map::{Cell, Map, Tile};
use foldhash::{HashMap, HashMapExt};
use serde::Serialize;
use smol_str::SmolStr;

use crate::records::{Id, Mind, ThingId, Who};
use crate::scene::Scene;
use crate::value::{Json, Point};

/// How many of the table minds' calls are kept, among all beings.
const MOST_KEPT: usize = 1 << 17;
/// Bytes of JSON in a call that is kept with those.
const LONGEST_KEPT: usize = 512;
/// Each leg's move has the next ones, so without a limit a long way would cost its length squared.
const MOST_CORNERS: usize = 24;
/// How many of a square's tiles are read for its shade.
const MOST_SAMPLES: i32 = 8;

/// For a timeline: a call's being and its id, skill, arguments, tool result, player and concerns.
pub type MadeCall = (SmolStr, u64, SmolStr, Option<Json>, Json, SmolStr, Vec<SmolStr>);

/// A table mind's call that concerns no player.
#[derive(Debug, Clone, Serialize)]
pub struct KeptCall {
    /// How many calls came before it.
    number: u64,
    tick: i64,
    /// The host's, once it has stamped the call.
    cursor: Option<u64>,
    #[serde(skip)]
    name: SmolStr,
    skill: SmolStr,
    arguments: Option<Json>,
    result: Json,
}

#[derive(Default)]
pub(crate) struct Watched {
    /// The names whose position, journey or holder has changed, each with its id if it is a being's.
    moved: Option<Vec<(SmolStr, Option<u64>)>>,
    /// The calls for the host, by their numbers.
    calls: Option<Vec<(u64, MadeCall)>>,
    count: u64,
    /// The tiles that have changed, while moves are collected.
    tiles: BTreeMap<Cell, Tile>,
    /// How many beings have left the scene.
    pub departures: u64,
    kept: VecDeque<KeptCall>,
    /// The id of each kept call's being, apart so that a search is quick.
    callers: VecDeque<u64>,
}

/// What only a scene with a map, factions or property has to tell of a being or a thing.
#[derive(Debug, Clone, Default, PartialEq, Serialize)]
pub struct Extras {
    #[serde(skip_serializing_if = "Vec::is_empty")]
    corners: Vec<Point>,
    #[serde(skip_serializing_if = "Option::is_none")]
    faction: Option<SmolStr>,
    #[serde(skip_serializing_if = "Option::is_none")]
    count: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    owner: Option<SmolStr>,
    #[serde(skip_serializing_if = "Option::is_none")]
    price: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    meta: Option<Json>,
}

impl Extras {
    fn unless_empty(self) -> Option<Box<Self>> {
        (self != Self::default()).then(|| Box::new(self))
    }
}

/// How a name or a tile stands after a change. In the game's own space, only the game knows the
/// points.
#[derive(Debug, Clone, Serialize)]
#[serde(untagged)]
pub enum Move {
    /// With its id, where it is, and where it is going at what speed.
    Being(SmolStr, u64, Point, Option<(Point, f64)>, Option<Box<Extras>>),
    /// With its kind, where it is, its holder and what is left of it.
    Thing(SmolStr, SmolStr, Point, Option<SmolStr>, f64, Option<Box<Extras>>),
    /// With its id, if it was a being's.
    Removed(SmolStr, Option<u64>),
    /// With its column and row.
    Tile(i32, i32, Tile),
}

impl Move {
    pub fn being(&self) -> Option<u64> {
        match *self {
            Self::Being(_, id, ..) => Some(id),
            Self::Removed(_, id) => id,
            Self::Thing(..) | Self::Tile(..) => None,
        }
    }

    /// The bytes that it keeps alive, roughly.
    pub fn size(&self) -> usize {
        let (Self::Being(.., Some(it)) | Self::Thing(.., Some(it))) = self else {
            return size_of::<Self>();
        };
        let meta = it.meta.as_ref().map_or(0, |it| it.text().len());
        size_of::<Self>() + size_of::<Extras>() + size_of_val(&it.corners[..]) + meta
    }
}

/// A rectangle of a map, in squares of `step` tiles a side.
#[derive(Debug, Clone, Copy)]
pub struct Area {
    pub first: Cell,
    /// How many squares across and down, but for those outside the map.
    pub size: (u16, u16),
    pub step: u16,
}

impl Area {
    fn rows(self, map: &Map, letter: impl Fn(Cell) -> char) -> Vec<String> {
        let along = |first: i32, end: u32, count: u16| {
            (first.max(0)..end as i32).step_by(self.step.max(1).into()).take(count.into())
        };
        let columns = along(self.first.0, map.width(), self.size.0);
        let rows = along(self.first.1, map.height(), self.size.1);
        rows.map(|row| columns.clone().map(|column| letter((column, row))).collect()).collect()
    }

    /// A letter for each square's first tile.
    pub fn tiles(self, map: &Map) -> Vec<String> {
        self.rows(map, |(column, row)| b".#ODL"[map.get(column, row) as usize].into())
    }

    /// A digit for each square: how many eighths of it aren't floor. Tiles are read along its
    /// diagonal, which crosses every wall that runs across or down it.
    pub fn shades(self, map: &Map) -> Vec<String> {
        let (width, height) = (map.width() as i32, map.height() as i32);
        let step = i32::from(self.step.max(1));
        let samples = step.min(MOST_SAMPLES);
        self.rows(map, |(column, row)| {
            let tile = |by: i32| map.get((column + by).min(width - 1), (row + by).min(height - 1));
            let walls = (0..samples).filter(|it| tile(it * step / samples) != Tile::Floor).count();
            (b'0' + (walls as i32 * MOST_SAMPLES / samples) as u8).into()
        })
    }
}

impl Scene {
    /// Says whether calls and moves are to be collected, which costs time. Table minds' calls that
    /// concern no player are kept here if moves are collected too, and are otherwise left out.
    pub fn collect(&mut self, calls: bool, moves: bool) {
        let (calls, moved) = (calls.then(Vec::new), moves.then(Vec::new));
        let Watched { count, departures, .. } = self.log.watched;
        self.log.watched = Watched { calls, moved, count, departures, ..Watched::default() };
    }

    #[inline(always)]
    pub(crate) fn note_move(&mut self, id: Id) {
        if self.log.watched.moved.is_some() {
            let being = if let Id::Being(who) = id { Some(self.beings[who].id) } else { None };
            let name = self.name(id).clone();
            if let Some(moved) = &mut self.log.watched.moved {
                moved.push((name, being));
            }
        }
    }

    pub(crate) fn note_tile(&mut self, cell: Cell, tile: Tile) {
        if self.log.watched.moved.is_some() {
            self.log.watched.tiles.insert(cell, tile);
        }
    }

    #[inline]
    fn being_extras(&self, who: Who) -> Option<Box<Extras>> {
        self.beings[who].rarities.as_ref()?;
        let corners = self.corners(who).take(MOST_CORNERS).collect();
        let faction = self.faction(who).map(|it| it.name.clone());
        Extras { corners, faction, ..Extras::default() }.unless_empty()
    }

    fn thing_extras(&self, thing: ThingId) -> Option<Box<Extras>> {
        let (own, price) = (self.property(thing), self.price(thing));
        let count = Some(own.count).filter(|&it| it != 1);
        Extras { count, owner: own.owner, price, meta: own.meta, ..Extras::default() }
            .unless_empty()
    }

    pub fn extras(&self, id: Id) -> Option<Box<Extras>> {
        match id {
            Id::Being(who) => self.being_extras(who),
            Id::Thing(thing) => self.thing_extras(thing),
        }
    }

    /// If the scene has a day: its ticks, and the seconds since midnight at tick 0.
    pub fn day(&self) -> Option<(i64, i64)> {
        self.clock.day.map(|it| (it, self.clock.start))
    }

    /// The path, if there is one. It is `None` if finding that out takes over `most_work`.
    pub fn path_within(
        &mut self,
        (start, end): (Point, Point),
        most_work: u64,
    ) -> Option<Option<Vec<Point>>> {
        let Some(map) = &self.space.map else { return Some(Some(vec![start, end])) };
        let route = map.path_within(&mut self.space.scratch, (start, end), true, most_work)?;
        Some(route.map(|it| std::iter::once(start).chain(it).collect()))
    }

    /// One for each tile and each name that has changed, and then for the `others` that the game
    /// has moved.
    pub fn take_moves(&mut self, others: Vec<SmolStr>) -> Vec<Move> {
        let mut moved = self.log.watched.moved.as_mut().map(std::mem::take).unwrap_or_default();
        moved.extend(others.into_iter().map(|it| (it, None)));
        // A being is put in the space before it has its id, so only the last that was noted holds.
        let mut ids = HashMap::with_capacity(moved.len());
        for (name, id) in &moved {
            let last = ids.entry(name.as_str()).or_insert(None);
            *last = id.or(*last);
        }
        let tiles = std::mem::take(&mut self.log.watched.tiles);
        let mut moves = Vec::with_capacity(tiles.len() + ids.len());
        moves.extend(tiles.into_iter().map(|((column, row), it)| Move::Tile(column, row, it)));
        for (name, _) in &moved {
            let Some(id) = ids.remove(name.as_str()) else { continue };
            let is_it = |&it: &Who| self.beings[it].is_present && self.beings[it].name == *name;
            let being = id.and_then(|it| self.by_id(it)).filter(is_it);
            moves.push(match being.map(Id::Being).or_else(|| self.find(name)) {
                Some(it @ Id::Being(who)) => {
                    let (id, extras) = (self.beings[who].id, self.being_extras(who));
                    Move::Being(name.clone(), id, self.point(it), self.journey(who), extras)
                }
                Some(it @ Id::Thing(thing)) => {
                    let (kind, left, holder) = self.thing_view(thing);
                    let (at, extras) = (self.point(self.anchor(it)), self.thing_extras(thing));
                    Move::Thing(name.clone(), kind, at, holder, left, extras)
                }
                None => Move::Removed(name.clone(), id),
            });
        }
        moves
    }

    #[inline(always)]
    pub(crate) fn collects_calls(&self) -> bool {
        self.log.watched.calls.is_some()
    }

    pub(crate) fn collect_call(&mut self, who: Who, call: MadeCall) {
        let (being, tick) = (&self.beings[who], self.now());
        let length = call.3.as_ref().map_or(0, |it| it.text().len()) + call.4.text().len();
        let is_kept = matches!(being.mind, Mind::Table(_))
            && !being.is_player
            && call.5.is_empty()
            && call.6.is_empty()
            && length <= LONGEST_KEPT;
        let Watched { calls, moved, count, kept, callers, .. } = &mut self.log.watched;
        let number = std::mem::replace(count, *count + 1);
        if let Some(calls) = calls.as_mut().filter(|_| !is_kept) {
            calls.push((number, call));
        } else if moved.is_some() {
            if kept.len() == MOST_KEPT {
                kept.pop_front();
                callers.pop_front();
            }
            let (name, id, skill, arguments, result, ..) = call;
            kept.push_back(KeptCall { number, tick, cursor: None, name, skill, arguments, result });
            callers.push_back(id);
        }
    }

    /// Those that aren't kept here, by their numbers.
    pub fn take_calls(&mut self) -> Vec<(u64, MadeCall)> {
        self.log.watched.calls.as_mut().map(std::mem::take).unwrap_or_default()
    }

    /// Gives a cursor to the kept calls that have none. Returns the next call's number.
    pub fn stamp_calls(&mut self, cursor: u64) -> u64 {
        let new = self.log.watched.kept.iter_mut().rev().take_while(|it| it.cursor.is_none());
        new.for_each(|it| it.cursor = Some(cursor));
        self.log.watched.count
    }

    /// Up to `most` of a being's kept calls that have been stamped, the latest first.
    pub fn kept_calls(&self, id: u64, most: usize) -> Vec<KeptCall> {
        let Watched { kept, callers, .. } = &self.log.watched;
        let own = callers.iter().enumerate().rev().filter(|it| *it.1 == id).map(|it| &kept[it.0]);
        own.filter(|it| it.cursor.is_some()).take(most).cloned().collect()
    }

    /// Drops the kept calls of every being that has had this name.
    pub fn drop_calls(&mut self, name: &str) {
        let Watched { kept, callers, .. } = &mut self.log.watched;
        if kept.iter().any(|it| it.name == name) {
            let mut calls = kept.iter();
            callers.retain(|_| calls.next().is_some_and(|it| it.name != name));
            kept.retain(|it| it.name != name);
        }
    }

    /// A number that goes up whenever a being comes or goes.
    pub fn cast_revision(&self) -> u64 {
        2 * self.log.watched.departures + self.counts().0 as u64
    }

    /// On the plane: the ids of the beings around a point, and the names of the things that lie
    /// there or that they carry. It finds no more than `most` of a layer.
    pub fn region(&mut self, centre: Point, radius: f64, most: usize) -> (Vec<u64>, Vec<SmolStr>) {
        let (mut beings, mut things) = (Vec::new(), Vec::new());
        for id in self.around(centre, radius, most) {
            if let Id::Being(who) = id {
                beings.push(self.beings[who].id);
                things.extend(self.inventory(who));
            } else {
                things.push(self.name(id).clone());
            }
        }
        (beings, things)
    }

    /// The first `count` names after `after`, of the living beings or else of the things that are
    /// no signposts, and how many there are in all.
    pub fn page(&self, of_beings: bool, after: &str, count: usize) -> (Vec<SmolStr>, usize) {
        let mut names: Vec<&str> = if of_beings {
            let all = self.beings.iter().filter(|it| self.has_body(it.0));
            all.map(|it| it.1.name.as_str()).collect()
        } else {
            let all = self.things.iter().filter(|it| it.1.is_present && !it.1.is_signpost);
            all.map(|it| it.1.name.as_str()).collect()
        };
        let total = names.len();
        names.retain(|it| *it > after);
        if count < names.len() {
            names.select_nth_unstable(count);
            names.truncate(count);
        }
        names.sort_unstable();
        (names.into_iter().map(SmolStr::from).collect(), total)
    }
}
