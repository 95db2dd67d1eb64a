"""The child process that serves a GGUF file on loopback. It ends when its parent does."""

import os
import sys

import psutil
import xllamacpp

CONTEXT_TOKENS = 8192
PROMPT_CACHE_MIB = (
    512  # holds the parent, the candidate and the writer's prompts; unbounded it grows
)


def serve(model: str, key: str) -> None:
    params = xllamacpp.CommonParams()
    params.model.path = model
    params.hostnames = ["127.0.0.1"]
    params.port = 0
    params.api_keys = [key]
    params.n_ctx = CONTEXT_TOKENS
    params.n_parallel = 1  # slots do not share a prefix, and reading the skill is most of the work
    params.cache_ram_mib = PROMPT_CACHE_MIB
    params.load_mode = (
        xllamacpp.llama_load_mode.LLAMA_LOAD_MODE_NONE
    )  # mapped, repacked weights count twice
    params.use_jinja = True
    params.warmup = False
    params.ui = False
    params.verbosity = 1
    allowed = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    threads = min(allowed or 1, max(2, psutil.cpu_count(logical=False) or 1))
    params.cpuparams.n_threads = params.cpuparams_batch.n_threads = threads
    server = xllamacpp.Server(params)
    print(server.listening_address, flush=True)
    sys.stdin.read()
    os._exit(0)  # the server's own shutdown waits for a reply in progress


if __name__ == "__main__":
    serve(sys.argv[1], sys.stdin.readline().strip())
