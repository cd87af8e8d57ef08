"""A pydicom decoder plug-in for the JPEG family and RLE, on imagecodecs: fast, and free of GPL code."""

import struct
from collections.abc import Callable
from itertools import pairwise

import imagecodecs
import numpy as np
from pydicom import uid
from pydicom.pixels.decoders.base import DecodeRunner, get_decoder

from screening.imaging.dimensions import declared_shape
from screening.imaging.radiograph import Array

PLUGIN = "imagecodecs"
DECODERS: dict[str, Callable[[bytes], Array]] = {
    **dict.fromkeys(uid.JPEGTransferSyntaxes, imagecodecs.jpeg_decode),
    **dict.fromkeys(uid.JPEGLSTransferSyntaxes, imagecodecs.jpegls_decode),
    **dict.fromkeys(
        (uid.JPEG2000Lossless, uid.JPEG2000, uid.HTJ2KLossless, uid.HTJ2KLosslessRPCL, uid.HTJ2K),
        imagecodecs.jpeg2k_decode,
    ),
}
_SYNTAXES = (*DECODERS, uid.RLELossless)


def is_available(transfer_syntax: str) -> bool:
    """Asked by pydicom of every plug-in module."""
    return transfer_syntax in _SYNTAXES


def decode_frame(source: bytes, runner: DecodeRunner) -> bytes:
    """Decodes one frame, and tells pydicom how the result is laid out."""
    if runner.transfer_syntax == uid.RLELossless:
        return _run_lengths(source, runner)
    if declared_shape(source) != (runner.rows, runner.columns):
        raise ValueError("the compressed image's size is not the one in the header")
    if runner.transfer_syntax in uid.JPEGTransferSyntaxes and b"\xff\xd9" not in source[-4096:]:
        # The JPEG decoder would paint the missing part grey, and say nothing.
        raise ValueError("the compressed image is cut short")
    frame = DECODERS[runner.transfer_syntax](source)
    runner.set_option("bits_allocated", frame.itemsize * 8)
    if frame.ndim == 3:
        runner.set_option("planar_configuration", 0)
        runner.set_option("photometric_interpretation", "RGB")
    return frame.tobytes()


def _run_lengths(source: bytes, runner: DecodeRunner) -> bytes:
    """PS3.5 Annex G: one PackBits segment for each byte of each sample, the high byte first. Some come padded."""
    count, *starts = struct.unpack_from("<16L", source)
    pixels, depth = runner.rows * runner.columns, runner.bits_allocated // 8
    if count != runner.samples_per_pixel * depth:
        raise ValueError("the number of RLE segments is not the one that the header needs")
    frame = np.empty((runner.samples_per_pixel, pixels, depth), np.uint8)
    for index, (start, end) in enumerate(pairwise([*starts[:count], len(source)])):
        if len(segment := imagecodecs.packbits_decode(source[start:end], out=2 * pixels)) < pixels:
            raise ValueError("the compressed image is cut short")
        frame[index // depth, :, -1 - index % depth] = np.frombuffer(segment, np.uint8, pixels)
    runner.set_option("planar_configuration", 1)
    return frame.tobytes()


def plugin_for(transfer_syntax: str) -> str:
    """The `decoding_plugin` to ask pydicom for; empty where its own decoder serves."""
    return PLUGIN if is_available(transfer_syntax) else ""


for _syntax in _SYNTAXES:
    get_decoder(_syntax).add_plugin(PLUGIN, (__name__, decode_frame.__name__))
