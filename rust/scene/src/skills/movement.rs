//! The steps of a recipe that work out their own way: `wander`, `follow`, `flee` and `dash`.
//!
//! Each of the first three gives one leg at a time, and none when it is over.

use std::f64::consts::FRAC_1_SQRT_2 as DIAGONAL;

use smallvec::SmallVec;
use smol_str::SmolStr;

use crate::host::{Engine, Host, Result, invalid, refused};
use crate::records::{Do, Go, Id, Place, Roles, RunId, Step};
use crate::value::{Point, Position, Value, between};

const LEG_SECONDS: f64 = 1.0;
const DETOUR_SECONDS: f64 = 6.0;
const LONGEST_ESCAPE: f64 = 120.0;
const FAR: f64 = 12.0;
const GAP_TO_A_WALL: f64 = 0.4;
/// The cosine and sine of each turn that a runner tries, straight on first.
const TURNS: [Point; 7] = [
    (1.0, 0.0),
    (DIAGONAL, DIAGONAL),
    (DIAGONAL, -DIAGONAL),
    (0.0, 1.0),
    (0.0, -1.0),
    (-DIAGONAL, DIAGONAL),
    (-DIAGONAL, -DIAGONAL),
];

pub type Steps = SmallVec<[Step; 2]>;

fn leg(to: Place, within: f64, roles: Roles, seconds: f64) -> Step {
    Step::Go(Go { to, within, closer: 0.0, roles, seconds: Some(seconds) })
}

fn direction(start: Point, end: Point, otherwise: Point) -> Point {
    let length = between(start, end);
    if length > 0.0 { ((end.0 - start.0) / length, (end.1 - start.1) / length) } else { otherwise }
}

fn turned(way: Point, (cosine, sine): Point) -> Point {
    (way.0 * cosine - way.1 * sine, way.0 * sine + way.1 * cosine)
}

impl<H: Host> Engine<H> {
    /// Seconds since its recipe's current step began.
    fn step_elapsed(&self, run: RunId) -> f64 {
        let it = &self.runs[run];
        self.now().wrapping_sub(it.began).wrapping_sub(it.delay.into()) as f64 / self.rate()
    }

    /// As far as its being can go straight towards a position, with room to stand at a wall.
    fn short_of_walls(&self, run: RunId, to: Position) -> Position {
        let Some(map) = self.walls() else { return to };
        let here = self.point(Id::Being(self.runs[run].actor));
        match map.walk_until(here, to.point()) {
            end if end == to.point() => to,
            end => {
                let share = (1.0 - GAP_TO_A_WALL / between(here, end)).max(0.0);
                Position::flat(enliven_map::lerp(here, end, share))
            }
        }
    }

    /// What is left of the step's time, unless that is up.
    pub(crate) fn time_left(&self, run: RunId, seconds: f64) -> Option<f64> {
        Some(seconds - self.step_elapsed(run)).filter(|&it| it >= 1e-9 || !self.runs[run].repeats)
    }

    pub(crate) fn wander(
        &mut self,
        run: RunId,
        radius: f64,
        seconds: Option<f64>,
        steps: &mut Steps,
    ) -> Result<()> {
        let centre = match self.runs[run].anchor {
            Some(centre) => centre,
            None => self.position(Id::Being(self.runs[run].actor))?,
        };
        let it = &mut self.runs[run];
        (it.anchor, it.is_endless) = (Some(centre), seconds.is_none());
        let Some(left) = seconds.map_or(Some(3600.0), |it| self.time_left(run, it)) else {
            return Ok(());
        };
        loop {
            let (east, north) = (2.0 * self.random(run) - 1.0, 2.0 * self.random(run) - 1.0);
            if east * east + north * north <= 1.0 {
                let to = self.bound(
                    centre.moved_to((centre.x + east * radius, centre.y + north * radius)),
                )?;
                let to = self.short_of_walls(run, to);
                steps.push(leg(Place::Position(to), 0.0, Roles::new_inline("walk"), left));
                return Ok(());
            }
        }
    }

    pub(crate) fn follow(
        &mut self,
        run: RunId,
        target: &Value,
        wanted: f64,
        steps: &mut Steps,
    ) -> Result<()> {
        let (who, id) = (self.runs[run].actor, self.elsewhere(run, target, true)?);
        if let Id::Being(_) = id {
            self.other(run, &id.into())?;
        }
        let (here, there) = (self.position(Id::Being(who))?, self.position(id)?);
        let wanted = self.standing_off(wanted, (there, Some(self.anchor(id))));
        let is_hidden =
            self.walls().is_some_and(|it| !it.sees_without_doors(here.point(), there.point()));
        let it = &mut self.runs[run];
        let (is_moving, behind) =
            (it.anchor.replace(there).is_some_and(|it| it != there), here.distance(there) - wanted);
        it.is_endless = true;
        if behind <= 0.01 && !is_hidden {
            steps.extend([Step::idle(), Step::Wait(LEG_SECONDS / 2.0)]);
            return Ok(());
        }
        let roles = if behind > 2.0 && is_moving {
            Roles::new_inline("run\nwalk")
        } else {
            self.vessel(who).gait.clone()
        };
        // It aims past the gap while the target moves, so as to walk beside it and not in fits.
        steps.push(leg(
            Place::Id(id),
            (wanted - 0.5 * f64::from(is_moving)).max(0.0),
            roles,
            // Each step finds its way afresh, and two ways that are about as long could take turns.
            if is_hidden { DETOUR_SECONDS } else { LEG_SECONDS / 2.0 },
        ));
        Ok(())
    }

    /// With no `seconds`, it runs until the danger is out of sight.
    pub(crate) fn flee(
        &mut self,
        run: RunId,
        from: &Value,
        seconds: Option<f64>,
        steps: &mut Steps,
    ) -> Result<()> {
        let who = self.runs[run].actor;
        let (mut danger, mut source) = (self.runs[run].anchor, None);
        if let Value::Position(position) = from {
            danger = Some(**position);
        } else if !self.runs[run].repeats || self.resolve(from).is_some() {
            let id = *source.insert(self.elsewhere(run, from, false)?);
            danger = Some(self.position(id)?);
        } else if seconds.is_none() {
            return Ok(());
        }
        let (Some(danger), here) = (danger, self.position(Id::Being(who))?) else { return Ok(()) };
        self.runs[run].anchor = Some(danger);
        let left = match (seconds, source) {
            (Some(seconds), _) => self.time_left(run, seconds),
            (None, Some(id)) => self.sees(who, id)?.then_some(LEG_SECONDS),
            (None, None) => (here.distance(danger) <= self.rules.sight).then_some(LEG_SECONDS),
        };
        let Some(left) = left else { return Ok(()) };
        if seconds.is_none() && self.step_elapsed(run) >= LONGEST_ESCAPE {
            let name =
                source.map_or("that position".into(), |it| self.quote(self.name(it).clone()));
            return Err(refused(
                "unreachable",
                format!("You couldn't get out of sight of {name}."),
            ));
        }
        let to = self.way_out(run, here, danger)?;
        let is_cornered =
            self.walls().is_some() && to.distance(danger) < here.distance(danger) + 1.0;
        let (to, seconds) = match is_cornered.then(|| self.way_round(run, here, danger)).flatten() {
            Some(far) => (far, seconds.map_or(DETOUR_SECONDS, |_| left.min(DETOUR_SECONDS))),
            None => (to, left.min(LEG_SECONDS)),
        };
        steps.push(leg(Place::Position(to), 0.0, Roles::new_inline("run"), seconds));
        Ok(())
    }

    /// For one with walls at its back: somewhere far from the danger that it has a path to.
    fn way_round(&self, run: RunId, here: Position, danger: Position) -> Option<Position> {
        let (map, who) = (self.walls()?, self.runs[run].actor);
        let (here, opens) = (here.point(), self.opens_doors(who));
        let way = direction(danger.point(), here, self.beings[who].heading);
        let ends = TURNS.into_iter().chain([(-1.0, 0.0)]).filter_map(|turn| {
            let (x, y) = turned(way, turn);
            map.nearest_floor((here.0 + x * FAR, here.1 + y * FAR), FAR / 2.0)
        });
        let is_reachable = |&it: &Point| map.is_reachable_by_doors(here, it, opens) == Some(true);
        ends.into_iter().find(is_reachable).map(Position::flat)
    }

    /// Where the next short run leads. It turns at a wall, or at the world's edge.
    fn way_out(&mut self, run: RunId, here: Position, danger: Position) -> Result<Position> {
        let way =
            direction(danger.point(), here.point(), self.beings[self.runs[run].actor].heading);
        let mut ends = SmallVec::<[(f64, Position); 8]>::new();
        for turn in TURNS {
            let end = self.ahead(here, way, turn)?;
            let end = self.short_of_walls(run, end);
            ends.push((end.distance(danger), end));
        }
        ends.sort_by(|a, b| b.0.total_cmp(&a.0));
        if ends.iter().any(|it| it.1.distance(here) > 1.0) {
            ends.retain(|it| it.1.distance(here) > 1.0);
        }
        let is_stuck = self.runs[run].rarities_mut().was.replace(here) == Some(here);
        Ok(ends[if is_stuck { (self.random(run) * ends.len() as f64) as usize } else { 0 }].1)
    }

    fn ahead(&mut self, here: Position, way: Point, turn: Point) -> Result<Position> {
        let (along, across) = turned(way, turn);
        self.bound(here.moved_to((here.x + along * FAR, here.y + across * FAR)))
    }

    pub(crate) fn dash_step(
        &mut self,
        run: RunId,
        toward: &Value,
        roles: Roles,
        seconds: Option<f64>,
    ) -> Result<Step> {
        let who = self.runs[run].actor;
        // A map's rows run southwards, which also swaps the sides.
        let north = if self.map().is_some() { -1.0 } else { 1.0 };
        let (heading, forward, left, right) =
            (self.beings[who].heading, (1.0, 0.0), (0.0, north), (0.0, -north));
        let (way, turn) = match toward {
            Value::Position(vector) => (direction((0.0, 0.0), vector.point(), heading), forward),
            Value::None => (heading, if self.random(run) < 0.5 { left } else { right }),
            word => match self.text_of(word).as_str() {
                "north" => ((0.0, north), forward),
                "south" => ((0.0, -north), forward),
                "east" => ((1.0, 0.0), forward),
                "west" => ((-1.0, 0.0), forward),
                "forward" => (heading, forward),
                "back" => (heading, (-1.0, 0.0)),
                "left" => (heading, left),
                "right" => (heading, right),
                other => {
                    return Err(invalid(format!(
                        "{:.80?} is not a direction",
                        SmolStr::from(other)
                    )));
                }
            },
        };
        let here = self.position(Id::Being(who))?;
        let toward = Some(Box::new(self.ahead(here, way, turn)?));
        Ok(Step::Do(Do { roles, seconds, toward, ..Do::default() }))
    }
}
