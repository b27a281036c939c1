//! A tick for each of a group: `Body::act`, for those whom no reflex can move.

use fearless_simd::prelude::*;

use super::{
    Aim, FLAGS, GOAL_LENGTH, Group, LEFT, MARKS, Mask, NO_GOAL, Outcome, QUEUED, WOKEN, has,
};
use crate::event::{Cause, EventKind, NO_CAUSE};
use crate::kernel::Wide;
use crate::machine::{FOREVER, NONE};

impl<S: Wide, const SMALL: bool> Group<'_, S, SMALL> {
    #[inline(always)]
    pub fn step(mut self) -> Outcome<S> {
        let (tables, state, marks) = (self.tables, self.state, self.words[MARKS]);
        let (nobody, forever) = (Mask::<S>::splat(self.simd, false), self.all(FOREVER));
        let (woken, queued) = (has::<S>(marks, WOKEN), has::<S>(marks, QUEUED));
        let ended = self.words[LEFT].simd_eq(0) | woken;
        let flags = ended.select(self.words[FLAGS], self.held_flags());
        self.hard |= self.differs(&tables.still, state, flags);
        for (at, lane) in self.lanes() {
            if lane.is_watched {
                self.hard |= self.outside(&lane.still, state, self.words[at]);
            }
        }

        let none = self.all(NONE.into());
        let (mut cue, mut wait) = (none, queued.select(self.goal_wait(), self.words[LEFT]));
        for [times, ids] in &tables.cues {
            let at = self.look(times, state);
            cue = at.simd_eq(self.age).select(self.look(ids, state), cue);
            wait = wait.min(at.simd_gt(self.age).select(self.count_down(at, self.age), forever));
        }
        let (id, no_cause) = (self.look(&tables.id, state), self.all(NO_CAUSE.into()));
        let cued = self.report(cue.simd_ne(none), EventKind::Cue, [id, none], [cue, no_cause]);

        let pursues = self.goal.simd_ne(NO_GOAL) & (ended | queued & self.lock_wait(0).simd_eq(0));
        let mut next = self.look(&tables.usual_next, state);
        if tables.has_choices {
            let rolls = ended & !pursues & self.look(&tables.choices, state).simd_gt(1);
            let roll = self.draw(rolls.select(forever, self.all(0)));
            for [highest, choice] in &tables.next {
                let wins = rolls & roll.simd_le(self.look(highest, state));
                next = wins.select(self.look(choice, state), next);
            }
        }
        let cause = woken.select(self.all(Cause::Woken as u32), self.all(Cause::Finished as u32));
        let aim = Aim {
            target: pursues.select(self.goal, next),
            duration: pursues.select(self.words[GOAL_LENGTH], forever),
            cause: pursues.select(marks & 0xFF, cause),
        };
        let (moving, route) = (pursues | ended, self.route(aim.target, ended));
        self.hard |= moving & (route.not_allowed | route.unready | route.wait.simd_ne(0));
        let entered = self.go([moving, nobody, nobody], route.step, aim);
        self.close([cued, entered], !nobody, wait, nobody)
    }
}
