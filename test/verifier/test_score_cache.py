from pathlib import Path

from decision_node.verifier.score_cache import ScoredImage, ScoreFile

SAMPLE = Path(__file__).parents[1] / "samples" / "verifier_scores_1.jsonl"
IMAGES = [ScoredImage(index, index, 0.5, 9) for index in range(3)]


def test_format_1_opens():
    seen, failed = ScoreFile(SAMPLE).read()
    assert (seen.score, seen.latency_ns, seen.objects) == (0.8, 41_000_000, [[0.8, 4, 2, 12, 22]])
    assert "0x0" in failed.failure


def test_a_file_cut_at_any_byte_is_incomplete_and_resumes_to_the_same_content(tmp_path):
    file = ScoreFile(tmp_path / "scores.jsonl")
    file.fill(lambda done: IMAGES[done:], afresh=False)
    whole = file.path.read_bytes()
    for size in range(len(whole)):
        file.path.write_bytes(whole[:size] + b"\0" * (size % 2))
        assert file.read() is None
        file.fill(lambda done: IMAGES[done:], afresh=False)
        assert file.path.read_bytes() == whole
    assert file.read() == IMAGES
