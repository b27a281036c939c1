//! A scene's engine for Python. It works on the scene that a `World` is kept in.
//!
//! Beings and things are given by name. As in `world.rs`, no Python code runs under the lock.
//! The class's methods are in the modules below, by topic.

mod calls;
mod commands;
mod declaring;
mod function_skills;
mod host;
mod maps;
mod memories;
mod reading;
pub mod saving;
mod society;
mod space;
mod ticking;
pub mod values;
pub mod watching;

use enliven_core::Error;
use enliven_scene::records::{Id, ThingId, Who};
use enliven_scene::{Engine, Position, Result};
use pyo3::prelude::*;
use pyo3::{PyTraverseError, PyVisit};
use pythonize::pythonize;
use serde::Serialize;

use crate::scene::host::{PythonHost, stop_to_python};
use crate::scene::values::{Data, parsed};
use crate::world::World;

type Running<'a, 'py> = Engine<PythonHost<'a, 'py>>;
type Out<'py> = PyResult<Bound<'py, PyAny>>;
type At = Data<Position>;

#[pyclass(frozen, module = "enliven._core")]
pub struct Scene {
    world: Py<World>,
    host: Py<PyAny>,
}

fn unknown<T>(found: Option<T>, name: &str) -> Result<T> {
    found.ok_or_else(|| Error::Unknown(format!("The scene has no {name:.100?}.")).into())
}

fn being(it: &Running, name: &str) -> Result<Who> {
    unknown(it.present(name), name)
}

fn thing(it: &Running, name: &str) -> Result<ThingId> {
    unknown(it.thing_named(name), name)
}

fn entry(it: &Running, name: &str) -> Result<Id> {
    unknown(it.find(name), name)
}

impl Scene {
    #[inline(always)]
    fn run_entering<'py, T>(
        &self,
        py: Python<'py>,
        enters: bool,
        work: impl FnOnce(&mut Running<'_, 'py>) -> Result<T>,
    ) -> PyResult<T> {
        let mut engine = Engine(PythonHost::new(&self.world.get().0, self.host.bind(py), enters));
        let done = work(&mut engine);
        engine.0.finish()?;
        done.map_err(stop_to_python)
    }

    #[inline(always)]
    fn run<'py, T>(
        &self,
        py: Python<'py>,
        work: impl FnOnce(&mut Running<'_, 'py>) -> Result<T>,
    ) -> PyResult<T> {
        self.run_entering(py, false, work)
    }

    /// As `run`, for work that can't fail.
    fn apply(&self, py: Python<'_>, work: impl FnOnce(&mut Running)) -> PyResult<()> {
        self.run(py, |it| {
            work(it);
            Ok(())
        })
    }

    /// As `run`, for an answer that becomes plain Python data.
    fn data<'py, T: Serialize>(
        &self,
        py: Python<'py>,
        work: impl FnOnce(&mut Running<'_, 'py>) -> Result<T>,
    ) -> Out<'py> {
        Ok(pythonize(py, &self.run(py, work)?)?)
    }

    /// Reads something of a being or a player. It is `None` for a name that the scene doesn't hold.
    fn read<'py, T: Serialize>(
        &self,
        py: Python<'py>,
        name: &str,
        read: impl FnOnce(&mut Running, Who) -> T,
    ) -> Out<'py> {
        self.data(py, |it| Ok(it.who(name).map(|who| read(it, who))))
    }
}

#[pymethods]
impl Scene {
    #[new]
    fn new(
        py: Python<'_>,
        world: Py<World>,
        host: Py<PyAny>,
        rules: &str,
        size: Option<f64>,
    ) -> PyResult<Self> {
        let (scene, rules) = (Self { world, host }, parsed(rules)?);
        scene.apply(py, |it| it.set_up(rules, size))?;
        Ok(scene)
    }

    fn __traverse__(&self, visit: PyVisit<'_>) -> std::result::Result<(), PyTraverseError> {
        visit.call(&self.host)
    }
}
