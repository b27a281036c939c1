//! Each kind of query, on one town and on a map of 10,000 whose streets are all joined.

use std::error::Error;

use enliven_map::{Map, Point, Search, Tile};
use rand::rngs::SmallRng;
use rand::{Rng, SeedableRng};
use serde_json::{Value, json};

use crate::timed;

const WIDTH: i32 = 50;
const HEIGHT: i32 = 40;
const QUERIES: usize = 50_000;

/// Twelve houses of 9 by 8 tiles, each with a closed door in one of its four walls.
fn tile(column: i32, row: i32) -> Tile {
    let (x, y) = (column % WIDTH - 2, row % HEIGHT - 1);
    let door = [(4, 0), (8, 3), (3, 7), (0, 4)][(x / 12 + y / 13) as usize % 4];
    match (x % 12, y % 13) {
        at if at == door => Tile::Closed,
        (0 | 8, 0..=7) | (0..=8, 0 | 7) if y < 39 => Tile::Wall,
        _ => Tile::Floor,
    }
}

/// Two points on the floor of one town, `tiles` apart.
fn pair(map: &Map, random: &mut SmallRng, tiles: std::ops::Range<f64>) -> (Point, Point) {
    let left = f64::from(random.random_range(0..map.width() as i32 / WIDTH) * WIDTH);
    let top = f64::from(random.random_range(0..map.height() as i32 / HEIGHT) * HEIGHT);
    loop {
        let [a, b] = [(); 2].map(|()| {
            let (x, y): Point = random.random();
            (left + x * f64::from(WIDTH), top + y * f64::from(HEIGHT))
        });
        if map.can_stand(a) && map.can_stand(b) && tiles.contains(&(a.0 - b.0).hypot(a.1 - b.1)) {
            return (a, b);
        }
    }
}

/// Mean microseconds for each job, on a square of `side` by `side` towns.
fn figures(side: i32) -> Result<Value, Box<dyn Error>> {
    let (width, height) = (WIDTH * side, HEIGHT * side);
    let codes: Vec<_> = (0..width * height).map(|at| tile(at % width, at / width) as u8).collect();
    let (map, load) = timed(|| Map::new(width as u32, height as u32, 1.0, &codes));
    let (mut map, random) = (map?, &mut SmallRng::seed_from_u64(0));
    let walks: Vec<_> = (0..QUERIES).map(|_| pair(&map, random, 20.0..40.0)).collect();
    let looks: Vec<_> = (0..QUERIES).map(|_| pair(&map, random, 0.0..30.0)).collect();
    let search = &mut Search::default();

    let (_, sees) = timed(|| looks.iter().filter(|it| map.sees(it.0, it.1)).count());
    let (_, reach) = timed(|| walks.iter().filter(|it| map.is_reachable(it.0, it.1, true)).count());
    let mut walk = |within| {
        let works = walks.iter().map(|it| match map.path(search, it.0, it.1, within, true) {
            (Some(_), work) => f64::from(work),
            (None, _) => panic!("no route for {it:?}"),
        });
        timed(|| works.sum::<f64>())
    };
    let ((work, path), (_, approach)) = (walk(0.0), walk(1.5));
    let (_, saved) = timed(|| map.saved());
    // A door of the first house in each town, and then a tile of its wall.
    let mut change = |(x, y), to, back| {
        let towns = walks.iter().map(|it| (it.0.0 as i32 / WIDTH, it.0.1 as i32 / HEIGHT));
        let mut cells = towns.map(|it| (it.0 * WIDTH + x, it.1 * HEIGHT + y));
        let (done, time) =
            timed(|| cells.try_for_each(|(x, y)| map.set(x, y, to).and(map.set(x, y, back))));
        done.map(|()| time / 2.0)
    };
    let door = change((6, 1), Tile::Open, Tile::Closed)?;
    let wall = change((4, 1), Tile::Floor, Tile::Wall)?;
    let each = |micros: f64| micros / QUERIES as f64;
    Ok(json!({
        "load": load,
        "saved": saved,
        "sees": each(sees),
        "is_reachable": each(reach),
        "path": each(path),
        "path to within 1.5 m": each(approach),
        "a unit of work": path / work,
        "opening or closing a door": each(door),
        "breaking or mending a house's wall": each(wall),
    }))
}

pub fn run() -> Result<Value, Box<dyn Error>> {
    Ok(json!({"one town": figures(1)?, "10,000 towns": figures(100)?}))
}
