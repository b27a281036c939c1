//! Everything that is in a scene, and the small reads and changes that its other parts are made of.

use std::collections::BTreeMap;
use std::sync::Arc;

use enliven_core::{BeingId, Column, Stance, StateId, World};
use foldhash::HashMap;
use smol_str::SmolStr;

use crate::decision::Trace;
use crate::events::Log;
use crate::factions::Factions;
use crate::host::{Result, invalid};
use crate::memory::Texts;
use crate::names::Names;
use crate::perception::Senses;
use crate::program::expression::Word;
use crate::program::mind::MindTable;
use crate::program::recipe::Skill;
use crate::program::vessel::{Stat, State, Vessel};
use crate::program::{Kind, Rules};
use crate::records::{Being, Mind, Run, RunId, Talk, TalkId, Thing, ThingId, Who, Why};
use crate::saving::{Document, Header};
use crate::schedule::Clock;
use crate::shared::Shared;
use crate::space::Space;
use crate::table::Table;
use crate::timers::{Owner, Wheel};

/// A world, with the beings, things, running skills and conversations on it.
///
/// An empty one costs next to nothing, so a bare world can be kept in one too.
pub struct Scene {
    pub world: World,
    pub(crate) rules: Rules,
    pub(crate) kinds: Vec<Arc<Kind>>,
    pub(crate) kind_numbers: HashMap<SmolStr, u32>,
    pub(crate) skills: Shared<[Skill]>,
    /// For each skill, which bits of a being's personality are its taste for it.
    pub(crate) tastes: Vec<u8>,
    /// Each with the number of beings that have it.
    pub(crate) tables: Vec<(Shared<MindTable>, usize)>,
    vessels: Vec<Arc<Vessel>>,
    no_vessel: Arc<Vessel>,
    /// The world's revision when its vessels were last defined.
    pub(crate) revision: u64,
    /// The running skills have yet to follow a reload.
    pub reloaded: bool,
    /// What passes between table minds is kept here, and not given to the host.
    pub keeps_memories: bool,

    pub(crate) beings: Table<Who, Being>,
    pub(crate) things: Table<ThingId, Thing>,
    pub(crate) runs: Table<RunId, Run>,
    pub(crate) talks: Table<TalkId, Talk>,
    pub(crate) texts: Texts,
    pub(crate) names: Names,
    pub(crate) space: Space,
    pub(crate) factions: Factions,
    pub(crate) clock: Clock,
    /// Whether any thing has had an owner.
    pub(crate) has_owners: bool,
    /// By the world's slot. A slot can be reused before its last being has been dismissed, which
    /// is `displaced` until then.
    pub(crate) by_slot: Vec<Option<Who>>,
    pub(crate) displaced: BTreeMap<u64, Who>,
    pub(crate) talks_by_pair: HashMap<(Who, Who), TalkId>,
    pub(crate) timers: Wheel<(Owner, u64)>,
    /// Those whose minds are to be asked.
    pub(crate) due: Vec<Who>,
    /// Who the game has said arrived, or can't, after a key that gives their order.
    pub(crate) reports: BTreeMap<Who, (u64, bool)>,
    /// The runs that wait for a search of memory, by number.
    pub(crate) queries: BTreeMap<u64, RunId>,
    pub(crate) log: Log,

    pub calls: u64,
    /// The number in the last name that was made up for a thing, and the step to the next.
    pub items: i64,
    pub item_step: i64,
    pub(crate) keys: u64,
    pub(crate) timers_set: u64,

    /// How many requests are out, and how many skills are calling one another.
    pub(crate) depth: u32,
    pub(crate) nesting: u32,
    /// Whose table is making the next call, which may come by way of the host.
    pub(crate) table_caller: Option<Who>,
    /// Records that work under way may still hold a handle of. They are freed when it is over.
    pub(crate) ended: Vec<RunId>,
    pub(crate) unwatched: Vec<ThingId>,
    pub(crate) spare_senses: Option<Box<Senses>>,
    /// The latest decisions of the beings that somebody is looking at.
    pub(crate) traced: Vec<(Who, Option<Trace>)>,
    pub(crate) saving: Option<Header>,
}

impl Scene {
    pub fn new(world: World) -> Self {
        Self {
            world,
            rules: Rules::default(),
            kinds: Vec::new(),
            kind_numbers: HashMap::default(),
            skills: Shared::new(Arc::default()),
            tastes: Vec::new(),
            tables: Vec::new(),
            vessels: Vec::new(),
            no_vessel: Arc::default(),
            revision: 0,
            reloaded: false,
            keeps_memories: true,
            beings: Table::default(),
            things: Table::default(),
            runs: Table::default(),
            talks: Table::default(),
            texts: Texts::default(),
            names: Names::default(),
            space: Space::new(None),
            factions: Factions::default(),
            clock: Clock { start: 6 * 3600, day: None },
            has_owners: false,
            by_slot: Vec::new(),
            displaced: BTreeMap::new(),
            talks_by_pair: HashMap::default(),
            timers: Wheel::default(),
            due: Vec::new(),
            reports: BTreeMap::new(),
            queries: BTreeMap::new(),
            log: Log::default(),
            calls: 0,
            items: 0,
            item_step: 1,
            keys: 0,
            timers_set: 0,
            depth: 0,
            nesting: 0,
            table_caller: None,
            ended: Vec::new(),
            unwatched: Vec::new(),
            spare_senses: None,
            traced: Vec::new(),
            saving: None,
        }
    }

    /// For an empty scene. `size` is the plane's, or none for the game's own space.
    pub fn set_up(&mut self, rules: Rules, size: Option<f64>) {
        (self.rules, self.space) = (rules, Space::new(size));
    }

    /// Adds a kind, or replaces one of which there are no things.
    pub fn define_kind(&mut self, mut kind: Kind) {
        kind.uses = kind.find_uses();
        let number = *self.kind_numbers.entry(kind.name.clone()).or_insert(self.kinds.len() as u32);
        put(&mut self.kinds, number as usize, Arc::new(kind));
    }

    /// A skill must keep its place. End the runs of one that has changed, and take the events.
    pub fn define_skills(&mut self, skills: Vec<Skill>) -> Result<()> {
        if !(self.skills.len()..usize::from(u16::MAX)).contains(&skills.len()) {
            return Err(invalid("a scene has at most 65,000 skills"));
        }
        let taste = |it: &Skill| (xxhash_rust::xxh3::xxh3_64(it.name.as_bytes()) % 61) as u8;
        self.tastes = skills.iter().map(taste).collect();
        self.skills = Shared::new(skills.into());
        for vessel in &mut self.vessels {
            Arc::make_mut(vessel).link(self.world.catalog(), &self.skills);
        }
        Ok(())
    }

    /// Adds the next table, or replaces one.
    pub fn define_table(&mut self, number: u16, table: MindTable) {
        let users = self.table_users(number);
        put(&mut self.tables, number.into(), (Shared::new(Arc::new(table)), users));
    }

    pub fn table_users(&self, number: u16) -> usize {
        self.tables.get(usize::from(number)).map_or(0, |it| it.1)
    }

    /// Adds the world's next vessel, or follows a reload.
    pub fn define_vessel(&mut self, number: u16, mut vessel: Vessel) -> Result<()> {
        let mut places = vessel.roles.values().flatten().chain(&vessel.initial);
        if places.any(|&it| usize::from(it) >= vessel.states.len()) {
            return Err(invalid("a vessel's roles name a state that it lacks"));
        }
        vessel.link(self.world.catalog(), &self.skills);
        self.reloaded |= usize::from(number) < self.vessels.len();
        put(&mut self.vessels, number.into(), Arc::new(vessel));
        Ok(())
    }

    #[inline(always)]
    pub fn now(&self) -> i64 {
        self.world.tick() as i64
    }

    #[inline(always)]
    pub(crate) fn rate(&self) -> f64 {
        self.world.catalog().tick_rate().get().into()
    }

    pub(crate) fn next_key(&mut self) -> u64 {
        self.keys += 1;
        self.keys
    }

    /// The being that has this id in the world, or had it and has yet to be dismissed.
    #[inline]
    pub fn by_id(&self, id: u64) -> Option<Who> {
        let found = self.by_slot.get(BeingId(id).slot()).copied().flatten();
        found.filter(|&it| self.beings[it].id == id).or_else(|| self.displaced.get(&id).copied())
    }

    /// Whether it is in the scene, and its body is in the world.
    #[inline(always)]
    pub(crate) fn has_body(&self, who: Who) -> bool {
        let being = &self.beings[who];
        being.is_present && self.world.contains(being.body())
    }

    #[inline(always)]
    pub(crate) fn vessel(&self, who: Who) -> &Arc<Vessel> {
        self.vessels.get(usize::from(self.beings[who].vessel)).unwrap_or(&self.no_vessel)
    }

    /// The base state that it is in.
    #[inline(always)]
    pub(crate) fn state(&self, who: Who) -> Option<&State> {
        let being = &self.beings[who];
        let (vessel, state) = self.world.numbers_of(being.body()).filter(|_| being.is_present)?;
        self.vessels.get(usize::from(vessel))?.states.get(usize::from(state))
    }

    #[inline(always)]
    pub(crate) fn stance(&self, who: Who, layer: u8) -> Result<Stance> {
        let gone = || enliven_core::Error::Unknown("The being has been despawned.".into()).into();
        self.world.stance(self.beings[who].body(), layer).ok_or_else(gone)
    }

    pub(crate) fn state_name(&self, id: Option<StateId>) -> SmolStr {
        let names = self.world.catalog().state_names();
        id.and_then(|it| names.get(usize::from(it.0))).map(Into::into).unwrap_or_default()
    }

    #[inline(always)]
    pub(crate) fn is_asleep(&self, who: Who) -> bool {
        self.state(who).is_some_and(|it| it.is_quiet)
    }

    #[inline(always)]
    pub fn is_awake(&self, who: Who) -> bool {
        !self.beings[who].is_dead && self.state(who).is_some_and(|it| !it.is_quiet)
    }

    /// Whether it is in one of a role's states, in the base or in a layer.
    pub(crate) fn plays(&self, who: Who, role: &str) -> bool {
        let (vessel, body) = (self.vessel(who), self.beings[who].body());
        vessel.role(role).iter().map(|&it| &vessel.states[usize::from(it)]).any(|state| {
            self.world.stance(body, state.layer).is_some_and(|it| it.state.0 == state.id)
        })
    }

    /// Proposes each of a role's states until one is accepted, and returns whether one was.
    pub(crate) fn play(&mut self, who: Who, role: &str) -> Result<bool> {
        let being = &self.beings[who];
        let Some(vessel) = self.vessels.get(usize::from(being.vessel)) else { return Ok(false) };
        for &state in vessel.role(role) {
            let state = StateId(vessel.states[usize::from(state)].id);
            if !self.world.propose(being.body(), state, None)?.rejected() {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Brings the base or a layer to rest.
    pub(crate) fn stand(&mut self, who: Who, layer: u8) -> Result<()> {
        let vessel = self.vessel(who);
        if layer == 0 && vessel.has("idle") {
            return self.play(who, "idle").map(drop);
        }
        if let Some(&initial) = vessel.initial.get(usize::from(layer)) {
            let state = StateId(vessel.states[usize::from(initial)].id);
            self.world.propose(self.beings[who].body(), state, None)?;
        }
        Ok(())
    }

    /// A need's level, a flag or an effect's stacks.
    #[inline]
    pub(crate) fn stat(&self, who: Who, word: Word) -> Option<f64> {
        let body = Some(&self.beings[who]).filter(|it| it.is_present)?.body();
        match self.vessel(who).stat(word)? {
            Stat::Need(at) => self.world.level_at(body, at),
            Stat::Flag(at) => self.world.flag_at(body, at).map(f64::from),
            Stat::Effect(at) => self.world.stacks_at(body, at).map(f64::from),
        }
    }

    /// Adds to needs. Those that the being lacks are left out.
    pub fn change(&mut self, who: Who, changes: &[(SmolStr, f64)]) -> Result<()> {
        let (being, body) = (&self.beings[who], self.beings[who].body());
        let vessel = self.vessels.get(usize::from(being.vessel)).unwrap_or(&self.no_vessel);
        let place = |name: &SmolStr| vessel.needs.iter().position(|it| it.name == *name);
        if let Some((name, amount)) =
            changes.iter().find(|it| !it.1.is_finite() && place(&it.0).is_some())
        {
            return Err(invalid(format!("a change to needs must be finite, not {name}: {amount}")));
        }
        for (name, amount) in changes {
            if let Some(level) = place(name).and_then(|at| self.world.level_at(body, at)) {
                self.world.set_need(&[body], name, Column(&[level + amount]))?;
            }
        }
        Ok(())
    }

    /// Applies status effects. Those that the being's vessel lacks are left out.
    pub(crate) fn apply(&mut self, who: Who, effects: &[SmolStr]) -> Result<()> {
        for effect in effects {
            if self.vessel(who).effects.contains(effect) && self.has_body(who) {
                self.world.apply_effect(&[self.beings[who].body()], effect, Column(&[None]))?;
            }
        }
        Ok(())
    }

    /// Has its mind asked, as soon as it is awake.
    #[inline]
    pub fn prompt(&mut self, who: Who, why: Why) {
        if self.beings[who].mind != Mind::None {
            self.beings[who].why.add(why);
            self.make_due(who);
        }
    }

    #[inline]
    pub(crate) fn make_due(&mut self, who: Who) {
        if !std::mem::replace(&mut self.beings[who].is_due, true) {
            self.due.push(who);
        }
    }

    /// Changes nothing else, as after a restore.
    pub fn attach_mind(&mut self, who: Who, mind: Mind) -> Result<()> {
        if matches!(mind, Mind::Table(it) if usize::from(it) >= self.tables.len()) {
            return Err(invalid("there is no such table"));
        }
        self.set_mind_to(who, mind);
        Ok(())
    }

    /// A table must be one that the scene has.
    pub(crate) fn set_mind_to(&mut self, who: Who, mind: Mind) {
        if let Mind::Table(number) = mind {
            self.tables[usize::from(number)].1 += 1;
        }
        if let Mind::Table(number) = std::mem::replace(&mut self.beings[who].mind, mind) {
            self.tables[usize::from(number)].1 -= 1;
        }
    }

    /// Frees the records that are no longer needed, unless work under way may hold their handles.
    #[inline(always)]
    pub(crate) fn tidy(&mut self) {
        if self.depth == 0 && !(self.ended.is_empty() && self.unwatched.is_empty()) {
            self.free_records();
        }
    }

    fn free_records(&mut self) {
        while let Some(run) = self.ended.pop() {
            self.runs.remove(run);
        }
        while let Some(thing) = self.unwatched.pop() {
            self.forget_thing(thing);
        }
    }
}

/// What a scene has been told of its rules, kinds, skills, minds and vessels.
pub struct Declarations {
    rules: Rules,
    size: Option<f64>,
    kinds: Vec<Arc<Kind>>,
    skills: Arc<[Skill]>,
    tables: Vec<Arc<MindTable>>,
    vessels: Vec<Arc<Vessel>>,
}

impl Declarations {
    pub fn of(scene: &Scene) -> Self {
        Self {
            rules: scene.rules.clone(),
            size: scene.space.half.map(|it| 2.0 * it),
            kinds: scene.kinds.clone(),
            skills: scene.skills.clone(),
            tables: scene.tables.iter().map(|it| it.0.clone()).collect(),
            vessels: scene.vessels.clone(),
        }
    }

    /// The digest of a snapshot that was begun under these, which any thread can work out.
    pub fn digest(&self, world: World, document: Document) -> Result<u128> {
        let mut scene = Scene::new(world);
        scene.set_up(self.rules.clone(), self.size);
        self.kinds.iter().for_each(|it| scene.define_kind(Kind::clone(it)));
        scene.skills = Shared::new(self.skills.clone());
        scene.tables = self.tables.iter().map(|it| (Shared::new(it.clone()), 0)).collect();
        for (number, it) in self.vessels.iter().enumerate() {
            scene.define_vessel(number as u16, Vessel::clone(it))?;
        }
        scene.load(document)?;
        Ok(scene.digest())
    }
}

/// Replaces the item at `index`, or adds one at the end.
fn put<T>(items: &mut Vec<T>, index: usize, item: T) {
    match items.get_mut(index) {
        Some(old) => *old = item,
        None => items.push(item),
    }
}
