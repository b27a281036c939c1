//! An index of points, for a space whose positions are only reported. Only its scene uses one, on
//! one thread at a time, so it needs no lock.

use enliven_scene::space::grid::{Entry, Grid, Search};
use pyo3::prelude::*;

type Point = (f64, f64);

#[pyclass(module = "enliven._core")]
pub struct Plane(Grid<Point>);

#[pymethods]
impl Plane {
    #[new]
    fn new() -> Self {
        Self(Grid::new(64.0))
    }

    fn put(&mut self, id: u32, key: u64, path: Point) {
        self.0.insert(Entry { path, key, id, group: 0 }, 0);
    }

    fn remove(&mut self, id: u32) {
        self.0.remove(id);
    }

    fn outside(&self, low: Point, high: Point) -> Vec<u32> {
        self.0.outside(0, low, high)
    }

    fn near(&mut self, centre: Point, radius: f64, most: usize) -> Vec<u32> {
        let mut found = Vec::new();
        self.0.search(centre, 0, &Search::within(radius, most), &mut found);
        found.into_iter().map(|it| it.id).collect()
    }
}
