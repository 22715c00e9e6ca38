"""A site's connection to the server, over Flower's Fleet API.

A stock SuperNode fetches an app bundle from the server and runs it. This one never asks for the bundle, so a site runs
only the code that it installed. It also listens on no port.
"""

import contextlib
import logging
import re
import threading
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import httpx
from flwr.app import Message
from flwr.app.message import remove_content_from_message
from flwr.common.constant import HEARTBEAT_MIN_INTERVAL
from flwr.common.serde import message_to_proto
from flwr.proto import fleet_pb2
from flwr.proto.heartbeat_pb2 import SendNodeHeartbeatRequest
from flwr.proto.node_pb2 import Node
from flwr.supercore.inflatable import inflatable_protobuf_utils as wire
from flwr.supercore.inflatable.inflatable_object import get_all_nested_objects, get_object_tree
from flwr.supercore.inflatable.inflatable_utils import (
    ObjectPullError,
    ObjectPushError,
    pull_and_inflate_object_from_tree,
    push_objects,
)
from flwr.supercore.interceptors import RuntimeVersionHttpInterceptor
from flwr.supercore.task_identity import TaskIdentity
from flwr.supernode.fleet_http_client import FleetHttpClient
from flwr.supernode.node_auth_http_interceptor import NodeAuthHttpInterceptor

from eyestream.errors import EyestreamError
from eyestream_trainer.federation.keys import public_bytes, read_site_keys

logger = logging.getLogger(__name__)

_POLL_S, _RETRY_S = 0.5, 2
_REFUSED_FOR_S = 2 * HEARTBEAT_MIN_INTERVAL + 5  # until then, the server may still count a killed site as connected


class Connection:
    """Answers a server's messages, and connects again whenever it goes away."""

    def __init__(self, address: str, keys: Path, wait: float) -> None:
        key, certificate = read_site_keys(keys)
        if not re.fullmatch(r"([\w.-]+|\[[\da-fA-F:]+\]):\d{1,5}", address):
            raise EyestreamError(f"--server takes HOST:PORT, not {address}")
        guards: list[Any] = [
            RuntimeVersionHttpInterceptor(component_name="SuperNode"),
            NodeAuthHttpInterceptor(key, key.public_key()),
        ]
        self._client = FleetHttpClient.from_server_address(address, False, certificate, guards)
        self._address, self._keys, self._public_key, self._wait = address, keys, public_bytes(key), wait

    def serve(self, answer: Callable[[Message], Message], finished: Callable[[], bool]) -> None:
        """Reply to each message with `answer`, until `finished`."""
        with self._client:
            while not finished():
                try:
                    with self._online(self._activate()) as node:
                        while not finished():
                            if message := self._receive(node):
                                self._send(node, answer(message))
                        time.sleep(_RETRY_S)  # Flower drops the last reply of a site that has signed off
                except (httpx.HTTPError, ObjectPullError, ObjectPushError) as error:
                    if not finished():
                        logger.info("lost the server (%s); connecting again", type(error).__name__)

    def _activate(self) -> Node:
        request = fleet_pb2.ActivateNodeRequest(public_key=self._public_key, heartbeat_interval=HEARTBEAT_MIN_INTERVAL)
        started, refused = time.monotonic(), None
        while True:
            try:
                node = Node(node_id=self._client.ActivateNode(request).node_id)
            except httpx.HTTPStatusError as error:
                refused = refused or time.monotonic()
                if time.monotonic() - refused > min(_REFUSED_FOR_S, self._wait):
                    raise EyestreamError(
                        f"{self._address} turned this site away: it does not know the key in {self._keys}, the site is "
                        "connected already, or the two clocks differ by more than a few seconds"
                    ) from error
            except httpx.TransportError as error:
                if "CERTIFICATE_VERIFY_FAILED" in str(error):
                    raise EyestreamError(
                        f"{self._address} is not the server that {self._keys} trusts: {error}"
                    ) from error
                if time.monotonic() - started > self._wait:
                    raise EyestreamError(f"{self._address} did not answer for {self._wait:g} s: {error}") from error
            else:
                logger.info("connected to %s", self._address)
                return node
            time.sleep(_RETRY_S)

    @contextlib.contextmanager
    def _online(self, node: Node) -> Iterator[Node]:
        """Send heartbeats, also during training, and sign off at the end."""
        stopped = threading.Event()

        def beat() -> None:
            while not stopped.wait(HEARTBEAT_MIN_INTERVAL / 3):
                with contextlib.suppress(httpx.HTTPError):
                    self._client.SendNodeHeartbeat(
                        SendNodeHeartbeatRequest(node=node, heartbeat_interval=HEARTBEAT_MIN_INTERVAL)
                    )

        threading.Thread(target=beat, daemon=True).start()
        try:
            yield node
        finally:
            stopped.set()
            with contextlib.suppress(httpx.HTTPError):
                self._client.DeactivateNode(fleet_pb2.DeactivateNodeRequest(node_id=node.node_id))

    def _receive(self, node: Node) -> Message | None:
        pulled = self._client.PullMessages(fleet_pb2.PullMessagesRequest(node=node))
        if not pulled.messages_list:
            time.sleep(_POLL_S)
            return None
        run, tree = pulled.messages_list[0].metadata.run_id, pulled.message_object_trees[0]
        TaskIdentity.run_id, TaskIdentity.task_id, TaskIdentity.node_id = run, 0, node.node_id
        pull = wire.make_pull_object_fn_protobuf(self._client.PullObject, node, run)
        message = pull_and_inflate_object_from_tree(tree, pull, lambda _: None, return_type=Message)
        message.metadata.__dict__["_message_id"] = tree.object_id
        return message

    def _send(self, node: Node, reply: Message) -> None:
        reply.metadata.__dict__["_message_id"] = reply.object_id
        heading, tree = message_to_proto(remove_content_from_message(reply)), get_object_tree(reply)
        pushed = self._client.PushMessages(
            fleet_pb2.PushMessagesRequest(node=node, messages_list=[heading], message_object_trees=[tree])
        )
        push = wire.make_push_object_fn_protobuf(
            self._client.PushObject, node, reply.metadata.run_id, pushed.session_id
        )
        push_objects(get_all_nested_objects(reply), push, object_ids_to_push=set(pushed.objects_to_push))
