import email.utils
import json
import socket
import time

import pytest

from decision_node.core.policy import Opinion
from decision_node.errors import InputError
from decision_node.judge import chat
from decision_node.judge.chat import KEY_VARIABLE, ChatServer, NoAnswer, request_body
from test.support.chat import chat_server, completion

BODY = request_body("small", "Is it clear?", b"picture")
CLEAR = completion('{"answer": "clear"}')


@pytest.fixture(autouse=True)
def short_waits(monkeypatch):
    monkeypatch.setattr(chat, "FIRST_WAIT_S", 0.001)
    monkeypatch.delenv(KEY_VARIABLE, raising=False)


def ask(url, timeout_s=20, retries=2):
    return ChatServer(url, "small", timeout_s, retries).ask(BODY)


def in_turn(*replies):
    left = list(replies)
    return lambda request: left.pop(0)


@pytest.mark.parametrize("ending", ["", "/", "/v1", "/v1/", "/v1/chat/completions"])
def test_the_request_has_the_form_that_all_three_servers_read(ending):
    with chat_server(in_turn(CLEAR)) as server:
        assert ask(server.url.removesuffix("/v1") + ending) is Opinion.CLEAR
    [(path, headers)], [request] = server.heads, server.requests
    assert (path, headers["Authorization"]) == ("/v1/chat/completions", None)
    assert request["response_format"]["type"] == "json_schema"
    wrapper = request["response_format"]["json_schema"]
    assert wrapper["name"] and wrapper["schema"]["required"] == ["answer"]
    assert wrapper["schema"]["properties"]["answer"]["enum"] == ["hazard", "clear", "unsure"]


@pytest.mark.parametrize(
    "reply",
    [
        *map(completion, ("clear", "It is not clear.", '"clear"', '{"answer": "all clear"}', None)),
        completion('{"answer": ["clear"]}'),
        completion('[["answer", "clear"]]'),
        completion('{"answer": "hazard", "answer": "clear"}'),
        completion('{"answer": "clear", "but": "a person"}'),
        completion('{"answer": "clear"}', "length"),
        completion("[" * 100_000),
        *((200, {}, body) for body in ("", "<html>clear", '{"choices": []}', '{"choices": [1]}')),
        (400, {}, '{"error": {"message": "too many tokens"}}'),
    ],
)
def test_a_malformed_reply_is_no_answer_and_is_not_asked_for_again(reply):
    with chat_server(in_turn(reply)) as server, pytest.raises(NoAnswer) as raised:
        ask(server.url)
    assert len(server.requests) == 1 and not raised.value.server_failed


@pytest.mark.parametrize("fault", [None, *((code, {}, "") for code in (429, 500, 502, 503))])
def test_a_busy_server_is_asked_again_but_not_for_ever(fault):
    with chat_server(in_turn(fault, fault, CLEAR, fault, fault, fault)) as server:
        assert ask(server.url) is Opinion.CLEAR
        with pytest.raises(NoAnswer):
            ask(server.url)
    assert len(server.requests) == 6


def test_retry_after_is_waited_for_unless_it_is_long():
    tomorrow = email.utils.formatdate(time.time() + 86400, usegmt=True)
    soon, late = ((429, {"Retry-After": after}, "") for after in ("0.1", tomorrow))
    with chat_server(in_turn(soon, CLEAR, late)) as server:
        started_s = time.monotonic()
        assert ask(server.url) is Opinion.CLEAR and time.monotonic() - started_s >= 0.1
        with pytest.raises(NoAnswer, match="HTTP 429"):
            ask(server.url)


def test_a_reply_that_trickles_in_times_out():
    def trickle():
        while not server.ended.wait(0.01):
            yield " "

    with chat_server(lambda _: (200, {}, trickle())) as server, pytest.raises(NoAnswer) as raised:
        ask(server.url, timeout_s=0.2)
    assert "no reply in 0.2 s" in str(raised.value) and len(server.requests) <= 1


def test_a_server_that_never_replies_times_out():
    with chat_server(lambda _: server.ended.wait(20) and None) as server, pytest.raises(NoAnswer):
        ask(server.url, timeout_s=0.1)


def test_a_server_that_is_not_running_is_refused_at_once():
    with socket.socket() as unused, pytest.raises(InputError, match="start the server"):
        unused.bind(("127.0.0.1", 0))
        ask(f"http://127.0.0.1:{unused.getsockname()[1]}")


def test_neither_a_redirect_nor_a_proxy_gets_the_picture(monkeypatch):
    with chat_server() as other, chat_server(in_turn((307, {"Location": other.url}, ""))) as server:
        for name in ("http_proxy", "HTTP_PROXY", "ALL_PROXY"):
            monkeypatch.setenv(name, other.url.removesuffix("/v1"))
        monkeypatch.setenv("no_proxy", "")
        with pytest.raises(InputError, match="follow no redirect"):
            ask(server.url)
    assert (len(server.requests), len(other.requests)) == (1, 0)


def test_the_key_comes_from_its_own_variable_and_is_never_printed(monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "for-another-service")
    refused = 401, {}, json.dumps({"error": "open-sesame is wrong"})
    with chat_server(in_turn(CLEAR, refused)) as server:
        ask(server.url)
        monkeypatch.setenv(KEY_VARIABLE, "open-sesame\n")
        with pytest.raises(InputError, match=f"KEY is wrong.*{KEY_VARIABLE}"):
            ask(server.url)
    assert [headers["Authorization"] for _, headers in server.heads] == [None, "Bearer open-sesame"]


@pytest.mark.parametrize(
    "url", ["localhost:11434", "ftp://localhost", "http://", "http://localhost:port", "http://a b"]
)
def test_an_address_that_is_none_is_refused(url):
    with pytest.raises(InputError, match="http://HOST:PORT/v1"):
        ChatServer(url, "small", 1, 0)


@pytest.mark.parametrize("url", ["http://me:sesame@localhost", "http://localhost/v1?key=sesame"])
def test_a_key_in_the_address_is_refused_and_not_repeated(url):
    with pytest.raises(InputError, match=KEY_VARIABLE) as raised:
        ChatServer(url, "small", 1, 0)
    assert "sesame" not in str(raised.value)


def test_only_a_local_model_on_loopback_needs_no_notice():
    def notice(url, model="small"):  # It connects to nothing.
        return ChatServer(url, model, 1, 0).notice

    assert not any(map(notice, ("http://localhost:1", "http://127.0.0.1", "http://[::1]:8")))
    assert notice("http://localhost.example").endswith("for localhost.example, unencrypted")
    assert notice("https://gpu.example:8").endswith("leave this machine for gpu.example:8")
    assert "leave this machine" in notice("http://localhost", "large:235b-cloud")
