//! A scene's map: what it hides and muffles, and the game's changes to it.

use enliven_map::{Cell, Map, Tile};

use crate::host::{Engine, Host, Result, invalid};
use crate::records::{Id, Who};
use crate::scene::Scene;
use crate::space::Layer;
use crate::space::grid::{ALL, Path, Search};
use crate::table::Handle;
use crate::value::{Point, Position, between};

/// No leg on a map is longer, so those whom a tile may stop are all near it.
pub const LONGEST_LEG: f64 = 32.0;
/// Each wall makes a sound seem this many times as far away.
const MUFFLING: f64 = 3.0;
const MOST_WALLS: u32 = 4;

/// How something is perceived.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Sense {
    Sight,
    Sound,
    /// Walls make no difference.
    Knowledge,
}

impl Sense {
    /// For two points that are within `radius` of each other.
    #[inline]
    pub fn reaches(self, map: &Map, one: Point, other: Point, radius: f64) -> bool {
        match self {
            Self::Sight => map.sees(one, other),
            Self::Sound => {
                let walls = map.walls_between(one, other, MOST_WALLS);
                walls < MOST_WALLS
                    && (0..walls).fold(between(one, other), |it, _| it * MUFFLING) <= radius
            }
            Self::Knowledge => true,
        }
    }
}

impl Scene {
    pub fn map(&self) -> Option<&Map> {
        self.space.map.as_deref()
    }

    /// The map, unless the game moves the beings.
    #[inline(always)]
    pub(crate) fn walls(&self) -> Option<&Map> {
        self.space.map.as_deref().filter(|_| !self.is_hosted())
    }

    /// People stand closer together among walls, so the grids' cells are made to fit their sight.
    pub(crate) fn put_map(&mut self, map: Map) {
        let (size, now) = ((self.rules.sight as u32).clamp(16, 64).next_power_of_two(), self.now());
        self.space.beings.resize(size.into(), now);
        self.space.things.resize(size.into(), now);
        self.space.map = Some(Box::new(map));
    }

    fn needed_map(&self) -> Result<&Map> {
        self.map().ok_or_else(|| invalid("the scene has no map"))
    }

    pub fn tile(&self, (column, row): Cell) -> Result<Tile> {
        let map = self.needed_map()?;
        let (width, height) = (map.width() as i32, map.height() as i32);
        if !((0..width).contains(&column) && (0..height).contains(&row)) {
            return Err(invalid(format!(
                "column {column}, row {row} is outside the map of {width} by {height} tiles"
            )));
        }
        Ok(map.get(column, row))
    }

    pub(crate) fn put_tile(&mut self, cell: Cell, tile: Tile) -> Result<()> {
        let map = self.space.map.as_mut().ok_or_else(|| invalid("the scene has no map"))?;
        map.set(cell.0, cell.1, tile).map_err(|it| invalid(it.to_string()))?;
        self.note_tile(cell, tile);
        Ok(())
    }

    /// The points of the way from one to the other, both included.
    pub fn path(&mut self, start: Point, end: Point, opens: bool) -> Option<Vec<Point>> {
        let Some(map) = &self.space.map else { return Some(vec![start, end]) };
        let route = map.path(&mut self.space.scratch, start, end, 0.0, opens).0?;
        Some(std::iter::once(start).chain(route).collect())
    }

    pub fn check_standing(&self, position: Position) -> Result<()> {
        match self.walls().filter(|it| it.at(position.point()) == Tile::Wall) {
            Some(map) => {
                let ((x, y), (column, row)) = (position.point(), map.cell_of(position.point()));
                Err(invalid(format!(
                    "a being can't be at ({x}, {y}), since column {column}, row {row} is a wall"
                )))
            }
            None => Ok(()),
        }
    }

    /// The position, or the nearest floor if it is in a wall or outside the map.
    pub fn out_of_walls(&self, position: Position) -> Result<Position> {
        let Some(map) = self.walls().filter(|it| it.at(position.point()) == Tile::Wall) else {
            return Ok(position);
        };
        let floor = map.nearest_floor(position.point(), f64::INFINITY);
        floor.map(Position::flat).ok_or_else(|| invalid("the map has no floor to stand on"))
    }
}

impl<H: Host> Engine<H> {
    /// Gives the scene a map, in place of any that it has. Whoever is then in a wall is put on the
    /// nearest floor, whatever is outside it is brought in, and walkers find their way again.
    pub fn set_map(&mut self, map: Map) -> Result<()> {
        if map.nearest_floor((0.0, 0.0), f64::INFINITY).is_none() {
            return Err(invalid("the map has no floor to stand on"));
        }
        self.put_map(map);
        if self.is_hosted() {
            self.start_looking();
            return Ok(());
        }
        for thing in self.all_things(true) {
            let at = Position::flat(self.things[thing].at);
            let inside = self.bound(at)?;
            if inside != at && self.things[thing].holder.is_none() {
                self.put_down(thing, inside)?;
            }
        }
        for who in self.all_beings(false) {
            self.beings[who].home = self.out_of_walls(self.beings[who].home)?;
            self.find_footing(who)?;
        }
        self.start_looking();
        Ok(())
    }

    /// One who stands where a wall is built is put on the nearest floor.
    pub fn set_tile(&mut self, cell: Cell, tile: Tile) -> Result<()> {
        let old = self.tile(cell)?;
        if old == tile {
            return Ok(());
        }
        self.put_tile(cell, tile)?;
        let map = self.needed_map()?;
        let (centre, size) = (map.centre(cell.0, cell.1), map.tile_size());
        if map.nearest_floor(centre, f64::INFINITY).is_none() {
            self.put_tile(cell, old)?;
            return Err(invalid("the map would have no floor to stand on"));
        }
        if tile == Tile::Floor || self.is_hosted() {
            return Ok(());
        }
        let (mut near, now) = (Vec::new(), self.now());
        let search = Search::within(2.0 * LONGEST_LEG + size, ALL);
        self.search(centre, Layer::Beings, &search, &mut near);
        for who in near.iter().map(|it| Who::at(it.id as usize)) {
            let (map, leg) = (self.needed_map()?, self.beings[who].leg);
            let here = leg.at(now);
            let mut corners = [leg.to]
                .into_iter()
                .chain(self.corners(who))
                .scan(here, |from, to| Some((std::mem::replace(from, to), to)));
            let crosses = |(from, to): (Point, Point)| {
                let beside = |low: f64, high: f64, at: f64| {
                    (low.min(high) - size..=low.max(high) + size).contains(&at)
                };
                from != to && beside(from.0, to.0, centre.0) && beside(from.1, to.1, centre.1)
            };
            let is_affected = map.at(here) == Tile::Wall || corners.any(crosses);
            drop(corners);
            if is_affected && self.beings[who].is_present {
                self.find_footing(who)?;
            }
        }
        Ok(())
    }

    /// Stops a being, out of any wall, and has it set off again if it is going somewhere.
    fn find_footing(&mut self, who: Who) -> Result<()> {
        let at = self.out_of_walls(Position::flat(self.point(Id::Being(who))))?;
        self.teleport(who, at)?;
        self.on_moved(Id::Being(who));
        Ok(())
    }
}
