"""The child process that serves a GGUF file on loopback. It ends when its parent does."""

import os
import sys
import tempfile

import psutil
import xllamacpp

from sspe.adapters.models.waves import CONTEXT_TOKENS, SLOTS


def serve(model: str, key: str) -> None:
    params = xllamacpp.CommonParams()
    params.model.path = model
    params.hostnames = ["127.0.0.1"]
    params.port = 0
    params.api_keys = [key]
    params.n_ctx = CONTEXT_TOKENS
    params.n_parallel = SLOTS
    params.kv_unified = True  # one long prompt may take the whole context
    params.cache_ram_mib = 0  # its cache serves one slot at a time, so Waves saves prompts itself
    params.cache_idle_slots = False
    # Mapped weights would count twice, as llama.cpp repacks them.
    params.load_mode = xllamacpp.llama_load_mode.LLAMA_LOAD_MODE_NONE
    params.use_jinja = True
    params.warmup = False
    params.ui = False
    params.verbosity = 1
    allowed = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    threads = min(allowed or 1, max(2, psutil.cpu_count(logical=False) or 1))
    params.cpuparams.n_threads = params.cpuparams_batch.n_threads = threads
    with tempfile.TemporaryDirectory(prefix="sspe-", ignore_cleanup_errors=True) as saved_prompts:
        params.slot_save_path = saved_prompts + os.sep
        server = xllamacpp.Server(params)
        print(server.listening_address, flush=True)
        sys.stdin.read()
    os._exit(0)  # the server's own shutdown waits for a reply in progress


if __name__ == "__main__":
    serve(sys.argv[1], sys.stdin.readline().strip())
