import numpy as np
import pytest
from scipy import ndimage

from jointtrack.analysis.intensity import mean_intensities
from jointtrack.analysis.table import PROBABILITIES, object_table
from jointtrack.core.lineage import Lineage
from jointtrack.core.movie import Movie
from jointtrack.detect.pieces import Pieces
from jointtrack.detect.runs import Runs
from jointtrack.simulate.cells import simulate


@pytest.fixture
def table_of(cpu):
    """For masks whose objects, in the order of frame and label, are the lineage's nodes."""

    def table_of(masks, lineage, movie, *rest):
        objects = Pieces(Runs.of(masks, cpu).numbered()[0], cpu)
        piece = 1 + np.argsort(np.lexsort((lineage.label, lineage.frame)))
        return object_table(
            objects, piece, lineage, masks.ndim - 1, mean_intensities(objects, piece, movie, {}), *rest
        )

    return table_of


def test_gap_gets_interpolated_rows_without_measurements(table_of):
    masks = np.zeros((4, 5, 9), np.uint16)
    masks[0, 0, :2], masks[3, 3, 6:8] = 1, 2
    lineage = Lineage(np.array([0, 3]), np.array([1, 2]), np.array([-1, 0]))
    columns = dict.fromkeys(PROBABILITIES, np.array([0.5, 0.25])) | {"input_label": np.array([7, 9])}

    table = table_of(masks, lineage, Movie(10 * masks), columns, (0.5, 0.25), 60)

    assert table.round(3).to_csv(index=False).splitlines() == [
        "track_id,frame,y,x,parent_id,lineage_id,label,input_label,interpolated,p_object,p_link,p_division,"
        "area_px,area_um2,time_s,mean_intensity,elongation,speed_px_per_frame,speed_um_per_min,"
        "displacement_px,displacement_um,generation",
        "1,0,0.0,0.5,0,1,1,7,False,0.5,0.5,0.5,2,0.25,0.0,10.0,,,,0.0,0.0,0",
        "1,1,1.0,2.5,0,1,0,,True,,,,,,60.0,,,,,,,0",
        "1,2,2.0,4.5,0,1,0,,True,,,,,,120.0,,,,,,,0",
        "1,3,3.0,6.5,0,1,2,9,False,0.25,0.25,0.25,2,0.25,180.0,20.0,,2.828,0.707,8.485,2.121,0",
    ]


def test_every_channel_is_measured_under_a_plain_name_of_its_own(table_of):
    masks, lineage = np.ones((1, 2, 2), np.uint16), Lineage(*np.array([[0], [1], [-1]]))
    channels = {name: masks * level for level, name in enumerate(["GFP 488/525", "gfp 488.525", "../"])}

    table = table_of(masks, lineage, Movie(masks, channels=channels), {})

    assert table.filter(like="intensity").iloc[0].to_dict() == {
        "mean_intensity": 1,
        "mean_intensity_GFP_488_525": 0,
        "mean_intensity_gfp_488_525_c1": 1,
        "mean_intensity_c2": 2,
    }


def test_3d_measurements_equal_those_of_scipy(table_of):
    movie, truth = simulate("cells3d", frames=2)
    masks, columns = (
        np.stack(list(truth.gold.values())),
        dict.fromkeys(PROBABILITIES, np.ones(len(truth.lineage))),
    )

    table = table_of(masks, truth.lineage, movie, columns, movie.pixel_size)

    assert len(table) == len(truth.lineage)
    for row in table.itertuples():
        inside = masks[row.frame] == row.label
        assert (row.z, row.y, row.x) == pytest.approx(ndimage.center_of_mass(inside))
        assert row.mean_intensity == pytest.approx(movie.frames[row.frame][inside].mean())
        assert (row.volume_px, row.volume_um3) == (inside.sum(), inside.sum() * 1.25 * 0.5 * 0.5)
        lengths = np.linalg.svd((np.argwhere(inside) - (row.z, row.y, row.x)) * movie.pixel_size, False)[1]
        assert row.elongation == pytest.approx(lengths[0] / lengths[2]) or lengths[2] < 1e-9


def test_empty_result_has_the_columns_and_no_rows(table_of):
    lineage, columns = Lineage(*np.zeros((3, 0), int)), dict.fromkeys(PROBABILITIES, np.zeros(0))

    table = table_of(np.zeros((2, 4, 4), np.uint16), lineage, None, columns)

    assert table.empty
    assert list(table)[-5:] == [
        "area_px",
        "elongation",
        "speed_px_per_frame",
        "displacement_px",
        "generation",
    ]
