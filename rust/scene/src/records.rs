//! The plain data that a scene is made of: beings, things, running skills and conversations.
//!
//! These types are also the stored format. A snapshot holds their fields by position, and an
//! exported being by name, so add a field only at the end, with a default, and rename none. A
//! field that is skipped is worked out again when they are loaded.

use enliven_core::{BeingId, StateId};
use enliven_map::Cell;
use serde::{Deserialize, Serialize};
use smallvec::SmallVec;
use smol_str::SmolStr;
use thin_vec::ThinVec;

use crate::host::Refusal;
use crate::memory::Memories;
use crate::schedule::Schedule;
use crate::space::Leg;
use crate::table::handle;
use crate::value::{Json, Point, Position, Value};

handle! {
    /// A being or a player, whether or not it is in the scene. One name always has one handle.
    Who
}
handle!(ThingId);
handle!(RunId);
handle!(TalkId);
handle!(TextId);

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Id {
    Being(Who),
    Thing(ThingId),
}

/// The players that a text concerns, each once. A purge of any of them takes it.
pub type Concerns = ThinVec<Who>;

#[inline(always)]
pub fn concern(concerns: &mut Concerns, players: impl IntoIterator<Item = Who>) {
    for player in players {
        if !concerns.contains(&player) {
            concerns.push(player);
        }
    }
}

/// When something is due. Timers of one tick fire in the order in which they were set.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Timer {
    pub tick: i64,
    /// Zero if it isn't set.
    pub order: u64,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Mind {
    #[default]
    None,
    /// The host decides for it.
    Host,
    /// The host has a controller for it, which is also told when its runs end.
    Controller,
    Table(u16),
}

/// A reason for which a mind is asked.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Why {
    Set,
    SkillEnded,
    Noticed,
    Reflex,
    Need,
    Refused,
    Idle,
    /// Its schedule has moved on, or it has asked to be woken now.
    Time,
}

/// Reasons, each once and in the order in which they arose, four bits apiece.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(into = "SmallVec<[Why; 8]>", from = "SmallVec<[Why; 8]>")]
pub struct Reasons(u32);

impl Reasons {
    #[inline(always)]
    pub fn is_empty(self) -> bool {
        self.0 == 0
    }

    #[inline(always)]
    pub fn has(self, why: Why) -> bool {
        let differences = self.0 ^ (0x1111_1111 * (why as u32 + 1));
        differences.wrapping_sub(0x1111_1111) & !differences & 0x8888_8888 != 0
    }

    /// A bit for each, by its place in [`Why`].
    #[inline(always)]
    pub fn bits(self) -> u32 {
        let codes =
            std::iter::successors(Some(self.0), |it| Some(it >> 4)).take_while(|&it| it > 0);
        codes.fold(0, |bits, it| bits | 1 << (it & 15) >> 1)
    }

    #[inline(always)]
    pub fn add(&mut self, why: Why) {
        if !self.has(why) {
            self.0 = self.0 << 4 | (why as u32 + 1);
        }
    }
}

impl From<Reasons> for SmallVec<[Why; 8]> {
    fn from(reasons: Reasons) -> Self {
        use Why::*;
        let all = [Set, SkillEnded, Noticed, Reflex, Need, Refused, Idle, Time];
        let codes = (0..8).rev().map(|it| (reasons.0 >> (4 * it) & 15) as usize);
        codes.filter(|&it| it > 0).map(|it| all[it - 1]).collect()
    }
}

impl From<SmallVec<[Why; 8]>> for Reasons {
    fn from(list: SmallVec<[Why; 8]>) -> Self {
        let mut reasons = Self::default();
        list.into_iter().for_each(|it| reasons.add(it));
        reasons
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum HappeningKind {
    Heard,
    Greeted,
    Hit,
    Menace,
    Engaged,
    Parted,
    Notice,
    Sighted,
    Lost,
    Theft,
    /// Shown as `Parted`.
    Declined,
    /// Shown as `Notice`.
    Died,
}

impl HappeningKind {
    pub fn shown(self) -> Self {
        match self {
            Self::Declined => Self::Parted,
            Self::Died => Self::Notice,
            _ => self,
        }
    }

    pub fn name(self) -> &'static str {
        const NAMES: [&str; 10] = [
            "heard", "greeted", "hit", "menace", "engaged", "parted", "notice", "sighted", "lost",
            "theft",
        ];
        NAMES[self.shown() as usize]
    }

    pub fn is_sighting(self) -> bool {
        matches!(self, Self::Sighted | Self::Lost)
    }
}

/// Something that a being has noticed.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Happening {
    pub kind: HappeningKind,
    pub who: Option<Who>,
    pub to: Option<Who>,
    /// Empty for the usual sentence of its kind, which is only put into words for a reader.
    pub text: SmolStr,
    pub concerns: Concerns,
}

impl Happening {
    pub fn new(kind: HappeningKind, who: Who, to: Option<Who>) -> Self {
        Self { kind, who: Some(who), to, text: SmolStr::default(), concerns: Concerns::new() }
    }
}

/// How a call was refused, or ended.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Outcome {
    Done(Value),
    Failed(Refusal),
    Interrupted(Refusal),
    Refused(Refusal),
}

impl Outcome {
    pub fn name(&self) -> &'static str {
        ["done", "failed", "interrupted", "refused"][usize::from(self.code())]
    }

    pub fn code(&self) -> u8 {
        match self {
            Self::Done(_) => 0,
            Self::Failed(_) => 1,
            Self::Interrupted(_) => 2,
            Self::Refused(_) => 3,
        }
    }

    /// The skill's result, or else its `reason` and `message`.
    pub fn result(&self) -> Value {
        match self {
            Self::Done(result) => result.clone(),
            Self::Failed(it) | Self::Interrupted(it) | Self::Refused(it) => Value::object([
                ("reason", Value::Text(it.reason.clone())),
                ("message", Value::Text(it.message.clone())),
            ]),
        }
    }
}

/// What there is to say of a being's last call, if it wasn't just done, for nobody.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Last {
    pub outcome: Outcome,
    /// What was asked for, if there is no such skill.
    pub label: SmolStr,
    pub player: Option<Who>,
    pub concerns: Concerns,
}

/// A note or a goal, with the player for whom it was made.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Note {
    pub player: Option<Who>,
    /// Empty for a goal.
    pub key: SmolStr,
    pub value: Value,
    pub concerns: Concerns,
}

/// What a player has given to a being, and no machine has counted towards a `takes` yet.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Gift {
    pub from: Who,
    pub kind: SmolStr,
    pub count: u64,
}

/// What few beings have.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Rarities {
    /// For one from another scene: the seed and id behind its draws, and what to add to a tick.
    pub luck: Option<(u64, u64, i64)>,
    /// When it last dealt with its `focus`, as a tick of the scene in which it began.
    pub dealt: i64,
    /// A menace's next look around, and those who have noticed it and are still near.
    pub alarm: Timer,
    pub alarmed: ThinVec<Who>,
    pub faction: u8,
    /// On a map: the corners after its leg, the next one last, and the doors that it is to close.
    pub route: ThinVec<Point>,
    pub doors: ThinVec<Cell>,
    pub schedule: Option<Box<Schedule>>,
    pub wake: Timer,
    /// A player's or an enemy's next look around, and those who have noticed it, each with how
    /// many looks in a row have missed them.
    pub look: Timer,
    pub in_sight: ThinVec<(Who, u8)>,
    /// Until then, its mind isn't asked again about who comes and goes.
    pub quiet: Timer,
    /// The time of day that `wake` is for, in seconds since midnight.
    pub wake_second: u32,
    /// Players of one party share the lines that they hear together.
    pub party: Option<SmolStr>,
    /// At most one for each player and kind.
    #[serde(skip_serializing_if = "ThinVec::is_empty")]
    pub gifts: ThinVec<Gift>,
}

/// A being, or only the name of one that is elsewhere. The fields that are read most come first.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default)]
#[repr(C, align(64))]
pub struct Being {
    /// Its id in the world.
    pub id: u64,
    pub is_present: bool,
    /// The game has marked it as a player.
    pub is_marked: bool,
    /// It is known to be a player, and stays so when it leaves.
    pub is_player: bool,
    /// It is known to be no player, and is in another scene.
    pub is_abroad: bool,
    pub is_menace: bool,
    pub is_dead: bool,
    #[serde(skip)]
    pub vessel: u16,
    pub mind: Mind,
    pub why: Reasons,
    /// The run that has its body, and the one that gets it when the body's lock opens.
    pub run: Option<RunId>,
    pub queued: Option<RunId>,
    #[serde(skip)]
    pub partner: Option<Who>,
    /// The player that it last dealt with.
    pub focus: Option<Who>,
    pub happenings: ThinVec<Happening>,
    /// The skill of its last call, or [`NO_SKILL`].
    pub last_skill: Option<u16>,
    /// Decisions in a row with a refused call.
    pub refusals: u8,
    #[serde(skip)]
    pub is_due: bool,
    /// Where its next small and next grave memory go.
    pub memory_ends: [u8; 2],
    pub last: Option<Box<Last>>,

    /// Its way across the plane.
    pub leg: Leg,
    pub idle: Timer,

    pub name: SmolStr,
    #[serde(skip)]
    pub runs: SmallVec<[RunId; 4]>,
    pub heading: Point,

    pub carried: SmallVec<[ThingId; 4]>,
    /// The runs that mention it.
    #[serde(skip)]
    pub watchers: ThinVec<RunId>,
    pub rarities: Option<Box<Rarities>>,
    pub home: Position,

    /// Notes, which outlast it, and goals.
    pub notes: ThinVec<Note>,
    /// Its place in the order of adding.
    pub key: u64,
    #[serde(skip)]
    pub talk: Option<TalkId>,
    pub memories: Memories,
}

/// The `last_skill` of a call of a skill that doesn't exist.
pub const NO_SKILL: u16 = u16::MAX;

impl Being {
    #[inline(always)]
    pub fn body(&self) -> BeingId {
        BeingId(self.id)
    }

    pub fn rarities_mut(&mut self) -> &mut Rarities {
        self.rarities.get_or_insert_default()
    }

    /// One that has no mind is moved by the game, which may have forgotten to mark it.
    #[inline(always)]
    pub fn may_be_player(&self) -> bool {
        self.is_player
            || if self.is_present {
                self.mind == Mind::None && !self.is_menace
            } else {
                !self.is_abroad
            }
    }
}

/// A thing, or only the name of one that has gone and that a run still mentions.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Thing {
    pub name: SmolStr,
    pub is_present: bool,
    /// It stands in for one in a neighbouring zone.
    pub is_signpost: bool,
    pub kind: u32,
    #[serde(skip)]
    pub holder: Option<Who>,
    /// Portions, or for a resource its stock at the tick `since`.
    pub left: f64,
    pub since: i64,
    /// Where it lies on the plane.
    pub at: Point,
    /// Its places in the order of making, and in that of being put on the ground.
    pub made: u64,
    pub key: u64,
    #[serde(skip)]
    pub watchers: ThinVec<RunId>,
    pub property: Option<Box<Property>>,
}

/// What few things have.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Property {
    /// How many there are in the stack. A thing's `left` is of the top one.
    pub count: u32,
    /// The name of a being or a faction.
    pub owner: Option<SmolStr>,
    /// For each one, in place of its kind's.
    pub price: Option<u32>,
    pub meta: Option<Json>,
}

impl Default for Property {
    fn default() -> Self {
        Self { count: 1, owner: None, price: None, meta: None }
    }
}

/// Where a step leads.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Place {
    Position(Position),
    Id(Id),
    /// It is looked up each time.
    Name(SmolStr),
}

/// Roles in order of preference, a line for each.
pub type Roles = SmolStr;

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Go {
    pub to: Place,
    pub within: f64,
    /// How much nearer than `within` it goes once it has set off, in case the target moves on.
    pub closer: f64,
    pub roles: Roles,
    pub seconds: Option<f64>,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Do {
    pub roles: Roles,
    /// `roles` is a state's own name.
    pub is_state: bool,
    pub seconds: Option<f64>,
    /// A cue at which to go on, or the empty text for the state's entry.
    pub until: Option<SmolStr>,
    /// Where the state's speed takes the being while it lasts.
    pub toward: Option<Box<Position>>,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Step {
    Go(Go),
    Do(Do),
    #[default]
    Finish,
    Wait(f64),
    Consult {
        reflect: bool,
        words: Option<SmolStr>,
    },
}

impl Step {
    pub fn idle() -> Self {
        Self::Do(Do { roles: SmolStr::new_inline("idle"), ..Do::default() })
    }

    /// Whether it goes somewhere, for as long as that takes.
    pub fn is_untimed(&self) -> bool {
        matches!(self, Self::Go(Go { seconds: None, .. }))
    }

    #[inline(always)]
    pub fn needs_body(&self) -> bool {
        matches!(self, Self::Go(_) | Self::Do(_))
    }
}

/// What few runs have.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct RunRarities {
    pub call_id: Value,
    /// On whose behalf it runs. It reads and writes no other player's secrets.
    pub player: Option<Who>,
    /// The players that its call came with, and those that it has looked up or read of since.
    pub concerns: Concerns,
    /// A machine's author wrote the call, so its words are never evidence.
    pub is_scripted: bool,
    /// The arguments, if the host has parsed them.
    pub given: Option<Json>,
    /// What a recipe will end with.
    pub result: Value,
    /// Where one that flees was at its last stage.
    pub was: Option<Position>,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Life {
    /// It is being called, and may yet be refused.
    Called,
    #[default]
    Running,
    Ended,
}

/// A call that hasn't ended.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default)]
#[repr(C, align(64))]
pub struct Run {
    pub timer: Timer,
    pub actor: Who,
    pub skill: u16,
    /// Its next step in its recipe.
    pub next: u16,
    /// The world's id of the state that it has asked of the body, at the tick `asked`.
    pub state: Option<u16>,
    /// The state that it has left the body in, while it asks for none.
    pub parked: Option<u16>,
    /// That state's layer, or 0 for the base.
    pub layer: u8,
    pub is_endless: bool,
    /// Its recipe's `next` step takes several stages, and has begun, `delay` ticks after the call.
    pub repeats: bool,
    /// A table mind called it, so no journal of an earlier release depends on its draws.
    pub is_by_table: bool,
    #[serde(skip)]
    pub life: Life,
    /// Its recipe or its function is at work on a stage, and has had an effect.
    #[serde(skip)]
    pub is_staging: bool,
    #[serde(skip)]
    pub has_acted: bool,
    pub delay: u32,
    pub stage: u32,
    pub draws: u32,
    pub number: u64,
    pub began: i64,
    pub asked: i64,
    pub entered: Option<i64>,
    pub ends: Option<i64>,
    pub deadline: Option<i64>,
    pub step: Step,
    pub later: ThinVec<Step>,
    pub aim: Option<Position>,
    /// The centre of a stroll, the danger, or where the one that it follows was last seen.
    pub anchor: Option<Position>,
    pub arguments: SmallVec<[Value; 2]>,
    /// The beings and things that it mentions, and whether it can't do without them.
    pub watched: SmallVec<[(Id, bool); 1]>,
    pub rarities: Option<Box<RunRarities>>,
    /// It has arrived, and is stepping aside to where nobody stands.
    pub has_spot: bool,
}

impl Run {
    #[inline(always)]
    pub fn state(&self) -> Option<StateId> {
        self.state.map(StateId)
    }

    pub fn rarities_mut(&mut self) -> &mut RunRarities {
        self.rarities.get_or_insert_default()
    }

    #[inline(always)]
    pub fn player(&self) -> Option<Who> {
        self.rarities.as_ref().and_then(|it| it.player)
    }

    #[inline(always)]
    pub fn concerns(&self) -> &[Who] {
        self.rarities.as_ref().map_or(&[], |it| &it.concerns)
    }

    pub fn is_scripted(&self) -> bool {
        self.rarities.as_ref().is_some_and(|it| it.is_scripted)
    }

    /// Those whom its arguments, its result and whatever it writes concern.
    #[inline]
    pub fn all_concerns(&self) -> Concerns {
        let mut all = Concerns::new();
        concern(&mut all, self.player().into_iter().chain(self.concerns().iter().copied()));
        all
    }

    pub fn steps(&self) -> impl Iterator<Item = &Step> {
        std::iter::once(&self.step).chain(&self.later)
    }
}

/// Two beings' exchange, and then the pause before they may have another.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Talk {
    /// The one that began it comes first.
    pub pair: [Who; 2],
    /// It is a conversation, with turns, and not just words in passing.
    pub is_engaged: bool,
    /// The last line is still being said.
    pub is_speaking: bool,
    pub is_over: bool,
    /// The second of the pair has said something.
    pub was_answered: bool,
    pub turn: Option<Who>,
    pub lines: u32,
    pub last_line: Option<SmolStr>,
    pub line_concerns: Concerns,
    pub timer: Timer,
}

/// Is shown each handle in a record, and may replace it.
pub trait Visitor {
    fn being(&mut self, who: &mut Who);
    fn thing(&mut self, _: &mut ThingId) {}
    fn text(&mut self, _: &mut TextId) {}

    fn beings<'a>(&mut self, all: impl IntoIterator<Item = &'a mut Who>) {
        all.into_iter().for_each(|it| self.being(it));
    }

    fn id(&mut self, id: &mut Id) {
        match id {
            Id::Being(who) => self.being(who),
            Id::Thing(thing) => self.thing(thing),
        }
    }

    fn value(&mut self, value: &mut Value) {
        match value {
            Value::Being(who) => self.being(who),
            Value::Thing(thing) => self.thing(thing),
            _ => {}
        }
    }
}

impl Being {
    pub fn gifts(&self) -> &[Gift] {
        self.rarities.as_ref().map_or(&[], |it| &it.gifts)
    }

    /// Its runs are left out.
    pub fn visit(&mut self, visitor: &mut impl Visitor) {
        visitor.beings(&mut self.focus);
        for it in &mut self.happenings {
            visitor.beings(it.who.iter_mut().chain(&mut it.to).chain(&mut it.concerns));
        }
        if let Some(last) = &mut self.last {
            visitor.beings(last.player.iter_mut().chain(&mut last.concerns));
        }
        for it in &mut self.notes {
            visitor.beings(it.player.iter_mut().chain(&mut it.concerns));
        }
        if let Some(it) = &mut self.rarities {
            visitor.beings(it.alarmed.iter_mut().chain(it.in_sight.iter_mut().map(|it| &mut it.0)));
            visitor.beings(it.gifts.iter_mut().map(|it| &mut it.from));
        }
        self.carried.iter_mut().for_each(|it| visitor.thing(it));
        self.memories.visit(visitor);
    }
}

impl Run {
    pub fn visit(&mut self, visitor: &mut impl Visitor) {
        visitor.being(&mut self.actor);
        self.arguments.iter_mut().for_each(|it| visitor.value(it));
        self.watched.iter_mut().for_each(|it| visitor.id(&mut it.0));
        for step in std::iter::once(&mut self.step).chain(&mut self.later) {
            if let Step::Go(Go { to: Place::Id(id), .. }) = step {
                visitor.id(id);
            }
        }
        if let Some(it) = &mut self.rarities {
            visitor.beings(it.player.iter_mut().chain(&mut it.concerns));
        }
    }
}

impl Talk {
    pub fn visit(&mut self, visitor: &mut impl Visitor) {
        visitor.beings(self.pair.iter_mut().chain(&mut self.turn).chain(&mut self.line_concerns));
    }
}
