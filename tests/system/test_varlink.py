"""The socket, as programs other than pmuctl see it."""

import ctypes
import json
import os
import socket

import pytest

from support.daemon import all_replies, read_reply
from support.folders import CACHE
from support.interface import Interface, every_call

PEERS = CACHE / "pmud-peers"


class SystemdClient:
    """sd-varlink, through ctypes."""

    def __init__(self, path):
        library = PEERS / "lib/libsystemd.so.0"
        if not library.exists():
            pytest.skip("systemd's varlink client is not installed; scripts/install-peers fetches it")
        self.sd = ctypes.CDLL(str(library))
        self.link = ctypes.c_void_p()
        assert self.sd.sd_varlink_connect_address(ctypes.byref(self.link), bytes(path)) == 0

    def call(self, method, function="sd_varlink_call", **parameters):
        request, reply, error, text = ctypes.c_void_p(), ctypes.c_void_p(), ctypes.c_char_p(), ctypes.c_char_p()
        assert self.sd.sd_json_parse(json.dumps(parameters).encode(), 0, ctypes.byref(request), None, None) == 0
        assert getattr(self.sd, function)(self.link, method.encode(), request, ctypes.byref(reply),
                                          ctypes.byref(error)) >= 0
        assert self.sd.sd_json_variant_format(reply, 0, ctypes.byref(text)) >= 0
        return error.value and error.value.decode(), json.loads(text.value)

    def parses(self, description):
        line, column, parsed = ctypes.c_uint(), ctypes.c_uint(), ctypes.c_void_p()
        result = self.sd.sd_varlink_idl_parse(description.encode(), ctypes.byref(line), ctypes.byref(column),
                                              ctypes.byref(parsed))
        assert result == 0, f"{os.strerror(-result)} at line {line.value}, column {column.value}"
        return True


def test_systemds_client_introspects_and_calls(daemon, source):
    client = SystemdClient(daemon.socket)
    error, info = client.call("org.varlink.service.GetInfo")
    assert (error, info["interfaces"]) == (None, ["io.pmud", "org.varlink.service"])
    for name in info["interfaces"]:
        _, reply = client.call("org.varlink.service.GetInterfaceDescription", interface=name)
        assert reply["description"] == (source / f"proto/{name}.varlink").read_text()
        assert client.parses(reply["description"])

    error, reply = client.call("io.pmud.Start", name="theirs", spec={"events": ["cpu-clock"], "duration_ns": 10**7})
    assert (error, reply["session"]["name"]) == (None, "theirs")
    daemon.wait_stopped("theirs")
    error, replies = client.call("io.pmud.Query", "sd_varlink_collect", session="theirs")
    assert error is None and "cpu-clock" in json.dumps(replies)
    error, reply = client.call("io.pmud.Stop", session="thiers")
    assert error == "io.pmud.UnknownName" and "'theirs'" in reply["message"]


def test_every_method_answers_as_declared(daemon, source, start_workload, cleanup):
    interface = Interface(source / "proto/io.pmud.varlink")
    calls = every_call(start_workload().pid)
    connection = cleanup.enter_context(daemon.connect())
    for method, parameters in calls:
        declared_in, declared_out = interface.methods[method]
        interface.check(parameters, declared_in, method)
        for reply in all_replies(connection, method, parameters):
            assert "error" not in reply, reply
            interface.check(reply["parameters"], declared_out, method)
    assert {method for method, _ in calls} == interface.methods.keys()


def test_unknown_methods_and_interfaces_get_the_standard_errors(daemon):
    assert daemon.call("Nothing") == {
        "error": "org.varlink.service.MethodNotFound", "parameters": {"method": "io.pmud.Nothing"}}
    assert daemon.call("com.example.Ping") == {
        "error": "org.varlink.service.InterfaceNotFound", "parameters": {"interface": "com.example"}}


def invalid(parameter):
    return {"error": "org.varlink.service.InvalidParameter", "parameters": {"parameter": parameter}}


@pytest.mark.parametrize("parameters, culprit", [
    ({"name": 1}, "name"), ({"nmae": "x"}, "nmae"), ({"": 1}, ""), ({"\u00e9" * 5000: 1}, "\u00e9" * 5000),
    ({"spec": {"interval_ns": 1.5}}, "spec.interval_ns"), ({"spec": {"interval": 1}}, "spec.interval"),
    ({"spec": {"cgroups": ["/", None]}}, "spec.cgroups[1]")], ids=lambda value: ascii(value)[:30])
def test_an_invalid_parameter_starts_nothing(daemon, parameters, culprit):
    assert daemon.call("Start", **parameters) == invalid(culprit)
    assert daemon.call("List")["parameters"]["sessions"] == []


def test_every_method_names_its_invalid_parameter(start_daemon, source, cleanup):
    connection = cleanup.enter_context(start_daemon().connect())
    tried = 0
    for path in source.glob("proto/*.varlink"):
        interface = Interface(path)
        for method, (declared, _) in interface.methods.items():
            for culprit, parameters in interface.mistakes(declared):
                if culprit:
                    replies = all_replies(connection, f"{path.stem}.{method}", parameters)
                    assert replies == [invalid(culprit.removeprefix("."))], (method, parameters)
                    tried += 1
    assert tried > 400


def test_add_profile_takes_every_member_that_is_declared(daemon, source):
    interface = Interface(source / "proto/io.pmud.varlink")
    calls = dict(every_call(os.getpid()))
    calls["AddProfile"]["frames"] = [interface.example("ProfileFrame")]
    calls["AddProfile"]["threads"] = [interface.example("ProfileThread")]
    for method in ("Start", "AddProfile"):
        assert "error" not in daemon.call(method, **calls[method])


def test_calls_may_be_sent_ahead_and_oneway_gets_no_reply(daemon):
    with daemon.connect() as connection:
        connection.sendall(b'{"method":"io.pmud.Start","oneway":true,"parameters":{"name":"quiet","spec":null}}\0'
                           b'{"method":"io.pmud.List"}\0')
        connection.shutdown(socket.SHUT_WR)
        assert [entry["name"] for entry in read_reply(connection)["parameters"]["sessions"]] == ["quiet"]
