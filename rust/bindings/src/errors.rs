//! The core's errors as Python exceptions.

use enliven_core::Error;
use pyo3::exceptions::{PyMemoryError, PyValueError};
use pyo3::{PyErr, import_exception};

import_exception!(enliven._errors, EventOverflowError);
import_exception!(enliven._errors, SnapshotError);
import_exception!(enliven._errors, UnknownNameError);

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
