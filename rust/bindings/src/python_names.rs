//! Everything that the extension imports from the Python package, by name and at run time.
//!
//! No compiler checks these names. When one of them moves in Python, change it here and rebuild.

use enliven_core::Error;
use pyo3::exceptions::{PyMemoryError, PyValueError};
use pyo3::import_exception;
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;

// The macro takes the module as a path, so it can't be a constant.
import_exception!(enliven._errors, EventOverflowError);
import_exception!(enliven._errors, SnapshotError);
import_exception!(enliven._errors, UnknownNameError);
import_exception!(enliven._skills.steps, Refusal);

/// The module that defines the enums below.
const CODES_MODULE: &str = "enliven._codes";

pub static OUTCOMES: PythonEnum = PythonEnum::named("Outcome");
pub static REASONS: PythonEnum = PythonEnum::named("Reason");

/// A Python enum whose members are declared in the order of the core's codes.
pub struct PythonEnum {
    name: &'static str,
    members: PyOnceLock<Vec<Py<PyAny>>>,
}

impl PythonEnum {
    const fn named(name: &'static str) -> Self {
        Self { name, members: PyOnceLock::new() }
    }

    /// The member that has this code, if any. The enum is imported on first use.
    pub fn get(&self, py: Python<'_>, code: u8) -> PyResult<Option<&Py<PyAny>>> {
        let members = self.members.get_or_try_init(py, || {
            let members = py.import(CODES_MODULE)?.getattr(self.name)?.try_iter()?;
            members.map(|it| it.map(Bound::unbind)).collect::<PyResult<_>>()
        })?;
        Ok(members.get(usize::from(code)))
    }
}

/// The Python exception for one of the core's errors.
pub fn to_python(error: Error) -> PyErr {
    let message = error.to_string();
    match error {
        Error::Unknown(_) => UnknownNameError::new_err(message),
        Error::Invalid(_) => PyValueError::new_err(message),
        Error::Snapshot(_) => SnapshotError::new_err(message),
        Error::EventCap { .. } => EventOverflowError::new_err(message),
        Error::OutOfMemory(_) => PyMemoryError::new_err(message),
    }
}
