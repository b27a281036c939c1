//! Runs an engine on a locked scene, and passes its requests to a Python object.
//!
//! The lock is let go for each request, so Python may use the scene and its world meanwhile.

use std::ops::{Deref, DerefMut};

use enliven_scene::{Failure, Host, Refusal, Request, Result, Scene, Stop};
use parking_lot::{Mutex, MutexGuard};
use pyo3::exceptions::PyRuntimeError;
use pyo3::intern;
use pyo3::prelude::*;
use pyo3::sync::MutexExt;
use pyo3::types::PyDict;
use pythonize::{depythonize, pythonize};
use serde::de::DeserializeOwned;
use smol_str::SmolStr;

use crate::python_names::{self, to_python};

pub struct PythonHost<'a, 'py> {
    mutex: &'a Mutex<Scene>,
    /// `None` only while a request is out.
    scene: Option<MutexGuard<'a, Scene>>,
    object: &'a Bound<'py, PyAny>,
    /// For work that Python hasn't wrapped: whether the object's `enter` has been called yet.
    has_entered: Option<bool>,
    /// What `report` itself has raised, which is raised when the work is over.
    unreported: Option<PyErr>,
}

pub fn stop_to_python(stop: Stop) -> PyErr {
    match stop {
        Stop::Refused(it) => {
            python_names::Refusal::new_err((it.reason.to_string(), it.message.to_string()))
        }
        Stop::Failed(failure) => failure_to_python(failure),
    }
}

fn failure_to_python(failure: Failure) -> PyErr {
    match failure.downcast::<PyErr>().map_err(|it| it.downcast::<enliven_core::Error>()) {
        Ok(error) => *error,
        Err(Ok(error)) => to_python(*error),
        Err(Err(other)) => PyRuntimeError::new_err(other.to_string()),
    }
}

fn stop_of(py: Python<'_>, error: PyErr) -> Stop {
    let text = |name| {
        Some(SmolStr::from(error.value(py).getattr(name).ok()?.str().ok()?.to_string_lossy()))
    };
    let parts = error
        .is_instance_of::<python_names::Refusal>(py)
        .then(|| text("reason").zip(text("message")));
    match parts.flatten() {
        Some((reason, message)) => Refusal { reason, message }.into(),
        None => Stop::Failed(Box::new(error)),
    }
}

impl<'a, 'py> PythonHost<'a, 'py> {
    /// If it `enters`, the object's `enter` is called before the first request, and then its `leave`.
    #[inline(always)]
    pub fn new(mutex: &'a Mutex<Scene>, object: &'a Bound<'py, PyAny>, enters: bool) -> Self {
        let scene = Some(mutex.lock_py_attached(object.py()));
        Self { mutex, scene, object, has_entered: enters.then_some(false), unreported: None }
    }

    #[inline(always)]
    pub fn finish(mut self) -> PyResult<()> {
        self.scene = None;
        if self.has_entered == Some(true) {
            self.object.call_method0(intern!(self.object.py(), "leave"))?;
        }
        self.unreported.map_or(Ok(()), Err)
    }

    fn unlocked<T>(&mut self, work: impl FnOnce(&Bound<'py, PyAny>) -> T) -> T {
        let py = self.object.py();
        self.scene = None;
        // A Ctrl-C may strike before `enter` has begun to hold such signals back.
        for _ in 0..2 {
            if self.has_entered == Some(false) {
                match self.object.call_method0(intern!(py, "enter")) {
                    Ok(_) => self.has_entered = Some(true),
                    Err(error) => self.unreported = Some(error),
                }
            }
        }
        let answer = work(self.object);
        self.scene = Some(self.mutex.lock_py_attached(py));
        answer
    }
}

impl Deref for PythonHost<'_, '_> {
    type Target = Scene;

    #[inline(always)]
    fn deref(&self) -> &Scene {
        self.scene.as_ref().expect("no request is out")
    }
}

impl DerefMut for PythonHost<'_, '_> {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut Scene {
        self.scene.as_mut().expect("no request is out")
    }
}

/// Calls the method that has the request's name, with its fields as keywords.
fn send<'py>(object: &Bound<'py, PyAny>, request: &Request) -> PyResult<Bound<'py, PyAny>> {
    let tagged = pythonize(object.py(), request)?.cast_into::<PyDict>()?;
    let (name, fields) =
        tagged.iter().next().ok_or_else(|| PyRuntimeError::new_err("a request has no name"))?;
    object.getattr(name.str()?)?.call((), Some(fields.cast::<PyDict>()?))
}

impl Host for PythonHost<'_, '_> {
    fn answer<T: DeserializeOwned>(&mut self, request: Request) -> Result<T> {
        self.unlocked(|object| {
            let answer = send(object, &request).and_then(|it| Ok(depythonize(&it)?));
            answer.map_err(|error| stop_of(object.py(), error))
        })
    }

    fn report(&mut self, failure: Failure, what: &str) -> SmolStr {
        let kind = self.unlocked(|object| {
            let error = failure_to_python(failure).into_value(object.py());
            object.call_method1("report", (error, what))?.extract::<String>()
        });
        kind.map_or_else(
            |error| {
                self.unreported.get_or_insert(error);
                "an error".into()
            },
            Into::into,
        )
    }
}
