//! A scene's records as a document: for a snapshot, for a being that travels, and for the digest.
//!
//! A snapshot is the document in MessagePack. It can be written across several ticks, and is then
//! still of the tick at which it began. The world, the declarations and whatever the host keeps are
//! the host's to save.

mod digest;
pub(crate) mod loading;
mod patching;
mod travel;

use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};
use smol_str::SmolStr;

use crate::factions::Faction;
use crate::host::{Result, Stop};
use crate::memory::Text;
use crate::records::{Being, Run, RunId, Talk, TalkId, TextId, Thing, ThingId, Who};
use crate::scene::Scene;
use crate::table::Written;

/// What is no record. The lists of names say what the records' numbers stand for.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Header {
    tick: i64,
    states: Vec<SmolStr>,
    skills: Vec<SmolStr>,
    kinds: Vec<SmolStr>,
    calls: u64,
    items: i64,
    due: Vec<Who>,
    reports: Vec<(Who, bool)>,
    reloaded: bool,
    factions: Vec<Faction>,
    map: Option<enliven_map::Saved>,
    path_work: (u64, u32),
}

/// Records, each with the handle by which the others know it.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Document {
    header: Header,
    beings: Vec<(Who, Being)>,
    things: Vec<(ThingId, Thing)>,
    runs: Vec<(RunId, Run)>,
    talks: Vec<(TalkId, Talk)>,
    texts: Vec<(TextId, Text)>,
}

fn damaged(fault: impl std::fmt::Display) -> Stop {
    let fault = fault.to_string();
    enliven_core::Error::Snapshot(format!(
        "the save is damaged: {:.300}",
        fault.escape_debug().to_string().replace("\\\"", "\"").replace("\\'", "'")
    ))
    .into()
}

impl Document {
    pub fn from_bytes(bytes: &[u8]) -> Result<Self> {
        // Otherwise a list's stated length would be allocated before its items were missed.
        rmp_serde::from_slice::<IgnoredAny>(bytes).map_err(damaged)?;
        rmp_serde::from_slice(bytes).map_err(damaged)
    }

    pub fn to_bytes(&self) -> Vec<u8> {
        rmp_serde::to_vec(self).expect("a document is plain data")
    }

    pub fn from_json(text: &str) -> Result<Self> {
        serde_json::from_str(text).map_err(damaged)
    }

    pub fn to_json(&self) -> String {
        serde_json::to_string(self).expect("a document is plain data")
    }
}

fn assembled(header: &Header, tables: [Written; 5]) -> Vec<u8> {
    let mut bytes =
        Vec::with_capacity(tables.iter().map(|it| it.bytes.len() + 5).sum::<usize>() + 4096);
    let plain = "a document is plain data";
    rmp::encode::write_array_len(&mut bytes, 6).expect(plain);
    rmp_serde::encode::write(&mut bytes, header).expect(plain);
    for table in tables {
        rmp::encode::write_array_len(&mut bytes, table.count).expect(plain);
        bytes.extend_from_slice(&table.bytes);
    }
    bytes
}

/// A snapshot whose records are all written. Any thread can put it together.
pub struct Saved(Header, [Written; 5]);

impl Saved {
    pub fn into_bytes(self) -> Vec<u8> {
        assembled(&self.0, self.1)
    }
}

impl Scene {
    /// With no being due, and no report.
    fn bare_header(&self) -> Header {
        Header {
            tick: self.now(),
            states: self.world.catalog().state_names().iter().map(Into::into).collect(),
            skills: self.skills.iter().map(|it| it.name.clone()).collect(),
            kinds: self.kinds.iter().map(|it| it.name.clone()).collect(),
            calls: self.calls,
            factions: self.factions.all.clone(),
            ..Header::default()
        }
    }

    fn header(&self) -> Header {
        let mut reports: Vec<_> =
            self.reports.iter().map(|(&who, it)| (it.0, (who, it.1))).collect();
        reports.sort_unstable();
        Header {
            items: self.items,
            due: self.due.clone(),
            reports: reports.into_iter().map(|it| it.1).collect(),
            reloaded: self.reloaded,
            map: self.map().map(enliven_map::Map::saved),
            path_work: self.space.spent,
            ..self.bare_header()
        }
    }

    /// The whole snapshot at once. No request may be out.
    pub fn save(&mut self) -> Saved {
        self.tidy();
        let Self { beings, things, runs, talks, texts, .. } = &*self;
        Saved(
            self.header(),
            [beings.saved(), things.saved(), runs.saved(), talks.saved(), texts.table.saved()],
        )
    }

    /// Begins a snapshot of the scene as it is now, in place of any that is under way.
    pub fn begin_saving(&mut self) {
        self.tidy();
        self.saving = Some(self.header());
        self.beings.begin_saving();
        self.things.begin_saving();
        self.runs.begin_saving();
        self.talks.begin_saving();
        self.texts.table.begin_saving();
    }

    /// Writes up to `budget` more records, and gives the snapshot if it is then whole.
    pub fn save_some(&mut self, mut budget: usize) -> Option<Saved> {
        let is_whole = self.beings.save_some(&mut budget)
            && self.things.save_some(&mut budget)
            && self.runs.save_some(&mut budget)
            && self.talks.save_some(&mut budget)
            && self.texts.table.save_some(&mut budget);
        is_whole.then(|| self.end_saving()).flatten()
    }

    /// Stops a snapshot that is under way. What it gives is only whole if `save_some` says so.
    pub fn end_saving(&mut self) -> Option<Saved> {
        let Self { beings, things, runs, talks, texts, .. } = self;
        let tables = [
            beings.end_saving(),
            things.end_saving(),
            runs.end_saving(),
            talks.end_saving(),
            texts.table.end_saving(),
        ];
        self.saving.take().map(|it| Saved(it, tables))
    }
}
