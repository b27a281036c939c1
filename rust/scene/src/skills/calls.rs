//! Accepts or refuses a call.

use enliven_core::{Outcome as Answer, StateId, Verdict};
use smallvec::SmallVec;
use smol_str::SmolStr;

use crate::events::{Called, Content, Particulars, write_arguments};
use crate::host::{Engine, Host, Refusal, Result, Stop, refused};
use crate::program::recipe::{Parameter, Skill};
use crate::records::{
    Concerns, Last, Life, Mind, NO_SKILL, Outcome, Run, RunId, RunRarities, Step, Who, concern,
};
use crate::scene::Scene;
use crate::timers::Owner;
use crate::value::{Json, Value};

const MOST_RUNS: usize = 8;
const MOST_NESTED: u32 = 16;

/// A value for each of a skill's parameters, in order.
pub type Values = SmallVec<[Value; 2]>;

#[derive(Default)]
pub struct Call {
    /// Its place among the scene's skills, or [`NO_SKILL`].
    pub skill: u16,
    /// What was asked for, if there is no such skill.
    pub label: SmolStr,
    /// The host has found the skill's name or its arguments to be wrong.
    pub refusal: Option<Refusal>,
    pub arguments: Values,
    /// The arguments, if the host has parsed them.
    pub given: Option<Json>,
    /// The `durationSec` that was asked for, which the tool result repeats.
    pub seconds: Option<f64>,
    pub call_id: Value,
    /// For whom it is made, which may be nobody. By default it is the player last dealt with.
    pub player: Option<Option<Who>>,
    /// A machine's author wrote it, so a refusal is an event.
    pub is_scripted: bool,
    pub concerns: Concerns,
}

/// What a caller is told.
#[derive(Debug, Default)]
pub struct ToolResult {
    /// The state that the skill is heading for or, if it was refused, that the being is in.
    pub state: Option<StateId>,
    pub refusal: Option<Refusal>,
    pub seconds: Option<f64>,
    pub is_queued: bool,
    pub via: Vec<SmolStr>,
    /// What a skill gave that was done at once.
    pub result: Value,
}

impl Parameter {
    /// Whether the value is good as it stands. If not, only the host can tell.
    #[inline]
    pub fn takes(&self, value: &Value) -> bool {
        match value {
            Value::None => !self.required,
            Value::Bool(_) => self.boolean || self.data,
            Value::Number(it) => {
                self.data || self.number.is_some_and(|(low, high)| (low..=high).contains(it))
            }
            Value::Position(it) => self.position && it.coordinates().all(|it| it.abs() <= 1e6),
            Value::Being(_) | Value::Thing(_) => self.text.is_some_and(|most| most >= 100),
            Value::Text(text) if self.data => text.len() <= 100,
            Value::Text(text) => {
                let is_odd = |it: char| it.is_whitespace() || it.is_control();
                let is_tidy =
                    !(text.is_empty() || text.starts_with(is_odd) || text.ends_with(is_odd));
                let may_be_json = self.position && text.starts_with(['[', '{']);
                self.choices.iter().any(|it| it.0 == *text)
                    || self.text.is_some_and(|most| is_tidy && !may_be_json && text.len() <= most)
            }
            Value::Json(_) => false,
        }
    }
}

impl Skill {
    /// The values in the order of its parameters, if they are all good as they stand.
    #[inline]
    pub fn arranged<'a>(
        &self,
        given: impl IntoIterator<Item = (&'a str, Value)>,
    ) -> Option<Values> {
        let mut values = Values::from_elem(Value::None, self.parameters.len());
        for (name, value) in given {
            values[self.parameters.iter().position(|it| it.name == name)?] = value;
        }
        let are_good = self.parameters.iter().zip(&values).all(|(it, value)| it.takes(value));
        (are_good && !self.host_parses).then_some(values)
    }
}

impl Scene {
    pub fn skills(&self) -> &[Skill] {
        &self.skills
    }

    /// A run's arguments as they were given.
    pub(crate) fn given(&self, run: &Run) -> Json {
        run.rarities.as_ref().and_then(|it| it.given.clone()).unwrap_or_else(|| {
            let (mut out, skill) = (String::new(), &self.skills[usize::from(run.skill)]);
            write_arguments(&mut out, skill, run.arguments.iter().map(|it| self.named(it)));
            Json::trusted(&out)
        })
    }

    /// The entries of a tool result, in order.
    pub fn entries(&self, it: &ToolResult) -> SmallVec<[(&'static str, Value); 4]> {
        let state = it.state.map_or(Value::None, |it| Value::Text(self.state_name(Some(it))));
        let mut entries = smallvec::smallvec![
            ("accepted", Value::Bool(it.refusal.is_none())),
            ("finalState", state)
        ];
        let mut add =
            |key, value: Option<Value>| SmallVec::extend(&mut entries, value.map(|it| (key, it)));
        add("reason", it.refusal.as_ref().map(|it| Value::Text(it.reason.clone())));
        add("message", it.refusal.as_ref().map(|it| Value::Text(it.message.clone())));
        add("durationSec", it.seconds.map(|it| Value::Json(Json::trusted(&it.to_string()))));
        add("queued", it.is_queued.then_some(Value::Bool(true)));
        add("via", (!it.via.is_empty()).then(|| Value::texts(it.via.iter().map(SmolStr::as_str))));
        add("result", (!it.result.is_none()).then(|| it.result.clone()));
        entries
    }

    pub(crate) fn skill_name(&self, skill: u16, label: &SmolStr) -> SmolStr {
        self.skills.get(usize::from(skill)).map_or(label, |it| &it.name).clone()
    }

    #[inline]
    pub(crate) fn set_last(&mut self, who: Who, skill: u16, last: Last) {
        let is_plain = matches!(last.outcome, Outcome::Done(Value::None))
            && last.player.is_none()
            && last.concerns.is_empty();
        let being = &mut self.beings[who];
        (being.last_skill, being.last) = (Some(skill), (!is_plain).then(|| Box::new(last)));
    }
}

/// How a call begins.
enum Start {
    Done(Value),
    /// With the body's answer, if it was asked.
    Steps(Option<Verdict>),
    /// A recipe has had an effect before it came to grief, so it is too late to refuse it.
    Failed(Refusal),
}

impl<H: Host> Engine<H> {
    /// A refusal leaves all as it was, the skill under way included.
    pub fn call(&mut self, who: Who, mut call: Call) -> ToolResult {
        self.tidy();
        let being = &self.beings[who];
        let player = call.player.unwrap_or(being.focus.filter(|_| !being.is_marked));
        let mut concerns = Concerns::new();
        let named = self.if_player(who).into_iter().chain(call.player.flatten());
        concern(&mut concerns, named.chain(call.concerns.iter().copied()));
        call.concerns = concerns;

        let (run, mut result) = match self.open(who, &mut call, player) {
            Ok(run) => (run, ToolResult::default()),
            Err(stop) => {
                let refusal = self.refusal(stop, who, call.skill);
                return self.refuse(who, call, player, None, refusal);
            }
        };
        result.state = self.state(who).map(|it| StateId(it.id));
        let start = match self.accept(run, &mut result) {
            Ok(start) => start,
            Err(stop) => match (self.refusal(stop, who, call.skill), self.runs[run].has_acted) {
                (refusal, true) => Start::Failed(refusal),
                (refusal, false) => return self.refuse(who, call, player, Some(run), refusal),
            },
        };
        result.seconds = call.seconds.map(|it| self.true_length(run, it));
        self.runs[run].life = Life::Running;
        self.beings[who].runs.push(run);
        if self.runs[run].is_endless && self.beings[who].mind != Mind::None {
            let idle = self.rules.idle;
            self.set_timer_after(Owner::Idle(who), idle);
        }
        match start {
            Start::Steps(verdict) => {
                let progress = self.begun(run, verdict);
                self.drive(run, progress, "");
            }
            Start::Failed(refusal) => self.end(run, Outcome::Failed(refusal)),
            Start::Done(value) => {
                result.result = value.clone();
                self.end(run, Outcome::Done(value));
            }
        }
        if self.collects_calls() {
            let concerns = self.runs[run].all_concerns();
            self.note_call(who, &call, Some(run), &result, player, &concerns);
        }
        result
    }

    /// Makes the checks that need no run, and then the run.
    #[inline(always)]
    fn open(&mut self, who: Who, call: &mut Call, player: Option<Who>) -> Result<RunId> {
        let Some(is_final) = self.state(who).map(|it| it.is_final) else {
            let name = self.quote(self.name_of(who));
            return Err(refused("unknown_being", format!("There is no being {name}.")));
        };
        let skill = self.skills.get(usize::from(call.skill));
        if let Some(skill) =
            skill.filter(|_| self.vessel(who).offered.get(usize::from(call.skill)) != Some(&true))
        {
            return Err(refused(
                "unavailable",
                format!("This body can't {}, so do something else.", skill.name),
            ));
        }
        let is_own = match (call.refusal.take(), skill) {
            (Some(refusal), _) => return Err(refusal.into()),
            (None, None) => return Err(refused("unknown_skill", "There is no such skill.")),
            (None, Some(skill)) => skill.is_own,
        };
        if self.nesting >= MOST_NESTED {
            return Err(refused("busy", "Too many skills are calling one another."));
        }
        if is_final {
            let state = self.quote(self.state(who).map(|it| it.name.clone()).unwrap_or_default());
            return Err(refused(
                "not_allowed",
                format!("Nothing can be done in the state {state}."),
            ));
        }
        if is_own {
            self.check_choices(who, call)?;
        }
        self.calls += 1;
        let is_plain = call.call_id.is_none()
            && player.is_none()
            && call.concerns.is_empty()
            && call.given.is_none();
        let rarities = (!is_plain || call.is_scripted).then(|| {
            Box::new(RunRarities {
                call_id: call.call_id.clone(),
                player,
                concerns: call.concerns.clone(),
                is_scripted: call.is_scripted,
                given: call.given.take(),
                ..RunRarities::default()
            })
        });
        let (number, began, arguments) =
            (self.calls, self.now(), std::mem::take(&mut call.arguments));
        let ids: SmallVec<[_; 4]> = arguments.iter().filter_map(Value::id).collect();
        let (skill, life) = (call.skill, Life::Called);
        let is_by_table = self.table_caller.take() == Some(who);
        let run = self.runs.insert(Run {
            actor: who,
            skill,
            number,
            began,
            arguments,
            rarities,
            life,
            is_by_table,
            ..Run::default()
        });
        ids.into_iter().for_each(|id| self.watch(run, id, false));
        Ok(run)
    }

    /// A built-in needs no such check: its step is refused or, as in `rest`, falls back.
    fn check_choices(&mut self, who: Who, call: &Call) -> Result<()> {
        let parameters =
            self.skills[usize::from(call.skill)].parameters.iter().zip(&call.arguments);
        let chosen = parameters.flat_map(|(it, value)| {
            it.choices.iter().filter(|it| matches!(value, Value::Text(text) if *text == it.0))
        });
        match chosen.filter_map(|it| it.1.clone()).find(|role| !self.vessel(who).has(role)) {
            Some(role) => Err(self.no_state_for(&role)),
            None => Ok(()),
        }
    }

    /// Runs the first stage, and proposes the first step.
    #[inline(always)]
    fn accept(&mut self, run: RunId, result: &mut ToolResult) -> Result<Start> {
        if let Some(value) = self.stage(run)? {
            return Ok(Start::Done(value));
        }
        self.skip_to_work(run)?;
        let (who, mut last) = (self.runs[run].actor, None);
        for place in 0..=self.runs[run].later.len() {
            let is_alone = place == 0 && self.runs[run].later.is_empty();
            if !is_alone && self.runs[run].steps().nth(place).is_some_and(Step::needs_body) {
                let first = self.states_for(run, place)?[0];
                last = Some((place, StateId(self.vessel(who).states[usize::from(first)].id)));
            }
        }
        let needs_body = self.runs[run].step.needs_body();
        if self.beings[who].runs.len() >= MOST_RUNS && (!needs_body || self.is_layered(run)) {
            return Err(refused("busy", "You have too much on your mind, so wait a moment."));
        }
        if !needs_body {
            result.state = last.map(|it| it.1).or(result.state);
            return Ok(Start::Steps(None));
        }
        let verdict = self.propose(run)?;
        result.state = Some(last.filter(|it| it.0 > 0).map_or(verdict.target(), |it| it.1));
        if verdict.outcome != Answer::Accepted as u8 {
            result.is_queued = verdict.outcome == Answer::Queued as u8;
            result.via = verdict.via(self.world.catalog()).into_iter().map(Into::into).collect();
        }
        Ok(Start::Steps(Some(verdict)))
    }

    /// A state's own length wins over the one that was asked for.
    fn true_length(&self, run: RunId, seconds: f64) -> f64 {
        let run = &self.runs[run];
        let ends = run.ends.filter(|_| matches!(run.step, Step::Do(_)) && run.later.is_empty());
        let left = ends.map(|it| (it - run.began) as f64 / self.rate());
        left.filter(|it| (it - seconds).abs() * self.rate() >= 1.0).unwrap_or(seconds)
    }

    /// What a mind is told of work that has stopped. A failure of the game's code is reported.
    #[cold]
    pub(crate) fn refusal(&mut self, stop: Stop, who: Who, skill: u16) -> Refusal {
        match stop {
            Stop::Refused(refusal) => *refusal,
            Stop::Failed(failure) => {
                let what = format!(
                    "\"{}\"'s \"{}\"",
                    self.beings[who].name,
                    self.skill_name(skill, &"".into())
                );
                let kind = self.report(failure, &what);
                Refusal::new("error", format!("The game's code raised {kind}."))
            }
        }
    }

    fn refuse(
        &mut self,
        who: Who,
        call: Call,
        player: Option<Who>,
        run: Option<RunId>,
        refusal: Refusal,
    ) -> ToolResult {
        let mut concerns = Concerns::from_iter(player);
        concern(
            &mut concerns,
            run.map_or(&call.concerns[..], |it| self.runs[it].concerns()).iter().copied(),
        );
        let (outcome, label) = (Outcome::Refused(refusal.clone()), call.label.clone());
        if call.is_scripted {
            let (call_id, concerns) = (call.call_id.clone(), self.names_of(&concerns));
            let call_id = match (call_id, run) {
                (Value::None, Some(run)) => {
                    Value::Text(format!("call-{}", self.runs[run].number).into())
                }
                (call_id, _) => call_id,
            };
            let called = Called { skill: call.skill, number: 0, arguments: Values::new() };
            let particulars = Particulars { call_id, given: None, label: label.clone(), concerns };
            self.emit(
                who,
                None,
                Content::Call(called, outcome.clone()),
                Some(Box::new(particulars)),
            );
        }
        let state = self.state(who).map(|it| StateId(it.id));
        let result = ToolResult { state, refusal: Some(refusal), ..ToolResult::default() };
        if self.collects_calls() {
            self.note_call(who, &call, run, &result, player, &concerns);
        }
        if self.beings[who].is_present {
            let skill =
                if usize::from(call.skill) < self.skills.len() { call.skill } else { NO_SKILL };
            self.set_last(who, skill, Last { outcome, label, player, concerns });
        }
        run.into_iter().for_each(|it| self.retire(it));
        result
    }

    fn note_call(
        &mut self,
        who: Who,
        call: &Call,
        run: Option<RunId>,
        result: &ToolResult,
        player: Option<Who>,
        concerns: &[Who],
    ) {
        let made = (
            self.name_of(who),
            self.beings[who].id,
            self.skill_name(call.skill, &call.label),
            run.map(|it| self.given(&self.runs[it])),
            Value::object(self.entries(result)).json(),
            player.map(|it| self.name_of(it)).unwrap_or_default(),
            self.names_of(concerns),
        );
        self.collect_call(who, made);
    }
}
