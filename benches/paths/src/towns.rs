//! Each kind of query, on one town and on a map of 10,000 whose streets are all joined.

use std::error::Error;

use enliven_map::{Cell, Map, Point, Search, Tile};
use rand::rngs::SmallRng;
use rand::seq::IteratorRandom;
use rand::{Rng, SeedableRng};
use serde_json::{Value, json};

use crate::moving_ai::length;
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

/// Milliseconds for the longest searches, among 10,000 towns and in a maze of their size.
pub fn longest() -> Result<Value, Box<dyn Error>> {
    let (width, height) = (WIDTH * 100, HEIGHT * 100);
    let codes: Vec<_> = (0..width * height).map(|at| tile(at % width, at / width) as u8).collect();
    let mut map = Map::new(width as u32, height as u32, 1.0, &codes)?;
    let (mut figures, middle) = (serde_json::Map::new(), width / 2);
    let mut time = |job: &str, map: &Map, from: Cell, to: Cell, least: Option<f64>| {
        let (from, to) = (map.centre(from.0, from.1), map.centre(to.0, to.1));
        let ((route, work), micros) =
            timed(|| map.path(&mut Search::default(), from, to, 0.0, true));
        assert_eq!(route.is_some(), least.is_some(), "{job}");
        let length = route.zip(least).map(|(it, least)| length(from, &it) / least);
        figures.insert(job.into(), json!({"ms": micros / 1e3, "work": work, "length": length}));
    };
    let corner = (width - 1, height - 1);
    time("corner to corner", &map, (0, 0), corner, Some(f64::from(width).hypot(height.into())));
    (0..height - 1).try_for_each(|row| map.set(middle, row, Tile::Wall))?;
    let (west, east) = ((middle - 1000, 0), (middle + 1000, 0));
    time("round a wall", &map, west, east, Some(2.0 * f64::from(height).hypot(1000.0)));
    map.set(middle, height - 1, Tile::Locked)?;
    time("to the other half, which is locked", &map, west, east, None);
    let maze = Map::new(width as u32 - 1, height as u32 - 1, 1.0, &maze(width - 1, height - 1))?;
    time("through a maze", &maze, (0, 0), (width - 2, height - 2), Some(f64::NAN));
    Ok(figures.into())
}

/// Corridors one tile wide, dug depth first. Both sides must be odd.
fn maze(width: i32, height: i32) -> Vec<u8> {
    let (mut codes, random) = (vec![1; (width * height) as usize], &mut SmallRng::seed_from_u64(0));
    let (mut trail, index) = (vec![(0, 0)], |(x, y): Cell| (y * width + x) as usize);
    codes[0] = 0;
    while let Some(&(x, y)) = trail.last() {
        let is_inside = |it: &Cell| (0..width).contains(&it.0) && (0..height).contains(&it.1);
        let around = [(x + 2, y), (x - 2, y), (x, y + 2), (x, y - 2)].into_iter();
        match around.filter(|it| is_inside(it) && codes[index(*it)] == 1).choose(random) {
            Some(next) => {
                codes[index(next)] = 0;
                codes[index(((x + next.0) / 2, (y + next.1) / 2))] = 0;
                trail.push(next);
            }
            None => drop(trail.pop()),
        }
    }
    codes
}

pub fn run() -> Result<Value, Box<dyn Error>> {
    Ok(json!({"one town": figures(1)?, "10,000 towns": figures(100)?}))
}
