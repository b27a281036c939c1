//! Carries out a run's current step: proposes it to the body, and moves the being.

use enliven_core::{Outcome as Answer, Stance, StateId, Verdict};
use smallvec::SmallVec;
use smol_str::SmolStr;

use crate::host::{Engine, Host, Result, Stop, refused};
use crate::records::{Do, Go, Id, Place, RunId, Step, Timer, Who};
use crate::scene::Scene;
use crate::skills::routes::{FARTHEST_SPOT, Goal, Walking};
use crate::timers::Owner;
use crate::value::{Position, between};

const NEAR_ENOUGH: f64 = 1e-6;
/// The least and most seconds between looks at a target that can move.
const LOOK_AGAIN: (f64, f64) = (0.2, 2.0);
const SHORTEST_CHASE: f64 = 30.0;
/// Python's words for the reasons of a rejection.
const REASONS: [&str; 9] = [
    "unknown_being",
    "unknown_state",
    "overruled",
    "not_allowed",
    "busy",
    "cooldown",
    "precondition",
    "wrong_state",
    "blocked",
];

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Progress {
    Waiting,
    Complete,
    Interrupted,
}

/// A `Go` step's `within`, `closer` and `seconds`.
type Terms = (f64, f64, Option<f64>);

/// Where a `Go` step leads now, and what has its place there, if anything.
type Target = (Position, Option<Id>);

impl Scene {
    /// The states that could serve for a step, by their places in the vessel.
    #[inline]
    fn serving(&self, who: Who, step: &Step) -> SmallVec<[u16; 8]> {
        let vessel = self.vessel(who);
        match step {
            Step::Do(Do { roles, is_state: true, .. }) => vessel
                .states
                .iter()
                .position(|it| it.name == *roles)
                .map(|it| it as u16)
                .into_iter()
                .collect(),
            Step::Do(Do { roles, .. }) | Step::Go(Go { roles, .. }) => {
                match vessel.roles.get(roles) {
                    Some(states) if states.len() == 1 => {
                        SmallVec::from_buf_and_len([states[0]; 8], 1)
                    }
                    Some(states) => SmallVec::from_slice(states),
                    None => roles.split('\n').flat_map(|it| vessel.role(it)).copied().collect(),
                }
            }
            _ => SmallVec::new(),
        }
    }

    /// Whether its current step is for a layer, and so leaves the base alone.
    #[inline]
    pub(crate) fn is_layered(&self, run: RunId) -> bool {
        let run = &self.runs[run];
        let vessel = self.vessel(run.actor);
        vessel.initial.len() > 1
            && self
                .serving(run.actor, &run.step)
                .first()
                .is_some_and(|&it| vessel.states[usize::from(it)].layer > 0)
    }

    #[inline(always)]
    fn terms(&self, run: RunId) -> Terms {
        match &self.runs[run].step {
            Step::Go(go) => (go.within, go.closer, go.seconds),
            _ => (0.0, 0.0, None),
        }
    }

    /// The speed of the run's state, and that speed scaled by the being's effects.
    #[inline]
    fn speeds(&self, run: RunId) -> (f64, f64) {
        let run = &self.runs[run];
        let vessel = self.vessel(run.actor);
        let own = run.state().and_then(|it| vessel.state(it)).map_or(0.0, |it| it.speed);
        if vessel.slowing.is_empty() {
            return (own, own);
        }
        (own, self.world.scaled_speed(self.beings[run.actor].body(), own).unwrap_or(own))
    }

    #[inline(always)]
    fn enter(&mut self, run: RunId, stance: Stance) {
        let now = self.now();
        let run = &mut self.runs[run];
        run.entered = Some(now.wrapping_sub(stance.elapsed as i64));
        run.ends = stance.remaining.map(|it| now + i64::from(it));
    }

    /// Brings the body out of a state that it is only in for the run's sake.
    #[inline]
    pub(crate) fn release(&mut self, run: RunId, is_cut_short: bool) -> Result<()> {
        let it = &mut self.runs[run];
        let (who, layer, asked, parked) =
            (it.actor, it.layer, it.state.take().map(StateId), it.parked.map(StateId));
        let has_entered = it.entered.is_some();
        if (asked.is_some() || is_cut_short)
            && (layer > 0 || self.beings[who].queued.is_none_or(|it| it == run))
            && let Some(Stance { state, goal, remaining, .. }) =
                self.world.stance(self.beings[who].body(), layer)
        {
            let is_inside = Some(state) == asked && has_entered && goal.is_none();
            let is_awaited = goal.is_some() && goal == asked;
            let is_stranded = is_cut_short && goal.is_none() && Some(state) == parked;
            if is_awaited || is_stranded || is_inside && (is_cut_short || remaining.is_none()) {
                return self.stand(who, layer);
            }
        }
        Ok(())
    }
}

impl<H: Host> Engine<H> {
    #[cold]
    pub(crate) fn no_state_for(&mut self, roles: &str) -> Stop {
        let wanted: Vec<_> = roles.split_terminator('\n').map(|it| self.quote(it)).collect();
        refused(
            "unavailable",
            format!("This body has no state for {}, so do something else.", wanted.join(" or ")),
        )
    }

    /// For its step at `place`, which is 0 for the current one. There is at least one.
    #[inline]
    pub(crate) fn states_for(&mut self, run: RunId, place: usize) -> Result<SmallVec<[u16; 8]>> {
        let it = &self.runs[run];
        let step = place.checked_sub(1).map_or(&it.step, |at| &it.later[at]);
        let states = self.serving(it.actor, step);
        if !states.is_empty() {
            return Ok(states);
        }
        let roles = match step {
            Step::Go(step) => step.roles.clone(),
            Step::Do(step) => step.roles.clone(),
            _ => SmolStr::default(),
        };
        Err(self.no_state_for(&roles))
    }

    /// Keeps a mind and a reflex from trading places, by refusing what the reflex would undo.
    #[inline]
    pub(crate) fn undone(
        &mut self,
        who: Who,
        state: StateId,
        seconds: Option<f64>,
    ) -> Result<Option<Stop>> {
        let Some(to) = self.world.undone_for(self.beings[who].body(), state, seconds)? else {
            return Ok(None);
        };
        let to = SmolStr::from(to);
        let (from, to) = (self.quote(self.state_name(Some(state))), self.quote(to));
        let message =
            format!("A reflex would take the body from {from} to {to}, so do something else.");
        Ok(Some(refused("overruled", message)))
    }

    /// Refuses, with nothing changed, if the body rejects every state for the current step.
    pub(crate) fn propose(&mut self, run: RunId) -> Result<Verdict> {
        let (who, mut first) = (self.runs[run].actor, None);
        let seconds = if let Step::Do(step) = &self.runs[run].step { step.seconds } else { None };
        for place in self.states_for(run, 0)? {
            let Some(it) = self.vessel(who).states.get(usize::from(place)) else { continue };
            let (state, layer, is_one_shot) = (StateId(it.id), it.layer, it.is_one_shot);
            if seconds.is_some() && is_one_shot {
                // The body would just carry on, and the skill would have its effect for nothing.
                let stance = self.stance(who, layer)?;
                if stance.state == state && stance.elapsed > 0 {
                    let name = self.quote(self.state_name(Some(state)));
                    first = first.or(Some(refused("busy", format!("{name} is still under way."))));
                    continue;
                }
            }
            if let Some(refusal) = self.undone(who, state, seconds)? {
                first = first.or(Some(refusal));
                continue;
            }
            let (body, now) = (self.beings[who].body(), self.now());
            let verdict = self.world.propose(body, state, seconds)?;
            if verdict.rejected() {
                let reason = REASONS.get(usize::from(verdict.reason)).unwrap_or(&"not_allowed");
                first = first
                    .or_else(|| Some(refused(reason, verdict.message(self.world.catalog(), None))));
                continue;
            }
            let it = &mut self.runs[run];
            (it.state, it.layer, it.asked, it.has_spot) = (Some(state.0), layer, now, false);
            (it.entered, it.ends, it.deadline, it.aim, it.parked) = (None, None, None, None, None);
            if verdict.outcome == Answer::Accepted as u8 {
                let stance = self.stance(who, layer)?;
                self.enter(run, stance);
            }
            return Ok(verdict);
        }
        Err(first.unwrap_or_else(|| self.no_state_for("")))
    }

    #[inline(always)]
    fn target(&mut self, run: RunId) -> Result<Target> {
        let id = match self.runs[run].step {
            Step::Go(Go { to: Place::Position(position), .. }) => return Ok((position, None)),
            Step::Go(Go { to: Place::Id(id), .. }) if self.is_present(id) => self.anchor(id),
            _ => self.target_by_name(run)?,
        };
        Ok((self.position(id)?, Some(id)))
    }

    fn target_by_name(&mut self, run: RunId) -> Result<Id> {
        let (id, name) = match &self.runs[run].step {
            Step::Go(step) => match &step.to {
                Place::Position(_) => (None, None),
                Place::Id(id) => (self.lookup(self.name(*id)), Some(self.name(*id))),
                Place::Name(name) => (self.lookup(name), Some(name)),
            },
            _ => (None, None),
        };
        let Some(id) = id.map(|it| self.anchor(it)) else {
            let name = self.quote(name.cloned().unwrap_or_default());
            return Err(refused("gone", format!("{name} is gone.")));
        };
        Ok(id)
    }

    #[inline]
    pub(crate) fn is_there(&mut self, run: RunId) -> Result<bool> {
        let here = self.position(Id::Being(self.runs[run].actor))?;
        let target = self.target(run)?;
        self.is_at(run, here, target)
    }

    #[inline(always)]
    fn is_at(&mut self, run: RunId, here: Position, (to, id): Target) -> Result<bool> {
        let (who, within) = (self.runs[run].actor, self.standing_off(self.terms(run).0, (to, id)));
        if here.distance(to) > within + NEAR_ENOUGH
            || self.walls().is_some_and(|it| !it.sees_without_doors(here.point(), to.point()))
        {
            return Ok(false);
        }
        // In a game's own space, what is near may be behind a wall.
        match id.filter(|&it| self.is_hosted() && it != Id::Being(who)) {
            Some(id) => self.perceives(who, id, within + 1.0),
            None => Ok(true),
        }
    }

    /// Sets the step going, now that the body is in its state.
    pub(crate) fn start(&mut self, run: RunId) -> Result<Progress> {
        let it = &self.runs[run];
        let (seconds, ends_at_entry) = match &it.step {
            Step::Go(step) => {
                let deadline = it.deadline.or(step.seconds.map(|it| self.after(it)));
                self.runs[run].deadline = deadline;
                return self.steer(run);
            }
            Step::Do(step) => (step.seconds, step.until.as_deref() == Some("")),
            _ => return Ok(Progress::Waiting),
        };
        self.dash(run)?;
        match (seconds, self.runs[run].ends) {
            _ if ends_at_entry => return Ok(Progress::Complete),
            (None, None) => return Ok(Progress::Complete),
            // The state takes no duration, since the body has no way back from it.
            (Some(seconds), None) => self.set_timer_after(Owner::Run(run), seconds),
            (Some(_), Some(_)) if self.is_holding_sleep(run) => self.prolong_sleep(run)?,
            _ => {}
        }
        Ok(Progress::Waiting)
    }

    /// Moves the being, if its current step is a dash.
    #[inline]
    fn dash(&mut self, run: RunId) -> Result<()> {
        let Step::Do(Do { toward: Some(toward), .. }) = &self.runs[run].step else { return Ok(()) };
        let (who, toward, speed) = (self.runs[run].actor, **toward, self.speeds(run).1);
        if speed > 0.0 {
            let here = self.position(Id::Being(who))?;
            self.set_off(run, here, toward, speed, 0.0)?;
        } else if self.runs[run].aim.take().is_some() {
            self.stop(who);
        }
        Ok(())
    }

    #[inline(always)]
    fn set_off(
        &mut self,
        run: RunId,
        here: Position,
        to: Position,
        speed: f64,
        within: f64,
    ) -> Result<Option<f64>> {
        let (who, length) = (self.runs[run].actor, between(here.point(), to.point()));
        if length > 0.0 {
            self.beings[who].heading = ((to.x - here.x) / length, (to.y - here.y) / length);
        }
        self.runs[run].aim = Some(to);
        if !self.reports.is_empty() {
            self.reports.remove(&who);
        }
        self.go(who, here, to, speed, within)
    }

    /// Aims at where the target is now, and says when to look again.
    pub(crate) fn steer(&mut self, run: RunId) -> Result<Progress> {
        let (who, (within, margin, seconds), (own_speed, speed)) =
            (self.runs[run].actor, self.terms(run), self.speeds(run));
        let target @ (to, id) = self.target(run)?;
        let (here, can_move) = (self.position(Id::Being(who))?, matches!(id, Some(Id::Being(_))));
        let (asked, within) = (within, self.standing_off(within, target));
        let (gap, has_walls) = (here.distance(to) - (within - margin), self.walls().is_some());
        let has_spot = has_walls && self.runs[run].has_spot;
        if has_spot && self.runs[run].aim == Some(to) {
            return Ok(Progress::Complete);
        }
        if gap <= NEAR_ENOUGH && self.is_at(run, here, target)? {
            // One that is to handle something has to stay in reach of it.
            let at_most = if asked <= self.rules.reach / 2.0 { FARTHEST_SPOT } else { within };
            if has_walls
                && !has_spot
                && seconds.is_none()
                && margin == 0.0
                && speed > 0.0
                && let Some(tick) =
                    self.step_aside(run, here.point(), Goal { at: to, within, at_most }, speed)
            {
                self.set_timer(Owner::Run(run), tick);
                return Ok(Progress::Waiting);
            }
            return Ok(Progress::Complete);
        }
        let (aim, mut deadline) = (self.runs[run].aim, self.runs[run].deadline);
        if own_speed <= 0.0 || deadline.is_some_and(|it| self.now() >= it) {
            return self.blocked(run);
        }
        if speed <= 0.0 {
            // An effect holds it where it is, and it goes on when that ends.
            self.stop(who);
            let it = &mut self.runs[run];
            (it.aim, it.timer) = (None, Timer::default());
            deadline.into_iter().for_each(|it| self.set_timer(Owner::Run(run), it));
            return Ok(Progress::Waiting);
        }
        if can_move && deadline.is_none() {
            deadline = Some(self.after(SHORTEST_CHASE.max(4.0 * gap / speed)));
            self.runs[run].deadline = deadline;
        }
        // To catch a target that is on the move, it aims right at it, and in the end each tick.
        let is_chasing = aim.is_some_and(|it| it != to) && seconds.is_none();
        let (closer, mut next) =
            (if is_chasing { within } else { margin }, deadline.unwrap_or(i64::MAX));
        if has_walls {
            let goal = Goal { at: to, within: (within - closer).max(0.0), at_most: within };
            match self.walk(run, here.point(), goal, speed) {
                Walking::Until(tick) => next = tick.min(self.runs[run].deadline.unwrap_or(tick)),
                Walking::Arrived => return Ok(Progress::Complete),
                Walking::Blocked => return self.cut_off(run, id),
            }
        // A game that is on its way there would pay for finding a path again.
        } else if !(self.is_hosted() && aim == Some(to))
            && let Some(seconds) = self.set_off(run, here, to, speed, (within - closer).max(0.0))?
        {
            next = next.min(self.after(seconds));
        }
        if can_move {
            let soonest = if is_chasing && !self.is_hosted() { 0.0 } else { LOOK_AGAIN.0 };
            next = next.min(self.after((gap / speed / 2.0).min(LOOK_AGAIN.1).max(soonest)));
        }
        if next < i64::MAX && self.is_running(run) {
            self.set_timer(Owner::Run(run), next);
        }
        Ok(Progress::Waiting)
    }

    /// The game says so. It knows best how near is near, unless the target has moved since.
    pub(crate) fn arrived(&mut self, run: RunId) -> Result<Progress> {
        if Some(self.target(run)?.0) == self.runs[run].aim {
            Ok(Progress::Complete)
        } else {
            self.steer(run)
        }
    }

    pub(crate) fn blocked(&mut self, run: RunId) -> Result<Progress> {
        let name = match &self.runs[run].step {
            Step::Go(step) if step.seconds.is_none() => self.place_name(&step.to),
            _ => return Ok(Progress::Complete),
        };
        Err(self.unreachable(name))
    }

    /// The map has no way. A timed step just ends, unless it is one of `follow`'s.
    fn cut_off(&mut self, run: RunId, target: Option<Id>) -> Result<Progress> {
        match (&self.runs[run].step, target) {
            (Step::Go(step), Some(_)) if self.runs[run].repeats => {
                Err(self.unreachable(self.place_name(&step.to)))
            }
            _ => self.blocked(run),
        }
    }

    fn unreachable(&mut self, name: Option<SmolStr>) -> Stop {
        let what = name.map_or("that position".into(), |it| self.quote(it));
        refused("unreachable", format!("You couldn't reach {what}."))
    }

    /// Compares the body with what the run asked of it. An event only says when to look.
    #[inline]
    pub(crate) fn check(&mut self, run: RunId, has_finished: bool) -> Result<Progress> {
        let (it, now) = (&self.runs[run], self.now());
        let (who, stance) = (it.actor, self.stance(it.actor, it.layer)?);
        let (since, is_in_it) =
            (now.wrapping_sub(stance.elapsed as i64), Some(stance.state) == it.state());
        let Some(entered) = it.entered else {
            if stance.goal == it.state() {
                return Ok(Progress::Waiting);
            }
            if !is_in_it || since < it.asked {
                return Ok(Progress::Interrupted);
            }
            self.enter(run, stance);
            return self.start(run);
        };
        if is_in_it && since == entered {
            return Ok(Progress::Waiting);
        }
        if !(has_finished || it.ends.is_some_and(|it| now >= it)) {
            return Ok(Progress::Interrupted);
        }
        let (Step::Go(_), deadline) = (&it.step, it.deadline) else {
            return Ok(Progress::Complete);
        };
        // A gait with a length of its own has run out on the way.
        self.stop(who);
        self.propose(run)?;
        self.runs[run].deadline = deadline;
        if self.runs[run].entered.is_none() { Ok(Progress::Waiting) } else { self.start(run) }
    }

    /// Follows a reload, which may have changed the state's length, speed or layer.
    pub(crate) fn on_reload(&mut self, run: RunId) {
        let it = &self.runs[run];
        let (who, had_end) = (it.actor, it.ends.is_some());
        if !(self.is_running(run)
            && self.has_body(who)
            && (it.layer > 0 || self.beings[who].run == Some(run)))
        {
            return;
        }
        if it.layer > 0 && it.state.is_some() {
            match it.state().and_then(|it| self.vessel(who).state(it)).map(|it| it.layer) {
                Some(layer @ 1..) => self.runs[run].layer = layer,
                _ => return self.drive(run, Ok(Progress::Interrupted), "reloaded"),
            }
        }
        let it = &self.runs[run];
        let Ok(stance) = self.stance(who, it.layer) else { return };
        if Some(stance.state) != it.state() || it.entered.is_none() {
            return;
        }
        self.enter(run, stance);
        if let Step::Go(_) = self.runs[run].step {
            self.runs[run].aim = None;
            self.on_run_timer(run);
        } else if had_end && stance.remaining.is_none() {
            self.drive(run, Ok(Progress::Complete), "");
        }
    }

    /// An effect that changes the being's speed has begun, grown or ended.
    pub(crate) fn on_speed(&mut self, who: Who) {
        let is_under_way =
            |&it: &RunId| self.runs[it].state.is_some() && self.runs[it].entered.is_some();
        let Some(run) = self.beings[who].run.filter(is_under_way) else { return };
        let it = &mut self.runs[run];
        let Step::Go(step) = &it.step else {
            let progress = self.dash(run).map(|()| Progress::Waiting);
            return self.drive(run, progress, "");
        };
        // The time that a chase is given goes by the speed.
        (it.aim, it.deadline) = (None, it.deadline.filter(|_| step.seconds.is_some()));
        self.on_run_timer(run);
    }
}

impl Scene {
    pub(crate) fn place_name(&self, place: &Place) -> Option<SmolStr> {
        match place {
            Place::Position(_) => None,
            Place::Id(id) => Some(self.name(*id).clone()),
            Place::Name(name) => Some(name.clone()),
        }
    }
}
