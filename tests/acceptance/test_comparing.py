"""`scan --prior`."""

import cv2
import pytest

from screening.errors import ScreeningError
from tests import films
from tests.sketches import NEW_MASS_PX, real_pair


@pytest.mark.parametrize("settings", ["sqlite"], indirect=True)
def test_two_files_are_compared_without_a_store(screening, tmp_path):
    prior, later = (
        films.save(films.wrap(pixels), tmp_path / f"{number}.dcm")
        for number, pixels in enumerate(real_pair())
    )
    found = screening(f"scan {later} --prior {prior} --overlays {tmp_path} --json")
    assert [region["change"] for region in found["changes"]] == ["denser"]
    picture = cv2.imread(str(tmp_path / "1.png")).astype(int)
    x, y = (round(px * picture.shape[1] / 600) for px in NEW_MASS_PX)
    blue, green, red = cv2.split(picture[y - 45 : y + 45, x - 45 : x + 45])
    assert ((blue - green > 100) & (red - green > 100)).any()
    with pytest.raises(ScreeningError, match="the prior must be one film"):
        screening(f"scan {later} --prior {tmp_path}")
