//! Asks minds, and makes a table's decisions.

use std::borrow::Cow;

use serde::{Deserialize, Serialize};
use smallvec::SmallVec;
use smol_str::SmolStr;

use crate::evaluation::{Evaluator, Target};
use crate::host::{Engine, Host, Refusal, Request, Result, invalid};
use crate::perception::Senses;
use crate::program::expression::Word;
use crate::program::mind::{Body, Branch, Choice, MindTable, Pick};
use crate::random::fraction;
use crate::records::{
    Concerns, Happening, HappeningKind, Id, Mind, Outcome, Reasons, Timer, Who, Why,
};
use crate::scene::Scene;
use crate::schedule::Errand;
use crate::skills::calls::Call;
use crate::space::grid::Found;
use crate::table::Handle;
use crate::timers::Owner;
use crate::value::{Json, Value};

/// Decisions in a row with a refused call, after which the host is told.
const STREAK: u8 = 5;
/// Seconds after which a table that waits for a cooldown decides again.
const COOLDOWN_RETRY: f64 = 0.1;
const MOST_CALLS: usize = 8;
const MOST_TRACED: usize = 64;

/// An option as somebody who looks at a decision sees it.
#[derive(Debug, Clone, Serialize)]
pub struct Scored {
    /// None is to carry on.
    pub skill: Option<SmolStr>,
    pub target: Option<SmolStr>,
    pub score: f64,
    pub chance: f64,
    pub chosen: bool,
}

/// A decision's tick and its options.
pub type Trace = (i64, Vec<Scored>);

/// An observation that the host has, and may have changed, for a table to decide by.
#[derive(Deserialize)]
pub struct Shown {
    why: Reasons,
    /// Each one's kind, who, text and to.
    happenings: Vec<(HappeningKind, Option<SmolStr>, SmolStr, Option<SmolStr>)>,
    /// Names and distances: of the beings, the things and the inventory.
    lists: [Vec<(SmolStr, f64)>; 3],
    needs: Vec<(SmolStr, f64)>,
    skills: Vec<SmolStr>,
}

struct Offer<'t> {
    choice: &'t Choice,
    target: Target,
    /// Its score, times the being's taste for the skill.
    score: f64,
}

type Offers<'t> = SmallVec<[Offer<'t>; 32]>;

/// A call that a table has decided on.
struct Decided<'t> {
    skill: u16,
    arguments: SmallVec<[(Cow<'t, str>, Value); 2]>,
    concerns: Concerns,
}

struct Deciding<'a, 't, H: Host> {
    evaluator: Evaluator<'a, H>,
    offers: &'a mut Offers<'t>,
    /// By skill, if not all that its vessel can use are allowed.
    allowed: Option<&'a [bool]>,
    just_refused: Option<u16>,
    errand: Option<Box<Errand>>,
}

impl<'a, 't, H: Host> Deciding<'a, 't, H> {
    #[inline(always)]
    fn new(
        engine: &'a mut Engine<H>,
        senses: &'a mut Senses,
        offers: &'a mut Offers<'t>,
        who: Who,
        allowed: Option<&'a [bool]>,
    ) -> Self {
        let (being, seed) = (&engine.beings[who], engine.decision_seed(who));
        let is_refused = || {
            being
                .last
                .as_ref()
                .is_some_and(|it| matches!(it.outcome, Outcome::Refused(_) | Outcome::Failed(_)))
        };
        let just_refused = being.last_skill.filter(|_| being.refusals > 0 && is_refused());
        let mut evaluator = Evaluator::new(engine, senses, who, seed);
        evaluator.begin_decision();
        Self { evaluator, offers, allowed, just_refused, errand: None }
    }

    fn look_at_all(&mut self, branches: &'t [Branch]) {
        for branch in branches {
            if !self.evaluator.meets(&branch.guard) || !self.may_offer(&branch.body) {
            } else if !branch.over.is_empty() {
                self.look_at_targets(branch);
            } else if self.evaluator.meets(&branch.filter) {
                self.offer(&branch.body);
            }
        }
    }

    #[inline(always)]
    fn may_offer(&self, body: &Body) -> bool {
        let &Body::Choice(Choice { skill: Some(skill), .. }) = body else { return true };
        self.may_call(skill)
    }

    #[inline(never)]
    fn has_errand(&mut self) -> bool {
        let errand = self.evaluator.engine.errand(self.evaluator.me);
        let just_refused = self.just_refused;
        // What was refused was the way to another of its places.
        if self.evaluator.engine.is_on_its_way_round(self.evaluator.me) {
            self.just_refused = None;
        }
        self.errand = errand.filter(|it| self.may_call(it.0)).map(Box::new);
        self.just_refused = just_refused;
        self.errand.is_some()
    }

    #[inline(always)]
    fn may_call(&self, skill: u16) -> bool {
        let Evaluator { engine, me, .. } = &self.evaluator;
        let offered = self.allowed.unwrap_or_else(|| &engine.vessel(*me).offered);
        offered.get(usize::from(skill)) == Some(&true) && self.just_refused != Some(skill)
    }

    #[inline(never)]
    fn look_at_targets(&mut self, branch: &'t Branch) {
        let (outer, mut left) = (self.evaluator.target, SmallVec::<[Target; 16]>::new());
        'targets: for &collection in &branch.over {
            let mut places = 0..self.evaluator.count(collection);
            while self.evaluator.aim_at_next(collection, &mut places, branch.filter.test).is_some()
            {
                match branch.pick {
                    Pick::Random | Pick::Near => left.push(self.evaluator.target),
                    _ if !self.evaluator.meets(&branch.filter) => {}
                    Pick::Each => self.offer(&branch.body),
                    Pick::First => {
                        self.offer(&branch.body);
                        break 'targets;
                    }
                }
            }
        }
        // To draw first, and again if need be, spares looking at most of them.
        while !left.is_empty() {
            let draw = self.evaluator.random();
            let draw = if branch.pick == Pick::Near { draw * draw } else { draw };
            self.evaluator.target = left.remove((draw * left.len() as f64) as usize);
            if self.evaluator.meets(&branch.filter) {
                self.offer(&branch.body);
                break;
            }
        }
        self.evaluator.target = outer;
    }

    #[inline(always)]
    fn offer(&mut self, body: &'t Body) {
        match body {
            Body::Group(branches) => self.look_at_all(branches),
            Body::Choice(choice) => {
                let score = self.evaluator.number(&choice.score);
                if score > 0.0 && (!choice.scheduled || self.has_errand()) {
                    self.offers.push(Offer {
                        choice,
                        target: self.evaluator.target,
                        score: score.min(1e90),
                    });
                }
            }
        }
    }

    /// Leaves the offers of the tier that decides, and returns the place of the one that is drawn.
    #[inline(always)]
    fn draw(&mut self, table: &'t MindTable) -> Option<usize> {
        for tier in &table.tiers {
            self.look_at_all(tier);
            if !self.offers.is_empty() {
                break;
            }
        }
        if let [only] = &self.offers[..] {
            return (!only.choice.extra).then_some(0);
        }
        let (personality, mut total) = (self.evaluator.personality(), 0.0);
        for it in self.offers.iter_mut() {
            let taste = it.choice.skill.map(|it| self.evaluator.engine.tastes[usize::from(it)]);
            it.score *= taste.map_or(1.0, |bits| 0.8 + (personality >> bits & 7) as f64 / 17.5);
            total += it.weight();
        }
        let mut left = self.evaluator.random() * total;
        let drawn = self.offers.iter().position(|it| {
            left -= it.weight();
            left < 0.0
        });
        drawn.or_else(|| self.offers.iter().rposition(|it| !it.choice.extra))
    }

    #[inline(always)]
    fn calls(&mut self, drawn: Option<usize>) -> Result<SmallVec<[Decided<'t>; 1]>> {
        let (Self { evaluator, offers, errand, .. }, mut calls) = (self, SmallVec::new());
        let extras = offers.iter().filter(|it| it.choice.extra).take(MOST_CALLS - 1);
        for it in extras.chain(drawn.map(|it| &offers[it])) {
            if let Some((skill, arguments)) = errand.as_deref().filter(|_| it.choice.scheduled) {
                let arguments = arguments.iter().map(|it| (it.0.to_string().into(), it.1.clone()));
                calls.push(Decided {
                    skill: *skill,
                    arguments: arguments.collect(),
                    concerns: Concerns::new(),
                });
            }
            let Some(skill) = it.choice.skill else { continue };
            (evaluator.target, evaluator.quoted) = (it.target, Concerns::new());
            let arguments = it
                .choice
                .arguments
                .iter()
                .map(|(name, it)| (name.as_str().into(), evaluator.value(it)));
            let arguments = arguments.filter(|it| !it.1.is_none()).collect();
            calls.push(Decided {
                skill,
                arguments,
                concerns: std::mem::take(&mut evaluator.quoted),
            });
        }
        evaluator.failure.take().map_or(Ok(calls), Err)
    }

    fn scored(&self, drawn: Option<usize>) -> Vec<Scored> {
        let (scene, total) =
            (&**self.evaluator.engine, self.offers.iter().map(Offer::weight).sum::<f64>());
        let scored = |(place, it): (usize, &Offer)| Scored {
            skill: it
                .choice
                .skill
                .or(self.errand.as_ref().filter(|_| it.choice.scheduled).map(|it| it.0))
                .map(|it| scene.skills[usize::from(it)].name.clone()),
            target: it.target.id.map(|it| scene.name(it).clone()),
            score: it.score,
            chance: if it.choice.extra { 1.0 } else { it.weight() / total.max(f64::MIN_POSITIVE) },
            chosen: it.choice.extra || drawn == Some(place),
        };
        let mut all: Vec<_> = self.offers.iter().enumerate().map(scored).collect();
        all.sort_by(|a, b| b.score.total_cmp(&a.score));
        all
    }
}

impl Offer<'_> {
    #[inline(always)]
    fn weight(&self) -> f64 {
        if self.choice.extra { 0.0 } else { self.score * self.score * self.score }
    }
}

impl Scene {
    fn arguments_json(&self, decided: &Decided) -> Json {
        Value::object(decided.arguments.iter().map(|(name, value)| (&**name, self.named(value))))
            .json()
    }

    /// Leaves it with no reason to be asked, and nothing that it has noticed.
    pub fn clear_prompt(&mut self, who: Who) {
        let being = &mut self.beings[who];
        (being.why, being.happenings) = Default::default();
    }

    /// Its latest decision to do something, with that decision's tick, since this was first asked.
    pub fn trace(&mut self, who: Who) -> Option<Trace> {
        let known = self.traced.iter().position(|it| it.0 == who).map(|it| self.traced.remove(it));
        if self.traced.len() == MOST_TRACED {
            self.traced.remove(0);
        }
        self.traced.push(known.unwrap_or((who, None)));
        self.traced.last()?.1.clone()
    }
}

impl<H: Host> Engine<H> {
    #[inline]
    pub(crate) fn ask_mind(&mut self, who: Who) {
        let being = &self.beings[who];
        if being.why.is_empty() || !self.is_awake(who) {
            return;
        }
        if self.schedule(who).is_some() {
            let reviewed = self.review_schedule(who);
            self.guard(reviewed, "a schedule");
        }
        let decided = match self.beings[who].mind {
            Mind::None => return,
            Mind::Table(number) => {
                let table = self.tables[usize::from(number)].0.lend();
                let decided = self.decide(who, &table);
                self.tables[usize::from(number)].0.take_back(table);
                decided
            }
            Mind::Host => self
                .ask(Request::Decide { being: self.name_of(who) })
                .map(|are_accepted| self.dead_end(who).is_none() && are_accepted),
            Mind::Controller => self.ask(Request::Decide { being: self.name_of(who) }),
        };
        let are_accepted = self.guard(decided, "a mind").unwrap_or(true);
        if !self.beings[who].is_present {
            return;
        }
        if self.waits_for_cooldown(who, are_accepted) {
            self.beings[who].refusals = 0;
            self.set_timer_after(Owner::Idle(who), COOLDOWN_RETRY);
            return;
        }
        let refusals = if are_accepted { 0 } else { self.beings[who].refusals.min(9) + 1 };
        self.beings[who].refusals = refusals;
        if !are_accepted {
            self.leave_out_place(who);
        }
        if are_accepted && self.is_occupied(who) {
            self.beings[who].idle = Timer::default();
            return;
        }
        // Spread, so that a crowd that began together doesn't stay together.
        let draw = match self.beings[who].mind {
            Mind::Table(_) => fraction(self.decision_seed(who)),
            _ => self.draw(who, self.now(), None),
        };
        let mut wait = self.rules.idle * (0.5 + draw);
        if refusals > 0 {
            wait = wait.min(0.25 * f64::from(1 << refusals));
        }
        if let Some(seconds) = self.look_again(who)
            && self.beings[who].run.is_some_and(|it| !self.runs[it].is_endless)
        {
            wait = seconds;
        }
        self.set_timer_after(Owner::Idle(who), wait);
    }

    /// Whether its table is to try again soon, since only a cooldown has stopped it.
    ///
    /// A refused skill of the role `attack` stays on offer, or a fighter would wander off between
    /// two blows. Any other is waited for once a decision without it has found nothing else to do.
    #[inline(always)]
    fn waits_for_cooldown(&self, who: Who, are_accepted: bool) -> bool {
        let being = &self.beings[who];
        let is_waiting = if are_accepted {
            being.refusals > 0 && being.run.is_none()
        } else {
            let skill = being.last_skill.and_then(|it| self.skills.get(usize::from(it)));
            skill.is_some_and(|it| it.roles.iter().any(|role| role == "attack"))
        };
        is_waiting
            && matches!(being.mind, Mind::Table(_))
            && being.last.as_ref().is_some_and(
                |it| matches!(&it.outcome, Outcome::Refused(it) if it.reason == "cooldown"),
            )
    }

    /// Whether its table has nothing to be asked for until its skill ends, which will ask it.
    #[inline(always)]
    fn is_occupied(&self, who: Who) -> bool {
        let being = &self.beings[who];
        matches!(being.mind, Mind::Table(_))
            && being.run.is_some_and(|it| !self.runs[it].is_endless)
            && self.look_again(who).is_none()
            && self.schedule(who).is_none()
    }

    #[inline(always)]
    fn look_again(&self, who: Who) -> Option<f64> {
        let Mind::Table(number) = self.beings[who].mind else { return None };
        self.tables[usize::from(number)].0.look_again
    }

    /// A while has passed since its mind was asked, and a skill still has its body.
    #[inline]
    pub(crate) fn remind(&mut self, who: Who) {
        // A schedule's call may last for hours, in which food may well come into sight.
        if self.schedule(who).is_some()
            && self.beings[who].mind != Mind::Controller
            && self.urgent_needs(who).next().is_some()
        {
            self.prompt(who, Why::Need);
        } else if self.look_again(who).is_some() {
            self.prompt(who, Why::Noticed);
        }
    }

    /// Returns whether all of its calls were accepted.
    fn decide(&mut self, who: Who, table: &MindTable) -> Result<bool> {
        let mut senses = self.spare_senses.take().unwrap_or_default();
        let being = &mut self.beings[who];
        (senses.why, senses.happenings) =
            (std::mem::take(&mut being.why), std::mem::take(&mut being.happenings));
        senses.is_filled = [false; 3];
        let (trace, now) = (self.traced.iter().position(|it| it.0 == who), self.now());
        let mut offers = Offers::new();
        let mut deciding = Deciding::new(self, &mut senses, &mut offers, who, None);
        let drawn = deciding.draw(table);
        let calls = deciding.calls(drawn);
        let scored = trace
            .filter(|_| calls.as_ref().is_ok_and(|it| !it.is_empty()))
            .map(|it| (it, deciding.scored(drawn)));
        drop(deciding);
        if let Some((entry, scored)) =
            scored.and_then(|(place, it)| Some((self.traced.get_mut(place)?, it)))
        {
            entry.1 = Some((now, scored));
        }
        senses.happenings = Default::default();
        self.spare_senses = Some(senses);
        let mut first = None;
        for decided in calls? {
            self.table_caller = Some(who);
            let refusal = self.make(who, decided);
            self.table_caller = None;
            first = first.or(refusal?);
        }
        let Some(Refusal { reason, message }) = first else { return Ok(true) };
        if self.beings[who].refusals == STREAK - 1 {
            self.tell(Request::KeepsBeingRefused { being: self.name_of(who), reason, message });
        }
        Ok(false)
    }

    /// A table's words are its author's, so its calls are made for no player.
    #[inline(always)]
    fn make(&mut self, who: Who, decided: Decided) -> Result<Option<Refusal>> {
        let (skill, concerns) = (decided.skill, decided.concerns.clone());
        let Some(arguments) = self.skills[usize::from(skill)]
            .arranged(decided.arguments.iter().map(|it| (&*it.0, it.1.clone())))
        else {
            let (being, arguments, concerns) =
                (self.name_of(who), self.arguments_json(&decided), self.names_of(&concerns));
            return self.ask(Request::Call { being, skill, arguments, concerns });
        };
        let call = Call { skill, arguments, player: Some(None), concerns, ..Call::default() };
        Ok(self.call(who, call).refusal.or_else(|| self.dead_end(who)))
    }

    /// A call that has found no way at once counts as refused, or it would be made at every tick.
    fn dead_end(&mut self, who: Who) -> Option<Refusal> {
        let being = &self.beings[who];
        let last = being.last.as_ref().filter(|_| being.why.has(Why::SkillEnded))?;
        let Outcome::Failed(refusal) = &last.outcome else { return None };
        let refusal =
            (refusal.reason == "unreachable" && self.walls().is_some()).then(|| refusal.clone())?;
        self.beings[who].why = Reasons::default();
        Some(refusal)
    }

    fn table(&self, number: u16) -> Result<std::sync::Arc<MindTable>> {
        let table = self.tables.get(usize::from(number)).map(|it| it.0.clone());
        table.ok_or_else(|| invalid(format!("there is no table number {number}")))
    }

    /// The options that its table would have, if it were asked now for being idle.
    pub fn options(&mut self, who: Who, number: u16) -> Result<Vec<Scored>> {
        let (table, being) = (self.table(number)?, &self.beings[who]);
        let mut senses =
            Senses { why: being.why, happenings: being.happenings.clone(), ..Senses::default() };
        senses.why.add(Why::Idle);
        let mut offers = Offers::new();
        let mut deciding = Deciding::new(self, &mut senses, &mut offers, who, None);
        deciding.draw(&table);
        let scored =
            deciding.scored(None).into_iter().map(|it| Scored { chosen: false, ..it }).collect();
        deciding.evaluator.failure.take().map_or(Ok(scored), Err)
    }

    /// The calls that a table would make, by skill and arguments. It changes nothing.
    pub fn consider(
        &mut self,
        who: Who,
        number: u16,
        shown: Shown,
    ) -> Result<Vec<(SmolStr, Json)>> {
        let table = self.table(number)?;
        let [beings, things, inventory] = [0, 1, 2].map(|list| {
            let found = |(name, metres): &(SmolStr, f64)| {
                let id = self.find(name)?;
                let index = match (id, list) {
                    (Id::Being(it), 0) => it.index(),
                    (Id::Thing(it), 1..) => it.index(),
                    _ => return None,
                };
                Some(Found { metres: *metres, key: 0, id: index as u32, group: self.group(id) })
            };
            shown.lists[list].iter().take(1000).filter_map(found).collect()
        });
        let who_of = |name: Option<SmolStr>| self.who(&name?);
        let happenings = shown.happenings.into_iter().take(1000);
        let happenings = happenings
            .map(|(kind, who, text, to)| Happening {
                kind,
                who: who_of(who),
                to: who_of(to),
                text,
                concerns: Concerns::new(),
            })
            .collect();
        let needs = shown.needs.iter().map(|it| (Word::of(&it.0), it.1)).collect();
        let mut senses = Senses {
            why: shown.why,
            happenings,
            beings,
            things,
            inventory,
            needs,
            is_filled: [true; 3],
            found: Vec::new(),
        };
        let allowed: Vec<_> =
            self.skills.iter().map(|it| shown.skills.contains(&it.name)).collect();
        let mut offers = Offers::new();
        let mut deciding = Deciding::new(self, &mut senses, &mut offers, who, Some(&allowed));
        let drawn = deciding.draw(&table);
        let calls = deciding.calls(drawn)?;
        drop(deciding);
        Ok(calls
            .iter()
            .map(|it| (self.skills[usize::from(it.skill)].name.clone(), self.arguments_json(it)))
            .collect())
    }
}
