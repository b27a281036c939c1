//! A query's text into what is looked for. It has no syntax: every character is just text.

use foldhash::HashSet;

use crate::dates::NamedDate;
use crate::{english, words};

/// Bounds the time that a query can take.
const MOST_WORDS: usize = 256;

pub struct Query<'a> {
    /// Every word, for finding the speakers that it names.
    pub words: HashSet<&'a str>,
    /// The words that matter, each with its stem. No stem comes twice.
    pub terms: Vec<(&'a str, String)>,
    pub date: Option<NamedDate>,
    pub asks_time: bool,
}

impl<'a> Query<'a> {
    pub fn parse(folded: &'a str) -> Self {
        let mut all = Vec::new();
        words::split(folded, |it| all.push(it));
        let only_filler = all.iter().all(|it| english::is_filler(it));
        let mut seen = HashSet::default();
        let terms = (all.iter())
            .filter(|it| only_filler || !english::is_filler(it))
            .map(|&it| (it, english::stem(it).into_owned()))
            .filter(|(_, stem)| seen.insert(stem.clone()))
            .take(MOST_WORDS)
            .collect();
        let (date, asks_time) = (NamedDate::find(&all), english::asks_time(&all));
        Self { words: all.into_iter().collect(), terms, date, asks_time }
    }
}
