//! What a run can look up and do, for recipes and functions alike. Python's `Me` documents it.
//!
//! A being or a thing is given as a [`Value`], which is itself or its name.

use smallvec::SmallVec;
use smol_str::{SmolStr, format_smolstr};

use crate::events::{Content, Particulars};
use crate::host::{Engine, Host, Request, Result, Stop, invalid, refused};
use crate::memory::Gist;
use crate::program::expression::Word;
use crate::program::recipe::Consumption;
use crate::program::{Changes, Formula};
use crate::random::{fraction, mix};
use crate::records::{Concerns, Happening, HappeningKind, Id, RunId, ThingId, Who, concern};
use crate::scene::Scene;
use crate::space::Layer;
use crate::space::grid::Search;
use crate::table::Handle;
use crate::things::USES;
use crate::value::{Json, Position, Value};

pub(crate) const MOST_WITNESSES: usize = 16;

impl Scene {
    /// The run that a function was given, unless its record has gone.
    pub fn run_at(&self, index: u32, number: u64) -> Option<RunId> {
        Some(RunId::at(index as usize))
            .filter(|&it| self.runs.get(it).is_some_and(|it| it.number == number))
    }

    /// Notes a player that a run has come by.
    #[inline(always)]
    pub(crate) fn come_by(&mut self, run: RunId, who: Option<Who>) {
        if let Some(player) = who.and_then(|it| self.if_player(it)) {
            concern(&mut self.runs[run].rarities_mut().concerns, [player]);
        }
    }

    pub fn random(&mut self, run: RunId) -> f64 {
        let it = &mut self.runs[run];
        it.draws = it.draws.wrapping_add(1);
        let (who, began, draws) = (it.actor, it.began, it.draws);
        match it.is_by_table {
            true => fraction(mix(self.seed_at(who, began) ^ u64::from(draws))),
            false => self.draw(who, began, Some(draws.into())),
        }
    }

    /// Seconds since the call.
    #[inline]
    pub(crate) fn elapsed(&self, run: RunId) -> f64 {
        self.now().wrapping_sub(self.runs[run].began) as f64 / self.rate()
    }

    #[inline]
    pub(crate) fn resolve(&self, what: &Value) -> Option<Id> {
        match (what, what.id()) {
            (_, Some(id)) if self.is_present(id) => Some(id),
            (_, Some(id)) => self.lookup(self.name(id)),
            (Value::Text(name), _) => self.lookup(name),
            _ => None,
        }
    }

    /// How a caller would have written it.
    pub(crate) fn text_of(&self, value: &Value) -> SmolStr {
        match value {
            Value::None => SmolStr::default(),
            Value::Text(text) => text.clone(),
            Value::Being(who) => self.name_of(*who),
            Value::Thing(thing) => self.things[*thing].name.clone(),
            Value::Number(it) => format_smolstr!("{}", (it * 100.0).round() / 100.0 + 0.0),
            _ => value.json().text().into(),
        }
    }

    #[inline(always)]
    fn overrides(&self, formula: Formula) -> bool {
        self.rules.overridden.contains(&formula)
    }
}

impl<H: Host> Engine<H> {
    #[cold]
    pub(crate) fn refuse_about(&mut self, reason: &str, name: SmolStr, rest: &str) -> Stop {
        let name = self.quote(name);
        refused(reason, format!("{name} {rest}"))
    }

    /// If it `is_needed`, the skill fails as soon as it is gone or someone else takes it.
    #[inline]
    pub fn entry(&mut self, run: RunId, what: &Value, is_needed: bool) -> Result<Id> {
        let found = self.resolve(what);
        if self.has_players() {
            let who = match found.map(|it| self.anchor(it)) {
                Some(Id::Being(who)) => Some(who),
                Some(Id::Thing(_)) => None,
                None => self.who(&self.text_of(what)),
            };
            self.come_by(run, who);
        }
        match found {
            Some(Id::Being(who)) if !self.has_body(who) => Err(self.missing(run, what)),
            None => Err(self.missing(run, what)),
            Some(id) => {
                self.watch(run, id, is_needed);
                Ok(id)
            }
        }
    }

    #[cold]
    fn missing(&mut self, run: RunId, what: &Value) -> Stop {
        if self.runs[run].stage > 0 {
            return self.refuse_about("gone", self.text_of(what), "is gone.");
        }
        let (who, mut found, mut names) = (self.runs[run].actor, Vec::new(), Vec::new());
        for layer in Layer::ALL.into_iter().rev() {
            let radius = if layer == Layer::Landmarks {
                self.rules.landmark_sight
            } else {
                self.rules.sight
            };
            if let Err(stop) = self.near(who, layer, Search::within(radius, 5), &mut found) {
                return stop;
            }
            for id in found.iter().map(|it| layer.id(it)) {
                self.come_by(run, if let Id::Being(it) = id { Some(it) } else { None });
                names.push(self.quote(self.name(id).clone()));
            }
        }
        let nearby = if names.is_empty() {
            "nothing is near you".into()
        } else {
            format!("near you are {}", names.join(", "))
        };
        let name = self.quote(self.text_of(what));
        refused("unknown_target", format!("There is no {name}; {nearby}."))
    }

    /// Checks that a being which the run holds is still in the scene.
    #[inline]
    pub fn of(&mut self, run: RunId, who: Who) -> Result<Who> {
        self.come_by(run, Some(who));
        if self.has_body(who) {
            Ok(who)
        } else {
            Err(self.refuse_about("gone", self.name_of(who), "isn't in the scene."))
        }
    }

    /// A thing that nobody else carries, and that suits `skill` if one is given.
    #[inline]
    pub fn thing_for(&mut self, run: RunId, what: &Value, skill: Option<&str>) -> Result<ThingId> {
        let (id, place) = (
            self.entry(run, what, true)?,
            skill.map(|skill| USES.iter().position(|it| *it == skill)),
        );
        let suits = |thing| {
            place.is_none_or(|place| place.is_some_and(|it| self.kind(thing).uses >> it & 1 == 1))
        };
        let thing = match id {
            Id::Thing(thing) if suits(thing) => thing,
            _ => {
                let what = match skill {
                    Some("eat") => "food".into(),
                    Some("drink") => "drinkable".into(),
                    Some("use") => "usable".into(),
                    Some("pickUp") => "portable".into(),
                    Some(skill) => format!("something to {skill}"),
                    None => "a thing".into(),
                };
                return Err(self.refuse_about(
                    "wrong_target",
                    self.name(id).clone(),
                    &format!("is not {what}."),
                ));
            }
        };
        if let Some(holder) = self.things[thing].holder.filter(|&it| it != self.runs[run].actor) {
            let reason = if self.runs[run].stage > 0 { "taken" } else { "wrong_target" };
            let name = self.quote(self.name(id).clone());
            return Err(self.refuse_about(
                reason,
                self.name_of(holder),
                &format!("carries {name}."),
            ));
        }
        Ok(thing)
    }

    /// Another being that is alive.
    #[inline]
    pub fn other(&mut self, run: RunId, what: &Value) -> Result<Who> {
        let id = self.entry(run, what, true)?;
        match id {
            Id::Being(other) if other != self.runs[run].actor => {
                if self.state(other).is_some_and(|it| it.is_final) {
                    let reason = if self.runs[run].stage > 0 { "gone" } else { "wrong_target" };
                    return Err(self.refuse_about(reason, self.name_of(other), "is dead."));
                }
                Ok(other)
            }
            _ => Err(self.refuse_about(
                "wrong_target",
                self.name(id).clone(),
                "is not another being.",
            )),
        }
    }

    /// Anything but the being itself, and what it carries.
    #[inline]
    pub(crate) fn elsewhere(&mut self, run: RunId, what: &Value, is_needed: bool) -> Result<Id> {
        let id = self.entry(run, what, is_needed)?;
        if self.anchor(id) == Id::Being(self.runs[run].actor) {
            let rest = "goes wherever you go, so pick another target.";
            return Err(self.refuse_about("wrong_target", self.name(id).clone(), rest));
        }
        Ok(id)
    }

    pub(crate) fn carried(&mut self, run: RunId, what: &Value) -> Result<ThingId> {
        let who = self.runs[run].actor;
        if let Id::Thing(thing) = self.entry(run, what, true)?
            && self.things[thing].holder == Some(who)
        {
            return Ok(thing);
        }
        let held: Vec<_> = self.beings[who]
            .carried
            .iter()
            .take(8)
            .map(|&it| self.things[it].name.clone())
            .collect();
        let held = Vec::from_iter(held.into_iter().map(|it| self.quote(it))).join(", ");
        let (name, held) =
            (self.quote(self.text_of(what)), if held.is_empty() { "nothing" } else { &held });
        Err(refused("wrong_target", format!("You don't carry {name}; you carry {held}.")))
    }

    pub fn is_in_sight(&mut self, run: RunId, what: &Value) -> Result<bool> {
        let id = self.entry(run, what, false)?;
        self.sees(self.runs[run].actor, id)
    }

    pub fn is_behind_a_wall(&mut self, run: RunId, what: &Value) -> Result<bool> {
        let id = self.entry(run, what, false)?;
        self.is_blocked(self.runs[run].actor, id)
    }

    /// The position as the space has it.
    pub(crate) fn inside(&mut self, position: Position) -> Result<Position> {
        let nearest = self.bound(position)?;
        if nearest.distance(position) > 0.0 {
            let edge = Vec::from_iter(nearest.coordinates().map(six_digits)).join(", ");
            return Err(refused(
                "bad_arguments",
                format!("That is outside the world, whose edge is at ({edge})."),
            ));
        }
        Ok(nearest)
    }

    fn still_here(&mut self, thing: ThingId) -> Result<()> {
        match self.things[thing].is_present {
            true => Ok(()),
            false => Err(self.refuse_about("gone", self.things[thing].name.clone(), "is gone.")),
        }
    }

    /// The thing that a copy is of, which it may have outlived.
    pub fn original(&mut self, name: SmolStr, kind: &str) -> Result<ThingId> {
        match self.find(&name) {
            Some(Id::Thing(thing)) if self.kind(thing).name == kind => Ok(thing),
            _ => Err(self.refuse_about("gone", name, "is gone.")),
        }
    }

    /// A callback may have removed or killed the being since its skill was called.
    pub(crate) fn hands(&mut self, run: RunId) -> Result<Who> {
        let who = self.of(run, self.runs[run].actor)?;
        if self.beings[who].is_dead {
            Err(refused("not_allowed", "The dead can carry nothing."))
        } else {
            Ok(who)
        }
    }

    pub fn take(&mut self, run: RunId, thing: ThingId) -> Result<()> {
        self.still_here(thing)?;
        let who = self.hands(run)?;
        if !self.kind(thing).portable {
            return Err(self.refuse_about(
                "wrong_target",
                self.things[thing].name.clone(),
                "is not portable.",
            ));
        }
        self.check_walls(who, thing)?;
        self.witness_theft(who, thing)?;
        let count = self.count(thing);
        self.return_gifts(thing, count, who);
        self.transfer(thing, count, None, who);
        Ok(())
    }

    /// The built-in skills have looked for themselves, but a game's own may not have.
    fn check_walls(&mut self, who: Who, thing: ThingId) -> Result<()> {
        if self.map().is_some() && self.is_blocked(who, Id::Thing(thing))? {
            return Err(self.refuse_about(
                "unreachable",
                self.things[thing].name.clone(),
                "is behind a wall.",
            ));
        }
        Ok(())
    }

    pub fn lay(&mut self, thing: ThingId, position: Position) -> Result<()> {
        let position = self.place_for(position)?;
        self.still_here(thing)?;
        self.put_down(thing, position)
    }

    /// Puts a thing down, but not beyond a wall. With no position, it is where the being stands.
    pub(crate) fn drop_at(
        &mut self,
        run: RunId,
        thing: ThingId,
        at: Option<Position>,
    ) -> Result<()> {
        let (who, id) = (self.runs[run].actor, Id::Thing(thing));
        let there = match at {
            Some(position) => self.inside(position)?,
            None => self.position(Id::Being(who))?,
        };
        if let Some(map) = self.walls()
            && !(map.sees(self.point(Id::Being(who)), there.point())
                && (at.is_none() || map.can_stand(there.point())))
        {
            return Err(refused("unreachable", "Something is between you and that position."));
        }
        if at.is_some() && self.is_hosted() && self.things[thing].holder.is_some() {
            // A space only speaks of what is in it, so the thing lies there while it is asked.
            self.add_to_space(id, there)?;
            let is_hidden = self.is_hidden(who, id);
            self.remove_from_space(id);
            if is_hidden? {
                return Err(refused("unreachable", "Something is between you and that position."));
            }
        }
        self.lay(thing, there)
    }

    pub fn use_up(&mut self, run: RunId, thing: ThingId, portions: f64) -> Result<()> {
        if portions.is_nan() || portions < 0.0 {
            return Err(invalid(format!("portions must be 0 or more, not {portions}")));
        }
        match self.kind(thing).yields {
            Some(_) => self.deplete(thing, portions),
            None => self.things[thing].left -= portions,
        }
        if portions != 0.0 && self.things[thing].left < 1e-9 {
            // What the top one of a stack lacks comes from those under it.
            let (each, lacking) = (self.kind(thing).portions, -self.things[thing].left);
            let more = ((lacking + 1e-9) / each).floor() + 1.0;
            match f64::from(self.count(thing)) - more {
                count @ 1.0.. => {
                    self.things[thing].left = more * each - lacking;
                    self.set_count(thing, count as u32);
                }
                _ => self.destroy(thing, Some(self.runs[run].actor)),
            }
        }
        Ok(())
    }

    pub(crate) fn consume(
        &mut self,
        run: RunId,
        thing: ThingId,
        how: Consumption,
        amount: f64,
    ) -> Result<()> {
        let (who, kind) =
            (self.runs[run].actor, self.kinds[self.things[thing].kind as usize].clone());
        let (effect, formula) = match how {
            Consumption::Eat => (&kind.eat, Formula::Nourish),
            Consumption::Drink => (&kind.drink, Formula::Nourish),
            Consumption::Use => (&kind.usage, Formula::Use),
        };
        let effect = effect.as_deref().unwrap_or_default();
        let is_meal = formula == Formula::Nourish;
        let portions = if is_meal {
            amount.min(if kind.portable { self.things[thing].left } else { 1.0 }).max(0.0)
        } else {
            1.0
        };
        let changes: Changes = if self.overrides(formula) {
            let (being, thing) = (self.name_of(who), self.things[thing].name.clone());
            let effect = effect.to_vec();
            self.ask(if is_meal {
                Request::Nourish { being, thing, effect, portions }
            } else {
                Request::Use { being, thing }
            })?
        } else {
            effect.iter().map(|(need, change)| (need.clone(), change * portions)).collect()
        };
        self.of(run, who)?;
        if self.things[thing].is_present {
            self.check_walls(who, thing)?;
            if is_meal {
                self.witness_theft(who, thing)?;
            }
        }
        self.change(who, &changes)?;
        self.apply(who, &kind.applies)?;
        // The rule may have removed it.
        if is_meal && kind.portable && self.things[thing].is_present {
            self.use_up(run, thing, portions)?;
        }
        Ok(())
    }

    /// Takes one from a resource's stock, and returns the item that the being then has, if any.
    pub(crate) fn harvest(&mut self, run: RunId, node: ThingId) -> Result<Option<SmolStr>> {
        let (who, name) = (self.runs[run].actor, self.things[node].name.clone());
        if self.left(node) < 1.0 {
            return Err(self.refuse_about(
                "exhausted",
                name,
                "has nothing left for now, so try another.",
            ));
        }
        let kind: Option<SmolStr> = match self.overrides(Formula::Harvest) {
            true => self.ask(Request::Harvest { being: self.name_of(who), node: name.clone() })?,
            false => self.kind(node).yields.clone(),
        };
        if self.things[node].is_signpost {
            return Err(self.refuse_about(
                "unreachable",
                name,
                "is over the border, so try another.",
            ));
        }
        self.still_here(node)?;
        self.hands(run)?;
        let kind = kind.map(|it| self.kind_number(&it)).transpose()?;
        if let Some(kind) = kind.map(|it| &self.kinds[it as usize]).filter(|it| !it.portable) {
            return Err(invalid(format!(
                "a harvest can't give a \"{}\", which isn't portable",
                kind.name
            )));
        }
        self.check_walls(who, node)?;
        self.witness_theft(who, node)?;
        if let Some(stack) = kind.and_then(|it| self.stock_of(who, it)) {
            self.deplete(node, 1.0);
            let count = self.count(stack) + 1;
            self.set_count(stack, count);
            return Ok(Some(self.things[stack].name.clone()));
        }
        let item = kind.map(|it| self.create(it, None));
        self.deplete(node, 1.0);
        item.into_iter().for_each(|it| self.hand(it, who));
        Ok(item.map(|it| self.things[it].name.clone()))
    }

    /// Returns whether the blow has landed.
    pub(crate) fn strike(
        &mut self,
        run: RunId,
        victim: Who,
        style: Option<SmolStr>,
    ) -> Result<bool> {
        let who = self.runs[run].actor;
        let metres = self.position(Id::Being(who))?.distance(self.position(Id::Being(victim))?);
        if metres > self.rules.reach + 1e-6
            || self.plays(victim, "evade")
            || self.is_blocked(who, Id::Being(victim))?
        {
            let text = format_smolstr!(
                "{} attacked {} and missed.",
                self.beings[who].name,
                self.beings[victim].name
            );
            self.notify(run, victim, text, 0.9)?;
            return Ok(false);
        }
        let defending = self.plays(victim, "defend");
        let changes: Changes = if self.overrides(Formula::Damage) {
            self.ask(Request::Damage {
                attacker: self.name_of(who),
                victim: self.name_of(victim),
                style,
                defending,
            })?
        } else {
            let rules = &self.rules;
            let factor = rules
                .styles
                .iter()
                .find(|it| it.0 == style.as_deref().unwrap_or(""))
                .map_or(1.0, |it| it.1);
            vec![(
                "health".into(),
                -(rules.blow * factor * if defending { rules.guard } else { 1.0 }),
            )]
        };
        self.of(run, victim)?;
        self.change(victim, &changes)?;
        if self.is_watchful() {
            self.emit_blow(who, victim, &changes);
        }
        let (blow, sight, mut found) =
            (Happening::new(HappeningKind::Hit, who, Some(victim)), self.rules.sight, Vec::new());
        self.inform(victim, &blow, Gist::Blow(victim), 1.0, None)?;
        self.near(victim, Layer::Beings, Search::within(sight, MOST_WITNESSES), &mut found)?;
        for witness in found.iter().map(|it| Who::at(it.id as usize)).filter(|&it| it != who) {
            self.inform(witness, &blow, Gist::Blow(victim), 0.6, None)?;
        }
        if !defending {
            self.play(victim, "hit")?;
        }
        Ok(true)
    }

    /// It tells of the victim's health or, if the rules leave that alone, of the first need.
    fn emit_blow(&mut self, who: Who, victim: Who, changes: &Changes) {
        let change = changes.iter().find(|it| it.0 == "health").or(changes.first());
        let (need, change) = change.cloned().unwrap_or((SmolStr::new_inline("health"), 0.0));
        let left = self.stat(victim, Word::of(&need));
        let players: SmallVec<[_; 2]> =
            [who, victim].into_iter().filter_map(|it| self.if_player(it)).collect();
        let particulars = (!players.is_empty()).then(|| {
            Box::new(Particulars { concerns: self.names_of(&players), ..Particulars::default() })
        });
        let blow = Content::Blow { to: self.name_of(victim), need, amount: 0.0 - change, left };
        self.emit(who, Some(victim), blow, particulars);
    }

    /// Has a being notice and remember something that this one did. Returns whether it noticed.
    pub fn notify(&mut self, run: RunId, to: Who, text: SmolStr, strength: f64) -> Result<bool> {
        self.notify_as(run, to, &text, Gist::Notice(&text), strength)
    }

    pub(crate) fn notify_as(
        &mut self,
        run: RunId,
        to: Who,
        text: &SmolStr,
        gist: Gist,
        strength: f64,
    ) -> Result<bool> {
        let (to, who, text) = (self.of(run, to)?, self.runs[run].actor, text.clone());
        // A skill of the game's own may put anything that it was given in it.
        let mut concerns = Concerns::new();
        match self.skills[usize::from(self.runs[run].skill)].is_own {
            true => concerns = self.concerns_of_words(run, to),
            false => {
                concern(&mut concerns, [who, to].into_iter().filter_map(|it| self.if_player(it)))
            }
        }
        let notice =
            Happening { text, concerns, ..Happening::new(HappeningKind::Notice, who, None) };
        self.inform(to, &notice, gist, strength, Some(run))
    }

    /// What can be seen of a being or a thing.
    pub(crate) fn describe(&mut self, who: Who, id: Id) -> Result<Value> {
        let (here, there) = (self.position(Id::Being(who))?, self.position(id)?);
        let rounded = |it: f64| format!("{it:.2}").parse().map_or(Value::None, Value::Number);
        let kind = match id {
            Id::Being(it) => &self.vessel(it).name,
            Id::Thing(it) => &self.kind(it).name,
        };
        let mut seen = vec![
            ("id", Value::Text(self.name(id).clone())),
            ("kind", Value::Text(kind.clone())),
            (
                "position",
                Value::object(["x", "y", "z"].into_iter().zip(there.coordinates().map(rounded))),
            ),
            ("distance", rounded(here.distance(there))),
        ];
        match id {
            Id::Being(it) => seen.extend([
                ("state", self.state(it).map_or(Value::None, |it| Value::Text(it.name.clone()))),
                (
                    "carries",
                    Value::texts(
                        self.beings[it].carried.iter().map(|&it| self.things[it].name.as_str()),
                    ),
                ),
            ]),
            Id::Thing(it) => {
                let kind = self.kind(it);
                let uses = USES.into_iter().enumerate().filter(|it| kind.uses >> it.0 & 1 == 1);
                let stock = || Value::Json(Json::trusted(&self.left(it).to_string()));
                seen.extend(
                    (!kind.description.is_empty())
                        .then(|| ("description", Value::Text(kind.description.clone()))),
                );
                seen.push(("skills", Value::texts(uses.map(|it| it.1))));
                seen.extend(
                    self.things[it].holder.map(|it| ("holder", Value::Text(self.name_of(it)))),
                );
                seen.extend(kind.yields.as_ref().map(|_| ("stock", stock())));
                seen.extend(
                    (self.count(it) > 1).then(|| ("count", Value::whole(self.count(it).into()))),
                );
                seen.extend(self.owner(it).map(|it| ("owner", Value::Text(it.clone()))));
                seen.extend(self.price(it).map(|it| ("price", Value::whole(it.into()))));
            }
        }
        if let Id::Being(it) = id {
            seen.extend(self.faction(it).map(|it| ("faction", Value::Text(it.name.clone()))));
            let wares = self.beings[it].carried.iter().filter_map(|&it| {
                Some((
                    self.things[it].name.as_str(),
                    Value::Json(Json::trusted(&self.price(it)?.to_string())),
                ))
            });
            let wares: Vec<_> = wares.collect();
            seen.extend((!wares.is_empty()).then(|| ("prices", Value::object(wares))));
        }
        Ok(Value::object(seen))
    }
}

/// As C's `%g` writes a number of ordinary size.
fn six_digits(number: f64) -> String {
    let text = format!("{number:.5e}");
    match text.split_once('e') {
        Some((digits, power)) if number.abs() >= 999_999.5 => {
            format!("{}e+{power:0>2}", digits.trim_end_matches('0').trim_end_matches('.'))
        }
        _ => text.parse::<f64>().map_or(text.clone(), |it| it.to_string()),
    }
}
