//! The date that a query names, and how well a memory's own date fits it.

use time::Date;

use crate::english;

const JULIAN_1970: i32 = 2_440_588;
/// People talk of a thing for some days after it, and a little before.
const DAYS_AFTER: i32 = 5;
const DAYS_BEFORE: i32 = 1;

pub struct NamedDate {
    year: Option<i32>,
    month: u8,
    day: Option<u8>,
}

impl NamedDate {
    /// Reads "in May", "8th of May" or "May 8, 2023".
    pub fn find(words: &[&str]) -> Option<Self> {
        (0..words.len()).find_map(|at| {
            let month = english::month(words[at])?;
            let near = || words[at.saturating_sub(2)..words.len().min(at + 3)].iter();
            let digits = || near().map(|it| it.trim_end_matches(char::is_alphabetic));
            let day = digits().find_map(|it| it.parse().ok().filter(|it| (1..=31).contains(it)));
            let year = digits().find_map(|it| it.parse().ok().filter(|it| *it > 99));
            let is_verb_too = matches!(words[at], "may" | "march");
            let led = matches!(words[..at], [.., "in" | "of" | "last" | "during"]);
            let numbered = words[at.saturating_sub(1)..words.len().min(at + 2)]
                .iter()
                .any(|it| it.starts_with(|first: char| first.is_ascii_digit()));
            (!is_verb_too || led || numbered).then_some(Self { year, month, day })
        })
    }

    /// From 0 to 1, for a memory made `day` days after 1970 began.
    pub fn fit(&self, day: i32) -> f32 {
        (day.saturating_sub(DAYS_AFTER)..=day.saturating_add(DAYS_BEFORE))
            .filter_map(|it| Date::from_julian_day(it.saturating_add(JULIAN_1970)).ok())
            .filter(|it| u8::from(it.month()) == self.month)
            .filter(|it| self.year.is_none_or(|year| year == it.year()))
            .map(|it| if self.day.is_none_or(|day| day == it.day()) { 1.0 } else { 0.5 })
            .fold(0.0, f32::max)
    }
}
