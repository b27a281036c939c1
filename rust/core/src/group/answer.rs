//! A proposal for each of a group: `Body::decide`, `Body::verdict` and `Body::apply`.

use fearless_simd::prelude::*;

use super::tables::{NO_STATE, is};
use super::{
    Aim, BY_REFLEX, GOAL_LENGTH, Group, IDENTITY, LANES, LEFT, MARKS, Mask, NO_GOAL, Outcome,
    QUEUED, Vector, has,
};
use crate::event::{Cause, EventKind};
use crate::kernel::{ENTRIES, Wide};
use crate::machine::{FOREVER, NONE};
use crate::verdict::{self, NO_REASON, Reason};

const fn allowed(outcome: verdict::Outcome) -> u32 {
    (outcome as u32) << 16 | (NO_REASON as u32) << 24
}

const fn rejected(reason: Reason) -> u32 {
    (verdict::Outcome::Rejected as u32) << 16 | (reason as u32) << 24
}

impl<S: Wide, const SMALL: bool> Group<'_, S, SMALL> {
    /// `asked` holds the world's state ids. Also returns the three words of each verdict.
    #[inline(always)]
    pub fn answer(mut self, asked: Vector<S>, duration: Vector<S>) -> (Outcome<S>, [Vector<S>; 3]) {
        let (tables, state, goal, zero) = (self.tables, self.state, self.goal, self.all(0));
        let target = self.look(&tables.by_id, asked >> 2) >> ((asked & 3) << 3) & NO_STATE;
        let known_ids = if SMALL { 2 * ENTRIES } else { 4 * ENTRIES };
        self.hard |= asked.simd_ge(known_ids as u32) | target.simd_eq(NO_STATE);

        let (wanted, priority) =
            (self.look(&tables.traits, target), self.look(&tables.priority, target));
        let (has_goal, queued) = (goal.simd_ne(NO_GOAL), has::<S>(self.words[MARKS], QUEUED));
        let (renews, same) = (goal.simd_eq(target), state.simd_eq(target));
        let resolute = has::<S>(self.words[MARKS], BY_REFLEX) & has::<S>(self.traits, is::STUBBORN);
        let overruled = !renews
            & (has_goal & self.look(&tables.priority, goal).simd_gt(priority)
                | !same & resolute & priority.simd_le(self.look(&tables.armor, state)));
        let continues = !renews & !overruled & same & !has::<S>(wanted, is::RESTART);
        let routed = !(renews | overruled | continues);

        let route = self.route(target, Mask::<S>::splat(self.simd, false));
        let (lane, mut cooldown) = (self.look(&tables.cooldown_lane, target), zero);
        for (at, _) in self.lanes() {
            cooldown = lane.simd_eq((at - LANES) as u32).select(self.words[at], cooldown);
        }
        let (barred, cooling) = (route.not_allowed | route.busy, cooldown.simd_gt(route.wait));
        let plain = cooldown.simd_eq(0) & !has::<S>(wanted, is::REQUIRES_MORE);
        self.hard |= routed & !barred & route.unready & !cooling & !plain;
        let (admitted, waits) = (routed & !barred & !route.unready, route.wait.simd_ne(0));
        let (moving, queuing) = (admitted & !waits, admitted & waits);

        // Each line overrides those before it.
        let mut verdict = [zero, self.all(allowed(verdict::Outcome::Accepted))];
        for (who, wait, code) in [
            (
                route.step.simd_ne(target) & routed | renews,
                zero,
                allowed(verdict::Outcome::Redirected),
            ),
            (queuing, route.wait, allowed(verdict::Outcome::Queued)),
            (renews & queued, self.goal_wait(), allowed(verdict::Outcome::Queued)),
            (routed & route.unready, zero, rejected(Reason::Precondition)),
            (routed & route.unready & cooling, cooldown, rejected(Reason::Cooldown)),
            (routed & route.busy, route.wait, rejected(Reason::Busy)),
            (routed & route.not_allowed, zero, rejected(Reason::NotAllowed)),
            (overruled, zero, rejected(Reason::Overruled)),
        ] {
            verdict = [who.select(wait, verdict[0]), who.select(self.all(code), verdict[1])];
        }
        let verdict = [verdict[0], self.words[IDENTITY] >> 16 | state << 16, verdict[1] | asked];

        let aim = Aim { target, duration, cause: self.all(Cause::Proposal as u32) };
        self.put(GOAL_LENGTH, renews, self.goal_length(aim));
        let movable = has::<S>(self.traits, is::TAKES_DURATION)
            & self.look(&tables.lock, state).simd_ne(FOREVER);
        let prolongs = continues & movable & duration.simd_ne(self.words[LEFT]);
        self.put(LEFT, prolongs, duration);
        let (idle, none) = (continues & queued, self.all(NONE.into()));
        let dropped = self.report(
            has_goal & admitted | idle,
            EventKind::Dropped,
            [self.look(&tables.id, goal), none],
            [none, self.all(Cause::Superseded as u32)],
        );
        let entered = self.go([moving, queuing, idle], route.step, aim);
        let wait = queuing.select(route.wait, self.words[LEFT]);
        (self.close([dropped, entered], admitted | idle | prolongs, wait, !moving), verdict)
    }
}
