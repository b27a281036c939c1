//! Reads where beings and things are.

use enliven_scene::records::Id;
use enliven_scene::space::Layer;
use enliven_scene::space::grid::Search;
use numpy::{IntoPyArray, PyArray1, PyReadonlyArray1};
use pyo3::prelude::*;

use crate::scene::values::Text;
use crate::scene::{At, Out, Scene, being, entry};

type Point = (f64, f64);

#[pymethods]
impl Scene {
    fn position<'py>(&self, py: Python<'py>, name: Text) -> Out<'py> {
        self.data(py, |it| it.position(entry(it, &name)?))
    }

    fn bound<'py>(&self, py: Python<'py>, position: At) -> Out<'py> {
        self.data(py, |it| it.bound(position.0))
    }

    fn beings_near<'py>(&self, py: Python<'py>, name: Text, radius: f64, each: usize) -> Out<'py> {
        self.data(py, |it| {
            let mut found = Vec::new();
            it.near(
                being(it, &name)?,
                Layer::Beings,
                Search { each, ..Search::within(radius, usize::MAX) },
                &mut found,
            )?;
            Ok(Vec::from_iter(
                found.iter().map(|near| (it.name(Layer::Beings.id(near)).clone(), near.metres)),
            ))
        })
    }

    fn perceives(&self, py: Python<'_>, name: Text, other: Text, radius: f64) -> PyResult<bool> {
        self.run(py, |it| it.perceives(being(it, &name)?, Id::Being(being(it, &other)?), radius))
    }

    fn journey<'py>(&self, py: Python<'py>, name: Text) -> Out<'py> {
        self.read(py, &name, |it, who| it.journey(who))
    }

    fn points<'py>(
        &self,
        py: Python<'py>,
        ids: PyReadonlyArray1<i64>,
    ) -> PyResult<Bound<'py, PyArray1<f64>>> {
        let ids = ids.as_array();
        Ok(self.run(py, |it| it.points(ids.iter().map(|&id| id as u64)))?.into_pyarray(py))
    }

    fn around<'py>(&self, py: Python<'py>, centre: Point, radius: f64, most: usize) -> Out<'py> {
        self.data(py, |it| {
            Ok(Vec::from_iter(
                it.around(centre, radius, most).into_iter().map(|id| it.name(id).clone()),
            ))
        })
    }

    fn cast_revision(&self, py: Python<'_>) -> PyResult<u64> {
        self.run(py, |it| Ok(it.cast_revision()))
    }

    fn region<'py>(&self, py: Python<'py>, centre: Point, radius: f64, most: usize) -> Out<'py> {
        self.data(py, |it| Ok(it.region(centre, radius, most)))
    }

    fn page<'py>(&self, py: Python<'py>, of_beings: bool, after: Text, count: usize) -> Out<'py> {
        self.data(py, |it| Ok(it.page(of_beings, &after, count)))
    }

    fn outside<'py>(&self, py: Python<'py>, low: Point, high: Point) -> Out<'py> {
        self.data(py, |it| Ok(it.outside(low, high)))
    }
}
