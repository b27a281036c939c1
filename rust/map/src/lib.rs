//! A map of square tiles, with line of sight, reachability and path search.
//!
//! ```
//! use enliven_map::{Map, Search, Tile};
//!
//! let mut map = Map::new(5, 1, 1.0, &[0, 0, Tile::Closed as u8, 0, 0])?;
//! let (start, goal) = ((0.5, 0.5), (4.5, 0.5));
//! assert!(!map.sees(start, goal));
//!
//! let (route, _work) = map.path(&mut Search::default(), start, goal, 0.0, true);
//! assert_eq!(route.unwrap()[..], [(1.5, 0.5), (2.5, 0.5), (3.5, 0.5), goal]);
//!
//! map.set(2, 0, Tile::Locked)?;
//! assert!(!map.is_reachable(start, goal, true));
//! # Ok::<(), enliven_map::Error>(())
//! ```
//!
//! Every answer depends only on the tiles and the arguments, and is the same on every CPU.
//!
//! Each module uses only those below it:
//!
//! - `route`: a path's corners, in metres.
//! - `map`: the other public calls.
//! - `blocks`: a rough search, for ways that `search` takes too long to find.
//! - `search`: jump point search, from tile to tile.
//! - `regions`: which tiles are connected.
//! - `line`: the tiles on a straight line.
//! - `grid`: the tiles as bits.
//! - `tiles`: the tiles as they are stored and saved.

#![forbid(unsafe_code)]

mod blocks;
mod grid;
mod line;
mod map;
mod regions;
mod route;
mod search;
mod tiles;

pub use map::{Map, lerp};
pub use route::Route;
pub use search::Search;
pub use tiles::{Error, MOST_DOORS, MOST_SIDE, MOST_TILES, Saved, Tile};

/// A position in metres.
pub type Point = (f64, f64);

/// A tile's column and row.
pub type Cell = (i32, i32);

/// Only ever looked up, so its order affects nothing.
type HashMap<K, V> = hashbrown::HashMap<K, V, foldhash::fast::FixedState>;
