"""What the models say of a whole study: its images' concerns together, and any progression."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import date
from enum import StrEnum

from screening.analysis.findings import Status
from screening.rules.change import Grading, worsening
from screening.rules.priority import FINDINGS, Concern, Rank

NOT_SCREENED_YET = Concern(Rank.WAITING, "not screened yet")
_POOR_QUALITY = "the PACS rejected it for its quality"
_SENT_AGAIN = "the PACS rejected it, and has sent it again"
_IN_DOUBT = "not cleared, since the person is in doubt"


class Rejection(StrEnum):
    """Why the PACS has taken a film back. A misfiled one is replaced once its new copy is here."""

    QUALITY = "quality"
    MISFILED = "misfiled"
    REPLACED = "replaced"


@dataclass(frozen=True)
class ImageState:
    """An image, and the concern that its current result raises."""

    id: int
    is_radiograph: bool
    status: Status
    concern: Concern
    rejection: str | None = None
    pixel_digest: str | None = None


@dataclass(frozen=True)
class Summary:
    """A study's line on the worklist. With no radiograph, it has no rank and no last image."""

    rank: Rank | None
    status: Status
    reason: str
    leading_image_id: int
    last_image_id: int | None


@dataclass(frozen=True)
class Comparison:
    """What one model version suggested for a person's prior film, and for the present one."""

    prior_day: date
    before: Grading
    after: Grading


def summarise(images: Sequence[ImageState], *, in_doubt: bool = False) -> Summary:
    """Sums up a study. Its gravest image leads, and the other images' concerns follow.

    So a later image never hides a finding. Beside a screened film, one that was not assessed (a
    lateral, a spoilt first try) is noted but does not count. A failed or waiting image always
    counts, since no one knows what it shows. A study whose person is `in_doubt` is not cleared.
    """
    images = [_after_rejection(image) for image in images]
    films = [image for image in images if image.is_radiograph]
    counted = films or images
    if any(film.status == Status.SCREENED for film in films):
        counted = [film for film in films if film.status != Status.NOT_ASSESSED]
    leader, *others = sorted(counted, key=lambda image: (image.concern.rank, -image.id))
    reasons = [leader.concern.why]
    for other in others:
        if other.concern.rank < Rank.NOTHING and other.concern.why != leader.concern.why:
            reasons.append(f"another image: {other.concern.why}")
    if len(films) > len(counted):
        reasons.append(f"{len(films) - len(counted)} of {len(films)} images not assessed")
    rank = leader.concern.rank
    if in_doubt and rank == Rank.NOTHING:
        rank = Rank.NO_STAGE
        reasons.append(_IN_DOUBT)
    return Summary(
        rank=rank if films else None,
        status=leader.status,
        reason="; ".join(dict.fromkeys(reasons)),
        leading_image_id=leader.id,
        last_image_id=_last_new_film(films),
    )


def _after_rejection(image: ImageState) -> ImageState:
    """The image as it counts. A finding on a film of poor quality is still a finding."""
    if image.rejection == Rejection.REPLACED:
        return replace(image, is_radiograph=False, concern=Concern(Rank.NOTHING, _SENT_AGAIN))
    if image.rejection != Rejection.QUALITY or image.status != Status.SCREENED:
        return image
    if image.concern.rank in FINDINGS:
        why = f"{image.concern.why}; {_POOR_QUALITY}"
        return replace(image, concern=Concern(image.concern.rank, why))
    concern = Concern(Rank.UNSCREENED, f"not assessed: {_POOR_QUALITY}")
    return replace(image, status=Status.NOT_ASSESSED, concern=concern)


def _last_new_film(films: Sequence[ImageState]) -> int | None:
    """The last film with new pixels. A copy with a corrected header needs no new reading."""
    first_with: dict[str | int, int] = {}
    for film in sorted(films, key=lambda each: each.id):
        first_with.setdefault(film.pixel_digest or film.id, film.id)
    return max(first_with.values(), default=None)


def with_progression(summary: Summary, comparison: Comparison) -> Summary:
    """The summary, raised to the rank of a progression if the film is worse than its prior."""
    worse = worsening(comparison.before, comparison.after)
    if not (worse and summary.rank):
        return summary
    words = f"progression since {comparison.prior_day}: {worse}"
    if summary.rank < Rank.PROGRESSION:
        return replace(summary, reason=f"{summary.reason}; {words}")
    return replace(summary, rank=Rank.PROGRESSION, reason=f"{words}; {summary.reason}")


def after_failed_attempt(earlier: Concern, failure: Concern) -> Concern:
    """The concern of a film that could not be screened a second time. A flagged one never sinks."""
    if earlier.rank == Rank.NOTHING:
        return failure
    return Concern(min(failure.rank, earlier.rank), f"{failure.why}; earlier: {earlier.why}")
