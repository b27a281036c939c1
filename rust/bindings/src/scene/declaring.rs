//! Gives a scene its kinds, skills, tables and vessels.

use pyo3::prelude::*;

use crate::scene::Scene;
use crate::scene::values::parsed;

#[pymethods]
impl Scene {
    fn define_kind(&self, py: Python<'_>, kind: &str) -> PyResult<()> {
        let kind = parsed(kind)?;
        self.run(py, |it| it.replace_kind(kind))
    }

    fn define_skills(&self, py: Python<'_>, skills: &str) -> PyResult<()> {
        let skills = parsed(skills)?;
        self.run(py, |it| it.define_skills(skills))
    }

    fn define_table(&self, py: Python<'_>, number: u16, table: &str) -> PyResult<()> {
        let table = parsed(table)?;
        self.apply(py, |it| it.define_table(number, table))
    }

    fn table_users(&self, py: Python<'_>, number: u16) -> PyResult<usize> {
        self.run(py, |it| Ok(it.table_users(number)))
    }

    fn define_vessel(&self, py: Python<'_>, number: u16, vessel: &str) -> PyResult<()> {
        let vessel = parsed(vessel)?;
        self.run(py, |it| it.define_vessel(number, vessel))
    }

    fn interrupt_skill(&self, py: Python<'_>, skill: u16) -> PyResult<()> {
        self.apply(py, |it| it.interrupt_skill(skill, None))
    }

    fn keep_memories(&self, py: Python<'_>, keeps: bool) -> PyResult<()> {
        self.apply(py, |it| it.keeps_memories = keeps)
    }
}
