"""`beeids files train` and `scan`, and the watcher with a model, on harmless stand-ins."""

import json
import os
import shutil
import signal
import socket
import sys
import time
from contextlib import closing
from io import FileIO
from pathlib import Path
from random import Random

import psutil
import pytest
from click.testing import CliRunner

from beeids.cli import beeids, file_verdicts
from beeids.collect.host.files import verdicts
from beeids.daemon import examiner
from beeids.daemon.examiner import Examiner
from beeids.events.files import FileVerdict
from bench import specimens
from tests.rig.files import PICTURE, Site, deploy, write
from tests.rig.waiting import wait_for

ODD, BENIGN = (specimens.script(label, Random(9)) for label in ("odd", "benign"))


def files(*arguments):
    return CliRunner().invoke(beeids, ["files", *map(str, arguments)])


def scanned(model, *paths):
    result = files("scan", *paths, "--json", "--model", model)
    assert result.exit_code == 0, result.output
    return {row.pop("path"): row for row in map(json.loads, result.stdout.splitlines())}


def scripts(folder, names=("benign", "odd"), each=8):
    random = Random(1)
    for name, label in zip(names, specimens.CLASSES, strict=True):
        for number in range(each):
            write(folder / name / f"{number}.php", specimens.script(label, random))
    return folder


@pytest.fixture(scope="module")
def training(tmp_path_factory):
    folder = tmp_path_factory.mktemp("files")
    specimens.write_classes(known := folder / "known", 15, seed=1)
    shutil.copy(known / "odd/0.php", known / "odd/copy.php")
    write(known / "odd/lone.sh", b"echo hello")
    for label in specimens.CLASSES:
        write(known / label / "both.php", b"<?php both();")
    os.mkfifo(known / "odd/fifo")
    result = files("train", known, "--model", folder / "model")
    assert result.exit_code == 0, result.output
    return folder / "model", result


@pytest.fixture
def model(training):
    return training[0]


def test_training_prints_a_confusion_for_each_family_and_what_it_left_out(training):
    _, result = training
    lines = result.stdout.splitlines()
    for family, start in zip(["ELF", "PE", "script"], range(0, 12, 4), strict=True):
        assert lines[start].startswith(f"{family} files: 30, cross-validated")
        benign, odd = (list(map(int, line.split()[1:])) for line in lines[start + 2 : start + 4])
        assert sum(benign) == sum(odd) == 15
        assert benign[0] + odd[1] >= 26
    for text in "1: another file of its", "2: a file of another", "only odd has shell", "FIFO":
        assert text in result.stderr


def test_the_confusion_shows_that_labels_given_by_chance_are_worthless(tmp_path):
    random = Random(1)
    for number in range(60):
        write(tmp_path / f"in/{'ab'[number % 2]}/{number}.php", specimens.script("odd", random))
    result = files("train", tmp_path / "in", "--model", tmp_path / "model")
    assert float(result.stdout.split("%")[0].split()[-1]) < 75
    assert "No class of script files is harmless" in result.stderr
    assert not any(row["harmful"] for row in scanned(tmp_path / "model", tmp_path / "in").values())


def test_new_files_of_each_family_get_their_class_and_are_left_as_they_were(model, tmp_path):
    specimens.write_classes(tmp_path, 10, seed=2)
    before = {path: path.stat().st_ctime_ns for path in tmp_path.rglob("*")}
    rows = scanned(model, tmp_path)
    assert {row["type"] for row in rows.values()} == {"PHP", "PE", "ELF"}
    assert sum(row["verdict"] == Path(path).parent.name for path, row in rows.items()) >= 54
    assert all(row["harmful"] == (row["verdict"] == "odd") for row in rows.values())
    assert {path: path.stat().st_ctime_ns for path in tmp_path.rglob("*")} == before


def test_awkward_files_each_get_a_reason_and_nothing_is_run(model, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write(tmp_path / "numpy.py", b"#!/usr/bin/python3\nopen('ran', 'w')").chmod(0o755)
    write(tmp_path / "strange.php", b"<?php unheard_of();")
    os.truncate(write(tmp_path / "huge", b"\x7fELF"), 1 << 40)
    os.truncate(write(tmp_path / "long.php", ODD), 5 << 20)
    write(tmp_path / "cut.exe", specimens.pe("odd", Random(1))[:900])
    write(tmp_path / os.fsdecode(b"\xff\x1b[2J"), b"")
    os.mkfifo("fifo")
    Path("loop").symlink_to(".")
    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind("socket")
    assert {path: row["reason"] for path, row in scanned(model, ".", "/dev/zero").items()} == {
        "./numpy.py": "the model has learned no Python files",
        "./strange.php": "the model knows none of its tokens",
        "./huge": "it is larger than 32 MiB",
        "./long.php": "it is larger than 4 MiB",
        "./cut.exe": "it is a PE file that is cut short",
        "./\\xff\x1b[2J": "it is empty",
        "./fifo": "it is a FIFO",
        "./loop": "it is a symbolic link, which is not followed",
        "./socket": "it is a socket",
        "/dev/zero": "it is a device",
    }
    assert "\x1b" not in files("scan", ".", "--model", model).stdout
    assert not Path("ran").exists()


def readers():
    children = psutil.Process().children()
    return [child for child in children if "beeids.daemon.file_reader" in child.cmdline()]


def verdict_on(judge, path):
    with FileIO(path) as file:
        return judge.verdict(os.fsencode(path.name), file)


@pytest.mark.parametrize("limit", ["MOST_SECONDS = 0.1", "MOST_MEGABYTES = 40"])
def test_a_file_that_passes_a_limit_is_refused_and_the_next_is_judged(
    model, tmp_path, monkeypatch, limit
):
    lower = f"from beeids.daemon import examiner\nexaminer.{limit}"
    write(tmp_path / "python/sitecustomize.py", lower.encode())
    monkeypatch.setenv("PYTHONPATH", os.pathsep.join([str(tmp_path / "python"), *sys.path]))
    words = b"\0".join(b"word%07d" % number for number in range(1_000_000))
    with closing(Examiner(model)) as judge:
        refused = verdict_on(judge, write(tmp_path / "wordy", b"\x7fELF" + words))
        assert refused.reason.startswith("reading it takes more than")
        assert refused.reason.endswith(" s" if "SECONDS" in limit else "memory")
        assert verdict_on(judge, write(tmp_path / "a.php", ODD)).label == "odd"


def test_a_reader_that_hangs_is_ended(model, tmp_path, monkeypatch):
    path = write(tmp_path / "a.php", ODD)
    with closing(Examiner(model)) as judge:
        verdict_on(judge, path)
        (reader,) = readers()
        reader.send_signal(signal.SIGSTOP)
        monkeypatch.setattr(examiner, "PATIENCE", 0.1)
        assert verdict_on(judge, path).reason == "it was not read within 0.1 s"
        assert not readers()


def test_without_a_model_files_are_listed_with_no_verdict(tmp_path):
    config = write(tmp_path / "beeids.toml", b'state_dir = "state"')
    result = files("scan", path := write(tmp_path / "a.php", ODD), "--config", config)
    assert result.stdout == f"  {path} (no verdict: there is no model)\n"
    assert "beeids files train" in result.stderr


def test_bad_input_is_one_message_and_loses_nothing(model, tmp_path, monkeypatch):
    def refusal(*arguments):
        result = files(*arguments)
        assert (result.exit_code, type(result.exception)) == (1, SystemExit)
        return result.stderr

    few, target = scripts(tmp_path / "few", each=4), tmp_path / "model"
    assert "a folder for each" in refusal("train", few / "odd", "--model", target)
    (twin := few / "Odd").mkdir()
    assert "Merge them" in refusal("train", few, "--model", target)
    twin.rmdir()
    assert "too little" in refusal("train", few, "--model", target)
    assert "one of benign, odd" in refusal("train", few, "--model", target, "--harmless", "fine")
    assert "no model at" in refusal("scan", few, "--model", target)
    target.write_bytes(model.read_bytes().replace(b'"script"', b'"other"'))
    assert "damaged" in refusal("scan", few, "--model", target)
    notes = write(tmp_path / "notes", b"mine")
    assert "left alone" in refusal("train", scripts(tmp_path / "enough"), "--model", notes)
    assert notes.read_bytes() == b"mine"
    monkeypatch.setattr(file_verdicts, "MOST_FILES", 7)
    assert "more than 7 files" in refusal("train", few, "--model", target)
    monkeypatch.setitem(sys.modules, "pefile", None)
    assert "extra `learn`" in refusal("train", few, "--model", target)


@pytest.fixture
def site(tmp_path, model):
    with closing(Site(tmp_path)) as site:
        site.examiner = Examiner(Path(shutil.copy(model, tmp_path / "file-model")))
        yield site


def judged(site, path):
    return wait_for(lambda: site.turn() or site.verdicts.get(str(path)))


def test_a_harmful_script_is_not_hidden_by_a_deployment(site):
    site.start()
    deploy(site.www, 60)
    path = write(site.www / "part0/late.php", ODD)
    judged(site, path)
    (alert,) = (alert for alert in site.alerts() if "changes in" not in alert)
    assert alert.startswith(f"{path} (verdict: odd, ")


def test_an_uploaded_program_alerts_only_if_it_is_harmful(site):
    site.start()
    write(site.uploads / "holiday.jpg", PICTURE)
    paths = [
        write(site.uploads / f"{label}.pdf", specimens.pe(label, Random(3)))
        for label in specimens.CLASSES
    ]
    assert [judged(site, path).label for path in paths] == ["benign", "odd"]
    (alert,) = site.alerts()
    assert alert.startswith(f"{paths[1]} (verdict: odd, ")
    assert site.verdicts.keys() == set(map(str, paths))


def test_a_verdict_is_listed_until_its_file_changes_or_is_accepted(site):
    config = write(site.home / "beeids.toml", b'state_dir = "state"\nhost.folders = ["www"]')
    site.start()
    judged(site, path := write(site.www / "a.php", ODD))
    site.catch_up()
    site.stop()
    assert f"{path} (verdict: odd, " in files("changes", "--config", config).stdout
    path.write_bytes(BENIGN)
    assert json.loads(files("changes", "--json", "--config", config).stdout)["verdict"] is None
    site.verdicts.clear()
    site.start()
    assert judged(site, path).label == "benign"


def test_a_verdict_is_repeated_after_a_crash_even_if_the_file_has_gone(site):
    site.start()
    path = write(site.uploads / "a.php", ODD)
    wait_for(lambda: any(isinstance(e, FileVerdict) for e in site.watcher.poll(time.time())))
    site.close()
    path.unlink()
    site.start()
    assert judged(site, path).harmful


def test_a_stuck_reader_delays_no_news_and_its_file_is_judged_after_a_restart(site):
    site.start()
    judged(site, write(site.www / "first.php", BENIGN))
    readers()[0].send_signal(signal.SIGSTOP)
    site.wait_for_change(path := write(site.www / "second.php", ODD))
    site.wait_for_change(write(site.uploads / "third.php", ODD))
    site.stop()
    assert str(path) not in site.verdicts
    site.start()
    assert judged(site, path).harmful


def test_an_idle_reader_ends(site, monkeypatch):
    monkeypatch.setattr(verdicts, "LINGER_SECONDS", 0)
    site.start()
    judged(site, write(site.www / "a.php", BENIGN))
    assert wait_for(lambda: not readers())


def test_a_damaged_model_is_one_warning_and_files_are_still_told_of(site):
    (site.home / "file-model").write_text("{")
    site.start()
    paths = [write(site.uploads / name, ODD) for name in ("a.php", "b.php")]
    wait_for(lambda: site.turn() or any("no verdict" in notice for notice in site.notices))
    warning, alert = sorted(site.alerts(), reverse=True)
    assert warning.startswith("New files get no verdict.")
    assert alert.startswith(f"{paths[0]}, {paths[1]}: 2 new scripts")


def test_the_daemon_takes_up_each_new_model_stays_small_and_bans_nobody(rig, model, tmp_path):
    uploads = write(tmp_path / "www/uploads/old.jpg", PICTURE).parent
    rig.configure('host.folders = ["www"]')
    assert rig.run("files", "accept").returncode == 0
    rig.start()
    write(uploads / "a.php", ODD)
    rig.syslog.wait("a.php: 1 new script in an upload folder")
    shutil.copy(model, rig.state / "file-model")
    write(uploads / "b.php", ODD)
    rig.syslog.wait("b.php (verdict: odd")
    renamed = scripts(tmp_path / "renamed", ["ours", "theirs"])
    assert files("train", renamed, "--harmless", "ours", "--config", rig.config).exit_code == 0
    write(uploads / "c.php", ODD)
    rig.syslog.wait("c.php (verdict: theirs")
    daemon = psutil.Process(rig.process.pid)
    assert daemon.memory_info().rss < 80e6
    for process in daemon, *daemon.children():
        assert not any("sklearn" in mapping.path for mapping in process.memory_maps())
    assert rig.bans() == {}
