"""The daemon watches a real web root behind a real nginx, and blocks in a network namespace."""

import json
import tarfile
import threading
from contextlib import closing
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import pytest

from tests.rig.network import SCANNER, VISITOR
from tests.rig.waiting import program, wait_for
from tests.rig.web import NGINX, connection, get

LOCATIONS = """
    root {root};
    location = /upload {{ proxy_pass http://127.0.0.1:8081; }}
"""
STAND_IN = b"<?php echo 'hello';"


def uploader(root):
    class Careless(BaseHTTPRequestHandler):
        """Saves whatever it is sent, under the name that it is told."""

        def do_POST(self):
            body = self.rfile.read(int(self.headers["Content-Length"]))
            (root / "uploads" / Path(self.path.partition("name=")[2]).name).write_bytes(body)
            self.send_response(200)
            self.end_headers()

        def log_message(self, *_):
            pass

    return Careless


@pytest.fixture
def root(armed, host, outside, tmp_path):
    root = tmp_path / "html"
    (root / "uploads").mkdir(parents=True)
    (root / "index.html").write_text("home")
    application = HTTPServer(None, uploader(root), bind_and_activate=False)
    application.socket.close()
    application.socket = host.listen("127.0.0.1", 8081)
    threading.Thread(target=application.serve_forever, args=[0.05], daemon=True).start()
    settings = NGINX.format(folder=tmp_path, locations=LOCATIONS.format(root=root))
    (tmp_path / "nginx.conf").write_text(settings)
    host.start(program("nginx"), "-e", "stderr", "-c", tmp_path / "nginx.conf")
    wait_for((tmp_path / "nginx.pid").exists)
    armed.configure('host.folders = ["html"]')
    armed.start()
    with closing(application.socket):
        yield root
        application.shutdown()


def upload(outside, source, name):
    with connection(outside, source) as http:
        http.request("POST", f"/upload?name={name}", STAND_IN if "php" in name else b"picture")
        assert http.getresponse().status == 200


def fetch(outside, source, path):
    with connection(outside, source) as http:
        assert get(http, path) == 200


def test_a_planted_script_bans_its_caller_and_not_whoever_posted_beside_it(
    armed, root, host, outside, tmp_path
):
    upload(outside, VISITOR, "holiday.jpg")
    upload(outside, SCANNER, "note.php")
    fetch(outside, VISITOR, "/uploads/holiday.jpg")
    fetch(outside, SCANNER, "/uploads/note.php")
    armed.syslog.wait(f"action=ban source={SCANNER}")
    assert host.banned().keys() == {SCANNER}
    assert not outside.reaches(SCANNER, 80)
    assert outside.reaches(VISITOR, 80)
    assert (root / "uploads/note.php").read_bytes() == STAND_IN

    assert armed.run("report", "--output", tmp_path / "report.html").returncode == 0
    for text in armed.run("explain", SCANNER).stdout, (tmp_path / "report.html").read_text():
        steps = ["POST /upload", f"new script {root}/uploads/note.php", "GET /uploads/note.php"]
        assert sorted(steps, key=text[text.index(steps[0]) :].index) == steps


def test_a_new_script_that_nobody_calls_is_an_alert_that_names_who_posted(armed, root, outside):
    upload(outside, SCANNER, "note.php")
    alert = armed.syslog.wait("note.php")
    assert "action=notice" in alert
    assert f"from {SCANNER} (POST /upload -> 200)" in alert
    assert armed.bans() == {}


def test_a_deployment_and_a_backup_are_one_alert_and_no_ban(armed, root, outside, tmp_path):
    before = len(armed.syslog.having("action=notice"))
    upload(outside, VISITOR, "holiday.jpg")
    for number in range(2000):
        (root / f"page{number}.php").write_bytes(STAND_IN)
    fetch(outside, VISITOR, "/page7.php")
    with tarfile.open(tmp_path / "backup.tar", "w") as backup:
        backup.add(root)
    assert "2,000" in armed.syslog.wait("action=notice", before + 1)
    assert json.loads(armed.run("status", "--json").stdout)["alarms"] == 0
    assert len(armed.syslog.having("action=notice")) == before + 1
    assert armed.bans() == {}
