//! A scene's map, and paths on it.

use enliven_core::Error;
use enliven_map::{Map, Tile};
use numpy::{IntoPyArray, PyArray1, PyReadonlyArray1};
use pyo3::prelude::*;

use crate::scene::values::{Data, Text};
use crate::scene::{At, Out, Scene};

type Point = (f64, f64);

#[pymethods]
impl Scene {
    fn set_map(
        &self,
        py: Python<'_>,
        width: u32,
        height: u32,
        tile: f64,
        tiles: PyReadonlyArray1<u8>,
    ) -> PyResult<()> {
        let map = Map::new(width, height, tile, tiles.as_slice()?);
        self.run(py, |it| it.set_map(map.map_err(|it| Error::Invalid(it.to_string()))?))
    }

    fn map_size(&self, py: Python<'_>) -> PyResult<Option<(u32, u32, f64)>> {
        self.run(py, |it| Ok(it.map().map(|it| (it.width(), it.height(), it.tile_size()))))
    }

    fn tiles<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyArray1<u8>>> {
        Ok(self.run(py, |it| Ok(it.map().map(Map::tiles).unwrap_or_default()))?.into_pyarray(py))
    }

    fn tile<'py>(&self, py: Python<'py>, column: i32, row: i32) -> Out<'py> {
        self.data(py, |it| it.tile((column, row)))
    }

    fn set_tile(&self, py: Python<'_>, column: i32, row: i32, tile: Data<Tile>) -> PyResult<()> {
        self.run(py, |it| it.set_tile((column, row), tile.0))
    }

    fn check_standing(&self, py: Python<'_>, position: At) -> PyResult<()> {
        self.run(py, |it| it.check_standing(position.0))
    }

    fn out_of_walls<'py>(&self, py: Python<'py>, position: At) -> Out<'py> {
        self.data(py, |it| it.out_of_walls(position.0))
    }

    fn path<'py>(&self, py: Python<'py>, start: Point, end: Point, opens: bool) -> Out<'py> {
        self.data(py, |it| Ok(it.path(start, end, opens)))
    }

    fn corners<'py>(&self, py: Python<'py>, name: Text) -> Out<'py> {
        self.read(py, &name, |it, who| Vec::from_iter(it.corners(who)))
    }
}
