//! A world behind a mutex, so that threads wait their turn. The mutex is `parking_lot`'s, which
//! is fair: with the standard one, a long `advance` takes it straight back after each slice.
//!
//! No Python code runs while the mutex is held: a signal handler or a finaliser that used the
//! world would otherwise deadlock.

use std::time::{Duration, Instant};

use enliven_core::{self as core, BeingId, Column, Snapshot, StateId, TickRate, VesselSpec};
use enliven_scene::Scene;
use numpy::{IntoPyArray, PyArray1, PyReadonlyArray1};
use parking_lot::Mutex;
use pyo3::prelude::*;
use pyo3::sync::MutexExt;
use pyo3::types::{PyBytes, PyString};

use crate::python_names::to_python;
use crate::verdict::{Batch, Verdict};

/// How long `advance` works before it lets signals and other threads in.
const TIME_SLICE: Duration = Duration::from_millis(50);

type In<'py, T> = PyReadonlyArray1<'py, T>;
type Out<'py, T> = PyResult<Bound<'py, PyArray1<T>>>;
type Texts = Vec<String>;
type Status = (u16, String, Option<String>, f64, Option<f64>);

/// It is kept in a scene, which is empty unless Python makes one on it, so that they share a lock.
#[pyclass(frozen, module = "enliven._core")]
pub struct World(pub(crate) Mutex<Scene>);

/// A vessel that the world has, or the spec of one to add.
#[derive(FromPyObject)]
enum Vessel {
    Number(u16),
    Spec(String),
}

impl Vessel {
    fn apply<T>(
        &self,
        world: &mut core::World,
        spawn: impl FnOnce(&mut core::World, u16) -> core::Result<T>,
    ) -> core::Result<T> {
        match self {
            Self::Number(number) => spawn(world, *number),
            Self::Spec(json) => world.add_vessel_for(&VesselSpec::from_json(json)?, spawn),
        }
    }
}

fn ids_in<'a>(ids: &'a In<i64>) -> PyResult<&'a [BeingId]> {
    Ok(bytemuck::cast_slice(ids.as_slice()?))
}

fn ids_out(py: Python<'_>, ids: Vec<BeingId>) -> Bound<'_, PyArray1<i64>> {
    bytemuck::cast_vec::<_, i64>(ids).into_pyarray(py)
}

/// Python marks an absent duration with NaN, having refused any NaN of the caller's.
fn durations_in(seconds: Option<In<f64>>) -> PyResult<Vec<Option<f64>>> {
    let Some(seconds) = seconds else {
        return Ok(vec![None]);
    };
    Ok((seconds.as_slice()?.iter()).map(|&it| (!it.is_nan()).then_some(it)).collect())
}

impl World {
    /// Calls the locked world, and releases the GIL only to wait for the lock. For short calls.
    #[inline(always)]
    fn locked<T>(
        &self,
        py: Python<'_>,
        call: impl FnOnce(&mut core::World) -> core::Result<T>,
    ) -> PyResult<T> {
        let result = call(&mut self.0.lock_py_attached(py).world);
        result.map_err(to_python)
    }

    fn detached<T: Send>(
        &self,
        py: Python<'_>,
        call: impl Send + FnOnce(&mut core::World) -> core::Result<T>,
    ) -> PyResult<T> {
        py.detach(|| call(&mut self.0.lock().world)).map_err(to_python)
    }

    #[inline(always)]
    fn verdict_for(
        &self,
        py: Python<'_>,
        state: &Bound<'_, PyString>,
        call: impl FnOnce(&mut core::World, StateId) -> core::Result<core::Verdict>,
    ) -> PyResult<Verdict> {
        // Text from a model may have half a surrogate pair. That is just another unknown state.
        let state = state.to_string_lossy();
        self.locked(py, |world| {
            let id = world.catalog().find_state(&state);
            Ok(Verdict {
                inner: call(world, id)?,
                catalog: world.catalog().clone(),
                asked: (id == StateId::UNKNOWN).then(|| state.into()),
            })
        })
    }
}

#[pymethods]
impl World {
    #[new]
    fn new(tick_rate: u32, seed: u64) -> PyResult<Self> {
        let rate = TickRate::new(tick_rate).map_err(to_python)?;
        Ok(Self(Mutex::new(Scene::new(core::World::new(rate, seed)))))
    }

    #[staticmethod]
    fn restore(py: Python<'_>, data: &[u8], compile: &Bound<'_, PyAny>) -> PyResult<Self> {
        let snapshot = py.detach(|| Snapshot::open(data)).map_err(to_python)?;
        let mut specs = Vec::new();
        for &source in snapshot.sources() {
            let json: String = compile.call1((source,))?.extract()?;
            specs.push(VesselSpec::from_json(&json).map_err(to_python)?);
        }
        let world = py.detach(|| snapshot.restore(&specs)).map_err(to_python)?;
        Ok(Self(Mutex::new(Scene::new(world))))
    }

    fn snapshot<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyBytes>> {
        let data = self.detached(py, |world| Ok(world.snapshot()))?;
        PyBytes::new_with(py, data.len(), |bytes| {
            bytes.copy_from_slice(&data);
            Ok(())
        })
    }

    fn use_threads(&self, py: Python<'_>, count: u16) -> PyResult<()> {
        self.locked(py, |world| {
            world.use_threads(count);
            Ok(())
        })
    }

    fn use_kernel(&self, py: Python<'_>, name: &str) -> PyResult<()> {
        let kernel = core::Kernel::available().find(|it| it.name() == name);
        let missing = || core::Error::Invalid(format!("this CPU has no kernel {name:?}"));
        self.locked(py, |world| kernel.map(|it| world.use_kernel(it)).ok_or_else(missing))
    }

    fn vector_counts(&self, py: Python<'_>) -> PyResult<(u64, u64)> {
        let counts = self.locked(py, |world| Ok(world.vector_counts()))?;
        Ok((counts.proposals, counts.steps))
    }

    fn digest(&self, py: Python<'_>) -> PyResult<String> {
        self.detached(py, |world| Ok(format!("{:032x}", world.digest())))
    }

    fn tick(&self, py: Python<'_>) -> PyResult<u64> {
        self.locked(py, |world| Ok(world.tick()))
    }

    fn tick_rate(&self, py: Python<'_>) -> PyResult<u32> {
        self.locked(py, |world| Ok(world.catalog().tick_rate().get()))
    }

    fn seed(&self, py: Python<'_>) -> PyResult<u64> {
        self.locked(py, |world| Ok(world.seed()))
    }

    fn population(&self, py: Python<'_>) -> PyResult<usize> {
        self.locked(py, |world| Ok(world.population()))
    }

    fn revision(&self, py: Python<'_>) -> PyResult<u64> {
        self.locked(py, |world| Ok(world.catalog().revision()))
    }

    fn names_since(
        &self,
        py: Python<'_>,
        revision: u64,
        states: usize,
        cues: usize,
    ) -> PyResult<(u64, bool, Texts, Texts)> {
        self.locked(py, |world| {
            let it = world.catalog();
            let is_whole = it.has_reused_since(revision);
            let after = |names: &[String], known| {
                names.iter().skip(if is_whole { 0 } else { known }).cloned().collect()
            };
            let (states, cues) = (after(it.state_names(), states), after(it.cue_names(), cues));
            Ok((it.revision(), is_whole, states, cues))
        })
    }

    fn vessels_since(&self, py: Python<'_>, revision: u64) -> PyResult<(u64, Vec<(u16, String)>)> {
        self.locked(py, |world| {
            let changed = world.catalog().changed_since(revision);
            Ok((world.catalog().revision(), changed.map(|it| (it.0, it.1.clone())).collect()))
        })
    }

    fn state_id(&self, py: Python<'_>, name: &str) -> PyResult<u16> {
        self.locked(py, |world| Ok(world.catalog().state_id(name)?.0))
    }

    fn census(&self, py: Python<'_>) -> PyResult<Vec<usize>> {
        self.detached(py, |world| world.census())
    }

    fn reload(
        &self,
        py: Python<'_>,
        vessel: u16,
        spec: &str,
        states: Vec<(String, String)>,
        needs: Vec<(String, String)>,
    ) -> PyResult<()> {
        self.detached(py, |world| {
            world.reload_renamed(vessel, &VesselSpec::from_json(spec)?, &states, &needs)
        })
    }

    fn advance<'py>(&self, py: Python<'py>, mut ticks: u64, collect: bool) -> Out<'py, u64> {
        loop {
            ticks = self.detached(py, |world| {
                let start = Instant::now();
                world.advance(ticks, collect, || start.elapsed() > TIME_SLICE)
            })?;
            // Also after the last slice: an interrupt raised once the events are taken would lose
            // them.
            py.check_signals()?;
            if ticks == 0 {
                let events =
                    self.locked(py, |it| Ok(if collect { it.take_events() } else { vec![] }))?;
                return Ok(bytemuck::cast_vec::<_, u64>(events).into_pyarray(py));
            }
        }
    }

    // One being.

    fn spawn(&self, py: Python<'_>, vessel: Vessel, name: Option<&str>) -> PyResult<u64> {
        self.locked(py, |world| Ok(vessel.apply(world, |world, it| world.spawn(it, name))?.0))
    }

    /// The snapshot of a world that holds only this being.
    fn extract<'py>(&self, py: Python<'py>, id: u64, keep: bool) -> PyResult<Bound<'py, PyBytes>> {
        let data = self.locked(py, |world| {
            let single = world.extract(BeingId(id))?;
            if !keep {
                world.despawn(&[BeingId(id)])?;
            }
            Ok(single.snapshot())
        })?;
        Ok(PyBytes::new(py, &data))
    }

    fn admit(&self, py: Python<'_>, vessel: Vessel, other: &Self, id: u64) -> PyResult<u64> {
        // By way of a copy, so that two worlds are never locked at once.
        let single = other.locked(py, |world| world.extract(BeingId(id)))?;
        self.locked(py, |world| {
            Ok(vessel.apply(world, |world, it| world.admit(it, &single, BeingId(0)))?.0)
        })
    }

    fn contains(&self, py: Python<'_>, id: u64) -> PyResult<bool> {
        self.locked(py, |world| Ok(world.contains(BeingId(id))))
    }

    fn id_of(&self, py: Python<'_>, name: &str) -> PyResult<Option<u64>> {
        self.locked(py, |world| Ok(world.id_of(name).map(|id| id.0)))
    }

    fn give_name(&self, py: Python<'_>, id: u64, name: &str) -> PyResult<()> {
        self.locked(py, |world| world.give_name(BeingId(id), name))
    }

    fn name_of(&self, py: Python<'_>, id: u64) -> PyResult<Option<String>> {
        self.locked(py, |world| Ok(world.name_of(BeingId(id)).map(Into::into)))
    }

    #[pyo3(signature = (id, layer = None))]
    fn status(&self, py: Python<'_>, id: u64, layer: Option<&str>) -> PyResult<Status> {
        let it = self.locked(py, |world| world.status(BeingId(id), layer))?;
        Ok((it.vessel, it.state, it.goal, it.elapsed, it.remaining))
    }

    fn propose(
        &self,
        py: Python<'_>,
        id: u64,
        state: &Bound<'_, PyString>,
        duration: Option<f64>,
    ) -> PyResult<Verdict> {
        self.verdict_for(py, state, |world, state| world.propose(BeingId(id), state, duration))
    }

    fn preview(&self, py: Python<'_>, id: u64, state: &Bound<'_, PyString>) -> PyResult<Verdict> {
        self.verdict_for(py, state, |world, state| Ok(world.preview(BeingId(id), state)))
    }

    fn options(&self, py: Python<'_>, id: u64) -> PyResult<Batch> {
        self.locked(py, |world| {
            let (verdicts, catalog) = (world.options(BeingId(id))?, world.catalog().clone());
            Ok(Batch { verdicts, catalog })
        })
    }

    fn force(&self, py: Python<'_>, id: u64, state: &str, duration: Option<f64>) -> PyResult<()> {
        self.locked(py, |world| {
            let state = world.catalog().state_id(state)?.0.into();
            world.force(&[BeingId(id)], Column(&[state]), Column(&[duration]))
        })
    }

    fn stimulate(&self, py: Python<'_>, id: u64, strength: f64) -> PyResult<bool> {
        self.locked(py, |world| Ok(world.stimulate(&[BeingId(id)], Column(&[strength]))?[0]))
    }

    fn despawn(&self, py: Python<'_>, id: u64) -> PyResult<()> {
        self.locked(py, |world| world.despawn(&[BeingId(id)]))
    }

    fn need(&self, py: Python<'_>, id: u64, name: &str) -> PyResult<f64> {
        self.locked(py, |world| Ok(world.need(&[BeingId(id)], name)?[0]))
    }

    fn set_need(&self, py: Python<'_>, id: u64, name: &str, value: f64) -> PyResult<()> {
        self.locked(py, |world| world.set_need(&[BeingId(id)], name, Column(&[value])))
    }

    fn change(&self, py: Python<'_>, id: u64, names: Texts, amounts: Vec<f64>) -> PyResult<()> {
        let amounts = amounts.chunks(1).map(Column);
        let changes: Vec<_> = names.iter().map(String::as_str).zip(amounts).collect();
        self.locked(py, |world| world.change_needs(&[BeingId(id)], &changes))
    }

    fn apply(&self, py: Python<'_>, id: u64, effect: &str, duration: Option<f64>) -> PyResult<()> {
        self.locked(py, |world| world.apply_effect(&[BeingId(id)], effect, Column(&[duration])))
    }

    fn remove_effect(&self, py: Python<'_>, id: u64, effect: &str) -> PyResult<bool> {
        self.locked(py, |world| Ok(world.remove_effect(&[BeingId(id)], effect)?[0]))
    }

    fn effects(&self, py: Python<'_>, id: u64) -> PyResult<Vec<(String, u32, Option<f64>)>> {
        let effects = self.locked(py, |world| world.effects(BeingId(id)))?;
        Ok(effects.into_iter().map(|it| (it.name, it.stacks, it.remaining)).collect())
    }

    fn speed(&self, py: Python<'_>, id: u64) -> PyResult<f64> {
        self.locked(py, |world| Ok(world.speeds(&[BeingId(id)])?[0]))
    }

    fn flag(&self, py: Python<'_>, id: u64, name: &str) -> PyResult<bool> {
        self.locked(py, |world| Ok(world.flag(&[BeingId(id)], name)?[0]))
    }

    fn set_flag(&self, py: Python<'_>, id: u64, name: &str, value: bool) -> PyResult<()> {
        self.locked(py, |world| world.set_flag(&[BeingId(id)], name, Column(&[value])))
    }

    // Batches.

    fn ids<'py>(&self, py: Python<'py>) -> Out<'py, i64> {
        Ok(ids_out(py, self.detached(py, |world| Ok(world.ids()))?))
    }

    fn spawn_many<'py>(&self, py: Python<'py>, vessel: Vessel, count: usize) -> Out<'py, i64> {
        let spawn = |world: &mut core::World, number| world.spawn_many(number, count);
        Ok(ids_out(py, self.detached(py, |world| vessel.apply(world, spawn))?))
    }

    fn despawn_many(&self, py: Python<'_>, ids: In<i64>) -> PyResult<()> {
        let ids = ids_in(&ids)?;
        self.detached(py, |world| world.despawn(ids))
    }

    fn propose_many(
        &self,
        py: Python<'_>,
        ids: In<i64>,
        states: In<i64>,
        durations: Option<In<f64>>,
    ) -> PyResult<Batch> {
        let (ids, states, durations) =
            (ids_in(&ids)?, states.as_slice()?, durations_in(durations)?);
        self.detached(py, |world| {
            let verdicts = world.propose_many(ids, Column(states), Column(&durations))?;
            let catalog = world.catalog().clone();
            Ok(Batch { verdicts, catalog })
        })
    }

    fn force_many(
        &self,
        py: Python<'_>,
        ids: In<i64>,
        states: In<i64>,
        durations: Option<In<f64>>,
    ) -> PyResult<()> {
        let (ids, states, durations) =
            (ids_in(&ids)?, states.as_slice()?, durations_in(durations)?);
        self.detached(py, |world| world.force(ids, Column(states), Column(&durations)))
    }

    fn stimulate_many<'py>(
        &self,
        py: Python<'py>,
        ids: In<i64>,
        strengths: In<f64>,
    ) -> Out<'py, bool> {
        let (ids, strengths) = (ids_in(&ids)?, Column(strengths.as_slice()?));
        Ok(self.detached(py, |world| world.stimulate(ids, strengths))?.into_pyarray(py))
    }

    fn statuses<'py>(&self, py: Python<'py>, ids: In<i64>) -> Out<'py, u64> {
        let ids = ids_in(&ids)?;
        let rows = self.detached(py, |world| Ok(world.statuses(ids)))?;
        Ok(bytemuck::cast_vec::<_, u64>(rows).into_pyarray(py))
    }

    fn layer_statuses<'py>(&self, py: Python<'py>, ids: In<i64>) -> Out<'py, u64> {
        let ids = ids_in(&ids)?;
        let rows = self.detached(py, |world| Ok(world.layer_statuses(ids)))?;
        Ok(bytemuck::cast_vec::<_, u64>(rows).into_pyarray(py))
    }

    fn effect_statuses<'py>(&self, py: Python<'py>, ids: In<i64>) -> Out<'py, u64> {
        let ids = ids_in(&ids)?;
        let rows = self.detached(py, |world| Ok(world.effect_statuses(ids)))?;
        Ok(bytemuck::cast_vec::<_, u64>(rows).into_pyarray(py))
    }

    fn states<'py>(&self, py: Python<'py>, ids: In<i64>, layer: Option<&str>) -> Out<'py, i16> {
        let ids = ids_in(&ids)?;
        let states = self.detached(py, |world| world.states(ids, layer))?;
        Ok(states.into_iter().map(|it| it.0 as i16).collect::<Vec<_>>().into_pyarray(py))
    }

    fn needs<'py>(&self, py: Python<'py>, ids: In<i64>, name: &str) -> Out<'py, f64> {
        let ids = ids_in(&ids)?;
        Ok(self.detached(py, |world| world.need(ids, name))?.into_pyarray(py))
    }

    fn set_needs(&self, py: Python<'_>, ids: In<i64>, name: &str, values: In<f64>) -> PyResult<()> {
        let (ids, values) = (ids_in(&ids)?, Column(values.as_slice()?));
        self.detached(py, |world| world.set_need(ids, name, values))
    }

    fn change_many(
        &self,
        py: Python<'_>,
        ids: In<i64>,
        names: Texts,
        amounts: Vec<In<f64>>,
    ) -> PyResult<()> {
        let changes = (names.iter().zip(&amounts))
            .map(|(name, amounts)| Ok((name.as_str(), Column(amounts.as_slice()?))))
            .collect::<PyResult<Vec<_>>>()?;
        let ids = ids_in(&ids)?;
        self.detached(py, |world| world.change_needs(ids, &changes))
    }

    fn apply_many(
        &self,
        py: Python<'_>,
        ids: In<i64>,
        effect: &str,
        durations: Option<In<f64>>,
    ) -> PyResult<()> {
        let (ids, durations) = (ids_in(&ids)?, durations_in(durations)?);
        self.detached(py, |world| world.apply_effect(ids, effect, Column(&durations)))
    }

    fn remove_effect_many<'py>(
        &self,
        py: Python<'py>,
        ids: In<i64>,
        effect: &str,
    ) -> Out<'py, bool> {
        let ids = ids_in(&ids)?;
        Ok(self.detached(py, |world| world.remove_effect(ids, effect))?.into_pyarray(py))
    }

    fn stacks<'py>(&self, py: Python<'py>, ids: In<i64>, effect: &str) -> Out<'py, i32> {
        let ids = ids_in(&ids)?;
        let stacks = self.detached(py, |world| world.stacks(ids, effect))?;
        Ok(bytemuck::cast_vec::<_, i32>(stacks).into_pyarray(py))
    }

    fn speeds<'py>(&self, py: Python<'py>, ids: In<i64>) -> Out<'py, f64> {
        let ids = ids_in(&ids)?;
        Ok(self.detached(py, |world| world.speeds(ids))?.into_pyarray(py))
    }

    fn flags<'py>(&self, py: Python<'py>, ids: In<i64>, name: &str) -> Out<'py, bool> {
        let ids = ids_in(&ids)?;
        Ok(self.detached(py, |world| world.flag(ids, name))?.into_pyarray(py))
    }

    fn set_flags(
        &self,
        py: Python<'_>,
        ids: In<i64>,
        name: &str,
        values: In<bool>,
    ) -> PyResult<()> {
        let (ids, values) = (ids_in(&ids)?, Column(values.as_slice()?));
        self.detached(py, |world| world.set_flag(ids, name, values))
    }
}
