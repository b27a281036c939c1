//! Reads a scene's beings and things, and what their minds see and weigh.

use enliven_scene::Shown;
use enliven_scene::records::{Id, Mind};
use numpy::{IntoPyArray, PyArray1, PyReadonlyArray1};
use pyo3::prelude::*;

use crate::scene::values::{Data, Text};
use crate::scene::{Out, Scene, being, unknown};

#[pymethods]
impl Scene {
    fn counts(&self, py: Python<'_>) -> PyResult<(usize, usize)> {
        self.run(py, |it| Ok(it.counts()))
    }

    fn being_names<'py>(&self, py: Python<'py>, living_only: bool) -> Out<'py> {
        self.data(py, |it| {
            Ok(Vec::from_iter(it.all_beings(living_only).into_iter().map(|who| it.name_of(who))))
        })
    }

    fn being_ids<'py>(
        &self,
        py: Python<'py>,
        living_only: bool,
    ) -> PyResult<Bound<'py, PyArray1<i64>>> {
        let ids = self.run(py, |it| {
            Ok(Vec::from_iter(
                it.all_beings(living_only).into_iter().map(|who| it.being_view(who).0 as i64),
            ))
        })?;
        Ok(ids.into_pyarray(py))
    }

    fn thing_names<'py>(&self, py: Python<'py>, with_signposts: bool) -> Out<'py> {
        self.data(py, |it| {
            Ok(Vec::from_iter(
                it.all_things(with_signposts)
                    .into_iter()
                    .map(|thing| it.name(Id::Thing(thing)).clone()),
            ))
        })
    }

    fn all_names<'py>(&self, py: Python<'py>) -> Out<'py> {
        self.data(py, |it| Ok(it.all_names()))
    }

    fn some_names<'py>(&self, py: Python<'py>, most: usize) -> Out<'py> {
        self.data(py, |it| Ok(it.some_names(most)))
    }

    fn is_signpost(&self, py: Python<'_>, name: Text) -> PyResult<bool> {
        self.run(py, |it| Ok(it.is_signpost(&name)))
    }

    fn players<'py>(&self, py: Python<'py>) -> Out<'py> {
        self.data(py, |it| Ok(it.players()))
    }

    fn has_players(&self, py: Python<'_>) -> PyResult<bool> {
        self.run(py, |it| Ok(it.has_players()))
    }

    fn standing(&self, py: Python<'_>, name: Text) -> PyResult<(bool, bool)> {
        self.run(py, |it| Ok(it.standing(&name)))
    }

    fn lookup<'py>(&self, py: Python<'py>, name: Text) -> Out<'py> {
        self.data(py, |it| Ok(it.lookup(&name).map(|id| it.name(id).clone())))
    }

    fn name_by_id<'py>(&self, py: Python<'py>, id: u64) -> Out<'py> {
        self.data(py, |it| Ok(it.by_id(id).map(|who| it.name_of(who))))
    }

    fn are_named<'py>(
        &self,
        py: Python<'py>,
        ids: PyReadonlyArray1<i64>,
    ) -> PyResult<Bound<'py, PyArray1<bool>>> {
        let ids = ids.as_array();
        Ok(self
            .run(py, |it| Ok(Vec::from_iter(ids.iter().map(|&id| it.by_id(id as u64).is_some()))))?
            .into_pyarray(py))
    }

    fn being<'py>(&self, py: Python<'py>, name: Text) -> Out<'py> {
        self.data(py, |it| Ok(it.present(&name).map(|who| it.being_view(who))))
    }

    fn table_of<'py>(&self, py: Python<'py>, name: Text) -> Out<'py> {
        self.read(py, &name, |it, who| {
            if let Mind::Table(number) = it.mind_of(who) { Some(number) } else { None }
        })
    }

    fn is_awake<'py>(&self, py: Python<'py>, name: Text) -> Out<'py> {
        self.read(py, &name, |it, who| it.is_awake(who))
    }

    fn activity<'py>(&self, py: Python<'py>, name: Text) -> Out<'py> {
        self.read(py, &name, |it, who| it.activity(who))
    }

    fn inventory<'py>(&self, py: Python<'py>, name: Text) -> Out<'py> {
        self.read(py, &name, |it, who| it.inventory(who))
    }

    fn happenings<'py>(&self, py: Python<'py>, name: Text) -> Out<'py> {
        self.read(py, &name, |it, who| it.happenings(who))
    }

    fn last<'py>(&self, py: Python<'py>, name: Text) -> Out<'py> {
        self.read(py, &name, |it, who| it.last(who))
    }

    fn goals<'py>(&self, py: Python<'py>, name: Text) -> Out<'py> {
        self.read(py, &name, |it, who| it.goals(who))
    }

    fn talk<'py>(&self, py: Python<'py>, name: Text, other: Text) -> Out<'py> {
        self.read(py, &name, |it, who| it.talk_view(who, it.who(&other)?))
    }

    fn running<'py>(&self, py: Python<'py>, name: Text, number: u64) -> Out<'py> {
        self.read(py, &name, |it, who| it.run_view(who, number))
    }

    fn thing<'py>(&self, py: Python<'py>, name: Text) -> Out<'py> {
        self.data(py, |it| Ok(it.thing_named(&name).map(|thing| it.thing_view(thing))))
    }

    fn observe<'py>(&self, py: Python<'py>, name: Text) -> Out<'py> {
        self.data(py, |it| it.observe(being(it, &name)?))
    }

    fn draw(&self, py: Python<'_>, name: Text, tick: i64, key: i64) -> PyResult<f64> {
        self.run(py, |it| Ok(it.draw(unknown(it.who(&name), &name)?, tick, Some(key))))
    }

    fn consider<'py>(
        &self,
        py: Python<'py>,
        name: Text,
        table: u16,
        shown: Data<Shown>,
    ) -> Out<'py> {
        self.data(py, |it| it.consider(being(it, &name)?, table, shown.0))
    }

    fn options<'py>(&self, py: Python<'py>, name: Text, table: u16) -> Out<'py> {
        self.data(py, |it| it.options(being(it, &name)?, table))
    }

    fn trace<'py>(&self, py: Python<'py>, name: Text) -> Out<'py> {
        self.read(py, &name, |it, who| it.trace(who))
    }
}
