"""Flower's SuperLink, run in this process, with only the sites' half of it open to the network.

Left to itself it serves its Control API on the same port without authentication, and anyone who could connect could
register a site or start a run.
"""

import contextlib
import socket
import threading
import time
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import uvicorn
from flwr.app import Message, RecordDict
from flwr.app.message import remove_content_from_message
from flwr.common.constant import HEARTBEAT_MIN_INTERVAL, NOOP_ACCOUNT_NAME, NOOP_FLWR_AID, SUPERLINK_NODE_ID
from flwr.supercore.constant import NOOP_FEDERATION_ID, TaskType
from flwr.supercore.inflatable.inflatable_object import get_all_nested_objects, get_object_tree, iterate_object_tree
from flwr.supercore.inflatable.inflatable_utils import inflate_object_from_contents
from flwr.supercore.task_identity import TaskIdentity
from flwr.superlink.main import create_app
from starlette.responses import Response
from starlette.types import Receive, Scope, Send

from eyestream.errors import EyestreamError
from eyestream_trainer.federation.keys import CERTIFICATE, SERVER_KEY, check_folder

_POLL_S = 0.1
_LARGEST_REQUEST = 32 * 2**20  # bytes; Flower sends arrays in pieces of 5 MB


class Link:
    """Sends messages to the sites that have keys, and gathers their replies."""

    def __init__(self, state: Any, keys: Mapping[str, bytes]) -> None:
        self.state, self.sites = state, list(keys)
        owner = (NOOP_FLWR_AID, NOOP_ACCOUNT_NAME)
        self._nodes = {name: state.create_node(*owner, key, HEARTBEAT_MIN_INTERVAL) for name, key in keys.items()}
        self.run = state.create_run("", "", "", {}, NOOP_FEDERATION_ID, None, NOOP_FLWR_AID, TaskType.SERVER_APP)
        self._task = state.get_run_info(run_ids=[self.run])[0].primary_task_id
        state.claim_task(self._task)
        state.activate_task(self._task)
        TaskIdentity.run_id, TaskIdentity.task_id, TaskIdentity.node_id = self.run, self._task, SUPERLINK_NODE_ID

    def online(self) -> list[str]:
        """Return the sites that are connected. A killed one is missed within 20 s."""
        nodes = self.state.get_nodes(self.run)
        return [name for name, node in self._nodes.items() if node in nodes]

    def ask(self, kind: str, contents: Mapping[str, RecordDict], timeout: float) -> dict[str, RecordDict | str]:
        """Send each site its content, and return its reply, or why there is none."""
        sent = {self._send(Message(c, self._nodes[name], kind, ttl=timeout + 60)): name for name, c in contents.items()}
        replies: dict[str, RecordDict | str] = dict.fromkeys(contents, f"it did not answer within {timeout:g} s")
        waiting, arriving, deadline = set(sent), dict[str, Message](), time.monotonic() + timeout
        while waiting and time.monotonic() < deadline:
            time.sleep(_POLL_S)
            arriving |= {
                r.metadata.reply_to_message_id: r for r in self.state.get_message_res(waiting - set(arriving), self.run)
            }
            for question in list(waiting):
                reply = self._whole(arriving[question]) if question in arriving else None
                if reply is not None or sent[question] not in self.online():
                    replies[sent[question]] = "it dropped out" if reply is None else reply
                    waiting.remove(question)
        self.state.delete_messages(set(sent))
        for message_id in [*sent, *(reply.metadata.message_id for reply in arriving.values())]:
            self.state.object_store.delete(message_id)
        return replies

    def keep_alive(self, stopped: threading.Event) -> None:
        """Tell Flower that the run goes on, until `stopped`."""
        while not stopped.wait(HEARTBEAT_MIN_INTERVAL):
            self.state.acknowledge_task_heartbeat(self._task)

    def _send(self, message: Message) -> str:
        message.metadata.__dict__["_message_id"] = message.object_id
        session, parts = self.state.start_session(self.run), get_all_nested_objects(message)
        _, missing = self.state.store_message_and_object_tree(
            remove_content_from_message(message), get_object_tree(message), session
        )
        for part in missing:
            self.state.store_object(self.run, session, part, parts[part].deflate())
        return message.object_id

    def _whole(self, reply: Message) -> RecordDict | str | None:
        """Return a reply's content once all of it has come."""
        if reply.has_error():
            return "it dropped out or failed"
        store, root = self.state.object_store, reply.metadata.message_id
        try:
            parts = {
                tree.object_id: store.get(tree.object_id) for tree in iterate_object_tree(store.get_object_tree(root))
            }
            return inflate_object_from_contents(root, parts).content if all(parts.values()) else None  # type: ignore[attr-defined]
        except Exception:  # whatever a site sends, the round goes on
            return "its reply could not be read"


@contextlib.contextmanager
def open_link(keys: Path, host: str, port: int) -> Iterator[tuple[Link, int]]:
    """Listen with TLS, and yield the link and its port."""
    check_folder(keys, SERVER_KEY)
    if not (public := {path.stem: path.read_bytes().replace(b"\r", b"") for path in sorted(keys.glob("*.pub"))}):
        raise EyestreamError(f"{keys}: it holds no site's public key; add sites with `eyestream federate keys`")
    superlink = create_app()
    superlink.state.enable_supernode_auth = True
    link, stopped = Link(superlink.state.linkstate_factory.state(), public), threading.Event()

    async def fleet_only(scope: Scope, receive: Receive, send: Send) -> None:
        length = dict(scope["headers"]).get(b"content-length", b"")
        allowed = scope["path"].startswith("/v1/fleet/") and length.isdigit() and int(length) <= _LARGEST_REQUEST
        await (superlink if allowed else Response(status_code=404))(scope, receive, send)

    tls: dict[str, Any] = {"ssl_certfile": keys / CERTIFICATE, "ssl_keyfile": keys / SERVER_KEY}
    server = uvicorn.Server(
        uvicorn.Config(fleet_only, lifespan="off", ws="none", log_level="critical", timeout_graceful_shutdown=2, **tls)
    )
    server.config.load()
    with socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET) as listener:
        threads = [
            threading.Thread(target=server.run, args=([listener],)),
            threading.Thread(target=link.keep_alive, args=(stopped,)),
        ]
        port = listener.getsockname()[1]
        for thread in threads:
            thread.start()
        try:
            yield link, port
        finally:
            server.should_exit = True
            stopped.set()
            for thread in threads:
                thread.join()
