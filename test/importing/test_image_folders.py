import pytest
from PIL import Image

from test.support.annotations import Files

BOX, POLYGON = "0.5 0.4 0.2 0.6", "0.4 0.1 0.6 0.1 0.6 0.7 0.5 0.7 0.4 0.6"
POSE = BOX + " 0.01 0.01 1" * 17
ROWS = {"a": (0.9, "hazard"), "b": (0, "hazard"), "c": (0.6, "clear"), "d": (0, "clear")}
NAMES = "names: {0: pallet, 1: person}"


def yolo(folder, labels="labels/val", images="images/val", true=BOX, found=BOX + " {}"):
    """Neither side has a file for an image in which it has nothing."""
    files = Files(folder, "yolo")
    for name in "ab":
        files.write(f"truth/{labels}/{name}.txt", f"1 {true}")
    for name in "abcd" if images else "":
        files.picture(f"truth/{images}/{name}.jpg")
    files.write("found/labels/a.txt", f"1 {found.format(0.9)}", f"0 {found.format(0.95)}")
    files.write("found/labels/c.txt", f"1 {found.format(0.6)}")
    return files


@pytest.mark.parametrize(
    ("labels", "images", "names", "given"),
    [
        ("labels/val", "images/val", "dataset.yaml", ""),
        ("labels/val", "images/val", "data.yaml", "data.yaml"),
        ("labels/val", "images/val", "data.yaml", "labels/val"),
        ("valid/labels", "valid/images", "data.yaml", "valid/labels"),
        ("obj_train_data", "obj_train_data", "obj.names", ""),
        ("data", "data", "obj.names", "data"),
        ("labels", "images", "classes.txt", ""),
    ],
)
def test_each_tools_layout_gives_the_same_table(tmp_path, labels, images, names, given):
    files = yolo(tmp_path, labels, images)
    files.write(f"truth/{names}", NAMES if names.endswith("yaml") else "pallet\nperson")
    files.write("truth/train.txt", f"data/{images}/a.jpg")
    files.truth = f"truth/{given}"
    assert files.rows() == ROWS


@pytest.mark.parametrize(
    ("true", "found"),
    [
        (BOX + " 3", BOX + " {} 12"),
        (POLYGON, POLYGON + " {}"),
        (BOX, POLYGON + " {} 1"),
        (POSE, POSE + " {}"),
        (BOX, POSE + " {} 2"),
    ],
    ids=["tracks", "polygons", "tracked polygons", "poses", "tracked poses"],
)
def test_other_tasks_rows_give_their_boxes(tmp_path, true, found):
    files = yolo(tmp_path, true=true, found=found)
    files.write("truth/data.yaml", NAMES)
    files.write(
        "found/labels/b.txt",
        "1 " + found.replace("0.5 ", "0.1 ").replace("0.6 ", "0.4 ").format(0.8),
    )
    assert files.rows() == ROWS


def test_an_export_without_pictures_lists_its_images_and_needs_their_size(tmp_path):
    files = yolo(tmp_path, images=None)
    files.write("truth/data.yaml", NAMES)
    assert "no such image" in files.refused()
    files.write("truth/val.txt", *(f"data/images/val/{name}.png" for name in "abcd"))
    assert "--image-size" in files.refused()
    assert files.rows("--image-size", "200x100") == ROWS


def test_an_image_may_be_named_like_a_split(tmp_path):
    files = yolo(tmp_path)
    files.write("truth/data.yaml", NAMES)
    files.write("truth/labels/val/test.txt", f"1 {BOX}")
    files.picture("truth/images/val/test.jpg")
    assert files.rows() == {**ROWS, "test": (0, "hazard")}


def test_a_photograph_is_measured_upright(tmp_path):
    files = yolo(tmp_path)
    files.write("truth/data.yaml", NAMES)
    (exif := Image.Exif())[0x0112] = 6
    files.picture("truth/images/val/a.jpg", size=(100, 200), exif=exif)
    assert files.rows() == ROWS


def test_the_detectors_own_names_come_before_the_truths(tmp_path):
    files = yolo(tmp_path)
    files.write("truth/data.yaml", NAMES)
    files.write("found/dataset.yaml", "names: [person, pallet]")
    assert files.rows() == {**ROWS, "a": (0.95, "hazard"), "c": (0, "clear")}


def test_a_stock_models_numbers_are_not_read_as_the_truths(tmp_path):
    files = yolo(tmp_path)
    files.write("truth/data.yaml", NAMES)
    files.write("found/labels/d.txt", f"56 {BOX} 0.7")
    assert "--detector-classes 0" in files.refused()
    assert files.rows("--detector-classes", 0) == {**ROWS, "a": (0.95, "hazard"), "c": (0, "clear")}


def test_a_policys_numbers_are_those_of_files_with_no_names(tmp_path):
    files = yolo(tmp_path)
    files.set_policy(classes=[1])
    assert files.rows() == ROWS


@pytest.mark.parametrize(
    ("name", "row", "words"),
    [
        ("found/labels/a.txt", f"1 {BOX}", "save_conf"),
        ("found/labels/a.txt", f"1 {POLYGON}", "save_conf"),
        ("found/labels/a.txt", "1 100 40 40 60 0.9", "no fraction"),
        ("found/labels/clip_1.txt", f"1 {BOX} 0.9", "no such image"),
        ("truth/labels/val/a.txt", f"1 {BOX} 0.9", "swapped"),
        ("truth/labels/train/e.txt", f"1 {BOX}", "would all count as missed"),
        ("truth/labels/train/a.txt", f"1 {BOX}", "name the same image"),
        ("truth/data.yaml", "names: 3", "write names as a list"),
    ],
)
def test_wrong_yolo_is_refused_with_nothing_written(tmp_path, name, row, words):
    files = yolo(tmp_path)
    files.write("truth/data.yaml", NAMES)
    files.write(name, row)
    assert words in files.refused()


def test_the_kitti_that_annotation_tools_export_becomes_a_table(tmp_path):
    files = Files(tmp_path, "kitti")
    files.write(
        "truth/default/label_2/a.txt", "static person 0.0 0 -1 80 10 120 70" + " -1" * 7 + " 1.0"
    )
    files.write("truth/label_colors.txt", "0 0 0 background")
    for name in "ab":
        files.picture(f"truth/default/image_2/{name}.png")
    files.write("found/labels/a.txt", "person 0 0 0 80 10 120 70 0 0 0 0 0 0 0 0.9")
    assert files.rows() == {"a": (0.9, "hazard"), "b": (0, "clear")}
