"""Evolve, export and check examples/helpdesk, with the embedded model as the application's model.

python measure/example_app.py --writer "COMMAND" [--out FOLDER] [more options of sspe evolve]

The writer is a `cmd:` model. The example is copied to --out, and the same command resumes there.
"""

import argparse
import asyncio
import json
import os
import shutil
import sys
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from threading import Thread

from sspe.adapters.messages import read_messages
from sspe.adapters.models import EMBEDDED, make_model
from sspe.core.options import AdapterOptions
from sspe.core.protocols import Request

EXAMPLE = Path(__file__).parents[1] / "examples" / "helpdesk"
PARTS = ["route=desk.py:ROUTE", "order=prompts.yaml:order.prompt"]


def serve(model, loop):
    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            messages = read_messages(body["messages"])
            request = Request(messages=messages, max_tokens=body["max_tokens"])
            reply = asyncio.run_coroutine_threadsafe(model.complete(request), loop).result()
            self.send_response(200)
            self.end_headers()
            self.wfile.write(
                json.dumps({"choices": [{"message": {"content": reply.text}}]}).encode()
            )

        def log_message(self, *arguments):
            pass

    server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    Thread(target=server.serve_forever, daemon=True).start()
    return f"http://127.0.0.1:{server.server_port}/v1"


async def main(given, more):
    app = given.out / "helpdesk"
    if not app.exists():
        shutil.copytree(EXAMPLE, app)
    run = ["--run", given.out / "run"]

    async def command(*words, statuses=(0,)):
        print(f"\n$ {' '.join(map(str, words))}", flush=True)
        began = time.perf_counter()
        process = await asyncio.create_subprocess_exec(sys.executable, "-m", *words)
        if await process.wait() not in statuses:
            raise SystemExit(process.returncode)
        print(f"[status {process.returncode}, {time.perf_counter() - began:.0f} s]", flush=True)

    model = make_model(given.model, AdapterOptions())
    try:
        if hasattr(model, "start"):
            await model.start()
        os.environ["DESK_BASE_URL"] = serve(model, asyncio.get_running_loop())
        parts = [part.replace("=", f"={app}/") for part in PARTS]
        pytest = ["pytest", "-q", "--tb=no", "-p", "no:cacheprovider", app / "evals"]
        await command(*pytest, statuses=(0, 1))
        options = [
            "--project",
            app,
            *(f"--skill={p}" for p in parts),
            f"--model=cmd:{given.writer}",
        ]
        await command("sspe", "evolve", "pytest:evals", *options, *run, *more, statuses=(0, 4))
        await command("sspe", "export", *run)
        await command(*pytest, statuses=(0, 1))
        await command(
            "sspe", "check", "0", ",".join(parts), "pytest:evals", *run, statuses=(0, 1, 4)
        )
    finally:
        if hasattr(model, "close"):
            await model.close()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("--writer", required=True, help="a command that is the writer's model")
    parser.add_argument("--out", type=lambda name: Path(name).resolve(), default="example-app")
    parser.add_argument("--model", default=EMBEDDED, help="the application's model")
    asyncio.run(main(*parser.parse_known_args()))
