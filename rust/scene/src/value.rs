//! Positions, and the values of arguments, results and expressions.

use std::fmt::Write;
use std::num::NonZeroU64;
use std::sync::Arc;

use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};
use smallvec::SmallVec;
use smol_str::SmolStr;

use crate::records::{Id, ThingId, Who};

/// Two or three coordinates, in metres.
#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
#[serde(into = "Coordinates", try_from = "Coordinates")]
pub struct Position {
    pub x: f64,
    pub y: f64,
    /// Its bits inverted, which leaves a value for an `Option`. It is NaN if there is no height.
    z: NonZeroU64,
}

pub type Coordinates = SmallVec<[f64; 3]>;

/// A place on the plane.
pub type Point = (f64, f64);

pub fn is_coordinate(number: f64) -> bool {
    number.abs() <= 1e12
}

#[inline(always)]
pub fn between(one: Point, other: Point) -> f64 {
    let (x, y) = (one.0 - other.0, one.1 - other.1);
    (x * x + y * y).sqrt()
}

impl Position {
    #[inline(always)]
    pub fn flat((x, y): Point) -> Self {
        Self::new(x, y, f64::NAN)
    }

    #[inline(always)]
    fn new(x: f64, y: f64, z: f64) -> Self {
        Self { x, y, z: NonZeroU64::new(!z.to_bits()).unwrap_or(NonZeroU64::MIN) }
    }

    #[inline(always)]
    fn z(self) -> f64 {
        f64::from_bits(!self.z.get())
    }

    #[inline(always)]
    pub fn point(self) -> Point {
        (self.x, self.y)
    }

    /// At the same height.
    pub fn moved_to(self, (x, y): Point) -> Self {
        Self { x, y, ..self }
    }

    /// Height counts only if both have one.
    #[inline(always)]
    pub fn distance(self, other: Self) -> f64 {
        let (x, y, z) = (self.x - other.x, self.y - other.y, self.z() - other.z());
        (x * x + y * y + if z.is_nan() { 0.0 } else { z * z }).sqrt()
    }

    pub fn coordinates(self) -> impl Iterator<Item = f64> {
        [self.x, self.y].into_iter().chain((!self.z().is_nan()).then_some(self.z()))
    }
}

impl Default for Position {
    fn default() -> Self {
        Self::flat((0.0, 0.0))
    }
}

impl PartialEq for Position {
    fn eq(&self, other: &Self) -> bool {
        self.point() == other.point() && (self.z == other.z || self.z() == other.z())
    }
}

impl From<Position> for Coordinates {
    fn from(position: Position) -> Self {
        position.coordinates().collect()
    }
}

impl TryFrom<Coordinates> for Position {
    type Error = &'static str;

    fn try_from(parts: Coordinates) -> Result<Self, Self::Error> {
        match (&parts[..], parts.iter().all(|&it| is_coordinate(it))) {
            (&[x, y], true) => Ok(Self::flat((x, y))),
            (&[x, y, z], true) => Ok(Self::new(x, y, z)),
            _ => Err("a position must be two or three finite numbers"),
        }
    }
}

/// JSON data as its text, which the scene only carries.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "String")]
pub struct Json(Arc<str>);

impl Json {
    /// For text that is known to be JSON.
    pub fn trusted(text: &str) -> Self {
        Self(text.into())
    }

    pub fn text(&self) -> &str {
        &self.0
    }
}

impl TryFrom<String> for Json {
    type Error = serde_json::Error;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        serde_json::from_str::<IgnoredAny>(&text).map(|_| Self(text.into()))
    }
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Value {
    #[default]
    None,
    Bool(bool),
    Number(f64),
    Text(SmolStr),
    Position(Box<Position>),
    Being(Who),
    Thing(ThingId),
    Json(Json),
}

impl From<Id> for Value {
    fn from(id: Id) -> Self {
        match id {
            Id::Being(who) => Self::Being(who),
            Id::Thing(thing) => Self::Thing(thing),
        }
    }
}

impl Value {
    /// A number that is written with no decimal point.
    pub fn whole(number: u64) -> Self {
        Self::Json(Json::trusted(&number.to_string()))
    }

    #[inline(always)]
    pub fn is_none(&self) -> bool {
        matches!(self, Self::None)
    }

    /// None for a number that isn't finite.
    pub fn of_number(number: f64) -> Self {
        if number.is_finite() { Self::Number(number) } else { Self::None }
    }

    #[inline(always)]
    pub fn id(&self) -> Option<Id> {
        match *self {
            Self::Being(who) => Some(Id::Being(who)),
            Self::Thing(thing) => Some(Id::Thing(thing)),
            _ => None,
        }
    }

    /// A being or a thing must first have been replaced by its name.
    pub fn write_json(&self, out: &mut String) {
        match self {
            Self::Bool(it) => out.push_str(if *it { "true" } else { "false" }),
            Self::Number(it) if it.is_finite() => write!(out, "{it:?}").unwrap_or_default(),
            Self::Text(text) => write_text(out, text),
            Self::Position(it) => {
                let parts = ["x", "y", "z"].into_iter().zip(it.coordinates().map(Self::Number));
                write_object(out, parts);
            }
            Self::Json(json) => out.push_str(json.text()),
            _ => out.push_str("null"),
        }
    }

    pub fn json(&self) -> Json {
        let mut out = String::new();
        self.write_json(&mut out);
        Json::trusted(&out)
    }

    pub fn object<'a>(entries: impl IntoIterator<Item = (&'a str, Value)>) -> Self {
        let mut out = String::new();
        write_object(&mut out, entries);
        Self::Json(Json::trusted(&out))
    }

    pub fn texts<'a>(texts: impl IntoIterator<Item = &'a str>) -> Self {
        let list = serde_json::Value::from_iter(texts);
        Self::Json(Json::trusted(&list.to_string()))
    }
}

pub fn write_text(out: &mut String, text: &str) {
    if text.bytes().all(|it| it >= b' ' && it != b'"' && it != b'\\') {
        out.extend(["\"", text, "\""]);
    } else {
        out.push_str(&serde_json::Value::from(text).to_string());
    }
}

pub fn write_object<'a>(out: &mut String, entries: impl IntoIterator<Item = (&'a str, Value)>) {
    out.push('{');
    for (place, (key, value)) in entries.into_iter().enumerate() {
        out.push_str(if place > 0 { ", " } else { "" });
        write_text(out, key);
        out.push_str(": ");
        value.write_json(out);
    }
    out.push('}');
}
