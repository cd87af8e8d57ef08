"""A pydicom decoder plug-in for the JPEG family, on imagecodecs: fast, and free of GPL code."""

from collections.abc import Callable

import imagecodecs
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


def is_available(transfer_syntax: str) -> bool:
    """Asked by pydicom of every plug-in module."""
    return transfer_syntax in DECODERS


def decode_frame(source: bytes, runner: DecodeRunner) -> bytes:
    """Decodes one frame, and tells pydicom how the result is laid out."""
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


def plugin_for(transfer_syntax: str) -> str:
    """The `decoding_plugin` to ask pydicom for; empty where its own decoder serves."""
    return PLUGIN if is_available(transfer_syntax) else ""


for _syntax in DECODERS:
    get_decoder(_syntax).add_plugin(PLUGIN, (__name__, decode_frame.__name__))
