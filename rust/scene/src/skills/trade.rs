//! Property: stacks, owners and prices, theft, and giving, buying and selling.

use std::collections::BTreeMap;

use smallvec::SmallVec;
use smol_str::{SmolStr, format_smolstr};

use crate::host::{Engine, Host, Result, invalid, refused};
use crate::memory::Gist;
use crate::program::recipe::Deal;
use crate::records::{Gift, Happening, HappeningKind, Id, Property, RunId, ThingId, Who};
use crate::scene::Scene;
use crate::skills::actions::MOST_WITNESSES;
use crate::space::Layer;
use crate::space::grid::{ALL, Search};
use crate::table::Handle;
use crate::value::Value;

const COIN: &str = "coin";
/// The most in a stack, and the highest price.
const MOST: u32 = 1_000_000_000;
/// Enough for the memory to outlast small talk.
const THEFT: f64 = 0.9;

/// Stacks, each with how many to take from it.
type Lots = SmallVec<[(ThingId, u32); 2]>;

impl Property {
    pub fn is_sound(&self) -> bool {
        (1..=MOST).contains(&self.count) && self.price.is_none_or(|it| it <= MOST)
    }
}

impl Scene {
    #[inline]
    pub fn count(&self, thing: ThingId) -> u32 {
        self.things[thing].property.as_ref().map_or(1, |it| it.count)
    }

    /// The name of a being or a faction.
    #[inline]
    pub fn owner(&self, thing: ThingId) -> Option<&SmolStr> {
        self.things[thing].property.as_ref()?.owner.as_ref()
    }

    /// Whom any text that names its owner concerns. They may have left the scene.
    pub(crate) fn owning_player(&self, thing: ThingId) -> Option<Who> {
        let owner =
            self.owner(thing).filter(|&it| self.factions().iter().all(|f| f.name != *it))?;
        self.if_player(self.who(owner)?)
    }

    /// Its own, or else its kind's. A coin has none.
    pub fn price(&self, thing: ThingId) -> Option<u32> {
        let own = self.things[thing].property.as_ref().and_then(|it| it.price);
        own.or(self.kind(thing).price).filter(|_| !self.is_coin(thing))
    }

    pub fn property(&self, thing: ThingId) -> Property {
        self.things[thing].property.as_deref().cloned().unwrap_or_default()
    }

    pub fn set_property(&mut self, thing: ThingId, property: Property) -> Result<()> {
        self.check_property(self.things[thing].kind, &property)?;
        self.lose_gifts(thing, self.count(thing).saturating_sub(property.count), None);
        self.has_owners |= property.owner.is_some();
        self.things[thing].property = (property != Property::default()).then(|| Box::new(property));
        self.note_move(Id::Thing(thing));
        Ok(())
    }

    pub(crate) fn check_property(&self, kind: u32, property: &Property) -> Result<()> {
        let kind = &self.kinds[kind as usize];
        if !property.is_sound() {
            return Err(invalid("a count is from 1 to a billion, and a price from 0 to a billion"));
        }
        if property.count > 1 && (!kind.portable || kind.yields.is_some()) {
            return Err(invalid(format!(
                "a {:?} isn't an item, so it can't be stacked",
                kind.name
            )));
        }
        Ok(())
    }

    /// Leaves so many in a stack, which is at least one.
    pub(crate) fn set_count(&mut self, thing: ThingId, count: u32) {
        self.things[thing].property.get_or_insert_default().count = count;
        self.note_move(Id::Thing(thing));
    }

    fn is_coin(&self, thing: ThingId) -> bool {
        self.kind(thing).name == COIN
    }

    pub fn coins(&self, who: Who) -> u64 {
        let carried = self.beings[who].carried.iter();
        carried.filter(|&&it| self.is_coin(it)).map(|&it| u64::from(self.count(it))).sum()
    }

    /// The being's stacks of that kind.
    fn carried_stacks(&self, who: Who, kind: &str) -> Vec<ThingId> {
        self.beings[who].carried.iter().copied().filter(|&it| self.kind(it).name == kind).collect()
    }

    pub fn carried_count(&self, who: Who, kind: &str) -> u64 {
        self.carried_stacks(who, kind).into_iter().map(|it| u64::from(self.count(it))).sum()
    }

    /// How many of that kind the player has given to the being, less those that are used up.
    pub fn gift_count(&self, who: Who, player: Who, kind: &str) -> u64 {
        let mut gifts = self.beings[who].gifts().iter();
        gifts.find(|it| it.from == player && it.kind == kind).map_or(0, |it| it.count)
    }

    fn add_gift(&mut self, who: Who, from: Who, kind: &SmolStr, count: u64) {
        let gifts = &mut self.beings[who].rarities_mut().gifts;
        match gifts.iter_mut().find(|it| it.from == from && it.kind == *kind) {
            Some(it) => it.count = it.count.saturating_add(count),
            None => gifts.push(Gift { from, kind: kind.clone(), count }),
        }
    }

    /// Uses up at most so many of the player's gifts to the being.
    pub fn use_gifts(&mut self, who: Who, player: Who, kind: &str, count: u64) {
        if let Some(it) = &mut self.beings[who].rarities {
            for gift in it.gifts.iter_mut().filter(|it| it.from == player && it.kind == kind) {
                gift.count = gift.count.saturating_sub(count);
            }
            it.gifts.retain(|it| it.count > 0);
        }
    }

    /// Call it before so many of a stack go to another being. Its own gifts go back to it first.
    pub(crate) fn return_gifts(&mut self, thing: ThingId, count: u32, to: Who) {
        self.cancel_gifts(thing, count, Some(to), true);
    }

    /// Call it before so many of a stack leave their holder, who parts with its own things first.
    ///
    /// What it eats or pays as a price has been of use to it, so that needs no call.
    pub(crate) fn lose_gifts(&mut self, thing: ThingId, count: u32, to: Option<Who>) {
        self.cancel_gifts(thing, count, to, false);
    }

    fn cancel_gifts(&mut self, thing: ThingId, count: u32, to: Option<Who>, is_return: bool) {
        let has_gifts = |&it: &Who| Some(it) != to && !self.beings[it].gifts().is_empty();
        let Some(who) = self.things[thing].holder.filter(has_gifts) else { return };
        let (kind, count) = (self.kind(thing).name.clone(), u64::from(count));
        let gifts = self.beings[who].gifts().iter().rev().filter(|it| it.kind == kind);
        let mut gifts: Vec<_> = gifts.map(|it| (it.from, it.count)).collect();
        gifts.sort_by_key(|it| Some(it.0) != to);
        let kept = self.carried_count(who, &kind) - count;
        let lacking = gifts.iter().map(|it| it.1).sum::<u64>().saturating_sub(kept);
        let returned = to.filter(|_| is_return).map_or(0, |it| self.gift_count(who, it, &kind));
        let mut rest = lacking.max(returned).min(count);
        for (from, given) in gifts {
            self.use_gifts(who, from, &kind, rest);
            rest = rest.saturating_sub(given);
        }
    }

    fn owns(&self, who: Who, thing: ThingId) -> bool {
        self.owner(thing).is_some_and(|owner| {
            *owner == self.beings[who].name || self.faction(who).is_some_and(|it| it.name == *owner)
        })
    }

    /// Whether to take it or use it up would be theft.
    pub(crate) fn is_anothers(&self, who: Who, thing: ThingId) -> bool {
        let kind = self.kind(thing);
        self.owner(thing).is_some()
            && (kind.portable || kind.yields.is_some())
            && self.things[thing].holder != Some(who)
            && !self.owns(who, thing)
    }

    /// Who would be paid for it.
    pub(crate) fn seller(&self, thing: ThingId) -> Option<Who> {
        self.things[thing].holder.or_else(|| self.present(self.owner(thing)?))
    }

    /// Nobody spends a player's coins, or sells a player's things, but the player.
    fn would_trade(&self, who: Who, other: Who) -> bool {
        who != other
            && self.is_awake(who)
            && !self.beings[who].is_marked
            && !self.are_enemies(who, other)
    }

    fn may_sell(&self, who: Who, thing: ThingId) -> bool {
        self.price(thing).is_some() && (self.owner(thing).is_none() || self.owns(who, thing))
    }

    /// The cheapest of which the seller carries more than one, if the buyer can pay for it.
    pub(crate) fn food_for_sale(&self, seller: Who, buyer: Who) -> Option<ThingId> {
        let wares = self.beings[seller].carried.iter().copied().filter(|&it| {
            self.count(it) > 1 && self.kind(it).eat.is_some() && self.may_sell(seller, it)
        });
        let cheapest = wares.min_by_key(|&it| self.price(it))?;
        let can_pay = u64::from(self.price(cheapest)?) <= self.coins(buyer);
        (can_pay && self.would_trade(seller, buyer)).then_some(cheapest)
    }

    /// The stack that a new item would join in the being's hands, if its kind has a price.
    #[inline]
    pub(crate) fn stock_of(&self, who: Who, kind: u32) -> Option<ThingId> {
        self.kinds[kind as usize].price?;
        self.beings[who].carried.iter().copied().find(|&it| {
            self.things[it].kind == kind
                && self.count(it) < MOST
                && self.may_sell(who, it)
                && self.property(it).meta.is_none()
        })
    }

    /// So many from the stacks, in order, or else how many there are.
    fn lots(&self, stacks: &[ThingId], mut count: u64) -> std::result::Result<Lots, u64> {
        let (wanted, mut lots) = (count, Lots::new());
        for &it in stacks {
            let taken = count.min(self.count(it).into());
            lots.extend((taken > 0).then_some((it, taken as u32)));
            count -= taken;
        }
        if count == 0 { Ok(lots) } else { Err(wanted - count) }
    }

    /// A stack of the being's that so many more of a thing would join. Only coins give up a name.
    fn like_stack(
        &self,
        who: Who,
        thing: ThingId,
        count: u32,
        theirs: &Property,
    ) -> Option<ThingId> {
        let is_whole = count == self.count(thing);
        let is_like = |&it: &ThingId| {
            it != thing
                && self.things[it].kind == self.things[thing].kind
                && self.count(it) + count <= MOST
                && Property { count: theirs.count, ..self.property(it) } == *theirs
        };
        self.beings[who]
            .carried
            .iter()
            .copied()
            .find(is_like)
            .filter(|_| !is_whole || self.is_coin(thing))
    }

    /// What a thing's property is once it has gone from one to the other.
    fn handed_over(&self, thing: ThingId, from: Option<Who>, to: Who) -> Property {
        let mut it = self.property(thing);
        if self.is_coin(thing) {
            it.owner = None;
        } else if from.is_some_and(|from| self.owns(from, thing)) {
            it.owner = Some(self.name_of(to));
        }
        it
    }
}

impl<H: Host> Engine<H> {
    /// Moves so many of a stack into a being's hands, and returns the stack that they are then in.
    pub(crate) fn transfer(
        &mut self,
        thing: ThingId,
        count: u32,
        from: Option<Who>,
        to: Who,
    ) -> ThingId {
        let (theirs, left) = (self.handed_over(thing, from, to), self.count(thing) - count);
        let (joined, kind) = (self.like_stack(to, thing, count, &theirs), self.things[thing].kind);
        let joined = joined.filter(|_| from.is_some() || left > 0 || self.kind(thing).merges);
        let stack = match (joined, left) {
            (Some(stack), _) => stack,
            (None, 0) => thing,
            (None, _) => self.create(kind, None),
        };
        let count = count + joined.map_or(0, |it| self.count(it));
        let property = Property { count, ..theirs };
        self.things[stack].property = (property != Property::default()).then(|| Box::new(property));
        match left {
            0 if joined.is_some() => self.destroy(thing, Some(to)),
            0 => self.lift(thing),
            _ => self.set_count(thing, left),
        }
        match joined {
            Some(_) => self.note_move(Id::Thing(stack)),
            None => self.hand(stack, to),
        }
        stack
    }

    /// Moves so many of each kind from `one` to `other`, or the other way for a negative count.
    ///
    /// All of it happens or none does, whatever their distance and however much they carry.
    pub fn exchange(&mut self, one: Who, other: Who, counts: &BTreeMap<String, i64>) -> Result<()> {
        if one == other || self.beings[one].is_dead || self.beings[other].is_dead {
            return Err(invalid("an exchange needs two living beings"));
        }
        let mut moves = Vec::new();
        for (kind, &count) in counts {
            let (from, to) = if count < 0 { (other, one) } else { (one, other) };
            let lots = self.lots(&self.carried_stacks(from, kind), count.unsigned_abs());
            let lacks = |few| invalid(format!("{:?} has {few} of {kind:?}", self.name_of(from)));
            moves.extend(lots.map_err(lacks)?.into_iter().map(|lot| (lot, from, to)));
        }
        for ((stack, count), from, to) in moves {
            self.lose_gifts(stack, count, Some(to));
            self.transfer(stack, count, Some(from), to);
        }
        Ok(())
    }

    /// If the thing is another's, those who see the being notice and remember what it does.
    pub(crate) fn witness_theft(&mut self, who: Who, thing: ThingId) -> Result<()> {
        let Some(owner) = self.owner(thing).filter(|_| self.is_anothers(who, thing)).cloned()
        else {
            return Ok(());
        };
        let (victim, sight, mut found) = (self.present(&owner), self.rules.sight, Vec::new());
        let part = if self.kind(thing).portable { "" } else { "from " };
        let text = format_smolstr!(
            "{} stole {part}{}, which is {owner}'s.",
            self.beings[who].name,
            self.things[thing].name
        );
        let mut theft = Happening { text, ..Happening::new(HappeningKind::Theft, who, victim) };
        theft.concerns.extend(self.owning_player(thing));
        self.near(who, Layer::Beings, Search::within(sight, MOST_WITNESSES), &mut found)?;
        let mut witnesses: Vec<_> = found.iter().map(|it| Who::at(it.id as usize)).collect();
        if let Some(victim) = victim.filter(|it| !witnesses.contains(it))
            && self.sees(victim, Id::Being(who))?
        {
            witnesses.push(victim);
        }
        for witness in witnesses {
            if self.is_awake(witness) {
                self.inform(witness, &theft, Gist::Notice(&theft.text), THEFT, None)?;
            }
        }
        Ok(())
    }

    /// Whether the seller is awake, sees it, and would sell it.
    pub(crate) fn is_for_sale(&mut self, who: Who, thing: ThingId) -> Result<bool> {
        let is_ware = self.kind(thing).portable && self.price(thing).is_some();
        let sells = |&it: &Who| self.would_trade(it, who);
        match self.seller(thing).filter(|_| is_ware).filter(sells) {
            Some(seller) => self.sees(seller, Id::Thing(thing)),
            None => Ok(false),
        }
    }

    /// The stacks that `item` stands for: the thing of that name, or all of that kind. A seller's
    /// include those of its own that lie in its sight.
    fn stacks_of(&mut self, source: Who, item: &Value, is_shop: bool) -> Result<Vec<ThingId>> {
        let mut all = self.beings[source].carried.to_vec();
        if is_shop && self.has_owners {
            let (sight, mut found) = (self.rules.sight, Vec::new());
            self.near(source, Layer::Things, Search::within(sight, ALL), &mut found)?;
            let lying = found.iter().map(|it| ThingId::at(it.id as usize));
            all.extend(lying.filter(|&it| {
                self.owns(source, it) && self.kind(it).portable && !self.things[it].is_signpost
            }));
        }
        match self.resolve(item) {
            Some(Id::Thing(thing)) if all.contains(&thing) => return Ok(vec![thing]),
            _ => {}
        }
        let kind = self.text_of(item);
        all.retain(|&it| self.kind(it).name.eq_ignore_ascii_case(&kind));
        Ok(all)
    }

    /// The other party, and what is to change hands.
    fn parties(
        &mut self,
        run: RunId,
        deal: Deal,
        with: &Value,
        item: Value,
    ) -> Result<(Who, Value)> {
        let who = self.runs[run].actor;
        let (other, item) = match self.entry(run, with, true)? {
            Id::Thing(thing) if deal == Deal::Buy => match self.is_for_sale(who, thing)? {
                true => (self.seller(thing).unwrap_or(who), Value::Thing(thing)),
                false => {
                    let name = self.things[thing].name.clone();
                    return Err(self.refuse_about("declined", name, "has nobody to sell it now."));
                }
            },
            _ => (self.other(run, with)?, item),
        };
        self.of(run, other)?;
        if item.is_none() {
            return Err(refused("bad_arguments", "Say which item, in itemId."));
        }
        if deal != Deal::Give && !self.would_trade(other, who) || !self.is_awake(other) {
            return Err(self.refuse_about("declined", self.name_of(other), "won't trade now."));
        }
        Ok((other, item))
    }

    /// Either all of it happens, or it is refused and none does. A `trial` only checks.
    pub fn trade(
        &mut self,
        run: RunId,
        deal: Deal,
        (with, item, count): (Value, Value, f64),
        is_trial: bool,
    ) -> Result<Value> {
        if count.fract() != 0.0 || !(1.0..=MOST.into()).contains(&count) {
            return Err(refused("bad_arguments", "The count must be a whole number, from 1 up."));
        }
        let (who, (other, item)) = (self.hands(run)?, self.parties(run, deal, &with, item)?);
        let (from, to) = if deal == Deal::Buy { (other, who) } else { (who, other) };
        let (mut stacks, what) =
            (self.stacks_of(from, &item, deal == Deal::Buy)?, self.text_of(&item));
        let (quoted, had_any) = (self.quote(what.clone()), !stacks.is_empty());
        stacks.retain(|&it| deal == Deal::Give || self.may_sell(from, it));
        if had_any && stacks.is_empty() {
            let message = format!("{quoted} has no price, or belongs to another.");
            return Err(refused("wrong_target", message));
        }
        let goods = match self.lots(&stacks, count as u64) {
            Ok(goods) => goods,
            Err(few) => {
                let reason = if few == 0 { "wrong_target" } else { "precondition" };
                return Err(self.lacks(reason, (who, from), format!("{few} of {quoted}")));
            }
        };
        let price = |&(it, count): &(ThingId, u32)| {
            u64::from(self.price(it).unwrap_or(0)) * u64::from(count)
        };
        let paid = if deal == Deal::Give { 0 } else { goods.iter().map(price).sum() };
        let purse: Vec<_> =
            self.beings[to].carried.iter().copied().filter(|&it| self.is_coin(it)).collect();
        let coins = match self.lots(&purse, paid) {
            Ok(coins) => coins,
            Err(few) => {
                let what = format!("{few} coins, and the price is {paid}");
                return Err(self.lacks("precondition", (who, to), what));
            }
        };
        let needs_room = |&&(it, count): &&(ThingId, u32)| {
            !self.is_coin(it)
                && self.like_stack(to, it, count, &self.handed_over(it, Some(from), to)).is_none()
        };
        let room = goods.iter().filter(needs_room).count();
        if room > 0 && (self.beings[to].carried.len() + room) as f64 > self.rules.capacity {
            return Err(self.lacks("precondition", (who, to), "no room for more".into()));
        }
        if is_trial {
            return Ok(Value::None);
        }
        let counter = self.resolve(&with).unwrap_or(Id::Being(other));
        let metres = self.position(Id::Being(who))?.distance(self.position(counter)?);
        if metres > 2.0 * self.rules.reach + 0.01 || self.is_blocked(who, counter)? {
            return Err(self.refuse_about(
                "gone",
                self.name(counter).clone(),
                "is not within reach.",
            ));
        }
        let (kind, mut received) = (self.kind(goods[0].0).name.clone(), SmolStr::default());
        for (stack, count) in coins {
            self.transfer(stack, count, Some(to), from);
        }
        for (stack, count) in goods {
            self.return_gifts(stack, count, to);
            let stack = self.transfer(stack, count, Some(from), to);
            received = self.things[stack].name.clone();
        }
        if deal == Deal::Give && self.beings[from].may_be_player() && !self.beings[to].is_marked {
            self.add_gift(to, from, &kind, count as u64);
        }
        // Nothing may refuse it now.
        let (own, theirs) = (self.name_of(who), self.name_of(other));
        let (verb, text) = match deal {
            Deal::Give => ("give", format_smolstr!("{own} gave {theirs} {count} {kind}.")),
            Deal::Buy => (
                "buy",
                format_smolstr!("{own} bought {count} {kind} from {theirs} for {paid} coin."),
            ),
            Deal::Sell => {
                ("sell", format_smolstr!("{own} sold {theirs} {count} {kind} for {paid} coin."))
            }
        };
        let told = self.notify_as(run, other, &text, Gist::Trade(&text, verb), 0.4);
        self.guard(told, "a trade");
        Ok(Value::object([
            ("item", Value::Text(received)),
            ("count", Value::whole(count as u64)),
            ("paid", Value::whole(paid)),
        ]))
    }

    #[cold]
    fn lacks(&mut self, reason: &str, (who, one): (Who, Who), what: String) -> crate::Stop {
        match one == who {
            true => refused(reason, format!("You have {what}.")),
            false => self.refuse_about(reason, self.name_of(one), &format!("has {what}.")),
        }
    }
}
