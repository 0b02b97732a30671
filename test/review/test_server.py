import http.client
import json
from contextlib import closing

import pytest

from test.support.reviews import open_session, serving, write_walk


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return write_walk(tmp_path_factory.mktemp("rollouts")).parent


@pytest.fixture(scope="module")
def server(folder):
    with serving(open_session(folder, cache=False)) as server:
        yield server


def ask(server, path, body=None, **headers):
    own = f"127.0.0.1:{server.server_port}"
    headers = {"Host": own, "Origin": f"http://{own}"} | headers
    if isinstance(body, dict):
        body = json.dumps({"sitting": server.api.session_id} | body)
    with closing(http.client.HTTPConnection("127.0.0.1", server.server_port, 10)) as connection:
        method = "GET" if body is None else "POST"
        connection.request(method, path, body, {k: v for k, v in headers.items() if v})
        response = connection.getresponse()
        return response.status, response.read()


ANSWER = {"case": 0, "label": "clear"}


def test_it_listens_on_loopback_only(server):
    assert server.server_address[0] == "127.0.0.1"


@pytest.mark.parametrize(
    "headers",
    [
        {"Origin": "http://other.invalid"},
        {"Origin": "http://127.0.0.1:1"},
        {"Origin": "null"},
        {"Origin": None},
        {"Host": "other.invalid", "Origin": "http://other.invalid"},
        {"Host": "localhost.other.invalid", "Origin": "http://localhost.other.invalid"},
    ],
)
def test_another_page_can_neither_write_nor_read(server, folder, headers):
    assert ask(server, "/api/answer", ANSWER, **headers)[0] == 403
    assert ask(server, "/api/overview", {}, **headers)[0] == 403
    assert not list(folder.glob("*.csv"))


def test_the_page_is_served_under_its_own_names_only(server):
    assert ask(server, "/", Host="localhost:9000")[0] == 200
    assert ask(server, "/", Host="other.invalid")[0] == 403


def test_no_path_leads_to_a_file(server, folder):
    (folder / "private.txt").write_text("private")
    for path in ("/private.txt", f"{folder}/private.txt", "/../review.py", "/api/overview"):
        assert ask(server, path)[0] == 404


@pytest.mark.parametrize(
    "body",
    [
        "not JSON",
        "[]",
        "[" * 5000,
        ANSWER | {"sitting": "an earlier one"},
        *(ANSWER | {"case": case} for case in (-1, 99, "0", None, 0.0)),
        *(ANSWER | {"label": label} for label in ("maybe", [], None)),
        *(
            ANSWER | {"label": "hazard", "hazards": hazards}
            for hazards in ("all", [1], [[33]], [[34, 33]], [[0, 99]], [[33, float("nan")]])
        ),
    ],
    ids=lambda body: str(body)[-40:],
)
def test_a_bad_request_is_explained_and_writes_nothing(server, folder, body):
    status, content = ask(server, "/api/answer", body)
    assert status == 400 and json.loads(content)["error"]
    assert not list(folder.glob("*.csv"))


@pytest.mark.parametrize(("time_s", "score"), [(32.9, 0.1), (33.0, 0.9), (34.93, 0.9), (35, 0.1)])
def test_a_camera_view_has_the_boxes_of_its_own_moment(server, time_s, score):
    view = json.loads(ask(server, "/api/sight", {"case": 0, "time": time_s})[1])
    assert view["picture"]["size"] == [640, 480]
    assert view["boxes"] == [
        {"box": [270, 140, 370, 340], "score": score, "name": "person", "counts": True}
    ]
