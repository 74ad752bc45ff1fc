"""The addresses at which a command joins a cluster, and at which its workers meet. No Ray is started."""

import os
import socket

import pytest

import ical_ray


@pytest.mark.parametrize("address", ["ray://127.0.0.1:10001", "http://127.0.0.1:8265"])
def test_an_address_that_is_not_the_heads_own_is_refused_and_leaves_no_run(tickets, tmp_path, monkeypatch, address):
    monkeypatch.setenv("RAY_ADDRESS", address)
    with pytest.raises(ical_ray.JobError, match=f"RAY_ADDRESS={address}, .* `ray job submit .* RAY_ADDRESS=HEAD:6379"):
        ical_ray.train(tickets, {"storage": tmp_path, "name": "refused"})
    assert not (tmp_path / "refused").exists()


def test_gloo_is_bound_to_the_nodes_interface_unless_the_user_names_one(monkeypatch):
    from ical_ray.backends.ray.process_group import LOOPBACK_INDEX, bind_gloo_to

    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "theirs")
    bind_gloo_to("127.0.0.1")
    assert os.environ.pop("GLOO_SOCKET_IFNAME") == "theirs"

    bind_gloo_to("192.0.2.99")  # which no interface has
    assert "GLOO_SOCKET_IFNAME" not in os.environ

    bind_gloo_to("127.0.0.1")
    assert os.environ["GLOO_SOCKET_IFNAME"] == socket.if_indextoname(LOOPBACK_INDEX)
