"""The loss of the shipped AMFNet, on a film's class, its findings and their places."""

from dataclasses import dataclass

from torch import Tensor
from torch.nn import functional

from screening.networks.layout import COVID19, NORMAL, OTHER
from screening.networks.patch_head import LEFT_OUT, soft_maximum
from screening.training.loop import Batch
from screening.training.triage.targets import UNKNOWN

_LABEL_NOISE = 0.02
_POINTING_WEIGHT = 0.8
_PATCH_WEIGHT = 6.0
_REST_WEIGHT = 0.5
_OUTLINE_WEIGHT = 4.0
_PROFUSION_WEIGHT = 0.4
_SMALLEST_REST = 0.3
"""The rest of a chest is judged only if it has at least this share of the pooled patches."""
_TWIN_KIND_WEIGHT = 0.5


@dataclass(frozen=True)
class Emphasis:
    """The weights of the losses that judge a film as a whole.

    `head_start` is added to the log odds of a sick film whose source gives the answer away. The
    network then gains little by learning that source's look.
    """

    abnormal: float
    kind: float
    findings: float
    twins: float
    head_start: float


def patch_loss(outputs: tuple[Tensor, ...], batch: Batch, emphasis: Emphasis) -> Tensor:
    """The batch's mean loss, from the outputs of a `PatchHead`."""
    logits, maps, findings, outline, levels = outputs
    labels = batch["label"]
    places = batch["places"].float()
    sick_logits = logits.index_fill(1, labels.new_tensor([NORMAL]), -1e4)
    abnormal = sick_logits.logsumexp(1)
    head_start = emphasis.head_start * batch["is_given_away"]
    on_whole = _abnormal_loss(abnormal + head_start, labels != NORMAL)
    on_rest = _rest_loss(abnormal, maps[:, :1], places[:, :1]) * batch["outlined"][:, 0]
    losses = (
        emphasis.abnormal * (on_whole + _REST_WEIGHT * on_rest)
        + emphasis.kind * _kind_loss(logits, sick_logits, labels)
        + emphasis.findings * _findings_loss(findings, batch["findings"], head_start)
        + _POINTING_WEIGHT * _pointing_loss(maps, places)
        + _PATCH_WEIGHT * _each_patch_loss(maps, places, batch["outlined"])
        + _OUTLINE_WEIGHT * _outline_loss(outline[:, 0], batch["large"].float())
        + _PROFUSION_WEIGHT * _profusion_loss(levels[:, 0], batch["levels"].float())
    )
    if batch["has_twin"].all():
        return losses.mean() + emphasis.twins * _twin_loss(abnormal, sick_logits)
    return losses.mean()


def _cross_entropy(logits: Tensor, targets: Tensor) -> Tensor:
    return functional.binary_cross_entropy_with_logits(logits, targets, reduction="none")


def _abnormal_loss(log_odds: Tensor, is_sick: Tensor) -> Tensor:
    return _cross_entropy(log_odds, is_sick * (1 - 2 * _LABEL_NOISE) + _LABEL_NOISE)


def _rest_loss(abnormal: Tensor, maps: Tensor, places: Tensor) -> Tensor:
    """Away from its lesions, a sick film must score as a healthy film does.

    So a source that has only sick films still shows what its healthy lung looks like.
    """
    is_pooled = maps != LEFT_OUT
    is_rest = is_pooled & (functional.max_pool2d(places, 3, 1, 1) == 0)
    fall = soft_maximum(maps, is_pooled) - soft_maximum(maps, is_rest)
    share = is_rest.sum((1, 2, 3)) / is_pooled.sum((1, 2, 3))
    is_judged = (share >= _SMALLEST_REST) & (share < 1)
    return functional.softplus(abnormal - fall[:, 0]) * is_judged


def _kind_loss(logits: Tensor, sick_logits: Tensor, labels: Tensor) -> Tensor:
    """Which class an abnormal film is of."""
    kind = functional.cross_entropy(sick_logits, labels, reduction="none") * (labels != NORMAL)
    # A film of class "other" is still given one of the four labels. That must not be COVID-19.
    not_covid = logits[:, :OTHER].logsumexp(1) - logits[:, COVID19 + 1 : OTHER].logsumexp(1)
    return kind + not_covid * (labels == OTHER)


def _twin_loss(abnormal: Tensor, sick_logits: Tensor) -> Tensor:
    """How differently the two views of each film are judged. Twins follow each other."""
    kinds = sick_logits.softmax(1)
    in_kind = (kinds[::2] - kinds[1::2]).square().sum(1).mean()
    in_odds = functional.smooth_l1_loss(abnormal[::2], abnormal[1::2], beta=0.5)
    return in_odds + _TWIN_KIND_WEIGHT * in_kind


def _findings_loss(logits: Tensor, targets: Tensor, head_start: Tensor) -> Tensor:
    is_present = targets.clamp(min=0)
    losses = _cross_entropy(logits + head_start[:, None] * is_present, is_present)
    return (losses * (targets != UNKNOWN)).sum(1)


def _pointing_loss(maps: Tensor, places: Tensor) -> Tensor:
    """How little of a map's weight lies on the lesion, for each map that has one.

    It compares the patches of one film with each other, so the hospital cannot help with it.
    """
    share_on_lesion = (maps.flatten(2).softmax(2) * places.flatten(2)).sum(2)
    has_lesion = places.amax((2, 3)) > 0
    return (-(share_on_lesion + 1e-4).log() * has_lesion).sum(1)


def _each_patch_loss(maps: Tensor, places: Tensor, outlined: Tensor) -> Tensor:
    """Each patch's error, for the maps whose every patch is known."""
    losses = _cross_entropy(maps, places) * (maps != LEFT_OUT)
    return (losses.mean((2, 3)) * outlined).sum(1)


def _outline_loss(logits: Tensor, covered: Tensor) -> Tensor:
    return _mean_where_known(_cross_entropy(logits, covered.clamp(min=0)), covered)


def _profusion_loss(levels: Tensor, targets: Tensor) -> Tensor:
    return _mean_where_known(functional.smooth_l1_loss(levels, targets, reduction="none"), targets)


def _mean_where_known(losses: Tensor, targets: Tensor) -> Tensor:
    is_known = targets != UNKNOWN
    return (losses * is_known).sum((1, 2)) / is_known.sum((1, 2)).clamp(min=1)
