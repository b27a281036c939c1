//! What a server takes from a scene, and reads later or on another thread.

use enliven_scene::{self as scene, Document, Move};
use numpy::{IntoPyArray, PyArray1, PyReadonlyArray1};
use pyo3::prelude::*;
use pythonize::pythonize;

use crate::scene::host::stop_to_python;
use crate::world::World;

/// How the names that have changed stood when they were taken.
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

    fn things(&self) -> Vec<(usize, &str, bool)> {
        let things = self.0.iter().enumerate().filter(|it| it.1.being().is_none());
        things.map(|(at, it)| (at, it.name().as_str(), matches!(it, Move::Removed(..)))).collect()
    }

    fn removed_beings(&self) -> Vec<(u64, &str)> {
        let removed = self.0.iter().filter(|it| matches!(it, Move::Removed(..)));
        removed.filter_map(|it| Some((it.being()?, it.name().as_str()))).collect()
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
