import numpy as np
import pandas as pd

from jointtrack.analysis.report.decisions import least_certain

TABLE = pd.DataFrame(
    [
        (1, 0, 5.0, 5.0, False, 1.0, np.nan),
        (1, 1, 6.0, 6.0, True, np.nan, np.nan),
        (1, 2, 7.0, 7.0, False, 0.875, 0.75),
        (2, 0, 20.0, 9.0, False, 0.5, np.nan),
        (2, 1, 21.0, 9.0, False, 1.0, 0.625),
        (3, 0, 40.0, 9.0, False, 1.0, np.nan),
    ],
    columns=["track_id", "frame", "y", "x", "interpolated", "p_object", "p_link"],
)


def test_each_doubtful_track_gives_its_weakest_point_or_link():
    assert least_certain(TABLE).to_csv(index=False).splitlines() == [
        "kind,frame,y,x,frame2,y2,x2,track_id,choice,p_choice,runner_up,p_runner_up",
        "object,0,20.0,9.0,,,,2,a real particle,0.5,none,0.5",
        'link,0,5.0,5.0,2,7.0,7.0,1,the same particle,0.75,"another, or none",0.25',
    ]


def test_no_particles_give_only_the_header():
    assert least_certain(TABLE[:0]).columns.equals(least_certain(TABLE).columns)
