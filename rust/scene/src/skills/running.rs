//! Takes an accepted run from step to step, and to its one end.

use enliven_core::{Outcome as Answer, Verdict};
use serde::Deserialize;
use smallvec::SmallVec;
use smol_str::SmolStr;

use crate::events::{Called, Content, Particulars};
use crate::host::{Engine, Host, Refusal, Request, Result};
use crate::records::{Do, Id, Last, Life, Mind, Outcome, RunId, Step, Timer, Who, Why, concern};
use crate::scene::Scene;
use crate::skills::stepping::Progress;
use crate::timers::Owner;
use crate::value::{Json, Value};

const MOST_STEPS_IN_A_TICK: usize = 16;
const REPLACED: Refusal = Refusal::fixed("replaced", "Another skill took over.");

/// What a stage of a function skill has come to. With no steps, it is done.
#[derive(Deserialize)]
struct Performed(Vec<Step>, Option<Json>, bool);

impl Scene {
    #[inline(always)]
    pub(crate) fn is_running(&self, run: RunId) -> bool {
        self.runs[run].life == Life::Running
    }

    /// Notes that a run mentions a being or a thing, and whether it can't do without it.
    #[inline]
    pub(crate) fn watch(&mut self, run: RunId, id: Id, is_needed: bool) {
        let it = &mut self.runs[run];
        match it.watched.iter_mut().find(|it| it.0 == id) {
            Some(known) => known.1 |= is_needed,
            None if it.life == Life::Ended => {}
            None => {
                it.watched.push((id, is_needed));
                self.watchers_mut(id).push(run);
            }
        }
    }

    #[inline(always)]
    pub(crate) fn watchers_mut(&mut self, id: Id) -> &mut thin_vec::ThinVec<RunId> {
        match id {
            Id::Being(who) => &mut self.beings[who].watchers,
            Id::Thing(thing) => &mut self.things[thing].watchers,
        }
    }

    #[inline]
    fn unwatch(&mut self, run: RunId) {
        while let Some((id, _)) = self.runs[run].watched.pop() {
            let watchers = self.watchers_mut(id);
            if let Some(place) = watchers.iter().rposition(|&it| it == run) {
                watchers.swap_remove(place);
            }
            if watchers.is_empty() {
                *watchers = Default::default();
            }
            if let (Id::Thing(thing), false) = (id, self.is_present(id)) {
                self.unwatched.push(thing);
            }
        }
    }

    /// Lets go of a run, with no event. Its record lasts until the work under way is over.
    #[inline]
    pub(crate) fn retire(&mut self, run: RunId) {
        let it = &mut self.runs[run];
        (it.life, it.timer) = (Life::Ended, Timer::default());
        let (who, number) = (it.actor, it.number);
        self.beings[who].runs.retain(|it| *it != run);
        if !self.queries.is_empty() {
            self.queries.remove(&number);
        }
        self.unwatch(run);
        self.ended.push(run);
    }

    /// The runs that can't do without a being or a thing, oldest first.
    fn dependants(&self, id: Id) -> SmallVec<[RunId; 4]> {
        let watchers = match id {
            Id::Being(who) => &self.beings[who].watchers,
            Id::Thing(thing) => &self.things[thing].watchers,
        };
        let needs_it =
            |&it: &RunId| !self.runs[it].is_staging && self.runs[it].watched.contains(&(id, true));
        let mut runs: SmallVec<_> = watchers.iter().copied().filter(needs_it).collect();
        runs.sort_unstable_by_key(|&it| self.runs[it].number);
        runs
    }

    #[inline(always)]
    pub(crate) fn set_steps(&mut self, run: RunId, mut steps: impl ExactSizeIterator<Item = Step>) {
        let run = &mut self.runs[run];
        run.step = steps.next().unwrap_or_default();
        if let more @ 1.. = steps.len() {
            run.later.reserve_exact(more);
            run.later.extend(steps);
        }
    }
}

impl<H: Host> Engine<H> {
    /// Has the skill work out its next steps. Returns its result instead, if it is done.
    #[inline]
    pub(crate) fn stage(&mut self, run: RunId) -> Result<Option<Value>> {
        let (skills, it) = (self.skills.lend(), &mut self.runs[run]);
        it.watched.iter_mut().for_each(|it| it.1 = false);
        it.is_staging = true;
        let recipe = &skills[usize::from(it.skill)].recipe;
        self.nesting += 1;
        let done = match recipe {
            Some(recipe) => self.follow_recipe(run, recipe),
            None => self.perform(run),
        };
        self.nesting -= 1;
        self.skills.take_back(skills);
        self.runs[run].is_staging = false;
        done
    }

    fn perform(&mut self, run: RunId) -> Result<Option<Value>> {
        self.unwatch(run);
        let it = &self.runs[run];
        let (being, number, stage) = (self.name_of(it.actor), it.number, it.stage);
        let handle = crate::table::Handle::index(run) as u32;
        let Performed(steps, result, is_endless) =
            self.ask(Request::Perform { being, run: handle, number, stage })?;
        self.runs[run].is_endless = is_endless;
        if steps.is_empty() {
            return Ok(Some(result.map_or(Value::None, Value::Json)));
        }
        self.set_steps(run, steps.into_iter());
        Ok(None)
    }

    /// Leaves out the steps that go where the being already is.
    #[inline]
    pub(crate) fn skip_to_work(&mut self, run: RunId) -> Result<()> {
        while matches!(self.runs[run].step, Step::Go(_)) && self.is_there(run)? {
            let it = &mut self.runs[run];
            it.step = if it.later.is_empty() { Step::idle() } else { it.later.remove(0) };
        }
        Ok(())
    }

    fn begin(&mut self, run: RunId) -> Result<Progress> {
        self.skip_to_work(run)?;
        if !self.runs[run].step.needs_body() {
            return self.begun(run, None);
        }
        let who = self.runs[run].actor;
        if self.is_layered(run) {
            self.give_up_body(run, false)?;
        } else if self.beings[who].queued.is_some_and(|it| it != run) {
            self.interrupt(run, REPLACED);
            return Ok(Progress::Waiting);
        }
        let verdict = self.propose(run)?;
        self.begun(run, Some(verdict))
    }

    /// Sets the current step going. `verdict` is the body's answer to it.
    #[inline]
    pub(crate) fn begun(&mut self, run: RunId, verdict: Option<Verdict>) -> Result<Progress> {
        let it = &self.runs[run];
        let (who, layer, skill) = (it.actor, it.layer, usize::from(it.skill));
        if let Some(verdict) = verdict {
            match layer {
                0 => self.take_body(run, verdict.outcome == Answer::Queued as u8),
                _ => self.take_layer(run),
            }
            if !self.skills[skill].sociable {
                self.part(who)?;
            }
            return if self.runs[run].entered.is_none() {
                Ok(Progress::Waiting)
            } else {
                self.start(run)
            };
        }
        if let Step::Finish = it.step {
            return if it.state.is_none() || it.ends.is_none() {
                Ok(Progress::Complete)
            } else {
                self.check(run, false)
            };
        }
        if layer > 0 {
            self.release(run, false)?;
            self.runs[run].layer = 0;
        }
        if self.beings[who].run == Some(run) {
            self.release(run, false)?;
            let stance = self.stance(who, 0)?;
            self.runs[run].parked = Some(stance.goal.unwrap_or(stance.state).0);
        }
        match self.runs[run].step {
            Step::Wait(seconds) => self.set_timer_after(Owner::Run(run), seconds),
            _ => self.consult(run)?,
        }
        Ok(Progress::Waiting)
    }

    /// Has the host search its being's memories, if that is its step.
    pub(crate) fn consult(&mut self, run: RunId) -> Result<()> {
        let it = &self.runs[run];
        let Step::Consult { reflect, words } = it.step.clone() else { return Ok(()) };
        let (who, number, being) = (it.actor, it.number, &self.beings[it.actor]);
        // A player's being acts for nobody, and recalls the player that it last dealt with.
        let player = it.player().or(being.focus.filter(|_| being.is_marked));
        if player != it.player() {
            concern(&mut self.runs[run].rarities_mut().concerns, player);
        }
        let concerns = self.runs[run]
            .concerns()
            .iter()
            .filter(|&&it| it != who)
            .map(|&it| self.name_of(it))
            .collect();
        let (being, player) =
            (self.name_of(who), player.map(|it| self.name_of(it)).unwrap_or_default());
        self.queries.insert(number, run);
        self.ask(Request::Consult { number, being, player, concerns, reflect, words })
    }

    /// What the body's lock protects, such as a swing, runs on until the lock opens.
    #[inline]
    fn take_body(&mut self, run: RunId, is_queued: bool) {
        let who = self.runs[run].actor;
        if let Some(queued) = self.beings[who].queued.filter(|&it| it != run) {
            self.interrupt(queued, REPLACED);
        }
        if let Some(holder) = self.beings[who].run.filter(|&it| it != run) {
            if is_queued && self.runs[holder].state.is_some() && self.runs[holder].entered.is_some()
            {
                self.beings[who].queued = self.is_running(run).then_some(run);
                return;
            }
            self.interrupt(holder, REPLACED);
        }
        if self.is_running(run) {
            self.beings[who].run = Some(run);
        }
    }

    /// A run in a layer replaces only one in the same layer.
    fn take_layer(&mut self, run: RunId) {
        for other in self.beings[self.runs[run].actor].runs.clone() {
            if other != run && self.runs[other].layer == self.runs[run].layer {
                self.interrupt(other, REPLACED);
            }
        }
    }

    #[inline]
    fn give_up_body(&mut self, run: RunId, is_cut_short: bool) -> Result<()> {
        let who = self.runs[run].actor;
        let being = &self.beings[who];
        if being.run != Some(run) && being.queued != Some(run) {
            return Ok(());
        }
        let released = self.release(run, is_cut_short);
        let being = &mut self.beings[who];
        let queued = being.queued.take();
        if being.run == Some(run) {
            being.run = queued;
            self.stop(who);
        }
        released
    }

    /// Takes the run as far as it goes at this tick. `cause` is that of the body's last change.
    pub(crate) fn drive(&mut self, run: RunId, progress: Result<Progress>, cause: &'static str) {
        let (who, skill) = (self.runs[run].actor, self.runs[run].skill);
        match progress.and_then(|it| self.go_on(run, it)) {
            Ok(Progress::Interrupted) if cause == "precondition" => {
                let state = self.quote(self.state_name(self.runs[run].state()));
                let message = format!("The body can no longer enter {state}.");
                self.end(run, Outcome::Failed(Refusal::new(cause, message)));
            }
            Ok(Progress::Interrupted) => {
                let state = self.stance(who, self.runs[run].layer).ok().map(|it| it.state);
                let state = self.quote(self.state_name(state));
                let reason = if cause.is_empty() { "overruled" } else { cause };
                self.interrupt(
                    run,
                    Refusal::new(reason, format!("The body went into {state} instead.")),
                );
            }
            Ok(_) => {}
            Err(stop) => {
                let refusal = self.refusal(stop, who, skill);
                self.end(run, Outcome::Failed(refusal));
            }
        }
    }

    #[inline(always)]
    fn go_on(&mut self, run: RunId, mut progress: Progress) -> Result<Progress> {
        for count in 1..=MOST_STEPS_IN_A_TICK + 1 {
            if progress != Progress::Complete || !self.is_running(run) {
                break;
            }
            if let Some(result) = self.next_step(run)? {
                self.end(run, Outcome::Done(result));
                return Ok(Progress::Waiting);
            }
            if count == MOST_STEPS_IN_A_TICK {
                let it = &mut self.runs[run];
                it.later.insert(0, std::mem::replace(&mut it.step, Step::Wait(0.0)));
            }
            if self.is_running(run) {
                progress = self.begin(run)?;
            }
        }
        Ok(progress)
    }

    #[inline(always)]
    fn next_step(&mut self, run: RunId) -> Result<Option<Value>> {
        let it = &mut self.runs[run];
        let (step, who) = (std::mem::take(&mut it.step), it.actor);
        it.timer = Timer::default();
        if let Step::Do(Do { seconds: None, until: None, .. }) = step {
            it.parked = it.state.take();
        }
        if it.aim.take().is_some() {
            self.stop(who);
        }
        let it = &mut self.runs[run];
        if !it.later.is_empty() {
            it.step = it.later.remove(0);
            return Ok(None);
        }
        it.stage = it.stage.saturating_add(1);
        let was_endless = it.is_endless;
        let done = self.stage(run);
        // A table has no idle timer while it waits for a skill's end, which now won't come.
        let being = &self.beings[who];
        if !was_endless
            && self.runs[run].is_endless
            && matches!(being.mind, Mind::Table(_))
            && being.idle.order == 0
        {
            let idle = self.rules.idle;
            self.set_timer_after(Owner::Idle(who), idle);
        }
        done
    }

    #[inline]
    pub(crate) fn interrupt(&mut self, run: RunId, why: Refusal) {
        self.runs[run].state = None;
        self.end(run, Outcome::Interrupted(why));
    }

    pub(crate) fn end(&mut self, run: RunId, outcome: Outcome) {
        if !self.is_running(run) {
            return;
        }
        let it = &self.runs[run];
        let (who, skill, number, player, concerns) =
            (it.actor, it.skill, it.number, it.player(), it.all_concerns());
        let other = it
            .watched
            .iter()
            .find_map(|it| if let Id::Being(who) = it.0 { Some(who) } else { None });
        let is_hosted = self.beings[who].mind == Mind::Controller
            || self.skills[usize::from(skill)].recipe.is_none()
            || matches!(it.step, Step::Consult { .. });
        let called = Called {
            skill,
            number,
            arguments: it.arguments.iter().map(|it| self.named(it)).collect(),
        };
        let particulars = it.rarities.as_ref().map(|it| {
            let (call_id, given, concerns) =
                (it.call_id.clone(), it.given.clone(), self.names_of(&concerns));
            Box::new(Particulars { call_id, given, label: SmolStr::default(), concerns })
        });
        // One that has the body may have fallen back on a layer's state.
        let has_body = [self.beings[who].run, self.beings[who].queued].contains(&Some(run));
        let (is_cut_short, is_layered) =
            (matches!(outcome, Outcome::Failed(_)), it.layer > 0 && !has_body);
        self.retire(run);
        let released = if is_layered {
            self.release(run, is_cut_short)
        } else {
            self.give_up_body(run, is_cut_short)
        };
        self.guard(released, "a skill's end");
        self.emit(who, other, Content::Call(called, outcome.clone()), particulars);
        if is_hosted {
            let (being, ending, result) =
                (self.name_of(who), outcome.name(), outcome.result().json());
            let concerns = self.names_of(&concerns);
            self.tell(Request::Ended { being, number, skill, ending, result, concerns });
        }
        // Whoever replaced it knows.
        if !matches!(&outcome, Outcome::Failed(it) | Outcome::Interrupted(it) if it.reason == "replaced")
        {
            self.set_last(
                who,
                skill,
                Last { outcome, label: SmolStr::default(), player, concerns },
            );
            self.prompt(who, Why::SkillEnded);
        }
    }

    /// Fails the runs that need what has gone or been taken, but for those of the `spared`.
    pub(crate) fn lose(&mut self, id: Id, is_taken: bool, spared: Option<Who>) {
        for run in self.dependants(id) {
            if Some(self.runs[run].actor) != spared && self.is_running(run) {
                let name = self.quote(self.name(id).clone());
                let refusal = match is_taken {
                    true => Refusal::new("taken", format!("Someone else has taken {name}.")),
                    false => Refusal::new("gone", format!("{name} is gone.")),
                };
                self.end(run, Outcome::Failed(refusal));
            }
        }
    }

    /// The base has entered a state, or dropped its goal.
    #[inline]
    pub(crate) fn on_body(&mut self, who: Who, cause: &'static str) {
        let (holder, has_queued) = (self.beings[who].run, self.beings[who].queued.is_some());
        self.compare(holder, if has_queued && cause == "proposal" { "replaced" } else { cause });
        if let Some(queued) = self.beings[who].queued
            && let Ok(stance) = self.stance(who, 0)
            && stance.goal != self.runs[queued].state()
        {
            match self.beings[who].run.filter(|_| Some(stance.state) == self.runs[queued].state()) {
                Some(holder) => self.interrupt(holder, REPLACED),
                None => self.drive(queued, Ok(Progress::Interrupted), cause),
            }
        }
        if self.beings[who].run != holder {
            self.compare(self.beings[who].run, cause);
        }
    }

    /// A layer has entered a state, or dropped its goal.
    pub(crate) fn on_layer(&mut self, who: Who, layer: u8, cause: &'static str) {
        let own = self.beings[who].runs.iter().copied().find(|&it| self.runs[it].layer == layer);
        self.compare(own, cause);
    }

    #[inline]
    fn compare(&mut self, run: Option<RunId>, cause: &'static str) {
        let Some(run) = run else { return };
        let it = &self.runs[run];
        if it.state.is_some() {
            let has_finished =
                cause == "finished" || cause == "reflex" && self.has_slept_enough(run);
            let progress = self.check(run, has_finished);
            if !matches!(progress, Ok(Progress::Waiting)) {
                self.drive(run, progress, cause);
            }
        } else if cause != "finished"
            && let Ok(stance) = self.stance(it.actor, it.layer)
            && it.parked != Some(stance.state.0)
            && it.parked != stance.goal.map(|it| it.0)
        {
            self.drive(run, Ok(Progress::Interrupted), cause);
        }
    }

    pub(crate) fn on_cue(&mut self, who: Who, state: u16, cue: u16, tick: i64) {
        let cue = self.world.catalog().cue_names().get(usize::from(cue)).map(String::as_str);
        let waits_for_it = |&run: &RunId| {
            let it = &self.runs[run];
            (it.layer > 0 || self.beings[who].run == Some(run))
                && it.entered.is_some_and(|entered| tick > entered)
                && it.state == Some(state)
                && matches!(&it.step, Step::Do(Do { until: Some(until), .. }) if Some(until.as_str()) == cue)
        };
        if let Some(run) = self.beings[who].runs.iter().copied().find(waits_for_it) {
            self.drive(run, Ok(Progress::Complete), "");
        }
    }

    #[inline]
    pub(crate) fn on_run_timer(&mut self, run: RunId) {
        let progress = if let Step::Go(_) = self.runs[run].step {
            self.steer(run)
        } else if self.is_holding_sleep(run) {
            self.prolong_sleep(run).map(|()| Progress::Waiting)
        } else {
            Ok(Progress::Complete)
        };
        self.drive(run, progress, "");
    }

    /// The game has put a being or a thing somewhere else.
    pub(crate) fn on_moved(&mut self, id: Id) {
        let mut runs = self.dependants(id);
        if let Id::Being(who) = id {
            runs.extend(self.beings[who].runs.iter().copied());
        }
        runs.sort_unstable_by_key(|&it| self.runs[it].number);
        runs.dedup();
        for run in runs {
            // On a map, a being that the game moves at each tick is chased like one that walks.
            let keeps_route =
                self.walls().is_some() && matches!(id, Id::Being(it) if it != self.runs[run].actor);
            let it = &mut self.runs[run];
            if it.life == Life::Running && matches!(it.step, Step::Go(_)) && it.entered.is_some() {
                if keeps_route && it.has_spot {
                    continue;
                }
                it.aim = it.aim.filter(|_| keeps_route);
                self.on_run_timer(run);
            }
        }
    }

    pub(crate) fn on_report(&mut self, who: Who, has_arrived: bool) {
        let is_going =
            |&it: &RunId| matches!(self.runs[it].step, Step::Go(_)) && self.runs[it].aim.is_some();
        match self.beings[who].run.filter(is_going) {
            Some(run) => {
                let progress = if has_arrived { self.arrived(run) } else { self.blocked(run) };
                self.drive(run, progress, "");
            }
            // A dash is over, so a restore mustn't resume it.
            None => self.stop(who),
        }
    }

    /// Each run that waits for a search of memory, by its number, with its being.
    pub fn queries(&self) -> Vec<(u64, SmolStr)> {
        self.queries
            .iter()
            .map(|(&number, &run)| (number, self.name_of(self.runs[run].actor)))
            .collect()
    }

    pub fn ask_again(&mut self, number: u64) -> Result<()> {
        self.queries.get(&number).copied().map_or(Ok(()), |run| self.consult(run))
    }

    /// Gives a run what its search has found, with the players that this concerns. An insight
    /// that the host hasn't stored says whom it is `about`.
    pub fn answer_query(
        &mut self,
        number: u64,
        answer: Result<Value>,
        players: &[SmolStr],
        about: Option<&str>,
    ) {
        let Some(run) = self.queries.remove(&number) else { return };
        let players: Vec<_> = players.iter().map(|it| self.intern(it)).collect();
        if let (Some(about), Ok(Value::Text(insight))) = (about, &answer) {
            let (who, about) = (self.runs[run].actor, self.intern(about));
            self.conclude(who, about, insight);
        }
        let rarities = self.runs[run].rarities_mut();
        concern(&mut rarities.concerns, players);
        let progress = answer.map(|it| rarities.result = it).map(|()| Progress::Complete);
        self.drive(run, progress, "");
    }
}
