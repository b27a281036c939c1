//! Makes a mind's expressions quick, by merging their simplest facts into tests of one word's bits.

use serde::{Deserialize, Deserializer};

use crate::program::expression::{Expression, Fact, Subject};
use crate::things::HARVEST;

/// Where each group of bits begins. The target's are its kind's uses, or a being's three.
pub const TARGET_HOSTILE: u32 = 1 << 5;
pub const TARGET_MENACE: u32 = 1 << 6;
pub const TARGET_DEAD: u32 = 1 << 7;
pub const OF_TARGET: u32 = 0xFF;
pub const MENACE: u32 = 1 << 8;
pub const TALKING: u32 = 1 << 9;
pub const BUSY: u32 = 1 << 10;
pub const WHY: u32 = 1 << 11;
pub const NOTICED: u32 = 1 << 19;
pub const HAS_ENEMIES: u32 = 1 << 29;
pub const HAS_SCHEDULE: u32 = 1 << 30;
/// Some thing in the scene may have an owner.
pub const OWNERS: u32 = 1 << 31;

/// Holds if the bits under `mask` are as `wanted`, or the opposite. The default always holds.
#[derive(Debug, Clone, Copy, Default)]
pub struct Test {
    mask: u32,
    wanted: u32,
    is_negated: bool,
}

impl Test {
    fn of(bit: u32) -> Self {
        Self { mask: bit, wanted: bit, is_negated: false }
    }

    #[inline(always)]
    pub fn holds(self, bits: u32) -> bool {
        (bits & self.mask == self.wanted) != self.is_negated
    }

    fn negated(self) -> Self {
        match self.mask.is_power_of_two() {
            true => Self { wanted: self.wanted ^ self.mask, ..self },
            false => Self { is_negated: !self.is_negated, ..self },
        }
    }

    /// Both, if one test can say that.
    fn and(self, other: Self) -> Option<Self> {
        let agree = (self.wanted ^ other.wanted) & self.mask & other.mask == 0;
        let (mask, wanted) = (self.mask | other.mask, self.wanted | other.wanted);
        (agree && !self.is_negated && !other.is_negated).then_some(Self { mask, wanted, ..self })
    }
}

/// A guard or a filter: a test, and then whatever else must hold.
#[derive(Debug, Clone, Default, Deserialize)]
#[serde(from = "Option<Expression>")]
pub struct Condition {
    pub test: Test,
    pub rest: Vec<Expression>,
}

impl From<Option<Expression>> for Condition {
    fn from(expression: Option<Expression>) -> Self {
        let mut all = Self::default();
        expression.into_iter().for_each(|it| all.add(as_condition(it)));
        all
    }
}

impl Condition {
    fn add(&mut self, part: Expression) {
        match part {
            Expression::All(parts) => parts.into_iter().for_each(|it| self.add(it)),
            Expression::Test(test) => match self.test.and(test) {
                Some(both) => self.test = both,
                None => self.rest.push(part),
            },
            other => self.rest.push(other),
        }
    }

    fn into_parts(self) -> Vec<Expression> {
        let test = (self.test.mask != 0).then_some(Expression::Test(self.test));
        test.into_iter().chain(self.rest).collect()
    }
}

fn negated(expression: Expression) -> Expression {
    match expression {
        Expression::Test(test) => Expression::Test(test.negated()),
        Expression::Not(inner) => *inner,
        Expression::All(parts) => Expression::Any(parts.into_iter().map(negated).collect()),
        Expression::Any(parts) => Expression::All(parts.into_iter().map(negated).collect()),
        other => Expression::Not(Box::new(other)),
    }
}

fn all(parts: impl Iterator<Item = Expression>) -> Expression {
    let mut all = Condition::default();
    parts.for_each(|it| all.add(it));
    <[_; 1]>::try_from(all.into_parts()).map_or_else(Expression::All, |[only]| only)
}

/// For a place where all that counts is whether it holds.
fn as_condition(expression: Expression) -> Expression {
    let test = |bit| Expression::Test(Test::of(bit));
    match expression {
        Expression::Why(why) => test(WHY << why as u32),
        Expression::Noticed(kind) => test(NOTICED << kind as u32),
        Expression::Fact(Subject::Me, Fact::Menace) => test(MENACE),
        Expression::Fact(Subject::Me, Fact::Talking) => test(TALKING),
        Expression::Fact(Subject::Me, Fact::Skill) => test(BUSY),
        Expression::Fact(Subject::Me, Fact::HasEnemies) => test(HAS_ENEMIES),
        Expression::Fact(Subject::Me, Fact::HasSchedule) => test(HAS_SCHEDULE),
        Expression::Fact(Subject::Target, fact) => match fact {
            Fact::Edible => test(1),
            Fact::Drinkable => test(1 << 1),
            Fact::Usable => test(1 << 2),
            Fact::Harvestable => Expression::All(vec![test(HARVEST.into()), expression]),
            Fact::Portable => test(1 << 4),
            Fact::Menace => test(TARGET_MENACE),
            Fact::Hostile => test(TARGET_HOSTILE),
            Fact::Owned | Fact::Owner => Expression::All(vec![test(OWNERS), expression]),
            Fact::Dead => test(TARGET_DEAD),
            _ => expression,
        },
        Expression::Not(inner) => negated(as_condition(*inner)),
        Expression::All(parts) => all(parts.into_iter().map(as_condition)),
        Expression::Any(parts) => negated(all(parts.into_iter().map(as_condition).map(negated))),
        mut other => {
            quicken(&mut other);
            other
        }
    }
}

/// Goes through an expression whose value counts, for the conditions in it.
fn quicken(expression: &mut Expression) {
    use Expression::*;
    let condition = |it: &mut Expression| *it = as_condition(std::mem::replace(it, None));
    match expression {
        Not(it) | Count(_, it) => condition(it),
        All(parts) | Any(parts) => parts.iter_mut().for_each(condition),
        If(test, a, b) => {
            condition(test);
            [a, b].into_iter().for_each(|it| quicken(it));
        }
        Less(a, b)
        | AtMost(a, b)
        | Add(a, b)
        | Subtract(a, b)
        | Multiply(a, b)
        | Divide(a, b)
        | Min(a, b)
        | Max(a, b)
        | Default(a, b) => [a, b].into_iter().for_each(|it| quicken(it)),
        _ => {}
    }
}

pub fn quick<'de, D: Deserializer<'de>>(from: D) -> Result<Expression, D::Error> {
    let mut expression = Expression::deserialize(from)?;
    quicken(&mut expression);
    Ok(expression)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::random::mix;
    use crate::records::Why;

    const REASONS: [Why; 4] = [Why::Set, Why::SkillEnded, Why::Noticed, Why::Reflex];

    fn any_condition(word: &mut u64, depth: u64) -> Expression {
        *word = mix(*word);
        let (sort, count) = (*word % (1 + 3 * depth.min(1)), (*word >> 8) as usize % 4);
        let mut part = || any_condition(word, depth - 1);
        match sort {
            0 => Expression::Why(REASONS[count]),
            1 => Expression::Not(Box::new(part())),
            2 => Expression::All((0..count).map(|_| part()).collect()),
            _ => Expression::Any((0..count).map(|_| part()).collect()),
        }
    }

    fn holds(expression: &Expression, bits: u32) -> bool {
        match expression {
            Expression::Why(why) => bits & WHY << *why as u32 != 0,
            Expression::Test(test) => test.holds(bits),
            Expression::Not(it) => !holds(it, bits),
            Expression::All(parts) => parts.iter().all(|it| holds(it, bits)),
            Expression::Any(parts) => parts.iter().any(|it| holds(it, bits)),
            other => panic!("{other:?}"),
        }
    }

    #[test]
    fn a_merged_condition_holds_when_the_written_one_does() {
        let mut word = 1;
        for _ in 0..5000 {
            let written = any_condition(&mut word, 4);
            let Condition { test, rest } = Some(written.clone()).into();
            for bits in (0..16).map(|it| it * WHY) {
                let merged = test.holds(bits) && rest.iter().all(|it| holds(it, bits));
                assert_eq!(merged, holds(&written, bits), "{written:?}");
            }
        }
    }
}
