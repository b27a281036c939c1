//! What a function skill can do while it runs.

use enliven_scene::program::recipe::Deal;
use enliven_scene::records::{Id, RunId};
use enliven_scene::{Refusal, Result, Value};
use pyo3::prelude::*;
use smol_str::SmolStr;

use crate::scene::values::{Data, Plain, Text};
use crate::scene::{At, Out, Running, Scene, being};

/// A run, as `Request::Perform` gives it.
type RunKey = (u32, u64);

fn run_of(it: &Running, (index, number): RunKey) -> Result<RunId> {
    it.run_at(index, number).ok_or_else(|| Refusal::fixed("gone", "The skill has ended.").into())
}

fn text(name: Text) -> Value {
    Value::Text(name.0)
}

#[pymethods]
impl Scene {
    fn run_context<'py>(&self, py: Python<'py>, run: RunKey) -> Out<'py> {
        self.data(py, |it| it.context(run_of(it, run)?))
    }

    fn run_random(&self, py: Python<'_>, run: RunKey) -> PyResult<f64> {
        self.run(py, |it| run_of(it, run).map(|run| it.random(run)))
    }

    fn run_find<'py>(&self, py: Python<'py>, run: RunKey, name: Text, is_needed: bool) -> Out<'py> {
        self.data(py, |it| {
            it.entry(run_of(it, run)?, &text(name), is_needed).map(|id| it.name(id).clone())
        })
    }

    fn run_thing<'py>(&self, py: Python<'py>, run: RunKey, name: Text, skill: Text) -> Out<'py> {
        self.data(py, |it| {
            it.thing_for(run_of(it, run)?, &text(name), Some(&skill))
                .map(|thing| it.name(Id::Thing(thing)).clone())
        })
    }

    fn run_other<'py>(&self, py: Python<'py>, run: RunKey, name: Text) -> Out<'py> {
        self.data(py, |it| it.other(run_of(it, run)?, &text(name)).map(|who| it.name_of(who)))
    }

    fn run_sees(&self, py: Python<'_>, run: RunKey, name: Text) -> PyResult<bool> {
        self.run(py, |it| it.is_in_sight(run_of(it, run)?, &text(name)))
    }

    fn run_blocked(&self, py: Python<'_>, run: RunKey, name: Text) -> PyResult<bool> {
        self.run(py, |it| it.is_behind_a_wall(run_of(it, run)?, &text(name)))
    }

    fn run_holds(&self, py: Python<'_>, run: RunKey, name: Text) -> PyResult<()> {
        self.run(py, |it| {
            it.who(&name).map_or(Ok(()), |who| it.of(run_of(it, run)?, who).map(drop))
        })
    }

    fn change(
        &self,
        py: Python<'_>,
        name: Text,
        changes: Data<Vec<(SmolStr, f64)>>,
    ) -> PyResult<()> {
        self.run(py, |it| being(it, &name).and_then(|who| it.change(who, &changes.0)))
    }

    fn run_take(&self, py: Python<'_>, run: RunKey, name: Text, kind: Text) -> PyResult<()> {
        self.run(py, |it| {
            it.original(name.0, &kind).and_then(|thing| it.take(run_of(it, run)?, thing))
        })
    }

    fn lay(&self, py: Python<'_>, name: Text, kind: Text, position: At) -> PyResult<()> {
        self.run(py, |it| it.original(name.0, &kind).and_then(|thing| it.lay(thing, position.0)))
    }

    fn run_use_up(
        &self,
        py: Python<'_>,
        run: RunKey,
        name: Text,
        kind: Text,
        portions: f64,
    ) -> PyResult<()> {
        self.run(py, |it| {
            it.original(name.0, &kind)
                .and_then(|thing| it.use_up(run_of(it, run)?, thing, portions))
        })
    }

    fn run_notify(
        &self,
        py: Python<'_>,
        run: RunKey,
        name: Text,
        text: Text,
        strength: f64,
    ) -> PyResult<bool> {
        self.run(py, |it| it.notify(run_of(it, run)?, being(it, &name)?, text.0, strength))
    }

    fn run_say(
        &self,
        py: Python<'_>,
        run: RunKey,
        name: Text,
        text: Text,
        volume: Text,
        emotion: Text,
    ) -> PyResult<bool> {
        self.run(py, |it| {
            let volume = enliven_scene::Volume::named(&volume)?;
            let line = enliven_scene::Line { text: text.0, volume, emotion: emotion.0 };
            it.say(run_of(it, run)?, being(it, &name)?, line)
        })
    }

    fn run_trade(
        &self,
        py: Python<'_>,
        run: RunKey,
        terms: Data<(Deal, SmolStr, SmolStr, f64, bool)>,
    ) -> PyResult<String> {
        let (deal, other, item, count, is_trial) = terms.0;
        self.run(py, |it| {
            let terms = (Value::Text(other), Value::Text(item), count);
            Ok(it.trade(run_of(it, run)?, deal, terms, is_trial)?.json().text().into())
        })
    }

    fn run_note_keys<'py>(&self, py: Python<'py>, run: RunKey) -> Out<'py> {
        self.data(py, |it| Ok(Vec::from_iter(it.notes(run_of(it, run)?).map(|it| it.key.clone()))))
    }

    fn run_note<'py>(&self, py: Python<'py>, run: RunKey, key: Text) -> Out<'py> {
        self.data(py, |it| run_of(it, run).map(|run| it.read_note(run, &key).map(|it| it.json())))
    }

    fn run_set_note(&self, py: Python<'_>, run: RunKey, key: Text, value: Plain) -> PyResult<()> {
        self.run(py, |it| it.set_note(run_of(it, run)?, key.0, value.0))
    }
}
