//! What a game does to a scene: adds, moves and removes beings and things, and gives them minds.

use enliven_core::BeingId;
use enliven_scene::records::{Mind, Property};
use enliven_scene::{Spawn, Template};
use numpy::{IntoPyArray, PyArray1};
use pyo3::prelude::*;

use crate::scene::values::{Data, Text};
use crate::scene::{At, Out, Scene, being, entry, thing};

#[pymethods]
impl Scene {
    fn place_for<'py>(&self, py: Python<'py>, position: At) -> Out<'py> {
        self.data(py, |it| it.place_for(position.0))
    }

    fn register(
        &self,
        py: Python<'_>,
        name: Text,
        id: u64,
        position: At,
        player: bool,
        menace: bool,
    ) -> PyResult<()> {
        self.run(py, |it| it.register(&name, BeingId(id), position.0, player, menace).map(drop))
    }

    #[pyo3(signature = (kind, name, position, holder, property = None))]
    fn place<'py>(
        &self,
        py: Python<'py>,
        kind: Text,
        name: Option<Text>,
        position: At,
        holder: Option<Text>,
        property: Option<Data<Property>>,
    ) -> Out<'py> {
        self.data(py, |it| {
            let holder = holder.map(|name| being(it, &name)).transpose()?;
            it.place(
                &kind,
                name.map(|it| it.0),
                position.0,
                holder,
                property.map(|it| it.0).unwrap_or_default(),
            )
        })
    }

    fn populate<'py>(
        &self,
        py: Python<'py>,
        templates: Data<Vec<Template>>,
        batch: Data<Vec<Spawn>>,
    ) -> PyResult<Bound<'py, PyArray1<i64>>> {
        let ids = self.run(py, |it| it.populate(&templates.0, batch.0))?;
        Ok(bytemuck::cast_vec::<_, i64>(ids).into_pyarray(py))
    }

    fn relocate(&self, py: Python<'_>, name: Text, position: At) -> PyResult<()> {
        self.run(py, |it| it.relocate(entry(it, &name)?, position.0))
    }

    fn remove_thing(&self, py: Python<'_>, name: Text) -> PyResult<()> {
        self.run(py, |it| thing(it, &name).map(|thing| it.remove_thing(thing)))
    }

    fn announce(
        &self,
        py: Python<'_>,
        name: Text,
        text: Text,
        strength: f64,
        about: Option<Text>,
    ) -> PyResult<bool> {
        self.run(py, |it| it.announce(being(it, &name)?, text.0, strength, about.as_deref()))
    }

    fn report_arrival(&self, py: Python<'_>, name: Text, has_arrived: bool) -> PyResult<()> {
        self.run(py, |it| being(it, &name).map(|who| it.report_arrival(who, has_arrived)))
    }

    fn attach_mind(
        &self,
        py: Python<'_>,
        name: Text,
        mind: Data<Mind>,
        afresh: bool,
    ) -> PyResult<()> {
        self.run(py, |it| {
            let who = being(it, &name)?;
            if afresh { it.set_mind(who, mind.0) } else { it.attach_mind(who, mind.0) }
        })
    }

    fn set_player(&self, py: Python<'_>, name: Text, is_player: bool) -> PyResult<()> {
        self.run(py, |it| {
            let who = it.intern(&name);
            it.set_player(who, is_player);
            Ok(())
        })
    }

    #[pyo3(signature = (name, is_signpost = true))]
    fn set_signpost(&self, py: Python<'_>, name: Text, is_signpost: bool) -> PyResult<()> {
        self.run(py, |it| thing(it, &name).map(|thing| it.set_signpost(thing, is_signpost)))
    }

    fn share_names(&self, py: Python<'_>, step: i64, shift: i64) -> PyResult<()> {
        self.run(py, |it| Ok((it.item_step, it.items) = (step, it.items.wrapping_add(shift))))
    }

    fn free_name<'py>(&self, py: Python<'py>, kind: Text) -> Out<'py> {
        self.data(py, |it| Ok(it.free_name(&kind)))
    }

    fn keep_happenings<'py>(&self, py: Python<'py>, name: Text, places: Vec<usize>) -> Out<'py> {
        self.read(py, &name, |it, who| it.keep_happenings(who, &places))
    }

    fn clear_prompt<'py>(&self, py: Python<'py>, name: Text) -> Out<'py> {
        self.read(py, &name, |it, who| it.clear_prompt(who))
    }
}
