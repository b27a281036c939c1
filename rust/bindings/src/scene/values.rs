//! A scene's values, names and batches of events, to and from Python.

use std::ops::Deref;

use enliven_scene::{self as scene, Json, Position, Value};
use numpy::{IntoPyArray, PyArray1};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::types::{PyBool, PyBytes, PyDict, PyFloat, PyInt, PyList, PyString, PyTuple};
use pyo3::{IntoPyObjectExt, intern};
use serde::de::DeserializeOwned;
use smol_str::SmolStr;

/// Text from Python. Half of a surrogate pair is replaced, so such a name just isn't found.
pub struct Text(pub SmolStr);

impl FromPyObject<'_, '_> for Text {
    type Error = PyErr;

    fn extract(object: Borrowed<'_, '_, PyAny>) -> PyResult<Self> {
        Ok(Self(object.cast::<PyString>()?.to_string_lossy().into()))
    }
}

impl Deref for Text {
    type Target = str;

    fn deref(&self) -> &str {
        &self.0
    }
}

/// Anything that serde can read from plain Python data.
pub struct Data<T>(pub T);

impl<T: DeserializeOwned> FromPyObject<'_, '_> for Data<T> {
    type Error = PyErr;

    fn extract(object: Borrowed<'_, '_, PyAny>) -> PyResult<Self> {
        pythonize::depythonize(&object)
            .map(Self)
            .map_err(|it| PyValueError::new_err(it.to_string()))
    }
}

pub fn parsed<T: DeserializeOwned>(json: &str) -> PyResult<T> {
    serde_json::from_str(json)
        .map_err(|it| PyValueError::new_err(format!("a declaration can't be read: {it}")))
}

fn number_of(object: &Bound<'_, PyAny>) -> Option<f64> {
    let is_number =
        object.is_exact_instance_of::<PyFloat>() || object.is_exact_instance_of::<PyInt>();
    is_number.then(|| object.extract().ok())?
}

fn position_of(object: &Bound<'_, PyAny>) -> Option<Position> {
    let py = object.py();
    let parts: Option<scene::Coordinates> = if let Ok(entries) = object.cast_exact::<PyDict>() {
        let axes = [intern!(py, "x"), intern!(py, "y"), intern!(py, "z")];
        axes.get(..entries.len())?
            .iter()
            .map(|it| number_of(&entries.get_item(it).ok()??))
            .collect()
    } else if object.is_exact_instance_of::<PyList>() || object.is_exact_instance_of::<PyTuple>() {
        object.try_iter().ok()?.take(4).map(|it| number_of(&it.ok()?)).collect()
    } else {
        None
    };
    Position::try_from(parts?).ok()
}

/// A plain value, if it is one. Bytes stand for the JSON data that they spell.
pub fn value_of(object: &Bound<'_, PyAny>) -> Option<Value> {
    if let Ok(text) = object.cast_exact::<PyString>() {
        return Some(Value::Text(text.to_str().ok()?.into()));
    }
    if let Some(number) = number_of(object) {
        return Some(Value::Number(number));
    }
    if object.is_none() {
        return Some(Value::None);
    }
    if let Ok(truth) = object.cast_exact::<PyBool>() {
        return Some(Value::Bool(truth.is_true()));
    }
    if let Ok(bytes) = object.cast_exact::<PyBytes>() {
        return Json::try_from(String::from_utf8(bytes.as_bytes().into()).ok()?)
            .ok()
            .map(Value::Json);
    }
    position_of(object).map(|it| Value::Position(Box::new(it)))
}

pub struct Plain(pub Value);

impl FromPyObject<'_, '_> for Plain {
    type Error = PyErr;

    fn extract(object: Borrowed<'_, '_, PyAny>) -> PyResult<Self> {
        value_of(&object)
            .map(Self)
            .ok_or_else(|| PyValueError::new_err("this isn't a value that a scene can hold"))
    }
}

pub fn to_object<'py>(py: Python<'py>, value: &Value) -> PyResult<Bound<'py, PyAny>> {
    match value {
        Value::None => Ok(py.None().into_bound(py)),
        Value::Bool(it) => it.into_bound_py_any(py),
        Value::Text(it) => it.as_str().into_bound_py_any(py),
        _ => {
            let json = value.json();
            match json.text().parse::<i64>() {
                Ok(whole) => whole.into_bound_py_any(py),
                Err(_) => py
                    .import(intern!(py, "json"))?
                    .call_method1(intern!(py, "loads"), (json.text(),)),
            }
        }
    }
}

/// The scene's own events of one batch. They become Python's objects only when they are read.
#[pyclass(frozen, module = "enliven._core")]
pub struct EventBatch(pub scene::Batch);

#[pymethods]
impl EventBatch {
    fn __len__(&self) -> usize {
        self.0.own_count()
    }

    fn order(&self) -> Vec<u32> {
        self.0.order()
    }

    fn rows<'py>(&self, py: Python<'py>) -> Bound<'py, PyArray1<i64>> {
        bytemuck::cast_vec::<_, i64>(self.0.rows()).into_pyarray(py)
    }

    fn concerning_players(&self) -> Vec<usize> {
        self.0.concerning_players()
    }

    #[pyo3(signature = (places = None))]
    fn json(&self, places: Option<Vec<usize>>) -> String {
        places.map_or_else(|| self.0.json(0..self.0.own_count()), |it| self.0.json(it.into_iter()))
    }

    fn checksum(&self) -> u32 {
        self.0.checksum()
    }
}
