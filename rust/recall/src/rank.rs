//! Scores: BM25, spread along the links between memories, and weighted by who spoke and when.
//! A second pass reorders all but the best few by how much each memory tells.

use crate::index::{Document, Index};
use crate::query::Query;
use crate::words;

const BM25_K1: f32 = 1.2;
const BM25_B: f32 = 0.3;
/// A cap on a document's length, in mean lengths. Without it, a long memory that has a word would
/// rank below a memory that is merely next to one that has it.
const MAX_LENGTH: f32 = 3.0;
/// The weight of an occurrence of a related stem, where the same stem counts for 1.
const RELATED_STEM: f32 = 0.4;
/// The shares of a word's score that the episodes one and two steps away get.
const TO_LATER: [f32; 2] = [0.35, 0.35];
const TO_EARLIER: [f32; 2] = [0.4, 0.2];
const TO_ANSWER: f32 = 0.75;
const ALONG_SUPPORT: f32 = 0.5;
/// A pause this long, in microseconds, ends a conversation.
const PAUSE: u64 = 30 * 60 * 1_000_000;
const CONVERSATION: f32 = 0.4;
/// People seldom say their own names, so a speaker's name counts for little as a word.
const NAME_AS_WORD: f32 = 0.2;
const SPEAKER: (f32, f32) = (0.02, 0.6);
const DATE: (f32, f32) = (0.2, 2.0);
const MENTIONS_TIME: f32 = 0.5;
/// These two only break near ties: a recency weighted like relevance halves recall.
const IMPORTANCE: f32 = 0.15;
const RECENCY: f32 = 0.02;
/// How many of the best matches keep their places in the second pass.
const KEPT: usize = 5;
/// The weight of a memory's detail, for a query of up to `FEW_TERMS`. Longer queries say more about
/// what they want, so it falls in proportion.
const DETAIL: f32 = 0.15;
const FEW_TERMS: usize = 3;
/// Keeps a pasted page of text from coming up for every query that it touches.
const MAX_NEW_WORDS: u32 = 32;

/// The searchable memories of several indexes, as one list.
struct Corpus<'a> {
    indexes: &'a [&'a Index],
    /// Each index's episodes in order, and then its other memories, with the index's number.
    documents: Vec<(&'a Document, usize)>,
    /// For each index and place, the position in `documents`.
    positions: Vec<Vec<Option<u32>>>,
    /// Each document's conversation number. A memory that isn't an episode has one to itself.
    conversations: Vec<u32>,
}

impl<'a> Corpus<'a> {
    fn new(indexes: &'a [&'a Index], hidden: &[u64]) -> Self {
        let mut corpus =
            Self { indexes, documents: vec![], positions: vec![], conversations: vec![] };
        let mut conversation = 0;
        for (number, index) in indexes.iter().enumerate() {
            let mut positions = vec![None; index.documents.len()];
            let mut last: Option<i64> = None;
            for episodes in [true, false] {
                for (place, it) in index.documents.iter().enumerate() {
                    if it.episode == episodes
                        && !it.removed
                        && hidden.binary_search(&it.id).is_err()
                    {
                        let continues =
                            episodes && last.is_some_and(|at| at.abs_diff(it.at) < PAUSE);
                        conversation += u32::from(!continues);
                        last = Some(it.at);
                        positions[place] = Some(corpus.documents.len() as u32);
                        corpus.documents.push((it, number));
                        corpus.conversations.push(conversation);
                    }
                }
            }
            corpus.positions.push(positions);
        }
        corpus
    }

    fn position(&self, id: u64) -> Option<usize> {
        (self.indexes.iter().zip(&self.positions))
            .find_map(|(index, positions)| Some(positions[index.place(id)?]? as usize))
    }

    /// The documents that have `stem`, in order, each with its weighted term frequency.
    fn hits(&self, stem: &str) -> Vec<(usize, f32)> {
        let mut found = Vec::new();
        for (index, positions) in self.indexes.iter().zip(&self.positions) {
            let places = index.vocabulary.places(stem);
            found.extend(places.filter_map(|(it, exact)| Some((positions[it as usize]?, exact))));
        }
        found.sort();
        let count =
            |run: &[(u32, bool)]| run.iter().map(|it| if it.1 { 1.0 } else { RELATED_STEM }).sum();
        found.chunk_by(|a, b| a.0 == b.0).map(|run| (run[0].0 as usize, count(run))).collect()
    }

    /// The episodes around one in its conversation, with their shares of its score.
    fn neighbours(&self, at: usize) -> impl Iterator<Item = (usize, f32)> {
        let next = if self.documents[at].0.has_question { TO_ANSWER } else { TO_LATER[0] };
        [(1, next), (2, TO_LATER[1]), (-1, TO_EARLIER[0]), (-2, TO_EARLIER[1])]
            .map(|(step, share)| (at.wrapping_add_signed(step), share))
            .into_iter()
            .filter(move |&(other, _)| {
                self.conversations.get(other) == Some(&self.conversations[at])
            })
    }

    /// Each document's score from words, the best being 1 before its conversation's share is added.
    /// Also counts the terms of full weight that any document has.
    fn by_words(&self, terms: &[(&str, f32)]) -> (Vec<f32>, usize) {
        let count = self.documents.len();
        let words: u64 = self.documents.iter().map(|it| u64::from(it.0.length)).sum();
        let mean_length = words.max(1) as f32 / count as f32;
        let (mut scores, mut best) = (vec![0.0; count], vec![0.0_f32; count]);
        let mut conversations =
            vec![0.0; self.conversations.last().map_or(0, |&it| it as usize + 1)];
        let (mut touched, mut matched_terms) = (Vec::new(), 0);
        for &(stem, weight) in terms {
            let hits = self.hits(stem);
            matched_terms += usize::from(weight >= 1.0 && !hits.is_empty());
            let document_frequency: f32 = hits.iter().map(|it| it.1.min(1.0)).sum();
            let idf = weight
                * libm::logf(
                    1.0 + (count as f32 - document_frequency + 0.5) / (document_frequency + 0.5),
                );
            for &(at, frequency) in &hits {
                let length = self.documents[at].0.length as f32 / mean_length;
                let length = length.min(MAX_LENGTH);
                let damping = BM25_K1 * (1.0 - BM25_B + BM25_B * length);
                // A word counts once however many neighbours have it, so covering a query wins.
                for (other, share) in self.neighbours(at).chain([(at, 1.0)]) {
                    best[other] = best[other].max(share * frequency / (frequency + damping));
                    touched.push(other);
                }
            }
            for at in touched.drain(..) {
                scores[at] += idf * std::mem::take(&mut best[at]);
            }
            for run in hits.chunk_by(|a, b| self.conversations[a.0] == self.conversations[b.0]) {
                let frequency: f32 = run.iter().map(|it| it.1).sum();
                conversations[self.conversations[run[0].0] as usize] +=
                    idf * frequency / (frequency + BM25_K1);
            }
        }
        let top = |all: &[f32]| all.iter().copied().fold(f32::MIN_POSITIVE, f32::max);
        let (top_score, top_conversation) = (top(&scores), top(&conversations));
        for (score, &conversation) in scores.iter_mut().zip(&self.conversations) {
            if *score > 0.0 {
                *score = *score / top_score
                    + CONVERSATION * conversations[conversation as usize] / top_conversation;
            }
        }
        (scores, matched_terms)
    }

    /// For each document, how many words it is the first in its index to use.
    fn new_words(&self) -> Vec<u32> {
        let mut counts: Vec<_> = self.documents.iter().map(|it| it.0.new_words).collect();
        // What is hidden must not affect the ranking, so its words are new in their next use.
        for (index, positions) in self.indexes.iter().zip(&self.positions) {
            for (place, (it, position)) in index.documents.iter().zip(positions).enumerate() {
                if position.is_none() && !it.removed && it.new_words > 0 {
                    let uses = index.uses_of_new_words(place);
                    for at in uses.filter_map(|mut places| places.find_map(|it| positions[it])) {
                        counts[at as usize] += 1;
                    }
                }
            }
        }
        counts
    }

    /// Raises the memories that bring in new words, say when, or speak in the first person.
    ///
    /// A broad question ("What has Ann sold?") matches all the talk about its subject alike, and
    /// its answers are in the few lines that report something.
    fn favour_detail(&self, scores: &mut [f32], matched_terms: usize) {
        let weight = DETAIL * FEW_TERMS as f32 / matched_terms.max(FEW_TERMS) as f32;
        for ((score, &(it, _)), new) in scores.iter_mut().zip(&self.documents).zip(self.new_words())
        {
            if *score > 0.0 {
                let detail = libm::logf((1 + new.min(MAX_NEW_WORDS)) as f32)
                    + f32::from(it.mentions_time)
                    + f32::from(it.first_person);
                *score *= libm::expf(weight * detail);
            }
        }
    }

    fn spread_along_supports(&self, scores: &mut [f32]) {
        let mut gains = Vec::new();
        for &(id, source) in self.indexes.iter().flat_map(|it| &it.supports) {
            if let (Some(one), Some(other)) = (self.position(id), self.position(source)) {
                gains.extend([(one, scores[other]), (other, scores[one])]);
            }
        }
        for (at, score) in gains {
            scores[at] = scores[at].max(ALONG_SUPPORT * score);
        }
    }

    /// The ids with the highest scores above zero. Of equals, the later comes first.
    fn best(&self, scores: &[f32], limit: usize) -> Vec<u64> {
        let scored = scores.iter().zip(&self.documents).filter(|it| *it.0 > 0.0);
        let mut ranked: Vec<_> = scored.map(|(&score, it)| (score, it.0.id)).collect();
        let order = |a: &(f32, u64), b: &(f32, u64)| b.0.total_cmp(&a.0).then(b.1.cmp(&a.1));
        if limit < ranked.len() {
            ranked.select_nth_unstable_by(limit, order);
            ranked.truncate(limit);
        }
        ranked.sort_unstable_by(order);
        ranked.into_iter().map(|it| it.1).collect()
    }
}

/// The ids of the memories that bear on `text`, best first.
///
/// `hidden` has ids to leave out, in order. `hints` adds to some ids' scores, on a scale where the
/// best match by words has 1.
pub fn search(
    indexes: &[&Index],
    text: &str,
    limit: usize,
    hidden: &[u64],
    hints: &[(u64, f32)],
) -> Vec<u64> {
    let mut folded = String::new();
    words::fold(text, &mut folded);
    let (query, corpus) = (Query::parse(&folded), Corpus::new(indexes, hidden));

    let is_named =
        |name: &Vec<String>| !name.is_empty() && name.iter().all(|it| query.words.contains(&**it));
    let named: Vec<Vec<bool>> =
        indexes.iter().map(|index| index.speakers.iter().map(is_named).collect()).collect();
    let named_speaker = |&(it, index): &(&Document, usize)| {
        it.speaker.filter(|&speaker| named[index][speaker as usize]).map(|it| (index, it as usize))
    };
    let mut names: Vec<_> = corpus.documents.iter().filter_map(named_speaker).collect();
    names.dedup();
    let weight = |word: &str| {
        let mut parts = names.iter().flat_map(|&(index, it)| &indexes[index].speakers[it]);
        if parts.any(|it| it == word) { NAME_AS_WORD } else { 1.0 }
    };
    let terms: Vec<_> = query.terms.iter().map(|(word, stem)| (&**stem, weight(word))).collect();

    let (mut scores, matched_terms) = corpus.by_words(&terms);
    for &(id, hint) in hints {
        if let Some(at) = corpus.position(id) {
            scores[at] += hint;
        }
    }
    corpus.spread_along_supports(&mut scores);

    let boost = |score: f32, (floor, gain): (f32, f32), fit: f32| {
        (score + floor * fit) * (1.0 + gain * fit)
    };
    let (count, mut last_day) = (scores.len() as f32, None);
    for (at, (score, entry @ &(it, _))) in scores.iter_mut().zip(&corpus.documents).enumerate() {
        if let Some(date) = &query.date {
            let known = last_day.filter(|&(day, _)| day == it.day);
            let fit = last_day.insert(known.unwrap_or_else(|| (it.day, date.fit(it.day)))).1;
            *score = boost(*score, DATE, fit);
        }
        if named_speaker(entry).is_some() {
            *score = boost(*score, SPEAKER, 1.0);
        }
        if query.asks_time && it.mentions_time {
            *score *= 1.0 + MENTIONS_TIME;
        }
        *score *= 1.0 + IMPORTANCE * it.importance + RECENCY * at as f32 / count;
    }

    let mut found = corpus.best(&scores, limit.min(KEPT));
    if found.len() == KEPT && limit > KEPT {
        for at in found.iter().filter_map(|&id| corpus.position(id)) {
            scores[at] = 0.0;
        }
        corpus.favour_detail(&mut scores, matched_terms);
        found.extend(corpus.best(&scores, limit - KEPT));
    }
    found
}

/// The ids of the recent and the important, best first. The last index's recency counts double.
pub fn recent(indexes: &[&Index], limit: usize, hidden: &[u64]) -> Vec<u64> {
    let mut corpus = Corpus::new(indexes, hidden);
    corpus.documents.sort_by_key(|&(it, index)| (index, it.at, it.id));
    let mut scores = Vec::with_capacity(corpus.documents.len());
    for run in corpus.documents.chunk_by(|a, b| a.1 == b.1) {
        let most = if run[0].1 + 1 == indexes.len() { 0.5 } else { 0.25 };
        scores.extend(run.iter().zip((0..run.len()).rev()).map(|((it, _), newer)| {
            it.importance + if it.pinned { 0.25 } else { 0.0 } + most * 10.0 / (10 + newer) as f32
        }));
    }
    corpus.best(&scores, limit)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Entry;

    const TEXTS: [&str; 6] = ["a b a", "b c", "a d", "c d e", "f", "a b c d e f g"];

    fn add(index: &mut Index, id: u64) {
        #[rustfmt::skip]
        assert!(index.add(&Entry {
            id, text: TEXTS[id as usize], reply: None, speaker: None, at: 0, offset: 0,
            importance: 0.5, pinned: false, episode: true,
        }));
    }

    #[test]
    fn new_words_are_counted_as_if_the_removed_and_the_hidden_had_never_been_added() {
        let ids = 0..TEXTS.len() as u64;
        // Each memory is kept, hidden, removed at once, or removed at the end.
        for fates in 0..4_u64.pow(TEXTS.len() as u32) {
            let with = |fate| ids.clone().filter(move |id| fates >> (2 * id) & 3 == fate);
            let (mut index, mut clean) = (Index::default(), Index::default());
            for id in ids.clone() {
                add(&mut index, id);
                with(2).for_each(|it| index.remove(it));
            }
            with(3).rev().for_each(|it| index.remove(it));
            with(0).for_each(|it| add(&mut clean, it));
            let hidden: Vec<_> = with(1).collect();

            let counts = Corpus::new(&[&index], &hidden).new_words();

            assert_eq!(counts, Corpus::new(&[&clean], &[]).new_words(), "{fates:012b}");
        }
    }
}
