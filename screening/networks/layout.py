"""The networks' inputs and outputs. It imports nothing, so that screening on a CPU need not load PyTorch."""

AMFNET_PX, UNET_PX = 224, 192
"""The sides of their square inputs."""

NORMAL, OTHER = 1, 4
"""AMFNet's outputs are the paper's four classes, and then 'some other finding'."""

NOT_FRONTAL_CHEST = 4
"""The gate's outputs are a frontal chest film turned anticlockwise by 0 to 3 quarter turns, and then this."""

STRIDES = (4, 8, 16, 64)
"""The detector's heads: maps of 256, 128, 64 and 16 on the paper's 1024 px."""
ASPECT_RATIOS = (1.0, 1 / 2, 1 / 3, 2.0, 3.0)
KINDS = 3
"""Background, rounded, irregular. Four box offsets follow them."""
PROFUSION_STRIDE = 16
