//! The words of one set of memories.

use foldhash::HashMap;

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
    /// Only episodes follow one another.
    pub episode: bool,
}

pub(crate) struct Document {
    pub id: u64,
    pub at: i64,
    pub day: i32,
    pub length: u32,
    pub importance: f32,
    pub speaker: Option<u32>,
    pub pinned: bool,
    pub episode: bool,
    /// It has a question that the next episode may answer.
    pub asks: bool,
    pub tells_time: bool,
    pub removed: bool,
}

/// A stem, and the place of a document for each time that it occurs there.
struct Term {
    stem: Box<str>,
    places: Vec<u32>,
}

#[derive(Default)]
pub struct Index {
    /// In order of id.
    pub(crate) documents: Vec<Document>,
    /// Each speaker's name, as words.
    pub(crate) speakers: Vec<Vec<String>>,
    /// The ids of a memory and of one that it rests on.
    pub(crate) supports: Vec<(u64, u64)>,
    terms: Vec<Term>,
    /// Each term's first three bytes, which are quick to scan.
    beginnings: Vec<[u8; 3]>,
    by_stem: HashMap<Box<str>, u32>,
    /// Spares stemming a word twice. It also says whether the word tells the time.
    by_word: HashMap<Box<str>, (u32, bool)>,
    by_speaker: HashMap<Box<str>, u32>,
    folded: String,
}

fn beginning(stem: &str) -> [u8; 3] {
    std::array::from_fn(|at| stem.as_bytes().get(at).copied().unwrap_or(0))
}

/// Whether two stems are likely forms of one word: the shorter is long enough, and begins the other.
fn akin(one: &str, other: &str) -> bool {
    let (short, long) = if one.len() < other.len() { (one, other) } else { (other, one) };
    let least = if short.is_ascii() { 4 } else { 3 };
    long.starts_with(short)
        && short.chars().count() >= least
        && !words::is_gram(short)
        && !long.contains(|it: char| it.is_ascii_digit())
}

impl Index {
    /// Returns false, and adds nothing, unless the id is the highest so far.
    #[must_use]
    pub fn add(&mut self, entry: &Entry) -> bool {
        if self.documents.last().is_some_and(|last| last.id >= entry.id) {
            return false;
        }
        let (place, mut length, mut tells_time) = (self.documents.len() as u32, 0, false);
        let mut folded = std::mem::take(&mut self.folded);
        for text in [entry.text].into_iter().chain(entry.reply) {
            words::fold(text, &mut folded);
            words::split(&folded, |word| {
                let (term, timely) = self.term(word);
                self.terms[term as usize].places.push(place);
                length += 1;
                tells_time |= timely;
            });
        }
        let asks = folded.contains('?') || !folded.is_ascii() && folded.contains('؟');
        self.folded = folded;
        let speaker = entry.speaker.map(|it| self.speaker(it));
        let day = entry.at.saturating_add(entry.offset).div_euclid(MICROS_IN_DAY) as i32;
        let &Entry { id, at, importance, pinned, episode, .. } = entry;
        #[rustfmt::skip]
        self.documents.push(Document {
            id, at, day, length, importance, speaker, pinned, episode, asks, tells_time,
            removed: false,
        });
        true
    }

    /// Notes that the memory `id` rests on the memory `source`.
    pub fn support(&mut self, id: u64, source: u64) {
        self.supports.push((id, source));
    }

    /// Hides a memory. Its room comes back only when the index is built again.
    pub fn remove(&mut self, id: u64) {
        if let Some(place) = self.place(id) {
            self.documents[place].removed = true;
        }
    }

    pub(crate) fn place(&self, id: u64) -> Option<usize> {
        self.documents.binary_search_by_key(&id, |it| it.id).ok()
    }

    /// The places at which `stem` occurs, then those of stems akin to it, marked false.
    pub(crate) fn places<'a>(&'a self, stem: &'a str) -> impl Iterator<Item = (&'a [u32], bool)> {
        let wanted = beginning(stem);
        (self.beginnings.iter().zip(&self.terms))
            .filter(move |(it, term)| {
                **it == wanted && (*term.stem == *stem || akin(&term.stem, stem))
            })
            .map(move |(_, term)| (term.places.as_slice(), *term.stem == *stem))
    }

    fn term(&mut self, word: &str) -> (u32, bool) {
        if let Some(&known) = self.by_word.get(word) {
            return known;
        }
        let stem = english::stem(word);
        let term = *self.by_stem.entry(stem.as_ref().into()).or_insert_with(|| {
            self.beginnings.push(beginning(&stem));
            self.terms.push(Term { stem: stem.as_ref().into(), places: Vec::new() });
            self.terms.len() as u32 - 1
        });
        let known = (term, english::tells_time(word));
        self.by_word.insert(word.into(), known);
        known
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
