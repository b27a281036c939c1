//! The `hold` step of a recipe, which keeps a being in a role until its time is up.

use enliven_core::{Column, StateId};

use crate::host::{Engine, Host, Result, refused};
use crate::program::recipe::Verb;
use crate::records::{Do, Roles, RunId, Step, Who};
use crate::scene::Scene;
use crate::skills::movement::Steps;
use crate::timers::Owner;

/// Seconds, for a step with no time in a state with no length of its own.
const A_WHILE: f64 = 10.0;
/// Seconds between tries of a role that the body won't take again yet.
const RETRY: f64 = 1.0;
/// The need whose end wakes a sleeper, and the share of its range that a held sleep leaves.
const FATIGUE: &str = "fatigue";
const LAST_OF_FATIGUE: f64 = 0.02;

impl Scene {
    /// Whether a reflex has only woken the being from a sleep that its run is to hold.
    #[cold]
    pub(crate) fn has_slept_enough(&self, run: RunId) -> bool {
        let it = &self.runs[run];
        it.repeats && self.is_holding_sleep(run) && self.plays(it.actor, "idle")
    }

    pub(crate) fn is_holding_sleep(&self, run: RunId) -> bool {
        let it = &self.runs[run];
        let recipe = self.skills.get(usize::from(it.skill)).and_then(|it| it.recipe.as_ref());
        let line = recipe.and_then(|recipe| recipe.get(usize::from(it.next)));
        let state = it.state().and_then(|state| self.vessel(it.actor).state(state));
        line.is_some_and(|it| matches!(it.verb, Verb::Hold { .. }))
            && state.is_some_and(|it| it.is_quiet)
    }

    /// Keeps a held sleep from running out of fatigue, and says when to look again.
    #[cold]
    pub(crate) fn prolong_sleep(&mut self, run: RunId) -> Result<()> {
        let it = &self.runs[run];
        let (who, ends, Some(state)) = (it.actor, it.ends, it.state()) else { return Ok(()) };
        if let Some(seconds) = self.leave_some_fatigue(who, state)?
            && ends.is_some_and(|it| self.after(seconds) < it)
        {
            self.set_timer_after(Owner::Run(run), seconds);
        }
        Ok(())
    }

    /// Returns the seconds for which it will surely last, if the state takes any off.
    fn leave_some_fatigue(&mut self, who: Who, sleep: StateId) -> Result<Option<f64>> {
        let (body, needs) = (self.beings[who].body(), &self.vessel(who).needs);
        let Some(need) = needs.iter().position(|it| it.name == FATIGUE) else { return Ok(None) };
        let (min, max) = (needs[need].min, needs[need].max);
        let (Some(rate @ ..0.0), Some(level)) =
            (self.world.rate_at(body, sleep, need), self.world.level_at(body, need))
        else {
            return Ok(None);
        };
        let least = min + LAST_OF_FATIGUE * (max - min);
        if level < least {
            self.world.set_need(&[body], FATIGUE, Column(&[least]))?;
        }
        // Half the time, since an effect may quicken the fall.
        Ok(Some((level.max(least) - min) / -rate / 2.0))
    }
}

impl<H: Host> Engine<H> {
    /// Gives one spell of the role at a time, and none when it is over.
    pub(crate) fn hold(
        &mut self,
        run: RunId,
        role: Roles,
        seconds: Option<f64>,
        steps: &mut Steps,
    ) -> Result<()> {
        let (who, repeats) = (self.runs[run].actor, self.runs[run].repeats);
        let left = seconds.map_or((!repeats).then_some(A_WHILE), |it| self.time_left(run, it));
        let Some(left) = left else { return Ok(()) };
        let vessel = self.vessel(who).clone();
        let states = || vessel.role(&role).iter().map(|&it| &vessel.states[usize::from(it)]);
        if states().next().is_none() {
            return Err(self.no_state_for(&role));
        }
        if states().any(|it| it.is_final) {
            return Err(refused("not_allowed", "There is no way back from that state."));
        }
        let (is_sleep, ids) = (states().all(|it| it.is_quiet), states().map(|it| StateId(it.id)));
        if let Some(state) = ids.clone().next().filter(|_| is_sleep) {
            self.leave_some_fatigue(who, state)?;
        }
        let (roles, seconds) = if !(is_sleep || repeats) || self.would_stay(who, ids, left)? {
            (role.clone(), left)
        } else if is_sleep {
            // Each try would only end with the reflex waking it again.
            (Roles::new_inline("sit\nidle"), left)
        } else {
            (Roles::new_inline("idle"), left.min(RETRY))
        };
        steps.push(Step::Do(Do { roles, seconds: Some(seconds), ..Do::default() }));
        Ok(())
    }

    /// Whether the body would take one of the states, with no reflex undoing it.
    fn would_stay(
        &mut self,
        who: Who,
        states: impl Iterator<Item = StateId>,
        seconds: f64,
    ) -> Result<bool> {
        let body = self.beings[who].body();
        for state in states {
            if self.world.undone_for(body, state, Some(seconds))?.is_none()
                && !self.world.preview(body, state).rejected()
            {
                return Ok(true);
            }
        }
        Ok(false)
    }
}
