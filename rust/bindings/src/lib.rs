//! `enliven._core`: converts values and errors between Python and the Rust crates.
//!
//! The rules live in the core, and the documentation for Python in `_core.pyi`.

#[cfg(target_os = "linux")]
mod allocator;
mod plane;
mod python_names;
mod recall;
mod scene;
mod verdict;
mod world;

use enliven_core::Kernel;
use pyo3::prelude::*;

#[pymodule]
fn _core(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add("__version__", env!("CARGO_PKG_VERSION"))?;
    module.add("KERNELS", Vec::from_iter(Kernel::available().map(Kernel::name)))?;
    module.add_function(wrap_pyfunction!(scene::saving::checked_traveller, module)?)?;
    module.add_function(wrap_pyfunction!(scene::saving::records_from_json, module)?)?;
    module.add_function(wrap_pyfunction!(scene::saving::records_to_json, module)?)?;
    module.add_class::<scene::Scene>()?;
    module.add_class::<scene::saving::Written>()?;
    module.add_class::<scene::values::EventBatch>()?;
    module.add_class::<scene::watching::Moves>()?;
    module.add_class::<scene::watching::Declarations>()?;
    module.add_class::<plane::Plane>()?;
    module.add_class::<recall::Index>()?;
    module.add_class::<world::World>()?;
    module.add_class::<verdict::Verdict>()?;
    module.add_class::<verdict::Batch>()
}
