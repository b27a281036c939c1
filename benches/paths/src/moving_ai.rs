//! A Moving AI map's scenarios, on enliven and on the A* of the `pathfinding` crate.

use std::error::Error;
use std::fs::read_to_string;

use enliven_map::{Cell, Map, Point, Search, Tile};
use serde_json::{Value, json};

use crate::timed;

const STRAIGHT: u32 = 408;
const DIAGONAL: u32 = 577;
const STEPS: [Cell; 8] = [(1, 0), (0, 1), (-1, 0), (0, -1), (1, 1), (-1, 1), (-1, -1), (1, -1)];
/// The two take turns at this many scenarios, so that noise from the machine falls on both.
const BLOCK: usize = 16;

/// A* with integer costs, the octile estimate, and each tile's legal steps worked out beforehand.
struct Peer {
    width: usize,
    legal_steps: Vec<u8>,
}

impl Peer {
    fn new(map: &Map) -> Self {
        let (width, height) = (map.width() as i32, map.height() as i32);
        let legal_steps = (0..width * height).map(|at| {
            let is_floor = |x, y| map.get(at % width + x, at / width + y) == Tile::Floor;
            let is_legal = STEPS.map(|(x, y)| is_floor(x, y) && is_floor(x, 0) && is_floor(0, y));
            is_legal.iter().rfold(0, |bits, &it| bits << 1 | u8::from(it))
        });
        Self { width: width as usize, legal_steps: legal_steps.collect() }
    }

    fn length(&self, start: Cell, goal: Cell) -> Option<f64> {
        let pack = |(column, row): Cell| (row << 16 | column) as u32;
        let successors = |&at: &u32| {
            let mut bits = self.legal_steps[(at >> 16) as usize * self.width + at as u16 as usize];
            std::iter::from_fn(move || {
                let step = bits.trailing_zeros() as usize;
                let (x, y) = STEPS.get(step)?;
                bits &= bits - 1;
                Some((at.wrapping_add_signed((y << 16) + x), [STRAIGHT, DIAGONAL][step / 4]))
            })
        };
        let estimate = |&at: &u32| {
            let (x, y) =
                ((at & 0xffff).abs_diff(goal.0 as u32), (at >> 16).abs_diff(goal.1 as u32));
            x.max(y) * STRAIGHT + x.min(y) * (DIAGONAL - STRAIGHT)
        };
        let found =
            pathfinding::prelude::astar(&pack(start), successors, estimate, |&at| at == pack(goal));
        found.map(|(_, cost)| f64::from(cost) / f64::from(STRAIGHT))
    }
}

fn read_map(path: &str) -> Result<Map, Box<dyn Error>> {
    let text = read_to_string(path)?;
    let rows: Vec<_> = text.lines().skip(4).collect();
    let codes: Vec<_> = rows.concat().chars().map(|it| u8::from(!".GS".contains(it))).collect();
    let width = rows.first().map_or(0, |row| row.len());
    Ok(Map::new(width as u32, rows.len() as u32, 1.0, &codes)?)
}

/// Each scenario's start, goal and best length. Those that go nowhere are left out.
fn read_scenarios(path: &str) -> Result<Vec<(Cell, Cell, f64)>, Box<dyn Error>> {
    let mut scenarios = Vec::new();
    for line in read_to_string(path)?.lines().skip(1).filter(|it| !it.trim().is_empty()) {
        let [.., x, y, to_x, to_y, best] = line.split_whitespace().collect::<Vec<_>>()[..] else {
            return Err(format!("{path}: not a scenario: {line}").into());
        };
        scenarios.push(((x.parse()?, y.parse()?), (to_x.parse()?, to_y.parse()?), best.parse()?));
    }
    scenarios.retain(|it| it.2 > 0.0);
    Ok(scenarios)
}

pub fn length(start: Point, route: &[Point]) -> f64 {
    let starts = std::iter::once(&start).chain(route);
    starts.zip(route).map(|(a, b)| (a.0 - b.0).hypot(a.1 - b.1)).sum()
}

pub fn run(path: &str) -> Result<Value, Box<dyn Error>> {
    let (map, scenarios) = (read_map(path)?, read_scenarios(&format!("{path}.scen"))?);
    let (peer, search) = (Peer::new(&map), &mut Search::default());
    let centre = |(column, row): Cell| map.centre(column, row);
    let (mut ours, mut theirs, mut work) = (0.0, 0.0, 0.0);
    let (mut ratios, mut peer_ratios) = (Vec::new(), Vec::new());
    for block in scenarios.chunks(BLOCK) {
        let routes =
            block.iter().map(|it| map.path(search, centre(it.0), centre(it.1), 0.0, false));
        let (routes, our_time) = timed(|| routes.collect::<Vec<_>>());
        let lengths = block.iter().map(|it| peer.length(it.0, it.1));
        let (lengths, their_time) = timed(|| lengths.collect::<Vec<_>>());
        (ours, theirs) = (ours + our_time, theirs + their_time);
        for ((&(start, goal, best), (route, units)), peers) in block.iter().zip(routes).zip(lengths)
        {
            let route = route.ok_or(format!("no route from {start:?} to {goal:?}"))?;
            let mut legs = std::iter::once(centre(start)).chain(route.clone()).zip(&route);
            assert!(legs.all(|(a, &b)| map.is_clear(a, b)) && route.ends_with(&[centre(goal)]));
            ratios.push(length(centre(start), &route) / best);
            peer_ratios.push(peers.ok_or("A* found no route")? / best);
            work += f64::from(units);
        }
    }
    let count = scenarios.len() as f64;
    Ok(json!({
        "scenarios": scenarios.len(),
        "micros": ours / count,
        "peer_micros": theirs / count,
        "nanos_for_work": ours * 1000.0 / work,
        "mean_length": ratios.iter().sum::<f64>() / count,
        "worst_length": ratios.into_iter().reduce(f64::max),
        "peer_error": peer_ratios.into_iter().map(|it| (it - 1.0).abs()).reduce(f64::max),
    }))
}
