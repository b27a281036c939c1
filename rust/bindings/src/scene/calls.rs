//! Calls skills, and answers their queries.

use enliven_scene::records::{Mind, Who};
use enliven_scene::{Call, Json, Refusal, Result, ToolResult, Value};
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyString};
use smol_str::SmolStr;

use crate::scene::values::{Data, Plain, Text, to_object, value_of};
use crate::scene::{Out, Running, Scene};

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
}
