"""E2B's code interpreter, on the image's own Jupyter kernels. It runs in the guest, once for each
request: `python3 -c THIS METHOD PATH`, with the records of wire/call.h as its input and output.

A context is a kernel that stays behind, and a file that says how to reach it.
"""
import fcntl
import json
import os
import queue
import select
import signal
import struct
import subprocess
import sys
import time
import uuid
from pathlib import Path
from typing import Any, NoReturn

CONTEXTS = Path(f"/dev/shm/.bulkhead-contexts-{os.getuid()}")
RECORD_MAX = 256 * 1024
FORMATS = {"text/plain": "text", "text/html": "html", "text/markdown": "markdown",
           "image/svg+xml": "svg", "image/png": "png", "image/jpeg": "jpeg",
           "application/pdf": "pdf", "text/latex": "latex", "application/json": "json",
           "application/javascript": "javascript"}
ALIASES = {"js": "javascript", "ts": "typescript"}

Json = dict[str, Any]


def send(data: bytes) -> None:
    sys.stdout.buffer.write(struct.pack("<I", len(data)) + data)
    sys.stdout.buffer.flush()


def send_line(value: object) -> None:
    line = json.dumps(value).encode() + b"\n"
    for start in range(0, len(line), RECORD_MAX):
        send(line[start:start + RECORD_MAX])


def answer(status: int, value: object) -> NoReturn:
    send(struct.pack("<H", status))
    send_line(value if status == 200 else {"code": status, "message": value})
    send(b"")
    sys.exit()


def read_body() -> Json:
    body = b""
    while length := struct.unpack("<I", sys.stdin.buffer.read(4))[0]:
        body += sys.stdin.buffer.read(length)
    try:
        return dict(json.loads(body or "{}"))
    except (TypeError, ValueError):
        answer(400, "the body is not a JSON object")


def kernel_command(language: str) -> list[str]:
    if language == "python":
        return [sys.executable, "-m", "ipykernel_launcher", "-f", "{connection_file}"]
    from jupyter_client.kernelspec import KernelSpecManager
    for each in KernelSpecManager().get_all_specs().values():
        if each["spec"]["language"].lower() == language:
            return list(each["spec"]["argv"])
    answer(400, f"the image has no Jupyter kernel for {language}")


def start_kernel(context: Json) -> Json:
    from jupyter_client.connect import write_connection_file
    command = kernel_command(context["language"])
    connection = str(CONTEXTS / f"{context['id']}.kernel")
    write_connection_file(connection, ip="127.0.0.1", key=uuid.uuid4().hex.encode())
    with open(CONTEXTS / f"{context['id']}.log", "w") as log:
        try:
            context["pid"] = subprocess.Popen(
                [word.replace("{connection_file}", connection) for word in command],
                cwd=context["cwd"], stdin=subprocess.DEVNULL, stdout=log, stderr=log,
                start_new_session=True).pid
        except OSError as error:
            answer(400, f"the kernel cannot start: {error}")
    (CONTEXTS / f"{context['id']}.json").write_text(json.dumps(context))
    return context


def is_alive(context: Json) -> bool:
    try:
        return Path(f"/proc/{context['pid']}/stat").read_text().rpartition(") ")[2][0] != "Z"
    except OSError:
        return False


def stop_kernel(context: Json) -> None:
    if is_alive(context):
        os.killpg(context["pid"], signal.SIGKILL)
    for path in CONTEXTS.glob(f"{context['id']}.*"):
        path.unlink()


def all_contexts() -> list[Json]:
    return [json.loads(path.read_text()) for path in sorted(CONTEXTS.glob("*.json"))]


def find_context(name: str) -> Json:
    for each in all_contexts():
        if each["id"] == name:
            return each
    answer(404, f"there is no context {name}")


def new_context(request: Json, is_default: bool = False) -> Json:
    language = (request.get("language") or "python").lower()
    return {"id": str(uuid.uuid4()), "language": ALIASES.get(language, language),
            "cwd": request.get("cwd") or os.getcwd(), "is_default": is_default}


def context_for(request: Json) -> Json:
    """A kernel that has died is started again, without its variables."""
    wanted = new_context(request, is_default=True)
    if request.get("context_id"):
        wanted = find_context(request["context_id"])
    else:
        wanted = next((each for each in all_contexts()
                       if each["is_default"] and each["language"] == wanted["language"]), wanted)
    return wanted if "pid" in wanted and is_alive(wanted) else start_kernel(wanted)


def shown(context: Json) -> Json:
    return {name: context[name] for name in ("id", "language", "cwd")}


def translate(kind: str, content: Json) -> Json:
    if kind == "stream":
        return {"type": content["name"], "text": content["text"], "timestamp": time.time_ns()}
    if kind == "error":
        return {"type": "error", "name": content["ename"], "value": content["evalue"],
                "traceback": "".join(content["traceback"])}
    if kind == "execute_input":
        return {"type": "number_of_executions", "execution_count": content["execution_count"]}
    if kind in ("execute_result", "display_data"):
        data = content["data"]
        return {"type": "result", "is_main_result": kind == "execute_result",
                "extra": {mime: value for mime, value in data.items() if mime not in FORMATS},
                **{name: data[mime] for mime, name in FORMATS.items() if mime in data}}
    return {}


def follow(client: Any, context: Json, execution: str) -> None:
    """A client that leaves, as at its timeout, interrupts its own code."""
    has_begun = False
    while True:
        if select.select([sys.stdin], [], [], 0)[0]:
            if has_begun:
                os.killpg(context["pid"], signal.SIGINT)
            return
        try:
            message = client.get_iopub_msg(timeout=0.5)
        except queue.Empty:
            if is_alive(context):
                continue
            send_line({"type": "error", "name": "KernelDied", "traceback": "",
                       "value": "the kernel has ended, perhaps for lack of memory"})
            return
        if message["parent_header"].get("msg_id") != execution:
            continue
        has_begun = True
        if message["content"].get("execution_state") == "idle":
            return
        if line := translate(message["msg_type"], message["content"]):
            send_line(line)


def await_kernel(client: Any, context: Json) -> None:
    """Until it is heard on the channel for output, of which nothing is kept for latecomers."""
    while is_alive(context):
        client.kernel_info()
        try:
            client.get_iopub_msg(timeout=0.3)
            return
        except queue.Empty:
            continue
    log = (CONTEXTS / f"{context['id']}.log").read_text()
    answer(500, f"the kernel did not start: {log[-1000:]}")


def execute(context: Json, request: Json) -> None:
    from jupyter_client.blocking.client import BlockingKernelClient
    client = BlockingKernelClient(connection_file=str(CONTEXTS / f"{context['id']}.kernel"))
    client.load_connection_file()
    client.start_channels(stdin=False, hb=False, control=False)
    await_kernel(client, context)
    variables = request.get("env_vars") if context["language"] == "python" else None
    if variables:
        client.execute("_environ = __import__('os').environ; _before = dict(_environ); "
                       f"_environ.update({variables!r})", silent=True)
    execution = client.execute(request.get("code") or "", allow_stdin=False, stop_on_error=False)
    if variables:
        client.execute(f"for _name in {list(variables)!r}:\n    _environ.pop(_name, None)\n"
                       "    if _name in _before: _environ[_name] = _before[_name]", silent=True)
    send(struct.pack("<H", 200))
    follow(client, context, execution)
    send(b"")


def manage(method: str, path: list[str], request: Json) -> NoReturn:
    if (method, path) == ("GET", ["health"]):
        answer(200, "OK")
    if (method, path) == ("GET", ["contexts"]):
        answer(200, [shown(each) for each in all_contexts()])
    if (method, path) == ("POST", ["contexts"]):
        answer(200, shown(start_kernel(new_context(request))))
    if path[0] == "contexts" and (method, path[2:]) in [("DELETE", []), ("POST", ["restart"])]:
        context = find_context("".join(path[1:2]))
        stop_kernel(context)
        answer(200, shown(start_kernel(context)) if method == "POST" else {})
    answer(501, "the code interpreter does not serve that")


def main(method: str, target: str) -> None:
    request, path = read_body(), target.strip("/").split("/")
    try:
        import jupyter_client  # noqa: F401
    except ImportError:
        answer(501, "running code needs ipykernel, which the sandbox's image does not have")
    CONTEXTS.mkdir(mode=0o700, exist_ok=True)
    with open(CONTEXTS / "lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if (method, path) != ("POST", ["execute"]):
            manage(method, path, request)
        context = context_for(request)
    execute(context, request)


main(*sys.argv[1:])
