//! Tells minds when a player or an enemy comes into sight, and when one is lost.
//!
//! Sight goes both ways, so only one of the two looks: a player, or the one whose faction the
//! other's names as hostile. Those are usually few, and nobody else pays.

use thin_vec::ThinVec;

use crate::host::{Engine, Host, Result};
use crate::random::mix;
use crate::records::{Happening, HappeningKind, Id, Mind, Who, Why};
use crate::scene::Scene;
use crate::space::grid::Search;
use crate::space::{DEAD, Layer, Only, PLAYER};
use crate::table::Handle;
use crate::timers::Owner;

/// Seconds between looks.
const PLAYER_LOOKS: f64 = 0.25;
const ENEMY_LOOKS: f64 = 0.5;
/// One is lost after so many looks, so that a pillar between two who walk doesn't count.
const MISSES: u8 = 3;
/// The nearest so many notice, and twice as many are kept track of.
const MOST_WHO_NOTICE: usize = 64;
/// A mind is asked about sightings at most once in so many seconds.
const QUIET: f64 = 1.0;

impl Scene {
    /// Whether the scene has a map or factions. One with neither has no sightings or blows to tell.
    #[inline(always)]
    pub fn is_watchful(&self) -> bool {
        self.space.map.is_some() || !self.factions.all.is_empty()
    }

    fn is_looked_for(&self, who: Who) -> bool {
        self.beings[who].is_marked && self.is_watchful()
            || self.factions.naming(self.faction_number(who)) != 0
    }

    pub(crate) fn start_looking(&mut self) {
        let mut all = self.beings.select(|it| it.is_present);
        all.retain(|&it| self.is_looked_for(it));
        all.sort_unstable_by_key(|&it| self.beings[it].key);
        all.into_iter().for_each(|it| self.keep_looking(it));
    }

    pub(crate) fn keep_looking(&mut self, who: Who) {
        if self.is_looked_for(who) && self.timer(Owner::Look(who)).order == 0 {
            // Spread, so that an army doesn't look all at one tick.
            let (being, ticks) = (&self.beings[who], (ENEMY_LOOKS * self.rate()) as u64);
            let wait = if being.is_marked { 0 } else { mix(being.id) % ticks.max(1) };
            self.set_timer(Owner::Look(who), self.now() + 1 + wait as i64);
        }
    }

    /// Unlike other happenings, it wakes nobody and turns nobody's attention to a player.
    fn tell_of(&mut self, who: Who, kind: HappeningKind, other: Who) {
        if self.beings[who].mind == Mind::None || !self.is_awake(who) {
            return;
        }
        self.add_happening(who, &Happening::new(kind, other, None));
        if self.timer(Owner::Quiet(who)).order == 0 {
            self.ask_about_sightings(who);
        }
    }

    pub(crate) fn ask_about_sightings(&mut self, who: Who) {
        if self.beings[who].happenings.iter().any(|it| it.kind.is_sighting()) {
            self.prompt(who, Why::Noticed);
            self.set_timer_after(Owner::Quiet(who), QUIET);
        }
    }

    fn tell_both(&mut self, looker: Who, kind: HappeningKind, other: Who) {
        self.tell_of(other, kind, looker);
        let naming = self.factions.naming(self.faction_number(other));
        let other_looks = naming >> self.faction_number(looker) & 1 == 1;
        if self.are_enemies(looker, other) && (self.beings[looker].is_marked || !other_looks) {
            self.tell_of(looker, kind, other);
        }
    }

    /// For one that is leaving the scene.
    pub(crate) fn vanish(&mut self, who: Who) {
        let in_sight = self.beings[who].rarities.as_ref().map(|it| it.in_sight.clone());
        for (other, _) in in_sight.into_iter().flatten() {
            self.tell_of(other, HappeningKind::Lost, who);
        }
    }
}

impl<H: Host> Engine<H> {
    pub(crate) fn look_around(&mut self, who: Who) -> Result<()> {
        let (is_player, sight) = (self.beings[who].is_marked, self.rules.sight);
        if !self.is_looked_for(who) {
            self.beings[who].rarities_mut().in_sight = ThinVec::new();
            return Ok(());
        }
        self.set_timer_after(Owner::Look(who), if is_player { PLAYER_LOOKS } else { ENEMY_LOOKS });
        let mut before = std::mem::take(&mut self.beings[who].rarities_mut().in_sight);
        if self.beings[who].is_dead {
            return Ok(());
        }
        let factions = if is_player { !0 } else { self.factions.naming(self.faction_number(who)) };
        let mut senses = self.spare_senses.take().unwrap_or_default();
        // Neither the dead nor a throng of players may take the places of those who would notice.
        let only = Only::FactionsBut(factions, if is_player { DEAD | PLAYER } else { DEAD });
        let search = Search { only, ..Search::within(sight, MOST_WHO_NOTICE) };
        self.near(who, Layer::Beings, search, &mut senses.found)?;
        let mut now = ThinVec::new();
        for it in &senses.found {
            let other = Who::at(it.id as usize);
            if let Some(place) = before.iter().position(|it| it.0 == other) {
                before.remove(place);
            } else if !self.is_awake(other) || self.beings[other].is_marked && !is_player {
                continue;
            } else {
                self.tell_both(who, HappeningKind::Sighted, other);
            }
            now.push((other, 0));
        }
        let was_cut = senses.found.len() == MOST_WHO_NOTICE;
        self.spare_senses = Some(senses);
        before.truncate(MOST_WHO_NOTICE);
        for (other, misses) in before {
            if !self.has_body(other) || self.beings[other].is_dead {
                continue;
            }
            let is_watching = factions >> self.faction_number(other) & 1 == 1;
            match (is_watching, misses.saturating_add(1)) {
                (false, _) => {}
                _ if was_cut && self.sees(who, Id::Being(other))? => now.push((other, 0)),
                (_, MISSES..) => self.tell_both(who, HappeningKind::Lost, other),
                (_, misses) => now.push((other, misses)),
            }
        }
        self.beings[who].rarities_mut().in_sight = now;
        Ok(())
    }
}
