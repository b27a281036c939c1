//! Runs a stage of a recipe.

use enliven_core::StateId;
use smol_str::{SmolStr, StrExt};

use crate::host::{Engine, Host, Result, invalid, refused};
use crate::program::expression::Expression;
use crate::program::recipe::{Consumption, Skill, Sought, Step as Line, Verb};
use crate::records::{Do, Go, Id, Place, Roles, RunId, Step, ThingId, Who};
use crate::skills::movement::Steps;
use crate::talk::{self, Volume};
use crate::value::Value;

const LONGEST_TEXT: usize = 2000;

#[derive(PartialEq)]
enum Sort {
    Check,
    Effect,
    /// It becomes a step, together with those of its sort that come next.
    Timed,
    /// It waits for memory, in a stage of its own.
    Query,
    /// It takes stages of its own until it is over.
    Repeating,
}

impl Verb {
    #[inline(always)]
    fn sort(&self) -> Sort {
        match self {
            Self::Find { .. }
            | Self::Require { .. }
            | Self::Result(_)
            | Self::Trade { trial: true, .. } => Sort::Check,
            Self::Go { .. }
            | Self::Do { .. }
            | Self::Dash { .. }
            | Self::Finish
            | Self::Wait { .. } => Sort::Timed,
            Self::Recall { .. } | Self::Reflect { .. } => Sort::Query,
            Self::Wander { .. } | Self::Follow { .. } | Self::Flee { .. } | Self::Hold { .. } => {
                Sort::Repeating
            }
            _ => Sort::Effect,
        }
    }
}

impl Skill {
    /// A run's `next` and `repeats` during a stage, for a save that has only the stage's number.
    pub(crate) fn place_in(&self, stage: u32) -> (u16, bool) {
        let (recipe, mut stages) = (self.recipe.as_deref().unwrap_or_default(), 0);
        for (place, line) in recipe.iter().enumerate() {
            let is_last = match line.verb.sort() {
                Sort::Repeating => return (place as u16, true),
                Sort::Timed => recipe.get(place + 1).is_none_or(|it| it.verb.sort() != Sort::Timed),
                sort => sort == Sort::Query,
            };
            stages += u32::from(is_last);
            if stages > stage {
                return (place as u16 + 1, false);
            }
        }
        (recipe.len() as u16, false)
    }
}

impl<H: Host> Engine<H> {
    /// Gives the run its next steps. Returns its result instead, if it is done.
    pub(crate) fn follow_recipe(&mut self, run: RunId, recipe: &[Line]) -> Result<Option<Value>> {
        let mut result = self.runs[run]
            .rarities
            .as_mut()
            .map(|it| std::mem::take(&mut it.result))
            .unwrap_or_default();
        let mut steps = Steps::new();
        while let Some(line) = recipe.get(usize::from(self.runs[run].next)) {
            let (sort, repeats) = (line.verb.sort(), self.runs[run].repeats);
            if sort != Sort::Timed && !steps.is_empty() {
                break;
            }
            if repeats || line.when.as_ref().map_or(Ok(true), |it| self.holds(run, it))? {
                if sort == Sort::Repeating && !repeats {
                    self.runs[run].delay = self.now().wrapping_sub(self.runs[run].began) as u32;
                }
                self.carry_out(run, &line.verb, &mut steps, &mut result)?;
                self.runs[run].has_acted |= sort == Sort::Effect;
            }
            let it = &mut self.runs[run];
            if sort == Sort::Repeating {
                it.repeats = !steps.is_empty();
                if it.repeats {
                    break;
                }
                (it.anchor, it.is_endless) = (None, false);
            }
            it.next += 1;
            if sort == Sort::Query && !steps.is_empty() {
                break;
            }
        }
        if steps.is_empty() {
            return Ok(Some(result));
        }
        if !result.is_none() {
            self.runs[run].rarities_mut().result = result;
        }
        self.set_steps(run, steps.drain(..));
        Ok(None)
    }

    #[inline]
    fn holds(&mut self, run: RunId, condition: &Expression) -> Result<bool> {
        self.evaluate_for(run, |it| it.truth(condition))
    }

    #[inline(always)]
    fn value(&mut self, run: RunId, expression: &Expression) -> Result<Value> {
        match expression {
            Expression::None => Ok(Value::None),
            Expression::Number(it) => Ok(Value::Number(*it)),
            Expression::Text(it) => Ok(Value::Text(it.clone())),
            Expression::Argument(at) => {
                Ok(self.runs[run].arguments.get(usize::from(*at)).cloned().unwrap_or_default())
            }
            _ => self.work_out(run, expression),
        }
    }

    #[inline(never)]
    fn work_out(&mut self, run: RunId, expression: &Expression) -> Result<Value> {
        self.evaluate_for(run, |it| it.value(expression))
    }

    #[inline]
    fn number(&mut self, run: RunId, expression: &Expression) -> Result<Option<f64>> {
        match expression {
            Expression::None => return Ok(None),
            Expression::Number(it) => return Ok(Some(*it)),
            _ => {}
        }
        Ok(match self.value(run, expression)? {
            Value::Number(it) => Some(it),
            Value::Bool(it) => Some(it.into()),
            _ => None,
        })
    }

    /// A time or a distance.
    #[inline]
    fn amount(&mut self, run: RunId, expression: &Expression) -> Result<Option<f64>> {
        match self.number(run, expression)? {
            Some(it) if !(0.0..=30.0 * 86400.0).contains(&it) => Err(invalid(format!(
                "a step's times and distances must be from 0 to 30 days, not {it}"
            ))),
            amount => Ok(amount),
        }
    }

    #[inline]
    fn text(&mut self, run: RunId, expression: &Expression) -> Result<SmolStr> {
        match self.value(run, expression)? {
            Value::Text(text) => Ok(text),
            other => Ok(self.text_of(&other)),
        }
    }

    /// Text that others will read or keep.
    fn words_of(&mut self, run: RunId, expression: &Expression) -> Result<SmolStr> {
        match self.text(run, expression)? {
            text if text.is_empty() || text.len() > LONGEST_TEXT => Err(invalid(format!(
                "a step's text must have from 1 to {LONGEST_TEXT} bytes, not {}",
                text.len()
            ))),
            text => Ok(text),
        }
    }

    #[inline]
    fn roles(&mut self, run: RunId, roles: &[Expression]) -> Result<Roles> {
        if let [only] = roles {
            return self.text(run, only);
        }
        let mut all = smol_str::SmolStrBuilder::new();
        for (place, role) in roles.iter().enumerate() {
            all.push_str(if place > 0 { "\n" } else { "" });
            all.push_str(&self.text(run, role)?);
        }
        Ok(all.finish())
    }

    fn being(&mut self, run: RunId, expression: &Expression) -> Result<Who> {
        let what = self.value(run, expression)?;
        match self.entry(run, &what, false)? {
            Id::Being(who) => Ok(who),
            id => Err(self.refuse_about("wrong_target", self.name(id).clone(), "is not a being.")),
        }
    }

    fn thing(&mut self, run: RunId, expression: &Expression) -> Result<ThingId> {
        let what = self.value(run, expression)?;
        match self.entry(run, &what, false)? {
            Id::Thing(thing) => Ok(thing),
            id => Err(self.refuse_about("wrong_target", self.name(id).clone(), "is not a thing.")),
        }
    }

    /// Someone to speak to.
    fn addressee(&mut self, run: RunId, expression: &Expression) -> Result<Who> {
        match self.being(run, expression)? {
            who if who == self.runs[run].actor => {
                Err(self.refuse_about("wrong_target", self.name_of(who), "is not another being."))
            }
            who => Ok(who),
        }
    }

    fn find_as(&mut self, run: RunId, what: &Value, sought: Sought, is_needed: bool) -> Result<()> {
        let who = self.runs[run].actor;
        let id = match sought {
            Sought::Place if matches!(what, Value::Position(_)) => return Ok(()),
            Sought::Anything => return self.entry(run, what, is_needed).map(drop),
            Sought::Place => return self.elsewhere(run, what, is_needed).map(drop),
            Sought::Being => Id::Being(self.other(run, what)?),
            Sought::Listener | Sought::Partner => {
                let other = self.other(run, what)?;
                self.check_talk(who, other, sought == Sought::Partner)?;
                Id::Being(other)
            }
            Sought::Carried => Id::Thing(self.carried(run, what)?),
            Sought::Thing => Id::Thing(self.thing_for(run, what, None)?),
            Sought::Food => Id::Thing(self.thing_for(run, what, Some("eat"))?),
            Sought::Drink => Id::Thing(self.thing_for(run, what, Some("drink"))?),
            Sought::Usable => Id::Thing(self.thing_for(run, what, Some("use"))?),
            Sought::Portable => Id::Thing(self.thing_for(run, what, Some("pickUp"))?),
            Sought::Resource => Id::Thing(self.thing_for(run, what, Some("harvest"))?),
        };
        if !is_needed {
            self.runs[run].watched.iter_mut().filter(|it| it.0 == id).for_each(|it| it.1 = false);
        }
        Ok(())
    }

    /// Refuses if a reflex would undo each of a role's states.
    fn check_reflexes(&mut self, who: Who, role: &str, seconds: Option<f64>) -> Result<()> {
        let (vessel, mut first) = (self.vessel(who).clone(), None);
        for &state in vessel.role(role) {
            match self.undone(who, StateId(vessel.states[usize::from(state)].id), seconds)? {
                Some(refusal) => first = first.or(Some(refusal)),
                None => return Ok(()),
            }
        }
        first.map_or(Ok(()), Err)
    }

    #[inline(always)]
    fn carry_out(
        &mut self,
        run: RunId,
        verb: &Verb,
        steps: &mut Steps,
        result: &mut Value,
    ) -> Result<()> {
        let who = self.runs[run].actor;
        match verb {
            Verb::Find { what, sought, needed } => {
                let what = self.value(run, what)?;
                self.find_as(run, &what, *sought, *needed)?;
            }
            Verb::Require { condition, reason, message } => {
                if !self.holds(run, condition)? {
                    return Err(refused(reason, self.text(run, message)?));
                }
            }
            Verb::Go { to, within, roles, seconds, chase } => {
                let to = match self.value(run, to)? {
                    Value::Position(position) => Place::Position(self.inside(*position)?),
                    Value::Text(name) => Place::Name(name),
                    other => Place::Id(self.entry(run, &other, false)?),
                };
                let (within, roles) =
                    (self.amount(run, within)?.unwrap_or(0.0), self.roles(run, roles)?);
                let (closer, seconds) =
                    (if *chase { within / 2.0 } else { 0.0 }, self.amount(run, seconds)?);
                steps.push(Step::Go(Go { to, within, closer, roles, seconds }));
            }
            Verb::Do { roles, state, seconds, until, optional, strict } => {
                let mut roles = match state {
                    Some(state) => self.text(run, state)?,
                    None => self.roles(run, roles)?,
                };
                let seconds = self.amount(run, seconds)?;
                if *strict {
                    self.check_reflexes(who, roles.split('\n').next().unwrap_or(""), seconds)?;
                }
                if *optional {
                    let Some(role) = roles.split('\n').find(|it| self.vessel(who).has(it)) else {
                        steps.push(Step::idle());
                        return Ok(());
                    };
                    roles = role.into();
                }
                steps.push(Step::Do(Do {
                    roles,
                    is_state: state.is_some(),
                    seconds,
                    until: until.clone(),
                    toward: None,
                }));
            }
            Verb::Dash { direction, roles, seconds } => {
                let (toward, roles, seconds) = (
                    self.value(run, direction)?,
                    self.roles(run, roles)?,
                    self.amount(run, seconds)?,
                );
                steps.push(self.dash_step(run, &toward, roles, seconds)?);
            }
            Verb::Finish => steps.push(Step::Finish),
            Verb::Wait { seconds } => {
                steps.push(Step::Wait(self.amount(run, seconds)?.unwrap_or(0.0)))
            }
            Verb::Wander { radius, seconds } => {
                let (radius, seconds) =
                    (self.amount(run, radius)?.unwrap_or(0.0), self.amount(run, seconds)?);
                self.wander(run, radius, seconds, steps)?;
            }
            Verb::Follow { target, within } => {
                let (target, within) =
                    (self.value(run, target)?, self.amount(run, within)?.unwrap_or(0.0));
                self.follow(run, &target, within, steps)?;
            }
            Verb::Flee { from, seconds } => {
                let (from, seconds) = (self.value(run, from)?, self.amount(run, seconds)?);
                self.flee(run, &from, seconds, steps)?;
            }
            Verb::Hold { role, seconds } => {
                let (role, seconds) = (self.text(run, role)?, self.amount(run, seconds)?);
                self.hold(run, role, seconds, steps)?;
            }
            Verb::Recall { key } => {
                let key = self.words_of(run, key)?;
                match self.read_note(run, &key) {
                    Some(note) => *result = note,
                    None => steps.push(Step::Consult { reflect: false, words: Some(key) }),
                }
            }
            Verb::Reflect { topic } => {
                let words = Some(self.text(run, topic)?).filter(|it| !it.is_empty());
                steps.push(Step::Consult { reflect: true, words });
            }
            Verb::Result(value) => {
                let value = self.value(run, value)?;
                *result = self.named(&value);
            }
            _ => self.have_effect(run, verb, result)?,
        }
        Ok(())
    }

    /// A built-in skill has looked before it set off.
    fn check_room(&self, run: RunId) -> Result<()> {
        let it = &self.runs[run];
        let is_full = self.beings[it.actor].carried.len() as f64 >= self.rules.capacity;
        if is_full && self.skills[usize::from(it.skill)].is_own {
            return Err(refused("precondition", "You can't carry any more."));
        }
        Ok(())
    }

    fn have_effect(&mut self, run: RunId, verb: &Verb, result: &mut Value) -> Result<()> {
        let who = self.runs[run].actor;
        match verb {
            Verb::Change { of, needs, effects } => {
                let (other, mut changes) = (self.being(run, of)?, Vec::new());
                for (need, amount) in needs {
                    changes.extend(self.number(run, amount)?.map(|it| (need.clone(), it)));
                }
                self.change(other, &changes)?;
                self.apply(other, effects)?;
            }
            Verb::Consume { thing, how, portions } => {
                let skill = match how {
                    Consumption::Eat => "eat",
                    Consumption::Drink => "drink",
                    Consumption::Use => "use",
                };
                let what = self.value(run, thing)?;
                let (thing, portions) =
                    (self.thing_for(run, &what, Some(skill))?, self.number(run, portions)?);
                self.consume(run, thing, *how, portions.unwrap_or(1.0))?;
            }
            Verb::Take { thing } => {
                let thing = self.thing(run, thing)?;
                if self.things[thing].holder != Some(who) {
                    self.check_room(run)?;
                }
                self.take(run, thing)?;
            }
            Verb::PutDown { thing, at } => {
                let thing = self.thing(run, thing)?;
                let at = match self.value(run, at)? {
                    Value::None => None,
                    Value::Position(position) => Some(*position),
                    other => Some(self.entry(run, &other, false).and_then(|it| self.position(it))?),
                };
                self.drop_at(run, thing, at)?;
            }
            Verb::Harvest { node } => {
                let what = self.value(run, node)?;
                let node = self.thing_for(run, &what, Some("harvest"))?;
                self.check_room(run)?;
                *result = self
                    .harvest(run, node)?
                    .map_or(Value::None, |it| Value::object([("item", Value::Text(it))]));
            }
            Verb::Strike { target, style } => {
                let (victim, style) =
                    (self.addressee(run, target)?, self.text(run, style)?.to_lowercase_smolstr());
                let is_hit = self.strike(run, victim, Some(style).filter(|it| !it.is_empty()))?;
                *result = Value::object([("hit", Value::Bool(is_hit))]);
            }
            Verb::Say { to, text, volume, emotion } => {
                let (other, text) = (self.addressee(run, to)?, self.words_of(run, text)?);
                let volume = Volume::named(&self.text(run, volume)?)?;
                let line = talk::Line { text, volume, emotion: self.text(run, emotion)? };
                if !self.say(run, other, line)? {
                    *result = Value::object([("heard", Value::Bool(false))]);
                }
            }
            Verb::Greet { target, style } => {
                let (other, style) = (self.addressee(run, target)?, self.words_of(run, style)?);
                self.greet(who, other, style)?;
            }
            Verb::Engage { target } => {
                let other = self.addressee(run, target)?;
                self.of(run, who)?;
                self.engage(who, other)?;
            }
            Verb::Notify { being, text, strength } => {
                let (other, text) = (self.being(run, being)?, self.words_of(run, text)?);
                let strength = self.number(run, strength)?.unwrap_or(0.5).clamp(0.0, 1.0);
                self.notify(run, other, text, strength)?;
            }
            Verb::Remember { key, value } => {
                let (key, value) = (self.words_of(run, key)?, self.value(run, value)?);
                self.set_note(run, key, value)?;
            }
            Verb::Trade { deal, with, item, count, trial } => {
                let (with, item) = (self.value(run, with)?, self.value(run, item)?);
                let count = self.number(run, count)?.unwrap_or(1.0);
                *result = self.trade(run, *deal, (with, item, count), *trial)?;
            }
            Verb::Wake { at } => {
                let time = self.text(run, at)?;
                self.wake_at_time(who, &time)?;
            }
            Verb::Plan { goal } => {
                let goal = self.words_of(run, goal)?;
                self.set_goal(run, goal);
            }
            _ => {}
        }
        Ok(())
    }
}
