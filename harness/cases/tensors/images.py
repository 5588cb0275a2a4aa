"""Convert an image file to a tensor, with the preprocessing that the matrix gives."""

from __future__ import annotations

import warnings
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

from harness.cases.files import check_file, damaged
from harness.domain.case import Tensor, TensorSpec, describe_shape
from harness.domain.sources import ImageSpec
from harness.errors import BadInput

CHANNELS = {"grey": "L", "rgb": "RGB", "bgr": "RGB", "rgba": "RGBA", "bgra": "RGBA"}
WHITE, LETTERBOX_GREY = 255, 114
FORMULA = "A value is (pixel * scale - mean) / std, and a pixel runs from 0 to 255."
LONGEST_SIDE = 16384


def read_image(image: ImageSpec, spec: TensorSpec, notes: list[str]) -> tuple[Tensor, Image.Image]:
    """Return the tensor, and the resized picture that it was made from."""
    layout = image.layout or _layout_of(spec)
    declared = (
        dict(zip(layout, spec.shape, strict=True))
        if len(spec.shape or ()) == len(layout) and spec.shape
        else {}
    )
    depth = declared.get("C", 3 if "C" in layout else 1)
    channels = image.channels or ("grey" if depth == 1 else "rgba" if depth == 4 else "rgb")
    height, width = declared.get("H"), declared.get("W")
    size = image.size or ((height, width) if isinstance(height, int) and isinstance(width, int) else None)
    picture = _fitted(_in_mode(_upright(image.path), CHANNELS[channels], image.background), size, image)
    pixels = np.atleast_3d(np.asarray(picture))
    if channels.startswith("bgr"):
        pixels = pixels[..., [2, 1, 0, 3][: pixels.shape[2]]]
    values = _normalised(pixels, image, spec)[np.newaxis]
    missing = [axis for axis in "NHWC" if axis not in layout]
    if "C" in missing and pixels.shape[2] != 1:
        raise BadInput(f"the layout {layout} has no axis for {channels}", "Give `channels: grey`.")
    tensor = values.transpose(["NHWC".index(axis) for axis in (*missing, *layout)])[(0,) * len(missing)]
    notes.append(
        f"'{spec.name}' is {image.path.name} as {channels.upper()}, {layout} {describe_shape(tensor.shape)}, "
        f"with values from {tensor.min():.3g} to {tensor.max():.3g}"
    )
    return np.ascontiguousarray(tensor), picture.convert("RGB")


def _layout_of(spec: TensorSpec) -> str:
    """Infer the layout, such as NCHW, from where the declared shape has 1, 3 or 4 channels."""
    shape = spec.shape or ()
    if len(shape) == 2:
        return "HW"
    if len(shape) in (3, 4) and (shape[-3] in (1, 3, 4)) != (shape[-1] in (1, 3, 4)):
        return "N" * (len(shape) - 3) + ("CHW" if shape[-3] in (1, 3, 4) else "HWC")
    raise BadInput(
        f"the model does not show where '{spec.name}' has its channels", "Give `layout`, such as NCHW."
    )


def _upright(path: Path) -> Image.Image:
    """Open an image, and rotate it as its EXIF data says."""
    check_file(path, "the image")
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("error", Image.DecompressionBombWarning)
            with Image.open(path, formats=("JPEG", "PNG", "BMP", "WEBP", "TIFF", "GIF", "PPM")) as opened:
                opened.load()
                return ImageOps.exif_transpose(opened)
    except (Image.DecompressionBombError, Image.DecompressionBombWarning):
        raise BadInput(
            f"{path} has more than {Image.MAX_IMAGE_PIXELS:,} pixels", "Make it smaller."
        ) from None
    except (OSError, ValueError, SyntaxError, EOFError):
        raise damaged(path, "an image") from None


def _in_mode(picture: Image.Image, mode: str, background: int | None) -> Image.Image:
    """Convert a picture to an 8-bit Pillow mode, filling transparent pixels with the background."""
    if picture.mode in ("I", "F"):
        raise BadInput("this image has 32 bits a pixel, and their range is not known", "Save it as a .npy.")
    if picture.mode.startswith("I"):
        # Pillow would clip 16 bits, not scale them.
        picture = Image.fromarray((np.asarray(picture) >> 8).astype(np.uint8))
    if picture.has_transparency_data and mode != "RGBA":
        level = WHITE if background is None else background
        picture = Image.alpha_composite(
            Image.new("RGBA", picture.size, (level,) * 3), picture.convert("RGBA")
        )
    return picture.convert(mode)


def _fitted(picture: Image.Image, size: tuple[int, int] | None, image: ImageSpec) -> Image.Image:
    """Resize a picture to (height, width) by stretching, letterboxing or cropping it."""
    if size is None:
        return picture
    if not 0 < min(size) <= max(size) <= LONGEST_SIDE:
        raise BadInput(
            f"an image can't be {size[0]} by {size[1]}", f"Give a `size` from 1 to {LONGEST_SIDE}."
        )
    box, method = size[::-1], Image.Resampling.BILINEAR
    if image.resize == "letterbox":
        level = LETTERBOX_GREY if image.background is None else image.background
        return ImageOps.pad(picture, box, method, color=(level,) * len(picture.getbands()))
    return ImageOps.fit(picture, box, method) if image.resize == "crop" else picture.resize(box, method)


def _normalised(pixels: Tensor, image: ImageSpec, spec: TensorSpec) -> Tensor:
    """Apply `scale`, `mean` and `std`, and refuse values that are probably mistaken."""
    if (image.scale, image.mean, image.std) == (None, None, None):
        if spec.dtype is not None and spec.dtype.kind == "f":
            cause = f"'{spec.name}' takes floats, and no scaling is given for {image.path.name}"
            example = f"{spec.name}: {{image: {image.path.name}, scale: 1/255}}"
            raise BadInput(cause, f"In a matrix, write `inputs: {{{example}}}`. {FORMULA}")
        return pixels
    scale, mean, std = image.scale or 1.0, image.mean or (0.0,), image.std or (1.0,)
    # Other tools define `scale` and `mean` differently, so values copied from them are a common mistake.
    if scale > 1 or (max(map(abs, mean)) > 1.5 * 255 * scale) or (scale == 1 and 0 < max(mean) < 1):
        raise BadInput(f"`scale` {scale:g} and `mean` {max(mean):g} are in different units", FORMULA)
    for key, given in (("mean", mean), ("std", std)):
        if len(given) not in (1, pixels.shape[2]):
            cause = f"`{key}` has {len(given)} values, and the image has {pixels.shape[2]} channels"
            raise BadInput(cause, "Give one, or one for each channel.")
    values = (pixels * scale - np.array(mean)) / np.array(std)
    return np.asarray(values, spec.dtype if spec.dtype is not None and spec.dtype.kind == "f" else np.float32)
