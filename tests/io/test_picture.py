import numpy as np
import pytest
from PIL import Image

from jointtrack.core.errors import InputError
from jointtrack.io.movie import read_movie

FRAMES = np.random.default_rng(0).integers(0, 256, (3, 8, 9)).astype(np.uint8)


def with_inverted_palette(frame):
    image = Image.fromarray(255 - frame).convert("P")
    image.putpalette(np.repeat(np.arange(255, -1, -1), 3).tolist())
    return image


@pytest.mark.parametrize(
    ("suffix", "encode"),
    [
        ("png", Image.fromarray),
        ("PNG", lambda frame: Image.fromarray(frame).convert("RGBA")),
        ("png", lambda frame: Image.fromarray(frame).convert("LA")),
        ("bmp", lambda frame: Image.fromarray(frame).convert("RGB")),
        ("png", with_inverted_palette),
        ("gif", with_inverted_palette),
    ],
)
def test_folder_of_grey_pictures_is_a_movie_in_natural_order(tmp_path, suffix, encode):
    for number, frame in enumerate(FRAMES, 9):
        encode(frame).save(tmp_path / f"t{number}.{suffix}")

    np.testing.assert_array_equal(read_movie(tmp_path).frames, FRAMES, strict=True)
    np.testing.assert_array_equal(read_movie(tmp_path / f"t9.{suffix}").frames, FRAMES[:1], strict=True)


def test_sixteen_bits_are_kept(tmp_path):
    frame = FRAMES[0] * np.uint16(257)
    Image.fromarray(frame).save(tmp_path / "deep.png")

    np.testing.assert_array_equal(read_movie(tmp_path / "deep.png").frames[0], frame)


def test_colour_needs_a_channel(tmp_path):
    Image.fromarray(np.moveaxis(FRAMES, 0, -1)).save(tmp_path / "colour.png")

    np.testing.assert_array_equal(read_movie(tmp_path / "colour.png", channel=1).frames[0], FRAMES[1])
    with pytest.raises(InputError, match="3 channels"):
        read_movie(tmp_path / "colour.png")


def test_animation_is_a_movie(tmp_path):
    first, *rest = map(Image.fromarray, FRAMES)
    first.save(tmp_path / "movie.gif", save_all=True, append_images=rest)

    np.testing.assert_array_equal(read_movie(tmp_path / "movie.gif").frames, FRAMES)


def test_cut_picture_is_refused(tmp_path):
    path = tmp_path / "cut.png"
    Image.fromarray(FRAMES[0]).save(path)
    path.write_bytes(path.read_bytes()[:80])

    with pytest.raises(InputError, match="not a whole image"):
        read_movie(path)


def test_colour_cameras_picture_of_one_scene_is_read_as_its_brightness(tmp_path):
    tinted = np.stack([FRAMES[0], FRAMES[0] // 2, FRAMES[0] // 4], axis=-1)
    Image.fromarray(tinted).save(tmp_path / "tinted.png")

    np.testing.assert_allclose(read_movie(tmp_path / "tinted.png").frames[0], tinted.mean(axis=-1), rtol=1e-6)
