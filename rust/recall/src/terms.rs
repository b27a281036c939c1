//! Words and their occurrences with no ranking, for callers that decide relevance themselves.

use crate::index::Index;
use crate::{english, words};

/// The stem of each word of `text` in order, and whether the word is a stop word.
pub fn stems(text: &str) -> Vec<(String, bool)> {
    let (mut folded, mut all) = (String::new(), Vec::new());
    words::fold(text, &mut folded);
    words::split(&folded, |it| all.push((english::stem(it).into(), english::is_stop_word(it))));
    all
}

/// An id for each occurrence of `stem` (marked true) or of a related stem (false).
pub fn occurrences(index: &Index, stem: &str) -> Vec<(u64, bool)> {
    (index.vocabulary.places(stem))
        .map(|(place, exact)| (&index.documents[place as usize], exact))
        .filter(|(it, _)| !it.removed)
        .map(|(it, exact)| (it.id, exact))
        .collect()
}
