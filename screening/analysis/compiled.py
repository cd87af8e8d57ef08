"""The networks compiled for this CPU by OpenVINO: in fp32, or in bfloat16 if the network and the processor allow."""

import hashlib
import logging
import os
import shutil
import sys
import tempfile
import warnings
from collections.abc import Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path
from queue import SimpleQueue
from typing import Any

import numpy as np

from screening import networks
from screening.analysis.bundle import Bundle, Part, read_about
from screening.analysis.runtime import Outputs, Runner
from screening.hardware import lanes, usable_cores
from screening.imaging.disk import flush_to_disk
from screening.imaging.radiograph import Array
from screening.networks.layout import AMFNET_PX, UNET_PX

# OpenVINO reports its use over the network as it is imported, unless this module is missing.
sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]
import openvino  # noqa: E402

log = logging.getLogger(__name__)
_SIDES = {Part.LUNGS: UNET_PX, Part.TRIAGE: AMFNET_PX}
_KEPT = 9


@cache
def _core() -> Any:
    return openvino.Core()


class CompiledRunner(Runner):
    """Each lane has its own share of the cores, and all lanes share the weights."""

    def __init__(self, bundle: Bundle, part: Part, *, exact: bool) -> None:
        about = read_about(bundle.file(part))
        self.thresholds, self.options = about["thresholds"], about["options"]
        precision = (
            "bf16" if not exact and "BF16" in _core().get_property("CPU", "OPTIMIZATION_CAPABILITIES") else "f32"
        )
        tuning = {"NUM_STREAMS": lanes(), "INFERENCE_NUM_THREADS": usable_cores(), "ENABLE_CPU_PINNING": False}
        tuning |= {"ENABLE_HYPER_THREADING": True}
        model = _core().compile_model(
            _graph(bundle.file(part), part), "CPU", {**tuning, "INFERENCE_PRECISION_HINT": precision}
        )
        self.engine, self._idle = f"OpenVINO, {precision}, {usable_cores()} cores", SimpleQueue[Any]()
        for _ in range(lanes()):
            self._idle.put(model.create_infer_request())
        # If two threads make a process's first call at once, they can deadlock inside OpenVINO's Python binding.
        self([np.zeros((_SIDES.get(part, 64),) * 2, np.float32)])

    def __call__(self, images: Sequence[Array]) -> list[Outputs]:
        request = self._idle.get()
        try:
            return [
                tuple(output[0] for output in request.infer(image[None, None], share_inputs=True).values())
                for image in images
            ]
        finally:
            self._idle.put(request)


def cache_folder() -> Path:
    """It holds networks alone, and may be deleted at any time."""
    return Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache", "screening").expanduser()


def _graph(weights: Path, part: Part) -> Any:
    """Tracing needs PyTorch and takes seconds, so its outcome is kept for the same weights, code and OpenVINO."""
    digest = hashlib.sha256(openvino.__version__.encode())
    for path in (weights, Path(__file__), *sorted(Path(networks.__file__).parent.glob("*.py"))):
        digest.update(path.read_bytes())
    with suppress(OSError, RuntimeError):
        kept = cache_folder() / digest.hexdigest()
        graph = _core().read_model(kept / "network.xml")
        with suppress(OSError):
            os.utime(kept)
        return graph
    graph = _traced(weights, part)
    try:
        _keep(graph, cache_folder() / digest.hexdigest())
    except (OSError, RuntimeError):
        log.warning("compiled networks cannot be kept, so every start is slow: set XDG_CACHE_HOME to a writable folder")
    return graph


def _traced(weights: Path, part: Part) -> Any:
    import torch

    from screening.analysis.eager import NETWORKS, trained
    from screening.analysis.weights import load_weights

    network, side = trained(NETWORKS[part], load_weights(weights)), _SIDES.get(part)
    with warnings.catch_warnings(action="ignore"):
        script = torch.jit.trace(network, torch.zeros(1, 1, side or 128, side or 128), check_trace=False)  # type: ignore[no-untyped-call]
        return openvino.convert_model(script, input=[([1, 1, side or -1, side or -1], openvino.Type.f32)])


def _keep(graph: Any, folder: Path) -> None:
    folder.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    shutil.rmtree(folder, ignore_errors=True)
    with tempfile.TemporaryDirectory(dir=folder.parent) as scratch:
        draft = Path(scratch, "draft")
        openvino.save_model(graph, draft / "network.xml", compress_to_fp16=False)
        for file in draft.iterdir():
            flush_to_disk(file)
        # Another process may have been quicker.
        with suppress(OSError):
            draft.rename(folder)
    with suppress(FileNotFoundError):
        for old in sorted(folder.parent.iterdir(), key=lambda each: each.stat().st_mtime)[:-_KEPT]:
            shutil.rmtree(old, ignore_errors=True)
