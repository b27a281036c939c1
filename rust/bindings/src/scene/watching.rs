//! What a server takes from a scene, and reads later or on another thread.

use enliven_scene::{self as scene, Area, Document, Move};
use numpy::{IntoPyArray, PyArray1, PyReadonlyArray1};
use pyo3::prelude::*;
use pythonize::pythonize;

use crate::scene::host::stop_to_python;
use crate::scene::values::Text;
use crate::scene::{Out, Scene};
use crate::world::World;

type Point = (f64, f64);

#[pymethods]
impl Scene {
    fn extras<'py>(&self, py: Python<'py>, name: Text) -> Out<'py> {
        self.data(py, |it| Ok(it.find(&name).and_then(|id| it.extras(id))))
    }

    fn day_in_ticks(&self, py: Python<'_>) -> PyResult<Option<(i64, i64)>> {
        self.run(py, |it| Ok(it.day()))
    }

    fn tile_rows<'py>(&self, py: Python<'py>, first: (i32, i32), size: (u16, u16)) -> Out<'py> {
        self.data(py, |it| Ok(it.map().map(|map| Area { first, size, step: 1 }.tiles(map))))
    }

    fn shade_rows<'py>(
        &self,
        py: Python<'py>,
        first: (i32, i32),
        size: (u16, u16),
        step: u16,
    ) -> Out<'py> {
        self.data(py, |it| Ok(it.map().map(|map| Area { first, size, step }.shades(map))))
    }

    fn path_within<'py>(&self, py: Python<'py>, start: Point, end: Point, work: u64) -> Out<'py> {
        self.data(py, |it| {
            let found = it.path_within((start, end), work);
            Ok((found.is_some(), found.flatten()))
        })
    }
}

/// How the names and tiles that have changed stood when they were taken.
#[pyclass(frozen, module = "enliven._core")]
pub struct Moves(pub Vec<Move>);

#[pymethods]
impl Moves {
    fn __len__(&self) -> usize {
        self.0.len()
    }

    fn beings<'py>(&self, py: Python<'py>) -> Bound<'py, PyArray1<i64>> {
        let ids = self.0.iter().map(|it| it.being().map_or(-1, |it| it as i64));
        Vec::from_iter(ids).into_pyarray(py)
    }

    fn size(&self) -> usize {
        self.0.iter().map(Move::size).sum()
    }

    fn things(&self) -> Vec<(usize, &str, bool)> {
        let things = self.0.iter().enumerate().filter_map(|(at, it)| match it {
            Move::Thing(name, ..) => Some((at, name.as_str(), false)),
            Move::Removed(name, None) => Some((at, name.as_str(), true)),
            _ => None,
        });
        things.collect()
    }

    fn tiles(&self) -> Vec<(usize, i32, i32)> {
        let tiles = self.0.iter().enumerate().map_while(|(at, it)| match *it {
            Move::Tile(column, row, _) => Some((at, column, row)),
            _ => None,
        });
        tiles.collect()
    }

    fn removed_beings(&self) -> Vec<(u64, &str)> {
        let removed = self.0.iter().filter_map(|it| match it {
            Move::Removed(name, id) => Some(((*id)?, name.as_str())),
            _ => None,
        });
        removed.collect()
    }

    fn select<'py>(&self, py: Python<'py>, places: Vec<usize>) -> PyResult<Bound<'py, PyAny>> {
        Ok(pythonize(py, &Vec::from_iter(places.into_iter().filter_map(|it| self.0.get(it))))?)
    }
}

/// A scene's declarations at one moment.
#[pyclass(frozen, module = "enliven._core")]
pub struct Declarations(pub scene::Declarations);

#[pymethods]
impl Declarations {
    /// The digest of the scene that had these records. It empties `world`, a copy of that scene's.
    fn digest(
        &self,
        py: Python<'_>,
        world: &World,
        records: PyReadonlyArray1<u8>,
    ) -> PyResult<String> {
        let records = records.as_slice()?;
        let digest = py.detach(|| {
            let world = &mut world.0.lock().world;
            let empty = enliven_core::World::new(world.catalog().tick_rate(), 0);
            self.0.digest(std::mem::replace(world, empty), Document::from_bytes(records)?)
        });
        Ok(format!("{:032x}", digest.map_err(stop_to_python)?))
    }
}
