import numpy as np
import pytest
from PIL import Image

from handful import ImageError
from handful.images.arrays import as_array
from handful.inputs import Source
from tests import toy
from tests.sdk.images.pixels.pictures import COLOUR, GREY, gaps, shown, with_corner

RANDOM = np.random.default_rng(0)


def unit(rows):
    return rows / np.linalg.norm(rows, axis=1, keepdims=True)


@pytest.mark.parametrize("dtype", ["bfloat16", "float16", "float32", "float64", "float8_e4m3fn"])
def test_a_tensor_of_any_float_type_is_read_and_keeps_its_gradient(dtype):
    torch = pytest.importorskip("torch")
    tensor = (torch.tensor(COLOUR).permute(2, 0, 1) / 255).requires_grad_().to(getattr(torch, dtype))
    assert gaps(as_array(tensor), COLOUR).max() <= (8 if "float8" in dtype else 1)
    assert tensor.requires_grad


def test_tensors_go_through_the_model(toy_model):
    torch = pytest.importorskip("torch")
    images = torch.stack([torch.tensor(toy.pixels(colour, seed)) for colour in ("red", "blue") for seed in range(2)])
    images = (images.permute(0, 3, 1, 2) / 255).bfloat16().requires_grad_()
    result = toy_model.adapt_and_predict(images[::2], images[1::2], labels=torch.tensor([7, 3]))
    assert result.labels == [7, 3]


def test_jaxs_narrow_floats_are_read():
    ml_dtypes = pytest.importorskip("ml_dtypes")
    assert gaps(as_array((COLOUR / 255).astype(ml_dtypes.bfloat16)), COLOUR).max() <= 1


def test_masked_values_are_left_out_of_the_scale_and_count_in_the_digest():
    values = with_corner(GREY + 5000.0, 4900)
    masked = np.ma.masked_equal(values, 4900)
    assert not gaps(masked, with_corner(GREY, 0)).any()
    assert Source("a", masked).digest() != Source("a", values).digest()


@pytest.mark.parametrize(
    "matrix",
    [
        *(RANDOM.normal(size=shape).astype(np.float32) for shape in [(384,), (1, 384), (10, 384), (5000, 384)]),
        RANDOM.random((200, 768)),
        RANDOM.normal(size=(300, 2048)).clip(0).astype(np.float16),
        unit(RANDOM.normal(size=(100, 100))),
        RANDOM.normal(size=(1, 384)) + RANDOM.normal(size=(100, 384)) / 10,
    ],
    ids=lambda matrix: str(matrix.shape),
)
def test_a_matrix_of_embeddings_is_no_image(matrix):
    with pytest.raises(ImageError, match=r"looks like embeddings.*model\.embed"):
        shown(matrix)


@pytest.mark.parametrize("shape", [(10, 384), (100, 384), (384, 384), (512, 768)])
def test_a_grey_picture_of_the_same_shape_is_one(shape):
    picture = np.asarray(Image.fromarray(GREY).resize(shape[::-1], Image.BICUBIC))
    assert not gaps(picture / 255, picture).any()


@pytest.mark.parametrize("shape", [(224, 224), (384, 384), (384, 512), (480, 640)])
def test_noise_in_the_shape_of_a_frame_is_an_image(shape):
    assert shown(RANDOM.random(shape)).shape == (*shape, 3)
