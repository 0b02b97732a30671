from importlib.util import find_spec

import pytest

from decision_node.models.images import decode_compressed
from decision_node.models.model_file import load_model
from decision_node.models.session import Session
from test.support.cli import refusal, run


def test_a_folder_that_does_not_exist_is_refused_before_any_download(tmp_path):
    assert "there is no folder" in refusal("export-detr", "-o", tmp_path / "absent" / "detr.onnx")


@pytest.mark.skipif(find_spec("torch") is not None, reason="torch is installed")
def test_without_torch_it_names_the_extra(tmp_path):
    assert ".[export]" in refusal("export-detr", "-o", tmp_path / "detr.onnx")
    assert not list(tmp_path.iterdir())


@pytest.mark.skipif(find_spec("torch") is None, reason='needs torch: pip install ".[export]"')
@pytest.mark.timeout(600)
def test_what_it_prints_describes_a_model_that_tells_a_person_from_a_bear(tmp_path, real_data):
    result = run("export-detr", "-o", tmp_path / "detr.onnx")
    (tmp_path / "detr.yaml").write_text(result.out)
    session = Session(load_model(tmp_path / "detr.yaml"))
    skier, bear = (
        session.score(decode_compressed((real_data / "coco" / f"{number:012}.jpg").read_bytes()))
        for number in (785, 285)
    )
    assert skier > 0.9 and bear < 0.1
