"""Text for the overlay, in DejaVu, which comes with matplotlib."""

import math
import unicodedata
from contextlib import suppress
from functools import cache
from importlib.util import find_spec
from pathlib import Path

from PIL import Image, ImageDraw, ImageFont

from simapp.results.frames import Pixels, Sprite

type Colour = tuple[int, int, int]
WHITE: Colour = (255, 255, 255)


@cache
def font(size: int, path: str = "") -> ImageFont.FreeTypeFont:
    return ImageFont.truetype(path or _dejavu(), size)


def fitted(text: str, size: int, width: int) -> tuple[str, ImageFont.FreeTypeFont]:
    """Return what fits of a user's text in `width` pixels, and the font that has most of its letters."""
    text = unicodedata.normalize("NFC", " ".join(text.split()))[:100]
    path, known = ("", set(text)) if text.isascii() else _best_font(frozenset(text))
    text = "".join(letter for letter in text if letter in known and letter.isprintable()).strip()
    face = font(size, path)
    while face.getlength(text) > width:
        text = text[:-2] + "…"
    return text, face


def write_number(frame: Pixels, text: str, left: int, top: int, size: int, colour: Colour = WHITE) -> None:
    """Write figures that change with every frame. Each is drawn once and kept."""
    for letter in text:
        sprite, advance = _glyph(letter, size, colour)
        sprite.lay_on(frame, left, top)
        left += advance


@cache
def _glyph(letter: str, size: int, colour: Colour) -> tuple[Sprite, int]:
    advance = math.ceil(font(size).getlength(letter) - 0.5)
    image = Image.new("RGBA", (advance + 1, size + size // 4), (*colour, 0))
    ImageDraw.Draw(image).text((0, 0), letter, colour, font(size))
    return Sprite.of(image), advance


def _dejavu() -> str:
    """Importing matplotlib would take longer than filming a lap."""
    spec = find_spec("matplotlib")
    assert spec and spec.origin
    return str(Path(spec.origin).parent / "mpl-data" / "fonts" / "ttf" / "DejaVuSans-Bold.ttf")


def _best_font(letters: frozenset[str]) -> tuple[str, set[str]]:
    """DejaVu lacks Chinese, Japanese, Korean and the scripts of India, which other fonts here may have."""
    from matplotlib.ft2font import FT2Font

    def known(path: str) -> set[str]:
        with suppress(OSError, RuntimeError):
            if (face := FT2Font(path)).scalable:
                return {letter for letter in letters if face.get_char_index(ord(letter))}
        return set()

    best = _dejavu()
    if known(best) != letters:
        from matplotlib.font_manager import findSystemFonts

        best = max([best, *sorted(findSystemFonts())], key=lambda path: len(known(path)))
    return best, known(best)
