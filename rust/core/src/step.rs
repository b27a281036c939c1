//! One tick of one being.
//!
//! Stepping is right at any tick, due or not. The alarms only decide which steps can be left out.

use crate::body::Body;
use crate::draws::draw;
use crate::event::{Cause, Event, EventKind};
use crate::machine::{FOREVER, NONE};
use crate::resolve::Decision;
use crate::routes::bits;
use crate::verdict::Reason;

impl Body<'_> {
    /// Fires the cues, then lets the first of a reflex, the goal and `next` move the being.
    #[inline(always)]
    pub fn step(&mut self, events: &mut Vec<Event>) {
        if !self.state.cues.is_empty() {
            self.fire_cues(events);
        }
        let ended = (self.head.left == 0) | (self.head.woken != 0);
        let mut choice = self.reflex(ended);
        if choice.is_none() && self.head.goal != NONE {
            choice = self.goal(ended, events);
        }
        if choice.is_none() && ended {
            choice = self.next();
        }
        if let Some(it) = choice {
            let decision = Decision::Move { step: it.step };
            self.apply(decision, it.target, it.duration, it.cause, events);
        }
    }

    fn fire_cues(&self, events: &mut Vec<Event>) {
        let (cues, age) = (&self.state.cues, self.elapsed());
        let first = cues.partition_point(|&(at, _)| u64::from(at) < age);
        for &(_, cue) in cues[first..].iter().take_while(|it| u64::from(it.0) == age) {
            events.push(Event { cue, ..self.event(EventKind::Cue, self.state.id) });
        }
    }

    /// The reflexes that apply, as bits in declared order.
    #[inline(always)]
    pub fn applicable_reflexes(&self, ended: bool) -> u64 {
        let by_state = if ended { 0 } else { self.state.holds_back };
        let goal = self.machine.states.get(usize::from(self.head.goal));
        self.state.reflexes & !by_state & !goal.map_or(0, |it| it.holds_back_as_goal)
    }

    #[inline(always)]
    fn reflex(&mut self, ended: bool) -> Option<Choice> {
        let mut candidates = self.applicable_reflexes(ended);
        // The calm region speaks for the reflexes that apply before the state ends.
        if self.is_calm(self.facts(ended).flags) {
            candidates &= self.state.holds_back;
        }
        if candidates == 0 {
            return None;
        }
        self.first_reflex(candidates, ended)
    }

    #[inline(always)]
    fn first_reflex(&mut self, candidates: u64, ended: bool) -> Option<Choice> {
        let choice = bits(candidates)
            .map(|index| &self.machine.reflexes[index])
            .filter(|reflex| reflex.when.holds(&self.facts(ended)))
            .find_map(|reflex| self.choose(reflex.to, FOREVER, Cause::Reflex as u8, ended).ok())?;
        self.retemper();
        Some(choice)
    }

    #[inline(always)]
    fn goal(&mut self, ended: bool, events: &mut Vec<Event>) -> Option<Choice> {
        if !ended && (self.head.goal_queued == 0 || self.lock_wait(0) != 0) {
            return None;
        }
        let head = &*self.head;
        let choice = self.choose(head.goal, head.goal_length, head.goal_cause, ended);
        match choice {
            Ok(_) => self.clear_goal(),
            Err(Reason::NotAllowed) => self.drop_goal(Cause::NotAllowed, events),
            Err(Reason::Cooldown) => self.drop_goal(Cause::Cooldown, events),
            Err(_) => self.drop_goal(Cause::Precondition, events),
        }
        choice.ok()
    }

    #[inline(always)]
    fn next(&mut self) -> Option<Choice> {
        let mut target = self.state.next[0].1;
        if self.state.next.len() > 1 {
            let roll = draw(&mut self.head.draws, u32::MAX.into());
            let winner = self.state.next.iter().find(|&&(below, _)| roll < below);
            target = winner.map_or(target, |it| it.1);
        }
        let cause = match self.head.woken {
            0 => Cause::Finished,
            _ => Cause::Woken,
        };
        self.choose(target, FOREVER, cause as u8, true).ok()
    }

    /// The move to `target`, if the resolver allows it at once.
    #[inline(always)]
    fn choose(&self, target: u16, duration: u32, cause: u8, ended: bool) -> Result<Choice, Reason> {
        match self.decide_route(target, ended) {
            Decision::Move { step } => Ok(Choice { step, target, duration, cause }),
            Decision::Reject { reason, .. } => Err(reason),
            _ => Err(Reason::Busy),
        }
    }
}

/// A move that the resolver has allowed.
#[derive(Clone, Copy)]
struct Choice {
    step: u16,
    target: u16,
    duration: u32,
    cause: u8,
}
