//! One set of memories, ready to be ranked.

use foldhash::HashMap;

use crate::vocabulary::Vocabulary;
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

#[derive(Default)]
pub struct Index {
    /// In order of id.
    pub(crate) documents: Vec<Document>,
    /// Each speaker's name, as words.
    pub(crate) speakers: Vec<Vec<String>>,
    /// The ids of a memory and of one that it rests on.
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
        let (place, mut length, mut tells_time) = (self.documents.len() as u32, 0, false);
        let mut folded = std::mem::take(&mut self.folded);
        for text in [entry.text].into_iter().chain(entry.reply) {
            words::fold(text, &mut folded);
            words::split(&folded, |word| {
                self.vocabulary.add(word, place);
                length += 1;
                tells_time |= english::tells_time(word);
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

    /// Makes room for this many more memories, with this many bytes of text.
    pub fn reserve(&mut self, memories: usize, bytes: usize) {
        self.documents.reserve(memories);
        self.vocabulary.reserve(bytes);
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
