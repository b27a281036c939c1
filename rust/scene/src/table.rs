//! Records by integer handle, which can be saved a few at a time while they go on changing.

use std::marker::PhantomData;
use std::ops::{Index, IndexMut};

use serde::Serialize;

/// A record's place in its table. Nothing that a scene does may depend on it, since a restore
/// gives out new ones.
pub trait Handle: Copy {
    fn at(index: usize) -> Self;
    fn index(self) -> usize;
}

macro_rules! handle {
    ($(#[$doc:meta])* $name:ident) => {
        $(#[$doc])*
        #[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
        #[derive(serde::Serialize, serde::Deserialize)]
        pub struct $name(std::num::NonZeroU32);

        impl Default for $name {
            fn default() -> Self {
                Self(std::num::NonZeroU32::MIN)
            }
        }

        impl $crate::table::Handle for $name {
            #[inline(always)]
            fn at(index: usize) -> Self {
                Self(std::num::NonZeroU32::MIN.saturating_add(index as u32))
            }

            #[inline(always)]
            fn index(self) -> usize {
                self.0.get() as usize - 1
            }
        }
    };
}
pub(crate) use handle;

/// A save that is under way. A record is written before its first change, or when its turn comes.
struct Saving {
    unwritten: Vec<bool>,
    next: usize,
    written: Written,
}

/// Records as MessagePack: for each, an array of its handle and itself.
#[derive(Default)]
pub struct Written {
    pub count: u32,
    pub bytes: Vec<u8>,
}

pub struct Table<K, T> {
    /// A vacant row holds the default.
    rows: Vec<T>,
    is_used: Vec<bool>,
    vacant: Vec<u32>,
    saving: Option<Box<Saving>>,
    handle: PhantomData<K>,
}

impl<K, T> Default for Table<K, T> {
    fn default() -> Self {
        let (rows, is_used, vacant) = Default::default();
        Self { rows, is_used, vacant, saving: None, handle: PhantomData }
    }
}

impl<K: Handle + Serialize, T: Default + Serialize> Table<K, T> {
    pub fn len(&self) -> usize {
        self.rows.len() - self.vacant.len()
    }

    /// One more than the highest index that has been given out.
    pub fn span(&self) -> usize {
        self.rows.len()
    }

    /// Makes room for so many records in all. Room that isn't used takes no memory.
    #[inline]
    pub fn make_room(&mut self, count: usize) {
        self.rows.reserve(count.saturating_sub(self.rows.len()));
    }

    pub fn get(&self, key: K) -> Option<&T> {
        self.rows.get(key.index()).filter(|_| self.is_used[key.index()])
    }

    #[inline]
    pub fn insert(&mut self, row: T) -> K {
        let Some(index) = self.vacant.pop().map(|it| it as usize) else {
            self.rows.push(row);
            self.is_used.push(true);
            return K::at(self.rows.len() - 1);
        };
        (self.rows[index], self.is_used[index]) = (row, true);
        K::at(index)
    }

    #[inline]
    pub fn remove(&mut self, key: K) {
        self[key] = T::default();
        if std::mem::take(&mut self.is_used[key.index()]) {
            self.vacant.push(key.index() as u32);
        }
    }

    pub fn iter(&self) -> impl Iterator<Item = (K, &T)> {
        let rows = self.rows.iter().zip(&self.is_used).enumerate();
        rows.filter(|it| *it.1.1).map(|(index, (row, _))| (K::at(index), row))
    }

    /// The handles of the records for which `is_wanted` holds.
    pub fn select(&self, mut is_wanted: impl FnMut(&T) -> bool) -> Vec<K> {
        self.iter().filter(|it| is_wanted(it.1)).map(|it| it.0).collect()
    }

    /// For work that takes `&mut` but changes nothing that is saved.
    pub fn unsaved_mut(&mut self) -> impl Iterator<Item = &mut T> {
        self.rows.iter_mut().zip(&self.is_used).filter(|it| *it.1).map(|it| it.0)
    }

    /// Starts loading the first `LINES` cache lines of a record.
    #[inline(always)]
    pub fn prefetch<const LINES: usize>(&self, key: K) {
        prefetch_lines(self.rows.as_ptr().wrapping_add(key.index()), LINES);
    }

    /// Begins a save of the records as they are now, in place of any that is under way.
    pub fn begin_saving(&mut self) {
        let unwritten = self.is_used.clone();
        self.saving = Some(Box::new(Saving { unwritten, next: 0, written: Written::default() }));
    }

    /// Writes up to `budget` records, and takes that from it. Returns whether all are written.
    pub fn save_some(&mut self, budget: &mut usize) -> bool {
        while let Some(saving) = self.saving.as_mut().filter(|it| it.next < it.unwritten.len()) {
            if *budget == 0 {
                return false;
            }
            let index = saving.next;
            saving.next += 1;
            *budget -= usize::from(saving.unwritten[index]);
            self.write(index);
        }
        true
    }

    pub fn end_saving(&mut self) -> Written {
        self.saving.take().map(|it| it.written).unwrap_or_default()
    }

    /// All the records at once, whatever other save is under way.
    pub fn saved(&self) -> Written {
        let mut written = Written::default();
        self.iter().for_each(|it| written.push(&it));
        written
    }

    #[cold]
    fn write(&mut self, index: usize) {
        if let Some(saving) = &mut self.saving
            && saving.unwritten.get_mut(index).is_some_and(std::mem::take)
        {
            saving.written.push(&(K::at(index), &self.rows[index]));
        }
    }
}

impl Written {
    fn push(&mut self, row: &impl Serialize) {
        self.count += 1;
        rmp_serde::encode::write(&mut self.bytes, row).expect("a record is plain data");
    }
}

impl<K: Handle, T> Index<K> for Table<K, T> {
    type Output = T;

    #[inline(always)]
    fn index(&self, key: K) -> &T {
        &self.rows[key.index()]
    }
}

impl<K: Handle + Serialize, T: Default + Serialize> IndexMut<K> for Table<K, T> {
    #[inline(always)]
    fn index_mut(&mut self, key: K) -> &mut T {
        if self.saving.is_some() {
            self.write(key.index());
        }
        &mut self.rows[key.index()]
    }
}

/// Starts loading so many cache lines.
#[inline(always)]
pub fn prefetch_lines<T>(first: *const T, lines: usize) {
    let first = first.cast::<u8>();
    (0..lines).for_each(|line| enliven_core::prefetch_early(first.wrapping_add(64 * line)));
}
