//! The index of one set of memories: their metadata, and which of them have which words.

use std::hash::BuildHasher;
use std::iter::from_fn;
use std::sync::OnceLock;

use foldhash::HashMap;
use foldhash::fast::RandomState;
use hashbrown::HashTable;

use crate::{english, words};

const MICROS_IN_DAY: i64 = 86_400_000_000;

/// A memory, as the index needs it.
pub struct Entry<'a> {
    pub id: u64,
    pub text: &'a str,
    /// The answer, if the memory is an exchange.
    pub reply: Option<&'a str>,
    pub speaker: Option<&'a str>,
    /// Microseconds since 1970 began in UTC, and those by which the local time is ahead.
    pub at: i64,
    pub offset: i64,
    pub importance: f32,
    pub pinned: bool,
    /// Whether it is an episode. Only episodes are linked to their neighbours in time.
    pub episode: bool,
}

pub(crate) struct Document {
    pub id: u64,
    pub at: i64,
    pub day: i32,
    /// Where its `length` words begin among the vocabulary's occurrences.
    start: u32,
    pub length: u32,
    /// How many words it is the first to use, of the documents that haven't been removed.
    pub new_words: u32,
    pub importance: f32,
    pub speaker: Option<u32>,
    pub pinned: bool,
    pub episode: bool,
    /// It has a question that the next episode may answer.
    pub has_question: bool,
    pub mentions_time: bool,
    pub first_person: bool,
    pub removed: bool,
}

/// One NPC's memories about one player, ready to be searched.
#[derive(Default)]
pub struct Index {
    /// In order of id.
    pub(crate) documents: Vec<Document>,
    /// Each speaker's name, as words.
    pub(crate) speakers: Vec<Vec<String>>,
    /// Pairs of ids: a memory, and a memory that is evidence for it.
    pub(crate) supports: Vec<(u64, u64)>,
    pub(crate) vocabulary: Vocabulary,
    by_speaker: HashMap<Box<str>, u32>,
    folded: String,
}

impl Index {
    /// Returns false, and adds nothing, unless the id is the highest so far.
    #[must_use]
    pub fn add(&mut self, entry: &Entry) -> bool {
        if self.documents.last().is_some_and(|last| last.id >= entry.id) {
            return false;
        }
        let (place, start) =
            (self.documents.len() as u32, self.vocabulary.occurrences.len() as u32);
        let (mut length, mut new_words, mut mentions_time, mut first_person) = (0, 0, false, false);
        let mut folded = std::mem::take(&mut self.folded);
        for text in [entry.text].into_iter().chain(entry.reply) {
            words::fold(text, &mut folded);
            words::split(&folded, |word| {
                new_words += u32::from(self.vocabulary.add(word, place));
                length += 1;
                mentions_time |= english::mentions_time(word);
                first_person |= english::is_first_person(word);
            });
        }
        let has_question = folded.contains('?') || !folded.is_ascii() && folded.contains('؟');
        self.folded = folded;
        let speaker = entry.speaker.map(|it| self.speaker(it));
        let day = entry.at.saturating_add(entry.offset).div_euclid(MICROS_IN_DAY) as i32;
        let &Entry { id, at, importance, pinned, episode, .. } = entry;
        #[rustfmt::skip]
        self.documents.push(Document {
            id, at, day, start, length, new_words, importance, speaker, pinned, episode,
            has_question, mentions_time, first_person, removed: false,
        });
        true
    }

    /// Makes room for this many more memories, with this many bytes of text.
    pub fn reserve(&mut self, memories: usize, bytes: usize) {
        self.documents.reserve(memories);
        self.vocabulary.reserve(bytes);
    }

    /// Records that the memory `source` is evidence for the memory `id`.
    pub fn support(&mut self, id: u64, source: u64) {
        self.supports.push((id, source));
    }

    /// Marks a memory as removed. Its space is only freed when the index is rebuilt.
    pub fn remove(&mut self, id: u64) {
        let Some(place) = self.place(id).filter(|&it| !self.documents[it].removed) else { return };
        self.documents[place].removed = true;
        let new_words: Vec<_> = self.new_words(place).collect();
        for first in new_words {
            let mut last = first as usize;
            let next = self.vocabulary.follow(first).find(|&(at, place)| {
                last = at;
                !self.documents[place].removed
            });
            if let Some((at, place)) = next {
                self.vocabulary.occurrences[at].is_first = true;
                self.documents[place].new_words += 1;
            } else {
                self.vocabulary.occurrences[last].next = ALL_REMOVED;
            }
        }
    }

    /// For each word that a document is the first to use, the places of the documents that have it.
    pub(crate) fn uses_of_new_words(
        &self,
        place: usize,
    ) -> impl Iterator<Item = impl Iterator<Item = usize>> {
        self.new_words(place).map(|first| self.vocabulary.follow(first).map(|it| it.1))
    }

    fn new_words(&self, place: usize) -> impl Iterator<Item = u32> {
        let Document { start, length, .. } = self.documents[place];
        (start..start + length).filter(|&at| self.vocabulary.occurrences[at as usize].is_first)
    }

    pub(crate) fn place(&self, id: u64) -> Option<usize> {
        self.documents.binary_search_by_key(&id, |it| it.id).ok()
    }

    fn speaker(&mut self, name: &str) -> u32 {
        if let Some(&known) = self.by_speaker.get(name) {
            return known;
        }
        let mut parts = Vec::new();
        words::fold(name, &mut self.folded);
        words::split(&self.folded, |it| parts.push(it.to_owned()));
        self.by_speaker.insert(name.into(), self.speakers.len() as u32);
        self.speakers.push(parts);
        self.speakers.len() as u32 - 1
    }
}

/// These end a word's list of occurrences. The second also says that the word's next use is new.
const NONE: u32 = u32::MAX;
const ALL_REMOVED: u32 = u32::MAX - 1;

struct Word {
    /// Its offset in `arena`.
    start: usize,
    length: u32,
    /// Its first and latest occurrences.
    first: u32,
    last: u32,
    stem: OnceLock<Box<str>>,
}

impl Word {
    fn text<'a>(&self, arena: &'a str) -> &'a str {
        &arena[self.start..][..self.length as usize]
    }
}

struct Occurrence {
    /// The document's position.
    place: u32,
    /// The same word's next occurrence.
    next: u32,
    /// Whether the word's earlier occurrences, if any, are all in removed documents.
    is_first: bool,
}

/// An inverted index: which documents have which words.
///
/// Most indexes answer a few queries and are dropped, so building one must be cheap. It allocates
/// nothing for each word, and stems a word only when a query term has the same prefix.
#[derive(Default)]
pub(crate) struct Vocabulary {
    arena: String,
    words: Vec<Word>,
    /// The first two bytes of each word's stem, which stemming never changes.
    prefixes: Vec<u16>,
    numbers: HashTable<u32>,
    hasher: RandomState,
    /// Every document's words in order, with a linked list for each word.
    occurrences: Vec<Occurrence>,
}

fn prefix(word: &str) -> u16 {
    u16::from_le_bytes([0, 1].map(|at| word.as_bytes().get(at).copied().unwrap_or(0)))
}

/// Whether two stems are likely forms of one word: the shorter is long, and begins the other.
fn related(one: &str, other: &str) -> bool {
    let (short, long) = if one.len() < other.len() { (one, other) } else { (other, one) };
    let least = if short.is_ascii() { 4 } else { 3 };
    long.starts_with(short)
        && short.chars().count() >= least
        && !words::is_ngram(short)
        && !long.contains(|it: char| it.is_ascii_digit())
}

impl Vocabulary {
    pub fn reserve(&mut self, bytes: usize) {
        let Self { arena, words, hasher, .. } = self;
        let new_words = (bytes / 12).min(2048);
        self.numbers.reserve(new_words, |&it| hasher.hash_one(words[it as usize].text(arena)));
        words.reserve(new_words);
        self.occurrences.reserve(bytes / 6);
    }

    /// Returns whether the word is new: only removed documents have it, if any do.
    pub fn add(&mut self, word: &str, place: u32) -> bool {
        let Self { arena, words, hasher, .. } = self;
        let text = |number: &u32| words[*number as usize].text(arena);
        let entry = (self.numbers).entry(
            hasher.hash_one(word),
            |it| text(it) == word,
            |it| hasher.hash_one(text(it)),
        );
        let number = *entry.or_insert(words.len() as u32).get() as usize;
        let at = self.occurrences.len() as u32;
        let is_first = if number == words.len() {
            let (start, length) = (arena.len(), word.len() as u32);
            words.push(Word { start, length, first: at, last: at, stem: OnceLock::new() });
            arena.push_str(word);
            self.prefixes.push(prefix(english::base_form(word)));
            true
        } else {
            let before = std::mem::replace(&mut words[number].last, at);
            std::mem::replace(&mut self.occurrences[before as usize].next, at) == ALL_REMOVED
        };
        self.occurrences.push(Occurrence { place, next: NONE, is_first });
        is_first
    }

    /// A word's occurrences from `at` on, each with its document's position.
    fn follow(&self, mut at: u32) -> impl Iterator<Item = (usize, usize)> {
        from_fn(move || {
            let it = self.occurrences.get(at as usize)?;
            Some((std::mem::replace(&mut at, it.next) as usize, it.place as usize))
        })
    }

    /// A document's position for each occurrence of `stem` (marked true) or of a related stem
    /// (false).
    pub fn places(&self, stem: &str) -> impl Iterator<Item = (u32, bool)> {
        let wanted = prefix(stem);
        let candidates = self.prefixes.iter().zip(&self.words).filter(move |it| *it.0 == wanted);
        candidates.flat_map(move |(_, word)| {
            let own = word.stem.get_or_init(|| english::stem(word.text(&self.arena)).into());
            let exact = **own == *stem;
            let first = if exact || related(own, stem) { word.first } else { NONE };
            self.follow(first).map(move |(_, place)| (place as u32, exact))
        })
    }
}
