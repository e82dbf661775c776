"""The figures, the map and the banners that are laid over camera-pip."""

import math
from functools import cache

import numpy as np
from PIL import Image, ImageDraw

from simapp.racing.record import Record
from simapp.results.frames import Pixels, Sprite
from simapp.results.laps import laps_of
from simapp.results.lettering import WHITE, Colour, fitted, font, write_number
from simapp.results.timing import Reading, graded_sectors
from simapp.sim.world.props import COLOURS, RACECAR

_PANEL, _MUTED, _AMBER = (13, 17, 26, 216), (158, 170, 190), (255, 196, 46)
_GRADES = {"event_best": (190, 120, 255), "own_best": (61, 220, 132), "slower": _AMBER}
_TIMES, _SPEED, _MAP = (12, 12), (12, 412), (478, 356)  # where each panel's top left is
_TIMES_SIZE, _MAP_SIZE = (224, 100), (150, 112)
_FINE = 3  # Pillow does not smooth shapes, so they are drawn this many times as large


class Overlay:
    """For one car. Call `draw` for each step in turn."""

    def __init__(self, record: Record, car: int) -> None:
        self._record, self._car, self._reading = record, car, Reading()
        self._sector_count = record.settings["NUM_SECTORS"]
        self._laps = laps_of(record.rows[:, car], self._sector_count)
        self._sectors = graded_sectors(self._laps)
        borders = record.route[:, 2:].reshape(-1, 2)
        self._middle = (borders.min(axis=0) + borders.max(axis=0)) / 2
        self._scale = np.array([1, -1]) / (np.ptp(borders, axis=0) / np.subtract(_MAP_SIZE, 20)).max()
        self._places = self._on_map(record.poses[..., :2]) + _MAP
        self._panels = (self._times_panel(), _TIMES), (self._speed_panel(), _SPEED), (self._map_panel(), _MAP)
        self._dots = [_dot(_paint(entrant.colour), 12) for entrant in record.entrants]
        self._dots += [_dot(_AMBER, 8) for kind in record.kinds if kind != RACECAR]

    def draw(self, frame: Pixels, step: int) -> None:
        record = self._record
        self._reading = now = self._reading.after(record.rows[step, self._car], self._laps, self._sectors)
        for panel, place in self._panels:
            panel.lay_on(frame, *place)
        minutes, rest = divmod(now.race_ms, 60_000)
        write_number(frame, f"{minutes:02}:{rest / 1000:06.3f}", 26, 44, 26)
        write_number(frame, f"{now.lap}/{record.settings['NUMBER_OF_TRIALS']}", 56, 78, 14)
        write_number(frame, str(now.resets), 186, 78, 14, _AMBER if now.resets else WHITE)
        write_number(frame, f"{now.speed:.1f}", 24, 416, 26)
        pitch = 200 / self._sector_count
        for number, sector in enumerate(now.sectors):
            _bar(_GRADES[sector.grade], pitch).lay_on(frame, 26 + 2 * round(number * pitch / 2), 100)

        places = self._places[step].tolist()
        for body in sorted(range(len(places)), key=lambda body: (body == self._car, -body)):
            (x, y), dot = places[body], self._dots[body]
            if math.isfinite(x):
                dot.lay_on(frame, round(x - dot.frame.shape[1] / 2), round(y - dot.frame.shape[1] / 2))
        if now.notice:
            _banner(now.notice, bool(now.penalty)).lay_on(frame, 428, 12)
        if now.penalty:
            write_number(frame, f"{now.penalty:4.1f}", 564, 22, 18, _AMBER)

    def _on_map(self, points: np.ndarray) -> np.ndarray:
        return np.asarray((points - self._middle) * self._scale + np.divide(_MAP_SIZE, 2))

    def _times_panel(self) -> Sprite:
        entrant = self._record.entrants[self._car]
        image = _panel(_TIMES_SIZE)
        image.alpha_composite(_disc(_paint(entrant.colour), 14), (14, 11))
        pen = ImageDraw.Draw(image)
        name, face = fitted(entrant.alias, 17, _TIMES_SIZE[0] - 48)
        pen.text((35, 24), name or f"Car {self._car + 1}", WHITE, face, anchor="ls")
        pen.text((14, 79), "LAP", _MUTED, font(11), anchor="ls")
        pen.text((120, 79), "RESETS", _MUTED, font(11), anchor="ls")
        pitch = 200 / self._sector_count
        for left in (14 + 2 * round(number * pitch / 2) for number in range(self._sector_count)):
            pen.rectangle((left, 88, left + _bar_width(pitch) - 1, 91), (70, 80, 98))
        return Sprite.of(image)

    def _speed_panel(self) -> Sprite:
        kind = "HEAD_TO_HEAD" if len(self._record.entrants) > 1 else self._record.settings["RACE_TYPE"]
        kind = kind.replace("_", " ")
        image = _panel((max(104, round(font(11).getlength(kind)) // 2 * 2 + 26), 56))
        pen = ImageDraw.Draw(image)
        pen.text((64, 29), "m/s", _MUTED, font(13), anchor="ls")
        pen.text((12, 47), kind, _MUTED, font(11), anchor="ls")
        return Sprite.of(image)

    def _map_panel(self) -> Sprite:
        road = Image.new("RGBA", (_MAP_SIZE[0] * _FINE, _MAP_SIZE[1] * _FINE))
        pen = ImageDraw.Draw(road)
        centre = self._on_map(self._record.route[:, :2]) * _FINE
        pen.line(centre.ravel().tolist(), (120, 132, 152), 5 * _FINE, joint="curve")
        pen.circle(centre[0].tolist(), 3 * _FINE, WHITE)
        return Sprite.of(Image.alpha_composite(_panel(_MAP_SIZE), road.reduce(_FINE)))


def _paint(colour: str) -> Colour:
    red, green, blue = (round(255 * share) for share in COLOURS[colour])
    return red, green, blue


def _panel(size: tuple[int, int]) -> Image.Image:
    image = Image.new("RGBA", (size[0] * _FINE, size[1] * _FINE))
    ImageDraw.Draw(image).rounded_rectangle((0, 0, image.width - 1, image.height - 1), 9 * _FINE, _PANEL)
    return image.reduce(_FINE)


def _disc(colour: Colour, size: int) -> Image.Image:
    image = Image.new("RGBA", (size * _FINE, size * _FINE))
    ImageDraw.Draw(image).ellipse((0, 0, image.width - 1, image.height - 1), colour, WHITE, _FINE + 1)
    return image.reduce(_FINE)


def _bar_width(pitch: float) -> int:
    return max(int(pitch) // 2 * 2 - 4, 2)


@cache
def _dot(colour: Colour, size: int) -> Sprite:
    return Sprite.of(_disc(colour, size))


@cache
def _bar(colour: Colour, pitch: float) -> Sprite:
    return Sprite.of(Image.new("RGBA", (_bar_width(pitch), 4), colour))


@cache
def _banner(words: str, penalty: bool) -> Sprite:
    image = _panel((200, 42))
    pen = ImageDraw.Draw(image)
    if penalty:
        pen.text((14, 27), words.upper(), _AMBER, font(17), anchor="ls")
    else:
        pen.text((100, 28), words.upper(), WHITE, font(20), anchor="ms")
    if words == "Finish":
        for row, column in np.argwhere(np.indices((4, 5)).sum(axis=0) % 2).tolist():
            for left in 14 + 6 * column, 156 + 6 * column:
                pen.rectangle((left, 9 + 6 * row, left + 5, 14 + 6 * row), WHITE)
    return Sprite.of(image)
