//! Turns a [`VesselSpec`] into a [`Machine`].
//!
//! Authors get their messages from the checker in Python. The checks here only keep a malformed
//! spec from breaking what the rest of the core relies on.

use crate::error::{Error, Result, quote};
use crate::rules::extended::Extension;
use crate::units::{FOREVER, NEVER, NONE, TickRate, steps};
use crate::vessel::catalog::Names;
use crate::vessel::condition::Compiler;
use crate::vessel::counters::{Counter, MAX_NARROW_CAP, Quads};
use crate::vessel::routes::routes;
use crate::vessel::spec::{CancelSpec, EffectSpec, LockSpec, NeedSpec, StateSpec, VesselSpec};
use crate::vessel::vector_tables::VectorTables;
use crate::vessel::wide::{MAX_EXACT, WideCounters, WideLimits, fours, in_fours};
use crate::vessel::{
    CancelWindow, Effect, FlagPattern, Grace, Hop, Layer, Layout, MAX_NEEDS, Machine, Need, Reflex,
    State, Timer, Urgency, regions,
};

const MAX_STACKS: u32 = 1000;

fn ensure(holds: bool, otherwise: &str) -> Result<()> {
    holds.then_some(()).ok_or_else(|| Error::Invalid(format!("vessel: {otherwise}")))
}

/// The initial state of the base, and then of each layer.
fn initials(spec: &VesselSpec) -> impl Iterator<Item = usize> {
    std::iter::once(spec.initial).chain(spec.layers.iter().map(|it| it.1))
}

fn check_shape(spec: &VesselSpec) -> Result<()> {
    let (states, needs, flags) = (spec.states.len(), spec.needs.len(), spec.flags.len());
    let (layers, effects) = (spec.layers.len(), spec.effects.len());
    ensure(
        states <= 1024
            && needs <= MAX_NEEDS
            && flags.max(effects) <= 32
            && spec.reflexes.len() <= 64
            && layers <= 8,
        "it is past the limits",
    )?;
    let is_in = |state: usize, layer| spec.states.get(state).is_some_and(|it| it.layer == layer);
    let in_range = initials(spec).enumerate().all(|(layer, state)| is_in(state, layer))
        && spec.reflexes.iter().all(|reflex| reflex.to < states)
        && spec.aliases.iter().all(|alias| alias.1 < states)
        && (spec.needs.iter())
            .all(|it| [it.range.0, it.start.0, it.start.1, it.range.1].is_sorted())
        && (spec.effects.iter())
            .all(|it| it.rates.len() == needs && (1..=MAX_STACKS).contains(&it.stacks))
        && spec.states.iter().all(|state| {
            state.rates.len() == needs
                && state.adds.len() == needs
                && state.layer <= layers
                && state.holds.iter().all(|&(flag, _)| flag < flags)
                && state.applies.len() <= MAX_STACKS as usize
                && state.applies.iter().all(|&effect| effect < effects)
                && !state.next.is_empty()
                && (state.next.iter()).all(|&(to, weight)| is_in(to, state.layer) && weight > 0.0)
        });
    ensure(in_range, "an index or a number is out of range")
}

/// Refuses a need whose levels or rates are too large to be exact.
fn check_exactness(spec: &VesselSpec, needs: &[Need], rate: TickRate) -> Result<()> {
    for (index, need) in needs.iter().enumerate() {
        let size = |rates: &[f64]| steps(rates[index]).abs();
        let of_states = spec.states.iter().map(|it| size(&it.rates)).max().unwrap_or(0);
        let of_effects = spec.effects.iter().map(|it| size(&it.rates) * i64::from(it.stacks));
        // An entry adds the new state's rate before it takes the old one's off.
        let fastest = of_states * (spec.layers.len() as i64 + 2) + of_effects.sum::<i64>();
        let (name, most) = (quote(&spec.needs[index].name), rate.points(MAX_EXACT).floor());
        if need.cap >= MAX_EXACT {
            return Err(Error::Invalid(format!(
                "at {} ticks a second, the min and max of {name} can be at most {most} apart",
                rate.get()
            )));
        }
        ensure(fastest < MAX_EXACT, &format!("the rates of {name} add up to too much"))?;
    }
    Ok(())
}

impl Machine {
    /// Compiles `spec`, giving its states and cues ids in the world's name tables.
    pub fn compile(
        spec: &VesselSpec,
        rate: TickRate,
        state_ids: &mut Names,
        cue_ids: &mut Names,
    ) -> Result<Self> {
        check_shape(spec)?;
        let needs: Box<[_]> = spec.needs.iter().map(|it| need(it, rate)).collect();
        check_exactness(spec, &needs, rate)?;
        let (flags, effects) = (spec.flags.len(), spec.effects.len());
        let mut conditions = Compiler { rate, needs: &needs, flags, effects, ranges: 0 };
        let reflexes = (spec.reflexes.iter())
            .map(|reflex| {
                let (when, to) = (conditions.compile(&reflex.when)?, reflex.to as u16);
                Ok(Reflex { when, to })
            })
            .collect::<Result<Box<[_]>>>()?;
        let urgencies = urgencies(spec, &needs, rate, cue_ids)?;
        let timers = timers(spec, rate)?;
        let layout = layout(spec, &needs, &timers);
        let mut builder = Builder {
            spec,
            rate,
            layout,
            routes: routes(&spec.states),
            timers: &timers,
            conditions,
            state_ids,
            cue_ids,
        };
        let mut states = (0..spec.states.len())
            .map(|index| builder.state(index))
            .collect::<Result<Box<[_]>>>()?;
        for state in &mut states {
            regions::prepare(state, &reflexes, &urgencies);
            if layout.is_extended {
                state.wide = fours(&state.counters).map(WideCounters::new).collect();
            } else {
                regions::prepare_plain(state, &reflexes, &urgencies);
            }
        }
        let layer = |(number, initial): (usize, usize)| {
            let own =
                |it: &Timer| it.is_grace && spec.states[usize::from(it.state)].layer == number;
            let grace = |Timer { state, ticks, .. }| Grace {
                state,
                ticks,
                countdown: states[usize::from(state)].grace_countdown,
            };
            let graces = timers.iter().copied().filter(own).map(grace).collect();
            Layer { initial: initial as u16, graces }
        };
        let mut machine = Self {
            source: spec.source.clone(),
            layers: initials(spec).enumerate().map(layer).collect(),
            layers_hold: spec.states.iter().any(|it| it.layer > 0 && !it.holds.is_empty()),
            layers_with_reflexes: (spec.reflexes.iter())
                .fold(0, |all, it| all | 1 << spec.states[it.to].layer),
            wide_limits: WideLimits::all(&needs, &urgencies),
            non_effect_masks: (0..(effects + timers.len()).div_ceil(8).max(1))
                .map(|chunk| {
                    std::array::from_fn(|at| if 8 * chunk + at < effects { 0 } else { FOREVER })
                })
                .collect(),
            by_id: by_id(spec, &states, state_ids)?,
            states,
            reflexes,
            urgencies,
            effects: (spec.effects.iter().map(|it| effect(it, rate, cue_ids)))
                .collect::<Result<_>>()?,
            state_names: spec.states.iter().map(|it| it.name.clone()).collect(),
            need_names: spec.needs.iter().map(|it| it.name.clone()).collect(),
            flag_names: spec.flags.iter().map(|it| it.0.clone()).collect(),
            effect_names: spec.effects.iter().map(|it| it.name.clone()).collect(),
            layer_names: spec.layers.iter().map(|it| it.0.clone()).collect(),
            needs,
            timers,
            flags: (spec.flags.iter().rev()).fold(0, |bits, it| bits << 1 | u32::from(it.1)),
            layout,
            tables: None,
        };
        machine.tables = VectorTables::new(&machine);
        Ok(machine)
    }
}

/// The state that each of the world's state ids stands for.
fn by_id(spec: &VesselSpec, states: &[State], state_ids: &mut Names) -> Result<Box<[u16]>> {
    let mut named: Vec<_> = states.iter().map(|it| it.id).zip(0..).collect();
    for (name, state) in &spec.aliases {
        named.push((state_ids.intern(name)?, *state as u16));
    }
    let mut by_id = vec![NONE; state_ids.all().len()].into_boxed_slice();
    for (id, state) in named {
        let slot = &mut by_id[usize::from(id)];
        ensure(*slot == NONE, "two states share a name")?;
        *slot = state;
    }
    Ok(by_id)
}

fn layout(spec: &VesselSpec, needs: &[Need], timers: &[Timer]) -> Layout {
    let is_extended = !(spec.layers.is_empty() && spec.effects.is_empty())
        || needs.iter().any(|it| it.cap > MAX_NARROW_CAP)
        || timers.iter().any(|it| it.is_grace)
        || spec.states.iter().any(|it| it.sticky || !it.cancels.is_empty());
    if !is_extended {
        return Layout { is_extended, words: needs.len() + timers.len(), first_timer: needs.len() };
    }
    let effects = spec.effects.len();
    let words = Extension::words(needs.len(), spec.layers.len(), effects, timers.len());
    Layout { is_extended, words, first_timer: effects }
}

fn need(spec: &NeedSpec, rate: TickRate) -> Need {
    let floor = rate.units(spec.range.0);
    Need {
        floor,
        cap: rate.units(spec.range.1) - floor,
        start: rate.units(spec.start.0) - floor,
        start_spread: (steps(spec.start.1) - steps(spec.start.0)) as u64,
    }
}

fn effect(spec: &EffectSpec, rate: TickRate, cue_ids: &mut Names) -> Result<Effect> {
    Ok(Effect {
        name: cue_ids.intern(&spec.name)?,
        length: spec.duration.map_or(Ok(FOREVER), |it| rate.length(it))?,
        stacks: spec.stacks,
        rates: in_fours(&spec.rates, |&it| steps(it) as f64).into(),
        speed: spec.speed,
    })
}

fn cancel_window(spec: &CancelSpec, rate: TickRate) -> Result<CancelWindow> {
    Ok(CancelWindow {
        targets: spec.targets.clone(),
        opens: rate.ticks(spec.opens)?,
        closes: spec.closes.map_or(Ok(NEVER), |it| rate.ticks(it).map(u64::from))?,
    })
}

fn urgencies(
    spec: &VesselSpec,
    needs: &[Need],
    rate: TickRate,
    cue_ids: &mut Names,
) -> Result<Box<[Urgency]>> {
    (spec.needs.iter().enumerate())
        .filter(|(_, need)| need.urgent != (None, None))
        .map(|(counter, need)| {
            let stored = |level| rate.units(level) - needs[counter].floor;
            Ok(Urgency {
                counter,
                name: cue_ids.intern(&need.name)?,
                below: need.urgent.0.map_or(i64::MIN, stored),
                above: need.urgent.1.map_or(i64::MAX, stored),
            })
        })
        .collect()
}

fn timers(spec: &VesselSpec, rate: TickRate) -> Result<Box<[Timer]>> {
    let mut found = Vec::new();
    for is_grace in [false, true] {
        for (state, it) in (0..).zip(&spec.states) {
            let ticks = rate.ticks(if is_grace { it.grace } else { it.cooldown })?;
            // A grace time includes the tick at which it runs out.
            let timer = Timer { state, is_grace, ticks: ticks + u32::from(is_grace) };
            found.extend((ticks > 0).then_some(timer));
        }
    }
    Ok(found.into())
}

/// Splits the draws from 0 to 2³² among weighted choices.
fn cumulative_weights(next: &[(usize, f64)]) -> Box<[(u64, u16)]> {
    let total: f64 = next.iter().map(|&(_, weight)| weight).sum();
    let mut so_far = 0.0;
    next.iter()
        .map(|&(to, weight)| {
            so_far += weight;
            ((so_far / total * 2_f64.powi(32)) as u64, to as u16)
        })
        .collect()
}

struct Builder<'a> {
    spec: &'a VesselSpec,
    rate: TickRate,
    routes: Vec<Box<[Hop]>>,
    layout: Layout,
    timers: &'a [Timer],
    conditions: Compiler<'a>,
    state_ids: &'a mut Names,
    cue_ids: &'a mut Names,
}

impl Builder<'_> {
    fn state(&mut self, index: usize) -> Result<State> {
        let (spec, rate) = (&self.spec.states[index], self.rate);
        let (length, longest) = self.length(spec)?;
        let (lock, lock_loop) = match spec.lock {
            LockSpec::Open => (0, 0),
            LockSpec::UntilEnd => (FOREVER, 0),
            LockSpec::Seconds(seconds) => (rate.ticks(seconds)?, 0),
            LockSpec::Loop => (0, self.one_loop(spec)?),
        };
        let can_finish = spec.next.iter().all(|&(to, _)| self.has_route(index, to));
        let can_overrule = length != FOREVER || spec.wakes_at.is_some();
        ensure(can_finish || !can_overrule, "a state can't reach its next")?;

        let mut cues = (spec.cues.iter())
            .map(|(name, at)| Ok((rate.length(*at)?, self.cue_ids.intern(name)?)))
            .collect::<Result<Box<[_]>>>()?;
        cues.sort_by_key(|&(at, _)| at);
        let mut holds = FlagPattern::default();
        for &(flag, value) in &spec.holds {
            holds.insert(1 << flag, value);
        }
        let timer = |is_grace| {
            let is_own = |it: &Timer| usize::from(it.state) == index && it.is_grace == is_grace;
            self.timers
                .iter()
                .position(is_own)
                .map_or(NONE, |it| (self.layout.first_timer + it) as u16)
        };
        let (cooldown_counter, grace_countdown) = (timer(false), timer(true));
        let is_initial = initials(self.spec).any(|it| it == index);
        let layer = spec.layer.checked_sub(1).map(|it| &self.spec.layers[it].0);
        let (reflexes, suppresses, overrules) = self.reflex_masks(index);
        Ok(State {
            id: self.state_ids.intern(&spec.name)?,
            bridge: spec.bridge,
            restart: spec.restart,
            can_finish,
            takes_duration: can_finish && length == FOREVER,
            can_overrule,
            urgent_by_drift: false,
            urgent_by_entry: false,
            priority: spec.priority,
            armor: spec.armor,
            length,
            length_spread: longest - length,
            lock,
            lock_loop,
            queue: spec.queue.map_or(Ok(FOREVER - 1), |it| rate.ticks(it))?,
            hops: self.routes[index].clone(),
            holds,
            counters: self.counters(index),
            quads: Quads::default(),
            wide: Box::default(),
            cooldown: rate.ticks(spec.cooldown)?,
            cooldown_counter,
            requires: self.conditions.compile(&spec.requires)?,
            requires_text: spec.requires_text.clone(),
            required: FlagPattern::default(),
            requires_more: false,
            reflex_free: FlagPattern::default(),
            cue_span: (cues.first().zip(cues.last()))
                .map_or((FOREVER, FOREVER), |(a, b)| (a.0, b.0)),
            cues,
            first_next: spec.next[0].0 as u16,
            next: cumulative_weights(&spec.next),
            wakes_at: spec.wakes_at,
            reflexes,
            receding: 0,
            suppresses,
            suppresses_as_goal: suppresses | overrules,
            speed: spec.speed,
            layer: spec.layer as u8,
            layer_name: layer.map_or(Ok(NONE), |it| self.cue_ids.intern(it))?,
            cancels: spec
                .cancels
                .iter()
                .map(|it| cancel_window(it, rate))
                .collect::<Result<_>>()?,
            grace_countdown,
            ends_grace: !spec.bridge && (length != FOREVER || lock != 0 || lock_loop != 0),
            admits: spec.admits.clone(),
            sticky: spec.sticky,
            applies: spec.applies.iter().map(|&it| it as u8).collect(),
            blocked_by: (self.spec.effects.iter().rev())
                .fold(0, |all, it| all << 1 | u32::from(it.blocks.has(index))),
            during: spec.during.clone().filter(|_| spec.layer > 0 && !is_initial),
        })
    }

    fn has_route(&self, from: usize, to: usize) -> bool {
        self.routes[from][to].step != NONE
    }

    fn one_loop(&self, spec: &StateSpec) -> Result<u32> {
        ensure(spec.loop_seconds.is_some(), "a loop has no length")?;
        self.rate.length(spec.loop_seconds.unwrap_or_default())
    }

    /// The shortest and longest own length.
    fn length(&self, spec: &StateSpec) -> Result<(u32, u32)> {
        if let Some((low, high)) = spec.duration {
            ensure(low <= high, "a range descends")?;
            return Ok((self.rate.length(low)?, self.rate.length(high)?));
        }
        let Some(loops) = spec.loops else {
            return Ok((FOREVER, FOREVER));
        };
        let ticks = loops.saturating_mul(self.one_loop(spec)?.into());
        ensure(
            (1..FOREVER.into()).contains(&ticks),
            &format!("{} is too long once its loops are whole ticks", quote(&spec.name)),
        )?;
        Ok((ticks as u32, ticks as u32))
    }

    fn counters(&self, index: usize) -> Box<[Counter]> {
        let (spec, is_extended) = (&self.spec.states[index], self.layout.is_extended);
        let counter = if is_extended { Counter::summed } else { Counter::new };
        let needs = (spec.rates.iter().zip(&spec.adds).zip(self.conditions.needs))
            .map(|((&rate, &add), need)| counter(steps(rate), need.cap, self.rate.units(add)));
        let cooldowns = self.timers.iter().filter(|_| !is_extended).map(|it| {
            let ticks = i64::from(it.ticks);
            Counter::new(-1, ticks, ticks * i64::from(usize::from(it.state) == index))
        });
        needs.chain(cooldowns).collect()
    }

    /// Bit sets of the reflexes that could fire from a state, those that it suppresses while it
    /// runs, and those that it overrules as a goal.
    fn reflex_masks(&self, index: usize) -> (u64, u64, u64) {
        let (mut possible, mut suppressed, mut overruled) = (0, 0, 0);
        let priority = self.spec.states[index].priority;
        let mut serves_earlier = false;
        for (bit, reflex) in self.spec.reflexes.iter().enumerate() {
            let admitted = reflex.within.as_ref().is_none_or(|it| it.has(index));
            let theirs = self.spec.states[reflex.to].priority;
            let yields = reflex.within.is_none() && serves_earlier && priority >= theirs;
            possible |= u64::from(admitted && self.has_route(index, reflex.to)) << bit;
            suppressed |= u64::from(reflex.to == index || yields) << bit;
            overruled |= u64::from(priority > theirs) << bit;
            serves_earlier |= reflex.to == index && !initials(self.spec).any(|it| it == index);
        }
        (possible, suppressed, overruled)
    }
}
