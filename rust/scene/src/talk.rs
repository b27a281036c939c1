//! Speech, greetings and conversations.

use enliven_core::StateId;
use smallvec::SmallVec;
use smol_str::SmolStr;

use crate::events::{Content, Particulars};
use crate::host::{Engine, Host, Request, Result, invalid, refused};
use crate::memory::{Gist, Memory};
use crate::program::{Formula, Rules};
use crate::records::{
    Concerns, Happening, HappeningKind, Id, Mind, RunId, Talk, TalkId, Who, Why, concern,
};
use crate::scene::Scene;
use crate::space::grid::{Found, Search};
use crate::space::walls::Sense;
use crate::space::{Layer, Only};
use crate::table::Handle;
use crate::timers::Owner;

const VOICE: f64 = 0.4;
/// In a crowd only the nearest hear a line, and fewer still remember it or think about it. Players
/// and the one addressed hear it wherever they are in earshot.
const MOST_WHO_HEAR: usize = 32;
const MOST_WHO_HEED: usize = 16;
const LETTERS_IN_A_SECOND: f64 = 20.0;
/// For how long a being is still acting for the player that it last dealt with.
const IN_MIND_SECONDS: f64 = 120.0;
/// The roles that an emotion may take the place of, in a body that has no layer for it.
const AT_EASE: [&str; 8] = ["idle", "stand", "talk", "happy", "sad", "angry", "laugh", "cry"];
const NOT_WHILE: [&str; 5] = ["attack", "defend", "evade", "flee", "runAway"];

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Volume {
    Whisper,
    Normal,
    Shout,
}

impl Volume {
    /// The empty text is for normal.
    pub fn named(name: &str) -> Result<Self> {
        match name {
            "whisper" => Ok(Self::Whisper),
            "" | "normal" => Ok(Self::Normal),
            "shout" => Ok(Self::Shout),
            _ => Err(invalid(format!("a volume is whisper, normal or shout, not {name:.80?}"))),
        }
    }

    /// How many metres it carries, and how hard it is to sleep through.
    fn reach(self, rules: &Rules) -> (f64, f64) {
        match self {
            Self::Whisper => ((1.25 * rules.talking_distance).min(rules.earshot), VOICE / 4.0),
            Self::Normal => (rules.earshot, VOICE),
            Self::Shout => (3.0 * rules.earshot, 2.0 * VOICE),
        }
    }
}

/// What is said, and how.
#[derive(Debug, Clone)]
pub struct Line {
    pub text: SmolStr,
    pub volume: Volume,
    /// A role, or empty for none.
    pub emotion: SmolStr,
}

#[inline(always)]
pub fn pair_of(one: Who, other: Who) -> (Who, Who) {
    (one.min(other), one.max(other))
}

impl Scene {
    #[inline]
    pub(crate) fn talk_of(&self, one: Who, other: Who) -> Option<TalkId> {
        if self.beings[one].partner == Some(other) {
            return self.beings[one].talk;
        }
        self.talks_by_pair.get(&pair_of(one, other)).copied()
    }

    /// The conversation that it is in.
    #[inline]
    pub(crate) fn conversation(&self, who: Who) -> Option<&Talk> {
        Some(&self.talks[self.beings[who].talk?])
    }

    /// In place of any that the two had.
    pub(crate) fn open_talk(&mut self, talk: Talk) -> TalkId {
        let [one, other] = talk.pair;
        let pair = self.talks_by_pair.entry(pair_of(one, other));
        let id = *pair.or_insert_with(|| self.talks.insert(Talk::default()));
        for (who, partner) in [(one, other), (other, one)].into_iter().filter(|_| talk.is_engaged) {
            let being = &mut self.beings[who];
            (being.partner, being.talk) = (Some(partner), Some(id));
        }
        self.talks[id] = talk;
        id
    }

    pub(crate) fn remove_talk(&mut self, id: TalkId) {
        let [one, other] = self.talks[id].pair;
        self.talks_by_pair.remove(&pair_of(one, other));
        self.talks.remove(id);
    }

    /// It runs on unbroken when the being goes to another scene.
    fn own_tick(&self, who: Who) -> i64 {
        self.now().wrapping_add(self.luck(who).2)
    }

    /// Turns its attention to a player, unless it is talking with another.
    #[inline]
    pub(crate) fn deal(&mut self, who: Who, other: Option<Who>) {
        let Some(other) = other.and_then(|it| self.if_player(it)) else { return };
        if self.beings[who].partner.is_none_or(|it| it == other || !self.beings[it].is_player) {
            let now = self.own_tick(who);
            let being = &mut self.beings[who];
            (being.focus, being.rarities_mut().dealt) = (Some(other), now);
        }
    }

    /// A player's words are their own. Another's are first of all the player's for whom it acts.
    /// It acts for one who was merely the last for a while, and until it turns to another.
    #[inline]
    pub(crate) fn concerns_of_words(&self, run: RunId, to: Who) -> Concerns {
        let (run, mut concerns) = (&self.runs[run], Concerns::new());
        let (who, addressed) = (run.actor, self.if_player(to));
        let served = run.player().filter(|it| {
            let dealt = self.beings[who].rarities.as_ref().map_or(0, |it| it.dealt);
            let is_recent =
                (self.own_tick(who).wrapping_sub(dealt) as f64) < IN_MIND_SECONDS * self.rate();
            run.concerns().contains(it) || is_recent && addressed.is_none()
        });
        concern(&mut concerns, [self.if_player(who), served, addressed].into_iter().flatten());
        concern(&mut concerns, run.concerns().iter().copied());
        concerns
    }

    /// Takes it out of its conversation, if it is in one.
    #[inline]
    pub(crate) fn part(&mut self, who: Who) -> Result<()> {
        match self.beings[who].partner.and(self.beings[who].talk) {
            Some(talk) => self.end_talk(talk, Some(who)),
            None => Ok(()),
        }
    }

    /// Its partner has gone, so its body mustn't be left talking.
    pub(crate) fn stop_talking(&mut self, who: Who) -> Result<()> {
        let (vessel, body) = (self.vessel(who), self.beings[who].body());
        let states = vessel.role("talk").iter().map(|&it| &vessel.states[usize::from(it)]);
        let mut current = states
            .filter(|it| self.world.stance(body, it.layer).is_some_and(|now| now.state.0 == it.id));
        match current.next().map(|it| it.layer) {
            Some(layer) if layer > 0 || self.beings[who].run.is_none() => self.stand(who, layer),
            _ => Ok(()),
        }
    }

    /// Proposes the role for as long as the line takes. It gives way to whatever the body is doing.
    #[cold]
    fn show_emotion(&mut self, who: Who, role: &str, seconds: f64) -> Result<()> {
        let (vessel, being) = (self.vessel(who).clone(), &self.beings[who]);
        let (body, is_free) = (being.body(), being.run.or(being.queued).is_none());
        let is_at_ease = is_free && AT_EASE.iter().any(|it| self.plays(who, it));
        for state in vessel.role(role).iter().map(|&it| &vessel.states[usize::from(it)]) {
            if (state.layer > 0 || is_at_ease)
                && !self.world.propose(body, StateId(state.id), Some(seconds))?.rejected()
            {
                break;
            }
        }
        Ok(())
    }

    pub fn party(&self, who: Who) -> Option<&SmolStr> {
        self.beings[who].rarities.as_ref()?.party.as_ref()
    }

    pub fn set_party(&mut self, who: Who, party: Option<SmolStr>) {
        if party.as_ref() != self.party(who) {
            self.beings[who].rarities_mut().party = party;
        }
    }

    /// The others of a player's party among those who took in a line, if the player did too.
    fn party_mates(&self, player: Who, present: &[Who]) -> SmallVec<[Who; 4]> {
        let party = self.party(player).filter(|_| present.contains(&player));
        let is_mate = |&it: &Who| it != player && party.is_some() && self.party(it) == party;
        present.iter().copied().filter(is_mate).collect()
    }

    fn end_talk(&mut self, id: TalkId, leaver: Option<Who>) -> Result<()> {
        let talk = &mut self.talks[id];
        let ([opener, asked], was_engaged, was_answered) =
            (talk.pair, talk.is_engaged, talk.was_answered);
        (talk.is_over, talk.is_engaged, talk.is_speaking) = (true, false, false);
        (talk.last_line, talk.line_concerns) = (None, Concerns::new());
        self.set_timer_after(Owner::Talk(id), self.rules.talk_cooldown);
        if !was_engaged {
            return Ok(());
        }
        for who in [opener, asked] {
            let being = &mut self.beings[who];
            (being.partner, being.talk) = (None, None);
        }
        for (who, other) in [(opener, asked), (asked, opener)] {
            if Some(who) != leaver && self.has_body(who) {
                let kind = if who == opener && !was_answered {
                    HappeningKind::Declined
                } else {
                    HappeningKind::Parted
                };
                self.notice(who, &Happening::new(kind, other, None), VOICE, true)?;
                self.stop_talking(who)?;
            }
        }
        Ok(())
    }

    /// Words in passing count too, or two minds that always answer would never stop.
    fn count_line(&mut self, who: Who, other: Who, seconds: f64) -> Result<()> {
        let fresh = Talk { pair: [who, other], ..Talk::default() };
        let id = match self.talk_of(who, other) {
            None if who == other
                || [who, other].iter().any(|&it| self.beings[it].mind == Mind::None) =>
            {
                return Ok(());
            }
            Some(id) if !self.talks[id].is_over => id,
            // Otherwise the being would have to ignore a player who has one more thing to ask.
            Some(_) if !self.beings[who].is_player => return Ok(()),
            _ => self.open_talk(fresh),
        };
        let has_player = self.if_player(who).or(self.if_player(other)).is_some();
        let talk = &mut self.talks[id];
        (talk.lines, talk.turn, talk.is_speaking) =
            (talk.lines.saturating_add(1), Some(other), talk.is_engaged);
        talk.was_answered |= who == talk.pair[1];
        if f64::from(talk.lines) >= self.rules.turns && !has_player {
            return self.end_talk(id, None);
        }
        let wait = if talk.is_engaged { seconds } else { seconds + self.rules.patience };
        self.set_timer_after(Owner::Talk(id), wait);
        Ok(())
    }

    pub(crate) fn on_talk_timer(&mut self, id: TalkId) -> Result<()> {
        let talk = &mut self.talks[id];
        if std::mem::take(&mut talk.is_speaking) {
            talk.turn.into_iter().for_each(|it| self.prompt(it, Why::Noticed));
            self.set_timer_after(Owner::Talk(id), self.rules.patience);
        } else if talk.is_engaged {
            self.end_talk(id, None)?;
        } else {
            self.remove_talk(id);
        }
        Ok(())
    }
}

impl<H: Host> Engine<H> {
    /// A player is held to no turn and no pause, and nor are words to one.
    pub(crate) fn check_talk(&mut self, who: Who, other: Who, is_engaging: bool) -> Result<()> {
        if let Some(state) = self.state(who).filter(|it| it.is_quiet && !is_engaging) {
            let state = self.quote(state.name.clone());
            return Err(refused("not_allowed", format!("You can't speak in the state {state}.")));
        }
        let is_exempt = self.beings[who].is_player || self.beings[other].is_player && !is_engaging;
        let Some(talk) = self.talk_of(who, other).filter(|_| !is_exempt).map(|it| &self.talks[it])
        else {
            return Ok(());
        };
        if talk.is_over && (is_engaging || self.beings[who].mind != Mind::None) {
            let name = self.quote(self.name_of(other));
            return Err(refused(
                "cooldown",
                format!("You have just talked with {name}, so do something else."),
            ));
        }
        if talk.is_engaged && !is_engaging && talk.turn != Some(who) {
            let name = self.quote(self.name_of(other));
            return Err(refused(
                "busy",
                format!("It is {name}'s turn to speak, so wait for the answer."),
            ));
        }
        Ok(())
    }

    pub(crate) fn engage(&mut self, who: Who, other: Who) -> Result<()> {
        if self.beings[who].partner == Some(other) {
            return Ok(());
        }
        self.check_talk(who, other, true)?;
        let doing = self.beings[other]
            .run
            .map(|it| self.skills[usize::from(self.runs[it].skill)].name.clone());
        let is_free = |it: &Self| {
            it.beings[other].partner.is_none() && !it.is_asleep(other) && it.has_body(other)
        };
        let accepts = is_free(self)
            && match self.rules.overridden.contains(&Formula::Accepts) {
                // The rule may change the scene.
                true => {
                    self.ask(Request::Accepts {
                        being: self.name_of(other),
                        asker: self.name_of(who),
                        doing,
                    })? && is_free(self)
                }
                false => doing.is_none_or(|it| !NOT_WHILE.contains(&it.as_str())),
            };
        if !accepts {
            return Err(self.refuse_about("declined", self.name_of(other), "won't talk now."));
        }
        self.part(who)?;
        let talk = self.open_talk(Talk {
            pair: [who, other],
            is_engaged: true,
            turn: Some(who),
            ..Talk::default()
        });
        self.deal(who, Some(other));
        let patience = self.rules.patience;
        self.set_timer_after(Owner::Talk(talk), patience);
        self.notice(other, &Happening::new(HappeningKind::Engaged, who, None), VOICE, true)
            .map(drop)
    }

    /// Those who may hear a line, nearest first.
    fn hearers(&mut self, who: Who, other: Who, earshot: f64) -> Result<SmallVec<[Who; 16]>> {
        let mut senses = self.spare_senses.take().unwrap_or_default();
        let of = |it: &Found| Who::at(it.id as usize);
        self.near_by(
            Sense::Sound,
            who,
            Layer::Beings,
            Search::within(earshot, MOST_WHO_HEAR),
            &mut senses.found,
        )?;
        let mut hearers: SmallVec<_> = senses.found.iter().map(of).collect();
        if hearers.len() == MOST_WHO_HEAR {
            if self.has_players() {
                let search = Search { only: Only::Players, ..Search::within(earshot, usize::MAX) };
                self.near_by(Sense::Sound, who, Layer::Beings, search, &mut senses.found)?;
                let others: Vec<_> =
                    senses.found.iter().map(of).filter(|it| !hearers.contains(it)).collect();
                hearers.extend(others);
            }
            if who != other
                && !hearers.contains(&other)
                && self.perceives_by(Sense::Sound, who, Id::Being(other), earshot)?
            {
                hearers.push(other);
            }
        }
        self.spare_senses = Some(senses);
        Ok(hearers)
    }

    /// Returns whether `other` heard.
    pub fn say(&mut self, run: RunId, other: Who, line: Line) -> Result<bool> {
        let Line { text, volume, emotion } = line;
        let (earshot, strength) = volume.reach(&self.rules);
        let (who, other) = (self.of(run, self.runs[run].actor)?, self.of(run, other)?);
        let concerns = self.concerns_of_words(run, other);
        let heard =
            Happening { text, concerns, ..Happening::new(HappeningKind::Heard, who, Some(other)) };
        self.deal(who, Some(other));
        let (hearers, mut heeding) =
            (self.hearers(who, other, earshot)?, SmallVec::<[Who; 20]>::new());
        hearers.iter().for_each(|&it| self.beings.prefetch::<1>(it));
        let (is_aloud, mut players) = (volume != Volume::Whisper, SmallVec::<[Who; 4]>::new());
        players.extend(self.if_player(who));
        for (place, hearer) in hearers.into_iter().enumerate() {
            let heeds = hearer == other || place < MOST_WHO_HEED;
            // A partner is asked when the line has been said.
            let is_partner = hearer == other && self.beings[who].partner == Some(other);
            if self.notice(hearer, &heard, strength, heeds && !is_partner)? {
                heeding.extend(heeds.then_some(hearer));
                players.extend(self.if_player(hearer));
            }
        }
        // A hearer may only just have taken the speaker for a player.
        let Happening { text, concerns, .. } = self.with_players(&heard);
        let particulars = (!concerns.is_empty()).then(|| {
            Box::new(Particulars { concerns: self.names_of(&concerns), ..Particulars::default() })
        });
        let seconds = 1.0 + text.chars().count() as f64 / LETTERS_IN_A_SECOND;
        if !emotion.is_empty() {
            self.show_emotion(who, &emotion, seconds)?;
        }
        let said = Content::Said { text: text.clone(), to: self.name_of(other), emotion };
        self.emit(who, Some(other), said, particulars);
        self.remember_line(run, other, &text, &concerns, &heeding);
        if is_aloud && players.len() > 1 {
            self.share_line(who, &text, &concerns, &heeding, &players);
        }
        let (was_heard, is_partner) =
            (heeding.contains(&other), self.beings[who].partner == Some(other));
        if was_heard {
            if let Some(talk) = self.talk_of(who, other).filter(|_| is_partner) {
                let talk = &mut self.talks[talk];
                (talk.last_line, talk.line_concerns) = (Some(text), concerns);
            }
            self.count_line(who, other, seconds)?;
        } else if is_partner {
            self.part(who)?;
        }
        Ok(was_heard)
    }

    /// Everyone files words under the player that they concern first, if there is one.
    ///
    /// Only a player's words to the hearer itself are first-hand. "I'll kill you", overheard, is no
    /// threat to the one who overhears it.
    fn remember_line(
        &mut self,
        run: RunId,
        to: Who,
        text: &SmolStr,
        concerns: &[Who],
        hearers: &[Who],
    ) {
        let (speaker, is_scripted) = (self.runs[run].actor, self.runs[run].is_scripted());
        let memory = |about, gist, importance, origin| Memory {
            about: Some(about),
            gist,
            importance,
            speaker: Some(speaker),
            origin,
            concerns,
            is_scripted,
        };
        let (about, is_by_player) =
            (concerns.first().copied().unwrap_or(speaker), self.beings[speaker].may_be_player());
        for &hearer in hearers {
            let filed = if about == hearer { speaker } else { about };
            let origin =
                if hearer == to && is_by_player && filed == speaker { "player" } else { "hearsay" };
            self.remember(
                hearer,
                memory(filed, Gist::Heard(text), if hearer == to { 0.5 } else { 0.2 }, origin),
            );
        }
        let filed = concerns.iter().copied().find(|&it| it != speaker).unwrap_or(to);
        let origin = if self.beings[speaker].is_marked { "player" } else { "npc" };
        self.remember(speaker, memory(filed, Gist::Said(text), 0.3, origin));
    }

    /// Files a copy of a player's line, or of one to them, under each of their party who heard it.
    ///
    /// A copy concerns both, so a purge of either takes it. It is marked as scripted, because
    /// what one player says is no evidence about another.
    #[cold]
    fn share_line(
        &mut self,
        speaker: Who,
        text: &SmolStr,
        concerns: &[Who],
        hearers: &[Who],
        players: &[Who],
    ) {
        let Some(&player) = concerns.first() else { return };
        for mate in self.party_mates(player, players) {
            let mut concerns = Concerns::from(concerns);
            concern(&mut concerns, [mate]);
            for &npc in hearers.iter().chain([&speaker]).filter(|it| !players.contains(it)) {
                let memory = Memory {
                    about: Some(mate),
                    gist: if npc == speaker { Gist::Said(text) } else { Gist::Heard(text) },
                    importance: 0.3,
                    speaker: Some(speaker),
                    origin: "hearsay",
                    concerns: &concerns,
                    is_scripted: true,
                };
                self.remember(npc, memory);
            }
        }
    }

    pub(crate) fn greet(&mut self, who: Who, other: Who, style: SmolStr) -> Result<()> {
        self.deal(who, Some(other));
        let (greeted, sight) = (
            Happening { text: style, ..Happening::new(HappeningKind::Greeted, who, Some(other)) },
            self.rules.sight,
        );
        if self.perceives(other, Id::Being(who), sight)?
            && self.notice(other, &greeted, VOICE, true)?
        {
            let concerns = self.with_players(&greeted).concerns;
            self.remember(
                other,
                Memory::of(Some(who), Gist::Greeted(&greeted.text), 0.2, &concerns),
            );
            self.count_line(who, other, 1.0)?;
        }
        Ok(())
    }
}
