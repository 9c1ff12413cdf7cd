"""A vLLM plugin that keeps PyTorch's rendezvous store on loopback. It acts only when `recipes/serve.sh` asks for it.

Every vLLM engine starts such a store, which asks for no key. PyTorch binds it to all interfaces, whatever its address.
"""

import os
import socket
from importlib import import_module
from typing import Any


def keep_rendezvous_on_loopback() -> None:
    if os.environ.get("VERL_COMPOSE_LOOPBACK") != "1":
        return
    rendezvous: Any = import_module("torch.distributed.rendezvous")
    make_store = rendezvous.TCPStore

    def make_local_store(*args: Any, **options: Any) -> Any:
        if options.get("is_master") and options.get("host_name") == "127.0.0.1" and "master_listen_fd" not in options:
            options["master_listen_fd"] = socket.create_server(("127.0.0.1", options["port"])).detach()
        return make_store(*args, **options)

    rendezvous.TCPStore = make_local_store
