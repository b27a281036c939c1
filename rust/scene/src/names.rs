//! Beings and things by name.
//!
//! A record outlasts its being or thing for as long as anything mentions it, and one that comes
//! back under the same name has the same handle. So a handle means just what the name does.

use std::collections::BTreeSet;
use std::hash::BuildHasher;

use foldhash::fast::RandomState;
use hashbrown::HashTable;
use smol_str::{SmolStr, StrExt};

use crate::records::{Being, Id, Thing, ThingId, Visitor, Who};
use crate::scene::Scene;
use crate::table::Handle;
use crate::value::Value;

/// Names of absent beings are looked over when there are this many, or more than at the last look.
const FEWEST_TO_SWEEP: usize = 1024;
const THING: u32 = 1 << 31;

#[derive(Default)]
pub struct Names {
    /// By the folded name. Only ever searched, so its order can't affect the scene.
    table: HashTable<u32>,
    hasher: RandomState,
    pub beings: usize,
    pub things: usize,
    pub players: BTreeSet<Who>,
    kept_at_last_sweep: usize,
}

/// The same for names that differ only in letter case, kinds of space and unseen characters.
fn folded(name: &str) -> SmolStr {
    if name.is_ascii() {
        return name.to_ascii_lowercase_smolstr();
    }
    let seen = name.chars().filter_map(|letter| match letter {
        '\u{a0}' | '\u{1680}' | '\u{2000}'..='\u{200a}' | '\u{202f}' | '\u{205f}' | '\u{3000}' => {
            Some(' ')
        }
        '\u{ad}' | '\u{61c}' | '\u{180e}' | '\u{200b}'..='\u{200f}' | '\u{2060}' => None,
        _ => Some(letter),
    });
    caseless::Caseless::default_case_fold(seen).collect()
}

fn packed(id: Id) -> u32 {
    match id {
        Id::Being(who) => who.index() as u32,
        Id::Thing(thing) => thing.index() as u32 | THING,
    }
}

#[inline(always)]
fn unpacked(word: u32) -> Id {
    match word & THING {
        0 => Id::Being(Who::at(word as usize)),
        _ => Id::Thing(ThingId::at((word & !THING) as usize)),
    }
}

impl Scene {
    #[inline(always)]
    pub fn name(&self, id: Id) -> &SmolStr {
        match id {
            Id::Being(who) => &self.beings[who].name,
            Id::Thing(thing) => &self.things[thing].name,
        }
    }

    #[inline(always)]
    pub fn name_of(&self, who: Who) -> SmolStr {
        self.beings[who].name.clone()
    }

    pub(crate) fn names_of(&self, all: &[Who]) -> Vec<SmolStr> {
        all.iter().map(|&it| self.name_of(it)).collect()
    }

    /// The value, with a name in place of a being or a thing.
    #[inline]
    pub(crate) fn named(&self, value: &Value) -> Value {
        value.id().map_or_else(|| value.clone(), |id| Value::Text(self.name(id).clone()))
    }

    #[inline(always)]
    pub(crate) fn is_present(&self, id: Id) -> bool {
        match id {
            Id::Being(who) => self.beings[who].is_present,
            Id::Thing(thing) => self.things[thing].is_present,
        }
    }

    /// The records that may have a name like this one.
    fn candidates(&self, key: &str) -> impl Iterator<Item = Id> {
        self.names.table.iter_hash(self.names.hasher.hash_one(key)).map(|&it| unpacked(it))
    }

    fn records_named(&self, name: &str) -> impl Iterator<Item = Id> {
        let hash = self.names.hasher.hash_one(folded(name).as_str());
        let all = self.names.table.iter_hash(hash).map(|&it| unpacked(it));
        all.filter(move |&it| self.name(it) == name)
    }

    /// What is in the scene under exactly that name.
    pub fn find(&self, name: &str) -> Option<Id> {
        self.records_named(name).find(|&it| self.is_present(it))
    }

    /// Letter case only matters between two names that differ in nothing else.
    pub fn lookup(&self, name: &str) -> Option<Id> {
        self.find(name).or_else(|| {
            let key = folded(name);
            let is_alike = |&it: &Id| self.is_present(it) && folded(self.name(it)) == key;
            let mut alike = self.candidates(&key).filter(is_alike);
            alike.next().filter(|&first| alike.all(|it| it == first))
        })
    }

    /// The being or the player of that name, whether or not it is in the scene.
    pub fn who(&self, name: &str) -> Option<Who> {
        self.records_named(name)
            .find_map(|it| if let Id::Being(who) = it { Some(who) } else { None })
    }

    pub fn intern(&mut self, name: &str) -> Who {
        self.who(name).unwrap_or_else(|| {
            let who = self.beings.insert(Being { name: name.into(), ..Being::default() });
            self.index(Id::Being(who));
            who
        })
    }

    /// `None` for the empty name, which stands for nobody.
    pub fn intern_player(&mut self, name: &str) -> Option<Who> {
        (!name.is_empty()).then(|| self.intern(name))
    }

    pub(crate) fn intern_thing(&mut self, name: &str) -> ThingId {
        if let Some(Id::Thing(thing)) =
            self.records_named(name).find(|it| matches!(it, Id::Thing(_)))
        {
            return thing;
        }
        let thing = self.things.insert(Thing { name: name.into(), ..Thing::default() });
        self.index(Id::Thing(thing));
        thing
    }

    fn index(&mut self, id: Id) {
        let mut table = std::mem::take(&mut self.names.table);
        table.insert_unique(self.hash_of(id), packed(id), |&it| self.hash_of(unpacked(it)));
        self.names.table = table;
    }

    fn hash_of(&self, id: Id) -> u64 {
        self.names.hasher.hash_one(folded(self.name(id)).as_str())
    }

    fn unindex(&mut self, id: Id) {
        let hash = self.hash_of(id);
        if let Ok(entry) = self.names.table.find_entry(hash, |&it| it == packed(id)) {
            entry.remove();
        }
    }

    /// Frees the record of a thing that has gone, unless a run mentions it.
    pub(crate) fn forget_thing(&mut self, thing: ThingId) {
        if self.things.get(thing).is_some_and(|it| !it.is_present && it.watchers.is_empty()) {
            self.unindex(Id::Thing(thing));
            self.things.remove(thing);
        }
    }

    pub fn set_player(&mut self, who: Who, is_player: bool) {
        if self.beings[who].is_player != is_player {
            self.beings[who].is_player = is_player;
            match is_player {
                true => self.names.players.insert(who),
                false => self.names.players.remove(&who),
            };
            self.regroup(who);
        }
    }

    #[inline(always)]
    pub fn has_players(&self) -> bool {
        !self.names.players.is_empty()
    }

    #[inline(always)]
    pub(crate) fn if_player(&self, who: Who) -> Option<Who> {
        (self.has_players() && self.beings[who].is_player).then_some(who)
    }

    pub(crate) fn sweep_if_due(&mut self) {
        let (absent, names) = (self.beings.len() - self.names.beings, &self.names);
        if absent > FEWEST_TO_SWEEP.max(2 * names.kept_at_last_sweep).max(names.beings / 4) {
            self.sweep();
        }
    }

    /// Frees the names of absent beings that nothing mentions.
    pub(crate) fn sweep(&mut self) {
        struct Mentioned(Vec<bool>);
        impl Visitor for Mentioned {
            fn being(&mut self, who: &mut Who) {
                self.0[who.index()] = true;
            }
        }
        if self.depth > 0 || self.beings.len() == self.names.beings {
            return;
        }
        self.tidy();
        let Self { beings, traced, .. } = self;
        self.reports.retain(|&it, _| beings[it].is_present);
        traced.retain(|it| beings[it.0].is_present);
        let mut mentioned = Mentioned(vec![false; self.beings.span()]);
        self.beings.unsaved_mut().for_each(|it| it.visit(&mut mentioned));
        self.runs.unsaved_mut().for_each(|it| it.visit(&mut mentioned));
        self.talks.unsaved_mut().for_each(|it| it.visit(&mut mentioned));
        let is_bare =
            |it: &Being| !(it.is_present || it.is_player || it.is_abroad) && it.notes.is_empty();
        for who in self.beings.select(is_bare).into_iter().filter(|it| !mentioned.0[it.index()]) {
            self.unindex(Id::Being(who));
            self.beings.remove(who);
        }
        self.names.kept_at_last_sweep = self.beings.len() - self.names.beings;
    }
}
