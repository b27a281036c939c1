//! English stemming and word lists. Other languages match on whole words and shared prefixes.

use std::borrow::Cow;

use rust_stemmers::{Algorithm, Stemmer};

pub fn stem(word: &str) -> Cow<'_, str> {
    if !word.is_ascii() {
        return word.into();
    }
    Stemmer::create(Algorithm::English).stem(base_form(word))
}

/// The base form of an irregular word. Queries tend to use the plain verb, and memories the past
/// tense.
#[rustfmt::skip]
pub fn base_form(word: &str) -> &str {
    match word {
        "ate" | "eaten" => "eat", "became" => "become", "began" | "begun" => "begin",
        "bitten" => "bite", "bled" => "bleed", "bought" => "buy", "broke" | "broken" => "break",
        "brought" => "bring", "built" => "build", "burnt" => "burn", "came" => "come",
        "caught" => "catch", "chose" | "chosen" => "choose", "drank" => "drink",
        "drew" | "drawn" => "draw", "drove" | "driven" => "drive", "dug" => "dig", "fed" => "feed",
        "fell" | "fallen" => "fall", "felt" => "feel", "fled" => "flee", "flew" | "flown" => "fly",
        "forgot" | "forgotten" => "forget", "fought" => "fight", "found" => "find",
        "gave" | "given" => "give", "got" | "gotten" => "get", "grew" | "grown" => "grow",
        "heard" => "hear", "held" => "hold", "hid" | "hidden" => "hide", "kept" => "keep",
        "knew" | "known" => "know", "led" => "lead", "left" => "leave", "lent" => "lend",
        "lost" => "lose", "made" => "make", "met" => "meet", "paid" => "pay", "ran" => "run",
        "rode" | "ridden" => "ride", "said" => "say", "sang" | "sung" => "sing", "sat" => "sit",
        "saw" | "seen" => "see", "sent" => "send", "shot" => "shoot", "slept" => "sleep",
        "slew" | "slain" => "slay", "sold" => "sell", "spent" => "spend",
        "spoke" | "spoken" => "speak", "stole" | "stolen" => "steal", "stood" => "stand",
        "struck" => "strike", "swam" => "swim", "swore" | "sworn" => "swear", "taught" => "teach",
        "thought" => "think", "threw" | "thrown" => "throw", "told" => "tell",
        "took" | "taken" => "take", "went" | "gone" => "go", "woke" | "woken" => "wake",
        "won" => "win", "wore" | "worn" => "wear", "wrote" | "written" => "write",
        "dying" => "die", "lying" => "lie", "tying" => "tie",
        "children" => "child", "dwarves" => "dwarf", "elves" => "elf", "feet" => "foot",
        "knives" => "knife", "men" => "man", "mice" => "mouse", "teeth" => "tooth",
        "thieves" => "thief", "wives" => "wife", "wolves" => "wolf", "women" => "woman",
        _ => word,
    }
}

/// Whether a word says next to nothing about what a query is after.
#[rustfmt::skip]
pub fn is_stop_word(word: &str) -> bool {
    matches!(word,
        "a" | "an" | "the" | "this" | "that" | "these" | "those" | "some" | "any" | "all" | "each"
        | "both" | "other" | "such" | "many" | "much" | "more" | "most" | "own" | "same"
        | "i" | "me" | "my" | "we" | "us" | "our" | "you" | "your" | "he" | "him" | "his" | "she"
        | "her" | "it" | "its" | "they" | "them" | "their" | "himself" | "herself" | "themselves"
        | "what" | "when" | "where" | "which" | "who" | "whom" | "whose" | "why" | "how"
        | "am" | "is" | "are" | "was" | "were" | "be" | "been" | "being" | "do" | "does" | "did"
        | "doing" | "has" | "have" | "had" | "having" | "can" | "could" | "would"
        | "should" | "might" | "s" | "t" | "d" | "m" | "ll" | "re" | "ve"
        | "about" | "after" | "as" | "at" | "before" | "by" | "during" | "for" | "from" | "in"
        | "into" | "of" | "off" | "on" | "out" | "over" | "through" | "to" | "up" | "with"
        | "and" | "or" | "but" | "if" | "so" | "than" | "then" | "while" | "not" | "no" | "also"
        | "just" | "too" | "very" | "there" | "here")
}

/// Whether a word says when something happened, or for how long.
#[rustfmt::skip]
pub fn mentions_time(word: &str) -> bool {
    matches!(word,
        "ago" | "last" | "next" | "since" | "recently" | "tomorrow" | "tonight" | "days" | "week"
        | "weeks" | "weekend" | "month" | "months" | "year" | "years" | "dawn" | "dusk" | "noon"
        | "midnight")
        || word.len() > 3 && word.ends_with("day")
}

pub fn is_first_person(word: &str) -> bool {
    matches!(word, "i" | "me" | "my" | "we" | "us" | "our")
}

pub fn asks_time(words: &[&str]) -> bool {
    matches!(words, ["when", ..] | ["how", "long", ..])
}

/// The number of the month that a word names.
#[rustfmt::skip]
pub fn month(word: &str) -> Option<u8> {
    let names = ["january", "february", "march", "april", "may", "june", "july", "august",
                 "september", "october", "november", "december"];
    names.into_iter().zip(1..).find_map(|(name, number)| (name == word).then_some(number))
}
