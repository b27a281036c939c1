//! Factions, parties, the time of day, schedules and property.

use std::collections::BTreeMap;

use enliven_scene::records::Property;
use enliven_scene::{Faction, Schedule};
use pyo3::prelude::*;

use crate::scene::values::{Data, Text};
use crate::scene::{Out, Scene, being, thing};

#[pymethods]
impl Scene {
    fn define_factions(&self, py: Python<'_>, factions: Data<Vec<Faction>>) -> PyResult<()> {
        self.run(py, |it| it.define_factions(factions.0))
    }

    fn factions<'py>(&self, py: Python<'py>) -> Out<'py> {
        self.data(py, |it| Ok(it.factions().to_vec()))
    }

    fn set_faction(&self, py: Python<'_>, name: Text, faction: Option<Text>) -> PyResult<()> {
        self.run(py, |it| being(it, &name).and_then(|who| it.set_faction(who, faction.as_deref())))
    }

    fn faction<'py>(&self, py: Python<'py>, name: Text) -> Out<'py> {
        self.read(py, &name, |it, who| it.faction(who).map(|it| it.name.clone()))
    }

    fn set_party(&self, py: Python<'_>, name: Text, party: Option<Text>) -> PyResult<()> {
        self.run(py, |it| being(it, &name).map(|who| it.set_party(who, party.map(|it| it.0))))
    }

    fn party<'py>(&self, py: Python<'py>, name: Text) -> Out<'py> {
        self.read(py, &name, |it, who| it.party(who).cloned())
    }

    fn is_watchful(&self, py: Python<'_>) -> PyResult<bool> {
        self.run(py, |it| Ok(it.is_watchful()))
    }

    fn set_clock(&self, py: Python<'_>, start: u32, day: Option<f64>) -> PyResult<()> {
        self.apply(py, |it| it.set_clock(start, day))
    }

    fn follow_new_clock(&self, py: Python<'_>) -> PyResult<()> {
        self.apply(py, |it| it.follow_new_clock())
    }

    fn set_schedule(&self, py: Python<'_>, name: Text, schedule: Data<Schedule>) -> PyResult<()> {
        self.run(py, |it| being(it, &name).and_then(|who| it.set_schedule(who, schedule.0)))
    }

    fn schedule<'py>(&self, py: Python<'py>, name: Text) -> Out<'py> {
        self.read(py, &name, |it, who| it.schedule(who).cloned())
    }

    fn wake_at(&self, py: Python<'_>, name: Text, second: Option<u32>) -> PyResult<()> {
        self.run(py, |it| being(it, &name).map(|who| it.wake_at(who, second)))
    }

    fn property<'py>(&self, py: Python<'py>, name: Text) -> Out<'py> {
        self.data(py, |it| Ok(it.thing_named(&name).map(|thing| it.property(thing))))
    }

    fn set_property(&self, py: Python<'_>, name: Text, property: Data<Property>) -> PyResult<()> {
        self.run(py, |it| thing(it, &name).and_then(|thing| it.set_property(thing, property.0)))
    }

    fn carried_count(&self, py: Python<'_>, name: Text, kind: Text) -> PyResult<u64> {
        self.run(py, |it| being(it, &name).map(|who| it.carried_count(who, &kind)))
    }

    fn gift_count(&self, py: Python<'_>, name: Text, player: Text, kind: Text) -> PyResult<u64> {
        self.run(py, |it| Ok(it.gift_count(being(it, &name)?, being(it, &player)?, &kind)))
    }

    fn use_gifts(
        &self,
        py: Python<'_>,
        name: Text,
        player: Text,
        kind: Text,
        count: u64,
    ) -> PyResult<()> {
        self.run(py, |it| {
            let (who, player) = (being(it, &name)?, being(it, &player)?);
            it.use_gifts(who, player, &kind, count);
            Ok(())
        })
    }

    fn exchange(
        &self,
        py: Python<'_>,
        one: Text,
        other: Text,
        counts: Data<BTreeMap<String, i64>>,
    ) -> PyResult<()> {
        self.run(py, |it| {
            let (one, other) = (being(it, &one)?, being(it, &other)?);
            it.exchange(one, other, &counts.0)
        })
    }

    fn coins(&self, py: Python<'_>, name: Text) -> PyResult<u64> {
        self.run(py, |it| being(it, &name).map(|who| it.coins(who)))
    }
}
