import numpy as np
import pytest

from decision_node.data.dataset import load_dataset
from decision_node.recording import DataOptions
from test.support.annotations import INSIDE, OUTSIDE, Files, mot_row, walk

METRES = {"type": "vision_msgs/msg/Detection3DArray", "zone": {"x_m": [0, 20], "y_m": [0, 4]}}


def kitti_row(frame, name="Pedestrian", right_m=-1, ahead_m=5, left_px=80, occluded=0, score=""):
    box = f"{left_px} 10 {left_px + 40} 70"
    return f"{frame} 1 {name} 0 {occluded} 0 {box} 1.8 0.6 0.6 {right_m} 1.6 {ahead_m} 0 {score}"


@pytest.fixture
def kitti(tmp_path):
    files = Files(tmp_path, "kitti")
    files.set_policy(**METRES)
    files.write("found/0000.txt", kitti_row(0, score=0.9))
    return files


@pytest.mark.parametrize(
    ("name", "truth", "found", "bags", "options", "counts"),
    [
        ("mot", "mot/MOT17-10", "mot/MOT17-10.txt", "mot17/mot17_10", (), (107, 20, 25)),
        (
            "kitti",
            "kitti/label_02",
            "kitti/results",
            "kitti_lidar/kitti_0013",
            ("--score-scale", "logit"),
            (307, 14, 19),
        ),
    ],
)
def test_the_benchmarks_own_files_give_the_frames_of_the_matching_bags(
    tmp_path, real_data, name, truth, found, bags, options, counts
):
    files = Files(tmp_path, name, *(real_data / "annotations" / each for each in (truth, found)))
    policy = (real_data / bags).with_name("policy.yaml").read_text()
    files.policy.write_text(policy.replace("hold_s: 0.5", "hold_s: 0"))
    assert files.counts(*options)[:3] == counts
    ours = load_dataset([files.out], DataOptions(files.policy)).recordings[0]
    [theirs] = load_dataset([real_data / bags], DataOptions(files.policy, "/hazard")).recordings
    [ours], [theirs] = ours.frames.values(), theirs.frames.values()
    np.testing.assert_array_equal(ours.label, theirs.label)
    np.testing.assert_allclose(ours.score, theirs.score, atol=1e-4)


@pytest.mark.parametrize(
    ("rest", "options", "hazard"),
    [
        ((0, 7, 0.25), (), True),
        ((0, 2, 1), (), True),
        ((1, 1, 0.2), (), False),
        ((1, 1, 0.2), ("--min-visibility", 0), True),
        ((0, 8, 1), (), False),
        ((0, 3, 1), ("--hazard-classes", "1,2,Car"), True),
        ((1, 4.2, 7.1, 0), (), True),
    ],
)
def test_a_mot_hazard_is_a_person_who_is_visible_enough(tmp_path, rest, options, hazard):
    files = walk(tmp_path)
    files.write("walk/gt/gt.txt", mot_row(1, INSIDE, *rest), mot_row(2, OUTSIDE, 1, 1, 1))
    assert files.imported(*options)["hazard_frames"] == hazard


def test_cvats_mot_has_its_own_classes_a_tick_for_visibility_and_no_length(tmp_path):
    files = Files(tmp_path, "mot", found="tracks.txt")
    files.write("truth/gt/labels.txt", "pallet", "Person")
    files.write("truth/gt/gt.txt", mot_row(1, INSIDE, 1, 1, 1.0), mot_row(2, INSIDE, 1, 2, 0.0))
    files.write("tracks.txt", mot_row(2, INSIDE, 0.9), mot_row(4, INSIDE, 0.8))
    result = files.imported()
    assert (result["frames"], result["hazard_frames"], result["unlabelled_frames"]) == (4, 1, 2)
    assert result["hazard_classes"] == ["Person"]
    assert "--frame-rate" in result["notes"][0]


@pytest.mark.parametrize(("prefix", "first"), [("", 0), ("frame_", 1)])
def test_cvats_frames_begin_at_0_only_after_pictures_named_by_number(tmp_path, prefix, first):
    files = Files(tmp_path, "mot", found="tracks.txt")
    files.write("truth/gt/gt.txt", mot_row(first + 1, INSIDE, 1, 1, 1.0))
    files.write("tracks.txt", mot_row(first, INSIDE, 0.9), mot_row(first + 1, INSIDE, 0.8))
    for frame in range(3):
        files.picture(f"truth/img1/{prefix}{frame:06}.PNG")
    assert files.counts() == (1, 1, 0, 1)


def test_a_trackers_class_column_must_be_explained(tmp_path):
    files = walk(tmp_path)
    files.write("walk.txt", mot_row(1, INSIDE, 0.9, 5, -1), mot_row(2, INSIDE, 0.7, 2, -1))
    assert "--detector-classes" in files.refused()
    assert files.counts("--detector-classes", 5) == (1, 0, 1, 2)


@pytest.mark.parametrize("saved", ["\ufeff{}\r\n\r\n", " {} ,\n", "# frame, id\n{}\n"])
@pytest.mark.parametrize("delimiter", [", ", ";", "\t", " "])
def test_rows_are_read_however_they_were_saved(tmp_path, saved, delimiter):
    files = walk(tmp_path)
    row = saved.format(mot_row(1, INSIDE, 0.9)).replace(",", delimiter)
    (tmp_path / "walk.txt").write_bytes(row.encode())
    assert files.counts() == (1, 0, 1, 2)


@pytest.mark.parametrize(
    ("name", "lines", "words"),
    [
        ("walk.txt", [], "holds no detections"),
        ("walk/gt/gt.txt", [], "holds no objects"),
        ("walk.txt", [mot_row(0, INSIDE, 0.9)], "has frame 0, and walk has frames 1 to 4"),
        ("walk.txt", [mot_row(5, INSIDE, 0.9)], "has frame 5"),
        ("walk.txt", [mot_row(1, INSIDE, -1)], "have the detector write its scores"),
        ("walk.txt", [mot_row(1, INSIDE, 85)], "--score-scale percent"),
        ("walk.txt", [mot_row(1, INSIDE, "nan")], "line 1: 'nan' is not a number"),
        ("walk.txt", ["1;1;80;10;40;60;0,9"], "'0,9' is not a number"),
        ("walk.txt", [mot_row(1, (0.4, 0.1, 0.2, 0.6), 0.9)], "fractions"),
        ("walk.txt", [kitti_row(1)], "'Pedestrian' is not a number"),
        ("walk/gt/gt.txt", [mot_row(1, INSIDE, 0.9, -1, -1, -1)], "swapped"),
        ("walk/gt/gt.txt", [mot_row(1, INSIDE, 1, 3, 1)], "only car (3)"),
        ("walk/seqinfo.ini", ["[Sequence]", "seqLength=99999999999"], "1 to 1,000,000"),
        ("walk/seqinfo.ini", ["[Sequence]", "frameRate=0"], "frameRate 0"),
    ],
)
def test_a_wrong_mot_file_is_refused_with_nothing_written(tmp_path, name, lines, words):
    files = walk(tmp_path)
    files.write(name, *lines)
    assert words in files.refused()


def test_a_sequence_is_left_out_only_on_request(kitti):
    kitti.write("truth/0001.txt", kitti_row(0))
    assert "no detections for 0001, only for 0000" in kitti.refused()
    kitti.write("truth/0000.txt", kitti_row(0))
    assert "no detections for 0001" in kitti.refused()
    assert kitti.imported("--sequence", "0000")["recordings"] == 1


def test_mot17s_three_copies_of_a_sequence_do_not_count_three_times(tmp_path):
    files = Files(tmp_path, "mot")
    rows = [mot_row(frame, INSIDE, 1, 1, 1) for frame in range(1, 200)]
    for name in ("MOT17-02-DPM", "MOT17-02-SDP"):
        files.write(f"truth/{name}/gt/gt.txt", *rows)
    files.write("found/MOT17-02.txt", mot_row(1, INSIDE, 0.9))
    assert "count twice" in files.refused()
    assert files.imported("--sequence", "MOT17-02-SDP")["recordings"] == 1


def test_kittis_camera_axes_become_ahead_and_left(kitti):
    rows = kitti_row(0), kitti_row(1, right_m=1), kitti_row(2, ahead_m=21), kitti_row(3, "Car")
    kitti.write("truth/0000.txt", *rows)
    assert kitti.counts() == (1, 0, 0, 3)


def test_it_names_the_hazards_that_the_detector_has_no_class_for(kitti):
    cyclists = kitti_row(0, "Cyclist"), kitti_row(1, "Cyclist")
    kitti.write("truth/0000.txt", kitti_row(0), kitti_row(0, "Person"), *cyclists)
    kitti.write("found/0000.txt", kitti_row(0, "person", score=0.9))
    result = kitti.imported()
    assert result["never_reported"] == ["Cyclist"]
    assert "never reports Cyclist, and 1 hazard frame(s)" in result["notes"][0]


def test_kittis_sitting_person_does_not_displace_its_pedestrians(kitti):
    kitti.write("truth/0000.txt", kitti_row(0), kitti_row(1, "Person"))
    kitti.write("found/0000.txt", kitti_row(0, score=0.9), kitti_row(1, "Person", score=0.8))
    assert kitti.counts() == (2, 0, 0, 0)


@pytest.mark.parametrize(("source", "unlabelled"), [({}, 1), (METRES, 0)])
def test_dontcare_unlabels_a_frame_with_no_hazard_in_a_zone_of_pixels(kitti, source, unlabelled):
    kitti.set_policy(**source)
    regions = (kitti_row(n, "DontCare", left_px=left) for n, left in enumerate((80, 80, 0)))
    kitti.write("truth/0000.txt", kitti_row(0), *regions)
    result = kitti.imported()
    assert (result["hazard_frames"], result["unlabelled_frames"]) == (1, unlabelled)


def test_a_camera_detectors_kitti_cannot_serve_a_zone_in_metres(kitti):
    kitti.write("truth/0000.txt", kitti_row(0))
    kitti.write(
        "found/0000.txt", "0 -1 Pedestrian -1 -1 -10 8 1 12 7 -1 -1 -1 -1000 -1000 -1000 -10 0.9"
    )
    assert "have no position" in kitti.refused()


def test_a_zone_in_both_pixels_and_metres_keeps_both(kitti):
    kitti.set_policy(zone={"x_px": [90, 110], "x_m": [0, 20]})
    places = {}, {"left_px": 0}, {"ahead_m": 30}
    kitti.write("truth/0000.txt", *(kitti_row(n, **each) for n, each in enumerate(places)))
    kitti.write(
        "found/0000.txt", *(kitti_row(n, score=0.9, **each) for n, each in enumerate(places))
    )
    assert kitti.counts() == (1, 0, 0, 2)


def test_a_zone_for_an_optical_frame_is_refused(kitti):
    kitti.write("truth/0000.txt", kitti_row(0))
    kitti.set_policy(**METRES | {"zone": {"x_m": [-4, 4], "z_m": [0, 20]}})
    assert "imported positions have x ahead, y left, z up, but the zone" in kitti.refused()
