//! The names of living beings, by id and by name.

use std::hash::BuildHasher;

use foldhash::fast::RandomState;
use hashbrown::HashTable;
use smol_str::SmolStr;

use crate::records::BeingId;

const PAGE: usize = 64;

type Page = [Option<(BeingId, SmolStr)>; PAGE];

#[derive(Default)]
pub(super) struct BeingNames {
    /// By slot, in pages, so that a crowd with no names costs next to nothing.
    pages: Vec<Option<Box<Page>>>,
    /// Never iterated, so its order can't affect the world's state.
    slots: HashTable<u32>,
    hasher: RandomState,
}

fn entry(pages: &[Option<Box<Page>>], slot: usize) -> Option<&(BeingId, SmolStr)> {
    pages.get(slot / PAGE)?.as_ref()?[slot % PAGE].as_ref()
}

impl BeingNames {
    pub fn name_of(&self, id: BeingId) -> Option<&str> {
        entry(&self.pages, id.slot()).filter(|it| it.0 == id).map(|it| it.1.as_str())
    }

    pub fn id_of(&self, name: &str) -> Option<BeingId> {
        let has_name = |&slot: &u32| entry(&self.pages, slot as usize).filter(|it| it.1 == name);
        let slot = self.slots.find(self.hasher.hash_one(name), |it| has_name(it).is_some())?;
        has_name(slot).map(|it| it.0)
    }

    /// The being must have no name, and the name no being.
    pub fn insert(&mut self, id: BeingId, name: &str) {
        let (Self { pages, slots, hasher }, slot) = (self, id.slot());
        pages.resize_with(pages.len().max(slot / PAGE + 1), || None);
        let page = pages[slot / PAGE].get_or_insert_with(|| Box::new([const { None }; PAGE]));
        page[slot % PAGE] = Some((id, name.into()));
        let hash_of = |&slot: &u32| {
            entry(pages, slot as usize).map_or(0, |it| hasher.hash_one(it.1.as_str()))
        };
        slots.insert_unique(hasher.hash_one(name), slot as u32, hash_of);
    }

    pub fn remove(&mut self, id: BeingId) {
        let page = self.pages.get_mut(id.slot() / PAGE).and_then(Option::as_mut);
        if let Some((_, name)) = page.and_then(|it| it[id.slot() % PAGE].take()) {
            let hash = self.hasher.hash_one(name.as_str());
            if let Ok(found) = self.slots.find_entry(hash, |&it| it as usize == id.slot()) {
                found.remove();
            }
        }
    }

    /// In order of id.
    pub fn all(&self) -> Vec<&(BeingId, SmolStr)> {
        let mut all: Vec<_> =
            self.pages.iter().flatten().flat_map(|it| it.iter().flatten()).collect();
        all.sort_by_key(|it| it.0);
        all
    }
}
