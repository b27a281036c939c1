"""Walk about the built-in village. The game owns its loop, and the scene is one call in it.

pip install pygame-ce
python examples/village_game.py
"""

import argparse
import math
import os

import pygame
from pygame.typing import Point

from enliven import Scene
from enliven.scenes import SceneEvent

YOU = "You"
WIDTH, HEIGHT, PANEL = 960, 680, 62
SCALE = 18
"""Pixels to a metre."""
HELP = "Click: walk, or use a thing    G: greet    T: talk    A: attack    E: eat    R: rest    Esc"
LINES = ["Any news?", "Fine day for it.", "Heard any howling lately?"]

GRASS, MOSS, EARTH, INK = "#9cc27a", "#46633a", "#d3c496", "#22301c"
PAPER, GOLD, RED = "#fffbea", "#ffd75e", "#d4483b"
COATS = {"humanoid": "#4a69ad", "wolf": "#55565c"}
LOOKS = {  # A kind's colour and its radius in pixels.
    "well": ("#5fb4e0", 13),
    "campfire": ("#f08a30", 10),
    "place": (EARTH, 28),
    "berry_bush": ("#3f7d43", 16),
    "apple": (RED, 5),
    "berries": ("#7a3b8f", 4),
}
STONE = "#9a9a94", 6


class Game:
    def __init__(self, seed: int = 0) -> None:
        pygame.init()
        pygame.display.set_caption("enliven: the village")
        self.screen, self.font = pygame.display.set_mode((WIDTH, HEIGHT)), pygame.Font(size=20)
        self.scene = Scene.load("village", seed=seed, realtime=True)
        self.scene.spawn("humanoid", YOU, (2, -3), player=True)
        self.camera = pygame.Vector2(0, 0)
        self.bubbles: dict[str, tuple[str, int]] = {}
        """By speaker: the words, and the tick until which they show."""
        self.heard: list[SceneEvent] = []
        self.taken: list[pygame.Rect] = []
        """Where a label would hide something."""
        self.notice, self.unspent, self.running = "", 0.0, True

    def frame(self, seconds: float) -> None:
        for event in pygame.event.get():
            self.handle(event)
        # The scene moves in whole ticks, whatever the frame rate. A long stall is let go.
        self.unspent += min(seconds, 0.25) * self.scene.world.tick_rate
        ticks, self.unspent = divmod(self.unspent, 1)
        for happened in self.scene.advance(int(ticks)).of_scene:
            self.show(happened)
        lead = pygame.Vector2(self.scene.position(YOU)) - self.camera
        self.camera += lead * max(0, 1 - 8 / (lead.length() or 1))
        self.draw()

    def handle(self, event: pygame.Event) -> None:
        key = event.key if event.type == pygame.KEYDOWN else None
        if event.type == pygame.QUIT or key == pygame.K_ESCAPE:
            self.running = False
        elif event.type == pygame.MOUSEBUTTONDOWN and event.button == pygame.BUTTON_LEFT:
            self.click(event.pos)
        elif key == pygame.K_r:
            self.act("rest", durationSec=60)
        elif key == pygame.K_e:
            food = [it.id for it in self.scene.observe(YOU).inventory if "eat" in it.skills]
            self.act_on(food, "eat", "You have nothing to eat.")
        elif key in (pygame.K_g, pygame.K_t, pygame.K_a):
            seen = self.scene.observe(YOU)
            if key == pygame.K_t and seen.partner:
                self.speak()
            else:
                able = [it.id for it in seen.beings if "dead" not in it.marks]
                skill = {pygame.K_g: "greet", pygame.K_t: "engage", pygame.K_a: "attack"}[key]
                self.act_on(able, skill, "Nobody is near.")

    def click(self, pixel: tuple[int, int]) -> None:
        for name, thing in self.scene.things.items():
            if not thing.holder and thing.traits.skills and math.dist(pixel, self.pixel(name)) < 18:
                return self.act(thing.traits.skills[-1], targetId=name)
        x, y = (pixel[0] - WIDTH / 2) / SCALE, ((HEIGHT - PANEL) / 2 - pixel[1]) / SCALE
        self.act("moveTo", target={"x": self.camera.x + x, "y": self.camera.y + y}, speed="run")

    def act(self, skill: str, **arguments: object) -> None:
        """A player uses the same skills as a mind, and the body may refuse it too."""
        self.notice = self.scene.call(YOU, skill, arguments).get("message", "")

    def act_on(self, targets: list[str], skill: str, otherwise: str) -> None:
        if targets:
            self.act(skill, targetId=targets[0])
        else:
            self.notice = otherwise

    def show(self, event: SceneEvent) -> None:
        if event.text is not None:
            self.bubbles[event.name] = event.text, event.tick + 4 * self.scene.world.tick_rate
            self.heard += [event] * (event.to == YOU)
        elif event.name == YOU and event.cause == "failed":
            self.notice = event.result["message"]
        elif (event.name, event.skill, event.cause) == (YOU, "engage", "done"):
            self.speak()

    def speak(self) -> None:
        line = LINES[len(self.heard) % len(LINES)]
        self.act("communicate", targetId=self.scene.observe(YOU).partner, content=line)

    def pixel(self, name: str) -> tuple[int, int]:
        x, y = (pygame.Vector2(self.scene.position(name)) - self.camera) * SCALE
        return round(WIDTH / 2 + x), round((HEIGHT - PANEL) / 2 - y)

    def write(self, text: str, colour: str, back: str | None = None, **at: tuple[int, int]) -> None:
        image = self.font.render(text, True, colour)
        box = image.get_rect(**at)
        if back:
            pygame.draw.rect(self.screen, back, box.inflate(14, 10), border_radius=8)
        self.screen.blit(image, box)

    def label(self, name: str, text: str, colour: str, gap: int, back: str | None = None) -> None:
        """Writes on whichever side of a being or thing is free."""
        (x, y), box = self.pixel(name), pygame.Rect((0, 0), self.font.size(text))
        sides = [box.move_to(midbottom=(x, y - gap)), box.move_to(midtop=(x, y + gap))]
        sides += [box.move_to(midleft=(x + gap, y)), box.move_to(midright=(x - gap, y))]
        box = min(sides, key=lambda it: len(it.collidelistall(self.taken)))
        self.taken.append(box.inflate(14, 10) if back else box)
        if back:
            way = (pygame.Vector2(box.center) - (x, y)).normalize()
            tail = [way.rotate(turn) * far + (x, y) for turn, far in [(0, 12), (9, gap), (-9, gap)]]
            pygame.draw.polygon(self.screen, back, tail)
        self.write(text, colour, back, center=box.center)

    def disc(self, colour: str, at: Point, radius: int) -> None:
        rim = pygame.Color(colour).lerp(INK, 0.4)
        self.taken.append(pygame.draw.aacircle(self.screen, rim, at, radius + 2))
        pygame.draw.aacircle(self.screen, colour, at, radius)

    def draw(self) -> None:
        self.screen.fill(GRASS)
        scene, self.taken = self.scene, []
        lying = [it for it in scene.things.values() if it.holder is None]
        for thing in (it for it in lying if it.traits.landmark):
            pygame.draw.aaline(self.screen, EARTH, self.pixel("well"), self.pixel(thing.name), 14)
        for thing in lying:
            (colour, radius), at = LOOKS.get(thing.kind, STONE), self.pixel(thing.name)
            self.disc(colour, at, radius)
            for berry in range(int(thing.left) if thing.traits.yields else 0):
                self.disc("#c58be0", pygame.Vector2(9, 0).rotate(95 * berry) + at, 2)
        for name in scene.beings:
            coat = GOLD if name == YOU else COATS[scene[name].vessel.name or ""]
            self.disc(RED if scene[name].state in ("hit", "dead") else coat, self.pixel(name), 8)
        for name, (words, until) in self.bubbles.items():
            if scene.world.tick < until:
                self.label(name, words, INK, 40, PAPER)
        for name in scene.beings:
            self.label(name, f"{name}: {scene[name].state}".removesuffix(": idle"), INK, 13)
        for thing in lying:
            self.label(thing.name, thing.name, MOSS, LOOKS.get(thing.kind, STONE)[1] + 5)
        self.draw_panel()
        pygame.display.flip()

    def draw_panel(self) -> None:
        top, seen = HEIGHT - PANEL, self.scene.observe(YOU)
        self.screen.fill(INK, (0, top, WIDTH, PANEL))
        for column, (need, level) in enumerate(seen.needs.items()):
            x, colour = 66 + 150 * column, RED if need in seen.urgent else GOLD
            self.write(need, PAPER, midright=(x - 6, top + 19))
            self.screen.fill(MOSS, (x, top + 14, 80, 10))
            self.screen.fill(colour, (x, top + 14, 0.8 * level, 10))
        carried = ", ".join(it.kind for it in seen.inventory) or "nothing"
        self.write(f"Carrying {carried}", PAPER, midleft=(620, top + 19))
        self.write(HELP, GRASS, midleft=(14, top + 44))
        self.write(f"{self.scene.now:%H:%M:%S}", GRASS, midright=(WIDTH - 14, top + 44))
        if self.notice:
            self.write(self.notice, PAPER, RED, midbottom=(WIDTH // 2, top - 14))


def play_script(game: Game, seconds: float) -> None:
    """Picks up an apple, goes to the well and talks, by the events that a player would cause."""
    script = {0: "green-apple", 18: "well", 38: pygame.K_t, 46: pygame.K_t}
    for frame in range(round(seconds * 10)):
        if isinstance(move := script.get(frame // 10) if frame % 10 == 0 else None, str):
            if move in game.scene:
                click = {"pos": game.pixel(move), "button": pygame.BUTTON_LEFT}
                pygame.event.post(pygame.Event(pygame.MOUSEBUTTONDOWN, click))
        elif move is not None:
            pygame.event.post(pygame.Event(pygame.KEYDOWN, key=move))
        game.frame(0.1)


def main() -> None:
    parser = argparse.ArgumentParser(description="Walk about the built-in village.")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument(
        "--screenshot", metavar="FILE", help="play a few moves unseen, and save a PNG"
    )
    parser.add_argument("--seconds", type=float, default=41, help="game time before the screenshot")
    options = parser.parse_args()
    if options.screenshot:
        os.environ.update(SDL_VIDEODRIVER="dummy", SDL_AUDIODRIVER="dummy")
    game, clock = Game(options.seed), pygame.Clock()
    if options.screenshot:
        play_script(game, options.seconds)
        game.draw()
        pygame.image.save(game.screen, options.screenshot)
    while game.running and not options.screenshot:
        game.frame(clock.tick(60) / 1000)
    pygame.quit()


if __name__ == "__main__":
    main()
