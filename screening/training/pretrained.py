"""ImageNet weights to start a ResNet trunk from. Only training downloads anything."""

from pathlib import Path

from huggingface_hub import hf_hub_download
from safetensors.torch import load_file

from screening.errors import ScreeningError
from screening.networks.resnet import ResNet


def load_imagenet(trunk: ResNet, source: str) -> None:
    """`source` is a safetensors file or a Hugging Face repository. The three colour filters become one grey one."""
    try:
        tensors = load_file(source if Path(source).is_file() else hf_hub_download(source, "model.safetensors"))
        tensors["conv1.weight"] = tensors["conv1.weight"].sum(1, keepdim=True)
        trunk.load_state_dict({name: tensors[name] for name in trunk.state_dict()})
    except Exception as error:
        raise ScreeningError(
            f"cannot get ImageNet weights from {source} ({type(error).__name__}): "
            "give a downloaded file with --imagenet, or fine-tune with --from shipped"
        ) from error
