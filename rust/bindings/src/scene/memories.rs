//! Reads the memories that the engine keeps, and purges players' data.

use enliven_scene::records::Who;
use pyo3::prelude::*;

use crate::recall::ranked;
use crate::scene::values::Text;
use crate::scene::{Out, Running, Scene};

#[pymethods]
impl Scene {
    fn is_compact<'py>(&self, py: Python<'py>, name: Text) -> Out<'py> {
        self.read(py, &name, |it, who| it.is_compact(who))
    }

    fn recollections<'py>(&self, py: Python<'py>, name: Text) -> Out<'py> {
        self.read(py, &name, |it, who| it.recollections(who))
    }

    /// `scale` is the time of second 0, its zone's offset, and a second's length, in microseconds.
    fn ranked_recollections<'py>(
        &self,
        py: Python<'py>,
        name: Text,
        query: Option<Text>,
        scale: (i64, Option<i64>, i64),
    ) -> Out<'py> {
        let query = query.as_ref().map(|it| &*it.0);
        self.read(py, &name, |it, who| ranked(it.recollections(who), query, scale))
    }

    fn is_secret(&self, py: Python<'_>, name: Text, is_shared: bool) -> PyResult<bool> {
        self.run(py, |it| Ok(it.is_secret(&name, is_shared)))
    }

    fn own_notes<'py>(&self, py: Python<'py>, name: Text) -> Out<'py> {
        self.read(py, &name, |it, who| it.own_notes(who))
    }

    fn drop_memories<'py>(&self, py: Python<'py>, name: Text) -> Out<'py> {
        self.read(py, &name, |it, who| it.drop_memories(who, None))
    }

    fn interrupt_for<'py>(
        &self,
        py: Python<'py>,
        player: Text,
        npc: Option<Text>,
        includes_own: bool,
    ) -> Out<'py> {
        self.read(py, &player, |it, player| {
            scope(it, npc).map(|npc| it.interrupt_for(player, npc, includes_own))
        })
    }

    fn forget<'py>(
        &self,
        py: Python<'py>,
        player: Text,
        npc: Option<Text>,
        includes_own: bool,
    ) -> Out<'py> {
        self.read(py, &player, |it, player| {
            scope(it, npc).map(|npc| it.forget(player, npc, includes_own))
        })
    }

    fn forget_lines<'py>(&self, py: Python<'py>, player: Text, npc: Option<Text>) -> Out<'py> {
        self.read(py, &player, |it, player| scope(it, npc).map(|npc| it.forget_lines(player, npc)))
    }

    fn purge_told<'py>(&self, py: Python<'py>, player: Text, npc: Text) -> Out<'py> {
        self.read(py, &player, |it, player| it.who(&npc).map(|npc| it.purge_told(player, npc)))
    }

    fn purge_own<'py>(&self, py: Python<'py>, player: Text) -> Out<'py> {
        self.read(py, &player, |it, player| it.purge_own(player))
    }

    fn drop_name<'py>(&self, py: Python<'py>, player: Text) -> Out<'py> {
        self.read(py, &player, |it, player| it.drop_name(player))
    }
}

/// One being or all, unless the one that is named isn't known.
fn scope(it: &Running, npc: Option<Text>) -> Option<Option<Who>> {
    npc.map_or(Some(None), |name| it.who(&name).map(Some))
}
