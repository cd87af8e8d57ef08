"""Stored films beside their priors."""

from dataclasses import replace
from datetime import date

import numpy as np
import pytest
from pydicom import uid

from screening.analysis.change import Change
from screening.analysis.overlay import decoded, encoded
from screening.programme.changes import changes_since_prior, overlay_with_changes
from tests import films
from tests.findings import finish, receive, screened
from tests.sketches import NEW_MASS_PX, chest_sketch, real_pair, with_mass
from workers.batches import BatchWorker

BLACK = encoded(np.zeros((720, 720, 3), np.uint8), ".jpg")


@pytest.fixture
def keep(intake, database):
    """Stores a film as a worker would, with every zone at this level, and gives its digest."""

    def keep(day, sketch, level=0.0, models="v1", **elements):
        findings = screened()
        dust = findings.pneumoconiosis
        zones = {zone: replace(found, level=level) for zone, found in dust.zones.items()}
        receive(intake, StudyDate=day, **elements)
        job = finish(database, replace(findings, pneumoconiosis=replace(dust, zones=zones)), models)
        intake.files.keep_overlay(job.digest, models, BLACK)
        intake.files.keep_sketch(job.digest, models, sketch.encoded())
        return job.digest

    return keep


@pytest.fixture
def changes(intake, database):
    return lambda digest: changes_since_prior(database, intake.files, digest)


def test_a_prior_that_comes_late_is_compared_until_it_falls_into_doubt(
    intake, database, keep, changes
):
    later = keep("20260101", with_mass(chest_sketch()))
    assert overlay_with_changes(database, intake.files, later, "v1") == BLACK
    film_uid = uid.generate_uid()
    prior = keep("20240101", chest_sketch(), SOPInstanceUID=film_uid)
    found = changes(later)
    assert (found.prior_day, found.regions[0].change) == (date(2024, 1, 1), Change.DENSER)
    assert changes(prior) is None
    picture = decoded(overlay_with_changes(database, intake.files, later, "v1"))
    assert picture[200:310, 140:260].max() > 200
    assert picture[:600, 360:].max() == 0
    receive(intake, SOPInstanceUID=film_uid, PatientID="another")
    assert overlay_with_changes(database, intake.files, later, "v1") == BLACK


def test_a_rise_in_both_lungs_is_listed_and_marked_under_one_model_only(keep, changes, listed):
    keep("20240101", chest_sketch(), level=-0.5)
    later = keep("20250101", chest_sketch(), level=0.4)
    [row, _] = listed()
    assert row.priority == "high"
    assert row.reason.startswith("progression since 2024-01-01: possibly more small opacities")
    assert [each.change for each in changes(later).regions] == [Change.MORE_SMALL_OPACITIES] * 2
    assert changes(keep("20260101", chest_sketch(), level=1.4, models="v2")).regions == ()


def test_a_lost_or_damaged_sketch_leaves_the_overlay_as_it_is(intake, database, keep):
    prior = keep("20240101", chest_sketch())
    later = keep("20250101", chest_sketch())
    assert overlay_with_changes(database, intake.files, later, "v1") != BLACK
    intake.files.sketch(prior, "v1").write_bytes(b"junk")
    assert overlay_with_changes(database, intake.files, later, "v1") == BLACK
    intake.files.delete(prior)
    assert not intake.files.sketch(prior, "v1").exists()
    assert overlay_with_changes(database, intake.files, later, "v1") == BLACK


@pytest.mark.parametrize("settings", ["sqlite"], indirect=True)
def test_a_worker_keeps_what_it_takes_to_mark_a_new_mass(settings, intake, changes, listed):
    prior, pixels = real_pair()
    receive(intake, films.wrap(prior, StudyDate="20240101"))
    receive(intake, films.wrap(pixels, StudyDate="20250101"))
    worker = BatchWorker(settings)
    worker.run_turn()
    worker.database.engine.dispose()
    found = changes(max(listed(), key=lambda row: row.study_date).digest)
    [region] = [each for each in found.regions if each.change == Change.DENSER]
    centre = np.mean(region.outline, axis=0) / found.extent_mm * pixels.shape[::-1]
    np.testing.assert_allclose(centre, NEW_MASS_PX, atol=15)
