"""The codes beside the notes of an answer, which programs go by."""

import re

from support.recording import Recording, column


def test_each_note_has_its_code_and_subject(build, tmp_path, start_daemon):
    recording = Recording([column("faults"), column("memory.current", "cgroup_file", scope="cgroup", gauge=True)])
    cpu, = recording.add_cpus(["faults"], sockets=1, cores=1, threads=1)
    web = recording.add("cgroup", "/web")
    recording.tick({cpu: {"faults": 9}, web: {"faults": 7, "memory.current": 4096}})
    recording.write(build, tmp_path / "pmud.db")
    daemon = start_daemon(db=tmp_path / "pmud.db")

    def codes(**select):
        reply = daemon.call("Query", session="made-up", select=select)["parameters"]
        assert len(reply.get("note_codes", [])) == len(reply["notes"])
        return reply.get("note_codes")

    assert codes() is None
    assert codes(events=["faults,memory.current"]) == [{"code": "no_value", "subject": "memory.current"}]
    assert codes(cgroups=["/web", "/db*"]) == [{"code": "no_match", "subject": "/db*"}]
    assert codes(since=recording.at(60)) == [{"code": "no_rows"}]
    assert "has no value" in daemon.run("query", "made-up", "-e", "faults,memory.current").stderr


def test_the_interface_lists_every_code(source):
    names = re.findall(r'\[NOTE_\w+\] = "(\w+)"', (source / "proto/note.c").read_text())
    listed = re.findall(r"^#   (\w+)  ", (source / "proto/io.pmud.varlink").read_text(), re.MULTILINE)
    assert ["other", *listed] == names
