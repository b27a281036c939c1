//! Saves and loads a scene's records, and those of a being that leaves or arrives.

use enliven_core::BeingId;
use enliven_scene::{Document, Saved};
use numpy::{IntoPyArray, PyArray1};
use pyo3::prelude::*;
use pyo3::types::PyBytes;
use smol_str::SmolStr;

use crate::scene::host::stop_to_python;
use crate::scene::values::{Data, Text};
use crate::scene::watching::Declarations;
use crate::scene::{At, Scene, being};

fn bytes_of(py: Python<'_>, saved: Saved) -> Bound<'_, PyBytes> {
    PyBytes::new(py, &py.detach(|| saved.into_bytes()))
}

#[pymethods]
impl Scene {
    fn digest(&self, py: Python<'_>) -> PyResult<String> {
        self.run(py, |it| Ok(format!("{:032x}", it.digest())))
    }

    fn save<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyBytes>> {
        Ok(bytes_of(py, self.run(py, |it| Ok(it.save()))?))
    }

    fn declarations(&self, py: Python<'_>) -> PyResult<Declarations> {
        self.run(py, |it| Ok(Declarations(enliven_scene::Declarations::of(it))))
    }

    fn begin_saving(&self, py: Python<'_>) -> PyResult<()> {
        self.apply(py, |it| it.begin_saving())
    }

    fn save_some(&self, py: Python<'_>, budget: usize) -> PyResult<Option<Written>> {
        self.run(py, |it| Ok(it.save_some(budget).map(|it| Written(Some(it)))))
    }

    fn stop_saving(&self, py: Python<'_>) -> PyResult<()> {
        self.apply(py, |it| drop(it.end_saving()))
    }

    fn load(&self, py: Python<'_>, records: &[u8], renames: &str) -> PyResult<()> {
        let mut document = py.detach(|| Document::from_bytes(records)).map_err(stop_to_python)?;
        let renames = crate::scene::values::parsed(renames)?;
        self.run(py, |it| {
            it.refit()?;
            it.rename(&mut document, &renames)?;
            it.load(document)
        })
    }

    fn export(&self, py: Python<'_>, name: Text, others: Data<Vec<SmolStr>>) -> PyResult<String> {
        self.run(py, |it| Ok(it.export(being(it, &name)?, &others.0).to_json()))
    }

    fn take_out(&self, py: Python<'_>, name: Text) -> PyResult<()> {
        self.run(py, |it| it.take_out(being(it, &name)?))
    }

    fn take_in(
        &self,
        py: Python<'_>,
        records: &str,
        id: u64,
        position: At,
        resumes: bool,
    ) -> PyResult<bool> {
        self.run(py, |it| {
            it.take_in(Document::from_json(records)?, BeingId(id), position.0, resumes)
        })
    }

    fn resume(
        &self,
        py: Python<'_>,
        name: Text,
        changed: Vec<u16>,
        is_on_its_way: bool,
        was_talking: bool,
        is_mind_new: bool,
    ) -> PyResult<()> {
        self.run(py, |it| {
            let who = being(it, &name)?;
            changed.into_iter().for_each(|skill| it.interrupt_skill(skill, Some(who)));
            it.resume(who, is_on_its_way, was_talking, is_mind_new)
        })
    }
}

/// A snapshot's records, which any thread can put together.
#[pyclass(module = "enliven._core")]
pub struct Written(Option<Saved>);

#[pymethods]
impl Written {
    /// As an array, since other threads would have to wait while `bytes` were filled.
    fn take<'py>(&mut self, py: Python<'py>) -> Option<Bound<'py, PyArray1<u8>>> {
        self.0.take().map(|it| py.detach(|| it.into_bytes()).into_pyarray(py))
    }
}

/// A scene's records as a snapshot holds them, from JSON.
#[pyfunction]
pub fn records_from_json<'py>(py: Python<'py>, json: &str) -> PyResult<Bound<'py, PyBytes>> {
    Ok(PyBytes::new(py, &Document::from_json(json).map_err(stop_to_python)?.to_bytes()))
}

#[pyfunction]
pub fn records_to_json(records: &[u8]) -> PyResult<String> {
    Ok(Document::from_bytes(records).map_err(stop_to_python)?.to_json())
}

/// An exported being's records, checked, with every field present and each handle its record's place.
#[pyfunction]
pub fn checked_traveller(json: &str) -> PyResult<String> {
    let checked =
        Document::from_json(json).and_then(|mut it| it.check_traveller().map(|()| it.to_json()));
    checked.map_err(stop_to_python)
}
