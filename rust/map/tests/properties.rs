//! Random maps, checked against slow and simple references. A failure names its seed.

use std::cmp::Reverse;
use std::collections::{BinaryHeap, HashMap};

use enliven_map::{Cell, Error, MOST_DOORS, Map, Point, Saved, Search, Tile};

struct Random(u64);

impl Random {
    fn below(&mut self, bound: u32) -> u32 {
        self.0 = self.0.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407);
        (((self.0 >> 32) * u64::from(bound)) >> 32) as u32
    }

    fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.below(choices.len() as u32) as usize]
    }

    fn tile(&mut self, walls: u32, doors: u32) -> Tile {
        match self.below(100) {
            it if it < walls => Tile::Wall,
            it if it < walls + doors => self.pick(&[Tile::Open, Tile::Closed, Tile::Locked]),
            _ => Tile::Floor,
        }
    }

    /// Scattered tiles and some long walls, on a map that may be several words wide or high.
    fn map(&mut self, doors: &[u32]) -> Map {
        let (width, height) = self.pick(&[(1, 9), (7, 6), (24, 20), (150, 9), (9, 150), (64, 66)]);
        let (walls, doors) = (self.pick(&[0, 2, 10, 25, 40]), self.pick(doors));
        let mut codes: Vec<_> =
            (0..width * height).map(|_| self.tile(walls, doors) as u8).collect();
        for _ in 0..self.below(8) {
            let (first, step) = (self.below(width * height), self.pick(&[1, width]));
            let wall = codes.iter_mut().skip(first as usize).step_by(step as usize);
            wall.take(self.below(50) as usize)
                .for_each(|it| *it = self.tile(95, doors.min(5)) as u8);
        }
        Map::new(width, height, self.pick(&[1.0, 0.3, 2.0]), &codes).unwrap()
    }

    fn cell(&mut self, map: &Map) -> Cell {
        (self.below(map.width()) as i32, self.below(map.height()) as i32)
    }

    /// Often at a tile's centre, on its edge, or just short of the next.
    fn point(&mut self, map: &Map) -> Point {
        let (column, row) = self.cell(map);
        let mut coordinate = |tile: i32| {
            let any = f64::from(self.below(1000)) / 1000.0;
            (f64::from(tile) + self.pick(&[0.0, 0.5, 0.5, 1.0 - 1e-12, any, any])) * map.tile_size()
        };
        (coordinate(column), coordinate(row))
    }

    fn change(&mut self, map: &mut Map) {
        let (column, row) = self.cell(map);
        map.set(column, row, self.tile(35, 20)).unwrap();
    }
}

fn seeds(count: u64) -> impl Iterator<Item = (u64, Random)> {
    (0..count).map(|seed| (seed, Random(seed.wrapping_mul(0x9e37_79b9_7f4a_7c15))))
}

fn drawn(rows: &[&str]) -> Map {
    let codes = rows.concat().chars().map(|it| ".#ODL".find(it).unwrap() as u8).collect::<Vec<_>>();
    Map::new(rows[0].len() as u32, rows.len() as u32, 1.0, &codes).unwrap()
}

fn distance(a: Point, b: Point) -> f64 {
    (a.0 - b.0).hypot(a.1 - b.1)
}

/// Dijkstra's algorithm over eight directions, in millionths of a tile.
fn shortest(map: &Map, start: Cell, opens: bool) -> HashMap<Cell, u64> {
    let (mut lengths, mut open) = (HashMap::new(), BinaryHeap::from([Reverse((0, start))]));
    if map.get(start.0, start.1) == Tile::Wall {
        return lengths;
    }
    while let Some(Reverse((length, (c, r)))) = open.pop() {
        if lengths.contains_key(&(c, r)) {
            continue;
        }
        lengths.insert((c, r), length);
        let is_free = |x, y| (x, y) == (0, 0) || map.get(c + x, r + y).is_passable(opens);
        for (x, y) in (0..9).map(|it| (it % 3 - 1, it / 3 - 1)) {
            if is_free(x, y) && is_free(x, 0) && is_free(0, y) {
                let step = if x * y == 0 { 1_000_000 } else { 1_414_214 };
                open.push(Reverse((length + step, (c + x, r + y))));
            }
        }
    }
    lengths
}

/// The tiles of many positions on a leg.
fn cells_along(map: &Map, a: Point, b: Point) -> impl Iterator<Item = Cell> {
    let steps = (distance(a, b) / map.tile_size() * 12.0) as u32 + 2;
    (0..=steps).map(move |step| {
        let share = f64::from(step) / f64::from(steps);
        let mix = |a: f64, b: f64| (a + (b - a) * share).clamp(a.min(b), a.max(b));
        map.cell_of((mix(a.0, b.0), mix(a.1, b.1)))
    })
}

/// Steps from tile to tile between two points that are given in sixteenths of a tile.
fn walls_on_line(map: &Map, a: Cell, b: Cell) -> u32 {
    let is_opaque = |c, r| !map.get(c, r).is_passable(false);
    let (x, y) = ((b.0 - a.0).signum(), (b.1 - a.1).signum());
    let ((mut c, mut r), end) = ((a.0 / 16, a.1 / 16), (b.0 / 16, b.1 / 16));
    let mut met = vec![false];
    while (c, r) != end {
        let to_column = ((c + x.max(0)) * 16 - a.0).abs() * (b.1 - a.1).abs();
        let to_row = ((r + y.max(0)) * 16 - a.1).abs() * (b.0 - a.0).abs();
        if to_column == to_row && is_opaque(c + x, r) && is_opaque(c, r + y) {
            met.push(true);
        }
        c += x * i32::from(to_column <= to_row);
        r += y * i32::from(to_row <= to_column);
        met.push((c, r) != end && is_opaque(c, r));
    }
    met.windows(2).filter(|it| it == &[false, true]).count() as u32
}

#[test]
fn sight_agrees_with_a_walk_from_tile_to_tile() {
    for (seed, mut random) in seeds(150) {
        let map = random.map(&[0, 5]);
        let map = Map::new(map.width(), map.height(), 2.0, &map.tiles()).unwrap();
        for _ in 0..200 {
            let [a, b] = [(); 2].map(|()| {
                let ((column, row), any) = (random.cell(&map), 1 + random.below(15) as i32);
                (column * 16 + random.pick(&[8, 8, any]), row * 16 + random.pick(&[8, 8, any]))
            });
            let walls = walls_on_line(&map, a, b);
            let [a, b] = [a, b].map(|it| (f64::from(it.0) / 8.0, f64::from(it.1) / 8.0));
            assert_eq!(map.sees(a, b), walls == 0, "seed {seed}: {a:?} to {b:?}");
            assert_eq!(map.walls_between(a, b, 3), walls.min(3), "seed {seed}: {a:?} to {b:?}");
        }
    }
}

#[test]
fn sight_is_symmetric_and_a_clear_way_is_never_in_a_wall() {
    for (seed, mut random) in seeds(150) {
        let map = random.map(&[0, 5]);
        for _ in 0..100 {
            let (a, b) = (random.point(&map), random.point(&map));
            let case = format!("seed {seed}: {a:?} to {b:?}");
            assert_eq!(map.sees(a, b), map.sees(b, a), "{case}");
            assert_eq!(map.walls_between(a, b, 9), map.walls_between(b, a, 9), "{case}");
            let end = map.walk_until(a, b);
            if map.at(a) == Tile::Wall {
                assert!(end == a && !map.is_clear(a, b), "{case}");
                continue;
            }
            assert_eq!(end == b, map.is_clear(a, b), "{case}");
            assert!(map.is_clear(a, end) && map.sees(a, end), "{case}");
            for (c, r) in cells_along(&map, a, end) {
                assert!((c, r) == map.cell_of(a) || map.get(c, r).is_passable(false), "{case}");
            }
        }
    }
}

#[test]
fn reachable_is_what_a_flood_fill_says_as_tiles_change() {
    for (seed, mut random) in seeds(100) {
        let mut map = random.map(&[0, 5, 30]);
        for _ in 0..6 {
            let (start, opens) = (random.point(&map), random.pick(&[false, true]));
            let lengths = shortest(&map, map.cell_of(start), opens);
            for _ in 0..60 {
                let goal = random.point(&map);
                let expected = lengths.contains_key(&map.cell_of(goal));
                assert_eq!(map.is_reachable(start, goal, opens), expected, "seed {seed}");
            }
            (0..random.below(150)).for_each(|_| random.change(&mut map));
        }
    }
}

fn assert_walkable(map: &Map, start: Point, route: &[Point], opens: bool, case: &str) {
    let mut a = start;
    for &b in route {
        let (from, to) = (map.cell_of(a), map.cell_of(b));
        if map.at(a).is_door() || map.at(b).is_door() {
            let steps = (from.0 - to.0).abs() + (from.1 - to.1).abs();
            assert!(steps == 1 || (steps == 0 && a == start), "{case}");
            assert!(steps == 0 || map.at(b).is_passable(opens), "{case}");
        } else {
            assert!(map.is_clear(a, b), "{case}");
            assert!(cells_along(map, a, b).all(|(c, r)| map.get(c, r) == Tile::Floor), "{case}");
        }
        a = b;
    }
}

#[test]
fn a_route_exists_when_it_should_and_can_be_walked() {
    let search = &mut Search::default();
    for (seed, mut random) in seeds(400) {
        let map = random.map(&[0, 5, 30]);
        let (start, opens) = (random.point(&map), random.pick(&[false, true]));
        let lengths = shortest(&map, map.cell_of(start), opens);
        for _ in 0..30 {
            let goal = random.point(&map);
            let within = random.pick(&[0.0, 0.0, 0.1, 1.01, 6.0, f64::INFINITY]) * map.tile_size();
            let (route, _) = map.path(search, start, goal, within, opens);
            let case = format!("seed {seed}: {start:?} to {within} from {goal:?}: {route:?}");
            let (c, r) = map.cell_of(goal);
            let sides = [(c + 1, r), (c - 1, r), (c, r + 1), (c, r - 1)];
            let is_beside = sides.iter().any(|it| lengths.contains_key(it));
            let Some(route) = route else {
                assert!(!lengths.contains_key(&(c, r)), "{case}");
                assert!(!is_beside || within < map.tile_size(), "{case}");
                continue;
            };
            assert_walkable(&map, start, &route, opens, &case);
            let has_arrived = |it| distance(it, goal) <= within && map.sees_without_doors(it, goal);
            let points = [&[start], &route[..]].concat();
            let (&end, earlier) = points.split_last().unwrap();
            assert!(has_arrived(end), "{case}");
            assert!(within == 0.0 || !earlier.iter().copied().any(has_arrived), "{case}");
        }
    }
}

#[test]
fn a_route_is_at_most_a_tenth_longer_than_the_best_of_eight_directions() {
    let (search, mut ratios) = (&mut Search::default(), Vec::new());
    for (seed, mut random) in seeds(200) {
        let map = random.map(&[0]);
        let start = random.cell(&map);
        let lengths = shortest(&map, start, false);
        for goal in (0..30).map(|_| random.cell(&map)).filter(|&it| it != start) {
            let Some(&best) = lengths.get(&goal) else { continue };
            let (a, b) = (map.centre(start.0, start.1), map.centre(goal.0, goal.1));
            let points = [&[a], &map.path(search, a, b, 0.0, false).0.unwrap()[..]].concat();
            let length: f64 = points.windows(2).map(|it| distance(it[0], it[1])).sum();
            let ratio = length / map.tile_size() / (best as f64 / 1e6);
            assert!(ratio <= 1.1, "seed {seed}: {start:?} to {goal:?} is {ratio}");
            ratios.push(ratio);
        }
    }
    assert!(ratios.iter().sum::<f64>() < ratios.len() as f64);
}

/// Noise, with long walls that each leave one gap, and a locked strip at the far end.
#[test]
fn a_way_too_long_to_search_exactly_is_still_found_and_walkable() {
    let (search, mut rough) = (&mut Search::default(), 0);
    for (seed, mut random) in seeds(3) {
        let (width, height) = [(1024, 640), (700, 1001), (833, 768)][seed as usize];
        let codes = (0..width * height).map(|at| match (at % width, at / width) {
            (column, _) if column == width - 200 => Tile::Locked,
            (150 | 450, 9..) | (300, ..600) => Tile::Wall,
            _ => random.tile(18, 3 * seed as u32),
        } as u8);
        let map = Map::new(width, height, 0.5, &codes.collect::<Vec<_>>()).unwrap();
        let (start, opens) = (map.nearest_floor((9.0, 200.0), 9.0).unwrap(), seed < 2);
        let (mut reached, mut stack) = (vec![false; 1 << 20], vec![map.cell_of(start)]);
        while let Some((c, r)) = stack.pop() {
            let is_open = map.get(c, r).is_passable(opens);
            if is_open && !std::mem::replace(&mut reached[(r << 10 | c) as usize], true) {
                stack.extend([(c + 1, r), (c - 1, r), (c, r + 1), (c, r - 1)]);
            }
        }
        for _ in 0..12 {
            let goal = random.point(&map);
            let ((c, r), case) = (map.cell_of(goal), format!("seed {seed}: to {goal:?}"));
            let (route, work) = map.path(search, start, goal, 0.0, opens);
            assert_eq!(route.is_some(), reached[(r << 10 | c) as usize], "{case}");
            assert_eq!(route.is_some(), map.is_reachable(start, goal, opens), "{case}");
            assert!(work < 2_000_000, "{case}: {work}");
            if let Some(route) = route {
                assert_walkable(&map, start, &route, opens, &case);
                assert_eq!(route.last(), Some(&goal), "{case}");
                rough += u32::from(work > 800_000);
            }
        }
    }
    assert!(rough >= 5, "{rough}");
}

fn fed(map: &Map) -> Vec<u8> {
    let mut bytes = Vec::new();
    map.saved().feed(|it| bytes.extend(it));
    bytes
}

#[test]
fn a_rebuilt_map_gives_the_same_routes_for_the_same_work() {
    let used = &mut Search::default();
    for (seed, mut random) in seeds(60) {
        let mut map = random.map(&[0, 5, 30]);
        let (first, first_tiles, first_fed) = (map.saved(), map.tiles(), fed(&map));
        (0..200).for_each(|_| random.change(&mut map));
        assert_eq!(Map::from_saved(&first).tiles(), first_tiles, "seed {seed}");
        assert_eq!(fed(&map) == first_fed, map.tiles() == first_tiles, "seed {seed}");
        let saved = rmp_serde::from_slice(&rmp_serde::to_vec(&map.saved()).unwrap()).unwrap();
        let from_tiles = Map::new(map.width(), map.height(), map.tile_size(), &map.tiles());
        for copy in [Map::from_saved(&saved), from_tiles.unwrap()] {
            assert_eq!(fed(&copy), fed(&map), "seed {seed}");
            for _ in 0..30 {
                let (a, b) = (random.point(&map), random.point(&map));
                let (within, opens) = (random.pick(&[0.0, 2.0]), random.pick(&[false, true]));
                let expected = copy.path(&mut Search::default(), a, b, within, opens);
                assert_eq!(map.path(used, a, b, within, opens), expected, "seed {seed}");
            }
        }
    }
}

#[test]
fn the_nearest_floor_is_the_nearest_of_all() {
    for (seed, mut random) in seeds(100) {
        let (width, height) = random.pick(&[(5, 5), (140, 6), (6, 140)]);
        let codes: Vec<_> = (0..width * height).map(|_| random.tile(94, 5) as u8).collect();
        let map = Map::new(width, height, 0.5, &codes).unwrap();
        let cells = (0..(width * height) as i32).map(|it| (it % width as i32, it / width as i32));
        let floor: Vec<_> = cells.filter(|&(c, r)| map.get(c, r) == Tile::Floor).collect();
        for _ in 0..20 {
            let (point, most) = (random.point(&map), random.pick(&[1.001, 10.001, f64::INFINITY]));
            let point = (point.0 + random.pick(&[0.0, 0.0, -4.0, 4.0]), point.1);
            let distances = floor.iter().map(|&(c, r)| distance(point, map.centre(c, r)));
            let nearest = distances.filter(|&it| it <= most).reduce(f64::min);
            let expected = if map.at(point) == Tile::Floor { Some(0.0) } else { nearest };
            let found = map.nearest_floor(point, most).map(|it| distance(point, it));
            assert_eq!(found.map(|it| it as f32), expected.map(|it| it as f32), "seed {seed}");
        }
    }
}

#[test]
fn a_sign_on_a_wall_is_approached_from_the_side_that_is_the_shorter_walk() {
    let map = drawn(&["........", ".#####..", ".#......", ".#####..", "........"]);
    let (route, _) = map.path(&mut Search::default(), (0.5, 0.5), (2.5, 3.5), 0.6, false);
    assert_eq!(map.cell_of(*route.unwrap().last().unwrap()), (2, 4));
}

#[test]
fn a_small_obstacle_bends_a_long_walk_only_a_little() {
    let mut map = Map::new(200, 81, 1.0, &[0; 200 * 81]).unwrap();
    map.set(100, 40, Tile::Wall).unwrap();
    let (start, goal) = ((0.5, 0.5), (199.5, 80.5));
    let route = map.path(&mut Search::default(), start, goal, 0.0, false).0.unwrap();
    assert_eq!(route.len(), 2);
    assert!(distance(start, route[0]) + distance(route[0], goal) < 1.01 * distance(start, goal));
}

#[test]
fn a_dash_stops_just_short_of_a_wall() {
    let map = drawn(&["....#."]);
    for far in [5.5, 1e300] {
        let (x, y) = map.walk_until((0.5, 0.5), (far, 0.5));
        assert!((3.98..4.0).contains(&x) && y == 0.5);
    }
}

#[test]
fn a_near_goal_is_no_more_work_on_a_large_open_map() {
    let work = |side: i32| {
        let mut map =
            Map::new(side as u32, side as u32, 1.0, &vec![0; (side * side) as usize]).unwrap();
        let middle = side / 2;
        (-5..=5).for_each(|it| map.set(middle, middle + it, Tile::Wall).unwrap());
        let (a, b) = (map.centre(middle - 4, middle), map.centre(middle + 4, middle));
        map.path(&mut Search::default(), a, b, 0.0, true).1
    };
    assert_eq!(work(2000), work(300));
}

#[test]
fn points_outside_the_map_are_in_a_wall() {
    let (map, inside) = (drawn(&["..", ".."]), (0.5, 0.5));
    for it in [-1e-9, 2.0, 1e300, f64::NAN, f64::INFINITY, f64::NEG_INFINITY] {
        for point in [(it, 0.5), (0.5, it)] {
            assert!(map.at(point) == Tile::Wall && !map.can_stand(point));
            assert!(map.can_stand(map.walk_until(inside, point)));
            assert_eq!(map.nearest_floor(point, 1.0).is_some(), it.abs() <= 2.0);
            for (a, b) in [(inside, point), (point, inside)] {
                assert!(!map.sees(a, b) && !map.is_clear(a, b) && !map.is_reachable(a, b, true));
                assert_eq!(map.path(&mut Search::default(), a, b, 1.0, true).0, None);
            }
        }
    }
}

#[test]
fn bad_maps_and_changes_are_refused() {
    let error = |width, height, size, codes: &[u8]| Map::new(width, height, size, codes).err();
    for (width, height) in [(0, 1), (16_385, 1), (16_384, 4097), (u32::MAX, u32::MAX)] {
        assert_eq!(error(width, height, 1.0, &[]), Some(Error::Size(width, height)));
    }
    assert_eq!(error(1, 1, 0.0, &[0]), Some(Error::TileSize(0.0)));
    assert_eq!(error(2, 1, 1.0, &[0]), Some(Error::Count { expected: 2, found: 1 }));
    assert_eq!(error(1, 1, 1.0, &[5]), Some(Error::UnknownTile(5)));
    assert_eq!(error(2048, 1025, 1.0, &vec![2; MOST_DOORS + 2048]), Some(Error::TooManyDoors));
    assert_eq!(drawn(&["."]).set(1, 0, Tile::Wall), Err(Error::Outside(1, 0)));
}

#[test]
fn a_damaged_save_is_refused_or_is_a_whole_map() {
    let bytes = rmp_serde::to_vec(&drawn(&["..#O", "DL..", "...."]).saved()).unwrap();
    let mut refused = 0;
    for (at, byte) in (0..bytes.len()).flat_map(|at| (0..=255).map(move |it| (at, it))) {
        let mut damaged = bytes.clone();
        damaged[at] = byte;
        match rmp_serde::from_slice::<Saved>(&damaged) {
            Ok(saved) => assert_eq!(Map::from_saved(&saved).tiles().len(), 12),
            Err(_) => refused += 1,
        }
    }
    assert!(refused > 1000);
}
