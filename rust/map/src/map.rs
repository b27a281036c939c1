//! The map, and its queries in metres.

use crate::blocks::Blocks;
use crate::grid::Grid;
use crate::line::{Fixed, ONE, Segment};
use crate::regions::Regions;
use crate::{Cell, Error, Point, Saved, Tile};

/// How near a straight walk may pass to a wall's corner. It is far more than any rounding error.
const MARGIN: i64 = ONE / 1024;

/// A rectangle of tiles, with wall all round it.
///
/// The tile at column `c` and row `r` covers x from `c` up to `c + 1` and y from `r` up to `r + 1`,
/// times the tile size. Lines are traced exactly between their ends, rounded to 1/65,536 of a tile.
#[derive(Clone)]
pub struct Map {
    tiles: Saved,
    pub(crate) grid: Grid,
    pub(crate) regions: Regions,
}

impl Map {
    /// Makes a map from each [`Tile`]'s number, row by row.
    ///
    /// # Errors
    ///
    /// If a size is out of range, `codes` doesn't fit it, or one of them is not a tile.
    pub fn new(width: u32, height: u32, tile_metres: f64, codes: &[u8]) -> Result<Self, Error> {
        Ok(Self::build(Saved::new(width, height, tile_metres, codes)?, codes))
    }

    /// The map that `saved` was taken from.
    pub fn from_saved(saved: &Saved) -> Self {
        Self::build(saved.clone(), &saved.codes())
    }

    fn build(tiles: Saved, codes: &[u8]) -> Self {
        let grid = Grid::new(tiles.width, tiles.height, codes);
        let regions = Regions::new(tiles.width, codes, &grid.solid);
        Self { tiles, grid, regions }
    }

    /// The map as it is now, at the cost of a pointer for every 4,096 tiles.
    pub fn saved(&self) -> Saved {
        self.tiles.clone()
    }

    pub fn width(&self) -> u32 {
        self.tiles.width
    }

    pub fn height(&self) -> u32 {
        self.tiles.height
    }

    /// A tile's width in metres.
    pub fn tile_size(&self) -> f64 {
        self.tiles.tile_size
    }

    /// Each tile's number, row by row.
    pub fn tiles(&self) -> Vec<u8> {
        self.tiles.codes()
    }

    #[inline]
    pub fn get(&self, column: i32, row: i32) -> Tile {
        self.tiles.get((column, row))
    }

    /// The tile that holds `point`.
    #[inline]
    pub fn at(&self, point: Point) -> Tile {
        self.tiles.get(self.cell_of(point))
    }

    /// The column and row that hold `point`, which may be outside the map. NaN is outside.
    #[inline]
    pub fn cell_of(&self, point: Point) -> Cell {
        let floor = |it: f64| if it >= 0.0 { it as i32 } else { (it.floor() as i32).min(-1) };
        (floor(point.0 / self.tile_size()), floor(point.1 / self.tile_size()))
    }

    #[inline]
    pub fn centre(&self, column: i32, row: i32) -> Point {
        ((f64::from(column) + 0.5) * self.tile_size(), (f64::from(row) + 0.5) * self.tile_size())
    }

    /// `None` outside the map.
    #[inline]
    pub(crate) fn locate(&self, point: Point) -> Option<Fixed> {
        let (x, y) = (point.0 / self.tile_size(), point.1 / self.tile_size());
        let is_within = |it: f64, side: u32| (it >= 0.0) & (it < f64::from(side));
        (is_within(x, self.width()) & is_within(y, self.height())).then(|| Fixed::new(x, y))
    }

    /// Changes a tile. Opening, closing or locking a door takes constant time. A change that joins
    /// or parts regions of floor takes time in proportion to the smaller.
    ///
    /// # Errors
    ///
    /// [`Error::Outside`] or [`Error::TooManyDoors`], and then nothing has changed.
    pub fn set(&mut self, column: i32, row: i32, tile: Tile) -> Result<(), Error> {
        let cell = (column, row);
        let old = self.tiles.replace(cell, tile)?;
        if old == tile || (old.is_door() && tile.is_door()) {
            self.grid.set(cell, tile);
        } else if self.regions.is_exhausted() {
            *self = Self::from_saved(&self.tiles);
        } else {
            self.regions.change(&self.tiles, &mut self.grid, cell, old);
        }
        Ok(())
    }

    /// Whether `a` and `b` are in the map and in sight of each other.
    ///
    /// Walls and shut doors block sight, as do two that touch at a corner. The tiles that hold `a`
    /// and `b` don't.
    #[inline]
    pub fn sees(&self, a: Point, b: Point) -> bool {
        let (Some(a), Some(b)) = (self.locate(a), self.locate(b)) else { return false };
        !Segment::new(&self.grid.opaque, a, b).is_blocked()
    }

    /// Whether they would be in sight of each other with every door shut.
    #[inline]
    pub fn sees_without_doors(&self, a: Point, b: Point) -> bool {
        let (Some(a), Some(b)) = (self.locate(a), self.locate(b)) else { return false };
        !Segment::new(&self.grid.solid, a, b).is_blocked()
    }

    /// How many separate runs of walls and shut doors block sight from `a` to `b`, up to `most`.
    /// It is `most` if either is outside the map.
    pub fn walls_between(&self, a: Point, b: Point, most: u32) -> u32 {
        let (Some(a), Some(b)) = (self.locate(a), self.locate(b)) else { return most };
        let segment = Segment::new(&self.grid.opaque, a, b);
        if segment.is_blocked() { segment.runs(most) } else { 0 }
    }

    /// Whether `point` is on floor or in an open door.
    #[inline]
    pub fn can_stand(&self, point: Point) -> bool {
        self.locate(point).is_some_and(|it| !self.grid.opaque.get(it.cell()))
    }

    /// Whether one can walk straight from `a` to `b` without opening a door. One may leave a door
    /// that is shut.
    ///
    /// No position on the way is then in a wall, however it is rounded, provided that each of its
    /// coordinates is kept between those of `a` and `b`.
    pub fn is_clear(&self, a: Point, b: Point) -> bool {
        let (Some(a), Some(b)) = (self.locate(a), self.locate(b)) else { return false };
        let is_leaving = self.grid.opaque.get(a.cell()) && self.tiles.get(a.cell()).is_door();
        !Segment::new(&self.grid.opaque, a, b).touches(MARGIN, is_leaving)
    }

    /// The farthest point towards `b` to which the way from `a` [is clear](Self::is_clear), to
    /// within 1/64 of a tile. It is `a` if there is none.
    pub fn walk_until(&self, a: Point, b: Point) -> Point {
        if self.is_clear(a, b) {
            return b;
        }
        let tiles = (b.0 - a.0).abs().max((b.1 - a.1).abs()) / self.tile_size();
        if !tiles.is_finite() || !self.is_clear(a, a) {
            return a;
        }
        let longest = f64::from(self.width().max(self.height()));
        let (mut clear, mut blocked, mut farthest) = (0.0, (longest / tiles).min(1.0), a);
        while (blocked - clear) * tiles > 1.0 / 128.0 {
            let middle = (clear + blocked) / 2.0;
            match lerp(a, b, middle) {
                point if self.is_clear(a, point) => (clear, farthest) = (middle, point),
                _ => blocked = middle,
            }
        }
        farthest
    }

    /// `point` if it is on floor, and otherwise the nearest centre of a floor tile, if there is one
    /// within `most_metres`. A door is not floor.
    pub fn nearest_floor(&self, point: Point, most_metres: f64) -> Option<Point> {
        if self.at(point) == Tile::Floor {
            return Some(point);
        }
        let (width, height) = (self.width() as i32, self.height() as i32);
        let (column, row) = self.cell_of(point);
        let (column, row) = (column.clamp(0, width - 1), row.clamp(0, height - 1));
        let (mut nearest, mut most) = (None, most_metres);
        for offset in 0..height {
            let reach = ((most / self.tile_size()) as i32).saturating_add(1).min(width.max(height));
            if offset > reach {
                break;
            }
            for row in
                [row - offset, row + offset].into_iter().filter(|it| (0..height).contains(it))
            {
                let limits = ((column - reach).max(0), (column + reach).min(width - 1));
                for found in self.grid.solid.rows.nearest_unset(row, column, limits) {
                    let Some(centre) = found.map(|it| self.centre(it, row)) else { continue };
                    if distance(point, centre) <= most {
                        (nearest, most) = (Some(centre), distance(point, centre));
                    }
                }
            }
        }
        nearest
    }

    /// Whether there is a [path](Self::path) from `a` to exactly `b`.
    pub fn is_reachable(&self, a: Point, b: Point, opens: bool) -> bool {
        self.is_reachable_by_doors(a, b, opens).unwrap_or_else(|| {
            let (start, goal) = (self.cell_of(a), self.cell_of(b));
            self.blocks(goal, opens).find(start, &[goal], u64::MAX).is_some()
        })
    }

    /// The same in under a millisecond, or `None` if each end has hundreds of doors to try.
    pub fn is_reachable_by_doors(&self, a: Point, b: Point, opens: bool) -> Option<bool> {
        match (self.locate(a), self.locate(b)) {
            (Some(a), Some(b)) if !self.is_wall(a.cell()) => {
                self.regions.connects(&self.grid, a.cell(), b.cell(), opens, &mut 0)
            }
            _ => Some(false),
        }
    }

    pub(crate) fn blocks(&self, goal: Cell, opens: bool) -> Blocks<'_> {
        Blocks::new(self.grid.blocked(opens), (self.width() as i32, self.height() as i32), goal)
    }

    /// Reads the bits first, as they are likelier to be in the cache.
    #[inline]
    pub(crate) fn is_wall(&self, cell: Cell) -> bool {
        self.grid.solid.get(cell) && self.tiles.get(cell) == Tile::Wall
    }
}

/// Not `hypot`, whose last bit differs between platforms.
pub fn distance(a: Point, b: Point) -> f64 {
    let (x, y) = (b.0 - a.0, b.1 - a.1);
    (x * x + y * y).sqrt()
}

/// The point `share` of the way from `a` to `b`, never rounded to beyond either.
pub fn lerp(a: Point, b: Point, share: f64) -> Point {
    let mix = |a: f64, b: f64| (a + (b - a) * share).max(a.min(b)).min(a.max(b));
    (mix(a.0, b.0), mix(a.1, b.1))
}
