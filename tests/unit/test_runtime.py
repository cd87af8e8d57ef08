import time
from concurrent.futures import ThreadPoolExecutor

import cv2
import numpy as np
import pytest
import torch

from screening import hardware
from screening.analysis.lungs import standardised
from screening.analysis.proving import phantom
from screening.analysis.triage_input import patch_input
from screening.imaging.radiograph import resized
from screening.networks.anchors import SMALL_CONFIDENCE, decode, is_likely
from screening.networks.layout import GRID, PATCH_PX
from screening.runtime.bundle import SHIPPED, Bundle, Part, parameter_count, read_about
from screening.runtime.compiled import CompiledRunner
from screening.runtime.cuda import in_one_table, likely_only, load_on_gpu
from screening.runtime.eager import NETWORKS, EagerRunner, best_device
from screening.runtime.weights import load_weights
from tests import films

PATCHES = (GRID * PATCH_PX,) * 2
SHAPES = {
    Part.LUNGS: [(192, 192)],
    Part.TRIAGE: [PATCHES],
    Part.OPACITIES: [(256, 320), (384, 192)],
}
needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")


def eager(part):
    return EagerRunner(NETWORKS[part], load_weights(Bundle(SHIPPED).file(part)))


def chests(shapes):
    grey = [
        standardised(resized(films.chest().astype(np.float32) ** gamma, *shape))
        for shape in shapes
        for gamma in (0.7, 1, 1.3)
    ]
    if shapes[0] != PATCHES:
        return grey
    lungs = resized((phantom().sides > 0).astype(np.float32), 88, 88)
    return [patch_input(image, lungs) for image in grey]


@pytest.mark.parametrize("part", Part)
@pytest.mark.parametrize("device", ["cpu", pytest.param("on_gpu", marks=needs_gpu)])
@pytest.mark.parametrize("exact", [True, False])
def test_a_tuned_runtime_gives_the_reference_outputs_on_any_thread(exact, device, part):
    if device == "cpu":
        runner = CompiledRunner(Bundle(SHIPPED), part)
        tuned = runner.exactly if exact else runner
        tolerance = 1e-3 if exact or "fp32" in runner.engine else 0.1
    else:
        tuned = load_on_gpu(Bundle(SHIPPED), part, exact=exact)
        tolerance = 0.02 if exact else 0.05
    images = chests(SHAPES[part])
    with ThreadPoolExecutor(3) as pool:
        outputs = [each for [each] in pool.map(tuned, [[image] for image in images])]
    for found, wanted in zip(outputs + tuned(images), eager(part)(images) * 2, strict=True):
        for ours, truth in zip(found, wanted, strict=True):
            margin = tolerance * max(np.abs(truth).max(), 1)
            if ours.ndim < truth.ndim:
                assert len(ours) == pytest.approx(
                    is_likely(truth, SMALL_CONFIDENCE).sum(), rel=0.05, abs=3
                )
                np.testing.assert_allclose(
                    ours[:, 2:].T, truth[:, *ours[:, :2].T.astype(int)], atol=margin
                )
            else:
                np.testing.assert_allclose(ours, truth, atol=margin)


@needs_gpu
@pytest.mark.parametrize("part", [Part.TRIAGE, Part.OPACITIES])
def test_an_overflow_in_fp16_is_computed_again_in_fp32(part):
    huge = [image * 1e6 for image in chests(SHAPES[part])]
    for found, wanted in zip(
        load_on_gpu(Bundle(SHIPPED), part, exact=False)(huge), eager(part)(huge), strict=True
    ):
        np.testing.assert_allclose(found[-1], wanted[-1], atol=0.05 * np.abs(wanted[-1]).max())


@needs_gpu
def test_a_gpu_that_is_short_of_memory_loses_no_film():
    runner, images = (
        load_on_gpu(Bundle(SHIPPED), Part.TRIAGE, exact=True),
        chests(SHAPES[Part.TRIAGE] * 6),
    )
    wanted = eager(Part.TRIAGE)(images[:1])[0][0]
    torch.cuda.empty_cache()
    room = torch.cuda.memory_reserved() + 60 * 2**20
    torch.cuda.set_per_process_memory_fraction(room / torch.cuda.mem_get_info()[1])
    try:
        found = runner(images)
    finally:
        torch.cuda.set_per_process_memory_fraction(1.0)
    assert runner.batch_size < 16
    np.testing.assert_allclose([outputs[0] for outputs in found[::3]], [wanted] * 6, atol=0.05)


def test_the_likely_cells_that_a_gpu_returns_give_the_boxes_of_the_whole_maps():
    rng, runner = np.random.default_rng(0), eager(Part.OPACITIES)
    images = [
        cv2.blur(rng.standard_normal(shape, np.float32), (5, 5)) * 6
        for shape in SHAPES[Part.OPACITIES] * 2
    ]
    tables = [
        in_one_table(runner.network(torch.from_numpy(image)[None, None].to(best_device())))
        for image in images
    ]
    boxes = 0
    for found, wanted in zip(
        likely_only(tables, [image.shape for image in images]), runner(images), strict=True
    ):
        np.testing.assert_allclose(found[-1], wanted[-1], atol=1e-2)
        for level in range(4):
            ours, truth = (decode(each[level], level, SMALL_CONFIDENCE) for each in (found, wanted))
            np.testing.assert_allclose(ours, truth, atol=1e-2)
            boxes += len(ours)
    assert boxes > 20


def test_a_cell_that_overflowed_is_not_dropped_as_unlikely():
    image = torch.zeros(1, 1, 128, 128, device=best_device())
    table = in_one_table(eager(Part.OPACITIES).network(image))
    table[0][0, 5] = torch.nan
    [outputs] = likely_only([table], [(128, 128)])
    assert np.isnan(outputs[0]).any()


def test_a_damaged_or_unwritable_cache_changes_nothing(tmp_path, monkeypatch):
    def output():
        return CompiledRunner(Bundle(SHIPPED), Part.OPACITIES)(chests([(128, 128)]))[0][-1]

    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    first = output()
    [kept] = tmp_path.glob("screening/*")
    size = kept.stat().st_size
    for damaged in (b"no network", kept.read_bytes()[: size // 2], kept.read_bytes()[:-100], b""):
        kept.write_bytes(damaged)
        assert np.array_equal(output(), first)
        assert kept.stat().st_size == size
    monkeypatch.setenv("XDG_CACHE_HOME", str(kept))
    assert np.array_equal(output(), first)


def test_running_out_of_memory_makes_the_batch_smaller_and_loses_no_film():
    def limit(_, inputs):
        if len(inputs[0]) > 2:
            raise torch.OutOfMemoryError

    runner, images = eager(Part.OPACITIES), chests([(64, 64), (128, 64), (64, 64)])
    wanted, runner.batch_size = runner(images), 16
    runner.network.register_forward_pre_hook(limit)
    for found, exact in zip(runner(images), wanted, strict=True):
        np.testing.assert_allclose(found[-1], exact[-1], atol=1e-2)
    assert runner.batch_size <= 2


@pytest.mark.parametrize("part", Part)
def test_the_parameter_count_of_a_file_is_that_of_its_network(part):
    with torch.device("meta"):
        assert parameter_count(Bundle(SHIPPED).file(part)) == sum(
            p.numel()
            for p in NETWORKS[part](
                **read_about(Bundle(SHIPPED).file(part))["options"]
            ).parameters()
        )


def test_a_containers_quota_is_found_at_any_level(tmp_path):
    for name, text in {
        "a/b/cpu.max": "max 100000",
        "a/cpu.max": "150000 100000",
        "cpu/cpu.cfs_period_us": "100",
    }.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    for quota, found in (("-1", [2]), ("300", [2, 3])):
        (tmp_path / "cpu/cpu.cfs_quota_us").write_text(quota)
        assert hardware.quotas(tmp_path, "0::/a/b\n") == found


def test_parallel_work_keeps_its_order_and_does_not_run_far_ahead():
    numbers = iter(range(100))
    results = hardware.in_parallel(
        lambda number: time.sleep(0.01 * (number % 2 == 0)) or number, numbers
    )
    assert [next(results) for _ in range(10)] == list(range(10))
    assert next(numbers) <= 10 + 2 * hardware.thread_count()
