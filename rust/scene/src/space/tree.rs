//! K-d trees, one for each group, so that a search in a crowd looks at few of it.

use std::collections::BinaryHeap;
use std::ops::Range;

use crate::space::grid::{Entry, Found, Search};
use crate::value::{Point, between};

const LEAF: usize = 16;

struct Node {
    low: Point,
    high: Point,
    /// Lets a search leave out most of a crowd that stands on one spot.
    lowest_key: u64,
    entries: Range<usize>,
    children: Option<[usize; 2]>,
}

pub struct Trees {
    entries: Vec<Entry<Point>>,
    nodes: Vec<Node>,
    /// Each group, and its root.
    roots: Vec<(u32, usize)>,
}

/// The nearest so far as their ranks and ids, with the farthest on top.
type Nearest = BinaryHeap<((u64, u64), u32)>;

type Admits<'a> = &'a dyn Fn(Point) -> bool;

impl Trees {
    pub fn of(mut entries: Vec<Entry<Point>>) -> Self {
        entries.sort_by_key(|it| it.group);
        let groups = entries.chunk_by(|a, b| a.group == b.group);
        let groups: Vec<_> = groups.map(|it| (it[0].group, it.len())).collect();
        let (mut trees, mut start) = (Self { entries, nodes: Vec::new(), roots: Vec::new() }, 0);
        for (group, count) in groups {
            let root = trees.build(start..start + count);
            trees.roots.push((group, root));
            start += count;
        }
        trees
    }

    fn build(&mut self, range: Range<usize>) -> usize {
        let entries = &mut self.entries[range.clone()];
        let (mut low, mut high, mut lowest_key) = (entries[0].path, entries[0].path, u64::MAX);
        for Entry { path: (x, y), key, .. } in &*entries {
            (low, high) = ((low.0.min(*x), low.1.min(*y)), (high.0.max(*x), high.1.max(*y)));
            lowest_key = lowest_key.min(*key);
        }
        let mut children = None;
        if entries.len() > LEAF {
            let (is_wide, half) = (high.0 - low.0 >= high.1 - low.1, entries.len() / 2);
            let along = |it: &Entry<Point>| if is_wide { it.path.0 } else { it.path.1 };
            entries.select_nth_unstable_by(half, |a, b| {
                along(a).total_cmp(&along(b)).then(a.key.cmp(&b.key))
            });
            let middle = range.start + half;
            children = Some([self.build(range.start..middle), self.build(middle..range.end)]);
        }
        self.nodes.push(Node { low, high, lowest_key, entries: range, children });
        self.nodes.len() - 1
    }

    /// Adds the nearest of each group to `found`, in no order.
    pub fn search(&self, centre: Point, search: &Search, admits: Admits, found: &mut Vec<Found>) {
        let mut nearest = Nearest::new();
        for &(group, root) in &self.roots {
            if search.only.has(group) {
                self.descend(root, centre, search, admits, &mut nearest);
                found.extend(nearest.drain().map(|((metres, key), id)| Found {
                    metres: f64::from_bits(metres),
                    key,
                    id,
                    group,
                }));
            }
        }
    }

    /// No entry under the node ranks before this.
    fn best_rank(&self, node: usize, (x, y): Point) -> (u64, u64) {
        let Node { low, high, lowest_key, .. } = self.nodes[node];
        (
            between((x.max(low.0).min(high.0), y.max(low.1).min(high.1)), (x, y)).to_bits(),
            lowest_key,
        )
    }

    fn descend(
        &self,
        node: usize,
        centre: Point,
        search: &Search,
        admits: Admits,
        nearest: &mut Nearest,
    ) {
        let most = search.most.min(search.each);
        let has_room = |nearest: &Nearest, rank: (u64, u64)| {
            f64::from_bits(rank.0) <= search.radius
                && (nearest.len() < most || nearest.peek().is_some_and(|it| rank < it.0))
        };
        if let Some(children) = self.nodes[node].children {
            let mut ranked = children.map(|it| (self.best_rank(it, centre), it));
            ranked.sort_unstable();
            for (rank, child) in ranked {
                if has_room(nearest, rank) {
                    self.descend(child, centre, search, admits, nearest);
                }
            }
            return;
        }
        for entry in &self.entries[self.nodes[node].entries.clone()] {
            let rank = (between(entry.path, centre).to_bits(), entry.key);
            if Some(entry.id) != search.skip && has_room(nearest, rank) && admits(entry.path) {
                if nearest.len() == most {
                    nearest.pop();
                }
                nearest.push((rank, entry.id));
            }
        }
    }
}
