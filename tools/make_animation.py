"""Makes docs/images/race.webp, the README's animation: python tools/make_animation.py"""

import tempfile
from itertools import islice
from pathlib import Path

import av

import simapp
from simapp.results.stored import PIP

TARGET = Path(__file__).resolve().parents[1] / "docs" / "images" / "race.webp"
FIRST, LAST = 4, 84  # frames


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        simapp.race(["hare", "fox"], "meadow", out=folder, laps=1, camera_sub_enable=False)
        with av.open(str(Path(folder, "fox", PIP))) as video:
            first, *rest = (frame.to_image() for frame in islice(video.decode(video=0), FIRST, LAST))
    TARGET.parent.mkdir(exist_ok=True)
    first.save(TARGET, save_all=True, append_images=rest, duration=67, loop=0, quality=50)
    print(f"{TARGET}: {TARGET.stat().st_size:,} bytes")


if __name__ == "__main__":
    main()
