//! Which documents have which words.
//!
//! Most indexes answer a few queries and are let go, so building one must be cheap: it allocates
//! nothing for each word, and stems a word only when a query begins as it does.

use std::hash::BuildHasher;
use std::iter::successors;
use std::sync::OnceLock;

use foldhash::fast::RandomState;
use hashbrown::HashTable;

use crate::{english, words};

const NONE: u32 = u32::MAX;

struct Word {
    /// Its place in `letters`.
    start: usize,
    length: u32,
    /// Its latest occurrence.
    last: u32,
    stem: OnceLock<Box<str>>,
}

impl Word {
    fn text<'a>(&self, letters: &'a str) -> &'a str {
        &letters[self.start..][..self.length as usize]
    }
}

#[derive(Default)]
pub struct Vocabulary {
    letters: String,
    words: Vec<Word>,
    /// The first two bytes of each word's stem, which stemming never changes.
    beginnings: Vec<u16>,
    numbers: HashTable<u32>,
    hasher: RandomState,
    /// A document's place, and the same word's occurrence before this one.
    occurrences: Vec<(u32, u32)>,
}

fn beginning(word: &str) -> u16 {
    u16::from_le_bytes([0, 1].map(|at| word.as_bytes().get(at).copied().unwrap_or(0)))
}

/// Whether two stems are likely forms of one word: the shorter is long, and begins the other.
fn akin(one: &str, other: &str) -> bool {
    let (short, long) = if one.len() < other.len() { (one, other) } else { (other, one) };
    let least = if short.is_ascii() { 4 } else { 3 };
    long.starts_with(short)
        && short.chars().count() >= least
        && !words::is_gram(short)
        && !long.contains(|it: char| it.is_ascii_digit())
}

impl Vocabulary {
    pub fn reserve(&mut self, bytes: usize) {
        let Self { letters, words, hasher, .. } = self;
        let new_words = (bytes / 12).min(2048);
        self.numbers.reserve(new_words, |&it| hasher.hash_one(words[it as usize].text(letters)));
        words.reserve(new_words);
        self.occurrences.reserve(bytes / 6);
    }

    pub fn add(&mut self, word: &str, place: u32) {
        let Self { letters, words, hasher, .. } = self;
        let text = |number: &u32| words[*number as usize].text(letters);
        let entry = (self.numbers).entry(
            hasher.hash_one(word),
            |it| text(it) == word,
            |it| hasher.hash_one(text(it)),
        );
        let number = *entry.or_insert(words.len() as u32).get() as usize;
        if number == words.len() {
            let (start, length) = (letters.len(), word.len() as u32);
            words.push(Word { start, length, last: NONE, stem: OnceLock::new() });
            letters.push_str(word);
            self.beginnings.push(beginning(english::regular(word)));
        }
        let before = std::mem::replace(&mut words[number].last, self.occurrences.len() as u32);
        self.occurrences.push((place, before));
    }

    /// A document's place for each occurrence of `stem`, or, marked false, of a stem akin to it.
    pub fn places(&self, stem: &str) -> impl Iterator<Item = (u32, bool)> {
        let wanted = beginning(stem);
        let candidates = self.beginnings.iter().zip(&self.words).filter(move |it| *it.0 == wanted);
        candidates.flat_map(move |(_, word)| {
            let own = word.stem.get_or_init(|| english::stem(word.text(&self.letters)).into());
            let exact = **own == *stem;
            let last = if exact || akin(own, stem) { word.last } else { NONE };
            let occurrence = |at: u32| self.occurrences.get(at as usize);
            successors(occurrence(last), move |it| occurrence(it.1)).map(move |it| (it.0, exact))
        })
    }
}
