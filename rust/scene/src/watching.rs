//! What a server collects for those who watch a scene: moves, and calls for timelines.

use std::collections::{BTreeMap, VecDeque};

use enliven_map::{Cell, Tile};
use foldhash::{HashMap, HashMapExt};
use serde::Serialize;
use smol_str::SmolStr;

use crate::records::{Id, Mind, Who};
use crate::scene::Scene;
use crate::value::{Json, Point};

/// How many of the table minds' calls are kept, among all beings.
const MOST_KEPT: usize = 1 << 17;
/// Bytes of JSON in a call that is kept with those.
const LONGEST_KEPT: usize = 512;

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

/// How a name stands after a change. In the game's own space, only the game knows the points.
#[derive(Debug, Clone, Serialize)]
#[serde(untagged)]
pub enum Move {
    /// With its id, where it is, and where it is going at what speed.
    Being(SmolStr, u64, Point, Option<(Point, f64)>),
    /// With its kind, where it is, its holder and what is left of it.
    Thing(SmolStr, SmolStr, Point, Option<SmolStr>, f64),
    /// With its id, if it was a being's.
    Removed(SmolStr, Option<u64>),
}

impl Move {
    pub fn name(&self) -> &SmolStr {
        let (Self::Being(name, ..) | Self::Thing(name, ..) | Self::Removed(name, _)) = self;
        name
    }

    pub fn being(&self) -> Option<u64> {
        match *self {
            Self::Being(_, id, ..) => Some(id),
            Self::Thing(..) => None,
            Self::Removed(_, id) => id,
        }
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

    /// The column, row and present state of each tile that has changed.
    pub fn take_tiles(&mut self) -> Vec<(i32, i32, Tile)> {
        let tiles = std::mem::take(&mut self.log.watched.tiles).into_iter();
        tiles.map(|((column, row), tile)| (column, row, tile)).collect()
    }

    /// One for each name that has changed, and then for the `others` that the game has moved.
    pub fn take_moves(&mut self, others: Vec<SmolStr>) -> Vec<Move> {
        let mut moved = self.log.watched.moved.as_mut().map(std::mem::take).unwrap_or_default();
        moved.extend(others.into_iter().map(|it| (it, None)));
        // A being is put in the space before it has its id, so only the last that was noted holds.
        let mut ids = HashMap::with_capacity(moved.len());
        for (name, id) in &moved {
            let last = ids.entry(name.as_str()).or_insert(None);
            *last = id.or(*last);
        }
        let mut moves = Vec::with_capacity(ids.len());
        for (name, _) in &moved {
            let Some(id) = ids.remove(name.as_str()) else { continue };
            let is_it = |&it: &Who| self.beings[it].is_present && self.beings[it].name == *name;
            let being = id.and_then(|it| self.by_id(it)).filter(is_it);
            moves.push(match being.map(Id::Being).or_else(|| self.find(name)) {
                Some(it @ Id::Being(who)) => {
                    let id = self.beings[who].id;
                    Move::Being(name.clone(), id, self.point(it), self.journey(who))
                }
                Some(it @ Id::Thing(thing)) => {
                    let (kind, left, holder) = self.thing_view(thing);
                    Move::Thing(name.clone(), kind, self.point(self.anchor(it)), holder, left)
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
