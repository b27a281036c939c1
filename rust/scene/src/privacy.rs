//! Drops what a scene holds of a player. It goes by the record of whom each text concerns.

use crate::host::{Engine, Host, Refusal};
use crate::records::{Being, Happening, Id, Note, Place, Run, Step, Who, concern};
use crate::scene::Scene;

const FORGOTTEN: Refusal = Refusal::fixed("forgotten", "You have forgotten what this was for.");

impl Note {
    fn involves(&self, player: Who) -> bool {
        self.player == Some(player) || self.concerns.contains(&player)
    }
}

impl Happening {
    fn involves(&self, player: Who) -> bool {
        self.who == Some(player) || self.concerns.contains(&player)
    }
}

impl Being {
    fn last_involves(&self, player: Who) -> bool {
        self.last
            .as_ref()
            .is_some_and(|it| it.player == Some(player) || it.concerns.contains(&player))
    }
}

impl Scene {
    /// Whether memories filed under that name may be a player's. A memoir that `is_shared` may
    /// know players who have never been here.
    pub fn is_secret(&self, name: &str, is_shared: bool) -> bool {
        let being = self.who(name).map(|it| &self.beings[it]);
        being.map_or(is_shared, |it| it.is_player || is_shared && !(it.is_present || it.is_abroad))
    }

    /// The one being, or else those of all for which `is_wanted` holds.
    fn among(&self, npc: Option<Who>, is_wanted: impl Fn(&Being) -> bool) -> Vec<Who> {
        npc.map_or_else(|| self.beings.select(is_wanted), |it| vec![it])
    }

    /// Has one being, or all, forget what it has seen, noted and been told of the player. Unless it
    /// `includes_own`, the player's own being loses only its notes.
    pub fn forget(&mut self, player: Who, npc: Option<Who>, includes_own: bool) {
        let holds_any = |it: &Being| {
            it.focus == Some(player)
                || it.last_involves(player)
                || it.happenings.iter().any(|it| it.involves(player))
                || it.notes.iter().any(|it| it.involves(player))
                || it.memories.mention(player)
                || it.gifts().iter().any(|it| it.from == player)
        };
        for who in self.among(npc, holds_any) {
            let (is_spared, being) = (who == player && !includes_own, &mut self.beings[who]);
            being.notes.retain(|it| !it.involves(player) || is_spared && it.key.is_empty());
            if let Some(it) = &mut being.rarities {
                it.gifts.retain(|it| it.from != player);
            }
            if !is_spared {
                being.happenings.retain(|it| !it.involves(player));
                being.focus = being.focus.filter(|&it| it != player);
                if being.last_involves(player) {
                    (being.last_skill, being.last) = (None, None);
                }
            }
            if who != player && being.memories.mention(player) {
                self.drop_memories(who, Some(player));
            }
        }
    }

    pub fn forget_lines(&mut self, player: Who, npc: Option<Who>) {
        for id in self.talks.select(|it| {
            it.line_concerns.contains(&player) && npc.is_none_or(|npc| it.pair.contains(&npc))
        }) {
            let talk = &mut self.talks[id];
            (talk.last_line, talk.line_concerns) = Default::default();
        }
    }

    /// What others heard of the player from that NPC, and the player's own side of their talk.
    pub fn purge_told(&mut self, player: Who, npc: Who) {
        for who in
            self.among(None, |it| it.happenings.iter().any(|it| it.concerns.contains(&player)))
        {
            let is_told =
                |it: &Happening| it.who == Some(npc) || who == player && it.to == Some(npc);
            self.beings[who]
                .happenings
                .retain(|it| !(it.concerns.contains(&player) && is_told(it)));
        }
    }

    /// All that a player's own being holds.
    pub fn purge_own(&mut self, player: Who) {
        let being = &mut self.beings[player];
        (being.happenings, being.notes, being.focus) = Default::default();
        self.drop_memories(player, None);
    }

    /// Takes away a player's very name, unless their being is still in the scene.
    pub fn drop_name(&mut self, player: Who) {
        if self.beings[player].is_present {
            return;
        }
        if self.beings[player].is_player {
            self.disown(player);
            self.set_player(player, false);
            for who in self.among(None, |it| {
                it.is_menace && it.rarities.as_ref().is_some_and(|it| it.alarmed.contains(&player))
            }) {
                self.beings[who].rarities_mut().alarmed.retain(|&it| it != player);
            }
            for who in self.among(None, |it| {
                it.rarities.as_ref().is_some_and(|it| it.in_sight.iter().any(|it| it.0 == player))
            }) {
                self.beings[who].rarities_mut().in_sight.retain(|it| it.0 != player);
            }
            self.talks
                .select(|it| it.pair.contains(&player))
                .into_iter()
                .for_each(|it| self.remove_talk(it));
        }
        self.sweep();
    }

    /// What was theirs is then nobody's.
    fn disown(&mut self, player: Who) {
        let name = &self.beings[player].name;
        let mut theirs = self
            .things
            .select(|it| it.property.as_ref().is_some_and(|it| it.owner.as_ref() == Some(name)));
        theirs.retain(|&it| self.owning_player(it) == Some(player));
        theirs.sort_unstable_by_key(|&it| self.things[it].key);
        for thing in theirs {
            self.things[thing].property.iter_mut().for_each(|it| it.owner = None);
            if self.things[thing].is_present {
                self.note_move(Id::Thing(thing));
            }
        }
    }

    fn heads_for(&self, run: &Run, player: Who) -> bool {
        let is_player = |it: &Place| match it {
            Place::Id(id) => *id == Id::Being(player),
            Place::Name(name) => *name == self.beings[player].name,
            Place::Position(_) => false,
        };
        run.steps().any(|it| matches!(it, Step::Go(go) if is_player(&go.to)))
    }
}

impl<H: Host> Engine<H> {
    /// Ends the runs that concern the player, of one being or of all.
    pub fn interrupt_for(&mut self, player: Who, npc: Option<Who>, includes_own: bool) {
        let is_known = self.beings[player].is_player;
        let is_theirs = |it: &Run| {
            npc.is_none_or(|npc| npc == it.actor)
                && (includes_own || it.actor != player)
                && (it.player() == Some(player)
                    || it.concerns().contains(&player)
                    || is_known && self.heads_for(it, player))
        };
        let mut runs = self.runs.select(is_theirs);
        runs.sort_unstable_by_key(|&it| {
            let run = &self.runs[it];
            (run.actor == player, self.beings[run.actor].key, run.number)
        });
        for run in runs {
            concern(&mut self.runs[run].rarities_mut().concerns, [player]);
            self.interrupt(run, FORGOTTEN);
        }
        self.tidy();
    }
}
