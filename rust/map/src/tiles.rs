//! A map's tiles, stored in chunks that snapshots share, and saved as runs.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::Cell;

/// The most columns or rows in a map.
pub const MOST_SIDE: u32 = 1 << 14;
/// The most tiles in a map.
pub const MOST_TILES: usize = 1 << 26;
/// The most door tiles in a map.
pub const MOST_DOORS: usize = 1 << 21;

const CHUNK: usize = 4096;
const LONGEST_RUN: usize = 32;

/// Why a map, or a change to one, was refused.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum Error {
    #[error(
        "a map has 1 to {MOST_SIDE} tiles a side and at most {MOST_TILES} in all, not {0} by {1}"
    )]
    Size(u32, u32),
    #[error("a tile is 0.01 to 1000 metres wide, not {0}")]
    TileSize(f64),
    #[error("the map's size needs {expected} tiles, but it has {found}")]
    Count { expected: usize, found: usize },
    #[error("{0} is not a tile: use 0 (floor), 1 (wall), 2 (open), 3 (closed) or 4 (locked)")]
    UnknownTile(u8),
    #[error("a map has at most {MOST_DOORS} doors")]
    TooManyDoors,
    #[error("column {0}, row {1} is outside the map")]
    Outside(i32, i32),
}

/// What is on a square of the map. The last three are doors.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[repr(u8)]
pub enum Tile {
    Floor = 0,
    Wall = 1,
    Open = 2,
    Closed = 3,
    Locked = 4,
}

impl Tile {
    const ALL: [Self; 5] = [Self::Floor, Self::Wall, Self::Open, Self::Closed, Self::Locked];

    pub fn is_door(self) -> bool {
        matches!(self, Self::Open | Self::Closed | Self::Locked)
    }

    /// Whether a walker may enter. One that `opens` passes closed doors.
    pub fn is_passable(self, opens: bool) -> bool {
        matches!(self, Self::Floor | Self::Open) || (opens && self == Self::Closed)
    }
}

impl TryFrom<u8> for Tile {
    type Error = Error;

    fn try_from(code: u8) -> Result<Self, Error> {
        Self::ALL.get(usize::from(code)).copied().ok_or(Error::UnknownTile(code))
    }
}

/// A map's size and tiles at one moment. It shares their memory with the map.
///
/// It is checked as it is deserialized, so damaged data is the deserializer's error.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(into = "Runs", try_from = "Runs")]
pub struct Saved {
    pub(crate) width: u32,
    pub(crate) height: u32,
    pub(crate) tile_size: f64,
    doors: usize,
    chunks: Vec<Arc<[u8; CHUNK]>>,
}

impl Saved {
    pub(crate) fn new(
        width: u32,
        height: u32,
        tile_size: f64,
        codes: &[u8],
    ) -> Result<Self, Error> {
        check_size(width, height, codes.len())?;
        if !(0.01..=1000.0).contains(&tile_size) {
            return Err(Error::TileSize(tile_size));
        }
        Tile::try_from(codes.iter().copied().fold(0, u8::max))?;
        let doors = codes.iter().filter(|&&code| code >= Tile::Open as u8).count();
        if doors > MOST_DOORS {
            return Err(Error::TooManyDoors);
        }
        let chunks = codes.chunks(CHUNK).map(|part| {
            let mut chunk = [0; CHUNK];
            chunk[..part.len()].copy_from_slice(part);
            Arc::new(chunk)
        });
        Ok(Self { width, height, tile_size, doors, chunks: chunks.collect() })
    }

    /// Gives `write` the size and the tiles, in the same pieces for any two equal maps.
    pub fn feed(&self, mut write: impl FnMut(&[u8])) {
        write(&self.width.to_le_bytes());
        write(&self.height.to_le_bytes());
        write(&self.tile_size.to_le_bytes());
        self.chunks.iter().for_each(|chunk| write(&chunk[..]));
    }

    pub(crate) fn codes(&self) -> Vec<u8> {
        let mut codes = Vec::with_capacity(self.chunks.len() * CHUNK);
        self.chunks.iter().for_each(|chunk| codes.extend_from_slice(&chunk[..]));
        codes.truncate(self.width as usize * self.height as usize);
        codes
    }

    #[inline]
    fn index(&self, (column, row): Cell) -> Option<usize> {
        let is_inside = (column as u32) < self.width && (row as u32) < self.height;
        is_inside.then(|| row as usize * self.width as usize + column as usize)
    }

    #[inline]
    pub(crate) fn get(&self, cell: Cell) -> Tile {
        let tile = |at: usize| Tile::ALL[usize::from(self.chunks[at / CHUNK][at % CHUNK])];
        self.index(cell).map_or(Tile::Wall, tile)
    }

    /// Returns the tile that was there.
    pub(crate) fn replace(&mut self, cell: Cell, tile: Tile) -> Result<Tile, Error> {
        let at = self.index(cell).ok_or(Error::Outside(cell.0, cell.1))?;
        let old = self.get(cell);
        let doors = self.doors + usize::from(tile.is_door()) - usize::from(old.is_door());
        if doors > MOST_DOORS {
            return Err(Error::TooManyDoors);
        }
        self.doors = doors;
        Arc::make_mut(&mut self.chunks[at / CHUNK])[at % CHUNK] = tile as u8;
        Ok(old)
    }
}

fn check_size(width: u32, height: u32, found: usize) -> Result<(), Error> {
    let sides = 1..=MOST_SIDE;
    if !sides.contains(&width) || !sides.contains(&height) || width * height > MOST_TILES as u32 {
        return Err(Error::Size(width, height));
    }
    let expected = (width * height) as usize;
    if found == expected { Ok(()) } else { Err(Error::Count { expected, found }) }
}

/// The serialized form. A byte of `runs` has a tile in its low three bits, and in the others how
/// many more of the same follow it.
#[derive(Serialize, Deserialize)]
struct Runs {
    width: u32,
    height: u32,
    tile_size: f64,
    #[serde(with = "serde_bytes")]
    runs: Vec<u8>,
}

impl From<Saved> for Runs {
    fn from(saved: Saved) -> Self {
        let codes = saved.codes();
        let runs = codes.chunk_by(u8::eq).flat_map(|run| run.chunks(LONGEST_RUN));
        let runs = runs.map(|run| run[0] | (run.len() as u8 - 1) << 3).collect();
        Self { width: saved.width, height: saved.height, tile_size: saved.tile_size, runs }
    }
}

impl TryFrom<Runs> for Saved {
    type Error = Error;

    fn try_from(Runs { width, height, tile_size, runs }: Runs) -> Result<Self, Error> {
        let length = |run: &u8| usize::from(run >> 3) + 1;
        let count = runs.iter().map(length).sum();
        check_size(width, height, count)?;
        let mut codes = Vec::with_capacity(count);
        runs.iter().for_each(|run| codes.resize(codes.len() + length(run), run & 7));
        Self::new(width, height, tile_size, &codes)
    }
}
