//! Making, moving and using up things.

use smol_str::{SmolStr, format_smolstr};

use crate::host::{Engine, Host, Result, invalid};
use crate::program::Kind;
use crate::records::{Id, Thing, ThingId, Who};
use crate::scene::Scene;
use crate::value::Position;

/// The skills that a kind of thing can suit, in the order in which they are shown.
pub const USES: [&str; 5] = ["eat", "drink", "use", "harvest", "pickUp"];
pub const HARVEST: u8 = 1 << 3;
pub const PICK_UP: u8 = 1 << 4;

impl Kind {
    /// A bit for each of [`USES`].
    pub fn find_uses(&self) -> u8 {
        let fits = [
            self.eat.is_some(),
            self.drink.is_some(),
            self.usage.is_some(),
            self.yields.is_some(),
            self.portable,
        ];
        fits.into_iter().enumerate().map(|(bit, fits)| u8::from(fits) << bit).sum()
    }
}

impl Scene {
    #[inline(always)]
    pub(crate) fn kind(&self, thing: ThingId) -> &Kind {
        &self.kinds[self.things[thing].kind as usize]
    }

    pub fn kind_number(&self, name: &str) -> Result<u32> {
        let unknown = || {
            enliven_core::Error::Unknown(format!("There is no kind of thing {name:.80?}.")).into()
        };
        self.kind_numbers.get(name).copied().ok_or_else(unknown)
    }

    /// How many have grown back, and the ticks that each takes.
    fn regrown(&self, node: ThingId) -> (i64, i64) {
        let Some(seconds) = self.kind(node).regrows else { return (0, 1) };
        let period = ((seconds * self.rate()).round_ties_even() as i64).max(1);
        (self.now().saturating_sub(self.things[node].since).div_euclid(period), period)
    }

    /// Its portions, or a resource's stock with what has grown back.
    #[inline]
    pub(crate) fn left(&self, thing: ThingId) -> f64 {
        let (left, kind) = (self.things[thing].left, self.kind(thing));
        if kind.yields.is_none() || left == kind.stock {
            return left;
        }
        kind.stock.min(left.trunc() + self.regrown(thing).0 as f64)
    }

    pub(crate) fn deplete(&mut self, node: ThingId, count: f64) {
        let (stock, (regrown, period), now) = (self.left(node), self.regrown(node), self.now());
        let (is_full, it) = (stock == self.kind(node).stock, &mut self.things[node]);
        // What has partly grown back goes on growing.
        it.since =
            if is_full { now } else { it.since.saturating_add(regrown.saturating_mul(period)) };
        it.left = stock - count;
    }

    /// A name for a thing of that kind that nothing in the scene has.
    pub fn free_name(&mut self, kind: &str) -> SmolStr {
        loop {
            self.items = self.items.wrapping_add(self.item_step);
            let name = format_smolstr!("{kind:.80}-{}", self.items);
            if self.find(&name).is_none() {
                return name;
            }
        }
    }

    pub(crate) fn check_name(&self, name: &str) -> Result<()> {
        match self.find(name) {
            Some(_) => Err(invalid(format!("the scene already has something named \"{name}\""))),
            None if name.chars().count() > 100 => {
                Err(invalid(format!("the name \"{name}\" has over 100 characters")))
            }
            None => Ok(()),
        }
    }

    /// The name must be free. The caller must then put it somewhere.
    pub(crate) fn create(&mut self, kind: u32, name: Option<SmolStr>) -> ThingId {
        let traits = self.kinds[kind as usize].clone();
        let name = name.unwrap_or_else(|| self.free_name(&traits.name));
        let (thing, made, since) = (self.intern_thing(&name), self.next_key(), self.now());
        let left = if traits.yields.is_some() { traits.stock } else { traits.portions };
        let watchers = std::mem::take(&mut self.things[thing].watchers);
        self.things[thing] =
            Thing { name, is_present: true, kind, left, since, made, watchers, ..Thing::default() };
        self.names.things += 1;
        thing
    }

    pub(crate) fn unregister(&mut self, thing: ThingId) {
        if std::mem::take(&mut self.things[thing].is_present) {
            self.names.things -= 1;
            self.unwatched.push(thing);
        }
    }

    fn take_from_holder(&mut self, thing: ThingId) -> bool {
        let Some(holder) = self.things[thing].holder.take() else { return false };
        self.beings[holder].carried.retain(|it| *it != thing);
        self.note_move(Id::Thing(thing));
        true
    }
}

impl<H: Host> Engine<H> {
    /// Takes it from the ground or its holder. The caller must then put it somewhere.
    pub(crate) fn lift(&mut self, thing: ThingId) {
        if !self.take_from_holder(thing) {
            self.remove_from_space(Id::Thing(thing));
        }
    }

    /// From the ground or its holder. If the game's space fails, nothing has changed.
    pub(crate) fn put_down(&mut self, thing: ThingId, position: Position) -> Result<()> {
        self.add_to_space(Id::Thing(thing), position)?;
        let count = self.count(thing);
        self.lose_gifts(thing, count, None);
        self.take_from_holder(thing);
        Ok(())
    }

    pub(crate) fn hand(&mut self, thing: ThingId, who: Who) {
        // The game's space may have done anything when it was told that the thing was lifted.
        self.take_from_holder(thing);
        if self.things[thing].is_present {
            let it = &mut self.things[thing];
            (it.holder, it.at, it.key) = (Some(who), (0.0, 0.0), 0);
            self.beings[who].carried.push(thing);
            self.note_move(Id::Thing(thing));
            self.lose(Id::Thing(thing), true, Some(who));
        }
    }

    pub(crate) fn destroy(&mut self, thing: ThingId, by: Option<Who>) {
        if self.things[thing].is_present {
            self.lift(thing);
            self.unregister(thing);
            self.lose(Id::Thing(thing), false, by);
        }
    }
}
