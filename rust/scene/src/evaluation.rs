//! Works out expressions, for a run or for a decision.

use std::ops::Range;

use smallvec::SmallVec;
use smol_str::{SmolStr, SmolStrBuilder};

use crate::host::{Engine, Host, Result, Stop, invalid};
use crate::perception::Senses;
use crate::program::condition::{self, Condition, Test};
use crate::program::expression::{
    Collection, Expression, Fact, HappeningFact, Rule, Subject, Word,
};
use crate::program::vessel::Stat;
use crate::random::{fraction, mix};
use crate::records::{Concerns, HappeningKind, Id, RunId, ThingId, Who, concern};
use crate::scene::Scene;
use crate::space::{DEAD, MENACE, Only};
use crate::table::Handle;
use crate::value::{Position, Value};

/// A number that is none.
const NONE: f64 = f64::NAN;
/// The most targets that one decision or one expression may go through.
const MOST_TARGETS: u32 = 20_000;

/// What an option or a count is for.
#[derive(Debug, Clone, Copy, Default)]
pub struct Target {
    pub id: Option<Id>,
    /// Its distance and its group, if it is from a list of what is near.
    seen: Option<(f64, u32)>,
    happening: Option<u16>,
    /// The facts that a `Test` reads: its own, and those of the being that decides.
    bits: u32,
}

pub struct Evaluator<'a, H: Host> {
    pub engine: &'a mut Engine<H>,
    pub senses: &'a mut Senses,
    pub me: Who,
    run: Option<RunId>,
    pub target: Target,
    /// Counts a decision's draws. A run has its own.
    draws: u64,
    targets: u32,
    /// In a decision, the factions that are its enemies.
    enemies: u64,
    /// The shares of its own needs that have been read.
    shares: SmallVec<[(Word, f64); 4]>,
    /// The players whose words have been read.
    pub quoted: Concerns,
    /// The first thing to go wrong, after which the values mean nothing.
    pub failure: Option<Stop>,
}

#[inline(always)]
fn is_true(number: f64) -> bool {
    number.abs() > 0.0
}

/// What a `Test` reads of a being of that group.
#[inline(always)]
fn bits_of(group: u32, enemies: u64) -> u32 {
    (condition::TARGET_HOSTILE * u32::from(Only::Factions(enemies).has(group)))
        | (condition::TARGET_MENACE * u32::from(group & MENACE != 0))
        | (condition::TARGET_DEAD * u32::from(group & DEAD != 0))
}

impl Fact {
    #[inline(always)]
    fn is_number(self) -> bool {
        use Fact::*;
        matches!(
            self,
            Distance | Load | HomeDistance | Left | Time | Elapsed | Hour | Coins | Count | Price
        )
    }

    /// Whether it is neither a number, nor true or false.
    #[inline(always)]
    fn is_other(self) -> bool {
        use Fact::*;
        matches!(
            self,
            Name | Kind
                | Position
                | Description
                | State
                | Skill
                | Home
                | Gait
                | LastLine
                | LastSkill
                | Faction
                | Owner
                | FoodForSale
        )
    }
}

impl Scene {
    /// The name of its state, its skill or its last skill.
    #[inline(always)]
    fn doing(&self, who: Who, fact: Fact) -> Option<&SmolStr> {
        let skill = match fact {
            Fact::State => return Some(&self.state(who)?.name),
            Fact::Skill => self.runs[self.beings[who].run?].skill,
            _ => self.beings[who].last_skill?,
        };
        Some(&self.skills.get(usize::from(skill))?.name)
    }
}

impl<H: Host> Engine<H> {
    pub(crate) fn evaluate_for<T>(
        &mut self,
        run: RunId,
        work: impl FnOnce(&mut Evaluator<H>) -> T,
    ) -> Result<T> {
        let me = self.runs[run].actor;
        let mut senses =
            Senses { happenings: self.beings[me].happenings.clone(), ..Senses::default() };
        let mut evaluator =
            Evaluator { run: Some(run), ..Evaluator::new(self, &mut senses, me, 0) };
        let value = work(&mut evaluator);
        let Evaluator { quoted, failure, .. } = evaluator;
        if !quoted.is_empty() {
            concern(&mut self.runs[run].rarities_mut().concerns, quoted);
        }
        failure.map_or(Ok(value), Err)
    }
}

impl<'a, H: Host> Evaluator<'a, H> {
    #[inline(always)]
    pub fn new(engine: &'a mut Engine<H>, senses: &'a mut Senses, me: Who, seed: u64) -> Self {
        let (target, quoted) = Default::default();
        Self {
            engine,
            senses,
            me,
            run: None,
            target,
            draws: seed,
            targets: 0,
            enemies: 0,
            shares: SmallVec::new(),
            quoted,
            failure: None,
        }
    }

    /// Call it before a mind's expressions are worked out.
    #[inline(always)]
    pub fn begin_decision(&mut self) {
        let being = &self.engine.beings[self.me];
        let (faction, has_schedule) =
            being.rarities.as_ref().map_or((0, false), |it| (it.faction, it.schedule.is_some()));
        self.enemies = self.engine.factions.enemies(faction);
        let own = (condition::HAS_ENEMIES * u32::from(self.enemies != 0))
            | (condition::HAS_SCHEDULE * u32::from(has_schedule))
            | (condition::OWNERS * u32::from(self.engine.has_owners))
            | (condition::MENACE * u32::from(being.is_menace))
            | (condition::TALKING * u32::from(being.partner.is_some()))
            | (condition::BUSY * u32::from(being.run.is_some()))
            | (condition::WHY * self.senses.why.bits());
        let noticed = self.senses.happenings.iter().map(|it| it.kind.shown() as u32);
        self.target.bits = noticed.fold(own, |bits, kind| bits | condition::NOTICED << kind);
    }

    #[inline(always)]
    pub fn meets(&mut self, condition: &Condition) -> bool {
        condition.test.holds(self.target.bits) && condition.rest.iter().all(|it| self.holds(it))
    }

    /// The place of the next of a collection that may meet a condition, which becomes the target.
    #[inline(always)]
    pub fn aim_at_next(
        &mut self,
        collection: Collection,
        places: &mut Range<usize>,
        test: Test,
    ) -> Option<usize> {
        let own = self.target.bits & !condition::OF_TARGET;
        let list = match collection {
            Collection::Beings => &self.senses.beings,
            Collection::Things => &self.senses.things,
            Collection::Inventory => &self.senses.inventory,
            Collection::Happenings => {
                return places.find(|&place| {
                    self.aim_at_happening(place, own);
                    test.holds(self.target.bits)
                });
            }
        };
        let (kinds, are_beings) = (&self.engine.kinds, matches!(collection, Collection::Beings));
        let (place, it, bits) = places.find_map(|place| {
            let it = list.get(place)?;
            let bits = own
                | if are_beings {
                    bits_of(it.group, self.enemies)
                } else {
                    kinds[it.group as usize].uses.into()
                };
            test.holds(bits).then_some((place, it, bits))
        })?;
        let index = it.id as usize;
        let id = if are_beings { Id::Being(Who::at(index)) } else { Id::Thing(ThingId::at(index)) };
        self.target =
            Target { id: Some(id), seen: Some((it.metres, it.group)), happening: None, bits };
        Some(place)
    }

    fn aim_at_happening(&mut self, place: usize, own: u32) {
        let id = self.senses.happenings.get(place).and_then(|it| it.who).map(Id::Being);
        let group = id.filter(|&it| self.engine.is_present(it)).map(|it| self.engine.group(it));
        let bits = own | group.map_or(0, |it| bits_of(it, self.enemies));
        self.target = Target { id, seen: None, happening: Some(place as u16), bits };
    }

    #[inline(always)]
    fn checked<T>(&mut self, result: Result<T>) -> Option<T> {
        result.map_err(|stop| self.failure = self.failure.take().or(Some(stop))).ok()
    }

    #[inline]
    pub fn random(&mut self) -> f64 {
        if let Some(run) = self.run {
            return self.engine.random(run);
        }
        self.draws = self.draws.wrapping_add(0x9E37_79B9_7F4A_7C15);
        fraction(mix(self.draws))
    }

    /// The same for a being wherever it goes.
    #[inline(never)]
    pub fn personality(&self) -> u64 {
        xxhash_rust::xxh3::xxh3_64(self.engine.beings[self.me].name.as_bytes())
    }

    /// How many a collection has. It is sensed now, if it hasn't been.
    #[inline(always)]
    pub fn count(&mut self, collection: Collection) -> usize {
        let is_filled = self.senses.is_filled.get_mut(collection as usize);
        if is_filled.is_some_and(|it| !std::mem::replace(it, true)) {
            self.sense(collection);
        }
        let count = match collection {
            Collection::Beings => self.senses.beings.len(),
            Collection::Things => self.senses.things.len(),
            Collection::Inventory => self.senses.inventory.len(),
            Collection::Happenings => self.senses.happenings.len(),
        };
        self.targets += count as u32;
        if self.targets > MOST_TARGETS {
            self.give_up();
            return 0;
        }
        count
    }

    #[cold]
    fn give_up(&mut self) {
        self.targets = MOST_TARGETS + 1;
        self.failure.get_or_insert_with(|| {
            invalid(format!("one decision goes through over {MOST_TARGETS} targets"))
        });
    }

    #[inline(never)]
    fn sense(&mut self, collection: Collection) {
        let sensed = match collection {
            Collection::Beings => self.engine.sense_beings(self.me, self.senses),
            Collection::Things => self.engine.sense_things(self.me, self.senses),
            _ => return self.engine.sense_inventory(self.me, self.senses),
        };
        if self.checked(sensed).is_none() {
            self.senses.beings.clear();
            self.senses.things.clear();
        }
    }

    fn argument(&self, place: u8) -> Value {
        let given = self.run.and_then(|it| self.engine.runs[it].arguments.get(usize::from(place)));
        given.cloned().unwrap_or_default()
    }

    #[inline(always)]
    fn subject(&mut self, subject: Subject) -> Option<Id> {
        match subject {
            Subject::Me => Some(Id::Being(self.me)),
            Subject::Target => self.target.id,
            Subject::Partner => self.engine.beings[self.me].partner.map(Id::Being),
            Subject::Argument(place) => self.named_by(place),
        }
    }

    fn named_by(&mut self, place: u8) -> Option<Id> {
        let (given, run) = (self.argument(place), self.run?);
        if !matches!(given, Value::Text(_) | Value::Being(_) | Value::Thing(_)) {
            return None;
        }
        let found = self.engine.entry(run, &given, false);
        self.checked(found)
    }

    #[inline(always)]
    fn being(&mut self, subject: Subject) -> Option<Who> {
        match self.subject(subject)? {
            Id::Being(who) if self.engine.beings[who].is_present => Some(who),
            _ => None,
        }
    }

    fn position(&mut self, subject: Subject) -> Option<Position> {
        if let Subject::Argument(place) = subject
            && let Value::Position(position) = self.argument(place)
        {
            return Some(*position);
        }
        let id = self.subject(subject).filter(|&it| self.engine.is_present(it))?;
        let position = self.engine.position(id);
        self.checked(position)
    }

    #[inline(never)]
    fn stat(&mut self, who: Who, word: Word) -> Option<f64> {
        let shown = self.senses.needs.iter().find(|it| it.0 == word && who == self.me);
        shown.map(|it| it.1).or_else(|| self.engine.stat(who, word))
    }

    /// A fact that is a number, or true or false.
    #[inline(never)]
    fn measure(&mut self, subject: Subject, fact: Fact) -> Option<f64> {
        let seen = self.target.seen.filter(|_| matches!(subject, Subject::Target));
        let (id, me) = match (fact, seen) {
            (Fact::Distance, Some((metres, _))) => return Some(metres),
            (Fact::Distance, None) => {
                return Some(self.position(subject)?.distance(self.position(Subject::Me)?));
            }
            (Fact::Time, _) => return Some(self.engine.now() as f64 / self.engine.rate()),
            (Fact::Hour, _) => return Some(f64::from(self.engine.second_of_day()) / 3600.0),
            (Fact::Elapsed, _) => return self.run.map(|it| self.engine.elapsed(it)),
            _ => (self.subject(subject)?, self.me),
        };
        let scene = &**self.engine;
        Some(f64::from(match (id, fact) {
            (_, Fact::IsBeing) => matches!(id, Id::Being(_)),
            (_, Fact::IsThing) => matches!(id, Id::Thing(_)),
            // Its group tells these, so its record needn't be loaded.
            (Id::Being(_), Fact::Menace) if seen.is_some() => seen?.1 & MENACE != 0,
            (Id::Being(_), Fact::Dead) if seen.is_some() => seen?.1 & DEAD != 0,
            (Id::Being(who), Fact::Attacker) => self
                .senses
                .happenings
                .iter()
                .any(|it| (it.kind, it.who, it.to) == (HappeningKind::Hit, Some(who), Some(me))),
            _ if seen.is_none() && !scene.is_present(id) => return None,
            (_, Fact::Visible | Fact::Blocked) => {
                let is_so = if let Fact::Visible = fact {
                    self.engine.sees(me, id)
                } else {
                    self.engine.is_blocked(me, id)
                };
                self.checked(is_so)?
            }
            (Id::Thing(thing), Fact::ForSale) => {
                let is_so = self.engine.is_for_sale(me, thing);
                self.checked(is_so)?
            }
            (Id::Thing(thing), _) => {
                let kind = scene
                    .kinds
                    .get(seen.map_or_else(|| scene.things[thing].kind, |it| it.1) as usize)?;
                match fact {
                    Fact::Edible => kind.eat.is_some(),
                    Fact::Drinkable => kind.drink.is_some(),
                    Fact::Usable => kind.usage.is_some(),
                    Fact::Harvestable => kind.yields.is_some() && scene.left(thing) != 0.0,
                    Fact::Portable => kind.portable,
                    Fact::Landmark => kind.landmark,
                    Fact::Carried => {
                        seen.is_none_or(|it| it.0 == 0.0) && scene.things[thing].holder == Some(me)
                    }
                    Fact::Left => return Some(scene.left(thing)),
                    Fact::Count => return Some(scene.count(thing).into()),
                    Fact::Price => return scene.price(thing).map(f64::from),
                    Fact::Owned => scene.is_anothers(me, thing),
                    _ => return None,
                }
            }
            (Id::Being(who), _) => {
                let being = &scene.beings[who];
                match fact {
                    Fact::Menace => being.is_menace,
                    Fact::Player => being.is_marked,
                    Fact::Dead => scene.state(who)?.is_final,
                    Fact::Asleep => scene.state(who)?.is_quiet,
                    Fact::Talking => being.partner.is_some(),
                    Fact::Available => {
                        !(being.is_menace || being.is_marked || being.partner.is_some())
                            && scene.state(who).is_some_and(|it| !(it.is_final || it.is_quiet))
                            && scene.talk_of(me, who).is_none_or(|it| !scene.talks[it].is_over)
                    }
                    Fact::Urgent => scene.urgent_needs(who).next().is_some(),
                    Fact::HasTurn => scene
                        .conversation(who)
                        .is_some_and(|it| it.turn == Some(who) && !it.is_speaking),
                    Fact::HasPlan => scene.goal(who, being.focus).is_some(),
                    Fact::Hostile => scene.are_enemies(me, who),
                    Fact::HasEnemies => scene.factions.enemies(scene.faction_number(who)) != 0,
                    Fact::Fights => scene.faction(who).is_some_and(|it| it.fights),
                    Fact::HasSchedule => scene.schedule(who).is_some(),
                    Fact::Coins => return Some(scene.coins(who) as f64),
                    Fact::Load => return Some(being.carried.len() as f64),
                    Fact::HomeDistance => {
                        return Some(being.home)
                            .and_then(|it| Some(self.position(subject)?.distance(it)));
                    }
                    _ => return None,
                }
            }
        }))
    }

    fn other_fact(&mut self, subject: Subject, fact: Fact) -> Option<Value> {
        if let Fact::Position = fact {
            return self.position(subject).map(|it| Value::Position(Box::new(it)));
        }
        let (id, scene) = (self.subject(subject)?, &**self.engine);
        let text = match (id, fact) {
            (_, Fact::Name) => scene.name(id),
            _ if !scene.is_present(id) => return None,
            (_, Fact::Description) => {
                if let Id::Thing(thing) = id {
                    concern(&mut self.quoted, scene.owning_player(thing));
                }
                let described = self.engine.describe(self.me, id);
                return self.checked(described);
            }
            (Id::Thing(thing), Fact::Kind) => &scene.kind(thing).name,
            (Id::Being(who), Fact::Kind) => &scene.vessel(who).name,
            (Id::Thing(thing), Fact::Owner) => {
                concern(&mut self.quoted, scene.owning_player(thing));
                scene.owner(thing)?
            }
            (Id::Being(who), Fact::Faction) => &scene.faction(who)?.name,
            (Id::Being(who), Fact::FoodForSale) => {
                &scene.things[scene.food_for_sale(who, self.me)?].name
            }
            (Id::Being(who), Fact::Gait) => &scene.vessel(who).gait,
            (Id::Being(who), Fact::State | Fact::Skill | Fact::LastSkill) => {
                scene.doing(who, fact)?
            }
            (Id::Being(who), Fact::Home) => {
                return Some(Value::Position(Box::new(scene.beings[who].home)));
            }
            (Id::Being(who), Fact::LastLine) => {
                let talk = scene.conversation(who)?;
                concern(&mut self.quoted, talk.line_concerns.iter().copied());
                talk.last_line.as_ref()?
            }
            _ => return None,
        };
        Some(Value::Text(text.clone()))
    }

    fn happening(&mut self, fact: HappeningFact) -> Option<Value> {
        let it = self.senses.happenings.get(usize::from(self.target.happening?))?;
        Some(match fact {
            HappeningFact::Kind => Value::Text(SmolStr::new_static(it.kind.name())),
            HappeningFact::ToMe => Value::Bool(it.to == Some(self.me)),
            HappeningFact::Text => {
                concern(&mut self.quoted, it.concerns.iter().copied());
                Value::Text(self.engine.sentence(it))
            }
        })
    }

    #[inline(always)]
    fn rule(&self, rule: Rule) -> f64 {
        let it = &self.engine.rules;
        match rule {
            Rule::Sight => it.sight,
            Rule::LandmarkSight => it.landmark_sight,
            Rule::Earshot => it.earshot,
            Rule::Reach => it.reach,
            Rule::TalkingDistance => it.talking_distance,
            Rule::AlarmDistance => it.alarm_distance,
            Rule::Blow => it.blow,
            Rule::Guard => it.guard,
            Rule::Capacity => it.capacity,
            Rule::Turns => it.turns,
            Rule::Patience => it.patience,
            Rule::TalkCooldown => it.talk_cooldown,
            Rule::Idle => it.idle,
        }
    }

    /// NaN for none, and for what is no number.
    #[inline(always)]
    pub fn number(&mut self, expression: &Expression) -> f64 {
        match (expression, self.target.seen) {
            (Expression::Number(it), _) => *it,
            (Expression::Fact(Subject::Target, Fact::Distance), Some((metres, _))) => metres,
            _ => self.compute(expression),
        }
    }

    #[inline(always)]
    fn holds(&mut self, expression: &Expression) -> bool {
        match expression {
            Expression::Test(test) => test.holds(self.target.bits),
            _ => self.truth(expression),
        }
    }

    /// For how many of a collection a condition holds, up to `enough`.
    #[inline(never)]
    fn count_where(&mut self, collection: Collection, condition: &Expression, enough: f64) -> f64 {
        let test = if let Expression::Test(test) = condition { *test } else { Test::default() };
        let (outer, mut places, mut count) = (self.target, 0..self.count(collection), 0.0);
        while count < enough && self.aim_at_next(collection, &mut places, test).is_some() {
            count += f64::from(self.holds(condition));
        }
        self.target = outer;
        count
    }

    #[inline(never)]
    fn other_number(&mut self, expression: &Expression) -> f64 {
        match self.value(expression) {
            Value::Number(it) => it,
            Value::Bool(it) => it.into(),
            _ => NONE,
        }
    }

    #[inline(never)]
    fn other_truth(&mut self, expression: &Expression) -> bool {
        match self.value(expression) {
            Value::None => false,
            Value::Bool(it) => it,
            Value::Number(it) => is_true(it),
            Value::Text(text) => !text.is_empty(),
            _ => true,
        }
    }

    /// The name of a being's state or skill, if the expression is one of those.
    #[inline(always)]
    fn name_in(&mut self, expression: &Expression) -> Option<Option<&SmolStr>> {
        let &Expression::Fact(subject, fact @ (Fact::State | Fact::Skill | Fact::LastSkill)) =
            expression
        else {
            return None;
        };
        Some(self.being(subject).and_then(|it| self.engine.doing(it, fact)))
    }

    #[inline(never)]
    fn is_among(&mut self, expression: &Expression, texts: &[SmolStr]) -> bool {
        match self.name_in(expression) {
            Some(name) => name.is_some_and(|it| texts.iter().any(|text| **text == **it)),
            None => matches!(self.comparable(expression), Value::Text(it) if texts.contains(&it)),
        }
    }

    #[inline(never)]
    fn are_equal(&mut self, a: &Expression, b: &Expression) -> bool {
        match b {
            Expression::Text(text) => self.is_among(a, std::slice::from_ref(text)),
            _ => self.comparable(a) == self.comparable(b),
        }
    }

    fn compute(&mut self, expression: &Expression) -> f64 {
        use Expression::*;
        match expression {
            Number(it) => *it,
            Fact(subject, fact) if !fact.is_other() => {
                self.measure(*subject, *fact).unwrap_or(NONE)
            }
            Stat(subject, word) => {
                self.being(*subject).and_then(|it| self.stat(it, *word)).unwrap_or(NONE)
            }
            Share(crate::program::expression::Subject::Me, word) => {
                let known = self.shares.iter().find(|it| it.0 == *word).map(|it| it.1);
                known.unwrap_or_else(|| self.own_share(*word))
            }
            Share(subject, word) => self.share(*subject, *word).unwrap_or(NONE),
            Rule(rule) => self.rule(*rule),
            Add(a, b) => self.number(a) + self.number(b),
            Subtract(a, b) => self.number(a) - self.number(b),
            Multiply(a, b) => self.number(a) * self.number(b),
            Divide(a, b) => {
                Some(self.number(a) / self.number(b)).filter(|it| it.is_finite()).unwrap_or(NONE)
            }
            Min(a, b) | Max(a, b) => match (self.number(a), self.number(b)) {
                (a, b) if a.is_nan() || b.is_nan() => NONE,
                (a, b) => {
                    if (a < b) == matches!(expression, Min(..)) {
                        a
                    } else {
                        b
                    }
                }
            },
            Floor(it) => self.number(it).floor(),
            Round(it) => self.number(it).round_ties_even(),
            Default(a, b) => {
                Some(self.number(a)).filter(|it| !it.is_nan()).unwrap_or_else(|| self.number(b))
            }
            If(condition, a, b) => {
                let chosen = if self.holds(condition) { a } else { b };
                self.number(chosen)
            }
            Random => self.random(),
            Range(low, high, salt) => {
                low + (high - low) * fraction(mix(self.personality() ^ u64::from(*salt)))
            }
            Count(collection, condition) => self.count_where(*collection, condition, f64::INFINITY),
            Bool(_) | Plays(..) | Can(..) | Why(_) | Noticed(_) | Not(_) | All(_) | Any(_)
            | Less(..) | AtMost(..) | Equal(..) | Among(..) | Test(_) => {
                self.truth(expression).into()
            }
            None | Text(_) | Argument(_) | Subject(_) | Fact(..) | Happening(_) | Pick(_)
            | Lookup(..) | Join(_) | Quoted(_) | Object(_) => self.other_number(expression),
        }
    }

    #[inline(never)]
    fn own_share(&mut self, word: Word) -> f64 {
        let share = self.share(Subject::Me, word).unwrap_or(NONE);
        if self.shares.len() < self.shares.inline_size() {
            self.shares.push((word, share));
        }
        share
    }

    #[inline(never)]
    fn share(&mut self, subject: Subject, word: Word) -> Option<f64> {
        let who = self.being(subject)?;
        let Stat::Need(at) = self.engine.vessel(who).stat(word)? else { return None };
        let (level, need) = (self.stat(who, word)?, &self.engine.vessel(who).needs[at]);
        Some((level - need.min) / (need.max - need.min))
    }

    pub fn truth(&mut self, expression: &Expression) -> bool {
        use Expression::*;
        match expression {
            Bool(it) => *it,
            Fact(subject, fact) if !fact.is_other() => {
                self.measure(*subject, *fact).is_some_and(is_true)
            }
            Why(why) => self.senses.why.has(*why),
            Noticed(kind) => self.senses.happenings.iter().any(|it| it.kind.shown() == *kind),
            Plays(subject, role) => {
                self.being(*subject).is_some_and(|it| self.engine.plays(it, role))
            }
            Can(subject, role) => {
                self.being(*subject).is_some_and(|it| self.engine.vessel(it).has(role))
            }
            Test(test) => test.holds(self.target.bits),
            Not(it) => !self.truth(it),
            All(parts) => parts.iter().all(|it| self.holds(it)),
            Any(parts) => parts.iter().any(|it| self.holds(it)),
            Less(a, b) => match (&**a, &**b) {
                (Number(least), Count(collection, condition)) => {
                    *least < self.count_where(*collection, condition, least + 1.0)
                }
                _ => self.number(a) < self.number(b),
            },
            AtMost(a, b) => self.number(a) <= self.number(b),
            Equal(a, b) => self.are_equal(a, b),
            Among(it, texts) => self.is_among(it, texts),
            None | Text(_) | Argument(_) | Subject(_) | Fact(..) | Happening(_) | Default(..)
            | If(..) | Pick(_) | Lookup(..) | Join(_) | Quoted(_) | Object(_) => {
                self.other_truth(expression)
            }
            _ => is_true(self.compute(expression)),
        }
    }

    #[inline]
    fn comparable(&mut self, expression: &Expression) -> Value {
        match self.value(expression) {
            Value::Bool(it) => Value::Number(it.into()),
            it @ (Value::Being(_) | Value::Thing(_)) => self.engine.named(&it),
            it => it,
        }
    }

    fn text(&mut self, expression: &Expression) -> SmolStr {
        let value = self.value(expression);
        self.engine.text_of(&value)
    }

    pub fn value(&mut self, expression: &Expression) -> Value {
        use Expression::*;
        match expression {
            None => Value::None,
            Text(text) => Value::Text(text.clone()),
            Argument(place) => self.argument(*place),
            Subject(subject) => match (self.subject(*subject), subject) {
                (Some(id), _) => id.into(),
                (_, crate::program::expression::Subject::Argument(place)) => self.argument(*place),
                _ => Value::None,
            },
            Fact(subject, fact) if fact.is_other() => {
                self.other_fact(*subject, *fact).unwrap_or_default()
            }
            Fact(subject, fact) if !fact.is_number() => {
                self.measure(*subject, *fact).map_or(Value::None, |it| Value::Bool(is_true(it)))
            }
            Happening(fact) => self.happening(*fact).unwrap_or_default(),
            Default(a, b) => {
                Some(self.value(a)).filter(|it| !it.is_none()).unwrap_or_else(|| self.value(b))
            }
            If(condition, a, b) => {
                let chosen = if self.holds(condition) { a } else { b };
                self.value(chosen)
            }
            Pick(all) => all
                .get((self.random() * all.len() as f64) as usize)
                .map_or(Value::None, |it| self.value(it)),
            Lookup(key, table, otherwise) => match table.get(&self.text(key)) {
                Some(text) => Value::Text(text.clone()),
                _ => self.value(otherwise),
            },
            Join(parts) => {
                let mut all = SmolStrBuilder::new();
                parts.iter().for_each(|it| all.push_str(&self.text(it)));
                Value::Text(all.finish())
            }
            Quoted(it) => {
                let text = self.text(it);
                Value::Text(self.engine.quote(text))
            }
            Object(entries) => {
                let values: Vec<_> = entries.iter().map(|it| self.value(&it.1)).collect();
                // This is how a position is written.
                let coordinate = |(it, axis): (&(SmolStr, _), &str), value: &Value| match value {
                    Value::Number(number) if it.0 == axis => Some(*number),
                    _ => Option::None,
                };
                let parts = entries
                    .iter()
                    .zip(["x", "y", "z"])
                    .zip(&values)
                    .map_while(|(it, value)| coordinate(it, value));
                let parts: SmallVec<[f64; 3]> = parts.collect();
                if let (true, Ok(position)) =
                    (parts.len() == entries.len(), Position::try_from(parts))
                {
                    return Value::Position(Box::new(position));
                }
                Value::object(
                    entries
                        .iter()
                        .zip(&values)
                        .map(|(it, value)| (it.0.as_str(), self.engine.named(value))),
                )
            }
            Bool(_) | Plays(..) | Can(..) | Why(_) | Noticed(_) | Not(_) | All(_) | Any(_)
            | Less(..) | AtMost(..) | Equal(..) | Among(..) | Test(_) => {
                Value::Bool(self.truth(expression))
            }
            _ => Value::of_number(self.compute(expression)),
        }
    }
}
