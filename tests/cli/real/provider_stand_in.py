"""Answers in every provider's format, always with 40,000 tokens in and 100 out. Prints its HTTP and WebSocket URLs."""

import base64
import json
import struct
import threading
import zlib
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from websockets.sync.server import serve

IN, OUT = 40_000, 100


def sse(events):
    named = lambda event: f"event: {event['type']}\n" if "type" in event else ""
    return "text/event-stream", "".join(f"{named(event)}data: {json.dumps(event)}\n\n" for event in events).encode()


def plain(body):
    return "application/json", json.dumps(body).encode()


def frames(events):
    def frame(kind, payload):
        fields = {":message-type": "event", ":event-type": kind, ":content-type": "application/json"}
        headers = b"".join(
            bytes([len(name)]) + name.encode() + struct.pack(">BH", 7, len(value)) + value.encode()
            for name, value in fields.items()
        )
        checked = lambda data: data + struct.pack(">I", zlib.crc32(data))
        payload = json.dumps(payload).encode()
        return checked(checked(struct.pack(">II", 16 + len(headers) + len(payload), len(headers))) + headers + payload)

    return "application/vnd.amazon.eventstream", b"".join(frame(*event) for event in events)


def message():
    content, usage = [{"type": "text", "text": "hello"}], {"input_tokens": IN, "output_tokens": OUT}
    return {
        "id": "m",
        "type": "message",
        "role": "assistant",
        "model": "claude-opus-5",
        "content": content,
        "usage": usage,
    }


def message_events():
    return [
        {
            "type": "message_start",
            "message": message() | {"content": [], "usage": {"input_tokens": IN, "output_tokens": 1}},
        },
        {"type": "content_block_start", "index": 0, "content_block": {"type": "text", "text": ""}},
        {"type": "content_block_delta", "index": 0, "delta": {"type": "text_delta", "text": "hello"}},
        {"type": "content_block_stop", "index": 0},
        {"type": "message_delta", "delta": {"stop_reason": "end_turn"}, "usage": {"output_tokens": OUT}},
        {"type": "message_stop"},
    ]


def chat(path, request):
    usage = {"prompt_tokens": IN, "completion_tokens": OUT, "total_tokens": IN + OUT}
    usage |= {"cost": 0.3} if path.startswith("/api/v1") else {}
    head, text = {"id": "c", "model": "gpt-5.5", "created": 1}, {"role": "assistant", "content": "hello"}
    if not request.get("stream"):
        return plain(head | {"choices": [{"index": 0, "message": text, "finish_reason": "stop"}], "usage": usage})
    chunks = [head | {"choices": [{"index": 0, "delta": text, "finish_reason": "stop"}]}]
    if request.get("stream_options", {}).get("include_usage"):
        chunks.append(head | {"choices": [], "usage": usage})
    kind, body = sse(chunks)
    return kind, body + b"data: [DONE]\n\n"


def answer(path, request):
    converse = {"usage": {"inputTokens": IN, "outputTokens": OUT, "totalTokens": IN + OUT}, "metrics": {"latencyMs": 1}}
    candidate = {"content": {"role": "model", "parts": [{"text": "hello"}]}, "finishReason": "STOP"}
    chunk = lambda event: ("chunk", {"bytes": base64.b64encode(json.dumps(event).encode()).decode()})
    match path.replace(":", "/").rsplit("/", 1)[1]:
        case "completions":
            return chat(path, request)
        case "converse":
            output = {"message": {"role": "assistant", "content": [{"text": "hello"}]}}
            return plain(converse | {"output": output, "stopReason": "end_turn"})
        case "converse-stream":
            delta = {"contentBlockIndex": 0, "delta": {"text": "hello"}}
            return frames(
                [("contentBlockDelta", delta), ("messageStop", {"stopReason": "end_turn"}), ("metadata", converse)]
            )
        case "invoke" | "rawPredict":
            return plain(message())
        case "invoke-with-response-stream":
            return frames(map(chunk, message_events()))
        case "streamRawPredict":
            return sse(message_events())
        case "streamGenerateContent":
            return sse(
                [{"candidates": [candidate], "usageMetadata": {"promptTokenCount": IN, "candidatesTokenCount": OUT}}]
            )
        case "chat":
            line = lambda text, **rest: json.dumps(
                {"model": request["model"], "message": {"role": "assistant", "content": text}} | rest
            )
            lines = [line("hello", done=False), line("", done=True, prompt_eval_count=IN, eval_count=OUT)]
            return "application/x-ndjson", "".join(f"{line}\n" for line in lines).encode()


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        kind, body = answer(self.path.split("?")[0], request)
        self.send_response(200)
        self.send_header("Content-Type", kind)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)


def responses(socket):
    for number, request in enumerate(socket):
        response = {"id": f"resp_{number}", "model": json.loads(request)["model"]}
        for event in [
            {"type": "response.created", "response": response},
            {"type": "response.output_text.delta", "delta": "hello"},
            {
                "type": "response.completed",
                "response": response | {"usage": {"input_tokens": IN, "output_tokens": OUT}},
            },
        ]:
            socket.send(json.dumps(event))


if __name__ == "__main__":
    http = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    threading.Thread(target=http.serve_forever, daemon=True).start()
    with serve(responses, "127.0.0.1", 0) as sockets:
        print(f"http://127.0.0.1:{http.server_port} http://127.0.0.1:{sockets.socket.getsockname()[1]}", flush=True)
        sockets.serve_forever()
