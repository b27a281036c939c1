//! What beings remember, and their notes and goals.
//!
//! What passes between two beings with table minds can be kept here, in a few bytes. All else goes
//! to the host.

use std::hash::BuildHasher;

use foldhash::fast::RandomState;
use hashbrown::HashTable;
use serde::{Deserialize, Serialize};
use smallvec::SmallVec;
use smol_str::{SmolStr, format_smolstr};

use crate::host::{Engine, Host, Request, Result, invalid, refused};
use crate::records::{Concerns, Mind, Note, RunId, TextId, Visitor, Who, concern};
use crate::scene::Scene;
use crate::table::{Handle, Table};
use crate::value::Value;

/// A being keeps its latest small memories, and apart from them its latest grave ones.
const SMALL: usize = 17;
const GRAVE: usize = 8;
const MOST_NOTES: usize = 200;
const LOW_BITS: u32 = (1 << 28) - 1;

/// What a memory is of. Its `about` is the other being.
#[derive(Debug, Clone, Copy)]
pub enum Gist<'a> {
    Heard(&'a SmolStr),
    Said(&'a SmolStr),
    /// With the greeting's style.
    Greeted(&'a SmolStr),
    Notice(&'a SmolStr),
    /// A notice of things that have changed hands, with "give", "buy" or "sell".
    Trade(&'a SmolStr, &'static str),
    Insight(&'a SmolStr),
    /// With the victim.
    Blow(Who),
    Died,
    Menace,
}

/// The stored codes of the gists. Those up to `INSIGHT` have a text.
const HEARD: u32 = 1;
const SAID: u32 = 2;
const GREETED: u32 = 3;
const NOTICE: u32 = 4;
const INSIGHT: u32 = 5;
const BLOW: u32 = 6;
const DIED: u32 = 7;
const MENACE: u32 = 8;

/// The game's second; the gist's code, over the index of the other being; and the importance in
/// tenths, over the index of a text or a victim. It is all zeros in an empty place.
#[derive(Debug, Clone, Copy, Default, Serialize, Deserialize)]
struct Record(u32, u32, u32);

impl Record {
    fn code(self) -> u32 {
        self.1 >> 28
    }

    fn about(self) -> Who {
        Who::at((self.1 & LOW_BITS) as usize)
    }

    fn text(self) -> Option<TextId> {
        (HEARD..=INSIGHT).contains(&self.code()).then(|| TextId::at((self.2 & LOW_BITS) as usize))
    }

    fn victim(self) -> Option<Who> {
        (self.code() == BLOW).then(|| Who::at((self.2 & LOW_BITS) as usize))
    }
}

/// Two rings: the small memories, and then the grave ones.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(into = "SmallVec<[Record; 32]>", try_from = "SmallVec<[Record; 32]>")]
pub struct Memories([Record; SMALL + GRAVE]);

impl From<Memories> for SmallVec<[Record; 32]> {
    fn from(Memories(records): Memories) -> Self {
        records[..records.iter().rposition(|it| it.code() != 0).map_or(0, |it| it + 1)].into()
    }
}

impl TryFrom<SmallVec<[Record; 32]>> for Memories {
    type Error = &'static str;

    fn try_from(records: SmallVec<[Record; 32]>) -> std::result::Result<Self, Self::Error> {
        let mut all = Self::default();
        all.0
            .get_mut(..records.len())
            .ok_or("a being has too many memories")?
            .copy_from_slice(&records);
        let is_sound = records.iter().all(|it| it.code() <= MENACE && it.2 >> 28 <= 10);
        is_sound.then_some(all).ok_or("a memory is of an unknown kind")
    }
}

impl Memories {
    pub fn visit(&mut self, visitor: &mut impl Visitor) {
        let with = |word: u32, index: usize| word & !LOW_BITS | index as u32 & LOW_BITS;
        for record in self.0.iter_mut().filter(|it| it.code() != 0) {
            let mut about = record.about();
            visitor.being(&mut about);
            record.1 = with(record.1, about.index());
            if let Some(mut text) = record.text() {
                visitor.text(&mut text);
                record.2 = with(record.2, text.index());
            } else if let Some(mut victim) = record.victim() {
                visitor.being(&mut victim);
                record.2 = with(record.2, victim.index());
            }
        }
    }

    pub fn texts(&self) -> impl Iterator<Item = TextId> {
        self.0.iter().filter_map(|it| it.text())
    }

    pub fn mention(&self, who: Who) -> bool {
        self.0.iter().any(|it| it.code() != 0 && (it.about() == who || it.victim() == Some(who)))
    }
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Text {
    pub text: SmolStr,
    #[serde(skip)]
    pub uses: u32,
}

/// The texts of memories, each once, for as long as any memory has it.
#[derive(Default)]
pub struct Texts {
    pub table: Table<TextId, Text>,
    index: HashTable<TextId>,
    hasher: RandomState,
}

impl Texts {
    #[inline]
    pub fn acquire(&mut self, text: &SmolStr) -> TextId {
        let (Self { table, index, hasher }, hash) =
            (self, |it: &RandomState, text: &str| it.hash_one(text));
        let id = index
            .find(hash(hasher, text), |&it| table[it].text == *text)
            .copied()
            .unwrap_or_else(|| {
                let id = table.insert(Text { text: text.clone(), uses: 0 });
                index.insert_unique(hash(hasher, text), id, |&it| hash(hasher, &table[it].text));
                id
            });
        table[id].uses += 1;
        id
    }

    #[inline]
    pub fn release(&mut self, id: TextId) {
        self.table[id].uses -= 1;
        if self.table[id].uses == 0 {
            let hash = self.hasher.hash_one(self.table[id].text.as_str());
            if let Ok(entry) = self.index.find_entry(hash, |&it| it == id) {
                entry.remove();
            }
            self.table.remove(id);
        }
    }
}

/// A memory that a being is to have.
pub struct Memory<'a> {
    pub about: Option<Who>,
    pub gist: Gist<'a>,
    pub importance: f64,
    pub speaker: Option<Who>,
    pub origin: &'static str,
    pub concerns: &'a [Who],
    pub is_scripted: bool,
}

impl<'a> Memory<'a> {
    /// One that the game vouches for.
    pub fn of(about: Option<Who>, gist: Gist<'a>, importance: f64, concerns: &'a [Who]) -> Self {
        Self {
            about,
            gist,
            importance,
            speaker: None,
            origin: "game",
            concerns,
            is_scripted: false,
        }
    }
}

/// A kept memory in words. It is serialized as a tuple.
#[derive(Debug, Clone, Serialize)]
#[serde(into = "(u64, u32, SmolStr, SmolStr, f64, Option<SmolStr>, &str)")]
pub struct Recollection {
    /// Made of its second and its place, so it is the same for as long as the being keeps it.
    pub id: u64,
    pub second: u32,
    pub about: SmolStr,
    pub text: SmolStr,
    pub importance: f64,
    pub speaker: Option<SmolStr>,
    /// It is "insight" for one of those.
    pub origin: &'static str,
}

impl Recollection {
    /// Above any id that a memoir gives, and low enough for JavaScript's numbers.
    pub const FIRST_ID: u64 = 1 << 52;
}

impl From<Recollection> for (u64, u32, SmolStr, SmolStr, f64, Option<SmolStr>, &str) {
    fn from(it: Recollection) -> Self {
        (it.id, it.second, it.about, it.text, it.importance, it.speaker, it.origin)
    }
}

impl Scene {
    /// Whether what it remembers of its like, and its notes, stay in the scene.
    #[inline(always)]
    pub fn is_compact(&self, who: Who) -> bool {
        let being = &self.beings[who];
        self.keeps_memories
            && matches!(being.mind, Mind::Table(_))
            && !(being.is_player || being.is_marked)
    }

    pub(crate) fn words(&self, who: Who, about: Option<Who>, gist: Gist) -> SmolStr {
        let (own, other) = (&self.beings[who].name, about.map_or("", |it| &self.beings[it].name));
        match gist {
            Gist::Heard(text)
            | Gist::Said(text)
            | Gist::Notice(text)
            | Gist::Trade(text, _)
            | Gist::Insight(text) => text.clone(),
            Gist::Greeted(style) => format_smolstr!("{other} gave {own} a greeting ({style})."),
            Gist::Blow(victim) => format_smolstr!("{other} attacked {}.", self.beings[victim].name),
            Gist::Died => format_smolstr!("{other} died."),
            Gist::Menace => format_smolstr!("{other} came near."),
        }
    }

    #[inline]
    pub(crate) fn keep(&mut self, who: Who, about: Who, gist: Gist, importance: f64) {
        let mut text = |text| self.texts.acquire(text).index();
        let (code, what) = match gist {
            Gist::Heard(it) => (HEARD, text(it)),
            Gist::Said(it) => (SAID, text(it)),
            Gist::Greeted(it) => (GREETED, text(it)),
            Gist::Notice(it) | Gist::Trade(it, _) => (NOTICE, text(it)),
            Gist::Insight(it) => (INSIGHT, text(it)),
            Gist::Blow(victim) => (BLOW, victim.index()),
            Gist::Died => (DIED, 0),
            Gist::Menace => (MENACE, 0),
        };
        let second = (self.world.tick() / u64::from(self.world.catalog().tick_rate().get())) as u32;
        let tenths = (importance * 10.0 + 0.5) as u32;
        let is_grave = matches!(code, BLOW | DIED) || tenths >= 9;
        let (first, count) = if is_grave { (SMALL, GRAVE) } else { (0, SMALL) };
        let being = &mut self.beings[who];
        let end = &mut being.memory_ends[usize::from(is_grave)];
        let place = Some(usize::from(*end)).filter(|&it| it < count).unwrap_or(0);
        *end = place as u8 + 1;
        let record = Record(second, code << 28 | about.index() as u32, tenths << 28 | what as u32);
        if let Some(old) = std::mem::replace(&mut being.memories.0[first + place], record).text() {
            self.texts.release(old);
        }
    }

    /// What a being has kept, oldest first.
    pub fn recollections(&self, who: Who) -> Vec<Recollection> {
        let being = &self.beings[who];
        let rings = [(0, SMALL), (SMALL, GRAVE)].into_iter().zip(being.memory_ends);
        let places = rings.flat_map(|((first, count), end)| {
            (0..count).map(move |it| first + (it + usize::from(end)) % count)
        });
        let (empty, mut all) = (SmolStr::default(), Vec::with_capacity(SMALL + GRAVE));
        for (place, record) in places.map(|it| (it, being.memories.0[it])) {
            if record.code() == 0 {
                continue;
            }
            let (text, about) =
                (record.text().map_or(&empty, |it| &self.texts.table[it].text), record.about());
            let (gist, speaker, origin) = match record.code() {
                HEARD => (Gist::Heard(text), Some(about), "hearsay"),
                SAID => (Gist::Said(text), Some(who), "npc"),
                GREETED => (Gist::Greeted(text), None, "game"),
                NOTICE => (Gist::Notice(text), None, if about == who { "npc" } else { "game" }),
                INSIGHT => (Gist::Insight(text), None, "insight"),
                DIED => (Gist::Died, None, "game"),
                _ => (record.victim().map_or(Gist::Menace, Gist::Blow), None, "game"),
            };
            all.push(Recollection {
                id: Recollection::FIRST_ID + u64::from(record.0) * 32 + place as u64,
                second: record.0,
                about: self.name_of(about),
                text: self.words(who, Some(about), gist),
                importance: f64::from(record.2 >> 28) / 10.0,
                speaker: speaker.map(|it| self.name_of(it)),
                origin,
            });
        }
        all.sort_by_key(|it| it.second);
        all
    }

    /// Drops what a being has kept about another, or else all of it. An insight may quote anyone.
    pub fn drop_memories(&mut self, who: Who, about: Option<Who>) {
        let Self { beings, texts, .. } = self;
        for record in &mut beings[who].memories.0 {
            if about.is_none_or(|it| {
                record.about() == it || record.victim() == Some(it) || record.code() == INSIGHT
            }) && let Some(text) = std::mem::take(record).text()
            {
                texts.release(text);
            }
        }
    }

    /// Moves the times of a being's memories, for one that comes from another scene.
    pub(crate) fn shift_memories(&mut self, who: Who, ticks: i64) {
        let seconds = ticks / self.rate() as i64;
        for record in self.beings[who].memories.0.iter_mut().filter(|it| it.code() != 0) {
            record.0 = i64::from(record.0).saturating_add(seconds).clamp(0, u32::MAX.into()) as u32;
        }
    }

    /// The notes that a run may read: its being's own, and those about the player for whom it acts.
    pub fn notes(&self, run: RunId) -> impl Iterator<Item = &Note> {
        let (all, player) = (&self.beings[self.runs[run].actor].notes, self.runs[run].player());
        let is_replaced =
            move |own: &Note| all.iter().any(|it| it.player == player && it.key == own.key);
        all.iter().filter(move |it| {
            let is_in_scope = it.player == player || it.player.is_none() && !is_replaced(it);
            let is_hidden = player
                .is_some_and(|player| !it.concerns.is_empty() && !it.concerns.contains(&player));
            !it.key.is_empty() && is_in_scope && !is_hidden
        })
    }

    /// To read a note is to take on the players that it concerns.
    pub fn read_note(&mut self, run: RunId, key: &str) -> Option<Value> {
        let note = self.notes(run).find(|it| it.key == key)?.clone();
        if !note.concerns.is_empty() {
            concern(&mut self.runs[run].rarities_mut().concerns, note.concerns);
        }
        Some(note.value)
    }

    /// Returns those whom it concerns, which is nobody if to be filed under the player says it all.
    fn write_note(&mut self, run: RunId, key: SmolStr, value: Value) -> Concerns {
        let (run, mut concerns) = (&self.runs[run], Concerns::new());
        let (who, player) = (run.actor, run.player());
        let others = run.concerns().iter().copied().filter(|&it| it != who && Some(it) != player);
        if others.clone().next().is_some() {
            concern(&mut concerns, player.into_iter().chain(others));
        }
        let (notes, note) =
            (&mut self.beings[who].notes, Note { player, key, value, concerns: concerns.clone() });
        match notes.iter_mut().find(|it| it.player == player && it.key == note.key) {
            Some(old) => *old = note,
            None => {
                notes.reserve_exact(1);
                notes.push(note);
            }
        }
        concerns
    }

    pub(crate) fn set_goal(&mut self, run: RunId, goal: SmolStr) {
        if self.runs[run].player().is_none() {
            let who = self.runs[run].actor;
            self.beings[who].notes.retain(|it| !it.key.is_empty());
        }
        self.write_note(run, SmolStr::default(), Value::Text(goal));
    }

    /// The goal that it has for a player, or else its own.
    pub(crate) fn goal(&self, who: Who, player: Option<Who>) -> Option<&Note> {
        let of = |player| {
            self.beings[who].notes.iter().find(|it| it.key.is_empty() && it.player == player)
        };
        of(player).or_else(|| of(None))
    }
}

impl<H: Host> Engine<H> {
    #[inline]
    pub(crate) fn remember(&mut self, who: Who, memory: Memory) {
        let Memory { about, gist, importance, concerns, .. } = memory;
        if concerns.is_empty()
            && !memory.is_scripted
            && self.is_compact(who)
            && let Some(about) = about.filter(|&it| self.is_compact(it))
        {
            return self.keep(who, about, gist, importance);
        }
        self.tell(Request::Remember {
            being: self.name_of(who),
            about: about.map(|it| self.name_of(it)),
            text: self.words(who, about, gist),
            importance,
            speaker: memory.speaker.map(|it| self.name_of(it)),
            origin: memory.origin,
            concerns: self.names_of(concerns),
            scripted: memory.is_scripted,
            trade: if let Gist::Trade(_, deal) = gist { Some(deal) } else { None },
        });
    }

    /// Keeps what a being has concluded from its compact memories, unless it has that already.
    pub(crate) fn conclude(&mut self, who: Who, about: Who, insight: &SmolStr) {
        let is_same = |it: &Record| {
            it.code() == INSIGHT
                && it.text().is_some_and(|it| self.texts.table[it].text == *insight)
        };
        if !self.is_compact(who) {
            let memory = Memory::of(Some(about), Gist::Insight(insight), 0.5, &[]);
            self.remember(who, Memory { origin: "insight", ..memory });
        } else if !self.beings[who].memories.0.iter().any(is_same) {
            self.keep(who, about, Gist::Insight(insight), 0.5);
        }
    }

    pub fn set_note(&mut self, run: RunId, key: SmolStr, value: Value) -> Result<()> {
        if key.is_empty() {
            return Err(invalid("a note's key can't be empty"));
        }
        if self.notes(run).all(|it| it.key != key) && self.notes(run).count() >= MOST_NOTES {
            return Err(refused(
                "precondition",
                format!("You have {MOST_NOTES} notes, so reuse an old key."),
            ));
        }
        let (who, player, value) =
            (self.runs[run].actor, self.runs[run].player(), self.named(&value));
        let concerns = self.write_note(run, key.clone(), value.clone());
        if !(self.is_compact(who) && player.is_none() && concerns.is_empty()) {
            self.tell(Request::Note {
                being: self.name_of(who),
                player: player.map(|it| self.name_of(it)).unwrap_or_default(),
                key,
                value: value.json(),
                concerns: self.names_of(&concerns),
            });
        }
        Ok(())
    }
}
