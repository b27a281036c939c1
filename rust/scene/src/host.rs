//! The seam between a scene and the game's own code, and the ways in which work can stop.

use std::ops::{Deref, DerefMut};

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use smol_str::{SmolStr, format_smolstr};

use crate::program::Changes;
use crate::scene::Scene;
use crate::value::{Json, Position};

pub type Result<T> = std::result::Result<T, Stop>;

/// An error of the game's code, or a misuse of the scene, which is an [`enliven_core::Error`].
pub type Failure = Box<dyn std::error::Error + Send + Sync>;

#[derive(Debug)]
pub enum Stop {
    Refused(Box<Refusal>),
    Failed(Failure),
}

/// Why a call was refused, or a skill wasn't done.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Refusal {
    pub reason: SmolStr,
    pub message: SmolStr,
}

impl Refusal {
    pub const fn fixed(reason: &'static str, message: &'static str) -> Self {
        Self { reason: SmolStr::new_static(reason), message: SmolStr::new_static(message) }
    }

    pub fn new(reason: &str, message: impl Into<SmolStr>) -> Self {
        Self { reason: reason.into(), message: message.into() }
    }
}

impl From<Refusal> for Stop {
    fn from(refusal: Refusal) -> Self {
        Self::Refused(Box::new(refusal))
    }
}

impl From<enliven_core::Error> for Stop {
    fn from(error: enliven_core::Error) -> Self {
        Self::Failed(Box::new(error))
    }
}

#[cold]
pub(crate) fn refused(reason: &str, message: impl Into<SmolStr>) -> Stop {
    Refusal::new(reason, message).into()
}

#[cold]
pub(crate) fn invalid(message: impl Into<String>) -> Stop {
    enliven_core::Error::Invalid(message.into()).into()
}

/// What a scene can't do by itself. Beings and things are given by name. Unless a variant says
/// otherwise, the answer is nothing.
#[derive(Debug, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Request {
    /// The world has new or changed vessels, which are to be defined.
    Refit {},
    /// Answer: text that isn't plain ASCII, quoted for a message.
    Quote {
        text: SmolStr,
    },
    /// Runs a stage of a function skill. Answer: its steps, its result, and whether it is endless.
    Perform {
        being: SmolStr,
        run: u32,
        number: u64,
        stage: u32,
    },
    /// Asks one of the host's minds, and makes its calls. Answer: whether all were accepted.
    Decide {
        being: SmolStr,
    },
    /// Makes a table's call, whose arguments the host must check. Answer: the refusal, if any.
    Call {
        being: SmolStr,
        skill: u16,
        arguments: Json,
        concerns: Vec<SmolStr>,
    },
    /// A table mind's calls keep being refused.
    KeepsBeingRefused {
        being: SmolStr,
        reason: SmolStr,
        message: SmolStr,
    },
    /// A run has ended that the host has a part in: a function's, a query's or a controller's.
    Ended {
        being: SmolStr,
        number: u64,
        skill: u16,
        ending: &'static str,
        result: Json,
        concerns: Vec<SmolStr>,
    },
    /// A being that has a controller has died or left.
    Halt {
        being: SmolStr,
    },
    Dismissed {
        being: SmolStr,
    },

    Remember {
        being: SmolStr,
        about: Option<SmolStr>,
        text: SmolStr,
        importance: f64,
        speaker: Option<SmolStr>,
        origin: &'static str,
        concerns: Vec<SmolStr>,
        scripted: bool,
        trade: Option<&'static str>,
    },
    Note {
        being: SmolStr,
        player: SmolStr,
        key: SmolStr,
        value: Json,
        concerns: Vec<SmolStr>,
    },
    /// Starts a search of a being's memories.
    Consult {
        number: u64,
        being: SmolStr,
        player: SmolStr,
        concerns: Vec<SmolStr>,
        reflect: bool,
        words: Option<SmolStr>,
    },
    /// It is time to give the searches their answers.
    Answer {},

    // The formulas of `Rules`. The first three answer with changes to needs.
    Damage {
        attacker: SmolStr,
        victim: SmolStr,
        style: Option<SmolStr>,
        defending: bool,
    },
    Nourish {
        being: SmolStr,
        thing: SmolStr,
        effect: Changes,
        portions: f64,
    },
    Use {
        being: SmolStr,
        thing: SmolStr,
    },
    /// Answer: a kind of item, if any.
    Harvest {
        being: SmolStr,
        node: SmolStr,
    },
    /// Answer: whether it will talk.
    Accepts {
        being: SmolStr,
        asker: SmolStr,
        doing: Option<SmolStr>,
    },

    // The game's own space.
    Add {
        name: SmolStr,
        position: Position,
        layer: u8,
    },
    Move {
        name: SmolStr,
        position: Position,
    },
    Remove {
        name: SmolStr,
    },
    Go {
        name: SmolStr,
        to: Position,
        speed: f64,
        within: f64,
    },
    Stop {
        name: SmolStr,
    },
    /// Answer: a position.
    Position {
        name: SmolStr,
    },
    /// Answer: the nearest position that the space has.
    Bound {
        position: Position,
    },
    /// Answer: the names in a layer that it perceives, nearest first, with their distances.
    Near {
        name: SmolStr,
        layer: u8,
        radius: f64,
    },
    /// Answer: true or false.
    Perceives {
        name: SmolStr,
        other: SmolStr,
        radius: f64,
    },
}

/// Owns a scene, and answers its requests.
///
/// The engine holds no reference into the scene while a request is out. So a host may unlock the
/// scene meanwhile, and the game's code may run another [`Engine`] on it.
pub trait Host: DerefMut<Target = Scene> {
    fn answer<T: DeserializeOwned>(&mut self, request: Request) -> Result<T>;

    /// Takes a failure that the scene goes on after. Returns the name of its type.
    fn report(&mut self, failure: Failure, what: &str) -> SmolStr;
}

/// A scene at work.
pub struct Engine<H: Host>(pub H);

impl<H: Host> Deref for Engine<H> {
    type Target = Scene;

    #[inline(always)]
    fn deref(&self) -> &Scene {
        &self.0
    }
}

impl<H: Host> DerefMut for Engine<H> {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut Scene {
        &mut self.0
    }
}

impl<H: Host> Engine<H> {
    #[inline(never)]
    pub(crate) fn ask<T: DeserializeOwned>(&mut self, request: Request) -> Result<T> {
        self.depth += 1;
        let answer = self.0.answer(request);
        self.depth -= 1;
        answer
    }

    /// A request whose failure mustn't keep the scene from going ahead.
    pub(crate) fn tell(&mut self, request: Request) {
        let done = self.ask::<()>(request);
        self.guard(done, "a scene's callback");
    }

    /// Reports the failure of work for one being, which mustn't stop the rest.
    #[inline(always)]
    pub(crate) fn guard<T>(&mut self, done: Result<T>, what: &str) -> Option<T> {
        match done {
            Ok(it) => return Some(it),
            Err(Stop::Failed(failure)) => self.report(failure, what),
            Err(Stop::Refused(it)) => self.report(it.message.to_string().into(), what),
        };
        None
    }

    #[cold]
    pub(crate) fn report(&mut self, failure: Failure, what: &str) -> SmolStr {
        self.depth += 1;
        let kind = self.0.report(failure, what);
        self.depth -= 1;
        kind
    }

    /// Text for a message, between quotation marks, and neither long nor unprintable.
    pub(crate) fn quote(&mut self, text: impl Into<SmolStr>) -> SmolStr {
        let text = text.into();
        if text.len() <= 80 && text.bytes().all(|it| (b' '..=b'~').contains(&it)) {
            return format_smolstr!("\"{text}\"");
        }
        let quoted = self.ask::<Option<SmolStr>>(Request::Quote { text: text.clone() });
        self.guard(quoted, "quoting").flatten().unwrap_or_else(|| format_smolstr!("{text:.80?}"))
    }
}

/// A host with no code of its own. Its searches find nothing.
pub struct Headless<'a> {
    pub scene: &'a mut Scene,
    pub failures: Vec<Failure>,
}

impl<'a> Headless<'a> {
    pub fn engine(scene: &'a mut Scene) -> Engine<Self> {
        Engine(Self { scene, failures: Vec::new() })
    }
}

impl Deref for Headless<'_> {
    type Target = Scene;

    fn deref(&self) -> &Scene {
        self.scene
    }
}

impl DerefMut for Headless<'_> {
    fn deref_mut(&mut self) -> &mut Scene {
        self.scene
    }
}

impl Host for Headless<'_> {
    fn answer<T: DeserializeOwned>(&mut self, request: Request) -> Result<T> {
        if let Request::Answer {} = request {
            let mut inner = Headless::engine(self.scene);
            for (number, _) in inner.queries() {
                inner.answer_query(number, Ok(crate::Value::None), &[], None);
            }
            self.failures.append(&mut inner.0.failures);
        }
        T::deserialize(serde_json::Value::Null)
            .map_err(|_| invalid(format!("there is no code to answer {request:?}")))
    }

    fn report(&mut self, failure: Failure, _: &str) -> SmolStr {
        self.failures.push(failure);
        "Error".into()
    }
}
