//! A scene's engine for Python. It works on the scene that a `World` is kept in.
//!
//! Beings and things are given by name. As in `world.rs`, no Python code runs under the lock.

mod host;
pub mod values;
pub mod watching;

use enliven_core::{BeingId, Error};
use enliven_scene::records::{Id, Mind, RunId, ThingId, Who};
use enliven_scene::space::Layer;
use enliven_scene::space::grid::Search;
use enliven_scene::{
    Call, Document, Engine, Json, Position, Refusal, Result, Saved, Shown, Spawn, Template,
    ToolResult, Value,
};
use numpy::{IntoPyArray, PyArray1, PyReadonlyArray1};
use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyDict, PyString};
use pyo3::{PyTraverseError, PyVisit};
use pythonize::pythonize;
use serde::Serialize;
use smol_str::SmolStr;

use crate::recall::ranked;
use crate::scene::host::{PythonHost, stop_to_python};
use crate::scene::values::{Data, EventBatch, Plain, Text, parsed, to_object, value_of};
use crate::scene::watching::{Declarations, Moves};
use crate::world::World;

type Running<'a, 'py> = Engine<PythonHost<'a, 'py>>;
type Out<'py> = PyResult<Bound<'py, PyAny>>;
type Point = (f64, f64);
type At = Data<Position>;
/// A run, as `Request::Perform` gives it.
type RunKey = (u32, u64);

#[pyclass(frozen, module = "enliven._core")]
pub struct Scene {
    world: Py<World>,
    host: Py<PyAny>,
}

fn unknown<T>(found: Option<T>, name: &str) -> Result<T> {
    found.ok_or_else(|| Error::Unknown(format!("The scene has no {name:.100?}.")).into())
}

fn being(it: &Running, name: &str) -> Result<Who> {
    unknown(it.present(name), name)
}

fn thing(it: &Running, name: &str) -> Result<ThingId> {
    unknown(it.thing_named(name), name)
}

fn entry(it: &Running, name: &str) -> Result<Id> {
    unknown(it.find(name), name)
}

fn run_of(it: &Running, (index, number): RunKey) -> Result<RunId> {
    it.run_at(index, number).ok_or_else(|| Refusal::fixed("gone", "The skill has ended.").into())
}

fn text(name: Text) -> Value {
    Value::Text(name.0)
}

fn bytes_of(py: Python<'_>, saved: Saved) -> Bound<'_, PyBytes> {
    PyBytes::new(py, &py.detach(|| saved.into_bytes()))
}

/// What a call says of itself: its id, its player, whether it is scripted, and its concerns.
type Origin = (Plain, Option<Text>, bool, Vec<Text>);

fn call_from(it: &mut Running, (call_id, player, is_scripted, concerns): Origin) -> Call {
    let player = player.map(|name| it.intern_player(&name));
    let concerns = concerns.iter().filter_map(|name| it.intern_player(name)).collect();
    Call { call_id: call_id.0, player, is_scripted, concerns, ..Call::default() }
}

/// The entries of a mapping that has only plain values, by plain keys.
fn plain_arguments(given: &Bound<'_, PyAny>) -> Option<Vec<(SmolStr, Value)>> {
    if given.is_none() {
        return Some(Vec::new());
    }
    let entries = given.cast_exact::<PyDict>().ok().filter(|it| it.len() <= 16)?;
    let entry = |(key, it): (Bound<PyAny>, _)| {
        Some((key.cast_exact::<PyString>().ok()?.to_str().ok()?.into(), value_of(&it)?))
    };
    entries.iter().map(entry).collect()
}

impl Scene {
    #[inline(always)]
    fn run_entering<'py, T>(
        &self,
        py: Python<'py>,
        enters: bool,
        work: impl FnOnce(&mut Running<'_, 'py>) -> Result<T>,
    ) -> PyResult<T> {
        let mut engine = Engine(PythonHost::new(&self.world.get().0, self.host.bind(py), enters));
        let done = work(&mut engine);
        engine.0.finish()?;
        done.map_err(stop_to_python)
    }

    #[inline(always)]
    fn run<'py, T>(
        &self,
        py: Python<'py>,
        work: impl FnOnce(&mut Running<'_, 'py>) -> Result<T>,
    ) -> PyResult<T> {
        self.run_entering(py, false, work)
    }

    /// As `run`, for work that can't fail.
    fn apply(&self, py: Python<'_>, work: impl FnOnce(&mut Running)) -> PyResult<()> {
        self.run(py, |it| {
            work(it);
            Ok(())
        })
    }

    /// As `run`, for an answer that becomes plain Python data.
    fn data<'py, T: Serialize>(
        &self,
        py: Python<'py>,
        work: impl FnOnce(&mut Running<'_, 'py>) -> Result<T>,
    ) -> Out<'py> {
        Ok(pythonize(py, &self.run(py, work)?)?)
    }

    /// Reads something of a being or a player. It is `None` for a name that the scene doesn't hold.
    fn read<'py, T: Serialize>(
        &self,
        py: Python<'py>,
        name: &str,
        read: impl FnOnce(&mut Running, Who) -> T,
    ) -> Out<'py> {
        self.data(py, |it| Ok(it.who(name).map(|who| read(it, who))))
    }

    /// Makes the call that `prepare` gives, if any, and returns its tool result.
    #[inline(always)]
    fn make_call<'py>(
        &self,
        py: Python<'py>,
        enters: bool,
        prepare: impl FnOnce(&mut Running) -> Result<Option<(Who, Call)>>,
    ) -> PyResult<Option<Bound<'py, PyDict>>> {
        let entries = self.run_entering(py, enters, |it| {
            let result: Option<ToolResult> = prepare(it)?.map(|(who, call)| it.call(who, call));
            Ok(result.map(|result| it.entries(&result)))
        })?;
        let Some(entries) = entries else { return Ok(None) };
        let result = PyDict::new(py);
        entries.iter().try_for_each(|(key, it)| result.set_item(key, to_object(py, it)?))?;
        Ok(Some(result))
    }
}

#[pymethods]
impl Scene {
    #[new]
    fn new(
        py: Python<'_>,
        world: Py<World>,
        host: Py<PyAny>,
        rules: &str,
        size: Option<f64>,
    ) -> PyResult<Self> {
        let (scene, rules) = (Self { world, host }, parsed(rules)?);
        scene.apply(py, |it| it.set_up(rules, size))?;
        Ok(scene)
    }

    fn __traverse__(&self, visit: PyVisit<'_>) -> std::result::Result<(), PyTraverseError> {
        visit.call(&self.host)
    }

    // Declarations.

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

    // Ticks and events.

    fn tick(&self, py: Python<'_>) -> PyResult<()> {
        self.run(py, |it| it.tick())
    }

    fn settle(&self, py: Python<'_>) -> PyResult<bool> {
        self.run(py, |it| it.settle())
    }

    fn refit(&self, py: Python<'_>) -> PyResult<()> {
        self.run(py, |it| it.refit())
    }

    fn mark_reloaded(&self, py: Python<'_>) -> PyResult<()> {
        self.apply(py, |it| it.reloaded = true)
    }

    fn waiting_events(&self, py: Python<'_>) -> PyResult<(usize, usize)> {
        self.run(py, |it| Ok(it.waiting_events()))
    }

    fn take_events<'py>(
        &self,
        py: Python<'py>,
    ) -> PyResult<Option<(Bound<'py, PyArray1<u64>>, EventBatch)>> {
        let batch =
            self.run(py, |it| Ok((it.waiting_events() != (0, 0)).then(|| it.take_events())))?;
        Ok(batch.map(|mut it| {
            (
                bytemuck::cast_vec::<_, u64>(std::mem::take(&mut it.bodies)).into_pyarray(py),
                EventBatch(it),
            )
        }))
    }

    fn discard_events(&self, py: Python<'_>) -> PyResult<()> {
        self.apply(py, |it| it.discard_events())
    }

    fn collect(&self, py: Python<'_>, calls: bool, moves: bool) -> PyResult<()> {
        self.apply(py, |it| it.collect(calls, moves))
    }

    fn take_moves(&self, py: Python<'_>, others: Data<Vec<SmolStr>>) -> PyResult<Moves> {
        self.run(py, |it| Ok(Moves(it.take_moves(others.0))))
    }

    fn stamp_calls(&self, py: Python<'_>, cursor: u64) -> PyResult<u64> {
        self.run(py, |it| Ok(it.stamp_calls(cursor)))
    }

    fn kept_calls<'py>(&self, py: Python<'py>, id: u64, most: usize) -> Out<'py> {
        self.data(py, |it| Ok(it.kept_calls(id, most)))
    }

    fn drop_calls(&self, py: Python<'_>, name: Text) -> PyResult<()> {
        self.apply(py, |it| it.drop_calls(&name))
    }

    fn take_calls<'py>(&self, py: Python<'py>) -> Out<'py> {
        self.data(py, |it| Ok(it.take_calls()))
    }

    // Commands.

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

    fn place<'py>(
        &self,
        py: Python<'py>,
        kind: Text,
        name: Option<Text>,
        position: At,
        holder: Option<Text>,
    ) -> Out<'py> {
        self.data(py, |it| {
            let holder = holder.map(|name| being(it, &name)).transpose()?;
            it.place(&kind, name.map(|it| it.0), position.0, holder)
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

    fn set_signpost(&self, py: Python<'_>, name: Text) -> PyResult<()> {
        self.run(py, |it| thing(it, &name).map(|thing| it.set_signpost(thing)))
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

    // Calls.

    #[pyo3(signature = (name, skill, arguments, origin, as_command = false))]
    fn call<'py>(
        &self,
        py: Python<'py>,
        name: Text,
        skill: &Bound<'py, PyAny>,
        arguments: &Bound<'py, PyAny>,
        origin: Origin,
        as_command: bool,
    ) -> PyResult<Option<Bound<'py, PyDict>>> {
        let (Some(Value::Text(skill)), Some(given)) = (value_of(skill), plain_arguments(arguments))
        else {
            return Ok(None);
        };
        self.make_call(py, as_command, |it| {
            let Some((number, skill)) =
                it.skills().iter().enumerate().find(|it| it.1.name == skill)
            else {
                return Ok(None);
            };
            let Some(arguments) =
                skill.arranged(given.iter().map(|it| (it.0.as_str(), it.1.clone())))
            else {
                return Ok(None);
            };
            let mut numbers = skill
                .parameters
                .iter()
                .zip(&arguments)
                .filter(|it| matches!(it.1, Value::Number(_)));
            // Data must keep a whole number whole.
            if numbers.clone().any(|it| it.0.data) {
                return Ok(None);
            }
            let seconds = numbers.find_map(|it| {
                if let ("durationSec", Value::Number(seconds)) = (it.0.name.as_str(), it.1) {
                    Some(*seconds)
                } else {
                    None
                }
            });
            if as_command {
                it.settle()?;
            }
            let Some(who) = it.present(&name) else { return Ok(None) };
            if as_command && it.mind_of(who) == Mind::None {
                it.keep_happenings(who, &[]);
            }
            Ok(Some((
                who,
                Call { skill: number as u16, arguments, seconds, ..call_from(it, origin) },
            )))
        })
    }

    fn call_parsed<'py>(
        &self,
        py: Python<'py>,
        name: Text,
        skill: (u16, Text),
        parsed: (Vec<Plain>, Option<Data<Json>>, Option<f64>),
        refusal: Option<(Text, Text)>,
        origin: Origin,
    ) -> PyResult<Option<Bound<'py, PyDict>>> {
        let ((skill, Text(label)), (arguments, given, seconds)) = (skill, parsed);
        let (arguments, given) =
            (arguments.into_iter().map(|it| it.0).collect(), given.map(|it| it.0));
        let refusal =
            refusal.map(|(reason, message)| Refusal { reason: reason.0, message: message.0 });
        self.make_call(py, false, |it| {
            it.refit()?;
            Ok(it.who(&name).map(|who| {
                (
                    who,
                    Call {
                        skill,
                        label,
                        refusal,
                        arguments,
                        given,
                        seconds,
                        ..call_from(it, origin)
                    },
                )
            }))
        })
    }

    fn call_count(&self, py: Python<'_>) -> PyResult<u64> {
        self.run(py, |it| Ok(it.calls))
    }

    fn queries<'py>(&self, py: Python<'py>) -> Out<'py> {
        self.data(py, |it| Ok(it.queries()))
    }

    fn function_runs<'py>(&self, py: Python<'py>) -> Out<'py> {
        self.data(py, |it| Ok(it.function_runs()))
    }

    fn ask_again(&self, py: Python<'_>, number: u64) -> PyResult<()> {
        self.run(py, |it| it.ask_again(number))
    }

    fn answer_query(
        &self,
        py: Python<'_>,
        number: u64,
        answer: Plain,
        players: Data<Vec<SmolStr>>,
        about: Option<Text>,
        refusal: Option<(Text, Text)>,
    ) -> PyResult<()> {
        let answer = refusal.map_or(Ok(answer.0), |(reason, message)| {
            Err(Refusal { reason: reason.0, message: message.0 }.into())
        });
        self.run(py, |it| {
            it.answer_query(number, answer, &players.0, about.as_ref().map(|it| &*it.0));
            Ok(())
        })
    }

    // What a function skill can do.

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

    fn run_say(&self, py: Python<'_>, run: RunKey, name: Text, text: Text) -> PyResult<bool> {
        self.run(py, |it| it.say(run_of(it, run)?, being(it, &name)?, text.0))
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

    // Reading.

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

    // The space.

    fn position<'py>(&self, py: Python<'py>, name: Text) -> Out<'py> {
        self.data(py, |it| it.position(entry(it, &name)?))
    }

    fn bound<'py>(&self, py: Python<'py>, position: At) -> Out<'py> {
        self.data(py, |it| it.bound(position.0))
    }

    fn beings_near<'py>(&self, py: Python<'py>, name: Text, radius: f64, each: usize) -> Out<'py> {
        self.data(py, |it| {
            let mut found = Vec::new();
            it.near(
                being(it, &name)?,
                Layer::Beings,
                Search { each, ..Search::within(radius, usize::MAX) },
                &mut found,
            )?;
            Ok(Vec::from_iter(
                found.iter().map(|near| (it.name(Layer::Beings.id(near)).clone(), near.metres)),
            ))
        })
    }

    fn perceives(&self, py: Python<'_>, name: Text, other: Text, radius: f64) -> PyResult<bool> {
        self.run(py, |it| it.perceives(being(it, &name)?, Id::Being(being(it, &other)?), radius))
    }

    fn journey<'py>(&self, py: Python<'py>, name: Text) -> Out<'py> {
        self.read(py, &name, |it, who| it.journey(who))
    }

    fn points<'py>(
        &self,
        py: Python<'py>,
        ids: PyReadonlyArray1<i64>,
    ) -> PyResult<Bound<'py, PyArray1<f64>>> {
        let ids = ids.as_array();
        Ok(self.run(py, |it| it.points(ids.iter().map(|&id| id as u64)))?.into_pyarray(py))
    }

    fn around<'py>(&self, py: Python<'py>, centre: Point, radius: f64, most: usize) -> Out<'py> {
        self.data(py, |it| {
            Ok(Vec::from_iter(
                it.around(centre, radius, most).into_iter().map(|id| it.name(id).clone()),
            ))
        })
    }

    fn cast_revision(&self, py: Python<'_>) -> PyResult<u64> {
        self.run(py, |it| Ok(it.cast_revision()))
    }

    fn region<'py>(&self, py: Python<'py>, centre: Point, radius: f64, most: usize) -> Out<'py> {
        self.data(py, |it| Ok(it.region(centre, radius, most)))
    }

    fn page<'py>(&self, py: Python<'py>, of_beings: bool, after: Text, count: usize) -> Out<'py> {
        self.data(py, |it| Ok(it.page(of_beings, &after, count)))
    }

    fn outside<'py>(&self, py: Python<'py>, low: Point, high: Point) -> Out<'py> {
        self.data(py, |it| Ok(it.outside(low, high)))
    }

    // Memories, and players' data.

    fn is_compact<'py>(&self, py: Python<'py>, name: Text) -> Out<'py> {
        self.read(py, &name, |it, who| it.is_compact(who))
    }

    fn recollections<'py>(&self, py: Python<'py>, name: Text) -> Out<'py> {
        self.read(py, &name, |it, who| it.recollections(who))
    }

    /// `start` is the time of second 0, in microseconds, with its zone's offset.
    fn ranked_recollections<'py>(
        &self,
        py: Python<'py>,
        name: Text,
        query: Option<Text>,
        start: (i64, Option<i64>),
    ) -> Out<'py> {
        let query = query.as_ref().map(|it| &*it.0);
        self.read(py, &name, |it, who| ranked(it.recollections(who), query, start))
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

    // Saving.

    fn digest(&self, py: Python<'_>) -> PyResult<String> {
        self.run(py, |it| Ok(format!("{:032x}", it.digest())))
    }

    fn save<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyBytes>> {
        Ok(bytes_of(py, self.run(py, |it| Ok(it.save()))?))
    }

    fn declarations(&self, py: Python<'_>) -> PyResult<Declarations> {
        self.run(py, |it| Ok(Declarations(enliven_scene::Declarations::of(it))))
    }

    fn begin_saving(&self, py: Python<'_>) -> PyResult<()> {
        self.apply(py, |it| it.begin_saving())
    }

    fn save_some(&self, py: Python<'_>, budget: usize) -> PyResult<Option<Written>> {
        self.run(py, |it| Ok(it.save_some(budget).map(|it| Written(Some(it)))))
    }

    fn stop_saving(&self, py: Python<'_>) -> PyResult<()> {
        self.apply(py, |it| drop(it.end_saving()))
    }

    fn load(&self, py: Python<'_>, records: &[u8], renames: &str) -> PyResult<()> {
        let mut document = py.detach(|| Document::from_bytes(records)).map_err(stop_to_python)?;
        let renames = parsed(renames)?;
        self.run(py, |it| {
            it.refit()?;
            it.rename(&mut document, &renames)?;
            it.load(document)
        })
    }

    fn export(&self, py: Python<'_>, name: Text, others: Data<Vec<SmolStr>>) -> PyResult<String> {
        self.run(py, |it| Ok(it.export(being(it, &name)?, &others.0).to_json()))
    }

    fn take_out(&self, py: Python<'_>, name: Text) -> PyResult<()> {
        self.run(py, |it| it.take_out(being(it, &name)?))
    }

    fn take_in(
        &self,
        py: Python<'_>,
        records: &str,
        id: u64,
        position: At,
        resumes: bool,
    ) -> PyResult<bool> {
        self.run(py, |it| {
            it.take_in(Document::from_json(records)?, BeingId(id), position.0, resumes)
        })
    }

    fn resume(
        &self,
        py: Python<'_>,
        name: Text,
        changed: Vec<u16>,
        is_on_its_way: bool,
        was_talking: bool,
        is_mind_new: bool,
    ) -> PyResult<()> {
        self.run(py, |it| {
            let who = being(it, &name)?;
            changed.into_iter().for_each(|skill| it.interrupt_skill(skill, Some(who)));
            it.resume(who, is_on_its_way, was_talking, is_mind_new)
        })
    }
}

/// One being or all, unless the one that is named isn't known.
fn scope(it: &Running, npc: Option<Text>) -> Option<Option<Who>> {
    npc.map_or(Some(None), |name| it.who(&name).map(Some))
}

/// A snapshot's records, which any thread can put together.
#[pyclass(module = "enliven._core")]
pub struct Written(Option<Saved>);

#[pymethods]
impl Written {
    /// As an array, since other threads would have to wait while `bytes` were filled.
    fn take<'py>(&mut self, py: Python<'py>) -> Option<Bound<'py, PyArray1<u8>>> {
        self.0.take().map(|it| py.detach(|| it.into_bytes()).into_pyarray(py))
    }
}

/// A scene's records as a snapshot holds them, from JSON.
#[pyfunction]
pub fn records_from_json<'py>(py: Python<'py>, json: &str) -> PyResult<Bound<'py, PyBytes>> {
    Ok(PyBytes::new(py, &Document::from_json(json).map_err(stop_to_python)?.to_bytes()))
}

#[pyfunction]
pub fn records_to_json(records: &[u8]) -> PyResult<String> {
    Ok(Document::from_bytes(records).map_err(stop_to_python)?.to_json())
}

/// An exported being's records, checked, with every field present and each handle its record's place.
#[pyfunction]
pub fn checked_traveller(json: &str) -> PyResult<String> {
    let checked =
        Document::from_json(json).and_then(|mut it| it.check_traveller().map(|()| it.to_json()));
    checked.map_err(stop_to_python)
}
