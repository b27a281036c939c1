//! Direct changes to living beings between ticks: forced states, stimuli, needs, flags and effects.
//!
//! A batch acts like the same calls one by one, except that it is checked first: if any of them
//! would fail, none is made.

use crate::error::{Error, Result, no_such};
use crate::event::Cause;
use crate::exec::Column;
use crate::records::{BeingId, packed};
use crate::units::FOREVER;
use crate::vessel::catalog::StateId;
use crate::world::World;

impl World {
    /// Enters states at once, with no checks.
    pub fn force(
        &mut self,
        ids: &[BeingId],
        states: Column<i64>,
        seconds: Column<Option<f64>>,
    ) -> Result<()> {
        states.check("states", ids.len())?;
        let durations = self.durations(seconds, ids.len())?;
        self.check_event_cap()?;
        let targets = (ids.iter().enumerate())
            .map(|(index, &id)| self.own_state(id, states.at(index)))
            .collect::<Result<Vec<_>>>()?;
        self.change_each(ids, |index, body, events| {
            body.focus(body.machine.state(targets[index]).layer.into());
            body.drop_goal(Cause::Superseded, events);
            let duration = Column(&durations).at(index);
            body.enter(targets[index], duration, Cause::Forced as u8, events);
            body.focus(0);
        });
        Ok(())
    }

    fn own_state(&self, id: BeingId, state: i64) -> Result<u16> {
        let (machine, StateId(number)) = (self.find(id)?.2, state.into());
        machine.find(number).ok_or_else(|| {
            Error::Unknown(match self.catalog.state_names().get(usize::from(number)) {
                Some(name) => no_such("state", name, &machine.state_names),
                None => format!("There is no state with id {state}."),
            })
        })
    }

    /// Returns whether each being noticed. One that does so in a quiet state is woken.
    pub fn stimulate(&mut self, ids: &[BeingId], strengths: Column<f64>) -> Result<Vec<bool>> {
        strengths.check("strength", ids.len())?;
        if let Some(bad) = strengths.0.iter().find(|it| !(0.0..=1.0).contains(*it)) {
            return Err(Error::Invalid(format!("a strength must be from 0 to 1, not {bad:?}")));
        }
        ids.iter().try_for_each(|&id| self.find(id).map(drop))?;
        let mut noticed = vec![true; ids.len()];
        self.change_each(ids, |index, body, _| {
            if let Some(least) = body.state.wakes_at {
                noticed[index] = strengths.at(index) >= least;
                body.head.track.packed |= packed::WOKEN * u32::from(noticed[index]);
            }
        });
        Ok(noticed)
    }

    /// Writes a need, rounded to four decimals and clamped to its range.
    pub fn set_need(&mut self, ids: &[BeingId], name: &str, levels: Column<f64>) -> Result<()> {
        let (needs, rate) = (self.needs_to_write(ids, name, levels)?, self.catalog.rate);
        self.change_each(ids, |index, body, events| {
            let (need, known) = (needs[index], body.urgent());
            body.set_level(need, rate.units(levels.at(index)) - body.machine.needs[need].floor);
            body.report_urgent(known, events);
        });
        Ok(())
    }

    /// Adds an amount to each of these needs, all at once for each being.
    pub fn change_needs(&mut self, ids: &[BeingId], amounts: &[(&str, Column<f64>)]) -> Result<()> {
        let needs = (amounts.iter())
            .map(|&(name, amounts)| self.needs_to_write(ids, name, amounts))
            .collect::<Result<Vec<_>>>()?;
        ids.iter().try_for_each(|&id| self.find(id).map(drop))?;
        let rate = self.catalog.rate;
        self.change_each(ids, |index, body, events| {
            let known = body.urgent();
            for (needs, (_, amounts)) in needs.iter().zip(amounts) {
                let need = needs[index];
                body.set_level(need, body.level(need) + rate.units(amounts.at(index)));
            }
            body.report_urgent(known, events);
        });
        Ok(())
    }

    /// Checks a write, and returns the need's place in each being's vessel.
    fn needs_to_write(
        &self,
        ids: &[BeingId],
        name: &str,
        values: Column<f64>,
    ) -> Result<Vec<usize>> {
        values.check("values", ids.len())?;
        if let Some(bad) = values.0.iter().find(|it| !it.is_finite()) {
            return Err(Error::Invalid(format!("a need must be a finite number, not {bad}")));
        }
        let needs = self.places(ids, "need", name, |it| &it.need_names)?;
        // Writes that can't make an event are still allowed at the cap.
        if let Err(full) = self.check_event_cap() {
            let can_report = |(&id, &need)| {
                self.find(id).is_ok_and(|it| it.2.urgencies.iter().any(|it| it.counter == need))
            };
            if ids.iter().zip(&needs).any(can_report) {
                return Err(full);
            }
        }
        Ok(needs)
    }

    /// Applies an effect, for so many seconds or else for its own duration.
    pub fn apply_effect(
        &mut self,
        ids: &[BeingId],
        name: &str,
        seconds: Column<Option<f64>>,
    ) -> Result<()> {
        let durations = self.durations(seconds, ids.len())?;
        let effects = self.places(ids, "effect", name, |it| &it.effect_names)?;
        self.check_event_cap()?;
        self.change_each(ids, |index, body, events| {
            let length = Some(Column(&durations).at(index)).filter(|&it| it != FOREVER);
            body.apply_effect(effects[index], length, events);
        });
        Ok(())
    }

    /// Ends an effect with all its stacks. Returns whether each being had it.
    pub fn remove_effect(&mut self, ids: &[BeingId], name: &str) -> Result<Vec<bool>> {
        let effects = self.places(ids, "effect", name, |it| &it.effect_names)?;
        self.check_event_cap()?;
        let mut had = Vec::with_capacity(ids.len());
        self.change_each(ids, |index, body, events| {
            had.push(body.end_effect(effects[index], Cause::Removed, events));
        });
        Ok(had)
    }

    /// Writes the game's value of a flag, which a state's `holds` may hide for now.
    pub fn set_flag(&mut self, ids: &[BeingId], name: &str, values: Column<bool>) -> Result<()> {
        values.check("values", ids.len())?;
        let bits = self.places(ids, "flag", name, |it| &it.flag_names)?;
        self.change_each(ids, |index, body, _| {
            let (flags, bit) = (&mut body.head.flags, bits[index]);
            *flags = *flags & !(1 << bit) | u32::from(values.at(index)) << bit;
        });
        Ok(())
    }
}
