//! What has happened since the host last looked.

use std::fmt::Write;
use std::sync::Arc;

use bytemuck::{Pod, Zeroable};
use enliven_core::Event;
use smol_str::SmolStr;

use crate::program::recipe::Skill;
use crate::records::{NO_SKILL, Outcome, Who};
use crate::scene::Scene;
use crate::skills::calls::Values;
use crate::value::{Json, Value, write_object, write_text};
use crate::watching::Watched;

/// Python's codes for the kinds of a scene's events.
const SAID: i8 = 5;
const SKILL_ENDED: i8 = 6;
const REFUSED: i8 = 8;
const HIT: i8 = 12;

/// A call, with names in place of beings and things.
#[derive(Debug, Clone)]
pub struct Called {
    pub skill: u16,
    pub number: u64,
    pub arguments: Values,
}

/// What few events have.
#[derive(Debug, Clone, Default)]
pub struct Particulars {
    pub call_id: Value,
    pub given: Option<Json>,
    /// What was asked for, if there is no such skill.
    pub label: SmolStr,
    pub concerns: Vec<SmolStr>,
}

#[derive(Debug, Clone)]
pub enum Content {
    Said {
        text: SmolStr,
        to: SmolStr,
        emotion: SmolStr,
    },
    /// A blow has landed, and has taken so much from a need.
    Blow {
        to: SmolStr,
        need: SmolStr,
        amount: f64,
        left: Option<f64>,
    },
    /// A skill has ended, or a scripted call was refused.
    Call(Called, Outcome),
}

/// One of the scene's own events. It refers to nothing in the scene, which it may outlast.
#[derive(Debug, Clone)]
pub struct SceneEvent {
    tick: i64,
    being: u64,
    /// The id of the being that it was said or done to.
    other: Option<u64>,
    state: Option<u16>,
    /// How many of the bodies' events come before it.
    after: u32,
    name: SmolStr,
    content: Content,
    particulars: Option<Box<Particulars>>,
}

/// A scene's event as plain data that callers can view as an array. An absent value is -1.
#[derive(Debug, Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct EventRow {
    pub tick: i64,
    pub being: i64,
    pub target: i64,
    pub skill: i32,
    pub state: i16,
    pub kind: i8,
    pub cause: i8,
}

#[derive(Default)]
pub(crate) struct Log {
    pub bodies: Vec<Event>,
    own: Vec<SceneEvent>,
    pub watched: Watched,
}

/// Events in order: the bodies', with the scene's own among them.
pub struct Batch {
    pub bodies: Vec<Event>,
    own: Vec<SceneEvent>,
    skills: Arc<[Skill]>,
}

/// Arguments as a JSON object, without those that weren't given.
pub(crate) fn write_arguments(
    out: &mut String,
    skill: &Skill,
    arguments: impl IntoIterator<Item = Value>,
) {
    let names = skill.parameters.iter().map(|it| it.name.as_str());
    write_object(out, names.zip(arguments).filter(|it| !it.1.is_none()));
}

impl Batch {
    /// How many of the scene's own events it has.
    pub fn own_count(&self) -> usize {
        self.own.len()
    }

    /// For each of the scene's events, how many of the bodies' come before it.
    pub fn order(&self) -> Vec<u32> {
        self.own.iter().map(|it| it.after).collect()
    }

    pub fn rows(&self) -> Vec<EventRow> {
        let row = |it: &SceneEvent| {
            let (kind, skill, cause) = match &it.content {
                Content::Said { .. } => (SAID, NO_SKILL, -1),
                Content::Blow { .. } => (HIT, NO_SKILL, -1),
                Content::Call(call, Outcome::Refused(_)) => (REFUSED, call.skill, -1),
                Content::Call(call, outcome) => (SKILL_ENDED, call.skill, outcome.code() as i8),
            };
            EventRow {
                tick: it.tick,
                being: it.being as i64,
                target: it.other.map_or(-1, |it| it as i64),
                skill: if skill == NO_SKILL { -1 } else { skill.into() },
                state: it.state.map_or(-1, |it| it as i16),
                kind,
                cause,
            }
        };
        self.own.iter().map(row).collect()
    }

    /// The places of the scene's events that concern any player.
    pub fn concerning_players(&self) -> Vec<usize> {
        let has_players =
            |it: &SceneEvent| it.particulars.as_ref().is_some_and(|it| !it.concerns.is_empty());
        (0..self.own.len()).filter(|&it| has_players(&self.own[it])).collect()
    }

    /// Those of the scene's events at `places`, as a JSON list. Each is a list of its tick, being,
    /// state, name and players, and then its text, listener and emotion; or the victim, need,
    /// amount and what is left; or its outcome, call's id, skill, arguments and result.
    pub fn json(&self, places: impl Iterator<Item = usize>) -> String {
        let (mut out, none) = (String::from("["), Particulars::default());
        for it in places.filter_map(|it| self.own.get(it)) {
            let (particulars, state) =
                (it.particulars.as_deref().unwrap_or(&none), it.state.map_or(-1, i32::from));
            out.push_str(if out.len() > 1 { ",[" } else { "[" });
            write!(out, "{},{},{state},", it.tick, it.being).unwrap_or_default();
            write_text(&mut out, &it.name);
            out.push_str(",[");
            for (place, player) in particulars.concerns.iter().enumerate() {
                out.push_str(if place > 0 { "," } else { "" });
                write_text(&mut out, player);
            }
            out.push_str("],");
            match &it.content {
                Content::Said { text, to, emotion } => {
                    write_text(&mut out, text);
                    for it in [to, emotion] {
                        out.push(',');
                        write_text(&mut out, it);
                    }
                }
                Content::Blow { to, need, amount, left } => {
                    write_text(&mut out, to);
                    for it in [
                        Value::Text(need.clone()),
                        Value::Number(*amount),
                        left.map_or(Value::None, Value::Number),
                    ] {
                        out.push(',');
                        it.write_json(&mut out);
                    }
                }
                Content::Call(call, outcome) => {
                    self.write_call(&mut out, call, outcome, particulars)
                }
            }
            out.push(']');
        }
        out + "]"
    }

    fn write_call(
        &self,
        out: &mut String,
        call: &Called,
        outcome: &Outcome,
        particulars: &Particulars,
    ) {
        let (skill, is_refused) =
            (self.skills.get(usize::from(call.skill)), matches!(outcome, Outcome::Refused(_)));
        write!(out, "{},", outcome.code()).unwrap_or_default();
        match &particulars.call_id {
            Value::None if !is_refused => {
                write!(out, "\"call-{}\"", call.number).unwrap_or_default()
            }
            id => id.write_json(out),
        }
        out.push(',');
        write_text(out, skill.map_or(&particulars.label, |it| &it.name));
        out.push(',');
        match (&particulars.given, skill.filter(|_| !is_refused)) {
            (_, None) => out.push_str("null"),
            (Some(given), _) => out.push_str(given.text()),
            (None, Some(skill)) => write_arguments(out, skill, call.arguments.iter().cloned()),
        }
        out.push(',');
        outcome.result().write_json(out);
    }

    /// A sum of a hash of each of the scene's events, which is the same however they are batched.
    pub fn checksum(&self) -> u32 {
        let hash = |it: &SceneEvent| {
            let text = |text: &str| xxhash_rust::xxh3::xxh3_64(text.as_bytes());
            let content = match &it.content {
                Content::Said { text: line, .. } => text(line),
                Content::Blow { to, amount, .. } => text(to) ^ amount.to_bits(),
                Content::Call(call, Outcome::Done(Value::None)) => call.number,
                Content::Call(call, outcome) => {
                    call.number
                        ^ text(outcome.result().json().text())
                        ^ u64::from(outcome.code()) << 60
                }
            };
            crate::random::mix(crate::random::mix(it.being) ^ content) as u32
        };
        self.own.iter().map(hash).fold(0, u32::wrapping_add)
    }
}

impl Scene {
    #[inline]
    pub(crate) fn emit(
        &mut self,
        who: Who,
        other: Option<Who>,
        content: Content,
        particulars: Option<Box<Particulars>>,
    ) {
        let (being, state) = (&self.beings[who], self.state(who).map(|it| it.id));
        let other = other.map(|it| &self.beings[it]).filter(|it| it.is_present).map(|it| it.id);
        let (tick, after, name) = (self.now(), self.log.bodies.len() as u32, being.name.clone());
        self.log.own.push(SceneEvent {
            tick,
            being: being.id,
            other,
            state,
            after,
            name,
            content,
            particulars,
        });
    }

    /// How many of the bodies' events are waiting, and how many of the scene's.
    pub fn waiting_events(&self) -> (usize, usize) {
        (self.log.bodies.len(), self.log.own.len())
    }

    pub fn take_events(&mut self) -> Batch {
        let room = Vec::with_capacity(self.log.own.len().min(1 << 14));
        let (bodies, own) =
            (std::mem::take(&mut self.log.bodies), std::mem::replace(&mut self.log.own, room));
        Batch { bodies, own, skills: self.skills.clone() }
    }

    pub fn discard_events(&mut self) {
        self.log.bodies = Vec::new();
        self.log.own.clear();
        self.log.own.shrink_to(1 << 14);
    }
}
