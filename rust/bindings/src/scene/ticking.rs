//! Runs a scene's ticks, and takes the events, moves and calls that came of them.

use numpy::{IntoPyArray, PyArray1};
use pyo3::prelude::*;
use smol_str::SmolStr;

use crate::scene::values::{Data, EventBatch, Text};
use crate::scene::watching::Moves;
use crate::scene::{Out, Scene};

#[pymethods]
impl Scene {
    fn tick(&self, py: Python<'_>) -> PyResult<()> {
        self.run(py, |it| it.tick())
    }

    fn settle(&self, py: Python<'_>) -> PyResult<bool> {
        self.run(py, |it| it.settle())
    }

    fn refit(&self, py: Python<'_>) -> PyResult<()> {
        self.run(py, |it| it.refit())
    }

    fn mark_reloaded(&self, py: Python<'_>) -> PyResult<()> {
        self.apply(py, |it| it.reloaded = true)
    }

    fn waiting_events(&self, py: Python<'_>) -> PyResult<(usize, usize)> {
        self.run(py, |it| Ok(it.waiting_events()))
    }

    fn take_events<'py>(
        &self,
        py: Python<'py>,
    ) -> PyResult<Option<(Bound<'py, PyArray1<u64>>, EventBatch)>> {
        let batch =
            self.run(py, |it| Ok((it.waiting_events() != (0, 0)).then(|| it.take_events())))?;
        Ok(batch.map(|mut it| {
            (
                bytemuck::cast_vec::<_, u64>(std::mem::take(&mut it.bodies)).into_pyarray(py),
                EventBatch(it),
            )
        }))
    }

    fn discard_events(&self, py: Python<'_>) -> PyResult<()> {
        self.apply(py, |it| it.discard_events())
    }

    fn collect(&self, py: Python<'_>, calls: bool, moves: bool) -> PyResult<()> {
        self.apply(py, |it| it.collect(calls, moves))
    }

    fn take_moves(&self, py: Python<'_>, others: Data<Vec<SmolStr>>) -> PyResult<Moves> {
        self.run(py, |it| Ok(Moves(it.take_moves(others.0))))
    }

    fn stamp_calls(&self, py: Python<'_>, cursor: u64) -> PyResult<u64> {
        self.run(py, |it| Ok(it.stamp_calls(cursor)))
    }

    fn kept_calls<'py>(&self, py: Python<'py>, id: u64, most: usize) -> Out<'py> {
        self.data(py, |it| Ok(it.kept_calls(id, most)))
    }

    fn drop_calls(&self, py: Python<'_>, name: Text) -> PyResult<()> {
        self.apply(py, |it| it.drop_calls(&name))
    }

    fn take_calls<'py>(&self, py: Python<'py>) -> Out<'py> {
        self.data(py, |it| Ok(it.take_calls()))
    }
}
